"""The step that ``pm.sample`` gives to variables with a non-local prior."""

from typing import Any

import pymc as pm
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence


class NonlocalRV:
    """Marks a random variable whose density vanishes at zero."""


class SignedSlice(pm.Slice):
    """A slice step on each element, and then a Gibbs step on each sign.

    The gap at zero is a wall to NUTS, which keeps each chain at the signs that it started with. A
    transform can close the gap, but then the likelihood's gradient is unbounded there.
    """

    name = "signed_slice"

    def astep(self, apoint: Any) -> Any:
        point, statistics = super().astep(apoint)
        values = point.data
        current = self.logp(values)
        for i, threshold in enumerate(self.rng.logistic(size=len(values))):
            values[i] = -values[i]
            mirrored = self.logp(values)
            if mirrored - current > threshold:
                current = mirrored
            else:
                values[i] = -values[i]
        return point, statistics

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        suits = var.owner is not None and isinstance(var.owner.op, NonlocalRV)
        return Competence.IDEAL if suits else Competence.INCOMPATIBLE


STEP_METHODS.append(SignedSlice)
