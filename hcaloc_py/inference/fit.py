"""Fit a moving source, and the uncertain ocean, to each window of frames by Fisher scoring.

With a Gaussian source of unknown level in white noise, the log-likelihood is the Bartlett power summed
over frames and frequencies, each weighted by D / noise x SNR / (1 + SNR), where SNR is the array's.
"""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.conditioning import TINY, power
from hcaloc_py.frontend.eigenvectors import hermitian
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.propagation.field import Sources, pressure, pressure_and_slopes
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.tracks import straight_line

# The columns of a state. A velocity is across the bearing, outward and downward, in metres a frame.
POSITION, VELOCITY, STRETCH, OCEAN = slice(0, 3), slice(3, 6), 6, slice(7, None)

_POINTS_AT_ONCE = 160
_MAX_STEP = 0.25  # squared change of the unit replica in one step; beyond it the model is far from linear
# A last step needs no check if it is under this many squared standard errors, or so small that the model is linear.
_SETTLED = 0.3
_LINEAR_STEP = 0.002
_OTHER_PEAK_SIGMAS = 6
_CLEAR_EVIDENCE = 1000
_PRIOR_DEGREES_OF_FREEDOM = 3


@dataclass(frozen=True)
class Problem:
    """A batch of windows. The prior on each column of a state is Student's t about `centre`."""

    waveguide: Waveguide
    offsets_m: np.ndarray
    values: np.ndarray  # (frame, frequency, sensor, snapshot)
    live: np.ndarray
    windows: Windows
    weights: np.ndarray  # (window, frequency): log-likelihood for each unit of summed squared beam output
    signal: np.ndarray  # (window, frequency): that output at the peak, less the noise's part
    centre: np.ndarray  # (window, column)
    spread: np.ndarray  # (window, column)
    limits: np.ndarray  # (2, column)
    sharpened: bool = False  # maximise -log(1 - output), as MVDR and MUSIC do

    def select(self, rows: np.ndarray) -> "Problem":
        per_window = {name: getattr(self, name)[rows] for name in ("weights", "signal", "centre", "spread")}
        return replace(self, windows=self.windows.select(rows), **per_window)

    @property
    def evidence(self) -> np.ndarray:
        """(window,): the information in a change of the unit replica whose square is 1."""
        total = 2 * np.sum(self.weights * self.signal, axis=1) * self.windows.present.sum(axis=1) + TINY
        return total / np.maximum(1 - self.signal.mean(axis=1), 1e-3) if self.sharpened else total

    def blocks(self) -> list[np.ndarray]:
        count = len(self.weights)
        return np.array_split(np.arange(count), -(-count // max(1, _POINTS_AT_ONCE // len(self.windows.members))))

    def sources(self, states: np.ndarray) -> Sources:
        length = len(self.windows.members)
        path = straight_line(states[:, POSITION], states[:, VELOCITY], self.windows.times).reshape(-1, 3)
        path[:, 1:] = path[:, 1:].clip([self.limits[0, 1] / 2, self.limits[0, 2]], [np.inf, self.limits[1, 2]])
        return Sources(path, states[:, OCEAN].repeat(length, axis=0), states[:, STRETCH].repeat(length))

    def unit_replicas(self, states: np.ndarray) -> np.ndarray:
        """(window x member, frequency, sensor)"""
        field = pressure(self.waveguide, self.offsets_m, self.sources(states))
        return normalised(field[:, :, None] * self.live)[:, :, 0]


def normalised(field: np.ndarray) -> np.ndarray:
    """Scale (..., row, sensor) so that row 0 has unit norm."""
    size = np.sqrt(np.sum(abs(field[..., :1, :]).astype(float) ** 2, axis=-1, keepdims=True))
    return field * (1 / np.maximum(size, TINY)).astype(np.float32)


def turning_parts(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the slopes of `pressure_and_slopes` into what turns the unit replica and what only scales it.

    Returns the field with its slopes projected off the replica, and each slope's part along it.
    """
    field = normalised(field)
    along = field[..., 1:, :] @ hermitian(field[..., :1, :])
    field[..., 1:, :] -= along * field[..., :1, :]
    return field, along[..., 0]


def real_gram(slopes: np.ndarray) -> np.ndarray:
    parts = slopes.view(np.float32)
    return parts @ parts.swapaxes(-1, -2)


def _likelihood(problem: Problem, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Log-likelihood, its gradient and the Fisher information, for each window."""
    windows, count = problem.windows, len(states)
    field = pressure_and_slopes(problem.waveguide, problem.offsets_m, problem.sources(states))
    field, _ = turning_parts(field if problem.live.all() else field * problem.live)
    outputs = field.conj() @ problem.values[windows.frames.ravel()]
    beam = power(outputs[:, :, 0]).astype(float)
    weights = (problem.weights[:, None] * windows.present[..., None]).reshape(beam.shape)
    value = weights * beam
    if problem.sharpened:
        residue = np.maximum(1 - beam, 1e-5)
        value, weights = -weights * np.log(residue), weights / residue
    slope = np.einsum("pf,pfq->pq", 2 * weights, np.vecdot(outputs[:, :, :1], outputs[:, :, 1:]).real)
    strength = 2 * weights * problem.signal.repeat(len(windows.members), axis=0)
    information = np.einsum("pf,pfqr->pqr", strength, real_gram(field[:, :, 1:]))

    # How each frame's azimuth, range, depth, stretch and ocean follow from the state.
    chain = np.zeros((count, len(windows.members), slope.shape[1], states.shape[1]))
    per_metre = np.column_stack([np.degrees(1e-3 / states[:, 1]), np.full(count, 1e-3), np.ones(count)])
    chain[..., :3, POSITION] = np.eye(3)
    chain[..., :3, VELOCITY] = np.eye(3) * per_metre[:, None, None] * windows.times[:, None, None]
    chain[..., 3:, STRETCH:] = np.eye(slope.shape[1] - 3)
    information = information.reshape(*chain.shape[:3], -1)
    return (
        value.reshape(count, -1).sum(axis=1),
        np.einsum("wmq,wmqs->ws", slope.reshape(chain.shape[:3]), chain),
        (chain.swapaxes(-1, -2) @ information @ chain).sum(axis=1),
    )


@dataclass
class Fit:
    states: np.ndarray
    value: np.ndarray  # log-posterior, up to a constant for each window
    gradient: np.ndarray
    information: np.ndarray  # of the data alone
    precision: np.ndarray  # of the prior, for each column

    def take(self, rows: np.ndarray, other: "Fit", other_rows: np.ndarray | slice) -> None:
        for name, part in vars(self).items():
            part[rows] = getattr(other, name)[other_rows]

    def select(self, rows: np.ndarray) -> "Fit":
        return Fit(*(part[rows] for part in vars(self).values()))

    def covariance(self) -> np.ndarray:
        total = self.information + self.precision[:, None] * np.eye(self.states.shape[1])
        scale = np.einsum("wss->ws", total) ** -0.5
        scale = scale[:, None] * scale[:, :, None]
        return np.linalg.inv(total * scale + 1e-7 * np.eye(total.shape[1])) * scale

    def standard_errors(self, columns: slice = POSITION) -> np.ndarray:
        """(window, column)"""
        return np.sqrt(np.einsum("wss->ws", self.covariance())[:, columns])


def _evaluate(problem: Problem, states: np.ndarray) -> Fit:
    parts = [_likelihood(problem.select(rows), states[rows]) for rows in problem.blocks()]
    value, gradient, information = map(np.concatenate, zip(*parts))
    offset, freedom = states - problem.centre, _PRIOR_DEGREES_OF_FREEDOM
    offset[:, 0] = wrapped(offset[:, 0])
    surprise = 1 + (offset / problem.spread) ** 2 / freedom
    precision = (freedom + 1) / freedom / problem.spread**2 / surprise
    value -= (freedom + 1) / 2 * np.log(surprise).sum(axis=1)
    return Fit(states, value, gradient - precision * offset, information, precision)


def _step(problem: Problem, fit: Fit) -> np.ndarray:
    """The Newton step, in which a column that presses on one of its limits stays there."""
    low, high = problem.limits
    held = np.where(fit.gradient > 0, fit.states >= high, fit.states <= low)
    covariance = replace(fit, precision=np.where(held, 1e20, fit.precision)).covariance()
    step = np.einsum("wst,wt->ws", covariance, fit.gradient * ~held)
    change = np.einsum("ws,wst,wt->w", step, fit.information, step) / problem.evidence
    room = np.where(step > 0, high - fit.states, fit.states - low)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Stop just past the first limit met: clipping one column alone would leave the likelihood's ridge.
        allowed = np.where((room > 0) & ~held, 1.001 * room / abs(step), 1).min(axis=1)
    return step * np.minimum(allowed, np.sqrt(_MAX_STEP / np.maximum(change, _MAX_STEP)))[:, None]


def climb(problem: Problem, states: np.ndarray, iterations: int, enough: float = 12) -> Fit:
    """The nearest peak to each state. A step that does not raise the posterior is tried again, shorter."""
    fit = _evaluate(problem, states.clip(*problem.limits))
    active, length = np.arange(len(states)), np.ones(len(states))
    for _ in range(iterations):
        part, here = problem.select(active), fit.select(active)
        step = _step(part, here) * length[active, None]
        trial = (here.states + step).clip(*problem.limits)
        gain = np.sum(step * here.gradient, axis=1)
        at_limit = (trial != here.states + step).any(axis=1) & (abs(trial - here.states) > 1e-6).all(axis=1)
        settled = (gain < np.clip(_LINEAR_STEP * part.evidence, _SETTLED, enough)) & ~at_limit
        fit.states[active[settled]] = trial[settled]
        fit.value[active[settled]] += gain[settled] / 2
        active = active[~settled]
        if not len(active):
            break
        there = _evaluate(problem.select(active), trial[~settled])
        better = there.value > fit.value[active] - 1e-7 * abs(there.value)
        fit.take(active[better], there, better)
        length[active] = np.where(better, np.minimum(1, 2 * length[active]), length[active] / 3)
    return fit


def approach_and_climb(problem: Problem, states: np.ndarray, iterations: int) -> Fit:
    """Where the source is clear, every other frame is enough to get near the peak, at less than half the cost."""
    thinned = replace(problem, windows=replace(problem.windows, stride=2))
    if iterations and thinned.evidence.min() > _CLEAR_EVIDENCE:
        states = climb(thinned, states, iterations, enough=np.inf).states
    return climb(problem, states, iterations)


def best_of(problem: Problem, starts: np.ndarray, usable: np.ndarray, iterations: int) -> tuple[Fit, np.ndarray]:
    """Climb a little from each usable start of (window, candidate, column), then from the best to its peak.

    Also returns the (window, 3) RMS distance of the other peaks, each weighted by its chance of being the true one.
    """
    chosen, rivalry = starts[np.arange(len(starts)), usable.argmax(axis=1)], np.zeros((len(starts), 3))
    window, candidate = np.nonzero(usable & (usable.sum(axis=1, keepdims=True) > 1))
    if len(window):
        trials = climb(problem.select(window), starts[window, candidate], 2)
        order, best = np.argsort(trials.value, kind="stable"), np.zeros(len(starts), int)
        best[window[order]] = order  # the last assignment to a window, its best, stays
        chosen[window] = trials.states[best[window]]
        apart = (trials.states - chosen[window])[:, POSITION]
        distinct = (abs(apart) > _OTHER_PEAK_SIGMAS * trials.standard_errors()[best[window]])[:, 1:].any(axis=1)
        odds = distinct * np.exp(trials.value - trials.value[best[window]])
        np.add.at(rivalry, window, odds[:, None] * apart**2)
        rivalry /= 1 + np.bincount(window, odds, len(starts))[:, None]
    return approach_and_climb(problem, chosen, iterations), np.sqrt(rivalry)
