"""Files, maps and printed tables all take a forecast storm by storm, in the form given here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.console import printable
from tcjax.forecasting.ending import LEAST_SURVIVAL, LEAST_WIND_MS
from tcjax.forecasting.request import describe_storm
from tcjax.forecasting.result import NOT_A_WARNING, as_table
from tcjax.geo import KNOT_MS, Numbers, basin_of, wrap_degrees
from tcjax.types import Track

_FIX = ["time", "lat", "lon", "wind_ms", "pressure_hpa"]


class CaseForecast(NamedTuple):
    """This is the forecast of one storm from one initial time.

    Its longitudes run on past 0 and 360, so that no line leaps round the Earth. `rows` has the
    CSV's columns, from lead time 0 on. `members` holds each ensemble member's fixes at
    `member_leads_h`, as (member, lead time), with NaN after its end. `ending` and `continuation`
    are sentences on where it ends and on whose track it goes on, or are "".
    """

    model: str
    init_time: pd.Timestamp
    rows: pd.DataFrame
    member_leads_h: NDArray
    members: Track
    ending: str
    continuation: str

    def member_fixes(self) -> Iterator[tuple[NDArray, Track]]:
        """Yield each ensemble member's lead times and fixes, up to its end."""
        for member in zip(*self.members, strict=True):
            lives = ~np.isnan(member[0])
            yield self.member_leads_h[lives], Track(*(values[lives] for values in member))

    @property
    def track(self) -> pd.DataFrame:
        """Return the rows that have a position."""
        return self.rows[self.rows["lat"].notna()]


class StormForecasts(NamedTuple):
    """These are one storm's forecasts, earliest first, and its fixes to the last initial time."""

    storm_id: str
    name: str
    wind_period_min: float
    past: pd.DataFrame
    cases: list[CaseForecast]

    @property
    def label(self) -> str:
        """Return the storm's name and id, on one line."""
        return printable(describe_storm(self.storm_id, self.name))

    @property
    def basin(self) -> str:
        """Return ATCF's code for the basin that the storm is in at its first initial time."""
        initial = self.cases[0].rows.iloc[0]
        return str(basin_of(initial["lat"], initial["lon"]))

    def describe_forecasts(self) -> str:
        """Return a line that names the models and the initial times."""
        first, last = self.cases[0], self.cases[-1]
        models = " and ".join(dict.fromkeys(case.model for case in self.cases))
        if first is last:
            return f"Forecast by {models} from {first.init_time:%a %d %b %Y %H:%M} UTC"
        return (
            f"{len(self.cases)} forecasts by {models}, from {first.init_time:%d %b %Y %H:%M} "
            f"to {last.init_time:%d %b %Y %H:%M} UTC"
        )

    def describe_wind(self) -> str:
        """Return the period that the storm's winds are averaged over, in words."""
        if np.isnan(self.wind_period_min):
            return "averaging period unknown"
        return f"{self.wind_period_min:g}-minute mean"


def split_by_storm(forecast: xr.Dataset, tracks: xr.Dataset | None = None) -> list[StormForecasts]:
    """Return each storm's part of `forecast`, with its earlier fixes from any `tracks`."""
    forecast = forecast.assign_coords(case=np.arange(forecast.sizes["case"]))
    table = as_table(forecast, ("case", "wind_period_min"))
    leads_h = forecast["lead_h"].to_numpy()
    paths = np.full((4, *(forecast.sizes.get(x, 0) for x in ("case", "member", "lead_h"))), np.nan)
    for values, name in zip(paths, Track._fields, strict=True):
        values[:] = forecast.get(f"member_{name}", np.nan)
    endings = _endings(forecast)
    fixes = table.iloc[:0].assign(time=table["init_time"].iloc[:0])
    if tracks is not None:
        fixes = tracks.to_dataframe()
        fixes = fixes[fixes["storm_id"].isin(table["storm_id"])]

    storms = []
    for storm_id, rows in table.groupby("storm_id", sort=False):
        rows = rows.sort_values(["init_time", "case", "lead_h"])
        initial = rows.drop_duplicates("case").rename(columns={"init_time": "time"})
        known = fixes[(fixes["storm_id"] == storm_id) & (fixes["time"] <= initial["time"].max())]
        past = pd.concat([initial[_FIX], known[_FIX]]).drop_duplicates("time")
        past = past.sort_values("time", ignore_index=True)
        past["lon"] = np.unwrap(past["lon"], period=360)
        lon_by_time = past.set_index("time")["lon"]

        cases = []
        for _, own in rows.groupby("case", sort=False):
            first = own.iloc[0]
            lon, i = lon_by_time[first["init_time"]], first["case"]
            members = Track(*paths[:, i])._replace(lon=_unwrap(paths[1, i], lon))
            own = own.assign(lon=_unwrap(own["lon"], lon))
            rest = own, leads_h, members, endings[i], _continuation(own)
            cases.append(CaseForecast(first["model"], first["init_time"], *rest))
        name, period_min = first[["name", "wind_period_min"]]
        storms.append(StormForecasts(str(storm_id), name, period_min, past, cases))
    return storms


def _endings(forecast: xr.Dataset) -> list[str]:
    if not {"gone_by_h", "survival"} <= forecast.variables.keys():
        return [""] * forecast.sizes["case"]
    gone_by_h = forecast["gone_by_h"]
    chances = forecast["survival"].where(forecast["lead_h"] == gone_by_h).sum("lead_h", min_count=1)
    sentences = []
    for lead_h, reason, chance in zip(
        gone_by_h.values, forecast["end_reason"].values, chances.values, strict=True
    ):
        why = f"its wind falls under {LEAST_WIND_MS:g} m/s"
        if chance < LEAST_SURVIVAL:  # It is rounded down, to stay under that limit.
            why = f"{percent(np.floor(100 * chance) / 100)} that it lasts"
        words = (
            f"The forecast ends before {lead_h:.0f} h, as the storm most likely {reason} ({why})."
        )
        sentences.append("" if np.isnan(chance) else words)
    return sentences


def _continuation(rows: pd.DataFrame) -> str:
    """Return a sentence on the positions of a case that another model gave, if any."""
    by = rows.get("position_by", rows["model"])
    is_borrowed = (by != rows["model"]) & rows["lat"].notna()
    if not is_borrowed.any():
        return ""
    last_own_h = rows["lead_h"][~is_borrowed].max()
    between_h = rows["lead_h"][is_borrowed & (rows["lead_h"] < last_own_h)]
    parts = [f"at {', '.join(map(str, between_h))} h"] if len(between_h) else []
    if rows["lead_h"].max() > last_own_h:
        parts.append(f"after {last_own_h} h")
    return f"The positions {' and '.join(parts)} are filled in by {by[is_borrowed].iloc[0]}."


def percent(share: float) -> str:
    """Return a percentage, but never 0 or 100, which no forecast can promise."""
    if np.isnan(share):
        return ""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def is_simulated(forecast: xr.Dataset) -> bool:
    """Return whether `forecast` is of simulated storms."""
    return forecast.attrs.get("data") == "simulated"


def disclaimer(forecast: xr.Dataset) -> str:
    """Return the words that say that `forecast` is no warning, and whether it is simulated."""
    return f"SIMULATED data. {NOT_A_WARNING}" if is_simulated(forecast) else NOT_A_WARNING


def whole_wind(wind_ms: Numbers, unit: str) -> NDArray:
    """Return `wind_ms` as whole numbers of `unit`, which is "kt" or "m/s"."""
    return np.round(np.divide(wind_ms, KNOT_MS if unit == "kt" else 1))


def _unwrap(lon: Numbers, initial_lon: float) -> NDArray:
    """Return longitudes that go the short way from `initial_lon` to each next. NaN stays NaN."""
    east = wrap_degrees(np.subtract(lon, initial_lon))
    known = ~np.isnan(np.atleast_2d(east)).all(0)
    east[..., known] = np.unwrap(east[..., known], period=360)
    return initial_lon + east
