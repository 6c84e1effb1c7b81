"""Tables that are polynomials in the ocean's parameters, and the choice of their terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_GROWTH = 1.25  # of the number of terms, in each round of their choice
_LOOK_AHEAD = 4  # powers
_STALLED = 0.9  # three rounds, which double the terms, must cut the error to this


@dataclass(frozen=True)
class Polynomial:
    """Parameters are scaled to [-1, 1]. The first term is the constant, and each term's divisors are terms too."""

    exponents: np.ndarray  # (term, parameter)
    table: np.ndarray  # (..., term, frequency, mode)

    @classmethod
    def constant(cls, values: np.ndarray, parameters: int = 0) -> Polynomial:
        return cls(np.zeros((1, parameters), int), values[..., None, :, :])

    @property
    def nominal(self) -> np.ndarray:
        return self.table[..., 0, :, :]

    @cached_property
    def _divided(self) -> np.ndarray:
        """(parameter, term): the term that is left when each is divided by the parameter."""
        index = {term.tobytes(): number for number, term in enumerate(self.exponents)}
        lowered = (self.exponents - np.eye(self.exponents.shape[1], dtype=int)[:, None]).clip(0)
        return np.array([[index[term.tobytes()] for term in each] for each in lowered], int).reshape(-1, len(index))

    def terms(self, oceans: np.ndarray, derivatives: bool = False) -> np.ndarray:
        """(ocean, row, term). Row 0 holds the monomials; with `derivatives`, row 1 + p their derivatives by p."""
        values = monomials(self.exponents, oceans)
        rows = [values[:, None], values[:, self._divided] * self.exponents.T] if derivatives else [values[:, None]]
        return np.concatenate(rows, axis=1, dtype=np.float32)

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Polynomial:
        return Polynomial(self.exponents, np.ascontiguousarray(change(self.table)))

    def extended(self, gradients: np.ndarray) -> Polynomial:
        """With a further parameter for each of the (..., parameter, frequency, mode) gradients."""
        (terms, count), more = self.exponents.shape, gradients.shape[-3]
        exponents = np.block([[self.exponents, np.zeros((terms, more))], [np.zeros((more, count)), np.eye(more)]])
        gradients = np.broadcast_to(gradients, (*self.table.shape[:-3], *gradients.shape[-3:]))
        return Polynomial(exponents.astype(int), np.concatenate([self.table, gradients], axis=-3))


def monomials(exponents: np.ndarray, oceans: np.ndarray) -> np.ndarray:
    """(ocean, term)"""
    powers = oceans[..., None] ** np.arange(exponents.max(initial=0) + 1)
    values = np.ones((len(oceans), len(exponents)))
    for parameter in np.flatnonzero(exponents.any(axis=0)):
        values *= powers[:, parameter, exponents[:, parameter]]
    return values


def regressed(exponents: np.ndarray, oceans: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(term, ...) coefficients from (ocean, ...) values. They are exact in the first ocean, the nominal one."""
    solver = np.linalg.pinv(monomials(exponents[1:], oceans[: len(values)])).astype(values.real.dtype)
    return np.concatenate([values[:1], np.tensordot(solver, values - values[0], 1)])


def chosen_terms(oceans: np.ndarray, values: np.ndarray, active: np.ndarray, goal: float, most: int) -> np.ndarray:
    """The exponents that best fit (ocean, column) values, until the RMS length of a row's error is `goal`.

    Only `active` parameters take part. Terms are added greedily, each after all its divisors.
    """
    oceans, values = oceans[: len(values)], values - values[0]
    values = np.hstack([values.real, values.imag] if np.iscomplexobj(values) else [values], dtype=float)
    if values.shape[1] > len(values):  # the same row lengths in fewer columns
        sizes, directions = np.linalg.eigh(values @ values.T)
        values = directions * np.sqrt(sizes.clip(0))
    axes = np.eye(len(active), dtype=int)[active]
    terms = np.vstack([np.zeros((1, len(active)), int), axes])
    errors = [np.inf] * 3
    while len(terms) < most and len(axes):
        basis = np.linalg.qr(monomials(terms[1:], oceans))[0]
        left = values - basis @ (basis.T @ values)
        # The last factor makes the error that of an ocean that was not fitted.
        errors.append(np.sqrt(np.sum(left**2) * len(left)) / (len(left) - len(terms)))
        if errors[-1] < goal or errors[-1] > _STALLED * errors[-4]:
            break
        raised, divisors = np.unique((terms[:, None] + axes).reshape(-1, len(active)), axis=0, return_counts=True)
        have = {term.tobytes() for term in terms}
        new = raised[(divisors == np.count_nonzero(raised, axis=1)) & [term.tobytes() not in have for term in raised]]
        # A ripple shows only in high powers, so a term is also worth a share of what its next powers would gain.
        ahead = np.arange(_LOOK_AHEAD)[:, None, None] * np.eye(len(active), dtype=int)[new.argmax(axis=1)]
        columns = monomials((new + ahead).reshape(-1, len(active)), oceans)
        columns -= basis @ (basis.T @ columns)
        gains = np.sum((columns.T @ left) ** 2, axis=1) / (np.sum(columns**2, axis=0) + 1e-30)
        gains = np.max(gains.reshape(_LOOK_AHEAD, -1) / np.arange(1, _LOOK_AHEAD + 1)[:, None], axis=0)
        count = min(int(_GROWTH * len(terms)) + 1, most) - len(terms)
        terms = np.vstack([terms, new[np.argsort(-gains)[:count]]])
    return terms
