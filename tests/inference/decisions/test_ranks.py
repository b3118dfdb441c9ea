import numpy as np
import pytest
from scipy.stats import rankdata

from inference import rank_intervals


@pytest.mark.parametrize("ascending", [True, False])
def test_ranks_match_scipy_on_tied_draws(ascending):
    draws = np.random.default_rng(0).normal(np.linspace(0, 4, 300), 1, (1001, 300)).round()
    table = rank_intervals(draws, 0.9, ascending=ascending)
    first, last, middle = (
        rankdata(draws if ascending else -draws, method, axis=1)
        for method in ("min", "max", "average")
    )
    np.testing.assert_allclose(table["rank"], middle.mean(axis=0))
    np.testing.assert_allclose(table.rank_lower, np.quantile(first, 0.05, axis=0))
    np.testing.assert_allclose(table.rank_upper, np.quantile(last, 0.95, axis=0))


def test_units_that_always_tie_could_hold_any_rank():
    table = rank_intervals(np.ones((2, 50, 5)))
    assert table.to_numpy().tolist() == [[3, 1, 5]] * 5
