"""Which row of a track is which true source, and how many are found, ghosts or renumbered (docs/simulation.md)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.geometry import ArrayShape
from hcaloc_py.evaluation.metrics import SIGMAS_95
from hcaloc_py.inference.estimates import Estimates, Status

# A row is near a source within these and its own 95% interval. They are a definition: far over the errors of a fit on
# the right peak, and under the distance between most sources.
GATE_DEG, GATE_RANGE_SHARE = 2, 0.1
_DEPTH_SCALE_M = 5  # depth has no gate, and only tells apart sources that are otherwise as near
_UNPLACED, _FOUND, _BARRED = 1e2, -1e4, 1e8  # costs, each beyond any sum of the one before
_TURN_WEIGHT = 0.1  # of a turn of the array, against the same miss in every window
_MOST_TURNS = 32


class Reported(NamedTuple):
    """A track's rows. Those of one window are together, and windows are in the order of time."""

    window: np.ndarray
    number: np.ndarray  # of the source, or 0 for none
    ok: np.ndarray
    positions: np.ndarray  # (row, 3)
    errors: np.ndarray  # (row, 3)

    @classmethod
    def of(cls, rows: Estimates) -> Reported:
        return cls(rows.window, rows.source, rows.status == Status.OK, rows.positions, rows.errors)

    @property
    def starts(self) -> np.ndarray:
        """The first row of each window."""
        return np.flatnonzero(np.diff(self.window, prepend=self.window[:1] - 1))


def runs(*keys: np.ndarray) -> np.ndarray:
    """For each row, the index of its run of rows that are alike in every key."""
    return np.cumsum(np.r_[0, np.any([key[1:] != key[:-1] for key in keys], axis=0)])[: len(keys[0])]


def _misses(shape: ArrayShape, rows: Reported, true: np.ndarray) -> np.ndarray:
    """(row, 3): distances from the (row, 3) truth, as shares of the gate. NaN where either does not say."""
    gates = np.column_stack(np.broadcast_arrays(GATE_DEG, GATE_RANGE_SHARE * true[:, 1] + 1e-9, _DEPTH_SCALE_M))
    return abs(shape.differences(rows.positions, true)) / (gates + SIGMAS_95 * np.nan_to_num(rows.errors))


def _finds(rows: Reported, misses: np.ndarray) -> np.ndarray:
    return rows.ok & np.isfinite(misses).any(axis=1) & ~(misses[:, :2] > 1).any(axis=1)


def _distances(misses: np.ndarray) -> np.ndarray:
    """They grow slowly, so that a row on a sidelobe in range is still nearest to the source on its bearing."""
    return np.where(np.isnan(misses).all(axis=1), _UNPLACED, np.nansum(np.log1p(misses**2), axis=1))


def _assigned(rows: Reported, costs: np.ndarray) -> np.ndarray:
    """One to one within each window, at the least sum of these (row, source) costs."""
    owners, starts = costs.argmin(axis=1), rows.starts
    stops = np.r_[starts[1:], len(costs)]
    if (several := stops - starts > 1).any():
        from scipy.optimize import linear_sum_assignment

        for start, stop in zip(starts[several].tolist(), stops[several].tolist()):
            chosen, sources = linear_sum_assignment(costs[start:stop])
            owners[start:stop] = -1
            owners[start + chosen] = sources
    return np.where((owners >= 0) & (costs[np.arange(len(costs)), owners] < _BARRED), owners, -1)


def owners_of(shape: ArrayShape, rows: Reported, true: np.ndarray) -> np.ndarray:
    """Each row's index in the (row, source, 3) truth, or -1. A source is absent where its truth is all NaN.

    A source that no row finds takes the nearest that is left, however far, so that gross errors are scored. But it
    takes none whose number is mostly heard beside the row that finds it: that is some other source.
    """
    costs = np.empty(true.shape[:2])
    for source, own in enumerate(true.swapaxes(0, 1)):
        misses = _misses(shape, rows, own)
        costs[:, source] = np.where(np.isnan(own).all(axis=1), _BARRED, _distances(misses))
        costs[_finds(rows, misses), source] += _FOUND
    owners, window = _assigned(rows, costs), runs(rows.window)
    for source, own in enumerate(costs.T):
        found = (owners == source) & (own < 0)
        beside = np.isin(window, window[found]) & ~found
        other = np.bincount(rows.number, beside) > np.bincount(rows.number, found)
        own[other[rows.number] & (own >= 0)] = _BARRED
    return _assigned(rows, costs)


def likeliest_turn_deg(shape: ArrayShape, rows: Reported, true: np.ndarray) -> float:
    """What to add to true bearings, for an array whose heading may be wrong, before they are matched."""
    turns = [0.0]
    for number in np.argsort(-np.bincount(rows.number))[:_MOST_TURNS]:
        own = rows.number == number
        waves = np.nansum(np.exp(1j * np.radians(rows.positions[own, :1] - true[own, :, 0])), axis=0)
        turns += np.angle(waves[waves != 0], deg=True).tolist()

    def cost(turn_deg: float) -> float:
        each = [_distances(_misses(shape, rows, np.add(own, [turn_deg, 0, 0]))) for own in true.swapaxes(0, 1)]
        nearest = np.minimum.reduceat(each, rows.starts, axis=1)
        return nearest[nearest < _UNPLACED].sum() / len(nearest.T) + _TURN_WEIGHT * np.log1p((turn_deg / GATE_DEG) ** 2)

    return min(turns, key=cost)


class Pairs(NamedTuple):
    """Each row, and each source that is present and has none, in the order of window and source."""

    row: np.ndarray  # for a source with none, the first of its window
    missed: np.ndarray
    source: np.ndarray  # its index in the truth, or -1
    truth: np.ndarray  # (pair, 3)

    @classmethod
    def of(cls, shape: ArrayShape, rows: Reported, true: np.ndarray) -> Pairs:
        owners, starts, window = owners_of(shape, rows, true), rows.starts, runs(rows.window)
        left = np.isfinite(true[starts]).any(axis=2)
        left[window[owners >= 0], owners[owners >= 0]] = False
        lacking, sources = np.nonzero(left)
        row, source = np.r_[np.arange(len(owners)), starts[lacking]], np.r_[owners, sources]
        order = np.lexsort((source, source < 0, window[row]))
        row, source = row[order], source[order]
        return cls(row, order >= len(owners), source, np.where(source[:, None] < 0, np.nan, true[row, source]))

    def reported(self, rows: Reported) -> Reported:
        """The row of each pair, which is blank where a source is missed."""
        number, ok = (column[self.row] * ~self.missed for column in (rows.number, rows.ok))
        places = (np.where(self.missed[:, None], np.nan, part[self.row]) for part in (rows.positions, rows.errors))
        return Reported(rows.window[self.row], number, ok, *places)


@dataclass(frozen=True)
class Tally:
    """Of pairs: rows that are blank where a source is missed, beside a truth that is blank where a row has none."""

    shape: ArrayShape
    rows: Reported
    source: np.ndarray  # the true one's index, or -1
    truth: np.ndarray
    recording: np.ndarray  # in which numbers start anew

    @cached_property
    def found(self) -> np.ndarray:
        return _finds(self.rows, _misses(self.shape, self.rows, self.truth))

    def figures(self, source: int | None = None) -> dict[str, float]:
        """Of one true source, or of all. Ghosts and surplus rows are of no source, so those two are always of all."""
        rows, window, owned, found = self.rows, runs(self.rows.window), self.source >= 0, self.found
        own = owned if source is None else self.source == source
        order = np.flatnonzero(found & own)
        order = order[np.argsort(self.source[order], kind="stable")]
        same = np.diff(runs(self.source[order], self.recording[order])) == 0
        return {
            "found_percent": _percent(found[own]),
            "ghost_percent": _percent(~found[rows.ok]),
            "switches": int(np.count_nonzero(np.diff(rows.number[order])[same])),
            "surplus_percent": _percent(np.bincount(window, rows.number > 0) > np.bincount(window, owned)),
        }


def _percent(chosen: np.ndarray) -> float:
    return 100 * float(chosen.mean()) if len(chosen) else np.nan
