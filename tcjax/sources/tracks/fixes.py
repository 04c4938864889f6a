"""Define the form in which every reader gives its fixes, and that in which users get them."""

from collections.abc import Sequence
from enum import IntEnum

import pandas as pd
import xarray as xr

from tcjax.errors import TcjaxError

TRACK_COLUMNS = ["storm_id", "name", "time", "lat", "lon", "wind_ms", "pressure_hpa"]
VARIABLES = [*TRACK_COLUMNS, "agency", "wind_period_min"]
SIMULATED_AGENCY = "simulated"
UNKNOWN_AGENCY = "unknown"
NO_NAME = {"", "INVEST", "NONAME", "NOT_NAMED", "UNNAMED"}
IS_TROPICAL = dict.fromkeys(["TD", "TS", "TY", "ST", "TC", "HU", "SD", "SS"], 1.0) | dict.fromkeys(
    ["EX", "ET", "PT", "LO", "DB", "WV", "MD", "DS"], 0.0
)
"""By ATCF's and HURDAT2's code for a stage, it is 1 for a tropical or subtropical cyclone."""
MISSING_CODES = {0, -1, -9, -99, -999, -9999, 9999}
MISSING_PREDICTOR_CODES = {-999, -9999, 9999}
# These stand beside the predictors, in the tracks or in a dataset's table of fixes.
_RESERVED = {*VARIABLES, "back_dated", "tropical", "fix", "frame", "area_frame"}


class Standing(IntEnum):
    """A standing says how far a track has been reviewed. The lowest is the best."""

    FINAL = 0
    WORKING = 1
    REAL_TIME = 2
    INVEST = 3


# A reader's table has `line`, TRACK_COLUMNS and `agency`, and these where it knows better. Within a
# `series` (by default the file), two ids are two storms. A `fault` is a reason to drop the fix.
DEFAULTS: dict[str, float | str] = {
    "wind_period_min": float("nan"),
    "standing": Standing.FINAL,
    "series": "",
    "fault": "",
}


def predictor_names(predictors: Sequence[str]) -> tuple[str, ...]:
    """Return each name once, and stop at one that a predictor cannot have."""
    names = tuple(dict.fromkeys([predictors] if isinstance(predictors, str) else predictors))
    for name in names:
        is_identifier = isinstance(name, str) and name.isidentifier()
        if not is_identifier or name in _RESERVED:
            reason = "tcjax uses that name" if is_identifier else "that is no Python identifier"
            raise TcjaxError(
                f"a predictor cannot be called {name!r}, as {reason}. "
                "Choose a name such as shear, and give its heading with `columns=`."
            )
    return names


def predictor_column(name: str) -> str:
    """Return a predictor's column in a reader's table, which no other column's name can equal."""
    return f"<predictor {name}>"


def as_tracks(
    fixes: pd.DataFrame, origin: str, predictors: Sequence[str] = (), stages: bool = False
) -> xr.Dataset:
    """Return a table of valid fixes, with the `predictors` columns, as `read_tracks` would."""
    fixes = fixes.reset_index(drop=True)
    keys = fixes[["storm_id", "time"]].assign(
        born=fixes.groupby("storm_id")["time"].transform("min")
    )
    fixes = fixes.assign(
        time=fixes["time"].astype("datetime64[s]"), lon=(fixes["lon"] % 360).round(6)
    ).loc[keys.sort_values(["born", "storm_id", "time"]).index]
    variables = {name: ("fix", fixes[name].to_numpy()) for name in VARIABLES}
    variables |= {
        name: ("fix", fixes[name].to_numpy(float)) for name in predictor_names(predictors)
    }
    if stages:
        variables["tropical"] = ("fix", fixes["tropical"].to_numpy(float))
    if "back_dated" in fixes and (back_dated := fixes["back_dated"].eq(True)).any():
        variables["back_dated"] = ("fix", back_dated.to_numpy())
    return xr.Dataset(variables, attrs={"origin": origin})
