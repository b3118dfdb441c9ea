"""Check, before any work is done, that results can be written and will destroy no data."""

import os
import tempfile
from pathlib import Path


def check_outputs(source: Path, outputs: dict[str, Path]) -> None:
    """`outputs` maps each option, such as ``--out``, to its file."""
    taken = {"the input file": source}
    for option, path in outputs.items():
        for role, other in taken.items():
            if _same_file(path, other):
                raise ValueError(f"{option} {path} is also {role}. Choose another name.")
        taken[option] = path
        _check_writable(option, path)


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _check_writable(option: str, path: Path) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{option} {path} is a folder or a device, not a file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"{option} {path} is read-only.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"{option} {path}: there is no folder {folder}.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"{option} {path}: cannot write in {folder}: {error.strerror}.") from error
