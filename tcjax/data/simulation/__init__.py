"""The simulated basin: the built-in data. docs/simulation.md describes it."""

from tcjax.data.simulation.basin import simulate_basin

__all__ = ["simulate_basin"]
