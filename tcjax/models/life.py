"""The life stage: a recurrent network that reads a storm fix by fix, and says what comes next.

From its state at a fix it gives the chance of another fix, and the step to it. From that state
and the next place it gives the wind and pressure there. docs/models/life.md explains it.
"""

from typing import NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float

from tcjax.layers import MLP
from tcjax.types import RAPID_STEPS, Leaf, Losses

_COMPONENTS = 4
_MOTION_DEG, _LEAST_MOTION_DEG = (0.3, 0.3), (0.03, 0.03)
_STEP_CHANGE, _LEAST_STEP_CHANGE = (3.0, 4.0), (0.5, 0.7)
_DAY_CHANGE = 10.0, 15.0
"""These are the usual and the least spreads of a step, and of changes in m/s and in hPa."""


class Mixture(NamedTuple):
    """A mixture of normal distributions of two values, the second of which leans on the first."""

    log_weight: Float[Array, "*batch component"]
    mean: Float[Array, "*batch component 2"]
    std: Float[Array, "*batch component 2"]
    slope: Float[Array, "*batch component"]

    @classmethod
    def of(cls, outputs: Array, usual: tuple[float, ...], least: tuple[float, ...]) -> Self:
        """Return the mixture that a layer's outputs stand for."""
        x, scale = outputs.reshape(*outputs.shape[:-1], _COMPONENTS, 6), jnp.array(usual)
        std = scale * nn.softplus(x[..., 3:5]) + jnp.array(least)
        return cls(nn.log_softmax(x[..., 0]), scale * x[..., 1:3], std, x[..., 5])

    def log_density(
        self, values: Float[Array, "*batch 2"], known: Bool[Array, "*batch 2"]
    ) -> Array:
        """Return the log density of the values that are known. The second needs the first."""
        first, second = jnp.unstack(values[..., None, :] - self.mean, axis=-1)
        each = norm.logpdf(jnp.stack([first, second - self.slope * first], -1), scale=self.std)
        each *= known.cumprod(-1)[..., None, :]
        return nn.logsumexp(self.log_weight + each.sum(-1), -1)

    def draw(self, noise: Float[Array, "*batch 3"]) -> Float[Array, "*batch 2"]:
        """Return the values for standard normal noise, whose last number picks the component."""
        first, second = jnp.unstack(self.std * noise[..., None, :2], axis=-1)
        each = self.mean + jnp.stack([first, second + self.slope * first], -1)
        passed = jnp.exp(self.log_weight).cumsum(-1)[..., :-1] < norm.cdf(noise[..., 2:])
        return (each * nn.one_hot(passed.sum(-1), _COMPONENTS)[..., None]).sum(-2)


class Departure(NamedTuple):
    """What follows a fix.

    Attributes:
        lasts: The log odds that there is a fix 6 h later.
        turn: How the step to it differs from the last step, in degrees poleward and east.
    """

    lasts: Array
    turn: Mixture


class Arrival(NamedTuple):
    """The storm at a fix, if it lasts so long.

    Attributes:
        step: For a member, the change of wind and pressure since the last fix.
        median: For a forecast, the median change of both since the initial time.
        rapid: For a forecast, the log odds that it has intensified rapidly in the 24 h to this fix.
    """

    step: Mixture
    median: Array
    rapid: Array


class LifeNetwork(nn.Module):
    """Its inputs are those of `tcjax.data.life`."""

    width: int = 64

    def setup(self) -> None:
        self.encoder, self.cell = MLP([self.width]), nn.GRUCell(self.width)
        self.departure = nn.Sequential([MLP([self.width]), nn.Dense(1 + 6 * _COMPONENTS)])
        self.arrival = nn.Sequential([MLP([self.width] * 2), nn.Dense(3 + 6 * _COMPONENTS)])

    def __call__(
        self, places: Float[Array, "batch fix p"], storm: Float[Array, "batch fix s"], history: int
    ) -> tuple[Array, Departure, Arrival]:
        """Return the state after `history` fixes, and each later fix's departure and arrival."""
        read = nn.scan(
            lambda module, state, x: module.cell(state, x),
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=1,
            out_axes=1,
        )
        fixes = self.encoder(jnp.concatenate([places, storm], -1)[:, :-1])
        states = read(self, jnp.zeros((len(fixes), self.width)), fixes)[1][:, history - 1 :]
        return states[:, 0], self.depart(states), self.arrive(states, places[:, history:])

    def read(self, state: Array, place: Array, storm: Array) -> Array:
        """Return the state after one more fix."""
        return self.cell(state, self.encoder(jnp.concatenate([place, storm], -1)))[0]

    def depart(self, state: Array) -> Departure:
        """Return what follows the last fix that was read."""
        x = self.departure(state)
        return Departure(x[..., 0] + 3, Mixture.of(x[..., 1:], _MOTION_DEG, _LEAST_MOTION_DEG))

    def arrive(self, state: Array, place: Array) -> Arrival:
        """Return the storm at the next place."""
        x = self.arrival(jnp.concatenate([state, place], -1))
        step = Mixture.of(x[..., 3:], _STEP_CHANGE, _LEAST_STEP_CHANGE)
        return Arrival(step, x[..., :2] * jnp.array(_DAY_CHANGE), x[..., 2] - 3)


class Outcomes(NamedTuple):
    """What happened at each lead time, (batch, lead, ...), with NaN for what is not to be learnt.

    Its parts answer to those of `Departure` and `Arrival`.
    """

    lasts: Leaf
    turn: Leaf
    step: Leaf
    median: Leaf
    rapid: Leaf


def life_loss(departure: Departure, arrival: Arrival, outcomes: Outcomes) -> Losses:
    """Return each sample's negative log likelihoods, and the absolute errors of its medians.

    Beyond the first day, the medians and rapid intensification count less and less.
    """
    known = jax.tree.map(lambda x: ~jnp.isnan(x), outcomes)
    true = jax.tree.map(jnp.nan_to_num, outcomes)
    error = abs(arrival.median - true.median) * known.median / jnp.array(_DAY_CHANGE)
    days = jnp.arange(1, error.shape[1] + 1).clip(RAPID_STEPS) / RAPID_STEPS
    terms = {
        "lasts": 2 * _cross_entropy(departure.lasts, true.lasts) * known.lasts,
        "turn": -0.5 * departure.turn.log_density(true.turn, known.turn),
        "step": -0.5 * arrival.step.log_density(true.step, known.step),
        "wind": 5 * error[..., 0] / days**1.5,
        "pressure": 2.5 * error[..., 1] / days**1.5,
        "rapid": 8 * _cross_entropy(arrival.rapid, true.rapid) * known.rapid / days**2,
    }
    return {name: term.mean(1) for name, term in terms.items()}


def _cross_entropy(log_odds: Array, happened: Array) -> Array:
    return nn.softplus(log_odds) - happened * log_odds
