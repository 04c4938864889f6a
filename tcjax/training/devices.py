"""`jit` on one device and `pmap` on several. No other file sees a device axis."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from tcjax.errors import TcjaxError
from tcjax.layers.batch import BATCH_AXIS

Tree = TypeVar("Tree")


class Devices:
    """The first `count` local devices, or all of them, sharing batches of `batch_size`."""

    def __init__(self, batch_size: int, count: int | None = None) -> None:
        available = jax.local_devices()
        self.devices = available[:count]
        count = count or len(available)
        if count > len(available):
            raise TcjaxError(f"--devices is {count}, but JAX finds {len(available)}. Lower it.")
        if batch_size % count:
            below = batch_size // count * count
            sizes = " or ".join(str(size) for size in (below, below + count) if size)
            raise TcjaxError(
                f"a batch of {batch_size} does not divide among {count} devices. "
                f"Set --train.batch_size to {sizes}, or change --devices."
            )

    def __str__(self) -> str:
        count = len(self.devices)
        return f"{count} {self.devices[0].platform.upper()} device{'s' * (count > 1)}"

    def compile(self, step: Callable[..., Tree]) -> Callable[..., Tree]:
        """Compile `step(state, *batch)`, for a state from `place` and a batch from the host.

        The call uses the state up. What it returns is on the devices, to pass back or to `fetch`.
        """
        if len(self.devices) == 1:
            return jax.jit(step, donate_argnums=0)
        parallel = jax.pmap(step, BATCH_AXIS, devices=self.devices, donate_argnums=0)

        def shard(leaf: np.ndarray) -> np.ndarray:
            return leaf.reshape(len(self.devices), -1, *leaf.shape[1:])

        return lambda state, *batch: parallel(state, *jax.tree.map(shard, batch))

    def place(self, tree: Tree) -> Tree:
        """A copy of `tree` on each device."""
        if len(self.devices) == 1:
            return jax.device_put(jax.tree.map(np.array, tree), self.devices[0])
        copy = jax.pmap(lambda tree, _: tree, in_axes=(None, 0), devices=self.devices)
        return copy(jax.device_get(tree), np.arange(len(self.devices)))

    def fetch(self, tree: Tree) -> Tree:
        """One copy of `tree`, on the host."""

        def one_copy(leaf: Any) -> np.ndarray:
            return np.array(leaf) if len(self.devices) == 1 else np.array(np.asarray(leaf)[0])

        return jax.tree.map(one_copy, tree)
