"""Find the header of a table: the first row that names the wanted columns."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayes_models.files.labels import as_text, listing, tidy
from bayes_models.files.request import Request

SEARCHED_LINES = 200


@dataclass(frozen=True)
class Header:
    """A row that may be the header, and the wanted columns that it lacks."""

    line: int
    cells: tuple[str, ...]
    absent: tuple[str, ...]

    @classmethod
    def of(cls, line: int, row: Iterable[object], request: Request) -> "Header":
        cells = tuple(tidy(as_text(cell)) for cell in row)
        return cls(line, cells, tuple(name for name in request.names if not _matches(name, cells)))

    @property
    def distance(self) -> tuple[int, int]:
        """Least for the likeliest header: fewest columns absent, then most cells filled."""
        return len(self.absent), -sum(map(bool, self.cells))

    def positions(self, request: Request) -> dict[str, int]:
        """Where each column to read is, under the name that the caller uses for it."""
        if self.absent:
            raise ValueError(self._complaint())
        positions = {name: self._position(name) for name in request.names}
        if request.every_column:
            taken = set(positions.values())
            rest = [cell for i, cell in enumerate(self.cells) if cell and i not in taken]
            positions |= {name: self._position(name) for name in rest}
        return positions

    def _position(self, name: str) -> int:
        first, *others = _matches(name, self.cells)
        if others:
            raise ValueError(
                f"Columns {first + 1} and {others[0] + 1} are both named {name!r}. Rename one."
            )
        return first

    def _complaint(self) -> str:
        names = [cell for cell in self.cells if cell]
        if not names:
            return "The file is empty."
        message = f"The file has no column {listing(self.absent)}."
        if close := difflib.get_close_matches(self.absent[0], names, n=1):
            message += f" Did you mean {close[0]!r}?"
        return f"{message} Its columns seem to be {listing(names, limit=40)}."


def find_header(rows: Iterable[tuple[int, Sequence[object]]], request: Request) -> Header:
    """The first of the numbered rows that names every wanted column, or else the nearest miss."""
    nearest = Header.of(0, (), request)
    for line, row in rows:
        if line > SEARCHED_LINES:
            break
        header = Header.of(line, row, request)
        if not header.absent:
            return header
        if header.distance < nearest.distance:
            nearest = header
    return nearest


def _matches(name: str, cells: Sequence[str]) -> list[int]:
    """Letter case counts only where it tells columns apart."""
    name = tidy(name)
    exact = [i for i, cell in enumerate(cells) if cell == name]
    return exact or [i for i, cell in enumerate(cells) if cell.casefold() == name.casefold()]
