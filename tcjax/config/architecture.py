"""What every model declares. Training, forecasting and scoring know nothing else of it."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tcjax.config.inputs import Needs
from tcjax.config.settings import Settings
from tcjax.types import FEATURE_COUNT, Inputs, Leaf, Losses, Prediction, Scale, Targets, Track

if TYPE_CHECKING:
    import flax.linen as nn

FIRST_STAGE = "first_stage"
"""The name of the submodule that holds a model's first stage."""


class Architecture(Settings):
    """A model's settings, and what follows from them. Its annotated fields are `model.*`."""

    name: ClassVar[str]
    trainable: ClassVar[bool] = True
    outside_network: ClassVar[tuple[str, ...]] = ()
    """Two models that differ in these settings alone can use each other's weights as they are."""

    @property
    @abstractmethod
    def needs(self) -> Needs:
        """The inputs that the module takes, and the targets that the loss does."""

    @abstractmethod
    def module(self) -> "nn.Module":
        """Return a module that takes `(inputs: Inputs, train: bool = False)` to a `Prediction`."""

    @abstractmethod
    def loss(self, prediction: Prediction, targets: Targets, progress: Leaf) -> Losses:
        """Return the loss's named, weighted terms. `progress` runs from 0 to 1 over training."""

    def network_settings(self) -> dict[str, Any]:
        """Return the settings, by dotted name, that say what its weights mean."""
        return {name: x for name, x in self.flatten().items() if name not in self.outside_network}

    def first_stage(self) -> "Architecture | None":
        """Return the model, if any, whose trained variables the submodule `first_stage` takes."""
        return None

    def frozen(self, path: tuple[str, ...]) -> bool:
        """Return whether training leaves the weight or statistic at that path as it is."""
        return path[0] == FIRST_STAGE and self.first_stage() is not None

    def has_own_code(self) -> bool:
        """Return whether any of its code is the user's, which a stored model does not hold."""
        return not type(self).__module__.startswith("tcjax.")

    def example_inputs(self, batch_size: int = 1) -> Inputs:
        """Return a storm on a steady course in blank fields, as the module takes it."""
        needs = self.needs
        steps = np.tile(np.arange(needs.history, dtype=np.float32), (batch_size, 1))
        history = Track(15 + 0.4 * steps, 140 - steps, 25 + steps, 985 - 2 * steps)
        fields, scales = {}, {}
        for name, group in needs.fields.items():
            channels = len(group.channels)
            fields[name] = np.zeros((batch_size, needs.frames, *group.shape, channels), np.float32)
            zeros = np.zeros((batch_size, channels), np.float32)
            scales[name] = Scale(mean=zeros, std=zeros + 1)
        return Inputs(
            history=history,
            history_known=Track(*(np.ones(steps.shape, bool) for _ in history)),
            features=np.zeros((batch_size, FEATURE_COUNT), np.float32),
            features_known=np.ones((batch_size, FEATURE_COUNT), bool),
            season=np.tile(np.array([-1, 0], np.float32), (batch_size, 1)),
            fields=fields,
            field_scales=scales,
            predictors={name: np.zeros_like(steps) for name in needs.predictor_names},
            predictors_known={name: np.ones(steps.shape, bool) for name in needs.predictor_names},
            southern=np.zeros(batch_size, bool),
        )
