"""Bridge sampling for any model whose components are described by families."""

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
import xarray as xr

from bayes_models.families.elliptical.evidence import unidentified_basis
from bayes_models.families.joint import JointFamily
from inference.arrays import Floats, Ints
from inference.comparison.evidence.integral import Likelihood, integrate
from inference.comparison.evidence.result import Evidence
from inference.comparison.evidence.space import Values
from inference.comparison.evidence.symmetry import Symmetry, axes_along, own_values


def integrate_components(
    model: pm.Model,
    posterior: xr.Dataset,
    rng: np.random.Generator,
    joint: JointFamily,
    log_likelihood: Callable[[Values], Floats],
    *,
    needs: Sequence[str],
    dims: Sequence[str],
    exchangeable: Ints,
) -> Evidence:
    """`log_likelihood` gets the families' parameters, and the model's own that it `needs`.

    Components run along `dims`, and those at the places `exchangeable` can trade labels.
    """
    bases = [basis for part in joint.parts if (basis := unidentified_basis(part))]
    axes = axes_along(model, *dims)
    unidentified = {basis.name for basis in bases}.union(
        *(axes_along(model, basis.dim) for basis in bases)
    )
    identified = {name: own for name, own in axes.items() if name not in unidentified}

    def features(values: Values) -> Floats:
        blocks = [own_values(model, identified, values), *(b.identified(values) for b in bases)]
        return np.concatenate(blocks, axis=2)

    labels = Symmetry(axes, exchangeable, features, f"{dims[0]}s")
    symmetries = [labels] if len(exchangeable) > 1 else []
    for basis in bases:
        posterior = basis.prepared(posterior)
        symmetries += basis.symmetries(model)
    likelihood = Likelihood(log_likelihood, [*needs, *joint.parameters])
    charts = {basis.name: basis.chart for basis in bases}
    return integrate(model, posterior, rng, likelihood, symmetries, charts)
