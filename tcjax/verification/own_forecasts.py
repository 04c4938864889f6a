"""The forecasts that tcjax makes to be scored: a model's at its own leads, and the baseline's."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from tcjax.data.cases import Cases, Past
from tcjax.data.dataset import Dataset
from tcjax.data.life import Origin
from tcjax.forecasting.forecaster import Forecaster, load
from tcjax.forecasting.leads import BY_LEAD
from tcjax.forecasting.life import shipped_life
from tcjax.forecasting.result import as_table
from tcjax.models import Extrapolation
from tcjax.store.models import SHIPPED
from tcjax.verification.selection import (
    EVERY_START,
    unseen_samples,
)

BASELINE = Extrapolation.name

_USUAL_LEADS_H = *range(6, 73, 6), *range(84, 169, 12)


def baseline_forecasts(
    models: list[pd.DataFrame],
    datasets: Sequence[Dataset],
    split: str,
    others: pd.DataFrame | None,
    note: Callable[[str], None],
) -> list[pd.DataFrame]:
    """Return extrapolation at the lead times of the models' forecasts, or else of the others'.

    Beside models it forecasts all of their storms, and is later cut down to their cases.
    """
    baseline, of_others = load(SHIPPED / BASELINE), others if split == EVERY_START else None
    leads_h = {lead_h for table in models for lead_h in table["lead_h"].unique()} - {0}
    if of_others is not None and not models:
        leads_h = set(_USUAL_LEADS_H).intersection(of_others["lead_h"].unique())
    if leads_h:
        to_those_leads = Forecaster.untrained(Extrapolation(leads_h=tuple(leads_h)))
        baseline = to_those_leads.with_weights(baseline.weights)
    storms = {storm_id for table in models for storm_id in table["storm_id"].unique()}
    part, tables = "all" if models and split != EVERY_START else split, []
    for cases in unseen_samples(BASELINE, baseline, datasets, part, note):
        if of_others is not None:
            cases = cases[cases.initial_fixes["time"].isin(of_others["init_time"]).to_numpy()]
        if len(cases := cases.of_storms(storms) if storms else cases):
            tables.append(scored_forecasts(baseline, cases))
    return tables


def scored_forecasts(
    model: Forecaster,
    samples: Cases,
    past: Past | None = None,
    known_to_life: Collection[str] | None = None,
) -> pd.DataFrame:
    """Return forecasts at all of a model's lead times, with their CRPS.

    That is of the model's spread, and of one by lead time alone. Given the storms that are
    `known_to_life`, the forecasts of all others go through the life stage.
    """
    model.report_wind_conversion(samples)
    past = past or samples.past(frames=False)
    forecast, spread = model.forecast_cases(samples, past), model.spread
    scores = dict.fromkeys(["crps_km", "crps_by_lead_km"], forecast["lat"] * np.nan)
    if spread and spread.covers(forecast):
        course = spread.course(samples, past, forecast)
        for name, by_case in zip(list(scores), (True, False), strict=True):
            crps_km = spread.crps_km(course, samples, by_case)
            scores[name] = xr.DataArray(crps_km, {"lead_h": course.leads_h}, BY_LEAD)
    if known_to_life is not None:
        filled = (
            shipped_life()
            .fill(forecast, Origin.of(samples, past))
            .drop_vars("rapid_intensification")
        )
        is_known = xr.DataArray(
            samples.initial_fixes["storm_id"].isin(known_to_life).to_numpy(), dims="case"
        )
        forecast = filled.where(~is_known, forecast.assign(survival=np.nan))
    return as_table(forecast.assign(scores), tuple(scores))
