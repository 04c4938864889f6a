"""Patches around storms, or over a fixed area, sampled bilinearly from a source's own grid."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.config import Extent

_BLOCK_VALUES = 4_000_000
"""About how many values are read at once, which bounds the memory used."""


class Status(IntEnum):
    """Whether a patch can be used, or why not. Datasets store these numbers."""

    WHOLE = 0
    GAPS = 1
    OFF_GRID = 2
    NO_FRAME = 3


class Patches(NamedTuple):
    fixes: NDArray
    """Which of the given fixes these are around."""
    values: NDArray
    """(fix, level, south to north, west to east); NaN where the source has nothing."""
    status: NDArray
    """(fix, level, ring): the status of the patch out to each ring."""


class _Stencil(NamedTuple):
    """Where points lie along one axis."""

    before: NDArray
    after: NDArray
    weight_after: NDArray
    outside: NDArray


def cut_patches(field: xr.DataArray, fixes: pd.DataFrame, extent: Extent) -> Iterator[Patches]:
    """The patches of a canonical field, a few times at once, for the fixes whose times it has."""
    times, lat, lon = (field[field.dims[axis]].to_numpy() for axis in (0, -2, -1))
    frame_of_fix = pd.Index(times).get_indexer(pd.Index(fixes["time"]))
    needed = np.unique(frame_of_fix[frame_of_fix >= 0])
    centres = np.zeros((len(fixes), 2)) if extent.area_deg else fixes[["lat", "lon"]].to_numpy()
    (north_deg, east_deg), rings = extent.axes_deg, ring_numbers(extent)
    block_size = max(_BLOCK_VALUES * len(field) // field.size, 1)

    for start in range(0, len(needed), block_size):
        block = needed[start : start + block_size]
        frames = field[block].to_numpy().reshape(len(block), -1, len(lat), len(lon))
        chosen = np.flatnonzero((frame_of_fix >= block[0]) & (frame_of_fix <= block[-1]))
        frame = np.searchsorted(block, frame_of_fix[chosen])
        rows = _stencil(lat, centres[chosen, :1] + north_deg)
        columns = _longitude_stencil(lon, centres[chosen, 1:] + east_deg)

        values = _interpolate(frames, frame, rows, columns)
        outside = rows.outside[:, None, :, None] | columns.outside[:, None, None, :]
        np.copyto(values, np.nan, where=outside)
        empty = np.isnan(frames).all((2, 3))[frame, :, None]
        status = np.select(
            [empty, _within_ring(outside, rings), _within_ring(np.isnan(values), rings)],
            [Status.NO_FRAME, Status.OFF_GRID, Status.GAPS],
        )
        yield Patches(chosen, values, status)


def ring_numbers(extent: Extent) -> NDArray:
    """How many points each is from a patch's centre. A fixed area is one ring."""
    if extent.area_deg:
        return np.zeros(extent.shape, np.int8)
    return (np.maximum.outer(*map(abs, extent.axes_deg)) // extent.step_deg).astype(np.int8)


def _stencil(axis: NDArray, points: NDArray) -> _Stencil:
    # Rounded, so that a point on a grid line needs no value from the line beside it.
    position = np.interp(points, axis, np.arange(len(axis))).round(5)
    before, after = np.floor(position).astype(int), np.ceil(position).astype(int)
    outside = (points < axis[0] - 1e-6) | (points > axis[-1] + 1e-6)
    return _Stencil(before, after, (position - before).astype(np.float32), outside)


def _longitude_stencil(lon: NDArray, points: NDArray) -> _Stencil:
    circles_the_globe = lon[0] + 360 - lon[-1] < 1.5 * (lon[1] - lon[0])
    axis = np.append(lon, lon[0] + 360) if circles_the_globe else lon
    stencil = _stencil(axis, lon[0] + (points - lon[0]).round(6) % 360)
    return stencil._replace(before=stencil.before % len(lon), after=stencil.after % len(lon))


def _interpolate(frames: NDArray, frame: NDArray, rows: _Stencil, columns: _Stencil) -> NDArray:
    _, levels, height, width = frames.shape
    plane = (frame[:, None] * levels + np.arange(levels))[:, :, None, None]

    def along(row: NDArray) -> NDArray:
        start = (plane * height + row[:, None, :, None]) * width
        west, east = (frames.take(start + column[:, None, None]) for column in columns[:2])
        return west + columns.weight_after[:, None, None] * (east - west)

    south, north = along(rows.before), along(rows.after)
    return south + rows.weight_after[:, None, :, None] * (north - south)


def _within_ring(flags: NDArray, rings: NDArray) -> NDArray:
    """Whether each patch has a flag set within ring 0, ring 1, and so on."""
    count = rings.max() + 1
    return np.where(flags, rings, count).min((2, 3))[..., None] <= np.arange(count)
