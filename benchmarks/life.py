"""Whether forecasts and members behave as storms do, and whether their chances are true.

It takes every initial time of the storms of some years, the shortest-lived too.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax import load, open_dataset
from tcjax.data.cases import Cases
from tcjax.forecasting.ending import ended
from tcjax.forecasting.life import Life
from tcjax.forecasting.members import LEAST_MEMBERS
from tcjax.geo import basin_of, great_circle_km, wrap_degrees
from tcjax.sources.land import land_share
from tcjax.store.life import SHIPPED_LIFE
from tcjax.types import STEP_H, TYPHOON_MS, Track
from tcjax.verification.events import Tallies, forecasts_with_life, tally_life, tally_members
from tcjax.verification.selection import all_starts

ENOUGH_FORECASTS = 200
MEMBERS_COMPARED = 32
FIGURES = {
    "inland typhoons %": ("inland typhoon", "inland"),
    "mean km/h": ("kmh", "step"),
    "over 40 km/h %": ("over 40", "step"),
    "over 80 km/h %": ("over 80", "step"),
    "stall %": ("stalls", "fast"),
    "turn back %": ("turns back", "in westerlies"),
    "cross equator %": ("crosses", "track"),
}
"""Each is one count over another."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=lambda name: load(name, batch_size=256))
    parser.add_argument("data", type=open_dataset)
    parser.add_argument("--years", nargs="+", type=int, default=[2015, 2016, 2017])
    parser.add_argument("--life", type=Path, default=SHIPPED_LIFE)
    parser.add_argument("--every", type=int, default=1, help="take one initial time in so many")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    starts = all_starts(Cases.at_every_fix(args.data, args.model.record.needs))
    born = args.data.fixes.groupby("storm_id")["time"].min().dt.year
    starts = starts.of_storms(born.index[born.isin(args.years)])[:: args.every]

    tallies, counts = Tallies(), []
    for forecast, truth in forecasts_with_life(args.model, starts, Life(args.life), LEAST_MEMBERS):
        for entry in *tally_life(forecast, truth), *tally_members(forecast, truth):
            tallies.add("", *entry)
        counts += behaviours(forecast, truth)
    print(
        f"{args.model.record.name}: {len(starts):,} initial times of {len(starts.storm_ids)} storms"
    )
    print_chances(tallies)
    print_behaviour(pd.concat(counts))


def behaviours(forecast: xr.Dataset, truth: Track) -> list[pd.DataFrame]:
    """Return counts for each real, forecast and member's track, by the basin that it starts in."""
    lat, lon = truth.lat[:, 0], truth.lon[:, 0] % 360
    basins = basin_of(lat, lon).astype(object)
    basins[basins == "CP"] = "EP"
    basins[lat < 0] = np.where(lon[lat < 0] < 135, "SI", "SP")
    shown, some = ended(forecast), forecast.isel(member=slice(MEMBERS_COMPARED))
    tracks = {
        "real": [x[:, None] for x in truth],
        "forecasts": [shown[name].to_numpy()[:, None] for name in Track._fields],
        "members": [some[f"member_{name}"].to_numpy() for name in Track._fields],
    }
    return [
        count(*(x.reshape(-1, x.shape[-1]) for x in track[:3])).assign(
            basin=basins.repeat(track[0].shape[1]), kind=kind
        )
        for kind, track in tracks.items()
    ]


def count(lat: NDArray, lon: NDArray, wind_ms: NDArray) -> pd.DataFrame:
    """Return a row for each track. Inland is with no sea within 3 degrees either way."""
    lives, steps = ~np.isnan(lat), (lat[:, :-1], lon[:, :-1], lat[:, 1:], lon[:, 1:])
    inland = ((land_share(np.nan_to_num(lat), np.nan_to_num(lon), 3) == 1) & lives)[:, 1:]
    kmh, east = great_circle_km(*steps) / STEP_H, wrap_degrees(np.diff(lon))
    # It is in the westerlies from its first step east, poleward of 30 degrees, at over 30 km/h.
    westerlies = np.logical_or.accumulate((abs(lat[:, 1:]) > 30) & (east > 0) & (kmh > 30), axis=1)
    east_km = np.cumsum(east * np.cos(np.radians(lat[:, 1:])) * 111.2 * westerlies, axis=1)
    is_fast = kmh[:, 0] > 40
    return pd.DataFrame(
        {
            "track": 1,
            "step": (~np.isnan(kmh)).sum(1),
            "kmh": np.nansum(kmh, 1),
            "over 40": (kmh > 40).sum(1),
            "over 80": (kmh > 80).sum(1),
            "inland": inland.sum(1),
            "inland typhoon": (inland & (wind_ms[:, 1:] >= TYPHOON_MS)).sum(1),
            "fast": is_fast,
            "stalls": is_fast & (kmh < 10).any(1),
            "in westerlies": westerlies.any(1),
            "turns back": (np.fmax.accumulate(east_km, axis=1) - east_km > 500).any(1),
            "crosses": (lat * lat[:, :1] < 0).any(1),
            "top km/h": np.nan_to_num(kmh).max(1),
            "top latitude": np.nanmax(abs(lat), 1),
            "least m/s": np.nan_to_num(wind_ms[:, 1:], nan=99).min(1),
        }
    )


def print_chances(tallies: Tallies) -> None:
    scores, tenths = tallies.scores(), tallies.reliability().query(f"n >= {ENOUGH_FORECASTS}")
    tenths["off"] = (tenths["probability"] - tenths["frequency"]).abs()
    scores = scores.join(tenths.groupby(["event", "lead_h"])["off"].max(), on=["event", "lead_h"])
    scores["ratio"] = scores["expected"] / scores["seen"]
    for column, title in {
        "brier_skill": "Brier skill",
        "ratio": "Events expected over events seen",
        "off": f"Furthest that a tenth with {ENOUGH_FORECASTS} forecasts is from its frequency",
    }.items():
        table = scores.pivot_table(column, "event", "lead_h", sort=False)
        print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format, na_rep='')}")


def print_behaviour(counts: pd.DataFrame) -> None:
    if counts["basin"].nunique() > 1:
        counts = pd.concat([counts, counts.assign(basin="all")])
    groups = counts.groupby(["basin", "kind"])
    sums = groups.sum()
    table = pd.DataFrame(
        {
            title: (100 if "%" in title else 1) * sums[part] / sums[whole]
            for title, (part, whole) in FIGURES.items()
        }
    )
    table = table.join(groups.agg({"top km/h": "max", "top latitude": "max", "least m/s": "min"}))
    table.insert(0, "tracks", sums["track"])
    print(f"\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}")


if __name__ == "__main__":
    main()
