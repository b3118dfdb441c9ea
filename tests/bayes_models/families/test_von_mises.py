"""Angles: the constant and margins against quadrature, and the kernels against the declaration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayes_models as bm
from bayes_models.families import linked
from bayes_models.families.allocation import members_of
from bayes_models.families.circular import sine_model
from bayes_models.families.joint import JointFamily
from inference.compiled import kernel
from tests.family_proofs import assert_kernel_matches_declaration, kernel_log_density, prove_family
from tests.monte_carlo import assert_mean

# (κ₁, κ₂, λ): flat, the paper's bimodal state, sharp, sharp and bimodal, lopsided, four modes
SHAPES = [
    (1e-3, 0.2, 0.1),
    (10.75, 9.42, 12.45),
    (9e5, 4e5, -3e5),
    (2e4, 3e4, 9e4),
    (0.5, 8e5, 900.0),
    (0.01, 0.01, -700.0),
]


def bound(table, degrees=False):
    table = pd.DataFrame(table)
    return bm.VonMises(list(table), degrees=degrees).bind(table, np.ones(len(table)), 3)


def variables(shape, direction=(1.0, 4.0)):
    return {
        "direction": np.array([direction]),
        "angle_concentration": np.array([shape[:2]]),
        "angle_dependence": np.array(shape[2:]),
    }


def at(family, values):
    states = JointFamily((family,)).link(1)
    states.write(*(array[0] for array in family.pack({k: v[None] for k, v in values.items()})))
    return states


def log_density(rows, shape):
    family = bound(np.vstack([rows, [[0.1, 0.2], [0.3, 0.4]]]))
    return kernel_log_density(at(family, variables(shape)), len(rows))[:, 0]


def simulated(shape, rows, rng):
    blank = JointFamily((bound([[0.1, 0.2], [0.3, 0.4]]),)).with_values(np.full((rows, 2), np.nan))
    return blank.fill(variables(shape), np.zeros(rows, int), rng)


@kernel()
def run_updates(table, rng, members, out):
    for draw in range(len(out)):
        linked.update(table, rng, members)
        linked.read_slot(table, 0, out[draw])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_density_of_a_lone_angle_integrates_to_one(shape):
    grid = np.arange(40_000) * 2 * np.pi / 40_000
    for angle in range(2):
        rows = np.full((len(grid), 2), np.nan)
        rows[:, angle] = grid
        assert np.exp(log_density(rows, shape)).mean() * 2 * np.pi == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_the_density_is_the_papers_and_a_lone_angle_has_its_margin(shape):
    def numerator(a, b):
        a, b = a - 1.0, b - 4.0
        return np.exp(
            shape[0] * np.cos(a) + shape[1] * np.cos(b) + shape[2] * np.sin(a) * np.sin(b)
        )

    constant = integrate.dblquad(numerator, 0, 2 * np.pi, 0, 2 * np.pi)[0]
    expected = [
        numerator(0.3, 5.0),
        integrate.quad(lambda b: numerator(0.3, b), 0, 2 * np.pi)[0],
        integrate.quad(lambda a: numerator(a, 5.0), 0, 2 * np.pi)[0],
        constant,
    ]
    found = log_density([[0.3, 5.0], [0.3, np.nan], [np.nan, 5.0], [np.nan, np.nan]], shape)
    np.testing.assert_allclose(found, np.log(expected) - np.log(constant), atol=1e-8)


def test_one_angle_is_scipys_von_mises_per_degree():
    degrees = np.array([0.0, 360.0, 17.0, -120.0])
    family = bound({"a": degrees}, degrees=True)
    for kappa in (1e-4, 3.0, 5e5):
        states = at(family, variables((kappa,), (10.0,)))
        found = kernel_log_density(states, 4)[:, 0] + family.constants
        expected = stats.vonmises.logpdf(np.radians(degrees), kappa, np.radians(10))
        np.testing.assert_allclose(found, expected + np.log(np.pi / 180), 1e-10, 1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_simulated_angles_follow_their_margins(shape):
    draws = simulated(shape, 5000, np.random.default_rng(0))
    grid = (np.arange(200_000) + 0.5) * 2 * np.pi / 200_000
    for angle, direction in enumerate((1.0, 4.0)):
        reach = np.hypot(shape[1 - angle], shape[2] * np.sin(grid - direction))
        logs = shape[angle] * np.cos(grid - direction) + reach + np.log(special.i0e(reach))
        levels = np.interp(draws[:, angle], grid, special.softmax(logs).cumsum())
        assert stats.kstest(levels, "uniform").pvalue > 1e-4


@pytest.mark.calibration
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_kernels_sample_the_declared_family(columns, calibration_scale):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(10.0 * rng.integers(37, size=(300, 2)), columns=["a", "b"])
    blank = rng.random(table.shape) < 0.2
    blank[:6] = [[0, 0], [0, 0], [0, 1], [1, 0], [1, 1], [0, 0]]
    prove_family(bound(table.mask(blank)[columns], degrees=True), calibration_scale)


def test_the_declaration_holds_at_high_concentration():
    angles = simulated((3e4, 5e4, 3e4), 300, np.random.default_rng(0))
    angles[::7, 0] = angles[::5, 1] = np.nan
    assert_kernel_matches_declaration(bound(angles))


@pytest.mark.calibration
def test_moves_for_many_rows_agree_with_importance_sampling(calibration_scale):
    """Beyond 20 complete rows the moves follow other axes, which the small proofs never reach."""
    rng = np.random.default_rng(0)
    angles = simulated((4.0, 3.0, 3.0), 60, rng)
    angles[:20, 0] = angles[20:25, 1] = np.nan
    family, draws = bound(angles), np.empty((6000 * calibration_scale, 5))
    states = at(family, variables((4.0, 3.0, 3.0)))
    run_updates(states.table, rng, members_of(np.zeros(60, np.int64), 1), draws)

    found = family.unpack(draws[:, np.newaxis], np.zeros(0))
    names = "direction", "angle_concentration_standard", "angle_dependence_standard"
    free = np.hstack([found[name].reshape(len(draws), -1) for name in names])
    wide = stats.multivariate_t(free.mean(axis=0), 1.5 * np.cov(free.T), df=5, seed=1)
    points = wide.rvs(20_000 * calibration_scale)
    points = points[(np.abs(points[:, 2:4] - 0.5) < 0.5).all(axis=1)]
    points = points[(np.abs(points[:, :2] - free[:, :2].mean(axis=0)) < np.pi).all(axis=1)]
    kappa = (1 + 1e6) ** points[:, 2:4] - 1
    link = np.sqrt((1 + kappa).prod(axis=1)) * np.sinh(points[:, 4])
    many = JointFamily((family,)).link(len(points))
    many.write(np.column_stack([points[:, :2], kappa, link / np.hypot(1, link / 2e6)]), np.zeros(0))
    logs = kernel_log_density(many, 60).sum(axis=0) - wide.logpdf(points)
    weights = special.softmax(logs + np.log1p(-points[:, 2:4]).sum(axis=1) - points[:, 4] ** 2 / 2)
    for power in (1, 2):
        ours, theirs = ((each - free.mean(axis=0)) ** power for each in (free, points))
        mean = weights @ theirs
        assert_mean(ours[np.newaxis], mean, np.sqrt(weights**2 @ (theirs - mean) ** 2))


def test_draws_that_straddle_north_have_a_plain_mean_near_north():
    family = bound({"a": [350.0, 10.0]}, degrees=True)
    components = np.zeros((4, 1, 5))
    components[:, 0, 0] = np.radians([358.0, 359.0, 3.0, 4.0])
    assert family.unpack(components, np.zeros(0))["direction"].mean() == pytest.approx(1.0)


def test_zero_is_360_and_features_ignore_rotation():
    angles = np.array([0.0, 40.0, 200.0, 310.0, 310.0])
    same, turned = (bound({"a": a}, True) for a in (np.r_[360, angles[1:]], (angles + 77) % 360))
    np.testing.assert_array_equal(same.values[:, 0], angles)
    np.testing.assert_allclose(turned.features(), same.features(), atol=1e-12)
    np.testing.assert_allclose(turned.ceilings, same.ceilings, 1e-7)


@pytest.mark.parametrize("odd", [[0.02], [6.28] * 100, [np.float32(2 * np.pi)] * 100, [2.0, 2.01]])
def test_values_off_the_compass_points_do_not_lift_the_ceiling(odd):
    step = 2 * np.pi / 16
    points = np.round(np.random.default_rng(0).vonmises(0, 8, 300) / step) % 16 * step
    assert bound({"a": np.r_[points, odd]}).ceilings[0] == pytest.approx(2 * np.pi / step**2, 0.02)


def test_the_widest_prior_needs_no_more_nodes_than_there_are():
    assert 4.2 * np.hypot(1e6, 2e6) ** 0.5 + 7 <= sine_model.MOST_NODES


@pytest.mark.parametrize(
    ("values", "degrees", "message"),
    [
        ([1.0, 270.0], False, r"'a' cannot be radians.* row 1\. For degrees"),
        ([10.0, 999.0], True, r"'a' is beyond 360 degrees in row 1"),
        ([0.0, 360.0], True, "constant"),
        (["N", "NE"], True, "should hold numbers"),
    ],
)
def test_bad_angles_are_refused(values, degrees, message):
    with pytest.raises(ValueError, match=message):
        bound({"a": values}, degrees)


def test_three_angles_are_refused():
    with pytest.raises(ValueError, match="one or two columns"):
        bm.VonMises(["a", "b", "c"])
