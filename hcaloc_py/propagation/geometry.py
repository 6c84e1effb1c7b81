"""The unknowns that change a path and not the modes: the seabed's depth along it, and the lean of a vertical line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import BOW, CHART, SLOPE, SWING, TILT

TIDE = "water_depth_m"
DEEPENING, LEANING = (TIDE, CHART, SLOPE, SWING), (TILT, BOW)
DEPTH_FACTOR = 4  # modes are tabulated up to this factor from the water depth at the array
NO_WATER = "ocean.bathymetry has next to no open water within these limits. Narrow them, or give a wider chart."

_EVEN_SAMPLES = 6  # of an even slope, at Gauss's points
_CHART_SAMPLES = (48, 96)  # of a chart: one a cell, and enough for the corners between coarse ones
_BEYOND = 1.15  # of the farthest range: how far out water depths are tabulated


class Seabed(NamedTuple):
    """Water depths at samples along each path. The last sample is at the source, and the one before at the array."""

    floor_m: np.ndarray  # (path, point, sample)
    gradients: np.ndarray  # (path, point, row, sample): by azimuth in degrees, range in km and each of DEEPENING
    shares: np.ndarray  # (sample,): of a mean along the path


@dataclass(frozen=True)
class Geometry:
    site: Site
    fixed: Mapping[str, float] = field(default_factory=dict)  # offsets, as in a simulation's true ocean

    @cached_property
    def widths(self) -> dict[str, float]:
        return self.site.half_widths()

    def _values(self, wanted: tuple[str, ...], names: tuple[str, ...], oceans: np.ndarray) -> np.ndarray:
        """(path, wanted), in their own units."""
        values = np.tile([float(self.fixed.get(name, 0)) for name in wanted], (len(oceans), 1))
        for column, name in enumerate(wanted):
            if name in names:
                values[:, column] += self.widths[name] * oceans[:, names.index(name)]
        return values

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Fractions of the range, and their shares of a mean."""
        if chart := self.site.ocean.bathymetry:
            count = int(np.clip(1000 * self.site.source.range_km[1] / chart.surface.cell_m.min(), *_CHART_SAMPLES))
            places, shares = (np.arange(count) + 0.5) / count, np.full(count, 1 / count)
        else:
            roots, weights = np.polynomial.legendre.leggauss(_EVEN_SAMPLES)
            places, shares = (roots + 1) / 2, weights / 2
        return np.append(places, [0, 1]), np.append(shares, [0, 0])

    def seabed(self, positions: np.ndarray, names: tuple[str, ...], oceans: np.ndarray) -> Seabed:
        """Under (path, point, 2 or 3) positions, in (path, name) scaled oceans."""
        (places, shares), ocean = self._samples, self.site.ocean
        angle, out_km = np.radians(positions[..., :1]), positions[..., 1:2] * places
        tide_m, error_m, slope, swing = self._values(DEEPENING, names, oceans).T[..., None, None]
        slope = slope + swing * (1 - places)  # the mean, from the array to each sample
        floor_m = ocean.water_depth_m + tide_m + error_m * (places > 0) + slope * out_km
        by_azimuth, by_range = np.zeros(1), slope * places
        if ocean.bathymetry:
            sine, cosine = np.sin(angle), np.cos(angle)
            charted_m, east, north = ocean.bathymetry.surface.at(1000 * out_km * sine, 1000 * out_km * cosine)
            floor_m = floor_m + charted_m - charted_m[..., -2:-1]
            by_azimuth = np.radians(1000 * out_km) * (east * cosine - north * sine)
            by_range = by_range + 1000 * places * (east * sine + north * cosine)
        rows = np.broadcast_arrays(by_azimuth, by_range, 1, places > 0, out_km, out_km * (1 - places), floor_m)[:-1]
        return Seabed(floor_m, np.stack(rows, axis=-2), shares)

    def floors_m(self, positions: np.ndarray) -> np.ndarray:
        """(position, sample), with no unknowns."""
        return self.seabed(positions[:, None], (), np.zeros((len(positions), 0))).floor_m[:, 0]

    def effective_depths_m(self, floors_m: np.ndarray) -> np.ndarray:
        """Of flat seas in which the modes interfere as on these paths. That goes by the mean of depth ** -2."""
        return (floors_m.clip(1) ** -2 @ self._samples[1]) ** -0.5

    def like_range_km(self, azimuth_deg: float, range_km: np.ndarray, other_deg: np.ndarray) -> np.ndarray:
        """The ranges at other bearings at which the modes interfere alike."""
        if not self.site.ocean.bathymetry:
            return range_km
        here, there = (
            self.floors_m(np.stack(np.broadcast_arrays(each, range_km), axis=1)) for each in (azimuth_deg, other_deg)
        )
        gap = self.effective_depths_m(here) ** -2 - self.effective_depths_m(there) ** -2
        return range_km * (1 + (gap * there[:, -1] ** 2).clip(-0.2, 0.2))

    def uncharted(self, positions: np.ndarray) -> np.ndarray:
        """Whether the path to each position leaves the chart."""
        if not (chart := self.site.ocean.bathymetry):
            return np.zeros(len(positions), bool)
        angle, out_m = np.radians(positions[:, :1]), 1000 * positions[:, 1:2] * self._samples[0]
        return chart.surface.charted(out_m * np.sin(angle), out_m * np.cos(angle)).min(axis=1) == 0

    def over_land(self, positions: np.ndarray) -> np.ndarray:
        """Whether the path to each position crosses land. An unknown position's does not."""
        if not self.site.ocean.bathymetry:
            return np.zeros(len(positions), bool)
        return self.floors_m(np.nan_to_num(positions)).min(axis=1) <= 0

    def reachable(self, positions: np.ndarray) -> np.ndarray:
        """Whether each position is in the water, at the end of a charted path that the tables reach."""
        floors_m = self.floors_m(positions)
        afloat = floors_m.min(axis=1) > self.site.ocean.water_depth_m / DEPTH_FACTOR
        return afloat & (positions[:, 2] <= floors_m[:, -1]) & ~self.uncharted(positions)

    def depth_span_m(self, uncertain: bool) -> tuple[float, float]:
        """The least and the greatest water depth on any path, over the spreads if those are `uncertain`."""
        far_km = _BEYOND * self.site.source.range_km[1]
        floors_m = self.floors_m(np.column_stack([np.arange(0.0, 360, 2), np.full(180, far_km)]))
        spread_m = uncertain * np.dot([self.widths.get(name, 0) for name in DEEPENING], [1, 1, far_km, 0])
        return float(floors_m.min() - spread_m), float(floors_m.max() + spread_m)

    @cached_property
    def bends(self) -> np.ndarray:
        """(2, sensor): the metres that a degree of tilt and a metre of bow move each sensor, about the centre."""
        depths_m = self.site.array.depths_m(self.site.ocean.water_depth_m)
        height_m = depths_m.mean() - depths_m
        bow = -4 * ((depths_m - (depths_m.min() + depths_m.max()) / 2) / (np.ptp(depths_m) or 1)) ** 2
        return np.array([np.radians(height_m), bow - bow.mean()])

    def nearer_m(self, names: tuple[str, ...], oceans: np.ndarray) -> np.ndarray:
        """(path, sensor or 1): how far a tilt and a bow toward the source move each sensor."""
        return self._values(LEANING, names, oceans) @ self.bends
