"""Users' tables of sensor positions and of sound speed."""

from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import METRES, Table, read_table

_WATER_SPEEDS_M_S = (1350, 1700)
_SPEED_UNITS = {"ms": 1, "kms": 1000, "fts": 0.3048}
_SENSOR_NUMBER = "(sensor|hydrophone|element|phone)(id|no|number)?|id|no"
_MAX_PROFILE_POINTS = 1000


def _downward(depths: np.ndarray) -> np.ndarray:
    """A z that points up is negative under water."""
    return -depths if np.nanmedian(depths) < 0 else depths


def _counting(table: Table, column: int) -> np.ndarray | None:
    """The column, if it counts the sensors in some order. Serial numbers and names do not."""
    if not all(map(str.isdigit, table.texts(column))):
        return None
    numbers = table.numbers(column)
    return numbers if np.ptp(numbers) < 2 * len(numbers) else None


def read_positions(path: Path) -> list[list[float]]:
    """x (east), y (north) and depth in metres, for each sensor in order."""
    table = read_table(path)
    numbers = None
    if table.header:
        columns = [table.column(names, METRES) for names in ("x|east(ing)?|xeast", "y|north(ing)?|ynorth", "z?depth|z")]
        numbering = table.find("(channel|ch)(no|number)?") or table.find(_SENSOR_NUMBER)
        numbers = _counting(table, numbering[0]) if numbering else None
    else:
        columns = [table.numbers(index) for index in range(max(0, table.width - 3), table.width)]
        if table.width == 4 and all(map(str.isdigit, table.texts(0))) and len(set(table.texts(0))) == len(table.rows):
            numbers = _counting(table, 0)
        elif table.width > 4 or (table.width == 4 and not table.texts(0)[0][:1].isalpha()):
            columns = []
    found = [column for column in columns if column is not None]
    if len(found) != 3:
        raise HcalocError(f"{path}: cannot tell which columns are x, y and z. Give it the header x_m,y_m,z_m.")
    positions = np.column_stack([*found[:2], _downward(found[2])])
    if len(blank := np.flatnonzero(~np.isfinite(positions).all(axis=1))):
        raise HcalocError(f"{path}, line {table.lines[blank[0]]}: a coordinate is missing. Fill it in.")
    if numbers is not None and len(set(numbers)) < len(numbers):
        raise HcalocError(f"{path}: two rows have the same sensor number. Give each sensor once.")
    return (positions if numbers is None else positions[numbers.argsort()]).tolist()


def read_sound_speed(path: Path) -> list[list[float]]:
    """[depth_m, speed_m_s] by rising depth. Speeds at one depth, as from a cast down and up, are averaged."""
    table = read_table(path)
    depths, speeds = _titled_profile(table) if table.header else _untitled_profile(table)
    depths = _downward(depths)
    kept = np.isfinite(speeds) & (depths >= 0)  # a probe logs on deck too
    wrong = np.flatnonzero(kept & ((speeds < _WATER_SPEEDS_M_S[0]) | (speeds > _WATER_SPEEDS_M_S[1])))
    if len(wrong) or not kept.any():
        row = wrong[0] if len(wrong) else 0
        raise HcalocError(
            f"{path}, line {table.lines[row]}: {speeds[row]:g} m/s is not a speed of sound in water. Remove the "
            "row, or give the column's unit in its title: speed_m_s, speed_km_s or speed_ft_s."
        )
    depths, speeds = depths[kept], speeds[kept]
    many = len(np.unique(depths)) > _MAX_PROFILE_POINTS
    cells = np.rint(depths / depths.max() * _MAX_PROFILE_POINTS) if many else depths
    _, group, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(group, part) / counts for part in (depths, speeds)]).round(6).tolist()


def _titled_profile(table: Table) -> tuple[np.ndarray, np.ndarray]:
    depths = table.column("depth|z|dep|depsm", METRES)
    speeds = table.column("(sound|snd)?(speed|velocity|vel)|speedofsound|c|ssp|ss|sv|svel|svcm|sos", _SPEED_UNITS)
    if depths is None or speeds is None:
        raise HcalocError(
            f"{table.path}: no column is titled as {'depth' if depths is None else 'sound speed'} "
            f"(it has {', '.join(table.header)}). Title the two depth_m and speed_m_s."
        )
    return depths, speeds


def _untitled_profile(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The speed is the column that lies in the sea's range of speeds, and the depth is the first of the rest."""
    columns = [table.numbers(index) for index in range(table.width) if any(table.texts(index))]
    low, high = _WATER_SPEEDS_M_S
    is_speed = [bool(np.mean((low <= column) & (column <= high)) > 0.8) for column in columns]
    others = [column for column, speed in zip(columns, is_speed) if not speed]
    # A scan count or a pressure also starts near zero and rises to its peak.
    like_depth = [c for c in others[1:] if (np.diff(c[: c.argmax() + 1]) > 0).all() and abs(c[0]) < 0.2 * c.max()]
    if sum(is_speed) != 1 or not others or like_depth:
        raise HcalocError(
            f"{table.path}: with no header, cannot tell which columns are depth in m and sound speed in m/s. "
            "Add a header that titles them, with their units: depth_m and speed_m_s."
        )
    return others[0], columns[is_speed.index(True)]
