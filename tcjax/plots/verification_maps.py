"""These maps set forecast tracks and reconstructed fields beside the true ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from tcjax.errors import TcjaxError
from tcjax.forecasting.request import describe_storm
from tcjax.geo import wrap_degrees
from tcjax.plots.charts import model_colours, model_label
from tcjax.plots.earth import draw_earth
from tcjax.plots.figures import add_legend, if_drawable
from tcjax.types import STEP_H
from tcjax.verification.evaluation import Evaluation
from tcjax.verification.own_forecasts import BASELINE
from tcjax.verification.reconstruction import Reconstruction, describe_channel

_MOST_STORMS = 6
_PANEL_INCHES, _DPI = (3.7, 2.9), 170
_STEERING_HPA = 500


def draw_track_map(
    evaluation: Evaluation, wanted: Sequence[str] = (), lead_h: int | None = None
) -> Figure:
    """Return a panel for each storm, with its best track and each model's forecasts of its fixes.

    `wanted` and `lead_h` are the `map_storms` and `map_lead` of `Scores.save`.
    """
    lead_h = lead_h or evaluation.main_lead_h
    errors = _track_errors(evaluation, lead_h)
    first_model, ranked = _ranked_storms(errors)
    steps = np.linspace(0, len(ranked) - 1, min(len(ranked), _MOST_STORMS), dtype=int)
    storms = _named(errors, wanted) or [ranked[step] for step in steps]
    order = (
        "" if wanted else f", from good storms for {model_label(evaluation, first_model)} to poor"
    )

    # Two columns fit the width of a printed page. A layout engine would draw everything twice.
    columns = min(len(storms), 2)
    rows = math.ceil(len(storms) / columns)
    width, height = 2 * _PANEL_INCHES[0], _PANEL_INCHES[1] * (rows if columns > 1 else 2) + 0.5
    figure = Figure(figsize=(width, height), dpi=_DPI)
    figure.subplots_adjust(0.5 / width, 0.3 / height, 1 - 0.2 / width, 1 - 0.7 / height, 0.16, 0.22)
    for i, storm_id in enumerate(storms, start=1):
        _draw_storm(figure.add_subplot(rows, columns, i), evaluation, errors, storm_id)
    figure.suptitle(
        f"{lead_h} h forecasts against the best track{order}\n"
        f"{evaluation.title}. For research: not an official warning.",
        y=1 - 0.1 / height,
        fontsize=8.5,
        parse_math=False,
    )
    return figure


def best_and_worst_maps(evaluation: Evaluation) -> tuple[str, dict[str, dict[str, Figure]]]:
    """Return the model that ranks the storms, and maps of its best and worst, by storm id."""
    errors = _track_errors(evaluation, evaluation.main_lead_h)
    model, ranked = _ranked_storms(errors)

    def draw(storm_id: str) -> Figure:
        figure = Figure(figsize=_PANEL_INCHES, dpi=_DPI)
        _draw_storm(figure.add_axes((0.11, 0.07, 0.85, 0.84)), evaluation, errors, storm_id)
        return figure

    count = min(len(ranked), _MOST_STORMS) // 2
    ends = {"Best": ranked[:count], "Worst": ranked[::-1][:count]} if count else {"Only": ranked}
    return model, {end: {storm: draw(storm) for storm in storms} for end, storms in ends.items()}


def draw_fields(fields: Reconstruction, simulated: bool) -> Figure:
    """Return a typical case's last frame of `fields`, beside the true one and persistence.

    It shows the channel that is nearest the steering level, and says so if it is `simulated`.
    """
    levels_hpa = [channel.level_hpa or 0 for channel in fields.group.channels]
    channel = int(np.abs(np.subtract(levels_hpa, _STEERING_HPA)).argmin())
    name, unit, _ = describe_channel(fields.group.channels[channel], fields.group)
    case = fields.typical_case(channel)
    fix = fields.initial_fixes.iloc[case]
    true, predicted, persisted = (
        frames[case, -1, ..., channel]
        for frames in (fields.true, fields.predicted, fields.persisted)
    )
    values = {"True": true, "Reconstructed": predicted, "Persistence": persisted}
    errors = {"Reconstructed - true": predicted - true, "Persistence - true": persisted - true}
    low, high = np.percentile(list(values.values()), [0.5, 99.5])
    reach = np.percentile(np.abs(list(errors.values())), 99.5)

    figure = Figure(figsize=(6.4, 4.6), dpi=130)
    grid = figure.add_gridspec(
        2, 4, left=0.06, right=0.89, bottom=0.06, top=0.84, hspace=0.3, width_ratios=[14, 14, 14, 1]
    )
    north_deg, east_deg = fields.group.axes_deg
    for row, (panels, colours, limits) in enumerate(
        [(values, "viridis", (low, high)), (errors, "RdBu_r", (-reach, reach))]
    ):
        for column, (title, frame) in enumerate(panels.items(), start=row):
            axes = figure.add_subplot(grid[row, column], aspect=1)
            mesh = axes.pcolormesh(east_deg, north_deg, frame, cmap=colours, clim=limits)
            axes.set_title(title, y=1, fontsize=10)
            axes.locator_params(nbins=4)
            axes.tick_params(labelsize=8, labelleft=column == row)
        figure.colorbar(mesh, figure.add_subplot(grid[row, -1]), label=unit).ax.tick_params(
            labelsize=8
        )
    figure.text(0.06, 0.25, "Degrees east and\nnorth of the storm", fontsize=9)
    storm = describe_storm(fix["storm_id"], if_drawable(fix["name"]))
    figure.suptitle(
        f"{_marked(name, simulated)}, {fields.leads_h[-1]} h ahead\n"
        f"{storm} from {fix['time']:%Y-%m-%d %H} UTC",
        fontsize=11,
        parse_math=False,
    )
    return figure


def _track_errors(evaluation: Evaluation, lead_h: int) -> pd.DataFrame:
    leads_h = sorted(set(evaluation.means.dropna(subset="track_km")["lead_h"]))
    if lead_h not in leads_h:
        raise TcjaxError(f"no model has the lead time {lead_h} h. Map one of {leads_h}.")
    return evaluation.errors[evaluation.errors["lead_h"] == lead_h].dropna(subset="error_km")


def _named(errors: pd.DataFrame, wanted: Sequence[str]) -> list[str]:
    storms = []
    for word in map(str.casefold, wanted):
        matches = (errors["name"].str.casefold() == word) | (
            errors["storm_id"].str.casefold() == word
        )
        if not matches.any():
            raise TcjaxError(
                f"no storm that was scored is called {word}. forecasts.csv lists them."
            )
        storms += list(errors["storm_id"][matches].unique())
    return storms


def _ranked_storms(errors: pd.DataFrame) -> tuple[str, list[str]]:
    """Return the first model, and the longer-lived half of the storms from its least error up."""
    model = errors["model"].iloc[0]
    storms = errors[errors["model"] == model].groupby("storm_id")["error_km"].agg(["mean", "size"])
    longer_lived = storms.nlargest(max(len(storms) // 2, _MOST_STORMS), "size")
    return model, list(longer_lived.sort_values("mean").index)


def _draw_storm(axes: Axes, evaluation: Evaluation, errors: pd.DataFrame, storm_id: str) -> None:
    fixes = evaluation.fixes[evaluation.fixes["storm_id"] == storm_id]
    first, colours = fixes.iloc[0], model_colours(evaluation)
    errors = errors[(errors["storm_id"] == storm_id) & errors["model"].isin(colours)]

    def unwrapped(lon: pd.Series) -> np.ndarray:
        return first["lon"] + wrap_degrees(lon - first["lon"])

    (best,) = axes.plot(unwrapped(fixes["lon"]), fixes["lat"], ".-k", lw=1.3, ms=4, zorder=4)
    legend: dict[Artist, str] = {best: "best track"}
    axes.plot(first["lon"], first["lat"], "ok", mfc="white", zorder=5)
    for model, rows in errors.groupby("model", observed=True):
        # A gap between cases stays a gap in the line.
        line = rows.set_index("valid_time")[["lat", "lon"]].sort_index().asfreq(f"{STEP_H}h")
        baseline = model == BASELINE
        (drawn,) = axes.plot(
            unwrapped(line["lon"]),
            line["lat"],
            ".--" if baseline else ".-",
            color=colours[str(model)],
            lw=0.7 if baseline else 1,
            ms=2.5 if baseline else 3,
            zorder=2 if baseline else 3,
        )
        legend[drawn] = f"{model_label(evaluation, str(model))}: {rows['error_km'].mean():.0f} km"
    title = describe_storm(storm_id, if_drawable(first["name"]))
    axes.set_title(_marked(title, evaluation.simulated), y=1, fontsize=8.5, parse_math=False)
    draw_earth(axes)
    style = {"fontsize": 6.5, "handlelength": 1.4, "labelspacing": 0.25, "framealpha": 0.85}
    _move_to_emptiest_corner(axes, add_legend(axes, legend, loc="upper right", **style))


def _marked(title: str, simulated: bool) -> str:
    return f"SIMULATED: {title}" if simulated else title


def _move_to_emptiest_corner(axes: Axes, legend: Legend) -> None:
    """Move a legend off the tracks. Matplotlib's own choice would avoid coasts as much."""
    points = axes.transData.transform(np.concatenate([line.get_xydata() for line in axes.lines]))
    reach = np.multiply(legend.get_window_extent().size, 1.1)
    left, lower = (points < axes.bbox.min + reach).T
    right, upper = (points > axes.bbox.max - reach).T
    rows, columns = {"upper": upper, "lower": lower}, {"right": right, "left": left}
    covered: dict[Any, int] = {f"{a} {b}": sum(rows[a] & columns[b]) for a in rows for b in columns}
    legend.set_loc(min(covered, key=covered.__getitem__))
