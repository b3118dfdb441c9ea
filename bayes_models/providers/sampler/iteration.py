"""One iteration of the sampler, and the record that is kept of it."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.numerics.dot import dot
from bayes_models.providers.sampler.coefficients import update_coefficients
from bayes_models.providers.sampler.effects import (
    evaluate_proposals,
    shift_or_stretch,
    total_information,
    walk_effects,
)
from bayes_models.providers.sampler.hyperparameters import (
    update_base,
    update_concentration,
    update_noise,
)
from bayes_models.providers.sampler.labels import sweep_from_prior, sweep_informed
from bayes_models.providers.sampler.likelihood import summarise_rows
from bayes_models.providers.sampler.rare_groups import update_rare_groups
from bayes_models.providers.sampler.scatter_gather import scatter_or_gather
from bayes_models.providers.sampler.split_merge import split_or_merge
from bayes_models.providers.sampler.state import (
    GAUSSIAN,
    CoefficientScratch,
    Problem,
    Records,
    State,
)
from inference.arrays import Floats
from inference.compiled import kernel

#: Updates of the effects in an iteration.
SWEEPS = 8


class Record(NamedTuple):
    """Arrays with a row for each draw."""

    scalars: Records
    coef: Floats
    effect: Floats
    atom: Floats
    link: np.ndarray
    cluster: np.ndarray


@kernel()
def run(
    problem: Problem,
    state: State,
    scratch: CoefficientScratch,
    rng: np.random.Generator,
    iterations: int,
    record: Record,
) -> None:
    """Advance the chain, and fill the record's rows at even intervals. With none, tune."""
    now, draws = state.scalars[0], len(record.scalars)
    if now.iteration == 0:
        _evaluate(problem, state)
    for iteration in range(1, iterations + 1):
        if problem.clustered:
            sweep_informed(state, rng)
        for sweep in range(SWEEPS):
            for round_ in range(problem.rounds):
                sweep_from_prior(state, rng)
                if round_ % 2 == 0:
                    split_or_merge(problem, state, rng)
                update_concentration(problem.concentration, state, rng)
            if problem.may_be_alike:
                scatter_or_gather(problem, state, rng)
            total_information(state)
            if sweep % 2 == 0:
                walk_effects(state, rng)
            else:
                shift_or_stretch(problem, state, rng, sweep != 3)
            update_base(problem, state, rng)
            if len(state.coef) and (sweep + 1) % problem.sweeps_per_coefficient_move == 0:
                update_coefficients(problem, state, scratch, rng, draws == 0)
        if len(problem.rare_groups.shifts):
            update_rare_groups(problem, state, rng)
            _evaluate(problem, state)
        if state.rows.kind == GAUSSIAN:
            update_noise(problem.noise_sd, state, rng)
        now.iteration += 1
        if draws and iteration * draws % iterations == 0:
            _keep(state, rng, record, iteration * draws // iterations - 1)


@kernel(inner=True)
def _evaluate(problem: Problem, state: State) -> None:
    """Compute afresh all that the state caches."""
    state.scalars[0].row_term = summarise_rows(
        state.rows, state.providers, problem.outcome, problem.offset, problem.design, state.coef
    )
    for slot in state.order[: state.scalars[0].clusters]:
        cluster = state.clusters[slot]
        cluster.proposal, cluster.odds = cluster.effect, math.exp(cluster.effect)
    evaluate_proposals(state)
    for j in range(len(state.providers)):
        provider = state.providers[j]
        provider.log_likelihood = provider.proposed
        provider.peak = problem.peak_at_zero[j] - dot(problem.mean_covariates[j], state.coef)


@kernel(inner=True)
def _keep(state: State, rng: np.random.Generator, record: Record, draw: int) -> None:
    """Record the state, with the declaration's links and unused atoms from their conditionals."""
    providers, clusters, members, now = (
        state.providers,
        state.clusters,
        state.members,
        state.scalars[0],
    )
    record.scalars[draw] = now
    for term in range(len(state.coef)):
        record.coef[draw, term] = state.coef[term]
    # Each cluster gets a stretch of `members`, and is counted again as that fills.
    taken = 0
    for slot in state.order[: now.clusters]:
        clusters[slot].first_member = taken
        taken += clusters[slot].size
        clusters[slot].size = 0
    for j in range(len(providers)):
        cluster = clusters[providers[j].cluster]
        members[cluster.first_member + cluster.size] = j
        record.effect[draw, j] = cluster.effect
        record.cluster[draw, j] = members[cluster.first_member]
        if cluster.size == 0:
            record.atom[draw, j] = (cluster.effect - now.intercept) / now.base_sd
            record.link[draw, j] = int(j * rng.random())
        else:
            record.atom[draw, j] = rng.standard_normal()
            record.link[draw, j] = members[cluster.first_member + int(cluster.size * rng.random())]
        cluster.size += 1
