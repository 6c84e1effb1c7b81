"""The few oceans to search in, so that nearly every ocean of a family is close to one (docs/methods.md)."""

from functools import cache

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


class Cover:
    """Oceans are (ocean, parameter), scaled. It gives at most `most` at a time."""

    def __init__(self, site: Site, propagator: Propagator, most: int) -> None:
        self.names, self.most = propagator.ocean_names, most
        self.sigmas, self.oceans = prior_sigmas(self.names), cache(self._oceans)
        metric = _metric(site, propagator) if self.names else np.zeros((0, 0))
        sizes, axes = np.linalg.eigh(metric * np.outer(self.sigmas, self.sigmas))
        self.axes, self.sizes = axes[:, sizes > (_REACH / 4) ** 2], sizes[sizes > (_REACH / 4) ** 2]

    def _points(self, oceans: np.ndarray) -> np.ndarray:
        """In coordinates in which distance is the replicas' turn."""
        return (oceans / self.sigmas @ self.axes * np.sqrt(self.sizes)).astype(np.float32)

    def _oceans(self, attempt: int) -> np.ndarray:
        """The nominal one, and then each that is close to most of those still left out.

        The first attempt leaves at zero what hardly turns a replica. A later one has other oceans, in which all varies.
        """
        if not len(self.sizes):
            return np.zeros((1, len(self.names)))
        draws = from_uniform(self.names, np.random.default_rng(attempt).uniform(-1, 1, (_DRAWS, len(self.names))))
        draws[0] = 0
        points = self._points(draws)
        lengths = np.sum(points**2, axis=1)
        distances, reach = lengths + lengths[:, None] - 2 * points @ points.T, _REACH
        while not (chosen := _covering(distances < reach**2, self.most)):
            reach *= 1.1  # `most` oceans are too few, so they are spread more thinly
        projection = np.eye(len(self.names)) if attempt else self.axes @ self.axes.T
        return (draws[chosen] / self.sigmas @ projection * self.sigmas).clip(-1, 1)

    def near(self, ocean: np.ndarray, count: int) -> np.ndarray:
        """This ocean, and itself moved to each of the nearest that cover the family."""
        steps = (self.oceans(0) - ocean) / self.sigmas @ self.axes @ self.axes.T * self.sigmas
        nearest = np.argsort(np.sum(self._points(steps) ** 2, axis=1))[:count]
        return np.vstack([ocean, ocean + steps[nearest]]).clip(-1, 1)


def _covering(close: np.ndarray, most: int) -> list[int]:
    """Rows of this symmetric matrix, from the first on, that are close to nearly all. None, if `most` are too few."""
    chosen, left = [0], ~close[0]
    gains = close[left].sum(axis=0)
    while left.mean() > 1 - _COVERED:
        if len(chosen) == most:
            return []
        chosen.append(int(gains.argmax()))
        gains -= close[left & close[chosen[-1]]].sum(axis=0)
        left &= ~close[chosen[-1]]
    return chosen
