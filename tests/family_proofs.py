"""Proofs that hold for any bound family. Each takes the result of ``Family.bind``.

Graphs are run without compiling them, so only the family's own kernels cost time.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

from bayes_models.families import linked
from bayes_models.families.allocation import members_of
from bayes_models.families.contract import BLOCK
from bayes_models.families.joint import JointFamily
from inference.compiled import kernel
from tests.monte_carlo import assert_mean

UNCOMPILED = Mode(linker="py", optimizer=None)


@kernel()
def _update(table, rng, members):
    linked.update(table, rng, members)


@kernel()
def _propose(table, rng, slot, rows, weights, draw):
    return linked.propose(table, rng, slot, rows, weights, draw)


@kernel()
def _add_log_density(table, slots, first, last, out):
    linked.add_log_density(table, slots, first, last, out)


def kernel_log_density(states, rows):
    """Rows × slots, without the family's constants."""
    blocks = []
    for first in range(0, rows, BLOCK):
        out, last = np.zeros((states.slots, BLOCK)), min(first + BLOCK, rows)
        _add_log_density(states.table, np.arange(states.slots), first, last, out)
        blocks.append(out[:, : last - first].T)
    return np.vstack(blocks)


def declared(family, components):
    with pm.Model(coords={"component": range(components)}) as model:
        family.declare("component")
    return model


def unpacked(family, states):
    """The declared variables at the state's parameters."""
    arrays = (array[np.newaxis] for array in states.read())
    return {name: values[0] for name, values in family.unpack(*arrays).items()}


def _from_prior(family, components, rng):
    states = JointFamily((family,)).link(components)
    for slot in range(components):
        _propose(states.table, rng, slot, np.zeros(0, np.int64), np.zeros(0), True)
    return states


def assert_kernel_matches_declaration(family, components=3):
    """At parameters that the kernels drew: log-densities, Deterministics, and `pack`."""
    rng, rows = np.random.default_rng(1), len(family.values)
    states = _from_prior(family, components, rng)
    for _ in range(3):
        _update(states.table, rng, members_of(np.arange(rows) % components, components))
    variables, model = unpacked(family, states), declared(family, components)
    assert set(variables) == {each.name for each in model.free_RVs + model.deterministics}

    inputs = {name: model[name] for name in (*family.parameters, *family.covariates)}
    density = family.log_density(inputs, pt.constant(np.nan_to_num(family.values)))
    function = pm.compile(
        model.free_RVs, [density, *model.deterministics], mode=UNCOMPILED, on_unused_input="ignore"
    )
    expected, *derived = function(*(variables[each.name] for each in model.free_RVs))
    for variable, values in zip(model.deterministics, derived, strict=True):
        np.testing.assert_allclose(variables[variable.name], values, 1e-7, 1e-10, err_msg=variable)
    constants = family.constants[:, np.newaxis]
    if not family.keeps_latents:  # or else its density is now given them
        found = kernel_log_density(states, rows) + constants
        np.testing.assert_allclose(found, expected, 1e-8, 1e-8)
    np.testing.assert_allclose(expected[~family.observed.any(axis=1)], 0, atol=1e-9)

    packed = family.pack({name: variables[name][np.newaxis] for name in family.parameters})
    fresh = JointFamily((family,)).link(components)
    fresh.write(*(array[0] for array in packed))
    np.testing.assert_allclose(kernel_log_density(fresh, rows) + constants, expected, 1e-7, 1e-7)


def assert_geweke(family, iterations=3000, components=3, rows=6, prior_draws=1500):
    """Simulating data and updating in turn leaves the declared prior as it was (Geweke, 2004).

    It uses the family's first rows, for their covariates and missing cells. The last component
    has no row. Each variable is compared at its prior quartiles.
    """
    rng = np.random.default_rng(2)
    joint = JointFamily((family.take(slice(0, rows)),))
    missing, labels = np.isnan(joint.values), np.arange(rows) % max(components - 1, 1)
    blank, members = joint.with_values(joint.values * np.nan), members_of(labels, components)
    states, chain = _from_prior(joint.parts[0], components, rng), []
    for _ in range(iterations + 100):
        chain.append(variables := unpacked(family, states))
        simulated = np.where(missing, np.nan, blank.fill(variables, labels, rng))
        parameters, states = states.read(), joint.with_values(simulated).link(components)
        states.write(*parameters)
        _update(states.table, rng, members)

    model = declared(family, components)
    wanted = model.free_RVs + model.deterministics
    prior = pm.draw(wanted, prior_draws, random_seed=3, mode=UNCOMPILED)
    for variable, expected in zip(wanted, prior, strict=True):
        found = np.array([each[variable.name] for each in chain[100:]]).reshape(iterations, -1)
        expected = expected.reshape(prior_draws, -1)
        varies = expected.std(axis=0) > 1e-9 * np.abs(expected).mean(axis=0)
        for share in (0.25, 0.5, 0.75) if varies.any() else ():
            below = found[:, varies] < np.quantile(expected[:, varies], share, axis=0)
            error = np.sqrt(share * (1 - share) / prior_draws)
            try:
                assert_mean(below[np.newaxis], share, error, z=5)
            except AssertionError as failure:
                raise AssertionError(f"{variable.name}: {failure}") from None


def assert_proposal_is_normalised(family, draws=4000, rows=3):
    """`propose` returns the log-ratio of the prior to the very distribution that it draws from.

    The function averaged is bounded, so the errors hold whatever the proposal's tails.
    """
    rng = np.random.default_rng(4)
    family = family.take(slice(0, rows))
    states = _from_prior(family, 1, rng)
    counts, bridges = 1.0 + np.arange(rows) % 2, []
    given, none = (np.arange(rows), counts), (np.zeros(0, np.int64), np.zeros(0))
    for source in (given, none):
        ratios = np.empty(draws)
        for draw in range(draws):
            ratio = _propose(states.table, rng, 0, *source, True)
            ratios[draw] = _propose(states.table, rng, 0, *given, False)
            assert np.isclose(ratio, ratios[draw] if source is given else 0.0, atol=1e-7)
        # With r = p / q: the mean of r / (1 + r) under q equals that of 1 / (1 + r) under p.
        bridges.append(np.exp(-np.logaddexp(0, -ratios if source is given else ratios)))
    error = np.hypot(*(each.std() for each in bridges)) / np.sqrt(draws)
    assert abs(bridges[0].mean() - bridges[1].mean()) <= 4.5 * error + 1e-12


def prove_family(family, scale=1, components=3):
    """All three proofs. `scale` is the fixture ``calibration_scale``."""
    assert_kernel_matches_declaration(family, components)
    assert_proposal_is_normalised(family, 3000 * scale)
    assert_geweke(family, 2500 * scale, components, prior_draws=1500 * scale)
