"""What an array could do at many places: the bound, the highest sidelobe, and whether a source is heard."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Site, World
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.scene import bearing_scan
from hcaloc_py.frontend.taper import TAPERED, tukey
from hcaloc_py.inference import chances
from hcaloc_py.inference.bound import frame_information, least_errors
from hcaloc_py.inference.search import Grid, Search
from hcaloc_py.numerics import power, vertex
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.noise import ambient_levels

_FRAMES = 2 * CONTEXT + 1  # of an estimate
_VALUES_AT_ONCE = 2**21
_SEABED_VALUES = 600  # on a path over a chart: its samples, and their gradients
_MAIN_LOBE_CELLS = 2  # a radian of the modes' relative phases. A local maximum so near is the grid's doing
_OTHER_BEARINGS = 3
_STEP_RADIANS = 1.5  # at the array's edge: a peak between two such bearings loses under a fifth
_MOST_TERMS = 3e5  # of the mode sums round one place: a few milliseconds
_SCAN_ERROR_CELLS = 2  # but for a ring, the scan's peaks lie about this far from the field's own


def _in_parts(rows: np.ndarray, values_each: int) -> list[np.ndarray]:
    most = max(1, _VALUES_AT_ONCE // values_each)
    return [rows[first : first + most] for first in range(0, len(rows), most)]


def _possible(propagator: Propagator, positions: np.ndarray) -> np.ndarray:
    """The rows of the positions at which a source can be."""
    parts = _in_parts(np.arange(len(positions)), _SEABED_VALUES)
    reachable = np.concatenate([propagator.geometry.reachable(positions[part]) for part in parts])
    return np.flatnonzero(reachable & (positions[:, 2] > 0))


def bounds(site: World, propagator: Propagator, positions: np.ndarray, bin_snr: np.ndarray) -> np.ndarray:
    """(position, 3): the bound for a source that stays at each, with its own SNR. NaN where none can be."""
    sigmas, ocean = np.full(positions.shape, np.nan), np.zeros(len(propagator.ocean_names))
    values = len(propagator.names) * len(site.signal.tones_hz) * site.array.count
    for part in _in_parts(_possible(propagator, positions), values):
        each = frame_information(site, propagator, positions[part], ocean, bin_snr[part] / site.signal.bin_snr)
        sigmas[part] = least_errors(site, propagator, _FRAMES * each)
    return sigmas


def audible(site: Site, tone_snr: np.ndarray, cells: float) -> np.ndarray:
    """Whether the mean beam powers at these (position, tone) SNRs pass the test for a source, among so many cells."""
    signal, sensors = site.signal, site.array.count
    snapshots = signal.snapshots + 2 * CONTEXT if signal.sliding else signal.snapshots * _FRAMES
    explained, each = (1 + sensors * tone_snr) / (sensors * (1 + tone_snr)), np.ones(len(tone_snr))
    return (
        chances.of_noise(explained, snapshots * each, np.full(tone_snr.shape, sensors), np.log(cells) * each)
        < chances.FALSE_ALARM
    )


class Sidelobes:
    """Of the noise-free Bartlett processor, as a mean over the tones, in the nominal ocean."""

    def __init__(self, site: Site, propagator: Propagator, scan: BearingScan) -> None:
        """`propagator` has one ocean."""
        self.site, self.propagator, self.scan = site, propagator, scan
        self.grid = Grid.covering(scan.steering, site.source.range_km, site.source.depth_m, 0, 0)

    def _unit_replicas(self, positions: np.ndarray) -> np.ndarray:
        field = self.propagator.replicas(Sources.at(positions), self.site.signal.tones_hz).astype(complex)
        return (field / np.sqrt(power(field) + 1e-300)[..., None]).astype(np.complex64)

    def highest(self, positions: np.ndarray) -> np.ndarray:
        """(position,): as a share of the main peak, at other ranges and depths or at other bearings."""
        replicas, heights = self._unit_replicas(positions), np.zeros(len(positions))
        steering, search = self.scan.steering, None
        for azimuth_deg in np.unique(positions[:, 0]):
            if search is None or self.site.ocean.bathymetry:
                search = Search(steering, self.propagator, np.zeros(0), self.grid, azimuth_deg)
            rows = np.flatnonzero(positions[:, 0] == azimuth_deg)
            for part in _in_parts(rows, self.grid.cells):
                heights[part] = self._on_bearing(search, positions[part], replicas[part])
        if steering.radius_m:
            for part in _in_parts(np.arange(len(positions)), 8 * self.scan.cells * len(steering.zones_km)):
                heights[part] = self._off_bearing(positions[part], replicas[part], heights[part])
        return heights.clip(0, 1)

    def _on_bearing(self, search: Search, positions: np.ndarray, replicas: np.ndarray) -> np.ndarray:
        grid, (azimuth_deg, range_km, depth_m) = self.grid, positions.T
        modal = self.scan.steering.mode_beams(azimuth_deg, range_km) @ replicas[..., None]
        surfaces = search.surfaces(modal, azimuth_deg, np.ones(replicas.shape[2], bool)) / replicas.shape[1]
        near_depth, near_range = (
            abs(axis - true[:, None]) <= _MAIN_LOBE_CELLS * (axis[1] - axis[0])
            for axis, true in ((grid.depths_m, depth_m), (grid.ranges_km, range_km))
        )
        peaks = (surfaces == maximum_filter(surfaces, (1, 3, 3))) & ~(near_depth[:, :, None] & near_range[:, None])
        return np.max(surfaces * peaks, axis=(1, 2))

    def _off_bearing(self, positions: np.ndarray, replicas: np.ndarray, so_far: np.ndarray) -> np.ndarray:
        """At the source's range and depth, on other bearings. A line's mirror is not one."""
        steering, shape = self.scan.steering, self.site.array_shape
        count = int(2 * np.pi * (steering.top_wavenumber * steering.radius_m + 1) / _STEP_RADIANS)
        # Few sensors and tones make a poor scan, but then the field itself is cheap enough to try on every bearing.
        every = not steering.ring_like and count * steering.waveguide.mode_counts.sum() * len(replicas.T) <= _MOST_TERMS
        heights = np.ones((len(positions), count)) if every else self.scan.surfaces(replicas[..., None]).max(axis=1)
        bearings_deg = np.arange(heights.shape[1]) * 360 / heights.shape[1]
        # A wavefront within a radian RMS of the true one is in the main lobe.
        ways, own = (np.exp(1j * np.radians(each)) for each in (bearings_deg, positions[:, :1]))
        change = np.stack([(ways - own).imag, (ways - own).real], axis=-1)
        moments = np.cov(self.site.array.offsets_m.T, bias=True) * steering.top_wavenumber**2
        allowed = np.vecdot(change @ moments, change) > 1
        allowed &= abs(wrapped(shape.reported_deg(bearings_deg) - bearings_deg)) < 1e-6

        def match(rows: np.ndarray, azimuth_deg: np.ndarray) -> np.ndarray:
            others = self._unit_replicas(np.column_stack([azimuth_deg, positions[rows, 1:]]))
            return np.mean(abs(np.vecdot(replicas[rows], others)) ** 2, axis=1)

        if every:
            heights = np.array([match(np.full(count, row), bearings_deg) for row in range(len(positions))])
        peaks = allowed & (heights == maximum_filter(heights, (1, 3), mode="wrap"))
        # The scan is free to choose the modes' amplitudes, so it flatters a bearing. Half allows for its few beams.
        peaks &= heights > heights.max(axis=1, keepdims=True) * so_far[:, None] / 2
        cells = np.argsort(np.where(peaks, -heights, np.inf), axis=1)[:, :_OTHER_BEARINGS]
        rows, ranks = np.nonzero(np.take_along_axis(peaks, cells, 1))
        if not len(rows):
            return so_far
        found_deg, step_deg = bearings_deg[cells[rows, ranks]], bearings_deg[1] * (1 if every else _SCAN_ERROR_CELLS)
        matches = [match(rows, found_deg)]
        if not steering.ring_like:
            matches += [match(rows, found_deg - step_deg), match(rows, found_deg + step_deg)]
            matches.append(match(rows, found_deg + step_deg * vertex(matches[1], matches[0], matches[2])[0]))
        np.maximum.at(highest := so_far.copy(), rows, np.max(matches, axis=0))
        return highest


class Levels(NamedTuple):
    source_db: float  # of each tone, re 1 uPa at 1 m
    noise_db: float  # re 1 uPa^2/Hz, at a sensor

    def bin_snr_at_1_m(self, frame_s: float) -> float:
        """A tapered frame's bin takes in a little more noise than 1 / frame_s hertz hold."""
        taper = tukey(1024, TAPERED).astype(float)
        return float(10 ** ((self.source_db - self.noise_db) / 10) * frame_s * taper.mean() ** 2 / np.mean(taper**2))


class Forecast(NamedTuple):
    """Of a source at each of some places. Where none can be, it is not heard, and the rest is NaN."""

    positions: np.ndarray  # (..., 3)
    snr_db: np.ndarray  # in a bin and over all noise, as a mean over tones and sensors
    heard: np.ndarray
    bound: np.ndarray  # (..., 3)
    sidelobe: np.ndarray


class Forecaster:
    def __init__(self, site: World, waveguide: Waveguide, levels: Levels | None) -> None:
        """With no `levels`, every place has the config's SNR."""
        self.site, self.levels, self.family = site, levels, Propagator.of(site, waveguide.audible(site.source, 1e-6))
        self.nominal = replace(self.family, waveguide=self.family.waveguide.nominal(), ocean_names=())
        self.sidelobes = Sidelobes(site, self.nominal, bearing_scan(site, waveguide))
        self.noise = 1 + ambient_levels(site, site.signal.tones_hz).sum(axis=0)  # over the white noise, at each tone

    def at(self, places: np.ndarray) -> Forecast:
        site, signal, positions = self.site, self.site.signal, places.reshape(-1, 3)
        (snr, sidelobe), heard = np.full((2, len(positions)), np.nan), np.zeros(len(positions), bool)
        if len(rows := _possible(self.family, positions)):
            field = self.nominal.replicas(Sources.at(positions[rows]), signal.tones_hz).astype(complex)
            tones = power(field) / site.array.count + 1e-300
            if self.levels:
                tones *= self.levels.bin_snr_at_1_m(signal.frame_s) * self.noise.mean()
            else:
                tones *= signal.bin_snr / tones.mean(axis=1, keepdims=True)
            cells = self.sidelobes.grid.cells * self.sidelobes.scan.cells
            snr[rows], heard[rows] = tones.mean(axis=1), audible(site, tones / self.noise, cells)
            sidelobe[rows] = self.sidelobes.highest(positions[rows])
        parts = positions, 10 * np.log10(snr / self.noise.mean()), heard, bounds(site, self.family, positions, snr)
        return Forecast(*(part.reshape(*places.shape[:-1], *part.shape[1:]) for part in (*parts, sidelobe)))
