"""Find the faults that touch one fix, and drop that fix with a counted notice."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from tcjax.errors import TcjaxError
from tcjax.geo import great_circle_km

log = logging.getLogger(__name__)

UNREADABLE = "values that cannot be read"
_PLAUSIBLE = {"wind_ms": (0, 125), "pressure_hpa": (850, 1050)}
# The fastest storms in CMA's and JTWC's archives keep up about this, and in a straight line.
FASTEST_KMH = 150


def drop_faulty_fixes(fixes: pd.DataFrame) -> pd.DataFrame:
    """Return the fixes that are plausible, both alone and beside their neighbours."""
    track = ["file", "standing", "storm_id"]
    unplaced = fixes["lat"].isna() | fixes["lon"].isna()
    fixes = drop_rows(fixes, find_faults(fixes, {"no position": unplaced}, key=[*track, "time"]))
    return drop_rows(fixes, _find_leaps(fixes, fixes.groupby(track, observed=True).ngroup()))


def find_faults(rows: pd.DataFrame, more: dict[str, pd.Series], key: list[str]) -> pd.Series:
    """Return each row's first fault, or "". A sound row that repeats a `key` is a fault too."""
    checks = {
        "an impossible date": ~rows["time"].dt.year.between(1800, 2200),
        "an impossible position": (rows["lat"].abs() > 90) | (rows["lon"].abs() > 360),
        **{
            f"{name} outside {low} to {high}": (rows[name] < low) | (rows[name] > high)
            for name, (low, high) in _PLAUSIBLE.items()
        },
        **more,
    }
    faults, repeat = pd.Categorical(rows["fault"]), "a repeated time"
    faults, sound = (
        faults.add_categories([x for x in (*checks, repeat) if x not in faults.categories]),
        faults == "",
    )
    for fault, found in checks.items():
        faults[first := np.asarray(found) & sound] = fault
        sound &= ~first
    faults[np.flatnonzero(sound)[rows[key][sound].duplicated()]] = repeat
    return pd.Series(faults, rows.index)


def second_positions(rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """Return the rows that give another position for an earlier row's `key` and time."""
    places = rows.dropna(subset="time").drop_duplicates([*key, "time", "lat", "lon"])
    return places[places.duplicated([*key, "time"])]


def drop_rows(rows: pd.DataFrame, faults: pd.Series) -> pd.DataFrame:
    """Return the rows with no fault, with a notice of the others."""
    return rows[report_faults(rows, faults)]


def report_faults(
    rows: pd.DataFrame, faults: pd.Series, unsaid: pd.Series | bool = False
) -> pd.Series:
    """Return whether each row has no fault, and log each file's first row of each not `unsaid`."""
    sound = faults == ""
    said = ~(sound | unsaid)
    by_fault = rows[said].groupby(["file", faults[said]], observed=True, sort=False)
    for (file, fault), found in by_fault:
        first = found.iloc[0]
        if not sound.any():
            raise TcjaxError(
                f"{file}, line {first['line']}: no fix can be used, and this one has {fault}. "
                "Check the columns and their units."
            )
        where = f"line {first['line']}, {first['name'] or first['storm_id']}"
        count = "1 fix" if len(found) == 1 else f"{len(found)} fixes"
        log.warning(f"{Path(str(file)).name}: dropped {count} with {fault} ({where}).")
    return sound


def _find_leaps(fixes: pd.DataFrame, track: pd.Series) -> pd.Series:
    """Return a fault for each fix that the storm would have to leap to and back from."""
    here = fixes[["time", "lat", "lon"]].sort_values("time")
    before, after = (here.groupby(track).shift(step) for step in (1, -1))

    def speed_kmh(start: pd.DataFrame, end: pd.DataFrame) -> pd.Series:
        # Over less than six hours, the rounding of positions would pass for speed.
        hours = ((end["time"] - start["time"]).dt.total_seconds() / 3600).clip(lower=6)
        return great_circle_km(start["lat"], start["lon"], end["lat"], end["lon"]) / hours

    detour_kmh = np.minimum(speed_kmh(before, here), speed_kmh(here, after))
    leaps = (detour_kmh > FASTEST_KMH) & (speed_kmh(before, after) < FASTEST_KMH / 2)
    return fixes["fault"].mask(leaps, "a position far from those before and after it")
