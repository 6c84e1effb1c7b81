"""Test each sensor's sound against what the others predict of it (docs/calibration.md, Eq. 6)."""

from itertools import combinations

import numpy as np
from scipy.special import logsumexp

from hcaloc_py.calibration.array_fit import Faults
from hcaloc_py.calibration.solution import Solution
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.numerics import TINY, phasor

_SUSPECTS = 6  # the sensors that fit worst are tested, each time
_MOST_ENERGY = 50  # however clear the sound, a prediction is trusted to one part in the root of this
_GRID = np.arange(-20, 21)
_GRID_RADIANS = 0.6  # from one place to the next, at the top frequency
_LEAST_RADIANS = 0.1  # of a sensor's error, even if none is stated
_PHASES = np.linspace(-3, 3, 7)  # in spreads


def find_faults(solution: Solution) -> tuple[Faults, list[int]]:
    """The faults of wiring in the solution's frames, and the sensors whose sound is unlike the others' in any case."""
    vectors, sensors = solution.frames.vectors.copy(), solution.site.array.count
    inverted, swapped, unrelated = list[int](), list[tuple[int, int]](), list[int]()
    table_turns, turns = _turns_at_table(solution), solution.turns
    # A fault spoils its neighbours' predictions too, so only the plainest is taken each time.
    for _ in range(max(1, sensors // 3)):
        taken = [*inverted, *np.ravel(swapped).astype(int), *unrelated]
        suspects, upright, flipped = _evidence(solution, vectors, turns, table_turns, taken)
        sound = upright.diagonal()
        other = np.maximum(sound, 0)
        odds: dict[tuple[int, ...], float] = {
            (i,): flipped[i, i] - other[i] - np.log(sensors) for i in range(len(suspects))
        }
        for i, j in combinations(range(len(suspects)), 2):
            both = upright[i, j] + upright[j, i] - other[i] - other[j] - np.log(sensors * (sensors - 1) / 2)
            odds[i, j] = both if min(upright[i, j], upright[j, i]) > 0 else -np.inf
        best = max(odds, key=odds.__getitem__, default=())
        if best and odds[best] > -np.log(FALSE_ALARM / 2):
            chosen = sorted(suspects[list(best)].tolist())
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
    return Faults(tuple(sorted(inverted)), tuple(sorted(swapped))), unrelated


def _turns_at_table(solution: Solution) -> np.ndarray:
    """`turns`, but for each sensor's own errors, which a fault will have led astray."""
    moved_m = np.sum(solution.paths.by_offset * solution.errors[:2, None], axis=0)
    return solution.turns / solution.gains * phasor(-solution.wavenumbers[:, None] * moved_m[:, None])


def _evidence(
    solution: Solution, vectors: np.ndarray, turns: np.ndarray, table_turns: np.ndarray, taken: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The suspects, and (place, channel) log Bayes factors over an unrelated sound: as it is, and inverted."""
    span, aligned = solution.span, vectors / turns
    split = span.split(aligned)
    gains = split.gains()
    left = np.maximum(1 - span.leverages(gains), 1e-4)
    residual = (aligned - span.vectors(gains * split.coordinates)) / left  # from a prediction without that sensor
    # Frames that are alike share the prediction's errors, so together they count once.
    by_tone = solution.frames.vectors.swapaxes(0, 1)
    alike = np.mean(abs(by_tone @ by_tone.conj().swapaxes(1, 2)) ** 2, axis=0).sum(axis=1).clip(1)
    weights = left * span.live[:, None] / (split.noise[..., None] * alike[:, None, None] + TINY)
    misfit = np.sum(weights * abs(residual) ** 2, axis=(0, 1))
    suspects = np.setdiff1d(np.flatnonzero(span.live.any(axis=0)), taken)
    suspects = suspects[np.argsort(-misfit[suspects])[:_SUSPECTS]]

    wavenumbers, spreads = solution.wavenumbers, solution.spreads
    spread_m = max(spreads[0], _LEAST_RADIANS / wavenumbers[-1])
    grid_m = _GRID * max(_GRID_RADIANS / wavenumbers[-1], spread_m / 5)
    # Student's t of three degrees of freedom: a sensor far off its place is likelier than the spread says.
    prior = -2.5 * np.log1p((grid_m[:, None] ** 2 + grid_m**2) / (3 * spread_m**2))[..., None] - _PHASES**2 / 2
    prior, phases = prior - logsumexp(prior), np.exp(1j * _PHASES * spreads[3])
    upright, flipped = np.zeros((2, len(suspects), len(suspects)))
    toward, heard = solution.paths.by_offset, np.moveaxis(vectors[..., suspects], 2, 0)
    for row, place in enumerate(suspects):
        predicted = (aligned - residual)[..., place] * table_turns[..., place]
        weight = weights[..., place] * (heard != 0)
        energy = np.sum(weight * abs(predicted) ** 2, axis=(1, 2))
        trust = 1 / (1 + energy / _MOST_ENERGY)
        east, north = (phasor(-np.outer(np.outer(way[:, place], wavenumbers), grid_m)) for way in toward)
        products = (weight * predicted.conj() * heard).reshape(len(suspects), 1, -1).astype(np.complex64)
        match = 2 * trust[:, None, None, None] * (((east.T * products) @ north)[..., None] * phases).real
        for evidence, sign in ((upright, 1), (flipped, -1)):
            evidence[row] = logsumexp(prior + sign * match, axis=(1, 2, 3)) - trust * energy
    return suspects, upright, flipped
