"""From a formula and a table to a design matrix, and from new rows to the same columns."""

import ast
import builtins
import itertools
import math
import re
import warnings
from collections.abc import Collection, Container, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token
from formulaic.transforms import TRANSFORMS

from bayes_models import tables
from inference.arrays import Floats

#: The most cells that a design matrix may have: 1.6 GB.
MAX_CELLS = 200_000_000
MAX_COLUMNS = 10_000
_MOST_NUMBERED_LEVELS = 10
#: Stands for a column named "1" among the predictors. Formulaic would merge it with the intercept.
_ONE = "`1`"
#: Quoted text, or else a name such as Sepal.Length, which inside a call Python would cut in two.
_DOTTED = re.compile(
    r"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])(?!np\.|contr\.)([^\W\d]\w*\.[\w.]*+)(?!\s*\()"""
)
#: What R's formulas have and these lack.
_HABITS = {
    r"\bfactor\(": "Write C(x) in place of factor(x).",
    r"\bcbind\(": "Put the events on the left. A provider model takes the cases as `trials=`.",
    r"\boffset\(": "Leave out offset(). A provider model takes a column as `offset=`.",
    r"\(\s*1\s*\|": "Leave out (1 | group). A provider model takes the group as `provider=`.",
}


class _Parser(DefaultFormulaParser):
    def get_tokens_from_formula(self, formula: str, *, context: Any) -> list[Any]:
        tokens = list(super().get_tokens_from_formula(formula, context=context))
        left = list(
            itertools.takewhile(
                lambda t: t.kind is not Token.Kind.OPERATOR or t.token[0] != "~", tokens
            )
        )
        for token in tokens[len(left) :]:
            if token.kind is Token.Kind.NAME and token.token == "1":
                token.token = _ONE
        available = context["__formulaic_variables_available__"]
        offered = len(available)
        dotted = any(t.kind is Token.Kind.OPERATOR and "." in t.token for t in tokens)
        if dotted and offered - len(tokens) > MAX_COLUMNS:  # expanding it would take a while
            raise ValueError(
                f"The formula's dot takes in {offered:,} columns; no model's limit is over "
                f"{MAX_COLUMNS:,}."
            )
        # The dot leaves these out. By Formulaic's own list, log(`a.b`) ~ . would keep a.b in.
        factors = [t.to_factor() for t in left if t.kind in (Token.Kind.NAME, Token.Kind.PYTHON)]
        used = columns_read(factors, available)
        context["__formulaic_variables_used_lhs__"] = [_ONE if n == "1" else n for n in used]
        return tokens


@dataclass(frozen=True)
class ParsedFormula:
    """A formula's two sides, the table's columns that each reads, and those it only subtracts."""

    outcome: str
    outcome_columns: tuple[str, ...]
    predictors: Any
    predictor_columns: tuple[str, ...]
    subtracted: tuple[str, ...]

    def outcome_values(self, data: pd.DataFrame) -> pd.Series:
        """The left side: a column as it stands, or the numbers that an expression gives."""
        if self.outcome_columns == (self.outcome,):
            return data[self.outcome]
        table = pd.DataFrame(
            {
                name: data[name] if tables.is_text(data[name]) else tables.numbers(data[name])
                for name in self.outcome_columns
            },
            index=data.index,
        )
        values = _evaluate(formulaic.ModelSpec.from_spec(f"0 + {{{self.outcome}}}"), table)
        if values.shape[1] != 1:
            raise ValueError(f"The outcome {self.outcome!r} must give one column of numbers.")
        return pd.Series(np.asarray(values)[:, 0], index=data.index, name=self.outcome)


@dataclass(frozen=True, eq=False)
class Design:
    """How a table's columns become those of a design matrix, which has no intercept column.

    Attributes
    ----------
    columns
        The matrix's column names.
    terms
        The positions of each term's columns.
    factors
        The factors that each term multiplies: ``a:b`` has ``a`` and ``b``.
    levels
        For each column that the formula reads: its labels if it is text, or else None.
    """

    columns: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    factors: dict[str, frozenset[str]]
    levels: dict[str, tuple[str, ...] | None]
    encoding: Any

    def matrix(self, data: pd.DataFrame) -> Floats:
        """Encode new rows as the fitted ones were."""
        data = tables.with_text_names(data)
        tables.require_columns(data, self.levels)
        tables.complete_rows(data, self.levels, None)
        table: dict[str, Any] = {}
        for name, levels in self.levels.items():
            if levels is None:
                table[name] = tables.numbers(data[name])
                continue
            values = tables.labels(data[name])
            unseen = [label for label in values.categories if label not in levels]
            tables.refuse_rows(
                data.index,
                values.isin(unseen),
                f"Column {name!r} has {tables.listing(map(repr, unseen))}, unseen in fitting,",
                f"Its levels are {tables.listing(map(repr, levels), 10)}.",
            )
            table[name] = values.set_categories(levels)
        return _finite(_evaluate(self.encoding, pd.DataFrame(table, data.index)), data.index)


def parse_formula(
    formula: str, data: pd.DataFrame, reserved: Iterable[Hashable] = ()
) -> ParsedFormula:
    """Read ``outcome ~ predictors``. A dot stands for all other columns but the `reserved` ones.

    The columns that it reads are named as in ``tables.with_text_names(data)``.
    """
    data = tables.with_text_names(data)
    parsed = read_formula(formula, data.columns, set(map(str, reserved)))
    terms = len(parsed.predictors) - 1  # each has at least one column
    tables.require_at_most(terms * len(data), MAX_CELLS, "cells", "The predictors have")
    # A misspelt name after a minus would leave the real column in.
    named = parsed.outcome_columns + parsed.predictor_columns + parsed.subtracted
    tables.require_columns(data, named)
    return parsed


def read_formula(
    formula: str, columns: Collection[str], reserved: Container[str] = ()
) -> ParsedFormula:
    """As `parse_formula`, but the formula may read columns that are not among these."""
    if not isinstance(formula, str) or "~" not in formula:
        raise ValueError(f'The formula must read "outcome ~ predictors", not {formula!r}.')
    for habit, advice in _HABITS.items():
        if re.search(habit, _DOTTED.sub("x", formula)):
            raise ValueError(f"Cannot read the formula {formula!r}. {advice}")
    available = [_ONE if name == "1" else name for name in columns if name not in reserved]
    quoted = _DOTTED.sub(lambda name: f"`{name[1]}`" if name[1] else name[0], formula)
    try:
        parsed = formulaic.Formula(
            quoted,
            _parser=_Parser(feature_flags={"twosided"}),
            _context={"__formulaic_variables_available__": available},
        )
        outcome, predictors = parsed.lhs, parsed.rhs
        read = [
            columns_read([factor for term in side for factor in term.factors], columns)
            for side in (outcome, predictors)
        ]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        cause = str(error).splitlines()[0].removesuffix(" (<unknown>, line 1)").rstrip(".")
        raise ValueError(
            f"Cannot read the formula {formula!r}: {cause}. "
            "Put a column name that has spaces or punctuation between backticks."
        ) from None
    if len(outcome) != 1 or len(outcome[0].factors) != 1 or not read[0]:
        raise ValueError(f"The formula {formula!r} must have one outcome on the left of the ~.")
    if not any(term.degree == 0 for term in predictors):
        raise ValueError("The model always has an intercept: take 0 or -1 out of the formula.")
    name = outcome[0].factors[0].expr
    if name in read[1]:
        raise ValueError(f"The outcome {name!r} cannot also be a predictor.")
    written = {token.token for token in tokenize(quoted) if token.kind is Token.Kind.NAME}
    subtracted = tuple(sorted(written.difference(*read)))
    return ParsedFormula(name, read[0], predictors, read[1], subtracted)


def build_design(
    formula: ParsedFormula, data: pd.DataFrame, max_columns: int
) -> tuple[Design, Floats]:
    """Encode the predictors of complete rows. Constant and infinite columns are refused."""
    terms = [term for term in formula.predictors if term.degree > 0]
    coded = columns_read([f for t in terms for f in t.factors if f.expr.startswith("C(")], data)
    columns = {name: _predictor(data[name], name in coded) for name in formula.predictor_columns}
    table = pd.DataFrame(columns, index=data.index)
    _require_width(terms, table, min(max_columns, MAX_CELLS // len(data)))
    encoded = _evaluate(formulaic.ModelSpec.from_spec(formula.predictors), table)
    encoding = encoded.model_spec
    matrix = _finite(encoded, data.index)
    names = tuple(map(_label, encoding.column_names[1:]))
    for name, spread in zip(names, np.ptp(matrix, axis=0), strict=True):
        if spread == 0:
            raise ValueError(f"The predictor {name!r} is constant: take it out of the formula.")
    positions = encoding.term_indices
    return Design(
        columns=names,
        terms={_label(term): tuple(index - 1 for index in positions[term]) for term in terms},
        factors={_label(term): frozenset(each.expr for each in term.factors) for term in terms},
        levels={
            name: tuple(values.categories) if isinstance(values, pd.Categorical) else None
            for name, values in columns.items()
        },
        encoding=encoding,
    ), matrix


def require_separable_terms(formula: ParsedFormula, data: pd.DataFrame) -> None:
    """Refuse interactions of factors whose columns would depend on the choice of reference level.

    That happens if a combination of levels has no row, or if two interactions share a margin that
    the formula lacks: its columns are then hidden in the first of them.
    """
    terms = {frozenset(each.expr for each in term.factors): term for term in formula.predictors}
    interactions = {factors: term for factors, term in terms.items() if len(factors) > 1}
    owners: dict[frozenset[str], Any] = {}
    for factors, term in interactions.items():
        levels = {}
        for factor in term.factors:
            names = columns_read([factor], data)
            coded = factor.expr.startswith("C(") and len(names) == 1
            if coded or (names == (_label(factor.expr),) and tables.is_text(data[names[0]])):
                levels[names[0]] = tables.labels(data[names[0]])
                margin = factors - {factor.expr}
                if margin not in terms and owners.setdefault(margin, term) is not term:
                    raise ValueError(
                        f"The terms {str(owners[margin])!r} and {str(term)!r} overlap: add "
                        f"{':'.join(sorted(margin))!r} to the formula, or write * in place of :."
                    )
        if len(levels) > 1:
            seen = set(zip(*levels.values(), strict=True))
            cells = itertools.product(*(values.categories for values in levels.values()))
            if empty := next((cell for cell in cells if cell not in seen), None):
                cell = " and ".join(f"{k} = {v!r}" for k, v in zip(levels, empty, strict=True))
                raise ValueError(
                    f"The interaction {str(term)!r} has an empty cell: no row has {cell}. "
                    "Merge levels, or take the interaction out of the formula."
                )


def columns_read(factors: list[Any], data: Container[str] = ()) -> tuple[str, ...]:
    """The columns that a formula's factors read. Names in `data` are columns, not functions.

    Formulaic's own list misses the arguments of splines, and cuts names at a full stop.
    """
    names = []
    for factor in factors:
        if factor.eval_method.value == "lookup":
            names.append(_label(factor.expr))
        elif factor.eval_method.value == "python":
            names += re.findall("`([^`]*)`", factor.expr)
            nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "(0)", factor.expr).strip())))
            if any(isinstance(node, ast.BitXor) for node in nodes):  # on integers it would run
                raise ValueError(f"In {factor.expr!r}, write ** for a power: there ^ is not one.")
            called = {node.func for node in nodes if isinstance(node, ast.Call)}
            names += [
                node.id
                for node in nodes
                if isinstance(node, ast.Name)
                and node not in called
                and (node.id in data or not (node.id in TRANSFORMS or hasattr(builtins, node.id)))
            ]
    return tuple(dict.fromkeys(names))


def _label(term: object) -> str:
    return re.sub(f"(?<![^:]){_ONE}", "1", str(term))


def _predictor(column: pd.Series, coded: bool) -> pd.Categorical | np.ndarray:
    values: pd.Categorical | np.ndarray
    if tables.is_text(column):
        if not coded:
            _refuse_numbers_as_text(column)
        values = tables.labels(column)
        constant = len(values.categories) == 1
    else:
        values = tables.numbers(column)
        constant = np.ptp(values) == 0
        if coded and not (values % 1).any():
            values = values.astype(np.int64)  # so that a level is named 2 rather than 2.0
    if constant:
        raise ValueError(f"The predictor {column.name!r} is constant: take it out of the formula.")
    return values


def _refuse_numbers_as_text(column: pd.Series) -> None:
    """One stray word must not turn a column of ages into a factor, nor may codes become a slope."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    values = pd.Series(column.unique(), dtype=object)
    numeric = pd.to_numeric(values, errors="coerce").notna()
    padded = values.astype(str).str.match(r"0\d")  # a code, such as 007
    if numeric.mean() <= 0.5 or padded.any():
        return
    name = str(column.name)
    coded = f"C({name})" if name.isidentifier() else f"C(`{name}`)"
    advice = f"Make it numeric or, if it holds categories, write {coded} in the formula."
    words = values[~numeric].tolist()
    problem = f"Column {name!r} mixes numbers with {tables.listing(map(repr, words), 3)}"
    tables.refuse_rows(column.index, column.isin(words), problem, advice)
    if len(values) > _MOST_NUMBERED_LEVELS:
        raise ValueError(f"Column {name!r} holds {len(values):,} numbers as text. {advice}")


def _require_width(terms: list[Any], table: pd.DataFrame, most: int) -> None:
    def width(factor: Any) -> int:
        names = columns_read([factor], table)
        is_factor = factor.expr.startswith("C(") or (
            names == (_label(factor.expr),) and table[names[0]].dtype == "category"
        )
        return int(table[names[0]].nunique()) - 1 if is_factor and len(names) == 1 else 1

    widths = {str(term): math.prod(map(width, term.factors)) for term in terms}
    if sum(widths.values()) > most:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"The formula gives {sum(widths.values()):,} columns ({widths[widest]:,} from "
            f"{widest!r}); the limit for {len(table):,} rows is {most:,}."
        )


def _evaluate(encoding: Any, table: pd.DataFrame) -> Any:
    if "1" in table:
        table = table.assign(**{_ONE: table["1"]})
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            return encoding.get_model_matrix(
                table.reset_index(drop=True),
                output="numpy",
                na_action="ignore",
                context={"sqrt": np.sqrt},
            )
    except DataMismatchWarning as warning:
        levels = str(warning).partition(": ")[2].partition(". They")[0]
        levels = re.sub(r"np\.\w+\((.*?)\)", r"\1", levels).strip("{}")
        raise ValueError(f"The data have factor levels unseen in fitting: {levels}.") from None
    except FormulaicError as error:
        raise ValueError(f"Cannot evaluate the formula: {error}") from None


def _finite(encoded: Any, index: pd.Index) -> Floats:
    matrix = np.array(np.asarray(encoded)[:, 1:], dtype=float, order="C")
    if not np.isfinite(matrix).all():
        for name, values in zip(encoded.model_spec.column_names[1:], matrix.T, strict=True):
            tables.refuse_rows(index, ~np.isfinite(values), f"The predictor {name!r} is not finite")
    return matrix
