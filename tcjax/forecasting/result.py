"""A forecast as an `xarray.Dataset` by `case` and `lead_h`, and as a table."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.config import Needs
from tcjax.data.cases import Cases, Past
from tcjax.forecasting.leads import BY_LEAD, with_valid_times
from tcjax.forecasting.spread import Course, Spread
from tcjax.sources.tracks.forecasts import FORECAST_COLUMNS
from tcjax.types import STEP_H, Prediction

NOT_A_WARNING = "For research only. This is not an official warning."
COLUMNS = [*FORECAST_COLUMNS, "survival"]
"""Every table of tcjax's own forecasts has these."""
OF_STORM = ["rapid_intensification", "end_reason"]
"""A live forecast's has `position_by` and these, which hold for the whole case."""


def as_forecast(model: str, cases: Cases, past: Past, prediction: Prediction) -> xr.Dataset:
    """Return the forecast from lead time 0 on. A value that the model does not predict is NaN."""
    offset_deg, wind_ms, pressure_hpa, *_ = prediction
    leads_h = np.array([0, *sorted({*offset_deg, *wind_ms, *pressure_hpa})])
    fixes, unknown = cases.initial_fixes, np.full(len(cases), np.nan)
    lat, lon, wind, pressure = (values[:, -1] for values in past.track)

    def by_lead(initial: NDArray, later: dict[int, NDArray]) -> NDArray:
        return np.column_stack([initial, *(later.get(int(h), unknown) for h in leads_h[1:])])

    values = {
        "lat": by_lead(lat, {h: lat + x[:, 0] for h, x in offset_deg.items()}).clip(-90, 90),
        "lon": by_lead(lon, {h: lon + x[:, 1] for h, x in offset_deg.items()}) % 360,
        "wind_ms": by_lead(wind, dict(wind_ms)),
        "pressure_hpa": by_lead(pressure, dict(pressure_hpa)),
        "cone_km": by_lead(unknown, {}),
    }
    forecast = xr.Dataset(
        {name: (BY_LEAD, array) for name, array in values.items()},
        {
            "lead_h": leads_h,
            "model": ("case", np.full(len(cases), model, object)),
            **{name: ("case", fixes[name].to_numpy(object)) for name in ("storm_id", "name")},
            "init_time": ("case", fixes["time"].to_numpy("datetime64[s]")),
            "wind_period_min": ("case", fixes["wind_period_min"].to_numpy(float)),
        },
        {"notice": NOT_A_WARNING, "data": "simulated" if cases.dataset.simulated else "real"},
    )
    return with_valid_times(forecast)


def with_cone(forecast: xr.Dataset, spread: Spread, course: Course) -> xr.Dataset:
    """Return it with its cone."""
    cone_km = np.insert(spread.cone_km(course), 0, 0, axis=1)
    leads_h = {"lead_h": np.r_[0, course.leads_h]}
    return forecast.assign(xr.Dataset({"cone_km": (BY_LEAD, cone_km)}, leads_h))


def with_diagnostics(forecast: xr.Dataset, needs: Needs, prediction: Prediction) -> xr.Dataset:
    """Return it with each reconstructed channel and each attention map, on their groups' axes.

    Those are degrees north and east of the storm's centre at the frame's time or, for a fixed area,
    latitudes and longitudes. Attention maps cover all of a group's reconstructed frames.
    """
    arrays = {}
    for name, group in needs.fields.items():
        axes = ("lat", "lon") if group.area_deg else ("north_deg", "east_deg")
        places = {f"{name}_{axis}": at for axis, at in zip(axes, group.axes_deg, strict=True)}
        if name in prediction.attention:
            weights = prediction.attention[name]
            arrays[f"attention_{name}"] = xr.DataArray(weights, places, ["case", *places])
        if (video := prediction.fields.get(name)) is None:
            continue
        coords = {"frame_lead_h": STEP_H * np.arange(1, video.shape[1] + 1)} | places
        for i, channel in enumerate(group.channels):
            label = f"reconstructed_{group.key(channel)}"
            attrs = {"units": group.definitions[channel.variable].units}
            array = xr.DataArray(video[..., i], coords, ["case", *coords], attrs=attrs)
            arrays[f"{label}_{name}" if label in arrays else label] = array
    return forecast.assign(arrays)


def as_table(forecast: xr.Dataset, extra: tuple[str, ...] = ()) -> pd.DataFrame:
    """Return a DataFrame with a forecast CSV's columns, and a row for each case and lead time."""
    forecast = forecast.expand_dims([dim for dim in BY_LEAD if dim not in forecast.dims])
    table = forecast.drop_dims(set(forecast.dims) - {*BY_LEAD}).to_dataframe(BY_LEAD).reset_index()
    table = table.dropna(how="all", subset=["lat", "wind_ms", "pressure_hpa"], ignore_index=True)
    return table.reindex(columns=[*COLUMNS, *table.filter(["position_by", *OF_STORM]), *extra])
