"""Tables of the seabed's depth: on a grid, or scattered."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.chart_frames import Axes, Frame, Place, frame_of, holds_position
from hcaloc_py.formats.coordinates import read_coordinates
from hcaloc_py.formats.long_tables import LongTable, read_long_table
from hcaloc_py.formats.sensors import EAST_TITLES, NORTH_TITLES, check_axes, stated_zone
from hcaloc_py.formats.tables import Table, read_table
from hcaloc_py.formats.titles import METRES, plain
from hcaloc_py.formats.vertical import SEABED_TITLES, Sense, on_earth, seabed_sign

_LENGTHS = METRES | {"fathoms": 1.8288, "fathom": 1.8288, "fm": 1.8288}
_LEAST_FILL = 999
_OTHER_FORMATS = {b"ncol": "an Esri ASCII grid"} | dict.fromkeys((b"ii*\0", b"ii+\0", b"mm\0*", b"mm\0+"), "a GeoTIFF")


@dataclass(frozen=True)
class Soundings:
    """Points, each (point,), or a grid whose axes rise and whose depths are (y, x). NaN is uncharted."""

    frame: Frame
    x: np.ndarray
    y: np.ndarray
    depths_m: np.ndarray


def read_soundings(path: Path, place: Place) -> Soundings:
    with path.open("rb") as stream:
        if other := _OTHER_FORMATS.get(stream.read(4).lower()):
            raise HcalocError(f"{path} is {other}. Give the chart as NetCDF, or as a table with a row a sounding.")
    table = read_long_table(path)
    x, y, axes = _titled_plan(table, place) if table.header else _untitled_plan(table)
    values, sense = _vertical(table)
    placed = np.isfinite(x + y)
    if np.isfinite(values[placed]).sum() < 3:
        raise HcalocError(f"{path} has fewer than three soundings. Give a chart of the sea round the array.")
    x, y = x[placed], y[placed]
    position = place.position
    if not table.header and position and holds_position(y, x, position) and not holds_position(x, y, position):
        x, y = y, x
    frame = frame_of(path, x, y, axes, replace(place, utm_zone=stated_zone(table) or place.utm_zone))
    values = on_earth(values[placed])
    return Soundings(frame, frame.unwrapped(x), y, values * seabed_sign(path, values, sense, not frame.is_local))


def _titled_plan(table: Table, place: Place) -> tuple[np.ndarray, np.ndarray, Axes]:
    east, north = (table.find(names, METRES) for names in (EAST_TITLES, NORTH_TITLES))
    if (place.position or not (east and north)) and (fixes := _fixes(table)):
        return fixes[1], fixes[0], "degrees"
    if not (east and north):
        raise HcalocError(
            f"{table.path}: cannot tell which columns place the soundings ({table.titles}). Title them "
            "east_m,north_m,depth_m, or latitude,longitude,depth_m."
        )
    check_axes(table)
    x, y = (table.numbers(index) * METRES[unit] for index, unit in (east, north))
    return x, y, "unknown" if plain(table.header[east[0]]) == "x" else "metres"


def _fixes(table: Table) -> tuple[np.ndarray, np.ndarray] | None:
    fixes = read_coordinates(table)
    if fixes is None or not isinstance(table, LongTable):
        return fixes
    # Those are of the first rows. A column that is titled so and holds just them has plain degrees.
    plain_degrees = [
        table.numbers(index)
        for first, title in zip(fixes, ("lat.*", "(lon|lng).*"))
        for index in table.matches(title)
        if np.array_equal(table.numbers(index)[: len(first)], first)
    ]
    return (plain_degrees[0], plain_degrees[1]) if len(plain_degrees) == 2 else read_coordinates(read_table(table.path))


def _untitled_plan(table: Table) -> tuple[np.ndarray, np.ndarray, Axes]:
    if len(used := table.used) != 3:
        raise HcalocError(
            f"{table.path} has {len(used)} columns and no header. Give a row for each sounding, under "
            "east_m,north_m,depth_m, or latitude,longitude,depth_m."
        )
    check_axes(table)
    return table.numbers(used[0]), table.numbers(used[1]), "unknown"


def _vertical(table: Table) -> tuple[np.ndarray, Sense]:
    if not table.header:
        return table.measurements(table.used[2], _LEAST_FILL), "unknown"
    for sense, names in SEABED_TITLES.items():
        if (values := table.column(names, _LENGTHS, _LEAST_FILL)) is not None:
            return values, sense
    raise HcalocError(
        f"{table.path}: no column is titled as depth ({table.titles}). Title it depth_m, or elevation_m if it is "
        "negative under water."
    )
