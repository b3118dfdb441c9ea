"""The chain's parameters in one run, and the matrices that they give."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.markov.messages import SMALLEST
from bayes_models.markov.powers import Products, new_products, raise_base
from inference.arrays import Floats, Ints
from inference.compiled import kernel

#: The power that marks the start of a sequence from the free initial distribution.
FREE_START = 0
#: The prior standard deviation of each log weight's slope in a standardised covariate.
COEF_SD = 1.0


class Links(NamedTuple):
    """How the chain gets from row to row. Rows entered in the same way are of one kind."""

    kinds: Ints  # for each row
    powers: Ints  # for each kind: the number of steps, FREE_START or FOREVER
    design: Floats  # kinds × (1 + terms): ones, then standardised covariates


class Transitions(NamedTuple):
    """One step goes from i to j with probability in proportion to exp(weights[i, j] · design)."""

    kinds: Ints
    powers: Ints
    design: Floats
    weights: Floats  # states × states × (1 + terms)
    initial: Floats
    matrices: Floats  # kinds × states × states
    products: Products


def new_transitions(links: Links, states: int) -> Transitions:
    return Transitions(
        *(np.require(array, requirements="CW") for array in links),
        weights=np.zeros((states, states, links.design.shape[1])),
        initial=np.full(states, 1 / states),
        matrices=np.zeros((len(links.powers), states, states)),
        products=new_products(states),
    )


@kernel(inner=True, inline=True)
def set_base_row(chain: Transitions, kind: int, origin: int) -> None:
    """Write one row of a kind's one-step matrix into the base of the products."""
    base, weights, design = chain.products.values, chain.weights, chain.design
    peak, total = -math.inf, 0.0
    for j in range(len(weights)):
        logit = 0.0
        for term in range(design.shape[1]):
            logit += weights[origin, j, term] * design[kind, term]
        base[0, origin, j] = logit
        peak = max(peak, logit)
    for j in range(len(weights)):
        base[0, origin, j] = math.exp(base[0, origin, j] - peak)
        total += base[0, origin, j]
    for j in range(len(weights)):
        base[0, origin, j] = max(base[0, origin, j] / total, SMALLEST)


@kernel(inner=True)
def raise_kind(chain: Transitions, kind: int) -> int:
    """Work out a kind's matrix, and return where it stands among the products."""
    for origin in range(len(chain.weights)):
        set_base_row(chain, kind, origin)
    power = chain.powers[kind]
    return raise_base(chain.products, power) if power > 1 else 0


@kernel()
def set_matrices(chain: Transitions) -> None:
    states, values = len(chain.weights), chain.products.values
    for kind in range(len(chain.powers)):
        restarts = chain.powers[kind] == FREE_START
        depth = 0 if restarts else raise_kind(chain, kind)
        for i in range(states):
            for j in range(states):
                entry = max(chain.initial[j], SMALLEST) if restarts else values[depth, i, j]
                chain.matrices[kind, i, j] = entry
