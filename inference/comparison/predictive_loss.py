"""The posterior predictive loss of Gelfand and Ghosh (1998)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pymc as pm
import xarray as xr

from inference.arrays import Floats
from inference.decisions.draws import blocks
from inference.decisions.monte_carlo import standard_error
from inference.sampling.contract import find_specification
from inference.sampling.edits import find_edit
from inference.sampling.provenance import (
    check_data,
    check_variables,
    checked_specification,
)
from inference.sampling.tree import labelled_data

type LossName = Literal["squared", "bernoulli"]


class Replicates(NamedTuple):
    """Some rows' outcomes, with a replicate's mean and variance in each (chain, draw, row)."""

    observed: Floats
    mean: Floats
    variance: Floats | float = 0.0


@runtime_checkable
class HasReplicates(Protocol):
    """A specification that knows these moments, so that nothing is compiled or simulated."""

    def replicates(self, post: xr.DataTree) -> Iterator[Replicates]: ...


@dataclass(frozen=True)
class PredictiveLoss:
    """A posterior predictive loss; smaller is better.

    Attributes
    ----------
    total
        The sum of `fit`, the distance of the predictions from the data, and `penalty`, their
        spread.
    error
        The Monte Carlo standard error of `total`.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"x": range(8), "y": [0, 0, 0, 0, 1, 1, 1, 1]})
    >>> model = bm.selection_model("y ~ x", table, family="probit")
    >>> found = inference.predictive_loss(model, inference.sample(model, random_seed=1))
    >>> 0 < found.fit < found.total
    True
    """

    total: float
    fit: float
    penalty: float
    error: float
    loss: LossName


def predictive_loss(
    model: pm.Model,
    post: xr.DataTree,
    *,
    loss: LossName | None = None,
    weight: float = 1.0,
    var_name: str | None = None,
    random_seed: int | None = 0,
) -> PredictiveLoss:
    """The least expected loss of a guess that is scored against a replicate and against the data.

    Parameters
    ----------
    model, post
        A provider or selection model, or any PyMC model with an observed variable; and its draws.
    loss
        "bernoulli", a deviance for outcomes of 0 and 1 and the default for a Bernoulli
        likelihood; or "squared" error, the default otherwise.
    weight
        How much the data count, relative to the replicate.
    var_name
        The observed variable, if the model has several.
    random_seed
        For replicates, where they have to be simulated.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"x": range(8), "y": [0, 0, 1, 0, 1, 0, 1, 1]})
    >>> model = bm.selection_model("y ~ x", table, prior="mom", family="probit")
    >>> inference.predictive_loss(model, inference.sample(model, random_seed=1)).loss
    'bernoulli'
    """
    specification = find_specification(model)
    if specification is not None and not isinstance(specification, HasReplicates):
        # Their observed arrays hold codes and stand-ins for blanks, which are not outcomes.
        raise ValueError(
            "The predictive loss scores predictions of an outcome, and this model describes a "
            "whole table. Use inference.loo or inference.compare."
        )
    names = [variable.name for variable in model.observed_RVs]
    name = names[0] if var_name is None and len(names) == 1 else var_name
    if name is None or name not in names:
        raise ValueError(f"`var_name` must be one of the model's observed variables, {names}.")
    if loss is None:
        loss = "bernoulli" if isinstance(model[name].owner.op, pm.Bernoulli) else "squared"
    if loss not in ("squared", "bernoulli"):
        raise ValueError(f"`loss` must be 'squared' or 'bernoulli', not {loss!r}.")
    if not 0 < weight < np.inf:
        raise ValueError(f"`weight` must be a positive number, not {weight}.")
    if specification is not None:
        checked_specification(model, post, type(specification))
        if not find_edit(model, specification):
            return _total(specification.replicates(post), loss, weight)
    check_variables(model, post)
    check_data(model, post)
    return _total(_simulated(model, post, name, random_seed), loss, weight)


def _simulated(
    model: pm.Model, post: xr.DataTree, name: str, random_seed: int | None
) -> Iterator[Replicates]:
    if "posterior_predictive" not in post.children or name not in post["posterior_predictive"]:
        post = pm.sample_posterior_predictive(
            post, model=model, var_names=[name], random_seed=random_seed, progressbar=False
        )
    observed = labelled_data(model)["observed_data"][name].to_numpy().ravel()
    draws = post["posterior_predictive"][name].transpose("chain", "draw", ...).to_numpy()
    draws = draws.reshape(*draws.shape[:2], -1)
    if draws.shape[2] != len(observed):
        raise ValueError(f"The posterior predictive draws of {name!r} are for other rows.")
    for rows in blocks(len(observed), draws[..., 0].size):
        yield Replicates(observed[rows].astype(float), draws[..., rows].astype(float))


def _total(parts: Iterable[Replicates], loss: LossName, weight: float) -> PredictiveLoss:
    terms = _bernoulli if loss == "bernoulli" else _squared
    fit, penalty, influence = map(sum, zip(*(terms(part, weight) for part in parts), strict=True))
    error = standard_error(np.asarray(influence)[np.newaxis])[0]
    return PredictiveLoss(float(fit + penalty), float(fit), float(penalty), float(error), loss)


def _squared(part: Replicates, weight: float) -> tuple[float, float, Floats]:
    """Fit, penalty, and the total linearised in each draw, whose spread gives its error."""
    gap = part.mean - part.observed
    bias = gap.mean(axis=(0, 1))
    spread = ((gap - bias) ** 2 + part.variance).sum(axis=2)
    share = weight / (weight + 1)
    return share * float(bias @ bias), spread.mean(), spread + 2 * share * gap @ bias


def _bernoulli(part: Replicates, weight: float) -> tuple[float, float, Floats]:
    """As `_squared`. The function h takes one value at 0 and at 1, which simplifies both sums."""
    if not np.isin(part.observed, (0, 1)).all() or part.mean.min() < 0 or part.mean.max() > 1:
        raise ValueError("The Bernoulli loss needs outcomes of 0 and 1; use loss='squared'.")

    def h(x: Floats) -> Floats:
        return (x + 0.5) * np.log(x + 0.5) + (1.5 - x) * np.log(1.5 - x)

    mean = part.mean.mean(axis=(0, 1))
    guess = (mean + weight * part.observed) / (weight + 1)
    penalty = (h(part.observed) - h(mean)).sum()
    total = (weight + 1) * (h(part.observed) - h(guess)).sum()
    return total - penalty, penalty, part.mean @ np.log((1.5 - guess) / (guess + 0.5))
