"""Mixtures of each family, composite likelihood, and grids."""

from functools import partial

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from benchmarks.interfaces import inputs
from benchmarks.interfaces.inputs import COLUMNS
from benchmarks.interfaces.steps import QUIET, Case


def cluster(step, table, families, components=3, plots=(), evidence=False, **options):
    """Plots cost about the same for any model, so each case draws only a few."""
    model, post = step.fit(bm.mixture_model, table, families, components, **options)
    found = step("clusters", bm.clusters, model, post)
    step.show(found, *plots)
    step("clusters by VI", bm.clusters, model, post, loss="vi")
    step("predict", bm.predict, model, post, table)
    step("impute", bm.impute, model, post)
    step("complete", inference.complete, model, post)
    step.score(model, post, evidence)
    return model, post


def gaussian(step, rows, rng, blank=0.0, components=3):
    table = inputs.groups(rows, rng, blank)
    plots = ["plot_pairs", "plot_density"] if components == 3 else ["plot_n_clusters"]
    cluster(step, table, bm.Gaussian(COLUMNS), components, plots, evidence=components == 3)


def heavy_tails(step, rows, rng):
    """Some rows have a known class."""
    group = inputs.labels(rows, rng)
    table = pd.DataFrame(4 * np.eye(3, 4)[group] + rng.standard_t(4, (rows, 4)), columns=COLUMNS)
    table["known"] = np.where(rng.random(rows) < 0.1, group, np.nan)
    cluster(step, table, bm.StudentT(COLUMNS, bm.ModifiedCholesky()), labels="known")


def many_columns(step, columns, rng):
    centres, loadings = 2 * rng.normal(size=(3, columns)), rng.normal(size=(2, columns))
    values = rng.normal(centres[inputs.labels(400, rng)] + rng.normal(size=(400, 2)) @ loadings)
    table = pd.DataFrame(values).add_prefix("x")
    cluster(step, table, bm.Gaussian(table.columns, bm.FactorAnalytic(2)), plots=["plot_profiles"])


def survey(step, rows, rng):
    families = [bm.Categorical("brand"), bm.Poisson("visits"), bm.Gamma("spend")]
    families.append(bm.Cub("rating", feeling="age"))
    cluster(step, inputs.survey(rows, rng, 0.05), families, plots=["plot_profiles"])


def many_levels(step, levels, rng):
    """Each of three groups favours a third of the levels of eight items."""
    group = inputs.labels(1500, rng)[:, np.newaxis]
    third = np.where(rng.random((1500, 8)) < 0.9, group, rng.integers(3, size=(1500, 8)))
    table = pd.DataFrame(3 * rng.integers(levels // 3, size=third.shape) + third).add_prefix("item")
    cluster(step, inputs.blanked(table, rng, 0.05), bm.Categorical(table.columns))


def latent_family(table, **options):
    return bm.LatentGaussian(table.columns[:2], table.columns[2:7], **options)


def structure(step, model, post, *plots):
    found = step("latent_structure", bm.latent_structure, model, post)
    step.read(found, "noise", "loadings", "directions", "scores")
    step.show(found, *plots)


def latent(step, rows, rng):
    table = inputs.graded(rows, rng, 0.03)
    structure(
        step,
        *cluster(step, table, latent_family(table, discriminative=2)),
        "plot_noise",
        "plot_rows",
    )


def many_ratings(step, items, rng):
    table = inputs.ratings(250, rng, items)
    family = bm.LatentGaussian("age", table.columns[1:], discriminative=1)
    cluster(step, table, family, 2)


def estimate(step, model, post):
    fit = step("composite_fit", bm.composite_fit, model, random_seed=1)
    step.read(fit, "table", "estimates", "probabilities", "labels", "composite_labels")
    step.show(fit)
    step("beside", fit.beside, post)


def composite(step, rows, rng):
    table = inputs.graded(rows, rng)
    estimate(step, *step.fit(bm.mixture_model, table, latent_family(table), 3))


def grid(step, rows, rng):
    table = inputs.groups(rows, rng)
    axes = {"components": [1, 3], "covariance": ["EEE", "VVV"]}
    found = step("grid, with sampling", bm.grid, table, bm.Gaussian(COLUMNS), **axes, **QUIET)
    step.show(found, "plot")
    step("predict", found.predict, table)
    step("co_clustering", found.co_clustering)
    step("average", found.average, lambda model, post: post["posterior"]["weight"].max().item())
    fits = {name: fit for name, fit in found.fits.items() if name[0] == 3}
    step("compare", inference.compare, fits, folds=0, **QUIET)


CASES = {
    "mixture": Case(gaussian, 600),
    "blanks": Case(partial(gaussian, blank=0.1, components="sparse"), 200),
    "dirichlet": Case(partial(gaussian, components="dirichlet"), 200),
    "heavy-tails": Case(heavy_tails, 400),
    "many-columns": Case(many_columns, 8, "columns"),
    "survey": Case(survey, 400),
    "many-levels": Case(many_levels, 6, "levels"),
    "latent": Case(latent, 120),
    "many-ratings": Case(many_ratings, 2, "columns", pairs=True),
    "composite": Case(composite, 150),
    "grid": Case(grid, 200),
}
