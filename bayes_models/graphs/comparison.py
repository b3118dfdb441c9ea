"""The rows of a graph model, for cross-validation."""

import numpy as np
import xarray as xr

from bayes_models import tables
from bayes_models.graphs.conditionals import Unknowns, joint_normals
from bayes_models.graphs.data import GraphData
from bayes_models.graphs.structure import Structure
from inference.arrays import Floats, Ints
from inference.comparison.units import Observed, Units, hash_cells


class GraphRows(Units):
    """Each row that is not wholly blank, with its blanks and factors integrated out."""

    at_once = 5000  # each call assembles every draw's precision matrix again

    def __init__(self, data: GraphData, structure: Structure, unit: str | None) -> None:
        tables.require_choice("unit", unit, [None, "row"])
        self._data, self._structure = data, structure
        self._kept = kept = np.flatnonzero(~data.blank.all(axis=1))
        cells = hash_cells(data.values[kept].T)
        self.observed = Observed("row", data.table.index[kept], np.ones(len(kept)), cells)

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        data, rows = self._data, self._kept[entries]
        unknowns = Unknowns(data.standard[rows], len(self._structure.factors))
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        logs = np.empty((count, len(rows)))
        for draw, normal in enumerate(joint_normals(data, self._structure, posterior, count)):
            logs[draw] = unknowns.log_density(*normal)
        logs -= ~data.blank[rows] @ np.log(data.scales)
        return logs
