"""Every public step of each model, on a small input and on one ten times larger.

``python -m benchmarks.interfaces [CASE ...] [--cold]`` chooses cases, and adds a first run on empty
caches. A step is marked "slow" if it costs more than both the sampling and five seconds, and
"grows" if ten times the input takes over fifteen times as long (150, for a matrix of all pairs).
"""

import argparse
import contextlib
import importlib
import io
import itertools
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks import harness

ALLOWANCE, GROWTH = 5.0, 15
NOISE = 1.0  # seconds, below which growth is not judged
QUIET = {"random_seed": 1, "progressbar": False}
NOT_AFTER_SAMPLING = ("import", "sample", "whole command")
COLUMNS = list("abcd")


class Steps(dict):
    """CPU seconds by step. Calling it runs and times one step."""

    def __call__(self, name, function, *arguments, **options):
        result, self[name] = harness.cpu_seconds(partial(function, *arguments, **options))
        return result

    def fit(self, builder, *arguments, **options):
        import xarray as xr

        model = self("build", builder, *arguments, **options)
        post = self("sample", inference.sample, model, **QUIET)
        self("save", post.to_netcdf, "post.nc")
        self("reopen", xr.load_datatree, "post.nc")
        # Verdicts are remembered, and someone who reopens a file starts without them.
        importlib.import_module("inference.diagnostics.mixing").of_quantity.cache_clear()
        self("diagnose", inference.diagnose, model, post)
        return model, post

    def show(self, result, *plots):
        """Print a result, write its page if it has one, and render each plot."""
        import matplotlib.pyplot as plt

        def render(plot):
            getattr(result, plot)()
            plt.savefig(io.BytesIO())
            plt.close("all")

        self("print", repr, result)
        if hasattr(result, "to_html"):
            self("page", result.to_html, "page.html")
        for plot in plots:
            self(plot, render, plot)

    def score(self, model, post, evidence=True):
        self("log_likelihood", bm.log_likelihood, model, post, draws=250)
        fit = [model, post, self("loo", inference.loo, model, post, **QUIET)]
        if evidence:
            fit.append(self("evidence", inference.evidence, model, post))
        self("compare, given those", inference.compare, {"only": fit}, **QUIET)


def patients(rows, rng):
    site = rng.integers(rows // 80, size=rows)
    effect = rng.choice([-0.5, 0, 0.6], rows // 80)[site]
    age, ward = rng.normal(size=rows), rng.integers(3, size=rows)
    died = rng.logistic(-1.5 + effect + 0.6 * age + 0.3 * ward) > 0
    return pd.DataFrame({"died": died.astype(int), "age": age, "ward": ward, "site": site})


def regression(rows, rng, columns):
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    y = x[:, :4] @ [0.7, -0.5, 0.3, 0.1] + rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def groups(rows, rng, blank=0.0, stay=0.0):
    """Three groups in four columns. A row keeps the last one's group with probability `stay`."""
    labels = rng.integers(3, size=rows)[np.cumsum(rng.random(rows) >= stay) - 1]
    values = 3.0 * np.eye(3, 4)[labels] + rng.normal(size=(rows, 4)) @ (np.eye(4) + 0.15)
    return pd.DataFrame(values, columns=COLUMNS).mask(rng.random((rows, 4)) < blank)


def providers(step, rows, rng):
    table = patients(rows, rng)
    model, post = step.fit(bm.provider_model, "died ~ age + C(ward)", table, provider="site")
    card = step("report_card", bm.report_card, model, post, outcome="adverse")
    plots = ["caterpillar", "funnel", "co_clustering", "sensitivity", "calibration"]
    step.show(card, *(f"plot_{name}" for name in plots))
    step("to_csv", card.to_csv, "card.csv")
    step("predict", bm.predict, model, post, table)
    step.score(model, post, evidence=False)


def command(step, rows, rng):
    from bayes_models.command import main

    patients(rows, rng).to_csv("in.csv", index=False)
    flags = "report-card in.csv --formula died~age+C(ward) --provider site --outcome adverse"
    if step("whole command", main, [*flags.split(), "--out", "card.html"]):
        raise RuntimeError("The command failed.")


def selection(step, rows, rng, probit=False):
    table = regression(rows, rng, 18)
    if probit:
        table["y"] = table["y"] > 0
    options = {"family": "probit", "prior": "mom"} if probit else {}
    model, post = step.fit(bm.selection_model, "y ~ .", table, **options)
    space = step("model_space", bm.model_space, model, post)
    step.show(space, "plot_inclusion", "plot_models", "plot_coefficients")
    step("predict", bm.predict, model, post, table)
    if probit:
        step("predict with costs", bm.predict, model, post, table, costs={False: 1, True: 3})
    else:
        step("enumerate", bm.model_space, model)
    step.score(model, post, evidence=not probit)


def mixture(step, rows, rng, blank=0.0, components=3):
    table = groups(rows, rng, blank)
    model, post = step.fit(bm.mixture_model, table, [bm.Gaussian(COLUMNS)], components)
    found = step("clusters", bm.clusters, model, post)
    step.show(found, "plot_pairs", "plot_profiles", "plot_n_clusters")
    step("clusters by VI", bm.clusters, model, post, loss="vi")
    step("predict", bm.predict, model, post, table)
    if blank:
        step("impute", bm.impute, model, post)
    step.score(model, post, evidence=components != "sparse")


def grid(step, rows, rng):
    table = groups(rows, rng)
    models = [
        bm.mixture_model(table, [bm.Gaussian(COLUMNS, covariance)], components)
        for components, covariance in itertools.product([1, 3], ["EEE", "VVV"])
    ]
    posts = step("sample", lambda: [inference.sample(model, **QUIET) for model in models])
    fits = dict(enumerate(zip(models, posts, strict=True)))
    compared = step("compare", inference.compare, fits, folds=0, **QUIET)
    step.show(compared, "plot")
    step("predict", compared.predict, table)
    step("co_clustering", compared.co_clustering)


def markov(step, rows, rng):
    table = groups(rows, rng, blank=0.05, stay=0.9)
    model, post = step.fit(bm.hidden_markov_model, table, [bm.Gaussian(COLUMNS)], 3)
    found = step("decode", bm.decode, model, post)
    step.show(found, "plot", "plot_contours", "plot_transitions")
    step("residuals", found.residuals)
    step("predict", bm.predict, model, post, table)
    step("forecast", bm.forecast, model, post)
    step("impute", bm.impute, model, post)
    step.score(model, post)


def decisions(step, units, rng):
    draws = rng.normal(size=units) + rng.normal(size=(4, 1000, units))
    truth = rng.integers(4, size=units)
    labels = np.where(rng.random((4, 1000, units)) < 0.9, truth, rng.integers(5, size=draws.shape))
    step("decide", inference.decide, draws, 0.0, worse="above", loss=inference.Linex())
    step("bayes_actions", inference.bayes_actions, draws, lambda a, x: abs(a - x), [-1, 0, 1])
    step("rank_intervals", inference.rank_intervals, draws)
    step("co_clustering", inference.co_clustering, labels)
    for loss in ("vi", "binder"):
        step(f"summary_partition, {loss}", inference.summary_partition, labels, loss)


def graphs(step, rows, rng):
    model, post = step.fit(bm.graph_model, regression(rows, rng, 7))
    step.show(step("edges", bm.edges, model, post), "plot", "plot_probabilities")


def linkage(step, rows, rng):
    fields = {"street": rows, "born": 70, "town": 30, "job": 12}
    left = pd.DataFrame({name: rng.integers(size, size=rows) for name, size in fields.items()})
    right = left.mask(rng.random(left.shape) < 0.08, left.to_numpy()[::-1]).iloc[: rows // 2]
    model, post = step.fit(bm.linkage_model, left, right, on=list(fields))
    step.show(step("links", bm.links, model, post), "plot", "plot_levels")
    step("links by F-measure", bm.links, model, post, objective="f-measure")


#: Each case's steps, and the rows of its small input.
CASES = {
    "providers": (providers, 1200),
    "command": (command, 1200),
    "linear": (selection, 700),
    "probit": (partial(selection, probit=True), 700),
    "mixture": (mixture, 600),
    "blanks": (partial(mixture, blank=0.1, components="sparse"), 200),
    "grid": (grid, 200),
    "markov": (markov, 800),
    "decisions": (decisions, 300),
    "graphs": (graphs, 300),
    "linkage": (linkage, 300),
}


def measure(case, rows):
    """Seconds by step and peak megabytes, in a process that has done nothing else."""
    step = Steps()
    if case not in ("command", "decisions"):
        importlib.import_module("pymc")
    step["import"] = time.process_time()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        CASES[case][0](step, rows, np.random.default_rng(rows))
    return step, harness.peak_megabytes()


def marks(name, small, large):
    limits = [(run[name], max(run.get("sample", 0), ALLOWANCE)) for run in (small, large)]
    slow = name not in NOT_AFTER_SAMPLING and any(spent > limit for spent, limit in limits)
    growth = GROWTH * (10 if "co_clustering" in name else 1)
    grows = large[name] > max(growth * small[name], NOISE)
    return " ".join(["slow"] * slow + ["grows"] * grows)


def report(case, cold):
    def run(rows, **caches):
        env = harness.ONE_THREAD | {"MPLBACKEND": "agg"} | caches
        return harness.in_new_process(measuring, case, rows, **env)[0]

    measuring = importlib.import_module("benchmarks.interfaces").measure  # not that of __main__
    rows = CASES[case][1]
    runs = {f"{size:,} rows": run(size) for size in (rows, 10 * rows)}
    (small, _), (large, _) = runs.values()
    if cold:
        with tempfile.TemporaryDirectory() as empty:
            flags = f"base_compiledir={Path(empty, 'pytensor')}"
            runs[f"{rows:,}, cold"] = run(rows, NUMBA_CACHE_DIR=empty, PYTENSOR_FLAGS=flags)
    table = [
        {"Step": name}
        | {title: f"{seconds[name]:.2f}" for title, (seconds, _) in runs.items()}
        | {"Mark": marks(name, small, large)}
        for name in small
    ]
    table.append({"Step": "Peak MB"} | {title: peak for title, (_, peak) in runs.items()})
    harness.print_table(f"Interfaces, {case}: CPU seconds", table)


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), help="default: all")
    parser.add_argument("--cold", action="store_true", help="also run on empty caches")
    arguments = parser.parse_args(argv)
    for case in arguments.cases or CASES:
        report(case, arguments.cold)


if __name__ == "__main__":
    main(sys.argv[1:])
