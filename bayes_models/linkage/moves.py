"""Moves between matchings, each of which leaves their conditional posterior unchanged.

With k links among the other rows, a new link multiplies the posterior by its pair's likelihood
ratio and divides it by `_price`.
"""

from typing import NamedTuple

import numpy as np

from inference.arrays import Floats, Ints
from inference.compiled import kernel

NONE = -1


class Side(NamedTuple):
    """The rows, or the columns. Record r has the pairs ``pairs[starts[r]:starts[r + 1]]``."""

    starts: Ints
    pairs: Ints
    #: By pair: its record on this side.
    record: Ints
    #: The records that have several pairs.
    contested: Ints
    #: By record: the pair that links it, or `NONE`. Columns that take many links stay `NONE`.
    held: Ints
    #: By pair: the sum of its conditional probabilities in the updates of this side.
    tally: Floats


class Matching(NamedTuple):
    rows: Side
    columns: Side
    exclusive: bool
    #: The pairs that have no rival, and the rows that have any other pair.
    lone: Ints
    listed: Ints
    #: By pair: its likelihood ratio, match against non-match.
    ratios: Floats
    #: One element each: the number of links, and (1 − overlap) / overlap.
    links: Ints
    odds_against: Floats


@kernel()
def sweep(matching: Matching, rng: np.random.Generator, times: int) -> None:
    """Update every link. The moves after the first let rivals trade places in one step."""
    rows, columns = matching.rows, matching.columns
    for _ in range(times):
        _redraw_lone(matching, rng)
        for row in matching.listed:
            _redraw(matching, rows, columns, row, rng.random())
        if matching.exclusive:
            for column in columns.contested:
                _redraw(matching, columns, rows, column, rng.random())
            for row in rows.contested:
                start, choices = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
                pair = rows.pairs[start + int(rng.random() * choices)]
                column = columns.record[pair]
                if columns.starts[column + 1] - columns.starts[column] > 1:
                    _exchange(matching, pair, rng.random())
                    # Weak pairs come and go easily enough without it.
                    if matching.ratios[pair] > _price(matching, 0):
                        _redraw_both(matching, pair, rng.random(), rng.random(), rng.random())


@kernel(inner=True, inline=True)
def _price(matching: Matching, links: int) -> float:
    free = len(matching.columns.held) - (links if matching.exclusive else 0)
    return matching.odds_against[0] * free


@kernel(inner=True, inline=True)
def _set(matching: Matching, pair: int, linked: bool) -> None:
    if pair != NONE:
        held = pair if linked else NONE
        matching.rows.held[matching.rows.record[pair]] = held
        if matching.exclusive:
            matching.columns.held[matching.columns.record[pair]] = held
        matching.links[0] += 1 if linked else -1


@kernel(inner=True, inline=True)
def _on_offer(ratios: Floats, own: Side, other: Side, record: int, but: int) -> float:
    """The sum of the ratios of a record's pairs with free partners, leaving out the pair `but`."""
    total = 0.0
    for place in range(own.starts[record], own.starts[record + 1]):
        pair = own.pairs[place]
        if pair != but and other.held[other.record[pair]] == NONE:
            total += ratios[pair]
    return total


@kernel(inner=True, inline=True)
def _pick(ratios: Floats, own: Side, other: Side, record: int, but: int, point: float) -> int:
    """The pair at which the sum of `_on_offer` passes `point`, or `NONE`."""
    for place in range(own.starts[record], own.starts[record + 1]):
        pair = own.pairs[place]
        if pair != but and other.held[other.record[pair]] == NONE:
            point -= ratios[pair]
            if point < 0:
                return pair
    return NONE


@kernel(inner=True, inline=True)
def _redraw(matching: Matching, own: Side, other: Side, record: int, uniform: float) -> None:
    """Gibbs: one record takes a free partner, or none."""
    _set(matching, own.held[record], False)
    ratios = matching.ratios
    total = _on_offer(ratios, own, other, record, NONE) + _price(matching, matching.links[0])
    point, chosen = uniform * total, NONE
    for place in range(own.starts[record], own.starts[record + 1]):
        pair = own.pairs[place]
        if other.held[other.record[pair]] == NONE:
            own.tally[pair] += ratios[pair] / total
            if 0 <= point < ratios[pair]:
                chosen = pair
            point -= ratios[pair]
    _set(matching, chosen, True)


@kernel(inner=True, inline=True)
def _redraw_lone(matching: Matching, rng: np.random.Generator) -> None:
    """As `_redraw` but faster, since most pairs are lone and most of those stay as they are.

    One uniform serves until the chance that no pair has changed falls to it.
    """
    rows, links = matching.rows, matching.links[0]
    if_linked, if_free = _price(matching, links - 1), _price(matching, links)
    unchanged, uniform = 1.0, rng.random()
    for signed in matching.lone:
        pair = np.uint64(signed)
        was = rows.held[np.uint64(rows.record[pair])] != NONE
        ratio = matching.ratios[pair]
        chance = ratio / (ratio + (if_linked if was else if_free))
        rows.tally[pair] += chance
        unchanged *= chance if was else 1.0 - chance
        if unchanged <= uniform:
            _set(matching, signed, not was)
            links = matching.links[0]
            if_linked, if_free = _price(matching, links - 1), _price(matching, links)
            unchanged, uniform = 1.0, rng.random()


@kernel(inner=True, inline=True)
def _redraw_both(matching: Matching, pair: int, first: float, second: float, third: float) -> None:
    """Gibbs on both records of a pair, so that one strong link can replace two, and back."""
    rows, columns, ratios = matching.rows, matching.columns, matching.ratios
    row, column = rows.record[pair], columns.record[pair]
    _set(matching, rows.held[row], False)
    _set(matching, columns.held[column], False)
    price, next_price = _price(matching, matching.links[0]), _price(matching, matching.links[0] + 1)
    for_row = _on_offer(ratios, rows, columns, row, pair)
    for_column = _on_offer(ratios, columns, rows, column, pair)
    scale = 1 / (price + for_row)  # keeps the product of two large ratios finite
    together, row_alone = ratios[pair] * scale, (price + for_column) * scale
    row_elsewhere = for_row * scale * (1 + for_column / next_price if for_column > 0 else 1)
    point = first * (together + row_elsewhere + row_alone)
    if point < together:
        _set(matching, pair, True)
        return
    if point < together + row_elsewhere:
        _set(matching, _pick(ratios, rows, columns, row, pair, second * for_row), True)
    point = third * (for_column + _price(matching, matching.links[0]))
    _set(matching, _pick(ratios, columns, rows, column, pair, point), True)


@kernel(inner=True, inline=True)
def _exchange(matching: Matching, pair: int, uniform: float) -> None:
    """The two links that stand in the way of a pair exchange their partners, by Barker's rule."""
    rows, columns, ratios = matching.rows, matching.columns, matching.ratios
    ours, theirs = rows.held[rows.record[pair]], columns.held[columns.record[pair]]
    if min(ours, theirs) == NONE or ours == pair:
        return
    rival = rows.record[theirs]
    for place in range(rows.starts[rival], rows.starts[rival + 1]):
        second = rows.pairs[place]
        if columns.record[second] == columns.record[ours]:
            odds = ratios[pair] / ratios[ours] * (ratios[second] / ratios[theirs])
            if uniform < (1 - uniform) * odds:
                _set(matching, ours, False)
                _set(matching, theirs, False)
                _set(matching, pair, True)
                _set(matching, second, True)
            return
