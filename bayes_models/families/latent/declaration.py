"""The prior and the likelihood of the latent Gaussian family, in PyMC."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform
from scipy.stats import qmc

from bayes_models.families.latent.assembly import Assembly
from bayes_models.families.latent.kernels import integral
from bayes_models.families.latent.kernels.intervals import FLOOR
from bayes_models.families.latent.kernels.state import EXTRA_DOF, LATENT_RATE, STRENGTH_RATE
from bayes_models.families.latent.prior import LatentPrior
from inference.arrays import Bools, Ints


@cache
def integration_points(columns: int) -> Ints:
    """Columns × points, as whole numbers: interleaved Sobol′ sequences, with mirror images."""
    count = integral.MOST_POINTS // (2 * integral.REPLICATES)
    sequences = [
        qmc.Sobol(max(columns, 1), bits=integral.BITS, rng=seed).random(count)[:, :columns]
        for seed in range(integral.REPLICATES)
    ]
    points = (np.transpose(sequences) * 2**integral.BITS).astype(np.int64)
    pairs = np.stack([points, 2**integral.BITS - 1 - points], axis=2)
    return np.ascontiguousarray(pairs.reshape(columns, integral.MOST_POINTS))


def declare(prior: LatentPrior, dim: str, name: Callable[[str], str]) -> None:
    model, variables, own, size = pm.modelcontext(None), {}, prior.own, prior.size
    names = list(map(str, prior.columns.names))
    cuts = [
        f"{column}: {lower} | {upper}"
        for column, levels in zip(prior.columns.ordinal, prior.columns.levels, strict=True)
        for lower, upper in pairwise(levels)
    ]
    coords = {
        **dict.fromkeys(["column", "other_column"], names),
        **dict.fromkeys(["signal", "other_signal"], range(own)),
        "continuous_column": names[: prior.continuous],
        "latent_factor": range(size),
        "noise_factor": range(own, size),
        "gap": range(len(prior.gaps[0])),
        "cut": cuts,
    }

    def add(kind: Any, plain: str, dims: tuple[str, ...], *arguments: Any, **options: Any) -> Any:
        for each in set(dims) - {dim}:
            model.add_coord(name(each), coords[each])
        named = tuple(each if each == dim else name(each) for each in dims)
        variables[plain] = kind(name(plain), *arguments, **options, dims=named or None)
        return variables[plain]

    rate: Any = np.full(size - prior.continuous, LATENT_RATE)
    if prior.continuous:
        typical = add(pm.Uniform, "log_typical", ("continuous_column",), *prior.typical_bounds)
        rate = pt.concatenate([(size + EXTRA_DOF * (own == size)) * pt.exp(typical), rate])
    square = "column", "other_column"
    if prior.reduced:
        add(pm.Normal, "unmixing", ("latent_factor", "column"), sigma=rate**-0.5)
        add(pm.Normal, "noise_mean", ("noise_factor",))
        rate, square = np.full(own, LATENT_RATE), ("signal", "other_signal")
    strength = add(pm.Exponential, "mean_strength", (), STRENGTH_RATE)
    precision = add(
        pm.Wishart,
        "standard_precision",
        (dim, *square),
        nu=own + EXTRA_DOF,
        V=np.eye(own) / rate,
        default_transform=CholeskyCovTransform(n=own),  # PyMC's own would take n from a random V
    )
    # Not `tau=`: PyMC's log-density for that does not take a batch of matrices.
    spread = pt.linalg.inv(precision) / strength
    add(pm.MvNormal, "standard_mean", (dim, square[0]), np.zeros(own), cov=spread)
    if len(prior.gaps[0]):
        add(pm.Exponential, "threshold_gap", ("gap",), 1.0)
    for plain, value in Assembly(pt, prior, variables).identified().items():
        dims = ("cut",) if plain == "threshold" else (dim, "column", "other_column")[: value.ndim]
        add(pm.Deterministic, plain, dims, value)


def _cdf(x: Any) -> Any:
    return 0.5 * pt.erfc(-np.sqrt(0.5) * pt.clip(x, -37, 37))


def log_density(prior: LatentPrior, parts: Assembly, values: Any, observed: Bools) -> Any:
    """Rows × components, as ``kernels/integral.py`` finds it with its fixed points."""
    continuous, patterns = prior.continuous, np.unique(observed, axis=0, return_inverse=True)
    both = patterns[0][:, :, None] & patterns[0][:, None]
    apart = parts.covariance[:, None] * both + np.eye(prior.size) * ~both
    # Components × rows × columns × columns: the roots of the observed cells' precisions.
    root = pt.linalg.inv(pt.linalg.cholesky(apart))
    root = root[:, patterns[1]] if len(both) > 1 else root
    scale = pt.diagonal(root, axis1=-2, axis2=-1)
    numeric = observed & (np.arange(prior.size) < continuous)
    residuals = ((values - prior.centre) / prior.scale - parts.mean[:, None]) * numeric
    offsets = (root * residuals[:, :, None]).sum(axis=-1)
    terms = pt.log(scale) - offsets**2 / 2 - np.log(np.sqrt(2 * np.pi) * prior.scale)
    total = (terms * numeric).sum(axis=-1)

    count = integral.FIXED_POINTS if len(prior.cuts) > 1 else 1
    shares = (integration_points(len(prior.cuts))[:, :count] + 0.5) / 2**integral.BITS
    weight = pt.ones((1, 1, 1))
    latents: list[Any] = []
    for ordinal, share in enumerate(shares):
        column = continuous + ordinal
        level = values[:, column].astype("int64")
        level = pt.where(observed[:, column], level, prior.cuts.shape[1] - 2)
        offset, own = offsets[..., column, None], scale[..., column, None]
        for other, latent in enumerate(latents, continuous):
            offset = offset + root[..., column, other, None] * latent
        lower, upper = (
            offset + own * (parts.cuts[ordinal][place] - parts.mean[:, column, None])[..., None]
            for place in (level, level + 1)
        )
        # An interval above zero is mirrored, so that its tail keeps its digits.
        mirrored = lower > 0
        below = _cdf(pt.where(mirrored, -upper, lower))
        mass = pt.maximum(_cdf(pt.where(mirrored, -lower, upper)) - below, FLOOR)
        weight = weight * mass
        point = np.sqrt(2) * pt.erfcinv(2 * (below + mass * pt.where(mirrored, 1 - share, share)))
        latents.append((pt.where(mirrored, point, -point) - offset) / own)
    return (total + pt.log(pt.maximum(weight, FLOOR).mean(axis=-1))).T
