"""A directed graph on ordered variables: one linear selection model for each, on those before it.

The likelihood and the prior both factorise over the variables, so their posteriors are independent.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pymc as pm
from scipy import sparse

from bayes_models.formulas import Design
from bayes_models.graphs.data import GraphData
from bayes_models.graphs.ordered_declaration import declare_ordered
from bayes_models.graphs.priors import GIVEN, LEARNED
from bayes_models.graphs.specification import GraphSpecification
from bayes_models.graphs.structure import Structure
from bayes_models.selection.data import SelectionData
from bayes_models.selection.linear.basis import Basis
from bayes_models.selection.linear.conditionals import draw_parameters
from bayes_models.selection.linear.criteria import Criterion, resolve_criterion
from bayes_models.selection.linear.sampler import Chain, LinearSampler
from bayes_models.selection.linear.specification import LinearSpecification
from bayes_models.selection.model_prior import resolve_model_prior
from inference.arrays import Floats
from inference.sampling.contract import Draws, FastSampler, frozen

#: Enumeration is refused if a variable has more candidate parents.
MOST_ENUMERATED = 30
#: A selection model's variables that run over its columns, and their names here.
_BY_ARROW = {
    "included": "directed",
    "coef": "coef",
    "coef_score": "coef_score",
    "inclusion_probability": "arrow_probability",
}
_RENAMED = {"noise_sd": "error_sd", "inclusion_rate": "parent_rate"}


@dataclass(frozen=True, eq=False)
class OrderedSpecification(GraphSpecification):
    criteria: tuple[Criterion, ...]

    @property
    def settings(self) -> Mapping[str, Any]:
        return {**super().settings, "prior": self.criteria[0].name}

    @cached_property
    def correlation(self) -> Floats:
        standard = self.data.standard
        return frozen(standard.T @ standard / (len(standard) - 1))

    @cached_property
    def nodes(self) -> list[LinearSpecification]:
        unit_length = frozen(self.data.standard / np.sqrt(len(self.data.values) - 1))
        return [self._node(child, unit_length) for child in range(len(self.criteria))]

    def _node(self, child: int, unit_length: Floats) -> LinearSpecification:
        data, rules = self.data, self.structure.arrow_rule[child]
        parents = np.flatnonzero(rules)
        count, names = len(parents), tuple(data.names[parent] for parent in parents)
        # The columns are views where possible: copies would grow as rows × p².
        columns = slice(child) if count == child else parents
        terms: dict[str, tuple[int, ...]] = {name: (j,) for j, name in enumerate(names)}
        regression = SelectionData(
            family="gaussian",
            formula="",
            outcome_name=data.names[child],
            design=Design(names, terms, {}, {}, None),
            outcome=data.values[:, child],
            outcome_centre=data.centres[child],
            outcome_scale=data.scales[child],
            classes=(),
            predictors=data.standard[:, columns],
            centres=data.centres[parents],
            scales=data.scales[parents],
            starts=frozen(np.arange(count + 1)),
            parents=((),) * count,
            forced=frozen(rules[parents] == GIVEN),
            twins=(),
            dropped_rows=0,
        )
        to_user = data.scales[child] / data.scales[parents] / np.sqrt(len(data.values) - 1)
        basis = Basis(
            unit_length[:, columns],
            self.correlation[np.ix_([*parents, child], [*parents, child])],
            np.arange(count + 1),
            sparse.csr_array(np.diag(to_user)),
            (),
        )
        chance = self.structure.inclusion
        name = "beta-binomial" if chance is None and self.structure.learns_arrows else "bernoulli"
        prior = resolve_model_prior(regression, name, inclusion=chance)
        return LinearSpecification(regression, prior, self.criteria[child], basis)

    def declare(self) -> pm.Model:
        return declare_ordered(self.data, self.structure, self.correlation, self.criteria)

    def sampler(self) -> "OrderedSampler":
        return OrderedSampler(self)

    def restricted(self, structure: Structure) -> "OrderedSpecification":
        return _checked(replace(self, structure=structure))

    def evidence(self, model: pm.Model, posterior: Any, rng: np.random.Generator) -> NoReturn:
        raise ValueError(
            "A directed graph with exact Bayes factors has improper priors, so it has no evidence. "
            "bm.edges weighs its graphs against each other, and inference.loo scores it."
        )

    def exact_probabilities(self) -> Floats:
        learned = (self.structure.arrow_rule == LEARNED).sum(axis=1)
        if learned.max() > MOST_ENUMERATED:
            raise ValueError(
                f"{self.data.columns[learned.argmax()]!r} has {learned.max()} possible parents, "
                f"and at most {MOST_ENUMERATED} can be enumerated. "
                "Sample the model with post = inference.sample(model), and pass `post` too."
            )
        return np.concatenate(
            [
                node.enumerate(1).inclusion if count else np.ones(len(node.data.forced))
                for node, count in zip(self.nodes, learned, strict=True)
            ]
        )


def ordered_specification(
    data: GraphData, structure: Structure, prior: str
) -> OrderedSpecification:
    rows = len(data.values)
    candidates = np.count_nonzero(structure.arrow_rule, axis=1).tolist()
    criteria = tuple(resolve_criterion(prior, rows, count) for count in candidates)
    return _checked(OrderedSpecification(data, structure, criteria))


def _checked(specification: OrderedSpecification) -> OrderedSpecification:
    for node in specification.nodes:
        forced = node.data.forced
        if forced.any() and np.isinf(node.log_bayes_factors(forced[None])[0]):
            raise ValueError(
                f"The given parents of {node.data.outcome_name!r} are collinear, or leave no "
                f"residual degree of freedom in {len(node.data.outcome):,} rows."
            )
    return specification


class _NodeChain(NamedTuple):
    """Each variable has its own stream. One with no parents to choose has no search."""

    search: Chain | None
    rng: np.random.Generator


class OrderedSampler(FastSampler[list[_NodeChain]]):
    default_tune = LinearSampler.default_tune

    def __init__(self, specification: OrderedSpecification) -> None:
        self._data, self._structure = specification.data, specification.structure
        self._nodes = specification.nodes
        self._searches = [None if n.data.forced.all() else n.sampler() for n in self._nodes]

    @property
    def statistic_dims(self) -> Mapping[str, tuple[str, ...]]:
        return {"arrow_probability": ("arrow",)}

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> list[_NodeChain]:
        return [
            _NodeChain(search.start(stream, chain, tune) if search else None, stream)
            for search, stream in zip(self._searches, rng.spawn(len(self._nodes)), strict=True)
        ]

    def tune(self, state: list[_NodeChain], rng: np.random.Generator, iterations: int) -> None:
        for search, node in zip(self._searches, state, strict=True):
            if search and node.search:
                search.tune(node.search, node.rng, iterations)

    def draw(
        self, state: list[_NodeChain], rng: np.random.Generator, draws: int, thin: int
    ) -> Draws:
        parts = []
        for node, search, chain in zip(self._nodes, self._searches, state, strict=True):
            if search and chain.search:
                parts.append(search.draw(chain.search, chain.rng, draws, thin))
            else:
                models = np.ones((draws, len(node.data.forced)), bool)
                part = draw_parameters(
                    node.basis, node.model_prior, node.criterion, models, chain.rng
                )
                parts.append(part | {"inclusion_probability": models.astype(float)})
        out = {
            (_BY_ARROW | _RENAMED).get(name, name): np.column_stack([part[name] for part in parts])
            for name in parts[0]
        }
        out["n_edges"] = out.pop("model_size").sum(axis=1)
        out["mean"] = self._means(out.pop("intercept"), out["coef"])
        unused = [] if self._structure.learns_arrows else ["directed", "arrow_probability"]
        return {name: values for name, values in out.items() if values.size and name not in unused}

    def _means(self, intercept: Floats, coef: Floats) -> Floats:
        """An intercept is the variable's mean when its parents are at their averages."""
        (children, parents), offset = self._structure.arrows, intercept - self._data.centres
        for child in np.unique(children):
            own = children == child
            offset[:, child] += np.einsum("da,da->d", coef[:, own], offset[:, parents[own]])
        return self._data.centres + offset
