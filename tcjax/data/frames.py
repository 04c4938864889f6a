"""Frames on their way to a network: gathered, mirrored, standardised and given noise.

The same code runs inside a compiled step and, on NumPy arrays, in `tcjax.batches`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tcjax.config import Needs
from tcjax.data.cases import Cases
from tcjax.data.dataset import Dataset
from tcjax.data.mirror import Mirror
from tcjax.data.normalisation import standardise
from tcjax.types import Inputs, Leaf, Targets

Frames = Mapping[str, Leaf]
"""It has an array for each group of fields."""

_BYTES_AT_ONCE = 2**24


class Example(NamedTuple):
    """A batch that is ready for a network but for its frames.

    The `fields` of its inputs and targets hold frames in physical units, or their places in a
    `FrameTable`, (case, time).

    Attributes:
        noise_seeds: A number for each case, if its past frames are to get noise.
    """

    inputs: Inputs
    targets: Targets | None
    noise_seeds: Leaf = None


@dataclass(frozen=True)
class FrameTable:
    """A list of the frames of some fixes, in which each has one place.

    Attributes:
        stored: By group, the frames' rows in the dataset's files, in ascending order.
        fixes: By group, the row of a fix that has each of those frames.
    """

    dataset: Dataset
    needs: Needs
    stored: dict[str, NDArray]
    fixes: dict[str, NDArray]

    @classmethod
    def of(cls, train: Cases, validation: Cases) -> Self:
        """Return the table of the frames that a run reads, and of no others."""
        dataset, needs = train.dataset, train.needs
        parts = train.past_frame_rows(), train.future_frame_rows(), validation.past_frame_rows()
        rows = np.unique(np.concatenate(parts, axis=None))
        stored, fixes = {}, {}
        for name, group in needs.fields.items():
            framed = rows[dataset.frame_rows(group, rows) >= 0]
            stored[name], first = np.unique(dataset.frame_rows(group, framed), return_index=True)
            fixes[name] = framed[first]
        return cls(dataset, needs, stored, fixes)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each group's array, (frame, y, x, channel)."""
        return {
            name: (len(self.stored[name]), *group.shape, len(group.channels))
            for name, group in self.needs.fields.items()
        }

    @property
    def nbytes(self) -> int:
        """The size of all the frames."""
        return 4 * sum(map(math.prod, self.shapes.values()))

    def places(self, rows: NDArray) -> dict[str, NDArray]:
        """Return where the frames of those fixes are. A frame that does not exist is at 0."""
        return {
            name: self.stored[name].searchsorted(self.dataset.frame_rows(group, rows)).astype("i")
            for name, group in self.needs.fields.items()
        }

    def read(self) -> dict[str, NDArray]:
        """Return the frames, in physical units."""
        table = {name: np.empty(shape, np.float32) for name, shape in self.shapes.items()}
        for name, frames in table.items():
            count = math.ceil(_BYTES_AT_ONCE / frames[0].nbytes)
            for first in range(0, len(frames), count):
                part = slice(first, first + count)
                frames[part] = self.dataset.frames(self.needs.fields[name], self.fixes[name][part])
        return table


@dataclass(frozen=True)
class FinishFrames:
    """Takes an `Example` to `(Inputs, Targets)`.

    Attributes:
        noise: The noise on the past frames, in standard deviations, for an example with seeds.
    """

    needs: Needs
    noise: float = 0.0

    def __call__(self, example: Example, table: Frames | None = None) -> tuple[Inputs, Targets]:
        inputs, targets = self.inputs(example, table), example.targets
        assert targets, "a forecast has inputs alone"
        frames = self._standardised(targets.fields, example, table)
        known = {name: targets.fields_known[name][..., None, None, None] for name in frames}
        frames = {n: x.__array_namespace__().where(known[n], x, 0) for n, x in frames.items()}
        return inputs, targets._replace(fields=frames)

    def inputs(self, example: Example, table: Frames | None = None) -> Inputs:
        """Return the inputs alone."""
        frames = self._standardised(example.inputs.fields, example, table)
        if example.noise_seeds is not None:
            for stream, name in enumerate(sorted(frames)):
                draws = unit_noise(example.noise_seeds + stream, frames[name].shape[1:])
                frames[name] = frames[name] + self.noise * draws
        return example.inputs._replace(fields=frames)

    def _standardised(
        self, fields: Frames, example: Example, table: Frames | None
    ) -> dict[str, Leaf]:
        gathered = {name: table[name][x] if table else x for name, x in fields.items()}
        mirrored = Mirror(self.needs, example.inputs.southern).frames(gathered)
        return standardise(mirrored, example.inputs.field_scales)


def unit_noise(seeds: Leaf, shape: tuple[int, ...]) -> Leaf:
    """Return uniform draws with a mean of 0 and a variance of 1, (seed, *shape).

    Each is a hash of its seed and its place, by MurmurHash3's last stage. NumPy and JAX give the
    same numbers, and a GPU computes them in the kernel that adds them.
    """
    word = np.uint32
    places = seeds.__array_namespace__().arange(math.prod(shape), dtype=word)
    bits = seeds.astype(word)[:, None] + places * word(0x9E3779B9)
    bits = (bits ^ bits >> 16) * word(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * word(0xC2B2AE35)
    return ((bits >> 8).astype(np.float32) * 2**-24 - 0.5).reshape(-1, *shape) * 12**0.5
