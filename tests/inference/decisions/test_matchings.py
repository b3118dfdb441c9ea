from itertools import product

import numpy as np
import pandas as pd
import pytest

import inference
from inference.decisions import assignment
from inference.decisions.matching_search import f_measure

LEFT, RIGHT = np.divmod(np.arange(12), 4)
SUBSETS = np.array(list(product([False, True], repeat=12)))


def feasible(constraint):
    sides = {"1:1": [LEFT, RIGHT], "1:N": [RIGHT], "N:1": [LEFT]}[constraint]
    uses = SUBSETS @ np.hstack([side[:, None] == np.arange(4) for side in sides]).astype(int)
    return SUBSETS[uses.max(axis=1) <= 1]


def posterior(rng, constraint):
    matchings = feasible(constraint)
    weights = np.exp(matchings @ rng.normal(0, 2, 12))
    draws = rng.choice(matchings, 200, p=weights / weights.sum())
    return pd.DataFrame({"left": LEFT, "right": RIGHT, "probability": draws.mean(axis=0)}), draws


@pytest.mark.parametrize("constraint", ["1:1", "1:N", "N:1"])
@pytest.mark.parametrize("review", [None, 0.6])
def test_linear_losses_reach_the_enumerated_optimum(constraint, review):
    rng, options = np.random.default_rng(0), feasible(constraint)
    for _ in range(20):
        pairs, missed = posterior(rng, constraint)[0], rng.uniform(0.5, 12)
        p = pairs["probability"].to_numpy()
        least = np.where(options, 1 - p, np.minimum(missed * p, review or np.inf)).sum(axis=1).min()
        found = inference.best_matching(pairs, constraint, missed_link=missed, review=review)
        decision = found.pairs["decision"].to_numpy()
        costs = np.select(
            [decision == "link", decision == "review"], [1 - p, review or 0], missed * p
        )
        assert costs.sum() == pytest.approx(least) == found.expected_loss
        assert (options == (decision == "link")).all(axis=1).any()


def test_settling_clear_pairs_keeps_the_optimum_of_a_long_chain():
    rng, left = np.random.default_rng(2), np.repeat(np.arange(400), 3)
    slots = assignment.Slots(left, left + np.tile([0, 1, 2], 400))
    gains = rng.dirichlet([0.3] * 4, 400)[:, :3].ravel().round(2)
    assert len(assignment._settle_clear_pairs(slots, gains)[1]) < len(gains) / 2
    chosen, whole = assignment.assign(slots, gains), assignment._solve(*slots, gains)
    assert gains[chosen].sum() == pytest.approx(gains[whole].sum())
    assert all(np.bincount(side[chosen]).max() == 1 for side in slots)


def test_large_components_are_solved_as_small_ones_are(monkeypatch):
    rng = np.random.default_rng(1)
    slots = assignment.Slots(*np.divmod(rng.choice(300**2, 1500, replace=False), 300))
    gains = rng.normal(0.5, 1, 1500).round(1)
    dense = assignment.assign(slots, gains)
    monkeypatch.setattr(assignment, "_MOST_DENSE_CELLS", 0)
    sparse = assignment.assign(slots, gains)
    assert gains[sparse].sum() == pytest.approx(gains[dense].sum())
    assert all(np.bincount(side[sparse]).max() == 1 for side in slots)


@pytest.mark.parametrize("constraint", ["1:1", "N:1"])
def test_the_search_comes_close_to_the_best_expected_f_measure(constraint):
    rng, options, shortfalls = np.random.default_rng(2), feasible(constraint), []
    for _ in range(40):
        pairs, draws = posterior(rng, constraint)
        scores = f_measure(options @ draws.T.astype(int), options.sum(1)[:, None], draws.sum(1))
        found = inference.best_matching(pairs, constraint, objective="f-measure", draws=draws)
        (own,) = scores[(options == (found.pairs["decision"] == "link").to_numpy()).all(axis=1)]
        assert found.expected_f_measure == pytest.approx(own.mean())
        shortfalls.append(scores.mean(axis=1).max() - own.mean())
    assert np.mean(np.array(shortfalls) < 1e-12) >= 0.9
    assert max(shortfalls) < 0.01


def test_the_search_follows_the_draws_where_they_overturn_the_ranking():
    # The likeliest pair is true only when much else is, so it adds least to recall.
    draws = np.array([[1, 0, 1, 1]] * 3 + [[1, 0, 0, 1]] + [[0, 1, 0, 0]] * 3, bool)
    pairs = pd.DataFrame({"left": [0, 0, 1, 2], "right": range(4), "probability": draws.mean(0)})
    found = inference.best_matching(pairs, objective=lambda c, _, a: c / a, draws=draws)
    assert found.table["right"].tolist() == [1, 2, 3]


def test_expected_precision_and_recall():
    pairs = pd.DataFrame({"left": [*"abc"], "right": [*"xyz"], "probability": [1, 0.75, 0.25]})
    found = inference.best_matching(pairs, draws=[[1, 1, 0]] * 3 + [[1, 0, 1]])
    assert (found.expected_precision, found.expected_recall) == (0.875, 0.875)
    assert inference.best_matching(pairs[:0], objective="f-measure").table.empty


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"right": "x"}, {}, r"\('a', 'x'\) is listed twice"),
        ({"right": ["x", None]}, {}, "lacks a label"),
        ({"probability": [0.5, np.nan]}, {}, "no probability"),
        ({}, {"review": -1}, "`review` must be a positive cost"),
        ({}, {"objective": "f1"}, 'must be "f-measure"'),
        ({}, {"objective": "f-measure", "review": 0.1}, "not both"),
        ({}, {"objective": lambda correct, declared, _: correct / declared}, "finite score"),
        ({}, {"draws": [[True]]}, r"shaped \(draws, 2\)"),
    ],
)
def test_bad_input_is_named(columns, options, message):
    pairs = pd.DataFrame({"left": "a", "right": ["x", "y"], "probability": 0.4}).assign(**columns)
    with pytest.raises(ValueError, match=message):
        inference.best_matching(pairs, **options)
