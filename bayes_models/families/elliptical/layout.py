"""The free variables of a structure, and where the kernels keep each of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_models.families.contract import Variables
from bayes_models.families.elliptical.kernels import core
from bayes_models.families.elliptical.matrices import lower_root
from bayes_models.families.elliptical.structures import Structure
from inference.arrays import Floats, Ints


class Part(NamedTuple):
    """A free variable. If it is each component's `own`, that dimension comes before its `dims`."""

    name: str
    dims: tuple[str, ...]
    own: bool


@dataclass(frozen=True)
class Layout:
    structure: Structure
    d: int
    dof: str | None  # "shared", "component", or None for a Gaussian

    @cached_property
    def lengths(self) -> dict[str, int]:
        d, pairs = self.d, self.d * (self.d - 1) // 2
        columns = dict.fromkeys(["column", "other_column", "axis"], d)
        return columns | {"factor": self.structure.factors, "column_pair": pairs}

    @cached_property
    def parts(self) -> dict[int, Part]:
        """Those that this structure has, by the kernels' number for them."""
        structure = self.structure
        parts = {
            core.MEAN: Part("standard_mean", ("column",), True),
            core.MEAN_PRECISION: Part("mean_precision", (), True),
        }
        if self.dof:
            parts[core.DOF] = Part("dof", (), self.dof == "component")
        if structure.has_volume:
            parts[core.VOLUME] = Part("inverse_volume", (), structure.volume == "V")
        if structure.volume_sets_scale:
            parts[core.TYPICAL_VOLUME] = Part("log_typical_volume", (), False)
        if structure.shape != "I":
            along = ("axis",) if structure.kind in ("matrix", "rotation") else ("column",)
            dims = ("column", "other_column") if structure.kind == "matrix" else along
            name = "precision_gap" if structure.ordered else "standard_precision"
            parts[core.SHAPE] = Part(name, dims, structure.shape == "V")
            along = () if structure.ordered else along  # type: ignore[assignment]
            parts[core.TYPICAL_SHAPE] = Part("log_typical_variance", along, False)
        bases = {
            "rotation": ("orientation", ("axis", "column")),
            "cholesky": ("standard_coefficient", ("column_pair",)),
            "factor": ("standard_loading", ("factor", "column")),
        }
        if structure.kind in bases:
            parts[core.BASIS] = Part(*bases[structure.kind], structure.basis == "V")
        return parts

    def shape(self, which: int) -> tuple[int, ...]:
        return tuple(self.lengths[dim] for dim in self.parts[which].dims)

    @cached_property
    def _places(self) -> tuple[dict[int, slice], int, int]:
        """Each part's place in a component's row or in ``shared``, and the widths of those."""
        places, ends = {}, {True: 0, False: 0}
        for which, part in self.parts.items():
            places[which] = slice(ends[part.own], ends[part.own] + math.prod(self.shape(which)))
            ends[part.own] = places[which].stop
        return places, ends[True], ends[False]

    def table(self, rows: int) -> Ints:
        """`Core.layout`, for this many rows of own parts and then the shared ones."""
        places, width, _ = self._places
        table = np.zeros((core.PARTS, 3), np.int64)
        for which, place in places.items():
            start, stride = (0, width) if self.parts[which].own else (rows * width, 0)
            table[which] = start + place.start, place.stop - place.start, stride
        return table

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        """The free variables, from arrays with any leading dimensions."""
        variables = {}
        for which, part in self.parts.items():
            flat = (components if part.own else shared)[..., self._places[0][which]]
            value = flat.reshape(flat.shape[:-1] + self.shape(which))
            if which in (core.TYPICAL_SHAPE, core.TYPICAL_VOLUME):
                with np.errstate(divide="ignore"):  # `pack` may have left it out
                    value = np.log(value)
            elif which == core.SHAPE and self.structure.kind == "matrix":
                value = value.mT @ value
            elif which == core.SHAPE and self.structure.ordered:
                value = np.maximum(np.diff(value**2, prepend=0.0), 1e-300)
            elif which == core.SHAPE:
                value = value**2
            variables[part.name] = value
        return variables

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        """The inverse of `unpack`. Variables that are not given are left at 0."""
        places, width, shared_width = self._places
        leading = variables["standard_mean"].shape[:-1]
        components, shared = np.zeros((*leading, width)), np.zeros((*leading[:-1], shared_width))
        for which, part in self.parts.items():
            if part.name not in variables:
                continue
            value = np.asarray(variables[part.name])
            if which in (core.TYPICAL_SHAPE, core.TYPICAL_VOLUME):
                value = np.exp(value)
            elif which == core.SHAPE and self.structure.kind == "matrix":
                value = lower_root(value)
            elif which == core.SHAPE:
                value = np.sqrt(value.cumsum(axis=-1) if self.structure.ordered else value)
            flat = (components if part.own else shared)[..., places[which]]
            flat[:] = value.reshape(flat.shape)
        return components, shared
