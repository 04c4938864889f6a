"""This module draws reliability diagrams: how often an event followed each chance given for it."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tcjax.plots.charts import MARKERS, REFERENCE, model_colours, model_label
from tcjax.plots.figures import RED, add_legend
from tcjax.verification.evaluation import Evaluation
from tcjax.verification.events import EVENTS, SURVIVAL

LEAST_FORECASTS = 20
"""A tenth of probability with fewer forecasts is not drawn."""


def reliability_rows(evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """Return each event's points, at the last lead time that all the models have.

    Survival is pooled over the lead times up to that one.
    """
    table, found = evaluation.reliability, {}
    for event in EVENTS:
        rows = table[(table["event"] == event) & table["model"].isin(model_colours(evaluation))]
        models_at = rows.groupby("lead_h")["model"].nunique()
        lead_h = models_at.index[models_at == models_at.max()].max()
        rows = rows[rows["lead_h"] <= lead_h if event == SURVIVAL else rows["lead_h"] == lead_h]
        sums = rows[["probability", "frequency"]].mul(rows["n"], axis=0).assign(n=rows["n"])
        sums = sums.groupby([rows["model"], rows["from"]]).sum().query(f"n >= {LEAST_FORECASTS}")
        if len(sums):
            found[event] = sums.div(sums["n"], axis=0).reset_index().assign(lead_h=lead_h)
    return found


def draw_reliability(
    evaluation: Evaluation, event: str, rows: pd.DataFrame, on_page: bool
) -> Figure:
    """Return an event's diagram. `on_page` leaves out the title and the legend."""
    figure = Figure(figsize=(2.8, 2.7 if on_page else 3))
    figure.subplots_adjust(0.2, 0.15, 0.94, 0.97 if on_page else 0.9)
    axes, legend = figure.subplots(), dict[Artist, str]()
    axes.plot([0, 1], [0, 1], **REFERENCE)
    for place, (model, colour) in enumerate(model_colours(evaluation).items()):
        if len(own := rows[rows["model"] == model]):
            points = own["probability"], own["frequency"]
            (line,) = axes.plot(
                *points, c=colour, lw=1.2, marker=MARKERS[place], ms=3, clip_on=False
            )
            legend[line] = model_label(evaluation, model)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_xlabel("Chance given", fontsize=8)
    axes.set_ylabel("How often it happened", fontsize=8)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(labelsize=8, length=2)
    axes.grid(color="#dde3e8", lw=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    if not on_page:
        axes.set_title(f"{event.capitalize()}, to {rows['lead_h'].max()} h", fontsize=8)
        add_legend(axes, legend, loc="upper left", fontsize=7, frameon=False)
        if evaluation.simulated:
            axes.text(1, 0.03, "SIMULATED", ha="right", c=RED, size=8)
    return figure
