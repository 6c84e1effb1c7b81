"""The SIO files of Scripps's Marine Physical Laboratory, in which SWellEx-96 is published, plain or gzipped.

A file is a run of records of one size. The first is the header. Then each channel in turn has a record of samples.
"""

import gzip
import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_BYTE_ORDER_MARK = 32677
_MAX_ROUND_BYTES = 2**28  # of one record of every channel; SWellEx-96's are under a megabyte
# SWellEx-96's names give the day of the year, the time and the array. Its rates are in none of its files.
PUBLISHED_NAME = re.compile(r"J\d{7}\.(vla|tla|hla)", re.IGNORECASE)
PUBLISHED_YEAR = 1996
_PUBLISHED_RATES_HZ = {"vla": 1500.0, "tla": 1500.0, "hla": 3276.8}


def published_rate_hz(path: Path) -> float | None:
    match = PUBLISHED_NAME.match(path.name)
    return _PUBLISHED_RATES_HZ[match[1].lower()] if match else None


def _opened(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


@dataclass(frozen=True)
class Sio:
    path: Path
    record_bytes: int
    channels: int
    dtype: np.dtype
    stated: int  # samples a channel

    @classmethod
    def of(cls, path: Path) -> Sio | None:
        """None if the file is of another format."""
        with _opened(path) as stream:
            header = stream.read(32).ljust(32)
        for order in "><":
            _, _, record_bytes, channels, width, real, samples, mark = struct.unpack(order + "8I", header)
            whole = width in (2, 4) and record_bytes >= len(header) and record_bytes % width == 0
            if mark == _BYTE_ORDER_MARK and whole and 0 < channels * record_bytes <= _MAX_ROUND_BYTES:
                dtype = np.dtype(f"{order}{'f' if real and width == 4 else 'i'}{width}")
                return cls(path, record_bytes, channels, dtype, samples)
        return None

    @property
    def _per_record(self) -> int:
        return self.record_bytes // self.dtype.itemsize

    def held(self) -> int:
        """Samples a channel that are there, less the last records' padding. A gzipped file is taken at its word."""
        if self.path.suffix.lower() == ".gz":
            return self.stated
        rounds, rest = divmod(max(0, self.path.stat().st_size - self.record_bytes), self.channels * self.record_bytes)
        last = max(0, rest - (self.channels - 1) * self.record_bytes) // self.dtype.itemsize
        held = rounds * self._per_record + last
        return self.stated if 0 <= held - self.stated < self._per_record else held

    def stretches(self, first: int) -> Iterator[np.ndarray]:
        """(sample, channel) arrays from sample `first` on."""
        rounds, skip = divmod(first, self._per_record)
        size = self.channels * self.record_bytes
        with _opened(self.path) as stream:
            stream.seek(self.record_bytes + rounds * size)
            while len(records := stream.read(size)) > size - self.record_bytes:
                samples = np.frombuffer(records.ljust(size, b"\0"), self.dtype).reshape(self.channels, -1).T
                yield samples[skip : (len(records) - size + self.record_bytes) // self.dtype.itemsize]
                skip = 0
