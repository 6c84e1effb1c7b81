"""The linear map that leaves one source in white noise (docs/sources.md, Eq. 1)."""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.numerics import hermitian, power

_ROUNDING = 1e-6  # of the strongest direction's power, in single precision


@dataclass(frozen=True, eq=False)
class NoiseRoot:
    """It is told from others by identity, so that what is worked out from it can be cached."""

    inverse: np.ndarray  # (frequency, sensor, sensor): the Hermitian inverse square root of the noise's covariance
    confounding: float = 1  # the factor on variances among the modes, for what that leaves in doubt


@dataclass(frozen=True)
class Whitener:
    """First the noise is made white, and then other sources are projected out."""

    noise: NoiseRoot | None = None
    nulls: np.ndarray | None = None  # (frame, frequency, null, sensor): orthonormal beams, or zero for padding

    def select(self, frames: slice | np.ndarray) -> Whitener:
        return self if self.nulls is None else replace(self, nulls=self.nulls[frames])

    def snapshots(self, values: np.ndarray) -> np.ndarray:
        """(frame, frequency, sensor, snapshot)"""
        values = self.noise.inverse @ values if self.noise else values
        return values if self.nulls is None else values - hermitian(self.nulls) @ (self.nulls @ values)

    def beams(self, beams: np.ndarray) -> np.ndarray:
        """(frame, frequency, beam, sensor): conjugate fields, as they are after the map."""
        beams = beams @ self.noise.inverse if self.noise else beams
        return beams if self.nulls is None else beams - (beams @ hermitian(self.nulls)) @ self.nulls

    def fields(self, fields: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """(..., row, frequency, sensor), of these (...) frames."""
        return self.select(frames).beams(fields.conj().swapaxes(-2, -3)).conj().swapaxes(-2, -3)

    def nulling(self, beams: np.ndarray, least: np.ndarray | float = 0, most: int | None = None) -> Whitener:
        """With further nulls: the directions in which these beams have over the `least` power. `most` is of all."""
        floor = _ROUNDING * power(beams @ self.noise.inverse if self.noise else beams).max(axis=2, keepdims=True)
        powers, directions = principal_beams(self.beams(beams))
        kept = powers > np.maximum(least, floor)
        if most is not None:
            kept &= np.arange(kept.shape[2]) < most - np.reshape(self.ranks, (*np.shape(self.ranks), 1))
        if not (count := kept.sum(axis=2).max()):
            return self
        new = (directions * kept[..., None])[:, :, :count]
        return replace(self, nulls=new if self.nulls is None else np.concatenate([self.nulls, new], axis=2))

    @property
    def ranks(self) -> np.ndarray | int:
        """(frame, frequency): the dimensions that are projected out."""
        return 0 if self.nulls is None else np.rint(power(self.nulls).sum(axis=2)).astype(int)


def principal_beams(beams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The powers of the orthonormal beams that span these (..., beam, sensor), strongest first, and those beams."""
    wide = beams.astype(complex)
    powers, vectors = (part[..., ::-1] for part in np.linalg.eigh(wide @ hermitian(wide)))
    scale = powers.clip(1e-12 * powers[..., :1] + 1e-60)[..., None] ** -0.5
    return powers, (hermitian(vectors) @ wide * scale).astype(np.complex64)
