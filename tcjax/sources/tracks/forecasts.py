"""Read other people's forecasts from ATCF a-decks, ECMWF's BUFR and tables."""

import re
from collections import defaultdict
from collections.abc import Mapping
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcjax.errors import TcjaxError
from tcjax.geo import great_circle_km
from tcjax.sources.files import Paths
from tcjax.sources.tracks.archives import TrackFile
from tcjax.sources.tracks.atcf import DECK_START, parse_deck_forecasts
from tcjax.sources.tracks.bufr import is_bufr, parse_bufr
from tcjax.sources.tracks.columns import naming
from tcjax.sources.tracks.delimited import find_header, read_cells
from tcjax.sources.tracks.faults import FASTEST_KMH, find_faults, report_faults, second_positions
from tcjax.sources.tracks.gathering import join_columns, read_files
from tcjax.sources.tracks.options import Options
from tcjax.sources.tracks.table import Table

FORECAST_COLUMNS = [
    *["model", "storm_id", "name", "init_time", "lead_h", "valid_time"],
    *["lat", "lon", "wind_ms", "pressure_hpa", "cone_km"],
]
_FORECAST = ["model", "storm_id", "init_time", "track"]
_TEXT = "model", "storm_id", "name"
_TYPES = {
    **dict.fromkeys([*_TEXT, "fault"], "category"),
    **dict.fromkeys(["init_time", "time"], "datetime64[s]"),
    **dict.fromkeys(["lead_h", "lat", "lon", "wind_ms", "pressure_hpa", "cone_km"], "float64"),
    **{"wind_period_min": "float64", "line": "int32"},
}
_REMEDY = (
    "Give a-decks, BUFR, or a CSV or xlsx table with the columns init_time, lead_h, lat and lon "
    f"({naming('init_time', 'BASE')} names another)."
)
# Weather Lab's files are named for a model and a cycle, and number the ensemble mean -1.
_AFTER_MODEL = re.compile(r"(_\d{4}_\d\d_\d\dT|\.).*")
_ENSEMBLE_MEAN = "-1"
_DAYS = re.compile(r"d(?:ays?)?,?(?: (\d\d?):00(?::00)?)?")
# A position continues a forecast only if any rival for either is this many times as far.
_CLEAR_RATIO = 1.5


def read_forecasts(
    paths: Paths,
    *,
    wind_unit: str | None = None,
    date_order: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Return the forecasts in ATCF a-decks, in ECMWF's track BUFR, and in CSV or xlsx tables.

    Args:
        paths: One file, folder or archive, or several.
        wind_unit: "kt", "ms", "kmh" or "mph", for a table that does not say.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/2024.
        columns: The headings that tcjax does not know, as in {"init_time": "BASE"}.
        time_zone: The zone of times that give none, such as "+8" or "UTC".
        encoding: The encoding of text files, in place of the one that is detected.

    Returns:
        A row for each forecast and lead time, with `model`, `storm_id`, `name`, `init_time`,
        `lead_h`, `valid_time` (UTC), `lat`, `lon` (0 to 360), `wind_ms`, `pressure_hpa`, `cone_km`,
        `wind_period_min` and `track`. A missing value is NaN, as is the position in a forecast of
        intensity alone. Each of several ensemble members is a model, such as "FNV3 member 7".

        Where a table gives no id, the storm's name stands for it. With no name either, the id is
        "", and `track` numbers such forecasts from 0 within their model and initial time. It is 0
        for all others.

    Raises:
        TcjaxError: A file is ambiguous, damaged or of no known format.
    """
    options = Options(None, wind_unit, date_order, columns, time_zone, encoding)
    rows = join_columns(
        _with_members_named(read_files(paths, _read_file, options, "forecast", _REMEDY)), _TYPES
    )
    kept, tracks = _sound_rows(rows), np.zeros(len(rows), int)
    nameless = kept[(rows["storm_id"] == "").to_numpy()[kept]]
    tracks[nameless] = _number_tracks(rows.iloc[nameless])
    rows["track"] = tracks
    keys = [
        rows[name].cat.codes if name in _TEXT else rows[name] for name in (*_FORECAST, "lead_h")
    ]
    order = kept[np.lexsort([key.to_numpy()[kept] for key in reversed(keys)])]
    rows = rows.rename(columns={"time": "valid_time"})
    names = [*FORECAST_COLUMNS, "wind_period_min", "track"]
    columns = {name: rows.pop(name).array[order] for name in names}
    columns |= {name: columns[name].categories.array.take(columns[name].codes) for name in _TEXT}
    columns |= {
        "lead_h": np.asarray(columns["lead_h"], int),
        "lon": (np.asarray(columns["lon"]) % 360).round(6),
    }
    return pd.DataFrame(columns, copy=False)


def _sound_rows(rows: pd.DataFrame) -> NDArray:
    """Return the numbers of the rows that have a value and no fault, with a notice of faults."""
    blank = (
        rows["lat"].isna()
        & rows["lon"].isna()
        & rows["wind_ms"].isna()
        & rows["pressure_hpa"].isna()
    )
    is_empty = blank & (rows["fault"] == "")
    checks = {
        "no value": is_empty,
        "half a position": rows["lat"].isna() != rows["lon"].isna(),
        "a lead that is not whole hours from 0": (rows["lead_h"] < 0) | (rows["lead_h"] % 1 != 0),
    }
    key = ["model", "storm_id", "init_time", "lead_h"]
    # Without an id, a lead comes again for each storm, so only the same position is a repeat.
    if (has_no_id := rows["storm_id"] == "").any():
        place = rows.groupby(["lat", "lon"], dropna=False).ngroup().where(has_no_id, 0)
        rows, key = rows.assign(place=place), [*key, "place"]
    return np.flatnonzero(report_faults(rows, find_faults(rows, checks, key), is_empty))


def _read_file(file: TrackFile, options: Options) -> pd.DataFrame | None:
    if is_bufr(file):
        return parse_bufr(file)
    if DECK_START.search(file.head):
        return parse_deck_forecasts(file)
    if not (header := find_header(file.head, options)):
        return None
    table = Table(read_cells(file, header), file.path, options)
    table.require("init_time")
    table.require("lead_h", "time")
    rows = table.fixes().assign(init_time=table.times("init_time"))
    usual_h = table.columns["lead_h"].unit if "lead_h" in table.columns else None
    lead_h = table.number("lead_h", lambda value, unit: _hours(value, unit, usual_h or 1))
    if "time" in table.columns:
        elapsed_h = (table.times() - rows["init_time"]).dt.total_seconds() / 3600
        table.note("a lead_h that its valid_time contradicts", (lead_h - elapsed_h).abs() > 0)
        lead_h = lead_h.fillna(elapsed_h)
    lead_h = lead_h.where(lead_h.abs() < 24 * 366)
    rows = rows.assign(
        model=table.text("model").replace("", _AFTER_MODEL.sub("", file.path.name)),
        member=table.text("member").replace(_ENSEMBLE_MEAN, ""),
        storm_id=rows["storm_id"].mask(rows["storm_id"] == "", rows["name"]),
        lead_h=lead_h,
        time=rows["init_time"] + pd.to_timedelta(lead_h, unit="h"),
        cone_km=table.number("cone_km", lambda km, unit: km if km >= 0 and unit in "km" else inf),
        fault=table.faults,
    )
    _require_one_place_a_lead(rows, file)
    table.report_unread()
    return rows


def _hours(value: float, unit: str, usual_h: float) -> float:
    """Return a lead such as `24`, `24 h`, `24:00` or `1 days 00:00:00` in hours."""
    if days := _DAYS.fullmatch(unit):
        return 24 * value + int(days[1] or 0)
    if not unit:
        return value * usual_h
    return value if unit in ("h", "hr", "hrs", "hour", "hours", ":00", ":00:00") else inf


def _with_members_named(tables: dict[Path, pd.DataFrame]) -> dict[Path, pd.DataFrame]:
    """Return the tables with each of a model's several ensemble members as a model of its own."""
    members = defaultdict[str, set[str]](set)
    with_members = [table for table in tables.values() if "member" in table]
    for table in tables.values() if with_members else ():
        pairs = table.reindex(columns=["model", "member"], fill_value="").drop_duplicates()
        for model, member in pairs.to_numpy():
            members[model].add(member)
    several = [model for model, own in members.items() if len(own) > 1]
    for table in with_members:
        is_member = table["model"].isin(several) & (table["member"] != "")
        table["model"] = table["model"].mask(
            is_member, table["model"] + " member " + table["member"]
        )
        table[[*_TEXT, "fault"]] = table[[*_TEXT, "fault"]].astype("str")
    return tables


def _require_one_place_a_lead(rows: pd.DataFrame, file: TrackFile) -> None:
    """Stop at what may be ensemble members or models in a column that was not read."""
    identified = rows[(rows["storm_id"] != "") & (rows["fault"] == "")]
    clashes = second_positions(identified, ["model", "member", "storm_id", "init_time"])
    if len(clashes) > 1:
        raise TcjaxError(
            f"{file.path}, line {clashes['line'].iloc[0]}: a second position for the same forecast "
            f"and lead. Tell them apart with {naming('member')} or {naming('model')}."
        )


def _number_tracks(rows: pd.DataFrame) -> pd.Series:
    """Return a number from 0 for each forecast, within its model and initial time.

    The rows have no ids, and must be in the order of their files.
    """
    tracks = pd.Series(0, rows.index)
    for _, cycle in rows.groupby(["model", "init_time"], observed=True):
        points = cycle[["lead_h", "lat", "lon"]].to_numpy()
        numbers = _by_row_order(points)
        if numbers is None:
            numbers = _by_continuity(points)
        if (numbers < 0).any():
            row = cycle[numbers < 0].nsmallest(1, "lead_h").iloc[0]
            raise TcjaxError(
                f"{row['file']}, line {row['line']}: this row could belong to more than one "
                f"forecast from {row['init_time']}. Add a `storm_id` or `member` column."
            )
        tracks[cycle.index] = numbers
    return tracks


def _by_row_order(points: np.ndarray) -> np.ndarray | None:
    """Number forecasts that are listed one after another, or return None if they are not."""
    lead_h = points[:, 0]
    steps_h = np.diff(lead_h)
    starts = np.r_[True, steps_h <= 0]
    listed_by_lead = (steps_h == 0).any() and (steps_h >= 0).all()
    leaps = _distance_km(points[:-1], points[1:]) > FASTEST_KMH * steps_h
    if listed_by_lead or (lead_h[starts] > lead_h.min()).any() or leaps[~starts[1:]].any():
        return None
    return starts.cumsum() - 1


def _by_continuity(points: np.ndarray) -> np.ndarray:
    """Join each position to the nearest forecast that can reach it, with -1 if that is unclear."""
    numbers, ends = np.full(len(points), -1), np.empty((0, 3))
    for lead_h in np.unique(points[:, 0]):
        rows = np.flatnonzero(points[:, 0] == lead_h)
        km = _distance_km(points[rows, None], ends)
        km = np.nan_to_num(km)  # A row with no position could continue any forecast.
        km[km > FASTEST_KMH * (lead_h - ends[:, 0])] = np.inf
        while np.isfinite(km).any():
            row, track = np.unravel_index(km.argmin(), km.shape)
            close = km <= _CLEAR_RATIO * km[row, track]
            if close[row].sum() > 1 or close[:, track].sum() > 1:
                return numbers
            numbers[rows[row]], ends[track] = track, points[rows[row]]
            km[row], km[:, track] = np.inf, np.inf
        new = rows[numbers[rows] < 0]
        numbers[new] = len(ends) + np.arange(len(new))
        ends = np.concatenate([ends, points[new]])
    return numbers


def _distance_km(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return great_circle_km(start[..., 1], start[..., 2], end[..., 1], end[..., 2])
