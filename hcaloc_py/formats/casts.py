"""CTD and sound-speed casts, as a profile of speed against depth."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from hcaloc_py.config.ocean import WATER_SPEEDS_M_S
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.coordinates import parse_angle
from hcaloc_py.formats.seabird import read_cnv, with_plain_titles
from hcaloc_py.formats.seawater import depths_from_pressure, in_air, speeds_from_ctd
from hcaloc_py.formats.tables import Table, read_table, read_text
from hcaloc_py.formats.titles import METRES
from hcaloc_py.formats.vertical import downward, read_depths

_SPEED = "(sound|snd)(speed|velocity|vel|spd)|(speed|velocity)ofsound|ssp|ss|sv|svel|svp|sos"
_LOOSE_SPEED = f"speed|velocity|vel|c[pwz]?|v|(calc|calculated|computed|derived|measured)({_SPEED})"
_SPEED_UNITS = {"": 1, "ms": 1, "kms": 1000, "fts": 0.3048}
_MAX_PROFILE_POINTS = 1000
_SPLASH_M = 1  # a probe that reads less may be out of the water
_MID_LATITUDE_DEG = 45  # gravity anywhere is within 0.3% of that here


def read_sound_speed(path: Path, latitude_deg: float | None = None) -> list[list[float]]:
    """[depth_m, speed_m_s] by rising depth. The latitude serves to turn pressure into depth, if the file has none."""
    table = with_plain_titles(read_cnv(path, read_text(path) if path.is_file() else "") or read_table(path))
    depths, speeds = _titled_profile(table, latitude_deg) if table.header else _untitled_profile(table)
    low, high = WATER_SPEEDS_M_S
    # A probe logs on deck too, and a velocimeter with no echo writes 0.
    kept = (depths >= 0) & np.isfinite(speeds) & (speeds != 0) & ~((depths < _SPLASH_M) & (speeds < low))
    wrong = np.flatnonzero((kept if kept.any() else np.isfinite(speeds)) & ((speeds < low) | (speeds > high)))
    if len(wrong):
        raise table.fault(
            wrong[0],
            f"{speeds[wrong[0]]:g} m/s is not a speed of sound in water. Remove the row, or give the column's unit in "
            "its title: speed_m_s, speed_km_s or speed_ft_s.",
        )
    if not kept.any():
        raise HcalocError(f"{path} has no row with both a depth under water and a sound speed. Give another cast.")
    rows = np.flatnonzero(kept)
    rows = np.delete(rows, _spikes(depths[rows]))
    rows = rows[_one_leg(depths[rows])]
    depths, speeds = depths[rows], speeds[rows]
    many = len(np.unique(depths)) > _MAX_PROFILE_POINTS
    cells = np.rint(depths / depths.max() * _MAX_PROFILE_POINTS) if many else depths.round(6)
    _, group, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(group, part) / counts for part in (depths, speeds)]).round(6).tolist()


def _spikes(depths: np.ndarray) -> np.ndarray:
    """Rows whose depth leaps away and back, as a pressure sensor's may. One would pass for the cast's turning point."""
    steps = np.diff(depths)
    leaps = np.sign(steps) * (abs(steps) > max(0.05 * np.ptp(depths), 5 * abs(steps).sum() / len(depths)))
    return 1 + np.flatnonzero(leaps[:-1] * leaps[1:] < 0)


def _one_leg(depths: np.ndarray) -> np.ndarray:
    """The rows of the way down, or of the way up if that covers more. A table that is no log of a cast is kept whole.

    The way down is the last pass through each depth before the deepest, which leaves out the soak and the ship's heave.
    """
    rows, steps = np.arange(len(depths)), np.diff(depths)
    strides = np.sign(steps[abs(steps) > 0.05 * np.ptp(depths)])
    shuffled = np.count_nonzero(np.diff(strides)) > len(depths) / 3  # in a random order, two rows in three turn
    if (steps >= 0).all() or (steps <= 0).all() or shuffled:
        return rows

    def last_passes(path: np.ndarray) -> np.ndarray:
        later = np.minimum.accumulate(depths[path][::-1])[::-1]
        return path[depths[path] < np.append(later[1:], np.inf)]

    down, up = last_passes(rows[: depths.argmax() + 1]), last_passes(rows[depths.argmax() :][::-1])
    leg = down if np.ptp(depths[down]) >= 0.9 * np.ptp(depths[up]) else up
    # One row out of its place was added by hand.
    return leg if 3 < len(leg) < len(rows) - 1 else rows


def _latitude_deg(table: Table, otherwise: float | None) -> float:
    if stated := re.search(r"\blat(?:itude)?\s*[=:,;]\s*([-+\d][^a-z\n;]*[NS]?)", table.preamble, re.IGNORECASE):
        with suppress(ValueError):
            if abs(degrees := parse_angle(stated[1].rstrip(", "), "NS")) <= 90:
                return degrees
    return _MID_LATITUDE_DEG if otherwise is None else otherwise


def _titled_profile(table: Table, latitude_deg: float | None) -> tuple[np.ndarray, np.ndarray]:
    latitude_deg = _latitude_deg(table, latitude_deg)
    depths = read_depths(table, heights=False)
    if depths is None:
        depths = depths_from_pressure(table, latitude_deg)
    if depths is None:
        depths = read_depths(table)
    if depths is None and (loose := table.matches(f"(?:d|waterdepth|depthwater)({'|'.join(METRES)})")):
        # These may be the seabed's depth, which hardly changes during a cast.
        index, title = next(iter(loose.items()))
        values = downward(table.measurements(index) * METRES[title[1]])
        depths = values if np.fmin.reduce(values) < np.fmax.reduce(values) / 2 else None
    if depths is None:
        raise HcalocError(
            f"{table.path}: no column is titled as depth or pressure ({table.titles}). Title it depth_m or "
            "pressure_dbar. If that line is no header, remove it."
        )
    depths = np.where(in_air(table) & (depths < _SPLASH_M), np.nan, depths)
    speeds = table.column(_SPEED, _SPEED_UNITS)
    # Beside a CTD's columns, C may be conductivity, and a speed that of the winch.
    if speeds is None and table.matches(f"({_LOOSE_SPEED})({'|'.join(_SPEED_UNITS)})"):
        speeds = table.column(_LOOSE_SPEED, _SPEED_UNITS)
        if speeds is not None and not (speeds > WATER_SPEEDS_M_S[0]).any():
            computed = speeds_from_ctd(table, depths, latitude_deg)
            speeds = speeds if computed is None else computed
    if speeds is None:
        speeds = speeds_from_ctd(table, depths, latitude_deg)
    if speeds is None:
        raise HcalocError(
            f"{table.path}: no column is titled as sound speed ({table.titles}). Title it speed_m_s, or give "
            "temperature_c with salinity_psu or conductivity_s_m."
        )
    if (flag := table.find("flag")) and "bad_flag" in table.preamble:  # Sea-Bird's mark on a whole scan
        speeds = np.where(np.isnan(table.measurements(flag[0])), np.nan, speeds)
    return depths, speeds


def _untitled_profile(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The speed is the column that lies in the sea's range of speeds, and the depth is the first of the rest."""
    columns = [table.measurements(index) for index in table.used]
    low, high = WATER_SPEEDS_M_S
    is_speed = [bool(((low <= c) & (c <= high)).sum() > 0.8 * np.isfinite(c).sum()) for c in columns]
    others = [column for column, speed in zip(columns, is_speed) if not speed]
    # A scan count or a pressure also starts near zero and rises to its peak.
    rest = [column[np.isfinite(column)] for column in others[1:] if np.isfinite(column).any()]
    like_depth = [
        c for c in rest if (np.diff(c[: c.argmax() + 1]) > -0.02 * c.max()).all() and abs(c[0]) < 0.2 * c.max()
    ]
    if sum(is_speed) != 1 or not others or like_depth:
        raise HcalocError(
            f"{table.path}: with no header, cannot tell which columns are depth in m and sound speed in m/s. "
            "Add a header that titles them, with their units: depth_m and speed_m_s."
        )
    return downward(others[0]), columns[is_speed.index(True)]
