"""The part of a recording round one time, which takes as long to read however long the whole is."""

from dataclasses import replace

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.timeline import Skip
from hcaloc_py.frontend.call_recording import CallRecording
from hcaloc_py.frontend.inputs import Recording, sound_source
from hcaloc_py.frontend.spectra import SpectraRecording

_SIDE_FRAMES = 12  # beyond a window's: with these, the noise and the array are fitted about as well as in a block
_SIDE_CALL_S = 15  # three of the longest calls


def excerpt(recording: Recording, site: Site, time_s: float, skip: Skip) -> Recording:
    """Its frames are those of the whole."""
    source, reach = recording.source, recording.span // 2 + _SIDE_FRAMES
    if isinstance(source, SpectraRecording):
        _check_within(time_s, source.times_s[[0]] - source.step_s, source.times_s[[-1]] + source.step_s, source.path)
        middle = int(abs(source.times_s - time_s).argmin())
        return replace(recording, source=source.excerpt(slice(max(0, middle - reach), middle + reach + 1)))
    timeline = source.timeline
    if isinstance(source, CallRecording):
        length, reach, runs = round(timeline.rate_hz), _SIDE_CALL_S, timeline.runs
    else:
        length, runs = source.length, [run for run in timeline.runs if run.samples >= source.span * source.length]
    starts_s = np.array([run.start_s for run in runs])
    run = runs[
        _check_within(time_s, starts_s, starts_s + [run.samples / timeline.rate_hz for run in runs], timeline.name)
    ]
    middle = int((time_s - run.start_s) * timeline.rate_hz / length)
    first = max(0, min(middle - reach, run.samples // length - 2 * reach - 1))
    part = replace(timeline, runs=[run.between(first * length, (first + 2 * reach + 1) * length)])
    return replace(recording, source=sound_source(part, site, skip))


def _check_within(time_s: float, starts_s: np.ndarray, ends_s: np.ndarray, name: object) -> int:
    """Which of these stretches holds the time."""
    beyond_s = np.maximum(starts_s - time_s, time_s - ends_s)
    if not beyond_s[nearest := int(beyond_s.argmin())] <= 0:
        raise HcalocError(
            f"{name} has no window at {time_s:g} s from its start. Give a time from {max(0, starts_s[nearest]):g} to "
            f"{ends_s[nearest]:g} s, or another that a row of its track has."
        )
    return nearest
