"""Collect the rows under a header into columns, leaving out empty rows and footnotes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.files.headers import Header
from bayes_models.files.labels import quoted
from bayes_models.files.request import Request

type NumberedRows = Iterable[tuple[int, Sequence[Any]]]
type Store = Callable[[list[Any]], Any]

# A lone cell that no data row could start with: a mark, "Source: ...", or a sentence.
FOOTNOTE = re.compile(r"[*#`†‡©(\[]|\D[^:]*: |(\S+\s+){6}")
BLOCK_ROWS = 2_000  # small enough to stay in the processor's cache


def collect(
    rows: NumberedRows, header: Header, request: Request, notes: list[str], store: Store
) -> pd.DataFrame:
    """The wanted cells, uninterpreted, by line number. `store` makes an array of a list."""
    positions = header.positions(request)
    if request.skip_lines:
        rows = (numbered for numbered in rows if not request.skips(numbered[0]))
    blocks = [
        pd.DataFrame(dict(zip(positions, map(store, columns), strict=True)), np.array(lines))
        for lines, *columns in _blocks(rows, header, list(positions.values()), notes)
    ]
    if not blocks:
        raise ValueError(f"There are no rows under the header on line {header.line}.")
    return pd.concat(blocks).rename_axis("line")


def _blocks(
    rows: NumberedRows, header: Header, positions: list[int], notes: list[str]
) -> Iterator[list[list[Any]]]:
    """Line numbers, then each column, in blocks: a million rows never stand as Python objects."""
    width = len(header.cells)
    pick = itemgetter(0, *positions)  # with a single position it would return no tuple
    lines: list[int] = []
    cells: list[Any] = []
    step = len(positions) + 1
    for line, row in rows:
        unusual = len(row) != width or row.count("") >= width - 1
        if unusual and not _is_data(line, row, header, notes):
            continue
        lines.append(line)
        cells += pick(row)
        if len(lines) == BLOCK_ROWS:
            yield [lines, *(cells[i::step] for i in range(1, step))]
            lines, cells = [], []
    if lines:
        yield [lines, *(cells[i::step] for i in range(1, step))]


def _is_data(line: int, row: Sequence[Any], header: Header, notes: list[str]) -> bool:
    """Judge a row that is nearly empty or has the wrong number of cells."""
    filled = {i: text for i, cell in enumerate(row) if (text := str(cell).strip())}
    if not filled:
        return False
    named = [i for i, name in enumerate(header.cells) if name]
    if (
        len(filled) == 1
        and min(filled) <= named[0]
        and FOOTNOTE.match(remark := filled[min(filled)])
    ):
        notes.append(f"Left out line {line}, a remark: {quoted(remark)}.")
        return False
    if len(row) > named[-1] and max(filled) < len(header.cells):
        return True
    raise ValueError(
        f"Line {line}, starting {quoted(str(row[0]))}, has {len(row)} cells where the header on "
        f"line {header.line} has {named[-1] + 1}. A cell that holds the separator needs quotes. "
        f"If the line is not data, leave it out with --skip-lines {line}."
    )
