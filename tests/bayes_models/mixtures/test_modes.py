"""The moves that cross between groupings, against enumeration where sweeps seldom cross.

The family is Gamma, whose proposals are inexact, so the parameters' terms of each ratio matter.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayes_models as bm
from bayes_models.mixtures.sampler.chain import Chain
from inference.sampling.contract import find_specification
from tests.bayes_models.mixtures.cases import blobs, fit
from tests.monte_carlo import assert_mean

#: Four tight groups, for three components. The first row's class is known. Launches seldom split
#: off a labelled row's group, so it is one that seldom stands alone. Otherwise seeds miss a mode.
TABLE = pd.DataFrame(
    {
        "amount": [110.6, 110.5, 118.6, 118.5, 116.3, 116.2, 100.1, 100.0],
        "times": [1, 1, 1, 3, 1, 2, 1, 1],
        "group": ["x", *[None] * 7],
    }
)
SHAPE_RATE = 1e-7


def specified(rows, **prior):
    if rows == "plain":
        table, options = TABLE.loc[TABLE.index.repeat(TABLE["times"])], {}
    else:
        table, options = TABLE, {"weights": "times", "labels": "group"}
    specification = find_specification(
        bm.mixture_model(table, bm.Gamma("amount"), **prior, **options)
    )
    rows = specification.data.rows
    gamma = replace(rows.joint.parts[0], shape_rate=np.array([SHAPE_RATE]))
    return rows._replace(joint=replace(rows.joint, parts=(gamma,))), specification.mixing


def enumerate_sizes(rows, mixing):
    """The sizes of the components under every labelling, and its probability."""
    y = np.repeat(TABLE["amount"], TABLE["times"]).to_numpy() / rows.joint.parts[0].unit
    inside = np.arange(2 ** len(y))[:, np.newaxis] >> np.arange(len(y)) & 1
    n, total, logs = (inside @ each[:, np.newaxis] for each in (y**0, y, np.log(y)))
    a = np.geomspace(1e-9 / SHAPE_RATE, 30 / SHAPE_RATE, 200)
    prior = 0.5 * np.log(a) - SHAPE_RATE * a  # of the log of the shape
    given = n * (a * np.log(a) - special.gammaln(a)) + a * logs + special.gammaln(0.5 + a * n)
    given -= (0.5 + a * n) * np.log(0.5 + a * total)
    each = mixing.concentration.density.typical / mixing.bound
    factors = special.logsumexp(prior + given, axis=1) + special.gammaln(n[:, 0] + each)

    labels = np.indices([mixing.bound] * len(y)).reshape(len(y), -1).T
    labels = labels[labels[:, 0] == 0]
    subsets = np.stack([(labels == k) @ 2 ** np.arange(len(y)) for k in range(mixing.bound)], 1)
    return n[subsets, 0], special.softmax(factors[subsets].sum(axis=1))


def assert_sizes_match(chain, mixing, rng, draws, moves):
    found = chain.record(rng, draws, 4, moves).slots[np.newaxis, :, :, 1]
    sizes, probabilities = enumerate_sizes(chain.rows, mixing)
    shapes, shape_of = np.unique(np.sort(sizes), axis=0, return_inverse=True)
    for shape, probability in zip(shapes, np.bincount(shape_of, probabilities), strict=True):
        if probability > 0.05:
            assert_mean((np.sort(found) == shape).all(axis=-1), probability)
    if chain.rows.classes:
        assert_mean(found[..., 0], probabilities @ sizes[:, 0])


def warmed_up(rows, mixing, rng, moves, **rates):
    chain = Chain(rows, mixing)
    chain.go_to_labels(np.zeros(len(rows.joint), int), rng)
    chain.problem = chain.problem._replace(learning=True, **rates)
    chain.advance(rng, 2000, moves)
    assert (chain._pair.launches.keys[1:] < 1).sum() > 10
    chain.problem = chain.problem._replace(learning=False)
    return chain


@pytest.mark.calibration
@pytest.mark.parametrize("rows", ["plain", "weights and labels"])
@pytest.mark.parametrize(("regroups", "revisits"), [(1.0, 0.0), (1 / 8, 1.0)])
def test_regrouping_matches_enumeration(rows, regroups, revisits, calibration_scale):
    """Kept launches alone need not reach every grouping, so new ones always have a turn."""
    (rows, mixing), rng = specified(rows, components=3), np.random.default_rng(1)
    chain = warmed_up(rows, mixing, rng, 1 / 8, regroups=1 / 8)
    chain.problem = chain.problem._replace(regroups=regroups, revisits=revisits)
    assert_sizes_match(chain, mixing, rng, 4000 * calibration_scale, 1 / 16)


@pytest.mark.calibration
@pytest.mark.parametrize("rows", ["plain", "weights and labels"])
@pytest.mark.parametrize(("moves", "recalls"), [(2.0, 0), (1 / 16, 64)], ids=["new", "kept"])
def test_launches_match_enumeration(rows, moves, recalls, calibration_scale):
    rows, mixing = specified(rows, max_components=3, concentration=0.02)
    rng = np.random.default_rng(1)
    chain = warmed_up(rows, mixing, rng, 1.0, recalls=recalls)
    assert_sizes_match(chain, mixing, rng, 4000 * calibration_scale, moves)


@pytest.mark.parametrize("components", [3, "sparse", "dirichlet"])
def test_nothing_adapts_after_warm_up_or_depends_on_chunks(components):
    model = bm.mixture_model(TABLE, bm.Gamma("amount"), components, weights="times")
    sampler, runs = find_specification(model).sampler(), []
    for chunks in ([60], [1, 22, 37]):
        rng = np.random.default_rng(1)
        chain = sampler.start(rng, 0, 60)
        for size in chunks:
            sampler.tune(chain, rng, size)
        kept = [each[1:].copy() for each in chain._pair.launches]
        assert (kept[-1] < 1).any()
        runs.append(np.vstack([sampler.draw(chain, rng, size, 2)["scalars"] for size in chunks]))
        for before, after in zip(kept, chain._pair.launches, strict=True):
            np.testing.assert_array_equal(before, after[1:])
    np.testing.assert_array_equal(*runs)


def test_two_components_share_out_three_like_groups_evenly():
    """Turning the columns round leaves the rows as they are, so the three modes tie."""
    group = blobs([[7, 0, 0]], 40)[0].to_numpy()
    table = pd.DataFrame(np.vstack([np.roll(group, k, axis=1) for k in range(3)]))
    post = fit(bm.mixture_model(table, bm.Gaussian(table.columns, "VVI"), 2))
    draws = post.posterior
    alone = draws["mean"].isel(component=draws["weight"].argmin("component")).argmax("column")
    assert post.attrs["converged"]
    assert_mean(alone.to_numpy()[..., np.newaxis] == np.arange(3), 1 / 3)
