"""Locate, calibrate and score."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.api.given import AnyPath, AnyTable, columns_of, truth_file
from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.track_table import clock_column, ocean_columns, track_columns
from hcaloc_py.evaluation.truth import Columns, scores_against
from hcaloc_py.formats.netcdf_tracks import is_netcdf, read_netcdf
from hcaloc_py.formats.timeline import Skip
from hcaloc_py.frontend.inputs import Reading, Recording, open_recordings, skipped_text
from hcaloc_py.frontend.memory import sound_in_memory, spectra_in_memory
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.recipe import progress as bars
from hcaloc_py.recipe.calibrating import Calibration, calibrate_deployment
from hcaloc_py.systems.auto_tones import locate_tuned, tuned
from hcaloc_py.systems.base import Model

type AnyRecording = AnyPath | Sequence[AnyPath] | np.ndarray | Mapping[str, Any]


class SkippedFiles(HcalocError):
    """Some files could not be read. `faults` says why, and `track` is that of the rest."""

    def __init__(self, faults: list[str], track: Columns) -> None:
        super().__init__(skipped_text(faults))
        self.faults, self.track = faults, track

    def __reduce__(self) -> tuple:  # so that it can pass between processes
        return SkippedFiles, (self.faults, self.track)


def paths_of(recording: AnyRecording) -> list[Path] | None:
    """None if it is in memory."""
    listed: Any = [recording] if isinstance(recording, str | os.PathLike) else recording
    if isinstance(listed, Mapping) or not np.iterable(listed):
        return None
    if isinstance(listed, np.ndarray) and listed.dtype.kind not in "UO":
        return None
    listed = list(listed)
    return list(map(Path, listed)) if all(isinstance(path, str | os.PathLike) for path in listed) else None


def recordings_of(model: Model, recording: AnyRecording, reading: Reading, skip: Skip) -> dict[str, Recording]:
    if not isinstance(model, Model):
        raise HcalocError(f"give a model, not {type(model).__name__}. api.model_from_config makes one of a config.")
    if isinstance(recording, Mapping):
        return {"": spectra_in_memory(recording, model.config, reading)}
    if (paths := paths_of(recording)) is not None:
        return open_recordings(paths, model.config, reading, skip)
    return {"": sound_in_memory(recording, model.config, reading)}


def opened(
    model: Model, recording: AnyRecording, reading: Reading, skip: Skip, progress: bool = False
) -> tuple[Model, dict[str, Recording]]:
    """The model to hear it with, and the recordings by name."""
    recordings = recordings_of(model, recording, reading, skip)
    with bars.shares("tones", shown=progress) as show:
        return tuned(model, recordings, show)


def _with_rejected(site: Site, times_s: np.ndarray, estimates: Estimates, ocean: bool) -> Columns:
    """The cells that only an `ok` row has otherwise."""
    accepted = replace(estimates, status=np.full(len(times_s), Status.OK))
    columns = track_columns(site, times_s, accepted) | (ocean_columns(site, accepted) if ocean else {})
    return {title: column for title, column in columns.items() if title not in ("status", "fit", "source")}


def locate(
    model: Model,
    recording: AnyRecording,
    *,
    start: str | datetime | None = None,
    time_pattern: str | None = None,
    sample_rate_hz: float | None = None,
    ocean: bool = False,
    keep_rejected: bool = False,
    progress: bool = False,
) -> Columns:
    """The track in a recording, as an array for each of the CSV's columns. NaN is an empty cell.

    `recording` is a path or several, (sample, channel) sound with its `sample_rate_hz`, or a dict with the keys of a
    .npz. With `ocean`, the fitted ocean's columns follow. With `keep_rejected`, rows that are not `ok` have positions.
    If there are bad files among good ones, it raises SkippedFiles at the end, which holds the track.
    """
    faults, tracks = list[str](), []
    recordings = recordings_of(model, recording, Reading(start, time_pattern, sample_rate_hz), faults.append)
    clocked = any(each.start for each in recordings.values())
    total = sum(each.window_count for each in recordings.values())
    one_file = len(recordings) == 1 and not (isinstance(recording, list | tuple) and len(recording) > 1)
    bar = bars.progress("locate", total, "window", delay_s=2 * one_file) if progress else nullcontext(lambda done: None)
    with bar as show:
        for name, times_s, estimates in locate_tuned(model, recordings, show):
            tracks.append(
                track_columns(model.config, times_s, estimates)
                | ({"recording": np.full(len(times_s), name)} if name else {})
                | ({"time_utc": clock_column(recordings[name].start, times_s)} if clocked else {})
                | {"source": np.where(estimates.source > 0, estimates.source, np.nan)}
                | (ocean_columns(model.config, estimates) if ocean else {})
                | (_with_rejected(model.config, times_s, estimates, ocean) if keep_rejected else {})
            )
    if not tracks:
        raise HcalocError(" ".join(faults))
    track = {title: np.concatenate([track[title] for track in tracks]) for title in tracks[0]}
    if faults:
        raise SkippedFiles(faults, track)
    return track


def calibrate(
    model: Model,
    recording: AnyRecording,
    *,
    truth: AnyTable | None = None,
    ocean: bool = False,
    start: str | datetime | None = None,
    time_pattern: str | None = None,
    sample_rate_hz: float | None = None,
    progress: bool = False,
) -> Calibration:
    """The array of one deployment. A `truth` or GPS table fixes its place and heading, and `ocean` fits that too."""
    faults = list[str]()
    model, recordings = opened(model, recording, Reading(start, time_pattern, sample_rate_hz), faults.append, progress)
    with nullcontext() if truth is None else truth_file(truth) as path:
        return calibrate_deployment(model, recordings, path, ocean, progress, faults)


def score(
    track: Columns | AnyPath,
    truth: AnyTable,
    origin: tuple[float, float] | None = None,
    start: str | None = None,
) -> dict[str, float]:
    """A track's errors against a truth or GPS table: a file, a dict of its columns, or an array.

    `origin` is the array's latitude and longitude, if the track lacks them, and `start` is the recording's
    ISO 8601 time, if the table has clock times.
    """
    return score_sources(track, truth, origin, start)[""]


def score_sources(
    track: Columns | AnyPath,
    truth: AnyTable,
    origin: tuple[float, float] | None = None,
    start: str | None = None,
) -> dict[str, dict[str, float]]:
    """As `score`, under an empty name, and then for each name in the truth's `source` column."""
    if not isinstance(track, str | os.PathLike):
        rows: Columns | Path = columns_of(track, "the track")
    else:
        rows = read_netcdf(Path(track)) if is_netcdf(Path(track)) else Path(track)
    if isinstance(rows, dict) and "time_s" not in rows:
        raise HcalocError("the track has no time_s. Give what `locate` returned.")
    with truth_file(truth, np.unique(rows["time_s"]) if isinstance(rows, dict) else None) as path:
        return scores_against(rows, path, origin, start)
