"""Dropout whose draws belong to the sample, not to the device that holds it."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from tcjax.layers.batch import sample_keys


class Dropout(nn.Module):
    """Drops single values or, with `whole_samples`, a residual branch (drop path)."""

    rate: float
    whole_samples: bool = False

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch ..."], train: bool = False
    ) -> Float[Array, "batch ..."]:
        if not train or self.rate == 0:
            return x
        shape = (1,) * (x.ndim - 1) if self.whole_samples else x.shape[1:]
        keys = sample_keys(self.make_rng("dropout"), len(x))
        kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, shape))(keys)
        return x * kept / (1 - self.rate)
