"""The kernels of each simple family against its declaration."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from tests.family_proofs import prove_family

FAMILIES = {
    "poisson": bm.Poisson(["count", "rating"]),
    "categorical": bm.Categorical(["word", "rating"]),
    "gamma": bm.Gamma(["amount", "rating"]),
    "cub": bm.Cub(["rating", "other"]),
    "cub with covariates": bm.Cub("rating", feeling="age + sex", uncertainty="age"),
}


def table(rows=300):
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(
        {
            "count": rng.poisson(3, rows),
            "word": rng.choice(["no", "yes"], rows),
            "amount": rng.gamma(2, 50, rows),
            "rating": rng.integers(1, 8, rows),
            "other": rng.integers(0, 5, rows),
        }
    )
    blank = rng.random(cells.shape) < 0.15
    blank[:2], blank[4] = False, True
    return cells.mask(blank).assign(age=rng.normal(50, 9, rows), sex=rng.choice(["f", "m"], rows))


@pytest.mark.calibration
@pytest.mark.parametrize("name", FAMILIES)
def test_kernels_sample_the_declared_family(name, calibration_scale):
    data = table()
    prove_family(FAMILIES[name].bind(data, np.ones(len(data)), 3), calibration_scale)
