"""The rate that the whole patient population would have at a given provider effect."""

import numpy as np
from scipy.special import expit, logit, logsumexp

from bayes_models.providers.card.case_mix import CaseMix, case_mix
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.data import inverse_link
from inference.arrays import Floats
from inference.decisions.draws import blocks

_FARTHEST_LOGIT = 40.0
_HISTOGRAM_STEP = 0.025
#: Effects, relative to the average, at which the binomial curve is tabulated: densest nearby.
_NODES = np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(_FARTHEST_LOGIT))


class Population:
    """In each draw, the curve from an effect β to the mean of inverse_link(β + x′γ) over patients.

    On the link scale the curve is β plus a shift. The shift is a constant, except under the logit
    link, where it is interpolated from a table.
    """

    def __init__(self, fit: Fit) -> None:
        self._family = fit.data.family
        mix = case_mix(fit, np.zeros(len(fit.risk), np.int64))
        weights = mix.size / mix.size.sum()
        total = fit.data.size.sum()
        #: The observed rate, kept half an event from the ends, where no effect could produce it.
        self.overall_rate = fit.overall_rate
        if self._family != "gaussian":
            highest = 1 - 0.5 / total if self._family == "binomial" else np.inf
            self.overall_rate = float(np.clip(fit.overall_rate, 0.5 / total, highest))
        parts = blocks(len(fit.coef), max(len(weights), len(_NODES)))
        if self._family == "binomial":
            self._centre = logit(self.overall_rate) - np.average(fit.risk, weights=fit.data.size)
            self._shift = np.vstack([self._logit_shifts(mix, part) for part in parts])
        elif self._family == "poisson":
            self._shift = np.concatenate(
                [logsumexp(mix.predictor(draws=part), 0, weights[:, None]) for part in parts]
            )
        else:
            self._shift = weights @ mix.predictor()

    def rate(self, effect: Floats) -> Floats:
        """The population's rate at effects whose last axis is the draw."""
        if self._family != "binomial":
            return inverse_link(self._family, effect + self._shift)
        relative = np.clip(effect - self._centre, _NODES[0], _NODES[-1])
        position = (np.arcsinh(relative) / np.arcsinh(_FARTHEST_LOGIT) + 1) * (len(_NODES) // 2)
        node = np.minimum(position.astype(np.intp), len(_NODES) - 2)
        share = (relative - _NODES[node]) / np.diff(_NODES)[node]
        return expit(effect + self._between(node, share))

    def effect(self, rate: float) -> Floats:
        """The effect at which the population has this rate, in each draw."""
        if self._family != "binomial":
            return (np.log(rate) if self._family == "poisson" else rate) - self._shift
        curve = self._centre + _NODES + self._shift
        node = np.clip((curve <= logit(rate)).sum(axis=1) - 1, 0, len(_NODES) - 2)
        below, above = (curve[np.arange(len(curve)), node + step] for step in (0, 1))
        share = np.clip((logit(rate) - below) / (above - below), 0, 1)
        return logit(rate) - self._between(node, share)

    def _between(self, node: np.ndarray, share: Floats) -> Floats:
        cell = node + len(_NODES) * np.arange(len(self._shift))
        below = self._shift.take(cell)
        return below + share * (self._shift.take(cell + 1) - below)

    def _logit_shifts(self, mix: CaseMix, part: slice) -> Floats:
        """Tabulate the shift, shaped (draw, node), from each draw's histogram of x′γ."""
        logits = mix.predictor(draws=part) + self._centre
        logits = np.clip(logits, -_FARTHEST_LOGIT, _FARTHEST_LOGIT)
        draws = logits.shape[1]
        lowest = logits.min()
        position = (logits - lowest) / _HISTOGRAM_STEP
        cell = position.astype(np.intp)
        bins = int(cell.max()) + 2
        upper = (position - cell) * mix.size[:, None]  # a row is shared by its two nearest bins
        cell += bins * np.arange(draws)
        histogram = np.bincount(cell.ravel(), (mix.size[:, None] - upper).ravel(), bins * draws)
        histogram[1:] += np.bincount(cell.ravel(), upper.ravel(), bins * draws - 1)
        histogram = histogram.reshape(draws, bins)
        odds = np.outer(np.exp(lowest + _HISTOGRAM_STEP * np.arange(bins)), np.exp(_NODES))
        failure = 1 / (1 + odds)
        return np.log(histogram @ (odds * failure) / (histogram @ failure)) - _NODES - self._centre
