"""The simulation behind the default priors of provider models."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import adjusted_rand_score

import bayes_models as bm
import inference
from bayes_models.priors import Gamma
from benchmarks import harness

RUNS, PROVIDERS, PATIENTS = 10, 60, 500
CANDIDATES = {
    "α ~ U(0, 30), σ ~ U(0, 10) (the paper)": bm.ProviderPriors.guglielmi(),
    "α ~ Gamma(2, 0.5), σ ~ U(0, 2)": bm.ProviderPriors(concentration=Gamma(2, 0.5)),
    "α ~ Gamma(1, 0.25), σ ~ U(0, 2)": bm.ProviderPriors(concentration=Gamma(1, 0.25)),
    "α ~ Gamma(2, 2), σ ~ U(0, 2) (default)": bm.ProviderPriors(),
}


def fitted_card(effects, priors, rng, patients=PATIENTS):
    deaths = rng.binomial(patients, expit(logit(0.2) + effects))
    table = pd.DataFrame({"site": [f"{j:02}" for j in range(PROVIDERS)], "deaths": deaths})
    model = bm.provider_model(
        "deaths ~ 1", table.assign(cases=patients), provider="site", trials="cases", priors=priors
    )
    post = inference.sample(model, random_seed=rng, progressbar=False)
    return post.posterior, bm.report_card(model, post, outcome="adverse").table.sort_index()


def one_run(priors, seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(PROVIDERS) % 3
    draws, three = fitted_card(groups - 1.0, priors, rng)
    sparse, _ = fitted_card(groups - 1.0, priors, rng, patients=30)
    _, alike = fitted_card(np.zeros(PROVIDERS), priors, rng)
    spread = rng.normal(0, 0.3, PROVIDERS)
    smooth, continuum = fitted_card(spread, priors, rng)
    lower, upper = smooth["provider_effect"].quantile([0.025, 0.975], ["chain", "draw"]) - logit(
        0.2
    )
    return {
        "Three groups: clusters": float(draws["n_clusters"].mean()),
        "Three groups: ARI": adjusted_rand_score(groups, three["cluster"]),
        "Three groups, 30 patients each: clusters": float(sparse["n_clusters"].mean()),
        "All alike: share of runs with a flag": float(alike["flagged"].any()),
        "Continuum: 95% coverage": float(((lower < spread) & (spread < upper)).mean()),
        "Continuum: flags": float(continuum["flagged"].sum()),
        "Continuum: false flags": float(continuum["flagged"][spread <= np.median(spread)].sum()),
    }


def main():
    warnings.simplefilter("always", inference.ConvergenceWarning)
    rows = [
        {"Prior": name}
        | pd.DataFrame(one_run(priors, seed) for seed in range(RUNS)).mean().to_dict()
        for name, priors in CANDIDATES.items()
    ]
    harness.print_table(f"Priors, over {RUNS} runs of {PROVIDERS} providers × {PATIENTS}", rows)
