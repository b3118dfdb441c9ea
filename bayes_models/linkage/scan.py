"""One pass over the pairs, which keeps tables of their levels and each record's best partners."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_models.linkage.blocking import Blocking
from bayes_models.linkage.fields import MISSING, Field, Levels, Scale
from inference.arrays import Floats, Ints
from inference.compiled import kernel
from inference.decisions.draws import evenly_spaced

#: How many partners each record keeps.
PARTNERS = 10
_SAMPLE, _COPIES = 200, 4
_TIE_BREAK, _GOLDEN = np.float32(1e-3), (5**0.5 - 1) / 2


class Scan(NamedTuple):
    """Field 0 is the blocking, whose level is called a pair's stratum."""

    scales: tuple[Scale, ...]
    shape: tuple[int, int]
    #: Field × field × stratum × level × level: counts of all pairs, in both orders of the fields.
    tables: Floats
    #: The pairs that were kept, by row.
    rows: Ints
    columns: Ints
    #: Kept pair × field.
    levels: Levels


def scan(fields: Sequence[Field], blocking: Blocking) -> Scan:
    scales = (blocking.scale(), *(each.scale for each in fields))
    count, strata = len(fields), len(scales[0].prior)
    width = max(len(each.prior) for each in scales)
    n_rows, n_columns = blocking.shape
    scores = _scores(fields, blocking.shape, width)
    counts = np.zeros((count, count, strata, width, width, _COPIES), np.int64)
    cells = np.empty(2048, np.uint32)
    best = np.full((n_rows, PARTNERS), -np.inf, np.float32)
    partners = np.full((n_rows, PARTNERS), -1)
    kept = np.zeros((n_rows, PARTNERS, count + 1), np.uint8)
    for batch, stratum in blocking.batches():
        levels = np.stack([stratum, *(each.compare(*batch) for each in fields)])
        levels = levels.reshape(count + 1, -1)
        _tally(levels, cells, counts)
        totals = np.empty(len(batch.columns) if batch.crossed else 1, np.float32)
        _keep_best(levels, *batch, scores, totals, best, partners, kept)

    rows, places = np.nonzero(partners >= 0)
    order = np.lexsort((partners[rows, places], rows))
    rows, places = rows[order], places[order]
    tables = _all_tables(counts.sum(axis=-1), n_rows * n_columns)
    return Scan(scales, blocking.shape, tables, rows, partners[rows, places], kept[rows, places])


def _scores(fields: Sequence[Field], shape: tuple[int, int], width: int) -> np.ndarray:
    """Rough log-likelihood ratios by field and level, from the prior and a sample of pairs."""
    rows, columns = (evenly_spaced(size, _SAMPLE) for size in shape)
    scores = np.zeros((len(fields), width), np.float32)
    for out, each in zip(scores, fields, strict=True):
        prior = each.scale.prior
        seen = np.bincount(each.compare(rows, columns, True).ravel(), minlength=len(prior))
        match, chance = prior[1:] / prior.sum(), (seen[1:] + 0.5) / (seen[1:] + 0.5).sum()
        out[1 : len(prior)] = np.log(match / chance)
    return scores


def _all_tables(counts: Ints, pairs: int) -> Floats:
    """Mirror the tallies, add each field against itself, and put the blocking first."""
    count, _, strata, width, _ = counts.shape
    counts[:, :, MISSING] = 0  # pairs that an earlier pass had counted
    tables = np.zeros((count + 1, count + 1, strata, width, width))
    tables[1:, 1:] = counts + counts.transpose(1, 0, 2, 4, 3)
    levels = np.arange(width)
    for f in range(1, count + 1):
        alone = tables[f, 2 if f == 1 else 1].sum(axis=2) if count > 1 else counts[0, 0].sum(axis=2)
        tables[f, f][:, levels, levels] = alone
    sizes = tables[1, 1].sum(axis=(1, 2))
    sizes[-1] = pairs - sizes.sum()
    tables[0, 0, levels[:strata], levels[:strata], levels[:strata]] = sizes
    return tables


@kernel()
def _tally(levels: Levels, cells: np.ndarray, counts: Ints) -> None:
    """Count the pairs by stratum and by their levels on each two fields, or on the only one.

    Neighbouring pairs go to different copies of a cell, so that no addition waits for the last.
    """
    fields, width = len(counts), np.uint32(counts.shape[3])
    for start in range(0, levels.shape[1], len(cells)):
        strata = levels[0, start : start + len(cells)]
        for f in range(fields):
            for g in range(f + 1 if fields > 1 else 0, fields):
                table, first, second = counts[f, g], levels[f + 1, start:], levels[g + 1, start:]
                for pair in range(len(strata)):
                    cell = (strata[pair] * width + first[pair]) * width + second[pair]
                    cells[pair] = cell * _COPIES + (pair & (_COPIES - 1))
                for pair in range(len(strata)):
                    table.flat[cells[pair]] += 1


@kernel(inner=True)
def _total_scores(levels: Levels, start: int, scores: np.ndarray, totals: np.ndarray) -> None:
    for pair in range(len(totals)):
        totals[pair] = 0
    for f in range(len(scores)):
        own, score = levels[f + 1, start:], scores[f]
        for pair in range(len(totals)):
            totals[pair] += score[own[pair]]


@kernel()
def _keep_best(
    levels: Levels,
    rows: Ints,
    columns: Ints,
    crossed: bool,
    scores: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
    partners: Ints,
    kept: Levels,
) -> None:
    """Update each row's partners. The one in place 0 has the least score, and is next to go."""
    length = len(totals)
    for i in range(len(rows)):
        row = rows[i]
        least = best[row, 0]
        _total_scores(levels, i * length, scores, totals)
        for j in range(length):
            pair, score = np.uint64(i * length + j), totals[j]
            if score + _TIE_BREAK > least and levels[0, pair] != MISSING:
                # Equal rows would all keep the same few of many equal columns, and fight over them.
                column = columns[j if crossed else i]
                turns = (row + 1) * (column + 1) * _GOLDEN
                score += _TIE_BREAK * np.float32(turns - np.floor(turns))
                if score <= least:
                    continue
                place = 0
                while place + 1 < PARTNERS and best[row, place + 1] < score:
                    best[row, place] = best[row, place + 1]
                    partners[row, place] = partners[row, place + 1]
                    for f in range(len(levels)):
                        kept[row, place, f] = kept[row, place + 1, f]
                    place += 1
                best[row, place] = score
                partners[row, place] = column
                for f in range(len(levels)):
                    kept[row, place, f] = levels[f, pair]
                least = best[row, 0]
