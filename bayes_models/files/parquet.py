"""Read a Parquet file."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from bayes_models.files.headers import Header
from bayes_models.files.request import Request

SUFFIXES = (".parquet", ".pq")


def read_parquet(path: Path, request: Request) -> pd.DataFrame:
    """The wanted columns. The format has no lines, so rows are numbered from 1."""
    try:
        with parquet.ParquetFile(path) as file:
            stored = file.schema_arrow.names
            positions = Header.of(0, stored, request).positions(request)
            table = file.read([stored[position] for position in set(positions.values())])
    except pa.ArrowException as error:
        raise ValueError(f"The file could not be opened as Parquet ({error}).") from error
    columns = {name: table[stored[position]] for name, position in positions.items()}
    for name, column in columns.items():
        if pa.types.is_nested(column.type):
            raise ValueError(f"Column {name!r} holds {column.type}, not one value for each row.")
    if not table.num_rows:
        raise ValueError("The file has no rows.")
    # Whole numbers with gaps would become floats, which garble long identifiers.
    cells = pa.table(columns).to_pandas(integer_object_nulls=True)
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    for rows in request.skip_lines:
        cells = cells[(cells.index < rows.start) | (cells.index >= rows.stop)]
    return cells
