"""Samples' values in physical units, with southern storms mirrored into the north.

A sample's hemisphere is that of its start, for its past and its future alike.
"""

import numpy as np
from numpy.typing import NDArray

from tcjax.config import FieldGroup
from tcjax.data.samples import Samples
from tcjax.geo import wrap_degrees
from tcjax.types import Track

_NORTHWARD = ("v", "v10")


def is_southern(samples: Samples) -> NDArray:
    return samples.fix_values.lat[samples.past[:, -1]] < 0


def northern_month(samples: Samples) -> NDArray:
    return (samples.month - 1 + 6 * is_southern(samples)) % 12 + 1


def northern_track(samples: Samples, rows: NDArray) -> Track:
    """The fixes at `rows`, with longitude running on from the start's without a jump."""
    track = Track(*(values[rows] for values in samples.fix_values))
    start_lon = samples.fix_values.lon[samples.past[:, -1:]]
    return track._replace(
        lat=np.where(is_southern(samples)[:, None], -track.lat, track.lat),
        lon=start_lon + wrap_degrees(track.lon - start_lon),
    )


def northern_frames(samples: Samples, group: FieldGroup, rows: NDArray) -> NDArray:
    """The patches at `rows`: (channel, sample, time, y, x)."""
    frames, southern = samples.dataset.frames(group, rows), is_southern(samples)
    if southern.any():
        signs = [-1 if channel.variable in _NORTHWARD else 1 for channel in group.channels]
        frames[:, southern] = frames[:, southern, :, ::-1] * np.reshape(signs, (-1, 1, 1, 1, 1))
    return frames
