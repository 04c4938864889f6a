"""This module writes a forecast as an ATCF a-deck, which `sources/tracks/atcf.py` reads."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tcjax.data.wind import wind_factor
from tcjax.errors import TcjaxError
from tcjax.forecasting.writers.storms import StormForecasts, is_simulated, split_by_storm
from tcjax.geo import KNOT_MS

log = logging.getLogger(__name__)

_ATCF_ID = re.compile(r"(AL|CP|EP|IO|SH|SL|WP)([0-9]{2})[0-9]{4}")
_NUMBERS = range(1, 90)
"""Storm numbers from 90 on are for invests."""
_PREFIX = "TJ"
_HISTORY_H = -24, -18, -12, -6, 0
_NO_RADII = "XX,   0,    ,    0,    0,    0,    0,"
_UP_TO_NAME = "    0,    0,   0,   0,   0,    ,   0,    ,   0,   0,"


def write_deck(forecast: xr.Dataset, path: Path, tracks: xr.Dataset | None) -> None:
    """Write `forecast` to `path`, with the 24 h before each initial time from any `tracks`."""
    storms = split_by_storm(forecast, tracks)
    labels = _number_storms(storms)
    with path.open("w", encoding="ascii", newline="\n") as file:
        for storm in storms:
            name = re.sub(r"[^A-Z0-9]+", "-", storm.name.upper()).strip("-")[:10]
            name = "SIMULATED" if is_simulated(forecast) else name
            file.writelines(_lines(storm, labels[storm.storm_id], name))


def _number_storms(storms: list[StormForecasts]) -> dict[str, tuple[str, int]]:
    """Return each id's basin and number: its own, the number at its end, or the first free."""
    matches = (_ATCF_ID.fullmatch(storm.storm_id) for storm in storms)
    labels = {match[0]: (match[1], int(match[2])) for match in matches if match}
    others = [storm for storm in storms if storm.storm_id not in labels]
    for storm in others:
        basin, taken = storm.basin, set(labels.values())
        own = map(int, re.findall(r"(?<![0-9])[0-9]{1,2}$", storm.storm_id))
        free = [n for n in (*own, *_NUMBERS) if n in _NUMBERS and (basin, n) not in taken]
        if not free:
            raise TcjaxError(
                f"an a-deck numbers {len(_NUMBERS)} storms in a basin, and {basin} has more. "
                "Forecast a season at a time, or write .csv."
            )
        labels[storm.storm_id] = basin, free[0]
    if others:
        given = ("{} is {}{:02}".format(s.storm_id, *labels[s.storm_id]) for s in others)
        log.info(f"In the a-deck, {', '.join(given)}. A warning centre's numbers may differ.")
    return labels


def _technique(model: str) -> str:
    """Return the model's four letters, such as TJCW for cliper-wnp and TJEX for extrapolation."""
    words = re.findall("[A-Z]+", model.upper())
    letters = "".join(word[0] for word in words) if len(words) > 1 else "".join(words)
    return f"{_PREFIX}{letters:X<2.2}"


def _lines(storm: StormForecasts, label: tuple[str, int], name: str) -> Iterator[str]:
    to_knots = float(wind_factor(storm.wind_period_min, 1)) / KNOT_MS
    values = ["lat", "lon", "wind_ms", "pressure_hpa"]
    past = dict(zip(storm.past["time"], storm.past[values].to_numpy(), strict=True))

    def fields(lead_h: float, *fix: float) -> str:
        lat, lon, wind_ms, pressure_hpa = (0 if np.isnan(x) else x for x in fix)  # 0 is missing.
        north, east = round(lat * 10), (round(lon * 10) + 1799) % 3600 - 1799
        position = f"{abs(north):3}{'NS'[north < 0]}, {abs(east):4}{'WE'[east > 0]}"
        intensity = f"{wind_ms * to_knots:3.0f}, {pressure_hpa:4.0f}"
        return f"{lead_h:3.0f}, {position}, {intensity}, {_NO_RADII}"

    for case in storm.cases:
        prefix = "{}, {:02}, {:%Y%m%d%H}".format(*label, case.init_time)
        for lead_h in _HISTORY_H:
            if (fix := past.get(case.init_time + pd.Timedelta(hours=lead_h))) is not None:
                yield f"{prefix}, 01, CARQ, {fields(lead_h, *fix)}{_UP_TO_NAME} {name:>10},\n"
        for row in case.rows[["lead_h", *values]].to_numpy():
            yield f"{prefix}, 03, {_technique(case.model)}, {fields(*row)}\n"
        for number, (leads_h, member) in enumerate(case.member_fixes(), start=1):
            for row in zip(leads_h, *member, strict=True):
                yield f"{prefix}, 03, {_PREFIX}{number:02}, {fields(*row)}\n"
