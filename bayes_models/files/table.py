"""Read the columns that a model needs from a file."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayes_models.files import parquet, workbook
from bayes_models.files.columns import distinct_cells, interpret
from bayes_models.files.delimited import read_delimited
from bayes_models.files.labels import listing, spelling_key
from bayes_models.files.request import Condition, Request


def read_table(path: Path, request: Request) -> tuple[pd.DataFrame, list[str]]:
    """Read a CSV, Excel or Parquet file, told apart by the ending of its name.

    Returns
    -------
    table
        The requested columns, indexed by ``line`` of the file (by ``row`` for Parquet).
    notes
        What the reader left out or assumed, to show to the user.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the command's option to use.

    Examples
    --------
    >>> table, notes = read_table(Path("cases.xlsx"), Request("hospital", ("died", "age")))
    """
    notes: list[str] = []
    separator = None
    suffix = path.suffix.lower()
    if suffix in workbook.SUFFIXES:
        cells = workbook.read_workbook(path, request, notes)
    elif request.sheet is not None:
        raise ValueError(f"--sheet is for workbooks, whose names end {listing(workbook.SUFFIXES)}.")
    elif suffix in parquet.SUFFIXES:
        cells = parquet.read_parquet(path, request)
    else:
        cells, separator = read_delimited(path, request, notes)
    if request.where:
        cells = _filter(cells, request.where)
    wanted = (request.identifier, *request.columns)
    unused = {*(condition.column for condition in request.where), *request.subtracted}
    columns = {
        name: interpret(name, cells[name], request, separator, notes)
        for name in cells.columns
        if name in wanted or name not in unused
    }
    columns |= {name: cells[name] for name in request.subtracted if name not in columns}
    return pd.DataFrame(columns, copy=False), notes


def _filter(cells: pd.DataFrame, conditions: tuple[Condition, ...]) -> pd.DataFrame:
    """Rows that meet every condition; several values asked of one column are alternatives."""
    keep = np.ones(len(cells), dtype=bool)
    for column in dict.fromkeys(condition.column for condition in conditions):
        codes, distinct = distinct_cells(cells[column])
        keys = distinct["text"].map(spelling_key)
        own = [condition for condition in conditions if condition.column == column]
        for condition in own:
            # A mistyped exclusion would otherwise leave a row of totals in.
            if not (keys == spelling_key(condition.value)).any():
                raise ValueError(
                    f"--where: column {column!r} never has the value {condition.value!r}. "
                    f"It has {listing(sorted(set(distinct['text'])), limit=30)}."
                )
        asked = [spelling_key(condition.value) for condition in own if condition.equal]
        barred = [spelling_key(condition.value) for condition in own if not condition.equal]
        keep &= (keys.isin(asked or keys) & ~keys.isin(barred)).to_numpy()[codes]
    if not keep.any():
        raise ValueError("No row meets all the --where conditions at once.")
    return cells[keep]
