"""A model's track, carried to every 6 h up to 120 h by a track-only model."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tcjax.data.cases import Cases
from tcjax.forecasting.leads import BY_LEAD, at_every_lead, filled_track, interpolated, last_known
from tcjax.geo import wrap_degrees
from tcjax.types import LIFE_STEPS, STEP_H, Track

if TYPE_CHECKING:
    from tcjax.forecasting.forecaster import Forecaster


def is_whole(forecast: xr.Dataset) -> bool:
    """Return whether it has every position to 120 h or more, with a cone at all or at none."""
    whole = at_every_lead(forecast, STEP_H * LIFE_STEPS)
    has_cone = whole["cone_km"].notnull()
    return bool(whole["lat"].notnull().all() and (has_cone.all() or not has_cone.any()))


def continued(forecast: xr.Dataset, cases: Cases, track_only: "Forecaster") -> xr.Dataset:
    """Return one model's forecast with the positions that it lacks, and with `position_by`.

    Between its own positions, the track bends as the track-only one does. After its last, the
    track-only model starts anew from there, and the cone grows as that model's does.
    """
    whole = at_every_lead(forecast, STEP_H * LIFE_STEPS)
    own_lat, own_lon, own_km = (whole[name].to_numpy() for name in ("lat", "lon", "cone_km"))
    count, last = own_lat.shape[1], int(last_known(own_lat)[:, -1].max())
    cases = Cases(cases.dataset, track_only.record.needs, cases.rows)
    past = cases.past()

    def steps_of(values: NDArray, count: int) -> NDArray:
        return interpolated(np.pad(values, [(0, 0), (0, count)], constant_values=np.nan)[:, :count])

    plain = track_only.forecast_cases(cases, past)
    plain_lat, plain_lon, plain_km = (
        steps_of(x, count) for x in (*filled_track(plain), plain["cone_km"].to_numpy())
    )
    lat = plain_lat + interpolated(own_lat - plain_lat)
    lon = plain_lon + interpolated(wrap_degrees(own_lon - plain_lon))

    ahead = Track(lat, lon, *[np.full_like(lat, np.nan)] * 2)
    fixes = past.track.lat.shape[1]
    history = (
        np.hstack([x, later[:, 1 : last + 1]])[:, -fixes:]
        for x, later in zip(past.track, ahead, strict=True)
    )
    then = past._replace(track=Track(*history), month=past.month + last * STEP_H / (24 * 31))
    then = then.without(True, "wind_ms", "pressure_hpa")
    lat[:, last:], lon[:, last:] = (
        steps_of(x, count - last) for x in filled_track(track_only.forecast_cases(cases, then))
    )

    last_km = np.take_along_axis(plain_km, last_known(own_km)[:, -1:], 1)
    values = {
        "lat": np.where(np.isnan(own_lat), lat, own_lat),
        "lon": np.where(np.isnan(own_lon), lon % 360, own_lon),
        "cone_km": interpolated(own_km) + (plain_km - last_km).clip(0),
    }
    models = np.where(np.isnan(own_lat), track_only.record.name, whole["model"].values[:, None])
    filled = whole.assign({name: (BY_LEAD, x) for name, x in values.items()})
    return filled.assign_coords(position_by=(BY_LEAD, models))
