"""Test each sensor's sound against what the others predict of it (docs/calibration.md, Eq. 6)."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hcaloc_py.calibration.array_fit import Faults, stated_spreads
from hcaloc_py.calibration.solution import Solution
from hcaloc_py.inference.chances import FALSE_ALARM, SIGNIFICANT
from hcaloc_py.numerics import TINY, hermitian, phasor

_SUSPECTS = 6  # the sensors that fit worst are tested, each time
_MOST_ENERGY = 100  # however clear the sound, a prediction is trusted to one part in the root of this
_GRID = np.arange(-24, 25)
_GRID_RADIANS = 0.4  # from one place to the next, at the top frequency
_LEAST_RADIANS = 0.1  # of a sensor's error, even if none is stated; and from one phase to the next
_LEAST = 1e-4  # of a sensor's sound that the others cannot account for


class Findings(NamedTuple):
    faults: Faults
    unrelated: list[int]  # sensors whose sound is unlike the others' wherever they lie
    slipped: dict[int, np.ndarray]  # sensors that were fitted a cycle off, and how far from the table they fit best


class _Tests(NamedTuple):
    suspects: np.ndarray
    upright: np.ndarray  # (place, channel): the log Bayes factor over an unrelated sound
    flipped: np.ndarray  # (suspect,): the same, of its own channel inverted
    best_m: np.ndarray  # (suspect, 2): the likeliest offset from the table, with its own channel


def examined(solution: Solution, known: Faults) -> Findings:
    """The faults include those that are `known`, and mended in the solution's frames."""
    vectors, sensors = solution.frames.vectors.copy(), solution.site.array.count
    inverted, swapped, unrelated = list(known.inverted), list(known.swapped), list[int]()
    table_turns, turns = _turns_at_table(solution), solution.turns
    # A fault spoils its neighbours' predictions too, so only the plainest is taken each time.
    for _ in range(max(1, sensors // 3)):
        tests = _tested(solution, vectors, turns, table_turns, unrelated)
        suspects, sound = tests.suspects, tests.upright.diagonal()
        if chosen := _plainest(tests, sensors, {*inverted, *np.ravel(swapped).tolist()}):
            if len(chosen) == 1:
                inverted += chosen
            else:
                swapped.append((chosen[0], chosen[1]))
            vectors[..., chosen] = vectors[..., chosen[::-1]] * (-1) ** len(chosen)
            turns[..., chosen] = table_turns[..., chosen]
        elif sound.min(initial=0) < np.log(FALSE_ALARM / sensors):
            unrelated.append(int(suspects[sound.argmin()]))
        else:
            break
    moves_m = tests.best_m - solution.errors[:2, suspects].T
    advances_m = np.einsum("aws,sa->ws", solution.paths.by_offset[..., suspects], moves_m)
    far = solution.wavenumbers[-1] * np.sqrt(np.mean(advances_m**2, axis=0)) > np.pi / 2
    far &= (sound > -np.log(FALSE_ALARM)) & (solution.spreads[0] > 0)
    slipped = dict(zip(suspects[far].tolist(), tests.best_m[far]))
    return Findings(Faults(tuple(sorted(inverted)), tuple(sorted(swapped))), unrelated, slipped)


def _plainest(tests: _Tests, sensors: int, named: set[int]) -> list[int]:
    """One sensor that is inverted, two that are swapped, or none. Each kind has half the rate of false alarms."""
    upright, rows = tests.upright, [row for row, sensor in enumerate(tests.suspects) if sensor not in named]
    other = np.maximum(upright.diagonal(), 0)
    odds: dict[tuple[int, ...], float] = {(i,): tests.flipped[i] - other[i] - np.log(sensors) for i in rows}
    for i, j in combinations(rows, 2):
        if min(upright[i, j], upright[j, i]) > 0:
            odds[i, j] = upright[i, j] + upright[j, i] - other[i] - other[j] - np.log(sensors * (sensors - 1) / 2)
    odds[()] = -np.log(FALSE_ALARM / 2)
    return sorted(tests.suspects[list(max(odds, key=odds.__getitem__))].tolist())


def _turns_at_table(solution: Solution) -> np.ndarray:
    """`turns`, but for each sensor's own errors, which a fault will have led astray."""
    moved_m = np.sum(solution.paths.by_offset * solution.errors[:2, None], axis=0)
    return solution.turns / solution.gains * phasor(-solution.wavenumbers[:, None] * moved_m[:, None])


def _tested(
    solution: Solution, vectors: np.ndarray, turns: np.ndarray, table_turns: np.ndarray, left_out: list[int]
) -> _Tests:
    """Each suspect's channel at each suspect's place, over all that the place may be off by."""
    span, aligned = solution.span, vectors / turns
    split = span.split(aligned)
    gains = split.gains()
    residual, left = aligned - span.vectors(gains * split.coordinates), np.maximum(1 - span.leverages(gains), _LEAST)
    # Frames that are alike share the prediction's errors, so together they count once.
    weights = span.live[:, None] / (split.noise[..., None] * solution.alike[:, None, None] + TINY)
    misfit = np.sum(weights * abs(residual) ** 2 / left, axis=(0, 1))
    suspects = np.setdiff1d(np.flatnonzero(span.live.any(axis=0)), left_out)
    suspects = suspects[np.argsort(-misfit[suspects])[:_SUSPECTS]]

    # (frame, frequency, place, channel): what is predicted at the place by all sensors but it and the channel's.
    beams, residual, left = span.beams[..., suspects], residual[..., suspects], left[..., suspects]
    shared = (hermitian(beams) * gains[:, :, None]) @ beams * (1 - np.eye(len(suspects), dtype=np.float32))
    precision = np.maximum(left[..., None] - abs(shared) ** 2 / left[:, :, None], _LEAST)
    surprise = (residual[..., None] + shared * (residual / left)[:, :, None]) / precision
    predicted = (aligned[..., suspects, None] - surprise) * table_turns[..., suspects, None]
    heard = vectors[..., suspects]
    weights = weights[..., suspects, None] * precision * (heard != 0)[:, :, None]
    own, other, energy = (
        np.sum(weights * abs(each) ** 2, axis=(0, 1)) for each in (heard[..., None], heard[:, :, None], predicted)
    )
    # Gain must not count. A channel is brought to the level of the place's own, and a prediction down toward it.
    stated = stated_spreads(solution.site)
    lowered = np.sqrt(own / (energy + TINY)).clip(np.exp(-SIGNIFICANT * stated[2]), 1)
    predicted, energy = predicted * lowered, energy * lowered**2
    trust = 1 / (1 + energy / _MOST_ENERGY)
    products = weights * predicted.conj() * heard[:, :, None] * (2 * trust * np.sqrt(own / (other + TINY)))

    wavenumbers, (grid_m, phases, prior) = solution.wavenumbers, _errors_allowed(solution, stated[3])
    upright, flipped = np.zeros(energy.shape), np.zeros(len(suspects))
    best_m = np.zeros((len(suspects), 2))
    toward = solution.paths.by_offset
    for row, place in enumerate(suspects):
        east, north = (phasor(-np.outer(np.outer(way[:, place], wavenumbers), grid_m)) for way in toward)
        each = products[:, :, row].reshape(-1, len(suspects)).T.astype(np.complex64)
        match = (((east.T * each[:, None]) @ north)[..., None] * phases).real
        upright[row] = logsumexp(prior + match, axis=(1, 2, 3))
        flipped[row] = logsumexp(prior - match[row])
        best_m[row] = grid_m[list(np.unravel_index(np.argmax(prior + match[row]), prior.shape)[:2])]
    return _Tests(suspects, upright - trust * energy, flipped - (trust * energy).diagonal(), best_m)


def _errors_allowed(solution: Solution, phase_spread: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of offsets from the table, one of phasors, and the log prior of each (east, north, phase)."""
    top = solution.wavenumbers[-1]
    spread_m = max(solution.spreads[0], _LEAST_RADIANS / top)
    grid_m = _GRID * max(_GRID_RADIANS / top, spread_m / 5)
    steps = int(np.ceil(min(np.pi, SIGNIFICANT * phase_spread) / _LEAST_RADIANS))
    phases = _LEAST_RADIANS * np.arange(-steps, steps + 1)
    # Student's t of three degrees of freedom: a sensor far off its place is likelier than the spread says.
    prior = -2.5 * np.log1p((grid_m[:, None] ** 2 + grid_m**2) / (3 * spread_m**2))[..., None]
    prior = prior - (phases / (phase_spread or 1)) ** 2 / 2
    return grid_m, np.exp(1j * phases), prior - logsumexp(prior)
