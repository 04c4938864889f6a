"""Members that the life stage takes forward 6 h at a time, each from its own state."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import NDArray

from tcjax.data.examples import HPA_PER_MS
from tcjax.data.life import (
    Origin,
    intensity_of,
    motion_deg,
    moved,
    or_usual,
    place_features,
    storm_features,
)
from tcjax.forecasting.ending import LEAST_WIND_MS
from tcjax.forecasting.life import Life, in_batches
from tcjax.geo import great_circle_km
from tcjax.models.life import LifeNetwork
from tcjax.sources.land import land_share
from tcjax.types import STEP_H, Track

SMALL_BATCH, LARGE_BATCH = 256, 2048
"""Members go through the network in batches of one of these sizes."""

_MOST_FIXES = 41
"""A model's lead times reach to 240 h at most."""
_MOST_KMH, _MOST_LAT = 110, 70
"""Under one fix in a thousand of a best track is beyond these, and a member that is has ended."""


class Draws(NamedTuple):
    """Each member's random numbers, (member, step, ...). Every case has the same ones.

    Those of its `end` are uniform from 0 to 1, and the others are standard normal.
    """

    turn: NDArray
    intensity: NDArray
    end: NDArray

    @classmethod
    def of(cls, count: int) -> Self:
        """Return those of the first members. They come in opposite pairs."""
        from scipy.special import ndtr  # SciPy is slow to import, and only members need it.

        normal = np.random.default_rng(0).standard_normal((-(-count // 2), 1, _MOST_FIXES, 7), "f")
        paired = np.concatenate([normal, -normal], 1).reshape(-1, _MOST_FIXES, 7)[:count]
        return cls(paired[..., :3], paired[..., 3:6], ndtr(paired[..., 6]))


def run_members(
    life: Life,
    origin: Origin,
    state: NDArray,
    steps: int,
    draws: Draws,
    track: list[NDArray] | None = None,
) -> tuple[Track, NDArray]:
    """Return members' fixes, and each fix's chance if the one before exists, (case, member, fix).

    They follow the latitudes and longitudes in `track`, or else find their own way.
    """
    shape = len(state), len(draws.end)
    cases, members = np.indices(shape).reshape(2, -1)
    rows = (
        jax.tree.map(lambda x: x[cases], (origin, state)),
        jax.tree.map(lambda x: x[members, :steps], draws),
        track and [x.reshape(len(cases), -1) for x in track],
    )
    size = SMALL_BATCH if len(cases) <= 2 * SMALL_BATCH else LARGE_BATCH
    fixes = in_batches(partial(_step_forward, life), size, *rows)
    return jax.tree.map(lambda x: x.reshape(*shape, -1), fixes)


def _step_forward(
    life: Life, start: tuple[Origin, NDArray], draws: Draws, track: list[NDArray] | None
) -> tuple[Track, NDArray]:
    (setting, history, _), state = start
    lat, lon = history.lat[:, -2:], history.lon[:, -2:]
    intensity = intensity_of(history)[:, -1:]
    chances = []
    for step in range(draws.end.shape[1]):
        lasts, turn = _depart(life.network, life.variables, state, draws.turn[:, step])
        if track:
            ahead = tuple(x[:, [step + 1]] for x in track)
        else:
            motion = motion_deg(setting, lat[:, -2:], lon[:, -2:])[:, 0]
            ahead = moved(setting, lat[:, -1:], lon[:, -1:], motion + np.asarray(turn))
        lat, lon = np.hstack([lat, ahead[0]]), np.hstack([lon, ahead[1]])
        place = place_features(setting, lat[:, -2:], lon[:, -2:])[:, 0]
        change = _arrive(life.network, life.variables, state, place, draws.intensity[:, step])
        now = or_usual(intensity[:, -1:]) + np.asarray(change)[:, None]
        excess_ms = (now[..., :1] - _most_wind_ms(*ahead)[..., None]).clip(0)
        intensity = np.hstack([intensity, now - excess_ms * np.float32([1, HPA_PER_MS])])
        state = _read(
            life.network, life.variables, state, place, storm_features(intensity[:, -2:])[:, 0]
        )
        chances.append(np.asarray(lasts))
    fixes = Track(lat[:, 1:], lon[:, 1:], *np.moveaxis(intensity, -1, 0))
    return fixes, np.insert(np.stack(chances, 1) * _is_possible(fixes), 0, 1, axis=1)


def _most_wind_ms(lat: NDArray, lon: NDArray) -> NDArray:
    """Return about the strongest wind that best tracks have so far inland.

    Too few strong storms get there for the network to learn the far tail of their decay.
    """
    return np.interp(land_share(lat, lon, 3), [0.6, 0.9, 1], [95, 45, 30]).astype(np.float32)


def _is_possible(fixes: Track) -> NDArray:
    """Return whether each fix after the first is within what best tracks hold."""
    lat, lon = fixes.lat, fixes.lon
    speed_kmh = great_circle_km(lat[:, :-1], lon[:, :-1], lat[:, 1:], lon[:, 1:]) / STEP_H
    poleward = np.where(lat[:, :1] < 0, -lat, lat)[:, 1:]
    is_placed = (poleward > 0) & (poleward < _MOST_LAT) & (speed_kmh < _MOST_KMH)
    return is_placed & (fixes.wind_ms[:, 1:] >= LEAST_WIND_MS)


@partial(jax.jit, static_argnums=0)
def _depart(network: LifeNetwork, variables: Any, state: NDArray, noise: NDArray) -> Any:
    departure: Any = network.apply(variables, state, method="depart")
    return jax.nn.sigmoid(departure.lasts), departure.turn.draw(noise)


@partial(jax.jit, static_argnums=0)
def _arrive(
    network: LifeNetwork, variables: Any, state: NDArray, place: NDArray, noise: NDArray
) -> Any:
    arrival: Any = network.apply(variables, state, place, method="arrive")
    return arrival.step.draw(noise)


@partial(jax.jit, static_argnums=0)
def _read(network: LifeNetwork, variables: Any, *inputs: NDArray) -> Any:
    return network.apply(variables, *inputs, method="read")
