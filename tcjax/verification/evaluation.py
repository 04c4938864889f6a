"""Models, and extrapolation beside them, scored on the cases that all of them have."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pandas as pd

from tcjax.config import Split
from tcjax.data.dataset import Dataset
from tcjax.data.samples import Samples, find_samples
from tcjax.data.splits import split_samples
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster, load
from tcjax.models import Extrapolation
from tcjax.verification.scores import CASE, case_errors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    forecasts: pd.DataFrame
    errors: pd.DataFrame
    fixes: pd.DataFrame
    split: str
    simulated: bool

    @property
    def title(self) -> str:
        cases = self.forecasts[CASE].drop_duplicates()
        storms = f"{cases['storm_id'].nunique():,} {'SIMULATED ' * self.simulated}storms"
        part = "all unseen samples" if self.split == "all" else f"{self.split} split"
        return f"{len(cases):,} forecasts of {storms}, {part}"


def evaluate(
    models: Sequence[str | os.PathLike[str]], datasets: Sequence[Dataset], split: str = "test"
) -> Evaluation:
    """`split` is `train`, `validation`, `test`, or `all` for every storm the models never saw."""
    if len({dataset.simulated for dataset in datasets}) > 1:
        raise TcjaxError("some of the datasets are simulated and some real. Score each kind alone.")
    labelled = _labelled(models)
    # A model with no split of its own is scored on the others' cases.
    any_trained = any(forecaster.record.split for _, forecaster in labelled)
    tables = [
        forecaster.forecast(samples).assign(model=label)
        for label, forecaster in labelled
        for samples in _cases(label, forecaster, datasets, split, whole=any_trained)
    ]
    if Extrapolation.name not in dict(labelled):
        leads_h = {lead for table in tables for lead in table["lead_h"].unique()} - {0}
        baseline = Forecaster.untrained(Extrapolation(leads_h=tuple(leads_h)))
        cases = _cases(Extrapolation.name, baseline, datasets, split, whole=True)
        tables += map(baseline.forecast, cases)

    forecasts = _on_common_cases(pd.concat(tables).drop_duplicates(["model", *CASE, "lead_h"]))
    fixes = pd.concat(dataset.fixes for dataset in datasets)
    fixes = fixes.drop_duplicates(["storm_id", "time"], ignore_index=True)
    errors = case_errors(forecasts, fixes)
    if errors.empty:
        raise TcjaxError("no storm lasts to the models' leads. Give another dataset or --split.")
    return Evaluation(forecasts, errors, fixes, split, datasets[0].simulated)


def _labelled(models: Sequence[str | os.PathLike[str]]) -> list[tuple[str, Forecaster]]:
    """Each model under its folder's name; the folds of a cross-validation, their config's."""
    loaded = {Path(model).resolve(): load(model) for model in models}
    names = Counter(path.name for path in loaded)
    labels = {path: "/".join(path.parts[-min(names[path.name], 2) :]) for path in loaded}

    recipes: dict[str, dict[Path, Split]] = {}
    for path, forecaster in loaded.items():
        record = forecaster.record
        if record.split and record.split.folds:
            recipes.setdefault(record.recipe, {})[path] = record.split
    for folds in recipes.values():
        if len({split.fold for split in folds.values()}) == len(folds) > 1:
            name = loaded[next(iter(folds))].record.name
            taken = name in (label for path, label in labels.items() if path not in folds)
            labels |= dict.fromkeys(folds, labels[next(iter(folds))] if taken else name)
    return [(labels[path], forecaster) for path, forecaster in loaded.items()]


def _cases(
    label: str, forecaster: Forecaster, datasets: Sequence[Dataset], split: str, whole: bool
) -> list[Samples]:
    """The samples to forecast, from each dataset that holds what the model needs."""
    record, needs = forecaster.record, forecaster.architecture.needs
    seen = {
        "train": set(),
        "validation": set(record.train_storms),
    }.get(split, {*record.train_storms, *record.validation_storms})

    found = []
    for dataset in [d for d in datasets if not d.shortfall(needs)] or datasets:
        samples = find_samples(dataset, needs)
        if split != "all" and (record.split or not whole):
            samples = split_samples(samples, record.split or dataset.record.split)[split]
        if left_out := seen.intersection(samples.storm_ids):
            log.info("Left out %d storms that %s saw in training.", len(left_out), label)
        found.append(samples.of_storms(set(samples.storm_ids) - seen))
    if not any(map(len, found)):
        raise TcjaxError(
            f"{datasets[0].path} has no {split} samples that {label} has not seen. "
            "Give another dataset or --split."
        )
    return [samples for samples in found if len(samples)]


def _on_common_cases(forecasts: pd.DataFrame) -> pd.DataFrame:
    by_model = forecasts[forecasts["lead_h"] == 0].groupby("model")
    common = reduce(pd.merge, (starts[CASE] for _, starts in by_model))
    if common.empty:
        raise TcjaxError("the models have no case in common. Score them one at a time.")
    # As a category, the models keep the order that they were given in.
    model = pd.Categorical(forecasts["model"], forecasts["model"].unique())
    return forecasts.assign(model=model).merge(common)
