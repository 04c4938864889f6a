"""The model zoo. Importing a model's file registers it."""

from tcjax.models.afr import AFR
from tcjax.models.architecture import Architecture
from tcjax.models.cliper import Cliper
from tcjax.models.extrapolation import Extrapolation
from tcjax.models.registry import create_model, example_inputs, list_models, register

__all__ = [
    "AFR",
    "Architecture",
    "Cliper",
    "Extrapolation",
    "create_model",
    "example_inputs",
    "list_models",
    "register",
]
