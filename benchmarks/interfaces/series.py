"""Hidden Markov models."""

import numpy as np
import pandas as pd

import bayes_models as bm
from benchmarks.interfaces import clusters, inputs
from benchmarks.interfaces.inputs import COLUMNS
from benchmarks.interfaces.steps import Case


def follow(step, table, families, states=3, plots=(), evidence=False, **options):
    model, post = step.fit(bm.hidden_markov_model, table, families, states, **options)
    found = step("decode", bm.decode, model, post)
    step.show(found, *plots)
    step("residuals", found.residuals)
    step("residuals given others", found.residuals, "others")
    step("predict", bm.predict, model, post, table)
    step("forecast", bm.forecast, model, post)
    step("impute", bm.impute, model, post)
    step.score(model, post, evidence)
    return model, post


def gaussian(step, rows, rng):
    table = inputs.groups(rows, rng, blank=0.05, stay=0.9)
    follow(step, table, bm.Gaussian(COLUMNS), plots=["plot", "plot_contours"], evidence=True)


def circular(step, rows, rng):
    table = inputs.survey(rows, rng, blank=0.05, stay=0.9)
    table["time"] = pd.date_range("2020-01-01", periods=rows, freq="h")
    families = [bm.VonMises(["wind", "wave"], degrees=True), bm.Gamma("spend")]
    follow(step, table, families, plots=["plot_contours", "plot_roses"], time="time")


def many_sequences(step, people, rng):
    table = inputs.survey(6 * people, rng, blank=0.05, stay=0.8)
    table["person"] = np.arange(len(table)) // 6
    families = [bm.Categorical("brand"), bm.Poisson("visits")]
    follow(step, table, families, sequence="person", transitions="age")


def many_states(step, states, rng):
    table = pd.DataFrame({"level": rng.normal(6.0 * inputs.labels(1500, rng, 0.8, states))})
    follow(step, table, bm.Gaussian("level"), states, ["plot_transitions"])


def latent(step, rows, rng):
    table = inputs.graded(rows, rng, stay=0.8).assign(person=np.arange(rows) // 10)
    family = clusters.latent_family(table, discriminative=2)
    model, post = follow(step, table, family, sequence="person")
    clusters.structure(step, model, post, "plot_trajectories")
    clusters.estimate(step, model, post)


CASES = {
    "markov": Case(gaussian, 800),
    "circular": Case(circular, 300),
    "many-sequences": Case(many_sequences, 80, "sequences"),
    "many-states": Case(many_states, 2, "states", pairs=True),
    "latent-markov": Case(latent, 100),
}
