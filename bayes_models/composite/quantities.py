"""The posterior's identified quantities at the maximum, with errors by the delta method."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize, special, stats

from bayes_models.composite.godambe import ENOUGH_SEQUENCES, STEP, Sandwich
from bayes_models.composite.likelihood import CompositeLikelihood
from bayes_models.composite.parameters import Chart
from bayes_models.composite.problem import Problem
from bayes_models.families.latent.assembly import Assembly
from bayes_models.families.latent.reduction import find_subspace
from inference.arrays import Floats, Ints
from inference.decisions.draws import evenly_spaced

STATISTICS = ["estimate", "standard_error", "lower", "upper"]
_POINTS_AT_ONCE = 64
#: A state's expected share of the rows is averaged over at most this many distances from a start.
_MOST_TIMES = 100

type Scale = tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]
#: Intervals are symmetric on a scale with no bounds: the map to it, its slope, and the map back.
_PLAIN: Scale = (np.positive, np.ones_like, np.positive)
_LOGIT: Scale = (special.logit, lambda p: 1 / (p * (1 - p)), special.expit)
_FISHER: Scale = (np.arctanh, lambda r: 1 / (1 - r * r), np.tanh)
_SCALES: dict[str, Scale] = {
    "sd": (np.log, np.reciprocal, np.exp),
    **dict.fromkeys(["correlation", "loadings"], _FISHER),
    **dict.fromkeys(["weight", "transition", "initial", "noise"], _LOGIT),
}


def summarise(
    likelihood: CompositeLikelihood,
    chart: Chart,
    free: Floats,
    sandwich: Sandwich,
    prob: float,
    coords: Mapping[str, Any],
) -> xr.Dataset:
    """Each quantity, with a first dimension ``statistic``. A fixed entry has an error of 0."""
    problem, prior = likelihood.problem, likelihood.layout.prior
    values = _standard_values(problem, chart, free + STEP * np.eye(len(free) + 1, len(free), -1))
    reach, found = stats.t.ppf((1 + prob) / 2, sandwich.degrees_of_freedom), {}
    for name, near in values.items():
        estimate, slopes = near[0].copy(), (near[1:] - near[0]).reshape(len(free), -1) / STEP
        errors = np.where(sandwich.undetermined(slopes), np.nan, sandwich.standard_errors(slopes))
        errors = errors.reshape(estimate.shape)
        if name == "initial" and not knows_initial(problem):
            errors[:] = np.nan
        if name == "correlation":
            errors = np.where(np.isnan(errors.mT), np.nan, errors)
            for i, j in unidentified_pairs(likelihood):
                for each in (estimate, errors):
                    each[:, i, j] = each[:, j, i] = np.nan
        there, slope, back = _SCALES.get(name, _PLAIN)
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = [back(there(estimate) + s * reach * errors * slope(estimate)) for s in (-1, 1)]
        table = np.stack([estimate, errors, *np.where(errors == 0, estimate, ends)])
        if name in ("mean", "sd"):
            table *= prior.scale
            table[[0, 2, 3]] += prior.centre * (name == "mean")
        found[name] = (("statistic", *_dims(problem.noun)[name]), table)
    labels = {**coords, "statistic": STATISTICS, "factor": range(1, prior.own + 1)}
    summary = xr.Dataset(found)
    return summary.assign_coords({dim: list(labels[str(dim)]) for dim in summary.dims})


def as_table(summary: xr.Dataset) -> pd.DataFrame:
    """One row for each free entry, named as ArviZ names it."""
    parts, statistics = [], summary["statistic"].to_numpy().tolist()
    for name, array in summary.items():
        keep = array.to_numpy()[1] != 0
        if name == "correlation":
            keep &= ~np.tri(keep.shape[-1], dtype=bool)
        places = zip(array.dims[1:], np.nonzero(keep), strict=True)
        labels = zip(*(array[dim].to_numpy()[at].astype(str) for dim, at in places), strict=True)
        index = [f"{name}[{', '.join(each)}]" for each in labels]
        parts.append(pd.DataFrame(array.to_numpy()[:, keep].T, index, statistics))
    return pd.concat(parts)


def with_posterior(summary: xr.Dataset, draws: xr.Dataset, noun: str) -> xr.Dataset:
    """Add the means and sds of the draws, whose components are matched to the summary's."""
    shared = [name for name in summary if name in draws]
    over, names = ["chain", "draw"], xr.Variable("statistic", ["posterior_mean", "posterior_sd"])
    theirs = xr.concat([draws[shared].mean(over), draws[shared].std(over)], names)
    mean, sd = (summary[name].to_numpy()[0][:, np.newaxis] for name in ("mean", "sd"))
    other_mean, other_sd = (theirs[name].to_numpy()[0] for name in ("mean", "sd"))
    apart = np.square(mean - other_mean) / (sd * other_sd) + 2 * np.log(sd / other_sd) ** 2
    order = optimize.linear_sum_assignment(apart.sum(axis=2))[1]
    dims = [dim for dim in (noun, "next_state") if dim in theirs.dims]
    theirs = theirs.isel(dict.fromkeys(dims, order)).assign_coords({d: summary[d] for d in dims})
    return xr.concat([summary[shared], theirs], "statistic", join="exact")


def knows_initial(problem: Problem) -> bool:
    """A few first rows give no standard error for their distribution."""
    seen = problem.family.observed.any(axis=1)
    return problem.chain.states == 1 or int(seen[problem.edges[:-1]].sum()) >= ENOUGH_SEQUENCES


def unidentified_pairs(likelihood: CompositeLikelihood) -> Iterator[tuple[int, int]]:
    """Ordinal pairs whose table is all that tells of their correlations, and has too few cells."""
    problem, prior = likelihood.problem, likelihood.layout.prior
    alone = likelihood.blocks == "three" or not prior.continuous
    if alone and problem.series is None and not prior.reduced:
        for i, j in combinations(range(len(prior.levels)), 2):
            if (prior.levels[i] - 1) * (prior.levels[j] - 1) < problem.chain.states:
                yield prior.continuous + i, prior.continuous + j


def _dims(noun: str) -> dict[str, tuple[str, ...]]:
    return {
        **dict.fromkeys(["weight", "initial"], (noun,)),
        "transition": (noun, "next_state"),
        **dict.fromkeys(["mean", "sd"], (noun, "column")),
        "correlation": (noun, "column", "other_column"),
        "threshold": ("cut",),
        "noise": ("column",),
        **dict.fromkeys(["loadings", "directions"], ("column", "factor")),
    }


def _standard_values(problem: Problem, chart: Chart, points: Floats) -> dict[str, Floats]:
    """By the posterior's own code, with points for draws. Standard units keep differences exact."""
    prior, factors = problem.family.prior, chart.factors(points)
    variables = chart.variables(factors)
    unitless = replace(prior, centre=np.zeros(prior.size), scale=np.ones(prior.size))
    parts = (
        Assembly(np, unitless, {n: v[at : at + _POINTS_AT_ONCE] for n, v in variables.items()})
        for at in range(0, len(points), _POINTS_AT_ONCE)
    )
    named = [part.identified() for part in parts]
    values = problem.chain.named(factors.logits)
    for name, first in named[0].items():
        fixed = name == "threshold" and first.ndim == 1
        values[name] = np.concatenate(
            [[first] * len(points)] if fixed else [n[name] for n in named]
        )
    if prior.reduced:
        shares = problem.chain.shares(factors.logits, _elapsed(problem))
        subspace = find_subspace(problem.family, variables, shares)
        values["noise"] = 1 - np.square(subspace.loadings).sum(axis=2)
        values |= {"loadings": subspace.loadings, "directions": subspace.directions}
    return values


def _elapsed(problem: Problem) -> Ints:
    """How many steps into their sequences the rows lie, thinned if those are many."""
    clock = np.cumsum(problem.steps)
    elapsed = np.sort(clock - np.repeat(clock[problem.edges[:-1]], np.diff(problem.edges)))
    many = len(np.unique(elapsed)) > _MOST_TIMES
    return elapsed[evenly_spaced(len(elapsed), _MOST_TIMES)] if many else elapsed
