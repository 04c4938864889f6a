"""Models' scores on their test storms, from best tracks and as real time gives them."""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

from tcjax.data.augmentation import MEAN_OF_NORMAL_2D, Noise
from tcjax.data.cases import Past
from tcjax.data.dataset import open_dataset
from tcjax.data.eligibility import split_samples
from tcjax.forecasting.forecaster import Forecaster, load
from tcjax.models import Extrapolation
from tcjax.types import Track
from tcjax.verification.own_forecasts import scored_forecasts
from tcjax.verification.scores import case_errors

LEADS_H = [6, 12, 24, 48, 72, 120]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=open_dataset)
    parser.add_argument("folds", nargs="+", type=load)
    parser.add_argument("--since", type=int, default=1979, help="the first year to score")
    args = parser.parse_args()

    rng, sigma_km = np.random.default_rng(0), 20 / MEAN_OF_NORMAL_2D
    inputs: dict[str, Callable[[Past], Past]] = {
        "best tracks": lambda past: past,
        "fixes 20 km off": lambda past: Noise([rng], len(past.month)).move_fixes(past, sigma_km),
        "6 h of history": lambda past: past.without(np.arange(5) < 3, *Track._fields),
        "no wind or pressure": lambda past: past.without(True, "wind_ms", "pressure_hpa"),
    }
    baseline = Forecaster.untrained(Extrapolation(leads_h=tuple(range(6, 121, 6))))
    tests = [split_samples(args.data, f.record.needs, f.record.split)["test"] for f in args.folds]
    tests = [test[(test.initial_fixes["time"].dt.year >= args.since).to_numpy()] for test in tests]
    for name, change in inputs.items():
        pasts = [change(test.past(frames=False)) for test in tests]
        ours, theirs = (
            case_errors(pd.concat(map(scored_forecasts, models, tests, pasts)), args.data.fixes)
            for models in (args.folds, [baseline] * len(tests))
        )
        ours = ours.assign(inside=ours["error_km"] <= ours["cone_km"])
        columns = ["error_km", "inside", "crps_km", "crps_by_lead_km"]
        table = ours.groupby("lead_h")[columns].mean()
        table.insert(
            1, "skill", 1 - table["error_km"] / theirs.groupby("lead_h")["error_km"].mean()
        )
        to_72_h = table["inside"].loc[:72]
        print(f"\n{name}: {sum(map(len, tests)):,} cases")
        print(table.loc[LEADS_H].round(3).T.to_string())
        print(f"The cone holds {to_72_h.min():.1%} to {to_72_h.max():.1%} at the leads to 72 h.")


if __name__ == "__main__":
    main()
