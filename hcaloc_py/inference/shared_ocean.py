"""One slowly changing ocean for all the rows of a track (docs/methods.md, Eq. 15)."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.estimates import Estimates

# The ocean is forgotten over a twenty-fifth of a tide. The model's error lasts while internal waves move by their own
# length: with this time, intervals held on validation passes.
_OCEAN_S, MODEL_ERROR_S = 1800, 300
LEAST_SHARE = 0.02  # of a row's variance, that is not the ocean's


def _faded(values: np.ndarray, keep: float) -> np.ndarray:
    """Sums over rows, in which one that is n rows away counts `keep ** n`."""
    from scipy.signal import lfilter  # slow to import

    forward, backward = (lfilter([1], [1, -keep], each, axis=0) for each in (values, values[::-1]))
    return forward + backward[::-1] - values


def shared(estimates: Estimates, used: np.ndarray, overlap: int, step_s: float) -> Estimates:
    """The rows with the ocean that those `used` give together. `overlap` rows share each frame."""
    if not ((ocean := estimates.ocean) and used.any()):
        return estimates
    values, covariance, precision, leverage = (part[used] for part in ocean)
    identity, inverse = np.eye(values.shape[1]), np.linalg.inv(covariance)
    # Each row's own evidence, without the prior, which must count once.
    information, score = inverse - precision[..., None] * identity, np.matvec(inverse, values)
    variances, lasting = estimates.errors[used] ** 2, estimates.lasting_errors[used] ** 2
    passing = 1 - lasting[:, 1] / variances[:, 1]
    worth = 1 / (passing * overlap + (1 - passing) * max(overlap, MODEL_ERROR_S / step_s))

    def summed(terms: np.ndarray) -> np.ndarray:
        every = np.zeros((len(used), *terms.shape[1:]))
        every[used] = terms
        return _faded(every, np.exp(-step_s / _OCEAN_S))[used]

    trusted = np.ones(len(values))
    for _ in range(2):  # the second time, without the rows that are on another peak
        weights = worth * trusted + 1e-12
        scale = 1 / summed(weights).clip(max=1)  # a short track is worth one row
        total = summed(weights[:, None, None] * information) * scale[:, None, None]
        pooled = np.linalg.inv(total + precision[..., None] * identity)
        mean = np.matvec(pooled, summed(weights[:, None] * score) * scale[:, None])
        apart = np.vecdot(mean - values, np.matvec(inverse, mean - values))
        trusted = np.minimum(1, chdtri(len(identity), FALSE_ALARM) / (apart + 1e-9)) ** 2
    alone = (trusted < 1) | (np.linalg.eigvalsh(pooled)[:, 0] <= 0)
    mean[alone], pooled[alone] = values[alone], covariance[alone]

    # What a bearing owes to the ocean is the doing of the array's own errors, which no row averages away.
    leverage = leverage * [[0], [1], [1]]
    before, after = (np.vecdot(leverage @ each, leverage) for each in (covariance, pooled))
    own = np.maximum(variances - before, LEAST_SHARE * variances)
    total = np.minimum(own + after, variances)
    own_passing = np.minimum(variances - lasting, np.minimum(own, total))
    parts = [part.copy() for part in (estimates.positions, estimates.errors, estimates.lasting_errors, *ocean[:2])]
    moved = estimates.positions[used] + np.matvec(leverage, mean - values)
    for part, new in zip(parts, (moved, np.sqrt(total), np.sqrt(total - own_passing), mean, pooled)):
        part[used] = new
    positions, errors, lasting_errors, *fit = parts
    ocean = ocean._replace(values=fit[0], covariance=fit[1])
    return replace(estimates, positions=positions, errors=errors, lasting_errors=lasting_errors, ocean=ocean)
