"""A step for moves that multiply some parameters, and perhaps divide others, by one factor."""

import math

import numpy as np

from inference.compiled import kernel


@kernel(inner=True)
def tilted_step(
    rng: np.random.Generator,
    power: float,
    up: float,
    down: float,
    information: float,
    lower: float,
    upper: float,
) -> float:
    """The next c after c = 1, where x = log c has density ∝ exp(power·x − up·c − down/c).

    It is one slice step, with c kept between `lower` and `upper`. `information` is roughly
    1 / variance(x), and must not change when the move is applied.
    """
    width = 10.0 / math.sqrt(information)
    level = -rng.standard_exponential()
    left = -width * rng.random()
    right = left + width
    for _ in range(100):
        x = left + (right - left) * rng.random()
        c = math.exp(x)
        if lower <= c <= upper and power * x - (c - 1.0) * (up - down / c) >= level:
            return c
        if x < 0.0:
            left = x
        else:
            right = x
    return 1.0
