"""Which edges are absent, learned or given, and their prior probabilities."""

import graphlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_models import tables
from bayes_models.graphs.data import GraphData
from bayes_models.graphs.priors import ABSENT, GIVEN, LEARNED
from inference.arguments import require_probability
from inference.arrays import Bools, Floats, Ints

type Pairs = Iterable[tuple[Hashable, Hashable]]
type Cells = tuple[Ints, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    """What is known of the graph beforehand.

    Attributes
    ----------
    pair_rule
        For each bi-directed edge, in a symmetric matrix: ABSENT, LEARNED or GIVEN.
    arrow_rule
        The same for directed edges, by child and parent. A learned arrow and a bi-directed edge
        never join the same two variables.
    loads, markers
        Variables × factors: which measures which. Each factor's marker loads on it positively.
    inclusion
        The prior probability of a learned edge, or None if it has a prior of its own.
    unidentified
        The bi-directed edges that were made absent because no data could identify them.
    """

    names: tuple[str, ...]
    pair_rule: Ints
    arrow_rule: Ints
    factors: tuple[str, ...]
    loads: Bools
    markers: Ints
    inclusion: float | None
    unidentified: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.pair_rule, self.arrow_rule, self.loads, self.markers):
            array.flags.writeable = False

    @cached_property
    def pairs(self) -> Cells:
        """The two ends of each bi-directed edge that may be present."""
        return np.nonzero(np.triu(self.pair_rule))

    @cached_property
    def arrows(self) -> Cells:
        """The child and the parent of each directed edge that may be present."""
        return np.nonzero(self.arrow_rule)

    @cached_property
    def measures(self) -> Cells:
        """The variable and the factor of each loading."""
        return np.nonzero(self.loads.T)[::-1]

    @cached_property
    def is_marker(self) -> Bools:
        variables, factors = self.measures
        return self.markers[factors] == variables

    @cached_property
    def factor_pairs(self) -> Cells:
        return np.triu_indices(len(self.factors), 1)

    @property
    def learns_pairs(self) -> bool:
        return bool((self.pair_rule == LEARNED).any())

    @property
    def learns_arrows(self) -> bool:
        return bool((self.arrow_rule == LEARNED).any())

    @cached_property
    def coords(self) -> dict[str, tuple[str, ...]]:
        names, factors = self.names, self.factors
        coords = {
            "variable": names,
            "pair": _labels(names, "<->", names, self.pairs),
            "arrow": _labels(names, "->", names, self.arrows[::-1]),
            "factor": factors,
            "measure": _labels(factors, "->", names, self.measures[::-1]),
            "factor_pair": _labels(factors, "<->", factors, self.factor_pairs),
        }
        return {dim: labels for dim, labels in coords.items() if labels}

    @property
    def settings(self) -> dict[str, Any]:
        names = self.names
        return {
            "inclusion": self.inclusion,
            "required": _labels(names, "<->", names, np.nonzero(np.triu(self.pair_rule == GIVEN))),
            "directed": _labels(names, "->", names, np.nonzero(self.arrow_rule.T == GIVEN)),
            "markers": [names[marker] for marker in self.markers],
        }

    def prior_probabilities(self) -> tuple[Floats, Floats]:
        """Of bi-directed and of directed edges, laid out like the rules. They are exact."""
        pair, arrow = (0.25, 0.5) if self.inclusion is None else (self.inclusion, self.inclusion)
        rival = (self.arrow_rule == LEARNED) | (self.arrow_rule.T == LEARNED)
        return (
            np.choose(self.pair_rule, [0.0, pair, 1.0]) * (1 - arrow * rival),
            np.choose(self.arrow_rule, [0.0, arrow, 1.0]),
        )


def _labels(left: tuple[str, ...], link: str, right: tuple[str, ...], cells: Cells) -> tuple:
    return tuple(f"{left[a]} {link} {right[b]}" for a, b in zip(*cells, strict=True))


def read_structure(
    data: GraphData,
    *,
    latents: Mapping[str, Iterable[Hashable]] | None,
    directed: Pairs,
    ordered: bool,
    bidirected: bool,
    required: Pairs,
    forbidden: Pairs,
    inclusion: float | None,
) -> Structure:
    """Check the user's arguments; see ``bm.graph_model``."""
    if not isinstance(bidirected, bool | np.bool_):
        raise TypeError("`bidirected=` is True or False. Name bi-directed edges with `required=`.")
    if inclusion is not None:
        require_probability("inclusion", inclusion)
    given = _marked(data, "directed", directed).T
    joined, apart = _marked(data, "required", required), _marked(data, "forbidden", forbidden)
    joined, apart = joined | joined.T, apart | apart.T | np.eye(len(apart), dtype=bool)
    if (joined & apart).any():
        first, second = data.columns[np.argwhere(joined & apart)[0]]
        raise ValueError(f"The edge between {first!r} and {second!r} is required and forbidden.")
    _refuse_cycles(data, given, ordered)
    candidates = np.tril(~apart & ~joined) & ordered
    return Structure(
        data.names,
        np.select([joined, ~apart & bidirected], [GIVEN, LEARNED], ABSENT),
        np.select([given, candidates], [GIVEN, LEARNED], ABSENT),
        *_measurement(data, {} if latents is None else latents),
        None if inclusion is None else float(inclusion),
    )


def _marked(data: GraphData, option: str, pairs: Pairs) -> Bools:
    marked = np.zeros((len(data.columns),) * 2, bool)
    for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise TypeError(
                f"`{option}=` takes a list of pairs of columns, such as [('a', 'b')], "
                f"but has {pair!r}."
            )
        first, second = map(data.position, pair)
        if first == second:
            raise ValueError(f"`{option}=` joins {pair[0]!r} to itself.")
        marked[first, second] = True
    return marked


def _refuse_cycles(data: GraphData, given: Bools, ordered: bool) -> None:
    if ordered and np.triu(given).any():
        child, parent = data.columns[np.argwhere(np.triu(given))[0]]
        raise ValueError(f"The directed edge from {parent!r} to {child!r} goes against `order=`.")
    parents = {child: np.flatnonzero(row) for child, row in enumerate(given)}
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(data.names[each] for each in error.args[1])
        raise ValueError(f"The directed edges form a cycle: {cycle}.") from None


def _measurement(
    data: GraphData, latents: Mapping[str, Iterable[Hashable]]
) -> tuple[tuple[str, ...], Bools, Ints]:
    if not isinstance(latents, Mapping):
        raise TypeError("`latents=` must be a dict from each factor's name to its indicators.")
    factors = tuple(map(str, latents))
    loads, markers = np.zeros((len(data.columns), len(factors)), bool), []
    for place, (factor, indicators) in enumerate(zip(factors, latents.values(), strict=True)):
        if factor in data.names or factors.count(factor) > 1:
            raise ValueError(f"The factor {factor!r} has the name of a column or another factor.")
        several = isinstance(indicators, Iterable) and not isinstance(indicators, str)
        names: list[Any] = list(indicators) if several else [indicators]
        if isinstance(indicators, set | frozenset):  # its first would differ from run to run
            names.sort(key=str)
        positions = [data.position(name) for name in names]
        if len(set(positions)) < max(len(positions), 2):
            raise ValueError(
                f"The factor {factor!r} cannot be identified: it needs two or more indicators, "
                f"each named once, and has {tables.listing(map(repr, names)) or 'none'}."
            )
        loads[positions, place] = True
        markers.append(positions[0])
    return factors, loads, np.array(markers, np.int64)
