"""What bridge sampling must know of orientations and loadings, which the data do not identify.

Axes can be flipped and permuted, and loadings rotated, with no change in the density. Each chart
takes one value of every such set and weighs it by the volume of them all.
"""

from functools import partial

import numpy as np
import pymc as pm
import xarray as xr
from scipy import linalg, special

from bayes_models.families.elliptical.assembly import Assembly
from bayes_models.families.elliptical.bound import BoundElliptical
from bayes_models.families.elliptical.kernels import core
from bayes_models.families.joint import own
from inference.arrays import Floats
from inference.comparison.evidence.charts import Chart
from inference.comparison.evidence.space import Values
from inference.comparison.evidence.symmetry import Symmetry, axes_along, own_values


def _log_orthogonal_volume(size: int) -> float:
    """Of all orthogonal matrices: the product of the areas of spheres."""
    half = np.arange(1, size + 1) / 2
    return float((np.log(2) + half * np.log(np.pi) - special.gammaln(half)).sum())


def _per_draw(logs: Floats) -> Floats:
    return logs.reshape(len(logs), -1).sum(axis=1)


class Orientations(Chart):
    """Orthonormal rows, up to their signs, by the Cayley transform about a typical draw.

    The declared matrix is standard normal, which makes its axes uniform. So a value's volume is
    the uniform density over the normal one, which is the same at every orthonormal matrix.
    """

    def __init__(self, pilot: Floats) -> None:
        super().__init__(pilot)
        self._eye, self._pairs = np.eye(self.shape[-1]), np.tril_indices(self.shape[-1], -1)
        self._centre = pilot[0]
        for _ in range(2):
            left, _, right = np.linalg.svd(self._aligned(pilot @ self._centre.mT).mean(axis=0))
            self._centre = left @ right @ self._centre

    def _signs(self, turns: Floats) -> Floats:
        """Of the rows, for the greatest trace that a proper rotation can have."""
        diagonal = np.diagonal(turns, axis1=-2, axis2=-1)
        signs = np.where(diagonal < 0, -1.0, 1.0)
        weakest = np.abs(diagonal).argmin(axis=-1, keepdims=True) == np.arange(len(self._eye))
        mirrored = np.linalg.det(turns) * signs.prod(axis=-1) < 0
        return np.where(weakest & mirrored[..., np.newaxis], -signs, signs)

    def _aligned(self, turns: Floats) -> Floats:
        return turns * self._signs(turns)[..., np.newaxis]

    def _cayley(self, matrices: Floats) -> Floats:
        return np.linalg.solve(self._eye + matrices, self._eye - matrices)

    def coordinates(self, values: Floats) -> Floats:
        skew = self._cayley(self._aligned(values @ self._centre.mT))
        return super().coordinates(skew[..., *self._pairs])

    def values(self, coordinates: Floats) -> tuple[Floats, Floats]:
        d, skew = len(self._eye), np.zeros((len(coordinates), *self.shape))
        skew[..., *self._pairs] = coordinates.reshape(*skew.shape[:-2], -1)
        skew = skew - skew.mT
        turns = self._cayley(skew)
        jacobian = d * (d - 1) / 2 * np.log(2) - (d - 1) * np.linalg.slogdet(self._eye + skew)[1]
        uniform = d * np.log(2) - _log_orthogonal_volume(d)
        normal = -d / 2 - d * d / 2 * np.log(2 * np.pi)
        inside = (self._signs(turns) > 0).all(axis=-1)
        volumes = np.where(inside, jacobian + uniform - normal, -np.inf)
        return turns @ self._centre, _per_draw(volumes)


class Loadings(Chart):
    """Factors × columns, rotated to a triangle on the columns that determine the factors best."""

    def __init__(self, pilot: Floats) -> None:
        super().__init__(pilot)
        factors, columns = self.shape[-2:]
        stacked = np.moveaxis(pilot.reshape(len(pilot), -1, factors, columns), 0, 1)
        orders = [linalg.qr(each.reshape(-1, columns), mode="r", pivoting=True) for each in stacked]
        self._order = np.array([order for _, order in orders]).reshape(1, *self.shape[:-2], 1, -1)
        self._kept, self._diagonal = np.triu_indices(factors, m=columns), np.arange(factors)

    def rotation(self, values: Floats) -> Floats:
        """What takes each draw to its triangle, from the left."""
        axes, triangle = np.linalg.qr(np.take_along_axis(values, self._order, axis=-1))
        return axes.mT * np.sign(triangle[..., self._diagonal, self._diagonal, np.newaxis])

    def coordinates(self, values: Floats) -> Floats:
        triangle = self.rotation(values) @ np.take_along_axis(values, self._order, axis=-1)
        return super().coordinates(triangle[..., *self._kept])

    def values(self, coordinates: Floats) -> tuple[Floats, Floats]:
        triangle = np.zeros((len(coordinates), *self.shape))
        triangle[..., *self._kept] = coordinates.reshape(*triangle.shape[:-2], -1)
        diagonal = triangle[..., self._diagonal, self._diagonal]
        volumes = special.xlogy(self._diagonal[::-1], np.abs(diagonal)).sum(axis=-1)
        volumes += _log_orthogonal_volume(len(self._diagonal))
        volumes[(diagonal <= 0).any(axis=-1)] = -np.inf
        return np.take_along_axis(triangle, self._order.argsort(), axis=-1), _per_draw(volumes)


class Basis:
    """The orientations or loadings of one family."""

    def __init__(self, part: BoundElliptical) -> None:
        self._part, self.name = part, part.name(part.layout.parts[core.BASIS].name)
        self._rotates = part.layout.structure.kind == "rotation"
        self.chart: type[Chart] = Orientations if self._rotates else Loadings
        #: A dimension whose order means nothing, if there is one.
        self.dim = part.name("axis") if self._rotates and not part.layout.structure.ordered else ""

    def prepared(self, posterior: xr.Dataset) -> xr.Dataset:
        """With each orientation replaced by its axes, whose order can then be changed."""
        if not self._rotates:
            return posterior
        matrices = posterior[self.name]
        axes = np.linalg.qr(matrices.to_numpy().mT)[0].mT
        return posterior.assign({self.name: matrices.copy(data=axes)})

    def identified(self, values: Values) -> Floats:
        """Draws × components × numbers that stand for what the basis and its lengths say."""
        parts = Assembly(np, self._part.layout, own(self._part, values))
        spread = np.square(parts.root if self._rotates else parts.loadings).sum(axis=-2)
        return np.broadcast_to(np.log(spread), parts.mean.shape)

    def symmetries(self, model: pm.Model) -> list[Symmetry]:
        if not self.dim:
            return []
        axes = axes_along(model, self.dim)
        features = partial(self._axis_features, model, axes)
        return [Symmetry(axes, np.arange(self._part.layout.d), features, "principal axes")]

    def _axis_features(
        self, model: pm.Model, axes: dict[str, tuple[int, ...]], values: Values
    ) -> Floats:
        return own_values(model, axes, {**values, self.name: np.square(values[self.name])})


def unidentified_basis(part: object) -> Basis | None:
    if isinstance(part, BoundElliptical) and part.layout.structure.kind in ("rotation", "factor"):
        return Basis(part)
    return None
