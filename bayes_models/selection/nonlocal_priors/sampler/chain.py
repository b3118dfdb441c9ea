"""The chain as ``inference.sample`` drives it."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.selection.nonlocal_priors.basis import has_full_rank
from bayes_models.selection.nonlocal_priors.sampler.iteration import advance_linear, advance_probit
from bayes_models.selection.nonlocal_priors.sampler.problem import build_design, build_terms
from bayes_models.selection.nonlocal_priors.sampler.record import NonlocalRecords
from bayes_models.selection.nonlocal_priors.sampler.state import (
    NOISE,
    TAU,
    NonlocalFactor,
    NonlocalScratch,
    NonlocalState,
    NonlocalTuning,
)
from bayes_models.selection.nonlocal_priors.sampler.tuning import first_tuning, retune
from inference.arrays import Bools, Floats
from inference.sampling.contract import Draws, FastSampler

if TYPE_CHECKING:
    from bayes_models.selection.nonlocal_priors.specification import NonlocalSpecification

_RECENT_DRAWS = 150
_MOST_STARTING_COLUMNS = 100


@dataclass
class Chain:
    """`windows` holds the lengths of the warm-up stages to come; `done` counts the current one."""

    state: NonlocalState
    tuning: NonlocalTuning
    factor: NonlocalFactor
    scratch: NonlocalScratch
    windows: list[int]
    done: int = 0
    recent: deque[tuple[Floats, Floats]] = field(
        default_factory=lambda: deque(maxlen=_RECENT_DRAWS)
    )


class NonlocalSampler(FastSampler[Chain]):
    default_tune = 300
    first_draws = 500

    def __init__(self, specification: "NonlocalSpecification") -> None:
        self.specification, self.data = specification, specification.data
        self.design = build_design(self.data, specification.basis)
        self.terms = build_terms(specification, self.design)
        wide = len(self.data.terms) > len(self.data.outcome)
        if wide and specification.prior == "emom" and not self.design.probit:
            self.default_tune = 1000  # a large starting model fits the noise, and shrinks slowly

    @property
    def statistic_dims(self) -> Mapping[str, tuple[str, ...]]:
        return {"inclusion_probability": ("term",)}

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> Chain:
        """Even chains start from the smallest model, and odd ones from a large one.

        In linear regression the smallest is the pilot's. Where effects are large, no single term
        may be worth its cost until the noise is small, and a chain could stay at no terms for good.
        """
        data, (width, rows) = self.data, self.design.columns.shape
        count, most = len(data.terms), self.terms.max_columns
        smallest, centre, noise = data.forced, np.zeros(width), 1.0
        variance = self.specification.variance
        if pilot := self.specification.pilot:
            smallest, centre[1:], noise = pilot.included, pilot.coef, pilot.noise
            if self.specification.dispersion_scale:
                variance = max(variance, pilot.least_variance(data, "mom"))
        included = self._large_model(rng, smallest) if chain % 2 else smallest.copy()
        active = np.append(True, included[data.term_of_column])
        state = NonlocalState(
            included=included,
            coef=centre + active * rng.standard_normal(width) / np.sqrt(active.sum() / noise),
            scales=np.array([variance, noise]),
            members=np.zeros(count, np.int64),
            order=np.zeros(most, np.int64),
            sizes=np.zeros(2, np.int64),
            linear=self.design.columns @ data.standard_outcome,
            suspect=np.zeros(count, bool),
            changes=np.zeros(count + 1, np.int64),
        )
        scratch = NonlocalScratch(
            margin=np.zeros(rows),
            trial_margin=np.zeros(rows),
            by_column=np.zeros(width),
            probed=np.zeros(width),
            span=np.zeros((most, most)),
            span_columns=np.zeros(most, np.int64),
            span_vector=np.zeros(most),
            saved_coef=np.zeros(width),
            saved_included=np.zeros(count, bool),
        )
        factor = NonlocalFactor(np.zeros((most, most)), *np.zeros((4, most)))
        windows = np.diff([0, tune // 6, tune // 2, tune]).tolist() if tune >= 30 else []
        return Chain(state, first_tuning(~data.forced), factor, scratch, windows)

    def _large_model(self, rng: np.random.Generator, smallest: Bools) -> Bools:
        """Random terms with their parents, halved in number until the model is allowed."""
        data = self.data
        room = min(_MOST_STARTING_COLUMNS, len(data.outcome) // 2)
        chosen = rng.permutation(len(data.terms))
        chosen = chosen[np.cumsum(np.diff(data.starts)[chosen]) <= room]
        while len(chosen):
            included = smallest.copy()
            for term in chosen:
                included[[term, *data.parents[term]]] = True
            allowed = self.specification.model_prior.log_weight(included[np.newaxis])[0] > -np.inf
            if allowed and has_full_rank(data.predictors[:, included[data.term_of_column]]):
                return included
            chosen = chosen[: len(chosen) // 2]
        return smallest.copy()

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        chain = state
        while iterations:
            left = chain.windows[0] - chain.done if chain.windows else iterations
            records = self._advance(chain, rng, step := min(iterations, left, _RECENT_DRAWS), 1)
            chain.recent.extend(zip(records.coef, records.probability, strict=True))
            iterations, chain.done = iterations - step, chain.done + step
            if chain.windows and chain.done == chain.windows[0]:
                del chain.windows[0]
                coef, probability = map(np.array, zip(*chain.recent, strict=True))
                chain.tuning = retune(
                    self.design,
                    ~self.data.forced,
                    chain.tuning,
                    chain.done,
                    coef,
                    probability.mean(axis=0),
                    final=not chain.windows,
                )
                chain.recent.clear()
                chain.done = 0

    def _advance(
        self, chain: Chain, rng: np.random.Generator, draws: int, thin: int
    ) -> NonlocalRecords:
        by_term, by_column = (draws, len(self.data.terms)), (draws, len(chain.state.coef))
        records = NonlocalRecords(
            included=np.empty(by_term, bool),
            probability=np.empty(by_term),
            coef=np.empty(by_column),
            standard=np.empty(by_column),
            scales=np.empty((draws, 2)),
            inclusion_rate=np.empty(draws),
        )
        work = (chain.state, chain.tuning, chain.factor, chain.scratch)
        advance = advance_probit if self.design.probit else advance_linear
        advance(self.terms, self.design, *work, rng, records, thin)
        return records

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        records = self._advance(state, rng, draws, thin)
        specification, data = self.specification, self.data
        forced, coef = data.forced[data.term_of_column], records.coef[:, 1:]
        result: Draws = {
            "included": records.included.view(np.int8),
            "inclusion_probability": records.probability,
            "model_size": records.included.sum(axis=1),
            "standard_intercept": records.coef[:, 0],
            "intercept": data.outcome_centre + data.outcome_scale * records.coef[:, 0],
            "standard_coef": records.standard[:, 1:].compress(~forced, axis=1),
            "coef": specification.basis.standard_coefficients(coef)
            * (data.outcome_scale / data.scales),
        }
        if forced.any():
            result["forced_coef"] = coef[:, forced]
        if specification.model_prior.shape is not None:
            result["inclusion_rate"] = records.inclusion_rate
        if specification.dispersion_scale:
            result["tau"] = records.scales[:, TAU]
        if data.family == "gaussian":
            result["standard_noise_variance"] = records.scales[:, NOISE]
            result["noise_sd"] = data.outcome_scale * np.sqrt(records.scales[:, NOISE])
        return result
