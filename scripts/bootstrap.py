"""Set up ``.venv`` for the Makefile, or with ``constraints`` rewrite ``constraints.txt``.

This runs before anything is installed, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"
UNFINISHED = "unfinished"
TOOLS = ROOT / "build" / "tools"
CONSTRAINTS = "constraints.txt"
TESTED_VERSIONS = ("3.12", "3.13")
UV_REQUIREMENT = "uv>=0.9,<1"


def output_of(*command: str | Path) -> str | None:
    """What a command prints, or None if it is absent or fails, as an inactive pyenv shim does."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def is_suitable(python: str | Path) -> bool:
    return output_of(python, "-c", "import sys; print(sys.version_info >= (3, 12))") == "True"


def find_python() -> str | None:
    """A Python of 3.12 or newer, tested versions first: they have wheels for every pin."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    candidates = []
    if f"{sys.version_info.major}.{sys.version_info.minor}" in TESTED_VERSIONS:
        candidates.append(sys.executable)
    for version in TESTED_VERSIONS:
        name = f"python{version}"
        candidates += [Path(folder) / name for folder in os.get_exec_path()]
        candidates += sorted(pyenv.glob(f"{version}.*/bin/{name}"), reverse=True)
    candidates.append(sys.executable)
    return next((str(python) for python in candidates if is_suitable(python)), None)


def find_uv() -> str | None:
    """The uv installer, fetched with pip if need be: it installs several times faster."""
    own = TOOLS / "bin" / "uv"
    for uv in (own, "uv"):
        if output_of(uv, "--version"):
            return str(uv)
    for python in filter(None, (sys.executable, find_python())):
        install = ("-m", "pip", "install", UV_REQUIREMENT)
        shutil.rmtree(TOOLS, ignore_errors=True)
        if output_of(python, "-m", "pip", "--version"):
            output_of(python, *install, "--target", TOOLS)
        elif output_of(python, "-m", "venv", TOOLS) is not None:
            output_of(TOOLS / "bin" / "python", *install)
        if output_of(own, "--version"):
            return str(own)
    return None


def require_uv() -> str:
    return find_uv() or sys.exit(
        "Could not install uv with pip: check the network and that pip works, or install uv."
    )


def run_uv(uv: str, *arguments: str | Path) -> None:
    environment = dict(os.environ)
    # uv does not read pip's settings, and behind a firewall pip's mirror is the only way out.
    mirror = environment.get("PIP_INDEX_URL") or output_of(
        sys.executable, "-m", "pip", "config", "get", "global.index-url"
    )
    if mirror and "UV_INDEX_URL" not in environment:
        environment.setdefault("UV_DEFAULT_INDEX", mirror)
    if subprocess.call([uv, *arguments], cwd=ROOT, env=environment):
        sys.exit("Set-up failed for the reason above. Run make again once that is put right.")


def create_environment() -> None:
    python = find_python()
    if python is None:
        # uv finds or downloads a Python; .venv is cleared only once it has one.
        uv = find_uv()
        if uv and output_of(uv, "venv", "--clear", "--python", "3.12", VENV) is not None:
            return
        sys.exit("bayes-models needs Python 3.12 or newer: install it, then run make again.")
    run_uv(require_uv(), "venv", "--quiet", "--clear", "--python", python, VENV)


def fingerprint() -> str:
    """Changes with the requirements, and with the folder, which an editable install points to."""
    digest = hashlib.sha256(os.fsencode(ROOT))
    for name in ("pyproject.toml", CONSTRAINTS):
        digest.update((ROOT / name).read_bytes())
    return digest.hexdigest()


def set_up() -> None:
    if not is_suitable(VENV_PYTHON):
        create_environment()
    stamp = STAMP.read_text() if STAMP.exists() else None
    wanted = fingerprint()
    if stamp == wanted:
        return
    uv = require_uv()
    print("Installing bayes-models and its tools into .venv", flush=True)
    install = ["pip", "install", "--quiet", "--python", VENV_PYTHON, "--compile-bytecode"]
    if stamp == UNFINISHED:
        install.append("--reinstall")  # a package that was cut off half way looks installed
    STAMP.write_text(UNFINISHED)
    run_uv(uv, *install, "--constraint", CONSTRAINTS, "--editable", ".[dev]")
    STAMP.write_text(wanted)


def pin(options: list[str]) -> None:
    """Resolve pyproject.toml to names and versions, keeping the pins that still fit."""
    resolve = ["pip", "compile", "pyproject.toml", "--extra", "dev", "--python-version", "3.12"]
    bare = ["--quiet", "--no-header", "--no-annotate"]
    run_uv(require_uv(), *resolve, *bare, "--output-file", CONSTRAINTS, *options)


if __name__ == "__main__":
    try:
        if sys.argv[1:2] == ["constraints"]:
            pin(sys.argv[2:])
        else:
            set_up()
    except KeyboardInterrupt:
        sys.exit("Set-up was interrupted. The next make finishes it.")
