"""Bridge sampling for any model whose components are described by families."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pymc as pm
import xarray as xr

from bayes_models.families.elliptical.evidence import unidentified_basis
from bayes_models.families.joint import JointFamily
from bayes_models.families.latent.evidence import fix_rotation
from inference.arrays import Floats, Ints
from inference.comparison.evidence.charts import Chart
from inference.comparison.evidence.integral import Likelihood, integrate
from inference.comparison.evidence.result import Evidence
from inference.comparison.evidence.space import Values
from inference.comparison.evidence.symmetry import Symmetry, axes_along, own_values

#: About how long a row's density takes under one component, and how much each column adds.
_SECONDS_EACH, _SECONDS_A_COLUMN = 3e-9, 0.8e-9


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
    counts: Floats,
) -> Evidence:
    """`log_likelihood` gets the families' parameters, and the model's own that it `needs`.

    Components run along `dims`, and those at the places `exchangeable` can trade labels. Each
    row counts as many times as `counts` says.
    """
    each_row = float(np.linalg.norm([part.density_error for part in joint.parts]))
    noise = _simulation_noise(each_row, float(np.linalg.norm(counts)))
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
    charts: dict[str, Callable[[Floats], Chart]] = {basis.name: basis.chart for basis in bases}
    for part in joint.parts:
        if "unmixing" in part.parameters:
            posterior, chart = fix_rotation(part, posterior)
            charts[part.name("unmixing")] = partial(_already_fitted, chart)
    for basis in bases:
        posterior = basis.prepared(posterior)
        symmetries += basis.symmetries(model)
    each = _SECONDS_EACH + _SECONDS_A_COLUMN * len(joint.columns) + joint.simulation_seconds
    seconds = each * len(joint) * posterior.sizes[dims[0]]
    likelihood = Likelihood(log_likelihood, [*needs, *joint.parameters], seconds=seconds)
    found = integrate(model, posterior, rng, likelihood, symmetries, charts)
    return found.times(noise)


def _already_fitted(chart: Chart, pilot: Floats) -> Chart:
    return chart


def _simulation_noise(each_row: float, root_rows: float) -> Evidence:
    """Noise in an unbiased likelihood lowers the estimate by up to half the variance of its log."""
    sd = each_row * root_rows
    problem = (
        "The likelihood is simulated too roughly for so many rows: give the family "
        f"`tolerance={0.9 / root_rows:.2g}`, which takes longer, or use cross-validation."
    )
    if sd > 2:
        raise ValueError(problem)
    return Evidence(0.0, sd * sd / 2, "simulation", (problem,) if sd > 1 else ())
