"""Coordinates for one unconstrained variable, in which its posterior is nearer to normal."""

import numpy as np

from inference.arrays import Floats


class Chart:
    """The variable's own elements. Subclasses choose their coordinates from the `pilot` draws.

    Where many values have the same density, a chart may stand one for them all.
    """

    def __init__(self, pilot: Floats) -> None:
        self.shape = pilot.shape[1:]

    def coordinates(self, values: Floats) -> Floats:
        """Draws × coordinates."""
        return values.reshape(len(values), -1)

    def values(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """A value for each point, and the log of the volume that it stands for (−inf for none)."""
        return coordinates.reshape(len(coordinates), *self.shape), np.zeros(len(coordinates))


class Angles(Chart):
    """A density that repeats along the line counts for one turn, cut opposite to the mean."""

    def __init__(self, pilot: Floats) -> None:
        super().__init__(pilot)
        self._centres = np.angle(np.exp(1j * pilot).sum(axis=0))

    def coordinates(self, values: Floats) -> Floats:
        return super().coordinates(np.angle(np.exp(1j * (values - self._centres))))

    def values(self, coordinates: Floats) -> tuple[Floats, Floats]:
        inside = (np.abs(coordinates) <= np.pi).all(axis=1)
        return super().values(coordinates)[0] + self._centres, np.where(inside, 0.0, -np.inf)
