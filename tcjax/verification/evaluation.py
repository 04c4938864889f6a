"""Models, and extrapolation beside them, scored on the cases that all of them have."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from tcjax.console import plural
from tcjax.data.cases import Cases
from tcjax.data.dataset import Dataset
from tcjax.errors import TcjaxError
from tcjax.forecasting.forecaster import Forecaster
from tcjax.forecasting.life import shipped_life
from tcjax.store.models import SHIPPED, seen_among
from tcjax.types import Score
from tcjax.verification.events import Tallies, tally_model
from tcjax.verification.homogeneous import homogeneous, on_common_cases
from tcjax.verification.intervals import LEAST_STORMS, ByStorm
from tcjax.verification.other_forecasts import match_forecasts
from tcjax.verification.own_forecasts import BASELINE, baseline_forecasts, scored_forecasts
from tcjax.verification.reconstruction import Reconstruction, reconstruct
from tcjax.verification.scores import CASE, SCORES, case_errors, mean_scores
from tcjax.verification.selection import (
    EVERY_START,
    all_starts,
    common_starts,
    joint_fixes,
    label_models,
    unseen_samples,
    while_tropical,
)

log = logging.getLogger(__name__)

_WITH_SKILL: list[Score] = ["track_km", "wind_mae_ms", "pressure_mae_hpa"]
_STAGES_NOTE = (
    "The storm is tropical or subtropical at both the initial and the verifying time, as the "
    "centres have it. `all_stages=True` scores the others too."
)
_MOST_ENSEMBLES = 250
"""Strikes and landfall are verified on about this many initial times, evenly spread."""
WITH_INTERVALS = [
    *("track_km", "along_bias_km", "cross_bias_km"),
    *("wind_mae_ms", "pressure_mae_hpa", "cone_coverage", "crps_km"),
]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Forecasts with their errors, and the scores that follow from them.

    Attributes:
        forecasts: A DataFrame of every forecast that was scored.
        errors: A DataFrame with a row for each model, case and lead time that has an outcome.
        fixes: The best tracks that they were verified against.
        split: The split that was scored.
        simulated: Whether the storms are from the simulated basin.
        runs: Each model that was given, with its samples. Of pooled runs, it has the first.
        starts: Each label and run, with all the cases of its storms that the life stage never saw.
        notes: What was left out or converted, and why.
    """

    forecasts: pd.DataFrame
    errors: pd.DataFrame
    fixes: pd.DataFrame
    split: str
    simulated: bool
    runs: Mapping[str, tuple[Forecaster, Cases]]
    starts: Sequence[tuple[str, Forecaster, Cases]]
    notes: Sequence[str]

    @classmethod
    def of(
        cls,
        models: Sequence[Forecaster],
        datasets: Sequence[Dataset],
        split: str = "test",
        labels: Sequence[str] | None = None,
        others: pd.DataFrame | None = None,
        techniques: Sequence[str] = (),
    ) -> Self:
        """Forecast and score, as `tcjax.evaluate` explains. Models of one label are pooled."""
        if len({dataset.simulated for dataset in datasets}) > 1:
            raise TcjaxError("some datasets are simulated and some real. Score each kind alone.")
        notes: list[str] = []

        def note(text: str) -> None:
            if text not in notes:
                log.info(text)
                notes.append(text)

        fixes = joint_fixes(datasets)
        models = [model for model in models if model.folder != SHIPPED / BASELINE]
        if BASELINE in (labels := labels or label_models(models)):
            raise TcjaxError(f"a run's folder is called {BASELINE}, as the baseline is. Rename it.")
        tables, runs, starts = [], dict[str, tuple[Forecaster, Cases]](), []
        known_to_life = seen_among(fixes, shipped_life().seen)
        for model, label in zip(models, labels, strict=True):
            pooled = labels.count(label) > 1
            for samples in unseen_samples(label, model, datasets, split, note, pooled):
                tables.append(
                    scored_forecasts(model, samples, None, known_to_life).assign(model=label)
                )
                runs.setdefault(label, (model, samples))
                starts.append(
                    (
                        label,
                        model,
                        all_starts(samples.of_storms(set(samples.storm_ids) - known_to_life)),
                    )
                )

        given_count = len(tables)
        tables += baseline_forecasts(tables, datasets, split, others, note)
        if len(tables) == given_count:
            raise TcjaxError("`forecasts=` start at no time of the `tracks=`. Give their storms'.")
        forecasts = pd.concat(tables).drop_duplicates(["model", *CASE, "lead_h"])
        forecasts = while_tropical(forecasts, fixes, "init_time")
        if forecasts.empty:
            raise TcjaxError("no storm is tropical at an initial time. Give `all_stages=True`.")
        if "tropical" in fixes:
            staged = fixes["tropical"].notna().any()
            note(_STAGES_NOTE if staged else "The tracks give no stages, so every stage is scored.")
        given = forecasts["model"].isin(list(runs) or [BASELINE])
        offered = len(forecasts.loc[given, CASE].drop_duplicates())
        forecasts = on_common_cases(forecasts)
        if others is not None:
            theirs = match_forecasts(others, forecasts, fixes, techniques, note)
            if split == EVERY_START and not runs:
                offered = len(theirs[CASE].drop_duplicates())
                forecasts = forecasts[forecasts["lead_h"].isin([0, *theirs["lead_h"].unique()])]
            is_baseline = forecasts["model"] == BASELINE
            in_order = [forecasts[~is_baseline], theirs, forecasts[is_baseline]]
            forecasts = on_common_cases(pd.concat(in_order))
        errors = homogeneous(while_tropical(case_errors(forecasts, fixes), fixes, "valid_time"))
        if errors["error_km"].isna().all():
            raise TcjaxError(
                "no storm lasts to the models' lead times. Give another dataset or `split=`."
            )
        simulated = datasets[0].simulated
        scored = set(forecasts["storm_id"].unique())
        if runs and (known := known_to_life & scored):
            note(
                f"The life stage was trained on {len(known):,} of these {len(scored):,} storms. "
                "Its chances, and any wind or pressure that it fills in, are compared on the rest."
            )
        evaluation = cls(forecasts, errors, fixes, split, simulated, runs, starts, notes)
        if lost := offered - evaluation.case_count:
            note(f"Left out {lost:,} of {offered:,} cases, which not every model has.")
        return evaluation

    @property
    def models(self) -> list[str]:
        """The models' labels, in the order given, with the baseline last."""
        return list(self.forecasts["model"].cat.categories)

    @property
    def data(self) -> str:
        """The mark that every table of scores carries: "real" or "simulated"."""
        return "simulated" if self.simulated else "real"

    @cached_property
    def case_count(self) -> int:
        """The number of cases that all the models have."""
        return len(self.forecasts[CASE].drop_duplicates())

    @cached_property
    def title(self) -> str:
        """A few words on what was scored."""
        kind = "SIMULATED storm" if self.simulated else "storm"
        storms = plural(self.forecasts["storm_id"].nunique(), kind)
        parts = {"all": "all unseen cases", EVERY_START: "from every initial time"}
        part = parts.get(self.split, f"{self.split} split")
        return f"{plural(self.case_count, 'forecast')} of {storms}, {part}"

    @cached_property
    def main_lead_h(self) -> int:
        """The lead time nearest to 24 h, of those at which most models have a position."""
        models_at = self.means.groupby("lead_h")["track_km"].count()
        return min(models_at.index[models_at == models_at.max()], key=lambda lead: abs(lead - 24))

    @cached_property
    def means(self) -> pd.DataFrame:
        """Every score, for each model and lead time."""
        return mean_scores(self.errors)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows and columns of `scores.csv`: the means, with the bounds of their intervals."""
        keys = ["model", "lead_h"]
        bounds = self.intervals.pivot(index=keys, columns="score", values=["low", "high"])
        names = {(end, x): f"{x}_{end}" for x in WITH_INTERVALS for end in ("low", "high")}
        bounds = bounds.reindex(columns=list(names)).set_axis(list(names.values()), axis=1)
        return self.means.join(bounds, on=keys).assign(data=self.data)

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """The rows and columns of `scores_by_year.csv`."""
        return mean_scores(self.errors, by=["year"]).assign(data=self.data)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """A row for each model, lead time and score, with its 95% interval."""
        return self._by_storm.scores(LEAST_STORMS)

    @cached_property
    def skill(self) -> pd.DataFrame:
        """The rows and columns of `skill.csv`.

        Every model is set against extrapolation, and against all that follow it.
        Each CRPS is set against that of the same model with a spread by lead time alone.
        """
        rivals: dict[tuple[str, Score], list[tuple[str, Score]]] = {}
        *models, baseline = self.models
        for i, model in enumerate(self.models):
            rivals[model, "crps_km"] = [(model, "crps_by_lead_km")]
            if model != baseline:
                others = [baseline, *models[i + 1 :]]
                for score in _WITH_SKILL:
                    rivals[model, score] = [(other, score) for other in others]
        return self._by_storm.compare(rivals).assign(data=self.data)

    @cached_property
    def against_best_rival(self) -> pd.DataFrame:
        """Rows as in `skill`, of each track at the main lead time against the best other one."""
        errors_km = self.means.query(f"lead_h == {self.main_lead_h}").set_index("model")["track_km"]
        ranked = list(errors_km.dropna().sort_values().index)
        rivals: dict[tuple[str, Score], list[tuple[str, Score]]] = {
            (model, "track_km"): [(next(x for x in ranked if x != model), "track_km")]
            for model in (ranked if len(ranked) > 1 else [])
        }
        return self._by_storm.compare(rivals).query(f"lead_h == {self.main_lead_h}")

    @cached_property
    def events(self) -> pd.DataFrame:
        """The rows and columns of `events.csv`: the Brier skill of each model's chances."""
        return self._tallies.scores().assign(data=self.data)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """The rows and columns of `reliability.csv`: how often each tenth of chance came true."""
        return self._tallies.reliability().assign(data=self.data)

    def reconstructions(self) -> dict[str, list[Reconstruction]]:
        """Return, for each model that has them, its reconstructed fields beside the true ones."""
        storms = self.forecasts["storm_id"].unique()
        found = {
            label: reconstruct(model, samples.of_storms(storms))
            for label, (model, samples) in self.runs.items()
            if model.record.needs.target_frames
        }
        return {label: groups for label, groups in found.items() if groups}

    @cached_property
    def _tallies(self) -> Tallies:
        tallies = Tallies()
        shared = common_starts(self.starts, set(self.forecasts["storm_id"]))
        for label, model, starts in shared:
            count = sum(len(own) for name, _, own in shared if name == label)
            every = math.ceil(count / _MOST_ENSEMBLES)
            tally_model(tallies, label, model, starts, shipped_life(), every)
        return tallies

    @cached_property
    def _by_storm(self) -> ByStorm:
        return ByStorm(self.errors, [score for score in SCORES if not score.endswith("_deg")])
