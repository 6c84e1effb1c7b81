"""A wide-angle parabolic equation, marched from many sources to the array at once (docs/sea.md)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.propagation.depth_operator import DepthOperator, phase_speeds_m_s

_SERIES_ERROR = 1e-3  # for the steepest wave; those that carry sound err far less
_SOURCE_FACTOR = np.sqrt(2 * np.pi) * np.exp(3j * np.pi / 4)  # as the modes have it


def range_step_m(ocean: Ocean, frequency_hz: float) -> float:
    """The shortest beat between two waves, with a margin. A longer step would couple them as a grating does."""
    slowest, fastest = phase_speeds_m_s(ocean)
    return 1.2 / (frequency_hz * (1 / slowest - 1 / fastest))


@dataclass(frozen=True)
class Radials:
    """Paths, each from its source through the array centre. Distances are from the centre, toward the source."""

    step_m: float
    range_m: np.ndarray  # (path,)
    edges_m: np.ndarray  # (edge,): falling multiples of the step, from beyond every source to beyond every sensor

    @classmethod
    def spanning(cls, range_m: np.ndarray, radius_m: float, step_m: float) -> Radials:
        return cls(step_m, range_m, step_m * np.arange(range_m.max() // step_m + 1, -(radius_m // step_m) - 2, -1))

    @property
    def screens_m(self) -> np.ndarray:
        """(edge, path): where the water's changes act. Edges beyond a source are at the source."""
        return np.minimum(self.edges_m[:, None], self.range_m)

    @property
    def treads_m(self) -> np.ndarray:
        """(edge + 1, path): the source, the middle of each step, and the last edge."""
        padded = np.pad(self.screens_m, ((1, 1), (0, 0)), "edge")
        return (padded[1:] + padded[:-1]) / 2


@dataclass(frozen=True)
class Section:
    """The ocean along radials."""

    radials: Radials
    water_m: np.ndarray  # (edge + 1, path): the seabed's depth at each tread
    slowness: np.ndarray  # (edge, point, path): the change of 1 / c^2 at each screen, at `screen_shares` of the depth


@dataclass(frozen=True)
class Receivers:
    """Each is (path, sensor)."""

    distance_m: np.ndarray  # from the source
    depth_m: np.ndarray
    water_m: np.ndarray


def screen_shares(points: int) -> np.ndarray:
    return (np.arange(points) + 0.5) / points


def _exponential(times: Callable[[np.ndarray], np.ndarray], bound: float, state: np.ndarray) -> np.ndarray:
    """exp(A) state by Taylor's series, given the product with A and a bound on A's norm."""
    parts = int(np.ceil(bound))
    for _ in range(parts):
        term, order, rest = state, 0, bound / parts
        while order < 2 or rest > _SERIES_ERROR:
            order += 1
            term = times(term) * np.float32(1 / (order * parts))
            state = state + term
            rest *= bound / parts / (order + 1)
    return state


def _real_times(matrix: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Half the work of a complex product."""
    return (matrix @ state.view(np.float32)).view(np.complex64)


class Marcher:
    """One frequency's field over a section."""

    def __init__(self, operator: DepthOperator, section: Section) -> None:
        self.operator, self.section = operator, section
        self.screen = operator.screen(screen_shares(section.slowness.shape[1])) if section.slowness.size else None
        self.sinks_m = np.diff(section.water_m, axis=0).astype(np.float32)
        self.waters_m = (section.water_m[1:] + section.water_m[:-1]) / 2
        self.lengths_m = -np.diff(section.radials.treads_m, axis=0)
        self.shift_norm = np.linalg.norm(operator.shift, 2)

    def _cross(self, edge: int | np.ndarray, paths: slice | np.ndarray, state: np.ndarray) -> np.ndarray:
        """Over an edge, which holds a step in the seabed and a phase screen."""
        operator, screen = self.operator, self.screen
        sink_m, water_m = self.sinks_m[edge, paths], self.waters_m[edge, paths]
        scales, bound = operator.scales(water_m), self.shift_norm * abs(sink_m).max()
        if screen is not None:
            delays = np.moveaxis(self.section.slowness, 1, 0)[:, edge, paths]
            delays = delays * (self.lengths_m[edge, paths] * water_m / operator.middle_m).astype(np.float32)
            bound += abs(delays).max() * operator.omega**2 / operator.lowest / 2
            delays = delays * np.complex64(-1j)

        def times(state: np.ndarray) -> np.ndarray:
            state = state * scales
            change = _real_times(operator.shift, state) * sink_m
            if screen is not None:
                change += _real_times(screen.T, _real_times(screen, state) * delays)
            return change * scales

        return _exponential(times, bound, state)

    def _start(self, depth_m: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The state at each path's `first` edge, which is less than a step from its source."""
        operator, radials, water_m = self.operator, self.section.radials, self.section.water_m
        paths, ends, wavenumber = np.arange(len(first)), operator.ends, operator.wavenumber
        shapes = operator.shapes_at(depth_m, water_m[0]) * operator.scales(water_m[0])
        state = ends.times(ends.weights(water_m[0]), shapes.astype(np.complex64))
        state = self._cross(first - 1, paths, state)
        weights = wavenumber.weights(water_m[first, paths])
        phases = (-1j * (radials.range_m - radials.edges_m[first])).astype(np.complex64)
        bound = operator.highest * radials.step_m
        return _exponential(lambda state: wavenumber.times(weights, state) * phases, bound, state)

    def _between_edges(self, states: np.ndarray, before: np.ndarray, share: np.ndarray) -> np.ndarray:
        """(function, path x sensor) from (edge, path, function), at a share of the step past each sensor's edge.

        The edges on both sides are carried there in the array centre's ocean, and blended so that nothing jumps.
        """
        k, vectors = np.linalg.eig(self.operator.matrices(self.operator.ocean.water_depth_m)[0])
        waves, paths = states @ np.linalg.inv(vectors).T, np.arange(len(before))[:, None]
        blend = np.zeros((*before.shape, len(k)), complex)
        for side in (0, 1):
            past = (share - side)[..., None]
            travel = -1j * k * past * self.section.radials.step_m
            travel.real = travel.real.clip(max=1)  # going back must not revive a wave that has died
            blend += (1 - abs(past)) * waves[before + side, paths] * np.exp(travel)
        return (vectors @ blend.reshape(-1, len(k)).T).astype(np.complex64)

    def pressure(self, depth_m: np.ndarray, receivers: Receivers) -> np.ndarray:
        """(path, sensor), relative to the free field at 1 m, from a source at each path's depth."""
        operator, radials = self.operator, self.section.radials
        first = np.searchsorted(-radials.edges_m, -radials.range_m, "left")
        gone_m = radials.edges_m[0] - radials.range_m[:, None] + receivers.distance_m
        last = np.maximum(gone_m // radials.step_m, first[:, None]).astype(int)  # the edge before each sensor
        state, weights = self._start(depth_m, first), operator.step.weights(self.section.water_m)
        near, nearest = [], last.min()
        for edge in range(first.min(), last.max() + 2):
            np.copyto(state, operator.step.times(weights[edge], state), where=edge > first)
            np.copyto(state, self._cross(edge, slice(None), state), where=edge >= first)
            if edge >= nearest:
                near.append(state.T.copy())
        state = self._between_edges(np.array(near), last - nearest, gone_m / radials.step_m - last)
        water_m = receivers.water_m.ravel()
        state = operator.ends.times(operator.ends.weights(water_m), state) * operator.scales(water_m)
        envelope = np.sum(operator.shapes_at(receivers.depth_m.ravel(), water_m) * state, axis=0)
        carrier = np.exp(-1j * operator.carrier * receivers.distance_m) / np.sqrt(receivers.distance_m)
        return _SOURCE_FACTOR / operator.ocean.water_density_g_cm3 * envelope.reshape(carrier.shape) * carrier
