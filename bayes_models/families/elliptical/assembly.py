"""From free variables to covariances. The same lines serve NumPy arrays and PyTensor graphs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayes_models.families.elliptical import matrices
from bayes_models.families.elliptical.kernels import core
from bayes_models.families.elliptical.layout import Layout
from bayes_models.families.elliptical.priors import Priors


class Assembly:
    """Components in standard units. `xp` is ``numpy`` or ``pytensor.tensor``.

    Each attribute has a dimension of components, after any of draws. Its length is 1 if shared.
    """

    def __init__(self, xp: Any, layout: Layout, variables: Mapping[str, Any]) -> None:
        self._xp, self._layout, self._variables = xp, layout, variables
        self._structure = layout.structure
        self.mean = self._part(core.MEAN)
        self.dof = self._part(core.DOF) if layout.dof else None

    def _part(self, which: int) -> Any:
        part = self._layout.parts[which]
        value = self._variables[part.name]
        return value if part.own else self._xp.expand_dims(value, -1 - len(part.dims))

    @cached_property
    def _shape_root(self) -> Any:
        cholesky = matrices.cholesky if self._xp is np else self._xp.linalg.cholesky
        return cholesky(self._part(core.SHAPE)).mT

    @cached_property
    def _shape(self) -> Any:
        if self._structure.shape == "I":
            return np.ones((1, self._layout.d))
        if self._structure.kind == "matrix":
            return self._xp.diagonal(self._shape_root, axis1=-2, axis2=-1) ** 2
        shape = self._part(core.SHAPE)
        return self._xp.cumsum(shape, axis=-1) if self._structure.ordered else shape

    @cached_property
    def _multiplier(self) -> Any:
        if not self._structure.has_volume:
            return np.ones((1, 1))
        volume = self._part(core.VOLUME)[..., None]
        if self._structure.shape == "V":  # the shape is scaled to determinant 1
            return volume / self._xp.exp(self._xp.log(self._shape).mean(axis=-1, keepdims=True))
        return volume

    @cached_property
    def precisions(self) -> Any:
        """Along the basis. Their product is the determinant of the precision, or of Ψ⁻¹."""
        return self._multiplier * self._shape

    @cached_property
    def loadings(self) -> Any:
        """Factors × columns, or None."""
        return self._part(core.BASIS) if self._structure.factors else None

    @cached_property
    def coefficients(self) -> Any:
        """Each column's regression on those before it, as a row of a matrix."""
        below, pairs = np.tri(self._layout.d, k=-1), self._part(core.BASIS)
        return (
            pairs[..., np.maximum(below.cumsum().reshape(below.shape) - 1, 0).astype(int)] * below
        )

    @cached_property
    def root(self) -> Any:
        """W, for a dense structure whose precision is W′W."""
        xp = self._xp
        if self._structure.kind == "matrix":
            return xp.sqrt(self._multiplier)[..., None] * self._shape_root
        if self._structure.kind == "rotation" and xp is np:
            basis = np.linalg.qr(self._part(core.BASIS).mT)[0].mT
        elif self._structure.kind == "rotation":  # PyTensor's QR has no gradient for free shapes
            normal = self._part(core.BASIS)
            basis = xp.linalg.solve(xp.linalg.cholesky(normal @ normal.mT), normal)
        else:
            basis = np.eye(self._layout.d) - self.coefficients
        return xp.sqrt(self.precisions)[..., None] * basis

    def in_units(self, priors: Priors) -> dict[str, Any]:
        """The Deterministics, each with one entry for every component."""
        xp, scale = self._xp, priors.scale
        each = xp.ones_like(self.mean)
        sd, matrix = ("scale", "scale_matrix") if self._layout.dof else ("sd", "covariance")
        named = {"mean": priors.centre + scale * self.mean}
        if self._structure.dense:
            inverse = xp.linalg.inv(self.root)
            named[sd] = each * scale * xp.sqrt((inverse**2).sum(axis=-1))
            named[matrix] = each[..., None] * np.outer(scale, scale) * (inverse @ inverse.mT)
        else:
            common = 0.0 if self.loadings is None else (self.loadings**2).sum(axis=-2)
            named[sd] = each * scale * xp.sqrt(common + 1 / self.precisions)
        if self._structure.kind == "factor":
            named[f"noise_{sd}"] = each * scale / xp.sqrt(self.precisions)
        if self._structure.kind == "cholesky":
            named[f"innovation_{sd}"] = each * scale / xp.sqrt(self.precisions)
            units = np.outer(scale, 1 / scale)
            named["autoregression"] = each[..., None] * units * self.coefficients
        return named
