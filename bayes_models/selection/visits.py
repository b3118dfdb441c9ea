"""Inclusion and model probabilities from the models that a sampler visited."""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayes_models.selection.specification import SelectionSpecification
from inference.arrays import Bools, Floats


def inclusion_estimates(post: xr.DataTree) -> tuple[Floats, Floats]:
    """Inclusion probabilities, Rao-Blackwellised if the sampler allows, and their standard errors."""
    from arviz_stats.base import array_stats  # slow to import

    values = post["posterior"]["included"]
    if "sample_stats" in post.children and "inclusion_probability" in post["sample_stats"]:
        values = post["sample_stats"]["inclusion_probability"]
    series = np.ascontiguousarray(values.transpose("term", "chain", "draw"), dtype=float)
    spread = series.std(axis=(1, 2))
    varying = spread > 0
    error = np.zeros(len(series))
    if varying.any():
        scaled = series[varying] / spread[varying, None, None]
        error[varying] = spread[varying] / np.sqrt(array_stats.ess(scaled, method="mean"))
    return series.mean(axis=(1, 2)), error


def rank_visited(
    specification: SelectionSpecification, visits: Bools, inclusion: Floats, top: int, edited: bool
) -> tuple[Bools, Floats, Floats | None, int]:
    """The best models, their probabilities and log Bayes factors, and how many were visited."""
    # The median model is often the best, even in a space so large that no chain stops on it.
    packed = np.ascontiguousarray(np.packbits(np.vstack([visits, inclusion > 0.5]), axis=1))
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
    models = np.unpackbits(packed[first], axis=1, count=visits.shape[1]).astype(bool)
    which = which[:-1]
    counts = np.bincount(which, minlength=len(models))
    log_prior = specification.model_prior.log_weight(models)
    log_factors = None if edited else specification.log_bayes_factors(models)
    if log_factors is not None:
        rank = log_prior + log_factors
        probability = np.exp(rank - _log_total(rank, which))
    else:
        probability = counts / len(visits)
        with np.errstate(divide="ignore"):
            rank = np.log(probability)
    best = np.argsort(-rank, kind="stable")[: min(top, np.isfinite(rank).sum())]
    null = np.flatnonzero(~models.any(axis=1) & (counts > 0))
    if log_factors is not None:
        log_factors = log_factors[best]
    elif len(null) and not edited:
        log_factors = rank[best] - log_prior[best] - (rank - log_prior)[null[0]]
    return models[best], probability[best], log_factors, int((counts > 0).sum())


def _log_total(log_weights: Floats, visits: np.ndarray) -> float:
    """Estimate the sum of all models' weights, by capture and recapture.

    The models of one half of the run have a known sum of weights, and the share of the other half
    that is spent in them estimates their probability. Shares of one run alone would overstate it.
    """
    halves = np.array_split(visits, 2)
    known = logsumexp(log_weights[np.concatenate([np.unique(half) for half in halves])])
    recaptured = np.isin(halves[0], halves[1]).sum() + np.isin(halves[1], halves[0]).sum()
    estimate = known - np.log(2 * max(recaptured, 1) / len(visits))
    return float(max(estimate, logsumexp(log_weights)))
