"""The arrays that the kernels read and update."""

from typing import Any, NamedTuple

import numpy as np

from bayes_models.numerics.positive import PositiveDensity
from inference.arrays import Floats, Ints
from inference.compiled import kernel

type Records = Any  # a structured array, or one of its elements

# Likelihoods. Binomial rows are PATIENTS if each is one trial, and TOTALS otherwise.
PATIENTS, TOTALS, POISSON, GAUSSIAN = range(4)

PROVIDER = np.dtype(
    [
        ("first_row", "i8"),
        ("end_row", "i8"),
        ("cluster", "i8"),
        ("events", "f8"),
        ("summary", "f8"),  # Poisson: Σ exposure·exp(η). Gaussian: the mean of y − η.
        ("log_likelihood", "f8"),  # at the current effect
        ("proposed", "f8"),  # at a proposed one
        ("alternative", "f8"),  # at the other half of a proposed split
        ("information", "f8"),  # curvature of the log-likelihood near its peak, for τ = 1
        ("peak", "f8"),  # roughly where that peak is, at the current z
    ]
)
CLUSTER = np.dtype(
    [
        ("effect", "f8"),
        ("odds", "f8"),  # exp(effect)
        ("size", "i8"),
        ("place", "i8"),  # its position in State.order
        ("first_member", "i8"),  # its stretch of State.members, while a draw is recorded
        ("information", "f8"),
        ("proposal", "f8"),
        ("proposed_odds", "f8"),
        ("gain", "f8"),  # in log-likelihood, from the proposal
    ]
)
SCALARS = np.dtype(
    [
        ("clusters", "i8"),
        ("intercept", "f8"),
        ("base_sd", "f8"),
        ("concentration", "f8"),
        ("precision", "f8"),  # τ⁻², or 1
        ("row_term", "f8"),  # see likelihood.summarise_rows
        ("stride", "f8"),  # of the coefficient move, where 1 is a full Newton step
        ("iteration", "i8"),
    ]
)


class Rows(NamedTuple):
    """What a provider's likelihood reads. η is the linear predictor without the effect."""

    kind: int
    size: Floats
    eta: Floats
    odds: Floats  # exp(η)


class RareGroups(NamedTuple):
    """Groups of rows with few events. Group g has ``rows[edges[g]:edges[g + 1]]``."""

    directions: Floats  # groups × terms
    shifts: Floats
    edges: Ints
    rows: Ints
    providers: Ints  # of those rows


class Problem(NamedTuple):
    """What all chains share. Rows are sorted by provider.

    The `curvature` of the log-likelihood in z and the weights of `mean_covariates` are those at the
    mode. They and the peaks only shape proposals.
    """

    outcome: Floats
    offset: Floats
    design: Floats  # terms × rows
    curvature: Floats
    mean_covariates: Floats  # providers × terms
    peak_at_zero: Floats
    by_peak: Ints  # providers in the order of their peaks
    rare_groups: RareGroups
    #: In each sweep, of the labels and α. With normal effects there are none.
    rounds: int
    may_be_alike: bool
    clustered: bool
    sweeps_per_coefficient_move: int
    intercept_mean: float
    intercept_sd: float
    base_sd: PositiveDensity
    concentration: PositiveDensity
    noise_sd: PositiveDensity


class State(NamedTuple):
    """One chain. The first K entries of `order` are the slots of `clusters` that are in use."""

    rows: Rows
    providers: Records
    clusters: Records
    order: Ints
    scalars: Records
    coef: Floats
    members: Ints  # scratch
    weights: Floats  # scratch


class CoefficientScratch(NamedTuple):
    rows: Rows
    providers: Records
    residual: Floats
    factor: Floats
    shifts: Floats  # clusters × terms
    coef: Floats
    gradient: Floats
    step: Floats


@kernel(inner=True)
def open_cluster(
    clusters: Records, order: Ints, scalars: Records, effect: float, odds: float
) -> int:
    """Take an empty slot into use, and return it."""
    slot = order[scalars[0].clusters]
    scalars[0].clusters += 1
    clusters[slot].effect = effect
    clusters[slot].odds = odds
    return int(slot)


@kernel(inner=True, inline=True)
def move_provider(
    provider: Records,
    clusters: Records,
    order: Ints,
    scalars: Records,
    slot: int,
    log_likelihood: float,
) -> None:
    """Put a provider in another cluster, and free the slot that it leaves if that is now empty."""
    left = provider.cluster
    provider.cluster = slot
    provider.log_likelihood = log_likelihood
    clusters[slot].size += 1
    clusters[left].size -= 1
    if clusters[left].size == 0:
        scalars[0].clusters -= 1
        place, last = clusters[left].place, scalars[0].clusters
        order[place], order[last] = order[last], left
        clusters[order[place]].place = place
        clusters[left].place = last
