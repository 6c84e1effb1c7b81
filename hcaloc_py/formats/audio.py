"""Sound files as one stream of frames: files that follow each other, or files that lie side by side."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from hcaloc_py.errors import HcalocError

_log = logging.getLogger(__name__)

# libsndfile opens a file that was cut short as if it were whole, and says so only in its log.
_SIZE_MISMATCH = re.compile(r"(?:data|riff|Riff size|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)")
_UNKNOWN_SIZES = range(0x7FFFF000, 0x80000100), range(0xFFFFF000, 0x100000100)  # of a file written to a pipe


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    with path.open("rb") as stream:
        try:
            with soundfile.SoundFile(stream.fileno(), closefd=False) as sound:
                yield sound
        except soundfile.LibsndfileError as error:
            raise HcalocError(
                f"{path} is damaged, or is not a sound file ({error.error_string.rstrip('.')}). Give WAV, RF64, W64 "
                "or FLAC, spectra as .npz or .mat, or a wav.scp."
            ) from error


@dataclass(frozen=True)
class SoundFile:
    path: Path
    rate_hz: int
    channels: int
    samples: int

    @classmethod
    def checked(cls, path: Path) -> "SoundFile":
        with _opened(path) as sound:
            for stated, held in (map(int, sizes) for sizes in _SIZE_MISMATCH.findall(sound.extra_info)):
                if stated > held + 8 and not any(stated in sizes for sizes in _UNKNOWN_SIZES):
                    raise HcalocError(
                        f"{path} is truncated: its header promises {stated} bytes, and it holds {held}. Copy it "
                        "again, or rewrite its header with a sound editor."
                    )
            return cls(path, sound.samplerate, sound.channels, sound.frames)


@dataclass(frozen=True)
class Audio:
    parts: list[list[SoundFile]]  # one after another; the files of each lie side by side

    @classmethod
    def of(cls, paths: Sequence[Path], channels_needed: int, mapped: bool) -> "Audio":
        """Files lie side by side if each has too few channels alone, and they are mono, `mapped` or just enough."""
        if len({path.resolve() for path in paths}) < len(paths):
            raise HcalocError(f"{max(paths, key=paths.count)} is given twice. Give each file once.")
        files = [SoundFile.checked(path) for path in _counting_order(paths)]
        first, counts = files[0], [file.channels for file in files]
        beside = max(counts) < channels_needed and (mapped or max(counts) == 1 or sum(counts) == channels_needed)
        for file in files:
            if file.rate_hz != first.rate_hz:
                difference = f"is sampled at {file.rate_hz} Hz, and {first.path} at {first.rate_hz} Hz"
            elif beside and file.samples != first.samples:
                difference = f"has {file.samples} samples a channel, and {first.path} has {first.samples}"
            elif not beside and file.channels != first.channels:
                difference = f"has {file.channels} channels, and {first.path} has {first.channels}"
            else:
                continue
            raise HcalocError(f"{file.path} {difference}. Give the files of one recording.")
        return cls([files] if beside else [[file] for file in files])

    @property
    def name(self) -> str:
        more = sum(map(len, self.parts)) - 1
        return f"{self.parts[0][0].path}" + (f" (with {more} more files)" if more else "")

    @property
    def rate_hz(self) -> int:
        return self.parts[0][0].rate_hz

    @property
    def channels(self) -> int:
        return sum(file.channels for file in self.parts[0])

    @property
    def samples(self) -> int:
        return sum(part[0].samples for part in self.parts)

    def frames(self, length: int) -> Iterator[np.ndarray]:
        """Each whole (sample, channel) frame, in one reused buffer."""
        frame, filled = np.empty((length, self.channels), np.float32), 0
        for part in self.parts:
            with ExitStack() as stack:
                sounds, left = [stack.enter_context(_opened(file.path)) for file in part], part[0].samples
                while count := min(left, length - filled):
                    column = 0
                    for file, sound in zip(part, sounds):
                        _read_into(frame[filled : filled + count, column : column + file.channels], sound, file.path)
                        column += file.channels
                    left, filled = left - count, (filled + count) % length
                    if not filled:
                        yield frame


def _read_into(target: np.ndarray, sound: soundfile.SoundFile, path: Path) -> None:
    """The scale is that of 16-bit samples. NumPy converts those several times as fast as libsndfile does."""
    try:
        samples = sound.read(len(target), "int16" if sound.subtype == "PCM_16" else "float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise HcalocError(f"{path} is truncated or damaged ({error.error_string}). Copy it again.") from error
    if len(samples) < len(target):
        raise HcalocError(f"{path} is truncated: it ends before its header says. Copy it again.")
    np.multiply(samples, np.float32(1 if sound.subtype == "PCM_16" else 2**15), out=target)


def _counting_order(paths: Sequence[Path]) -> list[Path]:
    """A shell's * puts ch10 before ch2. Any other order is the user's own, and stays."""
    names = list(map(str, paths))
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1:
        return list(paths)
    counted = sorted(names, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
    by_shells = sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name))
    if names != counted and names in by_shells:
        _log.warning("taking the files in counting order: %s, %s, ...", *counted[:2])
        names = counted
    return list(map(Path, names))
