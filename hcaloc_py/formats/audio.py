"""One sound file: what it holds, whatever its header says, and its samples."""

import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from hcaloc_py.formats.containers import Extent, find_extent, ogg_is_whole
from hcaloc_py.formats.sio import Sio, published_rate_hz

READ_ERRORS = (OSError, EOFError, zlib.error, soundfile.LibsndfileError)

# Each plain encoding's bytes, its NumPy type, and its factor to the scale of 16-bit samples.
_ENCODINGS = {
    "PCM_S8": (1, "i1", 2**8),
    "PCM_U8": (1, "u1", 2**8),
    "PCM_16": (2, "i2", 1),
    "PCM_24": (3, "i4", 2**-8),
    "PCM_32": (4, "i4", 2**-16),
    "FLOAT": (4, "f4", 2**15),
    "DOUBLE": (8, "f8", 2**15),
    "ULAW": (1, "", 0),
    "ALAW": (1, "", 0),
}
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's, for a FLAC that was written to a pipe
_STRETCH_VALUES = 2**18  # read at once: they stay in the cache while they are converted


class _Forward(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which fails at the end of a FLAC of unknown length."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, soundfile.SoundFile]]:
    with path.open("rb") as stream, _Forward(stream.fileno(), closefd=False) as sound:
        yield stream, sound


@dataclass(frozen=True)
class SoundFile:
    path: Path
    kind: str = ""  # its format and encoding; empty if it could not be opened
    rate_hz: float = 0
    channels: int = 0
    samples: int = 0  # of each channel. Of a faulty file, as many as it should have, if that is known
    stretches: Callable[[int], Iterator[np.ndarray]] | None = None  # (sample, channel) arrays from a sample on
    scale: float = 1
    bext: bytes = b""
    note: str = ""  # what the user should know of how it is read
    fault: str = ""  # why it cannot be read, and the mend

    @property
    def duration_s(self) -> float:
        return self.samples / self.rate_hz if self.samples else 0

    @contextmanager
    def reader(self, first: int) -> Iterator[Callable[[np.ndarray], None]]:
        """A function that fills a (sample, channel) array with the next samples. It raises one of READ_ERRORS."""
        assert self.stretches
        stretches, left = self.stretches(first), np.empty((0, self.channels))
        assert isinstance(stretches, Generator)

        def fill(target: np.ndarray) -> None:
            nonlocal left
            while len(target):
                if not len(left) and not len(left := next(stretches, left)):
                    raise EOFError("it ends before its header says")
                count = min(len(left), len(target))
                np.multiply(left[:count], np.float32(self.scale), out=target[:count])
                left, target = left[count:], target[count:]

        with closing(stretches):
            yield fill


def cause_of(error: Exception) -> str:
    return str(getattr(error, "error_string", None) or getattr(error, "strerror", None) or error).rstrip(".")


def open_sound(path: Path, sio_rate_hz: float | None = None, usual_rate_hz: float = 0) -> SoundFile:
    """A file that cannot be read is returned with its fault.

    An SIO file states no rate. It is `sio_rate_hz`, or else SWellEx-96's for its name, or else `usual_rate_hz`.
    """
    try:
        sio = Sio.of(path)
        file = _sio_file(sio, sio_rate_hz, usual_rate_hz) if sio else _libsndfile_file(path)
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            return SoundFile(path, fault=f"{path} cannot be read ({cause_of(error)}). Check it and its permissions.")
        return SoundFile(
            path,
            fault=f"{path} is damaged, or is not a sound file ({cause_of(error)}). Give WAV, RF64, W64, AIFF, FLAC or "
            "SIO, spectra as .npz, .mat or SAGA's .in, or a wav.scp.",
        )
    return file if file.samples or file.fault else replace(file, fault=f"{path} holds no samples. Copy it again.")


def _truncated(file: SoundFile, detail: str) -> SoundFile:
    return replace(file, fault=f"{file.path} is truncated: {detail}. Copy it again.")


def _against_header(file: SoundFile, stated: int | None) -> SoundFile:
    if stated is None or stated == file.samples:
        return file
    sizes = f"its header states {stated} samples a channel, and it holds {file.samples}"
    if stated > file.samples:
        return _truncated(replace(file, samples=stated), sizes)
    return replace(file, note=f"{file.path}: {sizes}, which are all read")


def _sio_file(sio: Sio, given_hz: float | None, usual_hz: float) -> SoundFile:
    rate_hz = given_hz or published_rate_hz(sio.path) or usual_hz
    file = SoundFile(sio.path, f"SIO, {sio.dtype.name}", rate_hz, sio.channels, sio.held(), sio.stretches)
    return _against_header(file, sio.stated)


def _libsndfile_file(path: Path) -> SoundFile:
    with _opened(path) as (stream, sound):
        width, dtype, scale = _ENCODINGS.get(sound.subtype, (0, "", 0))
        block, kind = width * sound.channels, f"{sound.format}, {sound.subtype}"
        file = SoundFile(path, kind, sound.samplerate, sound.channels, sound.frames, partial(_decoded, path), 2**15)
        if sound.format == "OGG" and not ogg_is_whole(stream):
            return _truncated(replace(file, samples=0), "its last page is missing")
        if not (extent := find_extent(stream, block)):
            return _measured(file, sound)
        order = {"LITTLE": "<", "BIG": ">"}.get(sound.endian, extent.order)
    file = replace(file, bext=extent.bext)
    if extent.another:
        return replace(file, samples=0, fault=f"{path} holds several sound files end to end. Give each by itself.")
    if dtype and extent.block in (0, block):
        plain = partial(_plain, path, extent, np.dtype(order + dtype), width, file.channels)
        file = replace(file, samples=max(0, extent.size) // block, stretches=plain, scale=scale)
        return _against_header(file, None if extent.stated is None else extent.stated // block)
    if extent.stated not in (None, extent.size):
        sizes = f"its header states {extent.stated} bytes, and it holds {extent.size}"
        return replace(file, samples=0, fault=f"{path} is truncated or unfinished: {sizes}. Copy it again.")
    return file


def _measured(file: SoundFile, sound: soundfile.SoundFile) -> SoundFile:
    """Only decoding shows where a compressed file ends."""
    stated = 0 if sound.frames == _UNKNOWN_LENGTH else sound.frames
    try:
        if not stated:
            return replace(file, samples=sum(map(len, _decoded(file.path, 0))))
        sound.seek(stated - 1)
        if len(sound.read(1)):
            return file
    except soundfile.LibsndfileError:
        pass
    return _truncated(replace(file, samples=stated), "its last samples cannot be decoded")


def _decoded(path: Path, first: int) -> Iterator[np.ndarray]:
    with _opened(path) as (_, sound):
        if first:
            sound.seek(first)
        while len(samples := sound.read(_STRETCH_VALUES // sound.channels, "float32", always_2d=True)):
            yield samples


def _plain(path: Path, extent: Extent, dtype: np.dtype, width: int, channels: int, first: int) -> Iterator[np.ndarray]:
    """libsndfile would stop where the header says. NumPy is also several times as fast."""
    block = width * channels
    # A 24-bit sample is read as the high bytes of a 32-bit one, so the buffer has a spare byte at each end.
    buffer = bytearray(_STRETCH_VALUES // channels * block + 2)
    offset = 0 if width == 3 and dtype.str[0] == "<" else 1
    with path.open("rb") as stream:
        stream.seek(extent.start + first * block)
        while count := stream.readinto(memoryview(buffer)[1:-1]) // block:
            samples: np.ndarray = np.ndarray((count, channels), dtype, buffer, offset, (block, width))
            yield samples >> 8 if width == 3 else samples - np.float32(128) if dtype.kind == "u" else samples
