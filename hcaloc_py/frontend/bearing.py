"""Find each frame's bearing by a beam scan that follows the source across neighbouring frames."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.conditioning import power
from hcaloc_py.frontend.snapshots import CONTEXT
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows, frames_held, line_rates, padded_frames, sum_along_lines

_SCAN_BEAMS = 3  # the strongest few stand for the spread of phase speeds
_UPSAMPLING = 2
_BLOCK_CELLS = 2**21


class Bearings(NamedTuple):
    azimuth_deg: np.ndarray
    rate_deg: np.ndarray  # a frame
    range_km: np.ndarray  # that of the best range zone: it sets the wavefront's curvature, and no more


class BearingScan:
    def __init__(self, steering: Steering, top_rate_deg: float) -> None:
        self.steering = steering
        self.top_rate_deg = top_rate_deg
        self.cells = fft.next_fast_len(steering.bearing_cells, real=True)

    @cached_property
    def _replicas(self) -> np.ndarray:
        """(frequency, sensor, beam x zone x bearing)"""
        steering = self.steering
        zones, azimuths = np.meshgrid(steering.zones_km, np.arange(self.cells) * 360 / self.cells, indexing="ij")
        blocks = np.array_split(np.arange(zones.size), zones.size // 128 + 1)
        beams = np.concatenate([steering.beams(azimuths.flat[b], zones.flat[b], _SCAN_BEAMS) for b in blocks])
        shares = steering.beam_powers[:, :_SCAN_BEAMS]
        beams *= np.sqrt(shares / shares[:, :1]).astype(np.float32)[..., None]
        return beams.transpose(1, 3, 2, 0).reshape(beams.shape[1], beams.shape[3], -1)

    @cached_property
    def _sensor_gains(self) -> np.ndarray:
        """(frequency, sensor, zone x bearing): the beam power of unit noise at each sensor."""
        frequencies, sensors, _ = self._replicas.shape
        cells = len(self.steering.zones_km) * self.cells
        return power(self._replicas.reshape(frequencies, sensors, -1, cells), axis=2)

    def surfaces(self, columns: np.ndarray) -> np.ndarray:
        """(frame, zone, fine bearing): beam power above that of noise, from `search_columns`."""
        frames, frequencies, sensors, _ = columns.shape
        gains = self._sensor_gains.reshape(frequencies * sensors, -1)
        total = -power(columns).reshape(frames, -1) @ gains
        for f, replicas in enumerate(self._replicas):
            for column in range(columns.shape[3]):
                outputs = (np.ascontiguousarray(columns[:, f, :, column]) @ replicas).view(np.float32)
                np.square(outputs, out=outputs)
                parts = outputs.reshape(frames, -1, 2 * total.shape[1]).sum(axis=1)
                total += parts[:, ::2]
                total += parts[:, 1::2]
        return fft.irfft(fft.rfft(total.reshape(frames, -1, self.cells)), _UPSAMPLING * self.cells)

    def find(self, columns: np.ndarray, span: int = 1, reach: int = CONTEXT) -> Bearings:
        """Each frame's bearing, from the frames within `reach + span // 2` of it."""
        if not self.steering.radius_m:
            zeros = np.zeros(len(columns))
            return Bearings(zeros, zeros, zeros + self.steering.zones_km[0])
        windows = Windows.round_frames(len(columns), reach + span // 2)
        step = max(2 * windows.length, min(128, _BLOCK_CELLS // (self.cells * len(self.steering.zones_km))))
        blocks = [windows.select(slice(start, start + step)) for start in range(0, len(columns), step)]
        return Bearings(*np.concatenate([self._best_lines(columns, block) for block in blocks], axis=1))

    def _best_lines(self, columns: np.ndarray, windows: Windows) -> np.ndarray:
        surfaces = padded_frames(self.surfaces(columns[frames_held(windows)]), windows)
        cells = surfaces.shape[-1]
        rates = line_rates(self.top_rate_deg * cells / 360 * (windows.length > 1), windows)
        margin = int(np.ceil(rates[-1] * windows.times[-1])) + 1
        surfaces = np.pad(surfaces, ((0, 0), (0, 0), (margin, margin)), "wrap")
        rows = np.arange(len(windows.first))
        peaks = np.empty((3, len(rates), len(rows)))  # height, cell and zone
        for index, rate in enumerate(rates):
            total = sum_along_lines(surfaces, windows, rate, margin)
            zone, cell = np.divmod(total.reshape(len(rows), -1).argmax(axis=1), cells)
            shift, height = _vertex(*(total[rows, zone, (cell + side) % cells] for side in (-1, 0, 1)))
            peaks[:, index] = height, cell + shift, zone
        best = peaks[0].argmax(axis=0)
        shift, _ = _vertex(*(peaks[0, (best + side).clip(0, len(rates) - 1), rows] for side in (-1, 0, 1)))
        rate = np.interp(best + shift, np.arange(len(rates)), rates)
        _, cell, zone = peaks[:, best, rows]
        found_deg = cell * 360 / cells % 360
        azimuth_deg = self.steering.shape.reported_deg(found_deg)
        rate_deg = np.where(abs(wrapped(azimuth_deg - found_deg)) < 1e-6, rate, -rate) * 360 / cells
        return np.array([azimuth_deg, rate_deg, self.steering.zones_km[zone.astype(int)]])


def _vertex(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Offset and height of the top of the parabola through three equally spaced values."""
    shift = 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-20)
    return shift, peak + 0.25 * (after - before) * shift
