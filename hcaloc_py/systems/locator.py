"""Run a model over a whole recording."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.frontend.snapshots import Block, jumps
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.systems.model import Model
from hcaloc_py.systems.systems import Estimator

_MAX_THREADS = 3  # each holds a block, so this bounds memory


def estimator_for(model: Model, recording: Recording) -> Estimator:
    """One that knows how far a source can move between this recording's frames."""
    config = model.config
    signal = config.signal.model_copy(update={"sample_rate_hz": config.signal.frame_samples / recording.step_s})
    source = config.source.model_copy(update={"max_speed_m_s": config.top_speed_m_s})
    tracks = config.tracks.model_copy(update={"kind": "straight"})
    return Estimator(
        replace(model, config=config.model_copy(update={"signal": signal, "source": source, "tracks": tracks}))
    )


def locate_recording(model: Model, recording: Recording) -> tuple[np.ndarray, Estimates]:
    """The time of each estimate, and the estimates."""
    estimator = estimator_for(model, recording)
    with threadpool_limits(1, "blas"):
        times_s, parts = zip(*_each_block(estimator, recording))
    joined = np.concatenate(times_s)
    # The smoother takes rows as equally spaced, so a jump in time starts a new track.
    starts = np.flatnonzero(jumps(joined, recording.step_s)) + 1
    estimates, runs = Estimates.joined(list(parts)), np.split(np.arange(len(joined)), starts)
    return joined, Estimates.joined([estimator.finish(estimates.select(rows), recording.span) for rows in runs])


def _each_block(estimator: Estimator, recording: Recording) -> Iterator[tuple[np.ndarray, Estimates]]:
    def estimate(block: Block) -> tuple[np.ndarray, Estimates]:
        times_s = block.times_s
        if block.snapshots.live.sum() < 3 or not block.snapshots.values.any():
            silence = Estimates.of_positions(np.full((len(times_s), 3), np.nan))
            return times_s, replace(silence, status=np.full(len(times_s), Status.NO_SOURCE))
        return times_s, estimator.estimate(block.snapshots).select(block.keep)

    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    running: deque[Future] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in recording.blocks():
            if len(running) == threads:
                yield running.popleft().result()
            running.append(pool.submit(estimate, block))
        yield from (future.result() for future in running)
