"""This module draws scores by lead time, for the report's page and as figures of their own."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, MultipleLocator, PercentFormatter

from tcjax.plots.figures import INK, RED, add_legend, if_drawable
from tcjax.tables import SCORE_TITLES
from tcjax.verification.evaluation import Evaluation
from tcjax.verification.own_forecasts import BASELINE

_COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_BASELINE_COLOUR = "#6f7a85"
REFERENCE: dict[str, Any] = {"color": INK, "lw": 0.7, "ls": "--"}
MARKERS = "os^Dv<"
_WIDTH_INCHES, _HEIGHT_INCHES, _LEGEND_ROW_INCHES = 4.0, 2.6, 0.17
_DRAWN = ["lead_h", "value", "low", "high"]
_CHARTED = [
    *("track_km", "along_mae_km", "cross_mae_km", "along_bias_km", "cross_bias_km"),
    *("wind_mae_ms", "wind_land_mae_ms", "wind_bias_ms", "pressure_mae_hpa", "pressure_bias_hpa"),
    *("cone_coverage", "cone_km"),
]


def at_main_leads(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `scores` at each lead time to 24 h, at each day after, and at the last."""
    leads_h = scores["lead_h"]
    return scores[(leads_h <= 24) | (leads_h % 24 == 0) | (leads_h == leads_h.max())]


def model_colours(evaluation: Evaluation) -> dict[str, str]:
    """Return the colour of each model that figures show: the first six, and the baseline."""
    others = [model for model in evaluation.models if model != BASELINE]
    return dict(zip(others, _COLOURS, strict=False)) | {BASELINE: _BASELINE_COLOUR}


def model_label(evaluation: Evaluation, model: str) -> str:
    """Return the name of `model` or, if the font lacks its letters, its place in the tables."""
    return if_drawable(model) or f"model {evaluation.models.index(model) + 1}"


def skill_as_scores(evaluation: Evaluation) -> pd.DataFrame:
    """Return the skill with the columns `value`, `low` and `high`, as scores have them."""
    names = {"skill_pct": "value", "skill_pct_low": "low", "skill_pct_high": "high"}
    return evaluation.skill.rename(columns=names)


def chart_rows(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """Return the rows of each chart that has any, by its key in `SCORE_TITLES`."""
    scores, skill = evaluation.intervals, skill_as_scores(evaluation)
    shown = model_colours(evaluation)
    charts = {score: scores[scores["score"] == score] for score in _CHARTED}
    charts["track_skill"] = skill[(skill["score"] == "track_km") & (skill["baseline"] == BASELINE)]
    charts = {name: x[x["model"].isin(shown) & x["value"].notna()] for name, x in charts.items()}
    return {name: rows for name, rows in charts.items() if len(rows)}


def draw_chart(evaluation: Evaluation, name: str, rows: pd.DataFrame, on_page: bool) -> Figure:
    """Return a chart with a line for each model, in the band of its 95% interval.

    Args:
        evaluation: The scores, which give the models their colours.
        name: A key of `chart_rows`.
        rows: That key's rows.
        on_page: Whether to leave out the title and the legend, which the page has as text.
    """
    labels = {model: model_label(evaluation, model) for model in rows["model"].unique()}
    columns = max(1, min(3, 52 // (max(map(len, labels.values())) + 5)))
    below = 0 if on_page else _LEGEND_ROW_INCHES * math.ceil(len(labels) / columns) + 0.1
    figure = Figure(figsize=(_WIDTH_INCHES, height := _HEIGHT_INCHES + below))
    figure.subplots_adjust(0.11 if on_page else 0.16, (0.4 + below) / height, 0.97, 0.96)
    axes, colours = figure.subplots(), model_colours(evaluation)

    legend: dict[Artist, str] = {}
    for model, label in labels.items():
        lead_h, value, low, high = rows[rows["model"] == model][_DRAWN].to_numpy(float).T
        colour, place = colours[model], list(colours).index(model)
        # A marker of its own tells each model apart in grey print. The first is drawn on top.
        marker = "x" if model == BASELINE else MARKERS[place]
        (line,) = axes.plot(lead_h, value, c=colour, lw=1.2, marker=marker, ms=3, zorder=9 - place)
        legend[line] = label
        if len(lead_h) > 1:
            axes.fill_between(lead_h, low, high, color=colour, alpha=0.14, lw=0)
        elif not np.isnan(low).any():
            axes.vlines(lead_h, low, high, color=colour, alpha=0.25, lw=6)

    last_h = rows["lead_h"].max()
    axes.set_xlim(0, 1.03 * last_h)
    axes.set_xlabel("Lead time, h", fontsize=8)
    step_h = next((hours for hours in (6, 12, 24) if last_h <= 6 * hours), 48)
    axes.xaxis.set_major_locator(MultipleLocator(step_h))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if name == "cone_coverage":
        axes.axhline(2 / 3, **REFERENCE)
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif name == "track_skill" or "bias" in name:
        axes.axhline(0, **REFERENCE)
    else:
        axes.set_ylim(0, 1.05 * max(np.nanmax(rows[["value", "high"]]), 1))
    axes.tick_params(labelsize=8, length=2)
    axes.grid(axis="y", color="#dde3e8", lw=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    if not on_page:
        axes.set_ylabel(SCORE_TITLES[name], fontsize=8)
        add_legend(figure, legend, loc="lower center", ncols=columns, fontsize=8, frameon=False)
        if evaluation.simulated:
            axes.text(1, -0.15, "SIMULATED", transform=axes.transAxes, ha="right", c=RED, size=8)
    return figure
