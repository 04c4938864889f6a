"""Fitting a cone to a model's errors on samples that it did not train on."""

from collections.abc import Iterable, Iterator
from typing import Any

from tcjax.data.augmentation import MEAN_OF_NORMAL_2D, Noise
from tcjax.data.cases import Cases
from tcjax.forecasting.forecaster import Forecaster
from tcjax.forecasting.spread import HeldOut, Spread


def calibrate(held_out: Iterable[tuple[Forecaster, Cases]]) -> dict[str, Any] | None:
    """Return the arrays of a cone for models' errors on samples that they did not train on."""
    return fit_cone(forecast for each in held_out for forecast in held_out_forecasts(*each))


def held_out_forecasts(model: Forecaster, samples: Cases) -> Iterator[HeldOut]:
    """Yield the samples' forecast and, for a model of rough or incomplete tracks, such tracks'."""
    settings, past = model.record.training, samples.past(frames=False)
    noise = Noise.fixed(len(samples))
    yield HeldOut(samples, past, model.forecast_cases(samples, past))
    if settings.augment and (settings.real_time_km or settings.gaps):
        degraded = noise.degrade(past, settings, samples.needs)
        yield HeldOut(samples, degraded, model.forecast_cases(samples, degraded))
    if settings.augment and settings.real_time_km:
        rough = noise.move_fixes(past, settings.real_time_km / MEAN_OF_NORMAL_2D)
        yield HeldOut(samples, rough, model.forecast_cases(samples, rough), is_rough=True)


def fit_cone(forecasts: Iterable[HeldOut]) -> dict[str, Any] | None:
    """Return the arrays of a cone, if the forecasts are enough for one."""
    spread = Spread.fit(list(forecasts))
    return spread._asdict() if spread else None
