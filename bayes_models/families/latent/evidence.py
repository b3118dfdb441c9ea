"""What bridge sampling must know of discriminative factors, whose rotation is not identified."""

import numpy as np
import xarray as xr

from bayes_models.families.contract import BoundFamily
from bayes_models.families.elliptical.evidence import Loadings
from inference.arrays import Floats
from inference.comparison.evidence.charts import Chart


class Unmixing(Chart):
    """A latent family's matrix: its signal rows rotate among themselves, as do its noise rows."""

    def __init__(self, pilot: Floats, signals: int) -> None:
        super().__init__(pilot)
        self._signals = signals
        self._blocks = [Loadings(block) for block in np.split(pilot, [signals], axis=1)]

    def rotations(self, values: Floats) -> list[Floats]:
        blocks = np.split(values, [self._signals], axis=1)
        return [chart.rotation(block) for chart, block in zip(self._blocks, blocks, strict=True)]

    def coordinates(self, values: Floats) -> Floats:
        blocks = np.split(values, [self._signals], axis=1)
        return np.hstack([c.coordinates(b) for c, b in zip(self._blocks, blocks, strict=True)])

    def values(self, coordinates: Floats) -> tuple[Floats, Floats]:
        edge = self._signals * self.shape[-1] - self._signals * (self._signals - 1) // 2
        signal = self._blocks[0].values(coordinates[:, :edge])
        noise = self._blocks[1].values(coordinates[:, edge:])
        return np.concatenate([signal[0], noise[0]], axis=1), signal[1] + noise[1]


def fix_rotation(part: BoundFamily, posterior: xr.Dataset) -> tuple[xr.Dataset, Unmixing]:
    """Turn the factors' means and precisions as the chart will turn the matrix."""
    names = list(map(part.name, ["standard_mean", "standard_precision", "noise_mean", "unmixing"]))
    mean, precision, noise_mean, unmixing = (
        posterior[name].to_numpy().reshape(-1, *posterior[name].shape[2:]) for name in names
    )
    chart = Unmixing(unmixing, mean.shape[-1])
    signal, noise = chart.rotations(unmixing)
    turned = [
        mean @ signal.mT,
        signal[:, np.newaxis] @ precision @ signal[:, np.newaxis].mT,
        noise @ noise_mean[..., np.newaxis],
    ]
    variables = {
        name: posterior[name].copy(data=values.reshape(posterior[name].shape))
        for name, values in zip(names[:-1], turned, strict=True)
    }
    return posterior.assign(variables), chart
