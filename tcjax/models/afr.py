"""AFR-SimVP: the track, from reconstructions of the coming wind and geopotential fields."""

from typing import Annotated, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from tcjax.config import FieldGroup, Leads, Needs, Rate, Share
from tcjax.layers import MLP, CoordinateAttention, SimVP
from tcjax.layers.attention import Gate
from tcjax.layers.dropout import Dropout
from tcjax.layers.simvp import Video
from tcjax.models.architecture import Architecture, Losses
from tcjax.models.extrapolation import extrapolate
from tcjax.models.losses import intensity_loss, reconstruction_loss, track_losses
from tcjax.models.registry import register
from tcjax.types import STEP_H, Inputs, Prediction, Targets

Even = Annotated[int, Field(gt=0, multiple_of=2)]

LEVELS_HPA = (1000, 750, 500, 250)
CORE_RADIUS_DEG = 4
WIND_MS = 10.0
"""The unit of the wind calibration."""


@register("afr")
class AFR(Architecture):
    """docs/models.md explains each setting."""

    leads_h: Leads = (24,)
    frames: PositiveInt = 4
    wind: FieldGroup = FieldGroup(variables=("u", "v"), levels_hpa=LEVELS_HPA)
    geopotential: FieldGroup = FieldGroup(variables=("z",), levels_hpa=LEVELS_HPA)

    hid_s: Even = 32
    hid_t: Annotated[int, Field(ge=4)] = 128
    n_s: Even = 4
    blocks: PositiveInt = 8
    mlp_ratio: PositiveInt = 4
    gate: Gate = "gsta"
    drop_path: Rate = 0.0
    head_width: PositiveInt = 128
    dropout: Rate = 0.0
    feature_dropout: Rate = 0.0
    persistence: Share = 0.0

    alpha: NonNegativeFloat = 1.2
    beta: NonNegativeFloat = 1.2

    # Four of Table 9's five parts. The fifth is `train.augment`.
    second_order_loss: bool = True
    coordinate_attention: bool = True
    wind_branch: bool = True
    reconstruction: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.wind.variables not in (("u", "v"), ("u10", "v10")):
            raise ValueError("wind.variables must be u v, or u10 v10")
        return self

    @property
    def needs(self) -> Needs:
        wind = {"wind": self.wind} if self.wind_branch else {}
        return Needs(
            horizon_h=max(*self.leads_h, self.frames * STEP_H),
            fields=wind | {"geopotential": self.geopotential},
            frames=self.frames,
            target_frames=self.frames if self.reconstruction else 0,
        )

    def module(self) -> nn.Module:
        return AFRSimVP(self)

    def loss(self, prediction: Prediction, targets: Targets, progress: Array) -> Losses:
        """Equation 6, and the wind calibration's error, which reaches no other weights."""
        losses = track_losses(prediction.offset_deg, targets, self.second_order_loss)
        for name, weight in {"wind": self.alpha, "geopotential": self.beta}.items():
            if self.reconstruction and name in prediction.fields:
                losses[f"{name}_field"] = weight * reconstruction_loss(
                    prediction.fields[name], targets.fields[name], targets.fields_known[name]
                )
        if self.wind_branch:
            true, known = targets.track.wind_ms, targets.track_known.wind_ms
            losses["wind_calibration"] = intensity_loss(prediction.wind_ms, true, known) / WIND_MS
        return losses


class AFRSimVP(nn.Module):
    settings: AFR

    @nn.compact
    def __call__(self, inputs: Inputs, train: bool = False) -> Prediction:
        s = self.settings
        future = {
            name: SimVP(
                s.hid_s, s.hid_t, s.n_s, s.blocks, s.mlp_ratio, s.gate, s.drop_path, name=name
            )(inputs.fields[name], train)
            for name in s.needs.fields
        }
        offset_deg, hidden = TrackHead(s, name="track")(inputs, future, train)
        wind_ms = WindEstimate(s.wind, name="intensity")(inputs, future) if s.wind_branch else {}
        return Prediction(offset_deg, wind_ms, fields=future, intermediates={"hidden": hidden})


class TrackHead(nn.Module):
    """Late fusion: each reconstruction and the features pass their own MLP, and only then meet."""

    settings: AFR

    @nn.compact
    def __call__(
        self, inputs: Inputs, future: dict[str, Video], train: bool
    ) -> tuple[dict[int, Array], Float[Array, "batch hidden"]]:
        s = self.settings
        features = Dropout(s.feature_dropout)(inputs.features, train)
        parts = {"features": jnp.column_stack([features, ~inputs.features_known])}
        for name, video in future.items():
            x = rearrange(video, "b t y x c -> b y x (t c)")
            if s.coordinate_attention:
                x = CoordinateAttention(name=f"{name}_attention")(x, train)
            parts[name] = x.reshape(len(x), -1)
        vectors = [MLP([s.head_width], s.dropout, name=name)(x, train) for name, x in parts.items()]
        hidden = MLP([s.head_width], s.dropout, name="fusion")(jnp.column_stack(vectors), train)

        readout = nn.DenseGeneral(
            (len(s.leads_h), 2), kernel_init=nn.initializers.zeros, name="out"
        )
        deg_per_step = readout(hidden)
        offset_deg = {
            lead: s.persistence * extrapolate(inputs.history, lead)
            + deg_per_step[:, i] * lead / STEP_H
            for i, lead in enumerate(s.leads_h)
        }
        return offset_deg, hidden


class WindEstimate(nn.Module):
    """Section 4.4: intensity from the strongest reconstructed low-level wind near the centre.

    On a coarse grid that is far below a typhoon's, so a linear calibration for each frame turns it,
    and the wind at the start, into a change of intensity.
    """

    group: FieldGroup

    @nn.compact
    def __call__(self, inputs: Inputs, future: dict[str, Video]) -> dict[int, Array]:
        video = jnp.concatenate([inputs.fields["wind"][:, -1:], future["wind"]], axis=1)
        mean, std = (moment[:, None, None, None] for moment in inputs.field_scales["wind"])
        peak_ms = peak_wind_ms(jax.lax.stop_gradient(video) * std + mean, self.group)

        wind_ms = inputs.history.wind_ms[:, -1]
        estimates = {}
        for frame in range(1, video.shape[1]):
            lead = frame * STEP_H
            x = jnp.column_stack([peak_ms[:, frame] - 15, peak_ms[:, 0] - 15, wind_ms - 30])
            change = nn.Dense(1, kernel_init=nn.initializers.zeros, name=f"{lead}h")(x / WIND_MS)
            estimates[lead] = nn.relu(wind_ms + WIND_MS * change[:, 0])
        return estimates


def peak_wind_ms(video: Video, group: FieldGroup) -> Float[Array, "batch time"]:
    """The greatest speed at the lowest level, within `CORE_RADIUS_DEG` each way of the centre."""
    lowest_hpa = max(channel.level_hpa or 0 for channel in group.channels) or None
    u, v = (i for i, channel in enumerate(group.channels) if channel.level_hpa == lowest_hpa)
    near = [i for i, offset in enumerate(group.offsets_deg) if abs(offset) <= CORE_RADIUS_DEG]
    core = video[:, :, near[0] : near[-1] + 1, near[0] : near[-1] + 1]
    return jnp.hypot(core[..., u], core[..., v]).max((2, 3))
