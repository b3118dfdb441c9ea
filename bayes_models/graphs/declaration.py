"""A mixed graph as PyMC declares it.

The errors' correlation matrix is R = I + W / (margin − λ_min(W)), where W holds a Student's t
score for each bi-directed edge. That reaches every positive definite matrix with the graph's zeros
and no other, so there is no normalising constant and edges keep their stated probabilities.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_models.graphs.data import GraphData
from bayes_models.graphs.distribution import observe
from bayes_models.graphs.priors import ERROR_RATE, GIVEN, LEARNED, MAX_MARGIN, MEAN_SD, SCORE_DOF
from bayes_models.graphs.structure import Structure
from bayes_models.selection.model_prior import Indicator


def declare_mixed(data: GraphData, structure: Structure) -> pm.Model:
    count = len(data.columns)
    with pm.Model(coords=structure.coords, model=None) as model:
        model.add_coord("row", length=len(data.values))
        mean = pm.Normal("standard_mean", 0.0, MEAN_SD, dims="variable")
        error_sd = pm.Gamma("standard_error_sd", 2.0, ERROR_RATE, dims="variable")
        pm.Deterministic("mean", data.centres + data.scales * mean, dims="variable")
        pm.Deterministic("error_sd", data.scales * error_sd, dims="variable")
        directed = declare_directed(structure)
        bidirected = _declare_bidirected(structure, directed)
        pm.Deterministic("n_edges", directed.sum() + bidirected.sum())

        sigma = _declare_correlation(structure, bidirected) * pt.outer(error_sd, error_sd)
        if structure.factors:
            common = _declare_loadings(data, structure) @ _declare_factor_root(structure)
            sigma += common @ common.T
        root = pt.linalg.cholesky(sigma)
        if len(structure.arrows[0]):
            coef = directed * pm.Normal("standard_coef", dims="arrow")
            root = pt.linalg.solve(pt.eye(count) - name_coefficients(data, structure, coef), root)
        observe(data, mean, root)
    return model


def declare_directed(structure: Structure) -> Any:
    """The indicators of the arrows. A child's candidate parents share a uniform probability."""
    children, _ = structure.arrows
    if not structure.learns_arrows:
        return pt.ones(len(children), "int64")
    rate = structure.inclusion or pm.Beta("parent_rate", 1.0, 1.0, dims="variable")[children]
    given = structure.arrow_rule[structure.arrows] == GIVEN
    return Indicator("directed", pt.switch(given, 1.0, _precise(rate)), dims="arrow")


def name_coefficients(data: GraphData, structure: Structure, coef: Any) -> Any:
    """Add ``coef`` in the user's units, and return the standard ones by child and parent."""
    children, parents = structure.arrows
    pm.Deterministic("coef", coef * (data.scales[children] / data.scales[parents]), dims="arrow")
    return pt.zeros(structure.arrow_rule.shape)[children, parents].set(coef)


def _precise(value: Any) -> Any:
    return pt.as_tensor(value, dtype="float64")


def _declare_bidirected(structure: Structure, directed: Any) -> Any:
    first, second = structure.pairs
    if not structure.learns_pairs:
        return pt.ones(len(first), "int64")
    chance = structure.inclusion
    if chance is None:
        propensity = pm.Beta("propensity", 1.0, 1.0, dims="variable")
        chance = propensity[first] * propensity[second]
    if structure.learns_arrows:
        learned = directed * (structure.arrow_rule[structure.arrows] == LEARNED)
        taken = pt.zeros(structure.arrow_rule.shape)[structure.arrows].set(learned)
        chance = _precise(chance) * (1 - taken[second, first])
    given = structure.pair_rule[structure.pairs] == GIVEN
    return Indicator("bidirected", pt.switch(given, 1.0, _precise(chance)), dims="pair")


def _declare_correlation(structure: Structure, bidirected: Any) -> Any:
    count = len(structure.names)
    if not len(structure.pairs[0]):
        return pt.eye(count)
    scores = bidirected * pm.StudentT("edge_score", nu=SCORE_DOF, dims="pair")
    upper = pt.zeros((count, count))[structure.pairs].set(scores)
    weights = upper + upper.T
    # Not eigh, whose gradient is NaN when eigenvalues are equal, as they are in a sparse graph.
    diagonal = pm.Uniform("margin", 0.0, MAX_MARGIN) - pt.linalg.eigvalsh(weights)[0]
    pm.Deterministic("error_correlation", scores / diagonal, dims="pair")
    return pt.eye(count) + weights / diagonal


def _declare_loadings(data: GraphData, structure: Structure) -> Any:
    variables, _ = structure.measures
    marker, other = np.flatnonzero(structure.is_marker), np.flatnonzero(~structure.is_marker)
    labels = structure.coords["measure"]
    pm.modelcontext(None).add_coord("other_measure", [labels[each] for each in other])
    loading = pt.zeros(len(variables))[marker].set(pm.HalfNormal("marker_loading", dims="factor"))
    loading = loading[other].set(pm.Normal("other_loading", dims="other_measure"))
    pm.Deterministic("loading", loading * data.scales[variables], dims="measure")
    return pt.zeros(structure.loads.shape)[structure.measures].set(loading)


def _declare_factor_root(structure: Structure) -> Any:
    """The Cholesky factor of a uniform correlation matrix, from its partial correlations."""
    count, (first, second) = len(structure.factors), structure.factor_pairs
    if count == 1:
        return pt.ones((1, 1))
    shape = (count - first) / 2
    partial = 2 * pm.Beta("factor_partial", shape, shape, dims="factor_pair") - 1
    lower = pt.zeros((count, count))[second, first].set(partial)
    left = pt.log1p(-(lower**2)) @ np.triu(np.ones((count, count)), 1)
    root = (lower + pt.eye(count)) * pt.exp(left / 2)
    pm.Deterministic("factor_correlation", (root @ root.T)[first, second], dims="factor_pair")
    return root
