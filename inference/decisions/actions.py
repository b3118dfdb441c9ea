"""Bayes actions under any loss: the action of least posterior expected loss."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from inference.arrays import Floats
from inference.decisions.draws import UnitDraws, blocks, unit_draws
from inference.decisions.monte_carlo import settle, standard_error

_MOST_CHAINS, _FEWEST_DRAWS = 16, 100


@dataclass(frozen=True, eq=False, repr=False)
class Actions:
    """The Bayes action for each unit.

    Attributes
    ----------
    table
        By unit: the ``action``, its ``expected_loss``, its ``advantage`` over the next best with
        that difference's ``monte_carlo_error``, whether it is ``settled`` (ahead of every other
        action beyond Monte Carlo error), and ``evpi``, the expected value of perfect information.
    expected_loss, monte_carlo_error
        Units × actions.

    Examples
    --------
    >>> import inference, pandas as pd
    >>> chance = pd.DataFrame({"well": [0.75], "ill": [0.25]})
    >>> inference.classify(chance).expected_loss.loc[0].to_dict()
    {'well': 0.25, 'ill': 0.75}
    """

    table: pd.DataFrame
    expected_loss: pd.DataFrame
    monte_carlo_error: pd.DataFrame

    def _headline(self) -> str:
        unsettled = (~self.table["settled"]).sum()
        return f"Bayes actions; {unsettled} of {len(self.table)} could change with more draws"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.table.to_string(max_rows=30)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._headline())}</p>{self.table.to_html(max_rows=60)}"


def bayes_actions(
    draws: ArrayLike | xr.Dataset | xr.DataTree,
    loss: Callable[[Any, Any], ArrayLike] | pd.DataFrame,
    actions: Iterable[Hashable] | None = None,
) -> Actions:
    """Choose, for each unit, the action whose loss has the least posterior mean.

    Parameters
    ----------
    draws
        A posterior; or one quantity, as a DataArray or an array shaped (chain, draw, unit),
        (draw, unit) or (draw,).
    loss
        A function ``loss(action, draws)`` that gives the loss in each draw, by unit if there are
        several. Gains are negative losses. Or a table of actions (rows) × states (columns), when
        the draws are of those states.
    actions
        What to choose from; by default a table's rows. Of equal actions the first wins.

    Examples
    --------
    >>> import inference, numpy as np
    >>> demand = np.random.default_rng(1).poisson(20, size=(4, 500, 1))
    >>> def loss(stock, demand):
    ...     return 1.0 * stock - 4.0 * np.minimum(stock, demand)
    >>> inference.bayes_actions(demand, loss, actions=[15, 23, 30]).table["action"].tolist()
    [23]
    """
    if isinstance(loss, pd.DataFrame):
        parts, units, labels = _look_up(_loss_matrix(loss), actions, draws)
    elif not callable(loss):
        raise TypeError("`loss` must be a function of an action and the draws, or a DataFrame.")
    else:
        labels = _action_labels([] if actions is None else actions)
        parts, units = _evaluate(loss, labels, draws)
    compared = ((*_compare(part, exact=False), part.min(axis=0).mean((1, 2))) for part in parts)
    return _summarise(compared, units, labels)


def classify(
    probabilities: pd.DataFrame | xr.DataArray, loss: pd.DataFrame | None = None
) -> Actions:
    """Choose an action for each unit from the probabilities of its classes.

    Parameters
    ----------
    probabilities
        A table of units × classes, taken as exact; or a DataArray of posterior draws with the
        dimensions chain, draw, units and, last, classes.
    loss
        Actions (rows) × true classes (columns). Actions need not be classes: "refer" may be one.
        By default each wrong class costs 1.

    Examples
    --------
    >>> import inference, pandas as pd
    >>> chance = pd.DataFrame({"well": [0.95, 0.7], "ill": [0.05, 0.3]})
    >>> loss = pd.DataFrame({"well": [0, 1], "ill": [5, 0]}, index=["wait", "treat"])
    >>> inference.classify(chance, loss).table["action"].tolist()
    ['wait', 'treat']
    """
    chance, units, classes = _class_probabilities(probabilities)
    if loss is None:
        loss = pd.DataFrame(1 - np.eye(len(classes)), classes, classes)
    matrix = _loss_matrix(loss)
    if set(matrix.columns) != set(classes):
        raise ValueError(
            f"The loss table needs one column for each class, {classes.tolist()}, "
            f"and has {matrix.columns.tolist()}."
        )
    costs = matrix.to_numpy()[:, [matrix.columns.tolist().index(each) for each in classes]]
    exact, least = isinstance(probabilities, pd.DataFrame), costs.min(axis=0)
    compared = (
        (*_compare(np.tensordot(costs, part, 1), exact), least @ part.mean(axis=(2, 3)))
        for part in (chance[:, rows] for rows in blocks(len(units), chance[0, 0].size))
    )
    return _summarise(compared, units, matrix.index)


def _action_labels(actions: Iterable[Hashable]) -> pd.Index:
    labels = pd.Index(list(actions), name="action", tupleize_cols=False)
    if len(labels) < 2 or labels.has_duplicates:
        raise ValueError(f"Give two or more different actions, not {labels.tolist()}.")
    return labels


def _loss_matrix(loss: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(loss, pd.DataFrame):
        raise TypeError("`loss` must be a DataFrame of actions (rows) × classes (columns).")
    matrix = loss.astype(float).set_axis(_action_labels(loss.index))
    if matrix.columns.has_duplicates or not np.isfinite(matrix.to_numpy()).all():
        raise ValueError("The loss table needs distinct columns and a finite number in each cell.")
    return matrix


def _checked(draws: Any) -> UnitDraws:
    """A bare (chain, draw) array would be read as a few draws of many units."""
    if isinstance(draws, np.ndarray) and draws.ndim == 2:
        rows, columns = draws.shape
        if rows <= _MOST_CHAINS and columns >= _FEWEST_DRAWS:
            raise ValueError(
                f"An array shaped {draws.shape} would be {rows} draws of {columns:,} units. If it "
                "is (chain, draw), pass draws[..., None] or a DataArray."
            )
    return unit_draws(draws)


def _look_up(
    matrix: pd.DataFrame, actions: Iterable[Hashable] | None, draws: Any
) -> tuple[Iterator[Floats], pd.Index, pd.Index]:
    """Blocks of losses shaped (action, unit, chain, draw), for draws of states: numbers or text."""
    labels = matrix.index if actions is None else _action_labels(actions)
    if len(unknown := labels.difference(matrix.index, sort=False)):
        raise ValueError(f"The loss table has no row for the action {unknown[0]!r}.")
    if isinstance(draws, xr.Dataset | xr.DataTree):
        raise TypeError("A loss table needs the draws of one variable, whose values are states.")
    states = np.asarray(draws)
    codes, seen = pd.factorize(states.ravel(), use_na_sentinel=False)
    column_of = {state: column for column, state in enumerate(matrix.columns)}
    if lacking := [state for state in seen.tolist() if state not in column_of]:
        raise ValueError(f"The loss table has no column for the state {lacking[0]!r}.")
    places = np.array([column_of[state] for state in seen], np.min_scalar_type(len(column_of)))
    columns: Any = places[codes].reshape(states.shape)
    if isinstance(draws, xr.DataArray):
        columns = draws.copy(data=columns)
    elif isinstance(draws, pd.DataFrame):
        columns = pd.DataFrame(columns, columns=draws.columns)
    checked, costs = _checked(columns), matrix.loc[labels].to_numpy()
    return (costs.take(part, axis=1) for part in _by_unit(checked)), checked.units, labels


def _by_unit(draws: UnitDraws) -> Iterator[np.ndarray]:
    """Blocks shaped (unit, chain, draw)."""
    values = np.moveaxis(draws.values, -1, 0)
    return (values[rows] for rows in blocks(len(values), values[0].size))


def _evaluate(
    loss: Callable[[Any, Any], ArrayLike], actions: pd.Index, draws: Any
) -> tuple[Iterator[Floats], pd.Index]:
    """Blocks of losses, as from `_look_up`. An action may cost the same in every draw."""
    if isinstance(draws, xr.DataTree):
        draws = (draws["posterior"] if "posterior" in draws.children else draws).to_dataset()
    elif not isinstance(draws, xr.Dataset | xr.DataArray | pd.DataFrame):
        draws = np.asarray(draws)
    results: list[Any] = [loss(action, draws) for action in actions]
    template = max(results, key=np.ndim)
    if np.ndim(template) == 0:
        raise ValueError("The loss must give one value for each draw, not a summary of them.")
    if isinstance(draws, xr.Dataset | xr.DataArray):
        if not isinstance(template, xr.DataArray):
            raise TypeError("For labelled draws the loss must return a DataArray; use xr.where.")
        results = list(xr.broadcast(*map(xr.DataArray, results)))
    else:
        results = [each if np.ndim(each) else template * 0.0 + each for each in results]
    checked = []
    for action, result in zip(actions, results, strict=True):
        try:
            checked.append(_checked(result))
        except ValueError as error:
            raise ValueError(f"In the loss of action {action!r}: {error}") from None
    if len({each.values.shape for each in checked}) > 1:
        raise ValueError("The loss must have the same shape for every action.")
    parts = zip(*map(_by_unit, checked), strict=True)
    return (np.array(part, float) for part in parts), checked[0].units


def _class_probabilities(given: Any) -> tuple[Floats, pd.Index, pd.Index]:
    """Probabilities shaped (class, unit, chain, draw), with the units and the classes."""
    if isinstance(given, pd.DataFrame):
        units, classes = given.index, given.columns
        chance = given.to_numpy(float).T[..., np.newaxis, np.newaxis]
    elif isinstance(given, xr.DataArray) and given.ndim == 4:
        unit, label = (dim for dim in given.dims if dim not in ("chain", "draw"))
        units, classes = given.get_index(unit), given.get_index(label)
        chance = given.transpose(label, unit, "chain", "draw").to_numpy()
    else:
        raise TypeError(
            "Probabilities must be a DataFrame of units × classes, or a DataArray with the "
            "dimensions chain, draw, units and classes."
        )
    if chance.size == 0:
        raise ValueError("There are no probabilities to classify from.")
    chance = np.ascontiguousarray(chance)  # sums over a short last axis are many times slower
    total = chance.sum(axis=0)
    valid = chance.min(axis=(0, 2, 3)) >= 0
    valid &= (total.min(axis=(1, 2)) > 1 - 1e-6) & (total.max(axis=(1, 2)) < 1 + 1e-6)
    if not valid.all():
        raise ValueError(
            f"The probabilities of unit '{units[valid.argmin()]}' must be at least 0 and sum to 1."
        )
    return chance, units, classes


def _summarise(
    compared: Iterable[tuple[np.ndarray, ...]], units: pd.Index, actions: pd.Index
) -> Actions:
    """For each block of units: what `_compare` gives, and the loss if the truth were known."""
    risk, error, lead_error, settled, informed = map(np.concatenate, zip(*compared, strict=True))
    least, second = np.sort(risk, axis=1)[:, :2].T
    table = {
        "action": actions[risk.argmin(axis=1)],
        "expected_loss": least,
        "advantage": second - least,
        "monte_carlo_error": lead_error,
        "settled": settled,
        "evpi": np.maximum(least - informed, 0.0),
    }
    return Actions(
        pd.DataFrame(table, units),
        pd.DataFrame(risk, units, actions),
        pd.DataFrame(error, units, actions),
    )


def _compare(losses: Floats, exact: bool) -> tuple[np.ndarray, ...]:
    risk = losses.mean(axis=(2, 3)).T
    unit = np.arange(len(risk))
    if exact:
        return risk, np.zeros_like(risk), np.zeros(len(risk)), np.full(len(risk), True)
    order, draws = np.argsort(risk, axis=1, kind="stable").T, losses.shape[2:]
    # Differences are taken draw by draw, so noise that two actions share cancels.
    leads = (losses[order[1:], unit] - losses[order[0], unit]).reshape(-1, *draws)
    errors, settled = settle(np.abs(leads), leads > 0, cost_ratio=1.0, tie_cost=0.0)
    each_error = standard_error(losses.reshape(-1, *draws)).reshape(-1, len(unit)).T
    return risk, each_error, errors[: len(unit)], settled.reshape(-1, len(unit)).all(axis=0)
