"""What the life stage reads at each fix of a track: the place, the motion, the land and the storm.

It is the one builder of those inputs, for training, for forecasts and for members.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tcjax.data.cases import Cases, Past
from tcjax.data.examples import fill_intensity
from tcjax.data.features import season
from tcjax.data.wind import wind_factor
from tcjax.geo import basin_of
from tcjax.sources.land import is_land, land_share
from tcjax.types import LIFE_STEPS, STEP_H, Track

HISTORY = 5
"""The stage reads this many fixes, up to and including the initial one."""

FIRST_YEAR, _MODERN_YEAR = 1965, 2020

_US_AGENCIES = "JTWC", "NHC", "CPHC"
_USUAL = np.array([25, 985], np.float32)
"""This wind and pressure stand in for unknown ones."""
_RANGE, _CHANGE = np.array([15, 25], np.float32), np.array([4, 7], np.float32)
_LAND_REACHES_DEG = 0.5, 1.5, 4


class Setting(NamedTuple):
    """What holds all along each case's track. Each is (case, 1), but for `intensity`.

    Attributes:
        north: It is 1 in the northern hemisphere, and -1 in the southern.
        like_cma: Whether the storm is tracked as the CMA does it, with 2-minute winds and on into
            its extratropical stage, and not as the JTWC and the NHC do.
        month: The time of year, six months on for a southern storm.
        years_back: How long before 2020 it was, as agencies follow storms further than they did.
        intensity: The initial wind and pressure, (case, 1, 2).
    """

    north: NDArray
    like_cma: NDArray
    month: NDArray
    years_back: NDArray
    intensity: NDArray


class Origin(NamedTuple):
    """Where tracks start from.

    Attributes:
        history: The last fixes, (case, HISTORY), with winds over the setting's period.
        to_own_wind: What takes such a wind back to the case's own period, (case, 1).
    """

    setting: Setting
    history: Track
    to_own_wind: NDArray

    @classmethod
    def of(cls, cases: Cases, past: Past) -> Self:
        """Return the origins of some cases, from a past that is not mirrored."""
        track = Track(*(values[:, -HISTORY:] for values in past.track))
        lat, lon = track.lat[:, -1:], track.lon[:, -1:]
        fixes = cases.initial_fixes
        agency, year = (x.to_numpy()[:, None] for x in (fixes["agency"], fixes["time"].dt.year))
        is_western = (basin_of(lat, lon) == "WP") & ~np.isin(agency, _US_AGENCIES)
        like_cma = is_western | (agency == "CMA")
        factor = wind_factor(past.wind_period_min[:, -HISTORY:], np.where(like_cma, 2, 1))
        history = fill_intensity(track._replace(wind_ms=track.wind_ms * factor))
        setting = Setting(
            north=np.where(lat < 0, -1, 1).astype(np.float32),
            like_cma=like_cma,
            month=(past.month[:, None] + 6 * (lat < 0)).astype(np.float32),
            years_back=(_MODERN_YEAR - year.clip(FIRST_YEAR, _MODERN_YEAR)).astype(np.float32),
            intensity=intensity_of(history)[:, -1:],
        )
        return cls(setting, history, 1 / factor[:, -1:])


def intensity_of(track: Track) -> NDArray:
    """Return wind and pressure on a last axis."""
    return np.stack([track.wind_ms, track.pressure_hpa], -1, dtype=np.float32)


def or_usual(intensity: NDArray) -> NDArray:
    """Return the wind and pressure that a change is counted from."""
    return np.where(np.isnan(intensity), _USUAL, intensity)


def motion_deg(setting: Setting, lat: NDArray, lon: NDArray) -> NDArray:
    """Return each step between fixes in degrees of arc, poleward and east, (case, step, 2)."""
    east = np.diff(lon) * np.cos(np.radians(lat[:, :-1]))
    return np.stack([setting.north * np.diff(lat), east], -1, dtype=np.float32)


def moved(setting: Setting, lat: NDArray, lon: NDArray, step_deg: NDArray) -> tuple[NDArray, ...]:
    """Return the positions, (case, 1), after one such step."""
    poleward, east = step_deg.T[..., None]
    return (lat + setting.north * poleward).clip(-85, 85), lon + east / np.cos(np.radians(lat))


def place_features(
    setting: Setting, lat: NDArray, lon: NDArray, forecast_h: NDArray | int = 0
) -> NDArray:
    """Return what is known of each fix but the first before its wind is, (case, fix - 1, feature).

    Args:
        setting: That of each case.
        lat: The fixes' latitudes, (case, fix), with NaN where there is none.
        lon: Their longitudes, without a jump.
        forecast_h: The lead time of each that is a forecast and so may be wrong, and else 0.
    """
    lat, lon = lat.astype(np.float32), lon.astype(np.float32)
    motion = motion_deg(setting, lat, lon)
    placed, has_moved = ~np.isnan(lat[:, 1:]), ~np.isnan(motion[..., 0])
    north, east = np.nan_to_num(np.diff(lat)), np.nan_to_num(np.diff(lon))
    lat, lon, motion = map(np.nan_to_num, (lat[:, 1:], lon[:, 1:], motion))
    poleward = setting.north * lat
    angles = [*(np.radians(k * lon) for k in (1, 2, 4, 8, 16)), np.radians(16 * poleward)]
    features = [
        placed,
        has_moved,
        np.asarray(forecast_h) > 0,
        np.minimum(forecast_h, LIFE_STEPS * STEP_H) / 60,
        setting.north,
        setting.like_cma,
        setting.years_back / 25,
        *season(setting.month[:, 0]).T[..., None],
        *np.moveaxis(_scaled(setting.intensity), -1, 0),
        poleward / 10 - 2,
        np.tanh(poleward / 5),
        *(wave(angle) for angle in angles for wave in (np.cos, np.sin)),
        *np.moveaxis(motion, -1, 0),
        np.hypot(motion[..., 0], motion[..., 1]) - 1,
        *(2 * land_share(lat, lon, reach_deg) for reach_deg in _LAND_REACHES_DEG),
        # An island may lie between two fixes, and a coast half a day ahead.
        sum(is_land(lat - back * north, lon - back * east) for back in (0, 1 / 3, 2 / 3)) / 1.5,
        2 * land_share(lat + 2 * north, lon + 2 * east, 1),
    ]
    stacked = np.stack(np.broadcast_arrays(*features), dtype=np.float32) * placed
    return np.moveaxis(stacked, 0, -1)


def storm_features(intensity: NDArray) -> NDArray:
    """Return the wind and pressure at each fix but the first, with their changes and masks."""
    now, change = intensity[:, 1:], np.diff(intensity, axis=1) / _CHANGE
    features = [_scaled(now), ~np.isnan(now), np.nan_to_num(change), ~np.isnan(change)]
    return np.concatenate(features, -1, dtype=np.float32)


def sequence_features(
    origin: Origin, ahead: Track, is_forecast: NDArray | bool
) -> tuple[NDArray, NDArray]:
    """Return the features of place and of the storm, over the history and then the fixes `ahead`.

    Where `is_forecast`, (case, 1), those fixes are a forecast's, whose wind is not read.
    """
    blank = np.full_like(origin.to_own_wind, np.nan)
    track = Track(
        *(np.hstack([blank, *parts]) for parts in zip(origin.history, ahead, strict=True))
    )
    lead_h = STEP_H * np.arange(1 - HISTORY, ahead.lat.shape[1] + 1).clip(0)
    forecast_h = np.atleast_2d(is_forecast * lead_h)
    intensity = intensity_of(track)
    intensity[:, 1:] = np.where(forecast_h[..., None] > 0, np.nan, intensity[:, 1:])
    places = place_features(origin.setting, track.lat, track.lon, forecast_h)
    return places, storm_features(intensity)


def _scaled(intensity: NDArray) -> NDArray:
    return (or_usual(intensity) - _USUAL) / _RANGE
