"""The words round a table. They are passed over, unless they may change what its columns mean."""

import re
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.titles import names_quantity, plain, words

_FOREIGN_UNIT = re.compile(r"ft|fathoms?|km|cm|mm|inch|yd|dbar|psi|[kmh]pa")
_NO_COLUMNS_LENGTH = re.compile(r"(?i:(dd|yy|hh)\Wmm|mm\W(dd|yy|ss)|(?<![a-z])[muμ]s/cm|few \w+)|Ft\. [A-Z]")
_DEFAULT_UNITS = {"m", "s", "ms", "deg", "c", "psu", "utc", "min", "h"}
_BARE_LENGTH = re.compile(r"[xyz]|depth|(east|north)(ing)?|range|distance|elevation")
_CAPTION = re.compile(r"\b(profile|cast|data|table|survey|array|positions)$", re.IGNORECASE)
_NAME = re.compile(r"(station|site|cast|cruise|mooring) \w+|FTP NEW", re.IGNORECASE)  # the last starts HYPACK's casts
_VERSUS = re.compile(r"(speed|velocity) (versus|vs\.?|against|with|by) depth", re.IGNORECASE)


def is_caption(cells: list[str], known: int) -> bool:
    """Whether a line that is shaped like a header is none. `known` of its cells start like a column's title."""
    text = " ".join(cells)
    dated = sum(bool(re.search(r"(^|\s)\d", cell)) for cell in cells) > len(cells) / 2  # "Cast 7, 12 May 1996"
    settings = re.search(r"\w units:|(\s-?[\d.]+){3}", text)
    named = (known < 2 and _CAPTION.search(text)) or (not known and _NAME.fullmatch(text))
    return bool(dated or settings or named or _VERSUS.search(text))


def gives_units(cells: list[str]) -> bool:
    """Whether a comment under a header does."""
    said = words(text := " ".join(cells))
    return len(set(cells)) == 1 or bool(re.search(r"[(\[/]", text) or _DEFAULT_UNITS & set(said) or _units_named(cells))


def _units_named(cells: list[str]) -> set[str]:
    """Units other than the defaults, and other than those of single values such as 3 km."""
    said = words(_NO_COLUMNS_LENGTH.sub("", " ".join(cells)))
    return {word for before, word in zip(["", *said], said) if _FOREIGN_UNIT.fullmatch(word) and not before.isdigit()}


def check_stated_units(path: Path, header: list[str], remarks: dict[int, list[str]]) -> None:
    """Bare titles stand for the default units, unless a remark says otherwise."""
    has_units = "m" in words(" ".join(header)) or _units_named(header)
    if has_units and not any(_BARE_LENGTH.fullmatch(plain(title)) for title in header):
        return
    for line, cells in remarks.items():
        if units := _units_named(cells) - {"km", "dbar"}:  # the defaults for range and pressure
            raise HcalocError(
                f"{path}, line {line}: it speaks of {min(units)}, and not every title gives a unit. Put each column's "
                "unit in its title, such as depth_ft or depth_m."
            )


def check_prose(path: Path, line: int, cells: list[str]) -> None:
    """A remark that speaks of the columns, and that cannot be matched to them, must not be passed over."""
    text = " ".join(filter(None, cells))
    named = {word for word in words(_VERSUS.sub("", text)) if names_quantity(word)} - {"sound", "date", "time"}
    if _units_named(cells) or (len(named) > 1 and not re.search(r"\d", text)):
        raise HcalocError(
            f"{path}, line {line}: {text[:80]!r} seems to describe the columns, and is not understood. Put a header "
            "in its place, with one title for each column, such as depth_ft."
        )
