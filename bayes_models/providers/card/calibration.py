"""Does the model reproduce the outcomes of low-risk and high-risk cases alike?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from bayes_models.providers.card.case_mix import case_mix
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.data import inverse_link
from inference.arrays import Floats, Ints
from inference.decisions.draws import blocks, evenly_spaced

_GROUPS = 10
_SMALLEST_GROUP = 10  # rows of patients, so that no group gives away one person's outcome
_DRAWS = 250
_REPLICATES = 16  # of each draw
_NOTABLE_DISPERSION = 1.25
_SURPRISE = 0.001


@dataclass(frozen=True, eq=False)
class CalibrationCheck:
    """A posterior predictive check of the risk adjustment.

    Attributes
    ----------
    table
        By group: ``size``, the ``observed`` and ``predicted`` rates, the 95% predictive interval
        (``lower``, ``upper``) and whether the observed rate lies ``inside`` it.
    grouped_by
        "risk", as the covariates and offset predict it; or "volume" if all rows have the same.
    excess_dispersion
        For counts with several rows to a provider: the Pearson statistic over its degrees of
        freedom, if it is clearly above 1. Otherwise None.
    """

    table: pd.DataFrame
    grouped_by: Literal["risk", "volume"]
    excess_dispersion: float | None

    @property
    def misses(self) -> int:
        return int((~self.table["inside"]).sum())

    @property
    def passed(self) -> bool:
        """A right model misses three of ten 95% intervals about once in a hundred data sets."""
        return self.misses <= (2 if len(self.table) > 4 else 1) and not self.excess_dispersion


def check_calibration(fit: Fit) -> CalibrationCheck:
    """Compare each group's observed rate with rates simulated from the posterior."""
    data = fit.data
    # Provider effects play no part in the grouping: they would sort rows by their own outcomes.
    by_risk = np.ptp(fit.risk) > 0
    score = fit.risk if by_risk else data.by_provider(data.size)[data.provider_index]
    group = _quantile_groups(fit, score)
    size = np.bincount(group, data.size).astype(float)
    chosen = evenly_spaced(len(fit.coef), _DRAWS)
    with threadpool_limits(1, "blas"):
        rates = _group_totals(fit, group, chosen) / size[:, None]

    rng = np.random.default_rng(0)
    means, sizes = np.tile(rates, _REPLICATES), size[:, None]
    if fit.noise_sd is not None:
        simulated = rng.normal(means, np.tile(fit.noise_sd[chosen], _REPLICATES) / np.sqrt(sizes))
    elif data.family == "poisson":
        simulated = rng.poisson(means * sizes) / sizes
    else:  # risks within a group are alike, so its total is close to binomial
        simulated = rng.binomial(sizes.astype(np.int64), np.minimum(means, 1)) / sizes
    lower, upper = np.quantile(simulated, [0.025, 0.975], axis=1, method="nearest")
    observed = np.bincount(group, data.outcome) / size
    table = pd.DataFrame(
        {
            "size": size,
            "observed": observed,
            "predicted": rates.mean(axis=1),
            "lower": lower,
            "upper": upper,
            "inside": (lower <= observed) & (observed <= upper),
        },
        index=pd.RangeIndex(1, len(size) + 1, name="group"),
    )
    return CalibrationCheck(table, "risk" if by_risk else "volume", _excess_dispersion(fit))


def _quantile_groups(fit: Fit, score: Floats) -> Ints:
    """Groups of about equal size by rising score. Equal scores stay together."""
    level = np.unique(score, return_inverse=True)[1]
    weight = fit.data.size if fit.counts_patients else (fit.data.size > 0) * float(_SMALLEST_GROUP)
    totals = np.bincount(level, weight)
    passed = np.cumsum(totals)
    wanted = max(passed[-1] / _GROUPS, _SMALLEST_GROUP)
    ends: list[int] = []
    taken = 0.0
    while True:
        end = int(np.searchsorted(passed, taken + np.floor(wanted)))
        if end >= len(passed) or passed[-1] - passed[end] < max(wanted / 2, _SMALLEST_GROUP):
            return np.searchsorted(ends, level)
        ends.append(end)
        taken = passed[end]


def _group_totals(fit: Fit, group: Ints, chosen: np.ndarray) -> Floats:
    """The mean total outcome, shaped (group, draw)."""
    providers = len(fit.providers)
    mix = case_mix(fit, group * providers + fit.data.provider_index)
    row_group, provider = np.divmod(mix.group, providers)
    effects = np.ascontiguousarray(fit.effects.pooled[chosen].T)
    groups = np.arange(group.max() + 1)[:, None]
    totals = np.zeros((len(groups), len(chosen)))
    for rows in blocks(len(provider), len(chosen)):
        means = inverse_link(fit.data.family, mix.predictor(rows, chosen) + effects[provider[rows]])
        totals += ((row_group[rows] == groups) * mix.size[rows]) @ means
    return totals


def _excess_dispersion(fit: Fit) -> float | None:
    """Counts that vary more than the model allows exaggerate differences between providers."""
    data = fit.data
    if data.family == "gaussian":
        return None
    rate = inverse_link(
        data.family, fit.risk + fit.effects.pooled.mean(axis=0)[data.provider_index]
    )
    variance = data.size * rate * (1 - rate if data.family == "binomial" else 1)
    informative = variance >= 0.5  # below that, the statistic is far from chi-squared
    providers = len(np.unique(data.provider_index[informative]))
    freedom = int(informative.sum()) - providers - len(data.terms)
    if freedom < 10:
        return None
    residual = (data.outcome - data.size * rate)[informative]
    pearson = float(np.sum(residual**2 / variance[informative]))
    clear = pearson > _NOTABLE_DISPERSION * freedom and chdtrc(freedom, pearson) < _SURPRISE
    return pearson / freedom if clear else None
