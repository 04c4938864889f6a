"""Split an ATCF deck into lines and fields.

A row is separated by commas, and repeats for each wind radius. The fields that matter here are:

    WP,  01,     1999010100, 30,      BEST,     0,   55N, 1795W, 35,    1000, ...
    basin number UTC         minutes  technique lead 0.1 degrees knots  hPa   and the name, 28th

The GFDL tracker's genesis files have one more field, an id of their own, before the time.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcjax.geo import KNOT_MS
from tcjax.sources.tracks.fixes import MISSING_CODES

HISTORY = {"BEST", "CARQ", "WRNG"}
"""These techniques give what has happened, and no forecast."""
NUMBERS = "lead_h", "lat", "lon", "wind_ms", "pressure_hpa"

_LABEL = re.compile(r"[A-Z]{2}(?:[0-9]{2}){1,2}")
_DEGREES = re.compile(r"([0-9]{1,4})([NSEW])")
_GENESIS_ID = re.compile(
    r"^([^,\n]*,[^,\n]*?)[A-Z]*,[^,\n]*_F[^,\n]*((?:,[^,\n]*){0,9}).*", re.MULTILINE
)
_RUN = re.compile(r"((?:[^,\n]*+,){4}([^,\n]*+),).*+(?:\n\1.*+)*+\n?|.*+\n?")
"""This matches the lines that share their fields up to the technique, or else one line."""
_KEY_BYTES = 8
_MASKS = np.array([256**width - 1 for width in range(_KEY_BYTES + 1)], "<u8")
_CUT_SHORT, _BLANKS = "cut short", [""] * 28


class DeckLine(NamedTuple):
    number: int
    label: str
    """The label is the basin and the storm's number, such as WP18, or "" if it cannot be read."""
    date: datetime | None
    minutes: str
    technique: str
    values: tuple[str, ...]
    """The values are the text of the NUMBERS."""
    stage: str
    name: str
    span: int
    """This many lines from it on differ in nothing that comes before the lead time."""


def plain_text(text: str) -> str:
    """Return a deck without padding or a genesis file's own id, and with any cut wind marked."""
    text = text.replace("\0", " ")
    if "_F" in text:  # There, a storm's number may end as in 05W.
        text = _GENESIS_ID.sub(r"\1\2", text)
    earlier, _, last = text.rpartition("\n")
    cells, before = last.split(","), earlier.rpartition("\n")[2].split(",")
    # A wind of 135 may have become 13, which its width in the row before shows.
    if (
        (end := len(cells) - 1) in (8, 9)
        and end < len(before)
        and len(cells[end]) < len(before[end])
    ):
        return f"{earlier}\n{','.join([*cells[:8], _CUT_SHORT])}"
    return text


def split_lines(text: str) -> list[DeckLine]:
    """Return the lines that are no comment or heading. One stands for all of a model's run.

    Nearly all of an a-deck is such runs, which `read_numbers` reads faster.
    """
    runs = [(run[0], (run[2] or "").strip()) for run in _RUN.finditer(text)]
    is_alone = len({technique for _, technique in runs if technique.isalnum()}) < 2

    def numbered() -> Iterator[tuple[int, str, int]]:
        number = 1
        for run, technique in runs:
            lines = run.removesuffix("\n")
            count = lines.count("\n") + 1
            if is_alone or technique in HISTORY or not technique.isalnum():
                yield from ((number + i, line, 1) for i, line in enumerate(lines.split("\n")))
            else:
                yield number, lines.partition("\n")[0], count
            number += count

    return list(_parsed(numbered()))


def _parsed(lines: Iterable[tuple[int, str, int]]) -> Iterator[DeckLine]:
    last_label, last_date = "", datetime.min
    for number, line, count in lines:
        if not (content := line.strip(" \t\x1a")) or content.startswith(("#", "BASIN")):
            continue
        cells = line.split(",", 28) + _BLANKS
        basin, storm, stamp, minutes, technique, *values = map(str.strip, cells[:10])
        label, date = _label(basin, storm), _hour(stamp)
        if label and date:
            if label == last_label and (meant := _with_year_corrected(date, last_date)):
                date, last_date = None, meant
            else:
                last_label, last_date = label, date
        stage, name = cells[10].strip(), cells[27].strip()
        yield DeckLine(number, label, date, minutes, technique, (*values,), stage, name, count)


def read_numbers(text: str) -> NDArray:
    """Return the NUMBERS of every line, (number, line), with inf for a field that is no number.

    A field is known by its bytes as one integer, so that each distinct one is read once. That is
    faster than pandas' reader, which makes a string of every field.
    """
    content = f"{text}\n{' ' * _KEY_BYTES}".encode()
    letters = np.frombuffer(content, np.uint8)
    marks = np.flatnonzero((letters == ord(",")) | (letters == ord("\n")))
    last_marks = np.flatnonzero(letters[marks] == ord("\n"))
    first_marks = np.r_[0, last_marks[:-1] + 1]
    from_each_byte = np.ndarray(len(content) - _KEY_BYTES + 1, "<u8", content, strides=1)
    columns = []
    for field, read in enumerate(_READERS, start=5):
        before, after = (marks[np.minimum(first_marks + k, last_marks)] for k in (field - 1, field))
        width = (after - before - 1).clip(0)
        codes, keys = pd.factorize(from_each_byte[before + 1] & _MASKS[width.clip(max=_KEY_BYTES)])
        cells = keys.view(f"S{_KEY_BYTES}").tolist()
        columns.append(np.array([read(cell.decode(errors="replace")) for cell in cells])[codes])
        for line in np.flatnonzero(width > _KEY_BYTES):
            columns[-1][line] = read(content[before[line] + 1 : after[line]].decode())
    return _in_units(np.array(columns))


def as_numbers(lines: Sequence[DeckLine]) -> NDArray:
    """Return the NUMBERS of some lines, as `read_numbers` does."""
    cells = zip(*(line.values for line in lines), strict=True)
    return _in_units(np.array([[*map(read, x)] for read, x in zip(_READERS, cells, strict=True)]))


def _in_units(numbers: NDArray) -> NDArray:
    _, lat, lon, wind_kt, _ = numbers
    wind_kt *= KNOT_MS
    # A bare 0 is read as NaN, and makes a position only beside another 0.
    is_missing = (np.nan_to_num(lat) == 0) & (np.nan_to_num(lon) == 0)
    for degrees in lat, lon:
        degrees[:] = np.where(is_missing, nan, np.where(np.isnan(degrees), inf, degrees))
    return numbers


@lru_cache(maxsize=4096)
def _whole(cell: str) -> float:
    try:
        return float(int(cell))
    except (ValueError, OverflowError):
        return inf


@lru_cache(maxsize=4096)
def _measurement(cell: str) -> float:
    value = _whole(cell.strip() or "0")
    return nan if value in MISSING_CODES else value


def _degrees(cell: str, sides: str) -> float:
    if (cell := cell.strip()) == "0":
        return nan
    if not (parts := _DEGREES.fullmatch(cell)) or parts[2] not in sides:
        return inf
    return int(parts[1]) / (10 if parts[2] == sides[0] else -10)


@lru_cache(maxsize=8192)
def _latitude(cell: str) -> float:
    return _degrees(cell, "NS")


@lru_cache(maxsize=8192)
def _longitude(cell: str) -> float:
    return _degrees(cell, "EW")


_READERS = _whole, _latitude, _longitude, _measurement, _measurement


def _with_year_corrected(date: datetime, before: datetime) -> datetime | None:
    """Return the day that was meant, if the year differs from `before` but the day runs on."""
    if date.year == before.year:
        return None
    days_on = date.timetuple().tm_yday - before.timetuple().tm_yday
    return before + timedelta(days=days_on) if days_on in (0, 1) else None


@lru_cache(maxsize=1024)
def _hour(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(f"{stamp[:8]}T{stamp[8:]}") if len(stamp) == 10 else None
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def _label(basin: str, number: str) -> str:
    label = basin + number.zfill(2)
    return label if _LABEL.fullmatch(label) else ""
