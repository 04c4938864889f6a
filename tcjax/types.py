"""The pytrees that every model shares. The batch is the first axis of every leaf.

A southern storm appears here mirrored into the north.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

STEP_H = 6
"""The hours between fixes, between frames and between lead times."""

FEATURE_COUNT = 53

TROPICAL_STORM_MS, TYPHOON_MS = 17.2, 32.7
"""These are forces 8 and 12, or 34 and 64 kt."""

LIFE_STEPS = 20
"""The life stage is trained for this many steps, and every live forecast runs for as many."""

STRIKE_RADIUS_KM = 120.0

RAPID_MS, RAPID_STEPS = 15.0, 4
"""A storm intensifies rapidly if its wind rises by this much in this many steps."""

type Leaf = Any
"""It is a NumPy array in a loader, and a JAX array in a model."""

Variables = dict[str, Any]
"""A Flax module's collections, such as `params` and `batch_stats`."""

Losses = dict[str, Leaf]
"""Named terms, already weighted, of shape (batch,). Training minimises the mean of their sum."""

Score = Literal[
    "track_km",
    "lat_mae_deg",
    "lat_rmse_deg",
    "lon_mae_deg",
    "lon_rmse_deg",
    "wind_mae_ms",
    "pressure_mae_hpa",
    "along_mae_km",
    "along_bias_km",
    "cross_mae_km",
    "cross_bias_km",
    "wind_bias_ms",
    "pressure_bias_hpa",
    "cone_coverage",
    "cone_km",
    "crps_km",
    "crps_by_lead_km",
    "wind_land_mae_ms",
]
"""The columns of `scores.csv`."""


class Track(NamedTuple):
    """Fixes at six-hour steps, oldest first. Each is (batch, time), and longitude has no jumps."""

    lat: Leaf
    lon: Leaf
    wind_ms: Leaf
    pressure_hpa: Leaf


class Scale(NamedTuple):
    """`field * std + mean` is a standardised field in its units. Each is (batch, channel)."""

    mean: Leaf
    std: Leaf


class Repeats(NamedTuple):
    """Which of a batch's frames, counted by case and then by time, are the same frame.

    Attributes:
        distinct: The place of one copy of each frame.
        copy_of: For every frame, its place in `distinct`.
    """

    distinct: Leaf
    copy_of: Leaf


class Inputs(NamedTuple):
    """What is known at a forecast's initial time.

    A blank among known values is estimated from them, and counts as known. Any other missing value
    holds the training mean, and is false in the matching mask.

    Attributes:
        history: The fixes up to the initial time, in physical units.
        history_known: The mask of `history`.
        features: The standardised CLIPER features, (batch, 53).
        features_known: The mask of `features`.
        season: The time of year as a cosine and a sine, (batch, 2).
        fields: Standardised frames by group, (batch, time, south to north, west to east, channel).
        field_scales: What takes each group back to its units.
        repeats: By group, in a hindcast, so that a model may encode each frame once.
        predictors: The standardised predictors by name, (batch, time), at the history's fixes.
        predictors_known: The masks of `predictors`.
        southern: Whether each storm is a southern one, and so is mirrored, (batch,).
    """

    history: Track
    history_known: Track
    features: Leaf
    features_known: Leaf
    season: Leaf
    fields: dict[str, Leaf]
    field_scales: dict[str, Scale]
    repeats: Mapping[str, Repeats] = {}
    predictors: Mapping[str, Leaf] = {}
    predictors_known: Mapping[str, Leaf] = {}
    southern: Leaf = None


class Targets(NamedTuple):
    """What happened next. Only losses see it, and an unknown value holds 0.

    Attributes:
        track: The fixes from the initial time on, so that lead time `h` is at index `h // 6`.
        track_known: The mask of `track`.
        fields: Standardised frames from 6 h on, each centred on the true fix.
        fields_known: Whether each of those frames exists, (batch, time).
    """

    track: Track
    track_known: Track
    fields: dict[str, Leaf]
    fields_known: dict[str, Leaf]


class Prediction(NamedTuple):
    """A model's forecast. The first three map each lead time that they have, in hours, to values.

    Attributes:
        offset_deg: Degrees north and east of the initial position, (batch, 2).
        wind_ms: The strongest wind, (batch,).
        pressure_hpa: The central pressure, (batch,).
        fields: Reconstructed frames, laid out as `Targets.fields`.
        intermediates: Whatever else the model's loss, or a model built on it, needs.
        attention: By group, the weight that the model gives each point, (batch, y, x).
    """

    offset_deg: Mapping[int, Leaf]
    wind_ms: Mapping[int, Leaf] = {}
    pressure_hpa: Mapping[int, Leaf] = {}
    fields: Mapping[str, Leaf] = {}
    intermediates: Mapping[str, Any] = {}
    attention: Mapping[str, Leaf] = {}
