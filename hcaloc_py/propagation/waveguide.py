"""Mode tables for one ocean, or for a family of oceans as polynomials in its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hcaloc_py.config.schema import Source


@dataclass(frozen=True)
class Waveguide:
    """Each table has a `term` axis of polynomial coefficients; one known ocean has a single term.

    Ocean parameters are scaled to [-1, 1]. Frequencies with fewer modes are padded with zero shapes.
    """

    exponents: np.ndarray  # (term, parameter); the first term is the constant, the nominal ocean
    wavenumbers: np.ndarray  # (term, frequency, mode) complex, rad/m
    source_shapes: np.ndarray  # (depth, term, frequency, mode), from the surface down
    receiver_shapes: np.ndarray  # (term, frequency, mode, sensor), or one sensor if all share a depth
    depth_step_m: float
    field_error: float = 0.0  # RMS and relative, against the solver in held-out oceans of the family

    @property
    def parameter_count(self) -> int:
        return self.exponents.shape[1]

    @property
    def max_depth_m(self) -> float:
        return self.depth_step_m * (len(self.source_shapes) - 1)

    @property
    def depths_m(self) -> np.ndarray:
        return self.depth_step_m * np.arange(len(self.source_shapes))

    @cached_property
    def mode_counts(self) -> np.ndarray:
        present = self.receiver_shapes[0].any(axis=-1)
        return present.shape[1] - present[:, ::-1].argmax(axis=1)

    def in_ocean(self, ocean: np.ndarray) -> "Waveguide":
        """The one waveguide of the family at the scaled parameters `ocean`."""
        terms = monomials(self.exponents, ocean[None])[:, 0]
        return replace(
            self,
            exponents=np.zeros((1, 0), int),
            wavenumbers=np.tensordot(terms, self.wavenumbers, 1),
            source_shapes=np.einsum("nc,zcfm->znfm", terms.astype(np.float32), self.source_shapes),
            receiver_shapes=np.tensordot(terms.astype(np.float32), self.receiver_shapes, 1),
        )

    def of_frequencies(self, chosen: np.ndarray) -> "Waveguide":
        return replace(
            self,
            wavenumbers=self.wavenumbers[:, chosen].copy(),
            source_shapes=self.source_shapes[:, :, chosen].copy(),
            receiver_shapes=self.receiver_shapes[:, chosen].copy(),
        )

    def padded(self, modes: int) -> "Waveguide":
        more = (0, modes - self.wavenumbers.shape[-1])
        return replace(
            self,
            wavenumbers=np.pad(self.wavenumbers, ((0, 0), (0, 0), more), "edge"),
            source_shapes=np.pad(self.source_shapes, ((0, 0), (0, 0), (0, 0), more)),
            receiver_shapes=np.pad(self.receiver_shapes, ((0, 0), (0, 0), more, (0, 0))),
        )

    def nominal(self) -> "Waveguide":
        tables = self.wavenumbers[:1], self.source_shapes[:, :1].copy(), self.receiver_shapes[:1]
        return Waveguide(np.zeros((1, 0), int), *tables, self.depth_step_m, self.field_error)

    def mode_powers(self, source: Source) -> np.ndarray:
        """(frequency, mode): each mode's share of what the sensors hear from the nearest range, over depths."""
        loss = self.wavenumbers[0].imag
        heard = np.exp(2000 * source.range_km[0] * (loss - loss.max(axis=1, keepdims=True)))
        heard *= (self.receiver_shapes[0] ** 2).mean(axis=-1)
        power = heard * self.nominal_shapes(np.linspace(*source.depth_m, 64)) ** 2
        return (power / power.sum(axis=2, keepdims=True)).mean(axis=0)

    def audible(self, source: Source, neglected_power: float) -> "Waveguide":
        """Without the high modes that together carry less than this share of the power."""
        keep = self.mode_powers(source)[:, ::-1].cumsum(axis=1)[:, ::-1] > neglected_power
        modes = keep.sum(axis=1).max()
        return replace(
            self,
            wavenumbers=self.wavenumbers[..., :modes].copy(),
            source_shapes=self.source_shapes[..., :modes].copy(),
            receiver_shapes=(self.receiver_shapes * keep[..., None])[:, :, :modes].copy(),
        )

    def nominal_shapes(self, depths_m: np.ndarray) -> np.ndarray:
        """(depth, frequency, mode)"""
        return self.nominal().shapes_at(depths_m[None], np.ones((1, 1, 1)))[0][0, :, 0]

    def shapes_at(self, depth_m: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mode shapes (path, point, row, frequency, mode), and the first row's derivative by depth.

        `depth_m` is (path, point), and `terms` (path or 1, row, term), as `monomials` gives it. Interpolation is cubic.
        """
        position = depth_m.ravel() / self.depth_step_m
        first = np.clip(np.floor(position).astype(int) - 1, 0, len(self.source_shapes) - 4)
        x = (position - first)[:, None]
        value = x ** np.arange(4) @ _LAGRANGE
        gradient = (np.arange(1, 4) * x ** np.arange(3)) @ _LAGRANGE[1:] / self.depth_step_m
        weights = np.stack([value, gradient], axis=1).astype(np.float32)
        table = self.source_shapes.reshape(len(self.source_shapes), -1)
        coefficients = np.empty((len(position), 2, table.shape[1]), np.float32)
        for row in np.unique(first):
            coefficients[first == row] = weights[first == row] @ table[row : row + 4]
        coefficients = coefficients.reshape(*depth_m.shape, 2, terms.shape[-1], -1)
        terms = terms[:, None].astype(np.float32)
        shapes, by_depth = terms @ coefficients[:, :, 0], terms[:, :, :1] @ coefficients[:, :, 1]
        shape = (*depth_m.shape, -1, *self.source_shapes.shape[2:])
        return shapes.reshape(shape), by_depth.reshape(shape)


# Coefficients, by rising power, of the cubics that are 1 at one of x = 0, 1, 2, 3 and 0 at the others.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(4.0), increasing=True))


def monomials(exponents: np.ndarray, oceans: np.ndarray, derivatives: bool = False) -> np.ndarray:
    """(ocean, row, term). Row 0 holds the monomials; with `derivatives`, row 1 + p their derivatives by p."""
    parameters = np.arange(exponents.shape[1])
    powers = oceans[..., None] ** np.arange(exponents.max(initial=0) + 1)
    rows = [powers[:, parameters, exponents].prod(axis=-1)]
    for p in parameters if derivatives else ():
        lowered = np.maximum(exponents - (parameters == p), 0)
        rows.append(exponents[:, p] * powers[:, parameters, lowered].prod(axis=-1))
    return np.stack(rows, axis=1)
