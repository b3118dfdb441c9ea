"""The loop of the mixture sampler."""

import math

import numpy as np

from bayes_models.families import linked
from bayes_models.mixtures.sampler.labels import allocate, draw_from_prior, group
from bayes_models.mixtures.sampler.regroup import regroup, revisit
from bayes_models.mixtures.sampler.split_merge import recall, split_or_merge
from bayes_models.mixtures.sampler.state import SPARE, Pair, Problem, Record, State
from bayes_models.mixtures.sampler.strays import move_strays
from bayes_models.mixtures.sampler.weights import break_sticks, draw_weights, update_concentration
from inference.compiled import kernel
from inference.references import refer_to
from inference.subroutines import subroutine

#: Warm-up regroups this many times more often once it suspects a rival grouping.
_HASTE = 8.0


@kernel()
def run(
    problem: Problem,
    state: State,
    pair: Pair,
    record: Record,
    rng: np.random.Generator,
    until: int,
    moves: float,
) -> bool:
    """Sweep until the clock says so, with `moves` splits or merges a sweep on average.

    It returns False if a Dirichlet process needs more slots, and then resumes where it stopped.
    """
    return _run(refer_to(problem), refer_to(state), refer_to(pair), record, rng, until, moves)


@subroutine(inline=True)
def _run(
    problem: Problem, state: State, pair: Pair, record: Record, rng: np.random.Generator,
    until: int, moves: float,
) -> bool:  # fmt: skip
    scalars = state.scalars[0]
    while scalars.clock < until:
        wanted = (int(moves) + 1) * (1 + problem.recalls) + problem.stray_moves + 1
        if problem.bound == 0 and not break_sticks(problem, state, rng, wanted):
            return False
        log_likelihood = allocate(problem, state, rng)
        scalars.log_likelihood += log_likelihood
        scalars.clock += 1
        if record.every and (scalars.clock - record.start) % record.every == 0:
            _keep(problem, state, record, rng, log_likelihood)
        for _ in range(_due(moves, scalars.clock)):
            split_or_merge(problem, state, pair, rng)
            for _ in range(problem.recalls):
                recall(problem, state, pair, rng)
        haste = _HASTE if problem.learning and scalars.rivals else 1.0
        if _due(haste * problem.regroups, scalars.clock):
            regroup(problem, state, pair, rng)
        if _due(problem.revisits, scalars.clock):
            revisit(problem, state, pair, rng)
        if problem.stray_moves:
            move_strays(problem, state, pair, rng)
        members = group(problem, state)
        linked.update(state.table, rng, members)
        update_concentration(problem, state, rng, len(members.slots))
        draw_weights(problem, state, rng)
    return True


@subroutine(inline=True)
def _due(rate: float, clock: int) -> int:
    return int(rate * clock) - int(rate * (clock - 1))


@subroutine()
def _keep(
    problem: Problem, state: State, record: Record, rng: np.random.Generator, log_likelihood: float
) -> None:
    """One atom from the prior stands for all the light ones of a Dirichlet process."""
    scalars, spare = state.scalars[0], len(state.sizes) - SPARE
    draw = (scalars.clock - record.start) // record.every - 1
    record.scalars[draw, 0], record.scalars[draw, 1] = scalars.concentration, log_likelihood
    linked.read_shared(state.table, record.scalars[draw, 2:])
    state.log_weights[spare] = math.log(max(scalars.unbroken + scalars.dust, 1e-300))
    for slot in range(record.slots.shape[1]):
        out, log_weight = record.slots[draw, slot], state.log_weights[slot]
        out[0], out[1] = log_weight, state.sizes[slot]
        if log_weight > -math.inf:
            if state.sizes[slot] == 0.0 and (
                log_weight <= problem.least_log_weight or slot == spare
            ):
                draw_from_prior(state, rng, slot)
            linked.read_slot(state.table, slot, out[2:])
