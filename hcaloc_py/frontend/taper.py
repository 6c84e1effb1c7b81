"""The window that frames, slices and calls are tapered with."""

import numpy as np

# The share of a frame that is tapered. It costs 0.33 dB, and leaves a tone 86 dB down at 55 bins: 45 dB with no taper.
TAPERED = 0.2


def tukey(length: int, share: float) -> np.ndarray:
    """A periodic Tukey window, which with a `share` of 1 is Hann's. SciPy's takes half a second to import."""
    inward = np.minimum(np.arange(length), length - np.arange(length)) / (share * length / 2)
    return np.sin(np.pi / 2 * inward.clip(max=1), dtype=np.float32) ** 2
