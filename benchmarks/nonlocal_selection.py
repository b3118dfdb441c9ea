"""Probit selection with the pMOM prior, beside ``pm.sample`` on the same declaration."""

import logging
import tempfile
import time

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks import harness
from inference.diagnostics.convergence import MIN_ESS
from inference.sampling.contract import find_specification

#: What Rossell et al. (2013) estimate for two of the 135 genes of their 280 patients.
GENE_EFFECTS = [0.278, 0.272]
MIXED_EFFECTS = [0.8, -0.6, 0.5, -0.4, 0.3, 0.2]
PEER_TUNE, PEER_DRAWS = 50, 700


def simulated(rows, columns, effects, family="probit"):
    """Predictors with pairwise correlation 0.25."""
    rng = np.random.default_rng(1)
    x = 0.75**0.5 * rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    latent = -0.781 + x[:, : len(effects)] @ effects + rng.standard_normal(rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=latent > 0 if family == "probit" else latent)


def probit_model():
    return bm.selection_model("y ~ .", simulated(280, 135, GENE_EFFECTS), family="probit")


def our_run(model, draws=None):
    """The draws, and the CPU seconds of the whole call with its convergence check."""
    return harness.cpu_seconds(
        lambda: inference.sample(model, draws, cores=1, random_seed=1, progressbar=False)
    )


def first_answer():
    """What a user's script does, from its first import. Returns the process's CPU seconds."""
    model = probit_model()
    bm.model_space(model, our_run(model)[0])
    return time.process_time()


def beside_pymc():
    model = probit_model()
    our_run(model)  # loads the compiled kernels
    post, seconds = our_run(model, 2000)
    judged = find_specification(model).monitored(post["posterior"].to_dataset())
    ours = harness.least_ess(judged.values()) / seconds
    peer_post, spent = harness.pymc_chain(model, PEER_DRAWS, PEER_TUNE)
    same = peer_post["posterior"].to_dataset()[list(judged)]
    same = same.sel(term=judged["term"], column=judged["column"])
    peer = harness.least_ess(same.values()) / (spent["warm-up"] + spent["draws"])
    harness.print_table(
        "Probit, n = 280, p = 135: least bulk ESS per CPU second",
        [{"bayes-models": ours, "pm.sample": peer, "Ratio": ours / peer}],
    )

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            harness.in_new_process(first_answer, NUMBA_CACHE_DIR=cache)[0] for _ in range(2)
        )
    answer = spent["set-up"] + MIN_ESS / peer
    harness.print_table(
        "CPU seconds from process start to the best model (pm.sample: its call, scaled to ESS 400)",
        [
            {
                "Warm cache": warm,
                "Cold cache": cold,
                "pm.sample": answer,
                "Ratio, warm": answer / warm,
            }
        ],
    )


def by_size():
    rows = []
    for family, n, p in [
        ("probit", 100, 95),
        ("probit", 10_000, 50),
        ("gaussian", 500, 200),
        ("gaussian", 200, 2000),
    ]:
        table = simulated(n, p, MIXED_EFFECTS, family)
        if not rows or rows[-1]["Family"] != family:  # compiles or loads the family's kernels
            our_run(bm.selection_model("y ~ x0", table, family=family, prior="mom"))
        rows.append({"Family": family, "n": n, "p": p})
        for prior in ["mom", "emom"]:
            model = bm.selection_model("y ~ .", table, family=family, prior=prior)
            rows[-1][prior] = our_run(model)[1]
    harness.print_table("CPU seconds to convergence", rows)


def main():
    logging.getLogger("pymc").setLevel(logging.WARNING)
    beside_pymc()
    by_size()
