"""The sampler against an exact posterior, its own prior, and NUTS."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayes_models as bm
import inference
from bayes_models.markov.draws import MarkovDraws
from bayes_models.markov.gibbs import Run
from bayes_models.markov.messages import simulate_path
from bayes_models.markov.posterior import relabelled
from bayes_models.markov.specification import HiddenMarkovSpecification
from bayes_models.markov.transitions import new_transitions, set_matrices
from inference.diagnostics.calibration import calibrate
from inference.sampling.contract import find_specification
from tests.bayes_models.markov.cases import counts, fit
from tests.family_proofs import UNCOMPILED
from tests.monte_carlo import assert_mean, assert_same_mean


def raw_draws(model, draws, seed=0):
    """One chain, not relabelled."""
    sampler, rng = find_specification(model).sampler(), np.random.default_rng(seed)
    run = sampler.start(rng, 0, 0)
    run.advance(rng, 1, 200)
    return run.advance(rng, draws)


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("times", "start", "hamiltonian"),
    [
        ([0, 1, 2, 3, 4, 5, 6], "free", False),
        ([0, 1, 2, 5, 6, 7, 10**9], "stationary", False),
        ([0, 2, 4, 7, 9, 10, 50], "stationary", True),
    ],
)
def test_the_posterior_of_a_tiny_series_by_enumeration(
    times, start, hamiltonian, calibration_scale
):
    """Rates are integrated in closed form, and the two chances of leaving by quadrature."""
    values = np.array([0, 1, 0, 6, 8, 5, 1.0])
    table = pd.DataFrame({"t": times, "n": values})
    model = bm.hidden_markov_model(
        table, bm.Poisson("n"), 2, time="t", step=1, start=start, sticky=2
    )
    specification = find_specification(model)
    joint = specification.series.rows.joint
    assert (
        Run(joint, specification.series.links, specification.prior).trajectory is not None
    ) == hamiltonian
    a, b = joint.parts[0].prior_shape[0], joint.parts[0].prior_rate[0]

    nodes, weights = np.polynomial.legendre.leggauss(120)
    leave = np.array(np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2, indexing="ij"))
    prior = np.outer(weights, weights) * stats.beta.pdf(leave, 1, 3).prod(axis=0)
    limit, decay = leave[::-1] / leave.sum(axis=0), 1 - leave.sum(axis=0)
    moments = np.zeros(4)
    for path in map(np.array, itertools.product(range(2), repeat=7)):
        mass = prior * (limit[path[0]] if start == "stationary" else 0.5)
        for gap, i, j in zip(np.diff(times), path, path[1:], strict=False):
            mass = mass * (limit[j] + ((i == j) - limit[j]) * decay**gap)
        shape, rate = a + np.bincount(path, values, 2), b + np.bincount(path, minlength=2)
        mass *= np.exp((special.gammaln(shape) - shape * np.log(rate)).sum())
        rates = shape / rate
        each = [1.0, leave.sum(axis=0), rates.sum(), np.tensordot(rates, leave, 1)]
        moments += [(mass * value).sum() for value in each]

    records = raw_draws(model, 40_000 * calibration_scale)
    leave = 1 - np.diagonal(MarkovDraws(*records[:4]).transition, axis1=1, axis2=2)
    rates = records.components[..., 0]
    found = np.stack([leave, rates, leave * rates], axis=2).sum(axis=1)
    assert_mean(found[np.newaxis], moments[1:] / moments[0])


def panel(rng, sequences=6, steps=7):
    table = pd.DataFrame({"id": np.repeat(np.arange(sequences), steps)})
    table["t"] = rng.choice([1, 1, 1, 2, 6], len(table)).cumsum()
    table["n"] = np.where(rng.random(len(table)) < 0.1, np.nan, rng.poisson(5, len(table)))
    return table.assign(x=rng.standard_normal(len(table)), g=rng.choice(["a", "b"], len(table)))


def with_values(series, values):
    rows = series.rows._replace(joint=series.rows.joint.with_values(values))
    return type(series)(
        **{k: vars(series)[k] for k in series.__dataclass_fields__} | {"rows": rows}
    )


@pytest.mark.calibration
@pytest.mark.parametrize(("start", "transitions"), [("free", "x + g"), ("stationary", "x")])
def test_simulating_and_updating_in_turn_keeps_the_declared_prior(
    start, transitions, calibration_scale
):
    """Geweke's test, with three states, covariates, gaps and blanks."""
    rng, length = np.random.default_rng(0), 2500 * calibration_scale
    options = {"time": "t", "sequence": "id", "step": 1, "start": start, "transitions": transitions}
    model = bm.hidden_markov_model(panel(rng, 3, 5), bm.Poisson("n"), 3, sticky=1.5, **options)
    specification = find_specification(model)
    series, joint, chain = specification.series, specification.series.rows.joint, []
    run, blank = Run(joint, series.links, specification.prior), joint.blank()
    run.start_from_labels(rng.integers(3, size=len(joint)), rng)
    for _ in range(length + 100):
        chain.append(records := run.advance(rng, 1))
        simulate_path(run.chain.matrices, run.chain.kinds, rng.random(15), run.path.labels)
        values = (
            blank.fill({"rate": records.components[0]}, run.path.labels, rng) + 0 * joint.values
        )
        run.families = joint.with_values(values).link(3)
        run.start_from_record(records, rng)
    arrays = (np.concatenate(each) for each in list(zip(*chain[100:], strict=True))[:4])
    found = MarkovDraws(*arrays).variables(series)
    wanted = model.free_RVs + model.deterministics
    for variable, prior in zip(wanted, pm.draw(wanted, 3000, 1, mode=UNCOMPILED), strict=True):
        varies = prior.std(axis=0) > 0
        for share in (0.15, 0.5, 0.85):
            below = found[variable.name][:, varies] < np.quantile(prior[:, varies], share, axis=0)
            assert_mean(below[np.newaxis], share, np.sqrt(share * (1 - share) / 3000), z=5)


@pytest.mark.calibration
def test_calibration_from_the_search_to_the_relabelled_draws(calibration_scale):
    table = panel(np.random.default_rng(0), 4, 12)
    model = bm.hidden_markov_model(table, bm.Poisson("n"), 2, time="t", sequence="id", sticky=4)
    base = find_specification(model)
    joint, chain = base.series.rows.joint, new_transitions(base.series.links, 2)

    def summarise(transition, initial, rate):
        low = (rate[..., 0] == rate[..., 0].min(axis=-1, keepdims=True)) * 1.0
        stay = np.diagonal(transition, axis1=-2, axis2=-1)
        each = {"stay": stay * low, "other": stay * (1 - low), "start": initial * low}
        return {k: v.sum(axis=-1) for k, v in each.items()} | {"rate": np.sort(rate[..., 0])}

    def simulate(rng):
        transition = np.array([rng.dirichlet(row) for row in base.prior])
        chain.weights[..., 0], chain.initial[:] = np.log(transition), rng.dirichlet([1, 1])
        rate = rng.gamma(joint.parts[0].prior_shape, 1 / joint.parts[0].prior_rate, (2, 1))
        set_matrices(chain)
        simulate_path(chain.matrices, chain.kinds, rng.random(48), path := np.empty(48, np.int64))
        values = joint.blank().fill({"rate": rate}, path, rng) + 0 * joint.values
        specification = HiddenMarkovSpecification(with_values(base.series, values), 2, 4.0)
        return specification, summarise(transition, chain.initial, rate)

    def quantities(_, draws):
        return summarise(draws["transition"], draws["initial"], draws["rate"])

    result = calibrate(
        simulate, 40 * calibration_scale, random_seed=1, thin=20, quantities=quantities
    )
    assert result.p_value > 0.001


@pytest.mark.calibration
def test_nuts_on_the_declaration_agrees(calibration_scale):
    if calibration_scale == 1:
        pytest.skip("compiling the graph takes a minute; `make calibrate` runs it")
    rng, table = np.random.default_rng(0), counts(240)
    angles = rng.vonmises(np.array([[0.0, 1.0], [2.5, -2.0]])[table["state"]], 4.0)
    table[["a", "b"]] = np.where(rng.random(angles.shape) < 0.15, np.nan, angles % (2 * np.pi))
    table = table.assign(x=rng.standard_normal(240), id=table["t"] // 40).sample(
        200, random_state=0
    )
    options = {"time": "t", "sequence": "id", "start": "stationary", "transitions": "x"}
    model = bm.hidden_markov_model(table, [bm.Poisson("n"), bm.VonMises(["a", "b"])], 2, **options)
    ours = fit(model, draws=3000)
    theirs = pm.sample(1500, model=model, chains=4, cores=1, random_seed=1, progressbar=False)
    assert inference.diagnose(model, theirs).converged
    aligned = relabelled(find_specification(model).series, theirs["posterior"].to_dataset())
    for name in find_specification(model).reported:
        if name in aligned:
            varies = aligned[name].std(["chain", "draw"]).to_numpy() > 0
            assert_same_mean(
                *(each[name].to_numpy()[:, :, varies] for each in (ours.posterior, aligned))
            )
    decoded = [bm.decode(model, each).probabilities for each in (ours, theirs)]
    np.testing.assert_allclose(*decoded, atol=0.03)


def test_draws_depend_on_the_seed_alone():
    model = bm.hidden_markov_model(counts(200), bm.Poisson("n"), 2)
    one, two = (fit(model, draws=500, cores=cores).posterior for cores in (1, 2))
    np.testing.assert_array_equal(one["rate"], two["rate"])
    assert (one["rate"][0] != one["rate"][1]).all()
