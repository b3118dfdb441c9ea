"""Each provider's observed and expected outcomes, and its standardised rates."""

import numpy as np
import pandas as pd

from bayes_models.providers.card.case_mix import CaseMix, case_mix
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.card.population import Population
from bayes_models.providers.data import inverse_link
from inference.arrays import Floats
from inference.decisions.draws import blocks

FEW_CASES = 25
_LARGEST_LOGIT = 300.0  # two such odds still multiply without overflow


def provider_rates(fit: Fit, population: Population, prob: float) -> pd.DataFrame:
    """The columns of the card that describe outcomes, by provider."""
    data = fit.data
    size, observed = data.by_provider(data.size), data.by_provider(data.outcome)
    reference = _reference_effect(fit, population)
    standard = float(population.rate(reference).mean())
    mix = case_mix(fit, data.provider_index)
    effects = fit.effects.pooled

    parts = []
    for block in blocks(len(size), len(effects)):
        effect = np.ascontiguousarray(effects[:, block].T, dtype=float)
        predicted, expected = _totals(fit, mix, block.start, effect, reference)
        with np.errstate(invalid="ignore"):  # a provider with no cases has no ratio
            indirect = _indirect_rate(fit, predicted, expected, size[block, None], standard)
        parts.append(
            {"expected": expected.mean(axis=1)}
            | _summary("direct_rate", population.rate(effect), prob)
            | _summary("indirect_rate", indirect, prob)
        )
    table = pd.concat(map(pd.DataFrame, parts)).set_axis(fit.providers)
    expected_total = table.pop("expected")
    if fit.counts_good_events:
        expected_total = size - expected_total

    counts = pd.DataFrame({"cases": size, "observed": observed, "expected": expected_total})
    if data.family == "gaussian":
        counts[["observed", "expected"]] /= size[:, None]
        counts["observed_minus_expected"] = counts["observed"] - counts["expected"]
    else:
        counts["observed_over_expected"] = counts["observed"] / counts["expected"]
        counts = counts.astype({"observed": np.int64})
    if fit.counts_patients:
        counts = counts.astype({"cases": np.int64})
    elif data.columns.expected:
        counts["cases"] = np.nan
    few_cases = counts["cases" if fit.counts_patients else "expected"] < FEW_CASES
    return pd.concat([counts, few_cases.rename("few_cases"), table], axis=1)


def uses_given_expected(fit: Fit) -> bool:
    """Whether the user's expected counts are the whole risk adjustment, and so shown as given."""
    data = fit.data
    return bool(data.columns.expected) and not data.terms and not data.columns.offset


def _reference_effect(fit: Fit, population: Population) -> Floats:
    """The effect that defines "expected": that which, if shared, gives the observed total."""
    if uses_given_expected(fit):
        return np.zeros(len(fit.coef))
    return population.effect(population.overall_rate)


def _totals(
    fit: Fit, mix: CaseMix, first: int, effect: Floats, reference: Floats
) -> tuple[Floats, Floats]:
    """Totals for the providers from `first` on, at their own effects and at the reference.

    Arrays are shaped (provider, draw). Binomial totals count adverse events under either coding.
    """
    family = fit.data.family
    predicted, expected = np.zeros((2, *effect.shape))
    if family == "binomial":
        own_odds, reference_odds = _odds_against(fit, effect), _odds_against(fit, reference)
    start, stop = np.searchsorted(mix.group, [first, first + len(effect)])
    for block in blocks(stop - start, effect.shape[1]):
        rows = slice(start + block.start, min(start + block.stop, stop))
        provider = mix.group[rows] - first
        span = slice(provider[0], provider[-1] + 1)
        weights = (provider == np.arange(span.start, span.stop)[:, None]) * mix.size[rows]
        predictor = mix.predictor(rows)
        if family == "binomial":
            odds = _odds_against(fit, predictor)
            predicted[span] += weights @ _probability(odds * own_odds[provider])
            expected[span] += weights @ _probability(odds * reference_odds)
        else:
            predictor += reference
            expected[span] += weights @ inverse_link(family, predictor)
    if family == "poisson":
        predicted = expected * np.exp(effect - reference)
    elif family == "gaussian":
        predicted = expected + (effect - reference) * mix.size[start:stop, None]
    return predicted, expected


def _odds_against(fit: Fit, logits: Floats) -> Floats:
    bounded = np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT)
    bounded *= -fit.sign
    return np.exp(bounded, out=bounded)


def _probability(odds_against: Floats) -> Floats:
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _indirect_rate(
    fit: Fit, predicted: Floats, expected: Floats, size: Floats, standard: float
) -> Floats:
    if fit.data.family == "gaussian":
        return standard + (predicted - expected) / size
    if fit.data.family == "poisson":
        return standard * predicted / expected
    # A ratio of survivals is not a ratio of deaths, so both codings use the adverse event's.
    adverse = 1 - standard if fit.counts_good_events else standard
    rate = np.minimum(adverse * predicted / expected, 1.0)
    return 1 - rate if fit.counts_good_events else rate


def _summary(name: str, draws: Floats, prob: float) -> dict[str, Floats]:
    ordered = np.sort(draws, axis=1)
    outside = int((1 - prob) / 2 * (draws.shape[1] - 1))
    return {
        name: draws.mean(axis=1),
        f"{name}_lower": ordered[:, outside].copy(),
        f"{name}_upper": ordered[:, -1 - outside].copy(),
    }
