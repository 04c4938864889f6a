"""Scores with 95% intervals, from resampling whole storms: a storm's errors are not independent."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tcjax.verification.scores import Score, error_sizes, finish

_RESAMPLES = 2000


def scores_with_intervals(errors: pd.DataFrame, scores: Sequence[Score]) -> pd.DataFrame:
    """A row for each model, lead and score. Several errors on one case are averaged."""
    sizes, rows = error_sizes(errors), []
    for (model, lead_h), cases in errors.groupby(["model", "lead_h"], observed=True):
        for score in scores:
            known = cases.assign(size=sizes[score]).dropna(subset="size")
            by_case = known.groupby(["storm_id", "init_time"])["size"].mean()
            if by_case.empty:
                continue
            total, count = by_case.groupby("storm_id").agg(["sum", "size"]).to_numpy().T
            drawn = np.random.default_rng(0).integers(len(total), size=(_RESAMPLES, len(total)))
            means = total[drawn].sum(1) / count[drawn].sum(1)
            figures = finish(score, np.array([by_case.mean(), *np.percentile(means, [2.5, 97.5])]))
            rows.append((model, lead_h, score, len(by_case), *figures))
    return pd.DataFrame(rows, columns=["model", "lead_h", "score", "n", "value", "low", "high"])
