"""A mixture's checked rows, and the prior of its weights."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_models.families.allocation import UNKNOWN
from bayes_models.families.joint import JointFamily
from bayes_models.priors import Fixed, PositivePrior
from inference.arrays import Floats, Ints


class Rows(NamedTuple):
    """Rows, how many times each counts, and its class. `known` is empty if no row has one."""

    joint: JointFamily
    counts: Floats
    known: Ints

    @property
    def classes(self) -> int:
        return int(self.known.max(initial=UNKNOWN)) + 1

    def take(self, rows: Ints, counts: Floats | None = None) -> Self:
        known = self.known[rows] if len(self.known) else self.known
        counts = self.counts[rows] if counts is None else counts
        return type(self)(self.joint.take(rows), counts, known)

    def for_chains(self) -> Self:
        """As `pooled`; but where a family keeps latent values, each copy needs a row of its own."""
        if not self.joint.keeps_latents:
            return self.pooled()
        copies = np.repeat(np.arange(len(self.counts)), self.counts.astype(np.int64))
        return self._replace(joint=self.joint.rough()).take(copies, np.ones(len(copies)))

    def pooled(self) -> Self:
        """Without rows that count for nothing, and with equal ones joined if they are many."""
        rows = self if self.counts.all() else self.take(np.flatnonzero(self.counts))
        if rows.joint.covariates:
            return rows
        values = rows.joint.values
        keys = pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False).to_numpy()
        pattern, distinct = pd.factorize(keys)
        if len(rows.known):
            pattern, distinct = pd.factorize(pattern * (rows.classes + 1) + rows.known + 1)
        if 3 * len(distinct) > len(pattern):
            return rows
        first = np.unique(pattern, return_index=True)[1]
        if not np.array_equal(values[first][pattern], values, equal_nan=True):
            return rows  # two patterns share a hash
        return rows.take(first, np.bincount(pattern, rows.counts))


@dataclass(frozen=True, eq=False)
class MixtureData:
    """`table` is the user's, for imputation. `choice` says which families were chosen, if any."""

    table: pd.DataFrame
    rows: Rows
    class_names: tuple[Hashable, ...]
    weight_column: Hashable | None
    choice: str

    @cached_property
    def observations(self) -> Floats:
        """The cells as the model observes them, with 0 for a missing one."""
        values = self.rows.joint.values
        return np.nan_to_num(values) if np.isnan(values).any() else values

    @cached_property
    def digest(self) -> str:
        """Of what the likelihood depends on besides `observations`."""
        parts = np.packbits(np.isnan(self.rows.joint.values)), self.rows.counts, self.rows.known
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:12]

    @cached_property
    def unit_rows(self) -> Ints:
        """The row of each unit of a Dirichlet process. Labelled ones come first, class by class."""
        counts, known = self.rows.counts.astype(np.int64), self.rows.known
        order = np.argsort(known.astype(np.uint64), kind="stable") if len(known) else None
        order = np.arange(len(counts)) if order is None else order
        return np.repeat(order, counts[order])

    def component_names(self, count: int) -> list[Hashable]:
        """Numbers from 0; or the classes, and then "new 1" and so on."""
        if not self.class_names:
            return list(range(count))
        others = (f"new {number}" for number in range(1, count + 1))
        return [*self.class_names, *(n for n in others if n not in self.class_names)][:count]


@dataclass(frozen=True)
class Mixing:
    """Weights are Dirichlet(α / bound, ..., α / bound), or a Dirichlet process if `bound` is 0."""

    kind: Literal["fixed", "sparse", "dirichlet"]
    bound: int
    concentration: PositivePrior

    @property
    def learns_concentration(self) -> bool:
        return not isinstance(self.concentration, Fixed)
