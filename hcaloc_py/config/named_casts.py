"""The files that `ocean.sound_speed` names, as a profile and what is not known of it."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.config.cast_statistics import ENOUGH_CASTS, common_depths, mean_and_eofs
from hcaloc_py.config.short_casts import check_top, uncertainty_below
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.casts import read_sound_speed

_log = logging.getLogger(__name__)

MAX_CASTS = 2000

# A cast is odd if it is this many times as far from the median as most: 6.7 sigma, where all vary in one shape.
_ODD_RATIO = 10
_LEAST_ODD_M_S = 3  # the default `upper_speed_m_s`


def read_casts(
    paths: list[Path], latitude_deg: float | None, water_depth_m: float, seabed_m: float
) -> tuple[dict[str, Any], dict[str, float]]:
    """The keys of [ocean] and of [uncertainty] that the casts give. `seabed_m` is the greatest depth on the chart."""
    if len(paths) > MAX_CASTS:
        raise HcalocError(f"ocean.sound_speed names {len(paths)} files, and the limit is {MAX_CASTS}. Name fewer.")
    distinct: dict[bytes, tuple[Path, np.ndarray]] = {}  # a copy of a cast is no evidence of a steady sea
    for path in paths:
        profile = read_sound_speed(path, latitude_deg)
        check_top(path, profile, water_depth_m)
        distinct.setdefault(np.array(profile).tobytes(), (path, np.array(profile)))
    paths, casts = map(list, zip(*distinct.values()))
    ends_m = np.array([cast[-1, 0] for cast in casts])
    deepest = paths[ends_m.argmax()]
    if len(casts) == 1:
        return {"sound_speed": profile}, uncertainty_below(deepest, profile, water_depth_m)
    _name_odd_casts(paths, casts)
    mean, eofs = mean_and_eofs(casts, seabed_m)
    spreads = uncertainty_below(deepest, mean.tolist(), water_depth_m)
    if len(eofs) and np.count_nonzero(ends_m >= min(water_depth_m, ends_m.max()) / 2) >= ENOUGH_CASTS:
        spreads |= {"upper_speed_m_s": 0, "thermocline_depth_m": 0}
    return {"sound_speed": mean.tolist(), "sound_speed_eofs": eofs.tolist()}, spreads


def _name_odd_casts(paths: list[Path], casts: list[np.ndarray]) -> None:
    depths_m = common_depths(casts)
    speeds = np.ma.masked_invalid([np.interp(depths_m, *cast.T, right=np.nan) for cast in casts])
    apart_m_s = np.sqrt(((speeds - np.ma.median(speeds, axis=0)) ** 2).mean(axis=1)).filled(0)
    for index in np.flatnonzero(apart_m_s > max(_ODD_RATIO * np.median(apart_m_s), _LEAST_ODD_M_S)):
        _log.warning(
            f"{paths[index]} is {apart_m_s[index]:.1f} m/s from the other casts, far more than they differ. It is "
            "used, and widens their spread. Leave it out if it is faulty, or of another sea or season."
        )
