import numpy as np
import pytest

from tcjax.layers import SimVP


def test_the_pytorch_twin_trains_as_the_flax_network_does():
    pytest.importorskip("torch", reason="install the `benchmark` extra")
    from benchmarks.simvp_step import build_steps

    network = SimVP(hid_s=4, hid_t=12, blocks=2, mlp_ratio=2)
    steps = build_steps(network, (2, 4, 16, 16, 3), compiled=False)
    ours, *twins = ([step() for _ in range(3)] for step in steps.values())
    assert ours[2] < ours[0] - 1e-3
    np.testing.assert_allclose(twins, [ours] * 2, rtol=1e-5)
