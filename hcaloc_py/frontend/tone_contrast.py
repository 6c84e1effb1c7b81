"""How far each cell of a stretch stands above its background, whatever the noise's spectrum and direction."""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.special import ndtri

from hcaloc_py.numerics import TINY, hermitian, power

_BLOCK = 32  # bins. A covariance is of three blocks: fewer would let a tone null itself, and more would blur a ship
_LOADING = 1e-5  # of the mean power. Single precision holds no eigenvalue that is much smaller
_SIDE_BINS, _GUARD_BINS = 25, 3  # of the background on each side, and between it and the cell


class Contrast:
    """Of (frame, bin) power."""

    def __init__(self, level: np.ndarray) -> None:
        background = _background(level)
        self.excess = level - background
        self.sigmas = _sigmas(np.where(background > 0, level / np.maximum(background, TINY), 1))


def whitened_power(frames: list[np.ndarray]) -> np.ndarray:
    """(frame, bin): x^H R^-1 x of each (bin, sensor) frame, where R is the covariance of the bins nearby.

    A loud source then counts for a few sensors' worth of noise.
    """
    bins = len(frames[0])
    blocks = [np.concatenate([frame[first : first + _BLOCK] for frame in frames]) for first in range(0, bins, _BLOCK)]
    own = np.array([blas.cherk(1, block.T, lower=True) for block in blocks])
    levels = []
    for index, block in enumerate(blocks):
        covariance = own[max(0, index - 1) : index + 2].sum(axis=0, dtype=complex)
        powers = covariance.diagonal().real
        # A sensor that is left out has no power, and keeps a weight of one.
        covariance = covariance / (powers.mean() + 1e-300) + np.diag(np.where(powers > 0, _LOADING, 1))
        factor = lapack.zpotrf(covariance, lower=True)[0]
        # With a determinant of one, it changes the noise's shape across the array and leaves its spectrum smooth.
        factor /= np.exp(np.log(abs(factor.diagonal()) + 1e-300).mean())
        levels.append(power(block @ lapack.ctrtri(factor, lower=True)[0].T).reshape(len(frames), -1))
    return np.hstack(levels)


def whitened(snapshots: np.ndarray, background: np.ndarray) -> np.ndarray:
    """R^-1/2 x for (frame, sensor) snapshots. Of all whiteners, that one changes least what R does not hold."""
    background = background.astype(complex)
    powers, vectors = np.linalg.eigh(hermitian(background) @ background)
    # What is no louder than the median is left as it is, since its differences are those of the sample.
    floor = max(np.median(powers), _LOADING * powers.mean(), 1e-300)
    return (snapshots @ (vectors * np.sqrt(floor / powers.clip(floor))) @ hermitian(vectors)).astype(np.complex64)


def _background(level: np.ndarray) -> np.ndarray:
    """The greater of the medians to the left and the right, so that no slope or edge in a spectrum is a peak."""
    reach = _GUARD_BINS + _SIDE_BINS // 2 + 1
    medians = np.array([median_filter(row, _SIDE_BINS) for row in np.pad(level, ((0, 0), (reach, reach)), "edge")])
    return np.maximum(medians[:, : -2 * reach], medians[:, 2 * reach :])


def _sigmas(ratio: np.ndarray) -> np.ndarray:
    """The cube root of a gamma variable is near Gaussian (Wilson and Hilferty), and its spread is measured.

    That is the greater of the stretch's and the frame's, since a loud call makes its frame vary more.
    """
    roots, bins = np.cbrt(ratio) - 1, ratio.shape[1]
    padded = np.pad(roots, ((0, 0), (_BLOCK, _BLOCK + -bins % _BLOCK)), "reflect")
    tiles = np.sort(np.lib.stride_tricks.sliding_window_view(padded, 3 * _BLOCK, axis=1)[:, ::_BLOCK])
    own = (tiles[..., 9 * _BLOCK // 4] - tiles[..., 3 * _BLOCK // 4]) / (2 * ndtri(0.75))
    # Where a ship's band ends, the quieter side would halve a tile's spread.
    spread = np.maximum(own, maximum_filter1d(np.median(own, axis=0), 3))
    return roots / np.maximum(np.repeat(spread, _BLOCK, axis=1)[:, :bins], 1e-3)
