"""A source's vector as a sum of the modes' wavefronts, with Gaussian amplitudes (docs/calibration.md, Eq. 1-2)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hcaloc_py.frontend.steering import Steering
from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.whitening import principal_beams

_NEGLECTED_SHARE = 1e-6  # of the power, in one principal direction: single precision holds little more
# The array SNRs that a vector may have. Half of the prior is on none, since a source need not sound every tone.
_SNRS = np.concatenate([[0], np.geomspace(1, 1e5, 15)]).astype(np.float32)
_LOG_PRIOR = np.log(np.where(_SNRS > 0, 0.5 / (len(_SNRS) - 1), 0.5))


class Split(NamedTuple):
    """Vectors, parted into signal and noise."""

    coordinates: np.ndarray  # (frame, frequency, direction)
    snrs: np.ndarray  # (frame, frequency, SNR, direction): of each direction, at each array SNR
    posterior: np.ndarray  # (frame, frequency, SNR)
    noise: np.ndarray  # (frame, frequency): its power at one sensor
    evidence: np.ndarray  # (frame,): the log Bayes factor over a vector that may point anywhere

    def gains(self, repeats: int = 1) -> np.ndarray:
        """(frame, frequency, direction): the Wiener filter, where so many frames may share their amplitudes."""
        return (self.posterior[:, :, None] @ (1 - 1 / (1 + repeats * self.snrs)))[:, :, 0]


@dataclass(frozen=True)
class ModalSpan:
    beams: np.ndarray  # (frame, frequency, direction, sensor): orthonormal, or zero for padding
    shares: np.ndarray  # (frame, frequency, direction): of the signal's power
    live: np.ndarray  # (frame, sensor)
    nulled: np.ndarray | int = 0  # (frame, frequency): dimensions that the vectors lack

    @classmethod
    def of_beams(cls, beams: np.ndarray, live: np.ndarray, nulled: np.ndarray | int) -> ModalSpan:
        """From (frame, frequency, beam, sensor), each with its power, and the (sensor,) that are live."""
        powers, directions = principal_beams(beams)
        shares = (powers.clip(0) / (powers.sum(axis=2, keepdims=True) + TINY)).astype(np.float32)
        return cls(directions, shares * (shares > _NEGLECTED_SHARE), np.tile(live, (len(beams), 1)), nulled)

    @classmethod
    def at(cls, steering: Steering, azimuth_deg: np.ndarray, range_km: np.ndarray, live: np.ndarray) -> ModalSpan:
        modes = steering.mode_beams(azimuth_deg, range_km).astype(complex)
        modes *= np.sqrt(steering.mode_powers / (power(modes) + 1e-60))[..., None]
        modes *= live[:, None, None]
        if modes.shape[2] > modes.shape[3]:  # more modes than sensors
            modes = np.asarray(np.linalg.qr(modes, mode="r"))
        shares = np.zeros(modes.shape[:3])
        for f, count in enumerate(steering.waveguide.mode_counts):
            own = modes[:, f, :count]
            values, vectors = np.linalg.eigh(own @ hermitian(own))
            shares[:, f, :count], own[:] = values[:, ::-1], hermitian(vectors[..., ::-1]) @ own
        shares *= shares > _NEGLECTED_SHARE
        count = np.count_nonzero(shares, axis=2).max(initial=1)
        modes, shares = modes[:, :, :count], shares[:, :, :count]
        beams = modes / np.sqrt(np.where(shares > 0, shares, np.inf))[..., None]
        shares = shares / (shares.sum(axis=2, keepdims=True) + TINY)
        return cls(beams.astype(np.complex64), shares.astype(np.float32), live)

    def lowest(self, frequencies: int) -> ModalSpan:
        return replace(self, beams=self.beams[:, :frequencies], shares=self.shares[:, :frequencies])

    def split(self, vectors: np.ndarray) -> Split:
        """Of (frame, frequency, sensor) vectors."""
        sensors = (self.live.sum(axis=1)[:, None] - self.nulled).astype(np.float32)[..., None]
        coordinates, total = np.matvec(self.beams, vectors), power(vectors)[..., None] + TINY
        snrs = _SNRS[:, None] * self.shares[:, :, None]
        held = np.matvec(snrs / (1 + snrs), abs(coordinates) ** 2) / total
        left = np.maximum(1 - held, 1 / _SNRS[-1])
        joint = _LOG_PRIOR - np.log1p(snrs).sum(axis=3) - sensors * np.log(left)
        evidence = logsumexp(joint, axis=2, keepdims=True)
        posterior = np.exp((joint - evidence).clip(-40)).astype(np.float32)
        noise = np.vecdot(posterior, left * total / np.maximum(sensors - 1, 1))
        return Split(coordinates, snrs, posterior, noise, evidence.sum(axis=(1, 2)))

    def vectors(self, coordinates: np.ndarray) -> np.ndarray:
        """(frame, frequency, sensor) from (frame, frequency, direction)."""
        return np.vecmat(coordinates, self.beams).conj()

    def leverages(self, gains: np.ndarray) -> np.ndarray:
        """(frame, frequency, sensor): the diagonal of the filter that has these gains."""
        return np.vecmat(gains, self.beams.real**2 + self.beams.imag**2)
