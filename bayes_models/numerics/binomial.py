"""Binomial draws that compile quickly and need no set-up, for a probability used once."""

import numpy as np

from inference.compiled import kernel


@kernel(inner=True)
def binomial(rng: np.random.Generator, trials: float, p: float) -> float:
    """How many of `trials` uniforms fall below p.

    While many would, an order statistic near p is drawn, which settles all on one side of it.
    """
    settled, sign = 0.0, 1.0
    while True:
        if p > 0.5:
            settled, sign, p = settled + sign * trials, -sign, 1.0 - p
        if trials * p < 24.0:
            break
        rank = np.floor(trials * p)
        below = rng.standard_gamma(rank)
        x = below / (below + rng.standard_gamma(trials + 1.0 - rank))
        if x < p:
            settled, trials, p = settled + sign * rank, trials - rank, (p - x) / (1.0 - x)
        else:
            trials, p = rank - 1.0, p / x
    found, mass, left, odds = 0.0, np.exp(trials * np.log1p(-p)), rng.random(), p / (1.0 - p)
    while left > mass > 0.0 and found < trials:
        left -= mass
        found += 1.0
        mass *= odds * (trials + 1.0 - found) / found
    return settled + sign * found
