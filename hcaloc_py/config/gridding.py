"""From soundings in any frame to an even grid round the array. docs/tables.md gives the rules."""

from dataclasses import replace

import numpy as np

from hcaloc_py.config.chart import MAX_CHART_POINTS
from hcaloc_py.formats.soundings import Soundings

Grid = tuple[np.ndarray, np.ndarray, np.ndarray]  # east, north, and depths (north, east)

_LEAST_POINTS = 101  # each way, so that resampling a coarse file neither blurs it nor loses its rim
_OFF_NODE = 0.1  # of a cell: 15 arc seconds printed with four decimals are off by 0.012
_LEAST_OCCUPIED = 0.5  # of a lattice. Fewer points are scattered ones, whose positions were rounded
# Among points that fall at random, under 1 triangle in 1000 away from the edge is 3 times as long as the median.
_GAP_IN_SPACINGS = 3
_SHORT_GAP_SHARE = 0.1  # of the reach. It lets sparse soundings count beside a dense survey


def gridded(soundings: Soundings, reach_m: float) -> Grid | None:
    """None if the soundings cover no area within reach."""
    if soundings.depths_m.ndim == 1:
        soundings = _on_lattice(soundings) or soundings
    grid = _triangulated(soundings, reach_m) if soundings.depths_m.ndim == 1 else _resampled(soundings, reach_m)
    if grid is None:
        return None
    east_m, north_m, depths_m = grid
    columns, rows = (np.flatnonzero(np.isfinite(depths_m).any(axis=axis)) for axis in (0, 1))
    if min(len(columns), len(rows)) < 2:
        return None
    across, up = (slice(kept[0], kept[-1] + 1) for kept in (columns, rows))
    return east_m[across], north_m[up], depths_m[up, across]


def _nodes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The even axis that the values lie on, and each one's index in it."""
    distinct = np.unique(values.round(9))
    if len(distinct) < 2:
        return None
    steps = np.diff(distinct)
    count = np.rint(steps / np.median(steps)).sum() + 1
    if count * _LEAST_OCCUPIED > len(distinct):
        return None
    cells = (values - distinct[0]) / np.ptp(distinct) * (count - 1)
    if abs(cells - np.rint(cells)).max() > _OFF_NODE:
        return None
    return np.linspace(distinct[0], distinct[-1], int(count)), np.rint(cells).astype(int)


def _means(groups: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups[known], values[known], count) / np.bincount(groups[known], minlength=count)


def _on_lattice(points: Soundings) -> Soundings | None:
    across, up = _nodes(points.x), _nodes(points.y)
    if across is None or up is None:
        return None
    (x, columns), (y, rows) = across, up
    if len(x) * len(y) * _LEAST_OCCUPIED > len(rows):
        return None
    depths_m = _means(rows * len(x) + columns, points.depths_m, len(x) * len(y))
    return replace(points, x=x, y=y, depths_m=depths_m.reshape(len(y), -1))


def _even_axis(reach_m: float, cell_m: float) -> np.ndarray:
    half = int(np.clip(np.ceil(reach_m / cell_m), _LEAST_POINTS // 2, MAX_CHART_POINTS // 2))
    return np.linspace(-reach_m, reach_m, 2 * half + 1)


def _spanning(axis: np.ndarray, low: float, high: float) -> slice:
    return slice(max(int(np.searchsorted(axis, low, "right")) - 1, 0), int(np.searchsorted(axis, high)) + 1)


def _resampled(grid: Soundings, reach_m: float) -> Grid | None:
    frame = grid.frame
    across, up = (_spanning(axis, *limits) for axis, limits in zip((grid.x, grid.y), frame.window(reach_m)))
    x, y, depths_m = grid.x[across], grid.y[up], grid.depths_m[up, across]
    if min(depths_m.shape) < 2:
        return None
    steps = [np.median(np.diff(axis)) for axis in (x, y)]
    is_even = all(np.allclose(np.diff(axis), step, rtol=1e-3) for axis, step in zip((x, y), steps))
    if frame.is_local and is_even and max(depths_m.shape) <= MAX_CHART_POINTS:
        return *frame.to_local(x, y), depths_m
    (x0,), (y0,) = frame.to_file(np.zeros(1), np.zeros(1))
    cells_m = np.hypot(*frame.to_local(x0 + np.array([steps[0], 0]), y0 - np.array([0, np.copysign(steps[1], y0)])))
    east_m, north_m = (_even_axis(reach_m, cell_m) for cell_m in cells_m)
    at_x, at_y = frame.to_file(*np.meshgrid(east_m, north_m))
    widths = [(axis[1] - axis[0]) / cell_m for axis, cell_m in zip((east_m, north_m), cells_m)]
    places = _indices(at_y, y), _indices(frame.unwrapped(at_x), x)
    return east_m, north_m, _cell_means(depths_m, places, widths[::-1])


def _indices(values: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """NaN off the axis, and in its gaps, as between the two edges of a regional chart seen from afar."""
    indices = np.interp(values, axis, np.arange(len(axis)), np.nan, np.nan)
    steps = np.diff(axis)
    spans = steps[np.nan_to_num(indices).astype(int).clip(max=len(steps) - 1)]
    return np.where(spans > _GAP_IN_SPACINGS * np.median(steps), np.nan, indices)


def _cell_means(depths_m: np.ndarray, places: tuple[np.ndarray, np.ndarray], widths: list[float]) -> np.ndarray:
    """Bilinear interpolation, after a moving mean as wide as the new cells. A cell needs half of its soundings."""
    from scipy.ndimage import convolve1d, map_coordinates

    sums = np.array([np.nan_to_num(depths_m), np.isfinite(depths_m)])
    for axis, width in enumerate(widths, 1):
        half = int(np.ceil((width - 1) / 2))
        if half > 0:
            box = ((width + 1) / 2 - abs(np.arange(-half, half + 1))).clip(0, 1)
            sums = convolve1d(sums, box / box.sum(), axis, mode="mirror")
    total, share = (map_coordinates(part, np.nan_to_num(places), order=1, mode="nearest") for part in sums)
    return total / np.where((share >= 0.5) & np.isfinite(sum(places)), share, np.nan)


def _triangulated(points: Soundings, reach_m: float) -> Grid | None:
    """Linear interpolation between the means of soundings in each cell, but not across gaps."""
    from scipy.interpolate import LinearNDInterpolator
    from scipy.spatial import Delaunay, QhullError

    (west, east), (south, north) = points.frame.window(1.5 * reach_m)
    x, y = points.x, points.y
    near = (west <= x) & (x <= east) & (south <= y) & (y <= north) & np.isfinite(points.depths_m)
    plan = np.column_stack(points.frame.to_local(x[near], y[near]))
    _, groups = np.unique(np.rint(plan / reach_m * (MAX_CHART_POINTS // 2)) @ [1, 1e6], return_inverse=True)
    plan = np.column_stack([_means(groups, part) for part in plan.T])
    try:
        mesh = Delaunay(plan)
    except QhullError, ValueError:  # none, or all on one line
        return None
    corners = plan[mesh.simplices]
    sides_m = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    longest_m = sides_m.max(axis=1)
    gap_m = np.clip(_GAP_IN_SPACINGS * np.median(longest_m), _SHORT_GAP_SHARE * reach_m, reach_m)
    axis = _even_axis(reach_m, float(np.quantile(sides_m, 0.1)))
    nodes = np.stack(np.meshgrid(axis, axis), axis=-1)
    depths_m = LinearNDInterpolator(mesh, _means(groups, points.depths_m[near]))(nodes)
    return axis, axis, np.where(longest_m[mesh.find_simplex(nodes)] <= gap_m, depths_m, np.nan)
