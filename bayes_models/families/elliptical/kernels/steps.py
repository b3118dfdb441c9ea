"""The four kernels of the family contract, for any covariance structure."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_models.families.contract import Kernels, Members
from bayes_models.families.elliptical.kernels.cholesky import Autoregression
from bayes_models.families.elliptical.kernels.core import (
    BASIS,
    BEST,
    DOF,
    DOF_RATE,
    DOF_SHAPE,
    DRAW,
    GIBBS,
    KEEP,
    MEAN,
    MEAN_DOF,
    MEAN_PRECISION,
    STRIDE,
    VOLUME,
    Core,
    dispatched,
    has,
    is_own,
    part,
)
from bayes_models.families.elliptical.kernels.dense import Dense
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    gamma,
    move_gamma,
    residual,
    set_to,
)
from bayes_models.families.elliptical.kernels.loadings import Loadings
from bayes_models.families.elliptical.kernels.low_rank import LowRank
from bayes_models.families.elliptical.kernels.matrix import Matrix
from bayes_models.families.elliptical.kernels.moments import (
    add_log_densities,
    collect,
    log_likelihood,
    recentre,
    set_log_norm,
)
from bayes_models.families.elliptical.kernels.rotation import Rotation
from bayes_models.families.elliptical.kernels.tails import stretch, update_dof
from bayes_models.families.elliptical.kernels.typical import find_shape_rate, move_typical
from bayes_models.numerics.positive import accepts
from inference.arrays import Floats, Ints
from inference.references import refer_to
from inference.subroutines import subroutine

_EM_STEPS, _EM_ERROR = 4, 0.3
#: A slot holds outliers if it has at most this many rows, and they lie this far out.
_FEW, _FAR = 5, 5.0


class EllipticalState(NamedTuple):
    """The types of `form` and `structure` choose the code, so each structure compiles apart."""

    components: Floats  # views of core.theta
    shared: Floats
    core: Core
    form: Dense | LowRank
    structure: Matrix | Rotation | Autoregression | Loadings


@dispatched
def derive(structure: Any, core: Core, slot: int) -> float:
    """Compute what the distances need, and return half the log-determinant of the precision."""
    raise NotImplementedError


@dispatched
def move_covariance(
    structure: Any, core: Core, rng: np.random.Generator, slots: Ints, mode: int
) -> float:
    """Move the volumes, shapes and bases, given the slots' sizes and Gram matrices.

    In all modes but GIBBS there is one slot, and the spare one holds an estimate to start from.
    """
    raise NotImplementedError


@dispatched
def move_mean(
    form: Any, core: Core, rng: np.random.Generator, slot: int, weight: float, centre: Floats,
    strength: float, mode: int,
) -> float:  # fmt: skip
    """Move the mean under its normal conditional, and return that log-density, without 2π.

    The rows have this total weight and centre. `strength` multiplies the prior's precision.
    """
    raise NotImplementedError


@subroutine()
def _squared_length(core: Core, mean: Floats) -> float:
    total = 0.0
    for c in range(len(mean)):
        total += core.column_precisions[c] * mean[c] * mean[c]
    return total


@subroutine()
def _move_location(
    form: Any, core: Core, rng: np.random.Generator, slot: int, origin: int, mode: int
) -> float:
    """Move the mean and its prior's precision. The Gram matrix is about the mean of `origin`."""
    d, weight = len(core.values), core.gram[slot, 0, 0]
    mean, centre = part(core, MEAN, slot), core.vectors[2, :d]
    strength = part(core, MEAN_PRECISION, slot)
    copy(centre, part(core, MEAN, origin))
    more_shape = more_rate = 0.0
    if weight > 0.0:
        add_multiple(centre, 1.0 / weight, core.gram[slot, 0, 1 + core.factors :])
        more_shape = 0.5 * d
        more_rate = 0.5 * _squared_length(core, mean if mode == GIBBS else centre)
    half = 0.5 * MEAN_DOF
    log_ratio = move_gamma(rng, strength, half, half, more_shape, more_rate, mode)
    log_ratio -= move_mean(form, core, rng, slot, weight, centre, strength[0], mode)
    for c in range(0 if mode == GIBBS else d):
        log_ratio += 0.5 * math.log(strength[0] * core.column_precisions[c])
    return log_ratio - 0.5 * strength[0] * _squared_length(core, mean)


@subroutine(hot=True)
def _start_spare(core: Core, slot: int, rows: Ints, weights: Floats) -> float:
    """Give the spare slot the start and the rows' means. Returns the share of cells seen."""
    spare = len(core.sizes) - 1
    for which in range(len(core.layout)):
        source = slot if which == DOF else spare + 1
        copy(part(core, which, spare), part(core, which, source))
    mean = part(core, MEAN, spare)
    seen = cells = 0.0
    for c in range(len(mean)):
        column, total, size = core.values[c], 0.0, 0.0
        for e in range(len(rows)):
            value, weight = column[np.uint64(rows[e])], weights[e]
            total += weight * residual(value, 0.0)
            size += weight if value == value else 0.0
            cells += weight
        mean[c] = total / size if size else 0.0
        seen += size
    return seen / cells if seen else 0.0


@subroutine()
def _refresh(structure: Any, core: Core, slot: int) -> None:
    set_log_norm(core, slot, derive(structure, core, slot))


@subroutine()
def _propose_covariance(
    structure: Any, core: Core, rng: np.random.Generator, slot: int, share: float, mode: int
) -> float:
    """Propose from a share of the spare slot's statistics."""
    spare = len(core.sizes) - 1
    core.sizes[slot] = share * core.sizes[spare] if share else 0.0
    for a in range(core.gram.shape[1]):
        set_to(core.gram[slot, a], 0.0)
        if share:
            add_multiple(core.gram[slot, a], share, core.gram[spare, a])
    log_ratio = move_covariance(structure, core, rng, core.indices[1, slot : slot + 1], mode)
    _refresh(structure, core, slot)
    return log_ratio


@subroutine()
def _propose_slot(
    form: Any, structure: Any, core: Core, rng: np.random.Generator, slot: int, rows: Ints,
    weights: Floats, mode: int,
) -> float:  # fmt: skip
    """Fit the spare slot by a few EM steps, and propose from its expected statistics."""
    d, spare, numbers = len(core.values), len(core.sizes) - 1, core.indices[1]
    heavy = has(core, DOF)
    if mode == DRAW and is_own(core, DOF):
        part(core, DOF, slot)[0] = gamma(rng, DOF_SHAPE, DOF_RATE)
    information = _start_spare(core, slot, rows, weights)
    # The estimate's error, in standard errors, shrinks at each step by about the share unseen.
    error, unseen = math.sqrt(len(rows)), 1.0 if heavy or core.factors > 0 else 1.0 - information
    for _ in range(_EM_STEPS if information else 0):
        _refresh(structure, core, spare)
        collect(form, core, rng, spare, rows, weights, False)
        recentre(core, spare)
        for _ in range(2 if has(core, VOLUME) or has(core, BASIS) else 1):
            move_covariance(structure, core, rng, numbers[spare : spare + 1], BEST)
        error *= unseen
        if error < _EM_ERROR:
            break
    if heavy:  # latents carry off some of the information, so the proposal is widened
        information *= 1.0 - 2.0 / (part(core, DOF, slot)[0] + d + 2.0)
    core.sizes[spare] -= 1.0  # for the mean
    log_ratio = _propose_covariance(structure, core, rng, slot, information, mode)
    return log_ratio + _move_location(form, core, rng, slot, spare, mode)


@subroutine()
def _reflect(
    form: Any, structure: Any, core: Core, rng: np.random.Generator, slot: int, rows: Ints,
    weights: Floats,
) -> None:  # fmt: skip
    """Outliers have either a far mean or a vast variance, and Gibbs steps never cross between.

    So propose their centre minus the mean, with a covariance to suit. The mean's prior precision
    is integrated out: it is drawn afresh before it is next read.
    """
    d, spare, mean = len(core.values), len(core.sizes) - 1, part(core, MEAN, slot)
    _start_spare(core, slot, rows, weights)
    centre, width = core.vectors[6, :d], core.layout[MEAN, STRIDE]
    copy(centre, part(core, MEAN, spare))
    if _squared_length(core, centre) < _FAR**2 + 4 * d:
        return
    now, before = core.theta[slot * width : (slot + 1) * width], core.theta[(spare + 2) * width :]
    copy(before[:width], now)
    _refresh(structure, core, spare)
    gain = 0.0
    for turn in range(2):
        for c in range(d * turn):
            mean[c] = centre[c] - mean[c]
        copy(part(core, MEAN, spare), mean)
        collect(form, core, rng, spare, rows, weights, False)
        weight = _propose_covariance(structure, core, rng, slot, 1.0, DRAW if turn else KEEP)
        weight -= 0.5 * (MEAN_DOF + d) * math.log(MEAN_DOF + _squared_length(core, mean))
        gain = weight + log_likelihood(form, core, slot, rows, weights) - gain
    if not accepts(rng, gain):
        copy(now, before)
        _refresh(structure, core, slot)


@subroutine()
def log_density(state: EllipticalState, slots: Ints, first: int, last: int, out: Floats) -> None:
    add_log_densities(state.form, refer_to(state.core), slots, first, last, out)


@subroutine()
def refresh(state: EllipticalState, slot: int) -> None:
    _refresh(state.structure, refer_to(state.core), slot)


@subroutine()
def propose(
    state: EllipticalState, rng: np.random.Generator, slot: int, rows: Ints, weights: Floats,
    draw: bool,
) -> float:  # fmt: skip
    core, mode = refer_to(state.core), DRAW if draw else KEEP
    find_shape_rate(core)
    return _propose_slot(state.form, state.structure, core, rng, slot, rows, weights, mode)


@subroutine()
def update(state: EllipticalState, rng: np.random.Generator, members: Members) -> None:
    """Empty slots are integrated out, and drawn from their prior at the end."""
    form, structure, core, gibbs = (
        state.form,
        state.structure,
        refer_to(state.core),
        GIBBS,
    )
    heavy, count = has(core, DOF), 0
    find_shape_rate(core)
    if heavy:
        update_dof(form, core, rng, members)
    for j in range(len(members.slots)):
        slot, first, last = members.slots[j], members.edges[j], members.edges[j + 1]
        rows, weights = members.rows[first:last], members.weights[first:last]
        if 0 < len(rows) <= _FEW:
            _reflect(form, structure, core, rng, slot, rows, weights)
        collect(form, core, rng, slot, rows, weights, True)
        core.indices[2, count] = slot
        count += core.sizes[slot] > 0.0
    filled = core.indices[2, :count]
    move_covariance(structure, core, rng, filled, gibbs)
    if heavy:
        stretch(core, rng, filled)
    move_typical(core, rng, filled)
    for slot in members.slots:
        if core.sizes[slot] > 0.0:
            _refresh(structure, core, slot)
            _move_location(form, core, rng, slot, slot, gibbs)
        else:
            rows, weights = members.rows[:0], members.weights[:0]
            _propose_slot(form, structure, core, rng, slot, rows, weights, DRAW)


KERNELS = Kernels(log_density, update, propose, refresh)
