"""Climatology and persistence: a small network that corrects extrapolation from the track alone."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import NonNegativeFloat, PositiveInt

from tcjax.config import Architecture, Needs
from tcjax.config.inputs import Predictors
from tcjax.config.settings import Leads, Rate, Share, added
from tcjax.layers import MLP
from tcjax.models.extrapolation import extrapolate
from tcjax.models.losses import distance_error_deg, intensity_loss
from tcjax.models.registry import register
from tcjax.types import Inputs, Losses, Prediction, Targets

# Roughly what each changes by, beyond extrapolation, in a day.
POSITION_DEG, WIND_MS, PRESSURE_HPA = 2.0, 10.0, 15.0


class CliperNetwork(nn.Module):
    """One MLP gives every lead time's departure from extrapolation and persistence."""

    settings: "Cliper"

    @nn.compact
    def __call__(self, inputs: Inputs, train: bool = False) -> Prediction:
        history, leads_h = inputs.history, self.settings.leads_h
        pressure, pressure_known = history.pressure_hpa, inputs.history_known.pressure_hpa
        # The 53 features leave pressure out.
        tendency = jnp.diff(pressure) * (pressure_known[:, 1:] & pressure_known[:, :-1])
        x = jnp.column_stack(
            [
                inputs.features,
                ~inputs.features_known,
                (pressure[:, -1] - 980) / PRESSURE_HPA,
                tendency / (PRESSURE_HPA / 4),
                ~pressure_known,
                *([inputs.season, bends(inputs)] if self.settings.real_time else []),
            ]
        )
        if self.settings.basins:
            x += nn.Dense(x.shape[1], kernel_init=nn.initializers.zeros, name="basin")(
                basin(inputs)
            )
        x = jnp.column_stack([x, *(inputs.predictors[p.name] for p in self.settings.predictors)])
        x = MLP(self.settings.widths, self.settings.dropout, name="mlp")(x, train)
        head = nn.DenseGeneral((len(leads_h), 4), kernel_init=nn.initializers.zeros, name="head")
        change = dict(zip(leads_h, jnp.unstack(head(x), axis=1), strict=True))

        prediction = Prediction(
            offset_deg={
                lead_h: extrapolate(history, lead_h)
                + POSITION_DEG * lead_h / 24 * change[lead_h][:, :2]
                for lead_h in leads_h
            },
            wind_ms={
                lead_h: nn.relu(history.wind_ms[:, -1] + WIND_MS * change[lead_h][:, 2])
                for lead_h in leads_h
            },
            pressure_hpa={
                lead_h: pressure[:, -1] + PRESSURE_HPA * change[lead_h][:, 3] for lead_h in leads_h
            },
        )
        if self.settings.gives_intensity:
            return prediction
        return Prediction(prediction.offset_deg, intermediates={"with_intensity": prediction})


def basin(inputs: Inputs) -> Float[Array, "batch 18"]:
    """Return waves around the globe and a constant, in the columns of the storm's hemisphere."""
    angles = jnp.radians(inputs.history.lon[:, -1:]) * jnp.array([1, 2, 4, 8])
    waves = jnp.column_stack([jnp.cos(angles), jnp.sin(angles), jnp.ones(len(angles))])
    southern = inputs.southern[:, None]
    return jnp.column_stack([waves * ~southern, waves * southern])


def bends(inputs: Inputs) -> Float[Array, "batch 9"]:
    """Return each change of motion, and its size's logarithm, which tells noise from a turn."""
    known = inputs.history_known.lat
    known = (known[:, 2:] & known[:, 1:-1] & known[:, :-2])[..., None]
    change_deg = jnp.diff(jnp.stack([inputs.history.lat, inputs.history.lon], -1), 2, axis=1)
    size = jnp.log(jnp.linalg.norm(change_deg, axis=-1, keepdims=True) + 0.05)
    return (known * jnp.concatenate([3 * change_deg, size], -1)).reshape(len(known), -1)


@register("cliper")
class Cliper(Architecture):
    """The track-only network's settings, which docs/models/cliper.md explains, and its loss."""

    outside_network: ClassVar = (
        *("dropout", "wind_weight", "pressure_weight", "coasting_weight", "gives_intensity"),
    )

    leads_h: Leads = tuple(range(6, 73, 6))
    widths: tuple[PositiveInt, ...] = (128, 128)
    dropout: Rate = 0.1
    real_time: bool = False
    predictors: Predictors = added(())
    wind_weight: NonNegativeFloat = added(0.5)
    pressure_weight: NonNegativeFloat = added(0.5)
    coasting_weight: Share = added(0.0)
    basins: bool = added(False)
    gives_intensity: bool = added(True)

    @property
    def needs(self) -> Needs:
        return Needs(
            least_history=2 if self.real_time else None,
            horizon_h=max(self.leads_h),
            predictors=self.predictors,
        )

    def module(self) -> nn.Module:
        return CliperNetwork(self)

    def loss(self, prediction: Prediction, targets: Targets, progress: Array) -> Losses:
        """Return the distance error, and the mean absolute errors of wind and pressure."""
        prediction = prediction.intermediates.get("with_intensity", prediction)
        true, known = targets.track, targets.track_known
        wind_ms = intensity_loss(prediction.wind_ms, true.wind_ms, known.wind_ms)
        pressure_hpa = intensity_loss(
            prediction.pressure_hpa, true.pressure_hpa, known.pressure_hpa
        )
        return {
            "track": distance_error_deg(prediction.offset_deg, targets, self.coasting_weight),
            "wind": self.wind_weight * wind_ms / WIND_MS,
            "pressure": self.pressure_weight * pressure_hpa / PRESSURE_HPA,
        }
