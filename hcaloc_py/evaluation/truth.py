"""Where a source truly was at a recording's times, and a track's errors against that."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from hcaloc_py.config.geometry import ArrayShape
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS, summary
from hcaloc_py.formats.times import parse_time
from hcaloc_py.formats.truth import TruthTable, read_track, read_truth_table

Columns = dict[str, np.ndarray]

_MINUTES_RUN_KM = 0.6  # at 20 knots: a log that stamps whole minutes may give two fixes one time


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
        polar = self.positions[rows, 1] * np.exp(1j * np.radians(self.positions[rows, 0]))
        moved = (abs(np.diff(self.positions[rows], axis=0)) > 0.1).any(axis=1)
        if self.from_gps:
            moved = abs(np.diff(polar)) > _MINUTES_RUN_KM
        repeated = rows[1:][(np.diff(self.times_s[rows]) == 0) & moved]
        if len(repeated):
            raise HcalocError(
                f"{self.path} gives two positions at {self.times_s[repeated[0]]:g} s. Give one source's track, or add "
                "a recording column."
            )
        found = np.full((len(times_s), 3), np.nan)
        for column, values in enumerate(self.positions[rows].T):
            if (known := np.isfinite(values)).any():
                values = np.unwrap(values[known], period=360) if column == 0 else values[known]
                found[:, column] = np.interp(times_s, self.times_s[rows][known], values, np.nan, np.nan)
        whole = np.isfinite(polar)
        if whole.any() and (whole == np.isfinite(self.positions[rows, :2]).any(axis=1)).all():
            # Between fixes, a source goes straight.
            between = np.interp(times_s, self.times_s[rows][whole], polar[whole], np.nan, np.nan)
            found[:, 0], found[:, 1] = np.degrees(np.angle(between)), abs(between)
        return found % [360, np.inf, np.inf]


def _parsed_start(text: str, source: str) -> datetime:
    try:
        return parse_time(text)
    except ValueError as error:
        raise HcalocError(f"{source}: {error}. Write it as 2024-05-17T09:30:00Z.") from error


def _from_start(table: TruthTable, start: datetime | None) -> Truth:
    clock = table.clocks[0 if start else -1]
    if start is None and clock.since != "start":
        raise HcalocError(
            f"{table.path} has clock times, and the recording's start is not known. Give --start or measured.start, "
            "as 2024-05-17T09:30:00Z."
        )
    try:
        times_s = clock.after(start) if start else clock.seconds
    except ValueError as error:
        raise HcalocError(f"{table.path}: {error}.") from error
    kept = np.isfinite(times_s) & np.isfinite(table.positions).any(axis=1)
    if kept.sum() < 2:  # one good row among several is no source that stays there
        kept = np.isfinite(times_s)
    recordings = None if table.recordings is None else table.recordings[kept]
    return Truth(table.path, times_s[kept], table.positions[kept], recordings, table.from_gps)


def read_truth(path: Path, origin: tuple[float, float] | None = None, start: str | None = None) -> Truth:
    """`origin` is the array's latitude and longitude, and `start` the clock time at which the recording starts."""
    return _from_start(read_truth_table(path, origin), _parsed_start(start, "--start") if start else None)


def array_position(track: Columns) -> tuple[float, float] | None:
    if "array_latitude_deg" not in track:
        return None
    return float(track["array_latitude_deg"][0]), float(track["array_longitude_deg"][0])


def _start_of(track: Columns, rows: np.ndarray) -> datetime | None:
    """When the recording that these rows are of starts."""
    if "time_utc" not in track or not (stamp := str(track["time_utc"][rows][0])):
        return None
    return _parsed_start(stamp, "the track's time_utc") - timedelta(seconds=float(track["time_s"][rows][0]))


def _names(track: Columns) -> np.ndarray:
    return track.get("recording", np.full(len(track["time_s"]), ""))


def _truth_by_recording(track: Columns, truths: dict[str, Truth], own_clocks: bool = False) -> np.ndarray:
    names, truth = _names(track), next(iter(truths.values()))
    if truth.recordings is None and len(truths) > 1 and not own_clocks:
        raise HcalocError(f"{truth.path} has no recording column, and the track holds several recordings. Add one.")
    found = np.empty((len(names), 3))
    for name, own in truths.items():
        found[names == name] = own.at(track["time_s"][names == name], name.removeprefix("'"))
    if np.isnan(found).all():
        raise HcalocError(
            f"{truth.path} covers {truth.times_s.min():g} to {truth.times_s.max():g} s from the recording's start, and "
            "none of its windows. Check the table's times, which are UTC unless they say otherwise, and --start."
        )
    return found


def truth_of(track: Columns, truth: Truth) -> np.ndarray:
    """(row, 3): the truth at each of the track's times."""
    return _truth_by_recording(track, dict.fromkeys(_names(track), truth))


def as_heard(true: np.ndarray, shape: ArrayShape, lead_deg: np.ndarray) -> np.ndarray:
    """Positions of the source now, with the bearing that the array reports for its sound."""
    return np.column_stack([shape.reported_deg(true[:, 0]) - np.nan_to_num(lead_deg), true[:, 1:]])


def _figures(track: Columns, true: np.ndarray, from_gps: bool) -> dict[str, float]:
    """Over the rows that have both an estimate and a truth."""
    blank = np.full(len(true), np.nan)
    positions = np.column_stack([track.get(name, blank) for name in POSITION_COLUMNS])
    axes_deg = (positions[:, 0] + track.get("mirror_azimuth_deg", blank)) / 2
    shape = ArrayShape(False, next((float(axis) % 180 for axis in axes_deg[np.isfinite(axes_deg)]), None))
    differences = shape.differences(
        positions, as_heard(true, shape, track.get("lead_deg", blank)) if from_gps else true
    )
    errors = np.column_stack([track.get(name, blank) for name in ERROR_COLUMNS])
    counts = {"rows": len(true), "scored_rows": int(np.isfinite(differences).any(axis=1).sum())}
    return counts | summary(differences, true, errors, azimuth_mre=False)


def score_against(
    track: Columns | Path, truth: Path, origin: tuple[float, float] | None, start: str | None
) -> dict[str, float]:
    """With no `start`, each recording's is taken from the track's time_utc."""
    columns = track if isinstance(track, dict) else read_track(track)
    table, names = read_truth_table(truth, origin or array_position(columns)), _names(columns)
    if not len(names) or np.isnan(columns["time_s"]).any():
        raise HcalocError("the track has no rows, or a row with no time_s. Give what `hcaloc locate` wrote.")
    given = _parsed_start(start, "--start") if start else None
    starts = {name: given or _start_of(columns, names == name) for name in np.unique(names)}
    truths = {name: _from_start(table, own) for name, own in starts.items()}
    own_clocks = not given and all(starts.values()) and table.clocks[0].since != "start"
    return _figures(columns, _truth_by_recording(columns, truths, own_clocks), table.from_gps)
