"""How often chance alone would give a peak as good as this one (docs/methods.md, Eq. 11-12).

Each tone's fit has a tail probability. Fisher's method pools those, and the prior's resolution cells multiply it.
"""

import numpy as np
from scipy.special import betaincc, gammaincc, ndtri

FALSE_ALARM = 0.001  # how often each test may find, in one window, what is not there
SIGNIFICANT = -ndtri(FALSE_ALARM)  # standard deviations

_SMALLEST = 1e-300


def _expected_count(surprisal: np.ndarray, log_cells: np.ndarray) -> np.ndarray:
    """From each (window, tone)'s minus log tail probability."""
    pooled = gammaincc(surprisal.shape[1], surprisal.sum(axis=1))
    return np.exp(np.minimum(np.log(pooled + _SMALLEST) + log_cells.clip(0), 50))


def of_noise(explained: np.ndarray, snapshots: np.ndarray, sensors: np.ndarray, log_cells: np.ndarray) -> np.ndarray:
    """In noise alone, a beam's share of the power has a beta distribution."""
    tails = betaincc(snapshots[:, None], snapshots[:, None] * (sensors - 1), explained.clip(0, 1))
    return _expected_count(-np.log(tails + _SMALLEST), log_cells)


def of_any_vector(signal: np.ndarray, misfit: np.ndarray, sensors: np.ndarray, log_cells: np.ndarray) -> np.ndarray:
    """For a source whose vector points anywhere, as it does when channels are mixed up. Snapshots do not help."""
    shares = signal / (signal.sum(axis=1, keepdims=True) + _SMALLEST)
    off = shares * misfit[:, None] + sensors - 1
    return _expected_count((sensors - 1) * np.log1p(signal / off), log_cells)


def of_sidelobe(signal: np.ndarray, dispersion: np.ndarray, spectra: np.ndarray, log_cells: np.ndarray) -> np.ndarray:
    """For modes of random amplitude, as at an unrelated place or in another ocean.

    `dispersion` is (window, tone). `spectra` is (window, tone, direction): the shares of such a field in its principal
    directions, largest first.
    """
    resolved = spectra[..., 1:] * (signal / dispersion)[..., None]
    return _expected_count(np.log1p(resolved).sum(axis=2), log_cells)
