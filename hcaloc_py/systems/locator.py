"""Run systems as they are shipped: calibrate, estimate and track. Whole recordings take all cores."""

import time
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import groupby
from typing import TypeGuard

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from hcaloc_py.cores import core_count, in_order
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.timeline import Skip
from hcaloc_py.frontend.band import BandBlock
from hcaloc_py.frontend.call_recording import CallBlock, CallRecording
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.frontend.recording import SoundRecording
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.observation import Block, Observation
from hcaloc_py.systems.base import System
from hcaloc_py.systems.builtin import FieldSystem, Focalized, Refined
from hcaloc_py.systems.call_rows import at_rest, call_row
from hcaloc_py.systems.tracks import joined_layers, tracks_of
from hcaloc_py.systems.whole_band import Retuner, refitted

_THREAD_BYTES = 5e8  # allowed for each: it holds a block, and its search takes a few times as much
_HEARING_SHARE = 0.25  # of a window's progress, that the pass which calibrates stands for


def locate_recordings(
    system: System,
    recordings: dict[str, Recording],
    report: Callable[[int], None] = lambda windows: None,
    calibrating: bool = True,
) -> Iterator[tuple[str, np.ndarray, Estimates]]:
    """Each recording's name, the time of each row, and the rows. `report` is told how many windows are done.

    Unless `calibrating`, the system's array is taken as it is.
    """
    done = heard = 0
    calls = any(isinstance(each.source, CallRecording) for each in recordings.values())
    if calls and not _fits(system):
        raise HcalocError(
            f"{system.name} cannot locate calls, whose frequencies are not those of its model. Use focalized, refined "
            "or tracked."
        )
    # A call is too short to show its source's motion, and its row is where it was made.
    retuner = Retuner(at_rest(system.site) if calls else system.site)

    def advance(located: int = 0, listened: int = 0) -> None:
        nonlocal done, heard
        done, heard = done + located, heard + listened
        report(done + int(_HEARING_SHARE * max(0, heard - done)))

    def blocks() -> Iterator[tuple[str, System, Block]]:
        for name, recording in recordings.items():
            hearing = first_hearing(recording, lambda windows: advance(listened=windows))
            calibrated = system.calibrated(hearing) if calibrating else system
            yield from ((name, calibrated, block) for block in recording.blocks())

    def estimate(work: tuple[str, System, Block]) -> tuple[str, np.ndarray, list[Estimates]]:
        name, calibrated, block = work
        return name, block.times_s, _estimates(calibrated, block, retuner)

    threads = int(np.clip(psutil.virtual_memory().available // _THREAD_BYTES, 1, core_count()))
    with threadpool_limits(1, "blas"):
        for name, results in groupby(in_order(estimate, blocks(), threads), key=lambda result: result[0]):
            recording, times, parts = recordings[name], [], []
            for _, times_s, part in results:
                times.append(times_s)
                parts.append(part)
                advance(located=len(times_s))
            times_s = np.concatenate(times)
            rows = tracks_of(system, joined_layers(parts), times_s, recording.unbroken(times_s), recording.span)
            yield name, times_s[rows.window], rows


def first_hearing(
    recording: Recording, advance: Callable[[int], None] = lambda windows: None, skip: Skip = lambda fault: None
) -> Iterator[Observation]:
    """Each frame once. By default, a file that cannot be read is left for the pass that locates to report."""
    source, heard_s = copy(recording.source), -np.inf
    if isinstance(source, SoundRecording):
        source.skip = skip
    for block in source.blocks():
        whole = block.observation
        new, heard_s = whole.times_s > heard_s, whole.times_s[-1]
        yield whole.of_frames(new)
        advance(len(block.times_s))


def locate_observation(
    systems: Iterable[System], observation: Observation, **known: Estimates
) -> Iterator[tuple[System, Estimates, float]]:
    """Each system's track, and the seconds that it would take alone. They are of one site, and share what they can.

    `known` holds the estimates of systems that have already been run.
    """
    windows, array, array_s = {name: ([estimates], 0.0) for name, estimates in known.items()}, None, 0.0
    for system in systems:
        if (shared := system.same_estimates_as(system.site)) not in windows:
            start = time.perf_counter()
            if array and isinstance(system, FieldSystem):
                calibrated: System = system.with_array(array)
                start -= array_s
            else:
                calibrated = system.calibrated([observation])
                if isinstance(calibrated, FieldSystem):
                    array, array_s = calibrated.array, time.perf_counter() - start
            windows[shared] = calibrated.estimate_each(observation), time.perf_counter() - start
        (layers, seconds), start, times_s = windows[shared], time.perf_counter(), observation.estimate_times_s
        rows = tracks_of(system, layers, times_s, [np.arange(len(times_s))], observation.span)
        yield system, rows, seconds + time.perf_counter() - start


def _fits(system: System) -> TypeGuard[FieldSystem]:
    """Whether its rows are the fit's own, so that a fit at other frequencies may stand for them."""
    fitted = Focalized.same_estimates_as(system.site), Focalized.name, Refined.name
    return isinstance(system, FieldSystem) and system.same_estimates_as(system.site) in fitted


def _estimates(system: System, block: Block, retuner: Retuner) -> list[Estimates]:
    if block.observation.live.sum() < 3 or not block.observation.values.any():
        return [Estimates.silent(len(block.times_s))]
    if isinstance(block, CallBlock) and _fits(system):
        return [call_row(retuner, system, block)]
    layers = [layer.select(block.keep) for layer in system.estimate_each(block.observation)]
    placed = any((layer.status == Status.OK).any() for layer in layers)
    if placed and isinstance(block, BandBlock) and _fits(system) and (whole := block.whole()):
        return refitted(retuner.system(system, whole.frequencies_hz), whole, layers, block.keep)
    return layers
