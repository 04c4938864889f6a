"""This module writes a forecast as netCDF that follows the CF conventions.

The file is a discrete sampling geometry of trajectories, in CF's multidimensional representation
(appendix H.4.1): `case` is the instance dimension, and `lead_h` is the element dimension.
"""

from pathlib import Path

import numpy as np
import xarray as xr

from tcjax.forecasting.writers.storms import disclaimer

# The long name, units and standard name. Xarray would turn "hours" into a timedelta on reading.
_MEANINGS = {
    "trajectory": ("number of the forecast in this file",),
    "model": ("model",),
    "storm_id": ("storm's id in its tracks",),
    "name": ("storm's name",),
    "trained_on": ("whether the model was trained on the storm",),
    "init_time": ("initial time", "", "forecast_reference_time"),
    "valid_time": ("valid time", "", "time"),
    "lead_h": ("lead time", "hour", "forecast_period"),
    "frame_lead_h": ("lead time of the reconstructed fields", "hour", "forecast_period"),
    "member": ("ensemble member", "1", "realization"),
    "lat": ("latitude of the centre", "degrees_north", "latitude"),
    "lon": ("longitude of the centre", "degrees_east", "longitude"),
    "member_lat": ("latitude of the member's centre", "degrees_north", "latitude"),
    "member_lon": ("longitude of the member's centre", "degrees_east", "longitude"),
    "wind_ms": ("strongest wind", "m s-1", "tropical_cyclone_maximum_sustained_wind_speed"),
    "member_wind_ms": ("member's strongest wind", "m s-1"),
    "member_pressure_hpa": ("member's central pressure", "hPa"),
    "survival": ("chance that the storm still exists", "1"),
    "rapid_intensification": ("chance that the wind rises by 15 m/s or more in 24 h", "1"),
    "gone_by_h": ("first lead time at which the storm has most likely gone", "hour"),
    "end_reason": ("why the forecast ends",),
    "position_by": ("model that gave the position",),
    "wind_period_min": ("averaging period of the wind", "minute"),
    "pressure_hpa": ("central pressure", "hPa", "air_pressure_at_mean_sea_level"),
    "cone_km": ("radius that holds the centre two times in three", "km"),
}
_DIAGNOSTIC_AXES = {
    "_north_deg": ("distance north of the storm's centre", "degree"),
    "_east_deg": ("distance east of the storm's centre", "degree"),
    "_lat": ("latitude", "degrees_north", "latitude"),
    "_lon": ("longitude", "degrees_east", "longitude"),
}
_AXES = {"valid_time": "T", "lat": "Y", "lon": "X"}
_TIME = {"units": "hours since 1970-01-01", "calendar": "standard", "dtype": "int32"}


def write_netcdf(forecast: xr.Dataset, path: Path) -> None:
    """Write all of `forecast` to `path`, with each track's times and positions as coordinates."""
    # Xarray lists the coordinates in each variable's attribute, unless an old encoding does.
    dataset = forecast.drop_encoding().set_coords(["lat", "lon"])
    dataset.coords["trajectory"] = "case", np.arange(dataset.sizes["case"], dtype=np.int32)
    for name in {"lead_h", "frame_lead_h"} & {*dataset.dims}:
        dataset[name] = dataset[name].astype(np.int32)
    if "member" in dataset.dims:
        dataset["member"] = np.arange(1, dataset.sizes["member"] + 1, dtype=np.int32)
    for label, variable in dataset.variables.items():
        words = zip(("long_name", "units", "standard_name"), _meaning(str(label)), strict=False)
        variable.attrs = variable.attrs | {key: word for key, word in words if word}
    for name, axis in _AXES.items():
        dataset[name].attrs["axis"] = axis
    dataset["trajectory"].attrs["cf_role"] = "trajectory_id"
    dataset.attrs = dataset.attrs | {
        "Conventions": "CF-1.8",
        "featureType": "trajectory",
        "title": "Tropical cyclone forecast",
        "source": f"tcjax: {', '.join(dict.fromkeys(dataset['model'].values))}",
        "notice": disclaimer(forecast),
    }
    encoding: dict = {name: {"_FillValue": None} for name in dataset.indexes}  # CF allows none.
    encoding |= {"init_time": _TIME, "valid_time": _TIME}
    dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)


def _meaning(name: str) -> tuple[str, ...]:
    """Return a variable's long name, units and standard name, as far as they are known."""
    if name.startswith(("reconstructed_", "attention_")):
        return (name.replace("_", " "),)
    by_ending = (words for ending, words in _DIAGNOSTIC_AXES.items() if name.endswith(ending))
    return _MEANINGS.get(name) or next(by_ending, ())
