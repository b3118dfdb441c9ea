"""When `make` installs, reinstalls or leaves .venv alone. The installer itself is not run."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    """The script in a copy of the project whose .venv has a usable Python."""
    (tmp_path / "scripts").mkdir()
    for name in ("pyproject.toml", "constraints.txt", "scripts/bootstrap.py"):
        shutil.copy(PROJECT / name, tmp_path / name)
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "scripts/bootstrap.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    script.VENV_PYTHON.parent.mkdir(parents=True)
    script.VENV_PYTHON.symlink_to(sys.executable)
    script.calls = []
    monkeypatch.setattr(script, "find_uv", lambda: "uv")
    monkeypatch.setattr(script, "run_uv", lambda _, *arguments: script.calls.append(arguments))
    return script


@pytest.mark.parametrize("changed", ["pyproject.toml", "constraints.txt"])
def test_a_usable_environment_is_kept_and_updated_once_for_each_change(bootstrap, changed):
    bootstrap.set_up()
    bootstrap.set_up()
    assert len(bootstrap.calls) == 1
    with (bootstrap.ROOT / changed).open("a") as file:
        file.write("\n")
    bootstrap.set_up()
    assert [call[:2] for call in bootstrap.calls] == [("pip", "install")] * 2
    assert "--reinstall" not in bootstrap.calls[1]


def test_an_interrupted_install_is_done_again(bootstrap, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bootstrap, "run_uv", lambda *_: sys.exit("cut off"))
        with pytest.raises(SystemExit):
            bootstrap.set_up()
    bootstrap.set_up()
    assert "--reinstall" in bootstrap.calls[0]


def test_a_broken_environment_is_made_anew(bootstrap):
    bootstrap.VENV_PYTHON.unlink()
    bootstrap.set_up()
    assert [call[0] for call in bootstrap.calls] == ["venv", "pip"]


def test_no_python_is_said_in_one_line(bootstrap, monkeypatch):
    monkeypatch.setattr(bootstrap, "output_of", lambda *_: None)
    with pytest.raises(SystemExit, match=r"\A[^\n]*needs Python 3.12 or newer[^\n]*\Z"):
        bootstrap.set_up()


def test_constraints_hold_names_and_versions_only():
    pins = (PROJECT / "constraints.txt").read_text().splitlines()
    assert [pin for pin in pins if not re.fullmatch(r"[a-z0-9-]+==[0-9a-z.]+", pin)] == []
