"""Batch normalisation with PyTorch's conventions, channels last."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tcjax.layers.batch import mean_over_shards, shard_count

EPSILON = 1e-5


class BatchNorm(nn.Module):
    """Batch normalisation over the whole batch, keeping an unbiased running variance."""

    momentum: float = 0.9

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch c"], train: bool = False
    ) -> Float[Array, "*batch c"]:
        channels = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)

        mean, var = running_mean.value, running_var.value
        if train:
            rows = x.reshape(-1, channels)
            mean = mean_over_shards(rows.mean(0))
            var = mean_over_shards(jnp.square(rows - mean).mean(0))
            if not self.is_initializing():
                count = math.prod(x.shape[:-1]) * shard_count()
                unbiased = var * count / max(count - 1, 1)
                running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
                running_var.value += (1 - self.momentum) * (unbiased - running_var.value)
        return (x - mean) * (scale * jax.lax.rsqrt(var + EPSILON)) + bias
