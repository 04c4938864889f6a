"""This module draws a forecast as a map, with a panel for each storm over one key."""

import math
import textwrap
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely  # type: ignore[import-untyped]
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from shapely.plotting import patch_from_polygon  # type: ignore[import-untyped]

from tcjax.forecasting.writers.cone import cone_shape
from tcjax.forecasting.writers.storms import (
    CaseForecast,
    StormForecasts,
    disclaimer,
    is_simulated,
    percent,
    split_by_storm,
    whole_wind,
)
from tcjax.geo import Numbers, describe_position, destination, wrap_degrees
from tcjax.plots.earth import draw_earth
from tcjax.plots.figures import INK, RED, if_drawable
from tcjax.plots.labels import Labels
from tcjax.plots.strike_map import draw_strike_chances, strike_key

_ALONE_INCHES, _PANEL_INCHES = (10, 7), (7.2, 5.4)
_LEFT, _RIGHT, _ABOVE, _BELOW, _KEY = 0.55, 0.25, 0.8, 0.55, 1.5
"""These are the margins of a panel and the height of the key, in inches."""
_FRAMED_PAST = pd.Timedelta(hours=48)
_FRAMED_LAT = 72
"""Nearer a pole, a cone would stretch the frame round the whole Earth."""
_NEAR_H = 72
_SURE = 0.95
"""A label gives the chance that the storm lasts, if that is less."""
_MOST_MEMBERS, _MOST_NAMES = 200, 200
_MOST_RINGS = 12
"""More places than this are marked without their circles."""
_TOWNS = Path(__file__).with_name("towns.csv")
"""Where two names would overlap, the earlier is shown."""
_FAINT = "#566573"

_PAST: dict[str, Any] = {"color": _FAINT, "lw": 1.4, "zorder": 5}
_AHEAD: dict[str, Any] = {"color": INK, "lw": 1.7, "ls": (0, (3, 1.2)), "zorder": 5}
_THIN: dict[str, Any] = {"color": "#2f66ad", "lw": 0.6, "zorder": 3}
_CONE: dict[str, Any] = {"fc": (1, 1, 1, 0.65), "ec": _FAINT, "lw": 1.1, "zorder": 0.4}
_FAR_CONE = _CONE | {"fc": (1, 1, 1, 0.3), "lw": 0.8, "ls": (0, (2, 2))}
_PLACE: dict[str, Any] = {"color": RED, "lw": 1, "marker": "+", "zorder": 7}

# Forces 8, 10, 12, 14 and 16 of the extended Beaufort scale, where CMA's categories start.
_CATEGORY_FROM = {"m/s": (18, 25, 33, 42, 51), "kt": (34, 48, 64, 81, 100)}
_COLOURS = np.array(["#6fb7e9", "#4dbd8b", "#f7dc4a", "#f59331", "#dc2f2f", "#8a1f9c", "#c9ced3"])
"""The last is for an unknown wind."""
_TYPHOON_NAMES = "Depression", "Storm", "Severe storm", "Typhoon", "Severe typhoon", "Super typhoon"
_FORCE_NAMES = "Below gale", "Gale force", "Storm force", *["Hurricane force"] * 3


class MapChoices(NamedTuple):
    """What a map shows besides the track.

    Attributes:
        unit: That of the wind, "kt" or "m/s".
        places: What `read_places` returns.
        radius_km: How near a strike is.
        strikes: Whether to shade the chance of a strike, in place of the cone and the members.
    """

    unit: str
    places: pd.DataFrame
    radius_km: float
    strikes: bool = False


def draw_forecast(forecast: xr.Dataset, tracks: xr.Dataset | None, choices: MapChoices) -> Figure:
    """Return the map of a forecast, with each storm's past from any `tracks`."""
    storms = split_by_storm(forecast, tracks)
    columns = min(math.ceil(math.sqrt(len(storms))), 3)
    width, height = _ALONE_INCHES if len(storms) == 1 else _PANEL_INCHES
    cell = np.array([_LEFT + width + _RIGHT, _ABOVE + height + _BELOW])
    size = cell * [columns, math.ceil(len(storms) / columns)] + [0, _KEY]
    figure = Figure(tuple(size), dpi=150 if len(storms) < 5 else 110)
    FigureCanvasAgg(figure)  # One renderer measures all the labels.
    for i, storm in enumerate(storms):
        corner = cell[0] * (i % columns) + _LEFT, size[1] - cell[1] * (i // columns + 1) + _BELOW
        axes = figure.add_axes((*corner / size, *(width, height) / size))
        _draw_storm(axes, storm, choices)
    _draw_key(figure, forecast, storms, choices)
    return figure


def _draw_storm(axes: Axes, storm: StormForecasts, choices: MapChoices) -> None:
    past, unit = storm.past, choices.unit
    framed = past[past["time"] >= storm.cases[0].init_time - _FRAMED_PAST]
    axes.update_datalim(_points(framed))
    if len(storm.cases) == 1:
        track, marked = storm.cases[0].track, _marked_leads(storm.cases[0].track)
        edges = _draw_case(axes, storm.cases[0], choices)
        axes.plot(*_points(marked)[0], "o", ms=15, mfc="none", mec=INK, mew=1.3, zorder=7)
        dots = [(past, 4.5), (track, 4.5), (marked[::-1], 9.5)]
    else:
        lines = [_points(_near(case.track)) for case in storm.cases]
        axes.add_collection(LineCollection(lines, alpha=0.75, **_THIN), autolim=False)
        axes.update_datalim(np.concatenate(lines))
        days = framed[framed["time"] == framed["time"].dt.floor("D")]
        marked = days[:: len(days) // 10 + 1].rename(columns={"time": "valid_time"})
        track, edges, dots = past, [], [(past, 6)]
    draw_earth(axes)

    axes.plot(*_points(past).T, **_PAST)
    for fixes, size_pt in dots:
        wind = whole_wind(fixes["wind_ms"], unit)
        category = np.digitize(wind, _CATEGORY_FROM[unit])
        colours = _COLOURS[np.where(np.isnan(wind), -1, category)]
        axes.scatter(fixes["lon"], fixes["lat"], size_pt**2, colours, ec=INK, lw=0.6, zorder=6)

    labels = Labels(axes, _points(track))
    labels.avoid(_points(past))
    for edge in edges:
        labels.avoid(edge, 1, cost=20)
    _draw_places(axes, labels, choices)
    for row in marked[::-1].to_dict("records"):  # The last lead times are the most crowded.
        place = np.array([row["lon"], row["lat"]])
        labels.call_out(place, _label(row, unit), bold=row.get("lead_h") == 0)
    _draw_heading(axes, storm, unit)


def _draw_case(axes: Axes, case: CaseForecast, choices: MapChoices) -> list[NDArray]:
    """Draw a case's track, ensemble members and cones, and return the cones' edges."""
    axes.plot(*_points(case.track).T, **_AHEAD)
    if choices.strikes:
        draw_strike_chances(axes, case, choices.radius_km)
        return []
    members = list(np.stack([case.members.lon, case.members.lat], -1)[:_MOST_MEMBERS])
    alpha = min(0.6, 2.5 / math.sqrt(len(members) + 1))
    axes.add_collection(LineCollection(members, alpha=alpha, **_THIN), autolim=False)
    edges = []
    for rows, style in _cones(case):
        cone = cone_shape(rows)
        axes.add_artist(patch_from_polygon(cone, **style))
        edges.append(edge := shapely.get_coordinates(cone))
        axes.update_datalim(edge[abs(edge[:, 1]) < _FRAMED_LAT])
    return edges


def _draw_places(axes: Axes, labels: Labels, choices: MapChoices) -> None:
    """Draw the user's places, and the towns that there is room for."""
    middle = np.mean(axes.get_xlim())

    def in_view(lon: Numbers) -> NDArray:
        return middle + wrap_degrees(np.subtract(lon, middle))

    places = choices.places
    axes.plot(in_view(places["lon"]), places["lat"], ls="", **_PLACE)
    for _, lat, lon in places.itertuples(index=False) if _has_rings(choices) else ():
        ring_lat, ring_lon = destination(lat, lon, np.arange(0, 361, 5), choices.radius_km)
        ring_lon = in_view(lon) + wrap_degrees(ring_lon - lon)
        axes.plot(ring_lon, ring_lat, markevery=[], **_PLACE)
        labels.avoid(np.column_stack([ring_lon, ring_lat]), 1, cost=45)
    towns = pd.read_csv(_TOWNS)
    towns = towns[~towns["name"].isin(places["name"])]
    for name, lat, lon in (*places[:_MOST_NAMES].to_numpy(), *towns.to_numpy()):
        if words := textwrap.shorten(if_drawable(name), 30, placeholder="..."):
            labels.name_town(np.array([in_view(lon), lat]), words)


def _has_rings(choices: MapChoices) -> bool:
    return 0 < len(choices.places) <= _MOST_RINGS and not choices.strikes


def _points(fixes: pd.DataFrame) -> NDArray:
    return fixes[["lon", "lat"]].to_numpy()


def _near(track: pd.DataFrame) -> pd.DataFrame:
    return track[track["lead_h"] <= _NEAR_H]


def _cones(case: CaseForecast) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Return the rows and style of each cone. With only one, late circles would hide early ones."""
    rows = case.track.dropna(subset="cone_km")
    near = [(_near(rows), _CONE)] if len(_near(rows)) > 1 else []
    return [(rows, _FAR_CONE), *near] if rows["lead_h"].max() > _NEAR_H else near


def _marked_leads(track: pd.DataFrame) -> pd.DataFrame:
    """Return the rows to label: the first, the last, and each day's, or more if it is short."""
    last_h = track["lead_h"].max()
    step_h = 6 if last_h <= 24 else 12 if last_h <= 48 else 24
    return track[(track["lead_h"] % step_h == 0) | (track["lead_h"] == last_h)]


def _label(row: dict, unit: str) -> str:
    lead = [f"+{row['lead_h']} h"] if "lead_h" in row else []
    details = ", ".join(lead + _wind_words(row["wind_ms"], unit))
    if row.get("survival", 1) < _SURE:
        details += f"\n{percent(row['survival'])} that it lasts"
    return f"{row['valid_time']:%a %d %b %H}Z\n{details}".strip()


def _wind_words(wind_ms: float, unit: str) -> list[str]:
    return [] if np.isnan(wind_ms) else [f"{whole_wind(wind_ms, unit):.0f} {unit}"]


def _draw_heading(axes: Axes, storm: StormForecasts, unit: str) -> None:
    def put(words: str, above_pt: float, **style: Any) -> None:
        style |= {"xycoords": "axes fraction", "textcoords": "offset points", "parse_math": False}
        axes.annotate(words, (0, 1), (0, above_pt), **style)

    title = textwrap.fill(storm._replace(name=if_drawable(storm.name)).label, 48, max_lines=1)
    put(title, 36, fontsize=15, fontweight="bold", color=INK)
    cases = [case._replace(model=if_drawable(case.model) or "a model") for case in storm.cases]
    put(storm._replace(cases=cases).describe_forecasts(), 21, fontsize=10.5, color=INK)
    state = f"Wind: {storm.describe_wind()}. Times are UTC (Z)."
    if len(storm.cases) == 1:
        fix = storm.cases[0].rows.iloc[0]
        values = [describe_position(fix["lat"], fix["lon"]), *_wind_words(fix["wind_ms"], unit)]
        if pd.notna(fix["pressure_hpa"]):
            values.append(f"{fix['pressure_hpa']:.0f} hPa")
        state = f"At the initial time: {', '.join(values)}. {state}"
    put(state, 7, fontsize=9, color=_FAINT)
    if len(cases) == 1:
        notes = cases[0].continuation, cases[0].ending
        axes.set_xlabel("\n".join(filter(None, notes)), loc="left", fontsize=9, color=INK)


def _draw_key(
    figure: Figure, forecast: xr.Dataset, storms: list[StormForecasts], choices: MapChoices
) -> None:
    singles, unit = [storm.cases[0] for storm in storms if len(storm.cases) == 1], choices.unit
    with_cones = [] if choices.strikes else singles
    drawn = [(rows, style) for case in with_cones for rows, style in _cones(case)]
    cones = {
        f"Cone to {max(last_h)} h": Patch(**kind)
        for kind in (_CONE, _FAR_CONE)
        if (last_h := [rows["lead_h"].max() for rows, style in drawn if style is kind])
    }
    members = min(forecast.sizes.get("member", 0), _MOST_MEMBERS) if with_cones else 0
    near = f"within {choices.radius_km:g} km"
    marks: list[tuple[object, str, Artist]] = [
        (True, "Past track", Line2D([], [], **_PAST)),
        (singles, "Forecast track", Line2D([], [], **_AHEAD)),
        (len(singles) < len(storms), f"Forecasts, to at most {_NEAR_H} h", Line2D([], [], **_THIN)),
        *((True, words, patch) for words, patch in cones.items()),
        (members, f"{members} ensemble members", Line2D([], [], **_THIN)),
        (
            len(choices.places),
            f"{near.capitalize()} of the place" if _has_rings(choices) else "Place",
            Line2D([], [], markevery=[1], ls="-" if _has_rings(choices) else "", **_PLACE),
        ),
        *((choices.strikes, words, shade) for words, shade in strike_key().items()),
    ]
    edges = _CATEGORY_FROM[unit]
    ranges = [f"under {edges[0]}", *(f"{a} to {b - 1}" for a, b in pairwise(edges))]
    ranges.append(f"over {edges[-1] - 1}")
    names = _TYPHOON_NAMES if {storm.basin for storm in storms} == {"WP"} else _FORCE_NAMES
    winds = [f"{name}\n{x} {unit}" for name, x in zip(names, ranges, strict=True)]
    if any(x["wind_ms"].isna().any() for s in storms for x in (s.past, s.cases[-1].track)):
        winds.append("No wind\ngiven")
    dots = [Line2D([], [], ls="", marker="o", ms=9, mfc=c, mec=INK, mew=0.6) for c in _COLOURS]

    def legend(entries: dict[str, Artist], height_inches: float, **style: Any) -> None:
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="center left",
            bbox_to_anchor=(_LEFT, height_inches),
            bbox_transform=figure.dpi_scale_trans,
            ncols=len(entries),
            fontsize=9,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            **style,
        )

    def note(words: str, height_inches: float, **style: Any) -> None:
        figure.text(_LEFT, height_inches, words, transform=figure.dpi_scale_trans, **style)

    legend(
        {words: mark for shown, words, mark in marks if shown},
        1.38,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    legend(dict(zip(winds, dots, strict=False)), 1.0, handlelength=1, columnspacing=1.6)
    if cones:
        note(
            "At each lead time, the centre is in the cone's circle two times in three. The cone "
            "is not the storm's size: wind, rain and surge reach far beyond it.",
            0.53,
            fontsize=9,
            color=INK,
        )
    if choices.strikes:
        last_lead_h = forecast["lead_h"].values[-1]
        note(
            f"Shades give the chance that the centre passes {near} by {last_lead_h} h, "
            f"from {forecast.sizes['member']:,} members. Wind, rain and surge reach far beyond it.",
            0.53,
            fontsize=9,
            color=INK,
        )
    advice = "" if is_simulated(forecast) else " Follow your national weather service."
    note(disclaimer(forecast) + advice, 0.2, fontsize=11, fontweight="bold", color=RED)
