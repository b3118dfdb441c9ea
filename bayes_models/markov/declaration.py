"""The hidden Markov model as PyMC declares it, with the states summed out."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from bayes_models.markov.draws import against_staying
from bayes_models.markov.forward import Forward
from bayes_models.markov.messages import SMALLEST, simulate_path
from bayes_models.markov.powers import matrix_powers
from bayes_models.markov.series import Series
from bayes_models.markov.transitions import COEF_SD, FREE_START
from inference.arrays import Floats

STATE, MOVE = "state", ("state", "next_state")


def declare(series: Series, prior: Floats) -> pm.Model:
    """`prior` has the Dirichlet counts of the transition matrix."""
    joint, states = series.rows.joint, len(prior)
    coords = dict.fromkeys(MOVE, range(states)) | {"observed_column": list(map(str, joint.columns))}
    with pm.Model(coords=coords, model=None) as model:
        model.add_coord("row", length=len(joint))
        model.add_coord("link", length=len(series.links.powers))
        bases = _declare_chain(series, prior)
        # As floats, since pm.Data would cut integers to 32 bits.
        steps = pm.Data("link_steps", np.maximum(series.links.powers, 1.0), dims="link")
        kinds = pm.Data("row_link", series.links.kinds, dims="row")
        joint.declare(STATE)
        inputs = [bases, steps, kinds, *(model[n] for n in (*joint.parameters, *joint.covariates))]
        cores = (
            f"({','.join(f'n{place}_{axis}' for axis in range(each.ndim))})"
            for place, each in enumerate(inputs)
        )
        op = SeriesRV(series, signature=f"{','.join(cores)}->({len(joint)},{len(joint.columns)})")
        _, rows = op(*inputs, rng=pt.random.shared_rng(seed=None), return_next_rng=True)
        dims = "row", "observed_column"
        model.register_rv(rows, "observation", observed=series.observations, dims=dims)
    return model


def _declare_chain(series: Series, prior: Floats) -> Any:
    """The one-step matrix of each kind of link."""
    links, states = series.links, len(prior)
    transition = _dirichlet("transition", prior, MOVE)
    if terms := series.predictors.terms:
        pm.modelcontext(None).add_coord("transition_term", terms)
        dims = (*MOVE, "transition_term")
        standard = pm.Normal("transition_standard", 0, COEF_SD, dims=dims)
        pm.Deterministic("transition_coef", against_staying(standard, states, series), dims=dims)
        covariates = pm.Data("link_covariates", links.design[:, 1:], dims=("link", dims[2]))
        logits = pt.log(transition) + pt.tensordot(covariates, standard, (1, 2))
        bases = pt.special.softmax(logits, axis=2)
    else:
        bases = pt.broadcast_to(transition, (len(links.powers), states, states))
    if links.powers[0] == FREE_START:
        bases = bases[0].set(_dirichlet("initial", np.ones(states), (STATE,)))
    return pt.maximum(bases, SMALLEST)


def _dirichlet(name: str, counts: Floats, dims: tuple[str, ...]) -> Any:
    if len(counts) == 1:
        return pm.Deterministic(name, pt.constant(np.ones_like(counts), dtype="float64"), dims=dims)
    return pm.Dirichlet(name, counts, dims=dims)


class SeriesRV(RandomVariable):
    """All rows in time order, given the chain's links and the families' variables.

    The log-density is one number, and is of the observed cells. A draw has every cell.
    """

    __props__ = (*RandomVariable.__props__, "series")
    name, dtype = "hidden_markov_series", "float64"
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")

    def __init__(self, series: Series, **options: Any) -> None:
        self.series = series
        super().__init__(**options)

    def __str__(self) -> str:
        return "hidden_markov_series_rv"

    def named(self, variables: Any) -> dict[str, Any]:
        joint = self.series.rows.joint
        return dict(zip((*joint.parameters, *joint.covariates), variables, strict=True))

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Floats:
        bases, steps, kinds, *variables, _ = arguments
        path = np.empty(len(kinds), np.int64)
        simulate_path(
            matrix_powers(bases, steps), np.array(kinds, int), rng.random(len(path)), path
        )
        return self.series.rows.joint.blank().fill(self.named(variables), path, rng)


@_logprob.register(SeriesRV)
def _log_density(op: SeriesRV, values: Any, rng: Any, size: Any, *inputs: Any, **_: Any) -> Any:
    bases, steps, kinds, *variables = inputs
    logs = op.series.rows.joint.log_density(op.named(variables), values[0])
    return Forward()(logs.T, bases, steps, kinds)[0]


@numba_core_rv_funcify.register(SeriesRV)
def _draw_in_python(op: SeriesRV, node: Any) -> None:
    """All rows are drawn by one call into NumPy, so PyTensor's warning about speed is idle."""
    warnings.filterwarnings("ignore", f"Numba will use object mode to run {op}")
    raise NotImplementedError
