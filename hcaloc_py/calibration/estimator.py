"""Fit the array to a recording, with no knowledge of the ocean but its nominal modes."""

import logging
from collections.abc import Iterable

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit, Faults, prior_root
from hcaloc_py.calibration.faults import examined
from hcaloc_py.calibration.frames import Frames, gathered
from hcaloc_py.calibration.solution import Solution
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.observation import Observation

_log = logging.getLogger(__name__)

_MOST_ROUNDS = 8
_WORTH_SCANNING = 0.9  # where under this share of the frames are clear, the fitted array may make more of them so


def calibrate(
    site: Site,
    steering: Steering,
    observations: Iterable[Observation],
    scan: BearingScan | None = None,
    warn: bool = True,
) -> ArrayFit:
    """The table's array if no source is clear. A `scan` of this steering saves building one."""
    stated = ArrayFit.as_stated(site)
    frames = gathered(scan or BearingScan(steering, 0), map(stated.mended, observations))
    if frames is None or frames.clarity.max() <= 0:
        return stated
    solution, faults = _fitted(site, steering, frames)
    if warn and (described := faults.described(site)):
        _log.warning("%s. That is mended for locating; check the wiring and the sensor table", described)

    sensors = site.array.count
    offsets_m, root = solution.offsets_m, solution.error_root
    if steering.shape.vertical or site.array.upright:  # with no bearing, a delay does not say which way a sensor lies
        offsets_m, root[:2] = site.array.offsets_m, 0
        root = np.concatenate([root, prior_root(solution.spreads * [1, 1, 0, 0], sensors)], axis=2)
    gains = stated.gains[faults.order(sensors)] * solution.gains * faults.signs(sensors)
    return ArrayFit(offsets_m, gains, root, faults, len(solution.alike))


def _fitted(site: Site, steering: Steering, heard: Frames) -> tuple[Solution, Faults]:
    """Fit, and then mend what scoring cannot: the wiring, a slip of a whole cycle, and frames that the scan lost."""
    sensors, faults, frames, scanned = site.array.count, Faults(), heard, 0
    solution, trusted = Solution(site, steering, frames.clear).solve(), np.ones(sensors, bool)
    for _ in range(_MOST_ROUNDS):
        found, clear = examined(solution, faults), len(solution.alike)
        if found.faults != faults or found.unrelated:
            faults, trusted[found.unrelated] = found.faults, False
            frames = frames._replace(
                vectors=heard.vectors[..., faults.order(sensors)] * (faults.signs(sensors) * trusted)
            )
            solution = Solution(site, steering, frames.clear).solve()
        elif found.slipped:
            for sensor, offset_m in found.slipped.items():
                solution.errors[:, sensor] = *offset_m, 0, 0
            solution.settle()
        elif scanned < _WORTH_SCANNING * clear and clear < _WORTH_SCANNING * len(frames.vectors):
            scan, scanned = BearingScan(steering.moved(solution.offsets_m), 0), clear
            again = Frames.scanned(scan, frames.vectors / solution.gains, frames.shifts)
            if np.sum(again.clarity > 0) <= clear:
                break
            frames = again._replace(vectors=frames.vectors)
            solution = Solution(site, steering, frames.clear, solution.errors).settle()
        else:
            break
    return solution, faults
