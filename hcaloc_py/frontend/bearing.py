"""Find each frame's bearing by a beam scan that follows the source across neighbouring frames."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from hcaloc_py.config.geometry import ArrayShape, wrapped
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows, frames_held, line_rates, padded_frames, sum_along_lines
from hcaloc_py.numerics import power, vertex
from hcaloc_py.observation import CONTEXT

_SCAN_BEAMS = 3  # the strongest few stand for the spread of phase speeds
_UPSAMPLING = 2
_BLOCK_CELLS = 2**21
_OTHER_CELLS = 24  # the most that are kept of each frame
_OTHER_SHARE = 0.5  # of the highest. A source puts at least about this share of its power in the scan's beams
_SURVEYED = 0.01  # an extent under this share of the one that tells direction is as good as none


class Bearings(NamedTuple):
    azimuth_deg: np.ndarray
    rate_deg: np.ndarray  # a frame
    range_km: np.ndarray  # that of the best range zone: it sets the wavefront's curvature, and no more

    def of_windows(self, rows: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
        """Each window's bearing and its rate. An even window's centre lies between two frames."""
        rate_deg = self.rate_deg[rows + span // 2]
        return self.azimuth_deg[rows + span // 2] + rate_deg * ((span - 1) / 2 - span // 2), rate_deg


class Scan(NamedTuple):
    best: Bearings
    others: np.ndarray  # (frame, cell, 3): the same of the scan's other high cells, or NaN
    second_peak: np.ndarray  # (frame,): the height of the next peak, as a share of the highest
    power: np.ndarray  # (frame,): the highest


class BearingScan:
    def __init__(self, steering: Steering, top_rate_deg_s: float) -> None:
        self.steering, self.top_rate_deg_s = steering, top_rate_deg_s
        self.cells = fft.next_fast_len(steering.bearing_cells, real=True)
        # An array that is only nearly a line, or nearly vertical, fits better at one of the bearings that it confuses.
        self.exact_shape = ArrayShape.of(steering.offsets_m, _SURVEYED * 2 * np.pi / steering.top_wavenumber)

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

    def find(self, columns: np.ndarray, step_s: float = 0, span: int = 1, reach: int = CONTEXT) -> Scan:
        """Each frame's bearing, from the frames within `reach + span // 2` of it."""
        frames, zone_km = len(columns), self.steering.zones_km[0]
        if not self.steering.radius_m:
            quarters = np.reshape(
                [(turn, 0, zone_km) for turn in (90, 180, 270) if not self.exact_shape.vertical], (-1, 3)
            )
            north = Bearings(np.zeros(frames), np.zeros(frames), np.full(frames, zone_km))
            return Scan(
                north, np.tile(quarters, (frames, 1, 1)), np.full(frames, len(quarters) > 0), self._lone_power(columns)
            )
        windows = Windows.round_frames(frames, reach + span // 2)
        step = max(2 * windows.length, min(128, _BLOCK_CELLS // (self.cells * len(self.steering.zones_km))))
        blocks = (windows.select(slice(start, start + step)) for start in range(0, frames, step))
        best, *rest = map(np.concatenate, zip(*(self._scan(columns, each, step_s) for each in blocks)))
        return Scan(Bearings(*best.T), *rest)

    def _lone_power(self, columns: np.ndarray) -> np.ndarray:
        """Of an array that has one bearing."""
        beams = self.steering.beams(np.zeros(1), self.steering.zones_km[:1])
        return (
            power(beams @ columns, axis=(1, 2, 3))
            - power(columns, axis=(1, 2, 3)) * power(beams, (0, 1, 2, 3)) / beams[0, :, 0].size
        )

    def _scan(self, columns: np.ndarray, windows: Windows, step_s: float) -> tuple[np.ndarray, ...]:
        surfaces = padded_frames(self.surfaces(columns[frames_held(windows)]), windows)
        cells, zones_km = surfaces.shape[-1], self.steering.zones_km
        rates = line_rates(self.top_rate_deg_s * step_s * cells / 360 * (windows.length > 1), windows)
        margin = int(np.ceil(rates[-1] * windows.times[-1])) + 1
        surfaces = np.pad(surfaces, ((0, 0), (0, 0), (margin, margin)), "wrap")
        rows = np.arange(len(windows.first))
        peaks = np.empty((3, len(rates), len(rows)))  # height, cell and zone
        profile = np.full((len(rows), cells), -np.inf, np.float32)
        for index, rate in enumerate(rates):
            total = sum_along_lines(surfaces, windows, rate, margin)
            zone, cell = np.divmod(total.reshape(len(rows), -1).argmax(axis=1), cells)
            shift, height = vertex(*(total[rows, zone, (cell + side) % cells] for side in (-1, 0, 1)))
            peaks[:, index] = height, cell + shift, zone
            np.maximum(profile, total.max(axis=1), out=profile)
        best = peaks[0].argmax(axis=0)
        shift, _ = vertex(*(peaks[0, (best + side).clip(0, len(rates) - 1), rows] for side in (-1, 0, 1)))
        rate = np.interp(best + shift, np.arange(len(rates)), rates)
        _, cell, zone = peaks[:, best, rows]
        found_deg = cell * 360 / cells % 360
        azimuth_deg = self.steering.shape.reported_deg(found_deg)
        rate_deg = np.where(abs(wrapped(azimuth_deg - found_deg)) < 1e-6, rate, -rate) * 360 / cells

        chosen, shares, second = self._other_cells(profile, azimuth_deg)
        lines = chosen[..., None, None] + margin + np.rint(rates[:, None] * windows.times).astype(int)
        along = surfaces[rows[:, None, None, None] + np.arange(windows.length), :, lines].sum(axis=3)
        line, zones = np.divmod(along.reshape(*chosen.shape, -1).argmax(axis=2), len(zones_km))
        others = np.stack([chosen * 360 / cells, rates[line] * 360 / cells, zones_km[zones]], axis=2)
        others[shares < _OTHER_SHARE] = np.nan
        return np.column_stack([azimuth_deg, rate_deg, zones_km[zone.astype(int)]]), others, second, profile.max(axis=1)

    def _other_cells(self, profile: np.ndarray, best_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (frame, cell) highest cells of the scan, their shares of the highest, and that of the second peak."""
        steering, cells = self.steering, profile.shape[1]
        cell_deg, shares = np.arange(cells) * 360 / cells, profile / np.maximum(profile.max(axis=1), 1e-20)[:, None]
        is_peak = (shares >= np.roll(shares, 1, axis=1)) & (shares > np.roll(shares, -1, axis=1))
        open_cells = np.tile(abs(wrapped(self.exact_shape.reported_deg(cell_deg) - cell_deg)) < 1e-6, (len(shares), 1))
        centre = np.rint(self.exact_shape.reported_deg(best_deg) * cells / 360).astype(int)[:, None]
        open_cells[np.arange(len(shares))[:, None], (centre + np.arange(-1, 2)) % cells] = False
        second = np.max(shares * (is_peak & open_cells), axis=1)
        # But for a ring, the scan mistakes some of the modes' amplitudes for bearing, so its peaks are not enough.
        # It has more cells than a small array needs, for which a radian at its edge is a step. Such an array has so
        # few bearings, and so poor a scan, that all are kept.
        stride = max(1, int(cells / (2 * np.pi * (steering.top_wavenumber * steering.radius_m + 1))))
        steps = open_cells & (np.arange(cells) % stride == 0) & (not steering.ring_like)
        if steps[0].sum() <= _OTHER_CELLS:
            shares = np.where(steps, np.maximum(shares, _OTHER_SHARE), shares)
        shares = shares * (steps | (is_peak & open_cells))
        chosen = np.argpartition(-shares, min(_OTHER_CELLS, cells - 1), axis=1)[:, :_OTHER_CELLS]
        return chosen, np.take_along_axis(shares, chosen, 1), second
