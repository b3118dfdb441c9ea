"""The mixture sampler as ``inference.sample`` sees it: run lengths, records and relabelling."""

from collections.abc import Mapping

import numpy as np

from bayes_models.families.draws import ComponentDraws
from bayes_models.mixtures.data import Mixing, Rows
from bayes_models.mixtures.declaration import COMPONENT
from bayes_models.mixtures.posterior import relabelled_order
from bayes_models.mixtures.sampler.chain import Chain
from bayes_models.mixtures.sampler.search import find_start, sweep_seconds
from inference.arrays import Floats
from inference.sampling.contract import Draws, FastSampler

#: An iteration is as many sweeps as take about this long, since each draw costs that to summarise.
_ITERATION_SECONDS = 100e-6
#: Roughly how long a chain runs, on small data, before it gives up on convergence.
_PATIENCE_SECONDS = 12.0


class MixtureSampler(FastSampler[Chain]):
    def __init__(self, rows: Rows, mixing: Mixing) -> None:
        self._rows, self._mixing = rows.for_chains(), mixing
        self._constant = float(self._rows.counts @ self._rows.joint.constants)
        fixed = mixing.kind == "fixed"
        cost = sweep_seconds(self._rows, mixing.bound if fixed else 10)
        self._sweeps = int(np.clip(_ITERATION_SECONDS / cost * (1 if fixed else 2), 1, 16))
        self._moves = 1 / 64 if fixed else 1 / 4
        cost *= self._sweeps * (1 if fixed else 2.5 if cost < 1e-3 else 1.4)
        self.default_tune = 100 if cost < 1e-2 else 50
        self.first_draws = 500 if cost < 1e-3 else 250
        fewest = 4000 if rows.joint.keeps_latents else 2000
        self.max_iterations = int(np.clip(_PATIENCE_SECONDS / cost, fewest, 64_000))
        joint = self._rows.joint
        self._joint = joint.in_rounds() if fixed and mixing.bound > 1 else joint
        self._sweeps *= self._joint.round_length
        self._round = 1 / self._joint.round_length  # a sweep's share of one
        self._moves *= self._round

    @property
    def derived(self) -> Mapping[str, tuple[str, ...]]:
        by_component = dict.fromkeys(["weight", "component_size"], (COMPONENT,))
        return {"n_clusters": (), "total_log_likelihood": (), **by_component}

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> Chain:
        position = find_start(self._rows, self._mixing, rng)
        state = Chain(self._rows._replace(joint=self._joint), self._mixing)
        state.go_to(position)
        if self._joint.round_length > 1:  # a sweep records before it updates
            state.advance(rng, 1, 0.0)
        if self._mixing.kind == "fixed":
            state.problem = state.problem._replace(regroups=self._round / 16, learning=True)
        else:
            state.find_strays(int(np.clip(len(self._rows.joint) // 1000, 1, 24)))
            state.problem = state.problem._replace(recalls=4, learning=True)
        return state

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        state.advance(rng, iterations * self._sweeps, min(4 * self._moves, 1.0))

    def _fix_moves(self, state: Chain) -> None:
        """Nothing adapts after warm-up. A fixed number regroups often only if that may pay."""
        state.problem = state.problem._replace(learning=False)
        if self._mixing.kind == "fixed":
            new, kept = (1 / 64, 1 / 2) if state.has_rivals else (1 / 1024, 0.0)
            share = self._round
            state.problem = state.problem._replace(regroups=new * share, revisits=kept * share)

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        if state.problem.learning:
            self._fix_moves(state)
        record = state.record(rng, draws, thin * self._sweeps, self._moves)
        if self._mixing.bound:
            return {"slots": record.slots, "scalars": record.scalars}
        ragged = np.empty(draws, object)
        for draw, slots in enumerate(record.slots):
            ragged[draw] = slots[slots[:, 0] > -np.inf]
        return {"slots": ragged, "scalars": record.scalars}

    def finish(self, draws: Draws) -> Draws:
        joint, mixing, leading = self._rows.joint, self._mixing, draws["scalars"].shape[:2]
        slots, scalars = (draws[k].reshape(-1, *draws[k].shape[2:]) for k in ("slots", "scalars"))
        slots = slots if mixing.bound else _padded(slots)
        found = ComponentDraws(np.exp(slots[..., 0]), slots[..., 2:], scalars[:, 2:])
        order = relabelled_order(
            self._rows, found, slots[..., 1] if mixing.kind != "fixed" else None
        )
        slots = slots[np.arange(len(slots))[:, np.newaxis], order]
        variables = joint.unpack(slots[..., 2:], scalars[:, 2:]) | {
            "weight": np.exp(slots[..., 0]),
            "component_size": slots[..., 1].astype(np.int64),
            "n_clusters": np.count_nonzero(slots[..., 1], axis=1),
            "total_log_likelihood": scalars[:, 1] + self._constant,
        }
        if mixing.learns_concentration:
            variables["concentration"] = scalars[:, 0]
        if mixing.kind == "sparse" and mixing.bound > 1:
            variables |= _sparse_variables(slots[..., 0], scalars[:, :1])
        elif mixing.kind == "fixed":
            variables["weight"] = np.maximum(variables["weight"], 1e-300)
        return {name: v.reshape(*leading, *v.shape[1:]) for name, v in variables.items()}


def _padded(ragged: np.ndarray) -> Floats:
    """A draw with fewer atoms repeats its last, which is from the prior, with no weight."""
    lengths = np.array([len(slots) for slots in ragged])
    places = np.arange(lengths.max())
    rows = np.minimum(places, lengths[:, np.newaxis] - 1) + (lengths.cumsum() - lengths)[:, None]
    padded = np.concatenate(list(ragged))[rows]
    padded[places >= lengths[:, np.newaxis], 0] = -np.inf
    return padded


def _sparse_variables(log_weights: Floats, concentration: Floats) -> Draws:
    """The declaration's free variables, drawn given the weights, with the draws as the seed."""
    rng = np.random.default_rng(log_weights[-1].copy().view(np.uint64))
    total = np.log(rng.standard_gamma(concentration + 1))
    logs = log_weights + total - rng.standard_exponential(total.shape) / concentration
    mass = np.exp(logs) + rng.standard_exponential(logs.shape)
    decay = (np.log(mass) - logs) * concentration / logs.shape[1]
    return {"weight_mass": mass, "weight_decay": decay}
