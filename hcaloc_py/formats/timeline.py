"""Lay takes out in time, as runs of samples with no gap in them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import READ_ERRORS, cause_of
from hcaloc_py.formats.stamps import NO_TIMES
from hcaloc_py.formats.takes import Take, name_of

_log = logging.getLogger(__name__)

Skip = Callable[[str], None]  # is told of each fault that leaves a file out

_JITTER_S = 0.1  # of a computer's clock, as it names one file after another
_SAME_LENGTH_S = 1
_PROBE_SAMPLES = 64
_MOST_NOTES = 5


class Unreadable(HcalocError):
    """A file failed part of the way through. Its run is good before sample `first`, and again from `stop`."""

    def __init__(self, message: str, first: int, stop: int) -> None:
        super().__init__(message)
        self.first, self.stop = first, stop


@dataclass
class Run:
    start_s: float  # from the first file's start
    takes: list[Take]

    @property
    def samples(self) -> int:
        return sum(take.samples for take in self.takes)

    def between(self, first: int, stop: int) -> Run:
        ends = np.cumsum([take.samples for take in self.takes]).tolist()
        cut = [
            take.between(first - end + take.samples, stop - end + take.samples) for take, end in zip(self.takes, ends)
        ]
        return Run(self.start_s + first / self.takes[0].rate_hz, [take for take in cut if take.samples])

    def frames(self, length: int) -> Iterator[np.ndarray]:
        """Each whole (sample, channel) frame. Raises Unreadable."""
        done, frame = 0, np.empty((length, self.takes[0].channels), np.float32)
        for take in self.takes:
            stop, edges = done + take.samples, np.cumsum([0, *(file.channels for file in take.files)])
            with ExitStack() as stack:
                readers = [stack.enter_context(file.reader(first)) for file, first in zip(take.files, take.firsts)]
                while count := min(stop - done, length - done % length):
                    for file, fill, column in zip(take.files, readers, edges):
                        try:
                            fill(frame[done % length :][:count, column : column + file.channels])
                        except READ_ERRORS as error:
                            place_s = (take.firsts[0] + take.samples - stop + done) / take.rate_hz
                            fault = f"is truncated or damaged after {place_s:.0f} s ({cause_of(error)})"
                            raise Unreadable(f"{file.path} {fault}. Copy it again.", done, stop) from error
                    done += count
                    if not done % length:
                        yield frame
                        frame = np.empty_like(frame)


@dataclass(frozen=True)
class Timeline:
    name: str
    rate_hz: float
    channels: int
    runs: list[Run]
    origin: datetime | None  # the first file's stamp
    dated: bool  # whether that gives the day and the year


def note_some(notes: Sequence[str]) -> None:
    for note in notes[:_MOST_NOTES]:
        _log.warning("%s", note)
    if len(notes) > _MOST_NOTES:
        _log.warning("and %d more like that", len(notes) - _MOST_NOTES)


def lay_out(takes: list[Take], skip: Skip) -> Timeline:
    """A faulty take leaves a gap of its own length."""
    good = [take for take in takes if not take.fault]
    if not good:
        others = f" None of the other {len(takes) - 1} can be read either." * (len(takes) > 1)
        raise HcalocError(takes[0].fault + others)
    note_some([file.note for take in good for file in take.files if file.note])
    note_some([take.note for take in good if take.note])
    name = name_of([file for take in takes for file in take.files])
    if stamp := good[0].stamp:
        origin = min(take.stamp.time for take in takes if take.stamp and take.stamp.cycle == stamp.cycle)
        runs = _by_clock(takes, origin, skip)
        return Timeline(name, good[0].rate_hz, good[0].channels, runs, origin, not stamp.cycle)
    if len(takes) > 1:
        _log.warning("%s: with no times, the files are joined end to end. --time-pattern can read their names", name)
    return Timeline(name, good[0].rate_hz, good[0].channels, _end_to_end(takes, skip), None, False)


def _end_to_end(takes: list[Take], skip: Skip) -> list[Run]:
    # A recorder's files are of one length, but for its last.
    lengths_s = [take.duration_s for take in takes[:-1] if take.samples] or [takes[-1].duration_s]
    last = max(index for index, take in enumerate(takes) if not take.fault)
    runs, time_s = [Run(0, [])], 0.0
    for index, take in enumerate(takes):
        time_s += take.duration_s
        if not take.fault:
            runs[-1].takes.append(take)
            continue
        if take.samples or index > last:
            skip(take.fault)
        elif np.ptp(lengths_s) <= _SAME_LENGTH_S:
            time_s += float(np.median(lengths_s))
            skip(f"{take.fault} It is taken to have lasted {np.median(lengths_s):g} s, as the others do.")
        else:
            raise HcalocError(
                f"{take.fault} Its length is unknown and the files have no times, so it cannot be skipped."
            )
        runs.append(Run(time_s, []))
    return [run for run in runs if run.takes]


def _by_clock(takes: list[Take], origin: datetime, skip: Skip) -> list[Run]:
    """A take joins a run if its stamp is, within rounding, where the run's samples end. So errors do not add up."""
    runs: list[Run] = []
    end_s, rounding_s, notes = -np.inf, 0.0, []
    for take in takes:
        if take.fault:
            skip(take.fault)
            continue
        assert take.stamp
        start_s = (take.stamp.time - origin).total_seconds()
        late_s, slack_s = round(start_s - end_s, 6), max(rounding_s, take.stamp.resolution_s, _JITTER_S)
        # Files that are named by the minute mostly start on it, so a pause of seconds is real.
        joins = -min(slack_s, take.duration_s) < late_s < min(slack_s, 1)
        if late_s < 0 and not joins:
            before = runs[-1].takes[-1]
            repeated = _repeated_samples(before, take, -late_s, slack_s)
            overlap = f"{take.name} starts {-late_s:g} s before {before.name} ends"
            if repeated is None and -late_s > take.duration_s / 2:
                skip(
                    f"{overlap}, and holds other sound. Mend its name or --time-pattern, or give --time-pattern "
                    f"{NO_TIMES} if the files follow each other."
                )
                continue
            joins = repeated is not None
            first = round(-late_s * take.rate_hz) if repeated is None else repeated
            notes.append(f"{overlap}: " + ("what it repeats is read once" if joins else "that much of it is left out"))
            take, start_s = take.between(first, take.samples), end_s
            if not take.samples:
                continue
        if joins:
            runs[-1].takes.append(take)
        else:
            runs.append(Run(start_s, [take]))
            end_s, rounding_s = start_s, take.stamp.resolution_s if take.stamp else 0
        end_s += take.duration_s
    note_some(notes)
    return runs


def _repeated_samples(before: Take, take: Take, overlap_s: float, slack_s: float) -> int | None:
    """How many samples at the end of one take the next one starts with, if it does."""
    expected = before.samples - overlap_s * take.rate_hz
    reach = min(slack_s, 1) * take.rate_hz + _PROBE_SAMPLES
    first = max(0, round(expected - reach))
    near, probe = before.between(first, round(expected + reach)), take.between(0, _PROBE_SAMPLES)
    if near.samples < probe.samples:
        return None
    try:
        old, new = (next(Run(0, [part]).frames(part.samples)) for part in (near, probe))
    except Unreadable:  # it is named when its turn comes
        return None
    places = np.flatnonzero((old == new[0]).all(axis=1))
    for place in sorted(places.tolist(), key=lambda place: abs(first + place - expected)):
        if np.array_equal(old[place : place + len(new)], new):
            return before.samples - first - place
    return None
