"""Cut the model space into branches short enough to share among threads and to interrupt."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from bayes_models.selection.model_prior import ModelPrior

MAX_MODELS = 2**32
BRANCH_MODELS = 2**22


class Cut(NamedTuple):
    """The model with the `chosen` terms, if `with_root`, and those that add terms to it.

    The first added term lies in ``range(first, stop)``, and any others come after it.
    """

    chosen: tuple[int, ...]
    first: int
    stop: int
    with_root: bool


def cut_space(prior: ModelPrior, most_columns: int) -> list[Cut]:
    """Branches that hold each model once. Too large a space is refused."""
    data = prior.data
    forced = int(data.forced.sum())
    room = min(prior.max_size - forced, most_columns - int(data.forced[data.term_of_column].sum()))
    free = np.flatnonzero(~data.forced).tolist()
    needs = {term: {p for p in data.parents[term] if not data.forced[p]} for term in free}

    def split(chosen: tuple[int, ...], first: int) -> Iterator[tuple[Cut, int]]:
        have, left = set(chosen), room - len(chosen)
        later = [term for term in free if term >= first]
        # A term is open until the walk passes over a parent of it that has not been chosen.
        closes = np.array([min(needs[term] - have, default=term) for term in later], np.int64)
        start, count, with_root = first, 1, True
        for term in later if left else []:
            if needs[term] <= have:
                models = _subsets(int((closes >= term).sum()) - 1, left - 1)
                if count + models > BRANCH_MODELS:
                    if count:
                        yield Cut(chosen, start, term, with_root), count
                    start, count, with_root = term, 0, False
                if models > BRANCH_MODELS:
                    yield from split((*chosen, term), term + 1)
                    start = term + 1
                else:
                    count += models
        if count:
            yield Cut(chosen, start, len(data.terms), with_root), count

    mains = sum(not each for each in needs.values())
    total = max(_subsets(mains, room), _subsets(len(free) - mains, room - mains) // 2**16)
    cuts = []
    if total <= MAX_MODELS:
        total = 0
        for cut, count in split((), 0):
            cuts.append(cut)
            total += count
            if total > MAX_MODELS:
                break
    if total > MAX_MODELS:
        raise ValueError(
            f"With {len(free):,} terms to select from, there are too many models to enumerate: the "
            f"limit is {MAX_MODELS:,}. Search them with post = inference.sample(model) and pass "
            "`post` too, or limit their size with `max_size=`."
        )
    return cuts


@cache
def _subsets(items: int, most: int) -> int:
    """The number of subsets of at most this size; exact up to sizes that are out of reach."""
    return sum(math.comb(items, size) for size in range(min(most, items, 64) + 1))
