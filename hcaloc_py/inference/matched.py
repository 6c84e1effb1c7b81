"""Matched-field processing: coarse candidates, then a fit. `mfp`, `focalized` and `refined` all run on it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.frontend.snapshots import Snapshots
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.tones import CLOCK_ERROR
from hcaloc_py.frontend.windows import frames_held
from hcaloc_py.inference.adaptive import adaptive
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.fit import (
    OCEAN,
    POSITION,
    STRETCH,
    VELOCITY,
    Fit,
    Problem,
    approach_and_climb,
    best_of,
    climb,
)
from hcaloc_py.inference.misfit import Misfit, assess
from hcaloc_py.inference.search import Grid, Search, highest_peaks, modal_columns
from hcaloc_py.propagation.waveguide import Waveguide

_ITERATIONS = 14
_CANDIDATES = 3
_RIVAL_SHARE = 0.85  # a coarse peak this high, against the highest, may still turn out the best
_NETWORK_ERROR_SHARE = 0.5  # its validation errors include fainter sources than the usual one
_TONE_DELAY_SHARE, _BAND_DELAY_SHARE = 0.25, 0.7
_SPEED_MARGIN = 1.4  # beyond this, tones are no longer followed
_BLOCK_CELLS = 2**21
_OCEAN_LIMIT = 1.1  # the surrogate holds a little beyond the family
_BEYOND_RANGE = (0.3, 2.5)  # how far outside its limits a source is looked for, as factors on them


class Guess(NamedTuple):
    """What the network makes of each window."""

    positions: np.ndarray
    velocities: np.ndarray
    oceans: np.ndarray
    errors: np.ndarray  # (3,): the usual standard errors of a position


class MatchedField:
    """Fits whatever ocean parameters `waveguide` has."""

    def __init__(self, config: Config, waveguide: Waveguide, steering: Steering) -> None:
        self.config, self.family, self.steering = config, waveguide, steering
        self.waveguide = waveguide.audible(config.source, 1e-6)
        self._searches: dict[tuple[int, bool], list[tuple[np.ndarray, Search]]] = {}

    def search(self, scene: Scene, processor: str = "bartlett") -> Estimates:
        """With no network: the best of the coarse search's peaks."""
        problem = self._problem(scene)
        starts, usable = self._candidates(scene, np.arange(scene.snapshots.estimates))
        if processor == "bartlett":
            return self._conclude(scene, problem, *best_of(problem, starts, usable, _ITERATIONS))[0]
        fit, rivalry = best_of(adaptive(problem, processor, scene.snapshots.count), starts, usable, _ITERATIONS)
        return self._conclude(scene, problem, climb(problem, fit.states, 0), rivalry, iterations=0)[0]

    def refine(self, scene: Scene, guess: Guess) -> Estimates:
        """Start from the network. Search as well wherever the fit leaves doubt that this was the right peak."""
        problem = self._problem(scene)
        starts = np.column_stack([guess.positions, guess.velocities, np.zeros(len(guess.oceans)), guess.oceans])
        fit = approach_and_climb(problem, starts, _ITERATIONS)
        misfit = assess(problem, fit.states, scene.levels, scene.snapshots.count)
        rivalry = np.zeros(guess.positions.shape)
        if len(rows := np.flatnonzero(misfit.doubtful)):
            # Where the model itself is wrong, a higher peak elsewhere is weak evidence against the network.
            judge = misfit.tempered(problem).select(rows)
            judge.centre[:, POSITION], judge.spread[:, POSITION] = guess.positions[rows], guess.errors
            starts, usable = self._candidates(scene, rows)
            starts, usable = np.hstack([fit.states[rows, None], starts]), np.insert(usable, 0, True, axis=1)
            best, rivalry[rows] = best_of(judge, starts, usable, 0)
            fit.take(rows, climb(problem.select(rows), best.states, _ITERATIONS), slice(None))
        estimates, ocean_errors = self._conclude(scene, problem, fit, rivalry, None if len(rows) else misfit)

        # A wrong ocean biases the fit more than it does the network, so the two are weighted by their errors.
        # A network that is far off has missed the peak, and gets no weight.
        apart = (guess.positions - estimates.positions)[:, 1:]
        missed = np.max(abs(apart) / np.hypot(guess.errors, estimates.errors)[:, 1:], axis=1, keepdims=True) / 5
        weights = (ocean_errors / np.hypot(ocean_errors, _NETWORK_ERROR_SHARE * guess.errors))[:, 1:] ** 2 / (
            1 + missed**8
        )
        estimates.positions[:, 1:] += weights * apart
        return estimates

    def ambiguity(self, scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ranges in km, depths in m and the first frame's (depth, range) Bartlett power, in the nominal ocean."""
        _, search = self.searches(1)[0]
        modal = modal_columns(self.steering, scene.columns, scene.bearings, slice(0, 1), 0)
        surface = search.surfaces(modal, scene.bearings.azimuth_deg[:1], scene.snapshots.live)[0]
        return search.grid.ranges_km, search.grid.depths_m, surface

    def _problem(self, scene: Scene) -> Problem:
        snapshots, windows, levels, config = scene.snapshots, scene.windows, scene.levels, self.config
        noise = windows.mean(levels.noise)
        # A tone's estimated level is itself noisy, so it is never taken as less than that noise.
        floor = np.sqrt(levels.beam_counts / (snapshots.count * windows.length))
        snr = np.maximum(windows.mean(levels.in_beams) / noise - levels.beam_counts, floor)

        frame_s, parameters = config.signal.frame_s, self.waveguide.parameter_count
        step_m, sink_m = config.top_speed_m_s * frame_s, config.source.max_depth_rate_m_s * frame_s
        stretch = (config.top_speed_m_s / SOUND_M_S + CLOCK_ERROR) * snapshots.measured
        spread = np.array([1e3, 1e4, 1e5, step_m / 2, step_m / 2, sink_m / 4, stretch / 2, *[0.7] * parameters])
        near_km, far_km = self._wide_range_km
        high = np.array([np.inf, far_km, self.waveguide.max_depth_m, 2 * step_m, 2 * step_m, 2 * sink_m, 2 * stretch])
        high = np.concatenate([high, [_OCEAN_LIMIT] * parameters])
        low = np.concatenate([[-np.inf, near_km, self._shallowest_m], -high[3:]])
        return Problem(
            self.waveguide,
            config.array.offsets_m,
            snapshots.values,
            snapshots.live,
            windows,
            weights=snr / (1 + snr) / noise,
            signal=snapshots.count * snr * noise,
            centre=np.zeros((len(snr), len(spread))),
            spread=np.tile(np.maximum(spread, 1e-9), (len(snr), 1)),
            limits=np.array([low, high]),
        )

    @property
    def _wide_range_km(self) -> tuple[float, float]:
        near_km, far_km = self.config.source.range_km
        return _BEYOND_RANGE[0] * near_km, _BEYOND_RANGE[1] * far_km

    @property
    def _shallowest_m(self) -> float:
        return self.config.source.depth_m[0] / 4

    @cached_property
    def _oceans(self) -> np.ndarray:
        """The nominal ocean, then others spread evenly over the family (a Kronecker sequence)."""
        parameters = self.family.parameter_count
        steps = np.sqrt([2, 3, 5, 7, 11, 13, 17][:parameters])
        return 2 * ((0.5 + np.arange(self.config.mfp.oceans if parameters else 1)[:, None] * steps) % 1) - 1

    def searches(self, length: int, wide: bool = False) -> list[tuple[np.ndarray, Search]]:
        """A search for each ocean. A wide one looks beyond the source's limits, in the nominal ocean alone."""
        if (length, wide) not in self._searches:
            config = self.config
            limits = config.source.range_km, config.source.depth_m
            if wide:
                limits = self._wide_range_km, (self._shallowest_m, self.family.max_depth_m)
            step_m = config.top_speed_m_s * config.signal.frame_s
            grid = Grid.covering(self.steering, *limits, step_m, (length - 1) / 2)
            self._searches[length, wide] = [
                (ocean, Search(self.steering, self.family.in_ocean(ocean), grid))
                for ocean in self._oceans[: 1 if wide else None]
            ]
        return self._searches[length, wide]

    def _stretches(self, scene: Scene) -> np.ndarray:
        """Doppler stretches the wavenumbers along the array. On a line, so does the scan's error in bearing."""
        needed = scene.snapshots.measured or not self.steering.isotropic
        most = max(self.config.top_speed_m_s / SOUND_M_S, 0.003) * needed
        steps = int(np.rint(most * self.steering.top_wavenumber * self.steering.radius_m / 0.8))
        return np.arange(-steps, steps + 1) * most / (steps + 0.5)

    def _candidates(self, scene: Scene, rows: np.ndarray, wide: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Starting states (row, candidate, column), and which are high enough to be worth a fit."""
        searches = self.searches(scene.windows.length, wide)
        most = max(scene.windows.length, min(64, _BLOCK_CELLS // searches[0][1].grid.cells))
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        blocks = [block for run in runs for block in np.array_split(run, -(-len(run) // most))]
        heights, starts = map(np.concatenate, zip(*(self._peaks(scene, block, searches) for block in blocks)))
        azimuth_deg, rate_deg = (part[rows, None] for part in scene.window_bearings())
        starts[..., 0] = azimuth_deg
        starts[..., VELOCITY.start] = np.radians(rate_deg) * 1000 * starts[..., 1]
        return starts, heights >= _RIVAL_SHARE * heights[:, :1]

    def _peaks(
        self, scene: Scene, rows: np.ndarray, searches: list[tuple[np.ndarray, Search]]
    ) -> tuple[np.ndarray, np.ndarray]:
        windows, live = scene.windows.select(rows), scene.snapshots.live
        ranges_km = searches[0][1].grid.inner_km
        heights = np.full((len(rows), len(ranges_km)), -1.0)
        states = np.zeros((*heights.shape, OCEAN.start + self.family.parameter_count))
        states[..., 1] = ranges_km
        for stretch in self._stretches(scene):
            modal = modal_columns(self.steering, scene.columns, scene.bearings, frames_held(windows), stretch)
            for ocean, search in searches:
                height, depth_m, outward_m = search.profiles(modal, scene.bearings, live, windows)
                better = height > heights
                heights[better], states[better, 2] = height[better], depth_m[better]
                states[better, VELOCITY.start + 1] = outward_m[better]
                states[better, STRETCH], states[better, OCEAN] = stretch, ocean
        peaks = np.arange(len(rows))[:, None], highest_peaks(heights, _CANDIDATES)
        noise = windows.present.sum(axis=1, keepdims=True) * scene.columns.shape[1] / live.sum()
        return np.maximum(heights[peaks] - noise, 0), states[peaks]

    def _conclude(
        self,
        scene: Scene,
        problem: Problem,
        fit: Fit,
        rivalry: np.ndarray,
        misfit: Misfit | None = None,
        iterations: int = _ITERATIONS,
    ) -> tuple[Estimates, np.ndarray]:
        """The estimates, and the part of their errors that is due to a wrong ocean."""
        misfit = misfit or assess(problem, fit.states, scene.levels, scene.snapshots.count)
        outside = np.zeros(len(fit.states), bool)
        if scene.snapshots.measured and len(rows := np.flatnonzero(misfit.detected & misfit.doubtful)):
            rival, _ = best_of(problem.select(rows), *self._candidates(scene, rows, wide=True), _ITERATIONS)
            outside[rows] = (rival.value > fit.value[rows]) & self._beyond_limits(rival)
        if len(rows := np.flatnonzero(misfit.per_dimension > 0)):
            problem = misfit.tempered(problem)
            fit.take(rows, climb(problem.select(rows), fit.states[rows], iterations), slice(None))

        status = np.select(
            [~misfit.detected, misfit.poor, outside | self._beyond_limits(fit) | self._too_fast(fit)],
            [Status.NO_SOURCE, Status.POOR_FIT, Status.OUTSIDE_MODEL],
            Status.OK,
        )
        source = self.config.source
        positions = fit.states[:, POSITION].clip(*np.transpose([(-np.inf, np.inf), source.range_km, source.depth_m]))
        positions[:, 0] %= 360
        crossing_m_s = fit.states[:, VELOCITY.start] / self.config.signal.frame_s
        ocean_errors = misfit.ocean_errors(problem, fit)
        lasting = np.hypot(ocean_errors, self._delay_errors(scene.snapshots, fit))
        if not self.family.parameter_count:
            # Range goes as the square of a water depth that is not fitted, and depth as the water depth.
            spread = self.config.uncertainty.water_depth_m / np.sqrt(3) / self.config.ocean.water_depth_m
            lasting = np.hypot(lasting, positions * [0, 2 * spread, spread])
        errors = np.sqrt((misfit.widening[:, None] * fit.standard_errors()) ** 2 + lasting**2 + rivalry**2)
        return Estimates(positions, errors, lasting, 1 - misfit.share, crossing_m_s, status), ocean_errors

    def _delay_errors(self, snapshots: Snapshots, fit: Fit) -> np.ndarray:
        """A source moves while its sound travels. Tones give nearly its present range, and a band an older one."""
        moved = _TONE_DELAY_SHARE * abs(fit.states[:, STRETCH])
        if snapshots.measured and snapshots.span > 1 and snapshots.count > 1:
            moved = (
                _BAND_DELAY_SHARE * abs(fit.states[:, VELOCITY.start + 1]) / (SOUND_M_S * self.config.signal.frame_s)
            )
        return (moved * fit.states[:, 1])[:, None] * [0, 1, 0]

    def _too_fast(self, fit: Fit) -> np.ndarray:
        level = slice(VELOCITY.start, VELOCITY.start + 2)
        least = (abs(fit.states[:, level]) - 3 * fit.standard_errors(level)).clip(0)
        return np.hypot(*least.T) > _SPEED_MARGIN * self.config.top_speed_m_s * self.config.signal.frame_s

    def _beyond_limits(self, fit: Fit) -> np.ndarray:
        low, high = np.transpose([self.config.source.range_km, self.config.source.depth_m])
        margin = np.minimum(3 * fit.standard_errors()[:, 1:], 0.1 * (high - low)) + 0.003 * (high - low)
        return ((fit.states[:, 1:3] < low - margin) | (fit.states[:, 1:3] > high + margin)).any(axis=1)
