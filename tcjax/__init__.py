"""Typhoon track forecasting in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

from tcjax.errors import TcjaxError

if TYPE_CHECKING:
    from tcjax.models import create_model, example_inputs, list_models
    from tcjax.sources.fields import open_fields
    from tcjax.sources.tracks import read_tracks

__all__ = [
    "TcjaxError",
    "create_model",
    "example_inputs",
    "list_models",
    "open_fields",
    "read_tracks",
]

_HOMES = {
    "create_model": "tcjax.models",
    "example_inputs": "tcjax.models",
    "list_models": "tcjax.models",
    "open_fields": "tcjax.sources.fields",
    "read_tracks": "tcjax.sources.tracks",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading tracks does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module 'tcjax' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
