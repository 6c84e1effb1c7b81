"""Columns as CSV."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from typing import Any


def _cell(title: str, value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run text that starts like a formula.
        return "'" * value.startswith(("=", "+", "-", "@")) + value
    if not math.isfinite(value):
        return ""
    if title.endswith(("azimuth_deg", "range_km", "depth_m", "time_s", "itude_deg")):
        rounded = round(float(value), 7 if title.endswith("itude_deg") else 6)
        return repr(rounded % 360 if title.endswith("azimuth_deg") else rounded)
    return str(value) if isinstance(value, int) else f"{value:.5g}"


def csv_text(columns: Mapping[str, Iterable]) -> str:
    """NaN is an empty cell. Positions and times keep six decimals, and other figures five digits."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*([_cell(title, value) for value in values] for title, values in columns.items())))
    return text.getvalue()


def rows_text(rows: list[dict[str, Any]]) -> str:
    return csv_text({title: [row[title] for row in rows] for title in rows[0]})
