"""What ``inference.compare`` asks of a mixture: its rows one by one, and its likelihood."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayes_models import tables
from bayes_models.families.allocation import UNKNOWN
from bayes_models.families.comparison import (
    ComponentLikelihood,
    hash_rows,
    row_cost,
    simulation_bias,
)
from bayes_models.families.draws import (
    LinkedBlock,
    Weighed,
    linked_blocks,
    log_likelihoods,
    weigh,
    weigh_blocks,
)
from bayes_models.mixtures.data import Mixing, Rows
from bayes_models.mixtures.posterior import packed, parameter_draws
from inference.arrays import Floats, Ints
from inference.comparison.averaging import require_pairs
from inference.comparison.evidence.space import Values
from inference.comparison.units import Observed, Units, hash_cells
from inference.sampling.contract import Specification, frozen

if TYPE_CHECKING:
    from bayes_models.mixtures.specification import MixtureSpecification

_PAIRED_DRAWS = 400
_USUAL_CLUSTERS = 5
#: Beyond this, keeping the families linked saves little time and may take much memory.
_FEW_ROWS = 10_000


def _informative(rows: Rows) -> Ints:
    seen = ~np.isnan(rows.joint.values).all(axis=1)
    if rows.classes:
        seen |= rows.known != UNKNOWN
    return np.flatnonzero(seen & (rows.counts > 0))


class MixtureRows(Units):
    """One copy of a row at a time, with its component summed out. A known class is part of it."""

    def __init__(self, specification: "MixtureSpecification", unit: str | None) -> None:
        tables.require_choice("unit", unit, [None, "row"])
        self._specification, data = specification, specification.data
        rows = data.rows
        self._kept = kept = _informative(rows)
        cells = hash_rows(data.table, rows.joint, ~np.isnan(rows.joint.values))
        if rows.classes:
            cells += hash_cells([np.array([*data.class_names, None], object)[rows.known]])
        self.observed = Observed("row", data.table.index[kept], rows.counts[kept], cells[kept])
        mixing = specification.mixing
        self.cost = row_cost(
            rows.joint, mixing.bound if mixing.kind == "fixed" else _USUAL_CLUSTERS
        )
        self.bias = simulation_bias(rows.joint, rows.counts[kept].sum())

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        rows, mixing = self._specification.data.rows, self._specification.mixing
        draws = packed(rows, parameter_draws(rows, mixing, posterior, relabel=False))
        some, logs = rows.take(self._kept[entries]), np.empty((len(draws.weights), len(entries)))
        for block in weigh(some.joint, draws, some.known, shares=False):
            logs[block.draws, block.rows] = block.log_density
        return logs

    def without(self, entries: Ints) -> Specification | None:
        data = self._specification.data
        if data.rows.classes:  # a class might lose its last row
            return None
        counts = data.rows.counts.copy()
        counts[self._kept[entries]] -= 1
        rows = data.rows._replace(counts=frozen(counts))
        return replace(self._specification, data=replace(data, rows=rows))


class MixtureLikelihood(ComponentLikelihood):
    def __init__(self, rows: Rows, mixing: Mixing) -> None:
        if mixing.kind != "fixed":
            raise ValueError("They need a fixed number of components, such as components=2.")
        self._components = components = mixing.bound
        self._rows = rows = rows.take(_informative(rows)).pooled()
        self.needs = ["weight", *rows.joint.parameters]
        self.parameters = components - 1 + rows.joint.n_parameters(components)
        self.observations = float(rows.counts.sum())
        super().__init__(rows.joint, components)
        few = len(rows.joint) <= _FEW_ROWS
        self._blocks = list(linked_blocks(rows.joint, components)) if few else []

    def _linked(self) -> Iterable[LinkedBlock]:
        return self._blocks or linked_blocks(self._rows.joint, self._components)

    def _weigh(self, values: Values, shares: bool = False) -> Iterator[Weighed]:
        rows = self._rows
        return weigh_blocks(self._linked(), packed(rows, dict(values)), rows.known, shares)

    def totals(self, values: Values) -> Floats:
        rows = self._rows
        return log_likelihoods(self._linked(), packed(rows, dict(values)), rows.known, rows.counts)

    def peaks(self, values: Values) -> Floats:
        peaks = np.full(len(self._rows.joint), -np.inf)
        for block in self._weigh(values):
            peaks[block.rows] = np.fmax(peaks[block.rows], np.fmax.reduce(block.log_density))
        return peaks

    def summary(self, values: Values) -> tuple[float, float]:
        rows, total, entropy = self._rows, 0.0, 0.0
        for block in self._weigh(values, shares=True):
            total += block.log_density[0] @ rows.counts[block.rows]
            entropy += special.entr(block.probabilities[0]).sum(axis=0) @ rows.counts[block.rows]
        return float(total), float(entropy)


def co_clustering(specification: "MixtureSpecification", posterior: xr.Dataset) -> pd.DataFrame:
    """Given a draw, rows choose their components independently, so no label need be drawn."""
    data, rows = specification.data, specification.data.rows
    require_pairs(len(rows.joint))
    variables = parameter_draws(rows, specification.mixing, posterior, _PAIRED_DRAWS, relabel=False)
    draws, together = packed(rows, variables), np.zeros((len(rows.joint),) * 2)
    step = max(1, 1000 // draws.weights.shape[1])
    for first in range(0, len(draws.weights), step):
        some = draws.take(slice(first, first + step))
        shares = np.empty((*some.weights.shape, len(together)))
        for block in weigh(rows.joint, some, rows.known):
            shares[block.draws, :, block.rows] = block.probabilities
        shares = shares.reshape(-1, len(together))
        shares = shares[shares.max(axis=1) > 1e-6]
        together += shares.T @ shares
    together /= len(draws.weights)
    np.fill_diagonal(together, 1.0)
    return pd.DataFrame(together, data.table.index, data.table.index, copy=False)
