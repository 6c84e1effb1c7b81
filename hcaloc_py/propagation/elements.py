"""The depth equation of many like oceans at once, in Legendre elements (docs/propagation.md, Eq. 3).

Each medium is one element, stretched to its thickness, so a mode's coefficients change smoothly with the ocean.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import roots_legendre

from hcaloc_py.config.ocean import AttenuationLaw, Ocean
from hcaloc_py.propagation.reach import NEPERS

_POINTS_PER_DEGREE = 4  # a profile's corners need more than Gauss's one
_ABSORBER_DB = 0.3  # a wavelength, at least, at the foot of a real tail: a mode that is cut off must not come back


def functions_at(degree: int, fractions: np.ndarray) -> np.ndarray:
    """(..., function) at fractions of an element: a ramp down, a ramp up, then Legendre bubbles."""
    series, order = legendre.legvander(2 * fractions.clip(0, 1) - 1, degree), np.arange(1, degree)
    bubbles = (series[..., 2:] - series[..., :-2]) / np.sqrt(4 * order + 2)
    return np.concatenate([series[..., :2] @ [[0.5, 0.5], [-0.5, 0.5]], bubbles], axis=-1)


class Element(NamedTuple):
    """Of unit thickness. Its functions are in the order ramp down, bubbles, ramp up: neighbours share the ramps."""

    points: np.ndarray
    weights: np.ndarray
    values: np.ndarray  # (point, function)
    mass: np.ndarray
    stiffness: np.ndarray

    def integrals(self, weight: np.ndarray) -> np.ndarray:
        """(..., function, function) of their products, with a (..., point) weight."""
        return self.values.T * (self.weights * weight)[..., None, :] @ self.values


@cache
def element(degree: int) -> Element:
    roots, weights = roots_legendre(_POINTS_PER_DEGREE * degree)
    values = functions_at(degree, (roots + 1) / 2)[:, [0, *range(2, degree + 1), 1]]
    stiffness = 2 * np.eye(degree + 1)
    stiffness[::degree, ::degree] = [[1, -1], [-1, 1]]
    return Element((roots + 1) / 2, weights / 2, values, values.T * weights / 2 @ values, stiffness)


class Loss(NamedTuple):
    rows: slice
    matrix: np.ndarray  # (ocean, row, row): the potential's integrals, times the loss tangent
    law: AttenuationLaw | None


class Matrices(NamedTuple):
    """(ocean, coefficient, coefficient), with a coefficient at each end, where pressure is zero."""

    mass: np.ndarray
    potential: np.ndarray
    stiffness: np.ndarray
    losses: list[Loss]


class Mesh:
    """Elements of these degrees for the water, each layer, and a tail whose thicknesses may be complex."""

    def __init__(self, oceans: Sequence[Ocean], degrees: list[int], tail_m: np.ndarray) -> None:
        self.degrees, self.size, self.tail_m = degrees, sum(degrees) + 1, tail_m
        self.profiles = [np.transpose(ocean.sound_speed) for ocean in oceans]
        self.media = np.array([self._media(ocean) for ocean in oceans]).transpose(1, 2, 0)
        if np.isrealobj(tail_m):
            self.media[-1, 2] = self.media[-1, 2].clip(_ABSORBER_DB)
        self.laws = [oceans[0].water_attenuation_law, *(layer.attenuation_law for layer in oceans[0].sediment)]
        self.laws += [oceans[0].halfspace.attenuation_law] * len(tail_m)

    def _media(self, ocean: Ocean) -> list[tuple[float, ...]]:
        """For each element: thickness, density, dB a wavelength, and the speeds at its ends."""
        bottom = ocean.halfspace
        return [
            (ocean.water_depth_m, ocean.water_density_g_cm3, ocean.water_attenuation_db_per_wavelength, 0, 0),
            *(
                (m.thickness_m, m.density_g_cm3, m.attenuation_db_per_wavelength, m.top_speed_m_s, m.bottom_speed_m_s)
                for m in ocean.sediment
            ),
            *(
                (each, bottom.density_g_cm3, bottom.attenuation_db_per_wavelength, bottom.speed_m_s, bottom.speed_m_s)
                for each in abs(self.tail_m)
            ),
        ]

    def matrices(self, oceans: slice, deeper_m: float) -> Matrices:
        """Of these oceans, with this much more water."""
        profiles, losses, first = self.profiles[oceans], [], 0
        mass, potential, stiffness = np.zeros((3, len(profiles), self.size, self.size), self.tail_m.dtype)
        turns = [1] * (len(self.degrees) - len(self.tail_m)) + list(self.tail_m / abs(self.tail_m))
        for degree, medium, turn, law in zip(self.degrees, self.media[..., oceans, None], turns, self.laws):
            (thickness_m, density, loss_db, top, foot), own = medium, element(degree)
            speeds = top + (foot - top) * own.points
            if not first:
                thickness_m = thickness_m + deeper_m
                speeds = np.array([np.interp(h * own.points, *each) for h, each in zip(thickness_m, profiles)])
            rows, scale = slice(first, first + degree + 1), (turn * thickness_m / density)[..., None]
            slowness = (
                own.integrals(speeds**-2.0) if np.ptp(speeds, 1).any() else own.mass / speeds[:, :1, None] ** 2
            ) * scale
            mass[:, rows, rows] += own.mass * scale
            potential[:, rows, rows] += slowness
            stiffness[:, rows, rows] += own.stiffness / (turn * thickness_m * density)[..., None]
            if loss_db.any():
                losses.append(Loss(rows, slowness * NEPERS * loss_db[..., None], law))
            first += degree
        return Matrices(mass, potential, stiffness, losses)
