"""From a posterior to rows: a position, standard errors whose interval holds it, and a status (docs/methods.md)."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hcaloc_py.config.geometry import SOUND_M_S, ArrayShape, per_metre
from hcaloc_py.config.schema import Site
from hcaloc_py.inference.chances import FALSE_ALARM, SIGNIFICANT
from hcaloc_py.inference.estimates import Estimates, OceanFit, Status
from hcaloc_py.inference.parameters import ACCELERATION, VELOCITY
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.propagation.geometry import DEPTH_FACTOR

SIDELOBE_RISK = 0.02  # the most probability that an `ok` row leaves to places far outside its interval
_POOR_SHARE = 0.25  # of the signal, unexplained: half a radian RMS, past which errors are no longer linear

_CHANCE_RISK = 0.01  # that a wrong ocean, or channels in the wrong order, match some place by chance
_COVERAGE = 0.95
_SIGMAS = ndtri((1 + _COVERAGE) / 2)
_FAR_SIGMAS = 5
_AT_LIMIT = 0.003  # of the limits' width: a source this little past one is reported at it
_SPEED_MARGIN = 1.4  # beyond this, tones are no longer followed
# In degrees, and as shares of the limits on range and depth: peaks this near are spanned by one interval, and positions
# this far apart are different answers. These say what is of use, and no coverage rests on them.
_SPANNED, _DISAGREEMENT = (1, 0.05), (2, 0.15)
_ONE_PEAK = 0.2  # of what is spanned: about a main lobe
_MANOEUVRE_SHARE = 0.15  # of the bend. With it, intervals hold on validation tracks that turn


class Check(NamedTuple):
    """One of the tests that an `ok` row passes. inference/reasons.py puts each in words."""

    name: str
    status: Status  # of a row that fails it
    value: np.ndarray  # (window,)
    limit: float = 0

    @property
    def failed(self) -> np.ndarray:
        return self.value > self.limit


def judge(site: Site, posterior: Posterior, answer: np.ndarray | None = None) -> Estimates:
    """`answer` is a system's own (window, 3) positions, if they are not the posterior's."""
    return checked(site, posterior, answer)[0]


def checked(site: Site, posterior: Posterior, answer: np.ndarray | None = None) -> tuple[Estimates, list[Check]]:
    """As `judge`, with its tests. The first that a row fails gives its status."""
    shape, found, parameters = site.array_shape, posterior.assessment, posterior.likelihood.parameters
    velocity = parameters.columns(VELOCITY)
    centre, errors = posterior.positions, posterior.errors(posterior.position)
    passing = np.minimum(found.passing[:, posterior.position], errors**2)
    errors = np.hypot(errors, _manoeuvre_errors(posterior))
    errors[:, 0] = _bearing_errors(shape, centre[:, 0], errors[:, 0])
    errors[:, 2] = _depth_errors(centre[:, 2], errors[:, 2])
    # While its sound travels a source moves r v / c, and the frequencies that are heard give the older range.
    travel = posterior.likelihood.observation.as_received * centre[:, 1] / SOUND_M_S
    errors[:, 1] = np.hypot(errors[:, 1], travel * posterior.errors(velocity[1:2])[:, 0])
    since_km = np.outer(travel * found.state[:, velocity[1]], [0, 1, 0])
    centre, answer = centre + since_km, None if answer is None else answer + since_km
    errors, elsewhere = _with_sidelobes(site, posterior, errors)

    low, high = site.source.limits[:, 1:]
    positions = (centre if answer is None else answer).clip([-np.inf, *low], [np.inf, *high]) % [360, np.inf, np.inf]
    apart = abs(np.nan_to_num(shape.differences(positions, centre)))
    disagrees = (apart > _in_units(site, *_DISAGREEMENT) + SIGNIFICANT * errors).any(axis=1)
    past = np.maximum(low - centre[:, 1:], centre[:, 1:] - high)
    beyond = past > SIGNIFICANT * errors[:, 1:] + _AT_LIMIT * (high - low)
    least_speed = (abs(found.state[:, velocity[:2]]) - SIGNIFICANT * posterior.errors(velocity[:2])).clip(0)
    certain = (found.misfit - SIGNIFICANT * found.misfit_sigma).clip(0)
    widest = _in_units(site, *_DISAGREEMENT)
    geometry = posterior.likelihood.propagator.geometry
    floors_m = geometry.floors_m(centre.clip([-np.inf, 0, 0]))
    untabulated = abs(np.log(floors_m.clip(1e-3) / site.ocean.water_depth_m)).max(axis=1) > np.log(DEPTH_FACTOR)

    checks = [
        Check("noise", Status.NO_SOURCE, np.nan_to_num(found.chance_of_noise, nan=1), FALSE_ALARM),
        Check("one_sided", Status.NO_SOURCE, found.one_sided),
        Check("land", Status.OVER_LAND, geometry.over_land(centre)),
        Check("chart", Status.OFF_CHART, geometry.uncharted(centre)),
        Check("misfit", Status.POOR_FIT, certain / (certain + posterior.signal), _POOR_SHARE),
        Check("sidelobes", Status.AMBIGUOUS, elsewhere + posterior.chance_of_unseen_peak(), SIDELOBE_RISK),
        # Where the model does not hold, another ocean may hold a better peak than any that was found.
        Check("other_ocean", Status.AMBIGUOUS, (found.modal_error > 0) * posterior.chance_of_sidelobe(), _CHANCE_RISK),
        Check("any_vector", Status.AMBIGUOUS, posterior.chance_of_any_vector(), _CHANCE_RISK),
        Check("range_error", Status.AMBIGUOUS, errors[:, 1], widest[1]),
        Check("depth_error", Status.AMBIGUOUS, errors[:, 2], widest[2]),
        Check("range", Status.OUTSIDE_MODEL, beyond[:, 0]),
        Check("depth", Status.OUTSIDE_MODEL, beyond[:, 1]),
        Check("speed", Status.OUTSIDE_MODEL, np.hypot(*least_speed.T), _SPEED_MARGIN * site.top_speed_m_s),
        Check("water_depth", Status.OUTSIDE_MODEL, untabulated),
        Check("answer", Status.POOR_FIT, disagrees),
    ]
    status = np.select([check.failed for check in checks], [check.status for check in checks], Status.OK)
    errors = covering_errors(apart, errors)
    fit = posterior.signal / (posterior.signal + found.misfit.clip(0))
    lasting = np.sqrt(errors**2 - passing.clip(0, errors**2))
    across_m_s, outward_m_s, _ = found.state[:, velocity].T
    return Estimates(
        positions, errors, lasting, fit, across_m_s, status, _ocean(posterior), outward_m_s=outward_m_s
    ), checks


def _ocean(posterior: Posterior) -> OceanFit | None:
    found, columns = posterior.assessment, posterior.likelihood.parameters.mask("ocean")
    if not columns.any():
        return None
    covariance = found.covariance[:, columns][:, :, columns]
    leverage = np.linalg.solve(covariance, found.covariance[:, columns][:, :, posterior.position]).swapaxes(1, 2)
    return OceanFit(found.state[:, columns], covariance, found.precision[:, columns], leverage)


def _in_units(site: Site, degrees: float, share: float) -> np.ndarray:
    return np.array([degrees, *share * np.ptp(site.source.limits[:, 1:], axis=0)])


def covering_errors(offsets: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Standard errors whose 95% interval, this far from the centre of a Gaussian, still holds 95% of it (Eq. 14)."""
    offsets = abs(offsets) / sigmas
    reach = np.maximum(_SIGMAS, offsets + ndtri(_COVERAGE))
    for _ in range(3):  # Newton's method
        density = np.exp(-((reach - offsets) ** 2) / 2) + np.exp(-((reach + offsets) ** 2) / 2)
        reach += (_COVERAGE - ndtr(reach - offsets) + ndtr(-reach - offsets)) * np.sqrt(2 * np.pi) / density
    return sigmas * reach / _SIGMAS


def _bearing_errors(shape: ArrayShape, azimuth_deg: np.ndarray, errors_deg: np.ndarray) -> np.ndarray:
    """A line measures the cosine of the angle off its axis, so near end-fire the bearing's error is lopsided."""
    if shape.axis_deg is None:
        return errors_deg
    angle = np.arccos(np.cos(np.radians(azimuth_deg - shape.axis_deg)))
    reach = _SIGMAS * np.radians(errors_deg) * np.sin(angle) * np.array([[-1], [1]])
    ends = np.arccos((np.cos(angle) + reach).clip(-1, 1))
    return np.maximum(errors_deg.clip(max=90), np.degrees(abs(ends - angle).mean(axis=0)) / _SIGMAS)


def _depth_errors(depth_m: np.ndarray, errors_m: np.ndarray) -> np.ndarray:
    """Near the surface, the field's shape goes as the square of depth, so an interval that reaches it is shorter."""
    depth_m = abs(depth_m)
    reach_m = np.sqrt(depth_m**2 + 2 * _SIGMAS * depth_m * errors_m) - depth_m
    return np.minimum(errors_m, np.maximum(depth_m, reach_m) / _SIGMAS)


def _manoeuvre_errors(posterior: Posterior) -> np.ndarray:
    """A turn that starts or ends within a window is not quite the parabola that is fitted to it."""
    likelihood = posterior.likelihood
    mean_square_s2 = np.mean((likelihood.windows.times * likelihood.observation.step_s) ** 2)
    bend_m = posterior.assessment.state[:, likelihood.parameters.columns(ACCELERATION)] * mean_square_s2 / 2
    return _MANOEUVRE_SHARE * bend_m * per_metre(posterior.positions[:, 1])


def same_place(site: Site, rows: Estimates, others: Estimates) -> np.ndarray:
    """(row,): whether the two are of one source."""
    apart = abs(site.array_shape.differences(rows.positions, others.positions))
    reach = _in_units(site, *_SPANNED) * _ONE_PEAK + SIGNIFICANT * np.hypot(rows.errors, others.errors)
    return ~(apart > reach).any(axis=1) & (rows.status != Status.NO_SOURCE) & (others.status != Status.NO_SOURCE)


def distinct(site: Site, layers: list[Estimates]) -> list[Estimates]:
    """Without the rows that repeat an earlier layer's."""
    kept: list[Estimates] = []
    for rows in layers:
        repeats = (same_place(site, rows, other) for other in kept)
        kept.append(rows.silenced(sum(repeats, np.zeros(len(rows.status))) > 0))
    return kept


def _with_sidelobes(site: Site, posterior: Posterior, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors that span the peaks near the highest, and the probability of those far from it."""
    _, window, offsets, odds = posterior.sidelobes()
    shares = odds / (1 + np.bincount(window, odds, len(errors)))[window]
    # Over a chart, a vertical line's range goes with a bearing that it cannot tell. That is an error, and no sidelobe.
    spanned = _DISAGREEMENT if site.ocean.bathymetry and site.array_shape.vertical else _SPANNED
    reach = np.maximum(_FAR_SIGMAS * errors[window], _in_units(site, *spanned))
    variances, near = errors**2, (abs(offsets) < reach).all(axis=1)
    np.add.at(variances, window[near], shares[near, None] * offsets[near] ** 2)
    return np.sqrt(variances), np.bincount(window[~near], shares[~near], len(errors))
