"""From free variables to Gaussians and thresholds, for NumPy arrays and PyTensor graphs alike."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayes_models.families.latent.prior import LatentPrior


class Assembly:
    """Everything is in standard units, after any dimensions of draws. `xp` is NumPy or PyTensor."""

    def __init__(self, xp: Any, prior: LatentPrior, variables: Mapping[str, Any]) -> None:
        self._xp, self._prior, self._variables = xp, prior, variables

    @cached_property
    def mixing(self) -> Any:
        """Columns × factors: Maruotti's A."""
        return self._xp.linalg.inv(self._variables["unmixing"])

    @cached_property
    def noise_covariance(self) -> Any:
        noise = self.mixing[..., self._prior.own :]
        return noise @ noise.mT

    @cached_property
    def mean(self) -> Any:
        """Components × columns."""
        mean, own = self._variables["standard_mean"], self._prior.own
        if not self._prior.reduced:
            return mean
        noise = self._variables["noise_mean"][..., None, :] @ self.mixing[..., own:].mT
        return mean @ self.mixing[..., :own].mT + noise

    @cached_property
    def covariance(self) -> Any:
        """Components × columns × columns."""
        covariance = self._xp.linalg.inv(self._variables["standard_precision"])
        if not self._prior.reduced:
            return covariance
        signal = self.mixing[..., None, :, : self._prior.own]
        return signal @ covariance @ signal.mT + self.noise_covariance[..., None, :, :]

    @cached_property
    def cuts(self) -> Any:
        """As `LatentPrior.cuts`. A column's gaps are its ``threshold_gap`` over their sum."""
        prior, (column, level) = self._prior, self._prior.gaps
        if not len(column):
            return prior.cuts if self._xp is np else self._xp.constant(prior.cuts)
        gaps, ordinal = self._variables["threshold_gap"], np.arange(len(prior.cuts))
        shares = gaps / (gaps @ (1.0 * (column[:, None] == column)))
        span = prior.cuts[ordinal, prior.levels - 1] - prior.cuts[:, 1]
        # How many gaps of its column lie below each entry; 0 for one that is fixed.
        place = np.arange(prior.cuts.shape[1])
        inner = (place > 1) & (place < prior.levels[:, None] - 1)
        below = (ordinal[:, None, None] == column) & (level < place[:, None]) & inner[..., None]
        reached = (shares[..., None, None, :] * (below * span[:, None, None])).sum(axis=-1)
        return np.where(inner, prior.cuts[:, 1:2], prior.cuts) + reached

    def identified(self) -> dict[str, Any]:
        """The Deterministics. A binary column is scaled about its threshold to variance 1."""
        xp, prior = self._xp, self._prior
        sd = xp.sqrt(xp.diagonal(self.covariance, axis1=-2, axis2=-1))
        pivot = np.append(np.zeros(prior.continuous), prior.cuts[:, 1])
        mean = xp.where(prior.binary, pivot + (self.mean - pivot) / sd, self.mean)
        correlation = self.covariance / (sd[..., None] * sd[..., None, :])
        named = {
            "mean": prior.centre + prior.scale * mean,
            "sd": prior.scale * xp.where(prior.binary, 1.0, sd),
            "correlation": xp.where(np.eye(prior.size, dtype=bool), 1.0, correlation),
        }
        if len(prior.cuts):
            column, place = np.nonzero(prior.finite)
            named["threshold"] = self.cuts[..., column, place]
        return named
