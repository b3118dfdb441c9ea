"""One formula for the priors of positive quantities, and a random walk for their updates."""

import math
from typing import NamedTuple

import numpy as np

from inference.compiled import kernel


class PositiveDensity(NamedTuple):
    """x^power · exp(−rate·x − precision·x²/2) / (1 + cauchy_precision·x²) on (lower, upper].

    `typical` is a value in the bulk, for starts and step sizes. Equal bounds fix the value.
    """

    typical: float
    lower: float = 0.0
    upper: float = math.inf
    power: float = 0.0
    rate: float = 0.0
    precision: float = 0.0
    cauchy_precision: float = 0.0

    def scattered(self, rng: np.random.Generator) -> float:
        """A starting value that differs from chain to chain."""
        return self.lower + (self.typical - self.lower) * rng.uniform(0.1, 1.9)


@kernel(inner=True)
def log_density(prior: PositiveDensity, x: float) -> float:
    """Up to a constant. It is −inf everywhere for a fixed value, so every move is rejected."""
    if not prior.lower < x <= prior.upper:
        return -math.inf
    total = -x * (prior.rate + 0.5 * prior.precision * x)
    if prior.power != 0.0:
        total += prior.power * math.log(x)
    if prior.cauchy_precision != 0.0:
        total -= math.log1p(prior.cauchy_precision * x * x)
    return total


@kernel(inner=True)
def log_step(rng: np.random.Generator, observations: float) -> float:
    """A symmetric step for the log of a scale, sized for the number of observations on it.

    Some steps are much shorter, for a posterior that presses against its prior's bound.
    """
    return 4.0 * rng.standard_normal() * rng.random() / math.sqrt(observations)


@kernel(inner=True)
def accepts(rng: np.random.Generator, log_ratio: float) -> bool:
    """The Metropolis-Hastings test. A ratio that is NaN is rejected."""
    return log_ratio > -rng.standard_exponential()
