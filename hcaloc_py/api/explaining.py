"""Why one row is what it is."""

from datetime import datetime
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.api.given import AnyPath
from hcaloc_py.api.recordings import AnyRecording, paths_of, recordings_of
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.track_table import clock_column
from hcaloc_py.files import check_outputs, replacing, write_text
from hcaloc_py.formats.outputs import EXPLAIN_ARRAYS, EXPLAIN_PAGE
from hcaloc_py.formats.times import parse_time
from hcaloc_py.frontend.excerpt import excerpt
from hcaloc_py.frontend.inputs import Reading, files_read, refuse
from hcaloc_py.systems.auto_tones import tuned
from hcaloc_py.systems.base import Model, system_of
from hcaloc_py.systems.explanation import Explanation, explained


def _seconds(time: float | str | datetime, start: datetime | None) -> float:
    try:
        return float(str(time))
    except ValueError:
        pass
    try:
        clock = parse_time(str(time))
    except (ValueError, OverflowError) as error:
        raise HcalocError(f"--time {time} is not a time. Give seconds, or write it as 2024-05-17T09:30:00Z.") from error
    if start is None:
        raise HcalocError("the recording's start is not known. Give --time in seconds, or give --start.")
    return (clock - start).total_seconds()


def explain(
    model: Model,
    recording: AnyRecording,
    time: float | str | datetime,
    *,
    source: int = 1,
    key: str | None = None,
    start: str | datetime | None = None,
    time_pattern: str | None = None,
    sample_rate_hz: float | None = None,
    page: AnyPath | None = None,
    arrays: AnyPath | None = None,
    force: bool = False,
) -> Explanation:
    """Of the row nearest a `time`, in seconds or by the clock. `page` and `arrays` are files to write it to.

    `source` counts from the loudest, and `key` names a line of a wav.scp.
    """
    paths, (page_path, arrays_path) = (
        paths_of(recording) or [],
        (Path(each) if each else None for each in (page, arrays)),
    )
    # A bad file elsewhere does not matter here. One that is needed leaves no window at this time.
    recordings = recordings_of(model, recording, Reading(start, time_pattern, sample_rate_hz), lambda fault: None)
    check_outputs([(page_path, EXPLAIN_PAGE), (arrays_path, EXPLAIN_ARRAYS)], files_read(paths), force)
    key = next(iter(recordings)) if key is None and len(recordings) == 1 else key
    if key is None or key not in recordings:
        raise HcalocError(
            f"give one of the wav.scp's keys with --key: {', '.join(list(recordings)[:10]) or 'it has none'}."
        )
    time_s = _seconds(time, recordings[key].start)
    model, heard = tuned(model, {key: excerpt(recordings[key], model.config, time_s, refuse)})
    with threadpool_limits(1, "blas"):
        found = explained(system_of(model), heard[key], time_s, source)
    if arrays_path:
        stored: dict = found.arrays | {"time_s": found.time_s, "status": found.status, "reason": found.reason}
        with replacing(arrays_path) as scratch, scratch.open("wb") as stream:
            np.savez(stream, **stored)
    if page_path:
        from hcaloc_py.evaluation.explain_page import explain_html

        name, clock = (
            key or (paths[0].name if paths else "a recording"),
            clock_column(heard[key].start, np.array([found.time_s])),
        )
        write_text(page_path, explain_html(found, name, str(clock[0])))
    return found
