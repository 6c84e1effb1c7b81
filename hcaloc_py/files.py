"""Atomic writes."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcaloc_py.errors import HcalocError

PARTIAL_PREFIX = ".partial-"
IMAGE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
_DATA_SUFFIXES = (".wav", ".w64", ".rf64", ".flac", ".npz", ".mat", ".scp", ".toml")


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


def check_outputs(outputs: list[tuple[Path | None, tuple[str, ...]]], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that lacks one of its suffixes, or that would replace an input or output."""
    taken = {path.resolve() for path in inputs if path}
    for path, suffixes in outputs:
        if path is None:
            continue
        if path.resolve() in taken or (not suffixes and path.suffix.lower() in _DATA_SUFFIXES):
            raise HcalocError(f"{path} names an input or another output, which would be lost. Choose another name.")
        if suffixes and path.suffix.lower() not in suffixes:
            raise HcalocError(f"{path}: its name must end in one of {', '.join(suffixes)}.")
        taken.add(path.resolve())
