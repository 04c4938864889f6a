"""Read ECMWF's tropical cyclone tracks in BUFR: a single run, or an ensemble.

A message is one storm, and each of its subsets one member. It gives the observed centre, and then
at each lead time from 0 the centre, its pressure, the place of the strongest wind, and that wind.
"""

import tempfile
from collections.abc import Iterator
from datetime import datetime
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcjax.errors import TcjaxError, import_extra
from tcjax.sources.tracks.archives import TrackFile

TECHNIQUE = "ECMF"

_SINGLE_RUN = 0
"""This `ensembleForecastType` is the high-resolution run, which an ensemble's file has too."""
_FIRST_UNBORN = 70
"""From this number on, a system exists only in the forecast, and is numbered anew in each run."""


def is_bufr(file: TrackFile) -> bool:
    """Return whether a file is BUFR, which may come after a bulletin's heading."""
    edition = file.start[:100].partition(b"BUFR")[2][3:4]
    return edition in (b"\x03", b"\x04")


def parse_bufr(file: TrackFile) -> pd.DataFrame:
    """Return the forecasts of every storm that exists. `line` is the number of its message."""
    eccodes = import_extra("eccodes", "grib", f"{file.path}, a BUFR file,")
    tables = []
    try:
        for number, message in enumerate(_messages(eccodes, file), start=1):
            identifier = eccodes.codes_get(message, "#1#stormIdentifier").strip()
            if not (identifier[:2].isdecimal() and int(identifier[:2]) >= _FIRST_UNBORN):
                tables.append(_read_storm(eccodes, message, identifier).assign(line=number))
    except (eccodes.CodesInternalError, ValueError) as error:
        raise TcjaxError(
            f"{file.path} is damaged, or is not ECMWF's tropical cyclone tracks ({error}). "
            "Download it again, with the type tf."
        ) from None
    return pd.concat(tables) if tables else pd.DataFrame()


def _messages(eccodes: ModuleType, file: TrackFile) -> Iterator[Any]:
    with tempfile.TemporaryFile() as copy:  # The library reads real files alone.
        copy.write(file.rewound().read())
        copy.seek(0)
        while (message := eccodes.codes_bufr_new_from_file(copy)) is not None:
            try:
                eccodes.codes_set(message, "skipExtraKeyAttributes", 1)
                eccodes.codes_set(message, "unpack", 1)
                yield message
            finally:
                eccodes.codes_release(message)


def _read_storm(eccodes: ModuleType, message: Any, identifier: str) -> pd.DataFrame:
    members = eccodes.codes_get(message, "numberOfSubsets")
    if members > 1 and not eccodes.codes_get(message, "compressedData"):
        raise ValueError("its members are not compressed together")

    def read(key: str, rank: int = 1) -> NDArray:
        """Return a value for each member. One that all share is stored once."""
        values = eccodes.codes_get_double_array(message, f"#{rank}#{key}")
        return np.broadcast_to(
            np.where(values == eccodes.CODES_MISSING_DOUBLE, np.nan, values), members
        )

    year, month, day, hour = (int(read(key)[0]) for key in ("year", "month", "day", "hour"))
    steps = range(1 + int(read("delayedDescriptorReplicationFactor")[0]))
    lead_h = np.concatenate([read("timePeriod", k) if k else np.zeros(members) for k in steps])
    is_single = read("ensembleForecastType") == _SINGLE_RUN
    name = eccodes.codes_get(message, "#1#longStormName").strip()
    init_time = pd.Timestamp(datetime(year, month, day, hour))
    numbers = [f"{number:.0f}" for number in read("ensembleMemberNumber")]
    return pd.DataFrame(
        {
            "model": TECHNIQUE,
            "member": np.tile(np.where(is_single, "", numbers), len(steps)),
            "storm_id": f"{identifier}{year}",
            "name": "" if name == identifier else name,
            "init_time": init_time,
            "lead_h": lead_h,
            "time": init_time + pd.to_timedelta(lead_h, "h"),
            "lat": np.concatenate([read("latitude", 2 * k + 2) for k in steps]).round(2),
            "lon": np.concatenate([read("longitude", 2 * k + 2) for k in steps]),
            "wind_ms": np.concatenate([read("windSpeedAt10M", k + 1) for k in steps]).round(1),
            "pressure_hpa": np.concatenate(
                [read("pressureReducedToMeanSeaLevel", k + 1) for k in steps]
            )
            / 100,
            "fault": "",
        }
    )
