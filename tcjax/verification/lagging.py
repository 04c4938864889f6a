"""A late model as a forecaster had it: its earlier run, read at each later cycle's lead times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tcjax.errors import TcjaxError
from tcjax.geo import wrap_degrees
from tcjax.sources.techniques import LAGGED, is_late
from tcjax.types import STEP_H, Track

ALL_LATE = "late"

_AGES_H = 6, 12
_LONGEST_GAP_H = 24
_RUN = ["model", "storm_id", "init_time", "track"]


def lagged_names(forecasts: pd.DataFrame, lag: Sequence[str]) -> dict[str, str]:
    """Return the new name of each technique to lag, where ALL_LATE stands for every late model."""
    offered = list(forecasts["model"].unique())
    if absent := [name for name in lag if name not in (*offered, ALL_LATE)]:
        raise TcjaxError(
            f"`forecasts=` has no technique called {absent[0]}. Give `lag=` {ALL_LATE}, or "
            f"some of: {', '.join(offered)}."
        )
    late = [name for name in offered if ALL_LATE in lag and is_late(name)]
    return {name: name + LAGGED for name in offered if name in (*lag, *late)}


def with_lag(forecasts: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """Return the forecasts with those techniques' newest runs of 6 or 12 h before, renamed."""
    to_lag = forecasts["model"].isin(names)
    if not to_lag.any():
        return forecasts
    runs = _every_6_h(forecasts[to_lag].reindex(columns=forecasts.columns.union(["track"])))
    aged = []
    for age_h in _AGES_H:
        later = runs[runs["lead_h"] >= age_h].assign(age_h=age_h)
        later["init_time"] += pd.Timedelta(hours=age_h)
        aged.append(later.assign(lead_h=later["lead_h"] - age_h))
    rows = pd.concat(aged, ignore_index=True)
    # Without an id, a run cannot be told from another storm's of the cycle before.
    newest_h = rows.groupby(_RUN, dropna=False)["age_h"].transform("min")
    rows = rows[rows["age_h"] == newest_h.where(rows["storm_id"] != "", _AGES_H[0])]
    rows = rows.assign(model=rows["model"].map(names))[forecasts.columns]
    return pd.concat([forecasts[~to_lag], rows], ignore_index=True)


def _every_6_h(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the runs at every 6 h, in straight lines between lead times up to a day apart."""
    runs = runs.sort_values([*_RUN, "lead_h"], ignore_index=True)
    values = [name for name in (*Track._fields, "cone_km") if name in runs]
    after = runs.groupby(_RUN, dropna=False)[["lead_h", *values]].shift(-1)
    gap_h = (after["lead_h"] - runs["lead_h"]).where(lambda hours: hours <= _LONGEST_GAP_H)
    change = after[values] - runs[values]
    change["lon"] = wrap_degrees(change["lon"])

    parts = [runs[runs["lead_h"] % STEP_H == 0]]
    for step in range(1, _LONGEST_GAP_H // STEP_H + 1):
        since_h = STEP_H * step - runs["lead_h"] % STEP_H
        between = runs.assign(lead_h=runs["lead_h"] + since_h)
        between[values] += change.mul(since_h / gap_h, axis=0)
        parts.append(between[since_h < gap_h])
    rows = pd.concat(parts, ignore_index=True)
    valid_time = rows["init_time"] + rows["lead_h"].to_numpy().astype(np.dtype("timedelta64[h]"))
    return rows.assign(lon=rows["lon"] % 360, valid_time=valid_time)
