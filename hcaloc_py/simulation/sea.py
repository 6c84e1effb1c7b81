"""One track's ocean as it changes from place to place, and the field that a parabolic equation gives in it."""

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import World
from hcaloc_py.config.uncertainty import SLOPE
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation.depth_operator import DepthOperator
from hcaloc_py.propagation.family import perturbed, sensor_depths_m
from hcaloc_py.propagation.parabolic import Marcher, Radials, Receivers, Section, range_step_m, screen_shares
from hcaloc_py.simulation.random_fields import InternalWaves, chart_error

MAX_WAVELENGTHS_DEEP = 100  # time grows as its square
_SHALLOWEST_SHARE = 0.1  # of the depth at the array; land is a shoal of this depth
_SCREEN_POINTS_PER_WAVELENGTH = 4
_VALUES_AT_ONCE = 8e6


class Sea:
    def __init__(self, world: World, offsets: dict[str, float], rng: np.random.Generator) -> None:
        self.world, self.offsets = world, offsets
        self.ocean = perturbed(world.ocean, offsets)
        for_chart, for_waves = rng.spawn(2)  # which share no draw with the offsets
        self.chart_error = chart_error(for_chart, world.uncertainty.chart_m)
        self.waves = InternalWaves(for_waves, world.tracks.internal_waves_m)

    def water_m(self, east_m: np.ndarray, north_m: np.ndarray) -> np.ndarray:
        """The seabed's true depth."""
        depth_m = self.ocean.water_depth_m + self.offsets.get(SLOPE, 0) * np.hypot(east_m, north_m) / 1000
        if chart := self.world.ocean.bathymetry:
            depth_m += chart.surface.at(east_m, north_m)[0] - chart.surface.at(np.zeros(1), np.zeros(1))[0]
        return np.maximum(depth_m + self.chart_error.at(east_m, north_m), _SHALLOWEST_SHARE * self.ocean.water_depth_m)

    def section(self, radials: Radials, toward: np.ndarray, times_s: np.ndarray, points: int) -> Section:
        """Along each path's direction (east and north, path) and at its time, with so many points in depth."""
        water_m = self.water_m(*(toward[:, None] * radials.treads_m))
        if not points:
            return Section(radials, water_m, np.zeros((0, 0, 0)))
        shares, (depths_m, speeds) = screen_shares(points), np.transpose(self.ocean.sound_speed)
        east_m, north_m = toward[:, None] * radials.screens_m
        still_m = shares[:, None] * (water_m[1:, None] + water_m[:-1, None]) / 2
        slowness = np.interp(still_m - self.waves.sinking_m(east_m, north_m, times_s, shares), depths_m, speeds**-2)
        slowness -= np.interp(still_m, depths_m, speeds**-2)
        return Section(radials, water_m, slowness.astype(np.float32))

    def _receivers(self, range_m: np.ndarray, toward: np.ndarray, sensors_m: np.ndarray) -> Receivers:
        distance_m = np.linalg.norm((toward * range_m).T[:, None] - sensors_m, axis=2)
        # The seabed has no slope across a path, so each sensor stands where its distance puts it on that path.
        water_m = self.water_m(*(toward[..., None] * (range_m[:, None] - distance_m)))
        depth_m, floor_m = sensor_depths_m(self.world, self.offsets)
        on_seabed = floor_m - depth_m <= 1
        return Receivers(distance_m, depth_m + on_seabed * (water_m - floor_m), water_m)

    def field(self, positions: np.ndarray, times_s: np.ndarray, sensors_m: np.ndarray) -> np.ndarray:
        """(frame, frequency, sensor), from a source at each (frame, 3) position to sensors at (sensor, 2)."""
        ocean, tones_hz = self.ocean, self.world.signal.tones_hz
        angle, range_m, depth_m = np.radians(positions[:, 0]), 1000 * positions[:, 1], positions[:, 2]
        toward, radius_m = np.array([np.sin(angle), np.cos(angle)]), np.hypot(*sensors_m.T).max()
        step_m, wavelength_m = range_step_m(ocean, tones_hz[-1]), SOUND_M_S / tones_hz[-1]
        points = _SCREEN_POINTS_PER_WAVELENGTH * ocean.water_depth_m / wavelength_m
        count = max(1, int(_VALUES_AT_ONCE / (points + 16) / max(range_m.max() / step_m, len(sensors_m))))
        blocks = np.array_split(np.arange(len(positions)), -(-len(positions) // count))
        radials = [Radials.spanning(range_m[block], radius_m, step_m) for block in blocks]
        # One set of matrices serves the whole pass, so that nothing jumps from block to block.
        waters_m = (self.water_m(*(toward[:, None, block] * each.treads_m)) for block, each in zip(blocks, radials))
        extremes_m = [ocean.water_depth_m, *(end(water_m) for water_m in waters_m for end in (np.min, np.max))]
        span_m = min(extremes_m) - wavelength_m / 50, max(extremes_m) + wavelength_m / 50
        deepest_m = span_m[1] + sum(layer.thickness_m for layer in ocean.sediment)
        if deepest_m > MAX_WAVELENGTHS_DEEP * wavelength_m:
            raise HcalocError(
                f'tracks.solver: "parabolic" takes water and sediment up to {MAX_WAVELENGTHS_DEEP} wavelengths deep, '
                f'and a path reaches {deepest_m / wavelength_m:.0f}. Use lower frequencies, or solver = "modes".'
            )
        operators = [DepthOperator(ocean, tone_hz, span_m, step_m) for tone_hz in tones_hz]
        points = max(16, int(points * span_m[1] / ocean.water_depth_m)) if self.world.tracks.internal_waves_m else 0
        field = np.empty((len(positions), len(tones_hz), len(sensors_m)), np.complex64)
        for block, each in zip(blocks, radials):
            section = self.section(each, toward[:, block], times_s[block], points)
            receivers = self._receivers(range_m[block], toward[:, block], sensors_m)
            for tone, operator in enumerate(operators):
                field[block, tone] = Marcher(operator, section).pressure(depth_m[block], receivers)
        return field
