"""Losses, with one value for each sample. Equation numbers are those of the AFR-SimVP paper."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tcjax.types import STEP_H, Losses, Targets

Offsets = Float[Array, "*batch 2"]
"""They are degrees north and east of the initial position."""

_TINY_DEG = 1e-3
"""This is far below a best track's precision, and keeps gradients finite for a stationary storm."""


def length(vector: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
    """Return a vector's length, which is never quite 0."""
    return jnp.sqrt((vector**2).sum(-1) + _TINY_DEG**2)


def location_loss(predicted: Offsets, true: Offsets) -> Float[Array, "*batch"]:
    """Return equation 2, the mean absolute error of latitude and longitude."""
    return abs(predicted - true).mean(-1)


def distance_loss(predicted: Offsets, true: Offsets, before: Offsets) -> Float[Array, "*batch"]:
    """Return equation 3, the error in the last step's length from the true fix 6 h `before`."""
    return abs(length(predicted - before) - length(true - before))


def angle_loss(predicted: Offsets, true: Offsets, before: Offsets) -> Float[Array, "*batch"]:
    """Return equation 4, one less the cosine between the predicted and the true last step."""
    step, true_step = predicted - before, true - before
    return 1 - (step * true_step).sum(-1) / (length(step) * length(true_step))


def track_losses(
    offset_deg: Mapping[int, Array],
    targets: Targets,
    second_order: bool,
    location: float = 0.5,
    distance: float = 0.1,
    angle: float = 0.4,
) -> Losses:
    """Return equation 6's track terms with those weights, over the lead times that storms reach."""
    leads_h = list(offset_deg)
    predicted = jnp.stack(list(offset_deg.values()), 1)
    true, known = true_offsets(targets, leads_h)
    losses = {"location": location * mean_of_known(location_loss(predicted, true), known)}
    if second_order:
        before, before_known = true_offsets(targets, [lead - STEP_H for lead in leads_h])
        known &= before_known
        losses["distance"] = distance * mean_of_known(distance_loss(predicted, true, before), known)
        losses["angle"] = angle * mean_of_known(angle_loss(predicted, true, before), known)
    return losses


def distance_error_deg(
    offset_deg: Mapping[int, Array], targets: Targets, coasting_weight: float = 0.0
) -> Float[Array, " batch"]:
    """Return the error in degrees of arc per day of lead time, so that every lead counts alike.

    Only slow storms last long in the westerlies, so a model that learns from survivors alone makes
    fast ones stall and come back. With a `coasting_weight`, the leads after a storm's end count by
    that much, as if it had gone on as in its last 12 h.
    """
    leads_h = list(offset_deg)
    true, known = true_offsets(targets, leads_h)
    if coasting_weight:
        coasted, has_ended = _coasted_offsets(targets, leads_h)
        true = jnp.where(has_ended[..., None], coasted, true)
        known += coasting_weight * has_ended
    miss = jnp.stack(list(offset_deg.values()), 1) - true
    miss = miss.at[..., 1].multiply(jnp.cos(jnp.radians(targets.track.lat[:, :1])))
    return mean_of_known(length(miss) * 24 / jnp.array(leads_h), known)


def reconstruction_loss(
    predicted: Float[Array, "batch first y x c"],
    true: Float[Array, "batch time y x c"],
    known: Bool[Array, "batch time"] | None = None,
) -> Float[Array, " batch"]:
    """Return equation 1, the mean squared error of the first frames where the true ones exist."""
    first = predicted.shape[1]
    by_frame = ((predicted - true[:, :first]) ** 2).mean((2, 3, 4))
    return by_frame.mean(1) if known is None else mean_of_known(by_frame, known[:, :first])


def intensity_loss(
    predicted: Mapping[int, Array],
    true: Float[Array, "batch time"],
    known: Bool[Array, "batch time"],
) -> Float[Array, " batch"]:
    """Return the mean absolute error of wind, or of pressure, over the leads where it is known."""
    steps = [lead // STEP_H for lead in predicted]
    error = jnp.stack(list(predicted.values()), 1) - true[:, steps]
    return mean_of_known(abs(error), known[:, steps])


def true_offsets(
    targets: Targets, leads_h: Sequence[int]
) -> tuple[Float[Array, "batch lead 2"], Bool[Array, "batch lead"]]:
    """Return where the storm went, and whether it was still there."""
    steps = [lead // STEP_H for lead in leads_h]
    position = jnp.stack([targets.track.lat, targets.track.lon], -1)
    return position[:, steps] - position[:, :1], targets.track_known.lat[:, steps]


def _coasted_offsets(
    targets: Targets, leads_h: Sequence[int]
) -> tuple[Float[Array, "batch lead 2"], Bool[Array, "batch lead"]]:
    """Return where the storm would be had it kept its last motion, and whether it had ended."""
    every_h = range(0, STEP_H * targets.track.lat.shape[1], STEP_H)
    true, known = true_offsets(targets, every_h)
    last = known.cumprod(1).sum(1, keepdims=True) - 1
    end, before = (jnp.take_along_axis(true, (last - back)[..., None], 1) for back in (0, 2))
    steps_after = jnp.array(leads_h) // STEP_H - last
    is_last = (known.sum(1, keepdims=True) == last + 1) & (last >= 2)  # It may be a gap.
    return end + (end - before) / 2 * steps_after[..., None], is_last & (steps_after > 0)


def mean_of_known(values: Float[Array, "batch n"], known: Array) -> Float[Array, " batch"]:
    """Return each sample's mean of its known values, or 0 with none. `known` may be weights."""
    return jnp.where(known, known * values, 0).sum(1) / jnp.maximum(known.sum(1), 1)
