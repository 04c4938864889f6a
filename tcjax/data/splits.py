"""Samples to training, validation and test, always by whole storms."""

import numpy as np
import pandas as pd

from tcjax.config import Split
from tcjax.data.samples import Samples, find_samples


def split_samples(samples: Samples, split: Split) -> dict[str, Samples]:
    """The samples of `train`, `validation` and `test`."""
    dataset = samples.dataset
    lives = dataset.fixes.groupby("storm_id")["time"].agg(["min", "max"])
    first, last = split.years
    lives = lives[(lives["max"].dt.year >= first) & (lives["min"].dt.year <= last)]

    if split.folds:
        # The storms that the dataset was prepared for, so that every model has the same folds.
        prepared = find_samples(dataset, dataset.record.needs).storm_ids
        storms = lives[lives.index.isin(prepared)].sort_values(["min", "storm_id"]).index
        part = pd.Series("train", storms)
        part[np.arange(len(part)) % split.folds == split.fold] = "test"
        part[part.index[part == "train"][1 :: split.folds]] = "validation"
    else:
        part = pd.Series("train", lives.index)
        part[lives["min"].dt.year.isin(split.validation_years)] = "validation"
        part[lives["min"].dt.year.isin(split.test_years)] = "test"
    names = "train", "validation", "test"
    return {name: samples.of_storms(part.index[part == name]) for name in names}
