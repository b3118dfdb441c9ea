"""The priors and the likelihood of the Gaussian and Student t families, in PyMC."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform

from bayes_models.families.elliptical.assembly import Assembly
from bayes_models.families.elliptical.kernels import core
from bayes_models.families.elliptical.layout import Layout
from bayes_models.families.elliptical.loading_prior import MatrixT
from bayes_models.families.elliptical.priors import Priors
from inference.arrays import Bools


def declare(
    layout: Layout, priors: Priors, columns: Sequence[str], dim: str, name: Callable[[str], str]
) -> None:
    model, structure, variables = pm.modelcontext(None), layout.structure, {}

    def dims(plain: Sequence[str], own: bool) -> tuple[str, ...]:
        for each in plain:
            model.add_coord(name(each), _labels(each, columns, layout.lengths[each]))
        return (dim,) * own + tuple(map(name, plain))

    def add(which: int, distribution: Any, **arguments: Any) -> Any:
        part = layout.parts[which]
        named = dims(part.dims, part.own) or None
        variables[part.name] = distribution(name(part.name), **arguments, dims=named)
        return variables[part.name]

    def typical(which: int, bounds: np.ndarray) -> Any:
        lower, upper = np.log(bounds).reshape(2, *layout.shape(which))
        return pt.exp(add(which, pm.Uniform, lower=lower, upper=upper))

    strength = add(core.MEAN_PRECISION, pm.Gamma, alpha=core.MEAN_DOF / 2, beta=core.MEAN_DOF / 2)
    add(core.MEAN, pm.Normal, sigma=pt.sqrt(priors.variances / strength[:, None]))
    if layout.dof:
        add(core.DOF, pm.Gamma, alpha=core.DOF_SHAPE, beta=core.DOF_RATE)
    if structure.has_volume:
        beta = 1.0
        if structure.volume_sets_scale:
            beta = typical(core.TYPICAL_VOLUME, priors.volume_bounds)
        add(core.VOLUME, pm.Gamma, alpha=core.VOLUME_SHAPE, beta=core.VOLUME_SHAPE * beta)
    if structure.shape != "I":
        dof = priors.shape_dof
        rate = dof * typical(core.TYPICAL_SHAPE, priors.bounds)
        if structure.kind == "matrix":
            add(
                core.SHAPE,
                pm.Wishart,
                nu=int(dof),
                V=priors.directions.T / rate @ priors.directions,
                # PyMC's own takes its size from V, and so brings V's variables into the logp.
                default_transform=CholeskyCovTransform(layout.d),
            )
        elif structure.ordered:  # the gaps between sorted exponential draws
            add(core.SHAPE, pm.Exponential, lam=np.arange(layout.d, 0, -1) * rate / 2)
        else:
            add(core.SHAPE, pm.Gamma, alpha=dof / 2, beta=rate / 2)
    if structure.kind in ("rotation", "cholesky"):  # a normal matrix has uniformly random axes
        add(core.BASIS, pm.Normal)
    elif structure.kind == "factor":
        rates = np.full(structure.factors, core.LOADING_RATE)
        add(core.BASIS, MatrixT, rates=rates, sd=np.sqrt(priors.variances))

    for plain, value in Assembly(pt, layout, variables).in_units(priors).items():
        named = dims(("column", "other_column")[: value.ndim - 1], own=True)
        pm.Deterministic(name(plain), value, dims=named)


def _labels(dim: str, columns: Sequence[str], length: int) -> Sequence[Any]:
    return columns if dim in ("column", "other_column") else range(length)


def log_density(
    layout: Layout, priors: Priors, parts: Assembly, values: Any, observed: Bools
) -> Any:
    """Rows × components. Missing cells are integrated out as in the kernels."""
    standard = (values - priors.centre) / priors.scale
    residuals = (standard - parts.mean[:, None]) * observed  # components × rows × columns
    measure = _dense if layout.structure.dense else _low_rank
    distance, half_log_det = measure(parts, residuals, observed)
    seen = observed.sum(axis=1)
    if parts.dof is None:
        radial = -(distance + seen * np.log(2 * np.pi)) / 2
    else:
        dof = parts.dof[:, None]
        radial = pt.gammaln((dof + seen) / 2) - pt.gammaln(dof / 2) - seen / 2 * pt.log(np.pi * dof)
        radial -= (dof + seen) / 2 * pt.log1p(distance / dof)
    return ((radial + half_log_det - observed @ np.log(priors.scale)) * (seen > 0)).T


def _patterns(observed: Bools) -> tuple[Bools, np.ndarray]:
    """The distinct rows of `observed`, and which of them each row is."""
    keys = np.ascontiguousarray(np.packbits(observed, axis=1))
    _, first, codes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
    return observed[first], codes


def _explained(matrices: Any, vectors: Any, codes: np.ndarray) -> tuple[Any, Any]:
    """v′A⁻¹v and ½ log |A| for each row, whose A is that of its pattern."""
    factors = pt.linalg.cholesky(matrices)
    solved = (pt.linalg.inv(factors)[:, codes] * vectors[..., None, :]).sum(axis=-1)
    half_log_det = pt.log(pt.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)
    return (solved**2).sum(axis=-1), half_log_det[:, codes]


def _dense(parts: Assembly, residuals: Any, observed: Bools) -> tuple[Any, Any]:
    distance = ((residuals @ parts.root.mT) ** 2).sum(axis=-1)
    half_log_det = pt.log(parts.precisions).sum(axis=-1, keepdims=True) / 2
    if observed.all():
        return distance, half_log_det
    patterns, codes = _patterns(observed)
    precision, missing = parts.root.mT @ parts.root, ~patterns
    of_missing = precision[:, None] * (missing[:, None] & missing[..., None])
    of_missing += patterns[:, None] * np.eye(patterns.shape[1])
    explained, lost = _explained(of_missing, (residuals @ precision) * ~observed, codes)
    return distance - explained, half_log_det - lost


def _low_rank(parts: Assembly, residuals: Any, observed: Bools) -> tuple[Any, Any]:
    precisions = pt.as_tensor(parts.precisions)
    distance = (residuals**2 * precisions[:, None]).sum(axis=-1)
    half_log_det = pt.log(precisions) @ (observed.T / 2)
    if parts.loadings is None:
        return distance, half_log_det
    patterns, codes = _patterns(observed)
    weighted = parts.loadings * precisions[:, None]
    inner = (weighted[:, None] * patterns[:, None]) @ parts.loadings.mT[:, None]
    inner += pt.eye(parts.loadings.shape[1])
    explained, lost = _explained(inner, residuals @ weighted.mT, codes)
    return distance - explained, half_log_det - lost
