"""A model's free variables without their constraints, and its log-density there."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import clone_replace, graph_replace

from inference.arrays import Floats
from inference.comparison.evidence.batches import Batched

#: Values of named variables, with the draws on the first axis.
type Values = Mapping[str, Floats]


class Space:
    """The variables that `sample` holds draws of, under the model's own transforms.

    Parameters
    ----------
    terms
        The priors whose log-densities are summed; None for the whole model.
    wanted
        Deterministics to compute along with the density.
    """

    def __init__(
        self,
        model: pm.Model,
        sample: Values,
        terms: Sequence[Any] | None = None,
        wanted: Sequence[str] = (),
    ) -> None:
        self._model, self._terms, self._names = model, terms, list(sample)
        self._outputs = list(dict.fromkeys([*sample, *wanted]))
        self._sample = {name: values[:1] for name, values in sample.items()}
        given = {model[name]: _like(model[name], values) for name, values in sample.items()}
        images = [forward(model, variable, value) for variable, value in given.items()]
        images = graph_replace(images, given, strict=False)
        self._forward = Batched(list(given.values()), images, light=True)

    def unconstrained(self, values: Values) -> dict[str, Floats]:
        arrays = [np.asarray(values[name], self._model[name].dtype) for name in self._names]
        return dict(zip(self._names, self._forward(*arrays), strict=True))

    def log_density(self, unconstrained: Values) -> tuple[Floats, dict[str, Floats]]:
        """With the transforms' Jacobians. Also returns the variables and Deterministics."""
        arrays = [np.asarray(unconstrained[name], self._model[name].dtype) for name in self._names]
        logs, *values = self._density(*arrays)
        return logs.astype(float), dict(zip(self._outputs, values, strict=True))

    @cached_property
    def _density(self) -> Batched:
        model = self._model
        variables = model.replace_rvs_by_values([model[name] for name in self._outputs])
        inputs = {
            model.rvs_to_values[model[name]]: _like(model[name], draws)
            for name, draws in self.unconstrained(self._sample).items()
        }
        outputs = clone_replace([model.logp(self._terms), *variables], inputs)
        return Batched(list(inputs.values()), outputs, light=self._terms is not None)


def _like(variable: Any, draws: Floats) -> Any:
    """An input of a fixed shape, so that most of a graph's bookkeeping is folded away."""
    return pt.tensor(dtype=variable.dtype, shape=draws.shape[1:])


def forward(model: pm.Model, variable: Any, value: Any) -> Any:
    """The unconstrained image of a value of a free variable."""
    transform = model.rvs_to_transforms[variable]
    return value if transform is None else transform.forward(value, *variable.owner.inputs)
