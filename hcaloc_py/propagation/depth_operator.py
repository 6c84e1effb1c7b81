"""The parabolic equation's matrices as functions of the water depth (docs/sea.md). Nothing here comes from KRAKEN."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import eigh, eigh_tridiagonal, expm
from scipy.special import expit

from hcaloc_py.config.ocean import AttenuationLaw, Halfspace, Layer, Ocean

_CELLS_PER_WAVELENGTH = 60  # half as many put a thin waveguide's field 3% off at 20 km
_HALFSPACE_WAVELENGTHS, _ABSORBING_SHARE = 9, 0.6
_ABSORBER_DB = 6  # a wavelength, at the foot of the half-space
_LEAKY_SPEED = 1.15  # the highest phase speed that is followed, over the half-space's
_STEEPEST_DEG = 60
_TAPER = 0.08  # the width of the fade at that phase speed, as a share of its squared wavenumber
_BASIS_ERROR = 2e-3  # wavenumbers err by its square
_STEP_ERROR, _END_ERROR = 1e-5, 1e-3  # of the matrices that act at every step, and of those that act once
_NEPERS_PER_DB = np.log(10) / 20


def phase_speeds_m_s(ocean: Ocean) -> tuple[float, float]:
    """The lowest phase speed, and the highest that is followed."""
    water = [speed for _, speed in ocean.sound_speed]
    steepest = max(water) / np.cos(np.radians(_STEEPEST_DEG))
    return min(water), min(_LEAKY_SPEED * max(ocean.halfspace.speed_m_s, *water), steepest)


class Series:
    """A matrix that changes smoothly with the water depth, as a Chebyshev series."""

    def __init__(self, matrix: Callable[[float], np.ndarray], span_m: tuple[float, float], error: float) -> None:
        self.middle_m, self.half_m = np.mean(span_m), np.ptp(span_m) / 2
        for degree in 2 ** np.arange(2, 8):  # each set of nodes holds the one before
            nodes = np.cos(np.pi * np.arange(degree + 1) / degree)
            values = np.array([matrix(self.middle_m + self.half_m * node) for node in nodes])
            terms = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, degree)), values, 1)
            sizes = abs(terms).max(axis=(1, 2))
            count = np.flatnonzero(sizes > error * sizes[0])[-1] + 1
            if count <= degree:
                break
        self.degree, self.terms = count - 1, np.hstack(list(terms[:count])).astype(np.complex64)

    def weights(self, water_m: np.ndarray) -> np.ndarray:
        """(..., term, path) from (..., path)"""
        weights = chebyshev.chebvander((water_m - self.middle_m) / self.half_m, self.degree)
        return np.ascontiguousarray(weights.swapaxes(-1, -2), np.float32)

    def times(self, weights: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Each path's own matrix times its column of `state`."""
        return self.terms @ (weights[:, None] * state).reshape(-1, state.shape[1])


class DepthOperator:
    """Finite elements that stretch with the water and move with the seabed, reduced to a few dozen depth functions.

    A state holds a column of those functions' weights for each path. Its squared length is the energy flux.
    """

    def __init__(self, ocean: Ocean, frequency_hz: float, span_m: tuple[float, float], step_m: float) -> None:
        self.ocean, self.frequency_hz, self.omega = ocean, frequency_hz, 2 * np.pi * frequency_hz
        self.middle_m = float(np.mean(span_m))
        slowest, fastest = phase_speeds_m_s(ocean)
        self.highest, self.lowest = self.omega / slowest, self.omega / fastest
        self.carrier = (self.highest + self.lowest) / 2  # states leave out its phase
        wavelength_m = slowest / frequency_hz
        self._lay_cells(span_m[1], wavelength_m / _CELLS_PER_WAVELENGTH)
        self._reduce(np.linspace(*span_m, 3 + int(np.ptp(span_m) / wavelength_m)))
        self.matrices = cache(self._matrices)
        self.wavenumber = Series(lambda water_m: self.matrices(water_m)[0], span_m, _END_ERROR)
        self.ends = Series(lambda water_m: self.matrices(water_m)[1], span_m, _END_ERROR)
        self.step = Series(lambda water_m: expm(-1j * step_m * self.matrices(water_m)[0]), span_m, _STEP_ERROR)

    def _loss(self, stated_db: float, law: AttenuationLaw | None, speeds: np.ndarray) -> np.ndarray:
        """In dB a wavelength, in each of one medium's cells."""
        factor = law.factor(self.frequency_hz) * speeds / speeds[[0, -1]].mean() if law else np.ones(len(speeds))
        return stated_db * factor

    def _lay_cells(self, deepest_m: float, cell_m: float) -> None:
        """Cells of the water, each layer, and enough half-space to absorb what leaks."""
        ocean, bottom = self.ocean, self.ocean.halfspace
        self.wet = int(np.ceil(deepest_m / cell_m))
        bottom_m = _HALFSPACE_WAVELENGTHS * bottom.speed_m_s / self.frequency_hz
        media: list[tuple[Layer | Halfspace, float, float, float]] = [
            *((layer, layer.thickness_m, layer.top_speed_m_s, layer.bottom_speed_m_s) for layer in ocean.sediment),
            (bottom, bottom_m, bottom.speed_m_s, bottom.speed_m_s),
        ]
        cells = []
        for medium, thickness_m, top, foot in media:
            count = int(np.ceil(thickness_m / cell_m))
            share = (np.arange(count) + 0.5) / count
            speeds = top + (foot - top) * share
            loss = self._loss(medium.attenuation_db_per_wavelength, medium.attenuation_law, speeds)
            if medium is bottom:
                loss += _ABSORBER_DB * (1 - (1 - share) / _ABSORBING_SHARE).clip(0) ** 2
            cells.append(np.broadcast_arrays(thickness_m / count, medium.density_g_cm3, speeds, loss))
        self.seabed = np.hstack(cells)

    def _cells(self, water_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's height, density and squared complex wavenumber."""
        ocean = self.ocean
        speeds = np.interp((np.arange(self.wet) + 0.5) * water_m / self.wet, *np.transpose(ocean.sound_speed))
        loss = self._loss(ocean.water_attenuation_db_per_wavelength, ocean.water_attenuation_law, speeds)
        water = np.broadcast_arrays(water_m / self.wet, ocean.water_density_g_cm3, speeds, loss)
        heights, densities, speeds, loss = np.hstack([water, self.seabed])
        db_per_m = loss * self.frequency_hz / speeds
        if ocean.volume_attenuation == "thorp":
            khz2 = (self.frequency_hz / 1000) ** 2
            db_per_m += (3.3e-3 + 0.11 * khz2 / (1 + khz2) + 44 * khz2 / (4100 + khz2) + 3e-4 * khz2) / 1000
        return heights, densities, (self.omega / speeds - 1j * _NEPERS_PER_DB * db_per_m) ** 2

    def _standing_waves(self, water_m: float) -> np.ndarray:
        """(node, wave), each of unit length: those of a lossless ocean, up to the highest phase speed."""
        heights, densities, squares = self._cells(water_m)
        stiffness, mass = 1 / (heights * densities), heights / densities / 2
        cells = mass * squares.real - stiffness
        mass = mass[:-1] + mass[1:]
        diagonal, beside = (cells[:-1] + cells[1:]) / mass, stiffness[1:-1] / np.sqrt(mass[:-1] * mass[1:])
        limits = self.lowest**2, squares.real.max()
        waves = eigh_tridiagonal(diagonal, beside, False, "v", limits, tol=1e-5 * self.lowest**2)[1]
        waves /= np.sqrt(mass)[:, None]
        return np.pad(waves / np.linalg.norm(waves, axis=0), ((1, 1), (0, 0)))

    def _reduce(self, waters_m: np.ndarray) -> None:
        """Keep the functions that span the standing waves at these water depths, and are orthogonal at any."""
        waves = np.hstack([self._standing_waves(water_m) for water_m in waters_m])
        powers, mixes = eigh(waves.T @ waves)
        kept = powers > _BASIS_ERROR**2
        self.shapes = waves @ (mixes[:, kept] / np.sqrt(powers[kept]))
        heights, densities, _ = self._cells(self.middle_m)
        mass, cell = heights / densities, np.arange(len(heights))
        self.wet_share, mixes = eigh(self._products(mass * (cell < self.wet)), self._products(mass))
        self.shapes = self.shapes @ mixes
        # As the seabed sinks by a metre, each cell sinks by this much through the field.
        sinking = np.minimum((cell + 0.5) / self.wet, 1) / densities
        moved = ((self.shapes[1:] + self.shapes[:-1]).T * sinking / 2) @ np.diff(self.shapes, axis=0)
        self.shift = ((moved - moved.T) / 2).astype(np.float32)  # its symmetric part would not conserve energy

    def _products(self, weights: np.ndarray) -> np.ndarray:
        """Each pair of functions' integral. The mean of the lumped and the consistent rule errs least."""
        above, below = self.shapes[:-1], self.shapes[1:]
        nodes, across = np.convolve(weights, [5 / 12, 5 / 12]), (above.T * weights / 12) @ below
        return (self.shapes.T * nodes) @ self.shapes + across + across.T

    def scales(self, water_m: np.ndarray) -> np.ndarray:
        """(function, path): what gives each function unit norm in this depth of water."""
        return (1 + np.multiply.outer(self.wet_share, water_m / self.middle_m - 1)).astype(np.float32) ** -0.5

    def _matrices(self, water_m: float) -> tuple[np.ndarray, np.ndarray]:
        """The horizontal wavenumber less the carrier, and the weights that a source and a sensor give each wave."""
        heights, densities, squares = self._cells(water_m)
        mass, rises = heights / densities, np.diff(self.shapes, axis=0)
        scales = (1 + self.wet_share * (water_m / self.middle_m - 1)) ** -0.5
        lossless = self._products(mass * squares.real) - (rises.T / (heights * densities)) @ rises
        exact, vectors = eigh(scales[:, None] * lossless * scales / self.lowest**2)
        # Waves too steep to follow are held off the square root's branch point, and are damped.
        held = 0.5 + _TAPER * np.logaddexp(0, (exact - 0.5) / _TAPER)
        k, shapes = self.lowest * np.sqrt(held), scales[:, None] * vectors
        loss = shapes.T @ self._products(mass * squares.imag) @ shapes / np.add.outer(k, k)
        loss -= np.diag(_TAPER * self.lowest * expit((0.5 - exact) / _TAPER))
        wavenumber = vectors @ (np.diag(k - self.carrier) + 1j * loss) @ vectors.T
        return wavenumber, (vectors * expit((exact - 0.9) / _TAPER) * k**-0.25) @ vectors.T

    def shapes_at(self, depth_m: np.ndarray, water_m: np.ndarray) -> np.ndarray:
        """(function, point). A point below the seabed is taken to lie on it."""
        node = np.minimum(depth_m / water_m, 1) * self.wet
        above = np.minimum(node.astype(int), self.wet - 1)
        return self.shapes[above].T * (1 + above - node) + self.shapes[above + 1].T * (node - above)

    def screen(self, shares: np.ndarray) -> np.ndarray:
        """(point, function): S, such that S' diag(x) S is the wavenumber's change when 1 / c^2 changes by x.

        The points are at these even shares of the water depth.
        """
        rises, vectors = eigh(self.matrices(self.middle_m)[0].real)
        shapes = self.shapes_at(shares, np.ones(1)).T @ (vectors / np.sqrt(rises + self.carrier)) @ vectors.T
        weight = self.middle_m / len(shares) / self.ocean.water_density_g_cm3
        return (shapes * self.omega * np.sqrt(weight / 2)).astype(np.float32)
