"""Linear selection beside BMS: models enumerated, and effective samples, per CPU second."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks import harness

ROWS = 500
#: Independent searches by each program, and the iterations in each of BMS's.
RUNS, PEER_ITERATIONS = 16, 40_000


def simulated(terms):
    """Neighbouring predictors have correlation 0.5. Eight have effects, from clear to faint."""
    rng = np.random.default_rng(terms)
    lags = np.abs(np.subtract.outer(np.arange(terms), np.arange(terms)))
    x = rng.standard_normal((ROWS, terms)) @ np.linalg.cholesky(0.5**lags).T
    y = x[:, rng.choice(terms, 8, replace=False)] @ np.geomspace(0.5, 0.1, 8)
    table = pd.DataFrame(x).add_prefix("x")
    table.insert(0, "y", y + rng.standard_normal(ROWS))
    return table


def run_bms(table, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        return harness.run_r("bms_selection.R", Path(folder, "table.csv"), *arguments)


def enumeration_seconds(table, prior):
    """The median CPU time of the whole call, with the best 100 models kept."""
    model = bm.selection_model("y ~ .", table, prior=prior)
    runs = [harness.cpu_seconds(lambda: bm.model_space(model, cores=1)) for _ in range(8)]
    return runs[0][0], statistics.median(seconds for _, seconds in runs[1:])


def whole_script(terms, prior):
    """What a user's script does, from its first import."""
    model = bm.selection_model("y ~ .", simulated(terms), prior=prior)
    started = time.perf_counter()
    _, cpu = harness.cpu_seconds(lambda: bm.model_space(model))
    wall = time.perf_counter() - started
    return {"Wall seconds": wall, "CPU seconds": cpu, "Peak MB": harness.peak_megabytes()}


def effective_size(estimates, inclusion):
    """How many independent draws of the indicators would vary as little as one run's estimates."""
    return float((inclusion * (1 - inclusion)).sum() / np.var(estimates, axis=0, ddof=1).sum())


def enumeration(with_peer):
    table, rows = simulated(20), []
    timed = {each: enumeration_seconds(table, each) for each in ["g", "zellner-siow", "intrinsic"]}
    space, fixed_g = timed["g"]
    peer, peer_wall = run_bms(table, "enumerate") if with_peer else (None, None)
    for prior, (_, seconds) in timed.items():
        rows.append({"Prior": prior, "CPU ms": 1e3 * seconds, "Over fixed g": seconds / fixed_g})
    if peer:
        np.testing.assert_allclose(space.inclusion, peer["inclusion"], atol=1e-6)
        rows[0] |= {"BMS, CPU ms": 1e3 * peer["seconds"], "Ratio": peer["seconds"] / fixed_g}
    harness.print_table(f"Enumeration on one core, n = {ROWS}, p = 20", rows)

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            harness.in_new_process(whole_script, 20, "g", NUMBA_CACHE_DIR=cache)[1]
            for _ in range(2)
        )
    row = {"Warm cache": warm, "Cold cache": cold} | ({"BMS": peer_wall} if peer else {})
    harness.print_table("Seconds from process start to the answer, p = 20", [row])

    row = harness.in_new_process(whole_script, 30, "zellner-siow")[0]
    harness.print_table("Enumeration on all cores, Zellner–Siow, p = 30", [row])


def search(with_peer):
    table = simulated(200)
    model = bm.selection_model("y ~ .", table, prior="g")

    def run(seed):
        post = inference.sample(model, cores=1, random_seed=seed, progressbar=False)
        return bm.model_space(model, post).inclusion, post.posterior["included"].mean(axis=(0, 1))

    run(RUNS)  # loads the compiled kernels
    runs, seconds = harness.cpu_seconds(lambda: np.array([run(seed) for seed in range(RUNS)]))
    inclusion = runs[:, 0].mean(axis=0)
    rows = [
        {"Estimate": name, "bayes-models": RUNS * effective_size(runs[:, i], inclusion) / seconds}
        for i, name in enumerate(["Rao-Blackwellised, as reported", "Share of draws"])
    ]
    if with_peer:
        peer, _ = run_bms(table, "search", PEER_ITERATIONS, RUNS)
        speed = RUNS * effective_size(peer["runs"], inclusion) / peer["seconds"]
        rows = [row | {"BMS": speed, "Ratio": row["bayes-models"] / speed} for row in rows]
    title = f"Search, n = {ROWS}, p = 200: ESS of inclusion probabilities per CPU second"
    harness.print_table(title, rows)


def main():
    with_peer = harness.has_r_package("BMS")
    enumeration(with_peer)
    search(with_peer)
