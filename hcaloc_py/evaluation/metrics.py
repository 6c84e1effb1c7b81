"""Errors of estimates against truth: the paper's MAE and MRE (Eq. 8-9), their spread, and coverage."""

from statistics import NormalDist

import numpy as np

COORDINATES = (("azimuth", "deg"), ("range", "km"), ("depth", "m"))
POSITION_COLUMNS = [f"{name}_{unit}" for name, unit in COORDINATES]
ERROR_COLUMNS = [f"{name}_se_{unit}" for name, unit in COORDINATES]
SIGMAS_95 = NormalDist().inv_cdf(0.975)

_HALF_NORMAL = np.array([NormalDist().inv_cdf(0.5 + (n + 0.5) / 400) for n in range(200)])


def summary(differences: np.ndarray, truth: np.ndarray, errors: np.ndarray, azimuth_mre: bool) -> dict[str, float]:
    """Figures for (row, 3) differences from the truth, and their stated standard errors. NaN marks the unknown."""
    figures: dict[str, float] = {}
    for (name, unit), difference, true, error in zip(COORDINATES, abs(differences).T, truth.T, errors.T):
        known, stated = np.isfinite(difference), np.isfinite(difference + error)
        relative = known & (true != 0) & (azimuth_mre or name != "azimuth")
        spread = np.quantile(difference[known], [0.5, 0.95]) if known.any() else [np.nan] * 2
        figures |= {
            f"{name}_mae_{unit}": _mean(difference[known]),
            f"{name}_median_{unit}": spread[0],
            f"{name}_p95_{unit}": spread[1],
            f"{name}_mre_percent": 100 * _mean(difference[relative] / abs(true[relative])),
            f"{name}_coverage_percent": 100 * _mean(difference[stated] <= SIGMAS_95 * error[stated]),
        }
    return figures


def bound_summary(sigmas: np.ndarray, truth: np.ndarray, azimuth_mre: bool) -> dict[str, float]:
    """The same figures for Gaussian errors of these standard deviations."""
    step = len(sigmas) // 20_000 + 1
    differences = (sigmas[::step, None] * _HALF_NORMAL[:, None]).reshape(-1, 3)
    return summary(differences, truth[::step].repeat(len(_HALF_NORMAL), axis=0), differences * np.nan, azimuth_mre)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
