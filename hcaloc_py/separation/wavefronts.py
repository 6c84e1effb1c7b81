"""The beams of a source of which only the bearing and the wavefront's curvature are known. They need no ocean."""

from functools import cached_property

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.numerics import phasor, power
from hcaloc_py.propagation.field import along_and_across
from hcaloc_py.propagation.waveguide import Waveguide

_NEGLECTED_POWER = 1e-5  # so a source may be 50 dB over the noise, with the array's gain
_NEAREST_SHARE, _NEAREST_RADII = 0.1, 4  # a source can be removed from this share of the limit on, and so many radii
_MOST_BENDING = 32  # radians at the array's edge. It bounds the search for the curvature to a few milliseconds
_STEP = 2.0  # radians at the edge, from one point of that search to the next
_SLIP = 0.1  # radians RMS: how far off that search, or a frame's motion, leaves a wavefront
_LEADING = 4  # beams that hold nearly all the power


class Wavefronts:
    """A place is a bearing in degrees and an inverse range in 1/km. It is NaN in a frame that has none."""

    def __init__(self, site: Site, waveguide: Waveguide, stated: Steering) -> None:
        self.site, self.waveguide, self.stated = site, waveguide, stated
        self.offsets_m, radius_m = stated.offsets_m, stated.radius_m
        # Radians at the array's edge, for a unit of each.
        self.radians = stated.top_wavenumber * radius_m * np.array([np.pi / 180, radius_m / 2000])
        near_km, far_km = site.source.range_km
        nearest_km = max(_NEAREST_SHARE * near_km, _NEAREST_RADII * radius_m / 1000, self.radians[1] / _MOST_BENDING)
        self.range_km = min(near_km, nearest_km), far_km

    @cached_property
    def _anywhere(self) -> Steering:
        """For sources outside the limits too."""
        limits = {"range_km": self.range_km, "depth_m": (self.site.source.depth_m[0] / 4, self.waveguide.max_depth_m)}
        site = self.site.model_copy(update={"source": self.site.source.model_copy(update=limits)})
        return Steering(site, self.waveguide, _NEGLECTED_POWER)

    def beams(self, places: np.ndarray, offsets: np.ndarray, spread_hz: float = 0, slipping: bool = True) -> np.ndarray:
        """(frame, frequency, beam, sensor), for sound within `spread_hz` of these relative `offsets`."""
        steering, present = self._anywhere.moved(self.offsets_m), np.isfinite(places[:, 0])
        azimuth_deg, bend = np.where(present[:, None], places, 1).T
        shares = steering.beam_powers * present[:, None, None]
        beams = steering.beams(azimuth_deg, 1 / bend, None, offsets) * np.sqrt(shares, dtype=np.float32)[..., None]
        if not slipping:
            return beams
        along, across = along_and_across(self.offsets_m, azimuth_deg)
        slopes = np.stack([along, across, across**2 / steering.radius_m], axis=1) * (2 * _SLIP / steering.radius_m)
        slips = beams[:, :, None, :_LEADING] * slopes[:, None, :, None].astype(np.float32)
        parts = [beams, slips.reshape(*beams.shape[:2], -1, beams.shape[3])]
        if spread_hz:
            turn = (steering.mean_wavenumbers * spread_hz / self.site.signal.tones_hz)[:, None, None] * along[
                :, None, None
            ]
            parts += [beams * phasor(side * turn) for side in (-1, 1)]
        return np.concatenate(parts, axis=2)

    def focused(self, places: np.ndarray, vectors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The places near these whose beams hold most of the (frame, frequency, sensor) vectors.

        A source that is nearer than the limits shows in the scan as several lobes, either side of its bearing.
        """
        bends = np.arange(1 / self.range_km[1], 1 / self.range_km[0], _STEP / self.radians[1])
        step_deg, fine = _STEP / self.radians[0], np.mgrid[-1:2, -1:2].reshape(2, -1).T * _STEP / self.radians
        reach = (np.degrees(self.stated.radius_m / 1000 * (bends - bends[0])) / step_deg).astype(int) + 1
        grid = np.array([(step_deg * n, bend) for bend, most in zip(bends, reach) for n in range(-most, most + 1)])
        places = self._best(places, places[:, None] * [1, 0] + grid, vectors, offsets)
        for scale in 0.5 ** np.arange(1, 6):
            places = self._best(places, places[:, None] + scale * fine, vectors, offsets)
        return places

    def _best(self, places: np.ndarray, points: np.ndarray, vectors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Of (frame, point, 2). The beams at each are taken as those at `places`, with a delay for each sensor."""
        steering, points = self._anywhere.moved(self.offsets_m), points.clip([-np.inf, 1e-3])
        heard = steering.beams(places[:, 0], 1 / places[:, 1], _LEADING, offsets) * vectors[:, :, None]
        best, wavenumbers = np.empty_like(places), steering.mean_wavenumbers[:, None, None]
        for frame, (place, own) in enumerate(zip(places, points)):
            further_m = steering.extra_m(own[:, 0], 1 / own[:, 1]) - steering.extra_m(place[:1], 1 / place[1:])
            outputs = phasor(wavenumbers * further_m.astype(np.float32)) @ heard[frame].swapaxes(1, 2)
            best[frame] = own[power(outputs).sum(axis=0).argmax()]
        return best
