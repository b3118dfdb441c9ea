"""Graphs, linkage, decisions, calibration, and the pieces for one's own PyMC models."""

import numpy as np
import pandas as pd
import xarray as xr

import bayes_models as bm
import inference
from benchmarks.interfaces import inputs
from benchmarks.interfaces.steps import QUIET, Case


def connect(step, table, **options):
    model, post = step.fit(bm.graph_model, table, **options)
    found = step("edges", bm.edges, model, post)
    step.read(found, "directed", "bidirected", "median")
    step.show(found, "plot", "plot_probabilities")
    graph = step("choose", found.choose, rate=0.1)
    step.show(graph, "plot")
    step("refit, declared", graph.refit)
    step.score(model, post)
    return model, post


def graphs(step, rows, rng):
    connect(step, inputs.regression(rows, rng, 7))


def ordered_graph(step, columns, rng):
    """Each column has the one before it as its parent."""
    table = pd.DataFrame(rng.normal(size=(500, columns)).cumsum(axis=1)).add_prefix("x")
    connect(step, table, order=list(table.columns), bidirected=False)


def factor_graph(step, rows, rng):
    values = rng.normal(np.repeat(rng.normal(size=(rows, 2)), 4, axis=1))
    table = inputs.blanked(pd.DataFrame(values, columns=list("abcdefgh")), rng, 0.05)
    model, post = connect(step, table, latents={"speed": list("abcd"), "skill": list("efgh")})
    found = step("factors", bm.factors, model, post)
    step.read(found, "scores", "score_sd")
    step.show(found)
    step("impute", bm.impute, model, post)
    step("complete", inference.complete, model, post)


def linkage(step, rows, rng):
    fields = {"street": rows, "born": 70, "town": 30, "job": 12}
    left = pd.DataFrame({name: rng.integers(size, size=rows) for name, size in fields.items()})
    left["name"] = ["".join(name) for name in rng.choice(list("aeioubdklmnrst"), (rows, 7))]
    right = left.mask(rng.random(left.shape) < 0.08, left.to_numpy()[::-1]).iloc[: rows // 2]
    model, post = step.fit(bm.linkage_model, left, right.astype(left.dtypes), on=list(left))
    step.show(step("links", bm.links, model, post, review=0.2), "plot", "plot_levels")
    step("links by F-measure", bm.links, model, post, objective="f-measure")
    step("complete", inference.complete, model, post)
    step("log_likelihood", bm.log_likelihood, model, post, draws=250)


def decisions(step, units, rng):
    shape = 4, 1000, units
    draws = rng.normal(rng.normal(size=units), size=shape)
    found = step("decide", inference.decide, draws, 0.0, worse="above", loss=inference.Linex())
    step.show(found)
    for loss in (inference.ZeroOne(), inference.Absolute(), inference.Squared()):
        step(f"decide, {loss}", inference.decide, draws, "median", worse="below", loss=loss)
    step("bayes_actions", inference.bayes_actions, draws, lambda a, x: abs(a - x), [-1, 0, 1])
    step("rank_intervals", inference.rank_intervals, draws)
    del draws

    truth, guess = rng.integers(4, size=units, dtype="i1"), rng.integers(5, size=shape, dtype="i1")
    labels = np.where(rng.integers(10, size=shape, dtype="i1") > 0, truth, guess)
    costs = pd.DataFrame(rng.random((3, 5)))
    step("bayes_actions, by table", inference.bayes_actions, labels, costs)
    step("co_clustering", inference.co_clustering, labels)
    for loss in ("vi", "binder"):
        step(f"summary_partition, {loss}", inference.summary_partition, labels, loss)
    chance = xr.DataArray(rng.dirichlet([3, 2, 1], (4, 250, units)), dims=["chain", "draw", *"uk"])
    step.show(step("classify", inference.classify, chance))


def tables(step, rows, rng):
    """What is decided or pooled from tables, with no draws."""
    chance = rng.dirichlet([0.3] * 4, rows)
    step("classify", inference.classify, pd.DataFrame(chance))
    step("discoveries", inference.discoveries, chance[:, 0])
    left = np.repeat(np.arange(rows), 3)
    pairs = pd.DataFrame({"left": left, "right": left + np.tile([0, 1, 2], rows)})
    pairs["probability"] = chance[:, :3].ravel()
    step.show(step("best_matching", inference.best_matching, pairs, missed_link=3), "plot")
    step("best_matching by F-measure", inference.best_matching, pairs, objective="f-measure")
    step("pool", inference.pool, rng.normal(size=(20, rows)), rng.uniform(1, 2, (20, rows)))
    logs = rng.normal(size=rows // 100)
    evidences = {k: inference.Evidence(log, 0.03, "bridge sampling") for k, log in enumerate(logs)}
    step("model_probabilities", inference.model_probabilities, evidences)
    step("bayes_factor", inference.bayes_factor, evidences[0], evidences[1])


def calibration(step, runs, rng):
    model = bm.provider_model("died ~ age", inputs.patients(240, rng), provider="site")
    step.show(step("calibrate, with sampling", inference.calibrate, model, runs, **QUIET), "plot")


def own_model(step, rows, rng):
    """What NUTS needs of the distributions: compiling them, and 100 gradients."""
    import pymc as pm

    def build():
        with pm.Model() as model:
            moves = pm.Dirichlet("moves", np.ones((3, 3)))
            priors = bm.MOM, bm.EMOM, bm.TMOM
            level = [prior(prior.__name__, 1.0, initval=1.0) for prior in priors]
            bm.HiddenMarkov("a", moves, pm.Normal.dist(level), observed=table["a"])
            density = pm.logp(pm.Normal.dist(level), table[["b"]].to_numpy())
            pm.Potential("b", bm.forward_log_likelihood(density, moves))
        return model

    table = inputs.groups(rows, rng, stay=0.9)
    model = step("build", build)
    gradient = step("compiling for a sampler", model.compile_dlogp)
    point = step("a sampler's first point", model.initial_point)
    step("a sampler's first gradient", gradient, point)
    step("100 gradients", lambda: [gradient(point) for _ in range(100)])


CASES = {
    "graphs": Case(graphs, 300),
    "ordered-graph": Case(ordered_graph, 3, "columns", pairs=True),
    "factor-graph": Case(factor_graph, 200),
    "linkage": Case(linkage, 300, pairs=True),
    "decisions": Case(decisions, 300, "units"),
    "tables": Case(tables, 5000),
    "calibration": Case(calibration, 20, "runs"),
    "own-model": Case(own_model, 1000),
}
