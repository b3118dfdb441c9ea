"""Metropolis-Hastings proposals from a Newton step, for log-concave conditionals.

With gradient g and information L L′, a move is normal about h (L L′)⁻¹ g, with covariance
h (2 − h) (L L′)⁻¹. At any reach h it is exact for a normal target; short ones suit other targets.
"""

import math

import numpy as np

from bayes_models.numerics.cholesky import factorise, solve_lower, solve_upper
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine()
def draw_reach(rng: np.random.Generator) -> float:
    return 1.0 if rng.random() < 0.7 else 0.02 ** rng.random()


@subroutine()
def _whiten(information: Floats, gradient: Floats) -> float:
    """Overwrite them with L and L⁻¹ g. Returns log |L|, or NaN, which rejects the move."""
    log_det = 0.0 if factorise(information[: len(gradient)]) else math.nan
    for i in range(len(gradient)):
        log_det += math.log(information[i, i])
    solve_lower(information, gradient)
    return log_det


@subroutine()
def draw_move(
    rng: np.random.Generator, information: Floats, gradient: Floats, reach: float, move: Floats
) -> float:
    """Returns the move's log-density, up to a constant."""
    total = _whiten(information, gradient)
    for i in range(len(move)):
        noise = rng.standard_normal()
        move[i] = reach * gradient[i] + math.sqrt(reach * (2.0 - reach)) * noise
        total -= 0.5 * noise * noise
    solve_upper(information, move)
    return total


@subroutine()
def log_density(
    information: Floats, gradient: Floats, reach: float, move: Floats, factor: float
) -> float:
    """Of a multiple of a move, as `draw_move` would return it."""
    total = _whiten(information, gradient)
    for i in range(len(move)):
        noise = -reach * gradient[i]
        for j in range(i, len(move)):
            noise += information[j, i] * move[j] * factor
        total -= 0.5 * noise * noise / (reach * (2.0 - reach))
    return total
