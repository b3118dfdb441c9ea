import pandas as pd
import pytest

from bayes_models.files.totals import refuse_totals


def check(last, deaths, cases):
    table = pd.DataFrame(
        {"id": ["A", "B", "C", last], "deaths": [1, 2, 3, deaths], "cases": [10, 20, 30, cases]},
        index=pd.Index([2, 3, 4, 5], name="line"),
    )
    return refuse_totals(table, "id", ["deaths", "cases"])


@pytest.mark.parametrize("name", ["Total", "GRAND TOTAL", "All hospitals", "North total", "Total:"])
def test_a_provider_named_as_a_total(name):
    with pytest.raises(ValueError, match=f"on line 5 is named as a total.*'id!={name}'"):
        check(name, 1, 5)


def test_a_provider_that_sums_the_others():
    with pytest.raises(ValueError, match=r"'0000' on line 5 has the sum.*--where 'id!=0000'"):
        check("0000", 6, 60)


@pytest.mark.parametrize("last", [("Total Care Clinic", 1, 5), ("D", 6, 61), ("Sumter", 5, 60)])
def test_ordinary_providers_pass(last):
    assert check(*last) is None
