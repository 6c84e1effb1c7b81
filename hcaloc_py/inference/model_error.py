"""The posterior round a peak, with the model's own error as part of it (docs/methods.md, Eq. 7-10)."""

from collections import ChainMap
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, logsumexp

from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import SLOPE
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.inference import chances
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.fit import covariance_of
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.parameters import ACCELERATION, FIXED, VELOCITY, Block, Parameters, Prior, Scope
from hcaloc_py.inference.residuals import Residuals, residuals
from hcaloc_py.inference.sensor_error import SensorModel
from hcaloc_py.numerics import TINY
from hcaloc_py.propagation.field import POSITION, Propagator
from hcaloc_py.propagation.perturbation import unstated_changes, with_changes

_SOLVER_ERROR = 0.002  # of the field, against the Fortran KRAKEN
_SCALES = 4.0 * 3.0 ** -np.arange(8)  # the sizes that an unstated error may have, against its block's spread
_LARGEST = 3 * _SCALES.max()
# Errors of the modes are alike at neighbouring tones. With this factor on their variance, intervals held on
# validation sites.
_SHARED_TONES = 4
_ALIKE_BAND = 0.12  # of a frequency. It gives that factor for the paper's tones
_SEA_FALSE_ALARM = 0.1  # of the test for them, in a sea that changes along a path: they are usual there, and cheap
_USUAL_MISFIT = 0.02  # of the signal: the most that internal waves of a metre leave, on validation tracks
_TURN_RAD_S = np.radians(1)  # a ship's usual rate of turn
_RIDGE = 1e-11  # the rounding of an information that is summed in double precision
# Of the information on an unknown slope, what holds along its curved ridge. It was set on validation tracks.
_RIDGE_SHARE = 0.6
_TURN_ODDS = 0.2  # its prior odds in a window, which bound its false alarms. Turns are common, and a false one is cheap


@dataclass
class Assessment:
    """Of each window's highest peak."""

    state: np.ndarray  # the posterior mean
    sizes: np.ndarray  # (window, column): the spread that the data give each unstated error, or FIXED
    covariance: np.ndarray
    precision: np.ndarray  # (window, column): the prior's
    passing: np.ndarray  # (window, column): the part of the variance that other frames would average away
    moved: np.ndarray  # (window, column): how far off the state may be because a step was linear, or was held back
    turn: np.ndarray  # the square of the angle by which that step turns the replicas
    log_cells: np.ndarray  # (window, 3): resolution cells in the prior: of all columns, the steady and the modal ones
    signal: np.ndarray  # (window, tone), as in Residuals
    chance_of_noise: np.ndarray
    misfit: np.ndarray  # all the energy of the signal that is off the replica
    misfit_sigma: np.ndarray
    scattered: np.ndarray  # the part of it that is put down to the sensors
    dispersion: np.ndarray  # the factor by which the model's error raises the variance among the modes
    scattered_dispersion: np.ndarray  # the same, with the sensors' errors too
    modal_misfit: np.ndarray  # the energy that makes it
    misfit_shares: np.ndarray  # (window, tone)
    unstated: np.ndarray  # the energy of misfit among the modes that no stated error accounts for, if significant
    modal_error: np.ndarray  # that and the surrogate's own, where they outweigh the noise, and else zero
    undetectable: np.ndarray  # how much of that could pass unseen
    one_sided: np.ndarray

    def put(self, rows: np.ndarray, other: Assessment) -> None:
        for name, part in vars(self).items():
            part[rows] = getattr(other, name)


class ModelError:
    """What may be wrong with a propagator: its modes' amplitudes, its ocean, its sensors and a straight course."""

    def __init__(
        self, site: Site, propagator: Propagator, parameters: Parameters, steering: Steering, sensors: SensorModel
    ) -> None:
        self.site, self.steering, self.sensors = site, steering, sensors
        # Where the stated ocean changes along a path, some coupling of modes is no sign that its spreads are wrong.
        self.allowed_misfit = 2 * _USUAL_MISFIT * site.range_dependent
        self.false_alarm = _SEA_FALSE_ALARM if site.range_dependent else FALSE_ALARM
        # Sidelobes too are alike at tones that are close, so those are not so many chances.
        apart = np.log(site.signal.tones_hz[:, None] / site.signal.tones_hz) / _ALIKE_BAND
        self.alike_tones = min(_SHARED_TONES, np.exp(-(apart**2) / 2).sum(axis=1).mean())
        self.groups = unstated_changes(site, propagator.waveguide)
        self.propagator = with_changes(propagator, site, dict(ChainMap(*self.groups.values())))
        turn = np.array([site.top_speed_m_s, site.top_speed_m_s, site.source.max_depth_rate_m_s]) * _TURN_RAD_S
        errors = [Block(kind, tuple(changes), Scope.TRACK, 1.0, _LARGEST) for kind, changes in self.groups.items()]
        errors.append(Block("acceleration", ACCELERATION, Scope.WINDOW, turn, _LARGEST * turn, source=0))
        self.parameters = Parameters((*parameters, *errors))
        self.unstated = self.parameters.mask(*self.groups, "acceleration")

    def assess(self, likelihood: Likelihood, prior: Prior, states: np.ndarray) -> Assessment:
        """Of a peak in each window. `likelihood` has this object's propagator and parameters."""
        parameters, left, sensors = self.parameters, residuals(likelihood, states), likelihood.observation.live.sum()
        signal, (_, tones) = left.signal.sum(axis=1) + TINY, left.signal.shape
        azimuth_deg = states[:, parameters.column("azimuth_deg")]
        scatter, scattered = self.sensors.errors(left, azimuth_deg, tones * (sensors - 1))

        # Eq. 9. A sensor's error falls in every direction, and the propagator's own among the modes.
        dimensions = self.steering.modal_dimensions(azimuth_deg)
        stated = signal * (_SOLVER_ERROR**2 + self.propagator.waveguide.field_error**2) / dimensions
        expected = 1 + stated + scattered / (tones * (sensors - 1))
        threshold = expected * chdtri(left.dispersion_freedom, self.false_alarm) / left.dispersion_freedom
        beyond = np.where(left.dispersion > threshold, left.dispersion - expected, 0)
        dispersion = 1 + min(_SHARED_TONES, 2 * tones) * (stated + beyond)
        if (whitener := likelihood.observation.whitener) and whitener.noise:
            dispersion += whitener.noise.confounding - 1
        if not self.steering.ring_like:  # other arrays cannot tell a wrong sensor from a wrong mode
            scatter, _ = self.sensors.errors(left, azimuth_deg, tones * (sensors - 1), suspect=beyond[:, None] > 0)

        dispersed = beyond * dimensions > self.allowed_misfit * signal
        score, information, gain = self._tempered(left, dispersion, scatter)
        sizes, precision, step, held_back = self._linear_step(prior, states, score, information, dispersed)
        covariance, student = covariance_of(information, precision, _RIDGE), _student_factor(likelihood, left)[:, None]
        passing = gain @ left.information @ gain.swapaxes(1, 2)
        passing += (precision * ~parameters.lasting)[:, None] * np.eye(len(parameters))
        moved = step * (sizes > FIXED).any(axis=1, keepdims=True)
        mended = np.vecdot(moved, np.matvec(left.information, moved)) / 2
        unstated = np.maximum(beyond * dimensions, mended * self._wrong_ocean(sizes))
        # The surrogate's error is a mean over the family. Where a fit shows less, so little would be chance too.
        shown = np.minimum(stated, (left.dispersion - expected + stated).clip(0)) + beyond
        log_cells = self._log_cells(information, precision)
        return Assessment(
            state=states + step,
            sizes=sizes,
            covariance=self._along_ridge(covariance, precision) * student[..., None],
            precision=precision,
            passing=np.einsum("wst,wst->ws", covariance @ passing, covariance) * student,
            # With an unknown slope the ridge is long and curved, so no linear step along it is exact.
            moved=np.hypot(step if self.site.uncertainty.slope_m_per_km else moved, held_back),
            turn=mended / signal,
            log_cells=log_cells,
            signal=left.signal,
            chance_of_noise=chances.of_noise(
                left.explained, likelihood.snapshots, likelihood.dimensions, log_cells[:, 0]
            ),
            misfit=np.maximum(left.misfit, unstated),
            misfit_sigma=left.misfit_sigma,
            scattered=scattered,
            dispersion=dispersion,
            scattered_dispersion=dispersion + self._scatter_share(left.information, precision, scatter),
            modal_misfit=shown * dimensions,
            misfit_shares=left.misfit_shares,
            unstated=unstated,
            modal_error=unstated + (shown - beyond > 1) * (shown - beyond) * dimensions,
            undetectable=(threshold - expected) * dimensions,
            one_sided=left.one_sided,
        )

    def _along_ridge(self, covariance: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """With less known of the slope than the ridge's tangent at the peak says."""
        if SLOPE not in self.parameters:
            return covariance
        column = self.parameters.column(SLOPE)
        ridge, variance = covariance[:, column], covariance[:, column, column]
        wider = 1 / (_RIDGE_SHARE / variance + (1 - _RIDGE_SHARE) * precision[:, column])
        return (
            covariance + ridge[:, None] * ridge[..., None] * ((wider - variance).clip(0) / variance**2)[:, None, None]
        )

    def _scatter_share(self, information: np.ndarray, precision: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """The variance that the sensors' errors give a plain fit's range, over that due to noise."""
        column = self.parameters.column("range_km")
        row = covariance_of(information, precision, _RIDGE)[:, column]
        return np.vecdot(row, np.matvec(scatter, row)) / (np.vecdot(row, np.matvec(information, row)) + TINY)

    def usual_dispersion(self, signal: float) -> float:
        """In a real sea, for a source of this energy."""
        return 1 + _SHARED_TONES * _USUAL_MISFIT * signal / self.steering.modal_dimensions(np.zeros(1))[0]

    def _wrong_ocean(self, sizes: np.ndarray) -> np.ndarray:
        return sizes[:, self.parameters.mask(*self.groups)].max(axis=1) > FIXED

    def _linear_step(
        self, prior: Prior, states: np.ndarray, score: np.ndarray, information: np.ndarray, dispersed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The unstated errors' sizes, the prior's precision with them, the step to the mean, and what limits kept."""
        _, gradient, precision = prior.unweighted().evaluate(states)
        # The sizes of unstated errors are judged from where they are zero, however far a fit has taken them.
        fitted = states * self.unstated
        gradient = gradient * ~self.unstated + score + np.matvec(information, fitted)
        low, high = self.parameters.limits
        held = np.where(gradient > 0, states >= high, states <= low) & ~self.unstated
        sizes = self._sizes(information, gradient, np.where(held, FIXED**-2, precision), fitted, dispersed)
        precision[:, self.unstated] = sizes[:, self.unstated] ** -2
        # An ocean that is right lies within its limits, so a parameter that presses on one stays there. If it lies
        # past them after all, the state is off by what the limit holds back.
        within, beyond = (
            np.matvec(covariance_of(information, np.where(kept, FIXED**-2, precision), _RIDGE), gradient * ~kept)
            for kept in (held, held & ~self.parameters.mask("ocean"))
        )
        step = np.where(self._wrong_ocean(sizes)[:, None], beyond, within)
        return sizes, precision, step - fitted, beyond - step

    def _sizes(
        self,
        information: np.ndarray,
        gradient: np.ndarray,
        precision: np.ndarray,
        fitted: np.ndarray,
        dispersed: np.ndarray,
    ) -> np.ndarray:
        """Eq. 10. Once the ocean is known to be wrong, any part of it may be, by as much as the data allow."""
        parameters, sizes = self.parameters, np.full(gradient.shape, FIXED)
        precision = np.where(self.unstated, FIXED**-2, precision)
        for kinds, odds, known in ((list(self.groups), FALSE_ALARM, dispersed), (["acceleration"], _TURN_ODDS, False)):
            masks = [parameters.mask(kind) for kind in kinds]
            factors, scales = zip(
                *(_evidence(information, gradient, precision, m, parameters.spread[m]) for m in masks)
            )
            wrong = logsumexp(factors, axis=0) > np.log(len(kinds) / odds)
            wrong |= known | fitted[:, parameters.mask(*kinds)].any(axis=1)
            for mask, scale in zip(masks, scales):
                sizes[:, mask] = np.maximum((wrong * scale)[:, None] * parameters.spread[mask], FIXED)
                precision[:, mask] = sizes[:, mask] ** -2
        return sizes

    def _tempered(
        self, left: Residuals, dispersion: np.ndarray, scatter: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Eq. 10: the score and information that are left, and the gain on the score that makes them."""
        parameters = self.parameters
        weights = np.tile(dispersion[:, None] ** -0.5, len(parameters))
        if self.steering.ring_like:
            weights[:, parameters.columns(["azimuth_deg", VELOCITY[0], ACCELERATION[0]])] = 1
        outer = weights[:, None] * weights[..., None]
        information, gain = left.information * outer, np.eye(len(parameters)) * outer
        if scatter.any():
            scatter = scatter * outer**2
            kept = information @ covariance_of(information + scatter, np.full(weights.shape, TINY), _RIDGE)
            information, gain = kept @ information, kept @ gain
        return np.matvec(gain, left.score), information, gain

    def _log_cells(self, information: np.ndarray, precision: np.ndarray) -> np.ndarray:
        parameters, precision = self.parameters, precision.copy()
        precision[:, parameters.columns(POSITION)] = 2 * np.pi / np.ptp(self.site.source.limits, axis=0) ** 2
        covariance = covariance_of(information, precision, _RIDGE) * np.sqrt(precision[:, None] * precision[..., None])
        steady, modal = (
            ~parameters.mask("velocity", "acceleration"),
            parameters.mask("position", "ocean", *self.groups),
        )
        modal[parameters.column("azimuth_deg")] = False
        groups = (np.ones_like(steady), steady, modal)
        return np.column_stack([-np.linalg.slogdet(covariance[:, g][:, :, g])[1] / 2 for g in groups])


def _evidence(
    information: np.ndarray, gradient: np.ndarray, precision: np.ndarray, columns: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log Bayes factor for an error in `columns`, over all of _SCALES, and its posterior RMS scale."""
    rest = covariance_of(information[:, ~columns][:, :, ~columns], precision[:, ~columns], _RIDGE)
    coupling = information[:, columns][:, :, ~columns] * spread[:, None]
    own = information[:, columns][:, :, columns] * np.outer(spread, spread) - coupling @ rest @ coupling.swapaxes(1, 2)
    sizes, axes = np.linalg.eigh(own)
    scores = np.vecmat(gradient[:, columns] * spread - np.matvec(coupling @ rest, gradient[:, ~columns]), axes)
    variances = _SCALES[:, None, None] ** 2
    ratio = 1 + variances * sizes.clip(0)
    factors = np.sum(variances * scores**2 / ratio - np.log(ratio), axis=2) / 2
    total = logsumexp(factors, axis=0)
    return total - np.log(len(_SCALES)), np.sqrt(_SCALES**2 @ np.exp(factors - total))


def _student_factor(likelihood: Likelihood, left: Residuals) -> np.ndarray:
    """The factor on a variance whose noise levels are estimated from the same few values as the state."""
    each = likelihood.snapshots * (likelihood.observation.live.sum() - 1)
    freedom = np.maximum(2 * each * left.signal.shape[1] - len(POSITION), 3)
    return (1 + 1 / each) * (1 + len(POSITION) / freedom) * freedom / (freedom - 2)
