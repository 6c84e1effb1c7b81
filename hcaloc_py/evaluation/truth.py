"""Truth tables, as positions from the array or as GPS fixes, and a track's errors against one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS, summary
from hcaloc_py.formats.tables import DEGREES, METRES, Table, read_table
from hcaloc_py.formats.times import parse_time

Columns = dict[str, np.ndarray]

_SECONDS = {"s": 1, "ms": 0.001, "min": 60, "h": 3600, "utc": 1}
_KILOMETRES = {unit: size / 1000 for unit, size in METRES.items()}
_MAX_RANGE_KM = 1000
_UNIX_TIMES_S = 1e8  # a time over three years is a clock time, in seconds since 1970


@dataclass(frozen=True)
class Truth:
    path: Path
    times_s: np.ndarray
    positions: np.ndarray  # (row, 3); NaN where the table does not say
    recordings: np.ndarray | None
    from_gps: bool  # then the bearing is where the source is, not where its sound comes from

    def at(self, times_s: np.ndarray, recording: str = "") -> np.ndarray:
        """(time, 3), NaN outside the table's times. A table of one row is a source that stays there."""
        rows = np.argsort(self.times_s, kind="stable")
        if self.recordings is not None and recording:
            rows = rows[self.recordings[rows] == recording]
        elif self.recordings is not None and len(set(self.recordings)) > 1:
            raise HcalocError(f"{self.path} holds several recordings. Keep one, or name the recording in a wav.scp.")
        if len(rows) == 1:
            return self.positions[rows].repeat(len(times_s), axis=0)
        repeated = rows[1:][
            (np.diff(self.times_s[rows]) == 0) & (abs(np.diff(self.positions[rows], axis=0)) > 0.1).any(axis=1)
        ]
        if len(repeated):
            raise HcalocError(
                f"{self.path} gives two positions at {self.times_s[repeated[0]]:g} s. Give one source's track, or add "
                "a recording column."
            )
        polar = self.positions[rows, 1] * np.exp(1j * np.radians(self.positions[rows, 0]))
        found = np.full((len(times_s), 3), np.nan)
        for column, values in enumerate(self.positions[rows].T):
            if (known := np.isfinite(values)).any():
                values = np.unwrap(values[known], period=360) if column == 0 else values[known]
                found[:, column] = np.interp(times_s, self.times_s[rows][known], values, np.nan, np.nan)
        if len(rows) and np.isfinite(polar).all():  # between fixes, a source goes straight
            between = np.interp(times_s, self.times_s[rows], polar, np.nan, np.nan)
            found[:, 0], found[:, 1] = np.degrees(np.angle(between)), abs(between)
        return found % [360, np.inf, np.inf]


def _times_s(table: Table, start: str | None) -> np.ndarray:
    found = table.find("t|time|timestamp|datetime|utc|elapsed|s", _SECONDS)
    if not found:
        if len(table.rows) == 1 and table.header:
            return np.zeros(1)
        raise HcalocError(
            f"{table.path} has no time column. Give it a header such as time_s,azimuth_deg,range_km,depth_m."
        )
    texts = table.texts(found[0])
    numbers = None if any(":" in text for text in texts) else table.numbers(found[0]) * found[1]
    if numbers is not None and np.isnan(numbers).all():
        raise HcalocError(f"{table.path}: its time column is empty. Give each row's time.")
    if numbers is not None and np.nanmin(numbers) < _UNIX_TIMES_S:
        return numbers
    if start is None:
        raise HcalocError(f"{table.path} has clock times. Give --start or measured.start, as 2024-05-17T09:30:00Z.")
    try:
        if numbers is not None:
            return numbers - parse_time(start).timestamp()
        return np.array([(parse_time(text) - parse_time(start)).total_seconds() for text in texts])
    except ValueError as error:
        raise HcalocError(f"{table.path} or --start: {error}. Write times as 2024-05-17T09:30:00Z.") from error


def read_truth(path: Path, origin: tuple[float, float] | None = None, start: str | None = None) -> Truth:
    """`origin` is the array's latitude and longitude, and `start` the clock time at which the recording starts."""
    table = read_table(path)
    times_s = _times_s(table, start)
    depth_m = table.column("(true|source)?(depth|z)", METRES)
    latitude, longitude = (
        table.column("lat|latitude", DEGREES),
        table.column("lon|long|lng|longitude", DEGREES),
    )
    # In a GPS log, a bearing is the vessel's course and a distance is what it has run.
    has_fixes = latitude is not None and longitude is not None
    azimuth_deg = table.column(f"(true|source)?(azimuth|az{'' if has_fixes else '|bearing'})", DEGREES)
    range_km = table.column(f"(true|source)?(range|r{'' if has_fixes else '|distance'})", _KILOMETRES)
    from_gps = has_fixes and (origin is not None or (azimuth_deg is None and range_km is None))
    if from_gps and latitude is not None and longitude is not None:
        from pyproj import Geod

        if origin is None:
            raise HcalocError(
                f"{path} holds GPS fixes, and the array's own position is not known. Give --array-position."
            )
        east, north = np.full_like(longitude, origin[1]), np.full_like(latitude, origin[0])
        azimuth_deg, _, range_m = Geod(ellps="WGS84").inv(east, north, longitude, latitude)
        range_km = np.where(abs(latitude) > 90, np.inf, range_m / 1000)
    columns = [np.full(len(times_s), np.nan) if c is None else c for c in (azimuth_deg, range_km, depth_m)]
    positions = np.column_stack([*columns[:2], abs(columns[2])])
    if np.isnan(positions).all():
        raise HcalocError(
            f"{path} has no position. Title its columns azimuth_deg, range_km and depth_m, or latitude and longitude."
        )
    if len(far := np.flatnonzero(positions[:, 1] > _MAX_RANGE_KM)):
        mend = (
            "Give latitude and longitude in decimal degrees."
            if from_gps
            else "If these are metres, title them range_m."
        )
        raise HcalocError(f"{path}, line {table.lines[far[0]]}: the source is over {_MAX_RANGE_KM} km away. {mend}")
    named, timed = table.find("recording|utt|key"), np.isfinite(times_s)
    return Truth(
        path,
        times_s[timed],
        positions[timed],
        np.array(table.texts(named[0]))[timed] if named else None,
        from_gps,
    )


def read_track(path: Path) -> Columns:
    """What `hcaloc locate` wrote."""
    table = read_table(path, least_values=1)
    titles = [title.lower() for title in table.header]
    if not {"time_s", *POSITION_COLUMNS} <= set(titles):
        raise HcalocError(
            f"{path} is not a track: it needs time_s, {', '.join(POSITION_COLUMNS)}. Give what `hcaloc locate` wrote."
        )
    return {
        title: table.numbers(index) if title.endswith(("_s", "_deg", "_km", "_m")) else np.array(table.texts(index))
        for index, title in enumerate(titles)
    }


def array_position(track: Columns) -> tuple[float, float] | None:
    if "array_latitude_deg" not in track:
        return None
    return float(track["array_latitude_deg"][0]), float(track["array_longitude_deg"][0])


def truth_of(track: Columns, truth: Truth) -> np.ndarray:
    """(row, 3): the truth at each of the track's times."""
    names = track.get("recording", np.full(len(track["time_s"]), ""))
    if truth.recordings is None and len(set(names)) > 1:
        raise HcalocError(f"{truth.path} has no recording column, and the track holds several recordings. Add one.")
    found = np.empty((len(names), 3))
    for name in np.unique(names):
        found[names == name] = truth.at(track["time_s"][names == name], name.removeprefix("'"))
    if np.isnan(found).all():
        raise HcalocError(
            f"{truth.path} covers {truth.times_s.min():g} to {truth.times_s.max():g} s, and none of the recording's "
            "windows. Give times in seconds from the start of the recording, or clock times with --start."
        )
    return found


def score_track(track: Columns, truth: Truth) -> dict[str, float]:
    """Figures over the rows that have both an estimate and a truth. A line's nearer bearing is the one scored."""
    true = truth_of(track, truth)
    blank = np.full(len(true), np.nan)
    differences = np.column_stack([track[name] for name in POSITION_COLUMNS]) - true
    lead_deg = np.nan_to_num(track.get("lead_deg", blank)) * truth.from_gps
    mirror_deg = track.get("mirror_azimuth_deg", blank) - lead_deg - true[:, 0]
    differences[:, 0] = np.fmin(abs(wrapped(differences[:, 0] + lead_deg)), abs(wrapped(mirror_deg)))
    errors = np.column_stack([track.get(name, blank) for name in ERROR_COLUMNS])
    counts = {"rows": len(true), "scored_rows": int(np.isfinite(differences).any(axis=1).sum())}
    return counts | summary(differences, true, errors, azimuth_mre=False)


def score_against(
    track: Columns | Path, truth: Path, origin: tuple[float, float] | None, start: str | None
) -> dict[str, float]:
    columns = track if isinstance(track, dict) else read_track(track)
    return score_track(columns, read_truth(truth, origin or array_position(columns), start))
