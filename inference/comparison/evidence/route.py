"""``inference.evidence``: choose between a model's own route and bridge sampling."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_observations
from pytensor.tensor import TensorType

from inference.arguments import require_whole
from inference.comparison.evidence.integral import ALL_DRAWS, integrate
from inference.comparison.evidence.priors import prior_correction, refuse_unnormalised
from inference.comparison.evidence.result import Evidence, data_digest
from inference.sampling.contract import find_specification
from inference.sampling.edits import find_difference
from inference.sampling.provenance import check_data, check_origin, check_variables
from inference.sampling.tasks import one_blas_thread

MIN_DRAWS, MIN_CHAIN_LENGTH = 100, 20
_MOST_DRAWS = 5000
#: Above this share of divergent transitions, the draws are taken to have missed some of the mass.
MAX_DIVERGENT = 0.005


@runtime_checkable
class HasEvidence(Protocol):
    """A specification with a route of its own. It is asked only about a model with no edit."""

    def evidence(
        self, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
    ) -> Evidence:
        """`posterior` has been checked and thinned. Where it is needed, use `required`."""


def required(posterior: xr.Dataset | None) -> xr.Dataset:
    """Refuse to estimate from no draws, or from too few."""
    if posterior is None:
        raise ValueError(
            "This evidence is estimated from draws: pass post = inference.sample(model)."
        )
    chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
    if chains * length < MIN_DRAWS or length < MIN_CHAIN_LENGTH:
        raise ValueError(
            f"Bridge sampling needs at least {MIN_DRAWS} draws, and {MIN_CHAIN_LENGTH} in each "
            f"chain; there are {chains} × {length}."
        )
    return posterior


def evidence(
    model: pm.Model,
    post: xr.DataTree | None = None,
    *,
    draws: int | None = None,
    normalised: str | Iterable[str] = (),
    renormalise: str | Iterable[str] = (),
    random_seed: int | np.random.Generator | None = 0,
) -> Evidence:
    """Return a model's log marginal likelihood, with its Monte Carlo error and a verdict.

    It is exact where the model knows it, and is otherwise found by bridge sampling. Improper
    priors are refused. A prior that an ordering or another transform cuts short is normalised, and
    all K! modes of exchangeable labels are counted.

    Parameters
    ----------
    model, post
        A model from ``bayes_models``, or any PyMC model with continuous free variables; and its
        draws, from any sampler. A linear selection model that can be enumerated needs no draws.
    draws
        Use this many draws of each chain at most, evenly spaced. Time is in proportion. By default
        5,000, but a costly model from ``bayes_models`` stops once its error is below 0.1.
    normalised
        Names of terms that have all their constants: Potentials that are log-likelihoods, and
        priors with a ``logp`` of your own.
    renormalise
        Names of Potentials that constrain or reshape the prior. Its mass is then estimated from
        prior draws. A Potential that is named in neither argument is refused.
    random_seed
        Makes the result repeatable.

    Returns
    -------
    Evidence
        With ``.log``, ``.error``, ``.reliable`` and, if it is not, the ``.reason``.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> model = bm.mixture_model(pd.DataFrame({"n": [0, 1, 2, 19, 24]}), [bm.Poisson("n")], 2)
    >>> found = inference.evidence(model, inference.sample(model, random_seed=1))
    >>> found.reliable, found.error < 0.02
    (True, True)
    """
    specification = find_specification(model)
    most = _MOST_DRAWS if draws is None else draws
    require_whole("draws", most, MIN_CHAIN_LENGTH)
    vouched, reshaping = ([n] if isinstance(n, str) else list(n) for n in (normalised, renormalise))
    reference = None if specification is None else specification.reference
    posterior = None
    if post is not None:
        if specification is None:
            check_variables(model, post)
            check_data(model, post)
        else:
            check_origin(model, post, specification, reference)
        stride = math.ceil(post["posterior"].sizes["draw"] / most)
        posterior = post["posterior"].to_dataset().isel(draw=slice(None, None, stride))
        posterior = posterior.assign_attrs({ALL_DRAWS: draws is not None})

    rng, divergent = np.random.default_rng(random_seed), _divergent_share(post)
    with one_blas_thread():
        if isinstance(specification, HasEvidence) and not find_difference(model, reference):
            if vouched or reshaping:
                raise ValueError("This model's own route takes no `normalised=` or `renormalise=`.")
            found = specification.evidence(model, posterior, rng)
        else:
            found = _from_declaration(model, posterior, vouched, reshaping, divergent > 0, rng)
    if divergent <= MAX_DIVERGENT or found.error == 0:
        return found
    problem = f"{divergent:.1%} of transitions diverged, so the draws may miss some of the mass."
    return replace(found, problems=(*found.problems, problem))


def _from_declaration(
    model: pm.Model,
    posterior: xr.Dataset | None,
    normalised: list[str],
    renormalise: list[str],
    diverged: bool,
    rng: np.random.Generator,
) -> Evidence:
    if discrete := [each.name for each in model.free_RVs if not each.dtype.startswith("float")]:
        raise ValueError(
            f"Bridge sampling needs continuous variables, and {discrete[0]!r} is discrete. Sum it "
            "out (with pm.Mixture, for labels), fit a model for each of its values, or compare "
            "models by cross-validation with inference.compare."
        )
    if labelled := [each.name for each in model.basic_RVs if not isinstance(each.type, TensorType)]:
        raise ValueError(
            f"{labelled[0]!r} is declared with pymc.dims, which bridge sampling does not read. "
            "Declare the model with PyMC's ordinary distributions."
        )
    refuse_unnormalised(model, normalised, renormalise)
    observed = find_observations(model).values()
    data = data_digest(observed) if observed else None
    if not model.free_RVs:
        return Evidence(float(model.compile_logp()({})), 0.0, "exact", data=data)
    posterior = required(posterior)
    correction = prior_correction(model, posterior, renormalise, rng)
    found = integrate(model, posterior, rng, diverged=diverged)
    return replace(found.times(correction), data=data)


def _divergent_share(post: xr.DataTree | None) -> float:
    if post is None or "sample_stats" not in post.children:
        return 0.0
    statistics = post["sample_stats"]
    return float(statistics["diverging"].mean()) if "diverging" in statistics else 0.0
