"""What every graph model shares, and the mixed graph that has priors of its own."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_models.graphs.comparison import GraphRows
from bayes_models.graphs.conditionals import Unknowns, joint_normals
from bayes_models.graphs.data import GraphData
from bayes_models.graphs.declaration import declare_mixed
from bayes_models.graphs.identification import identified
from bayes_models.graphs.sampler.chain import MixedSampler
from bayes_models.graphs.structure import Structure
from bayes_models.likelihood import by_row
from bayes_models.selection.specification import MONITORED_SHARE
from inference.arrays import Floats
from inference.sampling.contract import Specification, frozen
from inference.sampling.provenance import checked_specification

_REPORTED = (
    "n_edges",
    "mean",
    "error_sd",
    "loading",
    "factor_correlation",
    "directed",
    "coef",
    "bidirected",
    "error_correlation",
)


@dataclass(frozen=True, eq=False)
class GraphSpecification(Specification):
    """A posterior has those of the reported variables that its structure calls for."""

    data: GraphData
    structure: Structure

    @abstractmethod
    def restricted(self, structure: Structure) -> "GraphSpecification":
        """The same data and priors, for a structure with fewer edges."""

    def exact_probabilities(self) -> Floats:
        """The posterior probability of each arrow, where all graphs can be enumerated."""
        raise ValueError(
            "This model's edge probabilities come from draws. "
            "Sample it with post = inference.sample(model), and pass `post` too."
        )

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"model": "graph", "prior": None, **self.structure.settings}

    @property
    def reported(self) -> tuple[str, ...]:
        return _REPORTED

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """Leave out the edges that are hardly ever present: there may be thousands."""
        seen = {
            dim: posterior[name].mean("draw").max("chain").to_numpy() >= MONITORED_SHARE
            for dim, name in [("pair", "bidirected"), ("arrow", "directed")]
            if name in posterior
        }
        return super().monitored(posterior).isel(seen)

    def units(self, posterior: xr.Dataset, unit: str | None) -> GraphRows:
        return GraphRows(self.data, self.structure, unit)

    def pointwise_log_likelihood(self, post: xr.DataTree) -> tuple[str, xr.DataArray]:
        """Wholly blank rows are left out, as in a mixture."""
        posterior, kept = post["posterior"].to_dataset(), np.flatnonzero(~self.data.blank.all(1))
        density = partial(self.units(posterior, None).log_likelihood, posterior)
        return "observation", by_row(posterior, len(kept), density).assign_coords(row=kept)

    def completions(
        self, model: pm.Model, post: xr.DataTree, count: int, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, pd.Index, Iterator[Floats]]:
        """For ``bm.impute``: the table, the modelled columns, and their values `count` times."""
        checked_specification(model, post, GraphSpecification)
        data, width = self.data, len(self.data.columns)
        gappy, posterior = data.blank.any(axis=1), post["posterior"].dataset
        unknowns = Unknowns(data.standard[gappy], len(self.structure.factors))

        def filled() -> Iterator[Floats]:
            for mean, precision in joint_normals(data, self.structure, posterior, count):
                values = data.values.copy()
                drawn = unknowns.draw(mean, precision, rng)[:, :width]
                values[data.blank] = (data.centres + data.scales * drawn)[data.blank[gappy]]
                yield values

        return data.table, data.columns, filled()


@dataclass(frozen=True, eq=False)
class MixedSpecification(GraphSpecification):
    def declare(self) -> pm.Model:
        return declare_mixed(self.data, self.structure)

    def sampler(self) -> MixedSampler:
        return MixedSampler(self.data, self.structure)

    def restricted(self, structure: Structure) -> "MixedSpecification":
        return replace(self, structure=identified(structure))

    def observing(self, values: Mapping[str, np.ndarray]) -> "MixedSpecification":
        """For ``inference.calibrate``: the same priors and blanks, with other numbers."""
        other = np.where(self.data.blank, np.nan, values["observation"])
        return replace(self, data=replace(self.data, values=frozen(other)))
