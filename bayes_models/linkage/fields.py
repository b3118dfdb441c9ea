"""How far two records agree on one field, as one of a few levels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import LCSseq

from bayes_models.linkage.values import Coded
from inference.arrays import Floats, Ints
from inference.compiled import kernel

type Levels = NDArray[np.uint8]

#: Every field's first two levels.
MISSING, DIFFERENT = 0, 1

# The levels short of equality, and their Dirichlet weights among matches. With equality's they
# count as ten matches, of which six agree exactly and one in twenty is unrecognisable.
_UNEQUAL = {
    "text": {
        "different": 0.5,
        "50% alike": 0.3,
        "60% alike": 0.3,
        "70% alike": 0.5,
        "contained": 0.6,
        "80% alike": 0.8,
        "90% alike": 1.0,
    },
    "number": {
        "different": 0.5,
        "within 1/4": 0.5,
        "within 1/16": 0.75,
        "within 1/64": 0.75,
        "within 1/256": 0.75,
        "within 1/1024": 0.75,
    },
    "exact": {"different": 1.0},
}
PRIOR_MATCHES = 10.0
_LEAST_WEIGHT = 0.1
_CONTAINED = 5
_POWERS = range(1, 6)
_FIRST_CLOSE = {"text": _CONTAINED, "number": 4, "exact": 2}


class Scale(NamedTuple):
    """The levels of a field. Each array starts with an entry for `MISSING`."""

    name: str
    labels: tuple[str, ...]
    #: Dirichlet weights of the levels among matches.
    prior: Floats
    #: The least and the most non-matches at each level, judging by the pairs within each file.
    least: Floats
    most: Floats
    #: From these levels up, the two values are at least nearly equal, and wholly so.
    first_close: int
    first_equal: int


@dataclass(frozen=True, eq=False)
class Field:
    """Arrays by value end with an entry for blanks, which the code −1 reaches."""

    scale: Scale
    coded: Coded
    texts: np.ndarray
    #: A text's length, or a number's rank among the records of both files.
    measure: np.ndarray
    level_if_equal: Levels

    def compare(self, rows: Ints, columns: Ints, crossed: bool) -> Levels:
        """Levels of all rows × columns if `crossed`, and otherwise of each row with its column."""
        first, second = self.coded.first[rows], self.coded.second[columns]
        if not crossed:
            return self._levels(first, second)
        first, down = np.unique(first, return_inverse=True)
        second, across = np.unique(second, return_inverse=True)
        return self._levels(first[:, np.newaxis], second).take(across, 1).take(down, 0)

    def _levels(self, first: Ints, second: Ints) -> Levels:
        if self.coded.kind == "text":
            levels = self._text_levels(first, second)
        else:
            levels = np.full(np.broadcast_shapes(first.shape, second.shape), DIFFERENT, np.uint8)
        if self.coded.kind == "number":
            gap = np.abs(self.measure[first] - self.measure[second])
            for power in _POWERS:
                levels += gap <= self.measure[-1] / 4**power
        if first.ndim == 1:
            np.copyto(levels, self.level_if_equal[first], where=first == second)
            levels[second < 0] = MISSING
        else:  # each value is there once
            equal, down, across = np.intersect1d(first, second, True, return_indices=True)
            levels[down, across] = self.level_if_equal[equal]
            levels[:, second < 0] = MISSING
        levels[first.ravel() < 0] = MISSING
        return levels

    def _text_levels(self, first: Ints, second: Ints) -> Levels:
        pairing = process.cdist if first.ndim == 2 else process.cpdist
        shared = pairing(
            self.texts[first.ravel()].tolist(),
            self.texts[second].tolist(),
            scorer=LCSseq.similarity,
            dtype=np.float32,
        )
        levels = np.empty(shared.shape, np.uint8)
        _grade(
            np.atleast_2d(shared),
            self.measure[first].ravel(),
            self.measure[second],
            first.ndim == 2,
            np.atleast_2d(levels),
        )
        return levels


@kernel()
def _grade(
    shared: np.ndarray, lengths: np.ndarray, others: np.ndarray, crossed: bool, levels: Levels
) -> None:
    """Levels of unequal texts, from their lengths and that of their longest common subsequence."""
    for i in range(len(shared)):
        for j in range(len(others)):
            common, length, other = shared[i, j], lengths[i if crossed else j], others[j]
            tenths: Any = np.int32(np.float32(20) * common / (length + other))
            level = min(max(tenths, 4), 9) - 3 + (tenths >= 8)
            contained = (common == min(length, other)) & (tenths >= 4) & (tenths < 9)
            levels[i, j] = _CONTAINED if contained else level


def field(name: str, coded: Coded) -> Field:
    """Equality has a level for each class of frequency, since a common value proves less."""
    size = len(coded.values)
    here, there = (np.bincount(c[c >= 0], minlength=size) for c in (coded.first, coded.second))
    records = here + there
    classes, member = np.unique(
        np.searchsorted(2 * 4 ** np.arange(20), records), return_inverse=True
    )
    unequal = _UNEQUAL[coded.kind]
    shares = np.bincount(member, records) / records.sum()
    equal = np.maximum((PRIOR_MATCHES - sum(unequal.values())) * shares, _LEAST_WEIGHT)
    prior = np.array([0, *unequal.values(), *equal])
    labels = ("missing", *unequal, *map(_equal_label, classes))

    least, most = np.zeros(len(prior)), np.full(len(prior), np.inf)
    if classes[0] == 0:
        # Two namesakes fall one in each file twice as readily as both in a given file.
        twice = [np.sum((records == 2) & (counts == 2)) for counts in (here, there)]
        least[1 + len(unequal)] = 2 * np.sqrt(twice[0] * twice[1])
        most[1 + len(unequal)] = 2 * np.sqrt((twice[0] + 1) * (twice[1] + 1))

    texts, measure = np.empty(0, object), np.empty(0, np.float32)
    if coded.kind == "text":
        texts = np.append(coded.values, " ")
        measure = np.fromiter(map(len, texts), np.float32)
    elif coded.kind == "number":
        measure = np.append(records.cumsum() - records / 2, records.sum()).astype(np.float32)
        near = np.sqrt(_neighbours(measure, here) * _neighbours(measure, there))
        least[DIFFERENT + 1 : 1 + len(unequal)] = near
    level_if_equal = np.append(1 + len(unequal) + member, MISSING).astype(np.uint8)
    scale = Scale(name, labels, prior, least, most, _FIRST_CLOSE[coded.kind], 1 + len(unequal))
    return Field(scale, coded, texts, measure, level_if_equal)


def _neighbours(ranks: np.ndarray, counts: Ints) -> np.ndarray:
    """The ordered pairs of one file's records at each level of nearness. `counts` is by value."""
    before, own = np.append(0, counts.cumsum()), ranks[:-1]
    ends = [np.searchsorted(own, own + ranks[-1] / 4**power, "right") for power in _POWERS]
    within = [2 * counts @ (before[end] - before[1:]) for end in ends]
    return -np.diff(within, append=0).astype(float)


def _equal_label(frequency_class: int) -> str:
    most = 2 * 4**frequency_class
    return f"equal, in {f'{most // 4 + 1}–{most}' if frequency_class else 2} records"
