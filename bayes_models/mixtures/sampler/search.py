"""Find a chain's start: many short runs from varied guesses, of which the best run on.

Each chain searches by itself, so chains that end in different modes are seen to disagree.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_models.families.allocation import UNKNOWN
from bayes_models.families.draws import ComponentDraws, mean_probabilities
from bayes_models.families.starts import Guesses, sample_rows
from bayes_models.mixtures.data import Mixing, Rows
from bayes_models.mixtures.sampler.chain import Chain, Position
from inference.arrays import Ints

#: The sweeps of each round; a third of the candidates go on to the next.
_ROUNDS = (24, 40, 60)
_FEWEST_TRIES, _MOST_TRIES = 6, 54
#: Where the number of clusters is learned, tries start with these numbers in turn.
_CLUSTERS = (8, 4, 2, 24, 16, 1, 12)
#: The time that tries may take, beyond the fewest.
_SECONDS = 0.1


class Candidate(NamedTuple):
    score: float
    position: Position


def sweep_seconds(rows: Rows, components: int) -> float:
    """A rough guide to the cost of a sweep, which never looks at a clock so that seeds repeat."""
    width, columns = int(rows.joint.widths[0].sum()), len(rows.joint.columns)
    each_row = components * (2 + 0.5 * columns + 0.05 * width) + 4 + 0.1 * width
    each_row += 1e9 * components * rows.joint.simulation_seconds
    return 1e-9 * (len(rows.joint) * each_row + components * (500 + 40 * width))


def find_start(rows: Rows, mixing: Mixing, rng: np.random.Generator) -> Position:
    rows = _subsample(rows, mixing, rng)
    search = _Search(rows, mixing, rng)
    if mixing.bound == 1 or (len(rows.known) and (rows.known != UNKNOWN).all()):
        return search.from_labels(rows.known if len(rows.known) else 0 * search.everyone).position
    cost = sweep_seconds(rows, mixing.bound if search.fixed else 24) * 2 * _ROUNDS[0]
    noise = np.sqrt(rows.joint.n_parameters(mixing.bound if search.fixed else 4))
    candidates = []
    for number in range(int(np.clip(_SECONDS / cost, _FEWEST_TRIES, _MOST_TRIES))):
        candidates.append(search.from_labels(search.guess(number)))
        scores = np.array([candidate.score for candidate in candidates])
        if len(scores) >= _FEWEST_TRIES and np.mean(scores > scores.max() - noise) > 0.75:
            break  # guesses of every kind lead to one place
    for sweeps in _ROUNDS[1:]:
        candidates.sort(key=_score, reverse=True)
        best = candidates[: -(-len(candidates) // 3)]
        candidates = [search.from_position(each.position, sweeps) for each in best]
    return search.mend(max(candidates, key=_score)).position


def _score(candidate: Candidate) -> float:
    return candidate.score


def _subsample(rows: Rows, mixing: Mixing, rng: np.random.Generator) -> Rows:
    most = int(np.clip(len(rows.joint) // 50, max(1000, 100 * mixing.bound), None))
    if len(rows.joint) <= most:
        return rows
    each_class = (np.flatnonzero(rows.known == k)[:20] for k in range(rows.classes))
    chosen = np.concatenate([sample_rows(rows.counts, most, rng), *each_class])
    chosen, copies = np.unique(chosen, return_counts=True)
    return rows.take(chosen, np.minimum(copies, rows.counts[chosen]))


class _Search:
    def __init__(self, rows: Rows, mixing: Mixing, rng: np.random.Generator) -> None:
        self.rows, self.mixing, self.rng = rows, mixing, rng
        self.fixed, self.everyone = mixing.kind == "fixed", np.arange(len(rows.joint))
        self._chain = Chain(rows, mixing)
        self._guesses = Guesses(rows.joint.features(), rng)

    def guess(self, number: int) -> Ints:
        known, classes, count = self.rows.known, self.rows.classes, self.mixing.bound
        if not self.fixed:
            count = min(_CLUSTERS[number % len(_CLUSTERS)], 1 + len(self.everyone) // 4)
            count = min(classes + count, self._chain.slots)
        if classes and number == 0:
            return known
        labels = self._guesses.labels(number, count)
        if not classes:
            return labels
        shared = np.zeros((count, count))
        np.add.at(shared, (labels[known != UNKNOWN], known[known != UNKNOWN]), 1)
        renamed = linear_sum_assignment(shared, maximize=True)[1][labels]
        return np.where(known == UNKNOWN, renamed, known)

    def from_labels(self, labels: Ints) -> Candidate:
        self._chain.go_to_labels(labels, self.rng)
        return self._run(_ROUNDS[0], 0.0 if self.fixed else 1.0)

    def from_position(self, position: Position, sweeps: int, moves: float = 1.0) -> Candidate:
        self._chain.go_to(position)
        return self._run(sweeps, moves / 8 if self.fixed else moves)

    def _run(self, sweeps: int, moves: float) -> Candidate:
        """Scored by log-likelihood, less Schwarz's penalty if the number of clusters is learned."""
        self._chain.advance(self.rng, sweeps - sweeps // 3, moves)
        score = self._chain.advance(self.rng, sweeps // 3, 0.0)
        position = self._chain.position()
        if not self.fixed:
            each = self.rows.joint.n_parameters(2) - self.rows.joint.n_parameters(1) + 1
            sizes = position.sizes[position.sizes > 0]
            score -= 0.5 * each * np.log(sizes + 1).sum()
        return Candidate(score, position)

    def mend(self, best: Candidate) -> Candidate:
        """Empty the least useful component, and let a split put it to better use, while that helps.

        This undoes the usual local optimum: one cluster with two components, and two with one.
        """
        failures = 0
        for _ in range(2 * np.count_nonzero(best.position.sizes)):
            spare = self._least_useful(best.position)
            if failures >= min(2, len(spare)):
                break
            log_weights, sizes = best.position.log_weights.copy(), best.position.sizes.copy()
            log_weights[spare[failures]], sizes[spare[failures]] = -np.inf, 0
            position = best.position._replace(log_weights=log_weights, sizes=sizes)
            moves = max(np.count_nonzero(sizes) * (2.0 if self.fixed else 0.25), 1.0)
            found = self.from_position(position, _ROUNDS[1], moves)
            # Scores are noisy, and a change within the noise is not worth following.
            best, failures = (found, 0) if found.score > best.score + 5 else (best, failures + 1)
        return best

    def _least_useful(self, position: Position) -> Ints:
        """Occupied slots other than classes, by the likelihood that would be lost without them."""
        weights = np.exp(position.log_weights) * (position.sizes > 0)
        if np.count_nonzero(weights) < 2:
            return np.zeros(0, np.int64)
        draw = ComponentDraws(*(x[np.newaxis] for x in (weights, *position[2:4])))
        others = np.maximum(1 - mean_probabilities(self.rows.joint, draw), 1e-12)
        loss = -np.log(others / np.maximum(1 - weights, 1e-12)[:, np.newaxis]) @ self.rows.counts
        order = np.argsort(loss)
        return order[(weights[order] > 0) & (order >= self.rows.classes)]
