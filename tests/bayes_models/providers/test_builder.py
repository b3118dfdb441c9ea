import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.priors import Gamma, HalfCauchy, HalfNormal, Normal, Uniform
from bayes_models.providers import builder
from inference.sampling.contract import find_specification

TABLE = pd.DataFrame(
    {
        "site": ["030001", "030001", "030002", "030002", "030003", "030003"],
        "died": [0, 1, 0, 0, 1, 1],
        "cases": [4, 5, 6, 7, 8, 9],
        "age": [61.0, 70, 55, 80, 77, 66],
        "sex": list("FMMFFF"),
    },
    index=range(10, 16),
)


def changed(column, value, row=12):
    table = TABLE.astype({column: object})
    table.loc[row, column] = value
    return table.infer_objects()


def read(formula="died ~ age + sex", table=TABLE, **options):
    return find_specification(bm.provider_model(formula, table, **{"provider": "site"} | options))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": changed("died", 7), "trials": "cases"}, "more events.*row 12"),
        ({"table": changed("died", -1), "trials": "cases"}, "negative in row 12"),
        ({"table": changed("cases", 6.5), "trials": "cases"}, "whole number in row 12"),
        ({"table": changed("cases", 0), "exposure": "cases"}, "not positive in row 12"),
        ({"trials": "cases", "expected": "age"}, "not fewer than the cases"),
        ({"table": changed("site", None)}, r"1 in 'site' \(row 12\)"),
        ({"table": changed("site", "  ")}, r"1 in 'site' \(row 12\)"),
        ({"table": changed("site", "030002 ")}, r"row 12.*letter case or spaces"),
        ({"table": changed("sex", "m")}, r"row 12.*letter case or spaces"),
        ({"table": TABLE.assign(site="A")}, "only one provider.*rows 10, 11"),
        ({"table": changed("died", 9)}, "not 0 or 1 in row 12"),
        ({"table": changed("died", 0.5)}, "not 0 or 1 in row 12"),
        ({"table": changed("age", np.inf)}, "'age' is infinite in row 12"),
        ({"table": changed("age", "?")}, r"'age'.*'\?' in row 12"),
        ({"table": pd.concat([TABLE] * 2).assign(age=[*map(str, range(12))])}, r"C\(age\)"),
        ({"table": TABLE.assign(died=list("ADADDA"))}, "`event=`"),
        ({"table": TABLE.assign(died=list("ADADDU")), "event": "D"}, "two values"),
        ({"table": TABLE.assign(age=3)}, "'age' is constant"),
        ({"table": TABLE.assign(age=pd.Timestamp("2020-01-01"))}, "make them numbers"),
        ({"table": TABLE.iloc[:0]}, "no rows"),
        ({"table": pd.concat([TABLE, TABLE["age"]], axis=1)}, "more than one column named 'age'"),
        ({"formula": "died ~ age + sex + I(2 * age + 1)"}, "is determined by 'age', so"),
        ({"formula": "died ~ Age"}, "Did you mean 'age'"),
        ({"formula": "died ~ age + site"}, "already has its own effect"),
        ({"formula": "died ~ 0 + age"}, "always has an intercept"),
        ({"formula": "died ~ (1 | site)"}, "Cannot read the formula"),
        ({"formula": "died ~ log(age - 55)"}, "not finite in row 12"),
        ({"formula": "age ~ I(age / 2)", "family": "gaussian"}, "cannot also be a predictor"),
        (
            {"formula": "age ~ z", "table": TABLE.assign(z=TABLE["age"] / 2), "family": "gaussian"},
            "exactly",
        ),
        ({"trials": "cases", "family": "poisson"}, "makes the outcome binomial"),
        ({"effects": "dp"}, "'dirichlet', 'normal'"),
        ({"priors": bm.ProviderPriors(coef={"sex": Normal(0, 1)})}, r"sex\[T.M\]"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        read(**arguments)


@pytest.mark.parametrize(
    ("died", "event"),
    [
        (TABLE["died"] == 1, None),
        (TABLE["died"].astype("Int8"), None),
        (TABLE["died"].astype("category"), None),
        (["no", "Yes", " NO", "n", "YES", "y"], None),
        (TABLE["died"].map({0: "alive", 1: "Dead"}), "dead"),
        (TABLE["died"] + 1.0, 2),
    ],
)
def test_spellings_of_a_binary_outcome(died, event):
    assert read(table=TABLE.assign(died=died), event=event).data.outcome.tolist() == [
        0,
        1,
        0,
        0,
        1,
        1,
    ]


def test_column_types_do_not_matter():
    plain = read().data
    for table in (TABLE.convert_dtypes(), TABLE.convert_dtypes(dtype_backend="pyarrow")):
        data = read(table=table).data
        assert data.providers == ("030001", "030002", "030003")
        np.testing.assert_array_equal(data.covariates, plain.covariates)


def test_the_callers_table_is_neither_changed_nor_kept():
    table = TABLE.astype({"died": float})
    data = read(table=table).data
    pd.testing.assert_frame_equal(table, TABLE.astype({"died": float}))
    table.loc[10, "died"] = 1.0
    assert data.outcome[0] == 0


def test_dropped_rows_are_counted():
    table = TABLE.assign(age=[61, 70, np.nan, np.nan, 77, 66], site=[*TABLE["site"][:5], None])
    data = read("died ~ age", table, missing="drop").data
    assert data.dropped_rows.to_dict() == {"": 1, "030002": 2}
    assert data.dropped_providers == ("030002",)


def test_a_dot_leaves_out_columns_with_a_role():
    table = TABLE.rename(columns={"age": "age.at entry"})
    assert read("died ~ .", table, trials="cases").data.terms == ("age.at entry", "sex[T.M]")


def test_size_limits():
    ids = np.arange(builder.MAX_PROVIDERS + 1)
    table = pd.DataFrame({"site": ids, "died": ids % 2, "ward": ids % 3})
    with pytest.raises(ValueError, match="20,001 providers; the limit"):
        read("died ~ 1", table)
    with pytest.raises(ValueError, match=r"20,000 from 'C\(site\)'"):
        read("died ~ C(site)", table, provider="ward")


@pytest.mark.parametrize(
    ("prior", "finite"),
    [
        (None, True),
        (Uniform(0, 10), True),
        (3, True),
        (HalfNormal(0.5), True),
        (HalfNormal(1), False),
        (HalfCauchy(0.1), False),
        (Gamma(1, 5), False),
    ],
)
def test_linex_needs_a_light_tail(prior, finite):
    specification = read(priors=bm.ProviderPriors(base_sd=prior))
    if finite:
        assert specification.require_finite_linex(-1) is None
    else:
        with pytest.raises(ValueError, match="LINEX"):
            specification.require_finite_linex(-1)


@pytest.mark.parametrize(
    "make", [lambda: Normal(0, 0), lambda: Uniform(2, 1), lambda: Gamma(np.nan, 1)]
)
def test_impossible_priors(make):
    with pytest.raises(ValueError, match="needs"):
        make()
