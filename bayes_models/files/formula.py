"""Which columns a formula asks for, before there is a table to look them up in."""

from bayes_models.formulas import columns_read, read_formula

_DOT = "every other column"


def formula_columns(formula: str) -> tuple[list[str], list[str], bool]:
    """The columns, outcome first; those inside ``C()``; and whether a dot asks for the rest."""
    try:
        parsed = read_formula(formula, [_DOT])
    except ValueError as error:
        # Between double quotes, the shell runs what stands between backticks.
        message = str(error).replace("backticks.", "backticks, and the formula in single quotes.")
        raise ValueError(f"--formula: {message}") from None
    columns = dict.fromkeys((*parsed.outcome_columns, *parsed.predictor_columns))
    factors = [each for term in parsed.predictors for each in term.factors]
    categories = columns_read([each for each in factors if each.expr.startswith("C(")])
    return [name for name in columns if name != _DOT], list(categories), _DOT in columns
