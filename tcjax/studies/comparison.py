"""This module compares a study's variants in one table."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tcjax.config import Study
from tcjax.data.dataset import Dataset
from tcjax.errors import TcjaxError
from tcjax.files import writing_whole
from tcjax.forecasting.forecaster import load
from tcjax.studies.planning import Job
from tcjax.tables import (
    SCORE_TITLES,
    TEXT_FORMATS,
    number_style,
    summarise,
    write_csv,
    write_text_tables,
)
from tcjax.types import Score
from tcjax.verification.evaluation import Evaluation
from tcjax.verification.intervals import ByStorm
from tcjax.verification.own_forecasts import BASELINE
from tcjax.verification.scores import mean_scores

_KEYS = ["variant", "year", "score", "lead_h"]
_PAIRED = ["baseline", "difference", "difference_low", "difference_high", "p_value"]


@dataclass(frozen=True, repr=False)
class Comparison:
    """This is a study's result. Its `table` is a DataFrame with the columns of its CSV."""

    title: str
    table: pd.DataFrame

    def __repr__(self) -> str:
        shown = self.table[[*_KEYS, "value", "low", "high", "difference", "p_value", "seed_std"]]
        rows = shown.to_string(index=False, float_format="{:.2f}".format, na_rep="")
        return f"<tcjax study: {self.title}>\n{rows}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table, whole or not at all.

        Args:
            path: The file. Its suffix chooses CSV (.csv), Markdown (.md) or LaTeX (.tex).
        """
        if (kind := Path(path).suffix.lower()[1:]) not in ("csv", *TEXT_FORMATS):
            raise TcjaxError(f"{path} names no format. End it with one of: .csv, .md, .tex.")
        with writing_whole(Path(path)) as draft:
            if kind == "csv":
                write_csv(self.table, draft)
            else:
                write_text_tables(self._text_tables(), draft, kind, self.title)

    def _text_tables(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield, for each score and year, the variants' means and then their paired differences."""
        as_scores = {"difference": "value", "difference_low": "low", "difference_high": "high"}
        for (score, year), rows in self.table.groupby(["score", "year"], sort=False):
            title, style = SCORE_TITLES[str(score)], number_style(str(score))
            if year != "all":
                title += f", storms of {year} alone"
            spread = " (± the standard deviation between seeds)"
            caption = title + spread if rows["seed_std"].notna().any() else title
            yield from summarise(caption, rows.drop(columns="p_value"), ["variant"], style)
            paired = rows[["variant", "lead_h", "n", *_PAIRED]].rename(columns=as_scores)
            by = ["variant", "baseline"]
            yield from summarise(f"{title}, as paired differences", paired, by, style)


def compare(study: Study, jobs: list[Job], runs: Path, dataset: Dataset, split: str) -> Comparison:
    """Return each variant's scores on the common cases, pooled over seeds and folds.

    The `jobs` of `study` are finished in the folder `runs`, and are scored on `split` of `dataset`.
    """
    # Two variants may be one recipe, so forecasts go by recipe: the first of its folds' names.
    recipes: dict[tuple[str, int], str] = {}
    labels = {job.name: recipes.setdefault((job.variant, job.seed), job.name) for job in jobs}
    models = [load(runs / name) for name in labels]
    evaluation = Evaluation.of(models, [dataset], split, list(labels.values()))

    names = [*((*key, label) for key, label in recipes.items()), (BASELINE, 0, BASELINE)]
    variants = pd.DataFrame(names, columns=["variant", "seed", "model"])
    errors = evaluation.errors.astype({"model": str}).merge(variants)
    errors["model"] = pd.Categorical(errors["variant"], variants["variant"].unique())
    errors = errors[errors["lead_h"].isin(study.leads_h or errors["lead_h"])]
    periods = [("all", errors), *(errors.groupby("year") if study.by_year else [])]
    table = pd.concat(_scores(rows, study.scores).assign(year=year) for year, rows in periods)
    table = table.rename(columns={"model": "variant"}).reset_index(drop=True)

    is_papers_data = (
        split == "test"
        and (dataset.fixes["agency"] == "CMA").all()
        and evaluation.case_count == study.paper_cases
    )
    paper = {
        (name, year, score, lead_h): figure
        for name, variant in study.variants.items()
        for year, figures in [("all", variant.paper), *variant.paper_by_year.items()]
        for score, by_lead in figures.items()
        for lead_h, figure in by_lead.items()
        if is_papers_data
    }
    folders = pd.Series([job.name for job in jobs]).groupby([job.variant for job in jobs])
    table = table.assign(
        paper=[paper.get(key, np.nan) for key in table[_KEYS].itertuples(index=False)],
        data=evaluation.data,
        runs=table["variant"].map(folders.agg(" ".join)),
    )
    figures = ["n", "value", "low", "high", "paper", "data"]
    return Comparison(evaluation.title, table[[*_KEYS, *figures, *_PAIRED, "seed_std", "runs"]])


def _scores(errors: pd.DataFrame, scores: tuple[Score, ...]) -> pd.DataFrame:
    """Return each score with its interval, its paired difference, and its spread between seeds.

    The difference is from the first variant that has that score at that lead time.
    """
    keys, by_storm = ["model", "score", "lead_h"], ByStorm(errors, scores)
    order = list(errors["model"].cat.categories)
    earlier = {
        (variant, score): [(other, score) for other in order[:i]]
        for i, variant in enumerate(order)
        for score in scores
    }
    paired = by_storm.compare(earlier).drop_duplicates(keys)[keys + _PAIRED]
    by_seed = mean_scores(errors, by=["seed"]).melt(["model", "lead_h"], list(scores), "score")
    seed_std = by_seed.astype({"model": str}).groupby(keys)["value"].std().rename("seed_std")
    return by_storm.scores().merge(paired, "left", keys).join(seed_std, on=keys)
