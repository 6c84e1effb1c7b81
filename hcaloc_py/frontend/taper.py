"""The window that frames, slices and calls are tapered with."""

import numpy as np


def tukey(length: int, share: float) -> np.ndarray:
    """A periodic Tukey window, which with a `share` of 1 is Hann's. SciPy's takes half a second to import."""
    inward = np.minimum(np.arange(length), length - np.arange(length)) / (share * length / 2)
    return np.sin(np.pi / 2 * inward.clip(max=1), dtype=np.float32) ** 2
