"""The window that frames, slices and calls are tapered with."""

import numpy as np

# The share of a frame that is tapered. It costs 0.33 dB, and leaves a tone 86 dB down at 55 bins: 45 dB with no taper.
TAPERED = 0.2
_LEAST_POWER = 0.25  # so that at most 6 dB of what a taper keeps from leaking is let back in


def tukey(length: int, share: float) -> np.ndarray:
    """A periodic Tukey window, which with a `share` of 1 is Hann's. SciPy's takes half a second to import."""
    inward = np.minimum(np.arange(length), length - np.arange(length)) / (share * length / 2)
    return np.sin(np.pi / 2 * inward.clip(max=1), dtype=np.float32) ** 2


def decorrelator(taper: np.ndarray, count: int, length: int) -> np.ndarray:
    """(bin, snapshot): it makes independent the noise of `count` neighbouring bins of an FFT of this `length`.

    A taper mixes each bin with the next, and the likelihood would take what they share for misfit.
    """
    lags = np.subtract.outer(np.arange(count), np.arange(count))
    powers, vectors = np.linalg.eigh(np.fft.fft(taper.astype(float) ** 2, length)[lags] / np.sum(taper**2))
    return ((vectors / np.sqrt(powers.clip(_LEAST_POWER))) @ vectors.conj().T).T.astype(np.complex64)
