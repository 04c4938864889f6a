"""A stored model: `model.json` and the storms that it saw, beside Orbax checkpoints.

A run's folder is one.
"""

import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcjax.errors import TcjaxError
from tcjax.files import writing_whole
from tcjax.sources.tracks import SIMULATED_AGENCY
from tcjax.sources.tracks.matching import alike_storms
from tcjax.store.checkpoints import (
    DamagedCheckpointError,
    load_checkpoint,
    save_checkpoint,
    saved_steps,
)
from tcjax.store.migrations import migrate_variables
from tcjax.store.records import ModelRecord
from tcjax.types import Variables

log = logging.getLogger(__name__)

BEST, LATEST = "best", "latest"
"""These folders hold the checkpoints."""
SEEN_FILE = "storms.csv.gz"
SHIPPED = Path(__file__).with_name("shipped")

_SEEN_COLUMNS = ["part", "agency", "storm_id", "time", "lat", "lon"]


class Weights(NamedTuple):
    """A checkpoint's variables, and the arrays of their cone if they have one."""

    step: int
    variables: Variables
    spread: dict[str, NDArray] | None = None


@dataclass(frozen=True)
class StoredModel:
    """A record, and the folder with the rest, which is read when it is first asked for."""

    record: ModelRecord
    folder: Path | None = None

    @cached_property
    def seen(self) -> pd.DataFrame:
        """The `daily_positions` of the storms that it saw, whose `part` is train or validation."""
        if self.folder is None:
            return pd.DataFrame(columns=_SEEN_COLUMNS).astype({"time": "datetime64[s]"})
        return read_seen(self.folder)

    def storms_seen(self, fixes: pd.DataFrame, parts: tuple[str, ...]) -> set[str]:
        """Return the ids of the storms among `fixes` that it saw in those parts."""
        return seen_among(fixes, self.seen[self.seen["part"].isin(parts)])

    def load_weights(self) -> Weights:
        """Return the weights that validated best or, failing those, the latest that are sound."""
        if self.folder is None:
            return Weights(0, {})
        best = saved_steps(self.folder / BEST)[-1:]
        latest = sorted(
            filter(None, saved_steps(self.folder / LATEST)), key=lambda s: (s in best, s)
        )
        damage = None
        for kind, step in [*((BEST, s) for s in best), *((LATEST, s) for s in reversed(latest))]:
            try:
                weights = self.read_weights(kind, step)
            except DamagedCheckpointError as error:
                damage = damage or error
                continue
            if damage:
                log.warning(
                    f"A checkpoint of {self.folder} is damaged. Using the weights in "
                    f"{kind}/{step}, which have no cone until its training command is run again."
                )
            return weights
        raise damage or TcjaxError(
            f"{self.folder} has no trained weights yet. Run its training command again."
        )

    def read_weights(self, kind: str, step: int) -> Weights:
        """Return the weights of one checkpoint among the BEST or the LATEST."""
        assert self.folder
        parts = load_checkpoint(self.folder / kind, {"variables": None, "spread": None}, step)
        variables = migrate_variables(parts.get("variables", {}), self.record.settings)
        return Weights(step, variables, parts.get("spread"))


def daily_positions(fixes: pd.DataFrame, part: str) -> pd.DataFrame:
    """Return a position a day of some storms, enough to know them by under any agency's id."""
    daily = fixes[fixes.groupby("storm_id").cumcount() % 4 == 0]
    return daily.assign(part=part).round({"lat": 1, "lon": 1})[_SEEN_COLUMNS]


def seen_among(fixes: pd.DataFrame, seen: pd.DataFrame) -> set[str]:
    """Return the storms of `fixes` that were seen. A real one is known by its track."""
    margin, times = np.timedelta64(1, "D"), fixes["time"]
    seen = seen[seen["time"].between(times.min() - margin, times.max() + margin)]
    if (fixes["agency"] == SIMULATED_AGENCY).any():
        return set(seen["storm_id"]).intersection(fixes["storm_id"])
    seen = seen[seen["agency"] != SIMULATED_AGENCY]
    if seen.empty:
        return set()
    ours, theirs = (ids for _, ids in alike_storms(fixes, seen).items())
    # One that is here under its own id is not also the storm that passed close to it.
    return set(ours[(ours == theirs) | ~theirs.isin(theirs[ours == theirs])])


def read_seen(folder: Path) -> pd.DataFrame:
    """Return the `daily_positions` that a folder holds."""
    try:
        table = pd.read_csv(folder / SEEN_FILE, dtype=str, keep_default_na=False)
        return table.astype({"time": "datetime64[s]", "lat": float, "lon": float})
    except (OSError, ValueError, EOFError, KeyError):
        raise TcjaxError(f"{folder / SEEN_FILE} is damaged. Restore a copy.") from None


def write_seen(folder: Path, seen: pd.DataFrame) -> None:
    """Store `daily_positions` in a folder."""
    with writing_whole(folder / SEEN_FILE) as draft:
        seen.to_csv(draft, index=False, compression={"method": "gzip", "mtime": 0})


def write_model(folder: Path, record: ModelRecord, seen: pd.DataFrame) -> None:
    """Write all of a model but its weights."""
    write_seen(folder, seen)
    record.write(folder)


def save_best(folder: Path, weights: Weights) -> None:
    """Save the variables and their cone together, so that neither can be left with another's."""
    parts = {"variables": weights.variables, "spread": weights.spread}
    save_checkpoint(folder / BEST, weights.step, {name: x for name, x in parts.items() if x})


def model_folder(model: str | os.PathLike[str]) -> Path:
    """Return the folder that a user means. One of their own wins over a shipped model's name."""
    if model in shipped_models() and not ModelRecord.path(Path(model)).exists():
        return SHIPPED / model
    return Path(model)


def shipped_models() -> list[str]:
    """Return the names of the shipped weights."""
    return sorted(path.parent.name for path in SHIPPED.glob("*/model.json"))
