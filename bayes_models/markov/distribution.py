"""``bm.HiddenMarkov`` and ``bm.forward_log_likelihood``, for users' own PyMC models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.distributions.shape_utils import change_dist_size, convert_shape
from pymc.logprob.abstract import _logprob, _logprob_helper
from pymc.util import check_dist_not_registered
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.op import RandomVariable

from bayes_models.markov.forward import Forward
from bayes_models.markov.messages import simulate_path
from inference.arrays import Ints
from inference.compiled import source_digest


def forward_log_likelihood(
    log_density: Any, transition: Any, initial: Any = None, lengths: Sequence[int] | None = None
) -> Any:
    """The log-likelihood of a hidden Markov chain with any emissions, for ``pm.Potential``.

    Parameters
    ----------
    log_density
        Steps × states: the log-density of each step's data in each state, and 0 where missing.
    transition, initial, lengths
        As for `HiddenMarkov`.

    Examples
    --------
    >>> import bayes_models as bm, numpy as np
    >>> density = np.log([[0.5, 0.1], [0.5, 0.1]])
    >>> value = bm.forward_log_likelihood(density, np.eye(2), initial=[0.5, 0.5])
    >>> print(np.exp(value.eval(mode="FAST_COMPILE")).round(4))
    0.13
    """
    log_density = pt.as_tensor(log_density)
    if log_density.ndim != 2:
        raise ValueError("`log_density` must be shaped steps × states.")
    return _marginal(log_density.T, *_links(transition, initial, lengths, log_density.shape[0]))


def _links(transition: Any, initial: Any, lengths: Any, steps: Any) -> tuple[Any, Any]:
    """Matrices, and the one by which each step is entered, as ``messages.py`` has them."""
    transition = pt.as_tensor(transition).astype("float64")
    if transition.ndim not in (2, 3):
        raise ValueError("`transition` must be states × states, or (steps − 1) × states × states.")
    states = transition.shape[-1]
    if initial is None:
        if transition.ndim == 3:
            raise ValueError("Transitions that vary have no stationary start: give `initial`.")
        balance = (pt.eye(states) - transition + 1).T
        initial = pt.maximum(pt.linalg.solve(balance, pt.ones(states), b_ndim=1), 0.0)
    restart = pt.broadcast_to(pt.as_tensor(initial).astype("float64"), (1, states, states))
    matrices = pt.concatenate([restart, pt.atleast_3d(transition)])
    if transition.ndim == 3:
        steps = _require(steps, pt.eq(transition.shape[0], steps - 1), "steps − 1 transitions")
    starts = np.zeros(1, np.int64)
    if lengths is not None:
        lengths = np.asarray(lengths)
        if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or not (lengths > 0).all():
            raise ValueError("`lengths` must be a list of positive whole numbers.")
        starts = lengths.cumsum() - lengths
        steps = _require(steps, pt.eq(steps, lengths.sum()), "`lengths` that sum to the steps")
    kinds = pt.arange(steps) if transition.ndim == 3 else pt.ones(steps, "int64")
    return matrices, kinds[starts].set(0)


def _require(value: Any, condition: Any, what: str) -> Any:
    return CheckAndRaise(ValueError, f"A hidden Markov chain needs {what}.")(value, condition)


def _marginal(log_density: Any, matrices: Any, kinds: Any) -> Any:
    """`log_density` is states × steps."""
    value = Forward()(log_density, matrices, pt.ones(matrices.shape[0], "int64"), kinds)[0]
    return check_parameters(
        value,
        matrices >= 0,
        pt.abs(matrices.sum(axis=2) - 1) < 1e-6,
        msg="initial and each row of transition are probabilities that sum to 1",
    )


class PathRV(RandomVariable):
    """The hidden states."""

    name, signature, dtype = "markov_path", "(m,k,k),(t)->(t)", "int64"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, matrices: Any, kinds: Any, size: Any) -> Ints:
        path = np.empty(len(kinds), np.int64)
        simulate_path(np.array(matrices, order="C"), np.array(kinds), rng.random(len(path)), path)
        return path


@numba_core_rv_funcify.register(PathRV)
def _compiled_path(op: PathRV, node: Any) -> tuple[Any, int]:
    @numba_njit
    def markov_path(rng: Any, matrices: Any, kinds: Any) -> Any:
        path = np.empty(len(kinds), np.int64)
        simulate_path(matrices.copy(), kinds.copy(), rng.random(len(path)), path)
        return path

    return markov_path, int(source_digest(__name__), 16)


class HiddenMarkovRV(SymbolicRandomVariable):
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")

    @classmethod
    def rv_op(cls, matrices: Any, kinds: Any, present: Any, emissions: Any) -> Any:
        """`emissions` has a draw for each step and state."""
        inputs = [pt.random.shared_rng(seed=None), matrices, kinds, present, emissions]
        rng, matrices, kinds, _, emissions = inner = [each.type() for each in inputs]
        next_rng, path = PathRV()(matrices, kinds, rng=rng, return_next_rng=True)
        support = "".join(f",s{axis}" for axis in range(emissions.ndim - 2))
        return cls(
            inputs=inner,
            outputs=[next_rng, emissions[pt.arange(path.shape[0]), path]],
            extended_signature=f"[rng],(m,k,k),(t),(t),(t,k{support})->[rng],(t{support})",
        )(*inputs)

    def update(self, node: Any) -> dict[Any, Any]:
        return {node.inputs[0]: node.outputs[0]}


class HiddenMarkov(pm.Distribution):
    """An observed series whose steps come from the states of a hidden Markov chain.

    The states are summed out by a compiled forward algorithm with an exact gradient, so NUTS
    applies. The log-density is one number for the whole series.

    Parameters
    ----------
    transition
        States × states, each row summing to 1; or one such matrix for each move from a step to
        the next. Zeros are allowed.
    emission
        A distribution made by ``.dist()``, with the states as its last batch dimension, as for
        ``pm.Mixture``. It may have the steps before them.
    initial
        The probabilities of the first state. By default, the stationary distribution.
    lengths
        The lengths of independent sequences that lie end to end.
    observed
        The series. A step that is NaN is missing, and is integrated out.

    Examples
    --------
    >>> import bayes_models as bm, numpy as np, pymc as pm
    >>> with pm.Model() as model:
    ...     moves = pm.Dirichlet("moves", np.ones((2, 2)))
    ...     level = pm.Normal("level", [-1, 1])
    ...     y = bm.HiddenMarkov("y", moves, pm.Normal.dist(level), observed=[-2, np.nan, 1, 2])
    >>> model.observed_RVs
    [y]
    """

    rv_type = HiddenMarkovRV
    rv_op = HiddenMarkovRV.rv_op

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        if observed is not None and not isinstance(observed, pt.TensorVariable):
            observed = np.ma.filled(np.ma.asarray(observed, float), np.nan)
            blank = np.isnan(observed).reshape(len(observed), -1)
            present = kwargs["present"] = ~blank.any(axis=1)
            if (blank.all(axis=1) == present).any() or not present.any():
                raise ValueError(
                    f"Each step of {name!r} must be wholly observed or wholly missing, and one "
                    "must be observed. Otherwise use bm.forward_log_likelihood."
                )
            observed = observed[np.where(present, np.arange(len(present)), present.argmax())]
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        transition: Any,
        emission: Any,
        initial: Any = None,
        lengths: Sequence[int] | None = None,
        *,
        present: Any = None,
        shape: Any = None,
    ) -> Any:
        op = getattr(getattr(emission, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable):
            raise TypeError("`emission` must be a distribution such as pm.Normal.dist(mu, sigma).")
        check_dist_not_registered(emission)
        if emission.ndim - op.ndim_supp not in (1, 2):
            raise ValueError("The batch shape of `emission` must be (states,) or (steps, states).")
        if shape is None or len(shape := convert_shape(shape)) != 1 + op.ndim_supp:
            raise ValueError(
                "Give `observed`, `shape` or `dims`: the steps, then one step's shape."
            )
        steps = pt.as_tensor(shape[0]).astype("int64")
        matrices, kinds = _links(transition, initial, lengths, steps)
        present = pt.ones(steps, "bool") if present is None else pt.as_tensor(present)
        emissions = change_dist_size(emission, (steps, emission.shape[-1 - op.ndim_supp]))
        return cls.rv_op(matrices, kinds, present, emissions)


@_logprob.register(HiddenMarkovRV)
def _log_density(op: Any, values: Any, rng: Any, *inputs: Any, **_: Any) -> Any:
    matrices, kinds, present, emissions = inputs
    node = emissions.owner
    if isinstance(node.op, RandomVariable):
        # With the steps as the inner axis, PyTensor's loops are long enough to vectorise.
        stream, size, *parameters = node.inputs
        turned = (each.swapaxes(0, 1) for each in parameters)
        logs = _logprob(
            node.op, (values[0][np.newaxis],), stream, pt.stack([size[1], size[0]]), *turned
        )
    else:
        logs = _logprob_helper(emissions, values[0][:, np.newaxis]).T
    return _marginal(pt.switch(present, logs, 0.0), matrices, kinds)


@_support_point.register(HiddenMarkovRV)
def _typical_series(op: Any, rv: Any, *inputs: Any) -> Any:
    return support_point(inputs[-1])[:, 0]
