"""SAGA's shape functions (.eof), which its option E lays over the values in the .dat."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcaloc_py.formats.fortran import Records

_MOST = 10_000


class Pointer(NamedTuple):
    """One of the model's parameters, as SAGA numbers them."""

    kind: int
    point: int
    sector: int = 1


def read_shape_values(path: Path, in_sectors: bool) -> list[tuple[Pointer, float]]:
    """Each parameter's value: the sum of the shape functions, weighted by their starting values."""
    records = Records(path, "Give a whole shape function file, as SAGA's manual describes it.")

    def counts(what: str, count: int, least: int = 1) -> list[int]:
        return [records.whole(f"each of {what}", number, least, _MOST) for number in records.numbers(what, count)]

    functions, parameters, block_count = counts("the numbers of functions, points and blocks", 3)
    pointers = [Pointer(*counts("a point's pointers", 3 if in_sectors else 2, 0)) for _ in range(parameters)]
    blocks = []
    for _ in range(block_count):
        columns, rows = counts("a block's numbers of functions and points", 2)
        blocks.append(np.array([records.numbers("a row of the block", columns) for _ in range(rows)]))
    if np.sum([block.shape for block in blocks], axis=0).tolist() != [parameters, functions]:
        raise records.fault(f"the blocks do not add up to {functions} functions and {parameters} points")
    starts = records.numbers("the starting values", functions)
    weights = np.split(np.array(starts), np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=int))
    return list(zip(pointers, np.concatenate([block @ each for block, each in zip(blocks, weights)]).tolist()))
