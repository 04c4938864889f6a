"""Which storms and times a user means."""

import difflib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tcjax.data.prepare import six_hourly
from tcjax.errors import TcjaxError
from tcjax.types import STEP_H

Time = str | datetime | np.datetime64 | None
ALL = "all"

_STEP = pd.Timedelta(hours=STEP_H)


class Request(NamedTuple):
    """What a user asks of a forecast, as `tcjax.forecast` explains it."""

    storm: str | Iterable[str] | None
    time: Time
    members: int
    trust_fixes: bool
    diagnostics: bool
    all_leads: bool


def select_storms(
    tracks: xr.Dataset, storm: str | Iterable[str] | None, when: pd.Timestamp | str | None
) -> pd.DataFrame:
    """Return the six-hourly fixes of the named storms, or else of all that are alive then."""
    fixes = six_hourly(tracks)
    alive = fixes["storm_id"]
    if isinstance(when, pd.Timestamp):
        alive = alive[fixes["time"] == when]
    elif when is None and not storm:
        # One centre's bulletin may be a cycle behind another's.
        alive = alive[fixes["time"] >= fixes["time"].max() - _STEP]

    words = (
        [] if storm is None else map(str, storm if pd.api.types.is_list_like(storm) else [storm])
    )
    wanted = [_identify(word, fixes, set(alive), when) for word in words] or alive.unique()
    if not len(wanted):
        raise TcjaxError(f"no storm has a fix at {when:%Y-%m-%dT%H}. {_span('The tracks', fixes)}")
    return fixes[fixes["storm_id"].isin(wanted)]


def describe_storm(storm_id: str, name: str) -> str:
    """Return a storm's name with its id, or its id alone."""
    return f"{name} ({storm_id})" if name and name != storm_id else storm_id


def read_time(time: Time) -> pd.Timestamp | str | None:
    """Return an initial time in UTC, or ALL, or None for the newest."""
    if time is None or str(time).lower() == ALL:
        return None if time is None else ALL
    text = str(time).strip().upper()
    iso = re.sub(r"^(\d{8})(\d\d)$", r"\1T\2", text)  # Forecasters write 2016091200.
    when = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(when):
        raise TcjaxError(f"the time {text!r} cannot be read. Write it as 2016-09-12T00, or all.")
    if when != when.floor(_STEP):
        raise TcjaxError(
            f"forecasts start at 00, 06, 12 and 18 UTC, not {when:%H:%M} UTC. "
            f"The one before is {when.floor(_STEP):%Y-%m-%dT%H}."
        )
    return when.tz_localize(None)


def _identify(word: str, fixes: pd.DataFrame, alive: set[str], when: object) -> str:
    storms = fixes.drop_duplicates("storm_id")
    for column in "storm_id", "name":
        if len(found := storms[storms[column].str.casefold() == word.strip().casefold()]):
            break
    else:
        names = {name.casefold(): name for name in [*storms["storm_id"], *storms["name"]]}
        close = difflib.get_close_matches(word.casefold(), names, n=1)
        remedy = f"Did you mean {names[close[0]]}?" if close else "`tcjax.read_tracks` lists them."
        raise TcjaxError(f"the tracks have no storm {word}. {remedy}")

    if len(found) == 1 and not found["storm_id"].isin(alive).any():
        life = fixes[fixes["storm_id"].isin(found["storm_id"])]
        raise TcjaxError(f"{word} has no fix at {when:%Y-%m-%dT%H}. {_span('Its fixes', life)}")
    if len(living := found[found["storm_id"].isin(alive)]) == 1:
        return living["storm_id"].iloc[0]
    listed = ", ".join(f"{s.storm_id} from {s.time:%Y-%m-%d}" for s in found.tail(6).itertuples())
    raise TcjaxError(
        f"{len(found)} storms are called {word}: {'..., ' if len(found) > 6 else ''}{listed}.\n"
        "Give `storm=` one's id, or a `time=` in its life."
    )


def _span(subject: str, fixes: pd.DataFrame) -> str:
    first, last = (f"{time:%Y-%m-%dT%H}" for time in fixes["time"].agg(["min", "max"]))
    return f"{subject} run from {first} to {last}."
