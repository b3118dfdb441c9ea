"""Time and peak memory of large mixtures, from the table to the clusters."""

import warnings

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks import harness

WORKLOADS = {"finite": (1_000_000, 4), "dirichlet": (100_000, "dirichlet")}


def simulated(rows, columns=10, clusters=4):
    rng = np.random.default_rng(1)
    truth = rng.choice(clusters, rows, p=rng.dirichlet(np.full(clusters, 8.0)))
    values = rng.standard_normal((rows, columns))
    for cluster in range(clusters):
        root = np.eye(columns) + 0.2 * rng.standard_normal((columns, columns))
        values[truth == cluster] = values[truth == cluster] @ root + rng.normal(0, 1.5, columns)
    return pd.DataFrame(values, columns=[f"x{k}" for k in range(columns)]), truth


def measure(name):
    from sklearn.metrics import adjusted_rand_score

    rows, components = WORKLOADS[name]
    table, truth = simulated(rows)
    model, declaring = harness.cpu_seconds(
        lambda: bm.mixture_model(table, bm.Gaussian(table.columns), components)
    )
    with warnings.catch_warnings(action="ignore"):  # the verdict is in the table
        post, sampling = harness.cpu_seconds(
            lambda: inference.sample(model, random_seed=1, progressbar=False)
        )
    found, summarising = harness.cpu_seconds(lambda: bm.clusters(model, post))
    return {
        "Workload": f"{rows:,} × 10, components={components}",
        "Declare": declaring,
        "Sample": sampling,
        "Clusters": summarising,
        "Peak MB": harness.peak_megabytes(),
        "Draws": post.posterior.sizes["draw"] * post.posterior.attrs["thin"],
        "Converged": bool(post.attrs["converged"]),
        "Rand index": adjusted_rand_score(truth, found.labels),
    }


def main():
    rows = [harness.in_new_process(measure, name)[0] for name in WORKLOADS]
    harness.print_table("Large mixtures with default settings: CPU seconds", rows)
