"""The China Meteorological Administration's best tracks (`CHyyyyBST.txt`).

A storm is a header and its rows:

    66666 1614   26 0016 1614 0 6 MERANTI   20170324    (.., rows, serial in the year, .., name, ..)
    2016091200 4 180 1304  945      45                  (UTC, grade, 0.1 N, 0.1 E, hPa, m/s)
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tcjax.errors import TcjaxError

_HEADER = re.compile(
    r"66666\s+\S+\s+\d+\s+(?P<serial>\d{1,4})\s+\S+\s+\d\s+\d+\s(?P<name>.*?)\d{8}", re.ASCII
)
_FIRST_ROW = re.compile(r"^\s*66666\s.*\n\s*\d{10}\s", re.MULTILINE)
_ROW = re.compile(r"(\d{10})\s+\d\s+(-?\d+)\s+(-?\d+)\s+(\d+)\s+(\d+)(?:\s+\d+)?", re.ASCII)
_SUB_CENTRE = re.compile(r"\(-\)(\d+)$")


def is_cma(text: str) -> bool:
    """JMA's headers also start with 66666, but its rows have two-digit years."""
    return _FIRST_ROW.search(text) is not None


def parse_cma(text: str, path: Path) -> pd.DataFrame:
    """One row a fix, with the line that it came from."""
    numbers = ["lat", "lon", "pressure_hpa", "wind_ms"]
    fixes = pd.DataFrame(_rows(text, path), columns=["line", "storm_id", "name", "time", *numbers])
    fixes[numbers] = fixes[numbers].astype(float)
    fixes[["lat", "lon"]] /= 10
    fixes[["wind_ms", "pressure_hpa"]] = fixes[["wind_ms", "pressure_hpa"]].replace(0, np.nan)
    fixes["time"] = pd.to_datetime(fixes["time"], format="%Y%m%d%H", errors="coerce")
    return fixes.assign(agency="CMA", wind_period_min=2)


def _rows(text: str, path: Path) -> Iterator[tuple[int | str, ...]]:
    header, storm = None, None
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if header and (row := _ROW.fullmatch(line)):
            storm = storm or _identify(header, first_time=row[1])
            yield number, *storm, *row.groups()
        elif match := _HEADER.fullmatch(line):
            header, storm = match, None
        elif line:
            # It may be a damaged header, and skipping that would join two storms.
            raise TcjaxError(
                f"{path}, line {number}: {line[:60]!r} is neither a CMA header nor a fix. "
                "Correct or remove the line."
            )


def _identify(header: re.Match[str], first_time: str) -> tuple[str, str]:
    """The storm's id and name. Its season and serial number are the only unique things it has."""
    serial, name = int(header["serial"]), header["name"].strip()
    # A storm that forms in the last days of December may open the next season.
    season = int(first_time[:4]) + (first_time[4:6] == "12" and serial <= 2)
    storm_id = f"CMA-{season}-{serial:02}"
    if sub_centre := _SUB_CENTRE.search(name):
        storm_id += f"-{sub_centre[1]}"
    return storm_id, "" if name.startswith("(nameless)") else name
