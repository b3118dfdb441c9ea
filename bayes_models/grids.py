"""``bm.grid``: mixtures or hidden Markov models over numbers of components and kinds of family."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd
import pymc as pm

from bayes_models import tables
from bayes_models.families.choice import choose_families, describe_choice
from bayes_models.families.contract import Family
from bayes_models.families.elliptical.family import Gaussian, StudentT
from bayes_models.families.elliptical.structures import Covariance, resolve
from bayes_models.families.latent.family import LatentGaussian
from bayes_models.markov.builder import hidden_markov_model
from bayes_models.mixtures.builder import mixture_model
from inference.comparison import grids
from inference.comparison.result import Comparison

_ROLES = ("labels", "weights", "time", "sequence")
_MIXTURE = ("labels", "weights", "concentration", "max_components")
_MARKOV = ("time", "sequence", "step", "start", "sticky", "transitions")

_log = logging.getLogger("bayes_models")


def grid(
    data: pd.DataFrame,
    families: Family | Sequence[Family] | None = None,
    *,
    components: Iterable[int | str] | int | None = None,
    states: Iterable[int] | int | None = None,
    covariance: Iterable[Covariance] | Covariance | None = None,
    tails: Iterable[str] | str | None = None,
    discriminative: Iterable[int | None] | int | None = None,
    **options: Any,
) -> Comparison:
    """Fit a mixture or hidden Markov model for every combination of settings, and compare them.

    Parameters
    ----------
    data, families
        As for `mixture_model` and `hidden_markov_model`.
    components, states
        The numbers to try: of a mixture's components, or of a hidden Markov model's states.
    covariance
        Patterns to try in the `Gaussian` and `StudentT` families.
    tails
        "gaussian", "t" or both, to try in place of those families.
    discriminative
        Numbers of discriminative factors to try in `LatentGaussian` and `Gaussian` families; None
        among them is no reduction. A reduction exists only with two or more components, Gaussian
        tails and the pattern "VVV". Other combinations are passed over.
    **options
        Other arguments of the model's builder, such as ``time=``; and of ``inference.grid``, such
        as ``by="icl"``, ``random_seed=`` and ``executor=``.

    Returns
    -------
    inference.Comparison
        With ``.table``, ``.plot()``, ``.best_fit``, ``.predict()`` and ``.co_clustering()``.

    Examples
    --------
    >>> import bayes_models as bm, pandas as pd
    >>> table = pd.DataFrame({"n": [0, 1, 2, 1, 3, 19, 24, 22, 21]})
    >>> bm.grid(table, [bm.Poisson("n")], components=[1, 2], criteria="bic", random_seed=1).best
    2
    """
    if (components is None) == (states is None):
        raise ValueError("Give either `components=`, for mixtures, or `states=`.")
    size, builder, own = (
        ("components", mixture_model, _MIXTURE)
        if states is None
        else ("states", hidden_markov_model, _MARKOV)
    )
    fixed = {name: options.pop(name) for name in own if name in options}
    axes = {
        name: [values] if isinstance(values, str) or not isinstance(values, Iterable) else [*values]
        for name, values in [
            (size, components if states is None else states),
            ("covariance", covariance),
            ("tails", tails),
            ("discriminative", discriminative),
        ]
        if values is not None
    }
    listed = _families(data, families, fixed)
    _require_axes(axes, listed)

    def build(**setting: Any) -> pm.Model | None:
        count = setting.pop(size)
        varied: list[Any] = [_varied(family, **setting) for family in listed]
        if None in varied or (count == 1 and any(map(_reduced, varied))):
            return None
        return builder(data, varied, count, **fixed)

    return grids.grid(build, axes, **options)


def _families(data: pd.DataFrame, families: Any, fixed: dict[str, Any]) -> list[Family]:
    if families is not None:
        return list(families) if isinstance(families, list | tuple) else [families]
    if fixed.get("transitions") is not None:
        raise ValueError("With `transitions=`, name the families, so that covariates are left out.")
    tables.require_columns(data, [])
    roles: list[Hashable] = [fixed[name] for name in _ROLES if name in fixed]
    chosen = choose_families(data, [name for name in data.columns if name not in roles])
    _log.warning("%s", describe_choice(chosen))
    return chosen


def _require_axes(axes: dict[str, list[Any]], families: list[Family]) -> None:
    """A misspelt setting is refused at once, and not after the others have been fitted."""
    for name in axes.keys() & {"covariance", "tails", "discriminative"}:
        kinds = (Gaussian, StudentT, *[LatentGaussian] * (name == "discriminative"))
        if not any(isinstance(family, kinds) for family in families):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise ValueError(f"`{name}=` needs a {wanted} family to vary.")
    for value in axes.get("tails", []):
        tables.require_choice("tails", value, ["gaussian", "t"])
    for value in axes.get("covariance", []):
        if isinstance(value, str):
            resolve(value, 2)


def _reduced(family: Any) -> bool:
    return (getattr(family, "discriminative", None) or len(family.columns)) < len(family.columns)


def _varied(family: Family, **setting: Any) -> Family | None:
    """The family under a setting, or None if there is no such family."""
    if isinstance(family, LatentGaussian) and "discriminative" in setting:
        kept = {"discriminative": setting["discriminative"], "tolerance": family.tolerance}
        return LatentGaussian(family.continuous, family.ordinal, **kept)
    if not isinstance(family, Gaussian | StudentT):
        return family
    covariance = setting.get("covariance", family.covariance)
    heavy = setting["tails"] == "t" if "tails" in setting else isinstance(family, StudentT)
    if (factors := setting.get("discriminative")) is not None:
        possible = not heavy and covariance in ("VVV", "VV")
        return LatentGaussian(family.columns, discriminative=factors) if possible else None
    if heavy:
        return StudentT(family.columns, covariance, family.dof or "shared")
    return Gaussian(family.columns, covariance)
