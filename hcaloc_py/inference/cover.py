"""The few oceans to search in, so that nearly every ocean of a family is close to one (docs/methods.md)."""

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.inference.likelihood import Subspace, real_products
from hcaloc_py.propagation.family import from_uniform, prior_sigmas
from hcaloc_py.propagation.field import POSITION, Propagator, Sources

# Radians between two oceans' replicas, once range and depth have made up what they can. Within this, the true peak
# keeps over four fifths of its height, and so stands above the sidelobes of a wrong ocean.
_REACH = 0.45
_COVERED = 0.99
_POSITIONS, _DRAWS = 24, 1500


def _metric(site: Site, propagator: Propagator) -> np.ndarray:
    """(parameter, parameter): the squared turn of a replica that no move of the source undoes."""
    (low, high), names, tones_hz = site.source.limits, propagator.ocean_names, site.signal.tones_hz
    drawn = np.random.default_rng(0).uniform(low, high, (8 * _POSITIONS, 3))
    positions = drawn[np.argsort(~propagator.geometry.reachable(drawn), kind="stable")[:_POSITIONS], None]
    sources = Sources(positions, np.zeros((_POSITIONS, len(names))), np.zeros(_POSITIONS))
    field = propagator.replicas_and_jacobian(sources, tones_hz)[:, None]
    jacobian = Subspace.of(field).jacobian(field, np.full((1, len(tones_hz), 1), 1 / len(tones_hz)))
    turns = real_products(jacobian, jacobian).astype(float)
    place, ocean = ([propagator.names.index(name) for name in each] for each in (POSITION[1:], names))
    coupling = turns[:, place][:, :, ocean]
    undone = coupling.swapaxes(1, 2) @ np.linalg.pinv(turns[:, place][:, :, place]) @ coupling
    return np.mean(turns[:, ocean][:, :, ocean] - undone, axis=0)


def covering_oceans(site: Site, propagator: Propagator, most: int, attempt: int) -> np.ndarray:
    """(ocean, parameter), scaled: the nominal one, and then each that is close to most of those still left out.

    The first attempt leaves at zero what hardly turns a replica. A later one has other oceans, in which all varies.
    """
    if not (names := propagator.ocean_names):
        return np.zeros((1, 0))
    sigmas = prior_sigmas(names)
    sizes, axes = np.linalg.eigh(_metric(site, propagator) * np.outer(sigmas, sigmas))
    axes, sizes = axes[:, sizes > (_REACH / 4) ** 2], sizes[sizes > (_REACH / 4) ** 2]
    draws = from_uniform(names, np.random.default_rng(attempt).uniform(-1, 1, (_DRAWS, len(names))))
    draws[0] = 0
    along = draws / sigmas @ axes
    points = (along * np.sqrt(sizes)).astype(np.float32)
    lengths = np.sum(points**2, axis=1)
    distances, reach = lengths + lengths[:, None] - 2 * points @ points.T, _REACH
    while True:  # if `most` oceans are too few, they are spread more thinly
        close, chosen = distances < reach**2, [0]
        left = ~close[0]
        gains = close[left].sum(axis=0)
        while left.mean() > 1 - _COVERED and len(chosen) < most:
            chosen.append(int(gains.argmax()))
            gains -= close[left & close[chosen[-1]]].sum(axis=0)
            left &= ~close[chosen[-1]]
        if left.mean() <= 1 - _COVERED or most == 1:
            return draws[chosen] if attempt else (along[chosen] @ axes.T * sigmas).clip(-1, 1)
        reach *= 1.1
