"""Sort sound files into takes: the files that lie side by side, and hold all the channels of one stretch of time."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import SoundFile
from hcaloc_py.formats.stamps import NO_TIMES, Stamp

_log = logging.getLogger(__name__)

_TOGETHER_S = 1  # a recorder opens and closes its channels' files in turn, so their stamps and lengths differ a little

Stamped = tuple[SoundFile, Stamp | None]


@dataclass(frozen=True)
class Take:
    files: tuple[SoundFile, ...]
    firsts: tuple[int, ...]  # each file's first sample that belongs to it
    samples: int
    stamp: Stamp | None
    note: str = ""
    fault: str = ""

    @property
    def name(self) -> str:
        return name_of(self.files)

    @property
    def rate_hz(self) -> float:
        return self.files[0].rate_hz

    @property
    def channels(self) -> int:
        return sum(file.channels for file in self.files)

    @property
    def duration_s(self) -> float:
        return self.samples / self.rate_hz if self.samples else 0

    def between(self, first: int, stop: int) -> Take:
        first, stop = np.clip([first, stop], 0, self.samples).tolist()
        return replace(self, firsts=tuple(own + first for own in self.firsts), samples=max(0, stop - first))


def name_of(files: Sequence[SoundFile]) -> str:
    more = len(files) - 1
    return f"{files[0].path}" + (f" (with {more} more file{'s' * (more > 1)})" if more else "")


def takes_of(stamped: list[Stamped], channels_needed: int, mapped: bool) -> list[Take]:
    """In the order of their times, if they have them.

    Files lie side by side if each has too few channels alone, and they are mono, `mapped` or just enough.
    """
    sound = [(file, stamp) for file, stamp in stamped if not file.fault]
    if not sound:
        return [_take([each]) for each in stamped]
    timed = {(stamp and (stamp.cycle,)): file.path for file, stamp in reversed(sound)}
    if len(timed) > 1:
        lacking = timed.pop(None, None) or timed.pop(next(kind for kind in timed if kind != (None,)))
        raise HcalocError(
            f"{lacking} has no whole date and time in its name or header, and {next(iter(timed.values()))} has, so it "
            f"cannot be placed. Leave it out or rename it, or give --time-pattern {NO_TIMES} to join the files in turn."
        )
    counts = [file.channels for file, _ in sound]
    if max(counts) < channels_needed:
        groups = _together(stamped, channels_needed) if None not in timed else [stamped]
        just_enough = any(sum(file.channels for file, _ in group) == channels_needed for group in groups)
        if mapped or max(counts) == 1 or just_enough:
            return _alike(list(map(_take, _in_one_order(groups))), channels_needed)
    if None in timed:
        return _alike([_take([(file, None)]) for file, _ in _counting_order(stamped)], channels_needed)
    in_time = sorted(stamped, key=lambda each: (_seconds(each), -each[0].samples))
    return _alike([_take([each]) for each in in_time], channels_needed)


def channel_count(stamped: list[Stamped]) -> int:
    """Mono files lie side by side if they start together, or with no times, if they are of one length."""
    good = [(file, stamp) for file, stamp in stamped if not file.fault]
    if (widest := max((file.channels for file, _ in good), default=1)) > 1 or not good:
        return widest
    starts_s = np.sort([stamp.time.timestamp() for _, stamp in stamped if stamp])
    lengths_s = [file.duration_s for file, _ in good]
    # Files that start before another is half over cannot follow it.
    at_once = np.searchsorted(starts_s, starts_s + min(lengths_s) / 2) - np.arange(len(starts_s))
    return int(at_once.max()) if len(starts_s) else len(stamped) if np.ptp(lengths_s) <= 1 else 1


def _seconds(stamped: Stamped) -> float:
    return stamped[1].time.timestamp() if stamped[1] else np.inf


def _together(stamped: list[Stamped], channels_needed: int) -> list[list[Stamped]]:
    """Groups of files that start together, each in the order given."""
    groups: list[list[int]] = []
    for index in sorted(range(len(stamped)), key=lambda index: _seconds(stamped[index])):
        late_s = _seconds(stamped[index]) - _seconds(stamped[groups[-1][0]]) if groups else np.inf
        if not late_s <= min(_TOGETHER_S, stamped[index][0].duration_s / 2 or _TOGETHER_S):
            groups.append([])
        groups[-1].append(index)
    fullest = max(sum(stamped[index][0].channels or 1 for index in group) for group in groups)
    if fullest < channels_needed == sum(file.channels for file, _ in stamped):
        # An editor that exports a file a channel stamps each header with the time at which it wrote it.
        if not any(stamp and (stamp.text or stamp.resolution_s < 1) for _, stamp in stamped):
            return [[(file, None) for file, _ in stamped]]
        raise HcalocError(
            f"{stamped[groups[0][0]][0].path} and {stamped[groups[-1][0]][0].path} start at different times, so they "
            f"cannot lie side by side. If their samples are simultaneous, give --time-pattern {NO_TIMES}."
        )
    return [[stamped[index] for index in sorted(group)] for group in groups]


def _label(stamped: Stamped) -> str:
    """The file's path without its time, which names its sensor."""
    file, stamp = stamped
    return str(file.path).replace(stamp.text, "") if stamp else str(file.path)


def _in_one_order(groups: list[list[Stamped]]) -> list[list[Stamped]]:
    """A sensor keeps its place from take to take, in whatever order later files were given."""
    fullest = max(groups, key=len)
    places = {_label(each): place for place, each in enumerate(_counting_order(fullest))}
    return [
        sorted(group, key=lambda each: places[_label(each)])
        if all(_label(each) in places for each in group)
        else _counting_order(group, quiet=True)
        for group in groups
    ]


def _counting_order(stamped: list[Stamped], quiet: bool = False) -> list[Stamped]:
    """A shell's * puts ch10 before ch2. Any other order is the user's own, and stays."""
    names = [str(file.path) for file, _ in stamped]
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1:
        return stamped
    counted = sorted(stamped, key=lambda each: [int(digits) for digits in re.findall(r"\d+", _label(each))])
    if counted == stamped or names not in (sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name))):
        return stamped
    if not quiet:
        _log.warning("taking the files in counting order: %s, %s, ...", counted[0][0].path, counted[1][0].path)
    return counted


def _take(group: list[Stamped]) -> Take:
    files, stamps = tuple(file for file, _ in group), [stamp for _, stamp in group if stamp]
    stamp, firsts = min(stamps, key=lambda stamp: stamp.time, default=None), [0] * len(files)
    if faults := [file.fault for file in files if file.fault]:
        return Take(files, tuple(firsts), files[0].samples, stamp, fault=" ".join(faults))
    if stamps and all(np.isclose(each.resolution_s * files[0].rate_hz, 1) for each in stamps):  # counts of samples
        stamp = max(stamps, key=lambda stamp: stamp.time)
        firsts = [round((stamp.time - each.time).total_seconds() * files[0].rate_hz) for each in stamps]
    shortest, longest = min(files, key=lambda file: file.samples), max(files, key=lambda file: file.samples)
    take = Take(files, tuple(firsts), min(file.samples - first for file, first in zip(files, firsts)), stamp)
    if odd := next((file for file in files if file.rate_hz != take.rate_hz), None):
        difference = f"{odd.path} is sampled at {odd.rate_hz:g} Hz, and {files[0].path} at {take.rate_hz:g} Hz"
        return replace(take, fault=f"{difference}. Give the files of one recording.")
    if longest.duration_s - shortest.duration_s > _TOGETHER_S:
        difference = f"{shortest.path} has {shortest.samples} samples, and {longest.path} has {longest.samples}"
        return replace(take, fault=f"{difference}. Give the files of one recording.")
    if spare := longest.samples - take.samples:
        return replace(take, note=f"{longest.path}: {spare} of its samples are left out, as files beside it lack them")
    return take


def _alike(takes: list[Take], channels_needed: int) -> list[Take]:
    """A take is faulty if it is unlike most of those that have enough channels."""
    forms = Counter((take.rate_hz, take.channels) for take in takes if not take.fault)
    if len(forms) < 2:
        return takes
    rate_hz, channels = max(forms, key=lambda form: (form[1] >= channels_needed, forms[form]))
    usual = next(take for take in takes if not take.fault and (take.rate_hz, take.channels) == (rate_hz, channels))

    def fault(take: Take) -> str:
        if take.rate_hz != rate_hz:
            difference = f"is sampled at {take.rate_hz:g} Hz, and {usual.name} at {rate_hz:g} Hz"
        elif take.channels != channels:
            difference = f"has {take.channels} channels, and {usual.name} has {channels}"
        else:
            return ""
        return f"{take.name} {difference}. Give all the files of one recording, and no others."

    return [replace(take, fault=take.fault or fault(take)) for take in takes]
