"""This module scores models, and saves their scores as a report, tables and figures."""

import os
from collections.abc import Iterator, Sequence
from math import nan
from pathlib import Path
from typing import Literal

import pandas as pd
import xarray as xr

from tcjax.config import Needs
from tcjax.console import showing_notices
from tcjax.data.dataset import DatasetLike, open_dataset
from tcjax.data.eligibility import SPLITS
from tcjax.data.prepare import dataset_of_fixes, six_hourly
from tcjax.errors import TcjaxError
from tcjax.files import writing_together
from tcjax.forecasting.forecaster import Forecaster, Model, load
from tcjax.forecasting.result import COLUMNS
from tcjax.plots.charts import at_main_leads, chart_rows, draw_chart, skill_as_scores
from tcjax.plots.figures import render
from tcjax.plots.page import render_page
from tcjax.plots.reliability import draw_reliability, reliability_rows
from tcjax.plots.verification_maps import draw_track_map
from tcjax.sources.files import Paths
from tcjax.sources.tracks import read_forecasts, read_tracks
from tcjax.tables import (
    SCORE_TITLES,
    SKILL_TITLES,
    TEXT_FORMATS,
    check_formats,
    number_style,
    summarise,
    write_csv,
    write_text_tables,
)
from tcjax.verification.evaluation import WITH_INTERVALS, Evaluation
from tcjax.verification.lagging import lagged_names, with_lag
from tcjax.verification.selection import EVERY_START

FILES = (
    *("report.html", "scores.csv", "scores_by_year.csv", "skill.csv", "forecasts.csv"),
    *("events.csv", "reliability.csv", "map.png"),
)
"""These are written in every folder of scores, whatever further formats are asked for."""

_NEEDED_OF_OTHERS = "model", "storm_id", "init_time", "lead_h", "valid_time", "lat", "lon"
_OPTIONAL = {"name": ""} | dict.fromkeys(["wind_ms", "pressure_hpa", "wind_period_min"], nan)
_FIGURE_FORMATS = "pdf", "svg"


class Scores(Evaluation):
    """`evaluate` returns this. Its `table`, `by_year`, `skill` and `forecasts` are DataFrames."""

    def __repr__(self) -> str:
        by_lead = at_main_leads(self.means).pivot_table(
            "track_km", "model", "lead_h", observed=True
        )
        errors_km = by_lead.rename(columns="{} h".format).rename_axis(index=None, columns=None)
        table = errors_km.to_string(float_format="{:.1f}".format, na_rep="")
        return f"<tcjax scores: {self.title}>\nMean track error, km\n{table}"

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        formats: Sequence[str] = (),
        map_storms: Sequence[str] = (),
        map_lead: int | None = None,
    ) -> list[Path]:
        """Write the report, the tables and a map in a folder, all or none, and return their paths.

        Args:
            folder: The folder to write in, which is made if it does not exist.
            formats: Further formats. "pdf" and "svg" add the map and each of the report's charts,
                and "md" and "tex" add the scores and the skill as Markdown and LaTeX tables.
            map_storms: The names or ids of the storms on the map. The default is a spread of six.
            map_lead: The map's lead time in hours. The default is the nearest to 24.
        """
        kinds = check_formats(formats, [*_FIGURE_FORMATS, *TEXT_FORMATS])
        check_folder(Path(folder))
        figures = {"map": draw_track_map(self, _listed(map_storms), map_lead)}
        if any(kind in _FIGURE_FORMATS for kind in kinds):
            for name, rows in chart_rows(self).items():
                figures[name] = draw_chart(self, name, rows, on_page=False)
            for event, rows in reliability_rows(self).items():
                name = f"reliability_{event.replace(' ', '_')}"
                figures[name] = draw_reliability(self, event, rows, on_page=False)

        with writing_together(Path(folder)) as drafts:
            written = [drafts / name for name in FILES]
            page, scores, by_year, skill, forecasts, events, reliability, track_map = written
            write_csv(self.table, scores)
            write_csv(self.by_year, by_year)
            write_csv(self.skill, skill)
            write_csv(self.forecasts[COLUMNS], forecasts)
            write_csv(self.events, events)
            write_csv(self.reliability, reliability)
            page.write_text(render_page(self), encoding="utf-8")
            track_map.write_bytes(render(figures["map"], "png", self.title))
            for kind in kinds:
                if kind in _FIGURE_FORMATS:
                    for name, figure in figures.items():
                        written.append(path := drafts / f"{name}.{kind}")
                        path.write_bytes(render(figure, kind, self.title))
                else:
                    for name, tables in ("scores", _score_tables), ("skill", _skill_tables):
                        written.append(path := drafts / f"{name}.{kind}")
                        write_text_tables(tables(self), path, kind, self.title)
        return [Path(folder, path.name) for path in written]


@showing_notices()
def evaluate(
    models: Model | Sequence[Model] = (),
    dataset: DatasetLike | Sequence[DatasetLike] = (),
    *,
    tracks: Paths | pd.DataFrame | xr.Dataset | None = None,
    split: Literal["train", "validation", "test", "all"] = "test",
    forecasts: Paths | pd.DataFrame | None = None,
    techniques: Sequence[str] = (),
    lag: Sequence[str] = (),
    all_stages: bool = False,
) -> Scores:
    """Score models and other people's forecasts, and extrapolation, on the cases that all have.

    Args:
        models: One or several of anything that `load` takes. Folds of one recipe are pooled.
        dataset: A dataset or its folder. Of several, each model uses those that hold its inputs.
        tracks: In place of a dataset, anything that `read_tracks` takes or returns. Every initial
            time is then scored, and there need be no model.
        split: The part of each model's own split to score, or "all" the storms that none has seen.
        forecasts: Other people's forecasts to score too: what `read_forecasts` takes or returns.
        techniques: Which of those to score. The default is the main ones that share enough cases.
        lag: Techniques to score by their runs of 6 or 12 h before. "late" is every late model.
        all_stages: Whether to score a storm that is not tropical or subtropical, as a dataset
            always does. Without it, tracks that are read already need `stages=True`.
    """
    if split not in (*SPLITS, "all"):
        raise TcjaxError(f"`split=` cannot be {split!r}. Give one of {', '.join(SPLITS)} or all.")
    check_choices(_listed(models), _listed(dataset), tracks, forecasts, split, [*techniques, *lag])
    if isinstance(forecasts, pd.DataFrame):
        if missing := [name for name in _NEEDED_OF_OTHERS if name not in forecasts]:
            raise TcjaxError(
                f"`forecasts=` has no column {missing[0]}. Give what tcjax.read_forecasts returns, "
                "or save the table as CSV and give that file."
            )
        forecasts = forecasts.assign(**{x: y for x, y in _OPTIONAL.items() if x not in forecasts})
    elif forecasts is not None:
        forecasts = read_forecasts(forecasts)
    datasets, part = [open_dataset(each) for each in _listed(dataset)], str(split)
    if tracks is not None:
        fixes = six_hourly(read_tracks(tracks, stages=True), stages=not all_stages)
        if not all_stages and "tropical" not in fixes:
            raise TcjaxError(
                "these tracks were read without their stages. Give their files, or read them with "
                "stages=True, or give `all_stages=True`."
            )
        datasets, part = [dataset_of_fixes(fixes, None, Needs())], EVERY_START
    chosen = _listed(techniques)
    if forecasts is not None:
        names = lagged_names(forecasts, _listed(lag))
        forecasts, chosen = with_lag(forecasts, names), [names.get(x, x) for x in chosen]
    loaded: dict[object, Forecaster] = {}
    for model in map(load, _listed(models)):
        loaded.setdefault(model.folder.resolve() if model.folder else model, model)
    for model in loaded.values():
        if tracks is not None and (model.record.needs.fields or model.record.needs.predictors):
            raise TcjaxError(f"{model.record.name} needs more than `tracks=`. Give a `dataset=`.")
    return Scores.of(list(loaded.values()), datasets, part, None, forecasts, chosen)


def check_choices(
    models: Sequence,
    datasets: Sequence,
    tracks: object,
    forecasts: object,
    split: str,
    names: Sequence[str],
) -> None:
    """Refuse arguments of `evaluate` that do not go together. `names` are of techniques."""
    if bool(datasets) == (tracks is not None):
        raise TcjaxError("give the truth as either `dataset=` or `tracks=`.")
    if tracks is not None and split in ("train", "validation"):
        raise TcjaxError("`tracks=` have no split. Give a `dataset=`, or leave `split=` out.")
    if not models and forecasts is None:
        raise TcjaxError("there is nothing to score. Give `models=` or `forecasts=`.")
    if names and forecasts is None:
        raise TcjaxError(
            "`techniques=` and `lag=` are for other people's forecasts. Give `forecasts=`."
        )


def check_folder(folder: Path) -> None:
    """Refuse a `folder` for the scores that is a file."""
    if folder.is_file():
        raise TcjaxError(f"{folder} is a file. Save the scores in a folder.")


def _score_tables(scores: Scores) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = at_main_leads(scores.intervals)
    for score in WITH_INTERVALS:
        own = rows[rows["score"] == score]
        yield from summarise(SCORE_TITLES[score], own, ["model"], number_style(score))


def _skill_tables(scores: Scores) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = at_main_leads(skill_as_scores(scores))
    for score, title in SKILL_TITLES.items():
        by = ["model"] if score == "crps_km" else ["model", "baseline"]
        yield from summarise(title, rows[rows["score"] == score], by, "z.1f")


def _listed(given: object) -> list:
    return list(given) if isinstance(given, list | tuple) else [given]
