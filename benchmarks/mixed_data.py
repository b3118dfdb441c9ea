"""The latent Gaussian family beside NUTS on the same declaration, and how it grows.

NUTS needs hours to converge here, so it is given the best case: a start and a mass matrix from the
fast sampler's draws, no charge for compiling or tuning, and one effective draw for every draw.
"""

import time
import warnings

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag
from pytensor.compile.mode import Mode

import bayes_models as bm
import inference
from benchmarks import harness
from examples.mixed_data import correlated_clusters, names
from inference.sampling.contract import find_specification

NUTS_SECONDS = 20


def mixture(rows, ordinal):
    table, _ = correlated_clusters(rows, ordinal, separation=1.0)
    return bm.mixture_model(table, [bm.LatentGaussian(*names(table))], 3)


def sample(model, draws=None, **options):
    return inference.sample(model, draws, cores=1, random_seed=1, progressbar=False, **options)


def unconstrained(model, post, count=200):
    """Some draws, each as the values that NUTS works with."""
    draws = [post["posterior"][rv.name].to_numpy()[0, -count:] for rv in model.free_RVs]
    inputs, outputs = [rv.type() for rv in model.free_RVs], []
    for rv, value in zip(model.free_RVs, inputs, strict=True):
        transform = model.rvs_to_transforms[rv]
        outputs.append(transform.forward(value, *rv.owner.inputs) if transform else value)
    forward = pm.compile(inputs, outputs, mode=Mode(linker="py", optimizer=None))
    labels = [model.rvs_to_values[rv].name for rv in model.free_RVs]
    return [dict(zip(labels, forward(*draw), strict=True)) for draw in zip(*draws, strict=True)]


def nuts_speed(model, post):
    """Draws per CPU second, and gradients per draw."""
    points = unconstrained(model, post)
    flat = [np.concatenate([point[v.name].ravel() for v in model.value_vars]) for point in points]
    potential = QuadPotentialDiag(np.var(flat, axis=0))
    step = pm.NUTS(model=model, potential=potential, step_scale=0.15, rng=1, adapt_step_size=False)
    point, gradients = points[-1], []
    step.stop_tuning()
    point, _ = step.step(point)
    started = time.process_time()
    while time.process_time() - started < NUTS_SECONDS:
        point, (statistics,) = step.step(point)
        gradients.append((statistics["tree_size"], statistics["mean_tree_accept"]))
    return len(gradients) / (time.process_time() - started), *np.mean(gradients, axis=0)


def sweep_milliseconds(model, sweeps=30):
    sampler, rng = find_specification(model).sampler(), np.random.default_rng(0)
    chain = sampler.start(rng, 0, 0)
    chain.advance(rng, 5, 0.0)
    return 1e3 * harness.cpu_seconds(lambda: chain.advance(rng, sweeps, 0.0))[1] / sweeps


def beside_nuts():
    model = mixture(1000, 5)
    post, seconds = harness.cpu_seconds(lambda: sample(model, 1000))
    ours = float(inference.diagnose(model, post).table["ess_bulk"].min()) / seconds
    theirs, gradients, acceptance = nuts_speed(model, post)
    row = {"CPU s, 4 × 1,000 draws": seconds, "least ESS / s": ours, "NUTS draws / s": theirs}
    row |= {"gradients a draw": gradients, "acceptance": acceptance, "ratio": ours / theirs}
    harness.print_table("1,000 rows, 3 continuous and 5 ordinal columns, 3 components", [row])


def thresholds():
    model = mixture(10_000, 5)
    post, seconds = harness.cpu_seconds(lambda: sample(model, 500, chains=2))
    draws = post["posterior"]["threshold"].to_numpy()
    free = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
    sizes = [harness.least_ess([each]) for each in np.moveaxis(free, -1, 0)]
    row = {"draws": 1000, "least ESS": min(sizes), "median": np.median(sizes), "CPU s": seconds}
    harness.print_table("Thresholds at 10,000 rows", [row])


def growth():
    cases = [(1000, 5), (1000, 10), (1000, 25), (10_000, 5), (40_000, 5)]
    rows = [
        {"rows": n, "ordinal columns": count, "ms a sweep": sweep_milliseconds(mixture(n, count))}
        for n, count in cases
    ]
    harness.print_table("Growth, with 3 continuous columns and 3 components", rows)


def main():
    warnings.simplefilter("ignore", inference.ConvergenceWarning)  # of the runs of set length
    sample(mixture(300, 5), 10, chains=1)  # loads the compiled kernels
    beside_nuts()
    thresholds()
    growth()
