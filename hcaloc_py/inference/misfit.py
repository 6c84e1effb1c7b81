"""How much of the signal a fitted replica leaves unexplained, beyond what noise accounts for."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hcaloc_py.frontend.conditioning import TINY, Levels, power
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.fit import OCEAN, Fit, Problem

_SIGNIFICANT = 3.0  # standard deviations
_DETECTED = 8.0  # deflection; the best of all positions in noise alone reaches about 6
# Shares of the signal that are certainly unexplained.
_IMPERFECT = 0.003
_BEYOND_FAMILY = 0.02
_POOR = 0.25
_MISSED = 0.5
_WEAKER_HALF = 0.3  # of the other half's signal
_UNVERIFIABLE = 0.02  # with noise this large in the unexplained share, a wrong peak can pass as right
_MOST_WIDENING = 3
_OCEAN_ERRORS = 4  # a wrong ocean acts as about this many independent errors, however many frequencies there are


@dataclass(frozen=True)
class Misfit:
    """Each is (window,)."""

    share: np.ndarray  # of the signal's power that the replica does not explain
    certain_share: np.ndarray  # what is left of that once chance is allowed for
    uncertainty: np.ndarray  # the standard deviation of `share`
    per_dimension: np.ndarray  # `certain_share` in each direction that the error may lie in
    deflection: np.ndarray  # beam power over noise, in the standard deviations of noise alone
    ocean_share: np.ndarray  # the part of `certain_share` that lies among the modes, as a wrong ocean's does
    one_sided: np.ndarray  # the source starts or stops, so that the window's centre would be extrapolated to
    widening: np.ndarray  # the factor on the fit's standard errors

    @property
    def detected(self) -> np.ndarray:
        return (self.deflection > _DETECTED) & ~self.one_sided

    @property
    def poor(self) -> np.ndarray:
        return self.certain_share > _POOR

    @property
    def doubtful(self) -> np.ndarray:
        """Whether another peak could be the right one."""
        return (self.certain_share > _IMPERFECT) | (self.uncertainty > _UNVERIFIABLE)

    def tempered(self, problem: Problem) -> Problem:
        """Count the model's own error as noise that no number of snapshots averages away."""
        evidence = problem.weights * problem.signal * problem.windows.present.sum(axis=1, keepdims=True)
        return replace(problem, weights=problem.weights / (1 + evidence * self.per_dimension[:, None]))

    def ocean_errors(self, problem: Problem, fit: Fit) -> np.ndarray:
        """(window, 3): the error of position that a wrong ocean adds, judged by the misfit that it leaves."""
        kept = 1 / (1 + problem.evidence * self.ocean_share / (2 * _OCEAN_ERRORS))
        precision = fit.precision.copy()
        precision[:, OCEAN] /= 1 + (self.ocean_share[:, None] / _BEYOND_FAMILY) ** 2
        wide = replace(fit, information=fit.information * kept[:, None, None], precision=precision)
        # The array's geometry gives the bearing, whatever the ocean.
        return np.sqrt(np.maximum(wide.standard_errors() ** 2 - fit.standard_errors() ** 2, 0)) * [0, 1, 1]


class _Powers(NamedTuple):
    """Each window's powers per snapshot. Each is (window, frequency)."""

    beam: np.ndarray  # along the replica
    leak: np.ndarray  # off it, in step with the source
    steady: np.ndarray  # off it and steady, squared
    rest: np.ndarray  # all that is off it


def assess(problem: Problem, states: np.ndarray, levels: Levels, count: int) -> Misfit:
    """`count` is the number of independent snapshots behind each frame."""
    parts = [_frame_powers(problem.select(rows), states[rows], count) for rows in problem.blocks()]
    windows, others = problem.windows, problem.live.sum() - 1
    frame_powers = np.concatenate(parts, axis=1) / count
    powers = _Powers(*np.einsum("cwmf,wm->cwf", frame_powers, windows.shares))
    samples, noise = count * windows.present.sum(axis=1, keepdims=True), windows.mean(levels.noise)
    frequencies, spare = noise.shape[1], np.maximum(levels.beam_counts - 1, 1)

    # A wrong ocean or position leaves signal in the beams.
    excess = windows.mean(levels.in_beams) - powers.beam - (levels.beam_counts - 1) * noise
    variance = noise**2 * spare * (1 + spare / np.maximum(others - spare, 1)) / samples
    share, sigma, certain = _pooled(problem, count, excess, variance)
    *_, scattered = _pooled(problem, count, *_scattered(powers, count, others, samples))
    missed = _missed(powers, noise, others, samples)
    return Misfit(
        share=np.max([share, scattered, missed], axis=0).clip(0, 1),
        certain_share=np.max([certain, scattered, missed], axis=0),
        uncertainty=sigma,
        # A sensor's error is the same at every frequency, so more frequencies do not average it away.
        per_dimension=np.maximum(certain / spare.mean(), scattered / others * frequencies),
        deflection=np.sum(powers.beam / noise - 1, axis=1) * np.sqrt(samples[:, 0] / frequencies),
        # Of what sensors scatter, some falls among the modes by chance.
        ocean_share=np.maximum(certain - 2 * (scattered - certain).clip(0) * spare.mean() / others, 0),
        one_sided=_one_sided(windows, frame_powers[0] / noise[:, None], count),
        widening=_widening(problem, count, powers.beam, noise),
    )


def _pooled(problem: Problem, count: int, excess: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each frequency's excess power as one share of the signal, its standard deviation, and its certain part."""
    weights = problem.weights / (np.sum(problem.weights * problem.signal, axis=1, keepdims=True) / count + TINY)
    share, sigma = np.sum(weights * excess, axis=1), np.sqrt(np.sum(weights**2 * variance, axis=1))
    return share, sigma, (share - _SIGNIFICANT * sigma).clip(0, 1)


def _scattered(powers: _Powers, count: int, others: int, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A wrong sensor position or gain leaves signal anywhere, but in step with the source. Also its variance."""
    if count == 1:
        return powers.leak, powers.rest**2 / others / (2 * samples)
    chance = (powers.rest - powers.leak) / (count - 1)
    return powers.leak - chance, chance**2 / others * count**2 / (count - 1) / samples


def _missed(powers: _Powers, noise: np.ndarray, others: int, samples: np.ndarray) -> np.ndarray:
    """A fit that has missed the source cannot follow its phase, and leaves this share steady from frame to frame."""
    missed = np.sqrt((powers.steady - powers.rest**2 / others * (1 + _SIGNIFICANT / np.sqrt(samples))).clip(0))
    share = np.median(missed / (missed + (powers.beam - noise).clip(0) + TINY), axis=1)
    return share * (share > _MISSED)


def _widening(problem: Problem, count: int, beam: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A faint source's tones are weighted by levels that are noisy themselves, so the fit overrates its evidence.

    The sandwich estimate of variance, from the power that the replica finds, says by how much.
    """
    weights = problem.weights
    assumed = np.sum(weights * problem.signal, axis=1) / count
    curvature = np.sum(weights * (beam - noise), axis=1).clip(0)
    scatter = np.sum(weights**2 * noise * beam, axis=1)
    return np.sqrt(assumed * scatter / (curvature**2 + TINY)).clip(1, _MOST_WIDENING)


def _one_sided(windows: Windows, beam_snr: np.ndarray, count: int) -> np.ndarray:
    """Whether, by (window, member, frequency) beam power over noise, one half of a window lacks the source."""
    halves = windows.present * np.array([windows.times <= 0, windows.times >= 0])[:, None]
    frames = halves.sum(axis=2)
    signal = np.sum(halves * (beam_snr.mean(axis=2) - 1), axis=2) / np.maximum(frames, 1)
    chance = (count * beam_snr.shape[2] * np.maximum(frames.min(axis=0), 1)) ** -0.5
    return signal.min(axis=0) + chance < _WEAKER_HALF * signal.max(axis=0)


def _frame_powers(problem: Problem, states: np.ndarray, count: int) -> np.ndarray:
    """(4, window, member, frequency): the fields of _Powers, for each frame."""
    windows = problem.windows
    values = problem.values[windows.frames.ravel()]
    replicas = problem.unit_replicas(states)
    source = replicas.conj()[:, :, None] @ values
    beam = power(source[:, :, 0]).astype(float)
    size = np.sqrt(beam + TINY).astype(np.float32)[..., None]
    rest = np.vecdot(source, values) / size - replicas * size
    leak, steady = power(rest), np.zeros_like(beam)
    if count == 1:  # one snapshot is always in step with itself, so compare it with the frame before
        follows = (np.diff(windows.frames, prepend=windows.frames[:, :1]) * windows.present).reshape(-1, 1)
        overlap = np.vecdot(rest, np.roll(rest, 1, axis=0)).astype(complex) * follows
        leak, steady = overlap.real, abs(overlap) ** 2
    return np.array([beam, leak, steady, power(values, axis=(2, 3)) - beam]).reshape(4, *windows.present.shape, -1)
