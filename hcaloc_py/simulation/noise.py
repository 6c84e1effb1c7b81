"""Noise that is not white: from the surface, from distant ships, and of each sensor (docs/simulation.md)."""

from functools import lru_cache

import numpy as np

from hcaloc_py.config.schema import World
from hcaloc_py.numerics import hermitian, phasor, power
from hcaloc_py.propagation.ambient import shipping_powers, surface_powers
from hcaloc_py.propagation.field import Propagator, along_and_across

_SENSOR_STREAM = 1000  # beyond the groups of tracks
_NEGLECTED_SHARE = 1e-4  # of the strongest mode's power
_NODES_STEP = 32


def sensor_levels(world: World) -> np.ndarray:
    """(sensor,): the amplitude of each one's white noise, whose mean power is 1. It is the same in every track."""
    draws = np.random.default_rng([world.seed, _SENSOR_STREAM]).standard_normal(world.array.count)
    levels = 10 ** (world.noise.sensor_spread_db * draws / 20)
    return (levels / np.sqrt(np.mean(levels**2))).astype(np.float32)


def _modes(propagator: Propagator, index: int) -> tuple[np.ndarray, np.ndarray]:
    """At one frequency: wavenumbers, and (mode, sensor) shapes."""
    guide = propagator.waveguide
    count = guide.mode_counts[index]
    shapes = np.broadcast_to(guide.receiver_shapes[index, :count], (count, len(propagator.offsets_m)))
    return guide.wavenumbers[index, :count], shapes


def surface_covariance(propagator: Propagator, index: int) -> np.ndarray:
    """(sensor, sensor), to a factor."""
    from scipy.special import j0

    k, shapes = _modes(propagator, index)
    offsets_m = propagator.offsets_m
    apart_m, pairs = np.unique(np.linalg.norm(offsets_m[:, None] - offsets_m, axis=2), return_inverse=True)
    covariance = np.zeros(pairs.shape, complex)
    for wavenumber, weight, shape in zip(k.real, surface_powers(propagator.waveguide, index), shapes):
        covariance += weight * np.outer(shape, shape.conj()) * j0(wavenumber * apart_m)[pairs]
    return covariance


@lru_cache(maxsize=4)
def _gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in (0, 1), and the roots of their weights."""
    from scipy.special import roots_legendre

    nodes, weights = roots_legendre(count)
    return (nodes + 1) / 2, np.sqrt(weights, dtype=np.float32)


def shipping_covariance(propagator: Propagator, index: int, sector_deg: tuple[float, float]) -> np.ndarray:
    """(sensor, sensor), to a factor, of many far ships, spread evenly over a sector. Their modes are uncorrelated."""
    (k, shapes), weights = _modes(propagator, index), shipping_powers(propagator.waveguide, index)
    weights /= np.max(weights * power(shapes))
    first_deg, last_deg = sector_deg
    width_deg = (last_deg - first_deg) % 360 or 360 * (last_deg != first_deg)
    turn = k.real.max() * 2 * np.hypot(*propagator.offsets_m.T).max() * np.radians(width_deg)
    # Gauss's rule needs a node for each four radians that the phase between two sensors turns through.
    nodes, sizes = _gauss_legendre(_NODES_STEP * (int(turn / 4 / _NODES_STEP) + 2))
    along_m = along_and_across(propagator.offsets_m, first_deg + width_deg * nodes)[0]
    covariance = np.zeros((shapes.shape[1],) * 2, complex)
    for mode in np.flatnonzero(weights * power(shapes) > _NEGLECTED_SHARE):
        waves = phasor(k[mode].real * along_m.T, sizes)
        covariance += weights[mode] * np.outer(shapes[mode], shapes[mode].conj()) * (waves @ hermitian(waves))
    return covariance


def ambient_levels(world: World, frequencies_hz: np.ndarray) -> np.ndarray:
    """(2, frequency): the mean power of the surface's noise and of the ships', over that of the white noise."""
    noise, centre_hz = world.noise, np.sqrt(np.prod(world.signal.tones_hz[[0, -1]]))
    levels_db = np.array([-np.inf if level is None else level for level in (noise.surface_db, noise.shipping_db)])
    return 10 ** ((levels_db[:, None] + noise.slope_db_per_octave * np.log2(frequencies_hz / centre_hz)) / 10)


def ambient_covariance(world: World, propagator: Propagator) -> np.ndarray:
    """(frequency, sensor, sensor): of the sea's noise at the propagator's frequencies, over unit white noise."""
    sensors = len(propagator.offsets_m)
    total = np.zeros((len(propagator.frequencies_hz), sensors, sensors), np.complex64)
    for index, (surface, shipping) in enumerate(ambient_levels(world, propagator.frequencies_hz).T):
        if surface:
            part = surface_covariance(propagator, index)
            total[index] += surface * part / part.diagonal().real.mean()
        if shipping:
            part = shipping_covariance(propagator, index, world.noise.shipping_azimuth_deg)
            total[index] += shipping * part / part.diagonal().real.mean()
    return total


def noise_covariance(world: World, propagator: Propagator) -> np.ndarray:
    """(frequency, sensor, sensor): of all the noise but snaps, at sensors of unit gain."""
    return ambient_covariance(world, propagator) + np.diag(sensor_levels(world) ** 2)


def square_root(covariance: np.ndarray) -> np.ndarray:
    """The Hermitian one, which changes smoothly with frequency as the covariance does."""
    powers, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(powers.clip(0))[..., None, :]) @ hermitian(vectors)
