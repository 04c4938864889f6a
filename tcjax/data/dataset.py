"""The stored dataset: the tracks, and each frame once. docs/data.md gives the format."""

import os
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tcjax.config import Channel, Extent, FieldGroup, Needs, Split
from tcjax.data.patches import Status
from tcjax.errors import TcjaxError
from tcjax.sources.tracks import SIMULATED_AGENCY
from tcjax.storage import Record

TRACKS_FILE = "tracks.nc"
PATCH_ROW, AREA_ROW = "frame", "area_frame"
LAND_SST_K = 271.0
"""Land enters a model as the coldest sea."""


class DatasetRecord(Record):
    KIND: ClassVar[str] = "dataset"
    FORMAT_VERSION: ClassVar[int] = 1

    origin: str
    channels: dict[str, Extent]
    needs: Needs
    """Of the config that it was prepared with. Folds are made of the storms that meet them."""
    split: Split
    """That config's too, for scoring a model that has none of its own."""
    fingerprint: str
    """A hash of the fixes and the frames."""


def channel_files(folder: Path, key: str) -> tuple[Path, Path]:
    """Where a channel's patches are, and their statuses."""
    return folder / "frames" / f"{key}.npy", folder / "frames" / f"{key}.status.npy"


class Dataset:
    """An open dataset. Its frames stay on disk, memory-mapped."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not DatasetRecord.path(self.path).is_file():
            problem = "is not a dataset" if self.path.exists() else "does not exist"
            raise TcjaxError(f"{self.path} {problem}. Make a dataset with `tcjax prepare`.")
        self.record = DatasetRecord.read(self.path)
        try:
            tracks = xr.load_dataset(self.path / TRACKS_FILE, engine="netcdf4")
            self._channels = {
                key: [np.load(file, mmap_mode="r") for file in channel_files(self.path, key)]
                for key in self.record.channels
            }
        except (OSError, ValueError, EOFError) as error:
            raise TcjaxError(f"{self.path} is damaged ({error}). Prepare it again.") from None
        self.fixes: pd.DataFrame = tracks.to_dataframe().reset_index(drop=True)
        """The six-hourly fixes, each with the rows of its frames, or -1."""
        self.agency = str(self.fixes["agency"].max())
        self.simulated = self.agency == SIMULATED_AGENCY
        self._rows = {name: self.fixes[name].to_numpy() for name in (PATCH_ROW, AREA_ROW)}

    def shortfall(self, needs: Needs) -> str | None:
        """What keeps it from serving a model with these needs, if anything."""
        wanted = [(channel, group) for group in needs.fields.values() for channel in group.channels]
        held = self.record.channels
        if absent := [
            (channel, group) for channel, group in wanted if group.key(channel) not in held
        ]:
            where = "over a fixed area" if absent[0][1].area_deg else "around the storms"
            return f"{self.path} lacks {describe_channels([c for c, _ in absent])}, {where}"
        for channel, group in wanted:
            extent = held[group.key(channel)]
            if _crop(extent, group) is None:
                sizes = f"{extent.describe()}, not {group.describe()}"
                return f"{self.path} holds {channel} for {sizes} degrees"
        return None

    def status(self, group: FieldGroup) -> NDArray:
        """For each fix, the worst `Status` of the group's frames."""
        statuses = []
        for channel, key in zip(group.channels, group.channel_keys, strict=True):
            ring = 0 if group.area_deg else group.radius_deg // self.record.channels[key].step_deg
            status = self._channels[key][1][:, ring]
            over_land = (status == Status.GAPS) & (channel.variable == "sst")
            statuses.append(np.where(over_land, Status.WHOLE, status))
        worst = np.append(np.max(statuses, axis=0), Status.NO_FRAME)[self._rows[row_column(group)]]
        if group.area_deg:
            south, north, west, east = group.area_deg
            inside = self.fixes["lat"].between(south, north) & (
                (self.fixes["lon"] - west) % 360 <= east - west
            )
            worst = np.maximum(worst, np.where(inside, Status.WHOLE, Status.OFF_GRID))
        return worst

    def frames(self, group: FieldGroup, fixes: NDArray) -> NDArray:
        """The frames of some fixes, in physical units: (channel, *fixes.shape, y, x)."""
        rows = self._rows[row_column(group)][fixes]
        frames = np.empty((len(group.channels), *fixes.shape, *group.shape), np.float32)
        for frame, channel, key in zip(frames, group.channels, group.channel_keys, strict=True):
            frame[:] = self._channels[key][0][rows, *_crop(self.record.channels[key], group) or ()]
            if channel.variable == "sst":
                np.nan_to_num(frame, copy=False, nan=LAND_SST_K)
        return frames


def row_column(extent: Extent) -> str:
    """The column of the fixes that gives the rows of frames with this extent."""
    return AREA_ROW if extent.area_deg else PATCH_ROW


@cache
def _crop(stored: Extent, wanted: Extent) -> tuple[slice, ...] | None:
    """The stored rows and columns that make up the wanted frame, if they do."""
    slices = []
    for have, want in zip(stored.axes_deg, wanted.axes_deg, strict=True):
        at = np.flatnonzero(np.isin(have, want))
        if len(at) < max(len(want), 2):
            return None
        slices.append(slice(at[0], at[-1] + 1, at[1] - at[0]))
    return tuple(slices)


def describe_channels(channels: list[Channel]) -> str:
    """Such as "u, v at 1000, 750 hPa; sst"."""
    levels: dict[str, list[str]] = {}
    for variable, level_hpa in channels:
        levels.setdefault(variable, []).extend([str(level_hpa)] if level_hpa else [])
    variables: dict[str, list[str]] = {}
    for variable, at in levels.items():
        variables.setdefault(f" at {', '.join(at)} hPa" if at else "", []).append(variable)
    return "; ".join(", ".join(names) + at for at, names in variables.items())
