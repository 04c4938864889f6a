"""One step function and one loop for every model."""

from tcjax.training.recipe import Config, load_config
from tcjax.training.study import Study, Variant

__all__ = ["Config", "Study", "Variant", "load_config"]
