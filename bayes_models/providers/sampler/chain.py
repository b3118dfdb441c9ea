"""The provider sampler as the driver sees it: set-up, starting states and recorded variables."""

from typing import NamedTuple

import numpy as np

from bayes_models.numerics.positive import PositiveDensity
from bayes_models.providers.data import ProviderData
from bayes_models.providers.priors import ResolvedPriors, overall_effect
from bayes_models.providers.sampler import state as layout
from bayes_models.providers.sampler.approximation import SortedRows, approximate, pool
from bayes_models.providers.sampler.iteration import SWEEPS, Record, run
from bayes_models.providers.sampler.rare_groups import find_rare_groups, stiffness
from bayes_models.providers.sampler.state import CoefficientScratch, Problem, Rows, State
from inference.arrays import Floats, Ints
from inference.sampling.contract import Draws, FastSampler

_ABSENT = PositiveDensity(1.0, 1.0, 1.0)
#: Chains start with these numbers of clusters in turn.
_STARTING_CLUSTERS = (1, 30, 3, 10)


class Chain(NamedTuple):
    state: State
    scratch: CoefficientScratch


def _rounds(concentration: PositiveDensity, providers: int) -> int:
    """The number of clusters moves with α as a random walk, so a wide range needs many steps."""
    alpha, least = concentration.typical, 2 if providers < 1000 else 4
    clusters = alpha * np.log1p(providers / alpha) * (concentration.lower < concentration.upper)
    return int(np.clip(clusters**2 / 200, least, 12))


class ProviderSampler(FastSampler[Chain]):
    default_tune = 200

    def __init__(self, data: ProviderData, priors: ResolvedPriors) -> None:
        self._priors = priors
        # The rarer outcome is taken as the event. Products of odds then seldom overflow, and
        # deaths and survivals give the same draws.
        flipped = data.family == "binomial" and 2 * data.outcome.sum() > data.size.sum()
        self._sign = sign = -1.0 if flipped else 1.0
        self._rows = rows = pool(
            SortedRows(
                data.family,
                len(data.providers),
                data.provider_index,
                data.size - data.outcome if flipped else data.outcome,
                data.size,
                sign * (data.offset + data.covariates @ priors.coef_mean),
                priors.coef_factor.T @ data.covariates.T,
            )
        )
        self._mode = mode = approximate(rows, sign * overall_effect(data), priors.unit)
        groups = find_rare_groups(data, priors.coef_factor, rows)
        clustered = priors.concentration is not None
        concentration = priors.concentration.density if priors.concentration else _ABSENT
        # A covariate of providers can move only as far as the present partition allows, so
        # coefficients then get about as much time as labels.
        tied_to_partition = clustered and mode.greatest_share_between_providers() > 0.9
        # With few events for each, their posterior is skewed and their move less often accepted.
        skewed = data.family != "gaussian" and rows.outcome.sum() < 20 * len(mode.coef)
        interval = SWEEPS // 2 if skewed else SWEEPS
        interval = min(interval, 1 + len(mode.coef) // 3) if tied_to_partition else interval
        self.problem = Problem(
            outcome=rows.outcome,
            offset=rows.offset,
            design=rows.design,
            curvature=mode.curvature + stiffness(groups, rows),
            mean_covariates=mode.mean_covariates,
            peak_at_zero=mode.peak_at_zero,
            by_peak=np.argsort(mode.effects, kind="stable"),
            rare_groups=groups,
            rounds=_rounds(concentration, rows.providers) if clustered else 0,
            may_be_alike=clustered and mode.may_be_alike(rows.family),
            clustered=clustered,
            sweeps_per_coefficient_move=interval,
            intercept_mean=sign * priors.intercept.mu,
            intercept_sd=priors.intercept.sigma,
            base_sd=priors.base_sd.density,
            concentration=concentration,
            noise_sd=priors.noise_sd.density if priors.noise_sd else _ABSENT,
        )

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> Chain:
        mode, problem, count = self._mode, self.problem, self._rows.providers
        noise = np.linalg.solve(
            np.linalg.cholesky(mode.coef_precision).T, rng.standard_normal(len(mode.coef))
        )
        noise_sd = problem.noise_sd.scattered(rng)
        if problem.noise_sd.lower < 2 * mode.residual_sd <= problem.noise_sd.upper:
            noise_sd = 2 * mode.residual_sd
        spread = self._priors.unit / np.sqrt(mode.information + 1)
        effects = mode.effects + spread * rng.standard_normal(count)
        labels = np.arange(count)
        if problem.clustered:
            groups = min(count, _STARTING_CLUSTERS[chain % len(_STARTING_CLUSTERS)])
            labels[np.argsort(effects)] = np.arange(count) * groups // count
            effects = np.bincount(labels, effects) / np.bincount(labels)
        return self.chain_at(
            labels,
            effects,
            mode.coef + 2 * noise,
            intercept=effects.mean(),
            base_sd=problem.base_sd.scattered(rng),
            concentration=problem.concentration.scattered(rng),
            precision=noise_sd**-2,
        )

    def chain_at(self, labels: Ints, effects: Floats, coef: Floats, **values: float) -> Chain:
        """A chain in the given state: labels count from 0, and each has its effect."""
        rows, mode, count, terms = self._rows, self._mode, len(labels), len(coef)
        providers = np.zeros(count, layout.PROVIDER)
        edges = np.searchsorted(rows.provider, np.arange(count + 1))
        providers["first_row"], providers["end_row"] = edges[:-1], edges[1:]
        providers["cluster"] = labels
        providers["events"] = rows.by_provider(rows.outcome)
        providers["information"] = mode.information

        slots = count + 1  # a provider opens its new cluster before it leaves the old one
        clusters = np.zeros(slots, layout.CLUSTER)
        clusters["effect"][: len(effects)] = effects
        clusters["size"] = np.bincount(labels, minlength=slots)
        clusters["place"] = np.arange(slots)

        scalars = np.zeros(1, layout.SCALARS)
        for name, value in (values | {"clusters": len(effects), "stride": 1.0}).items():
            scalars[name] = value
        state = State(
            self._blank_rows(),
            providers,
            clusters,
            np.arange(slots),
            scalars,
            coef.copy(),
            members=np.zeros(slots, np.int64),
            weights=np.zeros(slots),
        )
        scratch = CoefficientScratch(
            self._blank_rows(),
            providers.copy(),
            residual=np.zeros(len(rows.size)),
            factor=np.zeros((terms, terms)),
            shifts=np.zeros((slots, terms)),
            coef=np.zeros(terms),
            gradient=np.zeros(terms),
            step=np.zeros(terms),
        )
        return Chain(state, scratch)

    def _blank_rows(self) -> Rows:
        size = self._rows.size
        binomial = layout.PATIENTS if (size == 1).all() else layout.TOTALS
        kinds = {"binomial": binomial, "poisson": layout.POISSON, "gaussian": layout.GAUSSIAN}
        return Rows(kinds[self._rows.family], size, np.zeros(len(size)), np.zeros(len(size)))

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        run(self.problem, *state, rng, iterations, self._blank_record(0))

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        priors, sign, record = self._priors, self._sign, self._blank_record(draws)
        run(self.problem, *state, rng, draws * thin, record)
        variables = {
            "intercept": sign * record.scalars["intercept"],
            "base_sd": record.scalars["base_sd"],
            "provider_effect": sign * record.effect,
            "atom" if priors.concentration else "deviation": sign * record.atom,
        }
        if len(priors.coef_mean):
            standard = variables["standard_coef"] = sign * record.coef
            # Unlike a matrix product, this rounds alike however many draws there are.
            variables["coef"] = priors.coef_mean + np.einsum(
                "dk,tk->dt", standard, priors.coef_factor
            )
        if priors.noise_sd:
            variables["noise_sd"] = record.scalars["precision"] ** -0.5
        if priors.concentration:
            variables |= {
                "concentration": record.scalars["concentration"],
                "n_clusters": record.scalars["clusters"],
                "cluster": record.cluster,
                "link": record.link,
                "opens_cluster": (record.cluster == np.arange(self._rows.providers)).astype(
                    np.int8
                ),
            }
        return variables

    def _blank_record(self, draws: int) -> Record:
        shape = (draws, self._rows.providers)
        return Record(
            scalars=np.empty(draws, layout.SCALARS),
            coef=np.empty((draws, len(self._rows.design))),
            effect=np.empty(shape),
            atom=np.empty(shape),
            link=np.empty(shape, np.int32),
            cluster=np.empty(shape, np.int32),
        )
