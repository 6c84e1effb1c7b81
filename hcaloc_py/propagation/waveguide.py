"""Mode tables, at each water depth that a path may cross, for one ocean or a family of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.schema import Source
from hcaloc_py.propagation.polynomial import Polynomial

# Coefficients, by rising power, of the cubics that are 1 at one of x = 0, 1, 2, 3 and 0 at the others.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(4.0), increasing=True))
_BOUND_OCEANS = 64


def cubic_weights(position: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first of four among `count` even points, and the (..., 2, 4) weights of the value and of its gradient."""
    inside = position.clip(0, count - 1)
    first = (inside.astype(int) - 1).clip(0, count - 4)
    x = inside - first
    powers = np.stack([np.ones_like(x), x, x * x, x * x * x], axis=-1)
    gradient = powers[..., :3] @ (np.arange(1, 4)[:, None] * _LAGRANGE[1:]) * (abs(inside - position) < 0.01)[..., None]
    return first, np.stack([powers @ _LAGRANGE, gradient], axis=-2)


def stacked(tables: list[np.ndarray], edge: bool = False) -> np.ndarray:
    """(..., frequency, mode) from each frequency's (..., mode), padded with zeros, or with the last mode's `edge`."""
    *lead, modes = np.max([table.shape for table in tables], axis=0).tolist()
    whole = np.zeros((*lead, len(tables), modes), np.result_type(*{table.dtype for table in tables}))
    for f, table in enumerate(tables):
        whole[..., f, :][tuple(map(slice, table.shape))] = table
        if edge:
            whole[..., f, table.shape[-1] :] = table[..., -1:]
    return whole


class Levels(NamedTuple):
    """The water depths at which modes are tabulated: one, or at least four in even steps of their logarithm."""

    home_m: float = 0.0  # at the array centre
    home: int = 0
    size: int = 1
    step: float = 1.0

    @property
    def depths_m(self) -> np.ndarray:
        return self.home_m * np.exp(self.step * (np.arange(self.size) - self.home))

    def cubic(self, floor_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `cubic_weights`, with the gradient by water depth."""
        floor_m = floor_m.clip(1e-3)
        first, weights = cubic_weights(np.log(floor_m / self.home_m) / self.step + self.home, self.size)
        weights[..., 1, :] /= self.step * floor_m[..., None]
        return first, weights

    def weights(self, floor_m: np.ndarray) -> np.ndarray:
        """(..., 2, level): of a table's value at these water depths, and of its gradient."""
        if self.size == 1:
            return np.broadcast_to([[1.0], [0.0]], (*floor_m.shape, 2, 1))
        first, cubic = self.cubic(floor_m)
        weights = np.zeros((*floor_m.shape, 2, self.size))
        np.put_along_axis(weights, first[..., None, None] + np.arange(4), cubic, -1)
        return weights


class Shapes(NamedTuple):
    values: np.ndarray  # (path, point, row, frequency, mode), with the rows of `Polynomial.terms`
    by_depth: np.ndarray  # (path, point, 1, frequency, mode)
    by_floor: np.ndarray  # the same, by the water depth at the source


@dataclass(frozen=True)
class Waveguide:
    """Frequencies with fewer modes are padded with zero shapes."""

    horizontal: Polynomial  # (level, term, frequency, mode): wavenumbers in rad/m, complex
    sources: Polynomial  # (level, depth, term, frequency, mode). Depths stretch with the level's water depth
    receivers: Polynomial  # (sensor, term, frequency, mode), or one sensor if all share a depth
    depth_step_m: float  # at the array
    levels: Levels = field(default_factory=Levels)
    field_error: float = 0.0  # RMS and relative, against the solver in held-out oceans of the family
    # (sensor, frequency, mode): what the mean wavenumber from the centre to a sensor gains by a seabed that is not flat
    uneven: np.ndarray | None = None

    @property
    def parameter_count(self) -> int:
        return self.horizontal.exponents.shape[1]

    @property
    def depths_m(self) -> np.ndarray:
        return self.depth_step_m * np.arange(self.sources.table.shape[1])

    @property
    def max_depth_m(self) -> float:
        levels = self.levels
        return self.depths_m[-1] * np.exp(levels.step * (levels.size - 1 - levels.home))

    @property
    def wavenumbers(self) -> np.ndarray:
        """(frequency, mode). This and the next two are in the nominal ocean, at the array."""
        return self.horizontal.nominal[self.levels.home]

    @property
    def source_shapes(self) -> np.ndarray:
        """(depth, frequency, mode)"""
        return self.sources.nominal[self.levels.home]

    @cached_property
    def receiver_shapes(self) -> np.ndarray:
        """(frequency, mode, sensor)"""
        return np.ascontiguousarray(np.moveaxis(self.receivers.nominal, 0, -1))

    @cached_property
    def mode_counts(self) -> np.ndarray:
        present = np.count_nonzero(self.receiver_shapes, axis=-1) > 0
        return present.shape[1] - present[:, ::-1].argmax(axis=1)

    @cached_property
    def least_loss(self) -> np.ndarray:
        """(level, frequency, mode): a bound on Im k. Where a fit overshoots, a mode that dies would be loud."""
        if self.levels.size == 1:
            return np.zeros(self.horizontal.nominal.shape)
        oceans = np.random.default_rng(0).uniform(-1, 1, (_BOUND_OCEANS, self.parameter_count))
        losses = np.tensordot(self.horizontal.terms(oceans)[:, 0], self.horizontal.table.imag, (1, 1))
        # Half of the least that is usual, or a share of the nominal loss if the fit is too poor to say.
        return np.minimum(np.sort(losses, axis=0)[-_BOUND_OCEANS // 16] / 2, self.horizontal.nominal.imag / 16)

    def _changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Waveguide:
        horizontal, sources, receivers = (part.changed(change) for part in self.polynomials)
        uneven = None if self.uneven is None else change(self.uneven)
        return replace(self, horizontal=horizontal, sources=sources, receivers=receivers, uneven=uneven)

    @property
    def polynomials(self) -> tuple[Polynomial, Polynomial, Polynomial]:
        return self.horizontal, self.sources, self.receivers

    def of_frequencies(self, chosen: np.ndarray) -> Waveguide:
        return self._changed(lambda table: table[..., chosen, :])

    def nominal(self) -> Waveguide:
        horizontal, sources, receivers = (Polynomial.constant(part.nominal.copy()) for part in self.polynomials)
        return replace(self, horizontal=horizontal, sources=sources, receivers=receivers)

    def mode_powers(self, source: Source) -> np.ndarray:
        """(frequency, mode): each mode's share of what the sensors hear from the nearest range, over depths."""
        loss = self.wavenumbers.imag
        heard = np.exp(2000 * source.range_km[0] * (loss - loss.max(axis=1, keepdims=True)))
        heard *= (abs(self.receiver_shapes) ** 2).mean(axis=-1)
        first, weights = cubic_weights(np.linspace(*source.depth_m, 64) / self.depth_step_m, len(self.depths_m))
        shapes = np.einsum("zc,zcfm->zfm", weights[:, 0], self.source_shapes[first[:, None] + np.arange(4)])
        power = heard * abs(shapes) ** 2
        return (power / power.sum(axis=2, keepdims=True)).mean(axis=0)

    def audible(self, source: Source, neglected_power: float) -> Waveguide:
        """Without the high modes that together carry less than this share of the power."""
        keep = self.mode_powers(source)[:, ::-1].cumsum(axis=1)[:, ::-1] > neglected_power
        guide = replace(self, receivers=self.receivers.changed(lambda table: table * keep))
        return guide._changed(lambda table: table[..., : keep.sum(axis=1).max()])

    def shapes_at(self, depth_m: np.ndarray, floor_m: np.ndarray, oceans: np.ndarray, jacobian: bool = False) -> Shapes:
        """Of sources at (path, point) depths, in water of those depths. Interpolation is cubic in both."""
        levels, (count, depths, terms, *modes) = self.levels, self.sources.table.shape
        level, across, shrink = np.zeros(depth_m.size, int), levels.weights(np.ones(1)), np.ones(1)
        if count > 1:
            floor_m = floor_m.ravel().clip(*levels.depths_m[[0, -1]])
            (level, across), shrink = levels.cubic(floor_m), levels.home_m / floor_m
        first, down = cubic_weights(depth_m.ravel() * shrink / self.depth_step_m, depths)
        down[:, 1] *= shrink[:, None] / self.depth_step_m
        weights = across[:, [0, 0, 1], :, None] * down[:, [0, 1, 0], None]
        if count > 1:
            weights[:, 2] -= (depth_m.ravel() / floor_m)[:, None, None] * weights[:, 1]
        rows = (2 + (count > 1)) if jacobian else 1
        weights = weights[:, :rows].reshape(depth_m.size, rows, -1).astype(np.float32)

        table, cells = self.sources.table.reshape(count, depths, -1), level * depths + first
        coefficients = np.empty((depth_m.size, rows, table.shape[2]), table.dtype)
        for cell in np.unique(cells):
            (top, row), here = divmod(cell, depths), cells == cell
            corner = table[top : top + 4, row : row + 4].reshape(-1, table.shape[2])
            coefficients[here] = (weights[here].reshape(-1, len(corner)) @ corner).reshape(-1, rows, table.shape[2])
        coefficients = coefficients.reshape(*depth_m.shape, rows, terms, -1)
        monomials = self.sources.terms(oceans, jacobian)[:, None]
        values = (monomials @ coefficients[:, :, 0]).reshape(*depth_m.shape, -1, *modes)
        gradients = (monomials[:, :, None, :1] @ coefficients[:, :, 1:]).reshape(*depth_m.shape, rows - 1, *modes)
        return Shapes(values, gradients[:, :, :1], gradients[:, :, 1:])
