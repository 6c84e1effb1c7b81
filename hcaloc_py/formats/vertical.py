"""A table's depths, whichever way its vertical axis points."""

from pathlib import Path
from typing import Literal

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import Table
from hcaloc_py.formats.titles import METRES

_DEPTH = "(true|source|src|tow|sensor|hydrophone|element|ctd)?z?(depth|dep|dpt)(down|positivedown)?"
_Z = "(true|source|pos|position|local)?z(pos|m?(positive)?down)?|down"
_HEIGHT = "elevation|elev|height|altitude|alt|(z|zpositive)?up"

Sense = Literal["down", "up", "unknown"]
_SEABED = "(water|bottom|seabed|seafloor|bed|chart|charted|mean)?"
SEABED_TITLES: dict[Sense, str] = {
    "down": f"{_SEABED}({_DEPTH})|soundings?|deptho|z?(positive)?down",
    "up": f"{_SEABED}({_HEIGHT})|topo|topography",
    "unknown": "z|bathymetry|bathy|band1",  # the last is GDAL's
}
_DEEPEST_M = 11000
_CLEAR_MAJORITY = 0.9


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


def on_earth(values: np.ndarray) -> np.ndarray:
    """NaN for the fill values that a chart does not declare."""
    return np.where((abs(values) > _DEEPEST_M) | (abs(values) == 9999), np.nan, values)


def seabed_sign(path: Path, values: np.ndarray, sense: Sense, on_map: bool) -> int:
    """What turns a chart's values into depths. Land has the other sign, so the farthest value does not tell."""
    above, below = np.count_nonzero(values > 0), np.count_nonzero(values < 0)
    if sense == "unknown" and above and below:
        if on_map:  # as GMT and GEBCO write
            return -1
        if max(above, below) < _CLEAR_MAJORITY * (above + below):
            raise HcalocError(
                f"{path} has both signs, and does not say which is the sea. Title the column depth_m if it is "
                "positive under water, or elevation_m if it is negative."
            )
        return 1 if above > below else -1
    return -1 if sense == "up" or not above else 1
