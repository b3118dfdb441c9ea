"""Every executor gives the draws of a local run."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pymc as pm
import pytest
import xarray as xr

import bayes_models as bm
import inference
from tests.inference.normal_mean import NormalMean, simulation

distributed = pytest.importorskip("distributed")

HOSPITALS = pd.DataFrame({"site": list("ABCDE"), "deaths": [3, 4, 5, 4, 70], "cases": 100})


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
    else:
        with ThreadPoolExecutor(2) as threads:
            yield threads


def both(function, executor, *arguments, **options):
    return (function(*arguments, random_seed=1, executor=e, **options) for e in (None, executor))


def test_chains_that_are_extended_and_thinned(executor):
    here, there = both(inference.sample, executor, NormalMean(np.ones(3), correlation=0.95).model())
    assert there["posterior"].attrs["thin"] > 1
    xr.testing.assert_equal(here, there)


def test_compiled_chains_and_folds(client):
    executor = client.get_executor()
    model = bm.provider_model("deaths ~ 1", HOSPITALS, provider="site", trials="cases")
    here, there = both(inference.sample, executor, model)
    xr.testing.assert_equal(here, there)
    here, there = (each.table for each in both(inference.loo, executor, model, here, folds=2))
    assert there["refitted"].any()
    pd.testing.assert_frame_equal(here, there, check_exact=True)


@pytest.mark.parametrize("build", [bm.mixture_model, bm.hidden_markov_model])
def test_chains_whose_states_hold_addresses(client, build):
    model = build(pd.DataFrame({"n": [0, 1, 2, 1, 19, 24, 22, 20]}), bm.Poisson("n"), 2)
    xr.testing.assert_equal(*both(inference.sample, client.get_executor(), model))


def test_grids(executor):
    def build(sd):
        return bm.provider_model(
            "deaths ~ 1",
            HOSPITALS,
            provider="site",
            trials="cases",
            priors=bm.ProviderPriors(base_sd=sd),
        )

    here, there = both(inference.grid, executor, build, {"sd": [1.0, 2.0]}, criteria="loo")
    pd.testing.assert_frame_equal(here.table, there.table, check_exact=True)
    xr.testing.assert_equal(here.best_fit[1], there.best_fit[1])


def test_a_model_that_pymc_samples(client):
    with pm.Model() as model:
        pm.Poisson("count", 3)
    quick = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False, "cores": 1}
    with pytest.warns(inference.ConvergenceWarning):
        here, there = both(inference.sample, client.get_executor(), model, 20, tune=10, **quick)
    xr.testing.assert_equal(here["posterior"], there["posterior"])


def test_a_client_is_told_apart_from_its_executor(client):
    with pytest.raises(TypeError, match="get_executor"):
        inference.sample(NormalMean(np.ones(3)).model(), executor=client)


def test_an_error_on_a_worker_reaches_the_caller(executor):
    with pytest.raises(ValueError, match="not a number"):
        inference.calibrate(simulation(shift=np.nan), 4, executor=executor)


def test_calibration_survives_a_worker_that_is_killed_midway(client, tmp_path):
    marker, simulate = tmp_path / "pid", simulation()

    def stalling(rng):
        """The first worker to take run 10 says who it is, and waits to be killed."""
        if rng.bit_generator.seed_seq.spawn_key == (10,) and not marker.exists():
            marker.with_suffix(".part").write_text(str(os.getpid()))
            marker.with_suffix(".part").rename(marker)
            time.sleep(300)
        return simulate(rng)

    workers = set(client.run(os.getpid).values())
    with ThreadPoolExecutor(1) as background:
        options = {"random_seed": 1, "executor": client.get_executor()}
        running = background.submit(inference.calibrate, stalling, 20, **options)
        while not (marker.exists() or running.done()):
            time.sleep(0.02)
        assert not running.done()
        victim = int(marker.read_text())
        assert victim in workers
        psutil.Process(victim).kill()
        ranks = running.result(timeout=200).ranks
    local = inference.calibrate(simulate, 20, random_seed=1).ranks
    pd.testing.assert_frame_equal(ranks, local, check_exact=True)
