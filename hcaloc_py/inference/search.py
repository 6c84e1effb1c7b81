"""Coarse matched-field search over range, depth and range rate, in mode space, at a known bearing."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hcaloc_py.frontend.bearing import Bearings
from hcaloc_py.frontend.conditioning import TINY
from hcaloc_py.frontend.eigenvectors import hermitian
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows, frames_held, line_rates, padded_frames, sum_along_lines
from hcaloc_py.propagation.field import phasor
from hcaloc_py.propagation.waveguide import Waveguide

_CELL_RADIANS = 0.55  # RMS change of the modes' relative phases from one cell to the next
_NORM_STEP_DEG = 3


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
    ) -> "Grid":
        """Cells for a source that moves up to `step_m` a frame, for `reach` frames each way."""
        guide, shares = steering.waveguide, steering.mode_powers
        k = guide.wavenumbers[0].real
        spread = np.sqrt(np.sum(shares * (k - np.sum(shares * k, axis=1, keepdims=True)) ** 2, axis=1))
        shapes = guide.source_shapes[:, 0]
        vertical = np.sum(np.diff(shapes, axis=0) ** 2, axis=0) / (np.sum(shapes**2, axis=0) + TINY)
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


class Search:
    """Bartlett surfaces in one ocean. A replica is a vector of mode amplitudes, so bearing costs nothing."""

    def __init__(self, steering: Steering, waveguide: Waveguide, grid: Grid) -> None:
        self.steering, self.grid = steering, grid
        shapes = waveguide.shapes_at(grid.depths_m, np.ones((1, 1, 1)))[0][:, 0]
        self._shapes, self._travel = [], []
        for f, modes in enumerate(steering.waveguide.mode_counts):
            k = waveguide.wavenumbers[0, f, :modes, None]
            # Beams hold the nominal receiver shapes, so an amplitude takes the part that lies along them.
            nominal, true = (guide.receiver_shapes[0, f, :modes] for guide in (steering.waveguide, waveguide))
            overlap = np.sum(nominal * true, axis=1) / (np.sum(nominal**2, axis=1) + TINY)
            exponent = 1000j * (k - k.real[0] - 1j * k.imag.max()).conj() * grid.ranges_km
            self._travel.append((phasor(exponent.imag) * np.exp(exponent.real) / np.sqrt(k.real)).astype(np.complex64))
            self._shapes.append(shapes[:, f, :modes] * overlap.clip(-3, 3))
        self._weights = lru_cache(8)(self._inverse_norms)

    def _replicas(self, f: int) -> np.ndarray:
        """(mode, depth x range), conjugated. They are quicker to make than to fetch from memory."""
        return (self._shapes[f].T[:, :, None] * self._travel[f][:, None]).reshape(len(self._travel[f]), -1)

    def _inverse_norms(self, azimuth_deg: float, live: tuple[bool, ...]) -> np.ndarray:
        beams = self.steering.mode_beams(np.array([azimuth_deg]), self.steering.zones_km[:1])[0] * live
        norms = []
        for f, gram in enumerate(beams @ hermitian(beams)):
            replicas = self._replicas(f)
            norms.append(np.sum((gram[: len(replicas), : len(replicas)].T @ replicas) * replicas.conj(), axis=0).real)
        return 1 / np.maximum(norms, 1e-6 * np.max(norms, axis=1, keepdims=True) + TINY)

    def surfaces(self, modal: np.ndarray, azimuth_deg: np.ndarray, live: np.ndarray) -> np.ndarray:
        """(frame, depth, range): Bartlett power summed over frequencies, from `modal_columns`."""
        groups = np.rint(azimuth_deg / _NORM_STEP_DEG) * _NORM_STEP_DEG * (not self.steering.isotropic)
        bearings, group = np.unique(groups, return_inverse=True)
        weights = [self._weights(bearing, tuple(live)) for bearing in bearings]
        total = np.zeros((len(modal), weights[0].shape[1]), np.float32)
        for f, travel in enumerate(self._travel):
            replicas, summed = self._replicas(f), np.zeros((len(total), 2 * total.shape[1]), np.float32)
            for column in range(modal.shape[3]):
                outputs = (np.ascontiguousarray(modal[:, f, : len(travel), column]) @ replicas).view(np.float32)
                summed += np.square(outputs, out=outputs)
            weight = weights[0][f] if len(weights) == 1 else np.array([each[f] for each in weights])[group]
            total += (summed[:, ::2] + summed[:, 1::2]) * weight
        return total.reshape(len(modal), len(self.grid.depths_m), -1)

    def profiles(self, modal: np.ndarray, bearings: Bearings, live: np.ndarray, windows: Windows) -> np.ndarray:
        """(3, window, range): at each range the best power, and the depth (m) and rate (m a frame) that give it.

        The windows are consecutive, and `modal` holds just their frames.
        """
        grid = self.grid
        surfaces = self.surfaces(modal, bearings.azimuth_deg[frames_held(windows)], live)
        surfaces = padded_frames(surfaces, windows)
        best = np.zeros((3, len(windows.first), len(grid.inner_km)))
        for rate in line_rates(grid.top_rate, windows):
            total = sum_along_lines(surfaces, windows, rate, grid.margin)
            height = total.max(axis=1)
            window, cell = np.nonzero(height > best[0])
            best[0, window, cell] = height[window, cell]
            best[1, window, cell] = grid.depths_m[total[window, :, cell].argmax(axis=1)]
            best[2, window, cell] = rate * 1000 * (grid.inner_km[1] - grid.inner_km[0])
        return best


def modal_columns(
    steering: Steering, columns: np.ndarray, bearings: Bearings, frames: slice, stretch: float
) -> np.ndarray:
    """(frame, frequency, mode, column): search columns projected on each mode at each frame's bearing."""
    return steering.mode_beams(bearings.azimuth_deg[frames], bearings.range_km[frames], stretch) @ columns[frames]


def highest_peaks(heights: np.ndarray, count: int) -> np.ndarray:
    """(window, count): the cells of the highest local maxima of (window, cell), highest first."""
    padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
    peaks = np.where((heights >= padded[:, :-2]) & (heights > padded[:, 2:]), heights, -np.inf)
    return np.argsort(-peaks, axis=1, kind="stable")[:, :count]
