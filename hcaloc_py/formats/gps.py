"""GPS logs that are not tables: GPX, NMEA 0183, and lines of a time and a position with hemisphere letters."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.clocks import DAY_S, Clock, time_of_day_s
from hcaloc_py.formats.coordinates import parse_angle

Fix = tuple[float, float, float]  # seconds, latitude and longitude

_SENTENCE = re.compile(r"\$[A-Z]{2}(?:RMC|GGA|GLL|ZDA),[^$*\r\n]*(\*[0-9A-Fa-f]{2})?")
_LOG_LINE = re.compile(r"\s*(\d\d?:\d\d(?::[\d.]+)?)\s+(\d[^A-Za-z]*[NS])\s+(\d[^A-Za-z]*[EW])\s*(?:\(.*)?")
_GGA_FIXES = range(1, 6)  # 0 is none, and from 6 it is dead reckoning, typed in or simulated


@dataclass(frozen=True)
class Fixes:
    clock: Clock
    latitudes: np.ndarray
    longitudes: np.ndarray


def read_fixes(path: Path, text: str) -> Fixes | None:
    """None if the text is in none of these forms."""
    if re.search(r"<gpx\b", text[:4096]):
        rows, dated = _gpx(path, text), True
    elif _SENTENCE.search(text):
        rows, dated = _nmea(text)
    elif not (rows := _log(path, text)):
        return None
    else:
        dated = False
    if not rows:
        raise HcalocError(f"{path} holds no valid fix with a time. Give a log from while the receiver had a position.")
    seconds, latitudes, longitudes = np.array(rows).T
    if not ((abs(latitudes) <= 90) & (abs(longitudes) <= 360)).all():
        raise HcalocError(f"{path} holds a latitude or longitude that is not on Earth. Remove that fix.")
    return Fixes(Clock(seconds, "1970" if dated else "midnight"), latitudes, longitudes)


def _gpx(path: Path, text: str) -> list[Fix]:
    import gpxpy
    from gpxpy.gpx import GPXException

    try:
        gpx = gpxpy.parse(text)
    except (GPXException, ValueError) as error:
        raise HcalocError(f"{path} is not valid GPX ({error}). Export it again.") from error
    tracked = [p for track in gpx.tracks for part in track.segments for p in part.points if p.type_of_gpx_fix != "none"]
    marked: list[Any] = [*gpx.waypoints, *(point for route in gpx.routes for point in route.points)]
    return [
        (point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp(), point.latitude, point.longitude)
        for point in tracked or marked
        if point.time
    ]


def _nmea(text: str) -> tuple[list[Fix], bool]:
    """The fixes, and whether they have dates. Damaged sentences and void fixes are left out."""
    import pynmea2

    sentences = list(_SENTENCE.finditer(text))
    # Where a receiver writes checksums, a sentence without one was cut short.
    checked = sum(bool(match[1]) for match in sentences) >= len(sentences) / 2
    whole: list[Fix] = []
    partial: list[Fix] = []  # with the time of day alone
    dates: dict[int, float] = {}  # the time that was last stated before each of those
    for match in sentences:
        try:
            said = pynmea2.parse(match[0], check=checked)
            kind, clock = said.sentence_type, said.timestamp
            if not isinstance(clock, time):
                continue
            day_s = 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6
            if kind == "ZDA":
                dates[len(partial)] = datetime.combine(said.datestamp, clock, UTC).timestamp()
            elif not (said.lat and said.lon and said.lat_dir in ("N", "S") and said.lon_dir in ("E", "W")):
                continue
            elif kind == "RMC" and said.status == "A" and not set(said.data[11:12]) & set("EMNS"):
                whole.append((datetime.combine(said.datestamp, clock, UTC).timestamp(), said.latitude, said.longitude))
                dates[len(partial)] = whole[-1][0]
            elif (kind == "GGA" and said.gps_qual in _GGA_FIXES) or (kind == "GLL" and said.status == "A"):
                partial.append((day_s, said.latitude, said.longitude))
        except ValueError, TypeError:  # pynmea2's own errors are ValueErrors
            continue
    if 2 * len(whole) >= len({row[0] for row in partial}) or not dates:
        return whole or partial, bool(whole)
    # A fix with no date is on the day that puts it nearest to the sentence before.
    latest_s, rows = next(iter(dates.values())), []
    for index, (day_s, latitude, longitude) in enumerate(partial):
        latest_s = day_s + DAY_S * round((dates.get(index, latest_s) - day_s) / DAY_S)
        rows.append((latest_s, latitude, longitude))
    return rows, True


def _log(path: Path, text: str) -> list[Fix]:
    """Lines such as `23:15  32 39.18 N  117 21.27 W`, whose letters say what they hold. A header makes it a table."""
    if re.search(r"\blat", text[:4096], re.IGNORECASE):
        return []
    rows = []
    for n, line in enumerate(text.splitlines(), 1):
        if match := _LOG_LINE.fullmatch(line):
            try:
                rows.append((time_of_day_s(match[1]), parse_angle(match[2], "NS"), parse_angle(match[3], "EW")))
            except ValueError as error:
                raise HcalocError(f"{path}, line {n}: {line[:60]!r} is not a time and a fix. Mend it.") from error
    return rows
