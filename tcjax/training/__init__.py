"""One step function and one loop for every model."""

from tcjax.training.recipe import Config, load_config

__all__ = ["Config", "load_config"]
