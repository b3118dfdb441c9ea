"""What to read from a file, and how the file is written."""

from dataclasses import dataclass

MISSING_WORDS = ("", "NA", "N/A", "#N/A", "NaN", "NULL", ".")


@dataclass(frozen=True)
class Condition:
    """Keep the rows whose `column` equals `value`, or with ``equal=False`` the other rows."""

    column: str
    value: str
    equal: bool = True


@dataclass(frozen=True)
class Request:
    """The fields from `where` on are the command's options of the same name.

    Attributes
    ----------
    identifier
        The column that stays text whatever it holds.
    columns
        The other columns to read.
    categories
        Those of `columns` that the formula declares categorical, so may mix numbers and words.
    every_column
        Read the rest of the named columns too.
    subtracted
        Columns that must exist but stay as they are stored, since the formula takes them out.
    """

    identifier: str
    columns: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    every_column: bool = False
    subtracted: tuple[str, ...] = ()
    where: tuple[Condition, ...] = ()
    skip_lines: tuple[range, ...] = ()
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing_values: tuple[str, ...] = ()
    merge_spellings: bool = False

    @property
    def names(self) -> list[str]:
        """Every column that the file must have."""
        filters = (condition.column for condition in self.where)
        return list(dict.fromkeys((self.identifier, *self.columns, *self.subtracted, *filters)))

    def skips(self, line: int) -> bool:
        return any(line in lines for lines in self.skip_lines)
