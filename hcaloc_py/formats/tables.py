"""Tables of numbers as people save or type them: any common separator, decimal commas, titles, blank rows."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError

MAX_TABLE_BYTES = 200e6
METRES = {"m": 1, "km": 1000, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "nmi": 1852}
DEGREES = {"deg": 1, "rad": 180 / np.pi}

_SEPARATORS = "\t;|, "
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+|\d{1,3}([,.' ]\d{3})+[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CLOCK = re.compile(r".*\d:\d\d")
_TITLE = re.compile(r"[xyzct](m|s|km|ft|ms)?$|dep|time|lat|east|az|bearing|range|dist|sound|speed|pres|temp")
_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_SPELLINGS = {
    r"met(er|re)s?": "m",
    r"kilomet(er|re)s?": "km",
    r"feet|foot": "ft",
    r"degrees?|degs": "deg",
    r"radians?": "rad",
    r"sec|secs|seconds?": "s",
    r"mins|minutes?": "min",
    r"hr|hours?": "h",
    r"mps|ms1": "ms",
}


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # empty if the file has none
    rows: list[list[str]]
    lines: list[int]

    @property
    def width(self) -> int:
        return len(self.rows[0])

    def find(self, names: str, units: dict[str, float] | None = None) -> tuple[int, float] | None:
        """The column whose title is one of `names` (a pattern) and perhaps a unit, and that unit's size."""
        units, found, strange = units or {}, [], []
        for index, title in enumerate(self.header):
            name, _, rest = re.sub(r"[(\[]", "(", title).partition("(")
            match = re.fullmatch(rf"(?:{names})(?:in)?(?P<unit>{'|'.join(units)})?", _plain(name))
            unit = match and (match["unit"] or _plain(rest))
            if match and unit and units and unit not in units:
                strange.append(title)
            elif match:
                found.append((index, units.get(unit or "", 1.0)))
        if len(found) > 1:
            titles = " and ".join(repr(self.header[index]) for index, _ in found)
            raise HcalocError(f"{self.path}: columns {titles} name the same thing. Remove or rename one.")
        if strange and not found:
            raise HcalocError(f"{self.path}: the unit of {strange[0]!r} is not known. Use {next(iter(units))}.")
        return found[0] if found else None

    def column(self, names: str, units: dict[str, float] | None = None) -> np.ndarray | None:
        found = self.find(names, units)
        return None if found is None else self.numbers(found[0]) * found[1]

    def texts(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def numbers(self, index: int) -> np.ndarray:
        """Blank cells are NaN."""
        cells = self.texts(index)
        # Where the table has decimal points, a lone comma could mark decimals or thousands.
        points = any(re.fullmatch(r"[+-]?\d*\.\d+", cell) for row in self.rows for cell in row)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() in _BLANKS:
                continue
            if not _NUMBER.fullmatch(cell) or (points and "," in cell and "." not in cell):
                raise HcalocError(
                    f"{self.path}, line {self.lines[row]}: {cell[:40]!r} is not a number, or is written unlike the "
                    "others. Write plain numbers, with no thousands marks, and units in the header."
                )
            whole, mark, fraction = cell.replace(",", ".").rpartition(".")
            values[row] = float(re.sub(r"[.' ]", "", whole) + "." + fraction if mark else fraction)
        return values


def _plain(title: str) -> str:
    words = re.findall(r"[a-z0-9]+", title.lower().replace("°", " deg "))
    for spelling, unit in _SPELLINGS.items():
        words = [unit if re.fullmatch(spelling, word) else word for word in words]
    return "".join(words)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":  # keep a unit in brackets with its title
        line = re.sub(r"\s+(?=[(\[])", "", line.strip()).replace("\t", " ")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _values(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell) or _CLOCK.match(cell)) for cell in cells)


def _separator(lines: list[str], least_values: int) -> str:
    """The one that makes the most rows of numbers, with the least left over."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [_split(line, separator) for line in lines]
        return sum(_values(row) >= least_values for row in rows), sum(
            _values(row) - sum(map(bool, row)) for row in rows
        )

    return max(_SEPARATORS, key=merit)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise HcalocError(f"{path} is over the limit of {MAX_TABLE_BYTES / 1e6:.0f} MB for a table. Thin it.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_table(path: Path, least_values: int = 2) -> Table:
    """A row of data has at least `least_values` numbers or times."""
    text = unicodedata.normalize("NFKC", read_text(path)).replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise HcalocError(f"{path} is not text in UTF-8. Save it as CSV UTF-8.")
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if re.search(r"\w", line)}
    comments = {n for n, line in lines.items() if re.match(r"\s*(?!#[A-Z/0]+[!?]|#N/A)[#%*!]", line)}
    try:
        separator = _separator(
            list(islice((lines[n] for n in reversed(lines) if n not in comments), 200)), least_values
        )
        rows = {n: _split(line.lstrip("#%*! \t") if n in comments else line, separator) for n, line in lines.items()}
    except csv.Error as error:
        raise HcalocError(f"{path} is not a table ({error}). Save it as CSV.") from error
    numeric = [n for n in rows if n not in comments and _values(rows[n]) >= least_values]
    if not numeric:
        raise HcalocError(f"{path} has no rows of plain numbers. Give a table with its units in the header alone.")

    # A title may hold numbers too, so the data start at the first row that is shaped like most.
    width = int(np.median([len(rows[n]) for n in numeric]))
    words = max(_words(rows[n]) for n in numeric[len(numeric) // 2 :])
    first = next((n for n in numeric if len(rows[n]) >= width and _words(rows[n]) <= words), numeric[0])
    header_line = max((n for n in rows if n < first and _is_header(rows[n], width, n in comments)), default=0)
    header = rows.get(header_line, [])
    # Before it, a row that follows the header or holds numbers alone is faulty data, and no title.
    faulty = (n for n in rows if header_line < n < first and n not in comments)
    if header:
        first = next((n for n in faulty if n in numeric or (_values(rows[n]) and len(rows[n]) >= width)), first)
    else:
        first = next((n for n in faulty if n in numeric and not _words(rows[n])), first)
    body = [n for n in rows if n >= first and n not in comments and rows[n] != header]
    for n in body:
        if _filled(rows[n]) > width or (len(rows[n]) < width and (separator == " " or _values(rows[n]) < least_values)):
            raise HcalocError(
                f"{path}, line {n}: {len(rows[n])} cells where other rows have {width}: {lines[n].strip()[:60]!r}. "
                "Mend or remove that line."
            )
    if header and len(header) < width and any(_filled(rows[n]) == width for n in body):
        raise HcalocError(
            f"{path}: the header has {len(header)} titles, and the rows have {width} cells. Give each column a "
            "title, and do not use commas both between cells and as decimal marks."
        )
    return Table(path, header[:width], [(rows[n] + [""] * width)[:width] for n in body], body)


def _is_header(cells: list[str], width: int, commented: bool) -> bool:
    """Whether a line above the data titles its columns, as a line of prose does not."""
    named = any(_TITLE.match(_plain(cell)) for cell in cells)
    return named and not _values(cells) and 1 < _filled(cells) <= width and (len(cells) >= width or not commented)


def _words(cells: list[str]) -> int:
    return sum(cell.lower() not in _BLANKS for cell in cells) - _values(cells)


def _filled(cells: list[str]) -> int:
    """The count of cells up to the last that is not empty."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
