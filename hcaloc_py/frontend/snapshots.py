"""The one type in which simulated and recorded data reach features and estimators."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

CONTEXT = 2  # estimates use this many further frames on each side: five frames in all

_BLOCK_BYTES = 4e7
_BLOCK_ESTIMATES = 180


@dataclass(frozen=True)
class Snapshots:
    """Consecutive frames of array data. A frame's covariance is `values @ values^H / count` (Eq. 3).

    Estimate j is centred on the `span` frames from frame j on. A simulated frame holds all D snapshots, so
    its span is 1. A recorded frame holds one, so its span is D.
    """

    values: np.ndarray  # (frame, frequency, sensor, snapshot) complex64
    count: int  # independent snapshots behind each frame
    span: int = 1
    dead: tuple[int, ...] = ()  # sensors that are left out; their values are zero
    measured: bool = False  # from real time: Doppler may stretch the wavenumbers along the array

    @property
    def estimates(self) -> int:
        return len(self.values) - self.span + 1

    @property
    def live(self) -> np.ndarray:
        return ~np.isin(np.arange(self.values.shape[2]), self.dead)

    def first_window(self) -> "Snapshots":
        return replace(self, values=self.values[: self.span + CONTEXT])

    def windows(self, rows: slice) -> np.ndarray:
        """(estimate, frequency, sensor, snapshot): the snapshots of each estimate's span, side by side."""
        sliding = np.lib.stride_tricks.sliding_window_view(self.values, self.span, axis=0)[rows]
        return sliding.reshape(*sliding.shape[:3], -1)


@dataclass(frozen=True)
class Block:
    """A stretch of measured data. Blocks overlap, so that each estimate that is kept has all its context."""

    snapshots: Snapshots
    frame_times_s: np.ndarray  # of each frame's centre
    keep: slice  # of the estimates

    @property
    def times_s(self) -> np.ndarray:
        """The centre of each kept estimate's window."""
        span = self.snapshots.span
        return ((self.frame_times_s[span - 1 :] + self.frame_times_s[: self.snapshots.estimates]) / 2)[self.keep]


def jumps(times_s: np.ndarray, step_s: float) -> np.ndarray:
    """For each step between these times, whether it is too unlike the usual one to be put down to rounding."""
    return abs(np.diff(times_s) / step_s - 1) > 0.25


def block_plan(frame_count: int, span: int, frame_bytes: int) -> Iterator[tuple[range, slice]]:
    """Each block's frames, and the estimates to keep of it."""
    estimates = frame_count - span + 1
    most = int(np.clip(_BLOCK_BYTES // frame_bytes - span, 8, _BLOCK_ESTIMATES))
    for first, stop in pairwise(np.linspace(0, estimates, -(-estimates // most) + 1).astype(int).tolist()):
        frames = range(max(0, first - CONTEXT), min(frame_count, stop + span - 1 + CONTEXT))
        yield frames, slice(first - frames.start, stop - frames.start)
