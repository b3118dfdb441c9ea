"""Tables, and a slow oracle that shares no numerical code with the product."""

import itertools
import math

import formulaic
import numpy as np
import pandas as pd
from scipy import integrate, special

import inference

MIXTURES = ["zellner-siow", "hyper-g", "intrinsic"]
GENERATIVE = [*MIXTURES, "g", "benchmark"]
PRIORS = [*GENERATIVE, "schwarz", "fractional", "incoherent-fractional"]
#: Factors, interactions of each kind, and plain columns on either side of them.
MIXED = "y ~ x0 + f * x1 + f * h + x1 * x2 + x3"


def numeric(rows, columns, seed=0, correlation=0.5, effects=(0.6, -0.4, 0.2)):
    rng = np.random.default_rng(seed)
    x = math.sqrt(1 - correlation) * rng.standard_normal((rows, columns))
    x += math.sqrt(correlation) * rng.standard_normal((rows, 1))
    y = x[:, : len(effects)] @ effects + rng.standard_normal(rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def mixed(rows=48):
    table = numeric(rows, 4).assign(f=np.resize(list("abc"), rows), h=np.resize(list("uv"), rows))
    table["y"] += 0.7 * (table["f"] == "c") * (1 + table["x1"])
    return table.assign(x1=3 + 2 * table["x1"])


def sample(model, draws=None, seed=0):
    return inference.sample(model, draws, random_seed=seed, cores=1, progressbar=False)


def log_fixed_g(g, n, size, ratio, base=0):
    """La Rocca's equation 4."""
    return (n - size - 1) / 2 * np.log1p(g) - (n - base - 1) / 2 * np.log1p(g * ratio)


def by_quadrature(prior, n, size, ratio, base=0, a=3.0):
    """A mixture's log Bayes factor and the posterior mean of g / (1 + g), on a very fine grid."""
    t = np.linspace(-40, 110, 6001 if size < 20 else 60_001)
    g = np.exp(t)
    if prior == "zellner-siow":
        log_prior = 0.5 * math.log(n / (2 * math.pi)) - t / 2 - n / (2 * g)
    elif prior == "hyper-g":
        log_prior = math.log(a / 2 - 1) + t - a / 2 * np.log1p(g)
    else:  # equation 6, with the angle's cotangent at exp(t)
        g, log_prior = n * (1 + g**2) / (size + 2), math.log(2 / math.pi) - np.logaddexp(t, -t)
    terms = log_prior + log_fixed_g(g, n, size, ratio, base)
    weights = np.exp(terms - terms.max())
    total = integrate.trapezoid(weights, t)
    return terms.max() + math.log(total), integrate.trapezoid(weights * g / (1 + g), t) / total


def log_factor_and_shrinkage(prior, n, p, size, ratio):
    if size == 0:
        return 0.0, 1.0
    if prior in MIXTURES:
        return by_quadrature(prior, n, size, ratio)
    if prior in GENERATIVE:
        g = n if prior == "g" else max(n, p**2)
        return log_fixed_g(g, n, size, ratio), g / (1 + g)
    if prior == "schwarz":
        return -size / 2 * math.log(n) - n / 2 * math.log(ratio), 1.0
    m = 2 + (p if prior == "fractional" else size)
    gammas = special.gammaln(np.array([m - 1, n - size - 1, m - size - 1, n - 1]) / 2)
    return gammas @ [1, 1, -1, -1] - (n - m) / 2 * math.log(ratio), 1.0


def brute_force(formula, table, prior, log_prior=None, include=(), max_size=math.inf):
    """Every allowed model by least squares: their table, best first, and the averaged slopes."""
    y, x = formulaic.model_matrix(formula, table)
    terms = {str(term): index for term, index in x.model_spec.term_indices.items() if term.degree}
    y, x = (each.to_numpy(float) - each.to_numpy(float).mean(axis=0) for each in (y["y"], x))
    (n, width), free, rows = x.shape, len(terms) - len(include), []
    for size in range(min(len(terms), max_size) + 1):
        for chosen in itertools.combinations(terms, size):
            needed = {*include, *(part for term in chosen for part in term.split(":"))}
            columns = [column for term in chosen for column in terms[term]]
            if not needed <= set(chosen) or len(columns) > n - 2:
                continue
            coef = np.zeros(width)
            coef[columns], _, rank, _ = np.linalg.lstsq(x[:, columns], y, rcond=1e-9)
            if rank == len(columns):
                ratio = np.square(y - x @ coef).sum() / (y @ y)
                log_factor, shrinkage = log_factor_and_shrinkage(prior, n, width - 1, rank, ratio)
                k = size - len(include)
                weight = log_prior(k, free) if log_prior else special.betaln(1 + k, 1 + free - k)
                rows.append((chosen, log_factor, weight, shrinkage * coef[1:]))
    models = pd.DataFrame(rows, columns=["terms", "log_bayes_factor", "log_prior", "coef"])
    models["probability"] = special.softmax(models["log_bayes_factor"] + models["log_prior"])
    coef = models["probability"].to_numpy() @ np.stack(models["coef"])
    return models.sort_values("probability", ascending=False), coef
