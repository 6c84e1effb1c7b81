"""Leading eigenvectors of many small Hermitian matrices.

LAPACK takes one matrix at a time, and at 16 x 16 spends its time on overhead. These are its steps (Householder
reduction, bisection, twisted factorisation) on all the matrices at once, with the matrix as the last axis.
"""

import numpy as np

_LARGEST = 32  # LAPACK is as fast from here on
_HALVINGS = 25  # of the trace: the precision of float32
_SMALLEST_GAP = 1e-4  # of the largest eigenvalue. An eigenvector's error is about 1e-7 over its gap.


@np.errstate(all="ignore")
def leading(matrices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of (matrix, n, n) that are positive semi-definite: (matrix, count, n) eigenvectors of any norm, largest first.

    Also which matrices were solved. The rest need LAPACK: single precision cannot part eigenvalues that lie close.
    """
    if matrices.shape[1] > _LARGEST:
        return np.zeros_like(matrices[:, :count]), np.zeros(len(matrices), bool)
    traces = np.einsum("bii->b", matrices).real
    diagonal, below, reflectors = _tridiagonalise(np.multiply(np.moveaxis(matrices, 0, 2), 1 / traces, order="C"))
    sizes = abs(below)
    values = _eigenvalues(diagonal, sizes, min(count + 1, len(diagonal)))
    phases = np.cumulative_prod(below / sizes, axis=0, include_initial=True)
    vectors = _eigenvectors(diagonal, sizes, values[:count]) * phases[:, None]
    for reflector in reversed(reflectors):
        part = vectors[-len(reflector) :]
        part -= reflector[:, None] * (reflector.conj()[:, None] * part).sum(axis=0)
    apart = (values[:-1] - values[1:] > _SMALLEST_GAP * values[0]).all(axis=0)
    in_range = (abs(np.log10(traces)) < 25) & np.isfinite(vectors.sum(axis=(0, 1)))
    return np.ascontiguousarray(vectors.T), apart & in_range


def _tridiagonalise(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The diagonal, the complex entries below it, and the v of each reflection I - v v^H. Overwrites its input."""
    below, reflectors = np.empty_like(matrices[0, 1:]), []
    for k in range(len(below)):
        reflector, rest = matrices[k + 1 :, k].copy(), matrices[k + 1 :, k + 1 :]
        norm, first = np.sqrt((reflector.real**2 + reflector.imag**2).sum(axis=0)), abs(reflector[0])
        below[k] = reflector[0] * (-norm / first)
        reflector[0] -= below[k]
        reflector *= 1 / np.sqrt(norm * (norm + first))
        conjugate = reflector.conj()
        image = (rest * reflector).sum(axis=1)
        image -= (conjugate * image).sum(axis=0) / 2 * reflector
        rest -= reflector[:, None] * image.conj()
        rest -= image[:, None] * conjugate
        reflectors.append(reflector)
    return np.einsum("iib->ib", matrices).real.copy(), below, reflectors


def _pivots(shifted: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Turn the diagonal of a tridiagonal matrix into the D of its L D L^T, in place."""
    for before, pivot, square in zip(shifted, shifted[1:], squares):
        pivot -= square / before
    return shifted


def _eigenvalues(diagonal: np.ndarray, below: np.ndarray, count: int) -> np.ndarray:
    """(count, matrix). As many eigenvalues exceed a shift as the shifted matrix has positive pivots."""
    values, squares = np.full((count, diagonal.shape[1]), 0.5, diagonal.dtype), below**2
    ranks = np.arange(count, dtype=np.uint8)[:, None]
    for halving in range(2, _HALVINGS + 1):
        above = (_pivots(diagonal[:, None] - values, squares) > 0).view(np.uint8).sum(axis=0, dtype=np.uint8)
        values += ((above > ranks) - np.float32(0.5)) * 2.0 ** (1 - halving)
    return values


def _eigenvectors(diagonal: np.ndarray, below: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n, count, matrix): each is 1 at its largest element, and worked outwards from there."""
    shifted, squares = diagonal[:, None] - values, below**2
    down, up = _pivots(shifted.copy(), squares), _pivots(shifted[::-1].copy(), squares[::-1])[::-1]
    peak = np.arange(len(diagonal))[:, None, None] == abs(down + up - shifted).argmin(axis=0)
    later, earlier = peak.astype(values.dtype), peak.astype(values.dtype)
    for row, step in enumerate(-below):
        later[row + 1] += later[row] * (step / up[row + 1])
    for row, step in reversed(list(enumerate(-below))):
        earlier[row] += earlier[row + 1] * (step / down[row])
    return later + earlier - peak
