import numpy as np
import pytest
from scipy import integrate, special, stats

from bayes_models.numerics.truncated_normal import (
    log_normal_cdf,
    log_normal_mass,
    normal_above,
    normal_between,
)

INTERVALS = [
    (-np.inf, np.inf),
    (-np.inf, -3),
    (-1, 1.3),
    (-0.1, 1.5),
    (-4, 0.2),
    (0.2, 1.6),
    (0.6, 1.7),
    (2, 2.2),
    (-41, -40),
    (300, 300.001),
    (1, 1 + 1e-9),
]


@pytest.mark.parametrize("lower", [-np.inf, -2, -0.1, 0, 0.4, 0.5, 3, 40, 1e4])
def test_one_sided_draws_follow_the_truncated_normal(lower):
    rng = np.random.default_rng(1)
    draws = [normal_above(rng, lower) for _ in range(5000)]
    assert stats.kstest(draws, stats.truncnorm(lower, np.inf).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_two_sided_draws_follow_the_truncated_normal(lower, upper):
    rng = np.random.default_rng(2)
    draws = [normal_between(rng, lower, upper) for _ in range(5000)]
    assert lower <= min(draws) <= max(draws) <= upper
    assert stats.kstest(draws, stats.truncnorm(lower, upper).cdf).pvalue > 1e-4


def test_degenerate_bounds_return_at_once():
    rng = np.random.default_rng(3)
    assert normal_above(rng, 1e200) == 1e200
    assert normal_between(rng, 2.0, 2.0) == 2.0
    undefined = [
        normal_above(rng, np.nan),
        normal_between(rng, np.nan, 1.0),
        normal_between(rng, 2.0, 1.0),
    ]
    assert np.isnan(undefined).all()


def test_log_cdf_keeps_its_digits_in_both_tails():
    points = [-np.inf, -1e8, *np.linspace(-60, 30, 901), np.inf]
    found = [log_normal_cdf(float(x)) for x in points]
    np.testing.assert_allclose(found, special.log_ndtr(points), rtol=1e-12)


@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_log_mass_matches_quadrature(lower, upper):
    peak = np.clip(0, lower, upper)
    mass = integrate.quad(lambda x: np.exp(-(x - peak) * (x + peak) / 2), lower, upper)[0]
    expected = np.log(mass) + stats.norm.logpdf(peak)
    assert log_normal_mass(lower, upper) == pytest.approx(expected, abs=1e-9)
