"""What mixtures and hidden Markov models share in a comparison."""

import numpy as np
import pandas as pd

from bayes_models.families.joint import JointFamily, own
from inference.arrays import Bools
from inference.comparison.evidence.space import Values
from inference.comparison.maximum import Likelihood
from inference.comparison.units import Hashes, hash_cells

#: A component this much narrower than the step between a column's values holds only one of them.
_NARROWEST = 0.1
#: Roughly what cross-validation spends on a row in one draw, for each component.
_SECONDS_EACH = 2.5e-8


def hash_rows(table: pd.DataFrame, joint: JointFamily, observed: Bools) -> Hashes:
    """Of the table's own entries, since families encode them in different ways."""
    return hash_cells(
        table[name].reset_index(drop=True).where(seen)
        for name, seen in zip(joint.columns, observed.T, strict=True)
    )


def row_cost(joint: JointFamily, components: int, moves: int = 0) -> float:
    """`Units.cost`: 1 for three components on four columns. A chain of states has `moves` too."""
    work = components * (len(joint.columns) + 3) + moves / 4
    return max(1.0, work / 21) + joint.simulation_seconds / _SECONDS_EACH


def simulation_bias(joint: JointFamily, rows: float) -> float:
    """`Units.bias`. Leaving out a row averages the inverse of its density."""
    return float(rows * sum(part.density_error**2 for part in joint.parts))


class ComponentLikelihood(Likelihood):
    def __init__(self, joint: JointFamily, components: int) -> None:
        if any(part.density_error for part in joint.parts):
            raise ValueError(
                "With two or more ordinal columns the likelihood is simulated, and cannot be "
                "maximised reliably."
            )
        self.cells = joint.values.size * components
        self.spike = 2 + len(joint.columns) / 2  # volumes vary more in more dimensions
        self._least_variances = [
            (part, np.array([_NARROWEST * _step(column) for column in part.values.T]) ** 2)
            for part in joint.parts
            if part.group == "elliptical"
        ]

    def spurious(self, values: Values) -> bool:
        """Rounding makes ties, and a component that sits on them describes nothing else."""
        draw = {name: each[0] for name, each in values.items()}
        return any(
            (np.diagonal(found[1], axis1=1, axis2=2) < least).any()
            for part, least in self._least_variances
            if (found := part.ellipsoids(own(part, draw)))
        )


def _step(column: np.ndarray) -> float:
    seen = column[~np.isnan(column)]
    return float(np.diff(np.unique(seen)).min(initial=seen.std()))
