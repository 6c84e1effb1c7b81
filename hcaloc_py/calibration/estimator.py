"""Fit the array to a recording, with no knowledge of the ocean but its nominal modes."""

import logging
from collections.abc import Iterable

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit, prior_root
from hcaloc_py.calibration.faults import find_faults
from hcaloc_py.calibration.frames import clear_frames
from hcaloc_py.calibration.solution import Solution
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.observation import Observation

_log = logging.getLogger(__name__)


def calibrate(
    site: Site, steering: Steering, observations: Iterable[Observation], scan: BearingScan | None = None
) -> ArrayFit:
    """The table's array if no source is clear. A `scan` of this steering saves building one."""
    frames = clear_frames(scan or BearingScan(steering, 0), observations)
    if frames is None:
        return ArrayFit.as_stated(site)
    sensors, solution = site.array.count, Solution(site, steering, frames).solve()
    faults, unrelated = find_faults(solution)
    if described := faults.described(site):
        _log.warning("%s. That is mended for locating; check the wiring and the sensor table", described)
    if described or unrelated:
        vectors = frames.vectors[..., faults.order(sensors)] * faults.signs(sensors)
        vectors[..., unrelated] = 0
        solution = Solution(site, steering, frames._replace(vectors=vectors)).solve()

    offsets_m, root = solution.offsets_m, solution.error_root
    if steering.shape.vertical or site.array.upright:  # with no bearing, a delay does not say which way a sensor lies
        offsets_m, root[:2] = site.array.offsets_m, 0
        root = np.concatenate([root, prior_root(solution.spreads * [1, 1, 0, 0], sensors)], axis=2)
    return ArrayFit(offsets_m, solution.gains * faults.signs(sensors), root, faults, len(frames.vectors))
