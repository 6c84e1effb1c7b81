"""Tables of where a source was: truth from the array, GPS fixes, and the tracks that hcaloc writes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.clocks import Clock, read_clocks
from hcaloc_py.formats.coordinates import Position, bearings_and_ranges, read_coordinates
from hcaloc_py.formats.gps import read_fixes
from hcaloc_py.formats.layout import BLANKS
from hcaloc_py.formats.tables import Table, read_table, read_text
from hcaloc_py.formats.titles import DEGREES, METRES
from hcaloc_py.formats.vertical import read_depths

_KILOMETRES = {unit: size / 1000 for unit, size in METRES.items()} | {"": 1, "nm": 1.852, "kyd": 0.9144}
_TRUE_DEGREES = DEGREES | dict.fromkeys(("degt", "degtrue", "true", "truedeg"), 1.0)
_LEAST_RANGE_KM = 0.02  # 20,000 m misread as 20.000
_MAX_RANGE_KM = 1000
MAX_TRUE_SOURCES = 100
# A navigation log's `source` says where each fix came from.
_OF_A_FIX = re.compile(
    r"(d?gps|gnss|rtk|ins|dr|dead.?reckon\w+|[us]+bl|lbl|ais|radar|manual|interp\w*|nav)[ _-]?\d?", re.I
)


@dataclass(frozen=True)
class TruthTable:
    path: Path
    clocks: list[Clock]  # as `read_clocks` gives them
    positions: np.ndarray  # (row, 3): azimuth in degrees, range in km and depth in m; NaN where it does not say
    recordings: np.ndarray | None
    from_gps: bool
    sources: np.ndarray | None = None  # each row's, by name, if there are several


def read_truth_table(path: Path, origin: Position | None) -> TruthTable:
    """`origin` is the array's latitude and longitude."""
    if path.is_file() and (log := read_fixes(path, read_text(path))):
        polar = _from_fixes(path, origin, log.latitudes, log.longitudes)
        return TruthTable(path, [log.clock], np.column_stack([*polar, np.nan * polar[0]]), None, True)
    table = read_table(path)
    clocks, sources = read_clocks(table), _sources(table)
    if not clocks and (len(table.rows) > (1 if sources is None else len(set(sources))) or not table.header):
        raise HcalocError(
            f"{path} has no time column, or an empty one ({table.titles}). Give it a header such as "
            "time_s,azimuth_deg,range_km,depth_m."
        )
    fixes = read_coordinates(table)
    from_gps = fixes is not None and origin is not None
    azimuth_deg, range_km = (None, None) if from_gps else _polar(table, fixes is not None)
    if fixes is not None and azimuth_deg is None and range_km is None:
        from_gps, (azimuth_deg, range_km) = True, _from_fixes(path, origin, *fixes)
    # A GPS log's altitude is its antenna's.
    columns = (azimuth_deg, range_km, read_depths(table, least_fill=1, heights=fixes is None))
    positions = np.column_stack([np.full(len(table.rows), np.nan) if c is None else c for c in columns])
    positions[:, 2] = np.maximum(positions[:, 2], 0)
    if np.isnan(positions).all():
        raise HcalocError(
            f"{path} has no position ({table.titles}). Title its columns azimuth_deg, range_km and depth_m, or "
            "latitude and longitude."
        )
    if len(wrong := np.flatnonzero((positions[:, 1] > _MAX_RANGE_KM) | (positions[:, 1] < 0))):
        mend = "Check its hemisphere, and the array's." if from_gps else "If these are metres, title them range_m."
        raise table.fault(wrong[0], f"a range of {positions[wrong[0], 1]:g} km is not within 0-{_MAX_RANGE_KM}. {mend}")
    if not from_gps and 0 < np.fmax.reduce(positions[:, 1]) < _LEAST_RANGE_KM:
        raise HcalocError(
            f"{path}: every range is under {1000 * _LEAST_RANGE_KM:g} m. Check their unit, and remove thousands marks."
        )
    named = table.find("recording|utt|key")
    recordings = np.array(table.texts(named[0])) if named else None
    if sources is not None and len(unnamed := np.flatnonzero((sources == "") & np.isfinite(positions).any(axis=1))):
        raise table.fault(unnamed[0], "the row has no source, and others have. Give it on every row.")
    clocks = clocks or [Clock(np.zeros(len(positions)), "start")]
    return TruthTable(path, clocks, positions, recordings, from_gps, sources)


def _sources(table: Table) -> np.ndarray | None:
    """Numbers are written one way, so that 1 and 1.0 are one source, and so are names in any letter case."""
    if not (columns := table.matches("(source|src)(id|no|name)?")):
        return None
    cells, spelt = table.texts(min(columns)), {"": ""}
    names = {}
    for cell in dict.fromkeys(cells):
        name = "" if cell.lower() in BLANKS else re.sub(r"^\+?0*(\d+)([.,]0*)?$", r"\1", cell)
        names[cell] = spelt.setdefault(name.lower(), name)
    distinct = set(names.values()) - {""}
    if len(distinct) < 2 or all(map(_OF_A_FIX.fullmatch, distinct)):
        return None
    if len(distinct) > MAX_TRUE_SOURCES:
        raise HcalocError(
            f"{table.path} names {len(distinct)} sources, and the limit is {MAX_TRUE_SOURCES}. Keep those that may be "
            f"heard, or rename the column {table.header[min(columns)]!r} if it holds something else."
        )
    return np.array([names[cell] for cell in cells])


def _polar(table: Table, has_fixes: bool) -> tuple[np.ndarray | None, np.ndarray | None]:
    """In a GPS log, a bearing is the vessel's course and a distance is what it has run."""
    bearing, distance = ("", "") if has_fixes else ("|bearing|brg", "|distance|dist")
    return (
        table.column(f"(true|source|src)?(azimuth|azim|azi|az{bearing})", _TRUE_DEGREES, least_fill=1),
        table.column(f"(true|source|src|horizontal)?(range|rng|r{distance})", _KILOMETRES, least_fill=1),
    )


def _from_fixes(
    path: Path, origin: Position | None, latitudes: np.ndarray, longitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if origin is None:
        raise HcalocError(f"{path} holds GPS fixes, and the array's own position is not known. Give --array-position.")
    bearings_deg, ranges_m = bearings_and_ranges(origin, latitudes, longitudes)
    if (ranges_m > 1000 * _MAX_RANGE_KM).all():
        raise HcalocError(
            f"{path}: its fixes are {ranges_m.min() / 1000:.0f} km or more from the array. Check their hemispheres, "
            "and the array's position."
        )
    return bearings_deg % 360, ranges_m / 1000


def read_track(path: Path) -> dict[str, np.ndarray]:
    """What `hcaloc locate` wrote, or some of its columns."""
    table = read_table(path, least_values=1)
    titles = [title.lower() for title in table.header]
    if "time_s" not in titles or not {"azimuth_deg", "range_km", "depth_m"} & set(titles):
        raise HcalocError(
            f"{path} is not a track: it needs time_s, and azimuth_deg, range_km or depth_m. Give what "
            "`hcaloc locate` wrote."
        )
    return {
        title: table.numbers(index) if title.endswith(("_s", "_deg", "_km", "_m")) else np.array(table.texts(index))
        for index, title in enumerate(titles)
    }
