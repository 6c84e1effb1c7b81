"""Give each source a number that stays with it through crossings and short fades (docs/sources.md)."""

from dataclasses import dataclass

import numpy as np

from hcaloc_py.config.geometry import per_metre
from hcaloc_py.config.schema import Site
from hcaloc_py.inference.estimates import Estimates, Status

LONGEST_FADE_S = 600
_GATE_SIGMAS = 5
# Of the bearing in degrees, and of the limits on range and depth. Neighbouring peaks of one source lie so far apart.
_SLACK = np.array([1, 0.05, 0.05])
_APART = 1e6


@dataclass
class _Followed:
    number: int
    heard: int  # its last row
    placed: int | None  # its last `ok` row


def numbers(site: Site, times_s: np.ndarray, rows: Estimates) -> np.ndarray:
    """For rows in the order of their times. They count from 1, and a row with no source has 0."""
    from scipy.optimize import linear_sum_assignment

    result, followed = np.zeros(len(times_s), int), list[_Followed]()
    heard, count = np.flatnonzero(rows.status != Status.NO_SOURCE), 0
    for now in np.split(heard, np.flatnonzero(np.diff(times_s[heard])) + 1) if len(heard) else ():
        followed = [each for each in followed if times_s[now[0]] - times_s[each.heard] <= LONGEST_FADE_S]
        costs = np.reshape([_costs(site, times_s, rows, each, now) for each in followed], (-1, len(now)))
        owners = {now[j]: followed[i] for i, j in zip(*linear_sum_assignment(costs)) if costs[i, j] < _APART}
        for row in now:
            if row not in owners:
                count += 1
                followed.append(_Followed(count, int(row), None))
            owner = owners.get(row, followed[-1])
            result[row], owner.heard = owner.number, row
            owner.placed = row if rows.status[row] == Status.OK else owner.placed
    return result


def _costs(site: Site, times_s: np.ndarray, rows: Estimates, source: _Followed, now: np.ndarray) -> np.ndarray:
    """Squared distances, as shares of a gate. The range and depth of a row that is not `ok` may be a sidelobe's."""
    misses = np.ones((len(now), 3))
    misses[:, 0] = _misses(site, times_s, rows, source.heard, now)[:, 0]
    if source.placed is not None:
        placed = rows.status[now] == Status.OK
        misses[placed, 1:] = _misses(site, times_s, rows, source.placed, now)[placed, 1:]
    # Of two sources that are as near, the one that was heard last goes on.
    staleness = (times_s[now] - times_s[source.heard]) / LONGEST_FADE_S
    return np.where(misses.max(axis=1) > 1, _APART, np.sum(misses**2, axis=1) + staleness)


def _misses(site: Site, times_s: np.ndarray, rows: Estimates, last: int, now: np.ndarray) -> np.ndarray:
    """(row, 3): how far each lies from where the source of row `last` would be, over the most that it could."""
    gap_s, units = times_s[now[0]] - times_s[last], per_metre(rows.positions[[last], 1])[0]
    expected = rows.positions[[last]] + [np.nan_to_num(rows.crossing_m_s[last]) * gap_s * units[0], 0, 0]
    moves = units * gap_s * [site.top_speed_m_s, site.top_speed_m_s, site.source.max_depth_rate_m_s]
    if rows.status[last] != Status.OK:  # it may be near, where bearings change fastest
        moves[0] = max(moves[0], np.degrees(site.top_speed_m_s * gap_s / 1000 / site.source.range_km[0]))
    gate = _SLACK * [1, *np.ptp(site.source.limits[:, 1:], axis=0)] + moves
    gate = gate + _GATE_SIGMAS * np.nan_to_num(np.hypot(rows.errors[now], rows.errors[last]))
    return np.nan_to_num(abs(site.array_shape.differences(rows.positions[now], expected)) / gate)
