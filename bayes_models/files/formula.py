"""Which columns a formula asks for, before there is a table to look them up in."""

import formulaic
from formulaic.errors import FormulaicError

from bayes_models.formulas import columns_read

_DOT = "every other column"


def formula_columns(formula: str) -> tuple[list[str], list[str], bool]:
    """The columns, outcome first; those inside ``C()``; and whether a dot asks for the rest."""
    if "~" not in formula:
        raise ValueError(f'--formula must read "outcome ~ predictors", not {formula!r}.')
    try:
        parsed = formulaic.Formula(formula, _context={"__formulaic_variables_available__": [_DOT]})
        factors = [each for side in (parsed.lhs, parsed.rhs) for t in side for each in t.factors]
        names = {factor.expr: columns_read([factor]) for factor in factors}
    except (FormulaicError, SyntaxError, AttributeError) as error:
        raise ValueError(
            f"Cannot read --formula {formula!r}: {str(error).splitlines()[0]} Put a name that has "
            "spaces or punctuation between backticks, and the formula between single quotes."
        ) from error
    if not any(names[factor.expr] for term in parsed.lhs for factor in term.factors):
        raise ValueError(f"--formula {formula!r} needs a column on the left of the ~.")
    columns = dict.fromkeys(name for used in names.values() for name in used)
    categories = [name for expr, used in names.items() if expr.startswith("C(") for name in used]
    return [name for name in columns if name != _DOT], categories, _DOT in columns
