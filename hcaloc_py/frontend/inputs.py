"""Sort the files that a user gives into recordings, each with its clock."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.cores import core_count, in_order
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import SoundFile, open_sound
from hcaloc_py.formats.stamps import stamps_of
from hcaloc_py.formats.takes import Stamped, channel_count, takes_of
from hcaloc_py.formats.timeline import Skip, Timeline, lay_out
from hcaloc_py.formats.times import parse_time
from hcaloc_py.frontend import spectra
from hcaloc_py.frontend.call_recording import CallRecording
from hcaloc_py.frontend.recording import SoundRecording
from hcaloc_py.kaldi.archives import read_pairs
from hcaloc_py.observation import Block, jumps

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """What the user says of the files, where they do not say it themselves."""

    start: str | datetime | None = None  # of the first file
    time_pattern: str | None = None
    sample_rate_hz: float | None = None  # of SIO files

    @property
    def start_time(self) -> datetime | None:
        try:
            return None if self.start is None else parse_time(str(self.start)).astimezone(UTC)
        except (ValueError, OverflowError) as error:
            raise HcalocError(f"--start {self.start} is not a time. Write it as 2024-05-17T09:30:00Z.") from error


@dataclass(frozen=True)
class Recording:
    source: SoundRecording | CallRecording | spectra.SpectraRecording
    start: datetime | None  # when its time in seconds is zero

    @property
    def span(self) -> int:
        return self.source.span

    @property
    def step_s(self) -> float:
        return self.source.step_s

    @property
    def window_count(self) -> int:
        if not isinstance(self.source, spectra.SpectraRecording):
            return self.source.window_count
        return sum(max(1, len(run) - self.span + 1) for run in np.split(self.source.times_s, self.source.breaks))

    def blocks(self) -> Iterator[Block]:
        return self.source.blocks()

    def unbroken(self, times_s: np.ndarray) -> list[np.ndarray]:
        """The rows of each stretch of these windows' times that has no gap in it."""
        broken = jumps(times_s, self.step_s) | isinstance(self.source, CallRecording)
        if isinstance(self.source, SoundRecording):  # a gap may be too short to show in the times
            broken |= np.diff(np.searchsorted([run.start_s for run in self.source.timeline.runs], times_s)) > 0
        return np.split(np.arange(len(times_s)), np.flatnonzero(broken) + 1)


def sound_source(timeline: Timeline, site: Site, skip: Skip) -> SoundRecording | CallRecording:
    return (CallRecording if site.recording.spectrum == "calls" else SoundRecording)(timeline, site, skip)


def refuse(fault: str) -> None:
    raise HcalocError(fault)


def skipped_text(faults: Sequence[str]) -> str:
    return "\n  ".join([f"{len(faults)} skipped, and the rest used:", *faults])


def files_read(paths: Sequence[Path]) -> list[Path]:
    """These, and the files that a wav.scp among them lists."""
    lists = [path for path in paths if path.suffix.lower() == ".scp" and path.is_file()]
    return [*paths, *(file for scp in lists for file in read_wav_scp(scp).values())]


def open_recordings(
    paths: Sequence[Path], site: Site, reading: Reading | None = None, skip: Skip = refuse
) -> dict[str, Recording]:
    """Sound files make one recording, whose name is empty. Each line of a wav.scp is one, named by its key.

    `skip` is told of each bad file among good ones, now or when it is read.
    """
    reading = reading or Reading()
    if holds_spectra(paths):
        return {"": Recording(spectra.SpectraRecording(paths[0], site), reading.start_time)}

    def recording(timeline: Timeline, start: datetime | None) -> Recording:
        return Recording(sound_source(timeline, site, skip), start)

    return open_sounds(paths, site, site.array.count, reading, skip, recording)


def holds_spectra(paths: Sequence[Path]) -> bool:
    """Or else sound. Files that make no recording of either kind are refused."""
    if not paths:
        raise HcalocError("no recording was given.")
    for path in paths:
        if path.is_dir():
            raise HcalocError(f"{path} is a folder. Give its files, as {path}/*.wav.")
        if not path.is_file():
            raise HcalocError(f"{path}: there is no such file. Check the path.")
    apart = [path for path in paths if path.suffix.lower() in (".scp", *spectra.SUFFIXES)]
    if apart and len(paths) > 1:
        raise HcalocError(f"{apart[0]} cannot be joined to other files. Give it alone.")
    return paths[0].suffix.lower() in spectra.SUFFIXES


def open_sounds[Opened](
    paths: Sequence[Path],
    site: Site,
    sensors: int | None,
    reading: Reading,
    skip: Skip,
    opened: Callable[[Timeline, datetime | None], Opened],
) -> dict[str, Opened]:
    """What `opened` makes of each recording's timeline and start. With no count of `sensors`, the files give it."""
    listed = read_wav_scp(paths[0]) if paths[0].suffix.lower() == ".scp" else {}
    files, start = _sound_files(list(listed.values()) or paths, site, reading), reading.start_time
    stamped = list(zip(files, stamps_of(files, reading.time_pattern, start.year if start else None)))
    # --start sets the first file's clock right, and so those of the others.
    first = min((stamp.time for _, stamp in stamped if stamp), default=None)
    needed = max(site.recording.channels or [sensors or channel_count(stamped)])

    def recording(own: list[Stamped]) -> Opened:
        timeline = lay_out(takes_of(own, needed, site.recording.channels is not None), skip)
        if start and first and timeline.origin:
            return opened(timeline, start + (timeline.origin - first))
        if timeline.origin and not timeline.dated:
            _log.warning("%s: its time lacks a sure year or day. Give --start or --time-pattern", timeline.name)
        return opened(timeline, start or (timeline.origin if timeline.dated else None))

    if not listed or (len(files) >= needed and max(file.channels for file in files) == 1):
        twice, count = Counter(file.path.resolve() for file in files).most_common(1)[0]
        if count > 1:
            raise HcalocError(f"{twice} is given twice. Give each file once.")
        return {"": recording(stamped)}
    recordings, faults = {}, []
    for key, each in zip(listed, stamped):
        try:
            recordings[key] = recording([each])
        except HcalocError as error:
            faults.append(str(error))
    for fault in faults:
        (skip if recordings else refuse)(fault)
    return recordings


def _sound_files(paths: Sequence[Path], site: Site, reading: Reading) -> list[SoundFile]:
    given_hz = reading.sample_rate_hz
    if given_hz is not None and not 0 < given_hz < np.inf:
        raise HcalocError(f"--sample-rate-hz {given_hz}: give a rate above zero.")
    files = list(in_order(lambda path: open_sound(path, given_hz, site.signal.sample_rate_hz), paths, core_count()))
    sio = [file for file in files if file.kind.startswith("SIO")]
    if sio and not given_hz:
        message = "%s: SIO states no rate, and %g Hz is taken. If that is wrong, give --sample-rate-hz"
        _log.warning(message, sio[0].path, sio[0].rate_hz)
    if given_hz and not sio and (other := next((file for file in files if file.rate_hz not in (0, given_hz)), None)):
        raise HcalocError(f"{other.path} states its own rate, {other.rate_hz:g} Hz. --sample-rate-hz is for SIO files.")
    return files


def read_wav_scp(scp: Path) -> dict[str, Path]:
    listed = {}
    for key, name in read_pairs(scp).items():
        if name.endswith("|"):
            raise HcalocError(f"{scp}: {key} is a command, and commands are not run. Write its output to a file.")
        # As in Kaldi, a relative path is from the current folder. Failing that, it is from the scp's.
        listed[key] = Path(name) if Path(name).is_file() else scp.parent / name
    if not listed:
        raise HcalocError(f"{scp} is empty. Give a key and a sound file on each line.")
    return listed
