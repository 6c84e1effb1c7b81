"""The paper's features (Eq. 3-5)."""

from functools import cached_property

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.config.systems import Paper
from hcaloc_py.frontend import small_eigh
from hcaloc_py.numerics import hermitian, phasor
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import along_and_across

_BYTES_AT_ONCE = 6_000_000  # of snapshots: enough to hide the cost of NumPy calls, and within the cache
_TINY = np.finfo(np.float32).tiny


def leading_eigenvectors(values: np.ndarray, count: int) -> np.ndarray:
    """(..., count, sensor): unit eigenvectors of the covariance of (..., sensor, snapshot), largest first."""
    *batch, sensors, snapshots = values.shape
    values = values.reshape(-1, sensors, snapshots)

    def product(values: np.ndarray) -> np.ndarray:
        # P^H P shares its non-zero eigenvalues with the covariance P P^H (Eq. 3), so the smaller one serves.
        return hermitian(values) @ values if snapshots < sensors else values @ hermitian(values)

    def unit_vectors(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
        vectors = vectors @ values.swapaxes(1, 2) if snapshots < sensors else np.ascontiguousarray(vectors)
        parts = vectors.view(vectors.real.dtype)
        parts *= (1 / np.maximum(np.sqrt(np.vecdot(parts, parts)), _TINY))[..., None]
        return vectors

    with np.errstate(all="ignore"):
        vectors, solved = small_eigh.leading(product(values), count)
        vectors = unit_vectors(vectors, values)
    rest = values[~solved].astype(np.complex128)
    vectors[~solved] = unit_vectors(np.linalg.eigh(product(rest))[1][..., : -count - 1 : -1].swapaxes(1, 2), rest)
    return vectors.reshape(*batch, count, sensors)


def plane_waves(site: Site, azimuth_deg: np.ndarray) -> np.ndarray:
    """(frequency, sensor, bearing): conjugate plane waves at the water's fastest speed, real at the centre."""
    wavenumbers = 2 * np.pi * site.signal.tones_hz / max(speed for _, speed in site.ocean.sound_speed)
    along_m, _ = along_and_across(site.array.offsets_m, azimuth_deg)
    return phasor(-wavenumbers[:, None, None] * np.ascontiguousarray(along_m.T))


class PaperFeatures:
    """An eigenvector's phase is arbitrary, so a rule fixes it: one weighted sum of it is real and positive.

    With `first_sensor`, that is its first element. With `centre`, it is its plane-wave beam at the bearing
    where the frame's first eigenvectors are strongest, which puts phase zero at the array's centre.
    """

    def __init__(self, site: Site, settings: Paper) -> None:
        self.eigenvectors = settings.eigenvectors
        self.references = np.eye(site.array.count, 1, dtype=np.complex64)[None]
        if settings.phase == "centre":
            wavelengths = np.hypot(*site.array.offsets_m.T).max() * site.signal.tones_hz[-1] / SOUND_M_S
            bearings = 360 * int(wavelengths / 15 + 1)  # at least two to a beamwidth
            self.references = plane_waves(site, np.arange(bearings) * 360 / bearings)

    def __call__(self, observation: Observation) -> np.ndarray:
        """(estimate, frequency x eigenvector x 2 x sensor): real parts, then imaginary parts (Eq. 5)."""
        _, frequencies, sensors, _ = observation.values.shape
        features = np.empty((observation.estimates, frequencies, self.eigenvectors, 2, sensors), np.float32)
        step = max(1, _BYTES_AT_ONCE // (observation.values[0].nbytes * observation.span))
        for start in range(0, len(features), step):
            rows = slice(start, start + step)
            vectors = self._turned(leading_eigenvectors(observation.windows(rows), self.eigenvectors))
            features[rows, :, :, 0], features[rows, :, :, 1] = vectors.real, vectors.imag
        return features.reshape(len(features), -1)

    @cached_property
    def _half_circle(self) -> np.ndarray:
        """(frequency, real or imaginary part, sensor, bearing)."""
        half = np.split(self.references, 2, axis=2)[0]
        return np.stack([half.real, half.imag], axis=1)

    def _strongest(self, first: np.ndarray) -> np.ndarray:
        """Each frame's best reference. Opposite bearings have conjugate waves, so they share four real products."""
        shared, opposed = np.zeros((2, len(first), self._half_circle.shape[3]), np.float32)
        for vectors, waves in zip(first.swapaxes(0, 1), self._half_circle):
            parts = (np.concatenate([vectors.real, vectors.imag]) @ waves).reshape(4, *shared.shape)
            shared += np.einsum("ptb,ptb->tb", parts, parts)
            opposed += parts[1] * parts[2] - parts[0] * parts[3]
        return np.hstack([shared + 2 * opposed, shared - 2 * opposed]).argmax(axis=1)

    def _turned(self, vectors: np.ndarray) -> np.ndarray:
        strongest = self._strongest(vectors[:, :, 0]) if self.references.shape[2] > 1 else [0]
        sums = vectors @ np.moveaxis(self.references[:, :, strongest], 2, 0)[..., None]
        vectors *= phasor(-np.angle(sums))
        return vectors


def unpack(features: np.ndarray, frequencies: int, sensors: int) -> np.ndarray:
    """(..., frequency, eigenvector, sensor) complex, from (..., dimension)."""
    parts = features.reshape(*features.shape[:-1], frequencies, -1, 2, sensors)
    return parts[..., 0, :] + 1j * parts[..., 1, :]


def shuffle_eigenvectors(features: np.ndarray, rng: np.random.Generator, frequencies: int, sensors: int) -> None:
    """Put each frame's eigenvectors after the first in a random order, in place.

    One source leaves only noise in them. A network that sees them in any order cannot learn that noise by heart.
    """
    for frame in features.reshape(-1, frequencies, features.shape[-1] // (frequencies * 2 * sensors), 2 * sensors):
        frame[:, 1:] = frame[:, 1 + rng.permutation(frame.shape[1] - 1)]
