"""Where an array lies in a chart's own coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.coordinates import Position
from hcaloc_py.formats.grids import is_on_grid, utm_projection

Axes = Literal["degrees", "metres", "unknown"]
Mapping = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Place:
    """An array, and how far round it a chart is needed."""

    reach_m: float
    position: Position | None = None
    utm_zone: str | None = None
    centre_m: tuple[float, float] = (0, 0)  # in the frame of its table of sensors
    aperture_m: float = 0


@dataclass(frozen=True)
class Frame:
    """Between a file's x and y, and metres along true east and north from the array centre."""

    to_file: Mapping
    to_local: Mapping
    is_local: bool = False  # the two differ by a shift at most
    longitude_deg: float | None = None  # the array's, if x is a longitude

    def unwrapped(self, x: np.ndarray) -> np.ndarray:
        """Longitudes within half a turn of the array's."""
        return x if self.longitude_deg is None else x - 360 * np.rint((x - self.longitude_deg) / 360)

    def window(self, reach_m: float) -> np.ndarray:
        """(2, 2): the limits of x and of y that hold a square round the array."""
        x, y = self.to_file(*np.meshgrid(*2 * [np.linspace(-reach_m, reach_m, 21)]))
        return np.array([_limits(self.unwrapped(x)), _limits(y)])


def _limits(values: np.ndarray) -> tuple[float, float]:
    return values.min(), values.max()


def _holds(x: np.ndarray, y: np.ndarray, point: tuple[float, float]) -> bool:
    return bool(x.min() <= point[0] <= x.max() and y.min() <= point[1] <= y.max())


def may_be_degrees(x: np.ndarray, y: np.ndarray) -> bool:
    return bool(abs(x).max() <= 361 and abs(y).max() <= 90)


def holds_position(longitudes: np.ndarray, latitudes: np.ndarray, position: Position) -> bool:
    east_deg = (longitudes - position[1] + 180) % 360 - 180
    return may_be_degrees(longitudes, latitudes) and _holds(east_deg, latitudes, (0, position[0]))


def frame_of(path: Path, x: np.ndarray, y: np.ndarray, axes: Axes, place: Place, crs: Any = None) -> Frame:
    """`crs` is the file's map projection, if it states one."""
    if axes == "unknown" and may_be_degrees(x, y):  # in metres, it would be too small for a chart
        if _holds(x, y, (0, 0)) and np.ptp(x) < 350:
            raise HcalocError(
                f"{path}: cannot tell whether x and y are in degrees or in kilometres. Title them longitude and "
                "latitude, or east_km and north_km."
            )
        axes = "degrees"
    on_grid = is_on_grid(x.min(keepdims=True)) and not any(_holds(x, y, point) for point in ((0, 0), place.centre_m))
    if axes != "degrees" and crs is None and not on_grid:
        east_m, north_m = _local_centre(path, x, y, place)
        return Frame(lambda e, n: (e + east_m, n + north_m), lambda x, y: (x - east_m, y - north_m), is_local=True)
    if place.position is None:
        raise HcalocError(
            f"{path} is in {'latitude and longitude' if axes == 'degrees' else 'map coordinates'}, so the array's "
            "position is needed. Give array.latitude_deg and array.longitude_deg."
        )
    from pyproj import Proj

    local = Proj(proj="aeqd", lat_0=place.position[0], lon_0=place.position[1], ellps="WGS84")
    if axes == "degrees":
        return Frame(lambda e, n: local(e, n, inverse=True), local, longitude_deg=place.position[1])
    middle = np.mean([_limits(x), _limits(y)], axis=1)[None]
    grid = utm_projection(path, middle, place.utm_zone, place.position) if crs is None else Proj(crs)
    return Frame(lambda e, n: grid(*local(e, n, inverse=True)), lambda x, y: local(*grid(x, y, inverse=True)))


def _local_centre(path: Path, x: np.ndarray, y: np.ndarray, place: Place) -> tuple[float, float]:
    """A chart is measured from the array centre, unless it plainly shares the frame of the sensors."""
    centre = place.centre_m
    if not _holds(x, y, centre):
        return 0, 0
    middle = np.mean([_limits(x), _limits(y)], axis=1)
    if not _holds(x, y, (0, 0)) or np.hypot(*(middle - centre)) < np.hypot(*centre) / 4:
        return centre
    if np.hypot(*centre) <= place.aperture_m:  # sensors are often measured from the first of them
        return 0, 0
    raise HcalocError(
        f"{path}: cannot tell whether it is measured from the array centre, or from the origin of array.positions, "
        f"where that centre is {centre[0]:.0f} m east and {centre[1]:.0f} m north. Measure both from the centre."
    )
