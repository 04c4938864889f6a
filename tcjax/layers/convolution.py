"""Dense convolution, with a weight gradient that is fast on CPU."""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Images = Float[Array, "n y x c"]
Kernel = Float[Array, "size size c_in c_out"]

_PIXELS_PER_CHUNK = 4096
"""The unrolled windows of this many pixels stay in the processor's cache."""


class Conv(nn.Module):
    """A square convolution of odd size, padded by half the kernel on every side."""

    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Images) -> Images:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else 0
        form = convolve_for_cpu if jax.default_backend() == "cpu" else convolve
        return form(x, kernel, self.stride) + bias


def convolve(x: Images, kernel: Kernel, stride: int = 1, dilation: int = 1) -> Images:
    """XLA's own convolution; it is grouped if the kernel takes fewer channels than `x` has."""
    reach = dilation * (len(kernel) // 2)
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(reach, reach)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def pad(x: Images, reach: int) -> Images:
    """`x` with a border of zeros."""
    return jnp.pad(x, ((0, 0), (reach, reach), (reach, reach), (0, 0)))


def taps(x: Images, size: int, stride: int = 1, dilation: int = 1) -> list[Images]:
    """What each entry of a kernel multiplies: `x`, shifted once for each, in row order."""
    reach = dilation * (size // 2)
    padded = pad(x, reach)
    n, height, width, channels = x.shape
    shifts = range(0, 2 * reach + 1, dilation)
    return [
        jax.lax.slice(
            padded, (0, i, j, 0), (n, i + height, j + width, channels), (1, stride, stride, 1)
        )
        for i in shifts
        for j in shifts
    ]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_for_cpu(x: Images, kernel: Kernel, stride: int) -> Images:
    """`convolve`, with the weight gradient as matrix products.

    XLA computes that gradient as a convolution with an image-sized kernel, which its CPU backend
    runs several times slower.
    """
    return convolve(x, kernel, stride)


def _forward(x: Images, kernel: Kernel, stride: int) -> tuple[Images, tuple[Images, Kernel]]:
    return convolve(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: tuple[Images, Kernel], d_out: Images) -> tuple[Images, Kernel]:
    x, kernel = saved
    (d_x,) = jax.linear_transpose(lambda images: convolve(images, kernel, stride), x)(d_out)

    def add_chunk(total: Kernel, chunk: tuple[Images, Images]) -> tuple[Kernel, None]:
        images, d_images = chunk
        windows = jnp.concatenate(taps(images, len(kernel), stride), -1)
        product = windows.reshape(-1, windows.shape[-1]).T @ d_images.reshape(-1, d_out.shape[-1])
        return total + product.reshape(kernel.shape), None

    most = max(_PIXELS_PER_CHUNK // math.prod(d_out.shape[1:3]), 1)
    size = max(size for size in range(1, most + 1) if len(x) % size == 0)
    chunks = jax.tree.map(lambda images: images.reshape(-1, size, *images.shape[1:]), (x, d_out))
    d_kernel, _ = jax.lax.scan(add_chunk, jnp.zeros_like(kernel), chunks)
    return d_x, d_kernel


convolve_for_cpu.defvjp(_forward, _backward)
