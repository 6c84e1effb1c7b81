"""A first look at a recording."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from hcaloc_py.api.given import AnyPath, load_config
from hcaloc_py.api.recordings import AnyRecording, paths_of
from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.load import files_of, refusal
from hcaloc_py.config.schema import Recording, Site
from hcaloc_py.config.section import Limits, Section
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.findings import Findings, findings_of
from hcaloc_py.files import check_outputs, write_text
from hcaloc_py.formats.outputs import SURVEY_PAGE
from hcaloc_py.formats.sensors import read_survey
from hcaloc_py.formats.timeline import Timeline
from hcaloc_py.frontend.first_look import first_look
from hcaloc_py.frontend.health import Health
from hcaloc_py.frontend.inputs import Reading, files_read, holds_spectra, open_sounds
from hcaloc_py.frontend.memory import timeline_of
from hcaloc_py.frontend.stretches import Stretches
from hcaloc_py.recipe import progress as bars


@dataclass(frozen=True)
class Survey:
    recordings: list[Findings]  # one, or one for each line of a wav.scp
    skipped: list[str]  # why each bad file was left out


class _Band(Section):
    band_hz: Limits | None


def _checked[Checked: Section](section: type[Checked], origin: object, **keys: Any) -> Checked:
    try:
        return section.model_validate(keys)
    except ValidationError as error:
        raise refusal(error, str(origin), section=section) from error


def _array_of(sensors: AnyPath | ArrayLike | None) -> tuple[HydrophoneArray | None, Recording, list[Path]]:
    """Also how a config reads recordings, and the files that were read."""
    if sensors is None:
        return None, Recording(), []
    if not isinstance(sensors, str | os.PathLike):
        return _checked(HydrophoneArray, "sensors", positions=sensors), Recording(), []
    if (path := Path(sensors)).suffix.lower() == ".toml":
        config = load_config(path)
        return config.array, config.recording, files_of(path)
    return _checked(HydrophoneArray, path, positions=read_survey(path).positions), Recording(), [path]


def survey(
    recording: AnyRecording,
    sensors: AnyPath | ArrayLike | None = None,
    *,
    band_hz: tuple[float, float] | None = None,
    channels: Sequence[int] | None = None,
    exclude: Sequence[int] | None = None,
    start: str | datetime | None = None,
    time_pattern: str | None = None,
    sample_rate_hz: float | None = None,
    page: AnyPath | None = None,
    force: bool = False,
    progress: bool = False,
) -> Survey:
    """The tones and calls in sound, grouped by bearing, and each channel's health. `page` names an .html to write.

    `recording` is as for `locate`. `sensors` is a table, a config, or (sensor, 3) metres east, north and down.
    """
    array, settings, inputs = _array_of(sensors)
    given = {key: value for key, value in (("channels", channels), ("exclude", exclude)) if value is not None}
    settings = _checked(Recording, "an option", **settings.model_dump() | given)
    band_hz = _checked(_Band, "an option", band_hz=band_hz).band_hz
    reading, paths, faults = Reading(start, time_pattern, sample_rate_hz), paths_of(recording), list[str]()
    site, count = Site.model_construct(recording=settings), array.count if array else None
    if isinstance(recording, dict) or (paths is not None and holds_spectra(paths)):
        raise HcalocError(
            f"{paths[0] if paths else 'a dict'} holds spectra, and a survey is of sound. Give it to locate."
        )
    check_outputs([(Path(page) if page else None, SURVEY_PAGE)], [*files_read(paths or []), *inputs], force)

    def framed(timeline: Timeline, start: datetime | None) -> tuple[Stretches, datetime | None]:
        health = Health(settings, count, timeline.channels, timeline.name)
        return Stretches(timeline, health, band_hz, site.signal.frame_s), start

    if paths is None:
        opened = {"": framed(timeline_of(recording, reading), reading.start_time)}
    else:
        opened = open_sounds(paths, site, count, reading, faults.append, framed)
    total, found = sum(stretches.frame_count for stretches, _ in opened.values()), []
    with (
        bars.progress("survey", total, "frame", delay_s=2 if progress else math.inf) as show,
        threadpool_limits(1, "blas"),
    ):
        done = iter(range(1, total))
        for name, (stretches, began) in opened.items():
            look = first_look(stretches, array, faults.append, lambda: show(next(done, total)))
            found.append(findings_of(name, look, stretches, began))
    if page:
        from hcaloc_py.evaluation.survey_page import survey_html

        title = found[0].name if len(found) == 1 or not paths else str(paths[0])
        write_text(Path(page), survey_html(f"a first look at {title}", found, faults))
    return Survey(found, faults)
