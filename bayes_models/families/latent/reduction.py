"""What is identified of Maruotti's reduction: a subspace, which is given one basis in all draws."""

from typing import NamedTuple

import numpy as np

from bayes_models.families.contract import Variables
from bayes_models.families.latent.assembly import Assembly
from bayes_models.families.latent.bound import BoundLatent
from bayes_models.families.latent.completion import complete
from inference.arrays import Floats
from inference.decisions.draws import evenly_spaced

_SCORED_DRAWS = 20
#: A row is not placed under a component in which it is less likely to be than this.
_LEAST_PROBABILITY = 1e-3


class Subspace(NamedTuple):
    """Over all components, the factors have mean 0 and unit variance, and are uncorrelated.

    Each array is draws × columns, and then × factors if it is about them.
    """

    family: BoundLatent
    variables: Variables
    centre: Floats
    sd: Floats
    directions: Floats
    loadings: Floats

    def scores(self, membership: Floats) -> Floats:
        """Rows × factors, from rows × the first components."""
        prior, values = self.family.prior, self.family.values
        rows, labels = np.nonzero(membership > _LEAST_PROBABILITY)
        draws, total = evenly_spaced(len(self.sd), _SCORED_DRAWS), 0.0
        for draw in draws:
            parts = Assembly(np, prior, {name: v[draw] for name, v in self.variables.items()})
            cells = complete(prior, parts, values[rows], labels, None)
            total += (cells - self.centre[draw]) / self.sd[draw] @ self.directions[draw]
        scores = np.zeros((len(values), prior.own))
        np.add.at(scores, rows, membership[rows, labels, np.newaxis] * total / len(draws))
        mass = np.bincount(rows, membership[rows, labels], len(values))
        return scores / np.where(mass > 0, mass, np.nan)[:, np.newaxis]


def find_subspace(family: BoundLatent, variables: Variables, weights: Floats) -> Subspace:
    """The first factor is that in which the components' means differ most, and so on."""
    parts, weights = Assembly(np, family.prior, variables), weights / weights.sum(1, keepdims=True)
    centre = np.einsum("dk,dkp->dp", weights, parts.mean)
    apart = np.sqrt(weights)[..., np.newaxis] * (parts.mean - centre[:, np.newaxis])
    total = np.einsum("dk,dkpq->dpq", weights, parts.covariance) + apart.mT @ apart
    sd = np.sqrt(np.diagonal(total, axis1=1, axis2=2))
    basis = variables["unmixing"][:, : family.prior.own]
    basis = np.linalg.solve(np.linalg.cholesky(basis @ total @ basis.mT), basis).mT
    loadings = total @ basis / sd[..., np.newaxis]

    reference = loadings[0]
    for _ in range(5):  # each draw is turned to face the average of the turned draws
        left, _, right = np.linalg.svd(loadings.mT @ reference)
        turns = left @ right
        reference = (loadings @ turns).mean(axis=0)
    means = apart @ basis @ turns
    axes = np.linalg.eigh((means.mT @ means).mean(axis=0))[1][:, ::-1]
    reference = reference @ axes
    greatest = reference[np.abs(reference).argmax(axis=0), np.arange(len(axes))]
    turns = turns @ (axes * np.sign(greatest))
    directions = sd[..., np.newaxis] * basis @ turns
    return Subspace(family, variables, centre, sd, directions, loadings @ turns)
