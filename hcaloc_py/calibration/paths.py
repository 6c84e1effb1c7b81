"""How much nearer than the array's centre each sensor is to a frame's source, and the unknowns that set that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hcaloc_py.calibration.frames import Frames
from hcaloc_py.config.schema import Site
from hcaloc_py.propagation.field import along_and_across

_WAVENUMBER_SPREAD = 0.005  # relative: 7 m/s of sound speed, or of a source's unseen speed
# Another ocean moves each mode's wavenumber by its own amount, and each depth hears its own mix of modes.
_DEPTH_COSINES = np.arange(1, 7)
_DEPTH_SPREAD = 3e-4  # of each cosine: 1% of the water depth, at phase speeds 1.5% over the water's
_BOW_SHARE = 0.5  # of what the tilt moves a line's ends


class Unknowns(NamedTuple):
    """Each frame's own."""

    azimuth: np.ndarray  # radians
    curvature: np.ndarray  # one over the range in metres
    doppler: np.ndarray  # the wavenumbers' factor, less one
    tilt: np.ndarray  # of a vertical line toward the source, as a slope
    bow: np.ndarray
    common_m: np.ndarray  # the source's own phase hides it
    by_depth: np.ndarray  # (frame, cosine): how that factor changes over the water column

    @classmethod
    def of(cls, frames: Frames) -> Unknowns:
        zero = np.zeros(len(frames.shifts))
        by_depth = np.zeros((len(zero), len(_DEPTH_COSINES)))
        return cls(np.radians(frames.azimuth_deg), 1e-3 / frames.range_km, frames.shifts, zero, zero, zero, by_depth)

    @property
    def stacked(self) -> np.ndarray:
        """(frame, unknown)"""
        return np.column_stack(self)

    def stepped(self, steps: np.ndarray) -> Unknowns:
        *single, by_depth = np.split(self.stacked + steps, np.arange(1, len(self)), axis=1)
        return Unknowns._make([*(each[:, 0] for each in single), by_depth])


def unknowns_spreads(site: Site) -> np.ndarray:
    """(unknown,): the standard deviations of their priors."""
    tilt, curvature = np.radians(site.uncertainty.array_tilt_deg), 1e-3 / site.source.range_km[0]
    by_depth = np.full(len(_DEPTH_COSINES), _DEPTH_SPREAD)
    return np.array([np.pi, curvature, _WAVENUMBER_SPREAD, tilt, _BOW_SHARE * tilt, 1e3, *by_depth])


@dataclass(frozen=True)
class Paths:
    advance_m: np.ndarray  # (frame, sensor)
    by_offset: np.ndarray  # (2, frame, sensor): its derivative by the sensor's east and north
    by_unknown: np.ndarray  # (frame, sensor, unknown)

    @classmethod
    def of(cls, site: Site, offsets_m: np.ndarray, unknowns: Unknowns) -> Paths:
        azimuth, curvature, doppler, tilt, bow = (each[:, None] for each in unknowns[:5])
        along, across = along_and_across(offsets_m, np.degrees(unknowns.azimuth))
        depths_m = site.array.depths_m(site.ocean.water_depth_m)
        heights_m = depths_m.mean() - depths_m
        bowed_m = heights_m**2 / (abs(heights_m).max() or 1)
        distance = np.hypot(1 - curvature * along, curvature * across)  # over the range, which may be infinite
        advance_m = (2 * along - curvature * (along**2 + across**2)) / (1 + distance)
        toward = np.exp(1j * azimuth) * (1 - curvature * (along + 1j * across)) / distance
        by_curvature = -(across**2) / (distance * (distance + 1 - curvature * along))
        cosines = np.cos(np.pi * np.outer(_DEPTH_COSINES, depths_m / site.ocean.water_depth_m))
        by_depth = cosines[:, None] * advance_m
        by_unknown = np.broadcast_arrays(across / distance, by_curvature, advance_m, heights_m, bowed_m, 1, *by_depth)
        advance_m = advance_m * (1 + doppler + unknowns.by_depth @ cosines) + tilt * heights_m + bow * bowed_m
        return cls(advance_m, np.array([toward.imag, toward.real]), np.stack(by_unknown, axis=2))
