import jax
import numpy as np
import pytest

from tcjax.layers import BatchNorm, SimVP
from tcjax.layers.convolution import convolve, convolve_for_cpu
from tcjax.layers.depthwise import as_matrices, as_shifts
from tcjax.layers.dropout import Dropout


def assert_same_with_gradients(fast, plain, x_shape, kernel_shape):
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(shape, np.float32) for shape in (x_shape, kernel_shape))
    d_out = rng.standard_normal(jax.eval_shape(plain, x, kernel).shape, np.float32)

    def with_gradients(form):
        out, backward = jax.vjp(form, x, kernel)
        return out, *backward(d_out)

    for ours, theirs in zip(with_gradients(fast), with_gradients(plain), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max())


@pytest.mark.parametrize("form", [as_matrices, as_shifts])
@pytest.mark.parametrize(
    ("size", "dilation", "grid"), [(3, 1, (8, 8)), (5, 1, (6, 9)), (7, 3, (8, 8)), (7, 3, (13, 2))]
)
def test_depthwise_forms_equal_the_grouped_convolution(form, size, dilation, grid):
    assert_same_with_gradients(
        jax.jit(lambda x, kernel: form(x, kernel, dilation)),
        lambda x, kernel: convolve(x, kernel, dilation=dilation),
        (3, *grid, 4),
        (size, size, 1, 4),
    )


@pytest.mark.parametrize(
    ("size", "stride", "shape"),
    [
        (3, 1, (10, 32, 32)),
        (3, 2, (7, 8, 8)),
        (3, 2, (2, 7, 5)),
        (7, 2, (2, 9, 12)),
        (3, 1, (2, 70, 70)),
    ],
)
def test_dense_form_equals_the_plain_convolution(size, stride, shape):
    assert_same_with_gradients(
        lambda x, kernel: convolve_for_cpu(x, kernel, stride),
        lambda x, kernel: convolve(x, kernel, stride),
        (*shape, 3),
        (size, size, 3, 5),
    )


@pytest.mark.parametrize("grid", [(31, 31), (23, 18)])
def test_simvp_takes_any_grid(grid):
    network, video = SimVP(hid_s=2, hid_t=8, blocks=2), np.zeros((2, 3, *grid, 5), "f")
    output, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), video)
    assert output.shape == video.shape


def test_batch_norm_uses_the_biased_variance_and_keeps_the_unbiased():
    x = np.array([[1.0], [5.0]], "f")
    variables = BatchNorm().init(jax.random.key(0), x)
    output, updated = BatchNorm().apply(variables, x, train=True, mutable="batch_stats")
    np.testing.assert_allclose(output, [[-1], [1]], atol=1e-5)
    np.testing.assert_allclose(updated["batch_stats"]["mean"], [0.3], rtol=1e-6)
    np.testing.assert_allclose(updated["batch_stats"]["var"], [0.9 + 0.8], rtol=1e-6)


def test_drop_path_drops_whole_samples_and_keeps_the_mean():
    layer, x = Dropout(0.25, whole_samples=True), np.ones((2000, 2, 3), "f")
    output = layer.apply({}, x, train=True, rngs={"dropout": jax.random.key(0)})
    assert (output == output[:, :1, :1]).all()
    assert (output == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert output.mean() == pytest.approx(1, abs=0.04)
    assert (layer.apply({}, x) == x).all()
