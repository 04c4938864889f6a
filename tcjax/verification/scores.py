"""Errors case by case, and then their means."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from tcjax.geo import great_circle_km, wrap_degrees
from tcjax.types import Track

CASE = ["storm_id", "init_time"]

Score = Literal[
    "track_km",
    "lat_mae_deg",
    "lat_rmse_deg",
    "lon_mae_deg",
    "lon_rmse_deg",
    "wind_mae_ms",
    "pressure_mae_hpa",
]


def case_errors(forecasts: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """Each forecast row that a fix verifies, with that fix as `true_*`, its errors and its year.

    The year is that of the storm's first fix, as in the split.
    """
    truth = fixes[list(Track._fields)].add_prefix("true_")
    first_time = fixes.groupby("storm_id")["time"].transform("min")
    truth = truth.assign(
        storm_id=fixes["storm_id"], valid_time=fixes["time"], year=first_time.dt.year
    )
    rows = forecasts[forecasts["lead_h"] > 0].merge(truth, on=["storm_id", "valid_time"])
    return rows.assign(
        error_km=great_circle_km(rows["lat"], rows["lon"], rows["true_lat"], rows["true_lon"]),
        lat_error_deg=rows["lat"] - rows["true_lat"],
        lon_error_deg=wrap_degrees(rows["lon"] - rows["true_lon"]),
        wind_error_ms=rows["wind_ms"] - rows["true_wind_ms"],
        pressure_error_hpa=rows["pressure_hpa"] - rows["true_pressure_hpa"],
    )


def mean_scores(errors: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each model and lead, and each value of the columns `by`."""
    keys = [errors[key] for key in ("model", *by, "lead_h")]
    sizes = error_sizes(errors).groupby(keys, observed=True)
    scores = sizes.mean().apply(lambda means: finish(means.name, means))
    scores.insert(0, "n", sizes.size())
    return scores.reset_index()


def error_sizes(errors: pd.DataFrame) -> pd.DataFrame:
    """For each `Score`, what it is the mean of."""
    return pd.DataFrame(
        {
            "track_km": errors["error_km"],
            "lat_mae_deg": errors["lat_error_deg"].abs(),
            "lat_rmse_deg": errors["lat_error_deg"] ** 2,
            "lon_mae_deg": errors["lon_error_deg"].abs(),
            "lon_rmse_deg": errors["lon_error_deg"] ** 2,
            "wind_mae_ms": _where_all_have(errors, "wind_error_ms").abs(),
            "pressure_mae_hpa": _where_all_have(errors, "pressure_error_hpa").abs(),
        }
    )


def finish(score: str, mean: Any) -> Any:
    """A score, from the mean of its sizes."""
    return np.sqrt(mean) if "rmse" in score else mean


def _where_all_have(errors: pd.DataFrame, column: str) -> pd.Series:
    """A column, kept only for the cases that every model which forecasts it at that lead has."""
    has = errors[column].notna()
    forecasts_it = has.groupby([errors["model"], errors["lead_h"]], observed=True).transform("any")
    lacking = (forecasts_it & ~has).groupby([errors[key] for key in [*CASE, "lead_h"]])
    return errors[column].mask(lacking.transform("any"))
