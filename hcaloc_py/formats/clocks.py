"""The times of a table's rows, from whichever columns hold them."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.layout import BLANKS
from hcaloc_py.formats.tables import Table
from hcaloc_py.formats.times import full_year, is_day_first, parse_time

DAY_S = 86400

_SECONDS = {"": 1, "s": 1, "ms": 0.001, "min": 60, "h": 3600}
_TIME = "(unix|epoch|posix|gps)?(?:t|time|timestamp|datetime)|unix|epoch|utc|gmt"
_ELAPSED = "elapsed(?:time)?|timeelapsed|s"
_DAY_OF_YEAR = "jday|jd|julianday|julian|doy|dayofyear|yearday|yday"
# What a clock's title may add: that it is UTC, or how far from it, and the form of its cells.
_CLOCK_NOTES = r"(?:utc|gmt|z|zulu|iso(?:8601)?|[dmy]{6,9}|t?hh?mm(?:ss+)?|(?<=utc)\d+|(?<=gmt)\d+)*"
_TIME_OF_DAY = re.compile(r"(\d+):([0-5]\d)(?::([0-6]\d(?:[.,]\d*)?))?\s*([AP]M)?\s*(?:Z|UTC|GMT)?", re.IGNORECASE)
_DAY_AND_TIME = re.compile(r"J?(\d{3}(?=[:/T-])|\d{1,3}(?= ))[ :/T-]+(\d\d?:\d\d.*)")
_ZONED = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[+-]\d[\d:]*)$")
_OTHER_ZONE = re.compile(r"(utc|gmt) ?[+-] ?0?[1-9][\d:]*|local time|times? (\w+ ){0,2}local", re.IGNORECASE)
_UNIX_TIMES_S = 1e8  # a time over three years is a clock time, in seconds since 1970
_UNIX_TIMES_MS = 1e11


@dataclass(frozen=True)
class Clock:
    """Seconds since the recording's start, 1970, the year's start or midnight. NaN where a row has no time."""

    seconds: np.ndarray
    since: Literal["start", "1970", "year", "midnight"]

    def after(self, start: datetime) -> np.ndarray:
        """Seconds from the recording's start, which also supplies a missing year or date. Raises ValueError."""
        start_s = start.timestamp()
        if self.since == "year":
            years = [start.astimezone(UTC).year + more for more in (0, -1, 1)]
            choices = np.array([self.seconds + _new_year_s(year) - start_s for year in years])
            lengths_s = np.array([(365 + calendar.isleap(year)) * DAY_S for year in years])
            distances = np.where(self.seconds < lengths_s[:, None], abs(choices), np.inf)
            return np.take_along_axis(choices, distances.argmin(axis=0)[None], 0)[0]
        if self.since == "midnight":
            seconds, timed = self.seconds - start_s, np.isfinite(self.seconds)
            # A log runs forward, so a fall of over half a day is midnight; one that runs backward mostly falls.
            steps = np.diff(seconds[timed])
            way = -1 if (steps < 0).sum() > max(1, (steps > 0).sum()) else 1
            seconds[timed] += way * DAY_S * np.cumsum([0, *(way * steps < -DAY_S / 2)])
            first, last = seconds[timed].min(), seconds[timed].max()
            if last - first > DAY_S:
                raise ValueError("its times have no dates, and cover more than a day. Add dates, or keep one day")
            return seconds - DAY_S * np.rint((first + last) / 2 / DAY_S)
        return self.seconds - start_s * (self.since == "1970")


def _new_year_s(year: float) -> float:
    return datetime(full_year(int(year)), 1, 1, tzinfo=UTC).timestamp()


def time_of_day_s(text: str) -> float:
    """Of 23:15, 23:15:07.5 or 11:15 PM. Raises ValueError."""
    if not (match := _TIME_OF_DAY.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a time of day")
    hours = int(match[1]) % 12 + 12 * (match[4].upper() == "PM") if match[4] else int(match[1])
    return 3600 * hours + 60 * int(match[2]) + float((match[3] or "0").replace(",", "."))


def _parsed(table: Table, cells: list[str], title: str = "") -> Clock:
    """Cells of one form: times of day, days of the year with times, or dates."""
    filled = {
        row: cell for row, cell in enumerate(cells) if cell.lower() not in BLANKS and not re.fullmatch(r"-9+", cell)
    }
    stated = re.search(r"(dd|mm)\W?(mm|dd)\W?yy", title.lower())
    day_first = stated[1] == "dd" if stated else is_day_first(filled.values())
    first = next(iter(filled.values()), "")
    since: Literal["1970", "year", "midnight"] = "1970"
    since = "midnight" if _TIME_OF_DAY.fullmatch(first) else "year" if _DAY_AND_TIME.fullmatch(first) else since
    seconds = np.full(len(cells), np.nan)
    for row, cell in filled.items():
        try:
            if since == "year" and (match := _DAY_AND_TIME.fullmatch(cell)):
                seconds[row] = (int(match[1]) - 1) * DAY_S + time_of_day_s(match[2])
            else:
                seconds[row] = parse_time(cell, day_first).timestamp() if since == "1970" else time_of_day_s(cell)
        except ValueError as error:
            raise table.fault(
                row,
                f"{error}. Write times as 2024-05-17T09:30:00Z, or give their form in the title: date (dd/mm/yyyy).",
            ) from error
    zone = re.search(r"(?:utc|gmt) ?([+-])(\d\d?):?(\d\d)?", title.lower())
    if zone and not _ZONED.search(first):
        seconds -= int(zone[1] + "1") * (3600 * int(zone[2]) + 60 * int(zone[3] or 0))
    return Clock(seconds, since)


def _time_column(table: Table, index: int, dated: bool) -> Clock:
    title, cells = table.header[index], table.texts(index)
    if any(
        re.search(r":|\d[-/T]\d|[A-Za-z]{3}.*\d", cell) or re.fullmatch(r"(19|20)\d{10}(\d\d)?", cell) for cell in cells
    ):
        return _parsed(table, cells, title)
    numbers, unit = (
        table.numbers(index),
        table.matches(rf"(?:{_TIME})(?P<unit>s|ms|min|h)(?P=unit)?(?:utc)?").get(index),
    )
    numbers = np.where((numbers < 0) & np.isnan(table.without_fills(numbers, 999)), np.nan, numbers)
    seconds = numbers * _SECONDS[unit["unit"] if unit else ""]
    least = np.nanmin(seconds, initial=np.inf)
    if least >= _UNIX_TIMES_S:
        return Clock(seconds / (1000 if least >= _UNIX_TIMES_MS else 1), "1970")
    if form := re.search("hhmm(ss)?", title.lower()):
        hours, rest = np.divmod(numbers * (1 if form[1] else 100), 10000)
        clock_cells = [f"{h:.0f}:{r // 100:02.0f}:{r % 100:06.3f}" if h == h else "" for h, r in zip(hours, rest)]
        return _parsed(table, clock_cells, title)
    padded = not unit and all(re.fullmatch(r"\d{6}(\.\d+)?", cell) for cell in cells if cell)
    if padded or (not unit and dated) or re.search("utc|gmt", title.lower()):
        raise HcalocError(
            f"{table.path}: cannot tell what the numbers under {title!r} count. Title it time (hhmmss) or time (hhmm) "
            "if they are times of day, or time_s if they are seconds from the recording's start."
        )
    return Clock(seconds, "start")


def _part(table: Table, names: str) -> np.ndarray | None:
    """A column of years, days, hours or the like. The minutes of an angle come later in the row."""
    angles = [index + step for index in table.matches("(lat|lon).*") for step in (1, 2)]
    found = [
        index
        for index in table.matches(f"({names})(utc|gmt)?")
        if index not in angles or names not in ("min|mm|mn", "s|ss")
    ]
    return table.measurements(found[0]) if found else None


def _days(table: Table) -> Clock | None:
    """The date of each row, where it has columns of its own."""
    if dates := table.matches(f"(?:utc|gps)?date{_CLOCK_NOTES}"):
        index = min(dates)
        return _parsed(table, table.texts(index), re.sub(r"(?i)utc|gmt", "", table.header[index]))
    year, month, day = (_part(table, names) for names in ("year|yr|yyyy|yy", "month|mon|mo", "day|dd"))
    if year is not None and month is not None and day is not None:
        parts = zip(year, month, day)
        return _parsed(
            table, [f"{full_year(int(y))}-{m:02.0f}-{d:02.0f}" if y + m + d > 0 else "" for y, m, d in parts]
        )
    # No month has a day 32.
    days = day if day is not None and (day > 31).any() else _part(table, _DAY_OF_YEAR)
    if days is None:
        if (day is not None or month is not None) and not table.matches("t(ime)?s"):
            raise HcalocError(f"{table.path} gives part of a date ({table.titles}). Give year, month and day, or jday.")
        return None
    if len(wrong := np.flatnonzero((days < 1) | (days >= 367))):
        raise table.fault(wrong[0], f"{days[wrong[0]]:g} is not a day of the year. Count 1 January as day 1.")
    if year is None:
        return Clock((days - 1) * DAY_S, "year")
    return Clock((days - 1) * DAY_S + np.array([_new_year_s(y) if 0 <= y < 1e4 else np.nan for y in year]), "1970")


def _check_zone(table: Table, columns: list[int]) -> None:
    """Times that give no zone are UTC, unless a remark or another column says otherwise."""
    for index in columns:
        if re.search("(?i)utc|gmt", table.header[index]) or _ZONED.search(table.rows[0][index]):
            return
        if re.fullmatch(r"1\d{9}(\d{3})?([.,]\d*)?", table.rows[0][index]):  # Unix time has no zone
            return
    zones = {cell for index in table.matches("timezone|tz|utcoffset") for cell in table.texts(index)}
    said = [zone for zone in zones if not re.fullmatch(r"(?i)(utc|gmt|z)?[-+0:.]*", zone)]
    if said := said or [match[0] for match in _OTHER_ZONE.finditer(table.preamble)]:
        raise HcalocError(
            f"{table.path} speaks of {min(said)[:40]!r}, and its times give no zone. Title them with theirs, as "
            "time (UTC+2) or time (UTC)."
        )


def read_clocks(table: Table) -> list[Clock]:
    """Each account of the rows' times that the table gives, with clock times before elapsed ones."""
    days = _days(table)
    columns = table.matches(rf"(?:utc|gmt)?(?:{_TIME})(?:(?P<unit>s|ms|min|h)(?P=unit)?(?:utc)?|{_CLOCK_NOTES})")
    clocks = [_time_column(table, index, days is not None) for index in columns if any(table.texts(index))]
    hours, minutes, seconds = (_part(table, names) for names in ("h|hh", "min|mm|mn", "s|ss"))
    if hours is not None and (minutes is not None or days):
        parts = (3600 * hours, 0 if minutes is None else 60 * minutes, 0 if seconds is None else seconds)
        clocks.append(Clock(parts[0] + parts[1] + parts[2], "midnight"))
    elif not clocks and (found := table.find(_ELAPSED, _SECONDS)):
        cells = table.texts(found[0])
        if cells[0].count(":") == 1:
            raise table.fault(0, f"{cells[0][:40]!r} may be hours and minutes, or minutes and seconds. Write hh:mm:ss.")
        counted = _parsed(table, cells).seconds if ":" in cells[0] else table.numbers(found[0]) * _SECONDS[found[1]]
        clocks.append(Clock(counted, "start"))
    if not clocks and not columns:
        table.find(f"(?:local)?(?:{_TIME})|local", _SECONDS | {"utc": 1})  # refuses "time (local)" by name
    if any(c.since != "start" for c in clocks) or (not clocks and len(table.rows) > 1):
        _check_zone(table, [*columns, *table.matches("(h|hh)(utc|gmt)|(utc|gmt)date|date(utc|gmt)")])
    if days:
        whole_days = not (days.seconds % DAY_S > 0).any()
        clocks = [
            Clock(days.seconds + c.seconds if whole_days else days.seconds, days.since) if c.since == "midnight" else c
            for c in clocks
        ]
        clocks += [] if whole_days else [days]
    for one, other in pairwise(clocks):
        if one.since == other.since and (abs(one.seconds - other.seconds) > 60).any():
            raise HcalocError(f"{table.path} has two columns of times that differ ({table.titles}). Remove one.")
    return sorted((c for c in clocks if np.isfinite(c.seconds).any()), key=lambda clock: clock.since == "start")
