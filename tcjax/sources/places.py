"""Read the named places that a user wants a storm's probabilities for."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from tcjax.errors import TcjaxError
from tcjax.geo import describe_position
from tcjax.sources.tracks.archives import TrackFile
from tcjax.sources.tracks.columns import FAULT, listed, role_of
from tcjax.sources.tracks.delimited import find_header, read_cells
from tcjax.sources.tracks.gathering import read_files
from tcjax.sources.tracks.options import Options
from tcjax.sources.tracks.table import Table

type Position = tuple[float, float]
type Places = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Position] | Sequence[Position]

MOST_PLACES = 10_000

_COLUMNS = ["name", "lat", "lon"]
_KINDS = "(?:place|site|city|town|port|station|location|index)"
_NAME_HEADINGS = "name|名称|地名", f"{_KINDS}[ _]?name", _KINDS, ".*[ _]name"
"""The name is under the first of these that a table has, or else in its first other column."""
_REMEDY = "Give a CSV or xlsx table with the headings name, lat and lon."


def read_places(places: Places, *, encoding: str | None = None) -> pd.DataFrame:
    """Return places as a DataFrame of `name`, `lat` and `lon`.

    Args:
        places: A CSV or xlsx file, or a DataFrame, with a latitude, a longitude and any name for
            each. Or pairs of latitude and longitude, in a list or in a dictionary by name.
        encoding: The encoding of a text file, in place of the one that is detected.
    """
    if isinstance(places, str | os.PathLike):
        options = Options(encoding=encoding)
        table = pd.concat(read_files(places, _read_file, options, "place", _REMEDY).values())
    elif isinstance(places, pd.DataFrame):
        table = _read_cells(
            places.reset_index(drop=places.index.dtype.kind in "iu"), Path("the places")
        )
    else:
        named = places.items() if isinstance(places, Mapping) else (("", at) for at in places)
        try:
            rows = [(name, lat, lon) for name, (lat, lon) in named]
        except (TypeError, ValueError):
            raise TcjaxError("give each of `places=` as a latitude and a longitude.") from None
        table = _read_cells(pd.DataFrame(rows, columns=_COLUMNS), Path("the places"))
    if len(table) > MOST_PLACES:
        raise TcjaxError(
            f"{len(table):,} places are over the limit of {MOST_PLACES:,}. Give them in parts."
        )
    return table.reset_index(drop=True)


def _read_file(file: TrackFile, options: Options) -> pd.DataFrame | None:
    header = find_header(file.head, options, least=2)
    return _read_cells(read_cells(file, header, every_row=True), file.path) if header else None


def _read_cells(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the places in a table. A bad row stops it, as a place must not go missing."""
    headings = cells.columns.astype(str)
    roles = headings.map(role_of)
    if sorted(roles[is_position := roles.isin(["lat", "lon"])]) != ["lat", "lon"]:
        raise TcjaxError(
            f"{path} needs one column of latitudes and one of longitudes, and has "
            f"{listed(headings)}. Head them lat and lon."
        )
    is_kept = is_position | (headings == FAULT)
    others = cells.loc[:, ~is_kept]
    likely = (headings[~is_kept].str.fullmatch(words, case=False) for words in _NAME_HEADINGS)
    named = pd.concat([*(others.loc[:, found] for found in likely), others], axis=1)
    own = cells.loc[:, is_kept].assign(name=named.iloc[:, 0] if named.shape[1] else "")
    table = Table(own, path, Options())
    lat, lon = table.position()
    if (wrong := ~((lat.abs() <= 90) & (lon.abs() <= 360)) | (table.faults != "")).any():
        line = int(wrong.index[wrong][0])
        raise TcjaxError(
            f"{path}, {'line' if 'line' in cells.attrs else 'row'} {line}: "
            f"{table.faults[line] or 'that is no position'}. "
            "Give a latitude and a longitude in degrees, as 22.6 and 120.3, or 17.7S and 178W."
        )
    names = [
        name or describe_position(*at)
        for name, *at in zip(table.text("name"), lat, lon, strict=True)
    ]
    return pd.DataFrame({"name": names, "lat": lat, "lon": lon})
