"""Errors case by case, and then their means."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tcjax.geo import bearing_deg, great_circle_km, wrap_degrees
from tcjax.sources.land import is_land
from tcjax.types import STEP_H, TROPICAL_STORM_MS, TYPHOON_MS, Score, Track

CASE = ["storm_id", "init_time"]

SCORES: dict[Score, tuple[str, Callable[[Any], Any]]] = {
    "track_km": ("error_km", np.positive),
    "lat_mae_deg": ("lat_error_deg", np.abs),
    "lat_rmse_deg": ("lat_error_deg", np.square),
    "lon_mae_deg": ("lon_error_deg", np.abs),
    "lon_rmse_deg": ("lon_error_deg", np.square),
    "wind_mae_ms": ("wind_error_ms", np.abs),
    "pressure_mae_hpa": ("pressure_error_hpa", np.abs),
    "along_mae_km": ("along_error_km", np.abs),
    "along_bias_km": ("along_error_km", np.positive),
    "cross_mae_km": ("cross_error_km", np.abs),
    "cross_bias_km": ("cross_error_km", np.positive),
    "wind_bias_ms": ("wind_error_ms", np.positive),
    "pressure_bias_hpa": ("pressure_error_hpa", np.positive),
    "cone_coverage": ("in_cone", np.positive),
    "cone_km": ("cone_km", np.positive),
    "crps_km": ("crps_km", np.positive),
    "crps_by_lead_km": ("crps_by_lead_km", np.positive),
    "wind_land_mae_ms": ("wind_land_error_ms", np.abs),
}
"""Each is the mean of this function of this column of the errors."""

_INTENSITIES_MS = {
    "under 34 kt": 0,
    "34 to 63 kt": TROPICAL_STORM_MS,
    "64 to 95 kt": TYPHOON_MS,
    "96 kt or more": 49.3,
}


def case_errors(forecasts: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """Return each forecast row that a fix verifies, with that fix as `true_*`, and its errors.

    An error is the forecast minus the truth: along the true track it is positive ahead of the
    storm, and across it positive to the right, in both hemispheres.
    """
    truth = _verifying_fixes(fixes[fixes["storm_id"].isin(forecasts["storm_id"].unique())])
    rows = forecasts[forecasts["lead_h"] > 0].merge(truth, on=["storm_id", "valid_time"])
    ends = [rows[name].to_numpy() for name in ("true_lat", "true_lon", "lat", "lon")]
    error_km = great_circle_km(*ends)
    turn = np.radians(bearing_deg(*ends) - rows["true_heading_deg"])
    return rows.assign(
        error_km=error_km,
        along_error_km=error_km * np.cos(turn),
        cross_error_km=error_km * np.sin(turn),
        lat_error_deg=rows["lat"] - rows["true_lat"],
        lon_error_deg=wrap_degrees(rows["lon"] - rows["true_lon"]),
        wind_error_ms=rows["wind_ms"] - rows["true_wind_ms"],
        wind_land_error_ms=(rows["wind_ms"] - rows["true_wind_ms"]).where(is_land(*ends[:2])),
        pressure_error_hpa=rows["pressure_hpa"] - rows["true_pressure_hpa"],
        in_cone=np.heaviside(rows["cone_km"] - error_km, 1),
    )


def _verifying_fixes(fixes: pd.DataFrame) -> pd.DataFrame:
    """Return the fixes with the heading that the storm arrived on, if it moved, and its year.

    The year is that of its first fix, as in the split.
    """
    earlier = fixes[["storm_id", "lat", "lon"]].assign(
        time=fixes["time"] + np.timedelta64(STEP_H, "h")
    )
    fixes = fixes.merge(earlier, "left", ["storm_id", "time"], suffixes=("", "_before"))
    ends = [fixes[name].to_numpy() for name in ("lat", "lon", "lat_before", "lon_before")]
    truth = fixes[list(Track._fields)].add_prefix("true_")
    return truth.assign(
        true_heading_deg=np.where(great_circle_km(*ends) > 0, bearing_deg(*ends) + 180, np.nan),
        storm_id=fixes["storm_id"],
        valid_time=fixes["time"],
        year=fixes.groupby("storm_id")["time"].transform("min").dt.year,
    )


def with_initial_intensity(errors: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """Return the errors with `intensity`, the class of the true wind at the initial time."""
    names, bounds_ms = list(_INTENSITIES_MS), [*_INTENSITIES_MS.values(), np.inf]
    intensity = pd.cut(fixes["wind_ms"], bounds_ms, right=False, labels=names)
    starts = fixes[["storm_id"]].assign(
        init_time=fixes["time"],
        intensity=intensity.cat.add_categories("wind unknown").fillna("wind unknown"),
    )
    return errors.merge(starts, on=CASE)


def mean_scores(errors: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each model and lead time, and each value of the columns `by`."""
    keys = [errors[key] for key in ("model", *by, "lead_h")]
    sizes = error_sizes(errors, list(SCORES)).groupby(keys, observed=True)
    scores = sizes.mean().apply(lambda means: finish(means.name, means))
    scores.insert(0, "n", sizes.size())
    return scores.reset_index()


def error_sizes(errors: pd.DataFrame, scores: Sequence[Score]) -> pd.DataFrame:
    """Return, for each score, what it is the mean of."""
    return pd.DataFrame({score: SCORES[score][1](errors[SCORES[score][0]]) for score in scores})


def finish(score: str, mean: Any) -> Any:
    """Return a score, from the mean of its sizes."""
    return np.sqrt(mean) if "rmse" in score else mean
