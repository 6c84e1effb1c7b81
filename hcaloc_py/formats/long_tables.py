"""Long tables of plain numbers, as programs write them. They need a tenth of the time and memory of other tables."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import MAX_TABLE_BYTES, Table, parse_table, read_table

_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class LongTable(Table):
    """Its `rows` are only the first few, but `numbers` gives whole columns."""

    values: np.ndarray = field(kw_only=True)

    def numbers(self, index: int) -> np.ndarray:
        return np.where(np.isinf(self.values[:, index]), np.nan, self.values[:, index])


def read_long_table(path: Path) -> Table:
    """The head gives the layout, and NumPy reads the rest. If it cannot, `read_table` does, or says why."""
    if 16 * _HEAD_BYTES < path.stat().st_size <= MAX_TABLE_BYTES:
        with suppress(HcalocError, ValueError), path.open(encoding="utf-8-sig") as stream:
            lines = stream.readlines(_HEAD_BYTES)
            head = parse_table(path, "".join(lines))
            separator = next((mark for mark in ";,|" if mark in lines[head.lines[0] - 1]), None)
            stream.seek(0)
            values = np.loadtxt(stream, delimiter=separator, comments=None, skiprows=head.lines[0] - 1, ndmin=2)
            expected = np.transpose([head.numbers(index) for index in range(head.width)])
            if np.array_equal(values[: len(expected)], expected, equal_nan=True):
                return LongTable(path, head.header, head.rows, head.lines, head.preamble, values=values)
    return read_table(path)
