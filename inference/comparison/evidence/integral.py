"""From a model and its draws to the arrays that bridge sampling takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.transforms import CircularTransform

from inference.arrays import Floats
from inference.comparison.evidence.bridge import bridge
from inference.comparison.evidence.charts import Angles, Chart
from inference.comparison.evidence.modes import missed_modes, narrow_necks
from inference.comparison.evidence.result import Evidence
from inference.comparison.evidence.space import Space, Values
from inference.comparison.evidence.symmetry import Region, Symmetry, find_symmetries

MAX_DIMENSION = 3000
#: An attribute of a posterior whose draws must all be used, however costly the likelihood.
ALL_DRAWS = "use_all_draws"
#: Regions and charts are fitted to this share of each chain, which then takes no further part.
_PILOT_SHARE = 0.1

type Charts = Mapping[str, Callable[[Floats], Chart]]


class Likelihood(NamedTuple):
    """A model's own code for the log-likelihood of many draws, in place of the declared one.

    It is given the free variables and the Deterministics that it `needs`. Free variables that it
    has `integrated` out are left out of the draws, and their priors with them. `seconds` is
    about how long one draw takes.
    """

    log: Callable[[Values], Floats]
    needs: Sequence[str] = ()
    integrated: Sequence[str] = ()
    seconds: float = 0.0


def integrate(
    model: pm.Model,
    posterior: xr.Dataset,
    rng: np.random.Generator,
    likelihood: Likelihood | None = None,
    symmetries: Sequence[Symmetry] = (),
    charts: Charts | None = None,
    diverged: bool = False,
) -> Evidence:
    """Integrate the model's density over its free variables, which must be continuous.

    Without a `likelihood` of the model's own, the declared one is used, and symmetries and other
    modes are sought; so are funnels, if any transition `diverged`.
    """
    chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
    free = [v for v in model.free_RVs if not likelihood or v.name not in likelihood.integrated]
    values, declared = _flat_draws(posterior, free), likelihood is None and not charts
    if likelihood is None:
        space = Space(model, values)
        symmetries = find_symmetries(model, space, values)
    else:
        space = Space(model, values, free, likelihood.needs)
    circular = (v for v in free if isinstance(model.rvs_to_transforms[v], CircularTransform))
    charts = {each.name: Angles for each in circular} | dict(charts or {})

    skipped = math.ceil(_PILOT_SHARE * length) if symmetries or charts else 0
    pilot = np.tile(np.arange(length) < skipped, chains)
    regions = []
    for symmetry in symmetries:
        regions.append(Region(symmetry, _rows(values, pilot)))
        values = regions[-1].moved_in(values)
    unconstrained = space.unconstrained(values)
    if not all(np.isfinite(each).all() for each in unconstrained.values()):
        problem = "Some draws lie on or beyond a parameter's bound, where they cannot be weighed."
        return Evidence(math.nan, math.inf, "bridge sampling", (problem,))
    fitted = {name: charts.get(name, Chart)(each[pilot]) for name, each in unconstrained.items()}
    parts = [fitted[name].coordinates(each[~pilot]) for name, each in unconstrained.items()]
    edges = np.cumsum([part.shape[1] for part in parts])[:-1]

    def log_density(points: Floats) -> Floats:
        pieces = zip(fitted.values(), np.split(points, edges, axis=1), strict=True)
        arrays, volumes = zip(*(chart.values(piece) for chart, piece in pieces), strict=True)
        logs, found = space.log_density(dict(zip(fitted, arrays, strict=True)))
        logs += sum(volumes)
        factors = [region.log_weight for region in regions]
        for factor in factors + ([likelihood.log] if likelihood else []):
            if (possible := np.isfinite(logs)).any():
                logs[possible] += factor(_rows(found, possible))
        return logs

    points = np.concatenate(parts, axis=1, dtype=float).reshape(chains, length - skipped, -1)
    seconds = likelihood.seconds if likelihood and not posterior.attrs.get(ALL_DRAWS) else 0.0
    with np.errstate(all="ignore"):  # proposals reach far into the tails
        result = bridge(points, log_density, rng, seconds)
        if declared and result.reliable:
            shapes = {name: each.shape[1:] for name, each in unconstrained.items()}
            flat = points.reshape(-1, points.shape[2])
            missed = narrow_necks(flat, log_density, shapes) if diverged else ()
            missed = missed or missed_modes(flat, log_density, result.log, shapes, rng)
            result = replace(result, problems=missed)
    return replace(result, notes=(*(symmetry.note for symmetry in symmetries), *result.notes))


def _flat_draws(posterior: xr.Dataset, variables: list[Any]) -> Values:
    arrays = {v.name: posterior[v.name].transpose("chain", "draw", ...) for v in variables}
    for variable in variables:
        stored, declared = arrays[variable.name].shape[2:], variable.type.shape
        if len(stored) != len(declared) or any(
            wanted not in (None, length) for length, wanted in zip(stored, declared, strict=True)
        ):
            raise ValueError(
                f"The posterior does not belong to this model: {variable.name!r} has the shape "
                f"{stored}, not {declared}."
            )
    dimension = sum(math.prod(each.shape[2:]) for each in arrays.values())
    if dimension > MAX_DIMENSION:
        raise ValueError(
            f"Bridge sampling takes at most {MAX_DIMENSION:,} parameters, not {dimension:,}. "
            "Integrate some out, or compare models by cross-validation."
        )
    return {name: each.to_numpy().reshape(-1, *each.shape[2:]) for name, each in arrays.items()}


def _rows(values: Values, rows: np.ndarray) -> Values:
    return {name: each[rows] for name, each in values.items()}
