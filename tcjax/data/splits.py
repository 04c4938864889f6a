"""Samples to training, validation and test, always by whole storms."""

import numpy as np
import pandas as pd

from tcjax.config import Split
from tcjax.data.samples import Samples


def split_samples(samples: Samples, split: Split) -> dict[str, Samples]:
    """The samples of `train`, `validation` and `test`."""
    lives = samples.dataset.fixes.groupby("storm_id")["time"].agg(["min", "max"])
    lives = lives.loc[samples.storm_ids].sort_values(["min", "storm_id"])
    first, last = split.years
    lives = lives[(lives["max"].dt.year >= first) & (lives["min"].dt.year <= last)]

    part = pd.Series("train", lives.index)
    if split.folds:
        part[np.arange(len(part)) % split.folds == split.fold] = "test"
        part[part.index[part == "train"][1 :: split.folds]] = "validation"
    else:
        part[lives["min"].dt.year.isin(split.validation_years)] = "validation"
        part[lives["min"].dt.year.isin(split.test_years)] = "test"
    return {
        name: samples.of_storms(part.index[part == name])
        for name in ("train", "validation", "test")
    }
