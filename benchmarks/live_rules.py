"""The figures behind a live forecast's rules for typos, blanks and the choice of model."""

import argparse
import logging

import numpy as np
import pandas as pd
import xarray as xr

from tcjax import as_table, load, read_tracks
from tcjax.config import Needs
from tcjax.data.cases import Cases
from tcjax.data.dataset import Dataset
from tcjax.data.eligibility import find_samples
from tcjax.data.life import Origin
from tcjax.data.prepare import dataset_of_fixes, six_hourly
from tcjax.forecasting.life import shipped_life
from tcjax.forecasting.typos import find_typos
from tcjax.verification.scores import case_errors

TEST_YEARS = [2015, 2016, 2017]
MODELS = ["cliper-wnp", "cliper-global"]
BANDS_DEG = [80, 100, 105, 110, 115, 140, 160, 170, 180, 210]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for source in "--cma", "--hurdat2", "--adecks":
        parser.add_argument(source, required=True)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    cma = read_tracks(args.cma)
    count_typos(Cases.at_every_fix(dataset_of(read_tracks(args.adecks)), Needs()))
    score_blanks(find_samples(dataset_of(cma.isel(fix=cma["time"].dt.year == 2022)), Needs()))
    score_by_longitude(read_tracks(["ibtracs", args.hurdat2]))


def dataset_of(tracks: xr.Dataset) -> Dataset:
    return dataset_of_fixes(six_hourly(tracks), None, Needs())


def count_typos(samples: Cases) -> None:
    """Print how many real fixes the rule refuses, and how many made-up slips it finds."""
    samples = samples[samples.past_rows(2).min(1) >= 0]
    years = samples.initial_fixes["time"].dt.year
    other, test = (samples[years.isin(TEST_YEARS).to_numpy() == flag] for flag in (False, True))
    for name, part, past in [
        ("other years", other, other.past()),
        ("test years", test, test.past()),
        ("all years", samples, samples.past()),
        ("with no wind", samples, samples.past().without(True, "wind_ms")),
    ]:
        starts = part.initial_fixes.assign(typo=find_typos(part, past)).query("typo != ''")
        fixes = starts.assign(fix=starts["typo"].str.partition(",")[0])[["storm_id", "fix"]]
        print(
            f"Real-time fixes, {name}: {len(fixes.drop_duplicates())} of {len(part):,} refused, "
            f"which bar {len(starts)} initial times."
        )
    is_storm = samples.past().track.wind_ms[:, -2] >= 17
    storms = samples[(samples.past_rows(3) >= 0).all(1) & is_storm]
    for slip_deg in 2, 3, 5, 10:
        past = storms.past()
        past.track.lon[:, -1] += slip_deg
        found = np.mean([typo != "" for typo in find_typos(storms, past)])
        print(f"A tropical storm's last longitude {slip_deg} degrees off: {found:.1%} found.")


def score_blanks(samples: Cases) -> None:
    typhoons, model = samples[samples.past().track.wind_ms[:, -1] >= 33], load(MODELS[0])
    past, last = typhoons.past(), np.arange(5) == 4
    true_ms = typhoons.future().track.wind_ms[:, 1]
    print(f"\nWind error at 6 h on {len(typhoons)} typhoon cases, m/s:")
    for name, blanked in {
        "no blank": past,
        "last wind blank": past.without(last, "wind_ms"),
        "every wind blank": past.without(True, "wind_ms"),
        "last wind and pressure blank": past.without(last, "wind_ms", "pressure_hpa"),
        "every wind and the last pressure blank": past.without(True, "wind_ms").without(
            last, "pressure_hpa"
        ),
    }.items():
        forecast = model.forecast_cases(typhoons, blanked)
        forecast_ms = shipped_life().fill(forecast, Origin.of(typhoons, blanked))["wind_ms"][:, 1]
        print(f"  {name}: {float(abs(forecast_ms - true_ms).mean()):.1f}")


def score_by_longitude(tracks: xr.Dataset) -> None:
    """Print both track models' errors on the northern storms that neither trained on."""
    storms, models = dataset_of(tracks), list(map(load, MODELS))
    fixes = storms.fixes
    barred = set(fixes["storm_id"][fixes["time"].dt.year.isin(TEST_YEARS)]).union(
        *(model.stored.storms_seen(fixes, ("train",)) for model in models)
    )
    samples = find_samples(storms, models[0].record.needs).of_storms(
        set(fixes["storm_id"]) - barred
    )
    samples = samples[samples.past().track.lat[:, -1] > 0]
    errors = pd.concat(case_errors(as_table(m.forecast_cases(samples)), fixes) for m in models)
    starts = samples.initial_fixes.assign(
        band=pd.cut(samples.initial_fixes["lon"], BANDS_DEG, right=False)
    )
    errors = errors[errors["lead_h"].isin([24, 72])].merge(
        starts.rename(columns={"time": "init_time"})[["storm_id", "init_time", "band"]]
    )
    table = errors.pivot_table("error_km", "band", ["lead_h", "model"], observed=True).round()
    by_storm = errors[errors["lead_h"] == 72].pivot_table(
        "error_km", ["band", "storm_id"], "model", observed=True
    )
    wins = (by_storm[MODELS[0]] < by_storm[MODELS[1]]).groupby("band", observed=True)
    table[72, "storms"], table[72, f"won by {MODELS[0]}"] = wins.size(), wins.sum()
    print(f"\nTrack error in km, by the initial longitude:\n{table.to_string()}")


if __name__ == "__main__":
    main()
