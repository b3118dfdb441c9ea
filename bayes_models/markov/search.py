"""Find where the posterior lies, by many short runs from different guesses at the states.

A Gibbs chain does not cross between the modes of a long series, and most modes are worthless. So
runs are raced, the best are split and merged afresh, and all that come near the best are kept.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from bayes_models.families.starts import Guesses
from bayes_models.markov.gibbs import Records, Run
from bayes_models.markov.series import Rows
from inference.arrays import Floats, Ints
from inference.decisions.draws import evenly_spaced

#: A longer series is searched in this many rows, taken in stretches.
_MOST_ROWS, _STRETCH, _ODD_STRETCHES = 32_768, 128, 16
_ENTRANTS, _FINALISTS, _KEPT = 14, 5, 8
_HEAT, _FINAL, _DECIDER = 16, 40, 80  # iterations
#: Rounds without a gain before the search ends: fewer if the best was reached many times.
_PATIENCE, _PATIENCE_IF_CROWDED, _MOST_ROUNDS = 6, 3, 16


class Candidate(NamedTuple):
    score: float  # the mean log-likelihood of the run's second half
    records: Records
    labels: Ints


def find_starts(rows: Rows, prior: Floats, rng: np.random.Generator) -> list[Records]:
    """The ends of the runs that are about as good as the best, best first."""
    if len(rows.steps) > _MOST_ROWS:
        rows = rows.take(_stretches(rows.joint.features()))
    race = _Race(rows, prior, rng)
    # The log-likelihood varies by the root of half the number of parameters from draw to draw.
    noise = math.sqrt(rows.joint.n_parameters(len(prior)) + race.run.chain.weights.size)
    pool: list[Candidate] = []
    idle = 0
    for _ in range(_MOST_ROUNDS):
        finalists = race.round(pool[0] if pool else None)
        if not pool and finalists[-1].score > finalists[0].score - noise:
            return [each.records for each in finalists]
        improved = not pool or finalists[0].score > pool[0].score + noise
        pool, idle = _ranked(pool + finalists)[:_KEPT], 0 if improved else idle + 1
        crowded = len(pool) == _KEPT and pool[-1].score > pool[0].score - noise
        if idle >= (_PATIENCE_IF_CROWDED if crowded else _PATIENCE):
            break
    pool = _ranked([race.resume(each, _DECIDER) for each in pool])
    return [each.records for each in pool if each.score > pool[0].score - 1 - noise / 2]


def _stretches(features: Floats) -> Ints:
    """Rows from all along the series, and from its oddest parts, where a rare state may lie."""
    count = len(features) // _STRETCH
    blocks = features[: count * _STRETCH].reshape(count, _STRETCH, -1)
    moments = np.hstack([blocks.mean(axis=1), np.log(blocks.var(axis=1) + 1e-12)])
    oddness = np.abs(moments - moments.mean(axis=0)) / (moments.std(axis=0) + 1e-12)
    odd = np.argsort(oddness.max(axis=1))[-_ODD_STRETCHES:]
    chosen = np.union1d(evenly_spaced(count, _MOST_ROWS // _STRETCH - _ODD_STRETCHES), odd)
    return (_STRETCH * chosen[:, np.newaxis] + np.arange(_STRETCH)).ravel()


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: -each.score)


class _Race:
    def __init__(self, rows: Rows, prior: Floats, rng: np.random.Generator) -> None:
        self.run, self._rng, self._states = Run(rows.joint, rows.links(), prior), rng, len(prior)
        self._features = rows.joint.features()
        self._plain = Guesses(self._features, rng)

    def round(self, best: Candidate | None) -> list[Candidate]:
        heats = []
        for entrant in range(_ENTRANTS):
            labels = self._vary(best.labels) if best and entrant % 2 else self._guess(entrant // 2)
            self.run.start_from_labels(labels, self._rng)
            heats.append(self._go(_HEAT))
        return _ranked([self.resume(each, _FINAL) for each in _ranked(heats)[:_FINALISTS]])

    def resume(self, candidate: Candidate, iterations: int) -> Candidate:
        self.run.start_from_record(candidate.records, self._rng)
        return self._go(iterations)

    def _go(self, iterations: int) -> Candidate:
        records = self.run.advance(self._rng, iterations, climbing=True)
        score = records.log_likelihood[iterations // 2 :].mean()
        return Candidate(score, records, self.run.path.labels.copy())

    def _guess(self, kind: int) -> Ints:
        guesses = self._plain if kind < 2 else self._view()
        return guesses.labels(kind % 2, self._states)

    def _view(self) -> Guesses:
        """The features at random emphases, averaged over a random span of time.

        Different columns suggest different states. Squares tell apart states that differ in spread.
        """
        rng, features = self._rng, self._features
        if rng.random() < 0.3:
            features = np.hstack([features, np.abs(features - np.median(features, axis=0))])
        span = int(max(2.0, len(features) / 20) ** rng.random())
        smooth = uniform_filter1d(features, span, axis=0)
        smooth *= rng.exponential(size=smooth.shape[1]) / np.maximum(smooth.std(axis=0), 1e-6)
        return Guesses(smooth, rng)

    def _vary(self, labels: Ints) -> Ints:
        """Merge a state into another, and let it take part of any."""
        rng, labels = self._rng, labels.copy()
        if self._states > 1:
            freed, host = rng.choice(self._states, 2, replace=False)
            labels[labels == freed] = host
            divided = np.flatnonzero(labels == rng.choice(np.unique(labels)))
            if len(divided) > 1:
                labels[divided[self._view().labels(int(rng.integers(2)), 2, divided) == 1]] = freed
        return labels
