"""Which storms each model is scored on, and what it is called in the scores."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tcjax.data.cases import Cases
from tcjax.data.dataset import Dataset
from tcjax.data.eligibility import find_obstacles, find_samples, split_samples
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster
from tcjax.sources.tracks.fixes import VARIABLES
from tcjax.store.models import SHIPPED
from tcjax.store.records import ModelRecord

EVERY_START = "every start"
"""This stands for a split where tracks are scored with no dataset."""


def joint_fixes(datasets: Sequence[Dataset]) -> pd.DataFrame:
    """Return the fixes of all the datasets, each once."""
    fixes = pd.concat(x.fixes.filter([*VARIABLES, "tropical"]) for x in datasets).drop_duplicates()
    if (disputed := fixes.duplicated(["storm_id", "time"])).any():
        storm_id = fixes["storm_id"][disputed].iloc[0]
        raise TcjaxError(f"the datasets disagree on {storm_id}. Prepare them from the same tracks.")
    return fixes.reset_index(drop=True)


def unseen_samples(
    label: str,
    model: Forecaster,
    datasets: Sequence[Dataset],
    split: str,
    note: Callable[[str], None],
    pooled: bool = False,
) -> list[Cases]:
    """Return the cases to forecast, from each dataset that holds what the model needs.

    They are the samples of a split, or of "all", or else with EVERY_START all that can be forecast.
    """
    record = model.record
    model.check_realism(datasets[0].simulated)
    # With none usable, `find_samples` says what is lacking.
    usable = [dataset for dataset in datasets if not dataset.shortfall(record.needs)] or datasets
    found = [_cases_of(split, dataset, record) for dataset in usable]
    if not (storms := {storm_id for samples in found for storm_id in samples.storm_ids}):
        if split == EVERY_START:
            raise TcjaxError(f"the tracks have too few fixes in a row for {label} to start from.")
        raise TcjaxError(
            f"{datasets[0]} has no storm in {label}'s {split} split. Try `split='all'`."
        )

    fixes = joint_fixes(usable)
    parts = {"train": (), "validation": ("train",)}.get(split, ("train", "validation"))
    inside = fixes["storm_id"][record.region.contains(fixes)] if record.region else storms
    for left_out, why in [
        (model.stored.storms_seen(fixes, parts), f"that {label} saw in training"),
        (storms.difference(inside), f"outside {label}'s region, {record.region}"),
    ]:
        if storms <= left_out:
            raise TcjaxError(f"the dataset has only storms {why}. Give another, or another model.")
        if storms & left_out:
            count = f"Left out {len(storms & left_out):,}"
            note(f"{'Each pooled run leaves out its' if pooled else count} storms {why}.")
        storms = storms - left_out
    return [unseen for samples in found if len(unseen := samples.of_storms(storms))]


def _cases_of(split: str, dataset: Dataset, record: ModelRecord) -> Cases:
    if split == EVERY_START:
        return all_starts(Cases.at_every_fix(dataset, record.needs))
    if split == "all":
        return find_samples(dataset, record.needs)
    return split_samples(dataset, record.needs, record.split or dataset.record.split)[split]


def all_starts(samples: Cases) -> Cases:
    """Return every case of the samples' storms that can be forecast, whether or not it lasts."""
    cases = Cases.at_every_fix(samples.dataset, samples.needs).of_storms(samples.storm_ids)
    return cases[pd.isna(find_obstacles(cases, samples.needs.required_fixes, {}))]


def common_starts(
    starts: Sequence[tuple[str, Forecaster, Cases]], storm_ids: set[str]
) -> list[tuple[str, Forecaster, Cases]]:
    """Return each run with its cases of those storms that every label has, each case once."""
    keys = [pd.MultiIndex.from_frame(x.initial_fixes[["storm_id", "time"]]) for *_, x in starts]
    by_label = defaultdict[str, set](set)
    for (label, *_), own in zip(starts, keys, strict=True):
        by_label[label].update(key for key in own if key[0] in storm_ids)
    left = {label: set.intersection(*by_label.values()) for label in by_label}
    shared = []
    for (label, model, cases), own in zip(starts, keys, strict=True):
        if (is_left := np.array([key in left[label] for key in own], bool)).any():
            shared.append((label, model, cases[is_left]))
            left[label].difference_update(own)
    return shared


def label_models(models: Sequence[Forecaster]) -> list[str]:
    """Return each run's folder name, or as much of its path as tells it from the others.

    A shipped model keeps its name. The folds of one cross-validation share a label, which pools
    their forecasts.
    """
    paths = [(model.folder or Path(model.record.name)).resolve() for model in models]
    shipped = {path for path in paths if path.parent == SHIPPED.resolve()}

    def label(path: Path) -> str:
        if path in shipped:
            return path.name
        alike = [other.parent for other in set(paths) - shipped if other.name == path.name]
        root, clashes = Path(os.path.commonpath(alike)), SHIPPED.resolve() / path.name in shipped
        return path.relative_to(root.parent if clashes else root).as_posix()

    labels, recipes = list(map(label, paths)), defaultdict[tuple, dict[int, int]](dict)
    for i, record in enumerate(model.record for model in models):
        if record.split and record.split.folds:
            recipe = record.architecture, record.recipe, record.origin, record.split.folds
            recipes[recipe][i] = record.split.fold
    for (*_, count), folds in recipes.items():
        if len(set(folds.values())) == len(folds) > 1:
            first, others = min(folds), {x for i, x in enumerate(labels) if i not in folds}
            name = models[first].record.name
            name = labels[first] if name in others else name
            name += f" ({len(folds)} of {count} folds)" if len(folds) < count else ""
            labels = [name if i in folds else own for i, own in enumerate(labels)]
    return labels


def while_tropical(rows: pd.DataFrame, fixes: pd.DataFrame, time: str) -> pd.DataFrame:
    """Return the rows but for those at whose `time` the storm is known to be in another stage."""
    if "tropical" not in fixes:
        return rows
    others = pd.MultiIndex.from_frame(fixes.loc[fixes["tropical"] == 0, ["storm_id", "time"]])
    return rows[~pd.MultiIndex.from_frame(rows[["storm_id", time]]).isin(others)]
