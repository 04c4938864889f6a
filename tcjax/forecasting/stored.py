"""A stored model: `model.json`, beside Orbax checkpoints. A run's folder is one."""

import logging
from pathlib import Path
from typing import Any, ClassVar, Self

import orbax.checkpoint.experimental.v1 as ocp

from tcjax.config import Needs, Split
from tcjax.data.normalisation import Normalisation
from tcjax.data.samples import Samples
from tcjax.errors import TcjaxError
from tcjax.geo import wrap_degrees
from tcjax.settings import Settings
from tcjax.sources.tracks import SIMULATED_AGENCY
from tcjax.storage import Record

log = logging.getLogger(__name__)

BEST, LATEST = "best", "latest"
"""The folders of the checkpoints."""


class Region(Settings):
    """A box around the training samples' starts, from `west` eastward to `east`."""

    south: float
    north: float
    west: float
    east: float

    @classmethod
    def around(cls, samples: Samples) -> Self:
        lat, lon = samples.starts["lat"], samples.starts["lon"]
        unwrapped = lon[0] + wrap_degrees(lon - lon[0])
        return cls(south=lat.min(), north=lat.max(), west=unwrapped.min(), east=unwrapped.max())


class ModelRecord(Record):
    """All that a forecast needs besides weights, and what those weights have seen."""

    KIND: ClassVar[str] = "model"
    FORMAT_VERSION: ClassVar[int] = 1

    name: str
    """Of the config."""
    recipe: str = ""
    """A hash of the config but for its fold: the runs of one cross-validation share it."""
    architecture: str
    settings: dict[str, Any]
    needs: Needs
    normalisation: Normalisation = Normalisation()
    total_steps: int = 0
    split: Split | None = None
    train_storms: list[str] = []
    validation_storms: list[str] = []
    region: Region | None = None
    origin: str = ""
    agencies: list[str] = []
    """Whose tracks the storms' ids come from."""

    @property
    def simulated_only(self) -> bool:
        return self.agencies == [SIMULATED_AGENCY]


def saved_steps(folder: Path) -> list[int]:
    """The steps that have a whole checkpoint in `folder`. Orbax renames one when it is whole."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def load_checkpoint(folder: Path, wanted: dict[str, Any]) -> dict[str, Any]:
    """Parts of the newest checkpoint in `folder`, each shaped like its value in `wanted`."""
    path = folder / str(saved_steps(folder)[-1])
    try:
        return ocp.load_checkpointables(path.resolve(), wanted)
    except Exception as error:  # Orbax and TensorStore raise many kinds, the base class too.
        raise TcjaxError(
            f"the checkpoint {path} is damaged. Restore a copy, or train anew."
        ) from error


def load_variables(model: Path) -> dict[str, Any]:
    """The weights that validated best or, before the first validation, the latest."""
    reached = max(saved_steps(model / LATEST), default=None)
    folder = model / (BEST if saved_steps(model / BEST) else LATEST)
    if not any(saved_steps(folder)):
        raise TcjaxError(f"{model} has no trained weights yet. Run its training command again.")
    if reached is not None and reached < (total := ModelRecord.read(model).total_steps):
        log.info(
            f"{model} is unfinished, at step {reached:,} of {total:,}. "
            f"Using its weights of step {saved_steps(folder)[-1]:,}."
        )
    return load_checkpoint(folder, {"variables": None})["variables"]
