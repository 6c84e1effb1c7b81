"""Latitude and longitude as people and receivers write them."""

import re

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.layout import BLANKS
from hcaloc_py.formats.tables import Table
from hcaloc_py.formats.titles import DEGREES

Position = tuple[float, float]  # latitude and longitude, in degrees

_PART = r"\d+(?:[.,]\d*)?"
_MARK = r"[^\w.,+]"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW])?\s*(?P<sign>[+-])?(?P<deg>{_PART})(?:(?:{_MARK}|d|deg)+(?P<min>{_PART}))?"
    rf"(?:{_MARK}+(?P<s>{_PART}))?[^\w.,+-]*(?P<after>[NSEW])?",
    re.IGNORECASE,
)
_LEADING_NUMBER = re.compile(r"[+-]?\d+\.?\d*(e[+-]?\d+)?", re.IGNORECASE)
_AXES = {"NS": ("latitude", "lat|latitude", 90), "EW": ("longitude", "lon|long|lng|longitude", 360)}
_HEMISPHERES = {"NS": ("n", "north", "s", "south"), "EW": ("e", "east", "w", "west")}
_HEMISPHERE_TITLE = r"[nsew]{0,2}|nors|eorw|northsouth|eastwest|h|hem\w*|dir(ection)?|ref|ind(icator)?"
_PACKED = re.compile(r"-?(?!99)\d{3,4}[.,]\d")
_PACKED_UNITS = [degrees + "mm" + "m" * decimals for degrees in ("dd", "ddd") for decimals in range(7)]


def parse_angle(text: str, letters: str, packed: bool = False) -> float:
    """Degrees north or east, as `letters` is NS or EW. `packed` is NMEA's ddmm.mm. Raises ValueError."""
    match = _ANGLE.fullmatch(text.strip())
    if not match:
        raise ValueError(text)
    degrees, minutes, seconds = (float((match[part] or "0").replace(",", ".")) for part in ("deg", "min", "s"))
    if packed and not match["min"]:
        degrees, minutes = divmod(degrees, 100)
    letter = (match["before"] or "").upper() + (match["after"] or "").upper()
    if letter not in ("", *letters) or max(minutes, seconds) >= 60 or (match["min"] and degrees % 1):
        raise ValueError(text)
    if match["sign"] == "-" and letter == letters[0]:
        raise ValueError(text)
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if match["sign"] == "-" or letter == letters[1] else 1)


def _cells(table: Table, letters: str) -> tuple[list[str], str] | None:
    """Each row's angle as one text, from however many columns hold its parts, and the title's unit."""
    names, sides = f"(?:gps|source|src|ship|vessel|boat)?(?:{_AXES[letters][1]})", _HEMISPHERES[letters]
    units = DEGREES | dict.fromkeys([*sides, *(f"deg{side}" for side in sides), "dd", "dms", *_PACKED_UNITS], 1.0)
    found = table.find(names, units)
    if found is None:
        return None
    index, unit = found
    parts = [index]
    for part in ("min", "s"):  # titled lat_min, or min alone in the next column
        titled = [*table.matches(f"{names}{part}"), *(i for i in table.matches(part) if i == parts[-1] + 1)]
        titled = [i for i in titled if i != index]
        if not titled:
            break
        parts.append(titled[0])
    marks = [column for column in range(table.width) if _holds_hemispheres(table.texts(column), sides)]
    titled_marks = table.matches(f"({names})?({_HEMISPHERE_TITLE})")
    if parts[-1] + 1 in set(marks) - set(titled_marks):
        raise HcalocError(
            f"{table.path}: {table.header[parts[-1] + 1]!r} may hold the hemisphere. Title it {letters} if it does, "
            "and remove it if not."
        )
    marks = [column for column in marks if column in titled_marks]
    side = unit.removeprefix("deg")[:1] if unit.removeprefix("deg") in sides[2:] else ""
    cells = [
        "" if row[index].lower() in BLANKS else " ".join(row[i] for i in parts) + (row[marks[0]][:1] if marks else "")
        for row in table.rows
    ]
    return [cell + side if cell[-1:].isdigit() else cell for cell in cells], unit


def _holds_hemispheres(cells: list[str], sides: tuple[str, ...]) -> bool:
    said = {cell.lower() for cell in set(cells)} - BLANKS
    return bool(said) and said <= set(sides)


def _degrees(table: Table, letters: str, cells: list[str], unit: str, packed: bool) -> np.ndarray:
    name, _, limit = _AXES[letters]
    leading = (_LEADING_NUMBER.match(cell) for cell in cells)
    numbers = np.array([float(match[0]) if match else np.nan for match in leading])
    fills = np.isfinite(numbers) & np.isnan(table.without_fills(numbers))
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if not cell or fills[row]:
            continue
        try:
            bare = not packed and _LEADING_NUMBER.fullmatch(cell)
            values[row] = (numbers[row] if bare else parse_angle(cell, letters, packed)) * DEGREES.get(unit, 1)
        except ValueError:
            values[row] = np.inf
        if abs(values[row]) > limit:
            raise table.fault(row, f"{cell[:40]!r} is not a {name}. Write it as -32.671, or as 32 40.26 {letters[1]}.")
    return values


def read_coordinates(table: Table) -> tuple[np.ndarray, np.ndarray] | None:
    """Latitudes and longitudes in degrees, NaN where there was no fix. None if the table has neither."""
    north, east = _cells(table, "NS"), _cells(table, "EW")
    if north is None and east is None:
        return None
    if north is None or east is None:
        raise HcalocError(
            f"{table.path}: no column is titled {'latitude' if north is None else 'longitude'} ({table.titles}). "
            "Give both latitude and longitude."
        )
    # No latitude in degrees has three digits before its decimals.
    packed = 2 * sum(bool(_PACKED.match(cell)) for cell in north[0]) > sum(map(bool, north[0]))
    latitudes, longitudes = (
        _degrees(table, letters, cells, unit, packed or unit in _PACKED_UNITS)
        for letters, (cells, unit) in (("NS", north), ("EW", east))
    )
    # A receiver with no fix writes zeros, far from its other fixes.
    size = abs(latitudes) + abs(longitudes)
    void = np.isnan(size) | ((size == 0) & (size > 1).any())
    for index in table.matches("(gps)?(fix(quality|status|type)?|status|valid)"):
        void |= np.isin(np.char.lower(table.texts(index)), ("v", "void", "no fix", "nofix", "invalid", "false"))
    for index in table.matches("(gps)?fix(quality|type)?"):
        void |= np.array(table.texts(index)) == "0"
    return np.where(void, np.nan, latitudes), np.where(void, np.nan, longitudes)


def bearings_and_ranges(
    origin: Position, latitudes: np.ndarray, longitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Degrees from true north, and metres, along geodesics from the origin."""
    from pyproj import Geod

    north, east = (np.full(len(latitudes), float(degrees)) for degrees in origin)
    bearings_deg, _, ranges_m = Geod(ellps="WGS84").inv(*(x.tolist() for x in (east, north, longitudes, latitudes)))
    return np.array(bearings_deg), np.array(ranges_m)
