"""What a model supplies so that ``inference.sample`` can run its own sampler."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

type Draws = dict[str, np.ndarray]


class FastSampler[State](ABC):
    """A Markov chain for one declared posterior. Threads share it; each chain has its own state.

    The driver cuts a run into chunks whose lengths depend on the clock. So that a seed fixes the
    draws, two calls to `tune` or `draw` must do exactly what one call of the summed length does.
    """

    #: Warm-up iterations for each chain, unless the caller gives ``tune``.
    default_tune: int = 500
    #: Draws of each chain before convergence is first checked.
    first_draws: int = 1000
    #: Sampling until convergence gives up after this many iterations of each chain.
    max_iterations: int = 64_000

    @abstractmethod
    def start(self, rng: np.random.Generator, chain: int, tune: int) -> State:
        """Return a state for chain number `chain`, apart from those of other chains."""

    @abstractmethod
    def tune(self, state: State, rng: np.random.Generator, iterations: int) -> None:
        """Advance the state in place, adapting proposals and recording nothing."""

    @abstractmethod
    def draw(self, state: State, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        """Advance the state in place by ``draws * thin`` iterations, and keep every `thin`-th.

        Each array has the draws on its first axis.
        """

    def finish(self, draws: Draws) -> Draws:
        """Turn all chains' records, shaped (chain, draw, ...), into the result's variables.

        This is the place to relabel or change units. It runs before each convergence check, and
        must leave its input unchanged. Variables that the declaration names go to ``posterior``,
        and the others to ``sample_stats``.
        """
        return draws

    @property
    def statistic_dims(self) -> Mapping[str, tuple[str, ...]]:
        """Dimensions, after chain and draw, of the sample statistics that are not scalars."""
        return {}

    @property
    def derived(self) -> Mapping[str, tuple[str, ...]]:
        """Undeclared variables that go to ``posterior`` all the same, with their dimensions.

        They depend on what the declaration sums out, as the size of a cluster does on labels.
        """
        return {}


class Specification(ABC):
    """Checked data and resolved priors: all that is needed to declare a model again.

    Subclasses are frozen dataclasses whose arrays are read-only and belong to them alone.
    """

    @abstractmethod
    def declare(self) -> "pm.Model":
        """Build the whole model afresh, with its data as ``pm.Data`` or observed values.

        Use ``pm.Model(model=None)``, since the caller may be inside another model's block.
        """

    @abstractmethod
    def sampler(self) -> FastSampler[Any]:
        """Return the sampler of the declared posterior."""

    @property
    @abstractmethod
    def reported(self) -> tuple[str, ...]:
        """Names of the variables on which convergence is judged."""

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """What, besides its data, tells this model from others: priors and options, as JSON values.

        They are saved with the posterior, so their names belong to the stored format.
        """

    @property
    def omitted(self) -> tuple[str, ...]:
        """Free variables as large as the data, which the fast sampler does not store."""
        return ()

    def complete(self, posterior: "xr.Dataset", rng: np.random.Generator) -> Draws:
        """Every variable of the declaration, shaped (chain, draw, ...), for ``inference.complete``.

        A specification that has `omitted` variables draws them here, given each stored draw.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot complete its draws.")

    def monitored(self, posterior: "xr.Dataset") -> "xr.Dataset":
        """Return the quantities whose R-hat and effective sample size decide convergence."""
        return posterior[[name for name in self.reported if name in posterior]]

    def model(self) -> "pm.Model":
        """Declare the model and attach this specification to it."""
        model = self.declare()
        # Tags survive copies, pm.do and pm.observe; every variable has one, as any may be replaced.
        for variable in model.basic_RVs:
            variable.tag.specification = self
        return model

    @cached_property
    def reference(self) -> "pm.Model":
        """A declaration that no user holds, to compare theirs with. It must not be changed."""
        return self.declare()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "reference"}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def frozen[A: np.ndarray](array: A) -> A:
    """Make an array read-only, so that nothing can change it behind a specification's back."""
    array.flags.writeable = False
    return array


def find_specification(model: "pm.Model") -> Specification | None:
    """Return the specification that a model was declared from, even if it has been edited since."""
    if not hasattr(model, "basic_RVs"):
        raise TypeError(f"Expected a pm.Model, not {type(model).__name__}.")
    tags = (getattr(variable.tag, "specification", None) for variable in model.basic_RVs)
    return next((tag for tag in tags if tag is not None), None)
