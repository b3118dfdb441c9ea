"""The card's findings in plain sentences, for the page, the terminal and the notebook."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.providers.card.benchmarks import FLAG_PROBABILITY, Benchmark
from bayes_models.providers.card.evidence import own_results_meet
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.card.rates import FEW_CASES
from inference.decisions.losses import ZeroOne, loss_name
from inference.reporting.runs import not_converged
from inference.reporting.wording import Answer, Caution, chance, counted, listed

if TYPE_CHECKING:
    from bayes_models.providers.card.result import ReportCard


def answer(card: "ReportCard") -> Answer:
    return Answer(cautions(card), headline(card), findings(card))


def named(providers: Sequence[str]) -> str:
    """A list of providers. A bare number would read as a count."""
    if not providers[0].isdigit():
        return listed(providers)
    return f"provider{'' if len(providers) == 1 else 's'} {listed(providers)}"


def rate_format(fit: Fit) -> Callable[[float], str]:
    """Write rates with the decimals that it takes to tell providers apart."""
    rate, one_event = fit.overall_rate, 1 / fit.data.size.sum()
    if fit.data.family == "binomial":
        decimals = _decimals(100 * max(min(rate, 1 - rate), one_event), least=1)
        return lambda value: f"{value:.{decimals}%}"
    decimals = _decimals(fit.scale if fit.data.family == "gaussian" else max(rate, one_event))
    return lambda value: f"{value:z,.{decimals}f}"


def _decimals(magnitude: float, least: int = 0) -> int:
    return max(least, 2 - math.floor(math.log10(magnitude * 1.1)))


def measure(fit: Fit) -> str:
    """What the standardised figures are."""
    if fit.data.family == "gaussian":
        return "mean"
    return "ratio" if fit.data.family == "poisson" and fit.data.columns.expected else "rate"


def few_cases_note(fit: Fit) -> str:
    return f"under {FEW_CASES} {'cases' if fit.counts_patients else 'expected events'}"


def benchmark_name(card: "ReportCard", benchmark: Benchmark) -> str:
    """A label for a table: the benchmark, its margin, and the rate at which "worse" begins."""
    name = benchmark.kind.replace("_", " ")
    if benchmark.value is not None:
        name += f" {benchmark.value:.10g}"
    shift, family = card.fit.sign * benchmark.margin, card.fit.data.family
    if shift and family == "gaussian":
        name += f" {shift:+.4g}"
    elif shift:
        name += f", {'odds' if family == 'binomial' else 'rate'} × {np.exp(shift):.4g}"
    return f"{name} ({rate_format(card.fit)(benchmark.rate(card.fit, card.population))})"


def _margin(card: "ReportCard") -> str:
    family, size = card.fit.data.family, card.benchmark.margin
    if family == "gaussian":
        return f"{size:.3g}"
    factor = f"{np.exp(size):.4g}"
    return f"a factor of {factor} in the {'odds' if family == 'binomial' else 'rate'}"


def _standard(card: "ReportCard") -> str:
    benchmark = card.benchmark
    if benchmark.value is None:
        return "the median provider"
    if benchmark.kind == "target_rate":
        return f"the target of {rate_format(card.fit)(benchmark.value)}"
    return "the chosen threshold"


def headline(card: "ReportCard") -> str:
    flagged, total = len(card.flagged), len(card.table)
    who = f"{flagged:,} of {total:,}" if flagged else f"None of the {total:,}"
    verb = "are" if flagged > 1 else "is"
    return f"{who} providers {verb} flagged as worse than {_standard(card)}."


def findings(card: "ReportCard") -> list[str]:
    """What follows the headline."""
    table, flagged, undecided = card.table, card.flagged, card.undecided
    sentences = []
    if len(flagged):
        sentences.append(
            f"Flagged: {named(flagged)}. The expected false discovery rate of this list is "
            f"{chance(card.false_discovery_rate)}: that is the share of flags expected to be wrong."
        )
        if len(small := flagged[table.loc[flagged, "few_cases"]]):
            sentences.append(f"Flagged on {few_cases_note(card.fit)}: {named(small)}.")
        met = table.index[table["flagged"] & own_results_meet(card.fit, card.benchmark)]
        if len(met):
            sentences.append(
                "Flagged although their own results meet the benchmark, because the model expects "
                f"them to perform like providers that do not: {named(met)}."
            )
    else:
        sentences.append(
            f"The highest probability that any one provider is worse is "
            f"{chance(table['prob_worse'].max())}. With no flags, the expected false discovery "
            "rate is 0%. This does not show that all providers perform alike."
        )
    if len(undecided):
        sentences.append(
            f"Undecided: {named(undecided)}. The simulation's own error could change the "
            "decision, so no flag is given. A longer run may settle it."
        )
    if len(card.withheld):
        sentences.append(
            f"Withheld: {named(card.withheld)}. A few extreme cases, which could fall to any "
            "provider, may explain the result, so no flag is given."
        )
    if len(empty := table.index[table["decision"] == "not assessed"]):
        sentences.append(f"Not assessed, for lack of cases: {named(empty)}.")
    better = table["prob_better"].drop(empty).loc[lambda chances: chances >= FLAG_PROBABILITY]
    if len(better):
        names = named(better.sort_values(ascending=False, kind="stable").index)
        sentences.append(f"Better, with probability {FLAG_PROBABILITY:.0%} or more: {names}.")
    return [*sentences, f"{_meaning_of_worse(card)} {_rule(card)}"]


def _meaning_of_worse(card: "ReportCard") -> str:
    fit, benchmark = card.fit, card.benchmark
    data = fit.data
    direction = "higher" if fit.outcome == "adverse" else "lower"
    margin = f", by more than {_margin(card)}" if benchmark.margin else ""
    adjusted = bool(data.terms or data.columns.expected or data.columns.offset)
    adjustment = "after allowing for case mix" if adjusted else "with no allowance for case mix"
    begins = rate_format(fit)(benchmark.rate(fit, card.population))
    return (
        f"“Worse” means a {direction} underlying {measure(fit)} of “{data.outcome_name}” than "
        f"{_standard(card)}{margin}, {adjustment}; that is, {direction} than about {begins}."
    )


def _rule(card: "ReportCard") -> str:
    loss, k = card.decision.loss, card.decision.cost_ratio
    if card.default_rule:
        return f"A flag needs a probability of {FLAG_PROBABILITY:.0%} or more."
    rule = (
        f"A provider is flagged when that has the lower expected cost under {loss_name(loss)} "
        f"loss, with a missed provider weighted {k:.3g} to 1 against a false flag."
    )
    if isinstance(loss, ZeroOne):
        rule += f" This takes a probability of {1 / (1 + k):.1%} or more."
    return rule


def cautions(card: "ReportCard") -> list[Caution]:
    """What a reader must know before the findings, as headings and their text."""
    notes = not_converged(card.diagnosis.problems, "card")
    if card.fit.data.dropped_rows.sum():
        notes.append(("Some data were left out.", _dropped(card.fit)))
    if not card.calibration.passed:
        notes.append(("The model fits these data poorly.", calibration_verdict(card)))
    if card.fit.has_heavy_tails:
        notes.append(("The outcome is skewed or has extreme values.", _TAILS_CAVEAT))
    if card.false_discovery_rate > 0.5:
        notes.append(("Most of these flags are expected to be wrong.", _WEAK_RULE_CAVEAT))
    if card.edit:
        notes.append(("The model was edited.", f"In it, {card.edit}. {_EDIT_CAVEAT}"))
    return notes


_TAILS_CAVEAT = (
    "The model assumes normal variation between cases, so its probabilities for small providers "
    "are too confident. A flag that a few extreme cases may explain is withheld. For costs or "
    "lengths of stay, model the logarithm."
)
_WEAK_RULE_CAVEAT = (
    "The chosen costs flag on weak evidence. Use the list to choose where to look, not to name "
    "providers; a margin or a lower cost ratio makes it stricter."
)
_EDIT_CAVEAT = "Rates, expected outcomes and the calibration check assume the original likelihood."


def _dropped(fit: Fit) -> str:
    data = fit.data
    dropped = int(data.dropped_rows.sum())
    text = f"Missing or suppressed values removed {dropped:,} of {dropped + len(data.size):,} rows."
    if absent := data.dropped_providers:
        text += f" That left {counted(len(absent), 'provider')} not assessed: {listed(absent, 5)}."
    return (
        f"{text} If values are missing because of the outcome, as when small counts are "
        "suppressed, the benchmark and the comparisons are biased."
    )


def calibration_verdict(card: "ReportCard") -> str:
    check = card.calibration
    groups = len(check.table)
    text = (
        f"The observed outcome lies within the model's 95% range in {groups - check.misses} of "
        f"{counted(groups, 'group')} of cases."
    )
    if check.excess_dispersion:
        return (
            f"Counts within a provider vary {check.excess_dispersion:.1f} times as much as the "
            f"model allows, so its probabilities are too confident. {text}"
        )
    return text
