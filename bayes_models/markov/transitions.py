"""The chain's parameters in one run, and the matrices that they give."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.allocation import Block, new_block
from bayes_models.families.contract import BLOCK
from bayes_models.markov.messages import SMALLEST
from bayes_models.markov.powers import Products, copy_matrix, new_products, raise_base
from bayes_models.numerics.elementary import exp_into
from inference.arrays import Floats, Ints
from inference.compiled import kernel
from inference.subroutines import subroutine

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
    design: Floats  # (1 + terms) × kinds
    weights: Floats  # states × states × (1 + terms)
    initial: Floats
    matrices: Floats  # kinds × states × states
    products: Products
    block: Block


def new_transitions(links: Links, states: int) -> Transitions:
    kinds, powers = (np.require(each, np.int64, ["C", "W"]) for each in (links.kinds, links.powers))
    design = np.array(links.design.T, order="C")
    weights, initial = np.zeros((states, states, len(design))), np.full(states, 1 / states)
    matrices = np.zeros((len(powers), states, states))
    scratch = new_products(states), new_block(states)
    return Transitions(kinds, powers, design, weights, initial, matrices, *scratch)


@subroutine(hot=True)
def weigh_moves(weights: Floats, design: Floats, first: int, size: int, block: Block) -> None:
    """For one state's weights and some columns of a design, fill in the odds of each move."""
    peak, total = block.peak, block.total
    for n in range(size):
        peak[n], total[n] = -math.inf, 0.0
    for j in range(len(weights)):
        logs = block.logs[j]
        for n in range(size):
            logs[n] = weights[j, 0]
        for term in range(1, weights.shape[1]):
            slope, covariate = weights[j, term], design[term, first:]
            for n in range(size):
                logs[n] += slope * covariate[n]
        for n in range(size):
            peak[n] = logs[n] if logs[n] > peak[n] else peak[n]
    for j in range(len(weights)):
        logs, odds = block.logs[j, :size], block.odds[j, :size]
        for n in range(size):
            logs[n] -= peak[n]
        exp_into(logs, odds)
        for n in range(size):
            total[n] += odds[n]


@subroutine()
def raise_kind(chain: Transitions, kind: int) -> int:
    """Work out a gap's matrix, and return its place among the products. Take kinds in order."""
    base, block = chain.products.values[0], chain.block
    # With no covariates all kinds have one base, and the first kind of gap has left it in place.
    if len(chain.design) > 1 or kind == 0 or chain.powers[kind - 1] <= 1:
        for i in range(len(base)):
            weigh_moves(chain.weights[i], chain.design, kind, 1, block)
            for j in range(len(base)):
                base[i, j] = max(block.odds[j, 0] / block.total[0], SMALLEST)
    return raise_base(chain.products, chain.powers[kind])


@kernel(reorder=True)
def set_matrices(chain: Transitions) -> None:
    states, matrices, block = len(chain.weights), chain.matrices, chain.block
    for first in range(0, len(matrices), BLOCK):
        some = matrices[first : first + BLOCK]
        for i in range(states):
            weigh_moves(chain.weights[i], chain.design, first, len(some), block)
            for n in range(len(some)):
                scale = 1.0 / block.total[n]
                for j in range(states):
                    some[n, i, j] = max(block.odds[j, n] * scale, SMALLEST)
    for kind in range(len(matrices)):
        if chain.powers[kind] > 1:
            copy_matrix(chain.products.values[raise_kind(chain, kind)], matrices[kind])
        elif chain.powers[kind] == FREE_START:
            for i in range(states):
                for j in range(states):
                    matrices[kind, i, j] = max(chain.initial[j], SMALLEST)
