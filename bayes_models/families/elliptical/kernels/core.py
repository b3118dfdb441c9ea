"""The arrays that every covariance structure shares, and the parts of a component's parameters.

Each structure writes a component's precision matrix as B′ diag(p) B. The *basis* B is the
identity, a rotation or a unit triangle; a factor model adds loadings to the inverse instead. The
*precisions* p are a volume times a shape. Each part is absent, shared or the component's own.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from inference.arrays import Floats, Ints
from inference.references import read_field
from inference.subroutines import options, subroutine

# Parts, as rows of `Core.layout`. SHAPE holds square roots of precisions.
PARTS = 8
MEAN, MEAN_PRECISION, DOF, VOLUME, SHAPE, BASIS, TYPICAL_VOLUME, TYPICAL_SHAPE = range(PARTS)
START, SIZE, STRIDE = range(3)

# What a move does to its parameters: a Markov step on the posterior; a draw from the proposal q;
# nothing; or a point estimate. DRAW and KEEP return log prior − log q.
GIBBS, DRAW, KEEP, BEST = range(4)

# Rows of `Core.lines`, which hold one number for each row of a block.
DISTANCE, CORRECTION, ABSENT, COPIES, WEIGHT, PARTIAL = range(6)

#: The prior of a mean is multivariate t with these degrees of freedom.
MEAN_DOF = 2.0
#: The shape of the gamma prior of an inverse volume.
VOLUME_SHAPE = 1.5
#: The rate of the Wishart prior of the loadings' precision Ψ. If Ψ were fixed, then with more
#: columns than rows it would decide the factors' variances, whatever the data.
LOADING_RATE = 0.2
#: The gamma prior of the degrees of freedom of a t family (Juárez and Steel, 2010).
DOF_SHAPE, DOF_RATE = 2.0, 0.1


class Core(NamedTuple):
    """One chain's arrays. There are d columns and q factors, and the last slot is spare."""

    theta: Floats  # the sampler's slots, the spare one, a start, a copy, and the shared parts
    layout: Ints  # parts × (START, SIZE, STRIDE); the stride of a shared part is 0
    values: Floats  # d × rows, NaN where missing
    incomplete: bool
    factors: int
    # Priors
    column_precisions: Floats  # the inverse of each column's variance
    shape_dof: float
    directions: Floats  # d × d, read only for a matrix
    bounds: Floats  # 2 × the typical variances: the shape's, then the volume's
    shape_rate: Floats  # d, or d² for a matrix; see typical.find_shape_rate
    # Derived from each slot's parameters
    precisions: Floats  # slots × d
    root: Floats  # see dense.py and low_rank.py
    inner: Floats
    log_norm: Floats  # slots × the number of missing cells in a row
    # Statistics of each slot's rows
    sizes: Floats
    gram: Floats  # see moments.collect
    spread: Floats  # sums of squares along the basis, laid out as `shape_rate`
    # Scratch
    block: Floats  # (1 + q + d) × rows of a block: ones, factors, cells
    lines: Floats
    matrices: Floats
    vectors: Floats
    indices: Ints
    gaps: Ints  # see gaps.py
    packed: Floats  # d × lanes: the cells of each lane's row
    reach: Ints  # see lanes.py
    lane_matrix: Floats
    lane_vector: Floats


@intrinsic
def part(_: Any, core: Any, which: Any, slot: Any) -> Any:
    """``part(core, which, slot)`` is a view of that part; an absent one is empty.

    A kernel without reference counts may not return a view, so this is written in LLVM's terms.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        theta, layout = (
            context.make_array(kind)(
                context, builder, read_field(context, builder, core, values[0], name)
            )
            for kind, name in zip(core.target, ("theta", "layout"), strict=False)
        )
        row = builder.gep(layout.data, [builder.mul(values[1], values[1].type(3))])
        start, size, stride = (
            builder.load(cgutils.gep(builder, row, field)) for field in (START, SIZE, STRIDE)
        )
        theta.data = builder.gep(theta.data, [builder.add(start, builder.mul(values[2], stride))])
        theta.shape, theta.nitems = cgutils.pack_array(builder, [size]), size
        theta.meminfo = theta.meminfo.type(None)
        return theta._getvalue()

    return core.target[0](core, numba.int64, numba.int64), generate


@subroutine(inline=True)
def has(core: Core, which: int) -> bool:
    return core.layout[which, SIZE] > 0


@subroutine(inline=True)
def is_own(core: Core, which: int) -> bool:
    return core.layout[which, STRIDE] > 0


@subroutine(inline=True)
def volume_rate(core: Core) -> float:
    typical = part(core, TYPICAL_VOLUME, 0)
    return VOLUME_SHAPE * (typical[0] if len(typical) else 1.0)


@subroutine()
def count_groups(core: Core, which: int, slots: Ints, mode: int) -> int:
    """How many copies of a part a move visits. Only a Markov step touches a shared one."""
    if is_own(core, which):
        return len(slots)
    return 1 if has(core, which) and mode == GIBBS and len(slots) else 0


@subroutine(inline=True)
def group_size(core: Core, which: int, slots: Ints) -> int:
    """Copy number g of a part is used by this many slots, from ``slots[g]`` on."""
    return 1 if is_own(core, which) else len(slots)


class Tag(NamedTuple):
    """A value whose class holds functions for `dispatched`."""

    unused: int = 0


def dispatched[F: Callable[..., Any]](signature: F) -> F:
    """Make kernels' calls of this function run the same-named attribute of its first argument.

    The choice is made when compiling, so a user of one structure compiles no other.
    """

    @wraps(signature)
    def choose(tag: Any, *_: Any) -> Any:
        chosen = getattr(tag.instance_class, signature.__name__)
        return lambda tag, *others: chosen(tag, *others)

    numba.extending.overload(signature, jit_options=options(inline=True), strict=False)(choose)
    return signature
