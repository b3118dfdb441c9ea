"""What is refused, and what awkward tables do to the posterior given the labels."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from tests.bayes_models.families.elliptical import cases

LABELS = np.arange(150) % 2


def clusters(gap=8.0):
    return cases.table(150) + gap * LABELS[:, None]


def within_sd(data):
    return data.groupby(LABELS).std().to_numpy()


def fit(data, covariance="VVV", dof=None, labels=LABELS):
    bound = cases.bind(cases.family(covariance, dof), data)
    draws = cases.posterior(bound, labels, 300)
    assert all(np.isfinite(values).all() for values in draws.values())
    return bound, draws


@cases.each(cases.KINDS)
def test_units_and_origin_change_nothing(covariance):
    data = clusters().mask(cases.table(150, missing=0.1, seed=1).isna())
    bound, draws = fit(data, covariance)
    scale = 1e-9 if bound.layout.structure.common_scale else np.array([1e-9, 1.0, 1e6])
    for factor, offset in [(scale, 0.0), (1.0, 1e9)]:
        moved, others = fit(data * factor + offset, covariance)
        np.testing.assert_allclose(moved.features(), bound.features(), atol=1e-6)
        np.testing.assert_allclose(moved.priors.bounds, bound.priors.bounds, rtol=1e-4)
        for name, shift in [("mean", offset), ("sd", 0.0)]:
            gap = (others[name].mean(axis=0) - shift) / factor - draws[name].mean(axis=0)
            assert np.all(np.abs(gap) < 0.5 * draws[name].std(axis=0))


def test_priors_ignore_the_order_of_rows_and_columns():
    data = clusters()
    priors = cases.bind(cases.family("VVV"), data).priors
    other = cases.bind(cases.family("VVV", columns=["c", "b", "a"]), data[::-1]).priors
    np.testing.assert_allclose(other.bounds, priors.bounds)
    np.testing.assert_allclose(np.abs(other.directions[:, ::-1]), np.abs(priors.directions))


@cases.each(["VVV", "EEE", "VVI", "VEV", "EVV", bm.FactorAnalytic(1), bm.ModifiedCholesky()])
def test_clusters_far_apart_keep_their_own_spread(covariance):
    data = clusters(gap=1e5)
    np.testing.assert_allclose(
        fit(data, covariance)[1]["sd"].mean(axis=0), within_sd(data), rtol=0.15
    )


@cases.each(cases.KINDS)
def test_duplicated_points_make_a_narrow_component_and_leave_the_others(covariance):
    data = clusters()
    repeated = pd.concat([data, data.iloc[[0] * 40]])
    sd = fit(repeated, covariance, labels=np.append(LABELS, [2] * 40))[1]["sd"].mean(axis=0)
    np.testing.assert_allclose(sd[:2], within_sd(data), rtol=0.2)
    assert np.all((sd[2] > 1e-4) & (sd[2] < 0.5))


@cases.each(["VVV", "VVI", bm.FactorAnalytic(1), bm.ModifiedCholesky()])
def test_a_component_cannot_close_in_on_one_value_of_a_rounded_column(covariance):
    data = cases.table(1200)
    data["a"] = (2 * (data["a"] - data["a"].mean()) / data["a"].std()).round()
    sd = fit(data, covariance, labels=1 * (data["a"] == 0).to_numpy())[1]["sd"].mean(axis=0)
    assert sd[1, 0] > 1 / np.sqrt(2 * np.pi * np.e)  # below which a spike on each value pays
    np.testing.assert_allclose(sd[0], data[data["a"] != 0].std(), rtol=0.03)


def test_heaps_count_as_rounding_unless_they_are_clusters():
    def least_variance(values):
        priors = cases.bind(bm.Gaussian("a"), pd.DataFrame({"a": values})).priors
        return (priors.bounds[0] * priors.scale**2).item()

    noise = np.random.default_rng(0).normal(size=2000)
    partly = np.append((3 * noise[:1500]).round(), (3 * noise[1500:]).round(1))
    assert 0.6 < least_variance(partly) / least_variance((3 * noise).round()) < 1
    tight = (0.3 * noise).round()
    apart, adjacent = (tight + gap * (np.arange(2000) % 5) for gap in (10, 1))
    assert least_variance(apart) < 2 * least_variance(adjacent)


@cases.each(cases.KINDS)
def test_a_far_outlier_stays_finite_and_hardly_moves_a_t(covariance):
    data = clusters()
    means = data.groupby(LABELS).mean().to_numpy()
    data.iloc[0] = [1e9, -1e9, 5.0]
    bound, draws = fit(data, covariance)
    assert np.isfinite(bound.pack(draws)[0]).all()
    bound, draws = fit(data, covariance, "shared")
    assert np.all(np.abs(draws["mean"].mean(axis=0) - means) < 0.3 * within_sd(clusters()))
    each = [bound.outlier_scores(cases.one_draw(draws, draw)) for draw in range(0, 300, 10)]
    scores = np.mean(each, axis=0)[np.arange(150), LABELS]
    assert scores[0] > 0.999
    assert np.median(scores) < 0.25  # one such row makes ν small, and all weights uneven


def test_cholesky_reports_regressions_in_the_columns_units():
    data = cases.table(2000)
    data["c"] = 100 * (0.5 * data.a - 2 * data.b + np.random.default_rng(1).normal(size=2000))
    draws = fit(data, bm.ModifiedCholesky(), labels=np.zeros(2000, int))[1]
    np.testing.assert_allclose(draws["autoregression"].mean(axis=0)[0, 2], [50, -200, 0], atol=4)
    assert draws["innovation_sd"][:, 0, 2].mean() == pytest.approx(100, rel=0.07)


def test_many_columns_are_refused_with_the_structures_that_work():
    data = cases.table(62, list(range(2000)))
    data[1] = data[0]
    for covariance in ["VVV", "EEE", "VE", bm.ModifiedCholesky()]:
        with pytest.raises(ValueError, match=r"2,000 columns.*62.*VVI.*FactorAnalytic"):
            cases.bind(bm.Gaussian(data.columns, covariance), data)
    for covariance in ["VVI", bm.FactorAnalytic(2)]:
        bound = cases.bind(bm.Gaussian(data.columns, covariance), data)
        sd = cases.posterior(bound, np.zeros(62, int), 10, tune=20)["sd"].mean(axis=0)[0]
        assert np.median(sd / data.std()) == pytest.approx(1, abs=0.15)


def test_too_large_a_posterior_is_refused():
    data = cases.table(300, list(range(200)))
    with pytest.raises(ValueError, match=r"120,000 numbers in every draw.*FactorAnalytic"):
        cases.bind(bm.Gaussian(data.columns), data)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda data: 7.0, "'c' is constant"),
        (lambda data: data.a, "'c' is a linear function of 'a':"),
        (lambda data: data.a - 3 * data.b + 1e9, "'c' is a linear function of 'a', 'b'"),
        (lambda data: data.c.mask(data.index == 3, np.inf), "'c' is infinite in row 3"),
        (lambda data: data.c.mask(data.index == 3, 1e37), "'c' is over .* in row 3"),
        (lambda data: "tall", "'c' should hold numbers"),
    ],
)
def test_bad_columns_are_named(column, message):
    with pytest.raises(ValueError, match=message):
        cases.bind(cases.family("VVV"), cases.table().assign(c=column))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.Gaussian("a", "full"), "mclust's patterns"),
        (lambda: bm.Gaussian(["a", "b"], bm.FactorAnalytic(2)), "2 factors need more columns"),
        (lambda: bm.FactorAnalytic(1.5), "whole number"),
        (lambda: bm.FactorAnalytic(1, noise="VVV"), "`noise=` must be one of"),
        (lambda: bm.ModifiedCholesky(innovations="VE"), "`innovations=` must be one of"),
        (lambda: bm.StudentT("a", dof="each"), "`dof=` must be one of"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_coarse_and_nullable_columns_are_read_and_left_alone():
    data = cases.table(missing=0.2).round().astype({"a": "Int64", "b": "double[pyarrow]"})
    data["c"] = np.where(np.arange(40) < 2, 5, 0)
    before = data.copy()
    fit(data, labels=np.arange(40) % 2)
    pd.testing.assert_frame_equal(data, before)
