"""MVDR (Capon 1969) and MUSIC (Schmidt 1986), as filters of each frame's snapshots."""

import numpy as np

from hcaloc_py.numerics import TINY, hermitian


def filtered(values: np.ndarray, sensors: int, processor: str) -> np.ndarray:
    """Columns X for which the processor's output at a unit replica h is 1 / (1 - |h^H X|^2).

    MUSIC's is the first eigenvector. MVDR's make I - X X^H the inverse of the covariance, scaled and loaded with the
    mean sensor power, since with fewer snapshots than sensors there is no plain inverse.
    """
    eigenvalues, vectors = np.linalg.eigh(hermitian(values) @ values)
    if processor == "music":
        return values @ (vectors[..., -1:] / np.sqrt(eigenvalues[..., None, -1:] + TINY))
    loading = eigenvalues.sum(axis=-1, keepdims=True) / np.float32(sensors)
    return values @ (vectors / np.sqrt(eigenvalues.clip(0) + loading + TINY)[..., None, :])
