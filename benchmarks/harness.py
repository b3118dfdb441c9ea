"""What all benchmarks share: clocks, effective sample sizes, peers in R, and tables."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def cpu_seconds[R](work: Callable[[], R]) -> tuple[R, float]:
    started = time.process_time()
    result = work()
    return result, time.process_time() - started


def least_ess(arrays: Iterable[Any]) -> float:
    """The least bulk ESS over all elements of arrays shaped (chain, draw, ...)."""
    from arviz_stats.base import array_stats

    return min(
        float(np.min(array_stats.ess(np.asarray(array), chain_axis=0, draw_axis=1)))
        for array in arrays
    )


def pymc_chain(model: Any, draws: int, tune: int) -> tuple[Any, dict[str, float]]:
    """One chain of `pm.sample`, and its CPU seconds of "set-up", "warm-up" and "draws"."""
    import pymc as pm

    clock = [time.process_time()]
    post = pm.sample(
        draws,
        tune=tune,
        chains=1,
        model=model,
        random_seed=1,
        quiet=True,
        compute_convergence_checks=False,
        callback=lambda **_: clock.append(time.process_time()),
    )
    seconds = np.diff([clock[0], clock[1], clock[tune], clock[-1]]).tolist()
    return post, dict(zip(["set-up", "warm-up", "draws"], seconds, strict=True))


def peak_megabytes() -> float:
    """This process's greatest resident memory so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any, **env: str) -> tuple[Any, float]:
    """Call a module-level function in a new Python. Returns its JSON result and the wall time."""
    code = (
        f"import json; from {function.__module__} import {function.__name__} as f; "
        f"print(json.dumps(f(*{arguments!r})))"
    )
    return _run([sys.executable, "-c", code], env)


def has_r_package(package: str) -> bool:
    """Whether Rscript is on the PATH and has this package; says so if not."""
    check = ["Rscript", "-e", f"library({package}); library(jsonlite)"]
    found = shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode
    if not found:
        print(f"Skipping {package}: it needs Rscript on the PATH, with {package} and jsonlite.\n")
    return bool(found)


def run_r(script: str, *arguments: Any) -> tuple[Any, float]:
    """Run a script of benchmarks/peers. Returns the JSON on its last line, and the wall time."""
    return _run(["Rscript", str(ROOT / "benchmarks" / "peers" / script), *map(str, arguments)], {})


def _run(command: list[str], env: dict[str, str]) -> tuple[Any, float]:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | env)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1]), seconds


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    """Print rows as Markdown, with numbers to three significant figures."""

    def cell(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[cell(row.get(name, "")) for name in columns] for row in rows]
    print(
        f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True
    )
