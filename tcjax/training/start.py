"""What training starts from: its samples, its record, and new or inherited variables."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict, unflatten_dict

from tcjax.config import Architecture, Config, Needs, Split
from tcjax.config.architecture import FIRST_STAGE
from tcjax.config.recipes import check_is_config
from tcjax.console import plural
from tcjax.data.cases import Cases
from tcjax.data.dataset import Dataset
from tcjax.data.eligibility import find_samples, split_samples
from tcjax.data.normalisation import Normalisation
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster, Model, load
from tcjax.store.models import daily_positions
from tcjax.store.records import ModelRecord, Region
from tcjax.training.step import Trainer
from tcjax.types import Variables

log = logging.getLogger(__name__)

_LEAST_VALIDATION_STORMS = 3

Arrays = dict[tuple[str, ...], Any]


@dataclass(frozen=True)
class Start:
    """A config with its training and validation samples. The test samples are not in it.

    Attributes:
        parent: The model whose weights it starts from, if any.
        split: The config's split, or one that keeps what the parent trained on from validating.
    """

    config: Config
    parent: Forecaster | None
    split: Split
    train: Cases
    validation: Cases

    @classmethod
    def of(cls, config: Config, dataset: Dataset, init_from: Model | None = None) -> Self:
        """Return the start of a new run, from `init_from` or else from the config's own."""
        check_is_config(config)
        parent = load(source) if (source := init_from or config.init_from) else None
        if parent:
            _check_same_inputs(parent, config.model.needs)
        return cls.with_split(config, dataset, _unseen_split(config, dataset, parent), parent)

    @classmethod
    def with_split(
        cls, config: Config, dataset: Dataset, split: Split, parent: Forecaster | None = None
    ) -> Self:
        """Return the start of a run whose split is settled."""
        parts = split_samples(dataset, config.model.needs, split)
        for part in ["train", "validation"] if split.validation else ["train"]:
            if not len(parts[part]):
                years = find_samples(dataset, config.model.needs).initial_fixes["time"].dt.year
                raise TcjaxError(
                    f"{dataset} has no {part} samples: its storms are from {years.min()} to "
                    f"{years.max()}.\nSet `split.years=`, `split.validation_years=` and "
                    "`split.test_years=`, or use `split.folds=5`."
                )
        return cls(config, parent, split, parts["train"], parts["validation"])

    @property
    def total_steps(self) -> int:
        """The length of the run."""
        return self.config.train.steps(len(self.train))

    @cached_property
    def seen(self) -> pd.DataFrame:
        """The daily positions of the storms that it and its parent train and validate on."""
        parts = {"train": self.train, "validation": self.validation}
        own = [daily_positions(samples.storms_fixes, part) for part, samples in parts.items()]
        return pd.concat([self.parent.stored.seen, *own] if self.parent else own).drop_duplicates()

    @cached_property
    def record(self) -> ModelRecord:
        """The model's record. A parent's weights bring the normalisation that they expect."""
        config, dataset = self.config, self.train.dataset
        old = self.parent.record if self.parent else None
        periods_min = self.train.initial_fixes["wind_period_min"].mode()
        period_min = float(periods_min[0]) if len(periods_min) else None
        normalisation = Normalisation.fit(self.train, period_min)
        recipe = config.override({"split.fold": 0}).model_dump_json()
        origins = [old.origin, dataset.record.origin] if old else [dataset.record.origin]
        return ModelRecord.of(
            config.model,
            name=config.name or config.model.name,
            recipe=hashlib.sha256(recipe.encode()).hexdigest(),
            normalisation=old.normalisation.extended(normalisation) if old else normalisation,
            wind_period_min=old.wind_period_min if old else period_min,
            training=config.train,
            total_steps=self.total_steps,
            split=self.split,
            region=Region.around(self.train.storms_fixes),
            origin=" then ".join(dict.fromkeys(origins)),
            simulated=dataset.simulated,
        )


def starting_variables(config: Config, parent: Forecaster | None) -> Variables:
    """Return random variables, with the parent's in place of those of the same name and shape.

    A first stage, and whatever else is frozen, must come whole from the parent.
    """
    model = config.model
    if parent:
        _check_is_first_stage(parent, model)
    own = flatten_dict(jax.device_get(jax.jit(Trainer(model, config.train, 1).initial_variables)()))
    taken = _fitting(own, parent, model) if parent else {}
    for path in own:
        if model.frozen(path[1:]) and path not in taken:
            source = f"{parent.record.name} has no such array" if parent else "nothing loads it"
            raise TcjaxError(
                f"{model.name} freezes {'/'.join(path[1:])}, which would stay random, as {source}."
                "\nGive `init_from=` a run that has it in the same shape, or do not freeze it."
            )
    if parent:
        name = parent.record.name
        if not taken:
            remedy = "Start from a run more like it."
            if model.first_stage():
                remedy = f"Name the submodule of its first stage {FIRST_STAGE!r}."
            raise TcjaxError(f"no weight of {name} fits this model. {remedy}")
        left = ", ".join(dict.fromkeys(path[1] for path in own if path not in taken))
        new = f" Those left random are in: {left}." if left else ""
        log.info(f"Starting from {name}, which fills {len(taken)} of {len(own)} arrays.{new}")
    return unflatten_dict(own | taken)


def _fitting(own: Arrays, parent: Forecaster, model: Architecture) -> Arrays:
    """Return the parent's arrays that have a place in `own`, within a first stage or outside."""
    theirs = flatten_dict(parent.variables)
    ours_staged, theirs_staged = (any(p[1] == FIRST_STAGE for p in x) for x in (own, theirs))
    if ours_staged and not theirs_staged:
        theirs = {(path[0], FIRST_STAGE, *path[1:]): x for path, x in theirs.items()}
    elif theirs_staged and not ours_staged:
        theirs = {tuple(key for key in path if key != FIRST_STAGE): x for path, x in theirs.items()}
    if _only_adds_predictors(model, parent.architecture):
        # They come last among a layer's inputs. With zeros for them, it forecasts as the parent.
        for path in own.keys() & theirs.keys():
            ends = np.subtract(own[path].shape, theirs[path].shape)
            theirs[path] = np.pad(theirs[path], [(0, end) for end in ends])
    return {path: x for path, x in theirs.items() if path in own and own[path].shape == x.shape}


def _only_adds_predictors(model: Architecture, parent: Architecture) -> bool:
    ours, theirs = model.network_settings(), parent.network_settings()
    new, old = ours.pop("predictors", ()), theirs.pop("predictors", ())
    is_built_in = type(model) is type(parent) and type(model).__module__.startswith("tcjax.")
    return is_built_in and ours == theirs and new != old and new[: len(old)] == old


def _check_same_inputs(parent: Forecaster, needs: Needs) -> None:
    """Refuse an input that has the name of one of the parent's, and means something else."""
    old, name = parent.record.needs, parent.record.name

    def meanings(needs: Needs) -> dict[str, tuple[str, ...]]:
        variables = {f"variable {n}": (x.units, x.mirror) for n, x in needs.variables.items()}
        return variables | {f"predictor {x.name}": (x.mirror,) for x in needs.predictors}

    for what, meaning in meanings(needs).items():
        if (theirs := meanings(old).get(what, meaning)) != meaning:
            raise TcjaxError(
                f"{name} has the {what} as {', '.join(theirs)}, and the config as "
                f"{', '.join(meaning)}.\nDeclare it in the same way, or give it another name."
            )
    moved = [
        key for key, x in old.fields.items() if needs.fields.get(key, x).channels != x.channels
    ]
    if needs.predictor_names[: len(old.predictors)] not in ([], old.predictor_names):
        moved.append("predictors")
    if moved:
        log.warning(f"{name} was trained with other inputs in: {', '.join(moved)}.")


def _check_is_first_stage(parent: Forecaster, model: Architecture) -> None:
    """Refuse a parent of other settings. A frozen stage never adapts to weights that merely fit."""
    first, given = model.first_stage(), parent.architecture
    if first is None:
        return
    ours, theirs = first.network_settings(), given.network_settings()
    stages = filter(None, [given, given.first_stage()])
    if any(x.name == first.name and x.network_settings() == ours for x in stages):
        return
    differences = [
        f"model.{k} is {theirs.get(k)}, not {v}" for k, v in ours.items() if theirs.get(k) != v
    ]
    difference = f"its {differences[0]}" if given.name == first.name else f"it is {given.name}"
    raise TcjaxError(
        f"`init_from=` is not the {first.name} that this config builds on: {difference}.\n"
        "Give both the same model settings, or leave `init_from=` out to train both stages."
    )


def _unseen_split(config: Config, dataset: Dataset, parent: Forecaster | None) -> Split:
    """Return the config's split, changed if need be so that no storm of the parent's validates."""
    split = config.split
    if not (parent and split.validation):
        return split
    parts = split_samples(dataset, config.model.needs, split)
    seen = parent.stored.storms_seen(dataset.fixes, ("train",))
    training, validating = parts["train"].storm_ids, parts["validation"].storm_ids
    if not training or (validating and not seen.intersection(validating)):
        return split

    unseen = [storm for storm in validating if storm not in seen]
    if len(unseen) < _LEAST_VALIDATION_STORMS:
        latest = [storm for storm in training[len(training) // 2 :] if storm not in seen]
        unseen += latest[-max(len(training) // 5, _LEAST_VALIDATION_STORMS) :]
    name = parent.record.name
    if len(unseen) < _LEAST_VALIDATION_STORMS:
        log.warning(
            f"Under {_LEAST_VALIDATION_STORMS} storms that {name} has not trained on are free to "
            "validate on. So the validation storms train too, and the last weights are kept."
        )
        return split.override({"validation": False})
    log.info(f"Validating on {plural(len(unseen), 'storm')} that {name} has not trained on.")
    return split.override({"validation_storms": tuple(unseen)})
