import numpy as np
import pandas as pd
import pytest

from bayes_models.families.latent.columns import read_columns

WORDS = ["low", "high", "medium", None]
ORDER = ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("cells", "given", "places"),
    [
        (pd.Categorical(WORDS, ORDER, ordered=True), None, [0, 2, 1]),
        (WORDS, ORDER, [0, 2, 1]),
        (pd.array([10, 30, 20, None], "Int64"), None, [0, 2, 1]),
        (["9", "11", "10", " "], None, [0, 2, 1]),
        ([1, 3, 2, np.nan], [3, 2, 1], [2, 0, 1]),
        (pd.Categorical([3, 1, 2, None], [2, 3, 1]), None, [2, 0, 1]),
        (pd.array([True, False, True, None], "boolean"), None, [1, 0, 1]),
        (["Yes", "No", "Yes", None], None, [1, 0, 1]),
    ],
)
def test_levels_keep_their_order(cells, given, places):
    data = pd.DataFrame({"q": cells, "x": [1.0, 2.0, np.nan, 4.0]})
    values = read_columns(data, "x", {"q": given}).encode(data)
    np.testing.assert_array_equal(values, np.column_stack([data["x"], [*places, np.nan]]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (WORDS, "'q' has labels with no order"),
        (pd.Categorical(WORDS), "'q' has labels with no order"),
        (["high", "low"], "'q' has labels with no order"),
        ([2, 2, None], r"'q' is constant \(always 2"),
        (pd.Categorical(["low"], ORDER, ordered=True), r"'q' is constant \(always 'low'"),
        ([None, None], "'q' has no values"),
        ([1, 2, np.inf], "'q' is infinite"),
        (range(60), "'q' has 60 levels"),
    ],
)
def test_refusals_name_the_column(cells, message):
    with pytest.raises(ValueError, match=message):
        read_columns(pd.DataFrame({"q": cells}), [], ["q"])


@pytest.mark.parametrize(
    ("cells", "unused"),
    [([1, 2, 4], "3"), (pd.Categorical(["low", "high"], ORDER, ordered=True), "'medium'")],
)
def test_an_unused_level_is_named_and_left_out(cells, unused):
    data = pd.DataFrame({"q": cells})
    with pytest.warns(UserWarning, match=f"'q' has no row at the level {unused}"):
        columns = read_columns(data, [], "q")
    assert columns.n_levels.tolist() == [len(data)]


def test_an_unused_level_joins_its_neighbour_in_new_rows():
    with pytest.warns(UserWarning, match="no row at the level 1, 3, 5"):
        columns = read_columns(pd.DataFrame({"q": [2, 4]}), [], {"q": range(1, 6)})
    places = columns.encode(pd.DataFrame({"q": [1, 2, 3, 4, 5, None]}))
    np.testing.assert_array_equal(places[:, 0], [0, 0, 0, 1, 1, np.nan])


def test_a_level_seen_only_in_rows_of_weight_zero_is_unused():
    data = pd.DataFrame({"q": [1, 2, 3, 9]})
    with pytest.warns(UserWarning, match="no row at the level 9"):
        columns = read_columns(data, [], "q", np.array([2.0, 1.0, 1.0, 0.0]))
    np.testing.assert_array_equal(columns.encode(data)[:, 0], [0, 1, 2, 2])


def test_new_rows_must_keep_to_the_levels():
    columns = read_columns(pd.DataFrame({"q": [1, 2, 3]}), [], "q")
    with pytest.raises(ValueError, match=r"not among its levels \(1, 2, 3\) in row 1"):
        columns.encode(pd.DataFrame({"q": [1, 7]}))
