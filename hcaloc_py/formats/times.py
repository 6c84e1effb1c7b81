"""Clock times as users write them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_ORDINAL = re.compile(r"(\d{4})[-/: ](\d{3})(?:[T :/-]|$)")
_FIRST_YEAR = 1970  # of the century that two digits name


def is_day_first(texts: Iterable[str]) -> bool | None:
    """Whether dates such as 17/05/2024 give the day first. None if none of them shows it."""
    for match in filter(None, map(_YEAR_LAST.search, texts)):
        if max(int(match[1]), int(match[3])) > 12:
            return int(match[1]) > 12
    return None


def full_year(year: int) -> int:
    return year if year >= 100 else _FIRST_YEAR + (year - _FIRST_YEAR) % 100


def _as_iso(text: str, day_first: bool | None) -> str:
    if match := _ORDINAL.match(text):
        day = datetime.strptime(f"{match[1]} {match[2]}", "%Y %j")
        if day.year != int(match[1]):
            raise ValueError(f"{match[1]} has no day {match[2]}")
        return f"{day:%Y-%m-%d} {text[match.end() :]}".strip()
    if match := _YEAR_LAST.search(text):
        day_first = is_day_first([text]) if day_first is None else day_first
        if day_first is None and int(match[1]) != int(match[3]):
            raise ValueError(f"{match[0]!r} may give the day or the month first")
        day_text, month_text = (match[1], match[3]) if day_first else (match[3], match[1])
        return text.replace(match[0], f"{full_year(int(match[4]))}-{month_text:0>2}-{day_text:0>2}")
    return text


def _zone(name: str | None, offset_s: int | None) -> tzinfo:
    if offset_s is None and name not in (None, "UT"):
        raise ValueError(f"the zone {name} is not known; give its offset, as +02:00")
    return timezone(timedelta(seconds=offset_s or 0))


def _parse_words(text: str) -> datetime:
    from dateutil import parser

    text = re.sub(r"\s*\(?(?:UTC|GMT) ?([+-]\d[\d:]*)\)?", r" \1", text)  # dateutil would turn its sign, as POSIX does
    try:
        # dateutil fills in what the text leaves out, and two defaults show whether it did.
        one, other = (parser.parse(text, default=datetime(2000 + 4 * n, n, n), tzinfos=_zone) for n in (1, 3))
    except (parser.ParserError, OverflowError) as error:
        raise ValueError(f"{text[:40]!r} is not a date and time") from error
    if one != other or not re.search(r"\d{4}|[A-Za-z]{3}", text):
        raise ValueError(f"{text[:40]!r} does not give the year, month and day")
    return one


def parse_time(text: str, day_first: bool | None = None) -> datetime:
    """A time with no zone is in UTC. Raises ValueError, also for a date that could be read in two ways."""
    text = _as_iso(text.strip(), day_first)
    try:
        time = datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if re.fullmatch(r"\d{12}(\d\d)?Z?", text) else text)
    except ValueError:
        time = _parse_words(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
