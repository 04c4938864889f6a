"""Typhoon track forecasting in JAX and Flax. docs/api.md describes each public name."""

import importlib
from typing import TYPE_CHECKING, Any

from tcjax.errors import TcjaxError as TcjaxError

if TYPE_CHECKING:
    from tcjax.data.dataset import open_dataset as open_dataset
    from tcjax.data.prepare import prepare as prepare
    from tcjax.forecasting.forecaster import forecast as forecast
    from tcjax.forecasting.forecaster import load as load
    from tcjax.forecasting.result import as_table as as_table
    from tcjax.forecasting.strike import landfall as landfall
    from tcjax.forecasting.strike import strike_probability as strike_probability
    from tcjax.forecasting.strike import strike_table as strike_table
    from tcjax.models import create_model as create_model
    from tcjax.models import example_inputs as example_inputs
    from tcjax.models import list_models as list_models
    from tcjax.reports.forecasts import save_forecast as save_forecast
    from tcjax.reports.forecasts import save_strikes as save_strikes
    from tcjax.reports.scores import evaluate as evaluate
    from tcjax.sources.fields import open_fields as open_fields
    from tcjax.sources.places import read_places as read_places
    from tcjax.sources.tracks import read_forecasts as read_forecasts
    from tcjax.sources.tracks import read_tracks as read_tracks
    from tcjax.store.configs import load_config as load_config
    from tcjax.studies.running import run_study as run_study
    from tcjax.training.fitting import fine_tune as fine_tune
    from tcjax.training.fitting import train as train
    from tcjax.training.own_loop import batches as batches
    from tcjax.training.own_loop import initial_variables as initial_variables
    from tcjax.training.own_loop import optimiser as optimiser
    from tcjax.training.saving import export as export
    from tcjax.training.saving import save_model as save_model

_FUNCTIONS = {
    "data.dataset": ["open_dataset"],
    "data.prepare": ["prepare"],
    "forecasting.forecaster": ["forecast", "load"],
    "forecasting.result": ["as_table"],
    "forecasting.strike": ["landfall", "strike_probability", "strike_table"],
    "models": ["create_model", "example_inputs", "list_models"],
    "reports.forecasts": ["save_forecast", "save_strikes"],
    "reports.scores": ["evaluate"],
    "sources.fields": ["open_fields"],
    "sources.places": ["read_places"],
    "sources.tracks": ["read_forecasts", "read_tracks"],
    "store.configs": ["load_config"],
    "studies.running": ["run_study"],
    "training.fitting": ["fine_tune", "train"],
    "training.own_loop": ["batches", "initial_variables", "optimiser"],
    "training.saving": ["export", "save_model"],
}
_HOMES = {name: module for module, names in _FUNCTIONS.items() for name in names}
_MODULES = ["config", "layers", "models", "types"]

__all__ = ["TcjaxError", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading tracks does not wait for JAX."""
    if name in _MODULES:
        return importlib.import_module(f"tcjax.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tcjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tcjax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
