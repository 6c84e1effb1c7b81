"""A table's depths, whichever way its vertical axis points."""

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import Table
from hcaloc_py.formats.titles import METRES

_DEPTH = "(true|source|src|tow|sensor|hydrophone|element|ctd)?z?(depth|dep|dpt)(down|positivedown)?"
_Z = "(true|source|pos|position|local)?z(pos|m?(positive)?down)?|down"
_HEIGHT = "elevation|elev|height|altitude|alt|(z|zpositive)?up"


def downward(values: np.ndarray) -> np.ndarray:
    """An axis that points up is negative under water. A probe may spend most rows on deck, so go by the farthest."""
    return -values if -np.nanmin(values, initial=0) > np.nanmax(values, initial=0) else values


def read_depths(table: Table, least_fill: float = 99, heights: bool = True) -> np.ndarray | None:
    """Metres below the surface. With `heights`, an elevation serves where there is no depth."""
    for names in (_DEPTH,) if table.matches("z(positive)?up.*") else (_DEPTH, _Z):
        if (depths := table.column(names, METRES, least_fill)) is not None:
            return downward(depths)
    found = table.find(_HEIGHT, METRES) if heights else None
    if found is None:
        return None
    values = table.measurements(found[0], least_fill) * METRES[found[1]]
    if (values > 0).any() and downward(values) is values:
        raise HcalocError(
            f"{table.path}: {table.header[found[0]]!r} is not negative, so it is not measured up from the surface. "
            "Give depths below the surface, titled depth_m."
        )
    return -values
