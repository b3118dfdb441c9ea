"""What cross-validation leaves out, and how to tell that two models leave out the same."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.backends.arviz import find_observations
from pymc.distributions.distribution import PartialObservedRV

from inference.arrays import Floats, Ints
from inference.sampling.contract import Specification

type Hashes = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Observed:
    """The units of a data set, as far as a comparison must know them.

    Attributes
    ----------
    unit
        What one is called, such as "row".
    labels, counts
        An entry may stand for several equal units, which are left out one at a time.
    cells
        A hash of each entry's observed values, from `hash_cells`.
    trials
        A hash of the numbers of trials, where outcomes are events out of those.
    """

    unit: str
    labels: pd.Index
    counts: Floats
    cells: Hashes
    trials: int | None = None

    @property
    def total(self) -> int:
        """A hash of all values, whatever their order and their grouping into units."""
        return int(self.cells @ self.counts.astype(np.uint64))

    def __str__(self) -> str:
        return f"{self.counts.sum():,.0f} {self.unit}s"


def hash_cells(columns: Iterable[Any]) -> Hashes:
    """For each row, a sum over the cells that are not blank. Types of numbers do not matter."""
    hashes = []
    for column in columns:
        values = pd.Series(column)
        seen = values.notna().to_numpy()
        present = pd.Series(np.asarray(values[seen])).infer_objects()
        numeric = present.dtype.kind in "biuf"
        plain = (present.astype(float) + 0.0).to_numpy() if numeric else present.astype(str)
        hashes.append(np.zeros(len(values), np.uint64))
        # The hash of 0.0 is 0, as that of a blank would be.
        hashes[-1][seen] = pd.util.hash_array(np.asarray(plain)) + np.uint64(1)
    return np.sum(hashes, axis=0, dtype=np.uint64)


class Units(ABC):
    """A fitted model's units, and the density of each given the parameters and all the others."""

    observed: Observed
    #: How many entries `log_likelihood` should get at a time; None to have that chosen.
    at_once: int | None = None
    #: How many times longer a density takes than usual, and the most that errors of simulation
    #: lower the whole score.
    cost: float = 1.0
    bias: float = 0.0

    @property
    def rows(self) -> int:
        """How many densities one draw takes."""
        return len(self.observed.labels)

    @abstractmethod
    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        """Draws (chains end to end) × entries. `posterior` is the fit's, or one from `without`."""

    def without(self, entries: Ints) -> Specification | None:
        """The same priors, with one unit of each entry taken out; None if that is not possible."""
        return None


@runtime_checkable
class LeavesOut(Protocol):
    """A specification that knows its units. It is asked only about a model with no edit."""

    def units(self, posterior: xr.Dataset, unit: str | None) -> Units:
        """`unit` is the user's choice, or None for the model's default."""


class DeclaredUnits(Units):
    """The elements of any model's log-likelihood, as the tree holds them or PyMC computes them."""

    def __init__(self, model: pm.Model, post: xr.DataTree, var_name: str | None) -> None:
        self._model, values = model, find_observations(model)
        self._stored: Any = post["log_likelihood"] if "log_likelihood" in post.children else {}
        known = list(self._stored) or list(values)
        self._names = known if var_name is None else [var_name]
        if var_name not in (None, *known, *values):
            raise ValueError(f"`var_name=` must be one of {known}, not {var_name!r}.")
        if not all(name in self._stored for name in self._names):
            self._stored = {}
        cells, labels = [np.zeros(0, np.uint64)], []
        for name in self._names:
            shape, data = self._shape(name, values), values.get(name)
            count = math.prod(shape)
            if data is not None and np.shape(data)[: len(shape)] == shape:
                cells.append(hash_cells(np.reshape(data, (count, -1)).T))
            else:  # the user's own grouping: only the number of units and the whole are known
                whole = [hash_cells([np.ravel(each)]).sum() for each in values.values()]
                cells.append(np.zeros(count, np.uint64))
                cells[-1][0] = np.sum(whole, dtype=np.uint64) if name == self._names[0] else 0
            labels += [f"{name}[{place}]" for place in range(count)]
        index = pd.Index(labels, name="observation")
        self.observed = Observed("observation", index, np.ones(len(index)), np.concatenate(cells))
        self.at_once = len(index)

    def _shape(self, name: str, values: dict[str, Any]) -> tuple[int, ...]:
        if self._stored:
            return tuple(self._stored[name].transpose("chain", "draw", ...).shape[2:])
        (density,) = self._model.logp(self._model[name], sum=False)
        return np.shape(values[name])[: density.ndim]

    def _refuse_imputed(self) -> None:
        for name in self._names:
            node = self._model[name].owner
            if isinstance(node.op, PartialObservedRV) and node.inputs[0].owner.op.ndim_supp:
                raise ValueError(
                    f"PyMC's density of {name!r} includes its imputed cells, so it cannot score "
                    "the observed ones. Store each row's log-likelihood, with its missing cells "
                    "integrated out, in the tree's log_likelihood group."
                )

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        if self._stored:
            kept = {dim: posterior[dim] for dim in ("chain", "draw")}
            logs = {name: self._stored[name].sel(kept) for name in self._names}
        else:
            self._refuse_imputed()
            logs = pm.compute_log_likelihood(
                xr.DataTree.from_dict({"posterior": posterior}),
                var_names=self._names,
                model=self._model,
                extend_inferencedata=False,
                progressbar=False,
            )
        draws = posterior.sizes["chain"] * posterior.sizes["draw"]
        arrays = (logs[name].transpose("chain", "draw", ...).to_numpy() for name in self._names)
        return np.hstack([each.reshape(draws, -1) for each in arrays])[:, entries]


def require_same_data(observed: dict[Any, Observed]) -> None:
    (first, ours), *others = observed.items()
    for name, theirs in others:
        if ours.total != theirs.total or len({ours.trials, theirs.trials} - {None}) > 1:
            raise ValueError(
                f"Models {first!r} ({ours}) and {name!r} ({theirs}) were fitted to different data, "
                "or to data on different scales, so they cannot be compared."
            )


def require_same_units(observed: dict[Any, Observed]) -> None:
    """Differences are taken unit by unit, so the order matters too."""
    (first, ours), *others = observed.items()
    for name, theirs in others:
        if np.array_equal(ours.cells, theirs.cells) and np.array_equal(ours.counts, theirs.counts):
            continue
        if ours.counts.sum() == theirs.counts.sum():
            raise ValueError(
                f"Models {first!r} and {name!r} leave out different units, or the same in another "
                "order. Build both from the same table."
            )
        raise ValueError(
            f"Models {first!r} and {name!r} leave out different units ({ours} against {theirs}), "
            "so their scores cannot be compared. Choose one for both with `unit=`."
        )
