"""This module fills in report.html, which needs no other file. Its words are in the template."""

from base64 import b64encode

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from tcjax.forecasting.result import NOT_A_WARNING
from tcjax.plots.charts import at_main_leads, chart_rows, draw_chart, model_colours, skill_as_scores
from tcjax.plots.figures import render
from tcjax.plots.reliability import LEAST_FORECASTS, draw_reliability, reliability_rows
from tcjax.plots.verification_maps import best_and_worst_maps, draw_fields
from tcjax.tables import SCORE_TITLES, SKILL_TITLES, pivot_leads
from tcjax.verification.evaluation import Evaluation
from tcjax.verification.events import EVENTS
from tcjax.verification.intervals import LEAST_STORMS
from tcjax.verification.own_forecasts import BASELINE
from tcjax.verification.reconstruction import describe_channel
from tcjax.verification.scores import mean_scores, with_initial_intensity

_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(evaluation: Evaluation) -> str:
    """Return the HTML of the report on `evaluation`."""
    errors = with_initial_intensity(at_main_leads(evaluation.errors), evaluation.fixes)
    events, skill = evaluation.events, skill_as_scores(evaluation)
    leading = list(evaluation.runs) or evaluation.models[:1]  # skill.csv has every other pair.
    cases = evaluation.forecasts[["storm_id", "init_time"]]
    truth = evaluation.fixes[evaluation.fixes["storm_id"].isin(cases["storm_id"].unique())]
    return _TEMPLATES.get_template("report.html").render(
        evaluation=evaluation,
        notice=NOT_A_WARNING,
        least_storms=LEAST_STORMS,
        period=cases["init_time"].agg(["min", "max"]),
        agencies=sorted(set(truth["agency"]) - {""}),
        wind_periods_min=sorted(truth["wind_period_min"].dropna().unique()),
        colours=model_colours(evaluation),
        scores=_by_score(evaluation.intervals),
        skill=_by_score(
            skill[
                (skill["baseline"] == BASELINE)
                | skill["model"].isin(leading)
                | (skill["score"] == "crps_km")
            ]
        ),
        charts=chart_rows(evaluation),
        events={name: rows for name in EVENTS if len(rows := events[events["event"] == name])},
        reliability=reliability_rows(evaluation),
        draw_reliability=draw_reliability,
        least_forecasts=LEAST_FORECASTS,
        score_titles=SCORE_TITLES,
        skill_titles=SKILL_TITLES,
        by_intensity=mean_scores(errors, by=["intensity"]),
        storm_maps=best_and_worst_maps(evaluation),
        fields=evaluation.reconstructions(),
        at_main_leads=at_main_leads,
        pivot_leads=pivot_leads,
        draw_chart=draw_chart,
        draw_fields=draw_fields,
        describe_channel=describe_channel,
        as_url=_as_url,
        known=pd.notna,
    )


def _by_score(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(score): rows for score, rows in table.groupby("score")}


def _as_url(figure: Figure, kind: str = "png") -> str:
    return f"data:{_MEDIA_TYPES[kind]};base64,{b64encode(render(figure, kind)).decode()}"
