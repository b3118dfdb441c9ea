import pytest

from bayes_models.files.formula import formula_columns


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("`No. of deaths` ~ 1", (["No. of deaths"], [], False)),
        ("y ~ np.log(`a b`) + C(t, contr.treatment(2))", (["y", "a b", "t"], ["t"], False)),
        ("y ~ bs(age, df=3) + center(`body mass`)", (["y", "age", "body mass"], [], False)),
        ("I(cases - deaths) ~ .", (["cases", "deaths"], [], True)),
        ("y ~ `1`", (["y", "1"], [], False)),
        ("`1` ~ C(`2`)", (["1", "2"], ["2"], False)),
        (
            "y ~ log(yrs.service) + C(job.type)",
            (["y", "yrs.service", "job.type"], ["job.type"], False),
        ),
    ],
)
def test_columns(formula, expected):
    names, categories, every_column, _ = formula_columns(formula)
    assert (list(names), list(categories), every_column) == expected


def test_only_a_column_that_no_term_reads_is_subtracted():
    assert formula_columns("y ~ (. - id)**2 - a:b - c + log(c)").subtracted == ("id",)


@pytest.mark.parametrize(
    "formula", ["died", "~ age", " ~ 1", "No deaths ~ 1", "y ~ C(", "y ~ a | b"]
)
def test_a_bad_formula_is_a_plain_error(formula):
    with pytest.raises(ValueError, match="--formula"):
        formula_columns(formula)
