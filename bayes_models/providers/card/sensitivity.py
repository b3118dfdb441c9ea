"""How the list of flagged providers depends on the loss, the cost ratio and the benchmark."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from html import escape

import numpy as np
import pandas as pd

from bayes_models.providers.card.benchmarks import Benchmark
from bayes_models.providers.card.fit import Fit
from inference.decisions.discoveries import false_discovery_rate
from inference.decisions.losses import Absolute, Linex, Loss, Squared, ZeroOne, loss_name
from inference.decisions.rules import break_even_ratios, is_flagged

COST_RATIOS = (0.5, 1.0, 2.0)
_MOST_LINEX_EXPONENT = 600.0


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Bayes actions under other choices, as in Table 1 of Guglielmi and others (2013).

    The actions are those of the draws in hand, without the allowance for Monte Carlo error that
    the card's own decisions have.

    Attributes
    ----------
    break_even
        The cost ratio from which each provider (column) is flagged, by benchmark and loss.
    prob_worse
        By benchmark (rows) and provider.
    note
        Why LINEX is left out, if it is.
    """

    break_even: pd.DataFrame
    prob_worse: pd.DataFrame
    cost_ratios: tuple[float, ...]
    note: str | None

    @property
    def flagged(self) -> pd.DataFrame:
        """The flagged providers, clearest first, by benchmark and loss (rows) and cost ratio."""
        ordered = [row.sort_values(kind="stable") for _, row in self.break_even.iterrows()]
        lists = {
            k: [tuple(row.index[is_flagged(row.to_numpy(), k)]) for row in ordered]
            for k in self.cost_ratios
        }
        return pd.DataFrame(lists, self.break_even.index).rename_axis(columns="cost_ratio")

    @property
    def counts(self) -> pd.DataFrame:
        """The number flagged, laid out like `flagged`."""
        return self.flagged.map(len)

    @property
    def false_discovery_rates(self) -> pd.DataFrame:
        """The expected share of each list that is not worse, laid out like `flagged`."""
        flagged = self.flagged
        rates = [
            [false_discovery_rate(self.prob_worse.loc[benchmark][list(names)]) for names in lists]
            for (benchmark, _), lists in flagged.iterrows()
        ]
        return pd.DataFrame(rates, flagged.index, flagged.columns)

    def __repr__(self) -> str:
        return f"Providers flagged\n{self.counts}\n{self.note or ''}".rstrip()

    def _repr_html_(self) -> str:
        return f"<p>Providers flagged. {escape(self.note or '')}</p>{self.counts.to_html()}"


def nearby_benchmarks(fit: Fit, own: Benchmark) -> list[Benchmark]:
    """The card's benchmark and two others, from the strictest to the most lenient."""
    small, large = (math.log(1.2), math.log(1.5))
    if fit.data.family == "gaussian":
        small, large = 0.1 * fit.scale, 0.25 * fit.scale
    if own.kind != "median":
        margins = [own.margin - small, own.margin, own.margin + small]
    elif own.margin:
        margins = [0, own.margin, 2 * own.margin]
    else:  # anything stricter than the median would call the typical provider worse
        margins = [0, small, large]
    return [replace(own, margin=margin) for margin in margins]


def sensitivity(
    fit: Fit,
    benchmarks: dict[str, Benchmark],
    own_loss: Loss,
    cost_ratios: Sequence[float],
    require_finite_linex: Callable[[float], None],
) -> Sensitivity:
    """Apply the four standard losses, and the card's own, at each of the named benchmarks."""
    if not all(math.isfinite(k) and k > 0 for k in cost_ratios):
        raise ValueError(f"`cost_ratios` must be positive numbers, not {cost_ratios}.")
    losses: list[Loss] = [ZeroOne(), Absolute(), Squared()]
    note = None
    if not isinstance(own_loss, Linex):
        linex = Linex(-1 / fit.scale)
        try:
            require_finite_linex(linex.a)
            _require_no_overflow(fit, benchmarks, linex)
            losses.append(linex)
        except ValueError as error:
            note = f"LINEX loss is left out. {error}"
    if own_loss not in losses:
        losses.append(own_loss)
    ratios = [break_even_ratios(benchmark.gaps(fit), losses) for benchmark in benchmarks.values()]
    index = pd.MultiIndex.from_product(
        [list(benchmarks), [loss_name(loss) for loss in losses]], names=["benchmark", "loss"]
    )
    break_even = pd.DataFrame(np.vstack(ratios), index, fit.providers)
    prob_worse = 1 / (1 + break_even.xs(loss_name(ZeroOne()), level="loss"))
    return Sensitivity(break_even, prob_worse, (*cost_ratios,), note)


def _require_no_overflow(fit: Fit, benchmarks: dict[str, Benchmark], loss: Linex) -> None:
    extremes = np.array([fit.effects.values.min(), fit.effects.values.max()])
    farthest = max(np.abs(each.effect - extremes).max() for each in benchmarks.values())
    if abs(loss.a) * farthest > _MOST_LINEX_EXPONENT:
        raise ValueError("Providers lie so far from the benchmark that its costs overflow.")
