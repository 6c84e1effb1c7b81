"""One place, heading and ocean, from located rows and the source's true track (docs/calibration.md, Eq. 7)."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from hcaloc_py.calibration.ocean_basis import epochs_of, lasting_errors, ocean_basis
from hcaloc_py.config.geometry import per_metre, wrapped
from hcaloc_py.config.schema import Site
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.estimates import Estimates, OceanFit
from hcaloc_py.inference.shared_ocean import LEAST_SHARE, MODEL_ERROR_S
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.geometry import LEANING

PLACE = 3  # the first unknowns: metres east, metres north, and degrees clockwise

# The prior is an even mixture of Gaussians of these sizes. So a place that the track cannot tell stays where it is
# stated, with a wide error, and one that it can tell is not held back.
_SHIFTS_M, _TURNS_DEG = (3, 10, 30, 100, 300, 1000), (0.1, 0.3, 1, 3, 10, 30)
_PRIORS = np.array([(shift, shift, turn) for shift, turn in product(_SHIFTS_M, _TURNS_DEG)])
_TRUTH_M = np.array([5, 5, 0.3])  # across, outward and downward: a plain GPS receiver, and a pressure gauge
_MOST_INDEPENDENT = 12  # the model's error averages down over an hour at most
_LEAST_INFORMATION = 0.05  # over the prior's. Less is lost in the error of a row's covariance
_MOST_ROWS, _WEIGHING_STEPS, _LAST_STEPS = 600, 12, 3


class Rows(NamedTuple):
    """Those that are `ok`. The truth is about the stated centre, and NaN where it is not known."""

    times_s: np.ndarray
    estimates: Estimates
    now: np.ndarray  # (row, 3): where the source is
    then: np.ndarray  # (row, 3): where it was when the sound left it

    def select(self, rows: np.ndarray) -> Rows:
        return Rows(self.times_s[rows], self.estimates.select(rows), self.now[rows], self.then[rows])


@dataclass(frozen=True)
class TrackFit:
    names: list[str]  # of the ocean's unknowns
    mean: np.ndarray  # of the place, and then the coefficients of `ocean_basis`
    covariance: np.ndarray
    epochs: np.ndarray  # (row, epoch)
    misses: np.ndarray  # (3,): the median distance of the rows from the track, after the fit. NaN with no truth

    def ocean(self, azimuth_deg: float) -> tuple[np.ndarray, np.ndarray]:
        """The scaled unknowns toward a bearing, and their covariance, which includes their change over the epochs."""
        shares = self.epochs.mean(axis=0)
        basis = ocean_basis(self.names, np.full(len(shares), azimuth_deg), np.eye(len(shares)))
        means = basis @ self.mean[PLACE:]
        apart = (means - shares @ means)[..., None]
        each = basis @ self.covariance[PLACE:, PLACE:] @ basis.swapaxes(1, 2) + apart * apart.swapaxes(1, 2)
        return shares @ means, np.tensordot(shares, each, 1) + np.diag(lasting_errors(self.names) ** 2)


def fit_track(site: Site, rows: Rows, window_s: float) -> TrackFit:
    """Gauss-Newton steps, in which the rows are weighed anew. `window_s` is the length of one row's frames."""
    rows = rows.select(np.unique(np.linspace(0, len(rows.times_s) - 1, _MOST_ROWS).astype(int)))
    found, names, epochs = rows.estimates, list(site.half_widths()), epochs_of(rows.times_s)
    ocean = found.ocean or OceanFit(*(np.zeros((len(epochs), *shape)) for shape in [(0,), (0, 0), (0,), (3, 0)]))
    # What a bearing owes to the ocean is the doing of the array's own errors, but for a line that leans.
    leverage = ocean.leverage * np.array([[name in LEANING for name in names], *np.ones((2, len(names)))])[None]
    bearing_deg = np.nan_to_num(np.where(np.isnan(rows.then[:, 0]), found.positions[:, 0], rows.then[:, 0]))
    basis = np.pad(ocean_basis(names, bearing_deg, epochs), [(0, 0), (0, 0), (PLACE, 0)])
    sigmas, repeats = _noise(rows, ocean, leverage, window_s + 2 * CONTEXT * site.signal.frame_s)
    roots, seen = _own_evidence(ocean)

    mean = np.zeros(basis.shape[2])
    if site.array_shape.axis_deg is None:
        mean[2] = np.degrees(np.angle(np.nansum(np.exp(1j * np.radians(rows.then[:, 0] - found.positions[:, 0])))))
    for step in range(_WEIGHING_STEPS + _LAST_STEPS):
        heard, jacobian = _heard(site, rows, mean[:PLACE])
        misses = site.array_shape.differences(heard, found.positions) - np.matvec(leverage, basis @ mean - ocean.values)
        jacobian = np.pad(jacobian, [(0, 0), (0, 0), (0, len(mean) - PLACE)]) - leverage @ basis
        known = np.isfinite(misses / sigmas)
        residuals = np.hstack([np.where(known, misses / sigmas, 0), np.matvec(roots, basis @ mean) - seen])
        design = np.hstack([np.where(known[..., None], jacobian / sigmas[..., None], 0), roots @ basis])
        if weighing := step < _WEIGHING_STEPS:  # with the widest prior, lest a shift be taken for the rows' errors
            scales = np.sqrt(_robust_weights(residuals, np.hstack([known, roots.any(axis=2)])) / repeats)
        design = (design * scales[..., None]).reshape(-1, len(mean))
        priors = _PRIORS[-1:] if weighing else _PRIORS
        mean, covariance = _posterior(design, design @ mean - (residuals * scales).ravel(), priors)
    medians = [np.median(abs(each[kept])) if kept.any() else np.nan for each, kept in zip(misses.T, known.T)]
    return TrackFit(names, mean, covariance, epochs, np.array(medians))


def _heard(site: Site, rows: Rows, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The truth as an array at this place should report it, and its (row, 3, place) Jacobian."""
    located, shape = rows.estimates.positions, site.array_shape

    def moved(true: np.ndarray) -> np.ndarray:
        """North + i east. What the truth leaves out is taken from the row."""
        azimuth_deg, range_km, _ = np.where(np.isnan(true), located, true).T
        return 1000 * range_km * np.exp(1j * np.radians(azimuth_deg)) - (place[1] + 1j * place[0])

    then, now, steps = moved(rows.then), moved(rows.now), -np.array([1j, 1])
    azimuth_deg = np.degrees(np.angle(then)) - place[2]
    jacobian = np.zeros((len(now), 3, PLACE))
    with np.errstate(invalid="ignore"):
        jacobian[:, 0, :2], jacobian[:, 0, 2] = np.degrees((steps / then[:, None]).imag), -1
        jacobian[:, 1, :2] = (steps * (abs(now) / now)[:, None]).real / 1000
    if shape.axis_deg is not None:  # a line reports the mirror image of a source on its other side
        jacobian[:, 0] *= np.sign(wrapped(azimuth_deg - shape.axis_deg))[:, None]
    heard = np.column_stack([azimuth_deg, np.where(np.isnan(now), rows.now[:, 1], abs(now) / 1000), rows.then[:, 2]])
    return np.where(np.isnan(rows.now), np.nan, heard), np.nan_to_num(jacobian)


def _noise(rows: Rows, ocean: OceanFit, leverage: np.ndarray, overlap_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The (row, 3) errors that the ocean does not explain, and how many rows share each residual's error."""
    found, apart_s = rows.estimates, abs(rows.times_s[:, None] - rows.times_s)
    variances = found.errors**2
    own = np.maximum(variances - np.vecdot(leverage @ ocean.covariance, leverage), LEAST_SHARE * variances)
    passing = np.minimum(variances - found.lasting_errors**2, own).clip(0)
    own = own + (_TRUTH_M * per_metre(found.positions[:, 1])) ** 2
    short, long = (np.sum(apart_s <= span_s / 2, axis=1) for span_s in (overlap_s, max(overlap_s, MODEL_ERROR_S)))
    long = np.maximum(long, len(long) / _MOST_INDEPENDENT)
    shares = np.hstack([passing / own, (passing / variances)[:, 1:2].repeat(leverage.shape[2], axis=1)])
    return np.sqrt(own), long[:, None] + np.nan_to_num(shares) * (short - long)[:, None]


def _own_evidence(ocean: OceanFit) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fit without its prior, as `roots @ ocean = seen` in unit noise."""
    scale = np.sqrt(ocean.precision)
    inverse = np.linalg.inv(ocean.covariance * scale[:, None] * scale[..., None])
    values, vectors = np.linalg.eigh(inverse)
    told, sizes = values - 1 > _LEAST_INFORMATION, np.sqrt((values - 1).clip(_LEAST_INFORMATION))
    roots = (told * sizes)[..., None] * vectors.swapaxes(1, 2) * scale[:, None]
    return roots, told * values * np.vecmat(scale * ocean.values, vectors) / sizes


def _robust_weights(residuals: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Lower where most rows miss by more than their errors, and much lower for a row that is on another peak."""
    squares = residuals**2
    medians = np.ma.median(np.ma.masked_array(squares, ~known), axis=0).filled(0)
    dispersion = np.maximum(1, medians / chdtri(1, 0.5))
    most = chdtri(known.sum(axis=1).clip(1), FALSE_ALARM)
    return (most / np.maximum(most, np.sum(squares / dispersion, axis=1)))[:, None] ** 2 / dispersion


def _posterior(design: np.ndarray, observed: np.ndarray, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance over a mixture of the place's priors."""
    information, score = design.T @ design, observed @ design
    sigmas = np.ones((len(priors), len(score)))
    sigmas[:, :PLACE] = priors
    outer = sigmas[:, None] * sigmas[..., None]
    precisions = information * outer + np.eye(len(score))
    covariances = np.linalg.inv(precisions) * outer
    means = covariances @ score
    misfits = np.sum((means @ design.T - observed) ** 2, axis=1) + np.sum((means / sigmas) ** 2, axis=1)
    weights = softmax(-(misfits + np.linalg.slogdet(precisions)[1]) / 2)
    apart = means - weights @ means
    return weights @ means, np.tensordot(weights, covariances, 1) + apart.T * weights @ apart
