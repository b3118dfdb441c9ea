"""Every public step of each model, on a small input and on one ten times larger.

``python -m benchmarks.interfaces [CASE ...] [--cold]`` chooses cases, and adds a first run on empty
caches. Each case has a new process, so its small input also pays for loading code. A step is marked

- "slow" if it costs more than both the sampling and five seconds;
- "compiles" if it does so on empty caches;
- "grows" if ten times the input takes over fifteen times as long (150, if the job is all pairs).
"""

import argparse
import contextlib
import importlib
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.interfaces import clusters, others, regressions, series
from benchmarks.interfaces.steps import Steps

ALLOWANCE, GROWTH = 5.0, 15
NOISE = 1.0  # seconds, below which growth is not judged
CASES = regressions.CASES | clusters.CASES | series.CASES | others.CASES


def measure(name, sizes):
    """For each size, the seconds of each step and the process's peak megabytes after it."""
    if name not in ("command", "decisions", "tables"):
        importlib.import_module("pymc")
    runs, loading = [], time.process_time()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        for size in sizes:
            step = Steps(loading)
            CASES[name].run(step, size, np.random.default_rng(size))
            runs.append((step.seconds, step.megabytes))
    return runs


def is_later(step):
    """Whether a step comes after sampling, and does no sampling of its own."""
    return step not in ("import", "build") and "sampl" not in step


def is_slow(step, seconds):
    return is_later(step) and seconds[step] > max(seconds.get("sample", 0), ALLOWANCE)


def marks(case, step, small, large, cold):
    growth = GROWTH * (10 if case.pairs or "co_clustering" in step else 1)
    found = {
        "slow": is_slow(step, small) or is_slow(step, large),
        "grows": large[step] > max(growth * small[step], NOISE),
        "compiles": cold and is_slow(step, cold),
    }
    return " ".join(mark for mark, earned in found.items() if earned)


def report(name, with_cold):
    """Print a case's steps, and return its row of the summary."""

    def run(sizes, **caches):
        env = harness.ONE_THREAD | {"MPLBACKEND": "agg"} | caches
        return harness.in_new_process(measure, name, sizes, **env)[0]

    case, cold = CASES[name], {}
    sizes = [case.size, 10 * case.size]
    with tempfile.TemporaryDirectory() as empty:
        flags = f"base_compiledir={Path(empty, 'pytensor')}"
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": flags} if with_cold else {}
        if with_cold:
            [(cold, _)] = run(sizes[:1], **caches)
        (small, _), (large, peaks) = run(sizes, **caches)
    columns = {f"{sizes[0]:,} {case.unit}": small, f"{sizes[1]:,} {case.unit}": large}
    if with_cold:
        columns[f"{sizes[0]:,}, cold"] = cold
    marked = {step: marks(case, step, small, large, cold) for step in small}
    table = [
        {"Step": step}
        | {title: f"{seconds[step]:.2f}" for title, seconds in columns.items()}
        | {"Peak MB so far": peaks[step], "Marks": marked[step]}
        for step in small
    ]
    harness.print_table(f"Interfaces, {name}: CPU seconds", table)

    def both(step):
        return f"{small[step]:.1f}, {large[step]:.1f}"

    sampling = [step for step in small if "sampl" in step]
    slowest = max(filter(is_later, small), key=lambda s: max(small[s], large[s]), default=None)
    return {
        "Case": name,
        "Sizes": f"{sizes[0]:,}, {sizes[1]:,} {case.unit}",
        "Sampling": both(sampling[0]) if sampling else "",
        "Slowest later step": f"{slowest}: {both(slowest)}" if slowest else "",
        **({"Cold total": f"{sum(cold.values()):.0f}"} if cold else {}),
        "Peak MB": max(peaks.values()),
        "Marks": "; ".join(f"{step} {mark}" for step, mark in marked.items() if mark),
    }


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), help="default: all")
    parser.add_argument("--cold", action="store_true", help="also run on empty caches")
    arguments = parser.parse_args(argv)
    rows = [report(name, arguments.cold) for name in arguments.cases or CASES]
    harness.print_table("Interfaces: CPU seconds on the small and the large input", rows)
