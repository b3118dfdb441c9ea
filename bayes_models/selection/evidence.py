"""The evidence of a selection model: its Bayes factor against the intercept alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import special

from bayes_models.selection.linear.criteria import NOT_GENERATIVE
from bayes_models.selection.model_prior import ModelPrior
from inference.arrays import Bools, Floats
from inference.comparison.evidence.bridge import solve_bridge
from inference.comparison.evidence.result import Evidence, data_digest
from inference.comparison.evidence.route import required

if TYPE_CHECKING:
    from bayes_models.selection.linear.specification import LinearSpecification

NULL_MODEL = "the intercept-only model"
#: Given draws, a space of more models than this is estimated from them and not enumerated.
MOST_ENUMERATED = 2**25
_PRIOR_DRAWS, _LEAST_ALLOWED = 4000, 100
_FOLDS = 3


def selection_evidence(
    specification: "LinearSpecification", posterior: xr.Dataset | None, rng: np.random.Generator
) -> Evidence:
    """The mean of the models' Bayes factors, under the prior over those that are possible."""
    prior = specification.model_prior
    sizes, log_counts = _sizes(prior, specification.basis.most_columns)
    if posterior is None or special.logsumexp(log_counts) <= math.log(MOST_ENUMERATED):
        found = Evidence(specification.enumerate(1).log_evidence, 0.0, "exact")
    else:

        def log_weight(models: Bools) -> Floats:
            weights = prior.log_weight(models)
            allowed = np.isfinite(weights)
            weights[allowed] += specification.log_bayes_factors(models[allowed])
            return weights

        visits = required(posterior)["included"].transpose("chain", "draw", "term").to_numpy()
        found = _log_total(log_weight, visits.astype(bool), rng)
        found = found.times(_prior_correction(prior, sizes, log_counts, log_weight, rng))
    name = specification.criterion.name
    notes = (f'prior="{name}" is a criterion that comes from no prior.',) * (name in NOT_GENERATIVE)
    data = data_digest([specification.data.outcome])
    return replace(found, relative_to=NULL_MODEL, notes=notes, data=data)


def _sizes(prior: ModelPrior, most_columns: int) -> tuple[np.ndarray, Floats]:
    """How many terms may join the forced ones, and the log of the number of ways for each."""
    forced, free = int(prior.data.forced.sum()), int((~prior.data.forced).sum())
    sizes = np.arange(min(prior.max_size, most_columns) - forced + 1)
    return sizes, -np.log1p(free) - special.betaln(sizes + 1, free - sizes + 1)


def _log_total(
    log_weight: Callable[[Bools], Floats], visits: Bools, rng: np.random.Generator
) -> Evidence:
    """Bridge to a proposal that is half the models seen, and half independent terms.

    The first half serves a concentrated posterior and the second a diffuse one. Each fold's
    proposal is fitted to the fold before it.
    """
    folds = np.array_split(visits.reshape(-1, visits.shape[2]), _FOLDS)
    ratios = []
    for place, fold in enumerate(folds):
        earlier = folds[place - 1]
        rates = np.clip(earlier.mean(axis=0), 1e-9, 1 - 1e-9)
        seen = earlier[list({key: row for row, key in enumerate(_keys(earlier))}.values())]
        shares = special.softmax(log_weight(seen))
        from_seen = rng.random((len(fold), 1)) < 0.5
        proposals = np.where(
            from_seen, rng.choice(seen, len(fold), p=shares), rng.random(fold.shape) < rates
        )
        models, share_of = np.vstack([fold, proposals]), dict(zip(_keys(seen), shares, strict=True))
        independent = models @ special.logit(rates) + np.log1p(-rates).sum()
        with np.errstate(divide="ignore"):
            recalled = np.log([share_of.get(key, 0.0) for key in _keys(models)])
        log_proposal = np.logaddexp(independent, recalled) - math.log(2)
        ratios.append((log_weight(models) - log_proposal).reshape(2, -1))
    at_draws, at_proposals = np.concatenate(ratios, axis=1)
    return solve_bridge(at_draws.reshape(visits.shape[:2]), at_proposals)


def _keys(models: Bools) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(models, axis=1)]


def _prior_correction(
    prior: ModelPrior,
    sizes: np.ndarray,
    log_counts: Floats,
    log_weight: Callable[[Bools], Floats],
    rng: np.random.Generator,
) -> Evidence:
    """One over the prior mass of the possible models: those of full rank, with their parents."""
    forced = prior.data.forced
    masses = log_counts + prior.rules.log_weight[sizes + forced.sum()]
    drawn = rng.choice(sizes, (_PRIOR_DRAWS, 1), p=special.softmax(masses))
    models = np.tile(forced, (_PRIOR_DRAWS, 1))
    models[:, ~forced] = rng.permuted(np.arange((~forced).sum()) < drawn, axis=1)
    allowed = int(np.isfinite(log_weight(models)).sum())
    if allowed < _LEAST_ALLOWED:
        problem = "The prior rules out too many models for it to be normalised by simulation."
        return Evidence(math.nan, math.inf, "simulation", (problem,))
    log_mass = float(special.logsumexp(masses)) + math.log(allowed / _PRIOR_DRAWS)
    return Evidence(-log_mass, math.sqrt(1 / allowed - 1 / _PRIOR_DRAWS), "simulation")
