"""Simulation-based calibration of a fast sampler (Talts et al., 2018)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from inference.sampling.contract import Draws, Specification

type Simulation = Callable[[np.random.Generator], tuple[Specification, Mapping[str, ArrayLike]]]


@dataclass(frozen=True, eq=False)
class Calibration:
    """Where each run's true values fell among its draws: runs × quantities, uniform on (0, 1)."""

    ranks: pd.DataFrame

    @property
    def p_values(self) -> pd.DataFrame:
        """Tests of uniformity, for each quantity: against a shift, and against a wrong width."""
        views = {"shift": self.ranks, "width": (2 * self.ranks - 1).abs()}
        return pd.DataFrame(
            {
                name: [stats.cramervonmises(view[column], "uniform").pvalue for column in view]
                for name, view in views.items()
            },
            index=self.ranks.columns,
        )

    @property
    def p_value(self) -> float:
        """The least of `p_values`, with Bonferroni's correction."""
        p_values = self.p_values.to_numpy()
        return float(min(1.0, p_values.min() * p_values.size))


def calibrate(
    simulate: Simulation,
    runs: int,
    *,
    random_seed: int,
    draws: int = 49,
    thin: int = 5,
    tune: int = 100,
    quantities: Callable[[Specification, Draws], Draws] = lambda _, draws: draws,
) -> Calibration:
    """Fit many simulated data sets, and rank the true values among the draws.

    Parameters
    ----------
    simulate
        Draws parameters from the prior and data given them. It returns the specification for
        those data, and the true values of the quantities to check.
    draws, thin, tune
        The length of each run's one chain. Kept draws should be nearly independent.
    quantities
        Derives the quantities to check from a run's variables, shaped (1, draw, ...).
    """
    rows = []
    for run, rng in enumerate(np.random.default_rng(random_seed).spawn(runs)):
        specification, truth = simulate(rng)
        sampler = specification.sampler()
        state = sampler.start(rng, run, tune)
        sampler.tune(state, rng, tune)
        chain = {name: v[np.newaxis] for name, v in sampler.draw(state, rng, draws, thin).items()}
        found = quantities(specification, sampler.finish(chain))
        row = {}
        for name, true in truth.items():
            for cell, value in np.ndenumerate(true):
                values = found[name][0].T[cell[::-1]]
                spread = rng.random() * (1 + np.sum(values == value))  # breaks ties at random
                label = f"{name}{list(cell) or ''}"
                row[label] = (np.sum(values < value) + spread) / (draws + 1)
        rows.append(row)
    return Calibration(pd.DataFrame(rows))
