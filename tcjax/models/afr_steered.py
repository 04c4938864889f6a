"""An AFR-SimVP that starts from what is known: a track-only forecast, and the steering flow."""

from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from tcjax.config import Needs
from tcjax.config.architecture import FIRST_STAGE
from tcjax.config.settings import Leads, Share, added
from tcjax.geo import KM_PER_DEGREE
from tcjax.models.afr import AFRFamily, FieldWeights, TrackHead, simvp
from tcjax.models.cliper import Cliper, CliperNetwork
from tcjax.models.losses import distance_error_deg
from tcjax.models.registry import register
from tcjax.models.steering import ring_means
from tcjax.types import STEP_H, Inputs, Losses, Prediction, Targets

MS_PER_DEG_STEP = KM_PER_DEGREE / (3.6 * STEP_H)
"""A storm that moves one degree in one step has this speed."""


class AFRSteeredSimVP(nn.Module):
    """A frozen prior, corrected by the flow around the storm and by AFR's track head."""

    settings: "AFRSteered"

    @nn.compact
    def __call__(self, inputs: Inputs, train: bool = False) -> Prediction:
        settings, leads_h = self.settings, self.settings.leads_h
        series = {n: getattr(inputs, n) for n in ("history", "history_known", "predictors")}
        recent = jax.tree.map(lambda values: values[:, -settings.prior_history :], series)
        prior = CliperNetwork(settings.prior, name=FIRST_STAGE)(inputs._replace(**recent))

        # Each branch reconstructs the change from the last frame.
        coming = {}
        for name, frames in sorted(inputs.fields.items()):
            scale = self.param(f"{name}_scale", nn.initializers.constant(0.1), frames.shape[-1:])
            change = simvp(settings.simvp, name)(frames, train, inputs.repeats.get(name))
            coming[name] = frames[:, -1:] + scale * change

        vectors = self.vectors_ms(inputs, coming, prior.offset_deg[leads_h[-1]])
        weights = self.param("steering", nn.initializers.zeros, (2, vectors.shape[1], len(leads_h)))
        correction = vectors @ (weights[0] + 1j * weights[1]) / MS_PER_DEG_STEP
        east_deg = correction.real / jnp.cos(jnp.radians(inputs.history.lat[:, -1:]))
        deg_per_step = jnp.stack([correction.imag, east_deg], -1)
        offset_deg = {
            lead_h: prior.offset_deg[lead_h] + deg_per_step[:, i] * lead_h / STEP_H
            for i, lead_h in enumerate(leads_h)
        }
        attention: dict[str, Array] = {}
        if settings.head_share:
            learnt, _, attention = TrackHead(settings, leads_h, name="track")(inputs, coming, train)
            offset_deg = {h: x + settings.head_share * learnt[h] for h, x in offset_deg.items()}
        return Prediction(
            offset_deg,
            wind_ms={lead_h: prior.wind_ms[lead_h] for lead_h in leads_h if prior.wind_ms},
            pressure_hpa={
                lead_h: prior.pressure_hpa[lead_h] for lead_h in leads_h if prior.wind_ms
            },
            fields=coming,
            intermediates={"weights": weights.reshape(-1, len(leads_h))},
            attention=attention,
        )

    @nn.nowrap
    def vectors_ms(
        self, inputs: Inputs, coming: dict[str, Array], expected_deg: Array
    ) -> Complex[Array, "batch vector"]:
        """Return velocities that say how the storm will depart from the prior's motion."""
        settings, lat, lon = self.settings, inputs.history.lat, inputs.history.lon
        stretch = jnp.cos(jnp.radians(lat[:, -1:]))
        motion = MS_PER_DEG_STEP * (jnp.diff(lon) * stretch + 1j * jnp.diff(lat))[:, -2:]
        way_deg = expected_deg[:, 1:] * stretch + 1j * expected_deg[:, :1]
        expected = MS_PER_DEG_STEP * way_deg * STEP_H / settings.leads_h[-1]

        def rings(videos: dict[str, Array], lat: Array) -> Array:
            flows = {name: videos[name] for name in videos.keys() & {"wind", "geopotential"}}
            groups = settings.needs.fields
            return ring_means(flows, inputs.field_scales, groups, lat, settings.rings_deg)

        flow, deformation, rotation = rings(inputs.fields, lat[:, -settings.frames :])
        # What the storm will meet on its way, from the last two frames' two outer rings.
        outer, ahead = (slice(None), slice(-2, None), slice(-2, None)), way_deg[..., None] / 5
        vectors = [
            jnp.column_stack([expected / 2, motion - expected, jnp.full_like(expected, 2)]),
            flow[:, -1] - expected[..., None],
            flow[:, -1] - flow[:, -2],
            flow[:, -2:].mean(1) - flow[:, -4:-2].mean(1),
            deformation[outer].mean(1) * ahead.conj(),
            rotation[outer].mean(1) * ahead,
        ]
        if settings.reconstruction:
            # Given the track's gradient, the branches would learn the training storms by heart.
            ahead_ms = rings(jax.lax.stop_gradient(coming), lat[:, -1:])[0]
            vectors.append(ahead_ms.mean(1) - flow[:, -1])
        return jnp.column_stack([x.reshape(len(x), -1) for x in vectors])


@register("afr_steered")
class AFRSteered(AFRFamily):
    """The steered AFR's settings, which docs/models/afr_steered.md explains, and its loss."""

    leads_h: Leads = (6, 12, 18, 24)
    prior: Cliper = Cliper(leads_h=tuple(range(6, 121, 6)), widths=(192, 192), real_time=True)
    rings_deg: tuple[PositiveFloat, ...] = (1.5, 4, 6.5, 9)
    ridge: NonNegativeFloat = 0.6
    head_share: Share = 0.5
    prior_history: PositiveInt = added(5)

    @field_validator("weights")
    @classmethod
    def _of_the_fields_alone(cls, given: Any) -> FieldWeights:
        """Take the two that apply, so that a config can start from an AFR's settings."""
        return FieldWeights(alpha=given.alpha, beta=given.beta)

    @model_validator(mode="after")
    def _check_steering(self) -> Self:
        if self.frames < 4 or not set(self.leads_h) <= set(self.prior.leads_h):
            raise ValueError("it needs 4 frames or more, and leads_h among prior.leads_h")
        if self.geopotential.variables != ("z",) or self.geopotential.area_deg:
            raise ValueError("geopotential must be z, centred on the storm")
        return self

    @property
    def needs(self) -> Needs:
        changes = {
            "history": max(self.frames, 5),
            "least_history": self.prior.needs.required_fixes,
            "predictors": tuple(dict.fromkeys(self.predictors + self.prior.predictors)),
        }
        return super().needs.override(changes)

    def first_stage(self) -> Cliper:
        return self.prior

    def module(self) -> nn.Module:
        return AFRSteeredSimVP(self)

    def loss(self, prediction: Prediction, targets: Targets, progress: Array) -> Losses:
        """Return the distance error, a ridge on the steering weights, and AFR's equation 1."""
        track = distance_error_deg(prediction.offset_deg, targets)
        penalty = self.ridge * (prediction.intermediates["weights"] ** 2).sum(0).mean()
        fields = self.field_losses(prediction.fields, targets)
        return {"track": track, "ridge": jnp.full_like(track, penalty)} | fields
