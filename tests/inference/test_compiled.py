"""The kernel cache, tried on a small package in new processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CALLER = """
from inference.compiled import kernel
from toy.callee import scaled

@kernel()
def outer(x):
    return scaled(x)
"""
CALLEE = """
from inference.compiled import kernel
from toy import (
    constants,
)

@kernel(inner=True)
def scaled(x):
    return x * constants.FACTOR
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "site" / "toy"
    folder.mkdir(parents=True)
    sources = {"__init__": "", "caller": CALLER, "callee": CALLEE, "constants": "FACTOR = 2"}
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def result_and_cache_hits(package, cache):
    code = "from toy.caller import outer; print(outer(1), sum(outer.stats.cache_hits.values()))"
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(package.parent)}
    output = subprocess.check_output([sys.executable, "-B", "-c", code], env=env, text=True)
    return tuple(map(int, output.split()))


def test_the_cache_follows_edits_and_writes_nothing_in_the_package(package, tmp_path):
    files = set(package.rglob("*"))
    package.chmod(0o555)
    assert result_and_cache_hits(package, tmp_path / "cache") == (2, 0)
    assert result_and_cache_hits(package, tmp_path / "cache") == (2, 1)
    (package / "constants.py").write_text("FACTOR = 3")
    assert result_and_cache_hits(package, tmp_path / "cache") == (3, 0)
    assert set(package.rglob("*")) == files


def test_kernels_run_with_nowhere_to_cache(package):
    files = set(package.rglob("*"))
    assert result_and_cache_hits(package, Path(os.devnull, "cache")) == (2, 0)
    assert set(package.rglob("*")) == files
