"""Draws of all parameters as kernels take them, and as the posterior names them."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from bayes_models.families.draws import ComponentDraws
from bayes_models.families.joint import JointFamily
from bayes_models.families.relabel import relabelling
from bayes_models.markov.series import Series
from inference.arrays import Floats, Ints

#: Only the fast sampler records this, and its draws are relabelled already.
SHARE = "state_share"


class MarkovDraws(NamedTuple):
    """As `gibbs.Records`."""

    weights: Floats
    initial: Floats
    components: Floats
    shared: Floats

    @property
    def transition(self) -> Floats:
        """At average covariates."""
        return special.softmax(self.weights[..., 0], axis=-1)

    def relabelling(self, joint: JointFamily, shares: Floats) -> Ints:
        """The order for `permuted` that keeps each state under one number."""
        return relabelling(joint, ComponentDraws(shares, self.components, self.shared), len(joint))

    def permuted(self, order: Ints) -> Self:
        """State k of draw d becomes what ``order[d, k]`` was."""
        draw = np.arange(len(order))[:, np.newaxis]
        weights = self.weights[draw[:, np.newaxis], order[:, :, np.newaxis], order[:, np.newaxis]]
        initial, components = self.initial[draw, order], self.components[draw, order]
        return self._replace(weights=weights, initial=initial, components=components)

    def variables(self, series: Series) -> dict[str, np.ndarray]:
        """Every variable of the declaration, with the draws first."""
        variables = {"transition": self.transition}
        if series.rows.start == "free":
            variables["initial"] = self.initial
        if series.predictors.terms:
            standard = variables["transition_standard"] = self.weights[..., 1:]
            variables["transition_coef"] = against_staying(standard, standard.shape[1], series)
        return variables | series.rows.joint.unpack(self.components, self.shared)

    @classmethod
    def from_variables(cls, variables: dict[str, np.ndarray], series: Series) -> Self:
        transition = variables["transition"]
        with np.errstate(divide="ignore"):
            weights = np.log(transition)[..., np.newaxis]
        if series.predictors.terms:
            weights = np.concatenate([weights, variables["transition_standard"]], axis=-1)
        initial = variables.get("initial", transition[:, 0])  # unused under a stationary start
        return cls(weights, initial, *series.rows.joint.pack(variables))


def against_staying(standard: Any, states: int, series: Series) -> Any:
    """Slopes of the log odds of each move against staying, in the covariates' own units."""
    staying = standard[..., np.arange(states), np.arange(states), :][..., np.newaxis, :]
    return (standard - staying) @ series.predictors.whitening.T
