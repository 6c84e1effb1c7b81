"""When sound files start, by their names and their Broadcast Wave headers."""

import calendar
import logging
import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import SoundFile
from hcaloc_py.formats.sio import PUBLISHED_NAME, PUBLISHED_YEAR

_log = logging.getLogger(__name__)

NO_TIMES = "none"

_DAY = timedelta(days=1)
_COMMON_YEAR = 2001  # for stamps that give none
_AGREEMENT = timedelta(seconds=2)  # two clocks that were each rounded to the second
_FIELDS = {
    "Y": r"(?:19|20)\d\d",
    **dict.fromkeys("ymdHMS", r"\d\d"),
    "j": r"\d{3}",
    "b": "[A-Za-z]{3}",
    "f": r"\d{1,6}",
    "z": r"Z|[+-]\d\d:?\d\d",
}
_DATE = r"(?P<Y>19[7-9]\d|20\d\d)(?P<dash>[-_.]?)(?P<m>\d\d)(?P=dash)(?P<d>\d\d)"
# Digits after the seconds are more often a channel or a count than a fraction or a zone, so few forms are taken.
_FRACTION = r"(?:(?:[.,](?=\d{3})|[._](?=\d+Z))(?P<f>\d{1,6})\d{0,3})?"
_ZONE = r"(?P<z>Z|\+[01]\d:?[034][05]|-[01]\d:[034][05]|(?<=T\d{6})-(?:0[1-9]|1[0-2])[03]0)?"
_GAP = r"(?:_?T|[-_. ]|_-_)"
_NAME_FORMS = [
    r"(?<=\d\.)(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)",  # SoundTrap's, after its serial
    rf"{_DATE}{_GAP}?(?P<H>\d\d)[-_.:h]?(?P<M>\d\d)[-_.:m]?(?P<S>\d\d){_FRACTION}{_ZONE}",
    rf"{_DATE}{_GAP}(?P<H>\d\d)[-_.:h]?(?P<M>\d\d){_ZONE}",
    r"(?<![A-Za-z])J(?P<j>\d{3})_?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)?",
]
# Dates that do not show which part is the year, and dates in the folder's name. They serve only to space the files.
_LOOSE_FORMS = [
    "[-_.]?".join(f"(?P<{field}>{_FIELDS[field]})" for field in date)
    + rf"(?:{_GAP}|/\D*)?(?P<H>\d\d)[-_.:h]?(?P<M>\d\d)[-_.:m]?(?P<S>\d\d)"
    for date in ("Ymd", "dmY", "mdY", "ymd", "dmy", "mdy")
]
_CENTURY = 36525 * _DAY
# A date, then four digits that may as well count files or channels.
_MAYBE_COUNT = re.compile(r"\d{4}[-_.]?\d\d[-_.]?\d\d[-_. ]\d{4}")


@dataclass(frozen=True)
class Stamp:
    time: datetime
    resolution_s: float
    cycle: timedelta | None = None  # a century, a year or a day, if the stamp does not say which
    text: str = ""  # its part of the file's name; empty if it is from the header


def _pattern_form(pattern: str) -> str:
    form, fields = "", re.findall("%(.?)", pattern)
    if not fields or len(set(fields)) < len(fields) or not set(fields) <= _FIELDS.keys():
        raise HcalocError(
            f"--time-pattern {pattern}: write the time as it is in the names, with each of "
            f"{' '.join('%' + field for field in _FIELDS)} at most once, as in %d%m%y_%H%M%S. Or write {NO_TIMES}."
        )
    for part in re.split(r"(%.|\*+)", pattern):
        form += f"(?P<{part[1]}>{_FIELDS[part[1]]})" if part[:1] == "%" else ".*?" if "*" in part else re.escape(part)
    return form


def _name_stamp(name: str, forms: Sequence[str], year: int) -> Stamp | None:
    for form in forms:
        # Matches may overlap, since a serial number can look like the start of a date.
        for match in re.finditer(rf"(?=(?P<all>(?:(?<!\d)|(?!\d)){form}(?:(?<!\d)|(?!\d))))", name):
            fields = {field: text for field, text in match.groupdict().items() if text and field in _FIELDS}
            cycle = None
            if not fields.keys() & {"Y", "y"}:
                fields["Y"] = str(PUBLISHED_YEAR if PUBLISHED_NAME.match(name) else year)
                if not PUBLISHED_NAME.match(name):
                    cycle = _DAY * (365 + calendar.isleap(year) if fields.keys() & {"j", "d"} else 1)
            with suppress(ValueError):
                time = datetime.strptime(" ".join(fields.values()), " ".join(f"%{field}" for field in fields))
                steps = {"f": 10.0 ** -len(fields.get("f", "")), "S": 1, "M": 60, "H": 3600}
                resolution_s = next((step for field, step in steps.items() if field in fields), _DAY.total_seconds())
                return Stamp(time.replace(tzinfo=time.tzinfo or UTC), resolution_s, cycle, match["all"])
    return None


def _are_counts(stamps: Sequence[Stamp | None]) -> bool:
    """Whether names such as 20240517_0001 number their files: they go up in ones, from under 0100."""
    found = [stamp for stamp in stamps if stamp]
    if not found or not all(_MAYBE_COUNT.fullmatch(stamp.text) for stamp in found):
        return False
    times = sorted({stamp.time for stamp in found})
    in_ones = all(b - a == timedelta(minutes=1) for a, b in pairwise(times) if a.date() == b.date())
    return in_ones and times[0].hour == 0 and (len(times) > 1 or times[0].minute > 0)


def _broadcast_stamps(file: SoundFile) -> tuple[Stamp | None, Stamp | None]:
    """By the origination time, and by the time reference: the first sample's count since midnight (EBU Tech 3285)."""
    if len(file.bext) < 346:
        return None, None
    date, clock, count = struct.unpack_from("<10s8sQ", file.bext, 320)
    day = created = None
    with suppress(ValueError):  # any separators are allowed, and unset fields are common
        day = datetime.strptime(b" ".join(re.findall(rb"\d+", date)).decode(), "%Y %m %d").replace(tzinfo=UTC)
        day = day if day.year > 1970 else None
        time = datetime.strptime(b" ".join(re.findall(rb"\d+", clock)).decode(), "%H %M %S").time()
        created = Stamp(datetime.combine(day, time, UTC), 1) if day else None
    if not 0 < count / file.rate_hz < 366 * _DAY.total_seconds():
        return created, None
    counted = (day or datetime(_COMMON_YEAR, 1, 1, tzinfo=UTC)) + timedelta(seconds=count / file.rate_hz)
    if created:  # the date may have been written on the other side of midnight
        near = timedelta(hours=1) if created.time != day else _AGREEMENT
        counted = next((t for t in (counted - _DAY, counted + _DAY) if abs(t - created.time) <= near), counted)
    return created, Stamp(counted, 1 / file.rate_hz, None if day else _DAY)


def _header_stamps(files: Sequence[SoundFile]) -> list[Stamp | None]:
    pairs = list(map(_broadcast_stamps, files))
    # A count that is zero at another time than midnight is unset, or is from the start of the deployment.
    if any(created and not counted and created.time.time() != datetime.min.time() for created, counted in pairs):
        return [created for created, _ in pairs]
    for file, (created, counted) in zip(files, pairs):
        if created and counted and abs(created.time - counted.time) > _AGREEMENT:
            _log.warning(
                "%s: its header's time reference, %s, is used, and not its origination time, %s. If it is wrong, "
                "give --start",
                file.path,
                f"{counted.time:%H:%M:%S}",
                f"{created.time:%H:%M:%S}",
            )
            break
    return [counted or created for created, counted in pairs]


def _unwound(stamps: list[Stamp | None]) -> list[Stamp | None]:
    """Files whose stamps pass midnight or the new year, and do not say so, start after the longest pause."""
    cyclic = sorted((stamp for stamp in stamps if stamp and stamp.cycle), key=lambda stamp: stamp.time)
    if not cyclic or not (cycle := cyclic[0].cycle):
        return stamps
    times = [cyclic[-1].time - cycle, *(stamp.time for stamp in cyclic)]
    _, first = max(pairwise(times), key=lambda pair: pair[1] - pair[0])
    return [replace(s, time=s.time + cycle) if s and s.cycle and s.time < first else s for s in stamps]


def _tail(file: SoundFile, parts: int) -> str:
    return str(Path(*file.path.absolute().parts[-parts:]))


def _loose_stamps(files: Sequence[SoundFile]) -> list[Stamp | None]:
    """Of the readings of the names under which the files follow each other, the one that puts them closest."""
    best: list[Stamp | None] = [None] * len(files)
    least_s = math.inf
    for form, parts in product(_LOOSE_FORMS, (1, 2)):
        stamps = [_name_stamp(_tail(file, parts), [form], _COMMON_YEAR) for file in files]
        if not all(stamp or file.fault for stamp, file in zip(stamps, files)):
            continue
        spans = sorted({s.time.timestamp(): file.duration_s for s, file in zip(stamps, files) if s}.items())
        # Names that count, as _000001 and _000002 do, would overlap.
        follow = all(later - start_s > max(1, length_s / 2) for (start_s, length_s), (later, _) in pairwise(spans))
        if len(spans) > 1 and follow and spans[-1][0] - spans[0][0] < least_s:
            best, least_s = [s and replace(s, cycle=_CENTURY) for s in stamps], spans[-1][0] - spans[0][0]
    return best


def stamps_of(files: Sequence[SoundFile], pattern: str | None = None, year: int | None = None) -> list[Stamp | None]:
    """Each file's start. A name outranks a header, which a copy or an edit may have left or rewritten."""
    if pattern == NO_TIMES:
        return [None] * len(files)
    forms = _NAME_FORMS if pattern is None else [_pattern_form(pattern)]
    names = [_tail(file, 1 + (pattern or "").count("/")) for file in files]
    named = [_name_stamp(name, forms, year or _COMMON_YEAR) for name in names]
    if pattern is not None:
        if unnamed := [file.path for file, stamp in zip(files, named) if not stamp and not file.fault]:
            raise HcalocError(f"{unnamed[0]}: its name has no time of the form {pattern}. Mend --time-pattern.")
        return _unwound(named)
    if _are_counts(named):
        named = [None] * len(files)
    stamps, noted = [], False
    for file, name, header in zip(files, named, _header_stamps(files)):
        if name and header and not (name.cycle or header.cycle):
            if abs(name.time - header.time) <= max(_AGREEMENT, timedelta(seconds=name.resolution_s)):
                name = replace(header, text=name.text) if header.resolution_s < name.resolution_s else name
            elif not noted:
                noted = True
                _log.warning("%s: the time in its name is used, and not its header's, %s", file.path, header.time)
        stamps.append(name or header)
    return _unwound(stamps) if any(stamps) else _loose_stamps(files)
