"""Whether a provider's own cases bear out what the model says of it."""

from dataclasses import replace

import numpy as np
from scipy import stats

from bayes_models.providers.card.benchmarks import Benchmark
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.data import inverse_link
from inference.arrays import Bools, Floats
from inference.decisions.rules import Decision

_NOTABLE_SKEWNESS, _NOTABLE_KURTOSIS = 0.5, 1.0
_SURPRISE = 0.001
_STANDARD_ERRORS = 2.0


def withhold_unsupported(decision: Decision, fit: Fit, benchmark: Benchmark) -> Decision:
    """Name no provider that has no cases, or whose flag may be the work of one extreme case."""
    table = decision.table.copy()
    if has_heavy_tails(fit):
        fragile = table["flagged"] & ~_worse_without_worst_case(fit, benchmark)
        table.loc[fragile, "decision"] = "withheld"
    table.loc[fit.data.by_provider(fit.data.size) == 0, "decision"] = "not assessed"
    return replace(decision, table=table.assign(flagged=table["decision"] == "flagged"))


def has_heavy_tails(fit: Fit) -> bool:
    """Whether a continuous outcome is clearly skewed or long-tailed within providers."""
    data = fit.data
    if data.family != "gaussian":
        return False
    adjusted = data.outcome - fit.risk
    cases = data.by_provider(data.size)[data.provider_index]
    residual = adjusted - data.by_provider(adjusted)[data.provider_index] / cases
    residual = residual[cases > 1] / np.sqrt(1 - 1 / cases[cases > 1])
    if len(residual) < 20 or np.ptp(residual) == 0:
        return False
    notable = (
        abs(stats.skew(residual)) > _NOTABLE_SKEWNESS
        or stats.kurtosis(residual) > _NOTABLE_KURTOSIS
    )
    return bool(notable and stats.normaltest(residual).pvalue < _SURPRISE)


def own_results_meet(fit: Fit, benchmark: Benchmark) -> Bools:
    """Whether each provider's observed outcome is no worse than the line predicts."""
    return fit.data.by_provider(_excess(fit, benchmark)) <= 0


def _excess(fit: Fit, benchmark: Benchmark) -> Floats:
    """By how much each row is worse than at the effect where "worse" begins."""
    line = benchmark.effect.mean() + fit.sign * benchmark.margin
    data = fit.data
    return fit.sign * (data.outcome - data.size * inverse_link(data.family, fit.risk + line))


def _worse_without_worst_case(fit: Fit, benchmark: Benchmark) -> Bools:
    data, excess = fit.data, _excess(fit, benchmark)
    worst = np.full(len(fit.providers), -np.inf)
    np.maximum.at(worst, data.provider_index, excess)
    others = data.by_provider(data.size) - 1
    needed = _STANDARD_ERRORS * fit.scale * np.sqrt(others)
    return (others > 0) & (data.by_provider(excess) - worst > needed)
