"""Atomic writes, and the check that a command's outputs destroy nothing."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcaloc_py.errors import HcalocError

PARTIAL_PREFIX = ".partial-"
_DATA_SUFFIXES = (".wav", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".sio", ".npz", ".mat", ".scp", ".toml")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block ends without error."""
    if path.exists() and not path.is_file():  # a device or a pipe must be written to, not replaced
        yield path
        return
    target = path.resolve()
    scratch = target.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        if error.filename and Path(error.filename) not in (scratch, *target.parents):
            raise
        raise HcalocError(
            f"{path}: cannot write it ({error.strerror}). Free some space or choose a writable folder."
        ) from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path, mend: str) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise HcalocError(f"{path} is damaged ({error}). {mend}") from error


@dataclass(frozen=True)
class OutputKind:
    name: str  # with its article
    made_here: Callable[[Path], bool]  # tells an earlier output by its content
    suffixes: tuple[str, ...] = ()  # that its name must end in, if any


def _identity(path: Path) -> object:
    """The same for all of a file's links, hard or symbolic."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else os.path.realpath(path)


def check_outputs(
    outputs: Iterable[tuple[Path | None, OutputKind]], inputs: Iterable[Path | None], force: bool = False
) -> None:
    """Refuse, before any work, to replace an input, or without `force` anything but an earlier output of its kind."""
    taken = {_identity(path) for path in inputs if path}
    for path, kind in outputs:
        if path is None:
            continue
        if _identity(path) in taken and not path.is_char_device():
            raise HcalocError(f"{path} names an input or another output, which would be lost. Choose another name.")
        if kind.suffixes and path.suffix.lower() not in kind.suffixes:
            raise HcalocError(f"{path}: its name must end in one of {', '.join(kind.suffixes)}.")
        if not force and path.is_file() and path.stat().st_size and not kind.made_here(path):
            raise HcalocError(
                f"{path} exists, and is not {kind.name} that hcaloc wrote, so it would be lost. Choose another name, "
                "or give --force to replace it."
            )
        if not force and not kind.suffixes and path.suffix.lower() in _DATA_SUFFIXES:
            raise HcalocError(f"{path} is named like a recording or a config, and is to be {kind.name}. Rename it.")
        taken.add(_identity(path))
