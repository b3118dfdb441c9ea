"""Read one sheet of an Excel or OpenDocument workbook."""

import re
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from bayes_models.files.headers import SEARCHED_LINES, find_header
from bayes_models.files.labels import listing
from bayes_models.files.request import Request
from bayes_models.files.rows import collect

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, request: Request, notes: list[str]) -> pd.DataFrame:
    """The wanted cells, from the sheet that is named or the only one with the wanted columns."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in _sheet_names(book, request)
            }
    except CalamineError as error:
        raise ValueError(
            f"The file could not be opened as a workbook ({error}). Save it again without a "
            "password; if it is really text, give it the ending .csv."
        ) from error
    headers = {
        name: find_header(
            enumerate(sheet.to_python(skip_empty_area=False, nrows=SEARCHED_LINES), 1), request
        )
        for name, sheet in sheets.items()
    }
    fitting = [name for name, header in headers.items() if not header.absent]
    if len(fitting) > 1:
        raise ValueError(f"Sheets {listing(fitting)} all have the columns. Pick one with --sheet.")
    name = min(headers, key=lambda name: headers[name].distance)
    header = headers[name]
    rows = sheets[name].to_python(skip_empty_area=False)[header.line :]
    store = partial(pd.Index, dtype=object)
    cells = collect(enumerate(rows, header.line + 1), header, request, notes, store)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        position = header.positions(request)[request.identifier]
        cells[request.identifier] = _as_displayed(cells[request.identifier], path, name, position)
    return cells


def _sheet_names(book: CalamineWorkbook, request: Request) -> list[str]:
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if request.sheet is None:
        return names
    wanted = request.sheet.strip().casefold()
    if found := [name for name in names if name.strip().casefold() == wanted]:
        return found
    raise ValueError(f"--sheet {request.sheet!r} is not among the sheets: {listing(names)}.")


def _as_displayed(identifiers: pd.Series, path: Path, sheet: str, position: int) -> pd.Series:
    """Restore the zeros of identifiers that are stored as 30001 and formatted as 030001."""
    stored = identifiers.map(lambda cell: isinstance(cell, float) and cell.is_integer())
    if not stored.any():
        return identifiers
    # Only openpyxl reads formats. It is far slower, so the first cell speaks for the column.
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        number_format = book[sheet].cell(int(stored.idxmax()), position + 1).number_format
    if not re.fullmatch("00+", number_format or ""):
        return identifiers
    width = len(number_format)
    return identifiers.mask(stored, identifiers[stored].map(lambda cell: f"{cell:0{width}.0f}"))
