"""SAGA's observations (.in): covariance matrices (its option c) or pressure vectors (option e)."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.fortran import NUMBER, leading_numbers, read_lines, real

_log = logging.getLogger(__name__)

DATA_SUFFIX = ".in"

_VALUE = rf"\s*({NUMBER}|(?i:[+-]?(?:nan|inf|infinity)))\s*"  # a dead sensor may have left NaN
_ROW = re.compile(rf"\s*(\d+)(?:[\s,]+(\d+))?[\s,]*\({_VALUE},{_VALUE}\)")

Line = tuple[int, str]  # its number, from 1


@dataclass(frozen=True)
class SagaBlock:
    frequency_hz: float
    depths_m: list[float]
    values: np.ndarray  # (sensor, sensor), or (sensor,)


def saga_blocks(path: Path) -> Iterator[SagaBlock]:
    """Each is a title, a frequency, a count N and N depths; then N x N of `row column (re,im)`, or N of `n (re,im)`."""
    lines = ((n, line) for n, line in enumerate(read_lines(path), 1) if line.strip()[:1] not in ("", "!"))
    header: list[Line] = []
    first, by_columns = None, False
    for is_data, run in groupby(((line, _ROW.match(line[1])) for line in lines), lambda pair: bool(pair[1])):
        if not is_data:
            header = [line for line, _ in run]
            continue
        places, rows = zip(*((line[0], row.groups()) for line, row in run if row))
        frequency_hz, depths_m = _read_header(path, header, places[0])
        count, header = len(depths_m), []
        shape = (count,) if rows[0][1] is None else (count, count)
        if len(rows) != np.prod(shape):
            raise _fault(path, places[-1], f"the block has {len(rows)} values, and its sensors need {np.prod(shape)}")
        values = np.array([complex(real(row[2]), real(row[3])) for row in rows]).reshape(shape)
        labels = np.array([[int(label or 0) - 1 for label in row[: len(shape)]] for row in rows])
        if not np.array_equal(labels, in_order := np.indices(shape).reshape(len(shape), -1).T):
            if not np.array_equal(np.unique(labels, axis=0), in_order):
                raise _fault(path, places[0], f"the block's values are not numbered once each from 1 to {count}")
            values[tuple(labels.T)], by_columns = values.flatten(), True
        block = SagaBlock(frequency_hz, depths_m, values)
        first = first or block
        if shape != first.values.shape or depths_m != first.depths_m:
            raise _fault(path, places[0], "this block is not of the first one's sensors and kind")
        yield block
    if not first:
        raise HcalocError(f"{path} holds none of SAGA's covariances (its option c) or vectors (option e). Give those.")
    if len(header) > 1:
        raise _fault(path, header[-1][0], "the file ends within a block")
    if by_columns:
        _log.warning(f"{path}: its values are out of order. They are placed by their numbers, which SAGA ignores.")


def _read_header(path: Path, header: list[Line], place: int) -> tuple[float, list[float]]:
    """The title may be blank, and may follow a line that names the format."""
    numbers = [next(iter(leading_numbers(line)), np.nan) for _, line in header]
    for titles in (1, 0, 2):
        match numbers[titles:]:
            case [frequency_hz, count, *depths_m] if count == len(depths_m) > 0:
                if np.isfinite([frequency_hz, *depths_m]).all():
                    return frequency_hz, depths_m
    raise _fault(path, place, "the lines above are not a title, a frequency, a count, and that many depths")


def _fault(path: Path, line: int, cause: str) -> HcalocError:
    return HcalocError(f"{path}, line {line}: {cause}. It is cut short or damaged: copy it again, or mend it.")
