"""The noise's covariance, as a sum of known kinds whose levels are fitted to the recording (docs/sources.md, Eq. 2)."""

from functools import cached_property

import numpy as np
from scipy.special import j0

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.whitening import NoiseRoot

# Of the covariance's eigenvalues, over their mean. Taking noise as white adds about this share to an error's variance.
_NOTABLE_VARIANCE = 0.1
_MODE_GROUPS = 12
_SECTORS, _SECTOR_RAYS = 6, 24  # of elevation, for the sound from overhead that no mode holds
_BEARING_SECTORS, _SHIPPING_KM = 24, 50.0
_ITERATIONS, _SETTLED = 10, 0.003
_FEWEST_SNAPSHOTS, _TEST_SNAPSHOTS, _FIT_SNAPSHOTS = 24, 80, 480  # the last gives each level to about 5%
_LOADING = 0.003  # of the mean power: no model of the field is good enough to gain from a quieter direction
_SOURCE_SHARE = 4  # one in so many of a frame's directions, the strongest, may be sources'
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
            beams = steering.beams(azimuth_deg, np.full(rays, _SHIPPING_KM))
            beams = (beams * np.sqrt(steering.beam_powers, dtype=np.float32)[..., None]).swapaxes(0, 1)
            beams = beams.reshape(len(kinds), -1, sensors)
            kinds[:, sector] = hermitian(beams) @ beams
        return kinds

    @cached_property
    def _kinds(self) -> list[np.ndarray]:
        """Each frequency's (kind, sensor, sensor) covariances, of unit mean power."""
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
            both = np.concatenate([groups, sectors, shipping[f]])
            kinds.append(both / (np.einsum("qkk->q", both).real / sensors + 1e-30)[:, None, None])
        return kinds

    def fitted(self, values: np.ndarray, live: np.ndarray) -> NoiseRoot | None:
        """From (frame, frequency, sensor, snapshot) that may hold sources. None where the noise is as good as white."""
        sensors, columns = int(live.sum()), values.shape[3]
        removed = max(1, min(sensors, columns) // _SOURCE_SHARE)
        values = values[values.any(axis=(1, 2, 3))][:, :, live]
        if len(values) * (columns - removed) < _FEWEST_SNAPSHOTS or not _may_be_coloured(values):
            return None
        values = _spread(values, _FIT_SNAPSHOTS // (columns - removed))
        kinds = [each[:, live][:, :, live] for each in self._kinds]
        chance = 3 * (sensors + len(kinds[-1])) / (sensors * len(values) * (columns - removed))
        root = inverse = np.tile(np.eye(sensors, dtype=complex), (len(kinds), 1, 1))
        for iteration in range(_ITERATIONS):
            # Until it is roughly whitened, the noise of a few modes would pass for sources.
            whitened = _without_sources(inverse.astype(np.complex64) @ values, 0, removed if iteration else 0)
            model = np.array([_weighted_fit(*each) for each in zip(kinds, inverse, whitened)])
            change = _variance(inverse @ model @ inverse)
            model *= sensors / (np.einsum("fkk->f", model).real + 1e-60)[:, None, None]
            powers, vectors = np.linalg.eigh(model)
            powers = powers.clip(_LOADING)
            root, inverse = ((vectors * powers[:, None] ** each) @ hermitian(vectors) for each in (0.5, -0.5))
            # A first step shows only part of the colour, since the strongest of it is taken for sources.
            if change < (_SETTLED if iteration else _NOTABLE_VARIANCE / 4 + chance):
                break
        if _variance(root @ root) < _NOTABLE_VARIANCE + chance:
            return None
        whole = np.zeros((len(kinds), len(live), len(live)), np.complex64)
        whole[:, live[:, None] & live] = inverse.reshape(len(kinds), -1)
        return NoiseRoot(whole)


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, max(1, count)).astype(int))]


def _variance(covariances: np.ndarray) -> float:
    """Of the eigenvalues over their mean, as a mean over frequency."""
    traces = np.einsum("fkk->f", covariances).real + 1e-30
    return float(np.mean(covariances.shape[1] * power(covariances, (1, 2)) / traces**2)) - 1


def _may_be_coloured(values: np.ndarray) -> bool:
    """A quick test of sphericity, which spares most recordings the fit."""
    sample = _spread(values[:, :: -(-values.shape[1] // 8)], -(-_TEST_SNAPSHOTS // (values.shape[3] - 1)))
    sensors, snapshots = values.shape[2], len(sample) * (values.shape[3] - 1)
    chance = max(0, sensors - 4) / snapshots  # what is left of a sample's own scatter, less its strongest direction
    return _variance(_without_sources(sample, 1, 1)) - chance > _NOTABLE_VARIANCE / 2


def _without_sources(values: np.ndarray, least: int, most: int) -> np.ndarray:
    """The (frequency, sensor, sensor) covariance, with each frame's sources set to the level of the rest.

    Those are its `least` strongest directions, and up to `most` that are over the noise's Marchenko-Pastur edge. Each
    frame counts alike, so that a loud one does not rule.
    """
    frames, frequencies, sensors, columns = values.shape
    powers, vectors = (part[..., ::-1] for part in np.linalg.eigh((hermitian(values) @ values).astype(complex)))
    counts, powers = np.arange(most + 1), powers.clip(0)
    rest = powers[..., ::-1].cumsum(axis=2)[..., ::-1][..., counts]
    levels = rest / (sensors - counts) + 1e-7 * powers[..., :1] + TINY
    edges = levels * (np.sqrt(sensors - counts + 1) + np.sqrt(columns - counts + 1)) ** 2 / (columns - counts)
    count = np.max(counts * (powers[..., counts - 1] > edges), axis=2, keepdims=True).clip(least)
    level = np.take_along_axis(levels, count, axis=2)
    scale = np.where(np.arange(columns) < count, powers + TINY, level).clip(level * 1e-3) ** -0.5
    rows = (values @ (vectors * scale[:, :, None]).astype(np.complex64)).transpose(1, 2, 0, 3)
    rows = rows.reshape(frequencies, sensors, -1)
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
