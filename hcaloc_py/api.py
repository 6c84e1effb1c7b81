"""The Python API, which `hcaloc locate` and `hcaloc score` call. docs/python.md describes it."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from hcaloc_py.config.load import merged, validate
from hcaloc_py.cores import core_count
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.track_table import clock_column, ocean_columns, track_columns
from hcaloc_py.evaluation.truth import Columns, score_against
from hcaloc_py.frontend.inputs import Reading, open_recordings, skipped_text
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.observation import Observation
from hcaloc_py.recipe import progress as bars
from hcaloc_py.recipe.calibrating import Calibration, calibrate_deployment
from hcaloc_py.systems import model as stored
from hcaloc_py.systems.base import Model, System, register, system_named, system_of
from hcaloc_py.systems.locator import locate_recordings

__all__ = [
    "Calibration",
    "Estimates",
    "HcalocError",
    "Model",
    "Observation",
    "SkippedFiles",
    "System",
    "calibrate",
    "configured",
    "load_model",
    "locate",
    "model_from_config",
    "register",
    "score",
]

AnyPath = str | os.PathLike[str]


class SkippedFiles(HcalocError):
    """Some files could not be read. `faults` says why, and `track` is that of the rest."""

    def __init__(self, faults: list[str], track: Columns) -> None:
        super().__init__(skipped_text(faults))
        self.faults, self.track = faults, track

    def __reduce__(self) -> tuple:  # so that it can pass between processes
        return SkippedFiles, (self.faults, self.track)


def load_model(folder: AnyPath) -> Model:
    """Open a model directory, such as exp/NAME/refined."""
    return stored.load_model(Path(folder))


def model_from_config(path: AnyPath, system: str = "focalized", progress: bool = False) -> Model:
    """A model of a system that needs no training, such as `mfp` or `focalized`."""
    from hcaloc_py.propagation.tabulate import fit_surrogate
    from hcaloc_py.systems.checked_config import load_config

    chosen = system_named(system)
    if (chosen.network and chosen.needs_network) or chosen.needs_truth:
        raise HcalocError(
            f"a config alone gives mfp, focalized or tracked, not {system}. Run run.sh --config {path}, then give "
            f"the model exp/{Path(path).stem}/SYSTEM."
        )
    config = load_config(Path(path))
    with bars.shares("oceans", shown=progress) as show:
        return Model(system, config, fit_surrogate(config, core_count(), show))


def configured(
    model: Model,
    channels: Sequence[int] | None = None,
    exclude: Sequence[int] | None = None,
    spectrum: str | None = None,
    array_position: tuple[float, float] | None = None,
) -> Model:
    """The model with these settings in the place of its config's."""
    given = {"channels": channels, "exclude": exclude, "spectrum": spectrum}
    changes = {
        "recording": {name: value for name, value in given.items() if value is not None},
        "array": dict(zip(("latitude_deg", "longitude_deg"), array_position or ())),
    }
    config = validate(merged(model.config.model_dump(), changes), "an option")
    return replace(model, config=config)


def locate(
    model: Model,
    recording: AnyPath | Sequence[AnyPath],
    *,
    start: str | datetime | None = None,
    time_pattern: str | None = None,
    sample_rate_hz: float | None = None,
    ocean: bool = False,
    progress: bool = False,
) -> Columns:
    """The track in a recording, as an array for each of the CSV's columns. NaN is an empty cell.

    With `ocean`, the fitted ocean's columns follow.
    If there are bad files among good ones, it raises SkippedFiles at the end, which holds the track.
    """
    paths = [Path(recording)] if isinstance(recording, str | os.PathLike) else list(map(Path, recording))
    faults, tracks = list[str](), []
    recordings = open_recordings(paths, model.config, Reading(start, time_pattern, sample_rate_hz), faults.append)
    clocked = any(each.start for each in recordings.values())
    total, one_file = sum(each.window_count for each in recordings.values()), len(paths) == len(recordings) == 1
    bar = bars.progress("locate", total, "window", delay_s=2 * one_file) if progress else nullcontext(lambda done: None)
    with bar as show:
        for name, times_s, estimates in locate_recordings(system_of(model), recordings, show):
            tracks.append(
                track_columns(model.config, times_s, estimates)
                | ({"recording": np.full(len(times_s), name)} if name else {})
                | ({"time_utc": clock_column(recordings[name].start, times_s)} if clocked else {})
                | {"source": np.where(estimates.source > 0, estimates.source, np.nan)}
                | (ocean_columns(model.config, estimates) if ocean else {})
            )
    if not tracks:
        raise HcalocError(" ".join(faults))
    track = {title: np.concatenate([track[title] for track in tracks]) for title in tracks[0]}
    if faults:
        raise SkippedFiles(faults, track)
    return track


def calibrate(
    model: Model,
    recording: AnyPath | Sequence[AnyPath],
    *,
    truth: AnyPath | None = None,
    ocean: bool = False,
    start: str | datetime | None = None,
    time_pattern: str | None = None,
    sample_rate_hz: float | None = None,
    progress: bool = False,
) -> Calibration:
    """The array of one deployment. A `truth` or GPS table fixes its place and heading, and `ocean` fits that too."""
    paths = [Path(recording)] if isinstance(recording, str | os.PathLike) else list(map(Path, recording))
    faults = list[str]()
    recordings = open_recordings(paths, model.config, Reading(start, time_pattern, sample_rate_hz), faults.append)
    return calibrate_deployment(model, recordings, Path(truth) if truth else None, ocean, progress, faults)


def score(
    track: Columns | AnyPath,
    truth: AnyPath,
    origin: tuple[float, float] | None = None,
    start: str | None = None,
) -> dict[str, float]:
    """A track's errors against a truth or GPS table.

    `origin` is the array's latitude and longitude, if the track lacks them, and `start` is the recording's
    ISO 8601 time, if the table has clock times.
    """
    return score_against(track if isinstance(track, dict) else Path(track), Path(truth), origin, start)
