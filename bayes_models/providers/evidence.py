"""The evidence of a provider model with normal effects.

Each effect is integrated out by quadrature, so that bridge sampling has only the few shared
parameters to deal with, however many providers there are.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from scipy import special

from bayes_models.providers.data import ProviderData, inverse_link
from bayes_models.providers.sampler import state
from bayes_models.providers.sampler.likelihood import log_likelihood, summarise_rows
from inference.arrays import Floats
from inference.comparison.evidence.integral import Likelihood, integrate
from inference.comparison.evidence.result import Evidence, data_digest
from inference.comparison.evidence.route import required
from inference.comparison.evidence.space import Values
from inference.compiled import kernel

#: Nodes lie this many of the effect's posterior deviations apart, and at most this many link units.
#: The trapezoidal rule's relative error is then below 1e-7, even where no outcome was an event.
_SPACING, _MOST_SPACING = 0.9, 0.5
#: Nodes end where the integrand has fallen by this much in logs.
_DROP = 18.0
_MOST_NODES = 20_000
#: Rows × draws in one call, so that Ctrl-C is heard.
_CELLS_AT_ONCE = 10_000_000
#: About how long a row takes in one draw, and a provider's quadrature beside its rows.
_ROW_SECONDS, _PROVIDER_SECONDS = 1e-8, 6e-7


class Table(NamedTuple):
    """Rows sorted by provider."""

    outcome: Floats
    offset: Floats
    design: Floats  # terms × rows


def provider_evidence(
    data: ProviderData, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
) -> Evidence:
    if "deviation" not in model.named_vars:
        raise ValueError(
            "Dirichlet-process effects have discrete clusters, which bridge sampling cannot "
            'integrate over. Cross-validation compares such models; effects="normal" has an '
            "evidence."
        )
    posterior = required(posterior)
    needs = [n for n in ("intercept", "base_sd", "noise_sd", "coef") if n in model.named_vars]
    seconds = _ROW_SECONDS * len(data.outcome) + _PROVIDER_SECONDS * len(data.providers)
    likelihood = Likelihood(MarginalLikelihood(data, posterior), needs, ["deviation"], seconds)
    found = integrate(model, posterior, rng, likelihood)
    return replace(found, data=data_digest([data.outcome]))


class MarginalLikelihood:
    """The log-likelihood of the shared parameters. `posterior` only places the nodes."""

    def __init__(self, data: ProviderData, posterior: xr.Dataset) -> None:
        order = np.argsort(data.provider_index, kind="stable")
        self._table = Table(
            data.outcome[order], data.offset[order], data.covariates[order].T.copy()
        )
        binomial = state.PATIENTS if (data.size == 1).all() else state.TOTALS
        kind = {"gaussian": state.GAUSSIAN, "poisson": state.POISSON}.get(data.family, binomial)
        self._rows = state.Rows(kind, data.size[order], *np.empty((2, len(order))))
        self._constant = _constant(data)

        providers = self._providers = np.zeros(len(data.providers), state.PROVIDER)
        counts = np.bincount(data.provider_index, minlength=len(providers))
        providers["first_row"], providers["end_row"] = counts.cumsum() - counts, counts.cumsum()
        providers["events"], providers["information"] = data.by_provider(data.outcome), counts
        if data.family != "gaussian":
            providers["peak"], providers["information"] = _normal_approximation(data, posterior)

    def __call__(self, values: Values) -> Floats:
        count, rows = len(values["intercept"]), len(self._table.outcome)
        noise_sd = values.get("noise_sd", np.ones(count))
        coef = values.get("coef", np.zeros((count, 0)))
        draws = np.column_stack([values["intercept"], values["base_sd"], noise_sd, coef]).copy()
        logs, step = np.empty(count), max(1, _CELLS_AT_ONCE // rows)
        for first in range(0, count, step):
            some = slice(first, first + step)
            _integrate_each(self._rows, self._providers, self._table, draws[some], logs[some])
        return logs + self._constant - rows * np.log(noise_sd)


def _constant(data: ProviderData) -> float:
    """What the sampler's log-likelihood leaves out."""
    outcome, size = data.outcome, data.size
    if data.family == "gaussian":
        return -len(outcome) / 2 * math.log(2 * math.pi)
    if data.family == "poisson":
        return float((special.xlogy(outcome, size) - special.gammaln(outcome + 1)).sum())
    return -float((np.log1p(size) + special.betaln(outcome + 1, size - outcome + 1)).sum())


def _normal_approximation(data: ProviderData, posterior: xr.Dataset) -> tuple[Floats, Floats]:
    """The peak and curvature of each provider's log-likelihood, from its posterior mean."""
    effect = posterior["provider_effect"].mean(["chain", "draw"]).to_numpy()
    eta = effect[data.provider_index] + data.offset
    if data.terms:
        eta += data.covariates @ posterior["coef"].mean(["chain", "draw"]).to_numpy()
    mean = inverse_link(data.family, eta)
    variance = mean * (1 - mean) if data.family == "binomial" else mean
    information = data.by_provider(data.size * variance) + 1e-12
    return effect + data.by_provider(data.outcome - data.size * mean) / information, information


@kernel()
def _integrate_each(
    rows: state.Rows, providers: state.Records, table: Table, draws: Floats, logs: Floats
) -> None:
    """A row of `draws` is the intercept, base_sd, noise_sd and the coefficients."""
    for draw in range(len(draws)):
        intercept, sd, precision = draws[draw, 0], draws[draw, 1], draws[draw, 2] ** -2.0
        coef = draws[draw, 3:]
        total = summarise_rows(rows, providers, table.outcome, table.offset, table.design, coef)
        total *= precision
        for provider in providers:
            if rows.kind == state.GAUSSIAN:
                information = precision * provider.information
                ratio, gap = information * sd * sd, provider.summary - intercept
                total -= 0.5 * (math.log1p(ratio) + information * gap * gap / (1.0 + ratio))
            else:
                total += _quadrature(rows, provider, intercept, sd)
        logs[draw] = total


@kernel(inner=True)
def _quadrature(rows: state.Rows, provider: state.Records, intercept: float, sd: float) -> float:
    """Over the standardised effect z. The integrand is log-concave: walk out until it is gone."""
    curvature = 1.0 + provider.information * sd * sd
    start = provider.information * sd * (provider.peak - intercept) / curvature
    spacing = min(_SPACING / math.sqrt(curvature), _MOST_SPACING / sd)
    highest, total = -math.inf, 0.0
    for side in range(2):
        for node in range(side, _MOST_NODES):
            z = start + (1 - 2 * side) * node * spacing
            effect = intercept + sd * z
            log = log_likelihood(rows, provider, 1.0, effect, math.exp(effect)) - 0.5 * z * z
            if log > highest:
                highest, total = log, 1.0 + total * math.exp(highest - log)
            elif log > highest - _DROP:
                total += math.exp(log - highest)
            else:
                break
    return highest + math.log(total * spacing / math.sqrt(2 * math.pi))
