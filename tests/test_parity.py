"""The layers against numbers recorded from OpenSTL and from the authors' coordinate attention."""

import re

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from tcjax.layers import CoordinateAttention, SimVP

RENAMES = {
    r"^enc\.enc\.(\d)\.conv": r"encoder.layer_\1",
    r"^dec\.dec\.(\d)\.conv": r"decoder.layer_\1",
    r"^dec\.": "decoder.",
    r"conv\.0": "conv",
    r"^hid\.enc\.(\d)(\.block)?": r"block_\1",
    "reduction": "resize",
    "layer_scale_1": "attention_scale",
    "layer_scale_2": "mlp_scale",
    "norm1": "attention_norm",
    "norm2": "mlp_norm",
    "attn": "attention",
    "proj_1": "project_in",
    "proj_2": "project_out",
    "spatial_gating_unit.conv0": "local",
    "spatial_gating_unit.conv_spatial": "dilated",
    "spatial_gating_unit.conv1": "mix",
    "spatial_gating_unit.fc.0": "squeeze",
    "spatial_gating_unit.fc.2": "excite",
    "fc1": "up",
    "fc2": "down",
    "dwconv.dwconv": "local",
    "^conv1": "shared",
    "^bn1": "norm",
    "^conv_h": "rows",
    "^conv_w": "columns",
    "running_": "",
}

NETWORKS = {
    "simvp_gsta": SimVP(hid_s=8, hid_t=48, n_s=4, blocks=3),
    "simvp_tau": SimVP(hid_s=8, hid_t=48, n_s=2, blocks=3, gate="tau"),
    "coordinate_attention": CoordinateAttention(),
}


def to_flax(recorded, prefix):
    """Flat Flax variables, from the PyTorch arrays whose keys start with `prefix`."""
    flat = {}
    for key in (key for key in recorded if key.startswith(prefix)):
        name, value = key.removeprefix(prefix), recorded[key]
        for old, new in RENAMES.items():
            name = re.sub(old, new, name)
        name = name.replace("weight", "kernel" if value.ndim > 1 else "scale")
        if value.ndim == 4 and value.shape[-1] > 1:
            value = value.transpose(2, 3, 1, 0)
        elif value.ndim > 1:
            value = value.reshape(value.shape[:2]).T
        flat["batch_stats" if "running" in key else "params", *name.split(".")] = value
    return flat


def assert_close(ours, theirs, name, least_scale=0.0):
    assert ours.shape == theirs.shape, name
    assert abs(ours - theirs).max() <= 1e-4 * max(abs(theirs).max(), least_scale), name


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_gradients_and_statistics_match_the_reference(reference, name):
    recorded, network = np.load(reference / "parity" / f"{name}.npz"), NETWORKS[name]
    x, in_eval, in_training = (
        np.moveaxis(recorded[key], -3, -1) for key in ("input", "output_eval", "output_train")
    )
    variables = unflatten_dict(to_flax(recorded, "weights/"))
    shapes = jax.eval_shape(network.init, jax.random.key(0), x)
    assert jax.tree.map(np.shape, shapes) == jax.tree.map(np.shape, variables)
    assert_close(jax.jit(network.apply)(variables, x), in_eval, "eval")

    def loss(params):
        output, stats = network.apply(variables | params, x, train=True, mutable="batch_stats")
        return ((output - x) ** 2).mean(), (output, stats)

    grads, (output, stats) = jax.jit(jax.grad(loss, has_aux=True))({"params": variables["params"]})
    assert_close(output, in_training, "train")
    for ours, prefix in (flatten_dict(grads), "grads/"), (flatten_dict(stats), "stats_after/"):
        theirs = to_flax(recorded, prefix)
        assert ours.keys() == theirs.keys()
        largest = max(abs(value).max() for value in theirs.values())
        for path, value in theirs.items():
            # A bias before BatchNorm has no gradient but rounding, and so no scale of its own.
            vanishes = abs(value).max() < 1e-9 * largest
            assert_close(ours[path], value, path, least_scale=largest * vanishes)


@pytest.mark.parametrize(("gate", "count"), [("gsta", 12_758_305), ("tau", 12_219_553)])
def test_parameter_counts_match_openstl(gate, count):
    network = SimVP(hid_s=32, hid_t=256, n_s=2, blocks=8, mlp_ratio=8, gate=gate)
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, 12, 32, 64, 1), "f"))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count
