"""The life stage along a forecast's track: its wind, its pressure, and the chance that it lasts."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.data.examples import HPA_PER_MS
from tcjax.data.life import HISTORY, Origin, or_usual, sequence_features
from tcjax.forecasting.leads import BY_LEAD, at_every_lead, filled_track, interpolated, last_known
from tcjax.models.life import LifeNetwork
from tcjax.sources.land import land_share
from tcjax.store.life import SHIPPED_LIFE, read_life
from tcjax.store.models import read_seen
from tcjax.types import LIFE_STEPS, RAPID_STEPS, Track

_FADING_STEPS = 4
"""A model's last departure from the stage's wind or pressure falls to 1/e in this many steps."""
_INLAND_MS, _INLAND_KEEPS = 13.7, 0.57
"""Kaplan and DeMaria (1995): 6 h over land leave this share of the wind above that background."""
_FEW, _MANY = 4, 256
"""Cases go through the network in batches of one of these sizes."""


class Life:
    """The life stage with its weights, which serves every model."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.network = folder, LifeNetwork()
        self.variables = jax.device_put(read_life(folder))
        self._along = jax.jit(self._along_track)

    @cached_property
    def seen(self) -> pd.DataFrame:
        """The `daily_positions` of the storms that it was trained on."""
        return read_seen(self.folder)

    def fill(self, forecast: xr.Dataset, origin: Origin) -> xr.Dataset:
        """Return a forecast with `survival`, `rapid_intensification`, and its blanks filled.

        A wind or pressure that the model gave stays as it is, and those filled in join up with it.
        """
        whole = at_every_lead(forecast)
        lat, lon = filled_track(whole)
        _, lasts, change, rapid = self.along(origin, lat[:, 1:], lon[:, 1:])
        survival = np.insert(lasts.cumprod(1, float), 0, 1, axis=1)
        intensity = or_usual(origin.setting.intensity) + np.insert(change, 0, 0, axis=1)
        stage_ms, stage_hpa = np.moveaxis(intensity[:, : lat.shape[1]], -1, 0)
        decayed_ms = _decayed_over_land(stage_ms, origin.history.wind_ms[:, -1], lat, lon)
        stage_ms, decayed_ms = (x * origin.to_own_wind for x in (stage_ms, decayed_ms))
        wind_ms = _joined(whole["wind_ms"].to_numpy(), decayed_ms, least=0)
        stage_hpa = stage_hpa + HPA_PER_MS * np.nan_to_num(wind_ms - stage_ms)
        added = {
            "wind_ms": wind_ms,
            "pressure_hpa": _joined(whole["pressure_hpa"].to_numpy(), stage_hpa),
            "survival": survival,
        }
        own = whole["lead_h"].searchsorted(forecast["lead_h"])
        # It takes a day's track, and a wind to rise from.
        is_defined = (lat.shape[1] > RAPID_STEPS) & ~np.isnan(origin.history.wind_ms[:, -1])
        chance = (survival[:, 1:] * rapid)[:, RAPID_STEPS - 1]
        filled = forecast.assign({name: (BY_LEAD, x[:, own]) for name, x in added.items()})
        return filled.assign(rapid_intensification=("case", np.where(is_defined, chance, np.nan)))

    def along(self, origin: Origin, lat: NDArray, lon: NDArray) -> tuple[NDArray, ...]:
        """Return the network's outputs along forecast positions, (case, step), from 6 h on.

        They are its state at the initial time and, at those steps or more, the chance of lasting
        one step more, the changes of wind and pressure, and the chance of rapid intensification.
        """
        beyond = (0, 0), (0, -lat.shape[1] % LIFE_STEPS)  # Few shapes are compiled.
        lat, lon = (np.pad(values, beyond, "edge") for values in (lat, lon))

        def run(origin: Origin, lat: NDArray, lon: NDArray) -> tuple[NDArray, ...]:
            ahead = Track(lat, lon, *[np.full_like(lat, np.nan)] * 2)
            return self._along(self.variables, *sequence_features(origin, ahead, True))

        return in_batches(run, _FEW if len(lat) <= 16 else _MANY, origin, lat, lon)

    def _along_track(self, variables: Any, places: NDArray, storm: NDArray) -> tuple[Any, ...]:
        outputs: Any = self.network.apply(variables, places, storm, HISTORY)
        state, departure, arrival = outputs
        return state, jax.nn.sigmoid(departure.lasts), arrival.median, jax.nn.sigmoid(arrival.rapid)


@cache
def shipped_life() -> Life:
    """Return the life stage that tcjax ships."""
    return Life(SHIPPED_LIFE)


def in_batches(function: Callable[..., Any], size: int, *arguments: Any) -> Any:
    """Return a function's results for all the rows of some arrays, in batches of one size."""
    count = len(jax.tree.leaves(arguments)[0])
    batches = np.arange(count + -count % size).clip(max=count - 1).reshape(-1, size)
    parts = [function(*jax.tree.map(partial(_take, rows), arguments)) for rows in batches]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)


def _take(rows: NDArray, values: NDArray) -> NDArray:
    return values[rows]


def _decayed_over_land(
    wind_ms: NDArray, initial_ms: NDArray, lat: NDArray, lon: NDArray
) -> NDArray:
    """Return winds from the initial time on, which fall wherever the track stays over land.

    The network's wind is that of the storms that last, and days ahead those have mostly kept to the
    sea. But a forecast's wind must suit its own track.
    """
    inland = land_share(lat, lon, 0.5) > 0.9
    decayed, cut_ms, before = wind_ms.copy(), np.zeros(len(lat)), initial_ms
    for step in range(1, wind_ms.shape[1]):
        most_ms = np.minimum(before, _INLAND_MS + _INLAND_KEEPS * (before - _INLAND_MS))
        excess_ms = np.where(inland[:, step - 1 : step + 1].all(1), wind_ms[:, step] - most_ms, 0)
        cut_ms = np.fmax(cut_ms * np.exp(-1 / _FADING_STEPS), excess_ms)
        before = decayed[:, step] = wind_ms[:, step] - cut_ms
    return decayed


def _joined(own: NDArray, stage: NDArray, least: float = -np.inf) -> NDArray:
    """Return a model's values, with the stage's in its blanks after the initial time."""
    departure = own - stage
    departure[:, 0] = 0
    steps_since = np.arange(own.shape[1]) - last_known(departure)[:, -1:]
    fading = np.exp(-steps_since.clip(0) / _FADING_STEPS)
    filled = (stage + interpolated(departure) * fading).clip(least)
    filled[:, 0] = np.nan
    return np.where(np.isnan(own), filled, own)
