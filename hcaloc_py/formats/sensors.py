"""Tables of sensor positions: as offsets, as latitude and longitude, or on the UTM grid."""

import csv
import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.coordinates import Position, read_coordinates
from hcaloc_py.formats.grids import about_centre, from_utm, is_on_grid, mean_position
from hcaloc_py.formats.tables import Table, read_table
from hcaloc_py.formats.titles import METRES, plain
from hcaloc_py.formats.vertical import read_depths

EAST_TITLES = "(utm|pos|position|local|rel|d)?(x|e|([xy]m?)?east(ing)?s?|eastx)(utm|pos|offset)?"
NORTH_TITLES = "(utm|pos|position|local|rel|d)?(y|n|([xy]m?)?north(ing)?s?|northy)(utm|pos|offset)?"
_SUFFIX = "(id|no|index|idx)?"
_CHANNEL = f"(adc|daq|wav|recorder)?(channel|chan|chn|chnl|ch){_SUFFIX}"
_SENSOR = (
    f"(sensor|hydrophone|hydro|hyd|hp|element|elem|phone|receiver|rcvr|rx|point|pt|mic|node|input|track){_SUFFIX}"
    "|id|no|ndeg|index|idx"  # ndeg is N°
)
_LEAST_FILL = 999  # -99 is a likely coordinate
_LEAST_APERTURE_M = 0.1
# A bare gain_db is often a preamplifier's, which the recorder may or may not have undone. So it is not read.
GAIN_TITLES = "fitted_gain_db", "fitted_phase_deg"


@dataclass(frozen=True)
class Survey:
    positions: list[list[float]]  # x (true east), y (true north) and depth in metres, for each sensor in order
    centre: Position | None  # if the table says where on Earth it is
    gains: list[list[float]] | None = None  # each sensor's gain in dB and phase in degrees


def read_survey(path: Path, utm_zone: str | None = None, near: Position | None = None) -> Survey:
    """A table on the UTM grid needs its zone: given here or in the table, or that of a position `near` it."""
    table = read_table(path)
    if table.matches(f"y({'|'.join(METRES)})"):  # then a bare n is the sensor's number
        table = replace(table, header=["no" if title.lower() == "n" else title for title in table.header])
    if not table.matches("(z|depth).*"):  # beside one of those, dz is an error or an offset
        table = replace(table, header=[re.sub("(?i)^dz", "z", title) for title in table.header])
    check_axes(table)
    fixes = read_coordinates(table)
    east, north, depths = _titled(table, fixes is not None) if table.header else _untitled(table)
    needed = fixes if east is None or north is None else (east, north)
    assert needed is not None
    if len(blank := np.flatnonzero(np.isnan(depths + needed[0] + needed[1]))):
        raise table.fault(blank[0], "a coordinate is missing. Fill it in.")
    centre = mean_position(*fixes) if fixes is not None and np.isfinite(np.array(fixes)).all() else None
    if east is None or north is None:
        plan, centre = about_centre(*needed)
    elif is_on_grid(plan := np.column_stack([east, north])):
        plan, centre = about_centre(*from_utm(path, plan, utm_zone or stated_zone(table), centre or near))
    elif 0 < np.ptp(plan, axis=0).max() < _LEAST_APERTURE_M and abs(plan).max() > 1:
        raise HcalocError(f"{path}: x and y look like degrees. If they are, title them longitude and latitude.")
    order, gains = _order(table), _gains(table)
    return Survey(np.column_stack([plan, depths])[order].tolist(), centre, gains and [gains[row] for row in order])


def survey_text(columns: dict[str, np.ndarray]) -> str:
    """As CSV, to 0.1 mm however far the origin is."""
    cells = [
        values.round(9 if title.endswith("itude_deg") else 4) + 0.0 if values.dtype.kind == "f" else values
        for title, values in columns.items()
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*(values.tolist() for values in cells))])
    return text.getvalue()


def _gains(table: Table) -> list[list[float]] | None:
    found = [table.find(plain(title)) for title in GAIN_TITLES]
    if not any(found):
        return None
    gains = np.column_stack([table.numbers(each[0]) if each else np.zeros(len(table.rows)) for each in found])
    if len(blank := np.flatnonzero(np.isnan(gains).any(axis=1))):
        raise table.fault(blank[0], "a fitted gain or phase is missing. Fill it in, with 0 if it is not known.")
    return gains.tolist()


def listed_survey(origin: Path, positions: np.ndarray, utm_zone: str | None, near: Position | None) -> Survey:
    """Of (sensor, 3) positions that a config lists on the UTM grid."""
    plan, centre = about_centre(*from_utm(origin, positions[:, :2], utm_zone, near))
    return Survey(np.column_stack([plan, positions[:, 2]]).tolist(), centre)


def check_axes(table: Table) -> None:
    """A bare x is true east in metres, unless the file suggests otherwise."""
    remarks = table.preamble.lower()
    untitled = not table.header or table.matches(f"x({'|'.join(METRES)})")
    turned = untitled and re.search(r"\bx\b(\W+(is|axis|points|to|the|true|positive))*[ :=(-]+north\b", remarks)
    if said := turned or ("true" not in remarks and re.search("magnetic (north|east)", remarks)):
        raise HcalocError(
            f"{table.path} says {said[0]!r}. Give the columns along true east and north, title them east_m and "
            "north_m, and remove that remark."
        )
    last = table.header[-1] if table.matches("x|east") else ""
    if re.match(r"(?i)z\W|.* in ", last) and re.fullmatch("(z|depth)(ft|yd|inch|cm|mm)", plain(last)):
        raise HcalocError(f"{table.path}: the unit of {last!r} may be that of all three columns. Give each its own.")


def _titled(table: Table, has_fixes: bool) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray]:
    east, north = (table.column(names, METRES, _LEAST_FILL) for names in (EAST_TITLES, NORTH_TITLES))
    depths = read_depths(table, _LEAST_FILL)
    if depths is not None and table.width == 2 and table.matches(f"{_CHANNEL}|{_SENSOR}"):  # a vertical line
        return np.zeros_like(depths), np.zeros_like(depths), depths
    if depths is None or ((east is None or north is None) and not has_fixes):
        raise HcalocError(
            f"{table.path}: cannot tell which columns are x, y and z ({table.titles}). Title them x_m,y_m,z_m, for "
            "east, north and depth, or latitude,longitude,depth_m."
        )
    return east, north, depths


def _untitled(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three columns, perhaps after a number or a name."""
    used = table.used
    first = table.texts(used[0])
    labelled = len(set(first)) == len(first) and all(cell.isdigit() or cell[:1].isalpha() for cell in first)
    if len(used) != 3 and not (len(used) == 4 and labelled):
        raise HcalocError(f"{table.path}: cannot tell which columns are x, y and z. Give it the header x_m,y_m,z_m.")
    east, north, down = (table.measurements(index, _LEAST_FILL) for index in used[-3:])
    return east, north, -down if (down <= 0).all() else down


def stated_zone(table: Table) -> str | None:
    if found := table.find("(utm)?zone"):
        zones = set(table.texts(found[0])) - {""}
        if len(zones) > 1:
            raise HcalocError(f"{table.path} holds several UTM zones. Give all its sensors in one.")
        return next(iter(zones), None)
    stated = re.search(r"(?:utm|zone)\W*(\d\d? ?(?:north|south|[c-x])?)\b", table.preamble, re.IGNORECASE)
    return stated[1] if stated else None


def _labels(table: Table, column: int) -> np.ndarray | None:
    """The numbers in a column such as 1, 2, 3 or H01, H02, H03, or VLA1-01, VLA1-02."""
    matches = [re.fullmatch(r"(|[^\W\d].*?)#?(\d{1,15})(?:[.,]0*)?", cell) for cell in table.texts(column)]
    found = list(filter(None, matches))
    if len(found) < len(matches) or len({match[1].lower().rstrip(" #-") for match in found}) > 1:
        return None
    return np.array([int(match[2]) for match in found])


def _order(table: Table) -> np.ndarray:
    """The rows by channel. Serial numbers and names give no order."""
    count = len(table.rows)
    if channel := table.find(_CHANNEL):
        if all(re.fullmatch("[A-Z]", cell) for cell in table.texts(channel[0])):
            return _sorting(table, np.array(table.texts(channel[0])))
        if (numbers := _labels(table, channel[0])) is None:
            raise HcalocError(f"{table.path}: {table.header[channel[0]]!r} needs a whole number in each row. Mend it.")
        return _sorting(table, numbers)
    used = table.used
    sensors = list(table.matches(_SENSOR)) if table.header else used[:-3]
    labels = {index: numbers for index in used if (numbers := _labels(table, index)) is not None}
    orders = {i: _sorting(table, labels[i]) for i in sensors if i in labels and np.ptp(labels[i]) < 2 * count}
    doubtful = list(orders) if len({tuple(order) for order in orders.values()}) > 1 else []
    if table.header and not orders:  # under another title, 1 to N in a new order may or may not be the channels
        known = table.matches(f"({EAST_TITLES}|{NORTH_TITLES}|z|.*depth)({'|'.join(METRES)})")
        doubtful = [index for index, numbers in labels.items() if index not in known and _is_shuffled_count(numbers)]
    if doubtful:
        raise HcalocError(
            f"{table.path}: {' and '.join(repr(table.header[index]) for index in doubtful)} may number the channels, "
            "in another order than the rows'. Title the column that does so channel, or remove it."
        )
    return next(iter(orders.values()), np.arange(count))


def _sorting(table: Table, numbers: np.ndarray) -> np.ndarray:
    if len(set(numbers)) < len(numbers):
        raise HcalocError(f"{table.path}: two rows have the same sensor number. Give each sensor once.")
    return numbers.argsort()


def _is_shuffled_count(numbers: np.ndarray) -> bool:
    return bool(numbers.min() <= 1 and (np.diff(np.sort(numbers)) == 1).all() and (np.diff(numbers) < 0).any())
