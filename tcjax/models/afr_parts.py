"""What the AFR family puts after its reconstructions: the track head and the wind estimate."""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from tcjax.config import FieldGroup
from tcjax.layers import MLP, CoordinateAttention
from tcjax.layers.dropout import Dropout
from tcjax.layers.simvp import Video
from tcjax.models.offsets import OffsetHead
from tcjax.types import STEP_H, Inputs

CORE_RADIUS_DEG = 4
WIND_MS = 10.0
"""The unit of the wind calibration."""


class TrackHead(nn.Module):
    """Late fusion: each reconstruction and the features pass their own MLP, and only then meet."""

    leads_h: tuple[int, ...]
    width: int
    dropout: float
    feature_dropout: float
    coordinate_attention: bool
    persistence: float

    @nn.compact
    def __call__(
        self, inputs: Inputs, future: Mapping[str, Video], train: bool
    ) -> tuple[dict[int, Array], Float[Array, "batch hidden"]]:
        """The offset at each lead, and the fused vector that it was read from."""
        features = Dropout(self.feature_dropout)(inputs.features, train)
        parts = {"features": jnp.column_stack([features, ~inputs.features_known])}
        for name, video in future.items():
            x = rearrange(video, "b t y x c -> b y x (t c)")
            if self.coordinate_attention:
                x = CoordinateAttention(name=f"{name}_attention")(x, train)
            parts[name] = x.reshape(len(x), -1)
        vectors = [
            MLP([self.width], self.dropout, name=name)(x, train) for name, x in parts.items()
        ]
        hidden = MLP([self.width], self.dropout, name="fusion")(jnp.column_stack(vectors), train)

        return OffsetHead(self.leads_h, self.persistence, name="out")(
            hidden, inputs.history
        ), hidden


class WindEstimate(nn.Module):
    """Section 4.4: intensity from the strongest reconstructed low-level wind near the centre.

    On a coarse grid that is far below a typhoon's, so a linear calibration for each frame turns it,
    and the wind at the start, into a change of intensity.
    """

    group: FieldGroup

    @nn.compact
    def __call__(self, inputs: Inputs, future: Mapping[str, Video]) -> dict[int, Array]:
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
    near = [i for i, offset in enumerate(group.axes_deg[0]) if abs(offset) <= CORE_RADIUS_DEG]
    core = video[:, :, near[0] : near[-1] + 1, near[0] : near[-1] + 1]
    return jnp.hypot(core[..., u], core[..., v]).max((2, 3))
