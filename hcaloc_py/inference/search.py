"""Coarse matched-field search over range, depth and range rate, in mode space, at a known bearing."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows, line_rates, padded_frames, sum_along_lines
from hcaloc_py.numerics import TINY, phasor, power, vertex
from hcaloc_py.propagation.field import Propagator
from hcaloc_py.whitening import NoiseRoot

_CELL_RADIANS = 0.55  # RMS change of the modes' relative phases from one cell to the next
GRID_LOSS = 2 * (_CELL_RADIANS / 2) ** 2  # the most of a peak's height that is lost between cells
_NORM_STEP_DEG = 3
_STRETCH_CELLS, _MOST_STRETCHES = 1.0, 16  # the change of water depth in a stretch moves a shape by so many cells
_VALUES_AT_ONCE = 2**18  # of one frequency's surfaces, to stay in the cache


@dataclass(frozen=True)
class Grid:
    ranges_km: np.ndarray  # with `margin` more cells at each end
    depths_m: np.ndarray
    margin: int
    top_rate: float  # cells a frame

    @classmethod
    def covering(
        cls,
        steering: Steering,
        range_km: tuple[float, float],
        depth_m: tuple[float, float],
        step_m: float,
        reach: float,
    ) -> Grid:
        """Cells for a source that moves up to `step_m` a frame, for `reach` frames each way."""
        guide, shares = steering.waveguide, steering.mode_powers
        k = guide.wavenumbers.real
        spread = np.sqrt(np.sum(shares * (k - np.sum(shares * k, axis=1, keepdims=True)) ** 2, axis=1))
        shapes = guide.source_shapes
        vertical = power(np.diff(shapes, axis=0), 0) / (power(shapes, 0) + TINY)
        vertical = np.sqrt(np.sum(shares * vertical, axis=1)) / guide.depth_step_m

        def axis(limits: tuple[float, float], wavenumbers: np.ndarray) -> np.ndarray:
            return np.linspace(*limits, max(4, int(np.ptp(limits) * wavenumbers.max() / _CELL_RADIANS) + 2))

        inner = axis(range_km, 1000 * spread)
        cell_km = inner[1] - inner[0]
        top_rate = step_m / 1000 / cell_km
        margin = int(np.ceil(top_rate * reach))
        ranges = (inner[0] + cell_km * np.arange(-margin, len(inner) + margin)).clip(inner[0] / 2)
        return cls(ranges, axis(depth_m, vertical), margin, top_rate)

    @property
    def cells(self) -> int:
        return len(self.ranges_km) * len(self.depths_m)

    @property
    def inner_km(self) -> np.ndarray:
        return self.ranges_km[self.margin : len(self.ranges_km) - self.margin]


class Maxima(NamedTuple):
    """Local maxima of windows' surfaces."""

    window: np.ndarray
    height: np.ndarray
    range_km: np.ndarray
    depth_m: np.ndarray
    step_m: np.ndarray  # outward, in a frame


class Search:
    """Ambiguity surfaces in one ocean, along one radial. A replica is a vector of mode amplitudes."""

    def __init__(
        self, steering: Steering, propagator: Propagator, ocean: np.ndarray, grid: Grid, azimuth_deg: float = 0
    ) -> None:
        self.steering, self.grid, self.ocean, self.azimuth_deg = steering, grid, ocean, azimuth_deg
        self.nearer_m = propagator.geometry.nearer_m(propagator.ocean_names, ocean[None])
        guide, ranges_km = propagator.waveguide, grid.ranges_km
        path = propagator.path(np.stack(np.broadcast_arrays(azimuth_deg, ranges_km), axis=1)[None], ocean[None])
        # Modes keep their shapes through a stretch of range in which the water depth changes little.
        floors_m = path.floor_m[0] if guide.levels.size > 1 else np.ones(len(ranges_km))
        stretch = np.cumsum(abs(np.diff(np.log(floors_m.clip(1)), prepend=np.log(floors_m[0].clip(1)))))
        parts = np.ceil(stretch[-1] * len(grid.depths_m) * grid.depths_m[-1] / np.ptp(grid.depths_m) / _STRETCH_CELLS)
        stretch = np.minimum(stretch / (stretch[-1] + 1e-9) * min(parts, _MOST_STRETCHES), _MOST_STRETCHES).astype(int)
        edges = np.flatnonzero(np.diff(stretch, prepend=-1, append=-1))
        self._stretches = [slice(*pair) for pair in pairwise(edges)]
        depths_m, middle_m = np.meshgrid(grid.depths_m, [floors_m[cells].mean() for cells in self._stretches])
        shapes = guide.shapes_at(depths_m.reshape(1, -1), middle_m.reshape(1, -1), ocean[None]).values
        shapes = shapes.reshape(*depths_m.shape, *shapes.shape[3:])
        receivers = propagator.receiver_shapes(ocean[None])[0]
        self._shapes, self._travel = [], []
        for f, modes in enumerate(steering.waveguide.mode_counts):
            k = path.mean[0, :, 0, f, :modes].T
            # Beams hold the nominal receiver shapes, so an amplitude takes the part that lies along them.
            nominal = steering.waveguide.receiver_shapes[f, :modes]
            overlap = np.vecdot(nominal, receivers[f, :modes]) / (power(nominal) + TINY)
            exponent = 1000j * (k - k.real[0] - 1j * k.imag.max(axis=0)).conj() * ranges_km
            self._travel.append(phasor(exponent.imag, np.exp(exponent.real) / np.sqrt(k.real.clip(1e-3))))
            self._shapes.append((shapes[:, :, f, :modes] * (overlap / np.maximum(1, abs(overlap) / 3))).conj())
        self._weights = lru_cache(max(2, 2**22 // (grid.cells * len(self._travel))))(self._inverse_norms)

    def _power(self, f: int, modal: np.ndarray) -> np.ndarray:
        """(frame, depth, range): the squared outputs of unscaled replicas, summed over (frame, mode, column)."""
        travel, depths = self._travel[f], len(self.grid.depths_m)
        total = None
        for column in np.moveaxis(modal[:, : len(travel)], 2, 0):
            outputs = np.empty((len(modal) * depths, travel.shape[1]), np.complex64)
            for cells, shapes in zip(self._stretches, self._shapes[f]):
                np.matmul((column[:, None] * shapes).reshape(len(outputs), -1), travel[:, cells], out=outputs[:, cells])
            outputs = np.square(outputs.view(np.float32), out=outputs.view(np.float32))
            total = outputs if total is None else np.add(total, outputs, out=total)
        assert total is not None
        return (total[:, ::2] + total[:, 1::2]).reshape(len(modal), depths, -1)

    def _inverse_norms(self, azimuth_deg: float, live: tuple[bool, ...], noise: NoiseRoot | None) -> np.ndarray:
        beams = self.steering.mode_beams(np.array([azimuth_deg]), self.steering.zones_km[:1])[0] * live
        beams, norms = beams @ noise.inverse if noise else beams, []
        for f, each in enumerate(beams):
            vectors, sizes, _ = np.linalg.svd(each, full_matrices=False)
            norms.append(self._power(f, (vectors * sizes)[None, :, sizes > 1e-2 * sizes[0]])[0])
        return 1 / np.maximum(norms, 1e-6 * np.max(norms, axis=(1, 2), keepdims=True) + TINY)

    def surfaces(
        self,
        modal: np.ndarray,
        azimuth_deg: np.ndarray,
        live: np.ndarray,
        noise: NoiseRoot | None = None,
        sharp: bool = False,
    ) -> np.ndarray:
        """(frame, depth, range): the beam power B summed over frequencies, or with `sharp`, -log(1 - B).

        `modal` is (frame, frequency, mode, column): columns of at most unit power, projected on each mode.
        """
        groups = np.rint(azimuth_deg / _NORM_STEP_DEG) * _NORM_STEP_DEG * (not self.steering.isotropic)
        total = np.zeros((len(modal), len(self.grid.depths_m), len(self.grid.ranges_km)), np.float32)
        most, starts = max(1, _VALUES_AT_ONCE // self.grid.cells), np.flatnonzero(np.diff(groups, prepend=np.nan))
        for start, stop in zip(starts, [*starts[1:], len(modal)]):
            weights = self._weights(groups[start], tuple(live), noise)
            for frames in (slice(first, min(first + most, stop)) for first in range(start, stop, most)):
                for f, weight in enumerate(weights):
                    beam = self._power(f, modal[frames, f])
                    beam *= weight
                    # The grid cannot resolve a peak that is sharper than its own loss.
                    total[frames] += -np.log(np.maximum(1 - beam, GRID_LOSS / 3)) if sharp else beam
        return total

    def along_lines(self, surfaces: np.ndarray, windows: Windows) -> np.ndarray:
        """(window, depth, range): the sum over each window's frames, at the range rate that makes it highest."""
        surfaces, (first, *rates) = padded_frames(surfaces, windows), line_rates(self.grid.top_rate, windows)
        best = sum_along_lines(surfaces, windows, first, self.grid.margin)
        for rate in rates:
            np.maximum(best, sum_along_lines(surfaces, windows, rate, self.grid.margin), out=best)
        return best

    def maxima(self, surfaces: np.ndarray, windows: Windows, floor: np.ndarray, share: float) -> Maxima:
        """Those that stand at least `share` as high over `floor` as their window's highest.

        The windows are consecutive, and `surfaces` holds just their frames.
        """
        grid, best = self.grid, self.along_lines(surfaces, windows)
        surfaces, rates = padded_frames(surfaces, windows), line_rates(grid.top_rate, windows)
        top = best.max(axis=(1, 2))
        least = np.minimum(top, floor + share * (top - floor)).astype(np.float32)
        window, depth, cell = np.unravel_index(np.flatnonzero(best >= least[:, None, None]), best.shape)

        def beside(down: int, out: int) -> np.ndarray:
            """Past an edge, the surface is mirrored."""
            (deepest, farthest), rows, columns = np.subtract(best.shape[1:], 1), abs(depth + down), abs(cell + out)
            return best[window, deepest - abs(deepest - rows), farthest - abs(farthest - columns)]

        for step in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
            higher = beside(0, 0) >= beside(*step)
            window, depth, cell = window[higher], depth[higher], cell[higher]
        peak = beside(0, 0)
        (down, by_depth), (out, by_range) = (vertex(beside(-d, -o), peak, beside(d, o)) for d, o in ((1, 0), (0, 1)))
        lines = cell[:, None, None] + grid.margin + np.rint(rates[:, None] * windows.times).astype(int)
        along = surfaces[window[:, None, None] + np.arange(windows.length), depth[:, None, None], lines].sum(axis=2)
        # Rates that cross the same cells tie, and the slowest is the likeliest.
        order = abs(rates).argsort(kind="stable")
        step_m = 1000 * (grid.inner_km[1] - grid.inner_km[0]) * rates[order][along[:, order].argmax(axis=1)]
        range_km = np.interp(cell + out, np.arange(len(grid.inner_km)), grid.inner_km)
        depth_m = np.interp(depth + down, np.arange(len(grid.depths_m)), grid.depths_m)
        return Maxima(window, by_depth + by_range - peak - floor[window], range_km, depth_m, step_m)
