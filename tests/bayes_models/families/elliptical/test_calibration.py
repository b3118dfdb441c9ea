"""The kernels' updates and proposals, against the declared prior."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph.replace import vectorize_graph
from scipy import special, stats

from bayes_models.families import linked
from bayes_models.families.contract import Members
from bayes_models.families.elliptical.loading_prior import MatrixT
from bayes_models.families.linked import Linked
from inference.compiled import kernel
from tests.bayes_models.families.elliptical import cases
from tests.family_proofs import UNCOMPILED, declared
from tests.monte_carlo import assert_mean, assert_same_mean

LABELS = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1])  # the third component is empty
MISSING = np.array(
    [[0, 0, 0]] * 3 + [[1, 0, 0], [0, 1, 1], [1, 1, 1], [0, 0, 0], [1, 0, 1], [0, 1, 0]], bool
)


def prior_draws(bound, count):
    """Independent draws of the declaration's free variables, all at once."""
    model, drawn, rng = declared(bound, 3), {}, np.random.default_rng(1)
    for variable in model.free_RVs:
        op, dims = variable.owner.op, model.named_vars_to_dims.get(variable.name, ())
        size = (count, *(len(model.coords[dim]) for dim in dims))[: 1 + len(dims) - op.ndim_supp]
        parents = {parent: pt.constant(values) for parent, values in drawn.items()}
        graphs = vectorize_graph(list(op.dist_params(variable.owner)), parents)
        arguments = [graph.eval(mode=UNCOMPILED) for graph in graphs]
        if op.name == "wishart":
            dof, root = arguments
            vectors = root.reshape(count, *[1] * (len(size) - 1), *root.shape[-2:])
            vectors = vectors @ rng.standard_normal((*size, root.shape[-1], dof.item()))
            drawn[variable] = vectors @ vectors.mT
        elif op.name == "matrix_t":
            loadings = MatrixT.dist(*arguments, size=size)
            drawn[variable] = pm.draw(loadings, random_seed=rng, mode="FAST_COMPILE")
        else:
            drawn[variable] = op.rng_fn(rng, *arguments, size)
    return {variable.name: values for variable, values in drawn.items()}


def row_parameters(bound, draws):
    roots = np.linalg.cholesky(cases.scatter_matrices(bound, draws))[:, LABELS]
    return draws["mean"][:, LABELS], roots


def simulate(bound, draws, rng):
    means, roots = row_parameters(bound, draws)
    errors = (roots @ rng.standard_normal((*means.shape, 1)))[..., 0]
    if "dof" in draws:
        dof = draws["dof"].reshape(len(means), -1) * np.ones(3)
        errors /= np.sqrt(rng.chisquare(dof[:, LABELS]) / dof[:, LABELS])[..., None]
    return means + errors


def quantities(bound, draws, cells):
    """Each variable, and how far two complete rows are from their components."""
    means, roots = row_parameters(bound, draws)
    errors = np.linalg.solve(roots[:, [0, 6]], (cells - means)[:, [0, 6], :, None])
    volumes = np.log(np.diagonal(roots[:, [0, 6]], axis1=2, axis2=3)).sum(axis=2)
    found = draws | {"distance": np.square(errors).sum(axis=(2, 3)), "volume": volumes}
    return {name: values.reshape(len(values), -1) for name, values in found.items()}


@kernel()
def _update_each(table, rng, members, components, shared, steps):
    for run in range(len(shared)):
        linked.write_shared(table, shared[run])
        for slot in members.slots:
            linked.write_slot(table, slot, components[run, slot])
        for _ in range(steps):
            linked.update(table, rng, members)
        linked.read_shared(table, shared[run])
        for slot in members.slots:
            linked.read_slot(table, slot, components[run, slot])
        for e in range(len(members.rows)):
            members.rows[e] += len(members.rows)


def assert_updates_keep_the_posterior(bound, runs, missing):
    """Parameters that made some data are a draw from their posterior, and updates leave them one.

    Runs are independent, so the change in any bounded quantity has mean 0 and a known error.
    """
    rng, d = np.random.default_rng(2), len(bound.columns)
    components, shared = bound.pack(prior_draws(bound, runs))
    before = bound.unpack(components.copy(), shared.copy())
    cells = simulate(bound, before, rng)
    values = np.where(MISSING[:, :d] & missing, np.nan, cells).reshape(-1, d)
    states = Linked([replace(bound, values=values)], 3)
    members = Members(np.arange(3), np.array([0, 6, 9, 9]), np.arange(9), np.ones(9))
    _update_each(states.table, rng, members, components, shared, 5)
    after = quantities(bound, bound.unpack(components, shared), cells)
    for name, first in quantities(bound, before, cells).items():
        varies = np.ptp(first, axis=0) > 0
        both = np.vstack([first, after[name]])[:, varies]
        ranks = (both.argsort(axis=0).argsort(axis=0) / runs - 1).reshape(2, runs, -1)
        assert np.all(np.abs(ranks[1] - ranks[0]).mean(axis=0) > 0.02), f"{name} hardly moves"
        for change in (ranks[1] - ranks[0], np.abs(ranks[1]) - np.abs(ranks[0])):
            scores = change.mean(axis=0) / change.std(axis=0) * np.sqrt(runs)
            assert np.all(np.abs(scores) < 5), f"{name} drifts by {scores.round(1)} s.e."


@pytest.mark.calibration
@cases.each(cases.STRUCTURES)
def test_updates_keep_the_posterior(covariance, calibration_scale):
    for dof in cases.tails_for(covariance, calibration_scale):
        bound = cases.bind(cases.family(covariance, dof), cases.table())
        assert_updates_keep_the_posterior(bound, 2000 * calibration_scale, missing=True)


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("covariance", "columns"), [("VVV", "abc"), (cases.KINDS[4], "abc"), ("V", "a"), ("E", "a")]
)
def test_updates_keep_the_posterior_of_complete_rows(covariance, columns, calibration_scale):
    for dof in [None, "component"]:
        data = cases.table(columns=list(columns))
        bound = cases.bind(cases.family(covariance, dof, data.columns), data)
        assert_updates_keep_the_posterior(bound, 2000 * calibration_scale, missing=False)


@kernel()
def _propose_each(table, rng, source, rows, weights, ratios):
    for draw in range(len(ratios)):
        ratios[draw, 0] = linked.propose(table, rng, 0, source, weights, True)
        ratios[draw, 1] = linked.propose(table, rng, 0, rows, weights, False)


@pytest.mark.calibration
@cases.each(cases.STRUCTURES)
def test_proposal_returns_the_density_that_it_draws_from(covariance, calibration_scale):
    """With r = p / q, the mean of r / (1 + r) under q equals that of 1 / (1 + r) under p."""
    data, draws = cases.table(), 1500 * calibration_scale
    data.iloc[1, 0] = np.nan
    rng, rows, weights = np.random.default_rng(3), np.arange(2), np.array([1.0, 1.0])
    for dof in cases.tails_for(covariance, calibration_scale):
        states = Linked([cases.bind(cases.family(covariance, dof), data)], 1)
        of_proposal, of_prior = np.empty((2, draws, 2))
        _propose_each(states.table, rng, rows, rows, weights, of_proposal)
        _propose_each(states.table, rng, rows[:0], rows, weights, of_prior)
        np.testing.assert_allclose(of_proposal[:, 0], of_proposal[:, 1], atol=1e-6)
        np.testing.assert_allclose(of_prior[:, 0], 0, atol=1e-6)
        left, right = special.expit(of_proposal[:, 0]), special.expit(-of_prior[:, 1])
        error = np.hypot(left.std(), right.std()) / np.sqrt(draws)
        assert abs(left.mean() - right.mean()) < 4.5 * error < left.mean()


@pytest.mark.parametrize("dof", [None, "shared"])
@cases.each(["VVV", "VVI", cases.STRUCTURES[20]])
def test_counts_act_as_repeated_rows(covariance, dof):
    data = cases.table(12, missing=0.25)
    counts, labels = np.tile([1, 2, 3, 7], 3), np.zeros(12, int)
    family = cases.family(covariance, dof)
    weighted = cases.bind(family, data, 1, counts * 1.0)
    expanded = cases.bind(family, data.loc[data.index.repeat(counts)], 1)
    np.testing.assert_allclose(weighted.priors.bounds, expanded.priors.bounds)
    first = cases.posterior(weighted, labels, 6000, counts * 1.0)
    second = cases.posterior(expanded, labels.repeat(counts), 6000, seed=1)
    for name in {"mean", "sd", "scale", "noise_sd", "noise_scale", "dof"} & set(first):
        assert_same_mean(np.arcsinh(first[name][None]), np.arcsinh(second[name][None]))


@pytest.mark.parametrize("dof", [None, "shared"])
def test_one_column_agrees_with_quadrature(dof):
    data = cases.table(6, ["a"])
    bound = cases.bind(cases.family("V", dof, ["a"]), data, 1)
    cells = bound.priors.standardise(bound.values)[:, 0]
    mean, log_sd, log_dof = np.ix_(
        np.linspace(-5, 5, 121), np.linspace(-3, 3, 61), np.linspace(-2, 5.5, 30 if dof else 1)
    )
    # The precision is Gamma(3/2, 3β/2), with log β uniform between the bounds.
    lower, upper = 1.5 * bound.priors.bounds[:, 0, None, None, None] * np.exp(-2 * log_sd)
    density = stats.t.pdf(mean, 2) * (special.gammainc(1.5, upper) - special.gammainc(1.5, lower))
    errors = stats.t(np.exp(log_dof)) if dof else stats.norm()
    density = density * np.exp(log_dof) * stats.gamma.pdf(np.exp(log_dof), 2, scale=10)
    for cell in cells:
        density = density * errors.pdf((cell - mean) / np.exp(log_sd)) / np.exp(log_sd)
    density /= density.sum()

    draws = cases.posterior(bound, np.zeros(6, int), 20_000)
    assert_mean(draws["standard_mean"].reshape(1, -1), (density * mean).sum())
    assert_mean(np.log(draws["standard_precision"]).reshape(1, -1) / -2, (density * log_sd).sum())
    if dof:
        assert_mean(np.log(draws["dof"])[None], (density * log_dof).sum())


@pytest.mark.parametrize("far", [12.0, 60.0])
def test_a_lone_outlier_has_a_far_mean_or_a_vast_variance_in_due_proportion(far):
    bound = cases.bind(cases.family("V", None, ["a"]), cases.table(40, ["a"]), 1)
    bound = replace(bound, values=(bound.priors.centre + far * bound.priors.scale)[None])
    # With the precision integrated out, the error is t with 3 degrees of freedom and scale √β.
    scales = np.sqrt(np.geomspace(*bound.priors.bounds[:, 0], 200))
    near = np.linspace(-far, far / 2, 4001)
    vast = np.trapezoid(
        stats.t.pdf(near, 2) * stats.t.pdf(far - near[:, None], 3, 0, scales).mean(axis=1), near
    )
    errors = stats.t.ppf(np.linspace(0, 1, 2001)[1:-1, None], 3) * scales
    share = vast / (vast + np.mean(stats.t.pdf(far - errors, 2) * (errors < far / 2)))
    found = (
        cases.posterior(bound, np.zeros(1, int), 40_000)["standard_mean"].reshape(1, -1) < far / 2
    )
    assert_mean(found, share)
    assert np.count_nonzero(np.diff(found)) > 200
