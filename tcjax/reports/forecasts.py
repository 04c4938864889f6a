"""This module saves a forecast in the format that a file's suffix names."""

import os
from pathlib import Path

import pandas as pd
import xarray as xr

from tcjax.data.dataset import TRACKS_FILE, DatasetRecord
from tcjax.errors import TcjaxError
from tcjax.files import writing_whole
from tcjax.forecasting.result import as_table
from tcjax.forecasting.strike import check_members, check_radius, strike_table
from tcjax.forecasting.writers.deck import write_deck
from tcjax.forecasting.writers.netcdf import write_netcdf
from tcjax.forecasting.writers.storms import disclaimer
from tcjax.sources.files import Paths, check_not_inputs
from tcjax.sources.places import Places, read_places
from tcjax.sources.tracks import read_tracks
from tcjax.tables import write_csv
from tcjax.types import STRIKE_RADIUS_KM

_MAP_SUFFIXES = ".png", ".pdf", ".svg"
_SUFFIXES = ".csv", ".nc", ".dat", ".geojson", *_MAP_SUFFIXES
_MOST_DECK_MEMBERS = 99
_MOST_MAP_STORMS = 12


def save_forecast(
    forecast: xr.Dataset,
    path: str | os.PathLike[str],
    tracks: Paths | pd.DataFrame | xr.Dataset | None = None,
    *,
    knots: bool = False,
    places: Places = (),
    radius_km: float = STRIKE_RADIUS_KM,
) -> None:
    """Write a forecast to a file, whole or not at all.

    Args:
        forecast: What `tcjax.forecast` returns, or some of its cases.
        path: The file. Its suffix chooses CSV (.csv), CF netCDF (.nc), an ATCF a-deck (.dat),
            GeoJSON (.geojson) or a map (.png, .pdf or .svg).
        tracks: Anything that `read_tracks` takes or returns. An a-deck, GeoJSON and a map take
            each storm's past track from it.
        knots: Whether the map shows wind in knots, and not in m/s.
        places: Anything that `read_places` takes, to mark on the map.
        radius_km: The radius of the circles around them.
    """
    path = Path(path)
    check_output(path, _count_storms(forecast), forecast.sizes.get("member", 0))
    fixes, suffix = _read_inputs(path, tracks, places), path.suffix.lower()
    # Shapely and Matplotlib are slow to import, so only the formats that need them do so.
    with writing_whole(path) as draft:
        if suffix == ".csv":
            write_csv(as_table(forecast), draft)
        elif suffix == ".nc":
            write_netcdf(forecast, draft)
        elif suffix == ".dat":
            write_deck(forecast, draft, fixes)
        elif suffix == ".geojson":
            from tcjax.forecasting.writers.geojson import write_geojson

            write_geojson(forecast, draft, fixes)
        else:
            draft.write_bytes(_map(forecast, fixes, suffix, knots, places, radius_km))


def save_strikes(
    forecast: xr.Dataset,
    path: str | os.PathLike[str],
    tracks: Paths | pd.DataFrame | xr.Dataset | None = None,
    *,
    knots: bool = False,
    places: Places = (),
    radius_km: float = STRIKE_RADIUS_KM,
) -> None:
    """Write the chances of a strike, from a forecast with members, whole or not at all.

    Args:
        forecast: What `tcjax.forecast` returns, or some of its cases.
        path: The file. A .csv holds `strike_table`, and a .png, .pdf or .svg maps the chance.
        tracks: Anything that `read_tracks` takes or returns, for the map's past tracks.
        knots: Whether the map shows wind in knots, and not in m/s.
        places: Anything that `read_places` takes. The table needs them, and the map marks them.
        radius_km: How near the centre must pass.
    """
    path, storms, sites = Path(path), _count_storms(forecast), read_places(places)
    check_strikes_output(path, len(sites), storms, forecast.sizes["case"] > storms)
    check_members(forecast)
    fixes, suffix = _read_inputs(path, tracks, places), path.suffix.lower()
    with writing_whole(path) as draft:
        if suffix == ".csv":
            write_csv(strike_table(forecast, sites, radius_km), draft)
        else:
            draft.write_bytes(_map(forecast, fixes, suffix, knots, sites, radius_km, strikes=True))


def check_strikes_output(path: Path, places: int, storms: int = 0, hindcast: bool = False) -> None:
    """Refuse a `path` that cannot take the chances of a strike at that many `places`."""
    suffix = path.suffix.lower()
    if suffix not in (suffixes := (".csv", *_MAP_SUFFIXES)) and not path.is_dir():
        raise TcjaxError(f"{path} cannot hold strikes. End it with one of: {', '.join(suffixes)}.")
    check_output(path, storms)
    if suffix == ".csv" and not places:
        raise TcjaxError(f"{path} would have no rows. Give `places=`.")
    if suffix != ".csv" and hindcast:
        raise TcjaxError(f"{path}: a map of strikes holds one forecast a storm. Give a `time=`.")


def check_output(path: Path, storms: int = 0, members: int = 0) -> None:
    """Refuse a `path` that cannot take a forecast of so many `storms` and ensemble `members`."""
    suffix = path.suffix.lower()
    if path.is_dir():
        raise TcjaxError(f"{path} is a folder. Name a file in it, such as {path / 'map.png'}.")
    if suffix not in _SUFFIXES:
        raise TcjaxError(f"{path} names no format. End it with one of: {', '.join(_SUFFIXES)}.")
    if path.resolve().name == TRACKS_FILE and DatasetRecord.path(path.resolve().parent).exists():
        raise TcjaxError(f"{path} is part of a dataset. Write to another file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise TcjaxError(f"{path} cannot be written in {folder}. Choose another folder.")
    if suffix == ".dat" and members > _MOST_DECK_MEMBERS:
        raise TcjaxError(
            f"{path}: an a-deck holds {_MOST_DECK_MEMBERS} ensemble members, not {members:,}. "
            "Ask for fewer, or write .nc."
        )
    if suffix in _MAP_SUFFIXES and storms > _MOST_MAP_STORMS:
        raise TcjaxError(
            f"{path}: a map holds {_MOST_MAP_STORMS} storms, not {storms:,}. Choose with `storm=`."
        )


def _count_storms(forecast: xr.Dataset) -> int:
    if "case" not in forecast.dims or not forecast.sizes["case"]:
        raise TcjaxError("the forecast has no cases. Select them with a list: isel(case=[0]).")
    return len(set(forecast["storm_id"].values))


def _read_inputs(
    path: Path, tracks: Paths | pd.DataFrame | xr.Dataset | None, places: Places
) -> xr.Dataset | None:
    """Return any tracks, and refuse to write over their files or the places'."""
    if isinstance(tracks, str | os.PathLike | list | tuple):
        check_not_inputs([path], tracks)
    if isinstance(places, str | os.PathLike):
        check_not_inputs([path], places)
    return None if tracks is None else read_tracks(tracks)


def _map(
    forecast: xr.Dataset,
    tracks: xr.Dataset | None,
    suffix: str,
    knots: bool,
    places: Places,
    radius_km: float,
    strikes: bool = False,
) -> bytes:
    from tcjax.plots.figures import render
    from tcjax.plots.forecast_map import MapChoices, draw_forecast

    unit = "kt" if knots else "m/s"
    choices = MapChoices(unit, read_places(places), check_radius(radius_km), strikes)
    return render(draw_forecast(forecast, tracks, choices), suffix[1:], disclaimer(forecast))
