"""The files that `ocean.sound_speed` names, as a profile and what is not known of it."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcaloc_py.config.cast_statistics import ENOUGH_CASTS, common_depths, mean_and_eofs
from hcaloc_py.config.short_casts import check_top
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.casts import read_sound_speed

_log = logging.getLogger(__name__)

MAX_CASTS = 2000

# A cast is odd if it is this many times as far from the median as most: 6.7 sigma, where all vary in one shape.
_ODD_RATIO = 10
_LEAST_ODD_M_S = 3  # the default `upper_speed_m_s`


@dataclass(frozen=True)
class Casts:
    profile: list[list[float]]
    eofs: list[list[float]]
    deepest: Path
    show_spread: bool = False  # whether the EOFs can take the place of the profile's default spreads


def read_casts(paths: list[Path], latitude_deg: float | None, water_depth_m: float, seabed_m: float) -> Casts:
    """`seabed_m` is the greatest depth that sound may meet."""
    if len(paths) > MAX_CASTS:
        raise HcalocError(f"ocean.sound_speed names {len(paths)} files, and the limit is {MAX_CASTS}. Name fewer.")
    distinct: dict[bytes, tuple[Path, np.ndarray]] = {}  # a copy of a cast is no evidence of a steady sea
    for path in paths:
        profile = read_sound_speed(path, latitude_deg)
        check_top(path, profile, water_depth_m)
        distinct.setdefault(np.array(profile).tobytes(), (path, np.array(profile)))
    paths, casts = map(list, zip(*distinct.values()))
    if len(casts) == 1:
        return Casts(profile, [], paths[0])
    _name_odd_casts(paths, casts)
    mean, eofs = mean_and_eofs(casts, seabed_m)
    ends_m = np.array([cast[-1, 0] for cast in casts])
    enough = (ends_m >= min(water_depth_m, ends_m.max()) / 2).sum() >= ENOUGH_CASTS
    return Casts(mean.tolist(), eofs.tolist(), paths[ends_m.argmax()], bool(enough and len(eofs)))


def _name_odd_casts(paths: list[Path], casts: list[np.ndarray]) -> None:
    depths_m = common_depths(casts)
    speeds = np.ma.masked_invalid([np.interp(depths_m, cast[:, 0], cast[:, 1], right=np.nan) for cast in casts])
    apart_m_s = np.sqrt(((speeds - np.ma.median(speeds, axis=0)) ** 2).mean(axis=1)).filled(0)
    for index in np.flatnonzero(apart_m_s > max(_ODD_RATIO * np.median(apart_m_s), _LEAST_ODD_M_S)):
        _log.warning(
            f"{paths[index]} is {apart_m_s[index]:.1f} m/s from the other casts, far more than they differ. It is "
            "used, and widens their spread. Leave it out if it is faulty, or of another sea or season."
        )
