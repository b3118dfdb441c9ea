"""A model with its checked draws: what each criterion starts from."""

from dataclasses import dataclass

import pymc as pm
import xarray as xr

from inference.comparison.units import DeclaredUnits, LeavesOut, Units
from inference.diagnostics.convergence import diagnose
from inference.sampling.contract import Specification, find_specification
from inference.sampling.edits import find_difference
from inference.sampling.provenance import check_data, check_origin, check_variables


@dataclass(frozen=True, eq=False)
class Fit:
    """`specification` is None for a model that was edited, or never had one."""

    model: pm.Model
    post: xr.DataTree
    specification: Specification | None

    @property
    def posterior(self) -> xr.Dataset:
        return self.post["posterior"].to_dataset()

    @property
    def converged(self) -> bool:
        stored = self.post.attrs.get("converged")
        return diagnose(self.model, self.post).converged if stored is None else bool(stored)

    def units(self, unit: str | None, var_name: str | None) -> Units:
        if isinstance(self.specification, LeavesOut):
            return self.specification.units(self.posterior, unit)
        stored = "log_likelihood" in self.post.children
        if not stored and unit not in (None, "row", "patient", "observation"):
            raise ValueError(
                f"This model leaves out single observations, and has no unit={unit!r}. To leave "
                "out groups, store their log-likelihoods in the tree's log_likelihood group."
            )
        return DeclaredUnits(self.model, self.post, var_name)


def checked_fit(model: pm.Model, post: xr.DataTree) -> Fit:
    """Refuse draws of another model, or of other data."""
    specification = find_specification(model)
    if specification is None:
        check_variables(model, post)
        check_data(model, post)
        return Fit(model, post, None)
    reference = specification.reference
    check_origin(model, post, specification, reference)
    return Fit(model, post, None if find_difference(model, reference) else specification)
