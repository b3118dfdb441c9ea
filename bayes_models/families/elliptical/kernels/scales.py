"""Volumes and shapes, given each slot's size and its sums of squares along the basis.

With a volume τ and a Wishart shape G, the precision under each pair of mclust's letters is

====== ======= ====== ======= ==================
EI, VI EE      VV     VE      EV
τ, τₖ  G       Gₖ     τₖ G    τ Gₖ / |Gₖ|^(1/d)
====== ======= ====== ======= ==================

All of these are conjugate but the shape of EV.
"""

import math

import numpy as np

from bayes_models.families.elliptical.kernels import wishart
from bayes_models.families.elliptical.kernels.core import (
    DRAW,
    GIBBS,
    KEEP,
    SHAPE,
    VOLUME,
    VOLUME_SHAPE,
    Core,
    count_groups,
    group_size,
    has,
    is_own,
    part,
    volume_rate,
)
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    gamma,
    move_gamma,
    multiply,
    set_to,
)
from bayes_models.numerics.positive import accepts
from bayes_models.numerics.tilted import tilted_step
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@subroutine()
def multiplier(core: Core, slot: int, d: int) -> float:
    """What a slot's shape is multiplied by."""
    if not has(core, VOLUME):
        return 1.0
    volume = part(core, VOLUME, slot)[0]
    if is_own(core, SHAPE):
        return volume * math.exp(-wishart.log_det(part(core, SHAPE, slot), d) / d)
    return volume


@subroutine()
def find_precisions(core: Core, slot: int, out: Floats) -> None:
    """The precisions along the basis, for a diagonal shape."""
    set_to(out, multiplier(core, slot, len(out)))
    root = part(core, SHAPE, slot)
    for i in range(len(root)):
        out[i] *= root[i] * root[i]


@subroutine()
def _move_unit_shape(core: Core, rng: np.random.Generator, slot: int, mode: int) -> float:
    """The shape S of EV, proposed as the direction of a Wishart matched to its conditional.

    Given the determinant of G = cS, that conditional is exp(−tr(AS)/2), with A = cR + τ · spread.
    A proposal may not look at c, and takes a typical value.
    """
    d, dof, prior_rate = len(core.values), core.shape_dof, core.shape_rate
    root, matrix = part(core, SHAPE, slot), core.matrices[0]
    rate, before = core.vectors[0, : len(root)], core.vectors[1, : len(root)]
    if mode == GIBBS:
        log_c = wishart.log_det(root, d) / d
    else:
        log_c = math.log(dof) - wishart.log_det_rate(prior_rate, d, matrix) / d
    set_to(rate, 0.0)
    add_multiple(rate, math.exp(log_c), prior_rate)
    add_multiple(rate, part(core, VOLUME, slot)[0], core.spread[slot])
    matched = math.exp(wishart.log_det_rate(rate, d, matrix) / d)
    freedom = (d - 1.0 if len(root) == d else 0.5 * d * (d + 1) - 1.0) / d
    matched += freedom if mode == GIBBS else freedom * (1.0 - dof / matched)
    matched = max(matched, dof)
    copy(before, root)
    weight = gain = 0.0
    for turn in range(0 if mode == GIBBS else 1, 2):
        if turn == 1 and mode != KEEP:
            wishart.draw(rng, root, matched, rate, d, matrix, mode)
        if mode == GIBBS:
            weight = -0.5 * wishart.trace(root, rate, d) * math.exp(-wishart.log_det(root, d) / d)
        else:
            weight = wishart.log_density(root, dof, prior_rate, d, matrix, True)
        weight -= wishart.log_density(root, matched, rate, d, matrix, True)
        gain = weight - gain
    if mode == GIBBS and not accepts(rng, gain):
        copy(root, before)
    if mode <= DRAW:  # the determinant is not in the likelihood, so it comes from the prior
        radius = gamma(rng, 0.5 * d * dof, 0.5 * wishart.trace(root, prior_rate, d))
        multiply(root, math.sqrt(radius))
    return weight


@subroutine()
def _move_shapes(core: Core, rng: np.random.Generator, slots: Ints, mode: int) -> float:
    d, matrix = len(core.values), core.matrices[0]
    log_ratio = 0.0
    for number in range(count_groups(core, SHAPE, slots, mode)):
        users = slots[number : number + group_size(core, SHAPE, slots)]
        root = part(core, SHAPE, users[0])
        if is_own(core, SHAPE) and has(core, VOLUME):
            log_ratio += _move_unit_shape(core, rng, users[0], mode)
            continue
        dof, rate = core.shape_dof, core.vectors[0, : len(root)]
        copy(rate, core.shape_rate)
        for slot in users:
            dof += core.sizes[slot]
            add_multiple(rate, multiplier(core, slot, d), core.spread[slot])
        if mode != KEEP:
            wishart.draw(rng, root, dof, rate, d, matrix, mode)
        if DRAW <= mode <= KEEP:
            log_ratio += wishart.log_density(
                root, core.shape_dof, core.shape_rate, d, matrix, False
            )
            log_ratio -= wishart.log_density(root, dof, rate, d, matrix, False)
    return log_ratio


@subroutine()
def _move_volumes(core: Core, rng: np.random.Generator, slots: Ints, mode: int) -> float:
    d = len(core.values)
    log_ratio = 0.0
    for number in range(count_groups(core, VOLUME, slots, mode)):
        users = slots[number : number + group_size(core, VOLUME, slots)]
        volume = part(core, VOLUME, users[0])
        size = squares = 0.0
        for slot in users:
            size += core.sizes[slot]
            if has(core, SHAPE):
                fit = wishart.trace(part(core, SHAPE, slot), core.spread[slot], d)
                squares += fit * multiplier(core, slot, d) / volume[0]
            else:
                for i in range(d):
                    squares += core.spread[slot, i]
        shape, rate = VOLUME_SHAPE, volume_rate(core)
        log_ratio += move_gamma(rng, volume, shape, rate, 0.5 * d * size, 0.5 * squares, mode)
    return log_ratio


@subroutine()
def _trade_volume_for_shape(core: Core, rng: np.random.Generator, slots: Ints) -> None:
    """Under VE, τₖ → cτₖ and G → G/c leave the likelihood as it is."""
    d, root = len(core.values), part(core, SHAPE, 0)
    volumes = 0.0
    for slot in slots:
        volumes += part(core, VOLUME, slot)[0]
    of_volumes, of_shape = len(slots) * VOLUME_SHAPE, 0.5 * d * core.shape_dof
    up, down = volume_rate(core) * volumes, 0.5 * wishart.trace(root, core.shape_rate, d)
    c = tilted_step(rng, of_volumes - of_shape, up, down, of_volumes + of_shape, 0.0, math.inf)
    multiply(root, 1.0 / math.sqrt(c))
    for slot in slots:
        part(core, VOLUME, slot)[0] *= c


@subroutine()
def move_scales(core: Core, rng: np.random.Generator, slots: Ints, mode: int) -> float:
    log_ratio = _move_shapes(core, rng, slots, mode) + _move_volumes(core, rng, slots, mode)
    if mode == GIBBS and is_own(core, VOLUME) and has(core, SHAPE):
        _trade_volume_for_shape(core, rng, slots)
    return log_ratio
