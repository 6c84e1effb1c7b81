"""MVDR and MUSIC, as changes to the data and weights that the Bartlett fit sees."""

from dataclasses import replace

import numpy as np

from hcaloc_py.frontend.conditioning import TINY, power
from hcaloc_py.frontend.eigenvectors import hermitian
from hcaloc_py.inference.fit import Problem


def adaptive(problem: Problem, processor: str, count: int) -> Problem:
    """MVDR and MUSIC both peak where 1 - h^H Q h is least, for a Q that re-weights the covariance's eigenvalues.

    MUSIC's Q keeps the first eigenvector alone. MVDR's is I less the inverse covariance, scaled and loaded
    with the mean sensor power, since with fewer snapshots than sensors there is no plain inverse.
    """
    values = problem.values
    eigenvalues, vectors = np.linalg.eigh(hermitian(values) @ values)
    if processor == "music":
        filters = vectors[..., -1:] / np.sqrt(eigenvalues[..., None, -1:] + TINY)
    else:
        loading = eigenvalues.sum(axis=-1, keepdims=True) / problem.live.sum()
        filters = vectors / np.sqrt(eigenvalues.clip(0) + loading + TINY)[..., None, :]
    filtered = values @ filters
    snr = problem.signal / (problem.signal + problem.live.sum() * count / (problem.weights * count**0.5 + TINY))
    peak = problem.windows.mean(power(filtered[..., -1])) * snr.clip(0.3)
    return replace(problem, values=filtered, weights=np.full_like(peak, 8 * count), signal=peak, sharpened=True)
