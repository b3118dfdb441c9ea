"""The priors of `densities`, with v = 1, as one PyMC distribution over the columns of all terms."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from bayes_models.selection.nonlocal_priors.densities import MOMENT, draw_term, log_constants
from bayes_models.selection.nonlocal_priors.step import NonlocalRV
from inference.arrays import Floats, Ints
from inference.compiled import kernel, source_digest


@kernel(inner=True, allocates=True)
def _draw(rng: np.random.Generator, term_of: Ints, kind: int, gap: float) -> Floats:
    out, first = np.empty(len(term_of)), 0
    for stop in range(1, len(out) + 1):
        if stop == len(out) or term_of[stop] != term_of[first]:
            draw_term(rng, kind, gap, 1.0, out, first, stop)
            first = stop
    return out


class GroupedMomentRV(NonlocalRV, RandomVariable):
    name = "grouped_moment"
    signature = "(n),(),(),()->(n)"
    dtype = "floatX"
    _print_name = ("GroupedMoment", "\\operatorname{GroupedMoment}")

    @classmethod
    def rng_fn(cls, rng: Any, term_of: Any, kind: Any, gap: Any, _: Any, size: Any) -> Any:
        given = term_of.ravel(), kind.item(), gap.item()
        draws = [_draw(rng, *given) for _ in range(math.prod(size or ()))]
        return np.reshape(draws, (*(size or ()), -1))


@numba_core_rv_funcify.register(GroupedMomentRV)
def _compiled_draw(op: Any, node: Any) -> Any:
    draw = numba_njit(lambda rng, term_of, kind, gap, _: _draw(rng, term_of, kind, gap))
    return draw, int(source_digest(__name__), 16)


class GroupedMoment(Continuous):
    """`term_of` numbers the terms from 0, in runs; `kind` is MOMENT or EXPONENTIAL."""

    rv_op = GroupedMomentRV()

    @classmethod
    def dist(cls, term_of: Ints, kind: int, gap: float, **options: Any) -> Any:
        constant = log_constants(kind, np.bincount(term_of), gap).sum()
        parameters = term_of, kind, np.float64(gap), constant
        return super().dist([pt.as_tensor(each) for each in parameters], **options)

    def support_point(rv: Any, size: Any, *_: Any) -> Any:
        return pt.ones_like(rv)

    def logp(value: Any, term_of: Any, kind: Any, gap: Any, constant: Any) -> Any:
        zeros = pt.zeros(term_of[-1] + 1)
        mean_square = zeros[term_of].inc(value**2) / zeros[term_of].inc(1.0)
        penalty = pt.switch(pt.eq(kind, MOMENT), pt.log(mean_square), -gap / mean_square)
        return constant + penalty.sum() - 0.5 * (value**2 + math.log(2 * math.pi)).sum()
