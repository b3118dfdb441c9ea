"""From checked data to the specification of a model with a non-local prior."""

from bayes_models.selection.data import SelectionData
from bayes_models.selection.model_prior import ModelPrior
from bayes_models.selection.nonlocal_priors.basis import build_basis
from bayes_models.selection.nonlocal_priors.elicitation import (
    SMALLEST_EFFECT,
    require_positive,
    tau_for_effect,
)
from bayes_models.selection.nonlocal_priors.pilot import fit_pilot
from bayes_models.selection.nonlocal_priors.specification import NonlocalSpecification


def nonlocal_specification(
    data: SelectionData,
    model_prior: ModelPrior,
    *,
    prior: str,
    family: str,
    tau: float | None = None,
    smallest_effect: float | None = None,
) -> NonlocalSpecification:
    """Resolve τ; see ``bm.selection_model`` for the arguments."""
    if tau is not None and smallest_effect is not None:
        raise ValueError("Give `tau=` or `smallest_effect=`, not both.")
    if data.forced.all():
        raise ValueError("Every term is forced in by `include=`, so there is nothing to select.")
    stated = tau is not None or smallest_effect is not None
    if tau is None:
        effect = SMALLEST_EFFECT[family] if smallest_effect is None else smallest_effect
        tau = tau_for_effect(effect, prior)
    tau = require_positive("tau", tau)
    basis, pilot, variance = build_basis(data), None, tau
    if family == "gaussian":
        pilot = fit_pilot(data, basis, model_prior.max_size)
        if not stated and prior != "t-mom":  # which learns the scale of the effects
            variance = max(tau, pilot.least_variance(data, prior))
    return NonlocalSpecification(data, model_prior, prior, tau, variance, basis, pilot)
