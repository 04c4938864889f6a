"""Read CMA, JMA and HURDAT2 best tracks, in which a storm is a header that counts its rows.

These are the fields that matter in the China Meteorological Administration's `CHyyyyBST.txt`:

    66666 9901    4 0001 9901 0 6 Name    20240101
               rows serial        name
    1999010100 2  55 1805 1000      18
    UTC          0.1 N, E  hPa     m/s

In the Japan Meteorological Agency's `bst_all.txt`:

    66666 9901  012 0001 9901 0 6        NAME        20240101
          id    rows                     name
    99010100 002 3 055 1805  998     035
    UTC            0.1 N, E  hPa     knots, from 1977

And in the National Hurricane Center's HURDAT2:

    EP071999,   NAME,   12,
    id          name    rows
    19990801, 0430, L, HU, 19.5N, 105.0W,  70,    985, ...
    UTC                    degrees         knots  hPa
"""

import logging
import re
from collections.abc import Iterator
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd

from tcjax.errors import TcjaxError
from tcjax.geo import KNOT_MS
from tcjax.sources.tracks.archives import TrackFile
from tcjax.sources.tracks.faults import UNREADABLE
from tcjax.sources.tracks.fixes import IS_TROPICAL, MISSING_CODES, NO_NAME

log = logging.getLogger(__name__)

_NUMBERS = ["lat", "lon", "pressure_hpa", "wind_ms"]
_NO_VALUES = (nan,) * (len(_NUMBERS) + 1)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII)


class _Format:
    """A format holds the patterns of one agency's lines, and reads a file by them."""

    title: str
    agency: str
    wind_period_min: int
    wind_unit_ms = KNOT_MS
    start: re.Pattern[str]
    """A file is of this format if this is found near its beginning."""
    header: re.Pattern[str]
    row_start: re.Pattern[str]
    row: re.Pattern[str]
    line_start = re.compile(r"(?=66666\s)")
    """Lines are split again here, as joined files can lack a line end."""
    ignored: re.Pattern[str] | None = None

    def identify(self, header: re.Match[str], first_time: str) -> tuple[str, str]:
        """Return the storm's id and its name."""
        raise NotImplementedError

    def time(self, row_start: re.Match[str]) -> str:
        """Return a row's time as YYYYMMDDHHMM."""
        raise NotImplementedError

    def is_tropical(self, line: str) -> float:
        """Return 1 for a sound row of a tropical or subtropical cyclone, and else 0 or NaN."""
        raise NotImplementedError

    def numbers(self, row: re.Match[str]) -> tuple[float, ...]:
        """Return a row's latitude, longitude, pressure and wind."""
        lat, lon, pressure_hpa, wind = map(float, row.groups("0"))
        return lat / 10, lon / 10, pressure_hpa, wind

    def parse(self, file: TrackFile) -> pd.DataFrame:
        """Return the fixes in a file."""
        columns = ["line", "storm_id", "name", "declared", "time", *_NUMBERS, "tropical"]
        fixes = pd.DataFrame(self._rows(file), columns=columns)
        if fixes.empty:
            return fixes
        measured = fixes[["wind_ms", "pressure_hpa"]].mask(lambda cells: cells.isin(MISSING_CODES))
        fixes = fixes.assign(
            name=fixes["name"].mask(fixes["name"].isin(NO_NAME), ""),
            time=pd.to_datetime(fixes["time"], format="%Y%m%d%H%M", errors="coerce"),
            wind_ms=measured["wind_ms"] * self.wind_unit_ms,
            pressure_hpa=measured["pressure_hpa"],
            fault=np.where(fixes["lat"].isna(), UNREADABLE, ""),
            agency=self.agency,
            wind_period_min=self.wind_period_min,
        )
        _check_counts(fixes, file.path)
        return fixes.drop(columns="declared")

    def _rows(self, file: TrackFile) -> Iterator[tuple[float | str, ...]]:
        header, storm = None, None
        for number, line in self._lines(file.text()):
            if header and (start := self.row_start.match(line)):
                time, row = self.time(start), self.row.match(line)
                storm = storm or (*self.identify(header, time), int(header["rows"]))
                values = (*self.numbers(row), self.is_tropical(line)) if row else _NO_VALUES
                yield number, *storm, time, *values
            elif match := self.header.fullmatch(line):
                header, storm = match, None
            elif not (self.ignored and self.ignored.fullmatch(line)):
                # It may be a damaged header, and to pass over that would join two storms.
                raise TcjaxError(
                    f"{file.path}, line {number}: {line[:60]!r} is neither a {self.title} header "
                    "nor a fix. Correct or remove the line."
                )

    def _lines(self, text: str) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(text.split("\n"), start=1):
            for part in self.line_start.split(line):
                if part := part.strip(" \t\x1a"):
                    yield number, part


class _Cma(_Format):
    title, agency, wind_period_min, wind_unit_ms = "CMA", "CMA", 2, 1
    # JMA's headers also start with 66666, but its rows have two-digit years.
    start = re.compile(r"66666\s.{,200}\n\s*\d{10}\s")
    header = _pattern(
        r"66666\s+\S+\s+(?P<rows>\d{1,4})\s+(?P<serial>\d{1,4})\s+\S+\s+\d\s+\d+\s(?P<name>.*?)\d{8}"
    )
    row_start = _pattern(r"(\d{10})(\s.{,50})?$")
    row = _pattern(r"\d{10}\s+\d\s+(-?\d+)\s+(-?\d+)\s+(\d+)\s+(\d+)(?:\s+\d+)?$")

    def identify(self, header: re.Match[str], first_time: str) -> tuple[str, str]:
        serial, name = int(header["serial"]), header["name"].strip()
        # A storm that forms in the last days of December may open the next season.
        season = int(first_time[:4]) + (first_time[4:6] == "12" and serial <= 2)
        storm_id = f"CMA-{season}-{serial:02}"
        if sub_centre := re.search(r"\(-\)(\d+)$", name):
            storm_id += f"-{sub_centre[1]}"
        return storm_id, "" if name.startswith("(nameless)") else name

    def time(self, row_start: re.Match[str]) -> str:
        return f"{row_start[1]}00"

    def is_tropical(self, line: str) -> float:
        return float(
            line.split()[1] not in "09"
        )  # These are below a depression, and extratropical.


class _Jma(_Format):
    title, agency, wind_period_min = "JMA", "JMA", 10
    start = re.compile(r"66666\s.{,200}\n\s*\d{8}\s+002\s")
    header = _pattern(
        r"66666\s+(?P<year>\d\d)(?P<number>\d\d)\s+(?P<rows>\d{1,3})\s[\d\s]{,70}"
        r"(?P<name>[^\d\s].{,40}?)?\s\d{8}"
    )
    row_start = _pattern(r"(\d\d)(\d{6})(\s.{,80})?$")
    row = _pattern(r"\d{8}\s+002\s+\d\s+(\d+)\s+(\d+)\s+(\d+)(?:\s+(\d{3})(?:\s[\d\s]*)?)?\s*#?$")

    def identify(self, header: re.Match[str], first_time: str) -> tuple[str, str]:
        storm_id = f"JMA-{self._year(header['year'])}-{header['number']}"
        return storm_id, (header["name"] or "").strip()

    def time(self, row_start: re.Match[str]) -> str:
        return f"{self._year(row_start[1])}{row_start[2]}00"

    def is_tropical(self, line: str) -> float:
        return float(line.split()[2] != "6")  # That grade is extratropical.

    def _year(self, two_digits: str) -> int:
        """Return the full year, given that the record starts in 1951."""
        return 1951 + (int(two_digits) - 51) % 100


class _Hurdat2(_Format):
    title, agency, wind_period_min = "HURDAT2", "NHC", 1
    start = re.compile(r"[A-Z]{2}\d{6},[^,\n]*, *\d+,*\s*\d{8}, *\d{4},")
    header = _pattern(r"(?P<id>[A-Z]{2}\d{6}),(?P<name>[^,]*), *(?P<rows>\d{1,4}),*")
    row_start = _pattern(r"(\d{8}), *(\d{4}),")
    # One release lacks a comma between a latitude and its longitude.
    row = _pattern(
        r"(?:[^,]*,){4} *(\d+\.\d+)([NS])[, ]+(-?\d+\.\d+)([EW]), *(-?\d+), *(-?\d+)(,|$)"
    )
    line_start = _pattern(r"(?=[A-Z]{2}\d{6},|\d{8}, *\d{4},)")
    ignored = _pattern(r"(?:[-, ]|\d{1,4}\b)+")  # The wind radii of a row that was broken in two.

    def identify(self, header: re.Match[str], first_time: str) -> tuple[str, str]:
        return header["id"], header["name"].strip()

    def time(self, row_start: re.Match[str]) -> str:
        return row_start[1] + row_start[2]

    def is_tropical(self, line: str) -> float:
        return IS_TROPICAL.get(line.split(",")[3].strip(), nan)

    def numbers(self, row: re.Match[str]) -> tuple[float, ...]:
        north, east = (-1 if row[side] in "SW" else 1 for side in (2, 4))
        return north * float(row[1]), east * float(row[3]), float(row[6]), float(row[5])


HEADED_FORMATS = _Cma(), _Jma(), _Hurdat2()


def _check_counts(fixes: pd.DataFrame, path: Path) -> None:
    # Rows may be added to a storm by hand, but only rows that carry on from its last.
    by_storm = fixes.groupby("storm_id")
    jumps = (by_storm["time"].diff().abs() > pd.Timedelta(days=1)) | (
        by_storm["name"].transform("first") != fixes["name"]
    )
    repeats = fixes.duplicated(["storm_id", "time", "lat", "lon"])
    strays = (by_storm.cumcount() >= fixes["declared"]) & jumps & ~repeats
    if strays.any():
        stray = fixes[strays].iloc[0]
        raise TcjaxError(
            f"{path}, line {stray['line']}: this fix does not follow on from the rest of "
            f"{stray['storm_id']}. Give its storm a header with a serial number of its own."
        )
    if cut := list(fixes["storm_id"][by_storm["line"].transform("size") < fixes["declared"]]):
        log.warning(f"{path.name}: {cut[0]} has fewer fixes than its header says.")
