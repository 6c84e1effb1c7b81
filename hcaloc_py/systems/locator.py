"""Run a model over whole recordings, on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from hcaloc_py.cores import core_count, in_order
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.observation import Block
from hcaloc_py.systems.base import System

_THREAD_BYTES = 5e8  # allowed for each: it holds a block, and its search takes a few times as much


def locate_recordings(
    system: System, recordings: dict[str, Recording], report: Callable[[int], None] = lambda windows: None
) -> Iterator[tuple[str, np.ndarray, Estimates]]:
    """Each recording's name, the time of each estimate, and the estimates. `report` is told how many are done."""

    def estimate(named: tuple[str, Block]) -> tuple[str, np.ndarray, Estimates]:
        name, block = named
        return name, block.times_s, _estimates(system, block)

    blocks = ((name, block) for name, recording in recordings.items() for block in recording.blocks())
    threads, done = int(np.clip(psutil.virtual_memory().available // _THREAD_BYTES, 1, core_count())), 0
    with threadpool_limits(1, "blas"):
        for name, results in groupby(in_order(estimate, blocks, threads), key=lambda result: result[0]):
            recording, times, parts = recordings[name], [], []
            for _, times_s, part in results:
                times.append(times_s)
                parts.append(part)
                report(done := done + len(times_s))
            times_s, estimates = np.concatenate(times), Estimates.joined(parts)
            # The smoother takes rows as equally spaced, so a gap starts a new track.
            tracks = [system.finish(estimates.select(rows), recording.span) for rows in recording.unbroken(times_s)]
            yield name, times_s, Estimates.joined(tracks)


def _estimates(system: System, block: Block) -> Estimates:
    if block.observation.live.sum() < 3 or not block.observation.values.any():
        silence = Estimates.of_positions(np.full((len(block.times_s), 3), np.nan))
        return replace(silence, status=np.full(len(block.times_s), Status.NO_SOURCE))
    return system.estimate(block.observation).select(block.keep)
