"""This module lays a forecast out as tables for the terminal."""

import textwrap
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr
from rich.table import Table
from rich.text import Text

from tcjax.console import new_table, plural, printable
from tcjax.errors import TcjaxError
from tcjax.forecasting.leads import daily_leads
from tcjax.forecasting.request import describe_storm
from tcjax.forecasting.strike import LEAST_SHOWN, landfall, strike_table
from tcjax.forecasting.writers.storms import (
    StormForecasts,
    disclaimer,
    percent,
    split_by_storm,
    whole_wind,
)
from tcjax.geo import describe_position
from tcjax.types import STRIKE_RADIUS_KM

_MOST_FORECASTS = 5000
_NOTE_WIDTH = 88
_FEW_PLACES = 20
"""More places than this are printed likeliest first, and without the unlikely ones."""
_TIME_HEADERS = "earliest\nUTC", "likeliest\nUTC"


def forecast_tables(forecast: xr.Dataset, knots: bool = False) -> list[Table]:
    """Return a table for each storm of `forecast`, with wind in knots if `knots` is true.

    A row is a lead time or, if the storm has several forecasts, an initial time.
    """
    if (count := forecast.sizes["case"]) > _MOST_FORECASTS:
        raise TcjaxError(
            f"{count:,} forecasts are too many to print. Add --out forecasts.csv, or --storm."
        )
    unit, notice = "kt" if knots else "m/s", disclaimer(forecast)
    return [
        (_by_lead_time if len(storm.cases) == 1 else _by_initial_time)(storm, unit, notice)
        for storm in split_by_storm(forecast)
    ]


def strikes_table(forecast: xr.Dataset, places: pd.DataFrame, radius_km: float) -> Table:
    """Return, for each case and place, the chance of a strike by each day, and its times."""
    leads_h = daily_leads(forecast)
    last_h = leads_h[-1]
    chances = strike_table(forecast, places, radius_km)
    chances = chances[chances["lead_h"].isin(leads_h)]
    by_day = chances["probability"].to_numpy().reshape(-1, len(leads_h))
    final = chances[chances["lead_h"] == last_h].reset_index(drop=True)
    final["case"] = final.index // len(places)
    notes = [
        f"From {forecast.sizes['member']:,} ensemble members.",
        f"Storm and typhoon: the chance by {last_h} h, with 34 kt or more and with 64 kt.",
        "Of the members that come, a tenth do by the earliest time, and half by the likeliest.",
    ]
    if len(places) > _FEW_PLACES:
        final = final.sort_values(["case", "probability"], ascending=[True, False], kind="stable")
        if unlikely := (is_unlikely := final["probability"] < LEAST_SHOWN).sum():
            final = final[~is_unlikely]
            notes.append(f"Left out: {plural(unlikely, 'row')} under {LEAST_SHOWN:.0%}.")
    notes.append("For every place and lead time, add --strikes-out strikes.csv.")
    rows = (
        [
            printable(row["place"]),
            *map(
                percent, [*by_day[i], row["tropical_storm_probability"], row["typhoon_probability"]]
            ),
            *_times(row),
        ]
        for i, row in zip(final.index, final.to_dict("records"), strict=True)
    )
    days_headers = (f"by\n{lead_h} h" for lead_h in leads_h)
    return _table_of_cases(
        f"Probability that the centre passes within {radius_km:g} km",
        forecast,
        final,
        ["place", *days_headers, "as a\nstorm", "as a\ntyphoon", *_TIME_HEADERS],
        rows,
        *notes,
    )


def landfall_table(forecast: xr.Dataset, knots: bool = False) -> Table:
    """Return, for each case, the chance of its next landfall, and the likeliest place and time."""
    landfalls, unit = landfall(forecast), "kt" if knots else "m/s"
    rows = (
        [
            percent(row["probability"]),
            *_position_and_wind(row, unit),
            percent(row["place_probability"]),
            *_times(row),
        ]
        for row in landfalls.to_dict("records")
    )
    return _table_of_cases(
        f"Next landfall, by {forecast['lead_h'].values[-1]} h",
        forecast,
        landfalls,
        ["chance", "likeliest\nposition", f"wind\n{unit}", "chance\nthere", *_TIME_HEADERS],
        rows,
        f"Chance there: of a landfall within {STRIKE_RADIUS_KM:g} km of that position.",
        "The earliest time is for any coast. Small islands do not count.",
        disclaimer(forecast),
    )


def _table_of_cases(
    title: str,
    forecast: xr.Dataset,
    cases: pd.DataFrame,
    headers: list[str],
    rows: Iterable[list[str]],
    *notes: str,
) -> Table:
    """Return a table whose rows begin with their case, or whose title names the only one."""
    keys = ["storm_id", "name", "model", "init_time"]

    def words(storm_id: str, name: str, model: str, time: pd.Timestamp) -> list[str]:
        return [printable(describe_storm(storm_id, name)), model, f"{time:%Y-%m-%dT%H}"]

    if forecast.sizes["case"] == 1:
        only = "{}, by {} from {} UTC".format(*words(*forecast[keys].to_dataframe()[keys].iloc[0]))
        return _table(f"{title}\n{only}", headers, rows, *notes)
    labelled = (
        [*words(*case), *row] for case, row in zip(cases[keys].to_numpy(), rows, strict=True)
    )
    return _table(title, ["storm", "model", "initial time UTC", *headers], labelled, *notes)


def _times(row: dict) -> list[str]:
    times = row["earliest_time"], row["likeliest_time"]
    return ["" if pd.isna(time) else f"{time:%d %b %H}" for time in times]


def _by_lead_time(storm: StormForecasts, unit: str, notice: str) -> Table:
    rows = (
        [
            f"{row['lead_h']} h",
            f"{row['valid_time']:%a %d %b %H:%M}",
            *_position_and_wind(row, unit),
            _whole(row["pressure_hpa"]),
            _whole(row["cone_km"] or np.nan),
            percent(row["survival"]) if row["lead_h"] else "",
        ]
        for row in storm.cases[0].rows.to_dict("records")
    )
    case = storm.cases[0]
    notes = [case.ending, case.continuation]
    if rapid := percent(case.rows.iloc[0].get("rapid_intensification", np.nan)):
        notes.append(f"Rapid intensification, by 15 m/s (30 kt) in the next 24 h: {rapid}.")
    notes.append(f"Wind: {storm.describe_wind()}. Lasts: the chance that the storm still exists.")
    if case.rows["cone_km"].any():
        notes.append("Cone: the radius that holds the centre two times in three.")
    return _table(
        f"{storm.label}\n{storm.describe_forecasts()}",
        ["lead time", "valid UTC", "position", f"wind {unit}", "pressure hPa", "cone km", "lasts"],
        rows,
        *filter(None, notes),
        notice,
    )


def _by_initial_time(storm: StormForecasts, unit: str, notice: str) -> Table:
    leads_h, rows = [0, 24, 72], []
    for case in storm.cases:
        shown = case.rows.set_index("lead_h").reindex(leads_h).to_dict("records")
        cells = (cell for row in shown for cell in _position_and_wind(row, unit))
        rows.append([f"{case.init_time:%Y-%m-%dT%H}", *cells])
    return _table(
        f"{storm.label}\n{storm.describe_forecasts()}",
        ["initial time UTC", *(x for h in leads_h for x in (f"at {h} h", unit))],
        rows,
        f"Wind: {storm.describe_wind()}. For every lead time, add --out forecasts.csv.",
        "A blank is after the storm has most likely gone.",
        notice,
    )


def _table(title: str, headers: list[str], rows: Iterable[list[str]], *notes: str) -> Table:
    """Return a table of `Text`, since rich would read a name in square brackets as a style."""
    notes = tuple(line for note in notes for line in textwrap.wrap(note, _NOTE_WIDTH))
    table = new_table(max([*title.splitlines(), *notes], key=len), headers)
    table.title = Text(title, "bold")
    table.caption, table.caption_justify = Text("\n".join(notes) + "\n"), "left"
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _position_and_wind(row: dict, unit: str) -> list[str]:
    position = "" if pd.isna(row["lat"]) else describe_position(row["lat"], row["lon"])
    return [position, _whole(float(whole_wind(row["wind_ms"], unit)))]


def _whole(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.0f}"
