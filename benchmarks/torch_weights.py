"""Flax variables into a PyTorch twin whose submodules have the same names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict

_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def load_flax(twin: torch.nn.Module, variables: Mapping[str, Any]) -> None:
    """Every weight and statistic must have its counterpart."""
    theirs = twin.state_dict()
    ours = {name: value for name, value in theirs.items() if name.endswith("num_batches_tracked")}
    for (_, *module, name), leaf in flatten_dict(dict(variables)).items():
        key, value = ".".join([*module, _NAMES.get(name, name)]), np.array(leaf)
        value = value.transpose(3, 2, 0, 1) if value.ndim == 4 else value.T
        ours[key] = torch.from_numpy(value).reshape(theirs[key].shape)
    twin.load_state_dict(ours)
