"""Starts for the fit, from coarse searches of the ambiguity surface."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import CHART
from hcaloc_py.frontend.bearing import Bearings
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import frames_held, line_rates
from hcaloc_py.inference.cover import Cover
from hcaloc_py.inference.parameters import BEYOND_RANGE, VELOCITY, Parameters
from hcaloc_py.inference.search import Grid, Search
from hcaloc_py.propagation.field import DOPPLER, POSITION, Propagator
from hcaloc_py.propagation.geometry import TIDE

_LOWEST_SHARE = 0.6  # of the highest peak. One that fits still worse could not be `ok`
_MOST_PEAKS = 64  # of a window, from one proposal
_OCEANS_ELSEWHERE = 3  # searched at each other bearing, of which there may be dozens
_OFF_AXIS_DEG = 2
_RADIAL_DEG = 2  # over a chart, bearings within this share a search
_MOST_LINES = 24
_EVERY_BEARING_VALUES = 1e8  # of surfaces, for one frame: a few tenths of a second
_BLOCK_CELLS, _KEPT_VALUES = 2**21, 2**24
_WIDE_CELLS = 2**17  # enough for the whole water column of a shelf sea, at a few hundred hertz
_STEP_RADIANS = 0.8  # at the array's edge, as between two cells of the bearing scan


@dataclass(frozen=True)
class Starts:
    window: np.ndarray
    height: np.ndarray  # on the surface that they came from, above its noise
    values: dict[str, np.ndarray]  # of the unknowns that they have a guess for

    @classmethod
    def none(cls) -> Starts:
        return cls(np.zeros(0, int), np.zeros(0), {})

    @classmethod
    def joined(cls, parts: list[Starts]) -> Starts:
        names = {name for part in parts for name in part.values}
        values = {n: np.concatenate([part.values.get(n, 0.0 * part.window) for part in parts]) for n in names}
        return cls(np.concatenate([part.window for part in parts]), np.concatenate([p.height for p in parts]), values)

    @classmethod
    def at(cls, window: np.ndarray, height: np.ndarray, parameters: Parameters, states: np.ndarray) -> Starts:
        return cls(window, height, dict(zip((name for block in parameters for name in block.names), states.T)))

    def stacked(self, names: Sequence[str]) -> np.ndarray:
        return np.column_stack([self.values.get(name, np.zeros(len(self.window))) for name in names])

    def select(self, rows: np.ndarray) -> Starts:
        return Starts(self.window[rows], self.height[rows], {name: each[rows] for name, each in self.values.items()})

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts by window and falling height, and where in that order each one's window begins."""
        order = np.lexsort((-self.height, self.window))
        return order, np.searchsorted(self.window[order], self.window)

    @property
    def rank(self) -> np.ndarray:
        """Within its window, from 0."""
        order, first = self._order
        return order.argsort() - first

    @property
    def share(self) -> np.ndarray:
        """Of its window's highest."""
        order, first = self._order
        top = self.height[order[first]]
        return 1 - (top - self.height) / np.maximum(top, 1e-9)


class Layout(NamedTuple):
    """What a grid depends on."""

    length: int = 1  # of a window, in frames
    step_s: float = 0.0
    wide: bool = False


class Searcher:
    """Searches in any oceans of the propagator's family."""

    def __init__(self, site: Site, propagator: Propagator, steering: Steering, cover: Cover) -> None:
        self.site, self.propagator, self.steering, self.cover = site, propagator, steering, cover
        self.nominal = np.zeros((1, len(propagator.ocean_names)))
        self._grid = cache(self._covering)
        kept = _KEPT_VALUES // (self._grid(*Layout()).cells * len(propagator.frequencies_hz))
        self._search = lru_cache(int(np.clip(kept, 2, cover.most + 8)))(self._new_search)

    def _covering(self, length: int, step_s: float, wide: bool) -> Grid:
        source = self.site.source
        # The oceans that are searched leave out the water's depth, since a change of range stands in for that.
        mirage = 2 * sum(self.site.half_widths().get(name, 0) for name in (TIDE, CHART)) / self.site.ocean.water_depth_m
        inner = np.array([np.exp([-mirage, mirage]) * source.range_km, source.depth_m])
        outer = np.array([inner[0] * BEYOND_RANGE, (source.depth_m[0] / 4, self.propagator.waveguide.max_depth_m)])

        def grid(reach: float) -> Grid:
            range_km, depth_m = inner + reach * (outer - inner)
            return Grid.covering(self.steering, range_km, depth_m, self.site.top_speed_m_s * step_s, (length - 1) / 2)

        chosen = grid(0)
        if wide:
            most = max(_WIDE_CELLS, 2 * chosen.cells)
            chosen = next((each for each in map(grid, 0.5 ** np.arange(12)) if each.cells <= most), chosen)
        return chosen

    def _new_search(self, layout: Layout, ocean: tuple[float, ...], azimuth_deg: float) -> Search:
        return Search(self.steering, self.propagator, np.array(ocean), self._grid(*layout), azimuth_deg)

    def search(self, layout: Layout, ocean: np.ndarray, azimuth_deg: float) -> Search:
        radial_deg = round(azimuth_deg / _RADIAL_DEG) * _RADIAL_DEG % 360 if self.site.ocean.bathymetry else 0
        return self._search(layout, tuple(ocean), radial_deg)

    def ambiguity(self, scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ranges in km, depths in m and the first frame's (depth, range) surface, in the nominal ocean."""
        azimuth_deg, _, zone_km = (part[:1] for part in scene.bearings)
        search = self.search(Layout(), self.nominal[0], azimuth_deg[0])
        modal = self.steering.mode_beams(azimuth_deg, zone_km) @ scene.columns[:1]
        surface = search.surfaces(modal, azimuth_deg, scene.observation.live, scene.whitener.noise, scene.sharp)[0]
        return search.grid.ranges_km, search.grid.depths_m, surface

    def at_best_bearing(self, scene: Scene, rows: np.ndarray, oceans: np.ndarray, wide: bool = False) -> Starts:
        """A `wide` search looks beyond the source's limits."""
        layout = Layout(scene.windows.length, scene.observation.step_s, wide)
        blocks = _consecutive(rows, max(scene.windows.length, min(64, _BLOCK_CELLS // self._grid(*layout).cells)))
        return Starts.joined([self._along(scene, block, scene.bearings, layout, oceans) for block in blocks])

    def at_other_bearings(self, scene: Scene, rows: np.ndarray) -> Starts:
        """Those of the scan's other high cells."""
        return self._at_bearings(scene, rows, scene.other_bearings)

    def at_any_bearing(self, scene: Scene, rows: np.ndarray) -> Starts:
        """On few sensors the scan tells little, and every bearing can be searched in its place."""
        steering = self.steering
        count = int(2 * np.pi * steering.top_wavenumber * steering.radius_m / _STEP_RADIANS)
        azimuths, zones = (part.ravel() for part in np.meshgrid(np.linspace(0, 360, count, False), steering.zones_km))
        search = self.search(Layout(), self.nominal[0], scene.bearings.azimuth_deg[rows[0]])
        if (
            steering.ring_like
            or not 0 < len(azimuths) * search.grid.cells * scene.columns[0, :, 0].size <= _EVERY_BEARING_VALUES
        ):
            return Starts.none()
        top_deg = np.degrees(self.site.top_speed_m_s * scene.observation.step_s / 1000 / self.site.source.range_km[0])
        rates_deg = line_rates(top_deg * count / 360 / 2, scene.windows) * 2 * 360 / count

        def highest_lines(frame: int) -> np.ndarray:
            heights = np.empty(len(azimuths))
            for part in np.array_split(np.arange(len(azimuths)), len(azimuths) * search.grid.cells // _BLOCK_CELLS + 1):
                modal = steering.mode_beams(azimuths[part], zones[part]) @ scene.columns[frame]
                heights[part] = search.surfaces(
                    modal, azimuths[part], scene.observation.live, scene.whitener.noise, scene.sharp
                ).max(axis=(1, 2))
            heights *= (heights >= np.roll(heights, 1)) & (heights >= np.roll(heights, -1))
            best = np.argsort(-heights)[: max(3, _MOST_LINES // len(rates_deg))]
            return np.array([(azimuths[cell], rate_deg, zones[cell]) for cell in best for rate_deg in rates_deg])

        return self._at_bearings(scene, rows, highest_lines)

    def _at_bearings(self, scene: Scene, rows: np.ndarray, lines: Callable[[int], np.ndarray]) -> Starts:
        """Neighbouring windows share the `lines` through their middle frame: each a bearing, its rate and a zone."""
        layout = Layout(scene.windows.length, scene.observation.step_s)
        parts, frames = [Starts.none()], np.arange(len(scene.columns))
        for block in _consecutive(rows, scene.windows.length):
            middle = block[len(block) // 2] + scene.observation.span // 2
            for azimuth_deg, rate_deg, zone_km in lines(middle):
                line = Bearings(*np.broadcast_arrays(azimuth_deg + rate_deg * (frames - middle), rate_deg, zone_km))
                parts.append(self._along(scene, block, line, layout, self.cover.oceans(0)[:_OCEANS_ELSEWHERE]))
        return _highest(Starts.joined(parts))

    def _dopplers(self, scene: Scene, frames: slice) -> np.ndarray:
        """From the tones' own shift down to none, since the shift may be the clock's."""
        shifts = scene.observation.shifts
        shift = 0.0 if shifts is None else float(np.median(shifts[frames]))
        steps = int(abs(shift) * self.steering.top_wavenumber * self.steering.radius_m / _STEP_RADIANS + 0.5)
        return np.linspace(shift, 0, steps + 1)

    def _along(self, scene: Scene, rows: np.ndarray, bearings: Bearings, layout: Layout, oceans: np.ndarray) -> Starts:
        windows, observation = scene.windows.select(rows), scene.observation
        frames = frames_held(windows)
        detunings = 0.0 if observation.detunings is None else observation.detunings[frames]
        azimuth_deg, rate_deg = bearings.of_windows(rows, observation.span)
        if self.site.ocean.bathymetry and np.ptp(wrapped(azimuth_deg - azimuth_deg[0])) > 2 * _RADIAL_DEG:
            return Starts.joined(
                [self._along(scene, half, bearings, layout, oceans) for half in np.array_split(rows, 2)]
            )
        if (axis_deg := self.steering.shape.axis_deg) is not None:
            # End-fire is a stationary point of a line's likelihood, which a fit could not leave.
            azimuth_deg = azimuth_deg + _OFF_AXIS_DEG * (
                abs(np.sin(np.radians(azimuth_deg - axis_deg))) < np.radians(_OFF_AXIS_DEG / 2)
            )
        noise = windows.present.sum(axis=1) * scene.columns.shape[1] / observation.live.sum()
        parts = []
        for doppler in self._dopplers(scene, frames):
            modal = None
            for search in (self.search(layout, ocean, azimuth_deg[len(rows) // 2]) for ocean in oceans):
                if modal is None or search.nearer_m.any():
                    where = bearings.azimuth_deg[frames], bearings.range_km[frames]
                    modal = (
                        self.steering.mode_beams(*where, doppler + detunings, search.nearer_m) @ scene.columns[frames]
                    )
                surfaces = search.surfaces(
                    modal, bearings.azimuth_deg[frames], scene.observation.live, scene.whitener.noise, scene.sharp
                )
                window, height, range_km, depth_m, step_m = search.maxima(surfaces, windows, noise, _LOWEST_SHARE)
                range_km = self.propagator.geometry.like_range_km(search.azimuth_deg, range_km, azimuth_deg[window])
                across_m = np.radians(rate_deg[window]) * 1000 * range_km
                values = dict(zip(POSITION, (azimuth_deg[window], range_km, depth_m)))
                values |= dict(zip(VELOCITY, np.array([across_m, step_m]) / observation.step_s))
                same = {DOPPLER: doppler} | dict(zip(self.propagator.ocean_names, search.ocean))
                values |= {name: np.full(len(window), value) for name, value in same.items()}
                parts.append(Starts(rows[window], height, values))
        return _highest(Starts.joined(parts))


def _highest(starts: Starts) -> Starts:
    return starts.select((starts.rank < _MOST_PEAKS) & (starts.share >= _LOWEST_SHARE))


def _consecutive(rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        yield from np.array_split(run, -(-len(run) // most))
