"""Values at some lead times, carried to every 6 h."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from tcjax.types import STEP_H

BY_LEAD = "case", "lead_h"


def at_every_lead(forecast: xr.Dataset, last_h: int = 0) -> xr.Dataset:
    """Return it with every lead time up to its last or to `last_h`, and NaN at the new ones."""
    leads_h = np.arange(0, max(int(forecast["lead_h"].max()), last_h) + 1, STEP_H)
    if len(leads_h) == forecast.sizes["lead_h"]:
        return forecast
    return with_valid_times(forecast.drop_vars("valid_time").reindex(lead_h=leads_h))


def with_valid_times(forecast: xr.Dataset) -> xr.Dataset:
    """Return it with the `valid_time` of each case and lead time."""
    leads = forecast["lead_h"].to_numpy().astype("timedelta64[h]")
    times = forecast["init_time"].to_numpy().astype("datetime64[s]")[:, None] + leads
    return forecast.assign_coords(valid_time=(BY_LEAD, times))


def daily_leads(forecast: xr.Dataset) -> list[int]:
    """Return each day's lead time and the last."""
    leads_h = forecast["lead_h"].values[1:].tolist()
    return [lead_h for lead_h in leads_h if lead_h % 24 == 0 or lead_h == leads_h[-1]]


def last_known(values: NDArray) -> NDArray:
    """Return, at each step of (case, step) values, the last step so far that is not NaN, or 0."""
    return np.maximum.accumulate(np.arange(values.shape[1]) * ~np.isnan(values), axis=1)


def interpolated(values: NDArray) -> NDArray:
    """Return (case, step) values with straight lines across their gaps, and the last one held."""
    steps = np.arange(values.shape[1])
    before, after = last_known(values), steps[-1] - last_known(values[:, ::-1])[:, ::-1]
    first, second = (np.take_along_axis(values, at, 1) for at in (before, after))
    return first + np.nan_to_num(second - first) * (steps - before) / (after - before).clip(1)


def filled_track(forecast: xr.Dataset) -> tuple[NDArray, NDArray]:
    """Return latitudes and longitudes without gaps or jumps, from a forecast at every lead time."""
    lon = forecast["lon"].to_numpy()
    known = last_known(lon)
    unbroken = np.unwrap(np.take_along_axis(lon, known, 1), period=360)
    return interpolated(forecast["lat"].to_numpy()), interpolated(unbroken + 0 * lon)
