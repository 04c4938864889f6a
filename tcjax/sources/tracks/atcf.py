"""Read ATCF decks: best tracks (b-decks), and real-time fixes and forecasts (a-decks)."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from math import isinf, isnan, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tcjax.sources.tracks.archives import TrackFile
from tcjax.sources.tracks.deck_lines import (
    HISTORY,
    NUMBERS,
    DeckLine,
    as_numbers,
    plain_text,
    read_numbers,
    split_lines,
)
from tcjax.sources.tracks.deck_storms import DeckStorm, storms_of
from tcjax.sources.tracks.faults import UNREADABLE
from tcjax.sources.tracks.fixes import IS_TROPICAL, UNKNOWN_AGENCY, Standing
from tcjax.sources.tracks.options import AGENCIES

DECK_START = re.compile(
    r"^ *[A-Z]{2}, *\d+(?:[A-Z]?, *\d+_F\w+ *)?, *\d+,[^,\n]*, *\w+, *-?\d+, *\d+[NS]?,",
    re.MULTILINE,
)
DECK_SERIES = "ATCF"
"""The `series` of every deck's fixes begins with this."""

_CENTRES = {"AL": "NHC", "EP": "NHC", "CP": "CPHC"}
_BY_TECHNIQUE = {
    technique: agency
    for agency in AGENCIES.values()
    for technique in (agency.label.upper(), f"B{agency.label.upper()}")
}
_FAULTS = pd.CategoricalDtype(["", UNREADABLE])
_MOST_LEAD_H = 1e7
"""A longer lead time would leave the calendar."""


class _DeckRow(NamedTuple):
    line: int
    storm_id: str
    name: str
    stale: bool
    model: str
    init_time: datetime | None
    lead_h: float = nan
    time: datetime | None = None
    lat: float = nan
    lon: float = nan
    wind_ms: float = nan
    pressure_hpa: float = nan
    fault: str = ""
    back_dated: bool = False
    tropical: float = nan


def parse_deck(file: TrackFile) -> pd.DataFrame:
    """Return the best track, and the real-time fixes as each was first given."""
    lines = split_lines(plain_text(file.text()))
    best = _best_track_techniques(lines)
    rows = _read_fixes(lines, best)

    def describe(row: _DeckRow) -> tuple[str, int, int, str]:
        if row.storm_id[2:3] == "9" or (row.stale and row.model == "CARQ"):
            standing = Standing.INVEST
        elif row.model == "CARQ":
            standing = Standing.REAL_TIME
        else:
            # The rows do not say, but only the reviewed decks are published in archives.
            standing = Standing.FINAL if file.packed else Standing.WORKING
        if row.model in HISTORY:
            agency, period_min = _CENTRES.get(row.storm_id[:2], "JTWC"), 1
        else:
            agency, period_min = _BY_TECHNIQUE.get(row.model, (UNKNOWN_AGENCY, 1))
        return agency, period_min, standing, f"{DECK_SERIES} {row.model} {standing}"

    fixes = [row for row in rows if row.model != "CARQ"]
    fixes += _as_first_given([row for row in rows if row.model == "CARQ"])
    columns = [*_DeckRow._fields, "agency", "wind_period_min", "standing", "series"]
    return pd.DataFrame([row + describe(row) for row in fixes], columns=columns, dtype=object)


def parse_deck_forecasts(file: TrackFile) -> pd.DataFrame:
    """Return every technique's forecasts, with text in categories. Some give no position."""
    lines = split_lines(text := plain_text(file.text()))
    history = HISTORY | _best_track_techniques(lines)
    runs = [
        (line.number, line.span, line.date, *storm[:2], line.technique, _is_garbled(line))
        for line, storm in zip(lines, storms_of(lines), strict=True)
        if line.technique not in history or _is_garbled(line)
    ]
    if not runs:
        return pd.DataFrame()
    first, counts, dates, storm_ids, names, models, garbled = zip(*runs, strict=True)
    run = np.repeat(np.arange(len(runs)), counts)
    line = np.arange(len(run)) + (first - np.cumsum(counts) + counts)[run]
    numbers = read_numbers(text)[:, line - 1]
    unreadable = np.take(garbled, run) | np.isinf(numbers).any(0) | (abs(numbers[0]) > _MOST_LEAD_H)
    numbers[:, unreadable] = nan
    kept = ~(numbers[0] < 0)
    run, line, numbers, unreadable = run[kept], line[kept], numbers[:, kept], unreadable[kept]
    init_time = pd.DatetimeIndex(dates).to_numpy("datetime64[s]")[run]
    lead = np.nan_to_num(numbers[0]).astype("timedelta64[h]")
    texts = {"storm_id": storm_ids, "name": names, "model": models}
    columns = {
        "line": line,
        **{name: pd.Categorical(words)[run] for name, words in texts.items()},
        "init_time": init_time,
        "time": init_time + lead,
        **dict(zip(NUMBERS, numbers, strict=True)),
        "wind_period_min": np.ones(len(run), np.int8),
        "fault": pd.Categorical.from_codes(unreadable.astype(np.int8), dtype=_FAULTS),
    }
    table = pd.DataFrame(columns, copy=False)
    # A row repeats for each wind radius. Where none does, this is much the faster.
    forecasts = {key: i for i, key in enumerate(zip(dates, storm_ids, models, strict=True))}
    forecast = np.array([*map(forecasts.get, zip(dates, storm_ids, models, strict=True))])[run]
    if pd.Index(forecast + len(runs) * lead.astype(int)).has_duplicates:
        return table[unreadable | ~table.duplicated(list(columns)[1:])]
    return table


def _is_garbled(line: DeckLine) -> bool:
    return not line.technique.isalnum() or not line.label


def _best_track_techniques(lines: list[DeckLine]) -> set[str]:
    """Return BEST, or a deck's only technique if that gives one lead at each of its dates.

    Its lead is 0 throughout or, as in the surge model ADCIRC's files, the hours elapsed.
    """
    dated = [line for line in lines if line.date and line.technique.isalnum()]
    techniques = {line.technique for line in dated}
    if len(techniques) > 1 or techniques <= HISTORY:
        return {"BEST"}
    leads_h = {(line.date, int(line.values[0])) for line in dated if line.values[0].isdecimal()}
    origins = {date and (date - datetime.min).total_seconds() / 3600 - h for date, h in leads_h}
    is_track = len(leads_h) > 1 and (len(origins) == 1 or not any(h for _, h in leads_h))
    return techniques if is_track else {"BEST"}


def _as_first_given(rows: list[_DeckRow]) -> Iterator[_DeckRow]:
    """Yield each real-time fix from the earliest cycle that gives it.

    A fix is back-dated if it, or any of its history, was first given after its own time.
    """
    first: dict[tuple[str, datetime], tuple[datetime, _DeckRow]] = {}
    for row in sorted(rows, key=lambda row: row.init_time or datetime.min):
        if not (row.time and row.init_time):
            yield row  # It is dropped later, with a notice.
        elif row.lead_h <= 0 and not isnan(row.lat):
            first.setdefault((row.storm_id, row.time), (row.init_time, row))
    known: dict[str, datetime] = {}
    for (storm_id, time), (cycle, row) in sorted(first.items()):
        known[storm_id] = max(cycle, known.get(storm_id, cycle))
        yield row._replace(back_dated=known[storm_id] > time)


def _read_fixes(lines: list[DeckLine], best: set[str]) -> list[_DeckRow]:
    """Return the rows of CARQ, and of the `best` techniques, whose date is the valid time."""
    # A field that never changes is the technique's number rather than the minutes.
    has_minutes = len({line.minutes for line in lines if line.technique in best}) > 1
    wanted: dict[tuple, tuple[DeckLine, DeckStorm]] = {}
    for line, storm in zip(lines, storms_of(lines), strict=True):
        if line.technique in best or line.technique == "CARQ" or _is_garbled(line):
            wanted.setdefault(line[1:-3], (line, storm))  # A row repeats for each wind radius.
    if not wanted:
        return []
    numbers = as_numbers([line for line, _ in wanted.values()])
    rows = []
    for (line, storm), (lead_h, *values) in zip(wanted.values(), numbers.T.tolist(), strict=True):
        start: tuple[Any, ...] = (line.number, *storm, line.technique, line.date)
        try:
            if _is_garbled(line) or any(map(isinf, (lead_h, *values))):
                raise ValueError(line)
            minutes = 0
            if line.technique in best:
                lead_h, minutes = 0, int(line.minutes or 0) if has_minutes else 0
            time = line.date and line.date + timedelta(hours=lead_h, minutes=minutes)
            fields = (*start, lead_h, time, *values, "", False, IS_TROPICAL.get(line.stage, nan))
            rows.append(_DeckRow._make(fields))
        except (ValueError, OverflowError):
            rows.append(_DeckRow(*start)._replace(fault=UNREADABLE))
    return rows
