"""Everything that is computed at fixed parameters, against enumeration of all paths."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayes_models as bm
from bayes_models.markov.posterior import Passes, read_fit
from bayes_models.markov.powers import matrix_powers
from inference.sampling.contract import find_specification
from tests.bayes_models.markov.cases import (
    Enumeration,
    counts,
    poisson_logs,
    posterior_at,
    stationary,
)
from tests.family_proofs import UNCOMPILED

GRIDS = {"a": [0, 3, np.nan, 7, np.nan, 2], "b": [6, 1, 4]}


class Case:
    """Two shuffled sequences. One step is absent, and one row is blank."""

    def __init__(self, states, start, covariate):
        rng = np.random.default_rng(states)
        pieces = [pd.DataFrame({"id": k, "t": range(len(v)), "n": v}) for k, v in GRIDS.items()]
        self.grid = pd.concat(pieces, ignore_index=True).assign(x=rng.normal(3, 2, 9))
        self.grid.loc[2, "x"] = self.grid.loc[1, "x"]
        self.table = self.grid.drop(index=2).sample(frac=1, random_state=1)
        options = {"time": "t", "sequence": "id", "transitions": "x" if covariate else None}
        self.model = bm.hidden_markov_model(
            self.table, bm.Poisson("n"), states, start=start, **options
        )
        self.rates, matrix = rng.gamma(3, 1.2, states), rng.dirichlet(np.ones(states), states)
        self.values = {"transition": matrix, "rate": self.rates[:, None]}
        slopes = rng.standard_normal((states, states, 1)) * covariate
        self.values |= {"transition_standard": slopes} if covariate else {}
        self.values |= {"initial": rng.dirichlet(np.ones(states))} if start == "free" else {}
        self.post = posterior_at(self.model, **self.values)
        x = (self.grid["x"] - self.table["x"].mean()) / self.table["x"].std(ddof=0)
        logits = np.log(matrix) + x.to_numpy()[:, None, None] * slopes[..., 0]
        self.moves = special.softmax(logits, axis=2)

    def exact(self, blank=()):
        logs = poisson_logs(self.grid["n"].mask(self.grid.index.isin(blank)), self.rates)
        return [
            Enumeration(
                logs[first:last],
                self.values.get("initial", stationary(self.moves[first])),
                self.moves[first : last - 1],
            )
            for first, last in ((0, 6), (6, 9))
        ]

    def total(self, blank=()):
        return sum(each.log_likelihood for each in self.exact(blank))

    def smoothed(self, blank=()):
        return np.vstack([each.smoothed for each in self.exact(blank)])


@pytest.fixture(
    scope="module",
    params=[
        (2, "free", False),
        (3, "stationary", False),
        (4, "free", True),
        (5, "stationary", True),
    ],
)
def case(request):
    return Case(*request.param)


def test_decoding(case):
    found, rows = bm.decode(case.model, case.post), case.table.index
    assert found.probabilities.index.equals(rows)
    np.testing.assert_allclose(found.probabilities, case.smoothed()[rows], atol=1e-12)
    filtered = [case.smoothed(range(row + 1, 9))[row] for row in rows]
    np.testing.assert_allclose(found.filtered, filtered, atol=1e-12)
    best = []
    for each, kept in zip(case.exact(), ([0, 1, 3, 4, 5], [0, 1, 2]), strict=True):
        by_path = pd.Series(np.exp(each.joint)).groupby(list(each.paths[:, kept].T)).sum()
        best += by_path.idxmax()
    assert found.path.sort_index().tolist() == best
    matrix = case.values["transition"]
    np.testing.assert_allclose(found.states["stationary"], stationary(matrix))
    np.testing.assert_allclose(found.states["dwell"], 1 / (1 - np.diag(matrix)))


def test_a_stray_draw_does_not_take_a_brief_state_out_of_the_path():
    states = np.repeat([0, 1, 0], [20, 4, 20])
    model = bm.hidden_markov_model(pd.DataFrame({"n": 2 + 10 * states}), bm.Poisson("n"))
    chain = {"transition": [[0.9, 0.1], [0.2, 0.8]], "initial": [0.5, 0.5]}
    usual, stray = (
        posterior_at(model, rate=[[2], [rate]], **chain)["posterior"].to_dataset()
        for rate in (12, 1000)
    )
    posterior = xr.concat([usual] * 19 + [stray], "draw").assign_coords(draw=range(20))
    found = bm.decode(model, xr.DataTree.from_dict({"posterior": posterior}))
    assert found.probabilities[1][20:24].min() > 0.9
    assert found.path.tolist() == states.tolist()


def test_each_unit_of_the_pointwise_log_likelihood(case):
    def terms(unit):
        tree = bm.log_likelihood(case.model, case.post, unit=unit)
        (values,) = tree.log_likelihood.data_vars.values()
        return values[0, 0].to_series()

    found = terms("row")
    rows = case.table.index[found.index]
    assert sorted(rows) == [0, 1, 3, 5, 6, 7, 8]
    np.testing.assert_allclose(found, [case.total() - case.total([row]) for row in rows])
    np.testing.assert_allclose(terms("sequence"), [each.log_likelihood for each in case.exact()])
    expected = [case.total(range(row + 1, 9)) for row in sorted(rows)]
    np.testing.assert_allclose(terms("next").cumsum(), expected)


def test_the_declaration_has_that_likelihood_and_its_gradient(case):
    model, rng = case.model, np.random.default_rng(0)
    point = {}
    for variable in model.free_RVs:
        value, transform = case.values[variable.name], model.rvs_to_transforms[variable]
        if transform is not None:
            value = transform.forward(value, *variable.owner.inputs).eval(mode=UNCOMPILED)
        point[model.rvs_to_values[variable].name] = value
    likelihood, logp, slope = (
        model.compile_fn(each, inputs=model.value_vars, mode=UNCOMPILED, on_unused_input="ignore")
        for each in (model.observedlogp, model.logp(), model.dlogp())
    )
    assert likelihood(point) == pytest.approx(case.total(), abs=1e-10)
    for _ in range(3):
        heading = {
            each.name: rng.standard_normal(point[each.name].shape) for each in model.value_vars
        }
        up, down = (logp({k: point[k] + h * v for k, v in heading.items()}) for h in (1e-5, -1e-5))
        along = slope(point) @ np.concatenate([each.ravel() for each in heading.values()])
        assert along == pytest.approx((up - down) / 2e-5, rel=1e-6)


def passes_at(model, post):
    series = find_specification(model).series
    draws = read_fit(series, post["posterior"].to_dataset()).draws
    passes = Passes(series, draws.weights.shape[1], odds=True)
    return passes, passes.forward(draws, 0)


def test_backward_sampling_draws_whole_paths_with_their_probabilities(case):
    (passes, total), rng = passes_at(case.model, case.post), np.random.default_rng(0)
    assert total == pytest.approx(case.total())
    paths = np.array([passes.draw_path(rng)[5:] for _ in range(4000)])
    found = np.bincount(np.ravel_multi_index(paths.T, [len(case.rates)] * 3), minlength=125)
    expected = 4000 * special.softmax(case.exact()[1].joint)
    tails = stats.binom(4000, expected / 4000)
    found = found[: len(expected)]
    assert np.minimum(tails.cdf(found), tails.sf(found - 1)).min() > 1e-6


def test_forecasts_and_one_step_predictions(case):
    ahead = bm.forecast(case.model, case.post, 2, prob=0.8).loc["b"]
    assert ahead.index.tolist() == [3, 4]
    first = case.smoothed()[8] @ case.moves[8]
    expected = np.array([first, first @ case.moves[8]])
    np.testing.assert_allclose(ahead.filter(like="probability"), expected)
    variance = expected @ (case.rates + case.rates**2) - (expected @ case.rates) ** 2
    assert (abs(ahead["n_mean"] - expected @ case.rates) < 4.5 * np.sqrt(variance / 20_000)).all()
    below, upto = (stats.poisson.cdf(ahead[["n_upper"]] - d, case.rates) * expected for d in (1, 0))
    assert (below.sum(axis=1) < 0.91).all()
    assert (upto.sum(axis=1) > 0.89).all()

    found = bm.predict(case.model, case.post, case.table).filter(like="probability")
    expected = [case.smoothed(range(row, 9))[row] for row in case.table.index]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_filtered_probabilities_ignore_later_rows():
    table = counts(600)
    model = bm.hidden_markov_model(table, bm.Poisson("n"), 2, time="t")
    post = posterior_at(
        model, transition=[[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5], rate=[[3], [5]]
    )
    before = bm.decode(model, post)
    after = bm.decode(model, post, table.assign(n=table["n"].where(table["t"] < 300, 40)))
    np.testing.assert_array_equal(before.filtered[:300], after.filtered[:300])
    assert abs(before.probabilities[0][299] - after.probabilities[0][299]) > 1e-3


def test_five_million_steps_and_an_outlier_do_not_underflow():
    """With equal rows the chain is a mixture, whose likelihood is a plain sum."""
    values = np.random.default_rng(0).integers(0, 12, 5_000_000)
    values[1234] = 100_000
    model = bm.hidden_markov_model(pd.DataFrame({"n": values}), bm.Poisson("n"), 2)
    shares, rates = np.array([0.3, 0.7]), np.array([1.0, 9.0])
    post = posterior_at(model, transition=[shares] * 2, initial=shares, rate=rates[:, None])
    passes, total = passes_at(model, post)
    logs = poisson_logs(np.arange(100_001), rates) + np.log(shares)
    assert total == pytest.approx(np.bincount(values) @ special.logsumexp(logs, axis=1), rel=1e-10)
    passes.backward()
    assert np.abs(passes.smoothed[0] - special.softmax(logs, axis=1)[values, 0]).max() < 1e-9


def test_powers_stay_stochastic_at_any_exponent():
    slow = np.array([[1 - 1e-12, 1e-12], [3e-12, 1 - 3e-12]])
    found = matrix_powers(np.array([slow] * 3), np.array([13, 10**12 + 7, 2**62]))
    np.testing.assert_allclose(found[0], np.linalg.matrix_power(slow, 13), 1e-12)
    np.testing.assert_allclose(found[1, 0, 1], 0.25 * -np.expm1(-4.0), 1e-9)
    np.testing.assert_allclose(found[2], [[0.75, 0.25]] * 2, 1e-12)
