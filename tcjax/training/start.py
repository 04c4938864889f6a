"""What a new run starts from: its record, and any weights that it takes from another model."""

import hashlib
import logging

from flax.traverse_util import flatten_dict, unflatten_dict

from tcjax.data.normalisation import Normalisation
from tcjax.data.samples import Samples
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster
from tcjax.forecasting.stored import ModelRecord, Region
from tcjax.training.recipe import Config
from tcjax.training.step import Variables

log = logging.getLogger(__name__)


def describe_model(name: str, config: Config, train: Samples, validation: Samples) -> ModelRecord:
    recipe = config.override({"split.fold": 0}).model_dump_json()
    return ModelRecord(
        name=name,
        recipe=hashlib.sha256(recipe.encode()).hexdigest(),
        architecture=config.model.name,
        settings=config.model.model_dump(mode="json"),
        needs=config.model.needs,
        normalisation=Normalisation.fit(train),
        split=config.split,
        train_storms=train.storm_ids,
        validation_storms=validation.storm_ids,
        region=Region.around(train),
        origin=train.dataset.record.origin,
        simulated_only=train.dataset.simulated,
    )


def inherit(
    record: ModelRecord, variables: Variables, parent: Forecaster
) -> tuple[ModelRecord, Variables]:
    """Take each of the parent's variables that has the same name and shape.

    With them come the normalisation that they expect, and the list of storms that they have seen.
    """
    own, theirs = flatten_dict(variables), flatten_dict(parent.variables)
    taken = {path: x for path, x in theirs.items() if path in own and own[path].shape == x.shape}
    old = parent.record
    if not taken:
        raise TcjaxError(
            f"no weight of {old.name} fits this model. Give --init-from a run like it."
        )
    log.info("Starting from %s, which fills %d of %d arrays.", old.name, len(taken), len(own))

    channels = record.normalisation.channels | old.normalisation.channels
    changes = {
        "normalisation": old.normalisation.model_copy(update={"channels": channels}),
        "train_storms": sorted({*record.train_storms, *old.train_storms}),
        "validation_storms": sorted({*record.validation_storms, *old.validation_storms}),
        "origin": " then ".join(dict.fromkeys([old.origin, record.origin])),
        "simulated_only": record.simulated_only and old.simulated_only,
    }
    return record.model_copy(update=changes), unflatten_dict(own | taken)
