"""The fast sampler of a mixed graph: starts, warm-up, and draws in the declaration's terms."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayes_models.graphs.data import GraphData
from bayes_models.graphs.priors import GIVEN, SCORE_DOF
from bayes_models.graphs.sampler.state import GraphState, fixed_parts, new_state, unpack
from bayes_models.graphs.sampler.sweep import advance
from bayes_models.graphs.structure import Structure
from inference.arrays import Floats
from inference.sampling.contract import Draws, FastSampler

#: The share of the warm-up over which the likelihood grows to its full weight.
_ANNEALING = 0.6
_BLOCK_CELLS = 2_000_000


@dataclass
class Chain:
    """`weights` are those of the warm-up to come. Absent edges' scores have their own stream."""

    state: GraphState
    weights: Floats
    spare_rng: np.random.Generator


class MixedSampler(FastSampler[Chain]):
    def __init__(self, data: GraphData, structure: Structure) -> None:
        self._data, self._structure = data, structure
        self._fixed = fixed_parts(data, structure)
        self._starts_empty = bool(structure.factors) or structure.learns_arrows
        count = len(data.columns)
        self.max_iterations = int(np.clip(40_000_000 // count**2, 16_000, 256_000))

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> Chain:
        state, structure = new_state(self._fixed), self._structure
        count, rows = len(state.mean), state.rows
        state.coef[:], state.error[:] = self._starting_graph(rng)
        for f, indicators in enumerate(structure.loads.T):
            leading = np.linalg.eigh(state.known_products[np.ix_(indicators, indicators)])[1][:, -1]
            state.loading[indicators, f] = np.copysign(rng.uniform(0.3, 0.9, len(leading)), leading)
        state.factor[:] = np.eye(len(structure.factors))
        state.mean[:] = rng.normal(0, 0.1, count)
        fixed = structure.inclusion
        state.propensity[:] = rng.uniform(0.05, 0.5, count) if fixed is None else np.sqrt(fixed)
        state.parent_rate[:] = rng.uniform(0.05, 0.5, count) if fixed is None else fixed
        state.diagonal[:] = rng.uniform(1, 3)  # within the margin, whatever the correlations
        state.usual[:] = np.diag(state.error)
        # With many rows, the first edges that an empty graph meets could hold it in a minor mode.
        first = min(rows, max(30.0, 3.0 * count)) if self._starts_empty else rows
        progress = np.minimum(np.arange(1, tune + 1) / max(_ANNEALING * tune, 1), 1)
        return Chain(state, rows * (first / rows) ** (1 - progress), rng.spawn(1)[0])

    def _starting_graph(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """B and V from least squares, with the edges that pass a test at a random level.

        Sets of very closely correlated variables could not be joined one edge at a time.
        """
        structure, rows = self._structure, self._fixed["rows"]
        count = len(structure.names)
        # Overdispersed, yet as close to singular as the data: the scatter of fewer rows like them.
        dof = rows / 4 + 2 * count
        products = self._fixed["known_products"] / rows + 1e-9 * np.eye(count)
        products += (rows < 2 * count) * 0.1 * np.eye(count)
        products = stats.wishart(dof, products / dof).rvs(random_state=rng)
        coef = np.zeros((count, count))
        for child, given in enumerate(structure.arrow_rule == GIVEN):
            coef[child, given] = np.linalg.solve(products[given][:, given], products[given, child])
        sigma = (np.eye(count) - coef) @ products @ (np.eye(count) - coef).T
        sd = np.sqrt(np.diag(sigma))
        correlation = (sigma + sigma.T) / (2 * np.outer(sd, sd))
        if self._starts_empty:  # factors or arrows will explain most of it
            correlation *= 1e-6  # an edge is present when its value is not zero
        clear = np.abs(correlation) * np.sqrt(dof) > rng.uniform(2.5, 3.5)
        # If those edges are not positive definite, try all; failing that, shrink them.
        for learned in (clear, clear | (rows >= 2 * count), clear):
            edges = correlation * np.choose(structure.pair_rule, [False, learned, True])
            least = np.linalg.eigvalsh(edges)[0]
            if least > -1:
                break
        edges *= 1.0 if least > -1 else -0.95 / least
        return coef, (np.eye(count) + edges) * np.outer(sd, sd)

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        weights, state.weights = state.weights[:iterations], state.weights[iterations:]
        advance(state.state, rng, weights, len(weights), np.empty((1, len(state.state.flat))))

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        width, blocks = len(state.state.flat), []
        most = max(1, _BLOCK_CELLS // width)
        for done in range(0, draws, most):
            flat = np.empty((min(most, draws - done), width))
            advance(state.state, rng, np.empty(0), thin, flat)
            blocks.append(self.declared(flat, state.spare_rng))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def declared(self, flat: Floats, rng: np.random.Generator) -> Draws:
        """Every variable of the declaration, from rows of the sampler's parameters."""
        data, structure = self._data, self._structure
        drawn = unpack(flat, *structure.loads.shape)
        (children, parents), (first, second) = structure.arrows, structure.pairs
        sd = np.sqrt(np.diagonal(drawn.error, axis1=1, axis2=2))
        correlation = drawn.error / (sd[:, :, None] * sd[:, None, :])
        pairs, arrows = correlation[:, first, second], drawn.coef[:, children, parents]
        unused = np.empty((len(flat), len(first) + len(children)))
        for row in unused:  # draw by draw, so that the length of a chunk does not matter
            row[: len(first)] = rng.standard_t(SCORE_DOF, len(first))
            row[len(first) :] = rng.standard_normal(len(children))
        out = {
            "standard_mean": drawn.mean.copy(),
            "standard_error_sd": sd,
            "mean": data.centres + data.scales * drawn.mean,
            "error_sd": data.scales * sd,
            "n_edges": np.count_nonzero(pairs, axis=1) + np.count_nonzero(arrows, axis=1),
        }
        if len(first):
            out["error_correlation"] = pairs
            out["edge_score"] = np.where(pairs, pairs * drawn.diagonal, unused[:, : len(first)])
            out["margin"] = drawn.diagonal[:, 0] * np.linalg.eigvalsh(correlation)[:, 0]
        if len(children):
            out["coef"] = arrows * (data.scales[children] / data.scales[parents])
            out["standard_coef"] = np.where(arrows, arrows, unused[:, len(first) :])
        for learns, name, values, rate in [
            (structure.learns_pairs, "bidirected", pairs, "propensity"),
            (structure.learns_arrows, "directed", arrows, "parent_rate"),
        ]:
            if learns:
                out[name] = (values != 0).astype(np.int8)
                if structure.inclusion is None:
                    out[rate] = getattr(drawn, rate).copy()
        return out | self._factors(drawn.loading, drawn.factor) if structure.factors else out

    def _factors(self, loading: Floats, factor: Floats) -> Draws:
        """The chain leaves each factor's sign free. Both are equally likely, so it is set here."""
        structure = self._structure
        (variables, factors), (first, second) = structure.measures, structure.factor_pairs
        signs = np.sign(loading[:, structure.markers, np.arange(len(structure.factors))])
        standard = loading[:, variables, factors] * signs[:, factors]
        out = {
            "marker_loading": standard[:, structure.is_marker],
            "other_loading": standard[:, ~structure.is_marker],
            "loading": standard * self._data.scales[variables],
        }
        if len(first):
            factor = factor * signs[:, :, None] * signs[:, None, :]
            root = np.linalg.cholesky(factor)
            left = np.cumsum(root[:, :, ::-1] ** 2, axis=2)[:, :, ::-1]
            partial = root[:, second, first] / np.sqrt(left[:, second, first])
            out["factor_correlation"] = factor[:, first, second]
            out["factor_partial"] = (1 + partial) / 2
        return out
