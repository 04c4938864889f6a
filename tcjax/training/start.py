"""What a run starts from: its samples, its record, and new, inherited or resumed weights."""

import hashlib
import logging
from typing import NamedTuple

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from tcjax.data.dataset import Dataset
from tcjax.data.normalisation import Normalisation
from tcjax.data.samples import Samples, find_samples
from tcjax.data.splits import split_samples
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster, load
from tcjax.forecasting.stored import ModelRecord, Region
from tcjax.models import Architecture
from tcjax.training.recipe import Config
from tcjax.training.run import Run, RunRecord
from tcjax.training.step import Trainer, TrainState, Variables

log = logging.getLogger(__name__)


class TrainingData(NamedTuple):
    """All that training is given. The test samples are not in it."""

    train: Samples
    validation: Samples


def training_data(config: Config, dataset: Dataset) -> TrainingData:
    samples = find_samples(dataset, config.model.needs)
    parts = split_samples(samples, config.split)
    for part in TrainingData._fields:
        if not len(parts[part]):
            years = samples.starts["time"].dt.year
            raise TcjaxError(
                f"{dataset.path} has no {part} samples: its {len(samples.storm_ids)} storms are "
                f"from {years.min()} to {years.max()}.\nSet --split.years, "
                "--split.validation_years and --split.test_years, or use --split.folds 5."
            )
    return TrainingData(parts["train"], parts["validation"])


def start_or_resume(
    run: Run, name: str, config: Config, trainer: Trainer, data: TrainingData, init_from: str | None
) -> tuple[ModelRecord, TrainState]:
    """The model's record, and the state to go on from."""
    identity = RunRecord.of(config, data.train.dataset, init_from)
    if run.started:
        run.check_same(identity)
        return ModelRecord.read(run.path), run.restore(jax.eval_shape(trainer.init))

    parent = load(init_from) if init_from else None
    if parent:
        parent.check_storms_can_be_matched(data.train.dataset)
        _check_is_first_stage(parent, config.model)
    record, state = (
        describe_model(name, config, trainer, data),
        jax.device_get(jax.jit(trainer.init)()),
    )
    if parent:
        record, variables = _inherit(record, state.variables, parent)
        state = state._replace(variables=variables)
    run.begin(identity, record, state)
    return record, state


def describe_model(name: str, config: Config, trainer: Trainer, data: TrainingData) -> ModelRecord:
    recipe = config.override({"split.fold": 0}).model_dump_json()
    return ModelRecord(
        name=name,
        recipe=hashlib.sha256(recipe.encode()).hexdigest(),
        architecture=config.model.name,
        settings=config.model.model_dump(mode="json"),
        needs=config.model.needs,
        normalisation=Normalisation.fit(data.train),
        total_steps=trainer.total_steps,
        split=config.split,
        train_storms=data.train.storm_ids,
        validation_storms=data.validation.storm_ids,
        region=Region.around(data.train),
        origin=data.train.dataset.record.origin,
        agencies=[data.train.dataset.agency],
    )


def _check_is_first_stage(parent: Forecaster, model: Architecture) -> None:
    """A frozen stage never adapts, so weights that merely fit would give wrong forecasts."""
    first, given = model.first_stage(), parent.architecture
    if first is None or given == first:
        return
    ours, theirs = first.flatten(), given.flatten()
    differences = [
        f"model.{k} is {theirs.get(k)}, not {v}" for k, v in ours.items() if theirs.get(k) != v
    ]
    difference = f"its {differences[0]}" if given.name == first.name else f"it is {given.name}"
    raise TcjaxError(
        f"--init-from is not the {first.name} that this config builds on: {difference}.\n"
        "Give both the same model settings, or leave --init-from out to train both stages."
    )


def _inherit(
    record: ModelRecord, variables: Variables, parent: Forecaster
) -> tuple[ModelRecord, Variables]:
    """Take each of the parent's variables that has the same name and shape.

    With them come the normalisation that they expect, and the list of storms that they have seen.
    """
    own, theirs = flatten_dict(variables), flatten_dict(parent.variables)
    taken = {path: x for path, x in theirs.items() if path in own and own[path].shape == x.shape}
    old = parent.record
    if not taken:
        raise TcjaxError(f"no weight of {old.name} fits this model. Start from a run more like it.")
    log.info(f"Starting from {old.name}, which fills {len(taken)} of {len(own)} arrays.")
    if seen := set(old.train_storms).intersection(record.validation_storms):
        raise TcjaxError(
            f"{old.name} trained on {len(seen)} of this run's validation storms. "
            "Give both the same split."
        )

    channels = record.normalisation.channels | old.normalisation.channels
    changes = {
        "normalisation": old.normalisation.model_copy(update={"channels": channels}),
        "train_storms": sorted({*record.train_storms, *old.train_storms}),
        "validation_storms": sorted({*record.validation_storms, *old.validation_storms}),
        "origin": " then ".join(dict.fromkeys([old.origin, record.origin])),
        "agencies": sorted({*record.agencies, *old.agencies}),
    }
    return record.model_copy(update=changes), unflatten_dict(own | taken)
