"""Where each source truly was at a recording's times, and a track's errors against that."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from hcaloc_py.config.geometry import ArrayShape
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.matching import Pairs, Reported, Tally, runs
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
    sources: np.ndarray  # each row's, as an index of `names`
    names: tuple[str, ...]  # one empty name if the table has one source

    def each_at(self, times_s: np.ndarray, recording: str = "") -> np.ndarray:
        """(time, source, 3), NaN outside a source's times. One that has one row stays there.

        The times are (time,), or (time, source).
        """
        rows = np.argsort(self.times_s, kind="stable")
        if self.recordings is not None and recording:
            rows = rows[self.recordings[rows] == recording]
        elif self.recordings is not None and len(set(self.recordings)) > 1:
            raise HcalocError(f"{self.path} holds several recordings. Keep one, or name the recording in a wav.scp.")
        times_s = np.broadcast_to(np.transpose(times_s), (len(self.names), len(times_s)))
        return np.stack([self._path(rows[self.sources[rows] == n], own) for n, own in enumerate(times_s)], axis=1)

    def at(self, times_s: np.ndarray, recording: str = "") -> np.ndarray:
        """(time, 3): the source, at the times that have just one."""
        each = self.each_at(times_s, recording)
        alone = np.isfinite(each).any(axis=2).sum(axis=1, keepdims=True) == 1
        return np.where(alone, np.fmax.reduce(each, axis=1), np.nan)

    def _path(self, rows: np.ndarray, times_s: np.ndarray) -> np.ndarray:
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
                "a source or recording column."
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
    labels = np.full(len(times_s), "") if table.sources is None else table.sources
    names = sorted(set(labels.tolist()) - {""}, key=lambda name: (not name.isdigit(), name.zfill(20 * name.isdigit())))
    index = {name: number for number, name in enumerate(names)}
    sources = np.array([index.get(name, 0) for name in labels.tolist()])
    kept = np.isfinite(times_s) & np.isfinite(table.positions).any(axis=1)
    # One good row among several is no source that stays there.
    kept |= np.isfinite(times_s) & (np.bincount(sources, kept)[sources] < 2) & ((labels != "") | (not names))
    recordings = None if table.recordings is None else table.recordings[kept]
    rows = times_s[kept], table.positions[kept], recordings
    return Truth(table.path, *rows, table.from_gps, sources[kept], tuple(names or [""]))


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
    found = np.empty((len(names), len(truth.names), 3))
    for name, own in truths.items():
        found[names == name] = own.each_at(track["time_s"][names == name], name.removeprefix("'"))
    if np.isnan(found).all():
        raise HcalocError(
            f"{truth.path} covers {truth.times_s.min():g} to {truth.times_s.max():g} s from the recording's start, and "
            "none of its windows. Check the table's times, which are UTC unless they say otherwise, and --start."
        )
    return found


def truth_of(track: Columns, truth: Truth) -> np.ndarray:
    """(row, source, 3): the truth at each of the track's times."""
    return _truth_by_recording(track, dict.fromkeys(_names(track), truth))


def as_heard(true: np.ndarray, shape: ArrayShape, lead_deg: np.ndarray) -> np.ndarray:
    """(row, source, 3) positions now, with the bearing that the array reports for their sound."""
    azimuth_deg = shape.reported_deg(true[..., :1]) - np.nan_to_num(lead_deg)[:, None, None]
    return np.concatenate([azimuth_deg, true[..., 1:]], axis=2)


def _reported(track: Columns, window: np.ndarray, recording: np.ndarray) -> Reported:
    blank = np.full(len(window), np.nan)
    positions, errors = (
        np.column_stack([track.get(name, blank) for name in names]) for names in (POSITION_COLUMNS, ERROR_COLUMNS)
    )
    placed = np.isfinite(positions).any(axis=1)
    status = track.get("status", np.where(placed, "ok", "no_source"))
    numbers = np.unique(track.get("source", blank).astype(str), return_inverse=True)[1]
    numbers = 1 + np.unique(numbers + len(numbers) * recording, return_inverse=True)[1]
    return Reported(window, numbers * (status != "no_source"), placed & (status == "ok"), positions, errors)


def _figures(track: Columns, true: np.ndarray, truth: Truth) -> dict[str, dict[str, float]]:
    """Errors are over the rows that have both an estimate and a truth."""
    recording = np.unique(_names(track), return_inverse=True)[1]
    order = np.lexsort((track["time_s"], recording))
    order = order[np.isfinite(true[order]).any(axis=(1, 2))]  # of other times, nothing is known
    count, blank = len(true), np.full(len(order), np.nan)
    track, true, recording = {title: each[order] for title, each in track.items()}, true[order], recording[order]
    several = "source" in track or len(truth.names) > 1
    rows = _reported(track, runs(recording, track["time_s"]) if several else np.arange(len(order)), recording)
    axes_deg = (rows.positions[:, 0] + track.get("mirror_azimuth_deg", blank)) / 2
    shape = ArrayShape(False, next((float(axis) % 180 for axis in axes_deg[np.isfinite(axes_deg)]), None))
    pairs = Pairs.of(shape, rows, as_heard(true, shape, track.get("lead_deg", blank)) if truth.from_gps else true)
    rows = pairs.reported(rows)
    tally = Tally(shape, rows, pairs.source, pairs.truth, recording[pairs.row])
    differences = shape.differences(rows.positions, pairs.truth)

    def figures(source: int | None) -> dict[str, float]:
        own = slice(None) if source is None else pairs.source == source
        counts = {"rows": count, "scored_rows": int(np.isfinite(differences[own]).any(axis=1).sum())}
        errors = summary(differences[own], pairs.truth[own], rows.errors[own], azimuth_mre=False)
        return counts | errors | tally.figures(source)

    return {"": figures(None)} | {name: figures(source) for source, name in enumerate(truth.names) if name}


def _matched(
    track: Columns, path: Path, origin: tuple[float, float] | None, start: str | None
) -> tuple[np.ndarray, Truth]:
    """The (row, source, 3) truth, and its table. With no `start`, each recording's is taken from time_utc."""
    table, names = read_truth_table(path, origin or array_position(track)), _names(track)
    if not len(names) or np.isnan(track["time_s"]).any():
        raise HcalocError("the track has no rows, or a row with no time_s. Give what `hcaloc locate` wrote.")
    given = _parsed_start(start, "--start") if start else None
    starts = {name: given or _start_of(track, names == name) for name in np.unique(names)}
    truths = {name: _from_start(table, own) for name, own in starts.items()}
    own_clocks = not given and all(starts.values()) and table.clocks[0].since != "start"
    return _truth_by_recording(track, truths, own_clocks), next(iter(truths.values()))


def truth_beside(track: Columns, path: Path, shape: ArrayShape) -> np.ndarray:
    """(row, source, 3), with the bearings of the sound."""
    true, table = _matched(track, path, None, None)
    return as_heard(true, shape, track["lead_deg"]) if table.from_gps else true


def scores_against(
    track: Columns | Path, truth: Path, origin: tuple[float, float] | None, start: str | None
) -> dict[str, dict[str, float]]:
    """Of all true sources together, under an empty name, and of each if there are several."""
    columns = track if isinstance(track, dict) else read_track(track)
    return _figures(columns, *_matched(columns, truth, origin, start))
