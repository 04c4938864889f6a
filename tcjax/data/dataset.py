"""The stored dataset: the tracks, and each frame once. docs/data.md gives the format."""

import os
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
        """The six-hourly fixes, each with the row of its frames in `frame`, or -1."""
        self.simulated = bool((self.fixes["agency"] == SIMULATED_AGENCY).any())
        self._frame_of_fix = self.fixes["frame"].to_numpy()

    def shortfall(self, needs: Needs) -> str | None:
        """What keeps it from serving a model with these needs, if anything."""
        wanted = [(channel, group) for group in needs.fields.values() for channel in group.channels]
        held = self.record.channels
        if absent := [channel for channel, _ in wanted if channel.key not in held]:
            return f"{self.path} lacks {describe_channels(absent)}"
        for channel, group in wanted:
            extent = held[channel.key]
            if not set(group.offsets_deg) <= set(extent.offsets_deg):
                sizes = (f"radius {e.radius_deg} in steps of {e.step_deg}" for e in (extent, group))
                return f"{self.path} holds {channel} to {', not '.join(sizes)} degrees"
        return None

    def status(self, group: FieldGroup) -> NDArray:
        """For each fix, the worst `Status` of the group's patches."""
        worst = np.max(
            [
                self._channels[key][1][:, group.radius_deg // self.record.channels[key].step_deg]
                for key in (channel.key for channel in group.channels)
            ],
            axis=0,
        )
        return np.append(worst, Status.NO_FRAME)[self._frame_of_fix]

    def frames(self, group: FieldGroup, fixes: NDArray) -> NDArray:
        """The patches around some fixes, in physical units: (channel, *fixes.shape, y, x)."""
        size = len(group.offsets_deg)
        frames = np.empty((len(group.channels), *fixes.shape, size, size), np.float32)
        for frame, channel in zip(frames, group.channels, strict=True):
            extent = self.record.channels[channel.key]
            first = (extent.radius_deg - group.radius_deg) // extent.step_deg
            crop = slice(first, -first or None, group.step_deg // extent.step_deg)
            frame[:] = self._channels[channel.key][0][self._frame_of_fix[fixes], crop, crop]
        return frames


def describe_channels(channels: list[Channel]) -> str:
    """Such as "u at 1000, 750 hPa; sst"."""
    levels: dict[str, list[str]] = {}
    for variable, level_hpa in channels:
        levels.setdefault(variable, []).extend([str(level_hpa)] if level_hpa else [])
    return "; ".join(
        f"{variable} at {', '.join(at)} hPa" if at else variable for variable, at in levels.items()
    )
