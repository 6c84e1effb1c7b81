"""Modes as a moving source excites them, at any frequencies."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from hcaloc_py.config.schema import Site
from hcaloc_py.numerics import hermitian, power
from hcaloc_py.propagation.polynomial import Polynomial
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.propagation.waveguide import Waveguide

_NODE_STEP = 0.02  # relative step between the frequencies at which a band is solved


def _followed(solved: Waveguide, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (3, mode): where the modes of a node are at it and at the next two, and their signs; 0 if they are lost."""
    shapes, counts = solved.source_shapes[:, first : first + 3], solved.mode_counts[first : first + 3]
    orders, kept = np.tile(np.arange(shapes.shape[2]), (3, 1)), np.arange(shapes.shape[2]) < counts[0]
    for node in (1, 2):
        rows = np.arange(counts[node])
        if shapes.imag.any():  # leaky modes do not keep their order
            here, there = shapes[:, 0, : counts[0]], shapes[:, node, : counts[node]]
            distances = power(here, 0)[:, None] + power(there, 0) - 2 * abs((hermitian(here) @ there).real)
            rows, columns = linear_sum_assignment(distances)
            orders[node, rows] = columns
        kept &= np.isin(orders[0], rows)
    agreement = np.sum(shapes[:, :1].conj() * np.take_along_axis(shapes, orders[None], 2), axis=0).real
    return np.where(kept, orders, 0), np.where(agreement < 0, -1, 1) * kept


def doppler_waveguide(site: Site, offsets: dict[str, float], frequencies_hz: np.ndarray) -> Waveguide:
    """A waveguide whose one parameter is the source's outward speed v, in m/s.

    Each mode left the source a time r / u ago, where u is its group speed, so its phase is k r (1 - v / u).
    """
    low, high = np.log(frequencies_hz[[0, -1]])
    nodes = np.exp(np.linspace(low, high, int((high - low) / _NODE_STEP) + 4))
    if len(frequencies_hz) <= len(nodes):
        nodes = np.unique(frequencies_hz[:, None] * [1, 1.0001, 1.0002])
    solved = solve_waveguide(site, offsets, nodes)
    # Each frequency takes a parabola through three nodes from the one below it, where none of its modes is cut off.
    firsts = (np.searchsorted(nodes, frequencies_hz * (1 + 1e-9)) - 1).clip(0, len(nodes) - 3)
    orders, signs = map(np.array, zip(*(_followed(solved, first) for first in np.unique(firsts))))
    orders, signs = (each[np.unique(firsts, return_inverse=True)[1]] for each in (orders, signs))
    three = firsts[:, None] + np.arange(3)
    weights = np.linalg.inv((nodes[three] - frequencies_hz[:, None])[..., None] ** np.arange(3))[..., None]

    def spread(table: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(..., frequency, mode) from (..., node, mode), with (frequency, 3, mode) factors."""
        factors = factors.astype(table.real.dtype)
        first, second, third = (table[..., three[:, n, None], orders[:, n]] * factors[:, n] for n in range(3))
        return np.ascontiguousarray(first + second + third)

    k, per_hz = (spread(solved.horizontal.nominal, weights[:, derivative]) for derivative in (0, 1))
    delay = -k.real * per_hz.real / (2 * np.pi)
    sources, receivers = (
        Polynomial.constant(spread(part.nominal, weights[:, 0] * signs), 1) for part in solved.polynomials[1:]
    )
    return replace(
        solved,
        horizontal=Polynomial.constant(k).extended(delay[:, None]),
        sources=sources,
        receivers=receivers,
        uneven=None if solved.uneven is None else spread(solved.uneven, weights[:, 0]),
    )
