"""Times, sequences, covariates and bad input."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_models as bm
from bayes_models.markov.prediction import later_rows
from inference.sampling.contract import find_specification
from tests.bayes_models.markov.cases import counts, fit, posterior_at
from tests.family_proofs import UNCOMPILED

KEPT = [0, 1, 2, 3, 6, 7, 8]
STAMP = pd.Timestamp
ROMAN_DAYS = pd.date_range("2024-03-28", periods=10, freq="D", tz="Europe/Rome")


def series_of(times, **options):
    table = pd.DataFrame({"t": times, "n": np.arange(len(times))})
    model = bm.hidden_markov_model(table, bm.Poisson("n"), 2, time="t", **options)
    return find_specification(model).series


@pytest.mark.parametrize(
    "grid",
    [
        pd.Index(1990 + 5 * np.arange(10)),
        pd.Index(1e9 + 0.1 * np.arange(10)),
        pd.Index(2000 + np.arange(10) / 12),
        pd.Index(2**62 + np.arange(10)),
        pd.date_range("2024-03-30 22:00", periods=10, freq="h", tz="Europe/Rome"),
        ROMAN_DAYS,
        pd.Index(19001 + 10 * np.arange(10)),  # these three are no dates written as numbers
        pd.Index(20151231 + 10_000 * np.arange(10)),
        pd.Index(1_801_010_000 + 3600 * np.arange(10)),
        pd.date_range("2023-06-30", periods=10, freq="ME"),
        pd.date_range("1650-01-01", periods=10, freq="YS", unit="s"),
        pd.date_range("2024-01-01", periods=10, freq="250ns"),
        pd.period_range("2020Q1", periods=10, freq="Q"),
        pd.timedelta_range(0, periods=10, freq="90s"),
    ],
    ids=lambda grid: str(grid[1]),
)
def test_steps_are_counted_and_continued_on_any_grid(grid):
    series = series_of(grid[KEPT][::-1])
    assert series.timeline.steps.tolist() == [0, 1, 1, 1, 3, 1, 1]
    (following,) = later_rows(series, 1).index
    assert following == (pytest.approx(grid[9], abs=1e-5) if grid.dtype == float else grid[9])


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days.astype(str),
        lambda days: days.dt.date,
        lambda days: days.astype("timestamp[us][pyarrow]"),
        lambda days: days.dt.date.astype("date32[pyarrow]"),
        lambda days: days.astype("category"),
        lambda days: days.dt.day.astype("UInt8"),
        lambda days: days.dt.day.astype(str),
    ],
)
def test_other_types_of_time(convert):
    days = pd.Series(pd.date_range("2024-05-05", periods=10)[KEPT])
    assert series_of(convert(days)).timeline.steps.tolist() == [0, 1, 1, 1, 3, 1, 1]


def test_a_given_step():
    assert series_of([0, 4, 8, 14], step=2).timeline.steps.tolist() == [0, 2, 2, 3]
    hours = pd.date_range("2024-01-01", periods=3, freq="h")
    assert series_of(hours, step="20min").timeline.steps.tolist() == [0, 3, 3]
    days = pd.to_datetime(["2024-01-31", "2024-04-30", "2024-07-29"])
    assert series_of(days, step="1 month").timeline.steps.tolist() == [0, 3, 3]
    assert series_of([202311, 202312, 202401], step=1).timeline.steps.tolist() == [0, 1, 89]
    steps = [series_of(pd.date_range("2024", periods=3, freq=each)) for each in ("MS", "QS")]
    assert [str(series.timeline.clock) for series in steps] == ["1 month", "3 months"]
    months = pd.period_range("2024-01", periods=3, freq="M")
    assert later_rows(series_of(months, step=1.0), 1).index[0] == pd.Period("2024-04")


def test_times_whose_utc_offsets_differ():
    stamps = ["2024-03-31 01:00+01:00", "2024-03-31 03:00+02:00", "2024-03-31 04:00+02:00"]
    assert series_of([STAMP(each) for each in stamps]).timeline.steps.tolist() == [0, 1, 1]


def test_an_index_of_dates_may_not_run_backward_unnoticed():
    table = counts(10).set_axis(ROMAN_DAYS)
    with pytest.raises(ValueError, match="the index goes back"):
        bm.hidden_markov_model(table[::-1], bm.Poisson("n"))
    stacked = pd.concat([table.assign(id=0), table.assign(id=1)])
    model = bm.hidden_markov_model(stacked, bm.Poisson("n"), sequence="id")
    post = posterior_at(model, transition=np.full((2, 2), 0.5), initial=[1, 0], rate=[[1], [9]])
    assert len(bm.predict(model, post, stacked)) == 20
    for call in (bm.decode, bm.predict):
        with pytest.raises(ValueError, match="the index goes back"):
            call(model, post, stacked[::-1])


@pytest.mark.parametrize(
    "grid", [ROMAN_DAYS, pd.date_range("2024", periods=10, freq="MS", tz="Asia/Tokyo")]
)
def test_new_rows_in_another_zone_continue_the_series(grid):
    table = pd.DataFrame({"n": 20 + np.arange(10)}, grid.rename("t"))
    model = bm.hidden_markov_model(table[:2], bm.Poisson("n"), time="t")
    moves = [[0.9, 0.1], [0.1, 0.9]]
    post = posterior_at(model, transition=moves, initial=[0.5, 0.5], rate=[[1], [20]])
    found = bm.predict(model, post, table[2:].tz_convert("UTC"))
    np.testing.assert_allclose(found["probability_1"], 0.9)


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([3, 1, 2, 1], {}, r"repeats a time \(the first is 1\) in rows 1, 3\..*sequence="),
        ([0, 10, 20, 35, 40, 50, 60], {}, r"one step in 10 \(first from 20 to 35\) in row 3\."),
        ([0, 10, 20, 25, 30, 40, 50, 60], {}, r"in row 3\."),
        ([0, 1.0, 2, 3.3, 4.3, 5.3, 6.7], {}, r"in rows 3, 6\."),
        ([0, 1, None], {}, "has no time in row 2"),
        (["01/02/2024", "02/02/2024"], {}, "not a date such as"),
        ([20240130, 20240131, 20240201], {}, "dates written as numbers, such as 20240130"),
        (["202311", "202312", "202401"], {}, "dates written as numbers"),
        ([20233, 20234, 20241], {}, "dates written as numbers"),
        ([2024013022, 2024013023, 2024013100], {}, "dates written as numbers"),
        (pd.date_range("2024", periods=9, freq="BME"), {}, 'step="1 month"'),
        (ROMAN_DAYS.astype(str), {}, "convert the column to its time zone"),
        (pd.period_range("2024", periods=2, freq="M"), {"step": 0.5}, "whole number"),
        ([0, 1], {"step": "1h"}, "positive number"),
        ([STAMP("2024-01-01"), STAMP("2024-01-02")], {"step": 1}, "must be a span"),
        ([0], {}, "No sequence has two rows"),
        ([0, 1], {"sticky": -1}, "sticky"),
        ([0, 1], {"start": "steady"}, "stationary"),
        ([0, 1], {"sequence": "who"}, "no column 'who'"),
        ([0, 1], {"transitions": "n"}, "cannot also be a predictor"),
    ],
)
def test_refusals_name_the_cause(times, options, message):
    with pytest.raises(ValueError, match=message):
        series_of(times, **options)


def test_zeros_under_gamma_and_sizes_are_refused():
    table = pd.DataFrame({"speed": [3.0, 0.0, 2.0]}, index=list("abc"))
    with pytest.raises(ValueError, match=r"'speed' should be positive.* row b"):
        bm.hidden_markov_model(table, bm.Gamma("speed"))
    with pytest.raises(ValueError, match="from 1 to 50"):
        bm.hidden_markov_model(table, bm.Gamma("speed"), 51)
    with pytest.raises(ValueError, match="limit for 50 states is 2,000,000"):
        bm.hidden_markov_model(pd.DataFrame({"n": np.zeros(2_000_001, np.int8)}), states=50)


def test_an_absent_step_is_a_row_of_blanks_in_any_order():
    rng, table = np.random.default_rng(0), counts(80).drop(columns="state")
    table = table.assign(x=rng.standard_normal(80), g=rng.choice(["u", "v"], 80))
    gone = table["t"].isin([5, 6, 7, 30, 61])
    blank, absent = table.copy(), table[~gone].sample(frac=1, random_state=0)
    blank.loc[gone, ["n", "x", "g"]] = np.nan
    original, found = absent.copy(), []
    values = {"transition": [[0.8, 0.2], [0.1, 0.9]], "initial": [0.4, 0.6], "rate": [[2], [5]]}
    values["transition_standard"] = rng.standard_normal((2, 2, 2))
    for each in (blank, absent):
        model = bm.hidden_markov_model(each, bm.Poisson("n"), time="t", transitions="x + g")
        found.append(
            bm.decode(model, posterior_at(model, **values)).probabilities.loc[absent.index]
        )
    np.testing.assert_allclose(*found, atol=1e-12)
    pd.testing.assert_frame_equal(absent, original)


def test_a_gap_of_a_trillion_steps_is_one_more_matrix():
    table = counts(100)
    table.loc[50:, "t"] += 10**12
    model = bm.hidden_markov_model(table, bm.Poisson("n"), time="t")
    assert model["link_steps"].get_value().tolist() == [1, 1, 10**12 + 1]
    found = bm.decode(model, fit(model))
    assert (found.labels == table["state"]).mean() > 0.95
    others = found.probabilities.to_numpy()[np.arange(100), 1 - found.labels]
    np.testing.assert_allclose(found.uncertainty, others, atol=1e-6)


def test_index_levels_odd_names_and_chosen_families(caplog):
    table = counts(120, rates=(0.5, 14)).rename(columns={"n": "draw", "t": "chain"})
    table = table.assign(who=np.repeat(["é <b>", "x"], [50, 70])).set_index(["who", "chain"])
    model = bm.hidden_markov_model(table[["draw"]], time="chain", sequence="who")
    assert "Poisson for 'draw'" in caplog.text
    post = fit(model)
    assert (bm.decode(model, post).labels == table["state"]).mean() > 0.95
    assert bm.forecast(model, post, 1).index.tolist() == [("x", 120), ("é <b>", 50)]


def test_pymc_simulates_from_the_declaration():
    model = bm.hidden_markov_model(counts(4000), bm.Poisson("n"), time="t")
    values = {"transition": [[0.9, 0.1], [0.3, 0.7]], "initial": [1.0, 0], "rate": [[1e-9], [50.0]]}
    fixed = pm.do(model, {name: np.array(value) for name, value in values.items()})
    states = pm.draw(fixed["observation"], random_seed=0, mode=UNCOMPILED)[:, 0] > 0
    for state, expected in ((False, 0.1), (True, 0.7)):
        following = states[1:][states[:-1] == state]
        error = np.sqrt(expected * (1 - expected) / len(following))
        assert abs(following.mean() - expected) < 4.5 * error


def test_a_posterior_for_other_times_is_refused():
    table = counts(30)
    model, other = (
        bm.hidden_markov_model(each, bm.Poisson("n"), time="t")
        for each in (table, table.assign(t=table["t"] + (table["t"] > 9)))
    )
    post = posterior_at(model, transition=np.eye(2), initial=[1, 0], rate=[[1], [2]])
    with pytest.raises(ValueError, match="does not belong"):
        bm.decode(other, post)
