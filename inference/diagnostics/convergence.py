"""``inference.diagnose``: can these draws be trusted?"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from inference.arrays import Bools, Floats
from inference.sampling.contract import find_specification

if TYPE_CHECKING:
    import pymc as pm

MAX_R_HAT = 1.01
MIN_ESS = 400
#: Above this R-hat the chains do not merely need longer: they describe different regions.
SEPARATE_R_HAT = 1.2
_BLOCK = 16


class ConvergenceWarning(UserWarning):
    """The draws do not yet describe the posterior reliably.

    Examples
    --------
    To stop a script at an unconverged fit:

    >>> import inference, warnings
    >>> warnings.simplefilter("error", inference.ConvergenceWarning)
    """


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """The verdict on a set of draws.

    Attributes
    ----------
    table
        For each quantity: ``mean``, ``sd``, ``r_hat``, ``ess_bulk`` and ``converged``.
    problems
        One sentence for each reason not to trust the draws.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABC"), "deaths": [3, 9, 4], "cases": [80, 90, 70]})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> inference.diagnose(model, inference.sample(model, random_seed=1)).problems
    []
    """

    table: pd.DataFrame
    problems: list[str]

    @property
    def converged(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """The finding in words."""
        if self.problems:
            return " ".join(["Not converged.", *self.problems])
        return (
            f"Converged: R-hat is at most {self.table['r_hat'].max():.3f} and bulk ESS at least "
            f"{self.table['ess_bulk'].min():,.0f} over {len(self.table):,} quantities."
        )

    def _slowest(self) -> pd.DataFrame:
        return self.table.sort_values(["converged", "ess_bulk"], na_position="first").head(10)

    def __repr__(self) -> str:
        return f"{self.verdict}\nSlowest to mix:\n{self._slowest().to_string(float_format='%.4g')}"

    def _repr_html_(self) -> str:
        table = self._slowest().to_html(float_format="%.4g")
        return f"<p>{escape(self.verdict)}</p><p>Slowest to mix:</p>{table}"


def diagnose(model: "pm.Model", post: xr.DataTree) -> Diagnosis:
    """Judge whether draws from any sampler have converged.

    They have if every quantity has R-hat ≤ 1.01 and a bulk effective sample size of at least 400,
    no transition diverged, and the run was not interrupted. The quantities are those that a model
    from ``bayes_models`` reports, with any free variable that was added to it, and the free
    variables of any other model.

    Parameters
    ----------
    model, post
        Any PyMC model, and draws of it.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABC"), "deaths": [3, 9, 4], "cases": [80, 90, 70]})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> inference.diagnose(model, inference.sample(model, random_seed=1)).converged
    True
    """
    from inference.sampling.provenance import check_origin, check_variables

    specification = find_specification(model)
    if specification is None:  # its data may rightly have been replaced since, for prediction
        check_variables(model, post)
    else:
        check_origin(model, post, specification, specification.reference)
    return judge(model, post)


def judge(model: "pm.Model", post: xr.DataTree) -> Diagnosis:
    """As `diagnose`, for draws that are known to be of this model."""
    quantities = _monitored(model, post)
    table = _summarise(quantities)
    problems = _mixing_problems(table, quantities)
    if "sample_stats" in post.children and "diverging" in post["sample_stats"]:
        divergences = int(post["sample_stats"]["diverging"].sum())
        if divergences:
            problems.append(f"{divergences:,} transitions diverged.")
    if post.attrs.get("interrupted"):
        problems.append("Sampling was interrupted.")
    return Diagnosis(table, problems)


def has_converged(quantities: xr.Dataset) -> bool:
    """The stopping rule. It gives up at the first failure, and tries small variables first."""
    from inference.diagnostics.mixing import mixing

    return all(
        _passes(*mixing(block)).all()
        for values in sorted(quantities.values(), key=lambda values: values.size)
        for block in _blocks(values)
    )


def _monitored(model: "pm.Model", post: xr.DataTree) -> xr.Dataset:
    specification, posterior = find_specification(model), post["posterior"].to_dataset()
    free = [variable.name for variable in model.free_RVs]
    if specification is None:
        return posterior[free]
    declared = specification.reference.named_vars
    added = {name: posterior[name] for name in free if name not in declared}
    return specification.monitored(posterior).assign(added)


def _passes(r_hat: Floats, ess: Floats) -> Bools:
    return (r_hat <= MAX_R_HAT) & (ess >= MIN_ESS)


def _blocks(values: xr.DataArray) -> Iterator[Floats]:
    """A variable's elements, a few at a time, as (quantity, chain, draw) arrays."""
    array = values.transpose("chain", "draw", ...).to_numpy()
    array = array.reshape(*array.shape[:2], -1)
    for first in range(0, array.shape[2], _BLOCK):
        block = np.moveaxis(array[:, :, first : first + _BLOCK], 2, 0)
        yield np.ascontiguousarray(block, dtype=float)


def _labels(values: xr.DataArray) -> list[str]:
    dims = [dim for dim in values.dims if dim not in ("chain", "draw")]
    if not dims:
        return [str(values.name)]
    cells = itertools.product(*(values[dim].to_numpy() for dim in dims))
    return [f"{values.name}[{', '.join(map(str, cell))}]" for cell in cells]


def _summarise(quantities: xr.Dataset) -> pd.DataFrame:
    from inference.diagnostics.mixing import mixing  # ArviZ is slow to import

    parts = [
        np.column_stack([block.mean(axis=(1, 2)), block.std(axis=(1, 2)), *mixing(block)])
        for values in quantities.values()
        for block in _blocks(values)
    ]
    labels = [label for values in quantities.values() for label in _labels(values)]
    table = pd.DataFrame(
        np.vstack([np.empty((0, 4)), *parts]),
        index=pd.Index(labels, name="quantity"),
        columns=["mean", "sd", "r_hat", "ess_bulk"],
    )
    return table.assign(converged=_passes(table["r_hat"], table["ess_bulk"]))


def _mixing_problems(table: pd.DataFrame, quantities: xr.Dataset) -> list[str]:
    r_hat, ess = table["r_hat"], table["ess_bulk"]
    problems = []
    if r_hat.isna().any():
        name = r_hat.index[r_hat.isna()][0]
        problems.append(f"The draws of {name} are too few to judge, or not all finite.")
    if high := int((r_hat > MAX_R_HAT).sum()):
        problems.append(
            f"R-hat exceeds {MAX_R_HAT} for {high:,} of {len(table):,} quantities "
            f"({r_hat.max():.3f} for {r_hat.idxmax()})."
        )
    if low := int((ess < MIN_ESS).sum()):
        problems.append(
            f"Bulk ESS is under {MIN_ESS} for {low:,} of {len(table):,} quantities "
            f"({ess.min():.0f} for {ess.idxmin()})."
        )
    if r_hat.max() > SEPARATE_R_HAT and quantities.sizes["chain"] > 1:
        by_chain = [
            values.mean("draw").transpose("chain", ...).to_numpy().reshape(values["chain"].size, -1)
            for values in quantities.values()
        ]
        means = np.hstack(by_chain)[:, np.nanargmax(r_hat)]
        problems.append(
            f"The chains may be in different modes: their means of {r_hat.idxmax()} are "
            f"{', '.join(f'{mean:.4g}' for mean in means)}. Do not use their average."
        )
    return problems
