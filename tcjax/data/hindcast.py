"""Many cases in batches of one shape, with neighbours together so that they share frames."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from tcjax.config import Needs
from tcjax.data.cases import Cases, Past
from tcjax.data.examples import build_inputs
from tcjax.data.frames import Example, Frames, FrameTable
from tcjax.data.mirror import Mirror
from tcjax.data.normalisation import Normalisation
from tcjax.types import Repeats


def forecast_example(past: Past, needs: Needs, normalisation: Normalisation) -> Example:
    """Return the example of a past, which has no targets and gets no noise."""
    mirror = Mirror.of(past, needs)
    return Example(build_inputs(mirror.past(past), mirror, normalisation), None)


def hindcast_batches(
    past: Past,
    cases: Cases,
    normalisation: Normalisation,
    size: int,
    share: bool = True,
    table: FrameTable | None = None,
) -> tuple[NDArray, Sequence[tuple[Example, Frames]]]:
    """Return each case's place among the rows of all the batches, and the batches.

    A batch comes with the frames that its places refer to, unless those are the `table`'s.
    """
    needs = cases.needs
    # A mirrored frame is another frame.
    southern, framed = Mirror.of(past, needs).southern[:, None], cases.past_frame_rows()
    frames = {
        name: 2 * cases.dataset.frame_rows(group, framed) + southern
        for name, group in (needs.fields if share else {}).items()
    }
    order = np.lexsort([np.arange(len(cases)), *(numbers[:, -1] for numbers in frames.values())])
    runs = np.split(order, _cuts([numbers[order] for numbers in frames.values()], len(order), size))
    # A short batch repeats its last case, so that one compilation serves all.
    rows = np.stack([np.pad(run, (0, size - len(run)), "edge") for run in runs])
    repeats = {name: _find_repeats(numbers[rows]) for name, numbers in frames.items()}

    whole = forecast_example(past, needs, normalisation)

    def build(i: int) -> tuple[Example, Frames]:
        example, fixes = jax.tree.map(lambda values: values[rows[i]], whole), framed[rows[i]]
        own = {name: of_group[i] for name, of_group in repeats.items()}
        places, held = table.places(fixes) if table else {}, {}
        for name, group in (needs.fields if not table else {}).items():
            distinct, copy_of = own.get(name) or [np.arange(fixes.size, dtype=np.int32)] * 2
            held[name] = cases.dataset.frames(group, fixes.ravel()[distinct])
            places[name] = copy_of.reshape(fixes.shape)
        return example._replace(inputs=example.inputs._replace(fields=places, repeats=own)), held

    return np.unique(rows, return_index=True)[1], _Lazy(build, len(rows))


@dataclass
class _Lazy(Sequence[tuple[Example, Frames]]):
    """Batches that are built when they are asked for."""

    build: Callable[[int], tuple[Example, Frames]]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, i: Any) -> Any:
        return self.build(range(self.length)[i])


def _cuts(frames: list[NDArray], count: int, size: int) -> Sequence[int]:
    """Return where batches start, after the first: as few as can be, even in distinct frames.

    Every batch encodes as many frames as the one with most.
    """
    full = range(size, count, size)
    if not frames:
        return full
    cases = list(map(set, frames[0].tolist()))

    def cuts_within(most: int) -> list[int]:
        starts, held = [0], set[int]()
        for i, own in enumerate(cases):
            if i - starts[-1] == size or len(held) + len(own - held) > most:
                starts, held = [*starts, i], set()
            held |= own
        return starts[1:]

    limits = range(frames[0].shape[1], frames[0].shape[1] * size + 1)
    least = bisect_left(limits, True, key=lambda most: len(cuts_within(most)) == len(full))
    return cuts_within(limits[least])


def _find_repeats(batches: NDArray) -> list[Repeats]:
    found = [
        np.unique(numbers.ravel(), return_index=True, return_inverse=True) for numbers in batches
    ]
    most = max(len(distinct) for _, distinct, _ in found)
    return [
        Repeats(np.resize(distinct, most).astype(np.int32), copy_of.astype(np.int32))
        for _, distinct, copy_of in found
    ]
