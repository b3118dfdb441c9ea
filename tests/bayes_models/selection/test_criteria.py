"""Bayes factors from sizes and residual ratios, and between two formulas."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm
from bayes_models.numerics.logarithm import vector_log
from bayes_models.selection.linear.criteria import resolve_criterion
from bayes_models.selection.linear.scores import new_scores, score
from tests.bayes_models.selection.cases import (
    MIXTURES,
    PRIORS,
    by_quadrature,
    log_fixed_g,
    mixed,
    numeric,
)

SHAPES = [(4, 1), (4, 2), (13, 3), (14, 12), (500, 20), (500, 498), (10_000, 5), (10**6, 300)]
RATIOS = [1.0, 0.999, 0.9, 0.4, 1e-3, 1e-12]


@pytest.mark.parametrize("prior", MIXTURES)
def test_integrals_and_their_polynomials_match_a_fine_grid(prior):
    for (n, size), ratio in itertools.product(SHAPES, RATIOS):
        criterion = resolve_criterion(prior, n, size)
        expected = pytest.approx(by_quadrature(prior, n, size, ratio)[0], abs=1e-8, rel=1e-11)
        assert criterion.log_bayes_factor(size, ratio) == expected
        assert score(new_scores(criterion, size), size, ratio) == expected


@pytest.mark.parametrize("a", [2.001, 2.5, 4, 50])
def test_hyper_g_with_any_tail(a):
    criterion = resolve_criterion("hyper-g", 60, 3, a=a)
    expected = by_quadrature("hyper-g", 60, 2, 0.7, a=a)[0]
    assert criterion.log_bayes_factor(2, 0.7) == pytest.approx(expected, abs=1e-8)
    assert score(new_scores(criterion, 3), 0, 1.0) == pytest.approx(0, abs=1e-10)


def test_the_vectorised_logarithm():
    values = np.append(np.geomspace(1e-300, 1e300, 501), np.linspace(0.5, 2, 501))
    np.testing.assert_allclose([vector_log(x) for x in values], np.log(values), rtol=1e-15)


@pytest.mark.parametrize(
    ("prior", "drops_wrong_models", "drops_complex_models"),
    [
        ("benchmark", False, False),
        ("schwarz", True, False),
        ("fractional", True, False),
        ("zellner-siow", True, True),
        ("incoherent-fractional", True, True),
        ("intrinsic", True, True),
    ],
)
def test_la_roccas_definitions_1_and_2(prior, drops_wrong_models, drops_complex_models):
    """As the fit becomes perfect, each log factor either diverges or stops changing."""
    ratios = np.array([1e-20, 1e-40, 1e-80])
    criterion = resolve_criterion(prior, 13, 4)
    for small, large in itertools.combinations(range(1, 5), 2):
        simple, complex_ = (criterion.log_bayes_factor(size, ratios) for size in (small, large))
        for gain, diverges in [
            (complex_, drops_wrong_models),
            (simple - complex_, drops_complex_models),
        ]:
            assert (np.diff(gain) > 20).all() if diverges else np.ptp(gain) < 1e-9


def test_models_of_deficient_rank_or_with_no_residual_are_ruled_out():
    factors = resolve_criterion("zellner-siow", 5, 6).log_bayes_factor([4, 2, 0], [0.1, np.nan, 1])
    assert factors.tolist() == [-np.inf, -np.inf, 0]


def test_nested_formulas_follow_the_papers_equations():
    table = numeric(30, 4)
    x = np.column_stack([np.ones(30), table.drop(columns="y")])
    ratio = np.linalg.lstsq(x, table["y"])[1][0] / np.linalg.lstsq(x[:, :2], table["y"])[1][0]

    def given(g):
        return math.exp(log_fixed_g(g, 30, 4, ratio, base=1))

    def equation_6(angle):
        s = 6 * math.sin(angle) ** 2
        return 2 / math.pi * s**1.5 * (30 + s) ** 12.5 / (30 * ratio + s) ** 14

    cauchy = stats.invgamma(0.5, scale=15)
    fractional = math.gamma(2) * math.gamma(12.5) / math.gamma(0.5) / math.gamma(14) / ratio**12
    expected = {
        "g": given(30),
        "benchmark": given(30),
        "schwarz": 30**-1.5 * ratio**-15,
        "fractional": fractional,
        "incoherent-fractional": fractional,
        "zellner-siow": integrate.quad(lambda g: given(g) * cauchy.pdf(g), 0, np.inf)[0],
        "hyper-g": integrate.quad(lambda g: given(g) / 2 / (1 + g) ** 1.5, 0, np.inf)[0],
        "intrinsic": integrate.quad(equation_6, 0, math.pi / 2)[0],
    }
    for prior in PRIORS:
        factor = bm.bayes_factor("y ~ .", "y ~ x0", table, prior=prior)
        assert factor.value == pytest.approx(expected[prior], rel=1e-6)
    assert bm.bayes_factor("y ~ x0", "y ~ .", table, prior=prior).log == -factor.log
    assert bm.bayes_factor("y ~ .", "y ~ x0", table, prior="g", g=7).value == pytest.approx(
        given(7)
    )


def test_nesting_is_by_span_and_the_null_model_agrees_with_the_model_space():
    table = mixed()
    space = bm.model_space(bm.selection_model("y ~ f + x0", table))
    in_space = dict(zip(space.top["terms"], space.top["log_bayes_factor"], strict=True))
    assert bm.bayes_factor("y ~ f + x0", "y ~ 1", table).log == pytest.approx(in_space["f", "x0"])
    merged = bm.bayes_factor("y ~ f", "y ~ is_c", table.assign(is_c=table["f"] == "c"))
    assert merged.log < 0
    assert "'y ~ f' against 'y ~ is_c'" in repr(merged)


def test_a_row_missing_from_one_formula_leaves_both():
    table = numeric(30, 3)
    holed = table.assign(x1=table["x1"].mask(table.index < 4))
    dropped = bm.bayes_factor("y ~ x0 + x1", "y ~ x0", holed, missing="drop")
    assert dropped == bm.bayes_factor("y ~ x0 + x1", "y ~ x0", table[4:])


@pytest.mark.parametrize(
    ("formula", "against", "message"),
    [
        ("y ~ x0", "y ~ x1", "is nested"),
        ("y ~ x0", "x1 ~ x0", "different outcomes"),
        ("y ~ x0 + x1 + total", "y ~ x0", "'total' is collinear"),
        ("total ~ x0 + x1 + x2", "total ~ x0 + x1", "perfectly"),
        ("y ~ x0 * x1 * x2", "y ~ 1", "no residual"),
    ],
)
def test_formulas_that_cannot_be_compared(formula, against, message):
    with pytest.raises(ValueError, match=message):
        bm.bayes_factor(formula, against, numeric(8, 3).eval("total = x0 + x1"))
