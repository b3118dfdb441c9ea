"""Graph models beside pm.sample on the same declaration, and how a sweep's time grows.

pm.sample runs one short chain. Its compiling is not charged, and its effective sample size is
taken over the continuous quantities alone, which flatters it.
"""

import time
import warnings

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks import harness
from examples.graphs import silva_simulation
from inference.sampling.contract import find_specification

PEER_DRAWS = 200
SIZES = (25, 50, 100)


def banded(rows, columns):
    """Each column is correlated with its two neighbours."""
    noise = np.random.default_rng(0).normal(size=(rows, columns + 1))
    return pd.DataFrame(noise[:, 1:] + 0.5 * noise[:, :-1]).add_prefix("v")


def dense(rows, columns):
    noise = np.random.default_rng(0).normal(size=(rows, columns + 1))
    return pd.DataFrame(noise[:, 1:] + noise[:, :1]).add_prefix("v")


def sample(model, draws=None, **options):
    return inference.sample(model, draws, cores=1, random_seed=1, progressbar=False, **options)


def beside_pymc():
    table, latents, _, anchors = silva_simulation(0)
    models = {
        "10 columns, 500 rows": bm.graph_model(banded(500, 10)),
        "Silva's simulation": bm.graph_model(table, latents=latents, forbidden=anchors),
    }
    harness.print_table(
        "Beside pm.sample", [{"model": name} | compare(model) for name, model in models.items()]
    )


def compare(model):
    post, seconds = harness.cpu_seconds(lambda: sample(model))
    diagnosis = inference.diagnose(model, post)
    peer, spent = harness.pymc_chain(model, PEER_DRAWS, PEER_DRAWS)
    divergences, peer = int(peer["sample_stats"]["diverging"].sum()), peer["posterior"]
    names = [name for name in ("mean", "error_sd", "loading", "factor_correlation") if name in peer]
    theirs = harness.least_ess(peer[name] for name in names) / spent["draws"]
    ours = float(diagnosis.table["ess_bulk"].min()) / seconds
    return {
        "CPU s": seconds,
        "converged": diagnosis.converged,
        "least ESS / s": ours,
        "pm.sample ESS / s": theirs,
        "its divergences": divergences,
        "its compiling, s": spent["set-up"],
        "ratio": ours / theirs,
    }


def sweep_milliseconds(model, sweeps=20):
    sampler, rng = find_specification(model).sampler(), np.random.default_rng(0)
    chain = sampler.start(rng, 0, 3 * sweeps)
    sampler.tune(chain, rng, 3 * sweeps)
    return 1e3 * harness.cpu_seconds(lambda: sampler.draw(chain, rng, 1, sweeps))[1] / sweeps


def growth():
    def with_factors(p):
        noise = np.random.default_rng(1).normal(size=(1000, p // 5))
        table = banded(1000, p) + np.repeat(noise, 5, axis=1)
        latents = {f"f{j}": table.columns[5 * j : 5 * j + 5] for j in range(p // 5)}
        return bm.graph_model(table, latents=latents)

    builders = {
        "banded, 1,000 rows": lambda p: bm.graph_model(banded(1000, p)),
        "banded, 100,000 rows": lambda p: bm.graph_model(banded(100_000, p)),
        "complete, 100,000 rows": lambda p: bm.graph_model(dense(100_000, p)),
        "a factor for every 5 columns, 1,000 rows": with_factors,
    }
    rows = []
    for name, build in builders.items():
        times = {f"p = {p}": sweep_milliseconds(build(p)) for p in SIZES}
        power = np.polyfit(np.log(SIZES), np.log(list(times.values())), 1)[0]
        rows.append({"graph": name, **times, "power of p": float(power)})
    harness.print_table("Milliseconds a sweep", rows)


def to_the_answer():
    rows = []
    for name, columns, options in [
        ("bi-directed", 25, {}),
        ("bi-directed", 50, {}),
        ("directed", 25, {"order": banded(1, 25).columns, "bidirected": False}),
    ]:
        started = time.process_time()
        model = bm.graph_model(banded(1000, columns), **options)
        post = sample(model)
        bm.edges(model, post)
        row = {"edges": name, "columns": columns, "CPU s": time.process_time() - started}
        rows.append(row | {"converged": bool(post.attrs["converged"])})
    harness.print_table("From 1,000 rows to edge probabilities, by default", rows)


def main():
    warnings.simplefilter("ignore", inference.ConvergenceWarning)  # the tables say so
    small = banded(50, 3)
    for options in ({}, {"order": small.columns, "bidirected": False}):  # loads the kernels
        sample(bm.graph_model(small, **options), 10, chains=1)
    growth()
    to_the_answer()
    beside_pymc()
