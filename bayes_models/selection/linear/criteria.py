"""Exact log Bayes factors of linear models, from sizes and residual sums of squares alone.

The formulas are those of La Rocca, "A Comparison of Objective Bayes Factors for Variable Selection
in Linear Regression Models", equations 2, 4, 5 and 6. Nothing here knows of tables or PyMC.
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from bayes_models import tables
from bayes_models.selection.linear import g_mixtures
from bayes_models.selection.linear.g_mixtures import GMixture, average_over_g
from inference.arrays import Floats, Ints
from inference.compiled import kernel

_MIXTURES = {
    "zellner-siow": g_mixtures.ZELLNER_SIOW,
    "hyper-g": g_mixtures.HYPER_G,
    "intrinsic": g_mixtures.INTRINSIC,
}
#: Criteria that come from no prior which could generate data.
NOT_GENERATIVE = ("schwarz", "fractional", "incoherent-fractional")
PRIORS = (*_MIXTURES, "g", "benchmark", *NOT_GENERATIVE)


@dataclass(frozen=True)
class Criterion:
    """A Bayes factor for `rows` observations, whose largest model has `columns` predictors.

    `g` is infinite where there is no fixed g: such coefficients are not shrunk, or g has a prior.
    """

    name: str
    rows: int
    columns: int
    g: float = math.inf
    a: float = 0.0

    def mixture(self, base: int = 0) -> GMixture:
        return GMixture(_MIXTURES.get(self.name, g_mixtures.CLOSED_FORM), self.rows, base, self.a)

    @property
    def is_mixture(self) -> bool:
        return self.name in _MIXTURES

    def closed_form(self, sizes: Ints, base: int = 0) -> tuple[Floats, Floats]:
        """By size, the terms of ``log BF = offset − power × log(ratio + 1 / g)``.

        A mixture of g-priors adds `average_over_g` to this.
        """
        rows, added = self.rows, sizes - base
        power = np.full(sizes.shape, (rows - 1 - base) / 2)
        if self.is_mixture:
            return np.zeros(sizes.shape), power
        if self.name == "schwarz":
            return -added / 2 * math.log(rows), np.full(sizes.shape, rows / 2)
        if self.name not in NOT_GENERATIVE:
            return power * math.log1p(1 / self.g) - added / 2 * math.log1p(self.g), power
        training = (
            np.full(sizes.shape, self.columns + 2) if self.name == "fractional" else sizes + 2
        )
        offset = gammaln((training - base - 1) / 2) - gammaln((training - sizes - 1) / 2)
        offset += gammaln((rows - sizes - 1) / 2) - gammaln((rows - base - 1) / 2)
        return offset, (rows - training) / 2

    def log_bayes_factor(self, sizes: ArrayLike, ratios: ArrayLike, base: int = 0) -> Floats:
        """Log Bayes factors of models against one nested in them, which has `base` predictors.

        Parameters
        ----------
        sizes
            Each model's number of predictors, not counting the intercept.
        ratios
            Its residual sum of squares over that of the nested model; NaN for deficient rank.

        Returns
        -------
        numpy.ndarray
            −inf for models of deficient rank or with no residual degree of freedom.

        Examples
        --------
        >>> resolve_criterion("zellner-siow", 13, 4).log_bayes_factor([2], [0.0213216]).round(3)
        array([15.211])
        """
        sizes, ratios = np.broadcast_arrays(np.asarray(sizes, np.int64), np.asarray(ratios, float))
        valid = (sizes <= self.rows - 2) & ~np.isnan(ratios)
        result = np.full(sizes.shape, -np.inf)
        sizes, ratios = sizes[valid], np.clip(ratios[valid], 1e-100, 1.0)
        offset, power = self.closed_form(sizes, base)
        values = offset - power * np.log(ratios + 1 / self.g)
        if self.is_mixture:
            _add_averages(self.mixture(base), sizes - base, (1 - ratios) / ratios, values)
        result[valid] = np.where(sizes == base, 0.0, values)
        return result


@kernel()
def _add_averages(prior: GMixture, added: Ints, odds: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] += average_over_g(prior, added[i], odds[i])[0]


def resolve_criterion(
    name: str, rows: int, columns: int, *, g: float | None = None, a: float | None = None
) -> Criterion:
    """Check a prior's name and parameters, and resolve those that depend on the data's size."""
    tables.require_choice("prior", name, PRIORS)
    for option, value, owner, least in [("g", g, "g", 0), ("a", a, "hyper-g", 2)]:
        if value is not None and name != owner:
            raise ValueError(f"`{option}=` applies only to prior={owner!r}, not {name!r}.")
        if value is not None and not (isinstance(value, Real) and least < value < math.inf):
            raise ValueError(f"`{option}=` must be a finite number above {least}, not {value!r}.")
    if name == "fractional" and rows <= columns + 2:
        raise ValueError(
            f"The coherent fractional Bayes factor trains on {columns + 2:,} rows (the columns and "
            f"two more) and needs further rows to compare on, but the data have {rows:,}. "
            'Use prior="incoherent-fractional" or "zellner-siow".'
        )
    if name == "g":
        return Criterion(name, rows, columns, g=float(rows if g is None else g))
    if name == "benchmark":
        return Criterion(name, rows, columns, g=float(max(rows, columns**2)))
    if name == "hyper-g":
        return Criterion(name, rows, columns, a=3.0 if a is None else float(a))
    return Criterion(name, rows, columns)
