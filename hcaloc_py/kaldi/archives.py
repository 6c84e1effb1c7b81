"""Kaldi's ark and scp files. Nothing read here is ever run: not an scp's pipes, nor kaldiio's pickles."""

import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import kaldiio
import numpy as np
from kaldiio.matio import read_ascii_mat, read_matrix_or_vector, read_token

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import replacing, write_text

_FLOAT_HEADER = struct.Struct("<6sibi")


@dataclass(frozen=True)
class Entry:
    """Where one matrix lies."""

    ark: Path
    offset: int

    def read(self) -> np.ndarray:
        with self.ark.open("rb") as stream:
            stream.seek(self.offset)
            return _read_matrix(stream, self.ark)

    def float_layout(self) -> tuple[int, int, int]:
        """Rows, columns and the byte at which the values start, for reading single rows."""
        with self.ark.open("rb") as stream:
            header = os.pread(stream.fileno(), _FLOAT_HEADER.size, self.offset).ljust(_FLOAT_HEADER.size)
        mark, rows, _, columns = _FLOAT_HEADER.unpack(header)
        start = self.offset + _FLOAT_HEADER.size
        if mark != b"\0BFM \4" or start + 4 * rows * columns > self.ark.stat().st_size:
            raise HcalocError(
                f"{self.ark} is cut short, or holds no uncompressed float matrix at byte {self.offset}. Make it again."
            )
        return rows, columns, start


def _read_matrix(stream: IO[bytes], path: Path) -> np.ndarray:
    start = stream.tell()
    binary = stream.read(2) == b"\0B"
    stream.seek(start)
    try:
        return np.atleast_2d(read_matrix_or_vector(stream) if binary else read_ascii_mat(stream))
    except (AssertionError, ValueError, RuntimeError, MemoryError, OverflowError, struct.error) as error:
        raise HcalocError(f"{path} is cut short, or holds no Kaldi matrix at byte {start}. Make it again.") from error


def read_ark(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    try:
        with path.open("rb") as stream:
            while key := (read_token(stream) or "").strip():
                yield key, _read_matrix(stream, path)
    except UnicodeDecodeError as error:
        raise HcalocError(f"{path} is not a Kaldi archive. Give an ark, an scp or a data directory.") from error


def write_ark(path: Path, matrices: Iterable[tuple[str, np.ndarray]]) -> dict[str, Entry]:
    entries = {}
    with replacing(path) as scratch, scratch.open("wb") as stream:
        for key, matrix in matrices:
            entries[key] = Entry(path.resolve(), stream.tell() + len(key.encode()) + 1)
            kaldiio.save_ark(stream, {key: matrix.astype(np.float32, copy=False)})
    return entries


def read_pairs(path: Path) -> dict[str, str]:
    """A Kaldi table: on each line a key, then the rest."""
    pairs: dict[str, str] = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if line.strip():
            key, *rest = line.strip().split(maxsplit=1)
            if not rest or key in pairs:
                raise HcalocError(f"{path}, line {number}: expected a new key, a space and a value.")
            pairs[key] = rest[0]
    return pairs


def write_pairs(path: Path, pairs: dict[str, str]) -> None:
    write_text(path, "".join(f"{key} {pairs[key]}\n" for key in sorted(pairs)))


def read_scp(path: Path) -> dict[str, Entry]:
    entries = {}
    for key, place in read_pairs(path).items():
        name, _, offset = place.rpartition(":")
        if not offset.isdigit():
            raise HcalocError(f"{path}: {key} is not of the form FILE:OFFSET. Commands in an scp are not run.")
        # A directory that was moved still has its archives beside the scp.
        ark = Path(name) if Path(name).is_file() else path.parent / Path(name).name
        if not ark.is_file():
            raise HcalocError(f"{path}: {key} is in {name}, which does not exist. Make the features again.")
        entries[key] = Entry(ark, int(offset))
    return entries


def write_scp(path: Path, entries: dict[str, Entry]) -> None:
    write_pairs(path, {key: f"{entry.ark}:{entry.offset}" for key, entry in entries.items()})
