"""The one type in which simulated and recorded data reach features and estimators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hcaloc_py.whitening import Whitener

CONTEXT = 2  # estimates use this many further frames on each side: five frames in all

_BLOCK_BYTES = 4e7
_BLOCK_ESTIMATES = 180


class Surroundings(NamedTuple):
    """The FFT bins round each frequency of a sound, in which another source's tones may lie."""

    bins: np.ndarray  # (frame, frequency, sensor, bin)
    reach_hz: float
    # An observation's snapshots, taken anew where the tones of a filtered copy of its bins lie.
    follow: Callable[[Observation, np.ndarray], Observation]


@dataclass(frozen=True)
class Observation:
    """Equally spaced frames of array data. A frame's covariance is `values @ values^H / count` (the paper's Eq. 3).

    Estimate j is centred on the `span` frames from frame j on. Where a frame holds all D snapshots the span is 1,
    and where it holds one, as a recording's does, the span is D.
    """

    values: np.ndarray  # (frame, frequency, sensor, snapshot) complex64
    count: int  # independent snapshots behind each frame
    frequencies_hz: np.ndarray
    times_s: np.ndarray  # of each frame's centre
    step_s: float
    span: int = 1
    dead: tuple[int, ...] = ()  # sensors that are left out; their values are zero
    shifts: np.ndarray | None = None  # (frame,): where tones were followed, their relative change of frequency
    broadband: bool = False  # the snapshots are neighbouring bins of a continuous spectrum
    detunings: np.ndarray | None = None  # (frame, frequency): how far each tone is off, relatively, beyond that shift
    as_received: bool = False  # the source's own frequencies are not known, so the field gives its range of earlier
    surroundings: Surroundings | None = None
    whitener: Whitener | None = None  # that the values have been through, and so replicas must

    @property
    def estimates(self) -> int:
        return len(self.values) - self.span + 1

    @property
    def estimate_times_s(self) -> np.ndarray:
        return (self.times_s[self.span - 1 :] + self.times_s[: self.estimates]) / 2

    @property
    def width_hz(self) -> float:
        """Of the bins that a frame's snapshots are, if they are."""
        return self.broadband * self.values.shape[3] / self.step_s

    @property
    def live(self) -> np.ndarray:
        return ~np.isin(np.arange(self.values.shape[2]), self.dead)

    @property
    def dimensions(self) -> np.ndarray:
        """(frame, frequency): those that the noise has left."""
        return np.full(self.values.shape[:2], self.live.sum()) - (self.whitener.ranks if self.whitener else 0)

    def offsets(self, frames: slice = slice(None)) -> np.ndarray:
        """(frame, frequency): how far each tone is received off its frequency, relatively."""
        offsets = np.zeros(self.values[frames].shape[:2]) + (0 if self.shifts is None else self.shifts[frames, None])
        return offsets if self.detunings is None else offsets + self.detunings[frames]

    def of_frames(self, frames: slice | np.ndarray) -> Observation:
        near, whitener = self.surroundings, self.whitener
        each: dict = {name: getattr(self, name) for name in ("values", "times_s", "shifts", "detunings")}
        each = {name: part[frames] for name, part in each.items() if part is not None}
        surroundings = near._replace(bins=near.bins[frames]) if near else None
        return replace(self, **each, surroundings=surroundings, whitener=whitener.select(frames) if whitener else None)

    def frames_around(self, rows: range) -> slice:
        return slice(max(0, rows.start - CONTEXT), rows.stop + self.span - 1 + CONTEXT)

    def around(self, rows: range) -> tuple[Observation, slice]:
        """Just the frames that these estimates need, and where among its estimates they then are."""
        frames = self.frames_around(rows)
        return self.of_frames(frames), slice(rows.start - frames.start, rows.stop - frames.start)

    def first_window(self) -> Observation:
        return self.around(range(1))[0]

    def windows(self, rows: slice) -> np.ndarray:
        """(estimate, frequency, sensor, snapshot): the snapshots of each estimate's span, side by side."""
        sliding = np.lib.stride_tricks.sliding_window_view(self.values, self.span, axis=0)[rows]
        return sliding.reshape(*sliding.shape[:3], -1)


@dataclass(frozen=True)
class Block:
    """A part of a long recording. Blocks overlap, so that each estimate that is kept has all its context."""

    observation: Observation
    keep: slice  # of the estimates

    @property
    def times_s(self) -> np.ndarray:
        return self.observation.estimate_times_s[self.keep]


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
