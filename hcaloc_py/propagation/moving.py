"""Modes as a moving source excites them, at any frequencies."""

import numpy as np
from scipy.interpolate import CubicSpline

from hcaloc_py.config.schema import Site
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
    grid = len(solved.source_shapes)
    shapes = np.concatenate([solved.source_shapes[:, 0], np.moveaxis(solved.receiver_shapes[0], 2, 0)])
    agreement = np.sum(shapes[:, 1:] * shapes[:, :-1], axis=0)
    shapes[:, 1:] *= np.where(agreement < 0, -1, 1).cumprod(axis=0)

    modes = shapes.shape[2]
    wavenumbers = np.zeros((2, len(frequencies_hz), modes), complex)
    wavenumbers[0] = 1
    fine = np.zeros((len(shapes), 2, len(frequencies_hz), modes), np.float32)
    for mode in range(modes):
        known = solved.mode_counts > mode
        if known.sum() > 1:
            inside = frequencies_hz >= nodes[known][0] * (1 - 1e-9)
            at, k = frequencies_hz[inside], CubicSpline(nodes[known], solved.wavenumbers[0, known, mode])
            wavenumbers[:, inside, mode] = k(at), -k(at).real * k(at, 1).real / (2 * np.pi)
            fine[:, 0, inside, mode] = CubicSpline(nodes[known], shapes[:, known, mode], axis=1)(at)
    receivers = np.moveaxis(fine[grid:], 0, -1).copy()
    return Waveguide(np.array([[0], [1]]), wavenumbers, fine[:grid], receivers, solved.depth_step_m)
