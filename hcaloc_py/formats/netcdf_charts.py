"""Grids of the seabed in NetCDF, as GEBCO, ETOPO, EMODnet and GMT write them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.chart_frames import Axes, Place, frame_of
from hcaloc_py.formats.soundings import Soundings
from hcaloc_py.formats.titles import METRES, plain
from hcaloc_py.formats.vertical import SEABED_TITLES, Sense, on_earth, seabed_sign

_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_AXIS_NAMES = {"x": r"(lon|long|longitude|x|east|easting)", "y": r"(lat|latitude|y|north|northing)"}
_SAMPLES = 8  # each way, of the whole file. Each may cost the unpacking of a chunk
_MOST_NODES = 2400  # read each way. A finer grid is sampled, which leaves 36 values to each point of a chart


def is_netcdf(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) in _SIGNATURES


def read_grid(path: Path, place: Place) -> Soundings:
    """Only the part round the array is read."""
    from netCDF4 import Dataset

    try:
        with Dataset(path) as dataset:
            # The library reads zeros past the end of a classic file, and those would pass for the shore.
            sizes = (variable.size * np.dtype(variable.dtype).itemsize for variable in dataset.variables.values())
            if dataset.disk_format == "NETCDF3" and path.stat().st_size < sum(sizes):
                raise OSError("it is cut short")
            return _window(path, dataset, place)
    except (OSError, RuntimeError) as error:
        raise HcalocError(f"{path} cannot be read as NetCDF ({error}). Download or export it again.") from error


def _said(variable: Any, attribute: str) -> str:
    return plain(str(getattr(variable, attribute, "")))


def _axis(dataset: Any, grid: Any, letter: str) -> Any:
    """The variable that gives the x or the y of a grid's nodes, or None."""
    for variable in dataset.variables.values():
        names = plain(variable.name), _said(variable, "standard_name"), _said(variable, "axis")
        along = variable.ndim == 1 and variable.size > 1 and variable.dimensions[0] in grid.dimensions
        if along and any(re.fullmatch(_AXIS_NAMES[letter], name) for name in names):
            return variable
    return None


def _seabed(path: Path, dataset: Any) -> tuple[Any, Sense]:
    grids = [
        variable
        for variable in dataset.variables.values()
        if sum(size > 1 for size in variable.shape) == 2
        and all(_axis(dataset, variable, letter) is not None for letter in "xy")
    ]
    for sense, names in SEABED_TITLES.items():
        for grid in grids:
            if re.fullmatch(f"({names})m?", plain(grid.name)):
                stated: dict[str, Sense] = {"up": "up", "down": "down"}
                return grid, stated.get(_said(grid, "positive"), sense)
    raise HcalocError(
        f"{path} has no grid of elevation or depth over axes lat and lon, or y and x (its variables are "
        f"{', '.join(dataset.variables)[:300]}). Give a 2D grid as GEBCO does, or a table."
    )


def _metres(path: Path, variable: Any) -> float:
    if (unit := _said(variable, "units")) not in METRES:
        raise HcalocError(f"{path}: the unit of {variable.name}, {str(variable.units)[:40]!r}, is not known. Use m.")
    return METRES[unit]


def _filled(values: Any) -> np.ndarray:
    return np.ma.filled(values.astype(float), np.nan)


def _window(path: Path, dataset: Any, place: Place) -> Soundings:
    grid, sense = _seabed(path, dataset)
    across, up = (_axis(dataset, grid, letter) for letter in "xy")
    x, y, crs = _filled(across[:]), _filled(up[:]), None
    if not np.isfinite(x.sum() + y.sum()):
        raise HcalocError(f"{path}: {across.name} or {up.name} has a missing value. Download or export it again.")
    axes: Axes = "degrees"
    if not (_said(across, "units").startswith("deg") or plain(across.name).startswith("lon")):
        axes = "metres" if _said(across, "units") else "unknown"
        x, y, crs = x * _metres(path, across), y * _metres(path, up), _projection(path, dataset, grid)
    frame = frame_of(path, x, y, axes, place, crs)
    x = frame.unwrapped(x)
    columns, rows = (_needed(axis, *limits) for axis, limits in zip((x, y), frame.window(place.reach_m)))

    def block(some_rows: slice, some_columns: slice) -> np.ndarray:
        parts = {up.dimensions[0]: some_rows, across.dimensions[0]: some_columns}
        values = on_earth(_filled(grid[tuple(parts.get(name, 0) for name in grid.dimensions)]) * _metres(path, grid))
        return (
            values
            if grid.dimensions.index(up.dimensions[0]) < grid.dimensions.index(across.dimensions[0])
            else values.T
        )

    values = np.block([[block(r, c) for c in _runs(columns)] for r in _runs(rows)])
    # A window that is all land looks like a sea of the other sign, so the rest of the file has a say.
    others = np.empty(0) if sense == "up" else block(*(slice(0, None, len(axis) // _SAMPLES + 1) for axis in (y, x)))
    sign = seabed_sign(path, np.append(values, others), sense, not frame.is_local)
    (x, by_x), (y, by_y) = (np.unique(axis, return_index=True) for axis in (x[columns], y[rows]))
    return Soundings(frame, x, y, sign * values[np.ix_(by_y, by_x)])


def _projection(path: Path, dataset: Any, grid: Any) -> Any:
    if (mapping := dataset.variables.get(str(getattr(grid, "grid_mapping", "")))) is None:
        return None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS.from_cf(mapping.__dict__)
    except (CRSError, KeyError) as error:
        raise HcalocError(f"{path}: its map projection is not known. Export it in latitude and longitude.") from error
    return crs if crs.is_projected else None


def _needed(axis: np.ndarray, low: float, high: float) -> np.ndarray:
    """The indices of the nodes between the limits and just past them."""
    order = axis.argsort()
    first, last = np.searchsorted(axis[order], [low, high])
    inside = order[max(first - 2, 0) : last + 2]
    return np.sort(inside[:: -(-len(inside) // _MOST_NODES)])


def _runs(indices: np.ndarray) -> list[slice]:
    """Evenly spaced indices as slices: two, where they cross the seam of a global grid."""
    step = int(np.median(np.diff(indices))) if len(indices) > 1 else 1
    runs = np.split(indices, 1 + np.flatnonzero(np.diff(indices) != step))
    return [slice(run[0], run[-1] + 1, step) for run in runs]
