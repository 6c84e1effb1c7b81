"""The score and information of the sensors' errors, with each frame's own unknowns profiled out.

docs/calibration.md, Eq. 3-4.
"""

from typing import NamedTuple

import numpy as np

from hcaloc_py.calibration.paths import Paths
from hcaloc_py.calibration.span import ModalSpan
from hcaloc_py.numerics import TINY, hermitian

_LEAST_MISFIT = 1e-3  # of the signal's power: that of the modes which the steering leaves out
_ROUNDING = 2e-6  # of a sum in single precision, with room to spare. Nothing is divided by less
_SHARED_MISFIT = 3  # neighbouring tones share the model's errors. Set on simulated oceans at the edge of their spreads


class Scores(NamedTuple):
    """The errors are each sensor's east, north, log gain and phase, flattened from (4, sensor)."""

    score: np.ndarray  # (error,)
    information: np.ndarray  # (error, error)
    steps: np.ndarray  # (frame, unknown): the frames' own, if the errors stay
    coupling: np.ndarray  # (frame, unknown, error): what a step of the errors takes from those
    dispersion: float  # the score's variance over the information
    gross: float  # the most information that a sensor's phase has, before the signal's own share is taken off


def scores(
    span: ModalSpan,
    vectors: np.ndarray,
    alike: np.ndarray,
    wavenumbers: np.ndarray,
    paths: Paths,
    spreads: np.ndarray,
    off: np.ndarray,
) -> Scores:
    """`spreads` are those of a frame's unknowns, and `off` how many of those each lies from its prior's centre."""
    frames, frequencies, sensors = vectors.shape
    split, repeats = span.split(vectors), frames * frequencies
    # All frames and tones may stray alike from the modes' stated powers, so together they count that prior once.
    wiener, wide = split.gains(), split.gains(repeats).clip(max=1 - _ROUNDING)
    signal = span.vectors(wiener * split.coordinates)
    residual = vectors - span.vectors(wide * split.coordinates)
    noise = split.noise[..., None]
    weights = 2 / (noise + _LEAST_MISFIT / sensors * alike[:, None, None]) * vectors.any(axis=2, keepdims=True)

    # Each sensor's own noise is in both the signal and the residual. Their mean product is taken off.
    expected = span.live[:, None] - span.leverages(1 - (1 - wide) * (1 - wide + wide / repeats))
    levels = np.sum(weights * abs(residual) ** 2, axis=(0, 1)) / (expected.sum(axis=(0, 1)) + TINY)
    excess = (levels / np.average(levels + TINY, weights=span.live.sum(axis=0)) - 1).clip(-0.5, 1).astype(np.float32)
    uneven = span.beams * excess
    uneven -= (uneven @ hermitian(span.beams) * wide[:, :, None]) @ span.beams
    own = noise * (span.leverages(wide / repeats) + np.vecmat(wiener, (span.beams.conj() * uneven).real))
    terms = weights * (signal.conj() * residual - own)
    strengths = weights * abs(signal) ** 2

    rows = (span.beams * signal[:, :, None] * np.sqrt(weights * wide)[..., None]).reshape(frames, -1, sensors)
    columns, each = np.ascontiguousarray(hermitian(rows)), np.repeat(wavenumbers, wide.shape[2])

    def moment(order: int) -> np.ndarray:
        """(frame, sensor, sensor): the information of the complex log gains, times a power of the wavenumber."""
        matrices = (columns * -(each**order)) @ rows
        matrices[:, np.arange(sensors), np.arange(sensors)] += wavenumbers**order @ strengths
        return matrices

    gains, mixed, delays = moment(0).sum(axis=0), moment(1), moment(2).real
    toward = paths.by_offset.astype(np.float32)
    by_advance = np.stack([*(delays * way[:, None] for way in toward), mixed.imag, mixed.real], axis=2)
    by_advance = by_advance.reshape(frames, sensors, -1)  # the information between an advance and each error
    upper = np.einsum("awj,wje->aje", toward, by_advance).reshape(2 * sensors, -1).astype(float)
    lower = np.block([[gains.real, -gains.imag], [gains.imag, gains.real]])
    information = np.block([[upper], [upper[:, 2 * sensors :].T, lower]])
    advance = (wavenumbers @ terms.imag).astype(float)
    total = terms.sum(axis=(0, 1), dtype=complex)
    score = np.concatenate([*np.sum(toward * advance, axis=1), total.real, total.imag])

    # The frames' unknowns may be shared too, so their priors are as much wider.
    patterns = paths.by_unknown * spreads * np.sqrt(frames)
    flat = patterns.swapaxes(1, 2)
    cross = np.array([pattern @ matrix for pattern, matrix in zip(flat, by_advance)])
    inner = flat @ delays @ patterns + np.eye(len(spreads))
    coupling = np.linalg.solve(inner, cross)
    steps = np.linalg.solve(inner, (np.matvec(flat, advance) - off / np.sqrt(frames))[..., None])[..., 0]
    cross = cross.reshape(-1, 4 * sensors)
    information -= cross.T @ coupling.reshape(cross.shape)
    score -= steps.ravel() @ cross

    # A gain or a phase that all sensors share is the source's.
    common = np.repeat(np.eye(4)[2:], sensors, axis=1)
    cross = common @ information
    taken = np.linalg.solve(cross @ common.T + (_ROUNDING * strengths.sum() + TINY) * np.eye(2), cross)
    information, score = information - cross.T @ taken, score - common @ score @ taken

    scale = spreads * np.sqrt(frames)
    dispersion = _dispersion(terms.sum(axis=0, dtype=complex), 2 * np.sum(strengths * expected, axis=0, dtype=float))
    return Scores(
        score, information, steps * scale, coupling * scale[:, None], dispersion, strengths.sum(axis=(0, 1)).max()
    )


def _dispersion(sums: np.ndarray, variances: np.ndarray) -> float:
    """An error of the model repeats from frame to frame, so (frequency, sensor) sums of scores vary beyond noise."""
    shares = variances / (variances.sum(axis=0) + 1e-30)
    left = np.sum(abs(sums - shares * sums.sum(axis=0)) ** 2)  # by a change of each sensor's gain and phase
    expected = np.sum(variances * (1 - shares))
    return 1 + _SHARED_MISFIT * max(0.0, float(left / (expected + 1e-9 * variances.sum() + 1e-30)) - 1)
