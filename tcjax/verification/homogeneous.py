"""Homogeneous samples: forecasts are compared only on the cases that all of them have."""

from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcjax.errors import TcjaxError
from tcjax.verification.scores import CASE


def on_common_cases(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Return the forecasts of the cases that every model has."""
    by_model = forecasts.groupby("model", observed=True)[CASE]
    common = reduce(pd.merge, (cases.drop_duplicates() for _, cases in by_model))
    if common.empty:
        raise TcjaxError(
            "the models have no case in common. Give them one split; folds are pooled only if "
            "all their other settings are the same."
        )
    # As a category, the models keep the order that they were given in.
    model = pd.Categorical(forecasts["model"], list(forecasts["model"].unique()))
    return forecasts.assign(model=model).merge(common)


def homogeneous(errors: pd.DataFrame) -> pd.DataFrame:
    """Return, at each lead time, the cases that every model with that lead time has.

    Wind and pressure are narrowed further, to the cases where all that forecast them have a value.
    """
    outcome = errors.groupby([*CASE, "lead_h"], sort=False).ngroup().to_numpy()

    def all_have(column: str) -> NDArray:
        has = errors[column].notna()
        models = errors.loc[has, ["lead_h", "model"]].drop_duplicates()["lead_h"].value_counts()
        return (
            np.bincount(outcome, has)[outcome]
            == models.reindex(errors["lead_h"], fill_value=0).to_numpy()
        )

    intensity = {
        column: errors[column].where(all_have(column))
        for column in ("wind_error_ms", "pressure_error_hpa")
    }
    has_wind = intensity["wind_error_ms"].notna()
    intensity["wind_land_error_ms"] = errors["wind_land_error_ms"].where(has_wind)
    return errors.assign(**intensity)[all_have("valid_time") & all_have("error_km")]
