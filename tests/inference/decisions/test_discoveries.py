from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from inference import discoveries


@pytest.mark.parametrize("seed", range(5))
def test_no_larger_list_meets_the_bound(seed):
    probabilities = np.random.default_rng(seed).beta(4, 0.7, 9)
    sizes = [
        size
        for size in range(1, 10)
        for subset in combinations(probabilities, size)
        if 1 - np.mean(subset) <= 0.06
    ]
    result = discoveries(probabilities, 0.06)
    assert result.selected.sum() == max(sizes)
    assert result.false_discovery_rate == pytest.approx(1 - probabilities[result.units].mean())


def test_ties_enter_together():
    probabilities = pd.Series({"a": 0.9, "b": 1.0, "c": 0.9})
    assert discoveries(probabilities, 0.05).units.tolist() == ["b"]
    assert discoveries(probabilities, 0.07).units.tolist() == ["a", "b", "c"]


def test_a_list_exactly_at_the_bound_is_kept():
    assert discoveries([0.95, 0.95]).selected.all()


def test_impossible_candidates_do_not_pad_the_list():
    assert discoveries([1.0] * 99 + [0.0]).selected.sum() == 99


@pytest.mark.parametrize("probabilities", [[], [0.3]])
def test_an_empty_list_has_no_false_discoveries(probabilities):
    result = discoveries(probabilities)
    assert (len(result.units), result.false_discovery_rate) == (0, 0)


@pytest.mark.parametrize("arguments", [([0.5, np.nan],), ([95.0],), ([[0.5]],), ([0.5], 5)])
def test_bad_input_is_refused(arguments):
    with pytest.raises(ValueError, match=r"robabilit|rate"):
        discoveries(*arguments)
