"""Training the life stage, as `make weights-life` does it.

Each sample is an initial time and the 120 h after it. Most follow a track-only model's forecast,
and teach a forecast's wind and survival. The rest follow the true track, and teach a member.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import pandas as pd
from numpy.typing import NDArray

from tcjax.config import Training
from tcjax.console import progress_bar, showing_notices
from tcjax.data.augmentation import Noise
from tcjax.data.cases import Cases
from tcjax.data.dataset import open_dataset
from tcjax.data.life import (
    FIRST_YEAR,
    HISTORY,
    Origin,
    intensity_of,
    motion_deg,
    or_usual,
    sequence_features,
)
from tcjax.data.loader import SampleOrder
from tcjax.forecasting.forecaster import Forecaster, load
from tcjax.forecasting.leads import filled_track
from tcjax.models.life import LifeNetwork, Outcomes, life_loss
from tcjax.store.life import write_life
from tcjax.store.models import daily_positions
from tcjax.types import RAPID_MS, RAPID_STEPS, Track, Variables
from tcjax.verification.selection import all_starts

log = logging.getLogger("tcjax.training.life")  # It is run as __main__.

RECIPE = Training(epochs=2, batch_size=256, learning_rate=6e-3, weight_decay=0.2)
"""An epoch has each initial time once as it is and once as real time gives it."""

WITHHELD_YEARS = 2015, 2016, 2017, 2022, 2023
_TWICE_FROM_YEAR = 1980
"""From then on the CMA's storms count twice, or the other agencies' would outweigh them."""
_MEMBER_SHARE = 0.25
_BETTER_SHARE = 0.25
"""These forecasts are moved part of the way to the truth, as a better model's would be."""
_ROUNDING = np.array([1.2, 1.5], np.float32)
"""Best tracks round wind and pressure. A member's are not rounded, so this much noise hides it."""


class LifeSamples(NamedTuple):
    """Initial times, with a forecast and the truth from the initial fix on, (sample, fix)."""

    origin: Origin
    forecast_lat: NDArray
    forecast_lon: NDArray
    truth: Track

    @classmethod
    def of(cls, model: Forecaster, cases: Cases, rough: bool) -> "LifeSamples":
        """Return the samples of some cases, from their best tracks or from rough ones."""
        past = cases.past()
        if rough:
            past = Noise.fixed(len(cases)).degrade(past, model.record.training, cases.needs)
        origin, truth = Origin.of(cases, past), cases.future().track
        lat, lon = filled_track(model.forecast_cases(cases, past))
        lives = np.logical_and.accumulate(~np.isnan(truth.lat), axis=1)
        truth = truth._replace(wind_ms=truth.wind_ms / origin.to_own_wind)
        return cls(
            origin,
            lat,
            lon - lon[:, :1] + past.track.lon[:, -1:],
            Track(*(np.where(lives, values, np.nan) for values in truth)),
        )

    def example(self, rng: np.random.Generator) -> tuple[NDArray, NDArray, Outcomes]:
        """Return the network's two inputs, and what its loss takes."""
        (setting, history, _), truth, size = self.origin, self.truth, (len(self.truth.lat), 1)
        is_forecast = rng.random(size) >= _MEMBER_SHARE
        better = rng.random(size) * (rng.random(size) < _BETTER_SHARE)
        lat, lon = (
            np.where(is_forecast, ours + better * np.nan_to_num(true - ours), true)[:, 1:]
            for ours, true in [(self.forecast_lat, truth.lat), (self.forecast_lon, truth.lon)]
        )
        intensity = intensity_of(truth)[:, 1:]
        unrounded = intensity + _ROUNDING * rng.uniform(-1, 1, intensity.shape)
        ahead = Track(lat, lon, *np.moveaxis(unrounded, -1, 0))

        lives = ~np.isnan(truth.lat)
        fixes = np.hstack([history.lat[:, -2:], lat]), np.hstack([history.lon[:, -2:], lon])
        before = or_usual(np.hstack([setting.intensity, unrounded[:, :-1]]))
        day_before_ms = np.pad(
            truth.wind_ms, [(0, 0), (RAPID_STEPS - 1, 0)], constant_values=np.nan
        )
        gain_ms = intensity[..., 0] - day_before_ms[:, : lat.shape[1]]
        of_forecast = is_forecast[..., None]
        outcomes = Outcomes(
            lasts=np.where(lives[:, :-1], lives[:, 1:], np.nan),
            turn=np.where(of_forecast, np.nan, np.diff(motion_deg(setting, *fixes), axis=1)),
            step=np.where(of_forecast, np.nan, unrounded - before),
            median=np.where(of_forecast, intensity - or_usual(setting.intensity), np.nan),
            rapid=np.where(is_forecast & ~np.isnan(gain_ms), gain_ms >= RAPID_MS, np.nan),
        )
        return *sequence_features(self.origin, ahead, is_forecast), outcomes


@showing_notices()
def train_life(
    sources: Sequence[tuple[Forecaster, Cases]],
    out: Path,
    withheld_years: Sequence[int] = WITHHELD_YEARS,
    recipe: Training = RECIPE,
) -> None:
    """Train on each track-only model's forecasts of its cases, and store the stage in `out`."""
    parts, seen = [], []
    for model, cases in sources:
        times = cases.dataset.fixes.groupby("storm_id")["time"]
        born, died = (times.transform(end).dt.year.to_numpy()[cases.rows] for end in ("min", "max"))
        usable = (born >= FIRST_YEAR) & ~np.isin([born, died], withheld_years).any(0)
        twice = (cases.initial_fixes["agency"] == "CMA").to_numpy() & (born >= _TWICE_FROM_YEAR)
        rows = np.r_[np.flatnonzero(usable), np.flatnonzero(usable & twice)]
        parts += [LifeSamples.of(model, cases[rows], rough) for rough in (False, True)]
        seen.append(daily_positions(cases[usable].storms_fixes, "train"))
        log.info(
            f"{cases.dataset}: {usable.sum():,} cases of {len(cases[usable].storm_ids):,} storms."
        )
    samples = jax.tree.map(lambda *values: np.concatenate(values), *parts)
    write_life(out, _fit(samples, recipe), pd.concat(seen))


def _fit(samples: LifeSamples, recipe: Training) -> Variables:
    network, rng = LifeNetwork(), np.random.default_rng(recipe.seed)
    order = SampleOrder(len(samples.truth.lat), recipe, training=True)
    rate = optax.warmup_cosine_decay_schedule(0, recipe.learning_rate, len(order) // 20, len(order))
    muon = optax.contrib.muon(rate, weight_decay=recipe.weight_decay)
    optimiser = optax.chain(optax.clip_by_global_norm(1), muon)

    def batch(step: int) -> tuple[NDArray, NDArray, Outcomes]:
        rows = order[step][step]
        return jax.tree.map(lambda values: values[rows], samples).example(rng)

    def loss(variables: Variables, places: NDArray, storm: NDArray, outcomes: Outcomes) -> Any:
        outputs: Any = network.apply(variables, places, storm, HISTORY)
        _, departure, arrival = outputs
        return sum(term.mean() for term in life_loss(departure, arrival, outcomes).values())

    @jax.jit
    def train_step(variables: Variables, state: Any, *example: Any) -> tuple[Variables, Any]:
        updates, state = optimiser.update(jax.grad(loss)(variables, *example), state, variables)
        return optax.apply_updates(variables, updates), state

    init = jax.jit(network.init, static_argnums=3)
    variables = init(jax.random.key(recipe.seed), *batch(0)[:2], HISTORY)
    state = optimiser.init(variables)
    with progress_bar() as bar:
        for step in bar.track(range(len(order)), description="Training"):
            variables, state = train_step(variables, state, *batch(step))
    return jax.device_get(variables)


def main() -> None:
    """Train the stage on the models and the datasets that the command line names."""
    parser = argparse.ArgumentParser(description="Train the life stage.")
    parser.add_argument(
        "--source", nargs=2, action="append", required=True, metavar=("RUN", "DATASET")
    )
    parser.add_argument(
        "--withhold", nargs="+", type=int, default=[], help="further years to leave out"
    )
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    sources = []
    for run, dataset in args.source:
        model = load(run, batch_size=2048)
        sources.append(
            (model, all_starts(Cases.at_every_fix(open_dataset(dataset), model.record.needs)))
        )
    train_life(sources, args.out, [*WITHHELD_YEARS, *args.withhold])


if __name__ == "__main__":
    main()
