"""Modes of many like oceans at once, by Legendre elements (docs/methods.md, Eq. 15).

Each medium is one element, stretched to its thickness, so a mode's coefficients change smoothly with the ocean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from hcaloc_py.config.ocean import AttenuationLaw, Ocean

_NEPERS = np.log(10) / 40 / np.pi  # the loss tangent of 1 dB a wavelength
_SPARE_DEGREE = 7  # past the degree that a wave's phase asks for, Legendre series converge faster than any power
_POINTS_PER_DEGREE = 4  # a profile's corners need more than Gauss's one
# The half-space is elements of this degree, each this much thicker than the last, down to this many wavelengths.
_TAIL_DEGREE, _TAIL_GROWTH, _TAIL_WAVELENGTHS = 5, 4, 10
_ABSORBER_DB = 0.3  # a wavelength, at least, in the last of them: a mode that is cut off must not come back
_REDUCED_TOLERANCE = 2e-4  # of a unit mode, outside the reduced basis. Wavenumbers are off by its square


class Solved(NamedTuple):
    wavenumbers: np.ndarray  # (ocean, frequency, mode)
    vectors: np.ndarray  # (ocean, coefficient, frequency, mode), padded with zeros


class _Media(NamedTuple):
    """Each is (ocean, element), but for the lists, which have an entry for each element."""

    thickness_m: np.ndarray
    density: np.ndarray
    loss_db: np.ndarray
    slowness2: list[np.ndarray]  # (ocean, point)
    laws: list[AttenuationLaw | None]


class Element:
    """Its functions are a ramp down, Legendre bubbles, and a ramp up. Neighbours share the ramps."""

    def __init__(self, degree: int, first: int) -> None:
        self.columns = slice(first, first + degree + 1)
        self.series = np.zeros((degree + 1, degree + 1))
        self.series[:2, [0, -1]] = [[0.5, 0.5], [-0.5, 0.5]]
        order = np.arange(1, degree)
        self.series[order + 1, order], self.series[order - 1, order] = np.outer([1, -1], (4 * order + 2) ** -0.5)
        roots, weights = legendre.leggauss(_POINTS_PER_DEGREE * degree)
        self.points, self.weights = (roots + 1) / 2, weights / 2
        self.values = self.at(self.points)
        gradients = 2 * legendre.legvander(roots, degree - 1) @ legendre.legder(self.series)
        self.mass, self.stiffness = (each.T * self.weights @ each for each in (self.values, gradients))

    def at(self, fractions: np.ndarray) -> np.ndarray:
        """(..., function), at fractions of its thickness."""
        return legendre.legvander(2 * fractions.clip(0, 1) - 1, len(self.series) - 1) @ self.series


class Column:
    """The elements for these frequencies and (frequency, mode) nominal wavenumbers, with `counts` modes each."""

    def __init__(
        self, ocean: Ocean, frequencies_hz: np.ndarray, wavenumbers: np.ndarray, counts: np.ndarray, deepest_m: float
    ) -> None:
        self.frequencies_hz, self.counts = frequencies_hz, counts
        omega, k = 2 * np.pi * frequencies_hz, wavenumbers.real
        slowest = min(speed for _, speed in ocean.sound_speed)
        # In deeper water the same modes are longer, but for those that a duct holds.
        media: list[tuple] = [(np.sqrt(deepest_m * ocean.water_depth_m), slowest, slowest)]
        media += [
            (1.2 * each.thickness_m, *sorted([each.top_speed_m_s, each.bottom_speed_m_s])) for each in ocean.sediment
        ]
        degrees = []
        for thickness_m, slow, fast in media:
            turning = np.sqrt(np.max((1.01 * omega / slow) ** 2 - k.min(axis=1) ** 2).clip(0)) * thickness_m
            decay = np.sqrt(np.max(k.max(axis=1) ** 2 - (omega / fast) ** 2).clip(0)) * thickness_m
            degrees.append(int(max(0.52 * turning, 2 * np.sqrt(decay))) + _SPARE_DEGREE)
        first_m, last_m = ocean.halfspace.speed_m_s / frequencies_hz[[-1, 0]] * [1, _TAIL_WAVELENGTHS]
        self.tail_m = np.geomspace(first_m, last_m, int(np.ceil(np.log(last_m / first_m) / np.log(_TAIL_GROWTH))) + 1)
        degrees += [_TAIL_DEGREE] * len(self.tail_m)
        self.elements = [Element(*pair) for pair in zip(degrees, np.cumsum([0, *degrees]))]
        self.size = sum(degrees) - 1  # pressure is zero at both ends

    def in_water(self, fractions: np.ndarray) -> np.ndarray:
        """(..., coefficient): the first functions, which are all that the water has, at fractions of its depth."""
        return self.elements[0].at(fractions)[..., 1:].astype(np.float32)

    def _media(self, oceans: Sequence[Ocean], deeper_m: float) -> _Media:
        rows, speeds, tail = [], [], len(self.tail_m)
        for ocean in oceans:
            floor_m, bottom = ocean.water_depth_m + deeper_m, ocean.halfspace
            row = [(floor_m, ocean.water_density_g_cm3, ocean.water_attenuation_db_per_wavelength)]
            row += [(m.thickness_m, m.density_g_cm3, m.attenuation_db_per_wavelength) for m in ocean.sediment]
            rows.append(
                row + [(each, bottom.density_g_cm3, bottom.attenuation_db_per_wavelength) for each in self.tail_m]
            )
            speeds.append(
                [(m.top_speed_m_s, m.bottom_speed_m_s) for m in ocean.sediment] + [(bottom.speed_m_s,) * 2] * tail
            )
        thickness_m, density, loss_db = np.moveaxis(np.array(rows), 2, 0)
        loss_db[:, -1] = loss_db[:, -1].clip(_ABSORBER_DB)
        points, ends = self.elements[0].points, np.moveaxis(np.array(speeds), 1, 0)
        water = [np.interp(points * h, *np.transpose(each.sound_speed)) for h, each in zip(thickness_m[:, 0], oceans)]
        under = [each[:, :1] + np.diff(each) * element.points for each, element in zip(ends, self.elements[1:])]
        laws = [
            ocean.water_attenuation_law,
            *(m.attenuation_law for m in ocean.sediment),
            *[bottom.attenuation_law] * tail,
        ]
        return _Media(thickness_m, density, loss_db, [each**-2.0 for each in (np.array(water), *under)], laws)

    def problem(self, oceans: Sequence[Ocean], deeper_m: float) -> "Problem":
        """Of these oceans, with this much more water."""
        media = self._media(oceans, deeper_m)
        mass, potential, stiffness = np.zeros((3, len(oceans), self.size + 2, self.size + 2))
        losses = []
        for index, element in enumerate(self.elements):
            block = (slice(None), element.columns, element.columns)
            thickness_m, density = (part[:, index, None, None] for part in (media.thickness_m, media.density))
            own = element.values.T * (element.weights * media.slowness2[index])[:, None] @ element.values
            mass[block] += element.mass * (thickness_m / density)
            potential[block] += own * (thickness_m / density)
            stiffness[block] += element.stiffness / (thickness_m * density)
            if (loss_db := media.loss_db[:, index, None, None]).any():
                losses.append((element.columns, own * (_NEPERS * loss_db * thickness_m / density), media.laws[index]))
        inner = (slice(None), slice(1, -1), slice(1, -1))
        root = np.linalg.inv(np.linalg.cholesky(mass[inner]))
        potential, stiffness = (root @ each[inner] @ root.swapaxes(1, 2) for each in (potential, stiffness))
        return Problem(self, root, potential, stiffness, losses)


@dataclass(frozen=True)
class Problem:
    """Matrices are (ocean, row, column), in coordinates in which the mass is the identity."""

    column: Column
    root: np.ndarray  # the inverse of the mass's Cholesky factor
    potential: np.ndarray
    stiffness: np.ndarray
    losses: list[tuple[slice, np.ndarray, AttenuationLaw | None]]

    def _eigen(self, f: int, basis: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        matrix = (2 * np.pi * self.column.frequencies_hz[f]) ** 2 * self.potential - self.stiffness
        squares, vectors = np.linalg.eigh(matrix if basis is None else basis.T @ matrix @ basis)
        squares, vectors = (part[..., ::-1][..., : self.column.counts[f]] for part in (squares, vectors))
        return squares, vectors.copy() if basis is None else basis @ vectors

    @cached_property
    def _whole(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._eigen(f) for f in range(len(self.column.counts))]

    @property
    def modes(self) -> list[np.ndarray]:
        """Each frequency's (coordinate, mode), in the first ocean."""
        return [vectors[0] for _, vectors in self._whole]

    def reduced_bases(self) -> list[np.ndarray]:
        """For each frequency, the few directions that hold all these oceans' modes."""
        bases = []
        for _, vectors in self._whole:
            sizes, directions = np.linalg.eigh(np.mean(vectors @ vectors.swapaxes(1, 2), axis=0))
            bases.append(directions[:, sizes > _REDUCED_TOLERANCE**2])
        return bases

    def solve(self, like: list[np.ndarray], bases: list[np.ndarray] | None = None) -> Solved:
        """With the signs of the modes `like`."""
        column, count = self.column, len(self.root)
        wavenumbers = np.ones((count, len(column.counts), column.counts.max()), complex)
        coefficients = np.zeros((count, column.size + 2, *wavenumbers.shape[1:]), np.float32)
        for f, (frequency_hz, modes) in enumerate(zip(column.frequencies_hz, column.counts)):
            squares, vectors = self._eigen(f, bases[f]) if bases else self._whole[f]
            signs = np.where(np.einsum("ocm,cm->om", vectors, like[f]) < 0, -1, 1)[:, None]
            own = np.pad(self.root.swapaxes(1, 2) @ vectors * signs, ((0, 0), (1, 1), (0, 0)))
            loss = sum(
                np.einsum("ocm,ocm->om", matrix @ own[:, rows], own[:, rows]) * (law.factor(frequency_hz) if law else 1)
                for rows, matrix, law in self.losses
            )
            k = np.sqrt(squares - 2j * (2 * np.pi * frequency_hz) ** 2 * loss)
            wavenumbers[:, f], wavenumbers[:, f, :modes], coefficients[:, :, f, :modes] = k[:, -1:], k, own
        return Solved(wavenumbers, coefficients[:, 1 : column.elements[0].columns.stop])
