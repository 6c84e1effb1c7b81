"""Modes as a moving source excites them, at any frequencies."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from hcaloc_py.config.schema import Site
from hcaloc_py.propagation.polynomial import Polynomial
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.propagation.waveguide import Waveguide

_NODE_STEP = 0.02  # relative step between the frequencies at which a band is solved


def doppler_waveguide(site: Site, offsets: dict[str, float], frequencies_hz: np.ndarray) -> Waveguide:
    """A waveguide whose one parameter is the source's outward speed v, in m/s.

    Each mode left the source a time r / u ago, where u is its group speed, so its phase is k r (1 - v / u).
    """
    low, high = np.log(frequencies_hz[[0, -1]])
    nodes = np.exp(np.linspace(low, high, int((high - low) / _NODE_STEP) + 4))
    if len(frequencies_hz) <= len(nodes):
        nodes = np.unique(frequencies_hz[:, None] * [1, 1.0001, 1.0002])
    solved = solve_waveguide(site, offsets, nodes)
    home = solved.source_shapes
    agreement = np.sum(home[:, 1:] * home[:, :-1].conj(), axis=0).real
    signs = np.vstack([np.ones_like(agreement[:1]), np.where(agreement < 0, -1, 1).cumprod(axis=0)])

    def spread(table: np.ndarray, derivative: int = 0) -> np.ndarray:
        """(..., frequency, mode) from (..., node, mode). A mode that is cut off is zero."""
        fine = np.zeros((*table.shape[:-2], len(frequencies_hz), table.shape[-1]), table.dtype)
        for mode in range(table.shape[-1]):
            if (known := solved.mode_counts > mode).sum() > 1:
                inside = frequencies_hz >= nodes[known][0] * (1 - 1e-9)
                spline = CubicSpline(nodes[known], table[..., known, mode], axis=-1)
                fine[..., inside, mode] = spline(frequencies_hz[inside], derivative)
        return fine

    k, per_hz = (spread(solved.horizontal.nominal, derivative) for derivative in (0, 1))
    delay = -k.real * per_hz.real / (2 * np.pi)
    sources, receivers = (
        Polynomial.constant(spread(part.nominal * np.float32(signs)), 1) for part in solved.polynomials[1:]
    )
    return replace(
        solved,
        horizontal=Polynomial.constant(np.where(k == 0, 1, k)).extended(delay[:, None]),
        sources=sources,
        receivers=receivers,
        uneven=None if solved.uneven is None else spread(solved.uneven),
    )
