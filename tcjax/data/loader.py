"""The Grain loader: a random-access source of samples, and the named transforms that follow it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import loky
import numpy as np
from numpy.typing import NDArray

from tcjax.config import Needs, Training
from tcjax.console import sparing_root_logger
from tcjax.data.augmentation import Noise
from tcjax.data.cases import Cases, Future, Past
from tcjax.data.examples import build_inputs, build_targets
from tcjax.data.frames import Example, FinishFrames, FrameTable
from tcjax.data.mirror import Mirror
from tcjax.data.normalisation import Normalisation
from tcjax.types import Track

with sparing_root_logger():
    import grain
    from grain.experimental import ThreadPrefetchIterDataset

_MOST_THREADS = 8


class Batch(NamedTuple):
    """What passes from one transform to the next.

    Attributes:
        past: What was known at the samples' initial times.
        future: What happened next.
        noise: Its `rng` is a NumPy generator that depends on the seed and the step alone.
    """

    past: Past
    future: Future
    noise: Noise


@dataclass
class SampleOrder:
    """The source: the numbers of the samples of some steps, by step.

    In training it shuffles a whole epoch at once. Grain's `shuffle` takes 4 to 100 microseconds a
    sample, which would outweigh a small network's step.
    """

    count: int
    settings: Training
    training: bool
    steps_at_once: int = 1

    def __len__(self) -> int:
        one_pass = math.ceil(self.count / self.settings.batch_size)
        steps = self.settings.steps(self.count) if self.training else one_pass
        return math.ceil(steps / self.steps_at_once)

    def __getitem__(self, index: int) -> dict[int, NDArray]:
        steps = range(index * self.steps_at_once, (index + 1) * self.steps_at_once)
        return {step: self._numbers(step) for step in steps}

    def _numbers(self, step: int) -> NDArray:
        size, count = self.settings.batch_size, self.count
        start, stop = step * size, (step + 1) * size
        if not self.training:
            return np.arange(start, min(stop, count))
        parts = [
            _shuffled(count, self.settings.seed, first // count)[
                max(start - first, 0) : stop - first
            ]
            for first in range(start - start % count, stop, count)
        ]
        return np.concatenate(parts)


@lru_cache(2 * _MOST_THREADS)
def _shuffled(count: int, seed: int, epoch: int) -> NDArray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


@dataclass
class ReadSamples(grain.transforms.Map):
    """Takes the numbers of some steps' samples to one `Batch` of this process's shard of each.

    With a table, the batch holds the frames' places in it, and not the frames.
    """

    samples: Cases
    wind_period_min: float | None
    seed: int
    shard: slice
    table: FrameTable | None

    def map(self, by_step: dict[int, NDArray]) -> Batch:
        numbers, table = np.stack(list(by_step.values())), self.table
        own = self.samples[numbers[:, self.shard].ravel()]
        past = own.past(frames=not table).with_wind_period(self.wind_period_min)
        future = own.future(not table, self.wind_period_min)
        if table:
            past = past._replace(fields=table.places(own.past_frame_rows()))
        if table and own.needs.target_frames:
            future = future._replace(fields=table.places(own.future_frame_rows()))
        rngs = [np.random.default_rng([self.seed, step]) for step in by_step]
        return Batch(past, future, Noise(rngs, numbers.shape[1], self.shard))


@dataclass
class DegradeTracks(grain.transforms.Map):
    """Moves the past fixes and makes gaps in them, as real time does."""

    settings: Training
    needs: Needs

    def map(self, batch: Batch) -> Batch:
        return batch._replace(past=batch.noise.degrade(batch.past, self.settings, self.needs))


@dataclass
class BuildExample(grain.transforms.Map):
    """Mirrors southern storms' tracks into the north, and takes the `Batch` to an `Example`."""

    needs: Needs
    normalisation: Normalisation
    noisy: bool

    def map(self, batch: Batch) -> Example:
        mirror = Mirror.of(batch.past, self.needs)
        past, future = mirror.past(batch.past), mirror.future(batch.future)
        # Forecasts are offsets from where the past ends, wherever a transform has moved that.
        pairs = zip(past.track, future.track, strict=True)
        track = Track(*(np.column_stack([before[:, -1], true[:, 1:]]) for before, true in pairs))
        return Example(
            build_inputs(past, mirror, self.normalisation),
            build_targets(future._replace(track=track)),
            batch.noise.seeds() if self.noisy else None,
        )


class Batches(grain.MapDataset):
    """A Grain dataset that reads a few batches ahead, where Grain's default of 500 fills memory."""

    def __len__(self) -> int:
        return len(self._parent)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self.slice(index)
        return self._parent[index + len(self) if index < 0 else index]

    def __repr__(self) -> str:
        return f"<{len(self):,} batches, as a Grain dataset>"

    def to_iter_dataset(self, read_options: Any = None, **options: Any) -> grain.IterDataset:
        threads = min(max(loky.cpu_count() // 2, 1), _MOST_THREADS)  # It counts the job's own.
        few = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        return self._parent.to_iter_dataset(read_options or few, **options)

    def sent_ahead(self, send: Callable[[Any], Any]) -> Iterator[Any]:
        """Return what `send` makes of each batch, in a thread that stays two batches ahead."""
        sent = self.to_iter_dataset().map(send)
        return iter(ThreadPrefetchIterDataset(sent, prefetch_buffer_size=2))


def _returning_batches(method: str) -> Callable[..., Batches]:
    return lambda self, *args, **options: Batches(getattr(self._parent, method)(*args, **options))


for _method in "apply filter map map_with_index random_map repeat seed shuffle slice".split():  # noqa: SIM905
    setattr(Batches, _method, _returning_batches(_method))


def load_examples(
    samples: Cases,
    normalisation: Normalisation,
    settings: Training,
    *,
    training: bool = True,
    wind_period_min: float | None = None,
    transforms: Sequence[Any] = (),
    shard: slice = slice(None),
    table: FrameTable | None = None,
    steps_at_once: int = 1,
) -> Batches:
    """Return an `Example` for each `steps_at_once` steps of a run or, if not `training`, of a pass.

    In training every epoch has its own order, and a batch may span two, so that all have one shape.
    A batch depends on the seed and its step alone, which is all that resuming needs.
    """
    needs, augment = samples.needs, training and settings.augment
    order = SampleOrder(len(samples), settings, training, steps_at_once)
    batches = grain.MapDataset.source(order).seed(settings.seed)
    for transform in [
        ReadSamples(samples, wind_period_min, settings.seed, shard, table),
        *([DegradeTracks(settings, needs)] if augment else []),
        *transforms,
        BuildExample(needs, normalisation, augment and settings.field_noise > 0),
    ]:
        batches = batches.map(transform) if callable(transform) else batches.apply(transform)
    return Batches(batches)


def load_batches(
    samples: Cases, normalisation: Normalisation, settings: Training, **options: Any
) -> Batches:
    """Return `(Inputs, Targets)` for each step, finished on the host. See `load_examples`."""
    examples = load_examples(samples, normalisation, settings, **options)
    return examples.map(FinishFrames(samples.needs, settings.field_noise))
