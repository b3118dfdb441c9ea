import numpy as np
import pymc as pm
import pymc.dims
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import special, stats

import inference
from inference.comparison.evidence import batches
from inference.comparison.evidence.bridge import bridge
from tests.inference.comparison.evidence.cases import (
    SHAPE,
    Regression,
    assert_coverage,
    assert_evidence,
    normal_chains,
    tree,
)


@pytest.fixture(scope="module")
def regression():
    return Regression()


@pytest.mark.parametrize(
    ("prior_sd", "data"), [(2.0, [0.3, 1.9, -0.4, 1.1]), (0.5, [100.0]), (1e9, [1e9, 1e9 + 1])]
)
def test_normal_mean(prior_sd, data):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", 0, prior_sd), 1, observed=data)
    count, average = len(data), np.mean(data)
    precision = prior_sd**-2 + count
    draws = np.random.default_rng(1).normal(sum(data) / precision, precision**-0.5, SHAPE)
    truth = stats.norm.logpdf(average, 0, np.hypot(prior_sd, count**-0.5))
    truth += stats.norm.logpdf(data, average).sum() + 0.5 * np.log(2 * np.pi / count)
    assert_evidence(inference.evidence(model, tree(mean=draws)), truth, 0.002)


@pytest.mark.parametrize("g_prior", [False, True])
def test_regression_without_compiling(g_prior, monkeypatch):
    case = Regression(g_prior)
    monkeypatch.setattr(batches, "_SLOW_SECONDS", np.inf)
    monkeypatch.delattr(batches.Batched, "_compiled")
    assert_evidence(inference.evidence(case.model, case.posterior(1)), case.truth, 0.01)


@pytest.mark.parametrize(("correlation", "seconds_each"), [(0.0, 0), (0.8, 0), (0.8, 1)])
def test_errors_cover_for_a_skewed_density(correlation, seconds_each):
    def run(seed):
        rng = np.random.default_rng(seed)
        shares = special.ndtr(normal_chains(rng, (*SHAPE, 3), correlation))
        return bridge(np.log(-np.log(shares)), skewed, rng, seconds_each)

    assert_coverage([run(seed) for seed in range(100)], 0.0)


def skewed(x):
    return (x - np.exp(x)).sum(axis=1)


@pytest.mark.calibration
def test_a_costly_density_takes_more_draws_until_its_error_is_small(calibration_scale):
    """With these many coordinates the first error is near the limit, where stopping could bias."""

    def run(seed, size):
        rng = np.random.default_rng(seed)
        return bridge(np.log(rng.exponential(size=(*SHAPE, size))), skewed, rng, 1.0)

    assert "one draw in 8" in run(0, 3).notes[0]
    assert "one draw in 8" not in " ".join(run(0, 100).notes)
    found = [run(seed, 45) for seed in range(10 * calibration_scale)]
    print({each.notes for each in found})
    assert max(each.error for each in found) < 0.1
    assert_coverage(found, 0.0)


@pytest.mark.calibration
@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_errors_cover_for_a_regression(regression, correlation, calibration_scale):
    results = [
        inference.evidence(regression.model, regression.posterior(s, correlation), random_seed=s)
        for s in range(1000, 1100 if calibration_scale > 1 else 1003)
    ]
    assert_coverage(results, regression.truth)


def random_intercepts(groups, centred):
    """Each group has one mean, with error 0.5. The intercepts' sd is drawn from a grid."""
    rng = np.random.default_rng(2)
    y = rng.normal(1, np.hypot(1, 0.5), groups)
    with pm.Model() as model:
        level, sd = pm.Normal("level", 0, 3), pm.HalfNormal("sd")
        if centred:
            effect = pm.Normal("effect", level, sd, shape=groups)
        else:
            effect = level + sd * pm.Normal("effect", shape=groups)
        pm.Normal("y", effect, 0.5, observed=y)
    grid, step = np.linspace(1e-3, 4, 20_000, retstep=True)
    total = grid**2 + 0.25
    logs = stats.halfnorm.logpdf(grid) - (groups - 1) / 2 * np.log(2 * np.pi * total)
    logs += stats.norm.logpdf(y.mean(), 0, np.sqrt(9 + total / groups))
    logs -= groups * y.var() / total / 2 + np.log(groups) / 2

    def posterior(shape):
        sd = rng.choice(grid, (*shape, 1), p=special.softmax(logs))
        precision = 1 / 9 + groups / (sd**2 + 0.25)
        level = rng.normal(y.sum() / (sd**2 + 0.25) / precision, precision**-0.5)
        precision = sd**-2 + 4
        effect = rng.normal((level / sd**2 + 4 * y) / precision, precision**-0.5)
        effect = effect if centred else (effect - level) / sd
        return tree(level=level[..., 0], sd=sd[..., 0], effect=effect)

    return model, posterior, special.logsumexp(logs) + np.log(step)


@pytest.mark.parametrize("centred", [True, False])
def test_many_intercepts_with_few_draws_are_right_or_unreliable(centred):
    model, posterior, truth = random_intercepts(200, centred)
    found = inference.evidence(model, posterior((4, 125)))
    print(found, truth)
    assert not found.reliable or abs(found.log - truth) < 4 * found.error
    assert_evidence(inference.evidence(model, posterior((4, 1000))), truth, 0.1)


def test_poor_overlap_is_unreliable():
    rng = np.random.default_rng(3)
    draws = rng.standard_cauchy((4, 100, 100))
    found = bridge(draws, lambda x: stats.cauchy.logpdf(x).sum(axis=1), rng)
    assert "Overlap is poor" in found.reason
    assert "unreliable. Overlap is poor" in repr(found)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda z: 0.8 * z, "depart from the model's density"),
        (lambda z: z + 0.5, "depart from the model's density"),
        (lambda z: z + np.arange(4)[:, None, None], "chains disagree"),
        (lambda z: 0 * z, "does not move"),
        (lambda z: z * [1, 1, 1e-15], "does not move"),
    ],
)
def test_wrong_draws_are_unreliable(spoil, reason):
    rng = np.random.default_rng(4)
    found = bridge(spoil(rng.normal(size=(*SHAPE, 3))), lambda x: -(x**2).sum(axis=1) / 2, rng)
    assert reason in found.reason


def test_divergences_are_unreliable(regression):
    post = regression.posterior(1)
    diverging = np.arange(2000).reshape(SHAPE) % 20 == 0
    post["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), diverging)})
    assert "5.0% of transitions diverged" in inference.evidence(regression.model, post).reason


def test_a_graph_that_numpy_is_slow_on_is_compiled(monkeypatch):
    monkeypatch.setattr(batches, "_OVERHEAD_SECONDS", -1.0)
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=3)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        found = inference.evidence(model, tree(p=np.random.default_rng(5).beta(4, 8, (2, 100))))
    assert_evidence(found, -np.log(11))


def test_batched_linear_algebra_is_pytensors():
    matrix, vector = pt.matrix(shape=(3, 3)), pt.vector(shape=(3,))
    root = pt.linalg.cholesky(matrix @ matrix.T + np.eye(3))
    outputs = [
        pt.linalg.solve_triangular(root, vector, lower=True),
        pt.linalg.solve_triangular(root.T, matrix, lower=False, unit_diagonal=True),
        pt.concatenate([vector, np.ones(2), pt.softplus(vector), pt.log1mexp(-(vector**2))]),
        pt.logsumexp(800 * matrix, axis=0),
    ]
    rng = np.random.default_rng(6)
    arrays = rng.normal(size=(5, 3, 3)), rng.normal(size=(5, 3))
    found = batches.Batched([matrix, vector], outputs, light=True)(*arrays)
    single = pytensor.function([matrix, vector], outputs[:3], mode="FAST_COMPILE")
    for draw, point in enumerate(zip(*arrays, strict=True)):
        expected = [*single(*point), special.logsumexp(800 * point[0], axis=0)]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[draw], theirs, rtol=1e-10)


def test_bad_input_is_refused(regression):
    model, post = regression.model, regression.posterior(1)
    with pytest.raises(ValueError, match="estimated from draws"):
        inference.evidence(model)
    with pytest.raises(ValueError, match="at least 100 draws"):
        inference.evidence(model, post.isel(draw=slice(10), missing_dims="ignore"))
    with pytest.raises(ValueError, match=r"chain=\[0\]"):
        inference.evidence(model, post.isel(chain=0, missing_dims="ignore"))
    with pytest.raises(ValueError, match="whole number"):
        inference.evidence(model, post, draws=2.5)
    with pytest.raises(ValueError, match="no draws of 'coef'"):
        inference.evidence(model, tree(variance=np.ones(SHAPE)))
    with pytest.raises(ValueError, match="'coef' has the shape"):
        inference.evidence(model, Regression(columns=3).posterior(1))
    post["observed_data"] = xr.Dataset({"y": ("row", np.zeros(30))})
    with pytest.raises(ValueError, match="other data"):
        inference.evidence(model, post)
    with pm.Model(coords={"k": [0, 1]}) as labelled:
        pymc.dims.Normal("z", dims=("k",))
    with pytest.raises(ValueError, match=r"pymc\.dims"):
        inference.evidence(labelled, tree(z=np.ones((*SHAPE, 2))))
    with pm.Model() as discrete:
        pm.Normal("y", pm.Bernoulli("z", 0.5), observed=1.0)
    with pytest.raises(ValueError, match=r"'z' is discrete.*pm.Mixture"):
        inference.evidence(discrete, tree(z=np.ones(SHAPE, int)))
