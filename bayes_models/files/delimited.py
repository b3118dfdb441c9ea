"""Read CSV and other delimited text."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayes_models.files.headers import SEARCHED_LINES, Header, find_header
from bayes_models.files.request import Request
from bayes_models.files.rows import collect

SEPARATORS = ",;\t|"


def read_delimited(path: Path, request: Request, notes: list[str]) -> tuple[pd.DataFrame, str]:
    """The wanted cells as text, and the separator: the one under which the header is found."""
    try:
        with path.open(encoding=request.encoding) as lines:
            return _read(lines, request, notes)
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {request.encoding} text. Name its encoding with --encoding: cp1252 "
            "for a CSV from Excel on Western Windows, utf-16 for Excel's 'Unicode Text'. Or save "
            "it as 'CSV UTF-8'."
        ) from error


def _read(lines: Iterator[str], request: Request, notes: list[str]) -> tuple[pd.DataFrame, str]:
    top = [line.removeprefix("\ufeff") for line in islice(lines, SEARCHED_LINES)]
    headers = {
        separator: find_header(_records(iter(top), separator, 1, strict=False), request)
        for separator in request.separator or SEPARATORS
    }
    separator = min(headers, key=lambda separator: headers[separator].distance)
    header = headers[separator]
    _check_readable(header, request)
    # The header may span lines, so it is parsed again; titles above it need not be valid CSV.
    records = _records(chain(top[header.line - 1 :], lines), separator, header.line, strict=True)
    next(records, None)
    return collect(records, header, request, notes, _text_array), separator


def _text_array(cells: list[str]) -> pd.api.extensions.ExtensionArray:
    return pd.array(pa.array(cells, pa.large_string()), dtype="str")  # five times pandas' own pace


def _records(
    lines: Iterator[str], separator: str, first_line: int, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for record in reader:
            yield line, record
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"Line {line} is not valid CSV ({error}). Look there for a quotation mark that is not "
            "closed, or text after a closing one."
        ) from error


def _check_readable(header: Header, request: Request) -> None:
    """Name the option to use where the columns are absent because nothing could be read."""
    if not header.absent:
        return
    if any("\0" in cell for cell in header.cells):
        raise ValueError(
            f"The file is not {request.encoding} text. If it is text, name its encoding with "
            "--encoding, such as utf-16-le."
        )
    if len(header.cells) == 1 and header.cells[0]:
        raise ValueError(
            f"Line {header.line} reads as a single column, {header.cells[0][:60]!r}. "
            "Name the character between the columns with --separator."
        )
