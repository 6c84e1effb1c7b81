"""Bearings, and which of them an array can tell apart."""

from dataclasses import dataclass

import numpy as np

SOUND_M_S = 1500  # wherever a rough speed of sound will do

_UNRESOLVED_WAVELENGTHS = 1 / 16  # an RMS extent under this tells nothing of direction


def wrapped(degrees: np.ndarray) -> np.ndarray:
    """Into [-180, 180)."""
    return (degrees + 180) % 360 - 180


@dataclass(frozen=True)
class ArrayShape:
    vertical: bool  # then it has no bearing
    axis_deg: float | None  # of a straight line in plan view, which cannot tell left from right

    @classmethod
    def of(cls, offsets_m: np.ndarray, wavelength_m: float) -> ArrayShape:
        variances, axes = np.linalg.eigh(offsets_m.T @ offsets_m / len(offsets_m))
        wide, long = variances > (_UNRESOLVED_WAVELENGTHS * wavelength_m) ** 2
        axis_deg = round(float(np.degrees(np.arctan2(*axes[:, 1]))), 9) % 180
        return cls(not long, axis_deg if long and not wide else None)

    def reported_deg(self, azimuth_deg: np.ndarray) -> np.ndarray:
        """NaN for a vertical array. For a line, that one of the two bearings which is clockwise of the axis."""
        if self.vertical:
            return np.full_like(azimuth_deg, np.nan)
        if self.axis_deg is None:
            return azimuth_deg % 360
        return (self.axis_deg + abs(wrapped(azimuth_deg - self.axis_deg))) % 360

    def mirror_deg(self, azimuth_deg: np.ndarray) -> np.ndarray:
        """The other bearing that sounds the same to a line."""
        return (2 * (np.nan if self.axis_deg is None else self.axis_deg) - azimuth_deg) % 360

    def differences(self, positions: np.ndarray, references: np.ndarray) -> np.ndarray:
        """(row, 3): positions less references, with the azimuths' difference as `difference_deg` gives it."""
        azimuth_deg = self.difference_deg(positions[:, 0], references[:, 0])
        return np.column_stack([azimuth_deg, positions[:, 1:] - references[:, 1:]])

    def difference_deg(self, azimuth_deg: np.ndarray, reference_deg: np.ndarray) -> np.ndarray:
        """The wrapped difference, as far as this array can tell."""
        return wrapped(self.reported_deg(azimuth_deg) - self.reported_deg(reference_deg))


def straight_line(start: np.ndarray, velocity: np.ndarray, time: np.ndarray) -> np.ndarray:
    """(..., time, 3) positions from (..., 3) start positions and velocities, which are as `displaced` takes moves."""
    return displaced(start, velocity[..., None, :] * time[..., None])


def displaced(start: np.ndarray, moves_m: np.ndarray) -> np.ndarray:
    """(..., 3) positions after each of (..., move, 3): across the first bearing (clockwise), outward and downward."""
    across, outward, down = np.moveaxis(moves_m, -1, 0)
    azimuth_deg, range_km, depth_m = np.moveaxis(start[..., None, :], -1, 0)
    ahead = 1000 * range_km + outward
    turned = np.degrees(np.arctan2(across, ahead))
    return np.stack([(azimuth_deg + turned) % 360, np.hypot(across, ahead) / 1000, depth_m + down], axis=-1)


def per_metre(range_km: np.ndarray) -> np.ndarray:
    """(range, 3): the change of azimuth, range and depth for a move of one metre across, outward and downward."""
    return np.column_stack(np.broadcast_arrays(np.degrees(1e-3 / range_km), 1e-3, 1))
