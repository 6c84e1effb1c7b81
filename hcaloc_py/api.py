"""The Python API, which `hcaloc locate` and `hcaloc score` call. docs/python.md describes it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcaloc_py.config.load import merged, validate
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.track_table import track_columns
from hcaloc_py.evaluation.truth import Columns, score_against
from hcaloc_py.frontend.inputs import open_recordings
from hcaloc_py.systems import model as stored
from hcaloc_py.systems.locator import locate_recording
from hcaloc_py.systems.model import Model

__all__ = ["HcalocError", "Model", "configured", "load_model", "locate", "model_from_config", "score"]

AnyPath = str | os.PathLike[str]


def load_model(folder: AnyPath) -> Model:
    """Open a model directory, such as exp/NAME/refined."""
    return stored.load_model(Path(folder))


def model_from_config(path: AnyPath, system: str = "mfp") -> Model:
    """A model of `mfp` or `focalized`, which need no training."""
    from hcaloc_py.propagation.checked_config import load_config
    from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide

    if system not in ("mfp", "focalized"):
        raise HcalocError(
            f"a config alone gives mfp or focalized, not {system}. Run run.sh --config {path}, then give the model "
            f"exp/{Path(path).stem}/SYSTEM."
        )
    config = load_config(Path(path))
    waveguide = solve_waveguide(config) if system == "mfp" else fit_surrogate(config, os.cpu_count() or 1)[0]
    return Model(system, config, waveguide)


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


def locate(model: Model, recording: AnyPath | Sequence[AnyPath]) -> Columns:
    """The track in a recording, as an array for each of the CSV's columns. NaN is an empty cell."""
    paths = [Path(recording)] if isinstance(recording, str | os.PathLike) else list(map(Path, recording))
    tracks = []
    for name, opened in open_recordings(paths, model.config).items():
        columns = track_columns(model.config, *locate_recording(model, opened))
        tracks.append(columns | {"recording": np.full(len(columns["time_s"]), name)} if name else columns)
    return {title: np.concatenate([track[title] for track in tracks]) for title in tracks[0]}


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
