"""Where a table's cells, header and units are, among titles, comments and blank rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.remarks import check_prose, check_stated_units, gives_units, is_caption
from hcaloc_py.formats.titles import names_quantity, plain

Rows = dict[int, list[str]]  # by line number

NUMBER = re.compile(
    r"[+-]?(\d+([.,]\d*)?|[.,]\d+|\d{1,3}([,.' ]\d{3})+[.,]\d+|\d{1,3}([' ]\d{3})+)(e[+-]?\d+)?", re.IGNORECASE
)
BLANKS = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "missing", "-", "--", "---", "?"}

_SEPARATORS = "\t;|, "
_COMMENT = re.compile(r"\s*(?!#[A-Z/0]+[!?]|#N/A|#\s*[,;|])([#%*!]|//)")
_CLOCK = re.compile(
    r"((\d[^,;|\t]*?|[A-Z][a-z]{2}[^;|\t]* )?\d?\d:\d\d(:\d\d,\d+)?[^,;|\t]*"
    r"|\d{8}T\d{4}\S*|\d{1,4}[-/.]\d\d?[-/.]\d{2,4})$"
)
_ANGLE = re.compile(
    r"[NSEW] ?\d[^A-Za-z]*[.,°'][^A-Za-z]*$|-?\d[^A-Za-z]*(d[^A-Za-z]*)?[NSEW°'\"]$|-?\d+[ °]\d+[.,]\d+$"
)
# In a table set out with spaces, one cell may hold some: a date and its time, or an angle's parts.
_DATE_AND_TIME = r"\S*\d[-/.]\w+[-/.]\d+ +\d\d?:\d\d\S*(?: [AP]M)?"
_SPACED_CELLS = [rf"{_DATE_AND_TIME}|(?:\d+\W? +){{{parts}}}[\d.]+\W? ?[NSEW]\b|\S+" for parts in range(3)]
_AFTER_NUMBERS = re.compile(r"(?<=\d)\s+([#!] .*|/\s*)$")  # a comment, or the slash that ends a row in Fortran
_END_MARK = re.compile(r"\W*(end([ _](of[ _])?[a-z]+)?|eof)\W*", re.IGNORECASE)
_PURE_NUMBER_UNITS = ("1", "1e-3", "0.001")  # as the CF conventions give salinity's
_SAMPLE_ROWS = 200


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _CLOCK.match(cell) or _ANGLE.match(cell))


def count_values(cells: list[str]) -> int:
    return sum(map(is_value, cells))


def _count_words(cells: list[str]) -> int:
    return sum(cell.lower() not in BLANKS for cell in cells) - count_values(cells)


def _filled(cells: list[str]) -> int:
    """The count of cells up to the last that is not empty."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
    line = line.strip().replace("\t", " ") if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _split_titles(line: str, separator: str, width: int) -> list[str]:
    """Above columns set out with spaces, titles may hold spaces, or be separated otherwise."""
    line = re.sub(r"^\s*([#%*!]+|//)\s*(columns?:)?", "", line, flags=re.IGNORECASE) if _COMMENT.match(line) else line
    if separator != " ":
        cells = _split(line, separator)
        return cells if len(cells) > 1 or len(spaced := _split_titles(line, " ", width)) != width else spaced
    grouped = re.findall(r"(?i)(?:sound |speed of )?(?:[^\s(\[]+\s*)?[(\[].*?[)\]]|(?:sound |speed of )?\S+", line)
    choices = [
        *(_split(line, mark) for mark in ",;" if mark in re.sub(r"[(\[].*?[)\]]", "", line)),
        _split(line, " ") if '"' in line else grouped,
        re.split(r"\s+- ", line.strip()),
        re.split(r"\s{2,}|\t", line.strip()),
    ]
    return next((cells for cells in choices if len(cells) == width), grouped)


def _separator(lines: list[str], least_values: int) -> str:
    """The one that makes the most rows of numbers, with the least left over."""

    def merit(separator: str) -> tuple[int, int]:
        counts = [(count_values(row), sum(map(bool, row))) for row in (_split(line, separator) for line in lines)]
        rows = sum(values >= least_values and cells > 1 for values, cells in counts)
        return rows, sum(values - cells for values, cells in counts)

    return max(_SEPARATORS, key=merit)


def _bare(path: Path, n: int, line: str) -> str:
    """A row of numbers alone, without what follows them."""
    tail = _AFTER_NUMBERS.search(line) if "#" in line or "!" in line or line.rstrip().endswith("/") else None
    if not tail or re.search(r"[A-DF-Za-df-z]", line[: tail.start()]):
        return line
    check_prose(path, n, [tail[1]])
    return line[: tail.start()]


def text_layout(path: Path, text: str, least_values: int) -> tuple[list[str], Rows]:
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if re.search(r"\w", line)}
    data = {n: _bare(path, n, line) for n, line in lines.items() if not _COMMENT.match(line)}
    if data and _END_MARK.fullmatch(data[max(data)]):
        data.popitem()
    try:
        separator = _separator(list(data.values())[-_SAMPLE_ROWS:], least_values)
        rows = {n: _split(line, separator) for n, line in data.items()}

        def titles(width: int, first: int) -> Rows:
            return {n: _split_titles(lines[n], separator, width) for n in range(first) if n in lines}

        try:
            return layout(path, rows, titles, least_values, padded=separator != " ")
        except HcalocError:
            for pattern in _SPACED_CELLS if separator == " " else ():
                rows = {n: re.findall(pattern, line) for n, line in data.items()}
                try:
                    return layout(path, rows, titles, least_values, padded=False)
                except HcalocError:
                    continue
            raise
    except csv.Error as error:
        raise HcalocError(f"{path} is not a table ({error}). Save it as CSV.") from error


def layout(
    path: Path, rows: Rows, titles: Callable[[int, int], Rows], least_values: int, padded: bool = True
) -> tuple[list[str], Rows]:
    """The header, with any row of units joined to it, and the rows of data, all of one width.

    `rows` has no comments. `titles(width, line)` gives all that is above a line, comments too, split as a header.
    """
    numbers = list(rows)
    sample = numbers[:: max(1, len(numbers) // _SAMPLE_ROWS)]
    numeric = [rows[n] for n in sample if count_values(rows[n]) >= least_values]
    if not numeric:
        raise HcalocError(f"{path} has no rows of plain numbers. Give a table with its units in the header alone.")
    # A title may hold numbers too, so the data start at the first row that is shaped like most.
    width = Counter(map(len, reversed(numeric))).most_common(1)[0][0]
    shaped = [row for row in numeric if len(row) == width]
    most_words = max(_count_words(row) for row in shaped[len(shaped) // 2 :])
    first = next(
        n
        for n, row in rows.items()
        if len(row) >= width and count_values(row) >= least_values and _count_words(row) <= most_words
    )
    above = titles(width, first)
    header_line = _header_line(above, rows, width, padded)
    header = above.get(header_line, [])
    for n in (n for n in above if n > header_line):
        if n in rows and _is_data(rows[n], bool(header), least_values):
            first = n
            break
        if header:
            header = _with_units(path, header, n, rows.get(n), above[n], padded)
        else:
            check_prose(path, n, above[n])
    remarks = {n: cells for n, cells in above.items() if n < header_line}
    units = [cell for title, cell in zip(header, rows[first]) if plain(title) in ("unit", "units")]
    check_stated_units(path, header, remarks | {first: units})
    repeats = [rows[n] for n in above if header_line and header_line <= n < first and n in rows]
    body = {n: row for n, row in rows.items() if n >= first and row not in repeats}
    width = max(width, len(header)) if padded else width
    for n, row in body.items():
        if len(row) != width:
            if _filled(row) > width or (len(row) < width and (not padded or count_values(row) < least_values)):
                raise HcalocError(
                    f"{path}, line {n}: {len(row)} cells where other rows have {width}: {' '.join(row)[:60]!r}. "
                    "Mend or remove that line."
                )
            body[n] = (row + [""] * width)[:width]
    if header and (len(header) > width or any(_filled(row) > len(header) for row in body.values())):
        raise HcalocError(
            f"{path}, line {header_line}: the header has {len(header)} titles ({', '.join(header)[:200]}), and the "
            f"rows have {width} cells. Give each column a title, and do not use commas both between cells and as "
            "decimal marks."
        )
    return header and (header + [""] * width)[:width], body


def _is_data(cells: list[str], under_header: bool, least_values: int) -> bool:
    """A row that follows the header and holds a number, or that holds numbers alone, is faulty data and no title."""
    if not under_header:
        return count_values(cells) >= least_values and not _count_words(cells)
    return any(is_value(cell) and (cell not in _PURE_NUMBER_UNITS or _count_words(cells) < 2) for cell in cells)


def _header_line(above: Rows, rows: Rows, width: int, padded: bool) -> int:
    """The line that titles the columns, whether or not its titles are understood. 0 if there is none."""
    merits, last = [], max(above, default=0)
    for n, cells in above.items():
        known, fits = sum(map(names_quantity, cells)), _filled(cells) <= width <= len(cells)
        if _filled(cells) < 2 or count_values(cells) or is_caption(cells, known):
            continue
        set_out = n == last and (padded or any(re.search(r"[(\[]\D+$", cell) for cell in cells))  # as prose is not
        if (fits and (known or n in rows or n == last)) or (n in rows and (known > 1 or set_out)):
            merits.append((fits and known > 0, known, n))
    return max(merits)[-1] if merits else 0


def _with_units(
    path: Path, header: list[str], line: int, cells: list[str] | None, as_titles: list[str], padded: bool
) -> list[str]:
    """Words between a header and its data are units. In a comment, they are if each column has one like a unit."""
    if cells is None and not (len(as_titles) == len(header) and gives_units(as_titles)):
        check_prose(path, line, as_titles)
        return header
    units = cells if cells and (padded or len(cells) == len(header)) else as_titles
    if len(units) != len(header) and (not padded or _filled(units) > len(header)):
        raise HcalocError(
            f"{path}, line {line}: cannot tell which column each of {' '.join(units)[:60]!r} belongs to. Put each "
            "unit in its column's title, or remove the line."
        )
    units = units + [""] * len(header)
    return [
        title if unit.lower() in BLANKS or unit == title else f"{title} ({unit.strip('()[]')})"
        for title, unit in zip(header, units)
    ]
