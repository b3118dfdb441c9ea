"""Hidden Markov models beside Stan, a PyTensor scan and hmmlearn; and how they grow with length.

Stan runs if CMDSTAN names a CmdStan folder, and hmmlearn if it is installed.
"""

import importlib.util
import json
import os
import resource
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_models as bm
import inference
from bayes_models.markov.posterior import Passes, read_fit
from benchmarks import harness
from examples import sea_regimes
from inference.sampling.contract import find_specification

MEANS, SDS = np.array([-2.0, 0.0, 3.0, 6.0]), np.array([0.7, 0.5, 1.0, 0.8])


def workload(steps=2000, states=3):
    """Each state is kept with probability 0.9."""
    rng = np.random.default_rng(1)
    path = np.where(rng.random(steps) < 0.9, 0, rng.integers(1, states, steps)).cumsum() % states
    return pd.DataFrame({"y": rng.normal(MEANS[path], SDS[path])})


def gaussian_model(table, states=3, **options):
    return bm.hidden_markov_model(table, bm.Gaussian("y"), states, **options)


def sample(model, draws=None, **options):
    return inference.sample(model, draws, cores=1, random_seed=1, progressbar=False, **options)


def our_speed(model, draws=None):
    """ESS per CPU second of the whole call: search, warm-up, relabelling and convergence check."""
    post, seconds = harness.cpu_seconds(lambda: sample(model, draws))
    return float(inference.diagnose(model, post).table["ess_bulk"].min()) / seconds, seconds, post


def child_seconds(command, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def stan_speed(table):
    """ESS per CPU second and seconds to compile. Stan starts at the truth, so in the right mode."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(harness.ROOT / "benchmarks" / "peers" / "gaussian_hmm.stan", folder)
        program = str(folder / "gaussian_hmm")
        compiling = child_seconds(["make", "STANCFLAGS=--O1", program], os.environ["CMDSTAN"])
        (folder / "data.json").write_text(json.dumps({"T": len(table), "K": 3, "y": list(table.y)}))
        (folder / "init.json").write_text(json.dumps({"mu": [*MEANS[:3]], "sigma": [*SDS[:3]]}))
        options = "sample num_warmup=500 num_samples=2000 data file=data.json init=init.json"
        seconds = child_seconds([program, *options.split(), "random", "seed=1"], folder)
        draws = pd.read_csv(folder / "output.csv", comment="#").filter(regex="[^_]$")
    return harness.least_ess([draws.to_numpy()[np.newaxis]]) / seconds, compiling


def beside_stan():
    table = workload()
    sample(model := gaussian_model(table))  # loads the compiled kernels
    rows = [
        {"Draws": f"4 × {draws:,}", "bayes-models": our_speed(model, draws)[0]}
        for draws in (1000, 5000)
    ]
    if "CMDSTAN" in os.environ:
        speed, compiling = stan_speed(table)
        for row in rows:
            row |= {"Stan": speed, "Ratio": row["bayes-models"] / speed, "Stan compiles": compiling}
    else:
        print("Skipping Stan: set CMDSTAN to a CmdStan folder.\n")
    harness.print_table("Gaussian HMM, 2,000 steps, 3 states: least bulk ESS per CPU second", rows)


def gradient_microseconds(by_scan):
    """CPU time for each gradient while nutpie samples a user's model."""
    import nutpie
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    def step(density, before, transition):
        joint = (before[:, None] * transition).sum(axis=0) * density
        return joint / joint.sum(), pt.log(joint.sum())

    y = workload()["y"].to_numpy()
    with pm.Model() as model:
        transition, initial = pm.Dirichlet("moves", np.ones((3, 3))), np.full(3, 1 / 3)
        emission = pm.Normal.dist(pm.Normal("mu", MEANS[:3]), pm.HalfNormal("sigma", 2, shape=3))
        if by_scan:  # the scaled recursion, which is faster than one in logs
            density = pt.exp(pm.logp(emission, y[:, None]))
            outputs = [pt.as_tensor(initial), None]
            _, logs = pytensor.scan(step, density, outputs, transition, return_updates=False)
            pm.Potential("y", logs.sum())
        else:
            bm.HiddenMarkov("y", transition, emission, initial, observed=y)
    compiled = nutpie.compile_pymc_model(model)
    options = {"tune": 100, "draws": 100 if by_scan else 1500, "chains": 1, "seed": 1}
    post, seconds = harness.cpu_seconds(
        lambda: nutpie.sample(compiled, progress_bar=False, **options)
    )
    steps = sum(
        int(post[group]["n_steps"].sum()) for group in ("sample_stats", "warmup_sample_stats")
    )
    return 1e6 * seconds / steps


def beside_scan():
    ours, scan = gradient_microseconds(False), gradient_microseconds(True)
    row = {"bm.HiddenMarkov": ours, "PyTensor scan": scan, "Ratio": scan / ours}
    harness.print_table("Under nutpie, 2,000 steps, 3 states: microseconds a gradient", [row])


def milliseconds(work):
    return 1e3 * min(harness.cpu_seconds(work)[1] for _ in range(15))


def beside_hmmlearn():
    """One set of parameters, densities included. `bm.decode` makes this pass for each draw."""
    table = workload(100_000, 4)
    post = sample(model := gaussian_model(table, 4), 250)
    series, posterior = find_specification(model).series, post["posterior"].to_dataset()
    draws = read_fit(series, posterior, 1).draws
    plain, full = Passes(series, 4, odds=False), Passes(series, 4, odds=True)
    ours = {
        "Likelihood": lambda: plain.forward(draws, 0),
        "Smoothing": lambda: (full.forward(draws, 0), full.backward()),
    }
    rows = [{"Task": task, "bayes-models": milliseconds(work)} for task, work in ours.items()]
    if importlib.util.find_spec("hmmlearn"):
        from hmmlearn.hmm import GaussianHMM

        first, peers, y = posterior.isel(chain=0, draw=0), [], table.to_numpy()
        for implementation in ("log", "scaling"):
            peers.append(peer := GaussianHMM(4, implementation=implementation))
            peer.startprob_, peer.transmat_ = first["initial"].values, first["transition"].values
            peer.means_, peer.covars_ = first["mean"].values, first["covariance"].values[..., 0]
            np.testing.assert_allclose(peer.score(y), plain.forward(draws, 0), rtol=1e-10)
        for row, method in zip(rows, ("score", "predict_proba"), strict=True):
            row["hmmlearn"] = min(milliseconds(partial(getattr(p, method), y)) for p in peers)
            row["Ratio"] = row["hmmlearn"] / row["bayes-models"]
    else:
        print("Skipping hmmlearn: it is not installed.\n")
    harness.print_table("100,000 steps, 4 states: milliseconds", rows)


def features():
    rng, table = np.random.default_rng(2), workload()
    table = table.assign(t=table.index, unit=table.index // 8, x=rng.standard_normal(len(table)))
    models = {
        "Linear-circular, Table 2, 1,501 steps": sea_regimes.sea_model(
            sea_regimes.simulate_table_2()
        ),
        "Half the steps absent": gaussian_model(table.sample(frac=0.5, random_state=1), time="t"),
        "250 stationary sequences": gaussian_model(table, sequence="unit", start="stationary"),
        "A covariate": gaussian_model(table, transitions="x"),
    }
    rows = []
    for name, model in models.items():
        sampler = find_specification(model).sampler()
        sampler.draw(sampler.start(rng.spawn(1)[0], 0, 0), rng, 1, 1)  # compiles
        speed, seconds, post = our_speed(model)
        bm.decode(model, post)
        decoding = harness.cpu_seconds(lambda m=model, p=post: bm.decode(m, p))[1]
        rows.append({"Model": name, "ESS per second": speed, "Sample": seconds, "Decode": decoding})
    harness.print_table("Under the defaults: CPU seconds", rows)


def cost_of_length(steps):
    """Nanoseconds a step for an iteration of one chain, and the process's peak memory."""
    sampler, rng = (
        find_specification(gaussian_model(workload(steps))).sampler(),
        np.random.default_rng(1),
    )
    run, iterations = sampler.start(rng, 0, 0), 20_000_000 // steps
    seconds = harness.cpu_seconds(lambda: sampler.draw(run, rng, iterations, 1))[1]
    return {
        "Nanoseconds a step": 1e9 * seconds / (steps * iterations),
        "Peak MB": harness.peak_megabytes(),
    }


def growth():
    lengths = 10_000, 500_000, 5_000_000
    rows = [{"Steps": f"{n:,}"} | harness.in_new_process(cost_of_length, n)[0] for n in lengths]
    harness.print_table("One chain of the Gaussian HMM, by length", rows)


def main():
    growth()  # first, since a child process inherits its parent's peak memory
    beside_stan()
    beside_scan()
    beside_hmmlearn()
    features()
