"""Ensemble members that move, strengthen, weaken and end as storms do.

The life stage first lets storms run free from the initial fix, a step at a time. They are then
moved to centre on the model's track, and scaled to fill its cone. Last, the stage runs along each
of those tracks, for its wind, its pressure and its end.
"""

from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tcjax.data.examples import fill_intensity
from tcjax.data.life import Origin, intensity_of, or_usual
from tcjax.forecasting.ending import LEAST_SURVIVAL
from tcjax.forecasting.leads import at_every_lead, filled_track, interpolated
from tcjax.forecasting.life import Life, in_batches
from tcjax.forecasting.spread import CONE_SHARE
from tcjax.forecasting.stepping import LARGE_BATCH, Draws, run_members
from tcjax.geo import great_circle_km
from tcjax.types import LIFE_STEPS, Track

LEAST_MEMBERS = 256
"""The first this many set the centre and the scale, so a member is the same in any ensemble."""

_LEEWAY = 0.35
"""By 120 h the members' centre may be this share of the cone's radius off the track, and their own
radius half as much off the cone's. To force them closer would make them move too fast."""
_MEDIAN_ROUNDS = 12


def with_members(forecast: xr.Dataset, origin: Origin, life: Life, count: int) -> xr.Dataset:
    """Return a forecast that has a cone with `member_lat` and the rest, NaN after their ends."""
    whole = at_every_lead(forecast)
    lat, lon = filled_track(whole)
    cone_km = interpolated(whole["cone_km"].to_numpy())
    origin = _with_both_intensities(origin, life, lat, lon)
    state = life.along(origin, lat[:, 1:], lon[:, 1:])[0]
    cases_at_once = min(max(LARGE_BATCH // max(count, LEAST_MEMBERS), 1), len(lat))
    members = in_batches(
        partial(_members, life, count), cases_at_once, origin, state, lat, lon, cone_km
    )
    own, dims = whole["lead_h"].searchsorted(forecast["lead_h"]), ("case", "member", "lead_h")
    for name, values in members._asdict().items():
        values[..., 0] = forecast[name].to_numpy()[:, :1]
        forecast = forecast.assign({f"member_{name}": (dims, values[..., own])})
    return forecast


def _with_both_intensities(origin: Origin, life: Life, lat: NDArray, lon: NDArray) -> Origin:
    """Return it with the stage's estimate for a blank initial wind or pressure.

    A member's first step is a small change, which cannot make up for a start that is far off.
    """
    setting, history, _ = origin
    is_blank = np.isnan(setting.intensity)
    is_blank &= ~is_blank.all(-1, keepdims=True)  # With neither, that step is rightly a wide guess.
    if not is_blank.any():
        return origin
    estimate = or_usual(setting.intensity) + life.along(origin, lat[:, 1:], lon[:, 1:])[2][:, :1]
    intensity = intensity_of(history)
    intensity[:, -1:] = initial = np.where(is_blank, estimate, setting.intensity)
    history = fill_intensity(Track(history.lat, history.lon, *np.moveaxis(intensity, -1, 0)))
    return origin._replace(setting=setting._replace(intensity=initial), history=history)


def _members(
    life: Life,
    count: int,
    origin: Origin,
    state: NDArray,
    lat: NDArray,
    lon: NDArray,
    cone_km: NDArray,
) -> Track:
    fixes = lat.shape[1]
    run = partial(run_members, life, origin, state, fixes - 1)
    free, lasts = run(Draws.of(max(count, LEAST_MEMBERS)))
    track = _fitted(free, lasts.cumprod(-1), lat, lon, cone_km)
    members, lasts = run(draws := Draws.of(count), [values[:, :count] for values in track])
    lives = np.logical_and.accumulate(draws.end[:, :fixes] <= lasts, -1)
    wind_ms = members.wind_ms * origin.to_own_wind[..., None]
    members = members._replace(lon=members.lon % 360, wind_ms=wind_ms)
    return Track(*(np.where(lives, values, np.nan) for values in members))


def _fitted(
    free: Track, survival: NDArray, lat: NDArray, lon: NDArray, cone_km: NDArray
) -> list[NDArray]:
    """Return free members' positions, moved so that those that last centre on a track in its cone.

    Once the storm has most likely gone, too few are left to centre, and they go their own way.
    """
    weights = survival[:, :LEAST_MEMBERS] + 1e-12
    centre = _median_position(free.lat[:, :LEAST_MEMBERS], free.lon[:, :LEAST_MEMBERS], weights)
    off_km = great_circle_km(*centre, free.lat, free.lon).clip(1)
    radius_km = np.quantile(
        off_km[:, :LEAST_MEMBERS],
        CONE_SHARE,
        1,
        keepdims=True,
        weights=weights,
        method="inverted_cdf",
    )
    lat, lon, cone_km = lat[:, None], lon[:, None], cone_km[:, None]
    leeway_km = cone_km * _LEEWAY * np.arange(lat.shape[-1]).clip(max=LIFE_STEPS) / LIFE_STEPS
    scale = radius_km.clip(cone_km - leeway_km / 2, cone_km + leeway_km / 2) / radius_km
    # Those far out move no further than those at the edge, or they would outrun any storm.
    stretch = np.where(scale > 1, (scale - 1) * (radius_km / off_km).clip(max=1), scale - 1)
    pull = (1 - leeway_km / great_circle_km(*centre, lat, lon).clip(1e-3)).clip(0)
    last = (weights.mean(1, keepdims=True) >= LEAST_SURVIVAL).sum(-1, keepdims=True) - 1
    held = np.minimum(np.arange(lat.shape[-1]), last)
    fitted = []
    for own, middle, track in zip(free[:2], centre, (lat, lon), strict=True):
        shift = pull * (track - middle) + stretch * (own - middle)
        fitted.append(own + np.take_along_axis(shift, held, -1))
    return [fitted[0].clip(-85, 85), fitted[1]]


def _median_position(lat: NDArray, lon: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the place with the least weighted distance to members, by Weiszfeld's iteration."""
    pull = weights
    for _ in range(_MEDIAN_ROUNDS):
        middle_lat, middle_lon = (np.average(x, 1, pull, keepdims=True) for x in (lat, lon))
        east = (lon - middle_lon) * np.cos(np.radians(middle_lat))
        pull = weights / np.sqrt((lat - middle_lat) ** 2 + east**2 + 0.01)
    return middle_lat, middle_lon
