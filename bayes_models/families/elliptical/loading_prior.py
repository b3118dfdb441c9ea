"""The prior of factor loadings, as a PyMC distribution."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param


class MatrixTRV(SymbolicRandomVariable):
    name = "matrix_t"
    extended_signature = "[rng],[size],(q),(d)->[rng],(q,d)"
    _print_name = ("MatrixT", "\\operatorname{MatrixT}")

    @classmethod
    def rv_op(cls, rates: Any, sd: Any, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        batch, q = () if rv_size_is_none(size) else tuple(size), rates.shape[-1]
        shape = (*batch, q, q + 1 + sd.shape[-1])
        next_rng, normals = pt.random.normal(size=shape, rng=rng, return_next_rng=True)
        vectors = normals[..., : q + 1] / pt.sqrt(rates)[..., None]
        root = pt.linalg.cholesky(vectors @ vectors.mT)
        loadings = pt.linalg.solve(root.mT, normals[..., q + 1 :]) * sd[..., None, :]
        return cls(inputs=[rng, size, rates, sd], outputs=[next_rng, loadings])(
            rng, size, rates, sd
        )


class MatrixT(pm.Continuous):
    """Column c of a q × d matrix is N(0, sd[c]² Ψ⁻¹), where Ψ ~ Wishart(q + 1, diag(rates)⁻¹).

    With equal rates, rotating the factors leaves the density as it is.
    """

    rv_type = MatrixTRV
    rv_op = MatrixTRV.rv_op

    @classmethod
    def dist(cls, rates: Any, sd: Any, **options: Any) -> Any:
        return super().dist([pt.as_tensor(rates), pt.as_tensor(sd)], **options)

    def support_point(rv: Any, size: Any, rates: Any, sd: Any) -> Any:
        point = pt.eye(rates.shape[-1], sd.shape[-1]) * sd[..., None, :] / 2
        return point if rv_size_is_none(size) else pt.ones((*size, 1, 1)) * point

    def logp(value: Any, rates: Any, sd: Any) -> Any:
        q, d, standard = rates.shape[-1], sd.shape[-1], value / sd[..., None, :]
        root = pt.linalg.cholesky(pt.eye(q) * rates[..., None] + standard @ standard.mT)
        halves = (2.0 + pt.arange(q)) / 2
        constant = (pt.gammaln(halves + d / 2) - pt.gammaln(halves)).sum()
        constant += (q + 1) / 2 * pt.log(rates).sum(axis=-1)
        constant -= q * pt.log(np.sqrt(np.pi) * sd).sum(axis=-1)
        return constant - (q + 1 + d) * pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
