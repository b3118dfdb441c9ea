"""Warp-III bridge sampling on arrays, with an error that allows for autocorrelation."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit

from inference.arrays import Floats
from inference.comparison.evidence.proposal import Normal, fit_normal
from inference.comparison.evidence.result import Evidence

#: From points × coordinates to the unnormalised log-density of each point.
type LogDensity = Callable[[Floats], Floats]

METHOD = "bridge sampling"
#: The least number of independent draws, on each side, where posterior and proposal overlap.
MIN_OVERLAPPING = 25
MIN_ESS = 50
MAX_R_HAT = 1.1
#: In standard errors: how far the draws may depart from what the log-density implies.
MAX_MISFIT = 5.0
_FOLDS = 5
#: A costly density is first evaluated at as many draws as this time allows, but at no fewer than
#: these in all and in each chain. They are doubled until the estimate is reliable to this error.
_SECONDS, _FEWEST, _FEWEST_EACH, _ENOUGH_ERROR = 1.0, 200, 20, 0.1


def bridge(
    draws: Floats, log_density: LogDensity, rng: np.random.Generator, seconds_each: float = 0.0
) -> Evidence:
    """Estimate the log of a density's integral from its draws, shaped (chain, draw, coordinate).

    A proposal fitted to the draws that it is compared with would bias the estimate. So each fold
    gets one fitted to the two folds before it, in a ring. No two folds serve each other, which
    would correlate their errors.

    `seconds_each` is a guess at the cost of a point. No clock is read, so that seeds repeat.
    """
    chains, length, dimension = draws.shape
    flat = draws.reshape(-1, dimension)
    folds = np.array_split(np.arange(len(flat)), _FOLDS)
    normals = [fit_normal(flat[np.r_[folds[k - 2], folds[k - 1]]]) for k in range(_FOLDS)]
    ratios, done = np.empty((2, len(flat))), np.zeros(len(flat), bool)
    problems = _chain_problems(draws, log_density)
    for stride in _strides(chains, length, seconds_each):
        wanted = np.tile(np.arange(length) % stride == 0, chains)
        for fold, normal in zip(folds, normals, strict=True):
            new = fold[wanted[fold] & ~done[fold]]
            ratios[:, new] = _log_ratios(flat[new], normal, log_density, rng)
        done = wanted
        found = solve_bridge(ratios[0, done].reshape(chains, -1), ratios[1, done])
        if problems or (found.reliable and found.error < _ENOUGH_ERROR):
            break
    notes = (f"Uses one draw in {stride}, to save time. Pass `draws=` for more.",) * (stride > 1)
    return replace(found, problems=problems or found.problems, notes=notes)


def _strides(chains: int, length: int, seconds_each: float) -> list[int]:
    """Powers of two, down to 1. A draw takes four evaluations."""
    most, strides = min(chains * length / _FEWEST, length / _FEWEST_EACH), [1]
    while 4 * chains * length * seconds_each > strides[0] * _SECONDS and 2 * strides[0] <= most:
        strides.insert(0, 2 * strides[0])
    return strides


def _log_ratios(
    draws: Floats, normal: Normal, log_density: LogDensity, rng: np.random.Generator
) -> Floats:
    """Log of the warped density over the proposal's, at the draws and at as many proposals."""
    points = np.concatenate([draws, normal.draw(rng, len(draws))])
    logs = log_density(np.concatenate([points, 2 * normal.centre - points])).reshape(2, -1)
    if not np.isfinite(logs[0, : len(draws)]).all():
        raise ValueError(
            "The model's log-density is not finite at some of the draws, so they are not "
            "draws of this model."
        )
    # Far in the tails, overflow gives NaN or +inf where the density is nil.
    logs = np.where(np.isfinite(logs), logs, -np.inf)
    warped = np.logaddexp(*logs) - np.log(2)
    return np.reshape(warped - normal.log_density(points), (2, -1))


class _Mean(NamedTuple):
    value: float
    variance: float


def _mean(terms: Floats) -> _Mean:
    """Of independent terms, or of (chain, draw) terms with their autocorrelation."""
    size = terms.size if terms.ndim == 1 else _ess(terms)
    return _Mean(float(terms.mean()), float(terms.var(ddof=1)) / size)


def _ess(terms: Floats) -> float:
    spread = terms.std()
    if not spread > 0:
        return terms.size
    return min(float(array_stats.ess((terms - terms.mean()) / spread, method="mean")), terms.size)


def solve_bridge(at_draws: Floats, at_proposals: Floats) -> Evidence:
    """Solve Meng and Wong's equation for the optimal bridge, and judge the solution.

    Both arguments are logs of the density over a normalised proposal: at (chain, draw) draws of
    the former, and at independent draws of the latter.
    """
    origin = float(np.median(at_draws))
    if not np.isfinite(at_proposals).any():
        return Evidence(np.nan, np.inf, METHOD, (_poor_overlap(0.0),))
    at_draws, at_proposals = at_draws - origin, at_proposals - origin
    ess = _ess(at_draws)
    odds = ess / at_proposals.size

    def shares(log: float) -> tuple[Floats, Floats]:
        """At each point, the probability that it came from the other sample."""
        pivot = log - np.log(odds)
        return expit(pivot - at_draws), expit(at_proposals - pivot)

    def imbalance(log: float) -> float:
        of_draws, of_proposals = shares(log)
        return odds * of_draws.mean() - of_proposals.mean()

    finite = np.concatenate([at_draws.ravel(), at_proposals[np.isfinite(at_proposals)]])
    log = brentq(imbalance, max(finite.min(), -1e15) - 50, finite.max() + 50, maxiter=500)
    of_draws, of_proposals = shares(log)
    overlapping = float(of_proposals.sum())
    error = np.inf
    if overlapping > 1e-100:
        error = np.sqrt(sum(_mean(each / each.mean()).variance for each in shares(log)))

    problems = []
    if ess < MIN_ESS:
        problems.append(f"The draws count for only {ess:.0f} independent ones: sample for longer.")
    elif overlapping < MIN_OVERLAPPING:
        problems.append(_poor_overlap(overlapping))
    elif (misfit := _misfit(of_draws, of_proposals, odds)) > MAX_MISFIT:
        problems.append(
            f"The draws depart from the model's density by {misfit:.0f} standard errors: they are "
            "approximate, have not converged, or come from another model."
        )
    return Evidence(origin + log, float(error), METHOD, tuple(problems))


def _misfit(of_draws: Floats, of_proposals: Floats, odds: float) -> float:
    """Test the bridge identity on a second function, which only true draws also satisfy."""
    weights = of_proposals * (1 - of_proposals)
    centre = (weights * of_proposals).sum() / weights.sum()
    left = _mean(odds * of_draws * (1 - of_draws - centre))
    right = _mean(of_proposals * (of_proposals - centre))
    return abs(left.value - right.value) / np.sqrt(left.variance + right.variance + 1e-24)


def _poor_overlap(overlapping: float) -> str:
    return (
        f"Overlap is poor: about {overlapping:.0f} draws lie where the posterior and its "
        f"approximation meet, and {MIN_OVERLAPPING} are needed. Use more draws, or a "
        "parameterisation that is closer to normal."
    )


def _chain_problems(draws: Floats, log_density: LogDensity) -> tuple[str, ...]:
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    within, between = split.var(axis=1, ddof=1).mean(axis=0), split.mean(axis=1).var(axis=0, ddof=1)
    if not (within > 0).all() or _too_narrow(draws, log_density):
        return ("A parameter does not move within the chains.",)
    r_hat = np.sqrt(1 - 1 / half + between / within).max()
    if r_hat > MAX_R_HAT:
        return (
            f"The chains disagree (R-hat {r_hat:.2f}): they are too short or in several modes.",
        )
    return ()


def _too_narrow(draws: Floats, log_density: LogDensity) -> bool:
    """Whether the density is still flat five standard deviations away, along some coordinate."""
    point, steps = draws[0, -1], np.diag(5 * draws.std(axis=(0, 1)))
    logs = log_density(np.vstack([point, point + steps, point - steps]))
    return bool((np.abs(logs[1:] - logs[0]) < 0.05).reshape(2, -1).all(axis=0).any())
