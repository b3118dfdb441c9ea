"""The arrays that the mixture's kernels work on.

Components live in numbered slots. Known classes have the first ones, and the last `SPARE` are
scratch. An *entry* says that so many copies of a row belong to a slot.
"""

from typing import NamedTuple, cast

import numpy as np

from bayes_models.families.allocation import Block
from bayes_models.families.contract import Members
from bayes_models.numerics.positive import PositiveDensity
from inference.arrays import Floats, Ints


def unliteral[T: (int, bool)](value: T) -> T:
    """A constant as a NumPy scalar. Numba compiles a function anew for each literal it is given."""
    return cast(T, np.array(value)[()])


SPARE = 3
ZERO, ONE, TRUE = unliteral(0), unliteral(1), unliteral(True)

SCALARS = np.dtype(
    [
        ("clock", np.int64),  # sweeps done
        ("entries", np.int64),
        ("concentration", float),
        ("unbroken", float),  # of a Dirichlet process: the weight not yet given to an atom
        ("dust", float),  # and that of atoms too light to be given a slot
        ("log_likelihood", float),  # summed over sweeps, until someone resets it
        ("rivals", np.int64),  # see regroup.py
    ]
)


class Problem(NamedTuple):
    """What all chains share. `bound` is the number of components, or 0 if there is no bound."""

    bound: int
    concentration: PositiveDensity
    counts: Floats
    total: float
    known: Ints
    classes: int
    pinned: int  # the labelled rows, which are the first entries for good
    plain: bool  # every row counts once, and none is labelled
    least_log_weight: float  # lighter components sit out a sweep
    clones: float  # how many times a launch counts each row
    stray_moves: int = 0  # in each sweep
    recalls: int = 0  # after each split or merge
    # In each sweep, on average: at most 1 of each, and only if no slot sits out. See regroup.py.
    regroups: float = 0.0
    revisits: float = 0.0
    learning: bool = False  # in warm-up, when launches are kept


class Entries(NamedTuple):
    rows: Ints
    copies: Floats
    slots: Ints


class State(NamedTuple):
    table: Ints  # see families.linked
    scalars: np.ndarray
    log_weights: Floats
    sizes: Floats
    entries: Entries
    strays: Ints  # see strays.py
    # Scratch
    free: Floats  # the copies of each row that a sweep allocates
    listed: Ints
    listed_log_weights: Floats
    cursors: Ints
    members: Members
    block: Block
    labels: Ints


class Launches(NamedTuple):
    """The latest launch, and then those kept from warm-up. See launch.py."""

    anchors: Ints  # launches × sides: rows
    parameters: Floats  # launches × sides × width
    odds: Floats
    keys: Floats  # a place is unused until its key is below 1


class Pair(NamedTuple):
    """Scratch for a split or merge: the rows of the cluster or clusters, in rising order."""

    dense: Floats  # 3 × all rows, and 0 between moves
    rows: Ints
    copies: Floats  # a line for each of the names in pair.py
    chosen_rows: Ints
    chosen_copies: Floats
    parameters: Floats
    launches: Launches


class Record(NamedTuple):
    """Room for draws: one after each `every` sweeps from `start`, or none if `every` is 0."""

    start: int
    every: int
    slots: Floats  # draws × slots × (log-weight, size, parameters)
    scalars: Floats  # draws × (concentration, log-likelihood, shared parameters)
