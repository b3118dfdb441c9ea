import tracemalloc
from itertools import product

import numpy as np
import pytest
import xarray as xr

from inference import co_clustering, summary_partition


def expected_loss(candidate, draws, loss):
    """Both losses from their definitions by pairs of units."""
    ours = candidate[:, None] == candidate
    theirs = draws[:, :, None] == draws[:, None, :]
    if loss == "binder":
        return (ours != theirs).sum() / 2 / len(draws)
    return np.log2(ours.sum(-1) * theirs.sum(-1) / (ours & theirs).sum(-1) ** 2).mean()


def noisy(truth, draws, noise, seed=0):
    rng = np.random.default_rng(seed)
    shape = (draws, len(truth))
    return np.where(rng.random(shape) < noise, rng.integers(0, truth.max() + 2, shape), truth)


PARTITIONS_OF_SIX = [
    np.array(labels)
    for labels in product(*map(range, range(1, 7)))
    if all(labels[i] <= max(labels[:i]) + 1 for i in range(1, 6))
]


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("seed", range(12))
def test_search_finds_the_optimum_of_all_203_partitions(loss, seed):
    draws = noisy(np.random.default_rng(seed).integers(0, 3, 6), 15, 0.55, seed)
    least = min(expected_loss(candidate, draws, loss) for candidate in PARTITIONS_OF_SIX)
    result = summary_partition(draws, loss)
    assert result.expected_loss == pytest.approx(least)
    assert expected_loss(result.labels.to_numpy(), draws, loss) == pytest.approx(least)


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_search_recovers_a_partition_that_was_never_sampled(loss):
    truth = np.repeat([0, 1, 2], [25, 20, 15])
    draws = noisy(truth, 600, 0.25)
    assert not (draws == truth).all(axis=1).any()
    result = summary_partition(draws, loss)
    assert result.labels.tolist() == truth.tolist()
    assert result.expected_loss == pytest.approx(expected_loss(truth, draws, loss))


def test_many_units_need_no_matrix_of_pairs():
    truth = np.repeat([0, 1], [20_000, 10_000])
    draws = noisy(truth, 30, 0.1)
    summary_partition(draws[:, :5])  # compiling would count as memory
    tracemalloc.start()
    labels = summary_partition(draws).labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labels == truth).all()
    assert peak < 5 * draws.nbytes
    with pytest.raises(ValueError, match="limited to 20,000 units"):
        co_clustering(draws)


@pytest.mark.parametrize("recode", [lambda x: x, lambda x: 10**12 - x, lambda x: 0.1 * x - 3])
def test_co_clustering_counts_shared_draws_under_any_labels(recode):
    draws = noisy(np.arange(19) % 3, 4200, 0.5)
    labelled = xr.DataArray(
        recode(draws).reshape(2, -1, 19),
        dims=("chain", "draw", "site"),
        coords={"site": list("abcdefghijklmnopqrs")},
    )
    matrix = co_clustering(labelled)
    np.testing.assert_allclose(matrix, (draws[:, :, None] == draws[:, None, :]).mean(axis=0))
    assert matrix.columns[-1] == matrix.index[-1] == "s"


def test_one_unit_or_one_draw_is_its_own_summary():
    assert summary_partition([[3], [4]]).labels.tolist() == [0]
    assert summary_partition([np.arange(100)]).n_clusters == 100
