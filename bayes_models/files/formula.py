"""Which columns a formula asks for, before there is a table to look them up in."""

import ast
import re

import formulaic
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS

_DOT = "every other column"


def formula_columns(formula: str) -> tuple[list[str], list[str], bool]:
    """The columns, outcome first; those inside ``C()``; and whether a dot asks for the rest."""
    if "~" not in formula:
        raise ValueError(f'--formula must read "outcome ~ predictors", not {formula!r}.')
    try:
        parsed = formulaic.Formula(formula, _context={"__formulaic_variables_available__": [_DOT]})
        factors = [each for side in (parsed.lhs, parsed.rhs) for t in side for each in t.factors]
        names = {factor.expr: _names(factor) for factor in factors}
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


def _names(factor: formulaic.parser.types.Factor) -> list[str]:
    """formulaic's own list leaves out the arguments of splines and of center()."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "(0)", factor.expr).strip())))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    used = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return re.findall("`([^`]*)`", factor.expr) + [name for name in used if name not in TRANSFORMS]
