"""A model's free variables as points of one unconstrained space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import CircularTransform
from pytensor.graph import clone_replace, graph_replace

from inference.arrays import Bools, Floats
from inference.comparison.evidence.batches import Batched

#: Values of named variables, with the draws on the first axis.
type Values = Mapping[str, Floats]


class Space:
    """Maps draws to points by the model's transforms, and evaluates the model at points.

    Parameters
    ----------
    model, values
        The model, and draws of its free variables.
    """

    def __init__(self, model: pm.Model, values: Values) -> None:
        self.model = model
        self.names = [each.name for each in model.free_RVs]
        given = {rv: pt.tensor(dtype=rv.dtype, shape=rv.type.shape) for rv in model.free_RVs}
        images = [forward(model, rv, value) for rv, value in given.items()]
        self._forward = Batched(list(given.values()), graph_replace(images, given, strict=False))
        parts = self._forward(*(values[name] for name in self.names))
        self._shapes = [part.shape[1:] for part in parts]
        sizes = [part[0].size for part in parts]
        self._edges = np.cumsum(sizes)[:-1]
        circular = [isinstance(model.rvs_to_transforms[rv], CircularTransform) for rv in given]
        self._angles = np.repeat(circular, sizes)
        self._directions = np.zeros(self._angles.sum())

    def points(self, values: Values) -> Floats:
        """Draws × coordinates. Angles are cut opposite to their mean, which `inside` then uses."""
        parts = self._forward(*(values[name] for name in self.names))
        points = np.concatenate(
            [part.reshape(len(part), -1) for part in parts], axis=1, dtype=float
        )
        turns = np.exp(1j * points[:, self._angles])
        self._directions = np.angle(turns.sum(axis=0))
        points[:, self._angles] = self._directions + np.angle(turns / np.exp(1j * self._directions))
        return points

    def inside(self, points: Floats) -> Bools:
        """An angle's density repeats along the line, and only one turn of it counts."""
        return (np.abs(points[:, self._angles] - self._directions) <= np.pi).all(axis=1)

    def function(self, terms: Sequence[Any] | None, names: Sequence[str] = ()) -> "Evaluator":
        """The summed log-density of some `terms` (None for all), and the variables in `names`."""
        model = self.model
        outputs = [model.logp(terms), *model.replace_rvs_by_values([model[n] for n in names])]
        inputs = [
            pt.tensor(dtype=value.dtype, shape=shape)
            for value, shape in zip(model.value_vars, self._shapes, strict=True)
        ]
        outputs = clone_replace(outputs, dict(zip(model.value_vars, inputs, strict=True)))
        return Evaluator(self, Batched(inputs, outputs), names)

    def split(self, points: Floats) -> list[Floats]:
        parts = np.split(points, self._edges, axis=1)
        return [
            part.reshape(len(points), *shape).astype(value.dtype)
            for part, shape, value in zip(parts, self._shapes, self.model.value_vars, strict=True)
        ]


class Evaluator:
    def __init__(self, space: Space, graph: Batched, names: Sequence[str]) -> None:
        self._space, self._graph, self._names = space, graph, names

    def __call__(self, points: Floats) -> tuple[Floats, dict[str, Floats]]:
        logs, *values = self._graph(*self._space.split(points))
        logs = np.where(self._space.inside(points), logs, -np.inf)
        return logs, dict(zip(self._names, values, strict=True))


def forward(model: pm.Model, variable: Any, value: Any) -> Any:
    """The unconstrained image of a value of a free variable."""
    transform = model.rvs_to_transforms[variable]
    return value if transform is None else transform.forward(value, *variable.owner.inputs)
