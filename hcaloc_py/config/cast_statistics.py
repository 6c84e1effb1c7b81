"""The mean of several casts, and the empirical orthogonal functions (EOFs) of their spread. See docs/tables.md."""

import numpy as np

from hcaloc_py.config.ocean import MAX_EOFS

# The fewest whose standard deviation is under half of the true one less than 5% of the time (chi-squared, 6 degrees).
ENOUGH_CASTS = 7

_MAX_DEPTHS = 200
_FINE_LAYER_M = 50  # below about this depth, the grid's steps grow in proportion to depth
_VARIANCE_KEPT = 0.99
_NOISE_M_S = (0.003, 0.1)  # from rounding to two decimals, to a poor probe. Rougher casts show the sea's own layers


def common_depths(casts: list[np.ndarray]) -> np.ndarray:
    """The casts' own depths, or where those are too many, one of them in each step of a grid."""
    depths_m = np.unique(np.concatenate([cast[:, 0] for cast in casts]))
    if len(depths_m) <= _MAX_DEPTHS:
        return depths_m
    levels = np.log(depths_m + _FINE_LAYER_M)
    _, firsts = np.unique(((levels - levels[0]) / np.ptp(levels) * (_MAX_DEPTHS - 1)).astype(int), return_index=True)
    return depths_m[firsts]


def mean_and_covariance(casts: list[np.ndarray], depths_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Casts are added from the deepest. Each is continued below its end by regression on those before it.

    What the regression leaves open is added to the scatter, as in the EM algorithm, or short casts would shrink it.
    """
    deepest, *others = sorted(casts, key=lambda cast: (-cast[-1, 0], cast.tobytes()))
    mean, scatter = np.interp(depths_m, *deepest.T), np.zeros((len(depths_m),) * 2)
    for count, cast in enumerate(others, 1):
        anomaly = np.interp(depths_m, *cast.T) - mean
        end = max(int(np.searchsorted(depths_m, cast[-1, 0], "right")) - 1, 0)
        # Where the deeper casts say little, an anomaly fades as 1 / depth. That prior weighs as much as two casts.
        weight = anomaly[end] ** 2 + scatter[end, end] / count + _NOISE_M_S[1] ** 2
        fading = (depths_m[end] + 1) / (depths_m[end:] + 1)
        gains = (scatter[end, end:] + weight * fading) / (scatter[end, end] + weight)
        anomaly[end:] = gains * anomaly[end]
        unexplained = np.eye(len(gains))
        unexplained[:, 0] -= gains
        scatter[end:, end:] += unexplained @ scatter[end:, end:] @ unexplained.T / max(count - 1, 1)
        scatter += np.outer(anomaly, anomaly) * count / (count + 1)
        mean += anomaly / (count + 1)
    return mean, scatter / len(others)


def _noise_m_s(casts: list[np.ndarray], depths_m: np.ndarray, mean: np.ndarray) -> float:
    """White noise has 6 times its variance in second differences, whose median size is 0.6745 of their deviation."""
    bends = np.concatenate([np.diff(cast[:, 1] - np.interp(cast[:, 0], depths_m, mean), 2) for cast in casts])
    return float(np.clip(np.median(abs(bends)) / 0.6745 / np.sqrt(6) if len(bends) else 0, *_NOISE_M_S))


def mean_and_eofs(casts: list[np.ndarray], seabed_m: float) -> tuple[np.ndarray, np.ndarray]:
    """(depth, 2) and (EOF, depth), of casts that are each (row, 2). Only the water above `seabed_m` ranks the EOFs."""
    from scipy.special import stdtrit

    depths_m, count = common_depths(casts), len(casts)
    mean, covariance = mean_and_covariance(casts, depths_m)
    edges_m = np.concatenate([[0], (depths_m[1:] + depths_m[:-1]) / 2, [seabed_m]]).clip(max=seabed_m)
    roots = np.sqrt(np.diff(edges_m) / seabed_m)
    variances, shapes = (part[..., ::-1] for part in np.linalg.eigh(roots[:, None] * covariance * roots))
    # Noise alone gives eigenvalues up to the edge of the Marchenko-Pastur law.
    noise, samples = _noise_m_s(casts, depths_m, mean) ** 2, min(np.median(list(map(len, casts))), len(depths_m))
    real = variances[variances > noise * (samples**-0.5 + (count - 1) ** -0.5) ** 2]
    kept = min(int((np.cumsum(real) - real < _VARIANCE_KEPT * real.sum()).sum()), MAX_EOFS)
    eofs = (covariance @ (roots[:, None] * shapes[:, :kept]) / np.sqrt(real[:kept])).T
    eofs *= np.sign(eofs[np.arange(kept), abs(eofs).argmax(axis=1)])[:, None]
    # A new cast is Student's t about the mean, and this Gaussian has its 95% interval. With few casts that grows
    # without bound, and the default spreads stand in for the rest.
    widening = np.sqrt(1 + 1 / count) * stdtrit(max(count, ENOUGH_CASTS) - 1, 0.975) / 1.96
    return np.column_stack([depths_m, mean.round(3)]), (widening * eofs).round(3) + 0.0
