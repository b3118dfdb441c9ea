"""The prior over models: a weight for each size, among the models whose terms may stand together.

Kernels take `ModelPrior.rules`, and a declaration calls `ModelPrior.declare`.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import BernoulliRV
from scipy.special import betaln

from bayes_models import tables
from bayes_models.selection.data import SelectionData
from bayes_models.selection.model_rules import ModelRules
from inference.arrays import Bools, Floats, Ints
from inference.sampling.contract import frozen


class _IndicatorRV(BernoulliRV):
    pass


class Indicator(pm.Bernoulli):
    """A Bernoulli variable that starts at 0 where it can: the full model may be ruled out."""

    rv_op = _IndicatorRV()

    def support_point(rv: Any, size: Any, p: Any) -> Any:
        return pt.zeros_like(rv) + pt.eq(p, 1)


@dataclass(frozen=True, eq=False)
class ModelPrior:
    """Each term that is not forced enters with one probability: `rate`, or a draw from Beta(shape).

    Models that lack a parent, hold twins or have over `max_size` terms are then ruled out.
    """

    data: SelectionData
    name: str
    rate: float | None
    shape: tuple[float, float] | None
    max_size: int

    @property
    def setting(self) -> dict[str, Any]:
        forced = [self.data.terms[term] for term in np.flatnonzero(self.data.forced)]
        return {"rate": self.rate, "shape": self.shape, "max_size": self.max_size, "forced": forced}

    @cached_property
    def rules(self) -> ModelRules:
        data = self.data
        runs: list[list[int]] = [[] for _ in range(3 * len(data.terms))]
        for child, parent in self._needs.T:
            runs[3 * child].append(parent)
            runs[3 * parent + 1].append(child)
        for first, second in data.twins:
            runs[3 * first + 2].append(second)
            runs[3 * second + 2].append(first)
        alpha, beta = self.shape or (0.0, 0.0)
        return ModelRules(
            log_weight=frozen(self._log_weights()),
            forced=data.forced,
            link_starts=frozen(np.cumsum([0, *map(len, runs)])),
            links=frozen(np.array([term for run in runs for term in run], np.int64)),
            n_forced=int(data.forced.sum()),
            alpha=alpha,
            beta=beta,
        )

    @cached_property
    def _needs(self) -> Ints:
        pairs = [(term, parent) for term, each in enumerate(self.data.parents) for parent in each]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    @cached_property
    def _twins(self) -> Ints:
        return np.array(self.data.twins, np.int64).reshape(-1, 2).T

    def _log_weights(self) -> Floats:
        terms, forced = len(self.data.terms), self.data.forced.sum()
        sizes = np.arange(forced, self.max_size + 1)
        chosen, left = sizes - forced, terms - sizes
        weights = np.full(terms + 2, -np.inf)
        if self.shape is not None:
            alpha, beta = self.shape
            weights[sizes] = betaln(alpha + chosen, beta + left) - betaln(alpha, beta)
        elif self.rate is not None:
            weights[sizes] = chosen * np.log(self.rate) + left * np.log1p(-self.rate)
        return weights

    def log_weight(self, models: Bools) -> Floats:
        """The log prior of each row of indicators, not renormalised for ruled-out models."""
        (children, parents), (first, second) = self._needs, self._twins
        refused = (
            (models[:, children] & ~models[:, parents]).any(axis=1)
            | (models[:, first] & models[:, second]).any(axis=1)
            | ~models[:, self.data.forced].all(axis=1)
        )
        return np.where(refused, -np.inf, self.rules.log_weight[models.sum(axis=1)])

    def declare(self) -> Any:
        """Add ``included[term]`` and ``model_size`` to the enclosing model; return the former.

        A beta-binomial prior adds the free variable ``inclusion_rate``, which a sampler fills in
        by `draw_inclusion_rate`. If any model is ruled out, the Potential ``allowed`` says so.
        """
        # Stored with the draws, so that those of the same table in other units are refused.
        pm.Data("units", self.data.units)
        rate = self.rate if self.shape is None else pm.Beta("inclusion_rate", *self.shape)
        included = Indicator(
            "included",
            pt.switch(self.data.forced, 1.0, pt.as_tensor(rate, dtype="float64")),
            dims="term",
        )
        size = pm.Deterministic("model_size", included.sum())
        (children, parents), (first, second) = self._needs, self._twins
        conditions = []
        if self.max_size < len(self.data.terms):
            conditions.append(size <= self.max_size)
        if len(children):
            conditions.append(pt.all(included[children] <= included[parents]))
        if len(first):
            conditions.append(pt.all(included[first] + included[second] <= 1))
        if conditions:
            pm.Potential("allowed", pt.switch(pt.all(conditions), 0.0, -np.inf))
        return included


def resolve_model_prior(
    data: SelectionData,
    name: str = "beta-binomial",
    *,
    expected_size: float | None = None,
    inclusion: float | tuple[float, float] | None = None,
    max_size: int | None = None,
) -> ModelPrior:
    """Check the user's arguments; see ``bm.selection_model``."""
    tables.require_choice("model_prior", name, ["beta-binomial", "bernoulli", "uniform"])
    terms, forced = len(data.terms), int(data.forced.sum())
    if max_size is None:
        max_size = terms
    elif not isinstance(max_size, Integral) or max_size < max(forced, 1):
        raise ValueError(
            f"`max_size=` counts forced terms too, and must be a whole number of at least "
            f"{max(forced, 1)}, not {max_size!r}."
        )
    for first, second in data.twins:
        if data.forced[first] and data.forced[second]:
            raise ValueError(
                f"{data.terms[first]!r} and {data.terms[second]!r} hold identical columns, "
                "so they cannot both be forced in."
            )
    if name == "uniform" and (inclusion is not None or expected_size is not None):
        raise ValueError('model_prior="uniform" takes neither `inclusion=` nor `expected_size=`.')
    if expected_size is not None:
        if inclusion is not None:
            raise ValueError("Give `inclusion=` or `expected_size=`, not both.")
        if not isinstance(expected_size, Real) or not forced < expected_size < terms:
            raise ValueError(
                f"`expected_size=` must lie between {forced} and {terms}, not {expected_size!r}."
            )
        inclusion = (expected_size - forced) / (terms - forced)
    cap = min(int(max_size), terms)
    if name == "beta-binomial" and isinstance(inclusion, tuple | list):
        if len(inclusion) != 2 or not all(isinstance(x, Real) and 0 < x < 1e9 for x in inclusion):
            raise ValueError(f"`inclusion=` needs two positive beta shapes, not {inclusion!r}.")
        return ModelPrior(data, name, None, (float(inclusion[0]), float(inclusion[1])), cap)
    rate = 0.5 if inclusion is None else inclusion
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise ValueError(f"`inclusion=` must be a probability between 0 and 1, not {rate!r}.")
    if name == "beta-binomial":
        return ModelPrior(data, name, None, (1.0, 1 / float(rate) - 1), cap)
    return ModelPrior(data, name, float(rate), None, cap)
