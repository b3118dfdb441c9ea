"""One sweep of a mixed graph's sampler."""

import math

import numpy as np

from bayes_models.families.elliptical.kernels.core import GIBBS
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    move_gaussian,
    multiply,
    set_to,
)
from bayes_models.graphs.priors import ERROR_RATE, MEAN_SD
from bayes_models.graphs.sampler.blocks import flip_block, move_part
from bayes_models.graphs.sampler.factors import move_along_ridges, update_correlations
from bayes_models.graphs.sampler.matrices import (
    assemble,
    invert,
    product,
    sandwich,
    set_filter,
    transpose,
)
from bayes_models.graphs.sampler.rows import update_row
from bayes_models.graphs.sampler.state import GraphState
from bayes_models.graphs.sampler.support import update_diagonal, update_rates, update_tails
from bayes_models.numerics.cholesky import factorise_leading, solve_lower, solve_upper
from bayes_models.numerics.dot import dot
from bayes_models.numerics.positive import accepts, log_step
from inference.arrays import Floats
from inference.compiled import kernel
from inference.references import refer_to
from inference.subroutines import subroutine


@kernel()
def advance(
    state: GraphState, rng: np.random.Generator, weights: Floats, sweeps: int, out: Floats
) -> None:
    """Fill each row of `out` with the parameters after `sweeps` more sweeps.

    While tuning, `weights` gives for each of those sweeps how many rows the likelihood counts.
    """
    _run(refer_to(state), rng, weights, sweeps, out)


@subroutine()
def _run(
    state: GraphState, rng: np.random.Generator, weights: Floats, sweeps: int, out: Floats
) -> None:
    for draw in range(len(out)):
        for sweep in range(sweeps):
            state.weight[0] = weights[sweep] if len(weights) else state.rows
            _sweep(state, rng)
            if len(weights):
                for i in range(len(state.mean)):
                    state.usual[i] += 0.05 * (state.error[i, i] - state.usual[i])
        copy(out[draw], state.flat)


@subroutine()
def _sweep(state: GraphState, rng: np.random.Generator) -> None:
    p = len(state.mean)
    work, residuals, moments = state.squares[0], state.squares[1], state.squares[2]
    assemble(state)
    invert(state.sigma, work, state.precision)
    _update_mean(state, rng, moments)
    set_filter(state, residuals)
    sandwich(residuals, moments, work, state.scatter)
    _rescale(state, rng)
    stale = flip_block(state, rng)
    if state.nearly_singular:
        move_part(state, rng)
    if len(state.factor):
        move_along_ridges(state, rng)
    if stale or state.nearly_singular or len(state.factor):
        assemble(state)
        invert(state.sigma, work, state.precision)

    _set_gram(state, residuals, moments)
    update_tails(state, rng)
    for i in range(p):
        update_row(state, rng, i)
    if len(state.factor) > 1:
        update_correlations(state, rng)
    update_diagonal(state, rng)
    if state.learns_rates:
        update_rates(state, rng)


@subroutine()
def _set_gram(state: GraphState, residuals: Floats, moments: Floats) -> None:
    """The cross-products of y and z = Σ⁻¹r, overwriting I − B and the scatter.

    They come from a root of the scatter. Σ⁻¹SΣ⁻¹ itself would square the rounding's growth.
    """
    p, work, pseudo, root = len(moments), state.squares[0], state.squares[3], moments
    for i in range(p):
        moments[i, i] *= 1.0 + 1e-12  # so that there is a root with fewer rows than columns too
        copy(state.gram[i, :p], moments[i])
    factorise_leading(root, p)
    for i in range(p):
        set_to(root[i, i + 1 :], 0.0)
    product(residuals, root, work)
    product(state.precision, work, pseudo)
    for i in range(p):
        for j in range(p):
            state.gram[p + i, j] = dot(root[j, : j + 1], pseudo[i])
        for j in range(i + 1):
            state.gram[p + i, p + j] = state.gram[p + j, p + i] = dot(pseudo[i], pseudo[j])


@subroutine()
def _update_mean(state: GraphState, rng: np.random.Generator, moments: Floats) -> None:
    """Draw the blank cells and then μ, and set `moments` to the rows' scatter about μ."""
    p, mean, sums, linear = len(state.mean), state.mean, state.slope, state.vectors[0]
    work, transposed, precision = state.squares[0], state.squares[1], state.squares[3]
    set_filter(state, transposed)
    transpose(transposed)
    sandwich(transposed, state.precision, work, precision)
    copy(sums, state.known_sums)
    for i in range(p):
        copy(moments[i], state.known_products[i])
    if len(state.gaps):
        _fill_gaps(state, rng, precision, sums, moments)

    heat = state.weight[0] / state.rows
    for i in range(p):
        linear[i] = heat * dot(precision[i], sums)
        multiply(precision[i], state.weight[0])
        precision[i, i] += 1.0 / MEAN_SD**2
    move_gaussian(rng, precision, linear, mean, GIBBS)
    for i in range(p):
        add_multiple(moments[i], state.rows * mean[i] - sums[i], mean)
        add_multiple(moments[i], -mean[i], sums)
        multiply(moments[i], heat)


@subroutine(hot=True)
def _fill_gaps(
    state: GraphState, rng: np.random.Generator, precision: Floats, sums: Floats, moments: Floats
) -> None:
    """Draw each row's blanks given the rest of it, and add them to the sums and products."""
    p, blanks, root, added = len(sums), state.members, state.squares[0], state.squares[1]
    pull, drawn, size = state.vectors[0], state.vectors[1], 0
    for i in range(p):
        pull[i] = dot(precision[i], state.mean)
        set_to(added[i], 0.0)
    for row in range(len(state.gaps)):
        known, changed = state.gappy_rows[row], row == 0
        for j in range(p):
            changed |= state.gaps[row, j] != state.gaps[row - 1, j]
        if changed:
            size = 0
            for j in range(p):
                if state.gaps[row, j]:
                    blanks[size] = j
                    size += 1
                    for b in range(size):
                        root[size - 1, b] = precision[j, blanks[b]]
            factorise_leading(root, size)
        for a in range(size):
            drawn[a] = pull[blanks[a]] - dot(precision[blanks[a]], known)
        solve_lower(root, drawn[:size])
        for a in range(size):
            drawn[a] += rng.standard_normal()
        solve_upper(root, drawn[:size])
        for a in range(size):
            sums[blanks[a]] += drawn[a]
            add_multiple(added[blanks[a]], drawn[a], known)
            for b in range(size):
                added[blanks[a], blanks[b]] += 0.5 * drawn[a] * drawn[b]
    for i in range(p):
        for j in range(p):
            moments[i, j] += added[i, j] + added[j, i]


@subroutine()
def _rescale(state: GraphState, rng: np.random.Generator) -> None:
    """Rescale sets of closely correlated residuals, which single rows could move only slowly.

    The sets depend on Σ's correlations alone, and these moves leave those as they are.
    """
    p, sigma, members, rows = len(state.mean), state.sigma, state.members, state.weight[0]
    error, precision = state.error, state.precision
    for i in range(p):
        least, size = (0.1 + 0.7 * rng.random()) * sigma[i, i], 0
        for j in range(p):
            if sigma[i, j] ** 2 > least * sigma[j, j]:
                members[size] = j
                size += 1
        if size < 2:
            continue
        t = log_step(rng, 2.0 * rows * size)
        growth, shrinkage = math.exp(t), math.exp(-t)
        inside = touching = 0.0
        log_ratio = -rows * size * t
        for a in members[:size]:
            touching += dot(precision[a], state.scatter[a])
            for b in members[:size]:
                inside += precision[a, b] * state.scatter[a, b]
            log_ratio += 2.0 * t - ERROR_RATE * math.sqrt(error[a, a]) * (growth - 1.0)
            for loading in state.loading[a]:
                if loading != 0.0:
                    log_ratio += t - 0.5 * loading**2 * (growth**2 - 1.0)
        log_ratio -= 0.5 * (shrinkage**2 - 1.0) * inside + (shrinkage - 1.0) * (touching - inside)
        if accepts(rng, log_ratio):
            for a in members[:size]:
                multiply(state.loading[a], growth)
                multiply(error[a], growth)
                multiply(precision[a], shrinkage)
                for j in range(p):
                    error[j, a] *= growth
                    precision[j, a] *= shrinkage
