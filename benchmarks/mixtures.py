"""Mixtures beside bayesm and nutpie, and the cost of each family and summary."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks import harness
from inference.sampling.contract import find_specification

MEANS = np.array([[0, 0, 0, 0], [3, 2, 0, -1], [6, -1, 2, 1.0]])
COLUMNS = list("abcd")
#: Draws kept by each sampler in all, after a warm-up that is timed with them.
OUR_DRAWS, BAYESM_DRAWS, NUTPIE_DRAWS = 20_000, 10_000, 1000


def workload(rows=5000):
    """Three normal clusters, and columns for the other families that depend on the same ones."""
    rng = np.random.default_rng(1)
    roots, cluster = rng.standard_normal((3, 4, 8)), rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    noise = np.einsum("nij,nj->ni", roots[cluster], rng.standard_normal((rows, 8))) / np.sqrt(8)
    table = pd.DataFrame(MEANS[cluster] + noise, columns=COLUMNS)
    for k, name in enumerate(COLUMNS):
        level = (cluster + k) % 3
        feeling = 1 + rng.binomial(6, 0.1 + 0.4 * level)
        table[f"count {name}"] = rng.poisson(3.0 * 3**level)
        table[f"amount {name}"] = rng.gamma(4, 3.0**level)
        table[f"rating {name}"] = np.where(
            rng.random(rows) < 0.8, feeling, rng.integers(1, 8, rows)
        )
    return table.assign(age=rng.normal(50, 10, rows))


def fit(model, draws=None):
    return inference.sample(model, draws, cores=1, random_seed=1, progressbar=False)


def our_speed(model):
    """Of the whole call: the search for starts, relabelling and the convergence check included."""
    fit(model)  # loads the compiled kernels
    post, seconds = harness.cpu_seconds(lambda: fit(model, OUR_DRAWS // 4))
    ess = harness.least_ess(post.posterior[name] for name in ("weight", "mean", "covariance"))
    return ess / seconds, post


def bayesm_speed(table):
    """Of sampling alone. Its labels do not switch on these data, so it needs no relabelling."""
    warm_up = 200
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.csv"), Path(folder, "draws")
        table[COLUMNS].to_csv(rows, index=False)
        result, _ = harness.run_r("bayesm_mixture.R", rows, 3, warm_up + BAYESM_DRAWS, out)
        draws = np.fromfile(out).reshape(1, warm_up + BAYESM_DRAWS, -1)[:, warm_up:]
    return harness.least_ess([draws]) / result["sampling"]


def nutpie_speed(table):
    """Of sampling alone, and the seconds to compile. It starts at the true means."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        mean = pm.Normal("mean", 0, 10, shape=MEANS.shape, initval=MEANS)
        parts = []
        for k in range(3):
            root = pm.LKJCholeskyCov(f"root{k}", n=4, eta=1, sd_dist=pm.HalfNormal.dist(3))[0]
            pm.Deterministic(f"covariance{k}", root @ root.T)
            parts.append(pm.MvNormal.dist(mean[k], chol=root))
        pm.Mixture("rows", pm.Dirichlet("weight", np.ones(3)), parts, observed=table[COLUMNS])
    compiled, compiling = harness.cpu_seconds(
        lambda: nutpie.compile_pymc_model(model, jitter_rvs=set())
    )
    post, seconds = harness.cpu_seconds(
        lambda: nutpie.sample(compiled, draws=NUTPIE_DRAWS, chains=1, seed=1, progress_bar=False)
    )
    names = ["weight", "mean", *(f"covariance{k}" for k in range(3))]
    return harness.least_ess(post.posterior[name] for name in names) / seconds, compiling


def compare_with_peers(table):
    ours, _ = our_speed(bm.mixture_model(table, bm.Gaussian(COLUMNS), 3))
    rows = [{"Sampler": "bayes-models", "ESS per CPU second": ours}]
    if harness.has_r_package("bayesm"):
        speed = bayesm_speed(table)
        rows.append({"Sampler": "bayesm", "ESS per CPU second": speed, "Ratio": ours / speed})
    speed, compiling = nutpie_speed(table)
    name = f"PyMC with nutpie (after {compiling:.0f} s to compile)"
    rows.append({"Sampler": name, "ESS per CPU second": speed, "Ratio": ours / speed})
    harness.print_table("Gaussian mixture, 5,000 × 4, 3 components: least bulk ESS", rows)


def time_each_call(table, family, components):
    bm.clusters(*(model := bm.mixture_model(table.head(100), family, components), fit(model, 5)))
    model = bm.mixture_model(table, family, components)
    post, sampling = harness.cpu_seconds(lambda: fit(model))
    sampler, rng = find_specification(model).sampler(), np.random.default_rng(1)
    record = sampler.draw(sampler.start(rng, 0, 0), rng, 200, 1)
    calls = {
        "Relabel 2,000 draws": lambda: sampler.finish(
            {k: np.stack([v] * 10) for k, v in record.items()}
        ),
        "clusters": lambda: bm.clusters(model, post),
        "predict": lambda: bm.predict(model, post, table),
        "log_likelihood": lambda: bm.log_likelihood(model, post),
        "impute": lambda: bm.impute(model, post),
    }
    ess = inference.diagnose(model, post).table["ess_bulk"].min()
    times = {name: harness.cpu_seconds(call)[1] for name, call in calls.items()}
    return {"sample": sampling, "Least ESS": float(ess), **times}


def time_families(table):
    def named(kind):
        return [f"{kind} {name}" for name in COLUMNS]

    cases = {
        "Gaussian": (bm.Gaussian(COLUMNS), 3),
        "Gaussian, sparse": (bm.Gaussian(COLUMNS), "sparse"),
        "Gaussian, Dirichlet process": (bm.Gaussian(COLUMNS), "dirichlet"),
        "StudentT": (bm.StudentT(COLUMNS), 3),
        "Categorical": (bm.Categorical(named("rating")), 3),
        "Poisson": (bm.Poisson(named("count")), 3),
        "Gamma": (bm.Gamma(named("amount")), 3),
        "Cub": (bm.Cub(named("rating")), 3),
        "Cub regression": (bm.Cub("rating a", feeling="age", uncertainty="age"), 1),
    }
    blank = np.random.default_rng(2).random(table.shape) < 0.15
    tables = {"0%": table, "15%": table.mask(blank).assign(age=table["age"])}
    with warnings.catch_warnings(action="ignore"):  # five draws, to compile, do not converge
        rows = [
            {"Family": name, "Blank": share, **time_each_call(data, *case)}
            for name, case in cases.items()
            for share, data in tables.items()
        ]
    harness.print_table("Each call on 2,000 × 4 with default settings: CPU seconds", rows)


def main():
    compare_with_peers(workload())
    time_families(workload(2000))
