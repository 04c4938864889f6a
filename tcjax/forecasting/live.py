"""A request to a forecast: which cases each model can forecast, and which model gets each."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tcjax.config import Simulation
from tcjax.console import plural
from tcjax.data.cases import Cases
from tcjax.data.eligibility import Obstacle, find_obstacles
from tcjax.data.life import Origin
from tcjax.data.prepare import Tracks, dataset_of_fixes, read_sources
from tcjax.errors import TcjaxError
from tcjax.forecasting.continuation import continued, is_whole
from tcjax.forecasting.ending import ended
from tcjax.forecasting.leads import BY_LEAD, with_valid_times
from tcjax.forecasting.life import shipped_life
from tcjax.forecasting.members import LEAST_MEMBERS, with_members
from tcjax.forecasting.request import Request, describe_storm, read_time, select_storms
from tcjax.forecasting.typos import find_typos
from tcjax.geo import describe_position
from tcjax.sources.fields import Fields
from tcjax.store.records import Region
from tcjax.types import STEP_H

if TYPE_CHECKING:
    from tcjax.forecasting.forecaster import Forecaster

log = logging.getLogger(__name__)

_MOST_NOTICES = 3
_MOST_AGE_H = 12
"""Where tcjax chooses the model, the initial time may be this far behind a storm's last fix."""
_MOST_MEMBER_TRACKS = 2_000_000
_MOST_DIAGNOSED_CASES = 2000
_REASONS = {
    Obstacle.TYPO: "{typo}. Correct the mistyped fix or, if it is right, give `trust_fixes=True`",
    Obstacle.REGION: "at {place} it is outside the region of the model, {region}. "
    'Use `model="cliper-global"`',
    Obstacle.HINDSIGHT: "that fix was first given at a later cycle. Start from a cycle's own time",
    Obstacle.HISTORY: "it needs a fix every 6 h for the {history_h} h before. Give more fixes",
    Obstacle.NO_FRAME: "the fields lack one of its last {frames} times. Give fields for those",
    Obstacle.OFF_GRID: "the fields do not reach far enough around it. Give a wider area",
    Obstacle.GAPS: "the fields have gaps around it. Give fields that are whole there",
}


type Regions = Mapping["Forecaster", Region | None]
"""It has models, best first, each with the region that it may forecast in."""


class Candidates(NamedTuple):
    """A model's case for each initial fix that a request allows, which are the same for all models.

    Each of `fixes` has its `obstacle`, or None, and its `typo`, or "".
    """

    model: "Forecaster"
    region: Region | None
    cases: Cases
    fixes: pd.DataFrame

    def explain(self, row: int) -> str:
        """Return a sentence on why the model cannot forecast one of the cases."""
        fix, needs = self.fixes.iloc[row], self.cases.needs
        reason = _REASONS[fix["obstacle"]].format(
            typo=fix["typo"],
            place=describe_position(fix["lat"], fix["lon"]),
            region=self.region,
            history_h=STEP_H * (needs.required_fixes - 1),
            frames=needs.frames,
        )
        storm, name = describe_storm(fix["storm_id"], fix["name"]), self.model.record.name
        return f"{name} cannot forecast {storm} from {fix['time']:%Y-%m-%dT%H}: {reason}."


def forecast_request(
    models: Regions,
    shipped: Regions,
    tracks: Tracks,
    fields: Fields | None,
    request: Request,
) -> xr.Dataset:
    """Forecast each case with the first of the models that can, within that model's region.

    The first model needs the most inputs, and the last the fewest. Where a model's leads are short,
    the first of the `shipped` that needs no fields continues it.
    """
    first, last = next(iter(models)), next(reversed(list(models)))
    tracks, opened = read_sources(tracks, fields, first.record.needs, Simulation())
    time = read_time(request.time)
    fixes = select_storms(tracks, request.storm, time)
    candidates = []
    for model, region in models.items():
        try:
            candidates.append(_find_candidates(model, region, fixes, opened, request))
        except TcjaxError as error:
            if model is last:
                raise
            log.warning(f"Not using {model.record.name}: {str(error).splitlines()[0]}")

    chosen = _choose(candidates, time is None, _MOST_AGE_H if len(models) > 1 else np.inf)
    forecasts = []
    for i, (model, _, cases, _) in enumerate(candidates):
        if (chosen == i).any():
            if len(models) > 1:
                name = model.record.name
                log.info(f"Forecasting with {name}, the best shipped model that the inputs allow.")
            forecasts.append(_forecast(model, shipped, cases[chosen == i], fixes, request))
    forecast = _join(forecasts, chosen[chosen >= 0])
    if request.diagnostics and set(forecast.dims) <= {"case", "lead_h", "member"}:
        name = forecast["model"].values[0]
        raise TcjaxError(f"{name} reconstructs no fields. Leave `diagnostics=True` out.")
    return forecast


def _find_candidates(
    model: "Forecaster",
    region: Region | None,
    fixes: pd.DataFrame,
    fields: xr.Dataset | None,
    request: Request,
) -> Candidates:
    needs, time = model.record.needs, read_time(request.time)
    if isinstance(time, pd.Timestamp):
        earliest = time - pd.Timedelta(hours=STEP_H * (needs.past_fixes - 1))
        fixes = fixes[fixes["time"].between(earliest, time)]
    cases = Cases.at_every_fix(dataset_of_fixes(fixes, fields, needs), needs)
    model.check_realism(cases.dataset.simulated)
    if isinstance(time, pd.Timestamp):
        cases = cases[(fixes["time"] == time).to_numpy()]

    initial = cases.initial_fixes.assign(typo="" if request.trust_fixes else find_typos(cases))
    further = {
        Obstacle.TYPO: initial["typo"] != "",
        Obstacle.REGION: ~region.contains(initial) if region else False,
    }
    obstacles = find_obstacles(cases, needs.required_fixes, further)
    return Candidates(model, region, cases, initial.assign(obstacle=obstacles))


def _choose(candidates: Sequence[Candidates], newest: bool, most_age_h: float) -> np.ndarray:
    """Return the number of each case's model, or -1, and report the cases that none can forecast.

    With `newest`, a storm has one case: the newest that any model can forecast, up to `most_age_h`
    before its last fix. So old fields never cost a storm its newest fixes.
    """
    able = np.array([each.fixes["obstacle"].isna() for each in candidates])
    fallback, chosen = candidates[-1], np.asarray(able.any(0))
    fixes = fallback.fixes
    if newest:
        last = fixes[["storm_id"]].merge(fixes.drop_duplicates("storm_id", keep="last"), "left")
        # An older case is no answer to a mistyped fix, or to a storm that has left the region.
        chosen &= ~last["obstacle"].isin([Obstacle.TYPO, Obstacle.REGION]).to_numpy()
        chosen &= ((last["time"] - fixes["time"]).dt.total_seconds() <= 3600 * most_age_h).values
        chosen &= ~fixes["storm_id"].where(chosen).duplicated(keep="last").to_numpy()

    served = fixes["storm_id"].isin(fixes["storm_id"][chosen])
    refused = fixes[~served].drop_duplicates("storm_id", keep="last").index
    if not chosen.any():
        raise TcjaxError(fallback.explain(refused[-1]))
    _report(fallback, refused)
    for _, skipped in () if newest else fixes[served & ~chosen].groupby("obstacle", sort=False):
        count = plural(len(skipped), "initial time")
        log.warning(f"Skipped {count}, of this kind: {fallback.explain(skipped.index[0])}")
    for each, can in zip(candidates[:-1], able, strict=False):
        if each.cases.needs.fields:
            _report(each, fixes[chosen & ~can].drop_duplicates("storm_id", keep="last").index)
    return np.where(chosen, able.argmax(0), -1)


def _report(candidates: Candidates, rows: pd.Index) -> None:
    for row in rows[:_MOST_NOTICES]:
        log.warning(candidates.explain(row))
    if len(rows) > _MOST_NOTICES:
        log.warning(f"Nor can it forecast {len(rows) - _MOST_NOTICES:,} more storms.")


def _forecast(
    model: "Forecaster", shipped: Regions, cases: Cases, fixes: pd.DataFrame, request: Request
) -> xr.Dataset:
    """Return one model's forecast, with a notice of whatever qualifies it."""
    name, members = model.record.name, request.members
    if members and not model.spread:
        raise TcjaxError(f"{name} has no cone, so no members. Train it with validation storms.")
    if members < 0 or (members and max(members, LEAST_MEMBERS) * len(cases) > _MOST_MEMBER_TRACKS):
        raise TcjaxError(
            f"{members:,} members of {len(cases):,} forecasts are not between 0 and "
            f"{_MOST_MEMBER_TRACKS:,} tracks, at {LEAST_MEMBERS} a forecast or more. "
            "Ask for fewer members, storms or times."
        )
    if request.diagnostics and len(cases) > _MOST_DIAGNOSED_CASES:
        raise TcjaxError(
            f"`diagnostics=True` takes up to {_MOST_DIAGNOSED_CASES:,} forecasts, not "
            f"{len(cases):,}. Ask for fewer storms or times."
        )
    model.report_wind_conversion(cases)
    past = cases.past(frames=False)
    forecast = _to_120_h(model.forecast_cases(cases, past, request.diagnostics), cases, shipped)
    origin, life = Origin.of(cases, past), shipped_life()
    forecast = life.fill(forecast, origin)
    if members:
        forecast = with_members(forecast, origin, life, members)
    forecast = ended(forecast, request.all_leads)
    initial = cases.initial_fixes
    seen = initial["storm_id"].isin(model.stored.storms_seen(fixes, ("train",)))
    if seen.any():
        storms = initial[seen].drop_duplicates("storm_id")
        log.warning(
            f"{name} was trained on these storms, so it will seem better on them than it is: "
            f"{', '.join(map(describe_storm, storms['storm_id'], storms['name']))}."
        )
    return forecast.assign_coords(trained_on=("case", seen.to_numpy()))


def _to_120_h(forecast: xr.Dataset, cases: Cases, shipped: Regions) -> xr.Dataset:
    """Return it as it is, or continued on the best track-only model for each case."""
    if is_whole(forecast):
        own = forecast["model"].to_numpy()[:, None].repeat(forecast.sizes["lead_h"], 1)
        return forecast.assign_coords(position_by=(BY_LEAD, own))
    fixes = cases.initial_fixes
    inside = {m: x.contains(fixes) for m, x in shipped.items() if x and not m.record.needs.fields}
    chosen = np.argmax(list(inside.values()), axis=0)
    parts = [
        continued(forecast.isel(case=chosen == i), cases[chosen == i], model)
        for i, model in enumerate(inside)
        if i in chosen
    ]
    return _join(parts, chosen)


def _join(forecasts: list[xr.Dataset], model_numbers: np.ndarray) -> xr.Dataset:
    """Return several models' forecasts as one, with the cases in the order of the tracks."""
    if len(forecasts) == 1:
        return forecasts[0]
    joined = xr.concat(
        forecasts, "case", join="outer", coords="different", compat="equals", data_vars="all"
    )
    return with_valid_times(joined.isel(case=model_numbers.argsort(kind="stable").argsort()))
