"""This module writes a forecast as GeoJSON (RFC 7946), whose shapes are cut at 180 degrees."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import antimeridian
import numpy as np
import pandas as pd
import shapely  # type: ignore[import-untyped]
import xarray as xr
from numpy.typing import NDArray

from tcjax.forecasting.result import OF_STORM
from tcjax.forecasting.writers.cone import cone_shape
from tcjax.forecasting.writers.storms import StormForecasts, disclaimer, split_by_storm
from tcjax.geo import wrap_degrees

_DECIMALS = 4
_AT_POINT = [
    "lead_h",
    "valid_time",
    "wind_ms",
    "pressure_hpa",
    "cone_km",
    "survival",
    "position_by",
]


def write_geojson(forecast: xr.Dataset, path: Path, tracks: xr.Dataset | None) -> None:
    """Write `forecast` to `path`, with each storm's past track from any `tracks`."""
    features = []
    for storm in split_by_storm(forecast, tracks):
        for kind, geometry, own in _features(storm):
            properties = {"kind": kind, "storm_id": storm.storm_id, "name": storm.name, **own}
            properties = {key: _plain(value) for key, value in properties.items()}
            properties["notice"] = disclaimer(forecast)
            features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection, allow_nan=False) + "\n", encoding="utf-8")


def _features(storm: StormForecasts) -> Iterator[tuple[str, dict | None, dict]]:
    """Yield each feature's kind, geometry and properties, in the order to draw them."""
    if len(storm.past) > 1:
        yield "past", _cut(shapely.LineString(storm.past[["lon", "lat"]])), {}
    for case in storm.cases:
        own = {"model": case.model, "init_time": case.init_time}
        if not (cone := cone_shape(case.track)).is_empty:
            # Near a pole, an edge may be so long that it would pass for a crossing of 180 degrees.
            yield "cone", _cut(shapely.orient_polygons(cone.segmentize(90))), own
        for number, (leads_h, member) in enumerate(case.member_fixes(), start=1):
            values = {"member": number, "lead_h": leads_h, "wind_ms": member.wind_ms}
            yield "member", _line(np.column_stack([member.lon, member.lat])), own | values
        of_storm = case.rows.filter(OF_STORM).iloc[0].to_dict()
        yield "track", _line(case.track[["lon", "lat"]].to_numpy()), own | of_storm
        own["wind_period_min"] = storm.wind_period_min
        for row in case.rows.to_dict("records"):
            place = [_plain(float(wrap_degrees(row["lon"]))), _plain(row["lat"])]
            point = None if None in place else {"type": "Point", "coordinates": place}
            yield "point", point, own | {name: row[name] for name in _AT_POINT if name in row}


def _line(points: NDArray) -> dict[str, Any] | None:
    """Return a track's geometry, or None for one that ends at its first point."""
    return _cut(shapely.LineString(points)) if len(points) > 1 else None


def _cut(shape: shapely.Geometry) -> dict[str, Any]:
    """Return a line or an area as a GeoJSON geometry, in parts if it crosses 180 degrees."""
    wrapped = shapely.transform(shape, lambda lon, lat: (wrap_degrees(lon), lat), interleaved=False)
    parts = shapely.geometry.shape(antimeridian.fix_shape(wrapped, great_circle=False))
    if parts.area:  # Rounding alone could make an outline cross itself.
        parts = shapely.orient_polygons(shapely.set_precision(parts, 10**-_DECIMALS))
    return shapely.geometry.mapping(shapely.transform(parts, lambda x: x.round(_DECIMALS)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return list(map(_plain, value.tolist()))
    if isinstance(value, float):
        return None if np.isnan(value) else round(value, _DECIMALS)
    return f"{value:%Y-%m-%dT%H:%M:%SZ}" if isinstance(value, pd.Timestamp) else value
