"""Small operations on arrays of complex values, in single precision."""

import numpy as np

TINY = np.float32(1e-30)


def power(values: np.ndarray, axis: int | tuple[int, ...] = -1) -> np.ndarray:
    """The sum of squared magnitudes over `axis`."""
    if axis == -1:
        return np.vecdot(values, values).real
    return np.sum(values.real**2 + values.imag**2, axis=axis)


def hermitian(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def phasor(phase: np.ndarray, size: np.ndarray | None = None) -> np.ndarray:
    """size x exp(i phase) in single precision, many times as fast as the complex exponential."""
    phase = phase.astype(np.float32, copy=False)
    result = np.empty(phase.shape, np.complex64)
    for part, wave in ((result.real, np.cos(phase)), (result.imag, np.sin(phase))):
        part[...] = wave if size is None else np.multiply(wave, size, out=wave)
    return result


def vertex(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Offset and height of the top of the parabola through three equally spaced values."""
    shift = 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-20)
    return shift, peak + 0.25 * (after - before) * shift
