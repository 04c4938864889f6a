"""The map of forecast against true tracks."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from tcjax.errors import TcjaxError
from tcjax.geo import wrap_degrees
from tcjax.models import Extrapolation
from tcjax.sources.land import land_polygons
from tcjax.types import STEP_H
from tcjax.verification.evaluation import Evaluation

_MOST_STORMS, _COLUMNS = 6, 3
_PANEL_INCHES = (4.8, 4.0)
_SEA, _LAND, _COAST, _BASELINE = "#eef4f8", "#e6e0d0", "#a39d8c", "#8c96a0"
_COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]


def draw_track_map(
    evaluation: Evaluation, path: Path, wanted: Sequence[str] = (), lead_h: int | None = None
) -> None:
    """A panel a storm: its true track, and where each model had forecast each fix to be."""
    errors = evaluation.errors.dropna(subset="error_km")
    models_at = errors.groupby("lead_h")["model"].nunique()
    if lead_h is None:
        lead_h = min(models_at.index[models_at == models_at.max()], key=lambda lead: abs(lead - 24))
    if lead_h not in models_at:
        raise TcjaxError(f"no model has the lead {lead_h} h. Map one of {list(models_at.index)}.")
    errors = errors[errors["lead_h"] == lead_h]
    first_model = errors["model"].iloc[0]
    storms = _named(errors, wanted) or _spread_of_storms(errors[errors["model"] == first_model])
    order = "" if wanted else f", from good storms for {first_model} to poor"

    columns = min(len(storms), _COLUMNS)
    rows = math.ceil(len(storms) / columns)
    size = (max(_PANEL_INCHES[0] * columns, 8), _PANEL_INCHES[1] * rows + 0.9)
    figure = Figure(figsize=size, layout="constrained")
    for i, storm_id in enumerate(storms, start=1):
        fixes = evaluation.fixes[evaluation.fixes["storm_id"] == storm_id]
        _draw_storm(
            figure.add_subplot(rows, columns, i), fixes, errors[errors["storm_id"] == storm_id]
        )
    figure.suptitle(
        f"{lead_h} h forecasts against the true track{order}\n"
        f"{evaluation.title}. For research: not an official warning.",
        parse_math=False,
    )
    figure.savefig(path, dpi=110)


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


def _spread_of_storms(errors: pd.DataFrame) -> list[str]:
    """Even steps from the lowest error to the highest, among the longer-lived half."""
    storms = errors.groupby("storm_id")["error_km"].agg(["mean", "size"])
    ranked = storms.nlargest(max(len(storms) // 2, _MOST_STORMS), "size").sort_values("mean").index
    return list(ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _MOST_STORMS), dtype=int)])


def _draw_storm(axes: Axes, fixes: pd.DataFrame, errors: pd.DataFrame) -> None:
    start = fixes.iloc[0]

    def unwrapped(lon: pd.Series) -> np.ndarray:
        return start["lon"] + wrap_degrees(lon - start["lon"])

    axes.plot(unwrapped(fixes["lon"]), fixes["lat"], ".-k", lw=1.6, ms=5, label="true", zorder=4)
    axes.plot(start["lon"], start["lat"], "ok", mfc="white", zorder=5)
    for i, (model, rows) in enumerate(errors.groupby("model", observed=True)):
        # A gap between cases stays a gap in the line.
        line = rows.set_index("valid_time")[["lat", "lon"]].sort_index().asfreq(f"{STEP_H}h")
        baseline = model == Extrapolation.name
        axes.plot(
            unwrapped(line["lon"]),
            line["lat"],
            ".--" if baseline else ".-",
            color=_BASELINE if baseline else _COLOURS[i % len(_COLOURS)],
            lw=0.8 if baseline else 1.2,
            ms=3 if baseline else 4,
            zorder=2 if baseline else 3,
            label=f"{model}: {rows['error_km'].mean():.0f} km",
        )
    for text in axes.legend(loc="best", fontsize=8, framealpha=0.85).get_texts():
        text.set_parse_math(False)
    axes.set_title(f"{start['name']} ({start['storm_id']})".strip(), fontsize=10, parse_math=False)
    _draw_earth(axes)


def _draw_earth(axes: Axes) -> None:
    """Frame what is drawn so far, true to scale at its middle, over land and sea."""
    (west, south), (east, north) = axes.dataLim.get_points()
    lat, lon = (south + north) / 2, (west + east) / 2
    stretch = 1 / math.cos(math.radians(lat))
    lon_per_lat = stretch * _PANEL_INCHES[0] / _PANEL_INCHES[1]
    reach_lat = max(north - south, (east - west) / lon_per_lat, 8) * 0.58
    reach_lon = reach_lat * lon_per_lat
    axes.set(xlim=(lon - reach_lon, lon + reach_lon), ylim=(lat - reach_lat, lat + reach_lat))
    axes.set(aspect=stretch, facecolor=_SEA)

    land = [
        outline + np.array([shift, 0])
        for outline in land_polygons()
        for shift in (0, 360)
        if outline[:, 0].min() + shift < lon + reach_lon
        and outline[:, 0].max() + shift > lon - reach_lon
    ]
    axes.add_collection(PolyCollection(land, fc=_LAND, ec=_COAST, lw=0.5), autolim=False)
    axes.xaxis.set_major_formatter(lambda x, _: _degrees(float(wrap_degrees(x)), "W", "E"))
    axes.yaxis.set_major_formatter(lambda y, _: _degrees(y, "S", "N"))
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.tick_params(labelsize=8)
    axes.grid(color="white", lw=0.6)


def _degrees(angle: float, negative: str, positive: str) -> str:
    return f"{abs(angle):g}°" + ("" if angle % 180 == 0 else negative if angle < 0 else positive)
