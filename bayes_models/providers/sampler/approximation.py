"""Pool the rows, and approximate the likelihood near its mode. Only proposals use the latter."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayes_models.providers.data import Family, inverse_link
from inference.arrays import Floats, Ints

#: A product of odds costs about a tenth of a logarithm, so rows that pool less are not pooled.
_LEAST_POOLING = 6


@dataclass(frozen=True)
class SortedRows:
    """Rows in the order of their providers. `design` is terms × rows."""

    family: Family
    providers: int
    provider: Ints
    outcome: Floats
    size: Floats
    offset: Floats
    design: Floats

    def by_provider(self, values: Floats) -> Floats:
        return np.bincount(self.provider, values, self.providers).astype(float)

    def taking(self, rows: Ints, outcome: Floats, size: Floats) -> "SortedRows":
        design = np.take(self.design, rows, axis=1)
        return SortedRows(
            self.family,
            self.providers,
            self.provider[rows],
            outcome,
            size,
            self.offset[rows],
            design,
        )


def pool(rows: SortedRows) -> SortedRows:
    """Sort the rows and add up those that differ only in outcome, or spell them out as patients."""
    # Equal rows have equal keys. Unequal rows that share one are still told apart below.
    key = rows.offset + np.sqrt(np.arange(2, len(rows.design) + 2)) @ rows.design
    order = np.lexsort((key, rows.provider))
    rows = rows.taking(order, rows.outcome[order], rows.size[order])
    if rows.family == "gaussian":
        return rows
    differs = np.diff(rows.provider) != 0
    for values in (rows.offset, *rows.design):
        differs |= values[1:] != values[:-1]
    first = np.flatnonzero(np.concatenate([[True], differs]))
    outcome, size = np.add.reduceat(rows.outcome, first), np.add.reduceat(rows.size, first)
    if rows.family == "poisson" or size.sum() > _LEAST_POOLING * len(first):
        return rows.taking(first, outcome, size)
    group = np.repeat(np.arange(len(first)), size.astype(np.int64))
    place = np.arange(len(group)) - (np.cumsum(size) - size)[group]
    return rows.taking(first[group], (place < outcome[group]).astype(float), np.ones(len(group)))


@dataclass(frozen=True)
class Approximation:
    """The mode under a normal prior on the effects, and the log-likelihood's shape there.

    A provider's log-likelihood is about −information·(θ − peak)²/2, where
    ``peak = peak_at_zero - mean_covariates @ z``.
    """

    coef: Floats
    coef_precision: Floats
    effects: Floats
    information: Floats
    peak_at_zero: Floats
    mean_covariates: Floats
    curvature: Floats
    residual_sd: float

    def greatest_share_between_providers(self) -> float:
        """Of the information on any combination of coefficients: 1 for a provider's covariate."""
        if not len(self.coef):
            return 0.0
        between = self.mean_covariates.T * self.information @ self.mean_covariates
        total = self.curvature + 1e-9 * np.trace(self.curvature) * np.eye(len(self.coef))
        return float(linalg.eigvalsh(between, total)[-1])

    def may_be_alike(self, family: Family) -> bool:
        """Whether the χ² of the providers' peaks is within ten standard deviations of chance."""
        peaks = self.peak_at_zero - self.mean_covariates @ self.coef
        squares = self.information @ (peaks - np.average(peaks, weights=self.information)) ** 2
        variance = self.residual_sd**2 if family == "gaussian" else 1.0
        return bool(squares < variance * (len(peaks) + 10 * np.sqrt(2 * len(peaks))))


def approximate(rows: SortedRows, centre: float, unit: float) -> Approximation:
    """Newton's method with the effects eliminated, for effects ~ N(centre, unit²) and τ = unit."""
    precision = unit**-2
    coef, effects = np.zeros(len(rows.design)), np.full(rows.providers, centre)

    def penalised(coef: Floats, effects: Floats) -> tuple[float, Floats]:
        eta = effects[rows.provider] + rows.offset + coef @ rows.design
        if rows.family == "gaussian":
            fit = -0.5 * float(np.sum((rows.outcome - eta) ** 2))
        else:
            with np.errstate(over="ignore"):
                cumulant = np.exp(eta) if rows.family == "poisson" else np.logaddexp(0, eta)
            fit = float(rows.outcome @ eta - rows.size @ cumulant)
        penalty = precision * np.sum((effects - centre) ** 2) + coef @ coef
        return precision * fit - 0.5 * float(penalty), eta

    height, eta = penalised(coef, effects)
    for _ in range(50):
        mean = inverse_link(rows.family, eta)
        variance = mean * (1 - mean) if rows.family == "binomial" else mean
        variance = np.ones(len(mean)) if rows.family == "gaussian" else variance
        weight, residual = rows.size * variance, rows.outcome - rows.size * mean
        information = rows.by_provider(weight) + 1e-12  # a provider may have no cases
        weighted = rows.design * weight
        cross = np.array([rows.by_provider(column) for column in weighted]).reshape(
            -1, rows.providers
        )
        curvature = weighted @ rows.design.T
        score = rows.by_provider(residual)
        pull = (score - (effects - centre)) / (information + 1)
        schur = precision * (curvature - cross / (information + 1) @ cross.T) + np.eye(len(coef))
        coef_step = np.linalg.solve(
            schur, precision * (rows.design @ residual - cross @ pull) - coef
        )
        effect_step = pull - coef_step @ cross / (information + 1)
        for length in 0.5 ** np.arange(40):
            higher, eta = penalised(coef + length * coef_step, effects + length * effect_step)
            if higher >= height:
                break
        if not higher - height > 0.01:
            break
        height, coef, effects = higher, coef + length * coef_step, effects + length * effect_step
    mean_covariates = np.ascontiguousarray((cross / information).T)
    return Approximation(
        coef=coef,
        coef_precision=schur,
        effects=effects,
        information=information,
        peak_at_zero=effects + score / information + mean_covariates @ coef,
        mean_covariates=mean_covariates,
        curvature=curvature,
        residual_sd=float(np.std(residual)),
    )
