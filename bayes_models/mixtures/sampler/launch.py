"""A launch: two components and their odds, by which a split shares out a cluster's rows.

It is fitted from the anchors by a few steps of EM, and never looks at how the rows are divided now.
So a merge can compute the probability of the split that undoes it, and any launch is exact.
"""

import math

import numpy as np

from bayes_models.families import linked
from bayes_models.families.contract import BLOCK
from bayes_models.mixtures.sampler.pair import (
    ALL,
    FIXED,
    NOW,
    TRIAL,
    count_copies,
    evaluate_block,
    select,
)
from bayes_models.mixtures.sampler.state import SPARE, TRUE, ZERO, Pair, Problem, State, unliteral
from bayes_models.numerics.binomial import binomial
from inference.subroutines import subroutine

#: New launches: both sides grow from their anchors, or B starts alone beside all the rest.
#: A number from 1 up is that of a kept launch.
GROWN, ALONE = unliteral(0), unliteral(-1)
#: A launch looks at about this many rows, at the least.
_LAUNCH_ROWS = 1024
#: A row with these log-odds for a side is as good an anchor as any.
_SURE = 6.0
_TWO = unliteral(2)


@subroutine()
def launch(
    problem: Problem, state: State, pair: Pair, rng: np.random.Generator, size: int, line: int,
    source: int,
) -> float:  # fmt: skip
    """The log-probability of the division in `line`, which is drawn if it is the trial one."""
    spare, launches, number = len(state.sizes) - SPARE, pair.launches, max(source, 0)
    if number == 0:
        launches.odds[0] = _fit(problem, state, pair, rng, size, source == ALONE)
    for side in range(2):
        if number == 0:
            linked.read_slot(state.table, spare + side, launches.parameters[0, side])
        else:
            linked.write_slot(state.table, spare + side, launches.parameters[number, side])
    return _divide(state, pair, rng, size, line, launches.odds[number], ZERO, 0.0)


@subroutine()
def _fit(
    problem: Problem, state: State, pair: Pair, rng: np.random.Generator, size: int, alone: bool
) -> float:
    """Leave the components in the first two spare slots, and return the odds of B.

    Families give only draws. Counting each row several times brings a draw near the estimate.
    """
    spare, copies = len(state.sizes) - SPARE, pair.copies
    doublings, luck = math.log2(min(size, 2 * _LAUNCH_ROWS)), rng.random()
    scans = int(3.0 * luck if alone else 1.0 + doublings * (0.3 + 1.4 * luck))
    clones, mask, odds = 1.0 if alone else problem.clones, 0, 1.0
    for i in range(size):
        copies[TRIAL + 1, i] = copies[FIXED + 1, i]
        copies[TRIAL, i] = copies[ALL, i] - copies[FIXED + 1, i] if alone else copies[FIXED, i]
    while 2 * (mask + 1) * _LAUNCH_ROWS <= size and not alone:
        mask = 2 * mask + 1
    for scan in range(scans + 1):
        if scan:
            _divide(state, pair, rng, size, TRIAL, odds, mask, clones)
        for side in range(2):
            count = select(pair, size, TRIAL + side)
            rows, weights = pair.chosen_rows[:count], pair.chosen_copies[:count]
            for e in range(count):
                weights[e] *= clones
            linked.propose(state.table, rng, spare + side, rows, weights, TRUE)
        if scan or alone:
            odds = count_copies(pair, size, TRIAL + 1) / count_copies(pair, size, TRIAL)
    return odds


@subroutine()
def _divide(
    state: State, pair: Pair, rng: np.random.Generator, size: int, line: int, odds: float,
    mask: int, clones: float,
) -> float:  # fmt: skip
    """Share the free copies between the launch components, in the blocks that `mask` leaves.

    With `clones`, each side gets its expected share, rounded at random to a whole number of clones.
    With none, the copies are independent, and the log-probability of `line` is returned. A central
    and sure row of each side is then noted, to be its anchor if the launch is kept.
    """
    copies, logs, first, log_q = pair.copies, state.block.logs, -BLOCK, 0.0
    log_odds, start, slot = math.log(odds), pair.rows[0] // BLOCK, len(state.sizes) - SPARE
    anchors, best_a, best_b = pair.launches.anchors[0], -math.inf, -math.inf
    anchors[0] = anchors[1] = -1
    for i in range(size):
        row, free = pair.rows[i], copies[ALL, i] - copies[FIXED, i] - copies[FIXED + 1, i]
        to_b = 0.0
        if (row // BLOCK - start) & mask:
            free = 0.0
        if free > 0.0:
            if row >= first + BLOCK:
                first = evaluate_block(state, slot, _TWO, row, len(state.free))
            logit = min(max(log_odds + logs[1, row - first] - logs[0, row - first], -600.0), 600.0)
            ratio = math.exp(logit)
            share = ratio / (1.0 + ratio)
            if clones:
                to_b = min(np.floor(clones * free * share + rng.random()) / clones, free)
            else:
                if line == NOW:
                    to_b = copies[NOW + 1, i] - copies[FIXED + 1, i]
                else:
                    to_b = (
                        1.0 * (rng.random() < share) if free == 1.0 else binomial(rng, free, share)
                    )
                log_q += to_b * logit - free * math.log(1.0 + ratio)
                typical_a = logs[0, row - first] + min(-logit, _SURE)
                typical_b = logs[1, row - first] + min(logit, _SURE)
                if typical_a > best_a:
                    best_a, anchors[0] = typical_a, row
                if typical_b > best_b:
                    best_b, anchors[1] = typical_b, row
        if line == TRIAL:
            copies[TRIAL, i] = copies[FIXED, i] + free - to_b
            copies[TRIAL + 1, i] = copies[FIXED + 1, i] + to_b
    return log_q
