"""``bm.selection_model``: from the user's table to a checked model."""

import warnings
from collections.abc import Iterable
from typing import Any, Literal

import pandas as pd
import pymc as pm

from bayes_models import tables
from bayes_models.selection.data import Family, read_data
from bayes_models.selection.linear.criteria import PRIORS, resolve_criterion
from bayes_models.selection.model_prior import resolve_model_prior
from bayes_models.selection.specification import SelectionSpecification

NONLOCAL_PRIORS = ("mom", "t-mom", "emom", "normal")


def selection_model(
    formula: str,
    data: pd.DataFrame,
    *,
    prior: str | None = None,
    model_prior: Literal["beta-binomial", "bernoulli", "uniform"] = "beta-binomial",
    family: Family = "gaussian",
    include: str | Iterable[str] | None = None,
    max_size: int | None = None,
    inclusion: float | tuple[float, float] | None = None,
    expected_size: float | None = None,
    g: float | None = None,
    a: float | None = None,
    tau: float | None = None,
    smallest_effect: float | None = None,
    event: Any = None,
    missing: Literal["error", "drop"] = "error",
) -> pm.Model:
    """Declare a regression in which each term may be in or out.

    Parameters
    ----------
    formula
        ``"outcome ~ candidates"``; ``"outcome ~ ."`` for all other columns. A factor's levels
        enter together, and an interaction only with its parents.
    data
        One row for each observation. There may be more columns than rows.
    prior
        The prior on the coefficients, or the criterion. With exact Bayes factors: "zellner-siow"
        (the default), "g", "benchmark", "hyper-g", "intrinsic", "schwarz", "fractional" and
        "incoherent-fractional". By sampling, for either family: "mom" (the default for probit),
        "t-mom", "emom" and "normal".
    model_prior
        "beta-binomial" makes all sizes equally probable, and so corrects for the number of
        candidates. "uniform" makes all models so. "bernoulli" gives each term one probability.
    family
        "gaussian", or "probit" for an outcome with two values.
    include
        Terms that are in every model, with their parents.
    max_size
        The most terms in a model, forced ones included.
    inclusion, expected_size
        A term's prior probability of being in (default 0.5), or the prior mean number of terms.
        For "beta-binomial", `inclusion` may be the beta's two shapes; otherwise the first is 1.
    g
        For prior="g"; by default the number of rows.
    a
        For prior="hyper-g", whose density is proportional to (1 + g)^(−a/2); by default 3.
    tau, smallest_effect
        The scale of a non-local prior, or the smallest standardised effect that matters. With
        neither, a linear model's prior is widened if its effects are large against the noise.
    event
        For probit, the outcome's value that counts as 1, unless it is 0/1, boolean or yes/no.
    missing
        "drop" leaves out rows with missing cells.

    Returns
    -------
    pymc.Model
        With ``included[term]``, ``model_size``, ``coef[column]`` in the data's units (zero when
        excluded), ``intercept`` at the average row and, for the Gaussian family, ``noise_sd``.

    Examples
    --------
    >>> import bayes_models as bm, pandas as pd
    >>> table = pd.DataFrame({"y": [1, 3, 2, 5, 7], "a": [1, 2, 2, 4, 5], "b": [3, 1, 4, 1, 5]})
    >>> bm.selection_model("y ~ .", table).coords["term"]
    ('a', 'b')
    """
    tables.require_choice("family", family, ["gaussian", "probit"])
    if prior is None:
        prior = "mom" if family == "probit" else "zellner-siow"
    tables.require_choice("prior", prior, [*PRIORS, *NONLOCAL_PRIORS])
    if prior in PRIORS and family == "probit":
        choices = tables.listing(map(repr, NONLOCAL_PRIORS))
        raise ValueError(f"prior={prior!r} is for linear regression. For probit, use {choices}.")
    unused = (
        {"tau": tau, "smallest_effect": smallest_effect} if prior in PRIORS else {"g": g, "a": a}
    )
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"`{name}=` does not apply to prior={prior!r}.")
    if event is not None and family != "probit":
        raise ValueError('`event=` applies only to family="probit".')

    checked = read_data(formula, data, family=family, include=include, event=event, missing=missing)
    if not checked.terms:
        raise ValueError(f"The formula {formula!r} has no terms to select from.")
    over_models = resolve_model_prior(
        checked, model_prior, expected_size=expected_size, inclusion=inclusion, max_size=max_size
    )
    specification: SelectionSpecification
    if prior in PRIORS:
        from bayes_models.selection.linear.specification import linear_specification

        criterion = resolve_criterion(prior, *checked.predictors.shape, g=g, a=a)
        specification = linear_specification(checked, over_models, criterion)
    else:
        from bayes_models.selection.nonlocal_priors.builder import nonlocal_specification

        specification = nonlocal_specification(
            checked,
            over_models,
            prior=prior,
            family=family,
            tau=tau,
            smallest_effect=smallest_effect,
        )
    if checked.twins:
        warnings.warn(checked.notes[0], stacklevel=2)
    return specification.model()
