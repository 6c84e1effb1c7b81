"""Modes of many like oceans, trapped or leaky, each followed from the nominal ocean (docs/propagation.md, Eq. 3-4)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.numerics import hermitian
from hcaloc_py.propagation.elements import Mesh, functions_at
from hcaloc_py.propagation.reach import law_factor

_SPARE_DEGREE = 7  # past the degree that a wave's phase asks for, Legendre series converge faster than any power
# The half-space is elements of this degree, each this much thicker than the last, down to this many wavelengths.
_TAIL_DEGREE, _TAIL_GROWTH, _TAIL_WAVELENGTHS = 5, 4, 10
_TURN = np.exp(-0.25j * np.pi)  # of a complex tail: its own modes then lie along the path of steepest descent
_FRESNEL_SHARE = 0.6  # of sqrt(wavelength x range): the echo from the foot of a complex tail so deep is 1%
_LATERAL_DB = 40  # the loss in the half-space past which that echo is not heard
_HEARD_NEPERS, _HEARD_DEPTHS = (
    3.5,
    15,
)  # a leaky mode is kept if it loses no more by the nearest range, or so many depths
_STEEPEST = 0.25  # the cosine of the steepest leaky mode's angle
_REDUCED_TOLERANCE = 5e-4  # of a unit mode, outside the reduced basis. Wavenumbers are off by its square
_FALSE_LOSS = 3  # times that of the lossiest mode that is kept
_SHAPE_WEIGHT = 0.2  # in matching a mode of the sea: enough to settle a tie of its number
_SURFACE_WEIGHT = 300  # against the overlap, in a mode's sign. It decides if the mode has a twentieth of its size there


class Solved(NamedTuple):
    """At one frequency."""

    wavenumbers: np.ndarray  # (ocean, mode)
    water: np.ndarray  # (ocean, function, mode): the coefficients of `in_water`
    vectors: np.ndarray  # (ocean, coordinate, mode)
    # (ocean, 2, mode), of leaky modes: the sum of the shares of those before each, and its own share above the tail
    labels: np.ndarray = np.zeros(0)


def in_water(count: int, fractions: np.ndarray) -> np.ndarray:
    """(..., function): the water's first functions, at fractions of its depth."""
    return functions_at(count, fractions)[..., 1:].astype(np.float32)


class Column:
    """For trapped modes at some frequencies, near these (frequency, mode) wavenumbers, in the first of the oceans."""

    def __init__(
        self, oceans: Sequence[Ocean], frequencies_hz: np.ndarray, wavenumbers: np.ndarray, deepest_m: float
    ) -> None:
        self.ocean, self.frequencies_hz = oceans[0], frequencies_hz
        ocean, omega, k = self.ocean, 2 * np.pi * frequencies_hz, wavenumbers.real
        water = [speed for _, speed in ocean.sound_speed]
        # In deeper water the same modes are longer, but for those that a duct holds.
        media: list[tuple] = [(np.sqrt(deepest_m * ocean.water_depth_m), min(water), min(water))]
        media += [(1.2 * m.thickness_m, *sorted([m.top_speed_m_s, m.bottom_speed_m_s])) for m in ocean.sediment]
        degrees, tail_m = [], self._tail_m()
        for thickness_m, slow, fast in media:
            turning = np.sqrt(np.max((1.01 * omega / slow) ** 2 - k.min(axis=1) ** 2).clip(0)) * thickness_m
            decay = np.sqrt(np.max(k.max(axis=1) ** 2 - (omega / fast) ** 2).clip(0)) * thickness_m
            degrees.append(int(max(0.52 * turning, 2 * np.sqrt(decay))) + _SPARE_DEGREE)
        self.mesh = Mesh(oceans, degrees + [_TAIL_DEGREE] * len(tail_m), tail_m)
        # Every mode has one sign down to here, within the first quarter of the steepest one's wavelength.
        self.shallow = in_water(degrees[0], np.array([0.8 / degrees[0]]))[0] * np.sqrt(ocean.water_depth_m / 2)

    def _tail_m(self) -> np.ndarray:
        return _growing(*self.ocean.halfspace.speed_m_s / self.frequencies_hz[[-1, 0]] * [1, _TAIL_WAVELENGTHS])

    def problem(self, oceans: slice, deeper_m: float) -> Problem:
        """Of these oceans, with this much more water."""
        return Problem(self, oceans, deeper_m)


def trapped(ocean: Ocean, frequency_hz: float, top_speed_m_s: float) -> Solved:
    """The modes that KRAKEN would find, up to a phase speed."""
    speeds = min(speed for _, speed in ocean.sound_speed), min(top_speed_m_s, ocean.halfspace.speed_m_s)
    ends = 2 * np.pi * frequency_hz / np.array([speeds])
    column = Column([ocean], np.array([frequency_hz]), ends, ocean.water_depth_m)
    every = column.problem(slice(1), 0).solve(0, column.mesh.size - 2)
    return Solved(*(part[..., : max(1, np.sum(every.wavenumbers.real > ends[0, 1]))] for part in every[:3]))


class LeakyColumn(Column):
    """For one frequency. Its half-space ends in complex depths, so its modes add up to the whole field."""

    def __init__(
        self, oceans: Sequence[Ocean], frequency_hz: float, range_km: tuple[float, float], deepest_m: float
    ) -> None:
        self.range_km, ocean = range_km, oceans[0]
        self.heard_m = min(1000 * range_km[0], _HEARD_DEPTHS * ocean.water_depth_m)
        # A bounce loses a neper or so, if it is steep enough to leak.
        angle = np.arctan(2 * _HEARD_NEPERS * ocean.water_depth_m / self.heard_m)
        top = 2 * np.pi * frequency_hz / min(speed for _, speed in ocean.sound_speed)
        trapped = 2 * np.pi * frequency_hz / ocean.halfspace.speed_m_s
        self.least = max(min(top * np.cos(angle), 0.85 * trapped), _STEEPEST * top)
        super().__init__(oceans, np.array([frequency_hz]), np.array([[top, self.least]]), deepest_m)

    def _tail_m(self) -> np.ndarray:
        bottom, frequency_hz = self.ocean.halfspace, self.frequencies_hz[0]
        wavelength_m = bottom.speed_m_s / frequency_hz
        loss_db = bottom.attenuation_db_per_wavelength * law_factor(bottom.attenuation_law, frequency_hz)
        wavelengths = min(1000 * self.range_km[1] / wavelength_m, _LATERAL_DB / (loss_db + 1e-9))
        return _TURN * wavelength_m * _growing(0.5, max(1, _FRESNEL_SHARE * np.sqrt(wavelengths) - 0.5))

    def problem(self, oceans: slice, deeper_m: float) -> Problem:
        return LeakyProblem(self, oceans, deeper_m)

    def heard(self) -> Solved:
        """The first ocean's modes that reach the nearest range."""
        every = self.problem(slice(1), 0).solve(0, self.mesh.size)
        losses = np.where(every.wavenumbers[0].real > self.least, -every.wavenumbers[0].imag, np.inf)
        least = losses.min(initial=losses[np.isfinite(losses)].max(), where=every.labels[0, 1] > 0.5)
        return Solved(*(part[..., (losses - least) * self.heard_m < _HEARD_NEPERS] for part in every))

    def nearest(self, wavenumbers: np.ndarray) -> Solved:
        """The first ocean's modes that have these wavenumbers."""
        every = self.problem(slice(1), 0).solve(0, self.mesh.size)
        order = linear_sum_assignment(abs(wavenumbers[:, None] - every.wavenumbers))[1]
        return Solved(*(part[..., order] for part in every))


def _growing(first: float, last: float) -> np.ndarray:
    return np.geomspace(first, last, int(np.ceil(np.log(last / first) / np.log(_TAIL_GROWTH))) + 1)


class Problem:
    """Trapped modes of some oceans, numbered in order of wavenumber. Matrices are (ocean, row, column)."""

    def __init__(self, column: Column, oceans: slice, deeper_m: float) -> None:
        self.column, (mass, potential, stiffness, self.losses) = column, column.mesh.matrices(oceans, deeper_m)
        self.root = root = np.linalg.inv(np.linalg.cholesky(mass[:, 1:-1, 1:-1]))  # it makes the mass the identity
        self.potential, self.stiffness = (root @ each[:, 1:-1, 1:-1] @ root.mT for each in (potential, stiffness))

    def _modes(self, frequency_hz: float, like: Solved | int, basis: np.ndarray | None) -> Solved:
        """With all coefficients in the place of the water's, and any signs."""
        omega2, count = (2 * np.pi * frequency_hz) ** 2, like if isinstance(like, int) else like.vectors.shape[2]
        matrix = omega2 * self.potential - self.stiffness
        squares, vectors = np.linalg.eigh(matrix if basis is None else basis.T @ matrix @ basis)
        squares, vectors = squares[:, : -count - 1 : -1], vectors[..., : -count - 1 : -1].copy()
        vectors = vectors if basis is None else basis @ vectors
        own = np.zeros((len(vectors), self.column.mesh.size, count))
        np.matmul(self.root.mT, vectors, out=own[:, 1:-1])
        # Loss is a perturbation, as in KRAKEN.
        loss = sum(_form(matrix, own[:, rows]) * law_factor(law, frequency_hz) for rows, matrix, law in self.losses)
        return Solved(np.sqrt(squares - 2j * omega2 * loss), own[:, 1:], vectors)

    def solve(self, f: int, like: Solved | int, basis: np.ndarray | None = None) -> Solved:
        """So many modes, or those that follow from the first ocean of `like`."""
        column, degree = self.column, self.column.mesh.degrees[0]
        solved = self._modes(column.frequencies_hz[f], like, basis)
        water, signs = solved.water[:, [degree - 1, *range(degree - 1)]], np.ones((1, 1, 1))
        if not isinstance(like, int):
            # A mode's sign under the surface holds however much its shape changes.
            under = (column.shallow @ water) * (column.shallow @ like.water[0]).conj()
            agreement = np.einsum("cm,ocm->om", like.vectors[0].conj(), solved.vectors) + _SURFACE_WEIGHT * under
            signs = np.where(agreement.real < 0, -1, 1)[:, None]
        return solved._replace(water=single(water * signs), vectors=solved.vectors * signs)


class LeakyProblem(Problem):
    """Its matrices are complex and symmetric. One `root`, the nominal ocean's, serves all oceans."""

    def __init__(self, column: Column, oceans: slice, deeper_m: float) -> None:
        self.column, (mass, potential, stiffness, losses) = column, column.mesh.matrices(oceans, deeper_m)
        for rows, matrix, law in losses:
            potential[:, rows, rows] -= 2j * law_factor(law, column.frequencies_hz[0]) * matrix
        self.matrix = ((2 * np.pi * column.frequencies_hz[0]) ** 2 * potential - stiffness)[:, 1:-1, 1:-1]
        self.mass, nominal = mass[:, 1:-1, 1:-1], column.mesh.matrices(slice(1), deeper_m).mass[0, 1:-1, 1:-1]
        self.root = np.linalg.inv(np.linalg.cholesky(nominal.real)).astype(complex)

    def _modes(self, frequency_hz: float, like: Solved | int, basis: np.ndarray | None) -> Solved:
        directions = self.root.T if basis is None else self.root.T @ basis
        mass, matrix = self.mass @ directions, self.matrix @ directions
        squares, vectors = np.linalg.eig(np.linalg.solve(*(hermitian(directions) @ each for each in (mass, matrix))))
        vectors = np.take_along_axis(vectors, np.argsort(-squares.real)[:, None], 2)
        own = directions @ vectors
        norms = np.sum(own * (mass @ vectors), axis=1)
        # This quotient squares the error of a reduced basis.
        squares = np.sum(own * (matrix @ vectors), axis=1) / norms
        shares = (
            1
            - (
                np.sum(own * (self.mass.imag.copy() @ own.view(float)).view(complex), axis=1)
                * _TURN
                / _TURN.imag
                / norms
            ).real
        )
        if not isinstance(like, int):  # a reduced basis has false modes, which are very lossy, and must not be counted
            shares *= np.sqrt(squares).imag > _FALSE_LOSS * like.wavenumbers[0].imag.min()
        labels, scales = np.stack([shares.cumsum(axis=1) - shares / 2, shares.clip(0, 1)], axis=1), norms**-0.5
        vectors = (vectors if basis is None else basis @ vectors) * (scales / abs(scales))[:, None]
        solved = Solved(np.sqrt(squares), own * scales[:, None], vectors, labels)
        if isinstance(like, int):
            return solved
        order = _matched(like, solved)
        return Solved(
            np.take_along_axis(solved[0], order, 1), *(np.take_along_axis(p, order[:, None], 2) for p in solved[1:])
        )


def _matched(like: Solved, solved: Solved) -> np.ndarray:
    """(ocean, mode of `like`): the sea's modes keep their order, and the tail's, which cross them, their shapes."""
    (number, share), (numbers, shares) = like.labels[0, :, :, None], solved.labels.swapaxes(0, 1)[:, :, None]
    overlaps = abs(hermitian(like.vectors[0]) @ solved.vectors) ** 2
    costs = share * (number - numbers) ** 2 + (share - shares) ** 2 - (1 + _SHAPE_WEIGHT - share) * overlaps
    return np.array([linear_sum_assignment(each)[1] for each in costs])


def _form(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ocm,ocm->om", matrix @ vectors, vectors)


def single(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)


def reduced_basis(vectors: np.ndarray) -> np.ndarray:
    """The few directions that hold all these (ocean, coordinate, mode) vectors."""
    sizes, directions = np.linalg.eigh(np.mean(vectors @ hermitian(vectors), axis=0))
    return np.ascontiguousarray(directions[:, sizes > _REDUCED_TOLERANCE**2])
