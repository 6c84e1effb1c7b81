"""What an array could do at many places: the bound, the highest sidelobe, and whether a source is heard."""

import numpy as np
from scipy.ndimage import maximum_filter

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Site, World
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.inference import chances
from hcaloc_py.inference.bound import bound
from hcaloc_py.inference.search import Grid, Search
from hcaloc_py.numerics import power
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.field import Propagator, Sources

_FRAMES = 2 * CONTEXT + 1  # of an estimate
_SNR_STEP_DB = 0.1  # places share a call if their SNRs round alike. That moves a bound by about 1% at most
_VALUES_AT_ONCE = 2**21
_MAIN_LOBE_CELLS = 2  # a radian of the modes' relative phases. A local maximum so near is the grid's doing
_OTHER_BEARINGS = 3


def bounds(site: World, propagator: Propagator, positions: np.ndarray, bin_snr: np.ndarray) -> np.ndarray:
    """(position, 3): the bound for a source that stays at each, with its own SNR. NaN where none can be."""
    sigmas, ocean = np.full(positions.shape, np.nan), np.zeros(len(propagator.ocean_names))
    most = max(1, _VALUES_AT_ONCE // (len(propagator.names) * len(site.signal.tones_hz) * site.array.count * _FRAMES))
    steps = np.rint(10 * np.log10(bin_snr / site.signal.bin_snr + 1e-12) / _SNR_STEP_DB)
    for step in np.unique(steps[np.isfinite(steps)]):
        signal = site.signal.model_copy(update={"snr_db": site.signal.snr_db + step * _SNR_STEP_DB})
        heard, rows = site.model_copy(update={"signal": signal}), np.flatnonzero(steps == step)
        for part in np.array_split(rows, -(-len(rows) // most)):
            if len(part := part[propagator.geometry.reachable(positions[part]) & (positions[part, 2] > 0)]):
                sigmas[part] = bound(heard, propagator, positions[part].repeat(_FRAMES, axis=0), ocean)[
                    CONTEXT::_FRAMES
                ]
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
            for part in np.array_split(rows, -(-len(rows) * self.grid.cells // _VALUES_AT_ONCE)):
                if len(part):
                    heights[part] = self._on_bearing(search, positions[part], replicas[part])
        if steering.radius_m:
            heights = np.maximum(heights, self._off_bearing(positions, replicas))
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

    def _off_bearing(self, positions: np.ndarray, replicas: np.ndarray) -> np.ndarray:
        """At the source's range and depth, on the bearings of the scan's other peaks. A line's mirror is not one."""
        heights, shape = self.scan.surfaces(replicas[..., None]).max(axis=1), self.site.array_shape
        bearings_deg = np.arange(heights.shape[1]) * 360 / heights.shape[1]
        peaks = heights == maximum_filter(heights, (1, 3), mode="wrap")
        peaks &= abs(wrapped(shape.reported_deg(bearings_deg) - bearings_deg)) < 1e-6
        # A wavefront within a radian RMS of the true one is in the main lobe.
        ways, own = (np.exp(1j * np.radians(each)) for each in (bearings_deg, positions[:, :1]))
        east, north = self.site.array.offsets_m.T
        change = np.stack([(ways - own).imag, (ways - own).real], axis=-1)
        moments = np.cov(east, north, bias=True) * self.scan.steering.top_wavenumber**2
        peaks &= np.vecdot(change @ moments, change) > 1
        cells = np.argsort(np.where(peaks, -heights, np.inf), axis=1)[:, :_OTHER_BEARINGS]
        matches = [
            np.mean(
                abs(np.vecdot(replicas, self._unit_replicas(np.column_stack([each, positions[:, 1:]])))) ** 2, axis=1
            )
            for each in bearings_deg[cells.T]
        ]
        return np.max(np.transpose(matches) * np.take_along_axis(peaks, cells, 1), axis=1)
