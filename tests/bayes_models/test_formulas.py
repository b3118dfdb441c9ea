"""Formulas as users of R write them."""

import numpy as np
import pandas as pd
import pytest

from bayes_models.formulas import build_design, parse_formula

NAMES = ["a", "a.b", "Life.Exp.", "scale", "1"]
TABLE = pd.DataFrame(np.random.default_rng(0).integers(1, 99, (9, 5)), columns=NAMES)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("log(a.b)", np.log(TABLE["a.b"])),
        ("I(Life.Exp.**2 * np.pi)", TABLE["Life.Exp."] ** 2 * np.pi),
        ("I(a - a.mean())", TABLE["a"] - TABLE["a"].mean()),
        ("sqrt(`a.b`)", np.sqrt(TABLE["a.b"])),
    ],
)
def test_a_full_stop_inside_a_call_is_part_of_a_name(term, expected):
    _, matrix = build_design(parse_formula(f"scale ~ {term}", TABLE), TABLE, 1)
    np.testing.assert_allclose(matrix[:, 0], expected)


@pytest.mark.parametrize("outcome", NAMES)
def test_the_dot_leaves_out_exactly_the_column_of_a_transformed_outcome(outcome):
    parsed = parse_formula(f"log(`{outcome}`) ~ .", TABLE)
    assert list(parsed.predictor_columns) == [name for name in NAMES if name != outcome]


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("scale ~ C(a) + I(a^2)", r"write \*\*"),
        ("scale ~ as.factor(a)", r"C\(x\)"),
        ("cbind(a, scale - a) ~ 1", "`trials=`"),
        ("scale ~ offset(log(a))", "`offset=`"),
        ("scale ~ a.b + (1 | a)", "`provider=`"),
    ],
)
def test_what_only_r_has_is_refused_with_its_counterpart(formula, advice):
    with pytest.raises(ValueError, match=advice):
        parse_formula(formula, TABLE)


def test_a_misspelt_column_is_not_subtracted_in_silence():
    with pytest.raises(ValueError, match="Did you mean 'scale'"):
        parse_formula("a ~ . - scael", TABLE)
