"""Labels that can be permuted without changing the density, as a mixture's components can.

The K! relabellings cut the space into K! regions of equal mass. Every draw is moved into one of
them, the density is set to nil outside it, and its integral is multiplied by K!. That is exact
however much the modes overlap, and whichever labels the sampler gave or changed.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
from pymc.logprob.transforms import CircularTransform, LogTransform, SimplexTransform
from pytensor.graph.traversal import ancestors
from scipy.optimize import linear_sum_assignment

from inference.arrays import Floats, Ints
from inference.comparison.evidence.space import Space, Values

#: For each variable, its axes that run over the labels. The draws are axis 0.
type Axes = Mapping[str, tuple[int, ...]]

_REFINEMENTS = 5
#: With more axes of one length than this, only the likely combinations of them are tried.
_MOST_AXES = 8


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Any permutation of `labels`, along all `axes` at once, leaves the density as it is.

    `features` gives draws × labels × numbers that tell one label from another. They must move with
    their label, and be blind to any symmetry or chart that is applied after this one.
    """

    axes: Axes
    labels: Ints
    features: Callable[[Values], Floats]
    noun: str = "labels"

    @property
    def note(self) -> str:
        return f"Counts all {len(self.labels)}! orders of the {self.noun}."


class Region:
    """Where the labels already match those of a reference, which is fitted to `pilot` draws."""

    def __init__(self, symmetry: Symmetry, pilot: Values) -> None:
        self._symmetry, self.log_copies = symmetry, math.lgamma(len(symmetry.labels) + 1)
        features = self._features(pilot)
        spread = features.var(axis=(0, 1)) + 1e-300
        self._centres, self._variances = features[0], np.broadcast_to(spread, features.shape[1:])
        for _ in range(_REFINEMENTS):
            matched = np.take_along_axis(features, self._match(features)[..., np.newaxis], axis=1)
            self._centres = matched.mean(axis=0)
            self._variances = matched.var(axis=0) + 1e-12 * spread

    def moved_in(self, values: Values) -> Values:
        labels, axes = self._symmetry.labels, self._symmetry.axes
        name = next(iter(axes))
        order = np.tile(np.arange(values[name].shape[axes[name][0]]), (len(values[name]), 1))
        order[:, labels] = labels[self._match(self._features(values))]
        return permuted(values, axes, order)

    def log_weight(self, values: Values) -> Floats:
        order = self._match(self._features(values))
        return np.where((order == np.arange(order.shape[1])).all(axis=1), self.log_copies, -np.inf)

    def _features(self, values: Values) -> Floats:
        features = self._symmetry.features(values)[:, self._symmetry.labels]
        return np.nan_to_num(features).clip(-1e100, 1e100)

    def _match(self, features: Floats) -> Ints:
        """For each draw and each label of the reference, the draw's label that takes its place."""
        distances = [
            (np.square(features - centre) / variances).sum(axis=-1)
            for centre, variances in zip(self._centres, self._variances, strict=True)
        ]
        costs = np.stack(distances, axis=1).clip(max=1e300)
        order = costs.argmin(axis=2)
        for draw in np.flatnonzero((np.diff(np.sort(order, axis=1), axis=1) == 0).any(axis=1)):
            order[draw] = linear_sum_assignment(costs[draw])[1]
        return order


def permuted(values: Values, axes: Axes, order: Ints) -> dict[str, Floats]:
    """Label k of draw d becomes what ``order[d, k]`` was."""
    moved = dict(values)
    for name, own in axes.items():
        for axis in own:
            others = tuple(each for each in range(1, moved[name].ndim) if each != axis)
            moved[name] = np.take_along_axis(moved[name], np.expand_dims(order, others), axis)
    return moved


def axes_along(model: pm.Model, *dims: str) -> dict[str, tuple[int, ...]]:
    """The free variables' axes that have one of these names."""
    named = {each.name: model.named_vars_to_dims.get(each.name, ()) for each in model.free_RVs}
    axes = {
        n: tuple(at for at, dim in enumerate(own, 1) if dim in dims) for n, own in named.items()
    }
    return {name: own for name, own in axes.items() if own}


def own_values(model: pm.Model, axes: Axes, values: Values) -> Floats:
    """Draws × labels × each label's elements of these variables; of a matrix, the diagonal."""
    blocks = []
    for name, own in axes.items():
        block = np.moveaxis(values[name], own, range(1, len(own) + 1))
        block = np.einsum(f"d{'k' * len(own)}...->dk...", block)
        block = block.reshape(*block.shape[:2], -1)
        transform = model.rvs_to_transforms[model[name]]
        if isinstance(transform, CircularTransform):
            blocks += [np.cos(block), np.sin(block)]
        elif isinstance(transform, LogTransform | SimplexTransform):
            blocks.append(np.log(np.maximum(block, 1e-300)))
        else:
            blocks.append(block)
    return np.concatenate(blocks, axis=2)


def find_symmetries(model: pm.Model, space: Space, values: Values) -> list[Symmetry]:
    """Try permuting axes of equal length at one draw, and see whether the density notices."""
    draw = {name: each[-1:] for name, each in values.items()}
    informed = {each.name for each in ancestors(model.observed_RVs + model.potentials)}
    found: list[Symmetry] = []
    for length in sorted({n for each in draw.values() for n in each.shape[1:] if n > 1}):
        taken = {name for symmetry in found for name in symmetry.axes}
        rest = {name: each for name, each in draw.items() if name not in taken}
        trials = [axes for axes in _candidates(model, rest, length) if informed & set(axes)]
        labels = np.arange(length)
        # These two generate every permutation.
        swap, cycle = np.r_[1, 0, labels[2:]], np.roll(labels, 1)
        moved = [permuted(draw, axes, order[None]) for axes in trials for order in (swap, cycle)]
        stacked = {name: np.concatenate([each[name] for each in (draw, *moved)]) for name in draw}
        logs = space.log_density(space.unconstrained(stacked))[0]
        same = np.isclose(logs[1:], logs[0], rtol=1e-12, atol=1e-9).reshape(-1, 2).all(axis=1)
        if same.any():
            axes = trials[same.argmax()]
            noun = f"labels of {', '.join(map(repr, axes))}"
            found.append(Symmetry(axes, labels, partial(own_values, model, axes), noun))
    return found


def _candidates(model: pm.Model, draw: Values, length: int) -> Iterator[Axes]:
    """Sets of axes of this length, the smaller ones first."""
    slots = [(n, at) for n, x in draw.items() for at in range(1, x.ndim) if x.shape[at] == length]
    if len(slots) <= _MOST_AXES:
        sets = [set(c) for k in range(len(slots)) for c in itertools.combinations(slots, k + 1)]
    else:
        sets = [
            {(name, at) for name, own in axes_along(model, dim).items() for at in own} & set(slots)
            for dim in model.coords
        ]
        sets += [set(dict(slots).items()), set(dict(slots[::-1]).items()), set(slots)]
    for chosen in sets:
        names = [name for name in draw if any(name == other for other, _ in chosen)]
        yield {name: tuple(sorted(at for other, at in chosen if other == name)) for name in names}
