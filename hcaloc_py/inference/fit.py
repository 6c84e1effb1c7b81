"""Fisher scoring, from each start to its nearest peak of the posterior (docs/methods.md, Eq. 6)."""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.parameters import FIXED, Prior

_ITERATIONS = 20
_MAX_TURN = 0.25  # squared change of the unit replica in one step; beyond it the model is far from linear
# A last step needs no check if it is under one of these, in squared standard errors, or as a squared turn.
_SETTLED, LINEAR_TURN, _LONGEST_UNCHECKED = 0.3, 0.002, 12
_HOPELESS, _RIVAL = (
    20,
    3,
)  # log-likelihood under its window's best at which a start is given up: of noise, of model error
_FADING = 0.6
_FIRST_CAUTION = 0.003  # after a failed step, a move by an unknown's spread costs as much as this squared turn
_LIMITS_MET = 3  # in one step
_CLEAR_STRENGTH, _THINNED_FRAMES = 1000, 5  # from this strength on, so few of its frames bring a window near its peak
_ROUNDING = 2e-7  # of the value, against the strength, in single precision


@dataclass
class Peaks:
    """A row for each start. `value` and `gradient` are of the log-posterior, up to a constant for each window."""

    window: np.ndarray
    states: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    information: np.ndarray  # of the data alone
    precision: np.ndarray  # of the prior, for each column
    strength: np.ndarray

    def select(self, rows: np.ndarray) -> Peaks:
        return Peaks(*(part[rows] for part in vars(self).values()))

    def put(self, rows: np.ndarray, other: Peaks) -> None:
        for name, part in vars(self).items():
            part[rows] = getattr(other, name)

    def joined(self, other: Peaks) -> Peaks:
        return Peaks(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))

    def padded(self, columns: int) -> Peaks:
        """With further columns, which are known to be zero."""
        none, more = (0, 0), (0, columns - self.states.shape[1])
        return replace(
            self,
            states=np.pad(self.states, (none, more)),
            gradient=np.pad(self.gradient, (none, more)),
            information=np.pad(self.information, (none, more, more)),
            precision=np.pad(self.precision, (none, more), constant_values=FIXED**-2),
        )

    def highest(self) -> np.ndarray:
        """The row of each window's highest peak, in the order of the windows."""
        order = np.lexsort((-self.value, self.window))
        return order[np.unique(self.window[order], return_index=True)[1]]


def covariance_of(information: np.ndarray, precision: np.ndarray, ridge: float = 1e-7) -> np.ndarray:
    """The inverse of the data's information and a diagonal prior's, whose columns differ by many orders in size.

    `ridge` is the information's relative rounding error.
    """
    identity = np.eye(information.shape[-1])
    total = information + precision[..., None] * identity
    scale = np.einsum("...ss->...s", total) ** -0.5
    scale = scale[..., None] * scale[..., None, :]
    return np.linalg.inv(total * scale + ridge * identity) * scale


def _evaluate(likelihood: Likelihood, prior: Prior, window: np.ndarray, states: np.ndarray) -> Peaks:
    data, (value, gradient, precision) = (
        likelihood.select(window).evaluate(states),
        prior.select(window).evaluate(states),
    )
    return Peaks(window, states, data.value + value, data.score + gradient, data.information, precision, data.strength)


def _step(peaks: Peaks, limits: np.ndarray, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scoring step with this further precision, and the most that a step could gain.

    A column that would pass a limit stops there, and the others make up for it, so as to stay on the ridge.
    """
    low, high = limits - peaks.states
    held, fixed = np.where(peaks.gradient > 0, high <= 0, low >= 0), np.zeros(low.shape)

    def solved(precision: np.ndarray) -> np.ndarray:
        gradient = (peaks.gradient - np.matvec(peaks.information, fixed)) * ~held
        return fixed + np.matvec(covariance_of(peaks.information, np.where(held, 1e20, precision)), gradient)

    step = solved(peaks.precision)
    promise = np.vecdot(step, peaks.gradient) / 2
    step = solved(peaks.precision + damping) if damping.any() else step
    for _ in range(_LIMITS_MET):
        turn = np.vecdot(step, np.matvec(peaks.information, step)) / (peaks.strength + 1e-30)
        step *= np.sqrt(_MAX_TURN / np.maximum(turn, _MAX_TURN))[:, None]
        if not (past := (step < low) | (step > high)).any():
            break
        held, fixed = held | past, np.where(past, step.clip(low, high), fixed)
        step = np.where(past.any(axis=1, keepdims=True), solved(peaks.precision + damping), step)
    return step, promise


def _score(likelihood: Likelihood, prior: Prior, window: np.ndarray, states: np.ndarray, unchecked: float) -> Peaks:
    """A step that does not raise the posterior is tried again, shorter, and damped as Levenberg's is."""
    parameters, depth = likelihood.parameters, likelihood.parameters.column("depth_m")
    peaks, weight = _evaluate(likelihood, prior, window, states), prior.weight[window].max(axis=1)
    active, length, caution = np.arange(len(states)), np.ones(len(states)), np.zeros(len(states))
    # The ridge along which the ocean mimics range is curved, so it is the ocean's steps that are damped.
    damped = parameters.lasting * ~parameters.mask("doppler", "delay") / parameters.spread**2
    for iteration in range(_ITERATIONS):
        here, best = peaks.select(active), np.full(window.max() + 1, -np.inf)
        np.maximum.at(best, window, peaks.value)
        damping = (caution[active] * here.strength)[:, None] * damped
        damping[:, depth] = caution[active] * here.strength * (2 / here.states[:, depth]) ** 2
        # Near the surface the field goes as the square of depth, which one step may halve or double.
        limits = np.repeat(parameters.limits[:, None], len(active), axis=1)
        limits[..., depth] = (here.states[:, depth] * [[0.5], [2]]).clip(*parameters.limits[:, depth])
        step, promise = _step(here, limits, damping)
        step *= length[active, None]
        trial, gain = (here.states + step).clip(*limits), np.vecdot(step, here.gradient)
        enough = np.clip(LINEAR_TURN * here.strength, _SETTLED, unchecked * np.sqrt(weight[active]))
        settled = (gain < enough) & (promise < enough / length[active] ** 2)
        # A peak is flatter than its parabola, so it may hold several times the promise, but less at each try.
        hope = 4 * promise * _FADING**iteration + _HOPELESS + _RIVAL * (weight[active] - 1)
        hopeless = (here.value + hope < best[here.window]) & ~settled
        peaks.states[active[settled]] = trial[settled]
        peaks.value[active[settled]] += gain[settled] / 2
        active, trial = active[~settled & ~hopeless], trial[~settled & ~hopeless]
        if not len(active):
            break
        there = _evaluate(likelihood, prior, window[active], trial)
        better = there.value > peaks.value[active] - _ROUNDING * there.strength
        peaks.put(active[better], there.select(better))
        length[active] = np.where(better, np.minimum(1, 2 * length[active]), length[active] / 2)
        caution[active] = np.where(better, caution[active] / 5, np.maximum(8 * caution[active], _FIRST_CAUTION))
    return peaks


def fit(likelihood: Likelihood, prior: Prior, window: np.ndarray, states: np.ndarray) -> Peaks:
    """The nearest peak to each state, in the window that it is for."""
    windows, states = likelihood.windows, states.clip(*likelihood.parameters.limits)
    thinned = replace(likelihood, windows=replace(windows, stride=max(2, windows.length // _THINNED_FRAMES)))
    if windows.frame_count >= windows.length > 2 and _is_clear(thinned, window, states):
        states = _score(thinned, prior, window, states, np.inf).states
    return _score(likelihood, prior, window, states, _LONGEST_UNCHECKED)


def _is_clear(likelihood: Likelihood, window: np.ndarray, states: np.ndarray) -> bool:
    middle = [len(window) // 2]
    return bool(likelihood.select(window[middle]).evaluate(states[middle]).strength > _CLEAR_STRENGTH)
