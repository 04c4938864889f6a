"""The chances that a storm passes near places, and that it comes ashore, from its members."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from tcjax.errors import TcjaxError
from tcjax.forecasting.passages import Landfalls, Neighbourhoods, Paths
from tcjax.geo import great_circle_km
from tcjax.sources.places import Places, read_places
from tcjax.types import STEP_H, STRIKE_RADIUS_KM, TROPICAL_STORM_MS, TYPHOON_MS

STRIKE_WINDS_MS = {
    "probability": 0.0,
    "tropical_storm_probability": TROPICAL_STORM_MS,
    "typhoon_probability": TYPHOON_MS,
}
LEAST_SHOWN = 0.01
"""A less likely event has too few members to be given a time or a place."""

_MOST_RADIUS_KM = 5000
_MOST_PAIRS = 250_000
_TIME_SHARES = {"earliest_time": 0.1, "likeliest_time": 0.5}
_CASE = ["model", "storm_id", "name", "init_time"]
_MOST_LANDFALLS_COMPARED = 2000


def strike_probability(
    forecast: xr.Dataset,
    lat: ArrayLike,
    lon: ArrayLike,
    radius_km: float = STRIKE_RADIUS_KM,
    *,
    least_wind_ms: float = 0,
) -> xr.DataArray:
    """Return the share of a forecast's members that have come near a place by each lead time.

    Args:
        forecast: A forecast with members. Each counts until its own end.
        lat: The latitude of one place, or an array of them.
        lon: The longitudes, which broadcast against the latitudes.
        radius_km: How near the centre must pass.
        least_wind_ms: How strong the storm must be meanwhile, such as 32.7 for a typhoon.

    Returns:
        A DataArray by `case`, the places' dimensions, and `lead_h`. Places in DataArrays keep their
        own dimensions. Those of a plain array are `place`, or `place_0`, `place_1` and so on.
    """
    check_members(forecast)
    north, east = _as_places(lat, lon)
    circles = Neighbourhoods(north.values.ravel(), east.values.ravel(), check_radius(radius_km))
    leads_h = forecast["lead_h"].to_numpy()
    shares = [
        circles.share_by(circles.passages(paths, [least_wind_ms])[0], leads_h, len(paths.lat))
        for paths in Paths.of_members(forecast)
    ]
    like = forecast["member_lat"].isel(member=0, drop=True)
    like = like.drop_vars(["lat", "lon"], errors="ignore").transpose(..., "lead_h")
    sizes = {**dict(list(like.sizes.items())[:-1]), **north.sizes, "lead_h": len(leads_h)}
    coords = {**like.coords, **north.coords}
    values = np.reshape(shares, list(sizes.values()))
    share = xr.DataArray(values, coords, list(sizes), "strike_probability")
    # Of several models' cases, some may have fewer lead times.
    return share.where(forecast["survival"].notnull().variable) if "survival" in forecast else share


def strike_table(
    forecast: xr.Dataset, places: Places, radius_km: float = STRIKE_RADIUS_KM
) -> pd.DataFrame:
    """Return a row for each case, place and lead time, with the chances of a strike by then.

    Args:
        forecast: A forecast with members.
        places: Anything that `read_places` takes.
        radius_km: How near the centre must pass.

    Returns:
        The case, `place`, `place_lat`, `place_lon`, `radius_km`, `lead_h` and `valid_time`. Then
        `probability` at any strength, `tropical_storm_probability` and `typhoon_probability`. Of
        the members that ever come so near, a tenth have by `earliest_time`, and half by
        `likeliest_time`. Both are missing where the chance is under 1%.
    """
    check_members(forecast)
    sites, members = read_places(places).add_prefix("place_"), Paths.of_members(forecast)
    if len(sites) * len(members) > _MOST_PAIRS:
        raise TcjaxError(
            f"{len(sites):,} places for {len(members):,} forecasts are over {_MOST_PAIRS:,} pairs. "
            "Ask for fewer places, storms or times."
        )
    sites = sites.rename(columns={"place_name": "place"}).assign(radius_km=check_radius(radius_km))
    lat, lon = sites[["place_lat", "place_lon"]].to_numpy(float).T
    circles = Neighbourhoods(lat, lon, radius_km)
    leads_h, tables = forecast["lead_h"].to_numpy(), []
    for case, paths in zip(_cases(forecast), members, strict=True):
        passages = circles.passages(paths, list(STRIKE_WINDS_MS.values()))
        shares = [circles.share_by(each, leads_h, len(paths.lat)) for each in passages]
        table = sites.loc[sites.index.repeat(len(leads_h))].assign(
            lead_h=np.tile(leads_h, len(sites))
        )
        table["valid_time"] = _after(case["init_time"], table["lead_h"])
        table[list(STRIKE_WINDS_MS)] = np.stack(shares, -1).reshape(len(table), len(shares))
        by_place = pd.Series(passages[0].lead_h).groupby(passages[0].place)
        for name, share in _TIME_SHARES.items():
            lead_h = (
                by_place.quantile(share).reindex(sites.index).where(shares[0][:, -1] >= LEAST_SHOWN)
            )
            table[name] = _after(case["init_time"], lead_h.loc[table.index])
        tables.append(table.assign(**case)[[*_CASE, *table]])
    return pd.concat(tables, ignore_index=True)


def landfall(forecast: xr.Dataset) -> pd.DataFrame:
    """Return a row for each case of a forecast with members, on the storm's next landfall.

    It has the case, and the `probability` that the centre passes from sea to land. A tenth of the
    members that do have by `earliest_time`. `lat` and `lon` are the landfall with the most others
    within 120 km, `place_probability` is the chance of those, and `likeliest_time` and `wind_ms`
    are their medians. Where the chance is under 1%, these are missing.
    """
    check_members(forecast)
    rows = []
    for case, paths in zip(_cases(forecast), Paths.of_members(forecast), strict=True):
        lead_h, lat, lon, wind_ms = Landfalls.of(paths)
        rows.append(row := case | {"probability": len(lead_h) / len(paths.lat)})
        if row["probability"] >= LEAST_SHOWN:
            some = slice(_MOST_LANDFALLS_COMPARED)
            near = great_circle_km(lat[some, None], lon[some, None], lat, lon) <= STRIKE_RADIUS_KM
            there = near[best := near.sum(1).argmax()]
            likeliest_h = np.median(lead_h[there])
            hours = (
                min(np.quantile(lead_h, _TIME_SHARES["earliest_time"]), likeliest_h),
                likeliest_h,
            )
            row |= dict(zip(_TIME_SHARES, _after(case["init_time"], hours), strict=True))
            row |= {
                "lat": lat[best],
                "lon": lon[best],
                "wind_ms": pd.Series(wind_ms[there]).median(),
            }
            row["place_probability"] = there.sum() / len(paths.lat)
    columns = [*_CASE, "probability", *_TIME_SHARES, "lat", "lon", "place_probability", "wind_ms"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_TIME_SHARES, "datetime64[s]"))


def check_members(forecast: xr.Dataset) -> None:
    """Refuse a forecast that has no members, or only pieces of their tracks."""
    if not ("member_lat" in forecast and forecast.sizes.get("member")):
        raise TcjaxError("the forecast has no members. Make it with `members=2000`.")
    leads_h = forecast["lead_h"].to_numpy()
    if not np.array_equal(leads_h, STEP_H * np.arange(leads_h.size)):
        raise TcjaxError(
            "the chances need the members at every lead time from 0. Select lead times afterwards."
        )


def check_radius(radius_km: float) -> float:
    """Return a strike's radius, if it is one."""
    if not 0 < radius_km <= _MOST_RADIUS_KM:
        raise TcjaxError(
            f"`radius_km=` cannot be {radius_km:g}. Give over 0, and up to {_MOST_RADIUS_KM:,}."
        )
    return radius_km


def _as_places(lat: ArrayLike, lon: ArrayLike) -> tuple[xr.DataArray, ...]:
    try:
        if isinstance(lat, xr.DataArray) and isinstance(lon, xr.DataArray):
            north, east = xr.broadcast(lat, lon)
        else:
            arrays = np.broadcast_arrays(np.asarray(lat, float), np.asarray(lon, float))
            dims = (
                ["place"] if arrays[0].ndim == 1 else [f"place_{i}" for i in range(arrays[0].ndim)]
            )
            north, east = (xr.DataArray(values, dims=dims) for values in arrays)
    except ValueError:
        raise TcjaxError(
            "give latitudes and longitudes as numbers, or in arrays of one shape."
        ) from None
    if (wrong := ~((abs(north) <= 90) & (abs(east) <= 360)).values).any():
        raise TcjaxError(
            f"{north.values[wrong][0]:g}, {east.values[wrong][0]:g} is no place. "
            "Give its latitude, and then its longitude."
        )
    return north, east


def _cases(forecast: xr.Dataset) -> list[dict]:
    columns = {name: np.atleast_1d(forecast[name]) for name in _CASE}
    return pd.DataFrame(columns).to_dict("records")


def _after(time: pd.Timestamp, hours: ArrayLike) -> NDArray:
    """Return the times so many hours later, to the nearest hour."""
    later = time + pd.to_timedelta(np.round(np.asarray(hours, float)), "h")
    return later.to_numpy("datetime64[s]")
