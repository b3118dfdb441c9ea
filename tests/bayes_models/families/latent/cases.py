"""Simulated mixed tables, and exact answers for small ones."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats

from bayes_models.families.latent.assembly import Assembly
from bayes_models.families.latent.family import LatentGaussian


def table(rows, continuous, levels, *, missing=0.0, seed=0):
    """Unrelated columns x0, x1, ... and q0, q1, ..., with every level in use."""
    rng = np.random.default_rng(seed)
    cells = {f"x{i}": 10.0**i * rng.normal(3, 1, rows) for i in range(continuous)}
    cells |= {f"q{i}": rng.permutation(rows) % count for i, count in enumerate(levels)}
    data = pd.DataFrame(cells)
    return data.mask(rng.random(data.shape) < missing)


def family_of(data, **options):
    return LatentGaussian(
        data.filter(regex="^x").columns, data.filter(regex="^q").columns, **options
    )


def bound(data, components=3, **options):
    return family_of(data, **options).bind(data, np.ones(len(data)), components)


def scipy_log_density(family, variables):
    """Rows × components, from SciPy's multivariate normal density and distribution function."""
    prior, parts = family.prior, Assembly(np, family.prior, variables)
    cells, codes = family.features(), prior.codes(family.values)
    logs = np.zeros((len(cells), len(parts.mean)))
    for row, component in itertools.product(*map(range, logs.shape)):
        seen = np.flatnonzero(family.observed[row])
        x, z = seen[seen < prior.continuous], seen[seen >= prior.continuous]
        mean, covariance = parts.mean[component], parts.covariance[component]
        own, across = covariance[np.ix_(x, x)], covariance[np.ix_(x, z)]
        slopes = np.linalg.solve(own, across)
        if len(x):
            density = stats.multivariate_normal.logpdf(cells[row, x], mean[x], own)
            logs[row, component] += density - np.log(prior.scale[x]).sum()
        if len(z):
            ordinal = z - prior.continuous
            lower, upper = (parts.cuts[ordinal, codes[ordinal, row] + end] for end in (0, 1))
            given = stats.multivariate_normal(
                mean[z] + (cells[row, x] - mean[x]) @ slopes,
                covariance[np.ix_(z, z)] - across.T @ slopes,
                seed=0,
            )
            mass = given.cdf(upper.clip(-99, 99), lower_limit=lower.clip(-99, 99))
            logs[row, component] += np.log(max(mass, 1e-300))
    return logs
