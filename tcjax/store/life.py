"""The stored life stage: its weights, and the storms that it was trained on."""

from pathlib import Path

import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict, unflatten_dict

from tcjax.files import writing_together
from tcjax.store.models import SHIPPED, write_seen
from tcjax.types import Variables

SHIPPED_LIFE = SHIPPED / "life"

_WEIGHTS_FILE = "weights.npz"


def write_life(folder: Path, variables: Variables, seen: pd.DataFrame) -> None:
    """Write the variables, and the `daily_positions` of the storms."""
    with writing_together(folder) as drafts:
        np.savez(drafts / _WEIGHTS_FILE, **flatten_dict(variables, sep="/"))
        write_seen(drafts, seen)


def read_life(folder: Path) -> Variables:
    """Return the variables."""
    with np.load(folder / _WEIGHTS_FILE) as arrays:
        return unflatten_dict(dict(arrays), sep="/")
