"""Where a forecast ends, and why."""

import numpy as np
import xarray as xr

from tcjax.forecasting.leads import BY_LEAD, filled_track
from tcjax.sources.land import land_share
from tcjax.types import Track

LEAST_SURVIVAL = 0.2
"""With a smaller chance than this that the storm still exists, a forecast has ended."""
LEAST_WIND_MS = 5.0

_WESTERLIES_DEG = 35, 30
"""Poleward of these, over land and at sea, a storm that ends is in the westerlies."""


def ended(forecast: xr.Dataset, all_leads: bool = False) -> xr.Dataset:
    """Return a six-hourly forecast with its end and, unless `all_leads`, with NaN from then on.

    `gone_by_h` is the first lead time without the storm, and `end_reason` says why. They are NaN
    and "" for a storm that outlasts the forecast. `survival` and the members keep every lead time.
    """
    leads_h = forecast["lead_h"].to_numpy()
    is_unlikely = forecast["survival"].to_numpy() < LEAST_SURVIVAL
    is_calm = (forecast["wind_ms"].to_numpy() < LEAST_WIND_MS) & (leads_h > 0)
    gone = np.logical_or.accumulate(is_unlikely | is_calm, axis=1)
    end = np.arange(len(gone)), gone.argmax(1)
    lat, lon = (values[end] for values in filled_track(forecast))
    over_land = land_share(lat, lon, 1) > 0.5
    causes = {
        "": ~gone[:, -1],
        "is lost in the westerlies": abs(lat) > np.where(over_land, *_WESTERLIES_DEG),
        "dissipates over land": over_land,
    }
    reasons = np.select(list(causes.values()), list(causes), "dissipates at sea")
    forecast = forecast.assign_coords(
        gone_by_h=("case", np.where(gone[:, -1], leads_h[end[1]], np.nan)),
        end_reason=("case", reasons.astype(object)),
    )
    cut = [] if all_leads else [*Track._fields, "cone_km"]
    return forecast.assign({x: (BY_LEAD, np.where(gone, np.nan, forecast[x])) for x in cut})
