"""Smooth estimates along a track: a robust smoothing spline in each coordinate, as stiff as the data allow."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.ndimage import median_filter, uniform_filter1d

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.shared_ocean import shared

_STIFFNESS = 10.0 ** np.arange(-4, 9.5, 0.5)  # the variance of an estimate over that of an acceleration
_OUTLIER_SIGMAS = 3.5
_PASSES = 3
_SHORTEST = 4


def track(estimates: Estimates, overlap: int, step_s: float) -> Estimates:
    """The rows of each track share its ocean, and are then smoothed."""
    if estimates.ocean:
        cuts = [rows[0] for rows in _tracks(estimates, overlap)][1:]
        parts = map(estimates.select, np.split(np.arange(len(estimates.status)), cuts))
        estimates = Estimates.joined([shared(part, part.status == Status.OK, overlap, step_s) for part in parts])
    return smooth(estimates, overlap)


def _tracks(estimates: Estimates, overlap: int) -> list[np.ndarray]:
    """The `ok` rows of each."""
    good = np.flatnonzero(estimates.status == Status.OK)
    return [rows for rows in np.split(good, np.flatnonzero(np.diff(good) > overlap) + 1) if len(rows)]


def smooth(estimates: Estimates, overlap: int) -> Estimates:
    """`overlap` is the number of consecutive estimates that share each frame, and so share its noise.

    A gap of more than that many estimates without a source ends one track and starts another.
    """
    positions, errors = estimates.positions.copy(), np.sqrt(estimates.errors**2 - estimates.lasting_errors**2)
    for rows in _tracks(estimates, overlap):
        if len(rows) < _SHORTEST:
            continue
        track = slice(rows[0], rows[-1] + 1)
        for column in range(3):
            values, sigmas = positions[rows, column], errors[rows, column]
            if column == 0:
                values = _unwrapped(values)
            curve, spread = _spline(rows - rows[0], values, sigmas, overlap)
            # A loose spline counts each row as a fraction of one, though it is no worse than the row that it follows.
            kept = rows - rows[0]
            followed = abs(curve[kept] - values) < _OUTLIER_SIGMAS * sigmas
            spread[kept] = np.where(followed, np.minimum(spread[kept], sigmas), spread[kept])
            positions[track, column], errors[track, column] = curve, spread
    positions[:, 0] %= 360
    return replace(estimates, positions=positions, errors=np.hypot(errors, estimates.lasting_errors))


def _unwrapped(azimuth_deg: np.ndarray) -> np.ndarray:
    """Follow the bearing across north. A running median leads, so that one wild bearing adds no turn."""
    east, north = (median_filter(part(np.radians(azimuth_deg)), 9, mode="mirror") for part in (np.sin, np.cos))
    lead = np.unwrap(np.degrees(np.arctan2(east, north)), period=360)
    return lead + wrapped(azimuth_deg - lead)


def _spline(rows: np.ndarray, values: np.ndarray, sigmas: np.ndarray, overlap: int) -> tuple[np.ndarray, np.ndarray]:
    count, unit = rows[-1] + 1, np.median(sigmas)
    # Work on what a robust straight line leaves, in standard errors, so that a stiff spline keeps its digits.
    half = len(rows) // 2
    slope = np.median((values[-half:] - values[:half]) / (rows[-half:] - rows[:half]))
    line = slope * np.arange(count) + np.median(values - slope * rows)
    data, base = np.zeros(count), np.zeros(count)
    data[rows] = (values - line[rows]) / unit
    base[rows] = (unit / sigmas) ** 2 / min(overlap, len(rows))

    # Estimates that share frames go wrong together, so the first guard against outliers spans two windows.
    steps = median_filter(np.gradient(data[rows], rows), 2 * overlap + 1, mode="mirror")
    local = data[rows] - np.cumsum(steps * np.diff(rows, prepend=0))
    residuals = np.zeros(count)
    residuals[rows] = local - median_filter(local, 2 * overlap + 1, mode="mirror")
    slack = np.ones(count - 2)
    for attempt in range(_PASSES):
        distance = abs(residuals[rows]) * unit / sigmas / (_OUTLIER_SIGMAS * (1 if attempt else 3))
        weights = base.copy()
        weights[rows] /= np.maximum(distance, 1) ** 4
        fits = [_solve(data, weights, stiffness / slack) for stiffness in _STIFFNESS]
        evidence = np.array([fit[0] for fit in fits])
        _, curve, _ = fits[evidence.argmax()]
        residuals = data - curve
        if attempt < _PASSES - 1:
            # Accelerations have heavy tails: loosen the spline where the source turns, and keep it stiff elsewhere.
            bends = uniform_filter1d(np.diff(curve, 2) ** 2, overlap, mode="mirror").clip(0)
            slack = (1 + bends / (bends.mean() + 1e-20) * (evidence.max() > evidence[-1] + 4) * 9) / 10
            slack /= slack.min()

    # Average over the stiffnesses that the data leave open, so that the errors allow for that doubt too.
    shares = np.exp(evidence - evidence.max())
    kept = np.flatnonzero(shares > 0.01)
    shares = shares[kept] / shares[kept].sum()
    curves = np.array([fits[index][1] for index in kept])
    variances = _inverse_diagonal(np.stack([fits[index][2] for index in kept], axis=-1)).T
    curve = shares @ curves
    return line + unit * curve, unit * np.sqrt(shares @ (variances + (curves - curve) ** 2))


def _solve(data: np.ndarray, weights: np.ndarray, stiffness: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Log evidence, curve and Cholesky factor, with a penalty of `stiffness` on each squared second difference."""
    bands = np.zeros((3, len(data)))
    bands[0] = weights + np.convolve(stiffness, [1, 4, 1]) + 1e-14 * stiffness.max()
    bands[1, :-1] = np.convolve(stiffness, [-2, -2])
    bands[2, :-2] = stiffness
    factor = cholesky_banded(bands, lower=True, check_finite=False)
    curve = cho_solve_banded((factor, True), weights * data, check_finite=False)
    misfit = weights @ (data - curve) ** 2 + stiffness @ np.diff(curve, 2) ** 2
    return (np.log(stiffness).sum() - misfit) / 2 - np.log(factor[0]).sum(), curve, factor


def _inverse_diagonal(factors: np.ndarray) -> np.ndarray:
    """(row, matrix): diagonals of the inverses, from (3, row, matrix) Cholesky bands, by Takahashi's recursion."""
    first, second = factors[1:] / factors[0]
    diagonal = factors[0] ** -2.0
    near = far = between = np.zeros(factors.shape[2])
    for row in reversed(range(len(diagonal))):
        with_near = -first[row] * near - second[row] * between
        with_far = -first[row] * between - second[row] * far
        diagonal[row] -= first[row] * with_near + second[row] * with_far
        near, far, between = diagonal[row], near, with_near
    return diagonal
