"""The weights of the mixture of models that predicts left-out units best."""

import warnings

import numpy as np
import xarray as xr
from arviz_stats import compare
from arviz_stats.utils import ELPDDataLOO
from scipy import optimize

from inference.arrays import Floats

_MOST_FOR_ARVIZ = 10_000
#: Weights are accepted if no others could raise the total log score by more than this.
_SHORTFALL = 0.01


def stacking_weights(pointwise: Floats, counts: Floats) -> Floats:
    """For models × entries of scores, where each entry stands for `counts` units.

    On many units ArviZ's optimiser can return its starting point without a word. So its weights
    are checked, and the same objective is otherwise maximised on a better scale.
    """
    # A shift leaves the weights alone, and keeps the exponentials from underflowing.
    shifted = np.maximum(pointwise - pointwise.max(axis=0), -200)
    densities, total = np.exp(shifted), counts.sum()
    weights = equal = np.full(len(pointwise), 1 / len(pointwise))
    if len(pointwise) > 1 and total <= _MOST_FOR_ARVIZ:
        weights = _by_arviz(np.repeat(shifted, counts.astype(np.int64), axis=1))
    if (densities @ (counts / (weights @ densities))).max() - total < _SHORTFALL:
        return weights

    def loss(masses: Floats) -> tuple[Floats, Floats]:
        """At its least, the masses add up to 1."""
        mixed, shares = masses @ densities, counts / total
        return masses.sum() - shares @ np.log(mixed), 1 - densities @ (shares / mixed)

    bounds = optimize.Bounds(1e-3 / total, np.inf)
    options = {"ftol": 0, "gtol": _SHORTFALL / total / 10}
    masses = optimize.minimize(
        loss, equal, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    return np.asarray(masses / masses.sum())


def _by_arviz(pointwise: Floats) -> Floats:
    results = {
        place: ELPDDataLOO(
            elpd=each.sum(),
            se=0.0,
            p=0.0,
            n_samples=1,
            n_data_points=len(each),
            scale="log",
            warning=False,
            good_k=0.7,
            elpd_i=xr.DataArray(each, dims="unit"),
        )
        for place, each in enumerate(pointwise)
    }
    with warnings.catch_warnings(action="ignore"):  # about small differences, which the table shows
        weights = compare(results, round_to="none")["weight"].sort_index().clip(lower=0)
    return (weights / weights.sum()).to_numpy()
