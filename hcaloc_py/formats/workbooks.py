"""Spreadsheets (.xlsx, .xls and .ods) as rows of text."""

import zipfile
from datetime import date, time, timedelta
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.layout import Rows, count_values, layout
from hcaloc_py.formats.titles import normalised

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_workbook(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def _text(cell: object) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return f"{cell:.15g}" if isinstance(cell, float) else normalised(str(cell)).strip()


def _sheets(path: Path, max_bytes: float) -> dict[str, Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                    raise HcalocError(f"{path} unpacks to over the limit of {max_bytes / 1e6:.0f} MB. Thin it.")
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        cells = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise HcalocError(f"{path} cannot be read as a workbook ({error}). Save it again, as .xlsx or CSV.") from error
    return {
        name: {n: texts for n, row in enumerate(rows, 1) if any(texts := list(map(_text, row)))}
        for name, rows in cells.items()
    }


def workbook_layout(path: Path, least_values: int, max_bytes: float) -> tuple[list[str], Rows, str]:
    """The header and data of the one sheet that holds a table, and the text above them."""
    tables = {
        name: rows
        for name, rows in _sheets(path, max_bytes).items()
        if any(count_values(row) >= least_values for row in rows.values())
    }
    if len(tables) > 1:
        raise HcalocError(f"{path} has tables on several sheets ({', '.join(tables)}). Save the right one alone.")
    rows = next(iter(tables.values()), {})
    header, body = layout(
        path,
        {n: row for n, row in rows.items() if not row[0].startswith("# ")},
        lambda width, first: {n: row for n, row in rows.items() if n < first},
        least_values,
    )
    first = min(body)
    return header, body, "\n".join(" ".join(row) for n, row in rows.items() if n < first)
