"""The last layer of a track network."""

import flax.linen as nn
from jaxtyping import Array, Float

from tcjax.models.extrapolation import extrapolate
from tcjax.types import STEP_H, Track


class OffsetHead(nn.Module):
    """The offset at each lead: a share of extrapolation, plus a learnt mean motion per 6 h."""

    leads_h: tuple[int, ...]
    persistence: float

    @nn.compact
    def __call__(self, x: Float[Array, "batch hidden"], history: Track) -> dict[int, Array]:
        dense = nn.DenseGeneral((len(self.leads_h), 2), kernel_init=nn.initializers.zeros)
        nn.share_scope(self, dense)
        deg_per_step = dense(x)
        return {
            lead: self.persistence * extrapolate(history, lead) + deg_per_step[:, i] * lead / STEP_H
            for i, lead in enumerate(self.leads_h)
        }
