"""The noise's covariance, as a sum of known kinds whose levels are fitted to the recording (docs/sources.md, Eq. 2)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import j0

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.propagation.ambient import SHIPPING_KM, surface_powers
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.whitening import NoiseRoot

# Of the covariance's eigenvalues, over their mean. Taking noise as white adds about this share to an error's variance.
_NOTABLE_VARIANCE = 0.1
_MODE_GROUPS = 24
# A weak source's power in a mode is much like noise in it. Where each mode's level has to be fitted, the variance of
# range and depth is this many times that in known noise, on validation tracks of a vertical line.
_CONFOUNDING = 4.0
_SECTORS, _SECTOR_RAYS = 6, 24  # of elevation, for the sound from overhead that no mode holds
_BEARING_SECTORS = 24
_ITERATIONS, _WITH_SOURCES, _SETTLED, _KEPT = 16, 2, 0.001, 0.2
_FEWEST_SNAPSHOTS, _TEST_SNAPSHOTS, _FIT_SNAPSHOTS = 24, 80, 480  # the last gives each level to about 5%
_LOADING = 0.003  # of the mean power: no model of the field is good enough to gain from a quieter direction
_SOURCE_SHARE = 3  # one in so many of a frame's directions, the strongest, may be sources'
_LARGEST_ARRAY = 128  # of sensors. Past it, only their own noises are fitted, since the rest would take seconds


class NoiseModel:
    def __init__(self, site: Site, waveguide: Waveguide, steering: Steering) -> None:
        """`waveguide` has the steep modes too, which the surface's noise is in, and no source at the site's ranges."""
        self.site, self.waveguide, self.steering = site, waveguide.nominal(), steering

    def _shipping(self) -> np.ndarray:
        """(frequency, sector, sensor, sensor): of far sources that are spread over each sector of bearing."""
        steering, sensors = self.steering, self.site.array.count
        sectors = min(_BEARING_SECTORS, int(2 * steering.top_wavenumber * steering.radius_m))
        kinds = np.zeros((len(steering.wavenumbers), sectors, sensors, sensors), np.complex64)
        for sector in range(sectors):
            rays = steering.bearing_cells // 2 // sectors + 2
            azimuth_deg = (sector + (np.arange(rays) + 0.5) / rays) * 360 / sectors
            beams = steering.beams(azimuth_deg, np.full(rays, SHIPPING_KM))
            beams = (beams * np.sqrt(steering.beam_powers, dtype=np.float32)[..., None]).swapaxes(0, 1)
            beams = beams.reshape(len(kinds), -1, sensors)
            kinds[:, sector] = hermitian(beams) @ beams
        return kinds

    @cached_property
    def _kinds(self) -> list[np.ndarray]:
        """Each frequency's (kind, sensor, sensor) covariances, of unit mean power. The first is the wind's."""
        site, guide = self.site, self.waveguide
        offsets_m, sensors = site.array.offsets_m, site.array.count
        if sensors > _LARGEST_ARRAY:
            return [np.zeros((0, sensors, sensors))] * len(guide.mode_counts)
        apart_m = np.linalg.norm(offsets_m[:, None] - offsets_m, axis=2)
        depths_m = np.broadcast_to(site.sensor_depths_m[0], sensors)
        # Most arrays have few distinct spacings.
        pairs = np.round(apart_m + 1j * (depths_m[:, None] - depths_m), 2)
        spacings, where = np.unique(pairs, return_inverse=True)
        rays = np.linspace(-np.pi / 2, np.pi / 2, 2 * _SECTORS * _SECTOR_RAYS + 1)[1::2].reshape(_SECTORS, -1, 1)
        kinds, shipping = [], self._shipping()
        for f, (frequency_hz, count) in enumerate(zip(site.signal.tones_hz, guide.mode_counts)):
            k, shapes = guide.wavenumbers[f, :count].real, guide.receiver_shapes[f, :count] * np.ones(sensors)
            modal = j0(k[:, None] * spacings.real)[:, where] * shapes[:, :, None] * shapes[:, None].conj()
            groups = np.add.reduceat(modal, np.unique(np.arange(_MODE_GROUPS) * count // _MODE_GROUPS))
            free = 2 * np.pi * frequency_hz / SOUND_M_S
            phases = (free * np.sin(rays) * spacings.imag).astype(np.float32)
            waves = j0((free * np.cos(rays) * spacings.real).astype(np.float32)) * np.cos(rays)
            sectors = (np.mean(waves * np.cos(phases), 1) + 1j * np.mean(waves * np.sin(phases), 1))[:, where]
            wind = np.tensordot([surface_powers(guide, f)], modal, 1)
            kinds.append(_of_unit_power(np.concatenate([wind, groups, sectors, shipping[f]])))
        return kinds

    def fitted(
        self, values: np.ndarray, live: np.ndarray, replicas: np.ndarray | None = None, faint: bool = False
    ) -> NoiseRoot | None:
        """From (frame, frequency, sensor, snapshot) that may hold sources. None where the noise is as good as white.

        `replicas` are the (frame, frequency, sensor) fields of a source that has been located. A `faint` colour counts
        too: it costs a position nothing, but may pass for a source.
        """
        sensors, columns = int(live.sum()), values.shape[3]
        most, frames = max(1, min(sensors, columns) // _SOURCE_SHARE), np.flatnonzero(values.any(axis=(1, 2, 3)))
        if len(frames) * (columns - most) < _FEWEST_SNAPSHOTS or not (faint or may_be_coloured(values, live)):
            return None
        frames = _spread(frames, _FIT_SNAPSHOTS // (columns - most))
        sample = _Sample(values[frames][:, :, live], most, None if replicas is None else replicas[frames][:, :, live])
        every = [each[:, live][:, :, live] for each in self._kinds]
        models = [every] if self.steering.ring_like else [[each[:1] for each in every], every]
        inverses = list(map(sample.whitener, models))
        # Schwarz's criterion. A level that stays at zero is no parameter, and about half do.
        sizes = [sum(sensors + len(each) / 2 for each in kinds) for kinds in models]
        costs = [sample.cost(each) for each in inverses] + np.log(len(frames) * columns) / 2 * np.array(sizes)
        inverse = inverses[best := costs.argmin()]
        notable = faint or _variance(np.linalg.inv(inverse @ inverse)) > _NOTABLE_VARIANCE
        if not (notable and costs[best] < sample.cost(np.eye(sensors))):
            return None
        whole = np.zeros((len(every), len(live), len(live)), np.complex64)
        whole[:, live[:, None] & live] = inverse.reshape(len(every), -1)
        return NoiseRoot(whole, _CONFOUNDING if best else 1)


class _Sample(NamedTuple):
    values: np.ndarray
    most: int  # sources in a frame
    replicas: np.ndarray | None

    def refitted(self, kinds: list[np.ndarray], inverse: np.ndarray, with_sources: bool = False) -> np.ndarray:
        """(frequency, sensor, sensor): one step on from the covariance whose inverse root this is."""
        single = inverse.astype(np.complex64)
        known = None if self.replicas is None else np.matvec(single, self.replicas)
        sources = (0, 0) if with_sources else (int(known is None), self.most)
        whitened = _without_sources(single @ self.values, *sources, known)
        return np.array([_weighted_fit(*each) for each in zip(kinds, inverse, whitened)])

    def cost(self, inverse: np.ndarray) -> float:
        """Less the log-likelihood. A frame may hold sources, each at the price of what noise alone gains by one."""
        single, (sensors, columns) = inverse.astype(np.complex64), self.values.shape[2:]
        whitened, counts, along = single @ self.values, np.arange(self.most + 1), 0
        if self.replicas is not None:
            known = _unit(np.matvec(single, self.replicas))
            heard = hermitian(known) @ whitened
            whitened, sensors, along = (
                whitened - known @ heard,
                sensors - 1,
                np.log(
                    np.maximum(power(heard), power(whitened).mean(axis=2, keepdims=True) * ~known.any(axis=2)) + TINY
                ),
            )
        powers = np.linalg.eigvalsh((hermitian(whitened) @ whitened).astype(complex))[..., ::-1]
        levels, edge = _levels(powers, sensors, counts), (1 + np.sqrt(sensors / columns)) ** 2
        own = np.log(np.maximum(powers[..., : self.most], levels[..., 1:])) + edge - 1 - np.log(edge)
        costs = (sensors - counts) * np.log(levels) + np.insert(own.cumsum(axis=2), 0, 0, axis=2) + along
        return float(columns * np.sum(costs.min(axis=2) - 2 * np.linalg.slogdet(inverse)[1]))

    def whitener(self, kinds: list[np.ndarray]) -> np.ndarray:
        """The inverse root of the fitted covariance.

        Noise that is set too low passes for a source, and stays so. The levels therefore come down from above: first
        they hold the sources too, and then each step keeps a share of the last.
        """
        sensors, model = self.values.shape[2], _without_sources(self.values, 0, 0)
        inverse = np.tile(np.eye(sensors, dtype=complex), (len(kinds), 1, 1))
        for iteration in range(_ITERATIONS):
            model = _of_unit_power(self.refitted(kinds, inverse, iteration < _WITH_SOURCES) + _KEPT * model)
            change, (powers, vectors) = _variance(inverse @ model @ inverse), np.linalg.eigh(model)
            inverse = (vectors * powers.clip(_LOADING)[:, None] ** -0.5) @ hermitian(vectors)
            if iteration >= _WITH_SOURCES and change < _SETTLED:
                break
        return inverse


def _unit(fields: np.ndarray) -> np.ndarray:
    """As columns. A distant field's square could underflow in single precision."""
    return (fields / np.sqrt(power(fields.astype(complex)) + 1e-60)[..., None]).astype(np.complex64)[..., None]


def _of_unit_power(covariances: np.ndarray) -> np.ndarray:
    return covariances / (np.einsum("qkk->q", covariances).real / covariances.shape[1] + 1e-60)[:, None, None]


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, max(1, count)).astype(int))]


def _variance(covariances: np.ndarray) -> float:
    """Of the eigenvalues over their mean, as a mean over frequency."""
    traces = np.einsum("fkk->f", covariances).real + 1e-30
    return float(np.mean(covariances.shape[1] * power(covariances, (1, 2)) / traces**2)) - 1


def may_be_coloured(values: np.ndarray, live: np.ndarray) -> bool:
    """Whether there may be more than one source in white noise. This quick test spares most recordings the fit."""
    frames = np.flatnonzero(values.any(axis=(1, 2, 3)))
    if len(frames) * (values.shape[3] - 1) < _FEWEST_SNAPSHOTS:
        return False
    for wanted in (_TEST_SNAPSHOTS, _FIT_SNAPSHOTS):  # in few snapshots, what a taper mixes passes for colour
        sample = values[_spread(frames, -(-wanted // (values.shape[3] - 1))), :: -(-values.shape[1] // 8)][:, :, live]
        sensors, snapshots = sample.shape[2], len(sample) * (values.shape[3] - 1)
        chance = max(0, sensors - 4) / snapshots  # what is left of a sample's own scatter, less its strongest direction
        if _variance(_without_sources(sample, 1, 1)) - chance < _NOTABLE_VARIANCE / 2:
            return False
    return True


def _levels(powers: np.ndarray, sensors: int, counts: np.ndarray) -> np.ndarray:
    """(..., count): the noise's, if so many of these eigenvalues, strongest first, are sources'."""
    rest = powers.clip(0)[..., ::-1].cumsum(axis=-1)[..., ::-1][..., counts]
    return rest / (sensors - counts) + 1e-7 * powers[..., :1] + TINY


def _without_sources(values: np.ndarray, least: int, most: int, known: np.ndarray | None = None) -> np.ndarray:
    """The (frequency, sensor, sensor) covariance, with each frame's sources set to the level of the rest.

    Those are a `known` (frame, frequency, sensor) field, the `least` strongest directions, and up to `most` that are
    over the noise's Marchenko-Pastur edge. Each frame counts alike, so that a loud one does not rule.
    """
    frames, frequencies, sensors, columns = values.shape
    if known is not None:
        known = _unit(known)
        values, sensors = values - known @ (hermitian(known) @ values), sensors - 1
    powers, vectors = (part[..., ::-1] for part in np.linalg.eigh((hermitian(values) @ values).astype(complex)))
    counts, powers = np.arange(most + 1), powers.clip(0)
    levels = _levels(powers, sensors, counts)
    edges = levels * (np.sqrt(sensors - counts + 1) + np.sqrt(columns - counts + 1)) ** 2 / (columns - counts)
    count = np.max(counts * (powers[..., counts - 1] > edges), axis=2, keepdims=True).clip(least)
    level = np.take_along_axis(levels, count, axis=2)
    scale = np.where(np.arange(columns) < count, powers + TINY, level).clip(level * 1e-3) ** -0.5
    rows = values @ (vectors * scale[:, :, None]).astype(np.complex64)
    rows = (rows if known is None else np.concatenate([rows, known], axis=3)).transpose(1, 2, 0, 3)
    rows = rows.reshape(frequencies, values.shape[2], -1)
    return (rows @ hermitian(rows)).astype(complex) / frames


def _weighted_fit(kinds: np.ndarray, inverse: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """A step of Fisher scoring: least squares on the whitened covariance, with no level under zero."""
    from scipy.optimize import nnls

    sensors, shared = len(inverse), inverse @ kinds @ inverse
    flat, own = shared.reshape(len(kinds), sensors**2), abs(inverse @ inverse) ** 2
    mixed = np.vecdot(inverse.T, (shared @ inverse).swapaxes(1, 2)).real
    gram = np.block([[own, mixed.T], [mixed, (flat.conj() @ flat.T).real]])
    target = np.concatenate([(inverse @ whitened @ inverse).diagonal().real, (flat.conj() @ whitened.ravel()).real])
    scale = (gram.diagonal() + 1e-30) ** -0.5
    lower = np.linalg.cholesky(gram * np.outer(scale, scale) + 1e-6 * np.eye(len(gram)))
    levels = scale * nnls(lower.T, np.linalg.solve(lower, scale * target), maxiter=20 * len(gram))[0]
    return np.diag(levels[:sensors]) + np.tensordot(levels[sensors:], kinds, 1) + 1e-30 * np.eye(sensors)
