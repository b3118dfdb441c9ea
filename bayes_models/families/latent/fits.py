"""One family's relabelled draws, from a mixture or a hidden Markov model alike."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_models.families.contract import BoundFamily, Variables
from bayes_models.families.draws import flat_draws
from bayes_models.families.joint import JointFamily, own
from bayes_models.markov.decoding import decode
from bayes_models.markov.draws import SHARE
from bayes_models.markov.posterior import read_fit
from bayes_models.markov.powers import stationary
from bayes_models.markov.specification import HiddenMarkovSpecification, draws_of
from bayes_models.mixtures.clusters import clusters
from bayes_models.mixtures.posterior import parameter_draws
from bayes_models.mixtures.prediction import lasting_names
from bayes_models.mixtures.specification import MixtureSpecification
from inference.arrays import Floats, Ints
from inference.sampling.contract import find_specification
from inference.sampling.provenance import checked_specification

_MOST_DRAWS = 2000


class Fitted(NamedTuple):
    family: BoundFamily
    variables: Variables
    weights: Floats  # draws × components: their shares of the rows
    names: dict[int, Hashable]  # of the components to show, which come first
    noun: str
    order: Ints  # the table's position of each of the family's rows
    sequences: dict[str, Ints]  # the table's positions of each one's rows, in time order
    membership: Callable[[], pd.DataFrame]  # rows × the components to show

    def scatters(self) -> Floats:
        """Draws × components × columns × columns, from a family that has ellipsoids."""
        draws = ({k: v[d] for k, v in self.variables.items()} for d in range(len(self.weights)))
        return np.array([found[1] for found in map(self.family.ellipsoids, draws) if found])


def read_fitted(model: pm.Model, post: xr.DataTree, column: Hashable | None) -> Fitted:
    if isinstance(find_specification(model), HiddenMarkovSpecification):
        return _of_series(model, post, column)
    specification = checked_specification(model, post, MixtureSpecification)
    data, mixing = specification.data, specification.mixing
    family = _choose(data.rows.joint, column)
    variables = parameter_draws(data.rows, mixing, post["posterior"].to_dataset(), _MOST_DRAWS)
    names = lasting_names(data, mixing, variables)
    return Fitted(
        family=family,
        variables=own(family, variables),
        weights=variables["weight"],
        names=names,
        noun="cluster",
        order=np.arange(len(family.values)),
        sequences={},
        membership=lambda: clusters(model, post).probabilities.iloc[:, : len(names)],
    )


def _of_series(model: pm.Model, post: xr.DataTree, column: Hashable | None) -> Fitted:
    series, posterior = draws_of(model, post)
    family, timeline = _choose(series.rows.joint, column), series.timeline
    fit = read_fit(series, posterior, _MOST_DRAWS)
    if SHARE in posterior:
        weights = flat_draws(posterior, [SHARE], _MOST_DRAWS)[SHARE]
    else:
        weights = stationary(fit.draws.transition)
    paths = np.split(timeline.order, timeline.edges[1:-1])
    return Fitted(
        family=family,
        variables=own(family, fit.variables),
        weights=weights,
        names={state: state for state in range(fit.states)},
        noun="state",
        order=timeline.order,
        sequences=dict(zip(timeline.sequences, paths, strict=True)),
        membership=lambda: decode(model, post).probabilities,
    )


def _choose(joint: JointFamily, column: Hashable | None) -> BoundFamily:
    """A LatentGaussian with nothing latent was bound as a Gaussian."""
    for kind in ("LatentGaussian", "Gaussian"):
        parts = [part for part in joint.parts if part.settings["family"] == kind]
        parts = [part for part in parts if column is None or column in part.columns]
        if len(parts) > 1:
            raise ValueError(f"The model has several {kind} families: name a `column=` of one.")
        if parts:
            return parts[0]
    with_column = "" if column is None else f" with the column {column!r}"
    raise ValueError(f"The model has no LatentGaussian family{with_column}.")
