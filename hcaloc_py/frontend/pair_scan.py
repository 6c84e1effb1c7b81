"""Bearings with no ocean model, from the coherence of pairs of sensors (docs/survey.md)."""

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S, ArrayShape
from hcaloc_py.frontend.stretches import some_of
from hcaloc_py.numerics import power

AZIMUTHS_DEG = np.arange(720) / 2

_MOST_RADIANS = 150  # between a pair's sensors. Half a cell of azimuth then turns its phase by 0.65
_ELEVATION = np.radians(12)  # RMS: a seabed traps rays up to 20 or 30 degrees
_SPEED_ERROR = 0.015  # RMS, of the water's sound speed against 1500 m/s
_BLOCK_HZ, _BLOCK_RADIANS = 3, 2.5  # bins are summed over this, which may turn a pair's phase by this
_MOST_CELLS = 2**15
_CELLS_AT_ONCE = 256
_SIDELOBE = 0.75  # a bearing is clear if no other peak is this high
_CLEAR_SIGMAS = 5


class Pairs:
    """The pairs of (sensor, 3) positions that can tell something of bearing."""

    def __init__(self, positions: np.ndarray, shape: ArrayShape) -> None:
        first, second = np.triu_indices(len(positions), 1)
        apart = positions[first] - positions[second]
        level = np.hypot(*apart[:, :2].T) > np.tan(_ELEVATION) * abs(apart[:, 2])
        self.first, self.second, self.apart_m = first[level], second[level], apart[level]
        self.delays_s = np.linalg.norm(self.apart_m, axis=1) / SOUND_M_S
        # A line hears both sides alike, so only one is scanned.
        self.scanned = abs(shape.reported_deg(AZIMUTHS_DEG) - AZIMUTHS_DEG) < 1e-6

    def near(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """(..., pair): whether it is short enough for each of these."""
        return 2 * np.pi * frequencies_hz[..., None] * self.delays_s <= _MOST_RADIANS

    def scan(self, coherences: np.ndarray, pairs: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """(row, azimuth) from (row, cell), where a cell is a pair at a frequency, and zero is a cell that is absent.

        It is the match with the coherence of a fan of rays, in standard deviations of the match of random phases.
        """
        azimuths = np.radians(AZIMUTHS_DEG[: len(AZIMUTHS_DEG) // 2])
        towards, present = np.array([np.sin(azimuths), np.cos(azimuths)], np.float32), coherences != 0
        even, odd, norms = np.zeros((3, len(coherences), len(azimuths)), np.float32)
        radians = (2 * np.pi / SOUND_M_S * frequencies_hz[..., None] * self.apart_m[pairs]).astype(np.float32)
        for first in range(0, len(pairs), _CELLS_AT_ONCE):
            cells = slice(first, first + _CELLS_AT_ONCE)
            size, phase = _fan(radians[cells, :2] @ towards, radians[cells, 2:])
            even += np.ascontiguousarray(coherences[:, cells].real) @ (size * np.cos(phase))
            odd += np.ascontiguousarray(coherences[:, cells].imag) @ (size * np.sin(phase))
            norms += present[:, cells] @ size**2
        norms *= (power(coherences) / 2 / present.sum(axis=1).clip(1))[:, None]
        return np.hstack([even + odd, even - odd]) / np.sqrt(np.tile(norms, 2) + 1e-30) * self.scanned

    def scan_snapshots(self, snapshots: list[np.ndarray], frequency_hz: float) -> np.ndarray:
        """(row, azimuth), where each row is of (frame, sensor) snapshots."""
        pairs = np.flatnonzero(self.near(np.array(frequency_hz)))
        covariances = np.array([unit.T @ unit.conj() for unit in map(_levelled, snapshots)])
        return self.scan(covariances[:, self.first[pairs], self.second[pairs]], pairs, np.array(frequency_hz))


class BandScan:
    """For sound of any spectrum, on equally spaced bins."""

    def __init__(self, pairs: Pairs, frequencies_hz: np.ndarray) -> None:
        bin_hz = np.ptp(frequencies_hz) / max(1, len(frequencies_hz) - 1) or 1.0
        self.pairs, self.width = pairs, int(np.clip(_BLOCK_HZ / bin_hz, 1, len(frequencies_hz)))
        blocks_hz = frequencies_hz[: len(frequencies_hz) // self.width * self.width].reshape(-1, self.width).mean(1)
        short = 2 * np.pi * self.width * bin_hz * pairs.delays_s <= _BLOCK_RADIANS
        cells = some_of(np.flatnonzero(pairs.near(blocks_hz) & short), _MOST_CELLS)
        self.blocks, self.members = np.divmod(cells, max(1, len(short)))
        self.frequencies_hz = blocks_hz[self.blocks]

    def products(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's cross-spectrum in (..., bin, sensor) spectra, and its pair's mean power."""
        count, sensors = self.blocks.max(initial=0) + 1, spectra.shape[-1]
        blocks = spectra[..., : count * self.width, :].reshape(-1, count, self.width, sensors)
        rows = np.ascontiguousarray(blocks.transpose(1, 3, 0, 2)).reshape(count * sensors, -1)
        first, second = (self.blocks * sensors + each[self.members] for each in (self.pairs.first, self.pairs.second))
        sizes = np.sqrt(power(rows))
        return np.vecdot(rows.take(second, axis=0), rows.take(first, axis=0)), sizes[first] * sizes[second]

    def scan(self, coherences: np.ndarray) -> np.ndarray:
        return self.pairs.scan(coherences, self.members, self.frequencies_hz)


def _levelled(snapshots: np.ndarray) -> np.ndarray:
    return snapshots / (abs(snapshots).max() + np.float32(1e-37))


def _fan(along: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size and phase of the mean of exp(i (along cos e + down sin e)) over small Gaussian elevations e."""
    bend, height = along * np.float32(_ELEVATION**2), down**2 * np.float32(_ELEVATION**2 / 2)
    shrink = 1 / (1 + bend**2)
    size = np.sqrt(np.sqrt(shrink)) * np.exp(-(height * shrink + (_SPEED_ERROR * along) ** 2 / 2).clip(max=30))
    return size, along - np.arctan(bend) / 2 + height * bend * shrink


def clear(scans: np.ndarray, sensors: int) -> np.ndarray:
    """(row,): whether the highest peak of each (row, azimuth) scan is neither noise's nor one of several alike."""
    peaks = np.where((scans >= np.roll(scans, 1, axis=1)) & (scans > np.roll(scans, -1, axis=1)), scans, 0)
    second, highest = np.sort(peaks, axis=1)[:, -2:].T
    perfect = np.sqrt(sensors * (sensors - 1))  # of one tone on all pairs, which few sensors keep low
    return (second < _SIDELOBE * highest) & (highest > min(_CLEAR_SIGMAS, _SIDELOBE * perfect))
