"""Tables as people save or type them. A column is used only when its meaning and its unit are known."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.layout import BLANKS, NUMBER, text_layout
from hcaloc_py.formats.titles import OTHER_QUANTITY, Units, normalised, words
from hcaloc_py.formats.workbooks import is_workbook, workbook_layout

MAX_TABLE_BYTES = 200e6

_DECLARED_FILL = re.compile(
    r"(?:bad.?flag|fill.?value|missing(?:.?value)?|no.?data(?:.?value)?)\s*[=:]\s*([+-]?\d+\.?\d*(?:e[+-]?\d+)?)", re.I
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_USUAL_FILL = re.compile(r"-1|-9(\.9+)?|-99|-?(9{3,}|9{2,}\.9+)|-999\.25|-?3276[78]|65535")
_NEVER_A_MEASUREMENT = 1e9  # NetCDF's 9.97e36, 1e20 and their like
_SEA_BIRD_FILL = -9.99e-29


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # empty if the file has none
    rows: list[list[str]]
    lines: list[int]
    preamble: str = ""  # all that is above the data

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def used(self) -> list[int]:
        """The columns that are not empty."""
        return [index for index in range(self.width) if any(row[index] for row in self.rows)]

    @property
    def titles(self) -> str:
        """For messages."""
        return f"its titles are {', '.join(filter(None, self.header))[:300]}" if self.header else "it has no header"

    def fault(self, row: int | np.integer, text: str) -> HcalocError:
        return HcalocError(f"{self.path}, line {self.lines[row]}: {text}")

    @cached_property
    def _title_words(self) -> list[list[str]]:
        return list(map(words, self.header))

    def matches(self, pattern: str) -> dict[int, re.Match[str]]:
        """The columns whose whole title, in its plain form, fits the pattern."""
        found = (re.fullmatch(pattern, "".join(title)) for title in self._title_words)
        return {index: match for index, match in enumerate(found) if match}

    def find(self, names: str, units: Units | None = None) -> tuple[int, str] | None:
        """The column whose title is one of `names` (a pattern) and one of the units, and that unit."""
        found = self.matches(rf"(?:{names})(?P<unit>{'|'.join(units or [''])})(?P=unit)?")
        if len(found) > 1:
            titles = " and ".join(repr(self.header[index]) for index in found)
            raise HcalocError(f"{self.path}: columns {titles} name the same thing. Remove or rename one.")
        for title, parts in zip(self.header, self._title_words) if units and not found else ():
            named = any(re.fullmatch(names, "".join(parts[:count])) for count in range(1, len(parts) + 1))
            if named and not any(map(OTHER_QUANTITY.fullmatch, parts[1:])):
                raise HcalocError(
                    f"{self.path}: the unit of {title!r} is not known. Give it in one of "
                    f"{', '.join([*filter(None, units or ())][:8])}, or rename the column if it holds something else."
                )
        return next(((index, match["unit"]) for index, match in found.items()), None)

    def column(self, names: str, units: Units, least_fill: float = 99) -> np.ndarray | None:
        found = self.find(names, units)
        return None if found is None else self.measurements(found[0], least_fill) * units[found[1]]

    def texts(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    @cached_property
    def _has_points(self) -> bool:
        return any(re.fullmatch(r"[+-]?\d*\.\d+", cell) for row in self.rows for cell in row if "." in cell)

    def numbers(self, index: int) -> np.ndarray:
        """Blank cells are NaN."""
        cells, values = self.texts(index), np.full(len(self.rows), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() in BLANKS:
                continue
            # Where the table has decimal points, a lone comma could mark decimals or thousands.
            if not NUMBER.fullmatch(cell) or ("," in cell and "." not in cell and self._has_points):
                raise self.fault(
                    row,
                    f"{cell[:40]!r} is not a number, or is written unlike the others. Write plain numbers, with no "
                    "thousands marks, and units in the header.",
                )
            try:
                values[row] = float(cell)
            except ValueError:
                whole, mark, fraction = cell.replace(",", ".").rpartition(".")
                values[row] = float(re.sub(r"[.' ]", "", whole) + mark + re.sub(r"[' ]", "", fraction))
        # Among whole numbers such as 600, 1.200 and 1,200 may be thousands.
        marked = np.array(["." in cell or "," in cell for cell in cells])
        grouped = marked.any() and all(_THOUSANDS.fullmatch(cell) for cell in compress(cells, marked))
        whole_numbers = abs(values[~marked & ~np.isin(abs(values), (99, 999))])  # those two may be fills
        if grouped and 10 * abs(values[marked]).max() < np.fmax.reduce(whole_numbers, initial=0) < 1000:
            row = int(marked.argmax())
            raise self.fault(row, f"{cells[row]!r} may have a thousands mark. Write the column's numbers without.")
        return np.where(np.isinf(values), np.nan, values)

    def measurements(self, index: int, least_fill: float = 99) -> np.ndarray:
        return self.without_fills(self.numbers(index), least_fill)

    def without_fills(self, values: np.ndarray, least_fill: float = 99) -> np.ndarray:
        """NaN for fill values. One such as -999 may be a measurement, and is kept if others lie near it."""
        declared = [_SEA_BIRD_FILL, *map(float, _DECLARED_FILL.findall(self.preamble))]
        values = np.where(np.isin(values, declared) | (abs(values) >= _NEVER_A_MEASUREMENT), np.nan, values)
        distinct = np.unique(values[np.isfinite(values)])
        usual = [v for v in distinct[abs(distinct) >= least_fill].tolist() if _USUAL_FILL.fullmatch(f"{v:.7g}")]
        others = np.setdiff1d(distinct, usual)

        def is_fill(value: float) -> bool:
            if not len(others):
                return value < 0 or value >= 999
            gap = max(others[0] - value, value - others[-1])
            if value < 0 <= others[0]:
                return value <= -99 or gap > np.ptp(others)
            return gap > abs(others).max()

        return np.where(np.isin(values, list(filter(is_fill, usual))), np.nan, values)


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise HcalocError(f"{path} is over the limit of {MAX_TABLE_BYTES / 1e6:.0f} MB for a table. Thin it.")


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16. A byte of another encoding, such as a degree sign, becomes U+FFFD."""
    _check_size(path)
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def read_table(path: Path, least_values: int = 2) -> Table:
    """A row of data has at least `least_values` numbers, times or angles."""
    _check_size(path)
    if not is_workbook(path):
        return parse_table(path, read_text(path), least_values)
    header, body, preamble = workbook_layout(path, least_values, MAX_TABLE_BYTES)
    return Table(path, header, list(body.values()), list(body), preamble)


def parse_table(path: Path, text: str, least_values: int = 2) -> Table:
    text = normalised(text).rstrip("\x1a")
    if "\0" in text:
        raise HcalocError(f"{path} is not a table in text or a workbook. Save it as CSV or .xlsx.")
    header, body = text_layout(path, text, least_values)
    return Table(path, header, list(body.values()), list(body), "\n".join(text.splitlines()[: min(body) - 1]))
