import numpy as np
import pandas as pd
import pytest
from scipy import stats

import inference


def test_rubins_rules_by_hand():
    """Within 0.09, between 0.04, so the total is 0.09 + 0.04 · 4/3."""
    total, share = 0.09 + 0.16 / 3, 0.16 / 3 / (0.09 + 0.16 / 3)
    row = inference.pool([1.0, 1.2, 1.4], [0.3] * 3).iloc[0]
    assert row["df"] == pytest.approx(2 / share**2)
    assert row["upper"] == pytest.approx(1.2 + stats.t.ppf(0.975, row["df"]) * np.sqrt(total))
    small = inference.pool([1.0, 1.2, 1.4], [0.3] * 3, complete_df=10).iloc[0]
    assert 1 / small["df"] == pytest.approx(1 / row["df"] + 13 / (11 * 10 * (1 - share)))


def test_equal_estimates_give_the_complete_analysis_by_name():
    errors = [pd.Series({"b": 2.0, "a": 1.0})] * 3
    pooled = inference.pool([pd.Series({"a": 1.0, "b": 1.0})] * 3, errors)
    assert pooled["p_value"].tolist() == pytest.approx(2 * stats.norm.sf([1, 0.5]))
    assert (pooled["missing_information"] == 0).all()


@pytest.mark.parametrize(
    ("estimates", "errors", "message"),
    [
        ([1], [1], "two"),
        ([1, 2], [1], "shape"),
        ([1, np.nan], [1, 1], "finite"),
        ([1, 2], [1, -1], "negative"),
    ],
)
def test_bad_input(estimates, errors, message):
    with pytest.raises(ValueError, match=message):
        inference.pool(estimates, errors)
