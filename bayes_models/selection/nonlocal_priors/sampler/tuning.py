"""Set the proposals from a chain's warm-up draws. They affect speed alone."""

import numpy as np
from scipy.special import log_ndtr

from bayes_models.selection.nonlocal_priors.sampler.state import (
    COLLAPSED,
    DIRECT,
    NonlocalDesign,
    NonlocalTuning,
)
from inference.arrays import Bools, Floats, Ints

_BLOCKS = 4
#: Rough nanoseconds that an iteration may spend on each kind of move.
_BUDGET = 500_000


def first_tuning(selectable: Bools) -> NonlocalTuning:
    moves = np.array([np.clip(2 * selectable.sum(), 20, 200), 20, 0])
    return _assemble(selectable.astype(np.int64), moves, np.empty((0, 0)), np.empty(0))


def retune(
    design: NonlocalDesign,
    selectable: Bools,
    old: NonlocalTuning,
    iterations: int,
    coef: Floats,
    inclusion: Floats,
    final: bool,
) -> NonlocalTuning:
    """`old` ran for `iterations`, of which `coef` holds the last draws."""
    (width, rows), candidates = design.columns.shape, int(selectable.sum())
    # Half of the proposals go to the terms that are in doubt, and half are blind.
    doubt = np.where(selectable, np.minimum(inclusion, 0.25), 0.0)
    copies = selectable + np.round(doubt * candidates / max(float(doubt.sum()), 1e-9))

    sizes = np.count_nonzero(coef, axis=1)
    wanted = 3 + sizes.var() + sizes.mean() / 4  # the size moves as a random walk
    rates = (old.accepted + 1) / (iterations * np.maximum(old.moves, 1))
    product = 1 if len(design.gram) else rows / 8
    costs = np.array([100 + sizes.mean() * (20 + product) + (sizes**2).mean() / 2, 100 + 2 * rows])
    yields = rates[[COLLAPSED, DIRECT]] / costs * [1, 2 * design.probit]
    budgets = _BUDGET * (yields / yields.max()) ** 2
    moves = np.minimum(wanted / rates[[COLLAPSED, DIRECT]], budgets / costs)
    # When every term has been proposed many times, few changes mean that few are in doubt.
    moves = np.clip(moves, [min(4 * candidates, 40), 4], [10 * candidates, 20 * candidates])

    gram, linear, blocks = np.empty((0, 0)), np.empty(0), 0
    if design.probit and width <= max(rows, 300) and not (final and rates[-1] < 0.1):
        (gram, linear), blocks = _approximate(design.columns, coef[-50:]), _BLOCKS
    return _assemble(copies.astype(np.int64), np.array([*moves, blocks], np.int64), gram, linear)


def _approximate(columns: Floats, coef: Floats) -> tuple[Floats, Floats]:
    """The quadratic with each row's mean slope and curvature of log Φ, over the draws."""
    margin = coef @ columns
    slope = np.exp(-0.5 * margin**2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
    curvature = np.clip(slope * (slope + margin), 0.0, 1.0).mean(axis=0)
    weighted = columns * np.sqrt(curvature)
    return weighted @ weighted.T, columns @ (slope.mean(axis=0) + curvature * margin.mean(axis=0))


def _assemble(copies: Ints, moves: Ints, gram: Floats, linear: Floats) -> NonlocalTuning:
    deck = np.repeat(np.arange(len(copies)), copies)
    log_chance = np.log(np.maximum(copies, 1) / len(deck))
    return NonlocalTuning(deck, log_chance, moves, np.zeros(3, np.int64), gram, linear)
