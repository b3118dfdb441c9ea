"""The exact posterior over linear models, in memory that does not grow with their number."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayes_models.selection.averaging import CoefficientDraws
from bayes_models.selection.linear.basis import Basis
from bayes_models.selection.linear.branches import Cut, cut_space
from bayes_models.selection.linear.conditionals import draw_parameters
from bayes_models.selection.linear.criteria import Criterion
from bayes_models.selection.linear.lanes import MOST_COLUMNS, new_lanes
from bayes_models.selection.linear.least_squares import COLLINEAR
from bayes_models.selection.linear.scores import Scores, new_scores
from bayes_models.selection.linear.tally import new_tally
from bayes_models.selection.linear.walk import Branch, Stack, walk
from bayes_models.selection.model_prior import ModelPrior
from bayes_models.selection.specification import Enumeration
from inference.arrays import Bools, Floats, Ints

#: Intervals come from this many independent draws; from fewer if there are very many columns.
INTERVAL_DRAWS = 10_000
_MOST_DRAWN_CELLS = 20_000_000


class _Sums(NamedTuple):
    """One branch's total weight, its averages, its best models and those drawn from it."""

    log_total: float
    inclusion: Floats
    coef: Floats
    counts: Ints
    best: Floats
    best_models: Bools
    picked: Bools


@dataclass(frozen=True, eq=False)
class Enumerator:
    basis: Basis
    prior: ModelPrior
    criterion: Criterion
    cores: int | None

    def run(self, top: int) -> Enumeration:
        cuts = cut_space(self.prior, self.basis.most_columns)
        terms = len(self.prior.data.terms)
        log_totals, log_total = np.full(len(cuts), -np.inf), -np.inf
        inclusion, coef = np.zeros(terms), np.zeros(len(self.basis.gram) - 1)
        counts, best, models = (
            np.zeros(terms + 2, np.int64),
            np.empty(0),
            np.empty((0, terms), bool),
        )
        jobs = [partial(self._sum, cut, top, np.empty(0), -np.inf) for cut in cuts]
        for index, sums in enumerate(self._each(jobs)):
            if sums is None:
                continue
            log_totals[index], log_total = sums.log_total, np.logaddexp(log_total, sums.log_total)
            share = np.exp(sums.log_total - log_total)
            inclusion += share * (sums.inclusion - inclusion)
            coef += share * (sums.coef - coef)
            counts += sums.counts
            best = np.concatenate([best, sums.best])
            keep = np.argsort(-best, kind="stable")[:top]
            best, models = best[keep], np.concatenate([models, sums.best_models])[keep]
        prior_mass = np.log(counts[counts > 0]) + self.prior.rules.log_weight[counts > 0]
        return Enumeration(
            inclusion=np.clip(inclusion, 0.0, 1.0),
            models=models,
            n_models=int(counts.sum()),
            log_total=float(log_total),
            log_evidence=float(log_total - np.logaddexp.reduce(prior_mass)),
            draws=partial(self._draws, cuts, log_totals, coef),
        )

    def _draws(self, cuts: list[Cut], log_totals: Floats, coef: Floats) -> CoefficientDraws:
        """Walk again to pick models at stratified quantiles of the posterior, then draw in each."""
        rng = np.random.default_rng(0)  # an exact summary should not change from call to call
        count = min(INTERVAL_DRAWS, _MOST_DRAWN_CELLS // len(coef))
        quantiles = (np.arange(count) + rng.random(count)) / count
        shares = np.exp(log_totals - np.logaddexp.reduce(log_totals))
        ends = np.cumsum(shares)
        owners = np.searchsorted(ends, quantiles * ends[-1])
        within = (quantiles * ends[-1] - (ends - shares)[owners]) / shares[owners]
        within = np.clip(within, 0.0, 1 - 1e-7)  # rounding must not put a target past the end
        jobs = [
            partial(self._sum, cuts[index], 1, within[owners == index], log_totals.item(index))
            for index in np.unique(owners)
        ]
        models = np.concatenate([sums.picked for sums in self._each(jobs)])
        data = self.prior.data
        drawn = draw_parameters(self.basis, self.prior, self.criterion, models, rng)
        mean = self.basis.to_user @ (coef * np.sqrt(len(data.outcome) - 1))
        return CoefficientDraws(
            drawn["intercept"], drawn["coef"], drawn["noise_sd"], data.outcome_centre, mean
        )

    def _each(self, jobs: Sequence[Callable[[Scores], Any]]) -> Iterator[Any]:
        """Run jobs in threads, and yield their results in order. Each thread has its own cache."""
        local = threading.local()

        def run(job: Callable[[Scores], Any]) -> Any:
            if not hasattr(local, "scores"):
                local.scores = new_scores(self.criterion, self.basis.most_columns)
            return job(local.scores)

        threads = ThreadPoolExecutor(self.cores or os.cpu_count())
        try:
            yield from threads.map(run, jobs)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _walking_order(self, cut: Cut) -> tuple[Ints, int, int]:
        """A branch's `terms`, `stop` and `tail`. Terms that suit lanes move to the end."""
        data, links = self.prior.data, self.prior.rules.link_starts
        terms = np.flatnonzero(~data.forced & (np.arange(len(data.terms)) >= cut.first))
        stop = int(np.searchsorted(terms, cut.stop))
        suited = ((np.diff(data.starts) == 1) & (links[1::3] == links[2::3]))[terms]
        if stop < len(terms):
            suited[:stop] = False
        last = np.flatnonzero(suited)[-MOST_COLUMNS:]
        return np.append(np.delete(terms, last), terms[last]), stop, len(terms) - len(last)

    def _sum(
        self, cut: Cut, top: int, targets: Floats, reference: float, scores: Scores
    ) -> _Sums | None:
        """Sum over one branch; None if it has no model of positive probability."""
        data, gram = self.prior.data, self.basis.gram
        root = data.forced.copy()
        root[list(cut.chosen)] = True
        terms, stop, tail = self._walking_order(cut)
        widths, size = np.diff(data.starts)[terms], int(root.sum())
        starts = np.append(0, np.cumsum(widths))
        given = np.flatnonzero(root[data.term_of_column])
        rest = np.arange(starts[-1]) + np.repeat(data.starts[terms] - starts[:-1], widths)
        rest = np.append(rest, len(gram) - 1)
        if len(given) > self.basis.most_columns or np.isinf(self.prior.log_weight(root[None])[0]):
            return None
        factor, failed = linalg.lapack.dpotrf(gram[np.ix_(given, given)], lower=True)
        if failed or (np.diag(factor) ** 2 <= COLLINEAR).any():
            return None
        projected = linalg.solve_triangular(factor, gram[np.ix_(given, rest)], lower=True)

        room = min(self.prior.max_size - size, self.basis.most_columns - len(given), len(terms))
        branch = Branch(
            terms=terms,
            starts=starts,
            stop=stop,
            tail=tail,
            room=room,
            included=root.copy(),
            root_size=size,
            root_columns=len(given),
            with_root=cut.with_root,
            widest=int(widths.max(initial=1)),
        )
        stack = Stack(
            products=np.empty((room + 1, len(rest), len(rest))),
            path=np.zeros(room + 1, np.int64),
            columns=np.zeros(room + 1, np.int64),
            sums=np.zeros((room + 1, len(rest) + 1)),
        )
        np.subtract(gram[np.ix_(rest, rest)], projected.T @ projected, out=stack.products[0])
        tally = new_tally(len(terms), room, top, targets)
        unit = walk(branch, self.prior.rules, scores, stack, new_lanes(), tally, reference)
        weight, shrunk = stack.sums[0, -2:]
        if weight == 0:
            return None

        inclusion, coef = root.astype(float), np.zeros(len(gram) - 1)
        inclusion[terms], coef[rest[:-1]] = tally.inclusion / weight, stack.sums[0, :-2] / weight
        unexplained = projected @ np.append(-coef[rest[:-1]], shrunk / weight)
        coef[given] = linalg.solve_triangular(factor, unexplained, lower=True, trans="T")
        found = np.isfinite(tally.best)
        return _Sums(
            log_total=unit + np.log(weight),
            inclusion=inclusion,
            coef=coef,
            counts=np.pad(tally.counts, (size, len(root) + 1 - size - room)),
            best=tally.best[found],
            best_models=_indicators(root, terms, tally.best_models[tally.best_rows[found]]),
            picked=_indicators(root, terms, tally.picked),
        )


def _indicators(root: Bools, terms: Ints, paths: Ints) -> Bools:
    models = np.tile(root, (len(paths), 1))
    rows, levels = np.nonzero(paths >= 0)
    models[rows, terms[paths[rows, levels]]] = True
    return models
