"""Brier scores and reliability of the chances that a live forecast gives.

They are verified at every initial time of a storm, since a sample's storm always lasts a day.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.data.cases import Cases
from tcjax.data.life import Origin
from tcjax.forecasting.forecaster import Forecaster
from tcjax.forecasting.leads import daily_leads
from tcjax.forecasting.life import Life
from tcjax.forecasting.members import LEAST_MEMBERS, with_members
from tcjax.forecasting.passages import Landfalls, Neighbourhoods, Paths
from tcjax.forecasting.strike import STRIKE_WINDS_MS
from tcjax.types import RAPID_MS, RAPID_STEPS, STEP_H, STRIKE_RADIUS_KM, Track

SURVIVAL, RAPID, LANDFALL = "survival", "rapid intensification", "landfall"
STRIKES = "strike", "strike as a tropical storm", "strike as a typhoon"
EVENTS = *STRIKES, LANDFALL, SURVIVAL, RAPID
KEYS = ["model", "event", "lead_h"]

_CASES_AT_ONCE = 256
_GRID_LAT, _GRID_LON = np.mgrid[-70:71, 0:360].reshape(2, -1).astype(float)
"""Strikes are verified at every whole degree."""


class Tally(NamedTuple):
    """Sums over forecasts of one event at one lead time, which add up over batches and folds.

    Attributes:
        cases: The number of initial times.
        by_tenth: For each tenth of probability, the count of forecasts, the sum of their
            probabilities, and the count of those that came true. None that is 0 and right counts.
        squared_error: The sum of (probability - outcome) squared.
        by_place: How often the event happened at each place, or anywhere.
    """

    cases: int
    by_tenth: NDArray
    squared_error: float
    by_place: NDArray

    @classmethod
    def of(
        cls, chance: NDArray, happened: NDArray, cases: int, place: NDArray | None = None
    ) -> Self:
        """Return the tally of some probabilities, each of which may be for a point of the grid."""
        tenth, counts = (10 * chance).astype(int).clip(max=9), (chance > 0) | happened
        by_tenth = np.stack([np.bincount(tenth, x, 10) for x in (counts, chance, happened)], -1)
        by_place = (
            happened.sum(keepdims=True)
            if place is None
            else np.bincount(place[happened], minlength=len(_GRID_LAT))
        )
        return cls(cases, by_tenth, ((chance - happened) ** 2).sum(), by_place)


class Tallies(dict[tuple[str, str, int], Tally]):
    """Tallies by model, event and lead time."""

    def add(self, label: str, event: str, lead_h: int, tally: Tally) -> None:
        """Add a tally to any that is there."""
        old = self.get(key := (label, event, lead_h))
        self[key] = Tally(*map(operator.add, old, tally)) if old else tally

    def scores(self) -> pd.DataFrame:
        """Return the events expected and seen, and the Brier skill over their frequency.

        For strikes, that frequency is each place's own.
        """
        rows = []
        for key, tally in self.items():
            climate = (tally.by_place * (1 - tally.by_place / max(tally.cases, 1))).sum()
            skill = 1 - tally.squared_error / climate if climate else np.nan
            rows.append((*key, tally.cases, *tally.by_tenth[:, 1:].sum(0), skill))
        return pd.DataFrame(rows, columns=[*KEYS, "n", "expected", "seen", "brier_skill"])

    def reliability(self) -> pd.DataFrame:
        """Return how often the event followed each tenth of probability that has forecasts."""
        rows = [
            (*key, tenth / 10, int(count), chance / count, happened / count)
            for key, tally in self.items()
            for tenth, (count, chance, happened) in enumerate(tally.by_tenth)
            if count
        ]
        return pd.DataFrame(rows, columns=[*KEYS, "from", "n", "probability", "frequency"])


def forecasts_with_life(
    model: Forecaster, starts: Cases, life: Life, members: int = 0
) -> Iterator[tuple[xr.Dataset, Track]]:
    """Yield a model's own leads through the life stage, with the true track, a batch at a time."""
    size = _CASES_AT_ONCE if members else len(starts)
    for first in range(0, len(starts), max(size, 1)):
        cases = starts[first : first + size]
        past = cases.past(frames=False)
        origin = Origin.of(cases, past)
        forecast = life.fill(model.forecast_cases(cases, past), origin)
        rows = cases.future_rows(max(forecast["lead_h"].values[-1] // STEP_H, RAPID_STEPS))
        truth = Track(*(cases.dataset.values(name, rows) for name in Track._fields))
        yield with_members(forecast, origin, life, members) if members else forecast, truth


def tally_life(forecast: xr.Dataset, truth: Track) -> Iterator[tuple[str, int, Tally]]:
    """Yield the tallies of survival and of rapid intensification."""
    for lead_h in daily_leads(forecast):
        chance = forecast["survival"].sel(lead_h=lead_h).to_numpy()
        lasted = ~np.isnan(truth.lat[:, lead_h // STEP_H :]).all(1)
        yield SURVIVAL, lead_h, Tally.of(chance, lasted, len(chance))
    chance, gain_ms = (
        forecast["rapid_intensification"].values,
        truth.wind_ms[:, RAPID_STEPS] - truth.wind_ms[:, 0],
    )
    # A storm that has gone did not intensify.
    known = ~np.isnan(chance) & (~np.isnan(gain_ms) | np.isnan(truth.lat[:, RAPID_STEPS]))
    if known.any():
        yield (
            RAPID,
            RAPID_STEPS * STEP_H,
            Tally.of(chance[known], gain_ms[known] >= RAPID_MS, known.sum()),
        )


def tally_members(forecast: xr.Dataset, truth: Track) -> Iterator[tuple[str, int, Tally]]:
    """Yield the tallies of landfall, and of strikes on places that the storm starts clear of."""
    leads_h = np.array(daily_leads(forecast))
    grid = Neighbourhoods(_GRID_LAT, _GRID_LON, STRIKE_RADIUS_KM)
    winds_ms, every_h = list(STRIKE_WINDS_MS.values()), STEP_H * np.arange(truth.lat.shape[1])
    chances: list[list[tuple[NDArray, ...]]] = [[] for _ in (*STRIKES, LANDFALL)]
    for i, members in enumerate(Paths.of_members(forecast)):
        real = Paths(every_h, *(values[i : i + 1] for values in truth[:3]))
        ours, theirs = (grid.passages(paths, winds_ms) for paths in (members, real))
        at_start = theirs[0].place[theirs[0].lead_h == 0]
        for found, *both in zip(chances, ours, theirs, strict=False):
            places = np.setdiff1d(np.concatenate([each.place for each in both]), at_start)
            chance, seen = (each.count_by(places, leads_h) for each in both)
            found.append((chance / len(members.lat), seen > 0, places))
        by_lead = [
            (Landfalls.of(x).lead_h[:, None] <= leads_h).sum(0, keepdims=True)
            for x in (members, real)
        ]
        chances[-1].append((by_lead[0] / len(members.lat), by_lead[1] > 0, np.zeros(1, int)))
    for event, found in zip((*STRIKES, LANDFALL), chances, strict=True):
        chance, seen, places = map(np.concatenate, zip(*found, strict=True))
        for at, lead_h in enumerate(leads_h):
            yield event, int(lead_h), Tally.of(chance[:, at], seen[:, at], len(found), places)


def tally_model(
    tallies: Tallies, label: str, model: Forecaster, starts: Cases, life: Life, every: int = 1
) -> None:
    """Add a model's tallies on some initial times. Members are slow, so take `every` so many."""
    batches = [(tally_life, forecasts_with_life(model, starts, life))]
    if model.spread:
        batches.append(
            (tally_members, forecasts_with_life(model, starts[::every], life, LEAST_MEMBERS))
        )
    for tally, forecasts in batches:
        for batch in forecasts:
            for entry in tally(*batch):
                tallies.add(label, *entry)
