"""Provider models, the command, and variable selection."""

from functools import partial

import bayes_models as bm
import inference
from benchmarks.interfaces import inputs
from benchmarks.interfaces.steps import QUIET, Case


def providers(step, rows, rng, outcome="died", each=80, **options):
    table = inputs.patients(rows, rng, each)
    formula = f"{outcome} ~ age + C(ward)"
    model, post = step.fit(bm.provider_model, formula, table, provider="site", **options)
    card = step("report_card", bm.report_card, model, post, outcome="adverse")
    plots = ["caterpillar", "funnel", "sensitivity", "calibration"]
    if "effects" not in options:
        step("co_clustering", card.co_clustering)
        plots.append("co_clustering")
    step.show(card, *(f"plot_{name}" for name in plots))
    step("sensitivity", card.sensitivity)
    step("discoveries", card.discoveries)
    step("to_csv", card.to_csv, "card.csv")
    step("predict", bm.predict, model, post, table)
    step("complete", inference.complete, model, post)
    step("predictive_loss", inference.predictive_loss, model, post)
    step.score(model, post)


def many_providers(step, count, rng):
    providers(step, 4 * count, rng, "falls", 4, exposure="days", effects="normal")


def command(step, rows, rng):
    from bayes_models.command import main

    inputs.patients(rows, rng).to_csv("in.csv", index=False)
    flags = "report-card in.csv --formula died~age+C(ward) --provider site --outcome adverse"
    if step("command, with sampling", main, [*flags.split(), "--out", f"{rows}.html"]):
        raise RuntimeError("The command failed.")


def select(step, table, evidence=False, **options):
    model, post = step.fit(bm.selection_model, "y ~ .", table, **options)
    space = step("model_space", bm.model_space, model, post)
    step.read(space, "coefficients", "draws", "highest", "median")
    step.show(space)
    step("predict", bm.predict, model, post, table)
    step("predictive_loss", inference.predictive_loss, model, post)
    step.score(model, post, evidence)
    return model, post, space


def linear(step, rows, rng):
    table = inputs.regression(rows, rng, 18)
    model, _, sampled = select(step, table, evidence=True)
    exact = step("enumerate", bm.model_space, model)
    step("predict, enumerated", bm.predict, model, exact, table)
    step.plot(exact.plot_coefficient, "x0")
    step.plot(bm.plot_priors, {"sampled": sampled, "exact": exact})
    step("bayes_factor", bm.bayes_factor, "y ~ .", "y ~ x0 + x1", table)


def many_terms(step, terms, rng):
    _, _, space = select(step, inputs.regression(400, rng, terms))
    for plot in (space.plot_inclusion, space.plot_models, space.plot_coefficients):
        step.plot(plot)


def moment_prior(step, rows, rng):
    tau = step("tau_for_effect", bm.tau_for_effect, 0.2)
    model, _, _ = select(step, inputs.regression(rows, rng, 12), prior="mom", tau=tau)
    step.show(step("choose_tau, with sampling", bm.choose_tau, model, [tau, 4 * tau], **QUIET))


def probit(step, rows, rng):
    table = inputs.regression(rows, rng, 18)
    table["y"] = table["y"] > 0
    model, post, _ = select(step, table, family="probit", prior="mom")
    step("predict with costs", bm.predict, model, post, table, costs={False: 1, True: 3})


CASES = {
    "providers": Case(providers, 1200),
    "measurements": Case(partial(providers, outcome="pain"), 700),
    "many-providers": Case(many_providers, 150, "providers"),
    "command": Case(command, 1200),
    "linear": Case(linear, 700),
    "many-terms": Case(many_terms, 30, "terms"),
    "moment-prior": Case(moment_prior, 500),
    "probit": Case(probit, 400),
}
