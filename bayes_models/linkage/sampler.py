"""Gibbs sampling of the matching, the match probabilities and the overlap."""

from typing import NamedTuple

import numpy as np

from bayes_models.linkage.moves import NONE, Matching, Side, sweep
from bayes_models.linkage.shortlist import OVERLAP_PRIOR, Shortlist
from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel
from inference.sampling.contract import Draws, FastSampler

#: Sweeps that the matching takes to settle at the start, and at least after a change of parameters.
_WARM_UP, _LEAST_SWEEPS = 20, 4
#: Visits to a pair that may be spent on further sweeps, where the files are small.
_SPARE_VISITS = 1_000_000


class Chain(NamedTuple):
    matching: Matching
    pattern: Ints
    #: Pattern × field: the level's place in `match`, whose last element is 1, for missing.
    places: Ints
    nonmatch: Floats
    #: The levels of field f have the places from ``bounds[f]`` up to ``bounds[f + 1]``.
    bounds: Ints
    prior: Floats
    match: Floats
    by_pattern: Floats


class LinkageSampler(FastSampler[Chain]):
    default_tune = 50
    first_draws = 250
    max_iterations = 16_000

    def __init__(self, shortlist: Shortlist) -> None:
        self._shortlist = shortlist
        exists = shortlist.prior > 0
        places = np.where(exists, exists.cumsum().reshape(exists.shape) - 1, exists.sum())
        self._places = places[np.arange(len(exists)), shortlist.levels]
        self._bounds = np.append(0, exists.sum(axis=1).cumsum())
        self._prior = shortlist.prior[exists]
        self._nonmatch = shortlist.nonmatch_likelihood()

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> Chain:
        state = self._at_likely_matching()
        match = [rng.dirichlet(each) for each in np.split(self._prior, self._bounds[1:-1])]
        set_parameters(state, np.concatenate(match), rng.beta(*OVERLAP_PRIOR))
        return state

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        _iterate(state, rng, iterations, np.empty((1, 2 + 2 * len(self._prior))))

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        record = np.empty((draws, 2 + 2 * len(self._prior)))
        _iterate(state, rng, thin, record)
        match, weight = np.split(record[:, 2:], 2, axis=1)
        return {
            "overlap": record[:, 0],
            "n_links": record[:, 1].astype(np.int64),
            "match_probability": match,
            "match_weight": weight,
        }

    def matchings(
        self, match: Floats, overlap: Floats, rng: np.random.Generator
    ) -> tuple[Bools, Floats]:
        """A matching for each draw of the parameters, as draw × pair, and each pair's probability.

        The probabilities average conditional ones, which vary far less than the matchings do.
        """
        state, pairs = self._at_likely_matching(), len(self._shortlist.rows)
        matching, rows, columns = state.matching, state.matching.rows, state.matching.columns
        sweeps = int(np.clip(_SPARE_VISITS / (len(overlap) * pairs + 1), _LEAST_SWEEPS, 50))
        linked = np.zeros((len(overlap), pairs + 1), bool)  # the last takes the rows with no link
        totals = np.zeros((2, pairs))
        for draw, out in enumerate(linked):
            set_parameters(state, match[draw], overlap[draw])
            sweep(matching, rng, sweeps // 2 if draw else _WARM_UP)
            rows.tally[:] = columns.tally[:] = 0
            sweep(matching, rng, sweeps // 2)
            totals[0] += rows.tally
            totals[1] += columns.tally
            out[rows.held] = True
        totals /= len(overlap) * (sweeps // 2)
        if not matching.exclusive:
            return linked[:, :-1], np.minimum(totals[0], 1)
        # A side's own update shares a record's probability among its rivals without noise.
        of_row, of_column = (np.bincount(s.record, totals[0])[s.record] for s in (rows, columns))
        probability = np.where(of_column > of_row, totals[1], totals[0])
        for side in (rows, columns):
            probability /= np.maximum(np.bincount(side.record, probability), 1)[side.record]
        return linked[:, :-1], probability

    def _at_likely_matching(self) -> Chain:
        shortlist = self._shortlist
        rows = _side(shortlist.rows, shortlist.shape[0], shortlist.likely)
        columns = _side(
            shortlist.columns, shortlist.shape[1], shortlist.likely & shortlist.exclusive
        )
        lone = (_rivals(rows) == 0) & (_rivals(columns) * shortlist.exclusive == 0)
        matching = Matching(
            rows,
            columns,
            shortlist.exclusive,
            np.flatnonzero(lone),
            np.unique(rows.record[~lone]),
            np.empty(len(shortlist.rows)),
            np.array([shortlist.likely.sum()], np.int64),
            np.empty(1),
        )
        return Chain(
            matching,
            shortlist.pattern.copy(),
            np.ascontiguousarray(self._places),
            self._nonmatch,
            self._bounds,
            self._prior,
            np.ones(len(self._prior) + 1),
            np.empty(len(self._places)),
        )


def _side(record: Ints, count: int, linked: Bools) -> Side:
    sizes, held = np.bincount(record, minlength=count), np.full(count, NONE)
    held[record[linked]] = np.flatnonzero(linked)
    return Side(
        np.append(0, sizes.cumsum()),
        np.argsort(record, kind="stable"),
        record.copy(),
        np.flatnonzero(sizes > 1),
        held,
        np.zeros(len(record)),
    )


def _rivals(side: Side) -> Ints:
    """By pair: how many other pairs its record has."""
    return np.diff(side.starts)[side.record] - 1


def set_parameters(chain: Chain, match: Floats, overlap: float) -> None:
    chain.match[:-1] = match
    _weigh(chain, overlap)


@kernel()
def _weigh(chain: Chain, overlap: float) -> None:
    """Bring the price of a link and the likelihood ratios into line with the parameters."""
    chain.matching.odds_against[0] = max(1 - overlap, 1e-300) / overlap
    for pattern in range(len(chain.places)):
        ratio = 1 / chain.nonmatch[pattern]
        for f in range(chain.places.shape[1]):
            ratio *= chain.match[chain.places[pattern, f]]
        chain.by_pattern[pattern] = ratio
    for pair in range(len(chain.pattern)):
        chain.matching.ratios[pair] = chain.by_pattern[np.uint64(chain.pattern[pair])]


@kernel()
def _iterate(chain: Chain, rng: np.random.Generator, thin: int, record: Floats) -> None:
    """Fill each line of `record`: overlap, number of links, match probabilities, their weights."""
    matching, match, levels = chain.matching, chain.match, len(chain.prior)
    for draw in range(len(record)):
        for _ in range(thin):
            sweep(matching, rng, 1)
            _count_levels(chain)
            for f in range(len(chain.bounds) - 1):
                total = prior_total = 0.0
                for place in range(chain.bounds[f], chain.bounds[f + 1]):
                    match[place] = rng.standard_gamma(match[place])
                    total += match[place]
                    prior_total += chain.prior[place]
                size = rng.standard_gamma(prior_total)  # the data say nothing about it
                for place in range(chain.bounds[f], chain.bounds[f + 1]):
                    match[place] /= total
                    record[draw, 2 + place] = match[place]
                    record[draw, 2 + levels + place] = size * match[place]
            links = matching.links[0]
            linked = rng.standard_gamma(OVERLAP_PRIOR[0] + links)
            alone = rng.standard_gamma(OVERLAP_PRIOR[1] + len(matching.rows.held) - links)
            record[draw, 0], record[draw, 1] = linked / (linked + alone), links
            _weigh(chain, record[draw, 0])


@kernel(inner=True, inline=True)
def _count_levels(chain: Chain) -> None:
    """Put into `match` the prior weight of each level plus the number of links that have it."""
    for pattern in range(len(chain.places)):
        chain.by_pattern[pattern] = 0
    for pair in chain.matching.rows.held:
        if pair != NONE:
            chain.by_pattern[np.uint64(chain.pattern[np.uint64(pair)])] += 1
    for place in range(len(chain.prior)):
        chain.match[place] = chain.prior[place]
    for pattern in range(len(chain.places)):
        for f in range(chain.places.shape[1]):
            chain.match[chain.places[pattern, f]] += chain.by_pattern[pattern]
    chain.match[len(chain.prior)] = 1
