"""Simulated seasons, as the xarray objects that the readers return."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array
from numpy.typing import NDArray

from tcjax.config import Simulation
from tcjax.config.variables import VARIABLES
from tcjax.data.simulation.analysis import LAT, LEVELS_HPA, LON, analyse
from tcjax.data.simulation.flow import Weather, evolve_weather
from tcjax.data.simulation.storms import MOST_STEPS, StormState, live_storm
from tcjax.sources.fields import FieldSource
from tcjax.sources.fields.containers import Container
from tcjax.sources.fields.piece import make_piece
from tcjax.sources.fields.view import as_dataset
from tcjax.sources.land import is_land
from tcjax.sources.tracks import SIMULATED_AGENCY, as_tracks
from tcjax.types import STEP_H

SEASONS = range(2011, 2023)
"""Labels only, chosen so that the paper's split leaves 8 to train on, 1 to validate, 3 to test."""

_STEPS = 244 * 24 // STEP_H
_TIMES = np.array(
    [pd.date_range(f"{year}-05-01", periods=_STEPS, freq=f"{STEP_H}h") for year in SEASONS],
    "datetime64[s]",
)
_FRAMES_AT_ONCE = 16


def simulate_basin(settings: Simulation) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the tracks and the fields. A field is computed when it is read."""
    land = is_land(LAT[:, None], LON)
    with _as_on_any_machine():
        keys = jax.random.split(jax.random.key(settings.seed), len(SEASONS))
        weather, births, storms = _live_seasons(keys, land, settings.storms_per_season)

    def fetch(
        variable: str, times: NDArray, levels: NDArray, rows: slice, columns: slice
    ) -> NDArray:
        levels_hpa = tuple(LEVELS_HPA[levels]) if VARIABLES[variable].on_levels else (1000.0,)
        padded = np.pad(times, (0, -len(times) % _FRAMES_AT_ONCE)).reshape(-1, _FRAMES_AT_ONCE)
        with _as_on_any_machine():
            parts = [_frames(variable, levels_hpa, x, weather, births, storms) for x in padded]
        frames = np.concatenate(parts)[: len(times)]
        if variable == "sst":
            frames[..., land] = np.nan
        return frames[..., rows, columns]

    pieces = (
        make_piece(
            Container("simulation", Path("the simulated basin")),
            name,
            variable,
            variable.units,
            times=_TIMES.ravel(),
            levels=("hPa", LEVELS_HPA),
            lat=LAT,
            lon=LON,
            fetch=partial(fetch, name),
        )
        for name, variable in VARIABLES.items()
    )
    sources = {piece.variable.name: FieldSource.join([piece]) for piece in pieces if piece}
    fixes = _best_track(settings, *jax.device_get((births, storms)))
    return as_tracks(fixes, str(settings)), as_dataset(sources, str(settings))


@contextmanager
def _as_on_any_machine() -> Iterator[None]:
    """Compute on the CPU, if JAX may use it, and in full precision. Storms magnify any rounding."""
    platform = "cpu" if "cpu" in (jax.config.values["jax_platforms"] or "cpu") else None
    with jax.default_device(platform), jax.default_matmul_precision("highest"):
        yield


@partial(jax.jit, static_argnames="count")
def _live_seasons(keys: Array, land: Array, count: int) -> tuple[Weather, Array, StormState]:
    """Return weather by (season, step), births by (season, storm), and storms by age too."""

    def live_season(key: Array) -> tuple[Weather, Array, StormState]:
        weather_key, birth_key, storm_key = jax.random.split(key, 3)
        weather = evolve_weather(weather_key, 121 + jnp.arange(_STEPS) * STEP_H / 24)
        turns = jnp.arange(count) + jax.random.uniform(birth_key, (count,))
        births = (turns / count * (_STEPS - MOST_STEPS - 1)).astype(int)
        live = partial(live_storm, season=weather, is_land=land, corner=jnp.array([LAT[0], LON[0]]))
        return weather, births, jax.vmap(live)(jax.random.split(storm_key, count), birth=births)

    return jax.lax.map(live_season, keys)


@partial(jax.jit, static_argnums=(0, 1))
@partial(jax.vmap, in_axes=(None, None, 0, None, None, None))
def _frames(
    variable: str,
    levels: tuple[float, ...],
    time: Array,
    weather: Weather,
    births: Array,
    storms: StormState,
) -> Array:
    season, step = jnp.divmod(time, _STEPS)
    age = step - births[season]
    now = StormState(
        *(leaf[season, jnp.arange(len(age)), age.clip(0, MOST_STEPS - 1)] for leaf in storms)
    )
    now = now._replace(alive=now.alive & (age >= 0) & (age < MOST_STEPS))
    return analyse(variable, levels, Weather(*(leaf[season, step] for leaf in weather)), now)


def _best_track(settings: Simulation, births: NDArray, storms: StormState) -> pd.DataFrame:
    """Return the living storms' fixes, rounded as an agency rounds them."""
    season, number, age = alive = np.nonzero(storms.alive)
    lat, lon = np.asarray(storms.position_deg, float)[alive].round(1).T
    wind_ms = np.asarray(storms.wind_ms, float)[alive]
    basin = f"SIM{settings.seed}x{settings.storms_per_season}"  # Other settings, other storms.
    return pd.DataFrame(
        {
            "storm_id": [
                f"{basin}-{SEASONS[s]}-{n + 1:02}" for s, n in zip(season, number, strict=True)
            ],
            "name": "simulated",
            "time": _TIMES[season, births[season, number] + age],
            "lat": lat,
            "lon": lon,
            "wind_ms": wind_ms.round(),
            # The wind-pressure relation of Atkinson and Holliday (1977).
            "pressure_hpa": (1010 - (wind_ms / 3.45) ** (1 / 0.644)).round(),
            "agency": SIMULATED_AGENCY,
            "wind_period_min": 2,
        }
    )
