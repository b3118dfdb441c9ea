"""Leave out a patient, or a whole provider with its effect integrated out.

Given the other providers' effects, a new provider's is normal; or, under a Dirichlet process, a
copy of each of the J others with probability 1 / (α + J), and normal with the rest.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayes_models import tables
from bayes_models.likelihood import by_row
from bayes_models.providers.data import ProviderData, inverse_link
from bayes_models.providers.evidence import MarginalLikelihood, Table
from bayes_models.providers.sampler import state
from bayes_models.providers.sampler.likelihood import log_likelihood, summarise_rows
from inference.arrays import Floats, Ints
from inference.comparison.predictive_loss import Replicates
from inference.comparison.units import Observed, Units, hash_cells
from inference.compiled import kernel
from inference.decisions.draws import blocks
from inference.sampling.contract import Specification, frozen

if TYPE_CHECKING:
    from bayes_models.providers.specification import ProviderSpecification

#: Integrating out an effect takes about as long as the densities of this many rows.
_QUADRATURE_ROWS = 15


def provider_units(
    specification: "ProviderSpecification", posterior: xr.Dataset, unit: str | None
) -> Units:
    tables.require_choice("unit", unit, [None, "patient", "row", "provider"])
    data = specification.data
    totals = len(data.outcome) == len(data.providers)
    if unit == "provider" or (totals and unit != "patient"):
        return _Providers(specification, posterior)
    return _Patients(specification, posterior, unit == "row")


def _taking(data: ProviderData, rows: Ints, outcome: Floats, size: Floats) -> ProviderData:
    """Some rows with these outcomes and sizes, and only the providers that have one of them."""
    present, index = np.unique(data.provider_index[rows], return_inverse=True)
    return replace(
        data,
        outcome=frozen(outcome),
        size=frozen(size),
        offset=frozen(data.offset[rows]),
        covariates=frozen(data.covariates[rows]),
        providers=tuple(data.providers[place] for place in present),
        provider_index=frozen(index),
    )


class _Draws:
    """A posterior of all providers or of some, with chains end to end."""

    def __init__(self, specification: "ProviderSpecification", posterior: xr.Dataset) -> None:
        count, priors = posterior.sizes["chain"] * posterior.sizes["draw"], specification.priors

        def flat(name: str) -> Floats:
            values = posterior[name].transpose("chain", "draw", ...).to_numpy()
            return values.reshape(count, *values.shape[2:])

        self.shared = {"intercept": flat("intercept"), "noise_sd": np.ones(count)}
        self.shared["coef"] = flat("coef") if specification.data.terms else np.zeros((count, 0))
        for name in ("base_sd", "noise_sd", "concentration"):
            if (prior := getattr(priors, name)) is not None:
                fixed = name not in posterior
                self.shared[name] = np.full(count, prior.density.typical) if fixed else flat(name)
        self.effects = flat("provider_effect")
        fitted = pd.Index(posterior["provider"].to_numpy())
        #: Each provider's column of `effects`, or −1 if it was left out.
        self.columns = fitted.get_indexer(pd.Index(specification.data.providers))

    @cached_property
    def clusters(self) -> tuple[Floats, Floats]:
        """Draws × clusters: the distinct effects, and how many providers have each (maybe 0)."""
        ascending = np.sort(self.effects, axis=1)
        labels = np.cumsum(np.diff(ascending, axis=1, prepend=ascending[:, :1]) > 0, axis=1)
        atoms, sizes = np.zeros((2, len(labels), labels.max() + 1))
        draw = np.arange(len(labels))[:, np.newaxis]
        atoms[draw, labels] = ascending
        places = (draw * sizes.shape[1] + labels).ravel()
        return atoms, np.bincount(places, minlength=sizes.size).reshape(sizes.shape) * 1.0


def pointwise(specification: "ProviderSpecification", posterior: xr.Dataset) -> xr.DataArray:
    """Each row's log-likelihood given its provider's effect, as the model declares it."""
    data, draws = specification.data, _Draws(specification, posterior)

    def density(rows: Ints) -> Floats:
        return _given_effects(data, draws, rows, data.outcome[rows], data.size[rows])

    return by_row(posterior, len(data.outcome), density)


def replicates(
    specification: "ProviderSpecification", posterior: xr.Dataset
) -> Iterator[Replicates]:
    """The moments of each row's outcome given its provider's effect, for the predictive loss."""
    data, draws = specification.data, _Draws(specification, posterior)
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    for rows in blocks(len(data.outcome), len(draws.effects)):
        each = inverse_link(data.family, _linear_predictor(data, draws, rows)).reshape(shape)
        if data.family == "gaussian":
            yield Replicates(data.outcome[rows], each, draws.shared["noise_sd"].reshape(shape) ** 2)
        else:
            mean = data.size[rows] * each
            variance = mean if data.family == "poisson" else mean * (1 - each)
            yield Replicates(data.outcome[rows], mean, variance)


def _linear_predictor(data: ProviderData, draws: _Draws, rows: Ints | slice) -> Floats:
    eta = draws.shared["coef"] @ data.covariates[rows].T
    eta += draws.effects.take(draws.columns[data.provider_index[rows]], axis=1)
    eta += data.offset[rows]
    return eta


def _given_effects(
    data: ProviderData, draws: _Draws, rows: Ints, y: Floats, size: Floats
) -> Floats:
    """Draws × rows: the log-density of these outcomes and sizes at those rows' covariates."""
    eta = _linear_predictor(data, draws, rows)
    if data.family == "gaussian":
        sd = draws.shared["noise_sd"][:, np.newaxis]
        return -0.5 * ((y - eta) / sd) ** 2 - np.log(math.sqrt(2 * math.pi) * sd)
    if data.family == "poisson":
        return y * eta - size * np.exp(eta) + (special.xlogy(y, size) - special.gammaln(y + 1))
    ways = -np.log1p(size) - special.betaln(y + 1, size - y + 1)
    for some in blocks(len(eta), len(rows)):  # in the processor's cache, and in place
        own = eta[some]
        own[:] = y * own - size * (np.maximum(own, 0) + np.log(1 + np.exp(-np.abs(own)))) + ways
    return eta


class _ProviderUnits(Units):
    def __init__(self, specification: "ProviderSpecification", posterior: xr.Dataset) -> None:
        self._specification, self._data = specification, specification.data
        typical = posterior[["provider_effect", *["coef"] * bool(self._data.terms)]]
        self._typical = typical.mean(["chain", "draw"], keepdims=True)
        self._trials = None
        if self._data.family == "binomial":
            self._trials = int(hash_cells([self._data.size]).sum())

    @property
    def rows(self) -> int:
        return len(self._data.outcome)

    def _as_new(self, draws: _Draws, rows: Ints, outcome: Floats, size: Floats) -> Floats:
        """The log-density of some rows of one provider, as if the fit had not seen it."""
        provider = self._data.provider_index[rows[0]]
        typical = self._typical.isel(provider=[provider])
        likelihood = _NewProvider(_taking(self._data, rows, outcome, size), typical)
        fresh = likelihood(draws.shared)
        if (alpha := draws.shared.get("concentration")) is None:
            return fresh
        atoms, sizes = draws.clusters
        if (column := draws.columns[provider]) >= 0:
            sizes = sizes - ((atoms == draws.effects[:, [column]]) & (sizes > 0))
        copied = likelihood.summed_over(draws.shared, atoms, sizes)
        return np.logaddexp(np.log(alpha) + fresh, copied) - np.log(alpha + sizes.sum(axis=1))

    def _keeping(self, rows: Ints, outcome: Floats, size: Floats) -> Specification:
        return replace(self._specification, data=_taking(self._data, rows, outcome, size))


class _Providers(_ProviderUnits):
    def __init__(self, specification: "ProviderSpecification", posterior: xr.Dataset) -> None:
        super().__init__(specification, posterior)
        data = self._data
        order = np.argsort(data.provider_index, kind="stable")
        edges = np.searchsorted(data.provider_index[order], np.arange(len(data.providers)))
        self._kept = kept = np.flatnonzero(data.by_provider(data.size))
        self._rows_of = np.split(order, edges[1:])
        cells = np.add.reduceat(hash_cells([data.outcome[order]]), edges)
        labels = pd.Index(data.providers, name="provider")[kept]
        self.observed = Observed("provider", labels, np.ones(len(kept)), cells[kept], self._trials)
        self.at_once, self.cost = len(kept), 1 + _QUADRATURE_ROWS * len(kept) / self.rows

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        data, draws = self._data, _Draws(self._specification, posterior)
        own = (self._rows_of[provider] for provider in self._kept[entries])
        return np.array([self._as_new(draws, r, data.outcome[r], data.size[r]) for r in own]).T

    def without(self, entries: Ints) -> Specification:
        data = self._data
        rows = np.flatnonzero(~np.isin(data.provider_index, self._kept[entries]))
        return self._keeping(rows, data.outcome[rows], data.size[rows])


class _Patients(_ProviderUnits):
    """A row of events out of trials stands for that many patients, unless rows are left out."""

    def __init__(
        self, specification: "ProviderSpecification", posterior: xr.Dataset, whole_rows: bool
    ) -> None:
        super().__init__(specification, posterior)
        data, rows = self._data, np.flatnonzero(self._data.size)
        outcome, size, counts = data.outcome[rows], data.size[rows], np.ones(len(rows))
        labels = pd.Index(rows, name="row")
        if data.family == "binomial" and not whole_rows and (size > 1).any():
            both = np.column_stack([size - outcome, outcome])
            place, event = np.argwhere(both).T
            rows, counts, self._trials = rows[place], both[place, event], None
            outcome, size = event.astype(float), np.ones(len(rows))
            labels = pd.MultiIndex.from_arrays([rows, event], names=["row", "event"])
        self._row, self._outcome, self._size = rows, outcome, size
        # With no other patient to learn it from, a provider's effect is integrated out.
        patients = np.bincount(data.provider_index[rows], counts, len(data.providers))
        self._alone = patients[data.provider_index[rows]] == 1
        unit = "row" if whole_rows else "patient"
        self.observed = Observed(unit, labels, counts, hash_cells([outcome]), self._trials)

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        data, draws = self._data, _Draws(self._specification, posterior)
        rows, y, size = self._row[entries], self._outcome[entries], self._size[entries]
        columns = draws.columns[data.provider_index[rows]]
        logs = _given_effects(data, draws, rows, y, size)
        for place in np.flatnonzero(self._alone[entries] | (columns < 0)):
            logs[:, place] = self._as_new(draws, rows[[place]], y[[place]], size[[place]])
        return logs

    def without(self, entries: Ints) -> Specification:
        outcome, size = self._data.outcome.copy(), self._data.size.copy()
        np.subtract.at(outcome, self._row[entries], self._outcome[entries])
        np.subtract.at(size, self._row[entries], self._size[entries])
        rows = np.flatnonzero(size)
        return self._keeping(rows, outcome[rows], size[rows])


class _NewProvider(MarginalLikelihood):
    """Of the rows of one provider."""

    def summed_over(self, values: dict[str, Floats], atoms: Floats, sizes: Floats) -> Floats:
        """The log of Σ size × the likelihood at that atom, for each draw."""
        noise_sd, logs = values["noise_sd"], np.empty(len(atoms))
        draws = np.column_stack([noise_sd, values["coef"]]).copy()
        _sum_each(self._rows, self._providers, self._table, draws, atoms, sizes, logs)
        return logs + self._constant - len(self._table.outcome) * np.log(noise_sd)


@kernel()
def _sum_each(
    rows: state.Rows,
    providers: state.Records,
    table: Table,
    draws: Floats,
    atoms: Floats,
    sizes: Floats,
    logs: Floats,
) -> None:
    """A row of `draws` is noise_sd and the coefficients."""
    for draw in range(len(draws)):
        precision, coef = draws[draw, 0] ** -2.0, draws[draw, 1:]
        rest = summarise_rows(rows, providers, table.outcome, table.offset, table.design, coef)
        highest, total = -math.inf, 0.0
        for cluster in range(atoms.shape[1]):
            effect, size = atoms[draw, cluster], sizes[draw, cluster]
            if size > 0.0:
                log = log_likelihood(rows, providers[0], precision, effect, math.exp(effect))
                if log > highest:
                    highest, total = log, size + total * math.exp(highest - log)
                else:
                    total += size * math.exp(log - highest)
        logs[draw] = precision * rest + highest + math.log(total)
