"""The one builder of `Inputs` and `Targets`, for training, scoring and live forecasts alike.

It takes a past and a future that are mirrored. Their frames pass through, for `FinishFrames`.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcjax.data.cases import Future, Past
from tcjax.data.features import cliper_features, season
from tcjax.data.mirror import Mirror
from tcjax.data.normalisation import Normalisation
from tcjax.types import Inputs, Scale, Targets, Track

# Regressions of six-hour changes, on the shipped track models' validation years.
_MS_PER_HPA, HPA_PER_MS, _PERSISTENCE = -0.55, -1.5, 0.6
_RECENT_FIXES = 3


def build_inputs(past: Past, mirror: Mirror, normalisation: Normalisation) -> Inputs:
    """Return what a network takes."""
    needs = mirror.needs
    history = fill_intensity(Track(*(values[:, -needs.history :] for values in past.track)))
    mean, std = np.array(normalisation.features).T
    features = (cliper_features(history, past.month) - mean) / std
    predictors = {}
    for name, values in past.predictors.items():
        mean, std = normalisation.predictors[name]
        nearest_known = pd.DataFrame(values[:, -needs.history :].T).ffill().bfill().to_numpy().T
        predictors[name] = (nearest_known - mean) / std
    return Inputs(
        *_filled(history, [normalisation.track[name].mean for name in Track._fields]),
        features=np.nan_to_num(features).astype(np.float32),
        features_known=~np.isnan(features),
        season=season(past.month).astype(np.float32),
        fields=past.fields,
        field_scales={
            name: Scale(*(np.tile(row, (len(features), 1)) for row in normalisation.scale(group)))
            for name, group in needs.fields.items()
        },
        predictors={name: np.nan_to_num(x).astype(np.float32) for name, x in predictors.items()},
        predictors_known={name: ~np.isnan(x) for name, x in predictors.items()},
        southern=mirror.southern,
    )


def build_targets(future: Future) -> Targets:
    """Return what a loss takes."""
    return Targets(*_filled(future.track, [0.0] * 4), future.fields, future.fields_known)


def _filled(track: Track, fills: list[float]) -> tuple[Track, Track]:
    """Return the track with `fills` in place of NaN, and where it had none."""
    known = Track(*(~np.isnan(values) for values in track))
    filled = map(np.where, known, track, fills)
    return Track(*(values.astype(np.float32) for values in filled)), known


def fill_intensity(history: Track) -> Track:
    """Return the history with the blanks in wind and pressure filled, where some are known.

    A model takes a history with no wind at all in its stride. A blank among known values would read
    as a sudden change to the training mean.
    """
    placed = ~np.isnan(history.lat)
    wind_ms = _fill(history.wind_ms, history.pressure_hpa * _MS_PER_HPA, placed)
    pressure_hpa = _fill(history.pressure_hpa, history.wind_ms * HPA_PER_MS, placed)
    return history._replace(wind_ms=wind_ms.clip(0), pressure_hpa=pressure_hpa)


def _fill(values: NDArray, guide: NDArray, placed: NDArray) -> NDArray:
    """Fill (sample, time) values. They change much as `guide` does."""
    blank = np.isnan(values)
    partial = (blank & placed).any(1) & ~blank.all(1)
    if not partial.any():
        return values
    own, guide = (_interpolate(x[partial]) for x in (values, guide))
    # An old value is a worse start than the model's own reading of the other quantity.
    own[blank[partial, -_RECENT_FIXES:].all(1) & ~np.isnan(guide[:, -1])] = np.nan
    own = _extend(_extend(own, guide)[:, ::-1], guide[:, ::-1])[:, ::-1]
    filled = values.copy()
    filled[partial] = np.where(placed[partial], own, np.nan)
    return filled


def _interpolate(values: NDArray) -> NDArray:
    return pd.DataFrame(values.T).interpolate(limit_area="inside").to_numpy(copy=True).T


def _extend(values: NDArray, guide: NDArray) -> NDArray:
    """Carry the last known values on: by the guide's change, or else by their own fading trend."""
    values, trend = values.copy(), np.zeros(len(values))
    for now in range(1, values.shape[1]):
        guided = guide[:, now] - guide[:, now - 1]
        estimate = values[:, now - 1] + np.where(np.isnan(guided), _PERSISTENCE * trend, guided)
        values[:, now] = np.where(np.isnan(values[:, now]), estimate, values[:, now])
        trend = np.nan_to_num(values[:, now] - values[:, now - 1])
    return values
