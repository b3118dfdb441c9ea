"""The sampler against the declaration, enumeration and simulation."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import betaln, gammaln, perm, softmax

import bayes_models as bm
import inference
from bayes_models.linkage import moves
from bayes_models.linkage.sampler import set_parameters
from bayes_models.linkage.shortlist import OVERLAP_PRIOR
from inference.sampling.contract import find_specification
from tests.monte_carlo import assert_mean

LEFT = pd.DataFrame({"name": ["ann lee", "joanne lee", "bo chan"], "town": ["ayr", "ayr", None]})
RIGHT = pd.DataFrame(
    {"name": ["ann lee", "ann leigh", "rob chan", "bo chen"], "town": ["ely", "ayr", "rye", "rye"]}
)


def tiny(constraint="1:1"):
    return bm.linkage_model(LEFT, RIGHT, on=["name", "town"], constraint=constraint)


def all_matchings(data):
    """Each as every row's column or −1, and as whether each pair is linked."""
    links = np.array(list(product(range(-1, data.shape[1]), repeat=data.shape[0])))
    linked = links[:, data.rows] == data.columns
    valid = linked.sum(axis=1) == (links >= 0).sum(axis=1)
    if data.exclusive:
        valid &= [len(set(each[each >= 0])) == (each >= 0).sum() for each in links]
    return links[valid], linked[valid]


def log_choices(data, count):
    return np.log(perm(data.shape[1], count) if data.exclusive else data.shape[1] ** count)


def exact_posterior(data):
    """The matchings and their probabilities, with the parameters integrated out."""
    _, linked = all_matchings(data)
    levels, count = data.levels[data.pattern], linked.sum(axis=1)
    nonmatch = data.nonmatch[data.contexts[data.pattern], levels]
    log_mass = ~linked @ np.log(nonmatch).sum(axis=1) - log_choices(data, count)
    log_mass += betaln(OVERLAP_PRIOR[0] + count, OVERLAP_PRIOR[1] + data.shape[0] - count)
    for prior, column in zip(data.prior, levels.T, strict=True):
        weights = prior[prior > 0] + linked @ (column[:, None] == np.flatnonzero(prior)).astype(int)
        log_mass += gammaln(weights).sum(axis=1) - gammaln(weights.sum(axis=1))
    return linked, softmax(log_mass)


@pytest.mark.parametrize("constraint", ["1:1", "1:N", "N:1"])
def test_three_by_four_records_agree_with_enumeration(constraint):
    model = tiny(constraint)
    data = find_specification(model).shortlist
    linked, mass = exact_posterior(data)
    assert len(mass) == {"1:1": 73, "1:N": 4**4, "N:1": 5**3}[constraint]
    exact, count = mass @ linked, mass @ linked.sum(axis=1)
    assert np.sum((exact > 0.05) & (exact < 0.95)) >= 3

    post = inference.sample(model, 5000, thin=2, random_seed=1)
    assert_mean(post.posterior["n_links"], count)
    overlap = (OVERLAP_PRIOR[0] + count) / (sum(OVERLAP_PRIOR) + data.shape[0])
    assert_mean(post.posterior["overlap"], overlap)
    drawn = inference.complete(model, post, draws=1000).posterior["link"].to_numpy()
    assert_mean((drawn[..., data.rows] == data.columns)[..., exact > 0.01], exact[exact > 0.01])

    found = bm.links(model, post).pairs["probability"].to_numpy()
    found = found.reshape(3, 4).T.ravel() if constraint == "1:N" else found
    assert np.all(np.abs(found - exact) < 4.5 * np.sqrt(exact * (1 - exact) / 2000) + 1e-4)


@pytest.mark.parametrize("constraint", ["1:1", "N:1"])
def test_the_target_is_the_declared_density(constraint):
    model = tiny(constraint)
    specification, rng = find_specification(model), np.random.default_rng(0)
    data, logp = specification.shortlist, model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    state, (field, level) = specification.sampler().start(rng, 0, 0), np.nonzero(data.prior)
    links, linked = all_matchings(data)
    for each in rng.choice(len(links), 12):
        weight, overlap = rng.gamma(2, size=len(field)), rng.random()
        set_parameters(state, weight / np.bincount(field, weight)[field], overlap)
        prices = [moves._price(state.matching, k) for k in range(linked[each].sum())]
        target = np.log(state.matching.ratios[linked[each]]).sum() - np.log(prices).sum()
        target += data.shape[0] * np.log1p(-overlap) + stats.beta.logpdf(overlap, *OVERLAP_PRIOR)
        target += stats.gamma.logpdf(weight, data.prior[field, level]).sum()
        target += np.log(data.nonmatch_likelihood()[data.pattern]).sum()
        point = {
            "link": links[each],
            "overlap_logodds__": np.log(overlap / (1 - overlap)),
            "match_weight_log__": np.log(weight),
        }
        assert logp(point) == pytest.approx(target, abs=1e-6)
    assert np.isneginf(logp(point | {"link": np.array([0, 0, -1])})) == data.exclusive
    assert np.isneginf(logp(point | {"link": np.array([4, -1, -1])}))


@pytest.mark.parametrize(
    ("rows", "columns", "ratios"),
    [
        ([0, 0, 1, 1], [0, 1, 0, 1], [3e9, 1e9, 2e9, 2e9]),  # only an exchange gets across
        ([0, 0, 1], [0, 1, 0], [1e17, 1e9, 1e9]),  # one link against two
        ([0, 1, 2], [0, 0, 3], [1e9, 3e9, 2.0]),  # rival rows, and a lone pair
        ([0, 0, 1, 1, 2, 2], [0, 1, 0, 2, 1, 3], [30.0, 9, 5, 8, 7, 2]),
        ([0, 1, 2], [0, 1, 3], [9.0, 0.7, 3.0]),  # lone pairs, which share their uniforms
    ],
)
def test_each_move_where_it_does_the_work(rows, columns, ratios):
    specification, size = find_specification(tiny()), len(rows)
    data = specification.shortlist._replace(
        rows=np.array(rows),
        columns=np.array(columns),
        pattern=np.zeros(size, int),
        likely=np.zeros(size, bool),
    )
    rng = np.random.default_rng(1)
    matching = replace(specification, shortlist=data).sampler().start(rng, 0, 0).matching
    matching.ratios[:], matching.odds_against[:] = ratios, 1.0
    drawn = np.zeros((20_000, size + 1))
    for out in drawn:
        moves.sweep(matching, rng, 1)
        out[matching.rows.held] = 1
    _, linked = all_matchings(data)
    mass = softmax(linked @ np.log(ratios) - log_choices(data, linked.sum(axis=1)))
    assert_mean(drawn[100:, :-1].reshape(4, -1, size), mass @ linked)


@pytest.mark.calibration
@pytest.mark.parametrize("constraint", ["1:1", "N:1"])
def test_simulation_based_calibration(constraint, calibration_scale):
    specification = find_specification(tiny(constraint))
    data = specification.shortlist

    def simulate(rng):
        overlap, match = rng.beta(*OVERLAP_PRIOR), np.zeros(data.prior.shape)
        for out, prior in zip(match, data.prior, strict=True):
            out[prior > 0] = rng.dirichlet(prior[prior > 0])
        partners = rng.choice(4, 3, replace=not data.exclusive)
        linked = np.where(rng.random(3) < overlap, partners, -1)[data.rows] == data.columns
        contexts = data.contexts[data.pattern]
        lines = np.where(
            (linked[:, None] & (contexts > 0))[..., None], match, data.nonmatch[contexts]
        )
        levels = rng.multinomial(1, lines).argmax(axis=2).astype(np.uint8)
        simulated = data._replace(pattern=np.arange(12), levels=levels, contexts=contexts)
        truth = {
            "overlap": overlap,
            "n_links": linked.sum(),
            "match_probability": match[data.prior > 0],
        }
        return replace(specification, shortlist=simulated), truth

    result = inference.calibrate(simulate, 500 * calibration_scale, thin=10, random_seed=2)
    assert result.calibrated, result.verdict


def test_the_prior_draws_matchings_uniformly_given_their_size():
    link, overlap = pm.draw(
        [(model := tiny())["link"], model["overlap"]], 3000, 1, mode="FAST_COMPILE"
    )
    assert all(len(set(each[each >= 0])) == (each >= 0).sum() for each in link)
    assert_mean(((link[..., None] == np.arange(4)) - overlap[:, None, None] / 4)[None], 0)


@pytest.mark.calibration
def test_pymc_samples_the_declaration(calibration_scale):
    if calibration_scale == 1:
        pytest.skip("PyMC takes a minute to compile and sample")
    model = tiny()
    data = find_specification(model).shortlist
    post = pm.sample(500, tune=300, chains=2, cores=1, model=model, random_seed=1, quiet=True)
    linked, mass = exact_posterior(data)
    exact, drawn = mass @ linked, post.posterior["link"].to_numpy()[..., data.rows] == data.columns
    assert_mean(drawn[..., exact > 0.05], exact[exact > 0.05])
    assert np.allclose(bm.links(model, post).pairs["probability"], drawn.mean(axis=(0, 1)))
