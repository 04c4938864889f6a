"""From tracks and fields to a dataset."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tcjax.config import Config, Needs, Simulation, Split
from tcjax.config.recipes import check_is_config
from tcjax.console import progress_bar, showing_notices
from tcjax.data.cutting import Block, cut_blocks
from tcjax.data.dataset import TRACKS_FILE, Dataset, DatasetRecord, open_dataset, write_checksums
from tcjax.data.draft import DiskDraft, MemoryDraft, identify
from tcjax.data.eligibility import find_samples, split_samples
from tcjax.data.patches import Status
from tcjax.data.selection import Selection, select_fields, with_frame_rows
from tcjax.errors import TcjaxError
from tcjax.files import check_is_free, explaining_full_disk, hold
from tcjax.sources.fields import Fields, open_fields
from tcjax.sources.files import Paths
from tcjax.sources.tracks import SIMULATED_AGENCY, is_keyword, read_tracks
from tcjax.types import STEP_H

log = logging.getLogger(__name__)

_FRAMES_COMPARED = 32

Tracks = Paths | pd.DataFrame | xr.Dataset
"""Anything that `read_tracks` takes or returns, or the word "simulated"."""


@showing_notices()
def prepare(
    config: Config,
    tracks: Tracks,
    fields: Fields | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
) -> Dataset:
    """Make a dataset of the six-hourly fixes, and of the frames that a config needs around them.

    Args:
        config: Its model says which fields and predictors to keep.
        tracks: Anything that `read_tracks` takes or returns, or "simulated".
        fields: Anything that `open_fields` takes or returns, if the model needs any.
        out: A folder to make. It appears only when it is whole, and if the work is interrupted,
            the same call goes on with it. Without one, the dataset is held in memory.
        jobs: How many processes read the fields. The default is up to four.
    """
    check_is_config(config)
    if out:
        check_is_free(Path(out))
    needs = config.model.needs
    sources = read_sources(tracks, fields, needs, config.simulation)
    return make_dataset(*sources, needs, config.split, out, jobs)


def read_sources(
    tracks: Tracks | None,
    fields: Fields | None,
    needs: Needs,
    simulation: Simulation,
    **track_options: Any,
) -> tuple[xr.Dataset, xr.Dataset | None]:
    """Open the tracks, and any fields that are needed. No tracks stand for the simulated basin."""
    if tracks is None or is_simulated(tracks):
        from tcjax.data.simulation import simulate_basin  # Only now, as it imports JAX.

        if fields is not None:
            raise TcjaxError("the simulated basin has its own fields. Leave `fields=` out.")
        if names := ", ".join(needs.predictor_names):
            raise TcjaxError(f"simulated storms have no {names}. Give `tracks=` that have it.")
        return simulate_basin(simulation)
    tracks = read_tracks(tracks, predictors=needs.predictor_names, **track_options)
    if fields is not None and needs.fields:
        return tracks, open_fields(fields, needs.variables.values())
    if fields is not None and tracks["agency"][0] != SIMULATED_AGENCY:
        log.info("The model needs no fields, so the tracks alone are read.")
    return tracks, None


def is_simulated(tracks: Tracks) -> bool:
    """Return whether the tracks are the word "simulated", and no file or folder has that name."""
    word = tracks[0] if isinstance(tracks, list) and len(tracks) == 1 else tracks
    return isinstance(word, str) and is_keyword(word, "simulated")


def six_hourly(tracks: xr.Dataset, stages: bool = False) -> pd.DataFrame:
    """Return the fixes at 00, 06, 12 and 18 UTC as a table, with any `tropical` if `stages`."""
    tracks = tracks.drop_vars([] if stages else ["tropical"], errors="ignore")
    fixes = tracks.drop_dims(set(tracks.dims) - {"fix"}).to_dataframe()
    on_the_hour = fixes["time"] == fixes["time"].dt.floor(f"{STEP_H}h")
    if not on_the_hour.any():
        raise TcjaxError(
            "the tracks have no fix at 00, 06, 12 or 18 UTC. If their times are local, say so with "
            '`time_zone="+8"`.'
        )
    return fixes[on_the_hour].reset_index(drop=True)


def make_dataset(
    tracks: xr.Dataset,
    fields: xr.Dataset | None,
    needs: Needs,
    split: Split,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
) -> Dataset:
    """Return a dataset that has samples for these needs, as `prepare` does for a config's."""
    fixes, selections, record = _select(six_hourly(tracks), fields, needs)
    if blank := [name for name in needs.predictor_names if fixes[name].isna().all()]:
        raise TcjaxError(f"no fix has a number for {blank[0]}. Check that column of the tracks.")
    sources = [tracks, fields] if fields and selections else [tracks]
    origin = " and ".join(dict.fromkeys(s.attrs.get("origin", "own data") for s in sources))

    def fill(draft: MemoryDraft | DiskDraft) -> DatasetRecord:
        hashes = [identify(fixes, selections), *_cut(draft, fixes, jobs)]
        fingerprint = hashlib.sha256("".join(hashes).encode()).hexdigest()
        return record.override({"origin": origin, "split": split, "fingerprint": fingerprint})

    if out is None:
        in_memory = MemoryDraft(fixes, selections)
        return find_samples(Dataset(fill(in_memory), fixes, in_memory.patches), needs).dataset
    target = Path(out).resolve()
    with explaining_full_disk(Path(out)), _scratch(target) as scratch:
        draft = DiskDraft(scratch, fixes, selections)
        record = fill(draft)
        fixes.rename_axis("fix").to_xarray().drop_vars("fix").to_netcdf(draft.folder / TRACKS_FILE)
        checksums = write_checksums(draft.folder, record.channels)
        record.override({"checksums": checksums}).write(draft.folder)
        draft.close()
        find_samples(open_dataset(draft.folder), needs)  # It refuses one with none, and says why.
        draft.folder.replace(target)
    return open_dataset(out)


def dataset_of_fixes(fixes: pd.DataFrame, fields: xr.Dataset | None, needs: Needs) -> Dataset:
    """Return a dataset in memory of some six-hourly fixes, which need not give any sample."""
    fixes, selections, record = _select(fixes.reset_index(drop=True), fields, needs)
    draft = MemoryDraft(fixes, selections)
    if selections:
        _cut(draft, fixes, jobs=1)
    return Dataset(record, fixes, draft.patches)


def is_made_from(dataset: Dataset, tracks: xr.Dataset, fields: xr.Dataset | None) -> bool:
    """Return whether a dataset has just these fixes, and these fields' frames at a few of them."""
    fixes, needs = six_hourly(tracks), dataset.record.needs
    if fixes.to_csv() != dataset.fixes.reindex(columns=fixes.columns).to_csv():
        return False
    for group in needs.fields.values():
        whole = np.flatnonzero(dataset.status(group, np.arange(len(fixes))) == Status.WHOLE)
        rows = whole[:: len(whole) // _FRAMES_COMPARED + 1]
        anew = dataset_of_fixes(fixes.iloc[rows], fields, needs).frames(group, np.arange(len(rows)))
        if not np.allclose(anew, dataset.frames(group, rows), rtol=1e-6, atol=0):
            return False
    return True


def fixes_needing_fields(tracks: xr.Dataset, needs: Needs, split: Split) -> pd.DataFrame:
    """Return the fixes whose frames some sample of the split reads, as an input or a target."""
    bare = needs.override({"fields": {}, "predictors": ()})
    dataset = dataset_of_fixes(six_hourly(tracks), None, bare)
    parts = split_samples(dataset, bare, split).values()
    samples = np.concatenate([part.rows for part in parts])
    if not len(samples):
        first, last = split.years
        raise TcjaxError(
            f"no storm gives samples from {first} to {last}. Set `split.years=` to the tracks'."
        )
    rows = dataset.rows_at(samples, range(1 - needs.frames, needs.target_frames + 1))
    fixes = dataset.fixes.iloc[np.unique(rows[rows >= 0])]
    log.info(f"{len(samples):,} samples of {fixes['storm_id'].nunique():,} storms need fields.")
    return fixes


def _select(
    fixes: pd.DataFrame, fields: xr.Dataset | None, needs: Needs
) -> tuple[pd.DataFrame, list[Selection], DatasetRecord]:
    selections = select_fields(fields, needs, fixes)
    channels = {key: selection.extent for selection in selections for key in selection.keys}
    record = DatasetRecord(channels=channels, needs=needs)
    return with_frame_rows(fixes, selections), selections, record


def _cut(draft: MemoryDraft | DiskDraft, fixes: pd.DataFrame, jobs: int | None) -> list[str]:
    """Store every block that the draft lacks, and return the hash of each."""
    blocks = [
        Block(i, block[["time", "lat", "lon"]])
        for i, selection in enumerate(draft.selections)
        for block in selection.blocks(fixes)
    ]
    blocks.sort(key=lambda block: block.fixes["time"].min())  # Each file is then visited once.
    hashes = list(map(draft.finished, blocks))
    waiting = [block for block, done in zip(blocks, hashes, strict=True) if not done]
    total, left = (sum(len(block.fixes) for block in some) for some in (blocks, waiting))
    if left < total:
        log.info(f"Resuming, with {1 - left / total:.0%} of the patches already cut.")
    with progress_bar() as bar, closing(cut_blocks(draft.selections, waiting, jobs)) as cut:
        task = bar.add_task("Cutting patches", total=total, completed=total - left)
        fresh = []
        for block, patches in zip(waiting, cut, strict=True):
            fresh.append(draft.store(block, patches))
            bar.advance(task, len(block.fixes))
    return [done or fresh.pop(0) for done in hashes]


@contextmanager
def _scratch(target: Path) -> Iterator[Path]:
    """Yield a hidden folder beside the dataset, which outlasts a failure if work can resume."""
    scratch = target.with_name(f".{target.name}.partial")
    scratch.mkdir(parents=True, exist_ok=True)
    with hold(scratch / "lock", f"{target} is being prepared. Wait, or choose another `out=`."):
        try:
            yield scratch
        finally:
            if not DiskDraft.is_resumable(scratch):
                shutil.rmtree(scratch)
