"""The seabed's depth round the array, as `ocean.bathymetry` holds it once its file is read."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from hcaloc_py.config.section import Section

MAX_CHART_POINTS = 401  # each way


class Chart(Section):
    """An even grid, in metres east and north of the array centre. Land is at 0 or less, and None is uncharted."""

    east_m: tuple[float, float]  # of the first and the last column
    north_m: tuple[float, float]  # of the first and the last row
    depth_m: tuple[tuple[float | None, ...], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        sizes = {len(row) for row in self.depth_m}
        if len(sizes) != 1 or not all(2 <= size <= MAX_CHART_POINTS for size in (*sizes, len(self.depth_m))):
            raise ValueError(f"depth_m must be a grid of 2 to {MAX_CHART_POINTS} points each way")
        if self.east_m[0] >= self.east_m[1] or self.north_m[0] >= self.north_m[1]:
            raise ValueError("east_m and north_m must each rise")
        if not self.surface.charted(np.zeros(1), np.zeros(1)).all():
            raise ValueError("the chart has no depth at the array")
        return self

    @cached_property
    def surface(self) -> Surface:
        return Surface(self)


class Surface:
    """A chart's depths at any points, by bilinear interpolation. Uncharted places take the nearest depth."""

    def __init__(self, chart: Chart) -> None:
        self.depths_m = np.array(chart.depth_m, float)
        self.known = np.isfinite(self.depths_m)
        if self.known.any() and not self.known.all():
            from scipy.ndimage import distance_transform_edt

            self.depths_m = self.depths_m[tuple(distance_transform_edt(~self.known, None, False, True))]
        self.first_m = chart.north_m[0], chart.east_m[0]
        self.cell_m = np.ptp([chart.north_m, chart.east_m], axis=1) / np.subtract(self.known.shape, 1)

    def _cells(self, east_m: np.ndarray, north_m: np.ndarray) -> list[np.ndarray]:
        return [(metres - first) / cell for metres, first, cell in zip((north_m, east_m), self.first_m, self.cell_m)]

    def charted(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
        row, column = (np.rint(cells).astype(int) for cells in self._cells(east_m, north_m))
        rows, columns = self.known.shape
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        return inside & self.known[row * inside, column * inside]

    def at(self, east_m: np.ndarray, north_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The depth, and its gradients to the east and to the north."""
        (rows, columns), (y, x) = self.known.shape, self._cells(east_m, north_m)
        row, column = y.clip(0, rows - 2).astype(int), x.clip(0, columns - 2).astype(int)
        up, over = (y - row).clip(0, 1), (x - column).clip(0, 1)
        corner = row * columns + column
        south_west, south_east, north_west, north_east = (
            self.depths_m.take(corner + step) for step in (0, 1, columns, columns + 1)
        )
        twist = north_east - north_west - south_east + south_west
        eastward, northward = south_east - south_west + up * twist, north_west - south_west + over * twist
        depth_m = south_west + over * (south_east - south_west) + up * northward
        return (
            depth_m,
            eastward * (over == x - column) / self.cell_m[1],
            northward * (up == y - row) / self.cell_m[0],
        )
