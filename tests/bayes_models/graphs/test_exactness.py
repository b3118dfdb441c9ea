"""The mixed graph's sampler against its declaration, numerical integration and its own prior."""

import itertools

import numba
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import bayes_models as bm
import inference
from bayes_models.graphs.sampler.blocks import flip_block, move_part
from bayes_models.graphs.sampler.factors import move_along_ridges
from bayes_models.graphs.sampler.state import unpack
from bayes_models.graphs.sampler.sweep import advance
from bayes_models.graphs.sampler.target import log_target
from inference.references import refer_to
from inference.sampling.contract import find_specification
from inference.sampling.tree import labelled_draws
from tests.bayes_models.graphs import cases
from tests.monte_carlo import assert_mean

THREE_FACTORS = {"F": list("abc"), "G": list("defg"), "H": list("hi")}
MODELS = {
    "covariance": lambda: bm.graph_model(cases.noise(8, "abcde"), forbidden=[("a", "b")]),
    "ordered, with gaps": lambda: bm.graph_model(
        cases.noise(10, "abcd", blank=0.2), order=list("abcd"), directed=[("b", "d")]
    ),
    "factors": lambda: bm.graph_model(
        cases.noise(8, "abcdefghi"), latents=THREE_FACTORS, required=[("a", "h")]
    ),
    "everything": lambda: bm.graph_model(
        cases.noise(10, "abcdef", blank=0.1),
        latents={"F": list("abcd"), "G": list("def")},
        order=list("abcdef"),
        inclusion=0.4,
    ),
}


@numba.njit(error_model="numpy")
def joint_moves(state, rng, flips, parts, ridges):
    reference = refer_to(state)
    for _ in range(flips):
        flip_block(reference, rng)
    for _ in range(parts):
        move_part(reference, rng)
    for _ in range(ridges):
        move_along_ridges(reference, rng)


def sweeps(state, rng):
    state = state._replace(nearly_singular=True)  # so that every move is made
    advance(state, rng, np.empty(0), 3, np.empty((1, len(state.flat))))


def set_rows(state, rows, blank):
    known = np.where(blank, 0.0, rows)
    gappy = blank.any(axis=1)
    state.known_sums[:], state.known_products[:] = known.sum(axis=0), known.T @ known
    state.gappy_rows[:], state.gaps[:] = known[gappy], blank[gappy]
    residuals = (rows - state.mean) @ (np.eye(len(state.mean)) - state.coef).T
    state.scatter[:] = residuals.T @ residuals


def test_target_is_the_declared_density():
    """The sampler's density is over V and Φ, and the declaration's over scores and partials."""
    model, rng = MODELS["factors"](), np.random.default_rng(0)
    specification = find_specification(model)
    sampler, data = specification.sampler(), specification.data
    state = sampler.start(rng, 0, 0).state
    flat = cases.prior_parameters(model, 6, rng)
    parameters = unpack(flat, 9, 3)
    parameters.mean[:], parameters.propensity[:] = parameters.mean[0], parameters.propensity[0]
    draws, plain = sampler.declared(flat, rng), remove_value_transforms(model)
    names = [each.name for each in plain.deterministics]
    evaluate = cases.python_function(plain, [plain.logp(), *plain.deterministics])
    gaps = []
    for row, values in enumerate(flat):
        logp, *derived = evaluate({v.name: draws[v.name][row] for v in plain.value_vars})
        for name, value in zip(names, derived, strict=True):
            np.testing.assert_allclose(draws[name][row], value, atol=1e-9, err_msg=name)
        absent = draws["bidirected"][row] == 0
        logp -= stats.t.logpdf(draws["edge_score"][row, absent], 4).sum()
        logp -= stats.beta.logpdf(draws["factor_partial"][row, :2], 1.5, 1.5).sum()
        sd, (first, second) = draws["standard_error_sd"][row], specification.structure.pairs
        logp += np.log(parameters.diagonal[row] / (sd[first] * sd[second]))[~absent].sum()
        logp -= np.log(2 * sd).sum()
        state.flat[:] = values
        set_rows(state, data.standard, data.blank)
        gaps.append(logp - log_target(state))
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-6)


def test_declared_likelihood_is_that_of_the_observed_cells():
    model, rng = MODELS["everything"](), np.random.default_rng(0)
    specification, plain = find_specification(model), remove_value_transforms(model)
    data, flat = specification.data, cases.prior_parameters(model, 1, rng)
    draws, parameters = specification.sampler().declared(flat, rng), unpack(flat[0], 6, 2)
    evaluate = cases.python_function(plain, plain.logp(plain.observed_RVs, sum=False))
    mean = data.centres + data.scales * parameters.mean
    covariance = cases.covariance(parameters) * np.outer(data.scales, data.scales)
    expected = [
        stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen])
        for row, seen in zip(data.values, ~data.blank, strict=True)
    ]
    found = evaluate({each.name: draws[each.name][0] for each in plain.value_vars})[0]
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    stacked = {name: values[None] for name, values in draws.items()}
    posterior = labelled_draws(model, specification.sampler(), stacked)["posterior"]
    found = specification.units(posterior, None).log_likelihood(posterior, np.arange(10))
    np.testing.assert_allclose(found[0], expected, rtol=1e-7)
    post = xr.DataTree.from_dict({"posterior": posterior})
    name, found = specification.pointwise_log_likelihood(post)
    assert name == model.observed_RVs[0].name
    np.testing.assert_allclose(found[0, 0], expected, rtol=1e-7)


def eight_graphs(table, inclusion, rng):
    """By one scrambled Sobol rule: their probabilities, and the means of each sd, r² and margin.

    The means of the variables are integrated exactly.
    """
    rows, standard = len(table), ((table - table.mean()) / table.std()).to_numpy()
    points, (first, second) = stats.qmc.Sobol(7, rng=rng).random_base2(13), np.triu_indices(3, 1)
    # The standard deviations are drawn from near their posterior, and weighted to their prior.
    near, margin = stats.lognorm(0.35), 4 * points[:, 6]
    sd, score = near.ppf(points[:, :3]), stats.t.ppf(points[:, 3:6], 4)
    weight = (stats.gamma.pdf(sd, 2, scale=0.5) / near.pdf(sd)).prod(axis=1)
    # Two-point Gauss–Legendre rules are exact for the polynomial in η.
    eta = np.array(list(itertools.product(0.5 + np.array([-1, 1]) / 12**0.5, repeat=3)))
    chance = eta[:, first] * eta[:, second] if inclusion is None else np.full((1, 3), inclusion)
    masses, moments = [], 0.0
    for graph in itertools.product([0, 1], repeat=3):
        scores = np.zeros((len(points), 3, 3))
        scores[:, first, second] = scores[:, second, first] = score * graph
        correlation = cases.correlations(scores, margin)[0]
        sigma = correlation * sd[:, :, None] * sd[:, None, :]
        deviance = (rows - 1) * np.linalg.slogdet(sigma)[1]
        deviance += np.linalg.slogdet(sigma / rows + 4 * np.eye(3))[1]
        deviance += np.einsum("dij,ij->d", np.linalg.inv(sigma), standard.T @ standard)
        prior = np.where(graph, chance, 1 - chance).prod(axis=1).mean()
        density = prior * weight * np.exp(-deviance / 2)
        masses.append(density.sum())
        moments += density @ np.column_stack([sd, correlation[:, first, second] ** 2, margin])
    return np.append(masses, moments) / sum(masses)


@pytest.mark.parametrize("inclusion", [None, 0.6])
def test_three_variables_against_all_eight_graphs(inclusion):
    """The graphs' probabilities alone hardly feel a fault in the moves of V's values."""
    table, rng = cases.chain_table(10)[["a", "b", "c"]], np.random.default_rng(0)
    rules = np.array([eight_graphs(table, inclusion, rng) for _ in range(8)])
    sampler = find_specification(bm.graph_model(table, inclusion=inclusion)).sampler()
    chain = sampler.start(rng, 0, 100)
    chain.state = chain.state._replace(nearly_singular=True)  # so that every move is made
    sampler.tune(chain, rng, 100)
    draws = sampler.draw(chain, rng, 20_000, 2)
    found = [(draws["bidirected"] @ [4, 2, 1])[:, None] == np.arange(8), draws["standard_error_sd"]]
    found += [draws["error_correlation"] ** 2, draws["margin"]]
    assert_mean(np.column_stack(found)[None], rules.mean(axis=0), stats.sem(rules))


def features(flat, rows, shape):
    parameters = unpack(flat, *shape)
    sd = np.sqrt(np.diagonal(parameters.error, axis1=1, axis2=2))
    error = parameters.error / (sd[:, :, None] * sd[:, None, :])
    sigma, centred = cases.covariance(parameters), np.nan_to_num(rows - parameters.mean[:, None])
    distance = np.einsum("dri,dij,drj->d", centred, np.linalg.inv(sigma), centred)
    parts = {
        "edge": error != 0,
        "correlation": error**2,
        "arrow": parameters.coef != 0,
        "coef": parameters.coef**2,
        "mean": parameters.mean**2,
        "sd": np.log(sd),
        "loading": np.log(np.abs(parameters.loading) + 1e-9),
        "factor": parameters.factor**2,
        "propensity": parameters.propensity,
        "rate": parameters.parent_rate,
        "diagonal": parameters.diagonal,
        "margin": parameters.diagonal[:, 0] * np.linalg.eigvalsh(error)[:, 0],
        "fit": np.log(distance),
    }
    parts = {name: part.reshape(len(flat), -1).astype(float) for name, part in parts.items()}
    return pd.concat(
        {name: pd.DataFrame(part).assign(all=part.sum(axis=1)) for name, part in parts.items()},
        axis=1,
    )


def assert_keeps_the_joint(model, move, count):
    """Geweke's test with independent replicates: a move of true parameters leaves their law."""
    specification, rng = find_specification(model), np.random.default_rng(0)
    state, blank = specification.sampler().start(rng, 0, 0).state, specification.data.blank
    before, shape = cases.prior_parameters(model, count, rng), state.loads.shape
    true = unpack(before, *shape)
    tables = rng.normal(size=(count, *blank.shape)) @ np.linalg.cholesky(cases.covariance(true)).mT
    tables += true.mean[:, None]
    after = np.empty_like(before)
    for start, rows, end in zip(before, tables, after, strict=True):
        state.flat[:] = start
        set_rows(state, rows, blank)
        move(state, rng)
        end[:] = state.flat
    tables[:, blank] = np.nan
    change = features(after, tables, shape) - features(before, tables, shape)
    change = change.loc[:, (change.abs() > 1e-9).sum() > 50]
    scores = (change.mean() / change.sem()).abs()
    assert len(scores) > 10
    assert scores.max() < 4.5, scores.nlargest(5)


@pytest.mark.calibration
@pytest.mark.parametrize("name", MODELS)
def test_sweeps_keep_the_joint_distribution(name, calibration_scale):
    assert_keeps_the_joint(MODELS[name](), sweeps, 2000 * calibration_scale)


@pytest.mark.calibration
@pytest.mark.parametrize(("first", "second"), [("abc", "defg"), ("ab", "cdefg")])
def test_ridge_moves_alone_keep_the_joint_distribution(first, second, calibration_scale):
    """With few rows and few edges between factors, many of these moves are accepted."""
    cases.only_when_calibrating(calibration_scale)
    apart = itertools.product(first, "efg")
    latents = {"F": list(first), "G": list(second)}
    model = bm.graph_model(cases.noise(3, "abcdefg"), latents=latents, forbidden=list(apart))
    count = 4000 * calibration_scale
    assert_keeps_the_joint(model, lambda *both: joint_moves(*both, 0, 0, 15), count)


@pytest.mark.calibration
@pytest.mark.parametrize("moves", [(200, 0, 0), (0, 10, 0)])
def test_block_moves_alone_keep_the_joint_distribution(moves, calibration_scale):
    cases.only_when_calibrating(calibration_scale)
    model = bm.graph_model(cases.noise(5, "abcd"), required=[("a", "b"), ("c", "d")], inclusion=0.5)
    count = 4000 * calibration_scale
    assert_keeps_the_joint(model, lambda *both: joint_moves(*both, *moves), count)


@pytest.mark.calibration
def test_flips_of_sets_keep_the_joint_distribution(calibration_scale):
    """Close errors are rare under the prior, unless one edge is required and the others are few."""
    cases.only_when_calibrating(calibration_scale)
    options = {"required": [("a", "b")], "order": list("abc"), "inclusion": 0.4}
    model = bm.graph_model(cases.noise(4, "abc"), **options)
    assert_keeps_the_joint(model, sweeps, 10_000 * calibration_scale)


@pytest.mark.calibration
def test_calibration_from_the_declaration(calibration_scale):
    table = cases.noise(25, "abcdef", blank=0.05)
    latents = {"one": list("abc"), "two": list("de")}
    model = bm.graph_model(table, latents=latents, directed=[("a", "f")])
    runs = 25 * calibration_scale
    found = inference.calibrate(model, runs, draws=19, thin=15, random_seed=1, progressbar=False)
    assert found.calibrated, found


def test_reported_prior_is_that_of_the_declaration():
    model = MODELS["ordered, with gaps"]()
    structure = find_specification(model).structure
    drawn = pm.draw([model["bidirected"], model["directed"]], 1000, 1, mode="FAST_COMPILE")
    for draws, prior, cells in zip(
        drawn, structure.prior_probabilities(), [structure.pairs, structure.arrows], strict=True
    ):
        assert_mean(draws[None], prior[cells], 1e-9)
