"""Which columns a formula asks for, before there is a table to look them up in."""

from typing import NamedTuple

from bayes_models.formulas import columns_read, read_formula

_DOT = "every other column"


class FormulaColumns(NamedTuple):
    """Those read, outcome first; those in ``C()``; whether a dot adds the rest; those taken out."""

    names: tuple[str, ...]
    categories: tuple[str, ...]
    every_column: bool
    subtracted: tuple[str, ...]


def formula_columns(formula: str) -> FormulaColumns:
    try:
        parsed = read_formula(formula, [_DOT])
        # Subtracting a:b leaves a and b among the dot's columns.
        parsed = read_formula(formula, [_DOT, *parsed.subtracted])
    except ValueError as error:
        # Between double quotes, the shell runs what stands between backticks.
        message = str(error).replace("backticks.", "backticks, and the formula in single quotes.")
        raise ValueError(f"--formula: {message}") from None
    columns = dict.fromkeys((*parsed.outcome_columns, *parsed.predictor_columns))
    factors = [each for term in parsed.predictors for each in term.factors]
    categories = columns_read([each for each in factors if each.expr.startswith("C(")])
    names = tuple(name for name in columns if name != _DOT)
    return FormulaColumns(names, categories, _DOT in columns, parsed.subtracted)
