"""Tracks and fields to a stored dataset."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from tcjax.config import Needs, Split
from tcjax.console import progress_bar
from tcjax.data.dataset import TRACKS_FILE, Dataset, DatasetRecord, channel_files
from tcjax.data.patches import Status, cut_patches
from tcjax.data.samples import find_samples
from tcjax.data.selection import Selection, select_fields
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
    target = Path(out).resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise TcjaxError(f"{out} already exists. Remove it, or choose another --out.")
    fixes = tracks.to_dataframe()
    fixes = fixes[fixes["time"] == fixes["time"].dt.floor(f"{STEP_H}h")].reset_index(drop=True)
    selections = select_fields(fields, needs, fixes)
    covered = np.reshape([s.covers for s in selections], (len(selections), len(fixes))).any(0)
    fixes["frame"] = np.where(covered, covered.cumsum() - 1, -1)

    target.parent.mkdir(parents=True, exist_ok=True)
    _check_space(target.parent, selections, frames=int(covered.sum()))
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        draft = Path(scratch, "dataset")
        (draft / "frames").mkdir(parents=True)
        fixes.rename_axis("fix").to_xarray().drop_vars("fix").to_netcdf(draft / TRACKS_FILE)
        fingerprint = hashlib.sha256(fixes.to_csv(lineterminator="\n").encode())
        with progress_bar() as bar:
            task = bar.add_task("Cutting patches", total=sum(s.covers.sum() for s in selections))
            for selection in selections:
                for patches in _store(draft, selection, fixes[covered]):
                    fingerprint.update(patches.data)
                    bar.advance(task, len(patches))
        sources = [tracks, fields] if fields and selections else [tracks]
        DatasetRecord(
            origin=" and ".join(dict.fromkeys(s.attrs.get("origin", "own data") for s in sources)),
            channels={channel.key: s.extent for s in selections for channel in s.channels},
            needs=needs,
            split=split,
            fingerprint=fingerprint.hexdigest(),
        ).write(draft)
        find_samples(Dataset(draft), needs)  # Refuses a dataset with no samples, and says why.
        draft.replace(target)
    return Dataset(out)


def _check_space(folder: Path, selections: list[Selection], frames: int) -> None:
    """A full disk under a memory-mapped file would kill the process without a message."""
    needed = 4 * frames * sum(len(s.channels) * len(s.extent.offsets_deg) ** 2 for s in selections)
    if needed > (free := shutil.disk_usage(folder).free):
        raise TcjaxError(
            f"the dataset takes {needed / 1e6:,.0f} MB; {folder} has {free / 1e6:,.0f} MB free. "
            "Make room, or choose another --out."
        )


def _store(folder: Path, selection: Selection, fixes: pd.DataFrame) -> Iterator[NDArray]:
    """Write one variable's channels, yielding each block of patches once it is written."""
    offsets = selection.extent.offsets_deg
    size, files = len(offsets), []
    for channel in selection.channels:
        values_file, status_file = channel_files(folder, channel.key)
        values = open_memmap(values_file, "w+", np.float32, (len(fixes), size, size))
        status = open_memmap(status_file, "w+", np.uint8, (len(fixes), size // 2 + 1))
        status[:] = Status.NO_FRAME
        files.append((values, status))
    for patches in cut_patches(selection.field, fixes, offsets):
        for level, (values, status) in enumerate(files):
            values[patches.fixes] = patches.values[:, level]
            status[patches.fixes] = patches.status[:, level]
        yield patches.values
