"""Tracks and fields to a stored dataset."""

import hashlib
import math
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
from tcjax.data.dataset import (
    AREA_ROW,
    PATCH_ROW,
    TRACKS_FILE,
    Dataset,
    DatasetRecord,
    channel_files,
    row_column,
)
from tcjax.data.patches import Status, cut_patches, ring_numbers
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
    if len(agencies := sorted(set(fixes["agency"]))) > 1:
        raise TcjaxError(
            f"the tracks are from {' and '.join(agencies)}, which may number one storm differently "
            "and so put it in two splits. Give one agency's."
        )
    selections = select_fields(fields, needs, fixes)
    fixes[PATCH_ROW] = fixes[AREA_ROW] = -1
    for column, identity in (PATCH_ROW, fixes.index.to_series()), (AREA_ROW, fixes["time"]):
        if covers := [s.covers for s in selections if row_column(s.extent) == column]:
            fixes[column] = pd.factorize(identity.where(np.any(covers, axis=0)), sort=True)[0]
    cuts = [(s, _one_fix_a_frame(fixes, row_column(s.extent))) for s in selections]

    target.parent.mkdir(parents=True, exist_ok=True)
    _check_space(
        target.parent,
        sum(4 * len(at) * len(s.channels) * math.prod(s.extent.shape) for s, at in cuts),
    )
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        draft = Path(scratch, "dataset")
        (draft / "frames").mkdir(parents=True)
        fixes.rename_axis("fix").to_xarray().drop_vars("fix").to_netcdf(draft / TRACKS_FILE)
        fingerprint = hashlib.sha256(fixes.to_csv(lineterminator="\n").encode())
        with progress_bar() as bar:
            task = bar.add_task("Cutting patches", total=sum(len(at) for _, at in cuts))
            for selection, at in cuts:
                for patches in _store(draft, selection, at):
                    fingerprint.update(patches.data)
                    bar.advance(task, len(patches))
        sources = [tracks, fields] if fields and selections else [tracks]
        DatasetRecord(
            origin=" and ".join(dict.fromkeys(s.attrs.get("origin", "own data") for s in sources)),
            channels={
                s.extent.key(channel): s.extent for s in selections for channel in s.channels
            },
            needs=needs,
            split=split,
            fingerprint=fingerprint.hexdigest(),
        ).write(draft)
        find_samples(Dataset(draft), needs)  # Refuses a dataset with no samples, and says why.
        draft.replace(target)
    return Dataset(out)


def _one_fix_a_frame(fixes: pd.DataFrame, column: str) -> pd.DataFrame:
    return fixes[fixes[column] >= 0].drop_duplicates(column).sort_values(column)


def _check_space(folder: Path, needed: int) -> None:
    """A full disk under a memory-mapped file would kill the process without a message."""
    if needed > (free := shutil.disk_usage(folder).free):
        raise TcjaxError(
            f"the dataset takes {needed / 1e6:,.0f} MB; {folder} has {free / 1e6:,.0f} MB free. "
            "Make room, or choose another --out."
        )


def _store(folder: Path, selection: Selection, fixes: pd.DataFrame) -> Iterator[NDArray]:
    """Write one variable's channels, yielding each block of patches once it is written."""
    extent, files = selection.extent, []
    rings = int(ring_numbers(extent).max()) + 1
    for channel in selection.channels:
        values_file, status_file = channel_files(folder, extent.key(channel))
        values = open_memmap(values_file, "w+", np.float32, (len(fixes), *extent.shape))
        status = open_memmap(status_file, "w+", np.uint8, (len(fixes), rings))
        status[:] = Status.NO_FRAME
        files.append((values, status))
    for patches in cut_patches(selection.field, fixes, extent):
        for level, (values, status) in enumerate(files):
            values[patches.fixes] = patches.values[:, level]
            status[patches.fixes] = patches.status[:, level]
        yield patches.values
