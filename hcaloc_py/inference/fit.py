"""Fisher scoring, from each start to its nearest peak of the posterior (docs/methods.md, Eq. 6)."""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.parameters import FIXED, Prior

_ITERATIONS = 20
_MAX_TURN = 0.25  # squared change of the unit replica in one step; beyond it the model is far from linear
# A last step needs no check if it is under one of these, in squared standard errors, or as a squared turn.
_SETTLED, LINEAR_TURN, _LONGEST_UNCHECKED = 0.3, 0.002, 12
_HOPELESS = 20  # log-likelihood under its window's best, at which a start is given up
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

    def select(self, rows: np.ndarray) -> "Peaks":
        return Peaks(*(part[rows] for part in vars(self).values()))

    def put(self, rows: np.ndarray, other: "Peaks") -> None:
        for name, part in vars(self).items():
            part[rows] = getattr(other, name)

    def joined(self, other: "Peaks") -> "Peaks":
        return Peaks(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))

    def padded(self, columns: int) -> "Peaks":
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


def _step(peaks: Peaks, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scoring step, in which a column that presses on a limit stays there, and the most that it could gain."""
    low, high = limits
    held = np.where(peaks.gradient > 0, peaks.states >= high, peaks.states <= low)
    gradient = peaks.gradient * ~held
    step = np.einsum("wst,wt->ws", covariance_of(peaks.information, np.where(held, 1e20, peaks.precision)), gradient)
    turn = np.einsum("ws,wst,wt->w", step, peaks.information, step) / (peaks.strength + 1e-30)
    room = np.where(step > 0, high - peaks.states, peaks.states - low)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Stop just past the first limit met: clipping one column alone would leave the likelihood's ridge.
        allowed = np.where((room > 0) & ~held, 1.001 * room / abs(step), 1).min(axis=1)
    share = np.minimum(allowed, np.sqrt(_MAX_TURN / np.maximum(turn, _MAX_TURN)))
    return step * share[:, None], np.sum(step * gradient, axis=1) / 2


def _score(likelihood: Likelihood, prior: Prior, window: np.ndarray, states: np.ndarray, unchecked: float) -> Peaks:
    """A step that does not raise the posterior is tried again, shorter."""
    limits = likelihood.parameters.limits
    peaks = _evaluate(likelihood, prior, window, states)
    active, length = np.arange(len(states)), np.ones(len(states))
    for _ in range(_ITERATIONS):
        here, best = peaks.select(active), np.full(window.max() + 1, -np.inf)
        np.maximum.at(best, window, peaks.value)
        step, promise = _step(here, limits)
        step *= length[active, None]
        trial = (here.states + step).clip(*limits)
        gain = np.sum(step * here.gradient, axis=1)
        meets_limit = ((trial != here.states + step) & (trial != here.states)).any(axis=1)
        settled = gain < np.clip(LINEAR_TURN * here.strength, _SETTLED, unchecked)
        settled &= ~meets_limit | (promise < _SETTLED)
        # A peak is flatter than its parabola, so it may hold several times the promise.
        settled |= here.value + 4 * promise + _HOPELESS < best[here.window]
        peaks.states[active[settled]] = trial[settled]
        peaks.value[active[settled]] += gain[settled] / 2
        active = active[~settled]
        if not len(active):
            break
        there = _evaluate(likelihood, prior, window[active], trial[~settled])
        better = there.value > peaks.value[active] - _ROUNDING * there.strength
        peaks.put(active[better], there.select(better))
        length[active] = np.where(better, np.minimum(1, 2 * length[active]), length[active] / 3)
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
