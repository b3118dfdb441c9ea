"""Every covariance structure, Gaussian and t, with and without missing cells."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from bayes_models.families.elliptical.structures import PATTERNS, Covariance, resolve
from benchmarks.harness import cpu_seconds, least_ess, print_table

MISSING = 0.15
STRUCTURES: list[Covariance] = [
    *PATTERNS,
    "VE",
    bm.FactorAnalytic(2),
    bm.FactorAnalytic(2, shared_loadings=True, noise="EEI"),
    bm.ModifiedCholesky(),
    bm.ModifiedCholesky(shared_coefficients=True, innovations="EEI"),
]


def simulate(rows: int, d: int, missing: float) -> pd.DataFrame:
    """Three clear clusters. Each has two factors, noise of its own and mildly heavy tails."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    loadings = rng.normal(size=(2, d)) + 0.3 * rng.normal(size=(3, 2, d))
    cells = np.einsum("if,ifc->ic", rng.normal(size=(rows, 2)), loadings[labels]) / 2
    cells += rng.uniform(0.5, 1, (3, d))[labels] * rng.normal(size=(rows, d))
    cells /= np.sqrt(rng.chisquare(12, (rows, 1)) / 12)
    cells += 3 * rng.normal(size=(3, d))[labels]
    return pd.DataFrame(cells).mask(rng.random(cells.shape) < missing)


def fit(data: pd.DataFrame, family: Any, draws: int) -> tuple[float, float]:
    """CPU seconds from the table to the posterior, and the least ESS per second."""

    def work() -> Any:
        model = bm.mixture_model(data, [family], components=3)
        options = {"draws": draws, "tune": draws // 4, "chains": 2, "cores": 1}
        return inference.sample(model, random_seed=1, progressbar=False, **options).posterior

    posterior, seconds = cpu_seconds(work)
    names = [name for name in ("weight", "mean", "sd", "scale", "dof") if name in posterior]
    return seconds, least_ess(
        posterior[name][..., :20] if posterior[name].ndim > 3 else posterior[name] for name in names
    ) / seconds


def compare(rows: int, d: int, structures: list[Covariance], draws: int) -> None:
    tables = {"": simulate(rows, d, 0.0), ", gaps": simulate(rows, d, MISSING)}
    results = []
    for covariance in structures:
        result: dict[str, Any] = {"structure": resolve(covariance, d).name}
        for name, family in [("Gaussian", bm.Gaussian), ("t", bm.StudentT)]:
            for gaps, data in tables.items():
                seconds, rate = fit(data, family(range(d), covariance), draws)
                result |= {f"{name}{gaps}: s": seconds, f"{name}{gaps}: ESS/s": rate}
        results.append(result)
    size = f"{rows:,} rows × {d:,} columns, 3 components, 2 chains of {draws} draws"
    print_table(f"{size}; gaps are {MISSING:.0%} of cells", results)


def main() -> None:
    warnings.simplefilter("ignore", inference.ConvergenceWarning)
    small = simulate(100, 4, 0.0)
    first = [
        {
            "structure": resolve(each, 4).name,
            "seconds": cpu_seconds(partial(fit, small, bm.Gaussian(range(4), each), 8))[1],
        }
        for each in ("VVV", "VVI", "VEV", bm.ModifiedCholesky())
    ]
    print_table("First fit in a process, with any compiling", first)
    compare(2000, 6, STRUCTURES, 500)
    compare(1000, 30, ["VVV", "EVV", "VEV", "VE", bm.ModifiedCholesky()], 100)
    compare(200, 500, ["VVI", bm.FactorAnalytic(2)], 100)
