"""Each prior on a term's d coefficients θ: N(θ; 0, vI) times a penalty on θ′θ / (dv).

For one column these are the moment priors. For several they depend on θ′θ alone, so the basis
that spans the term, and with it a factor's reference level, does not matter.

`gap` is the share of v on which the exponential penalty is scaled. It is below 1 where the kernel
was widened: a penalty that widened with it would rule out all but the largest effects.
"""

import math

import numpy as np
from scipy.integrate import quad
from scipy.special import gammaincinv

from inference.arrays import Floats, Ints
from inference.compiled import kernel

NORMAL, MOMENT, EXPONENTIAL = 0, 1, 2
KINDS = {"normal": NORMAL, "mom": MOMENT, "t-mom": MOMENT, "emom": EXPONENTIAL}

#: Of the intercept and forced terms, on the probit scale or in standard deviations of the outcome.
FIXED_SD = 10.0
#: The inverse gamma prior on the standardised outcome's noise variance; see `Pilot.noise_scale`.
NOISE_SHAPE, NOISE_SCALE = 0.5, 0.0005
#: The heavy-tailed prior's dispersion is inverse gamma with this shape, and its mode at τ.
DISPERSION_SHAPE = 1.0


def log_constants(kind: int, widths: Ints, gap: float) -> Floats:
    """What normalises the penalty for terms of these widths."""
    if kind != EXPONENTIAL:
        return np.zeros(len(widths))
    # The closed form holds a Bessel function, which overflows for terms of several hundred columns.
    distinct, which = np.unique(widths, return_inverse=True)
    return -np.log([_mean_exponential_penalty(width, gap) for width in distinct])[which]


def _mean_exponential_penalty(width: int, gap: float) -> float:
    def penalty(log_level: float) -> float:
        level = math.exp(log_level)
        return level * math.exp(-gap * width / (2 * gammaincinv(width / 2, level)))

    return quad(penalty, -40, 0, epsabs=1e-12, epsrel=1e-12, limit=200)[0]


@kernel(inner=True, inline=True)
def log_penalty(kind: int, gap: float, mean_square: float) -> float:
    """Before normalising, at θ′θ / (dv)."""
    if kind == MOMENT:
        return math.log(mean_square)
    return -gap / mean_square if kind == EXPONENTIAL else 0.0


@kernel(inner=True)
def draw_term(
    rng: np.random.Generator, kind: int, gap: float, sd: float, out: Floats, first: int, stop: int
) -> None:
    """Fill ``out[first:stop]`` with a term's coefficients from their prior, where v = sd²."""
    while True:
        square = 0.0
        for column in range(first, stop):
            out[column] = rng.standard_normal()
            square += out[column] ** 2
        if kind != EXPONENTIAL or rng.standard_exponential() * square > gap * (stop - first):
            break
    if kind == MOMENT:  # the squared length has two more degrees of freedom
        sd *= math.sqrt(1.0 + 2.0 * rng.standard_exponential() / square)
    for column in range(first, stop):
        out[column] *= sd
