"""What a fit leaves unexplained, summed into the few statistics that the model's error is estimated from."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.likelihood import Likelihood, Linearised
from hcaloc_py.numerics import TINY, power
from hcaloc_py.propagation.field import DOPPLER

SENSOR_ERRORS = ("gain", "phase", "delay")

_WEAKER_HALF = 0.3  # of the other half's signal. A source that starts at a window's centre gives 1/3 or less


@dataclass(frozen=True)
class Residuals:
    """Each has a first axis of windows. An energy is a log-likelihood: noise has one in each complex dimension."""

    score: np.ndarray
    information: np.ndarray
    signal: np.ndarray  # (window, tone): the energy along the replica
    explained: np.ndarray  # (window, tone)
    misfit: np.ndarray  # the energy off the replica that keeps step with the source (Eq. 7)
    misfit_sigma: np.ndarray  # what noise alone makes of that
    misfit_shares: np.ndarray  # (window, tone)
    dispersion: np.ndarray  # the variance of each tone's own score, among the modes, over that due to noise
    dispersion_freedom: np.ndarray
    # Each sensor's errors, of the kinds in SENSOR_ERRORS. A delay is in radians at the top frequency.
    sensor_score: np.ndarray  # (window, kind, sensor)
    sensor_information: np.ndarray
    sensor_coupling: np.ndarray  # (window, kind, column, sensor): the score's derivative by each error
    one_sided: np.ndarray  # the source starts or stops, so that the window's centre would be extrapolated to


def residuals(likelihood: Likelihood, states: np.ndarray) -> Residuals:
    parts = (_summed(part := likelihood.select(rows), part.linearise(states[rows])) for rows in likelihood.blocks())
    return Residuals(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))


def _summed(likelihood: Likelihood, fit: Linearised) -> Residuals:
    # The ocean's errors mimic one another so closely that single precision cannot tell them apart.
    evaluation, (misfit, variance) = fit.evaluation(precise=True), misfits(likelihood, fit)
    return Residuals(
        evaluation.score,
        evaluation.information,
        fit.strength.sum(axis=1) / 2,
        fit.explained,
        misfit.sum(axis=1),
        np.sqrt(variance.sum(axis=1)),
        _shares(power(fit.residual).sum(axis=1, dtype=float)),
        *_dispersion(likelihood, fit),
        *_sensors(likelihood, fit),
        _one_sided(likelihood, fit),
    )


def _shares(energies: np.ndarray) -> np.ndarray:
    return energies / (energies.sum(axis=1, keepdims=True) + TINY)


def misfits(likelihood: Likelihood, fit: Linearised) -> tuple[np.ndarray, np.ndarray]:
    """(window, tone): the misfit's energy, and the variance that noise alone gives that."""
    count, frames = likelihood.observation.count, likelihood.windows.present.sum(axis=1, keepdims=True)
    each = likelihood.observation.dimensions[likelihood.windows.frames].repeat(likelihood.parameters.source_count, 2)
    dimensions = np.sum((fit.strength != 0) * (each - 1), axis=1)
    if count > 1:
        energy = power(fit.residual).sum(axis=1, dtype=float) / 2
        return (energy - dimensions) * count / (count - 1), dimensions * count / (count - 1)
    # One snapshot is always in step with itself, so each is compared with the next, less the replica's own turn.
    steady = fit.residual * np.sign(fit.basis).conj()
    energy = np.vecdot(steady[:, 1:], steady[:, :-1]).real.sum(axis=1, dtype=float) / 2
    return energy * frames / np.maximum(frames - 1, 1), dimensions / 2 * (frames > 1)


def _dispersion(likelihood: Likelihood, fit: Linearised) -> tuple[np.ndarray, np.ndarray]:
    """From each tone's complex scores of the rows that only change the modes' amplitudes."""
    names = likelihood.propagator.names * likelihood.parameters.source_count
    modal = [row for row, name in enumerate(names) if name not in ("azimuth_deg", DOPPLER)]
    information = power(fit.jacobian).sum(axis=1, dtype=float)[:, modal]
    scores = np.vecdot(fit.jacobian, fit.residual[:, :, None]).sum(axis=1)
    whole = information.sum(axis=2, keepdims=True) + TINY
    shares = np.sum(information / whole, axis=1) + TINY
    dispersion = np.sum(abs(scores[:, modal]).astype(float) ** 2 / (2 * whole), axis=(1, 2)) / shares.sum(axis=1)
    # A tone's rows are so alike that they count as one complex score.
    return dispersion, 2 * shares.sum(axis=1) ** 2 / np.sum(shares**2, axis=1)


def _sensors(likelihood: Likelihood, fit: Linearised) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frequencies = likelihood.observation.frequencies_hz.repeat(likelihood.parameters.source_count)
    ramps = np.array([np.ones(len(frequencies)), frequencies / frequencies.max()], np.float32)
    replica = fit.basis * np.sqrt(fit.strength, dtype=np.float32)[..., None]

    def by_kind(overlaps: np.ndarray) -> np.ndarray:
        """(..., kind, sensor) from (..., tone, sensor)."""
        sums = (ramps @ overlaps.view(np.float32)).view(np.complex64)
        return np.concatenate([sums.real[..., :1, :], sums.imag], axis=-2)

    shares = abs(fit.basis) ** 2
    information = ramps[[0, 0, 1]] ** 2 @ np.sum(fit.strength[..., None] * shares * (1 - shares), axis=1)
    rows = by_kind(replica.conj()[:, :, None] * fit.jacobian)
    columns = np.sum(fit.chain.swapaxes(2, 3) @ rows.reshape(*rows.shape[:3], -1), axis=1)
    columns = columns.reshape(*columns.shape[:2], len(SENSOR_ERRORS), -1).swapaxes(1, 2)
    return by_kind(np.sum(replica.conj() * fit.residual, axis=1)), information, columns


def _one_sided(likelihood: Likelihood, fit: Linearised) -> np.ndarray:
    windows = likelihood.windows
    halves = windows.present[:, None] * np.array([windows.times <= 0, windows.times >= 0])
    frames = np.maximum(halves.sum(axis=2), 1)
    snr = np.sum(halves * (fit.beam_snr.mean(axis=2) - 1)[:, None], axis=2) / frames
    samples = likelihood.observation.count * fit.beam_snr.shape[2] * frames.min(axis=1)
    # A Gaussian source fades by chance too: the ratio of its two powers has an F distribution.
    ratio = np.minimum(_WEAKER_HALF, fdtri(2 * samples, 2 * samples, FALSE_ALARM / 2))
    return snr.min(axis=1) + samples**-0.5 < ratio * snr.max(axis=1)
