"""Tracks and fields to a stored dataset."""

import hashlib
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.format import open_memmap

from tcjax.config import Channel, Needs, Split
from tcjax.console import progress_bar
from tcjax.data.dataset import (
    TRACKS_FILE,
    Dataset,
    DatasetRecord,
    Extent,
    channel_files,
    describe_channels,
)
from tcjax.data.patches import Status, cut_patches
from tcjax.data.samples import find_samples
from tcjax.errors import TcjaxError
from tcjax.types import STEP_H


def prepare(
    tracks: xr.Dataset,
    fields: xr.Dataset | None,
    out: str | os.PathLike[str],
    needs: Needs,
    split: Split,
) -> Dataset:
    """Store the six-hourly fixes, and around each the patches that `needs` lists.

    The dataset appears at `out` only when it is whole and has samples.
    """
    out = Path(out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise TcjaxError(f"{out} already exists. Remove it, or choose another --out.")
    fixes = tracks.to_dataframe()
    fixes = fixes[fixes["time"] == fixes["time"].dt.floor(f"{STEP_H}h")].reset_index(drop=True)
    sources = _select(fields, needs)
    covered = _covered(fixes, sources)
    fixes["frame"] = np.where(covered, covered.cumsum() - 1, -1)
    extents = _extents(needs)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        draft = Path(scratch, "dataset")
        (draft / "frames").mkdir(parents=True)
        fixes.rename_axis("fix").to_xarray().drop_vars("fix").to_netcdf(draft / TRACKS_FILE)
        fingerprint = hashlib.sha256(fixes.to_csv(lineterminator="\n").encode())
        with progress_bar() as bar:
            task = bar.add_task("Cutting patches", total=covered.sum() * len(sources))
            for variable, (field, channels) in sources.items():
                for patches in _store(draft, field, channels, fixes[covered], extents[variable]):
                    fingerprint.update(patches.data)
                    bar.advance(task, len(patches))
        origins = [source.attrs.get("origin") for source in (tracks, fields) if source is not None]
        DatasetRecord(
            origin=" and ".join(dict.fromkeys(filter(None, origins))),
            channels={c.key: extents[name] for name, (_, cs) in sources.items() for c in cs},
            split=split,
            fingerprint=fingerprint.hexdigest(),
        ).write(draft)
        find_samples(Dataset(draft), needs)  # Refuses a dataset with no samples, and says why.
        draft.replace(out)
    return Dataset(out)


_Sources = dict[str, tuple[xr.DataArray, list[Channel]]]
"""For each variable, its field on the wanted levels, and the channel of each level."""


def _select(fields: xr.Dataset | None, needs: Needs) -> _Sources:
    wanted = list(dict.fromkeys(c for group in needs.fields.values() for c in group.channels))
    if not wanted:
        return {}
    if fields is None:
        raise TcjaxError(f"the config needs {describe_channels(wanted)}. Give them with --fields.")
    held: dict[Channel, int] = {}
    for name, field in fields.data_vars.items():
        levels = field[field.dims[1]].to_numpy().tolist() if field.ndim == 4 else [None]
        held |= {Channel(str(name), level and round(level)): i for i, level in enumerate(levels)}
    if absent := [channel for channel in wanted if channel not in held]:
        raise TcjaxError(
            f"the fields lack {describe_channels(absent)}. They hold {describe_channels(list(held))}."
            "\nAdd files that have the rest, or change the config's variables and levels."
        )
    sources = {}
    for variable in dict.fromkeys(channel.variable for channel in wanted):
        field, channels = fields[variable], [c for c in wanted if c.variable == variable]
        sources[variable] = (
            field[:, [held[c] for c in channels]] if field.ndim == 4 else field,
            channels,
        )
    return sources


def _covered(fixes: pd.DataFrame, sources: _Sources) -> np.ndarray:
    """Which fixes are at a time that any of the fields has."""
    covered = np.zeros(len(fixes), bool)
    for variable, (field, _) in sources.items():
        times = pd.DatetimeIndex(field[field.dims[0]])
        shared = fixes["time"].isin(times).to_numpy()
        if not shared.any():
            raise TcjaxError(
                f"the fields cover none of the storms: {variable} runs from {_span(times)}, the "
                f"tracks from {_span(pd.DatetimeIndex(fixes['time']))}.\n"
                "Give fields at 00, 06, 12 and 18 UTC on the storms' days."
            )
        covered |= shared
    return covered


def _span(times: pd.DatetimeIndex) -> str:
    return f"{times.min().date()} to {times.max().date()}"


def _extents(needs: Needs) -> dict[str, Extent]:
    """For each variable, the smallest patch that serves every group that it is in."""
    extents = {}
    for variable in {name for group in needs.fields.values() for name in group.variables}:
        groups = [group for group in needs.fields.values() if variable in group.variables]
        extents[str(variable)] = Extent(
            radius_deg=max(group.radius_deg for group in groups),
            step_deg=math.gcd(*(group.step_deg for group in groups)),
        )
    return extents


def _store(
    folder: Path, field: xr.DataArray, channels: list[Channel], fixes: pd.DataFrame, extent: Extent
) -> Iterator[np.ndarray]:
    """Write one variable's channels, yielding each block of patches once it is written."""
    offsets = range(-extent.radius_deg, extent.radius_deg + 1, extent.step_deg)
    size, files = len(offsets), []
    for channel in channels:
        values_file, status_file = channel_files(folder, channel.key)
        values = open_memmap(values_file, "w+", np.float32, (len(fixes), size, size))
        status = open_memmap(status_file, "w+", np.uint8, (len(fixes), size // 2 + 1))
        status[:] = Status.NO_FRAME
        files.append((values, status))
    for patches in cut_patches(field, fixes, offsets):
        for level, (values, status) in enumerate(files):
            values[patches.fixes] = patches.values[:, level]
            status[patches.fixes] = patches.status[:, level]
        yield patches.values
