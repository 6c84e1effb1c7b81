"""Windows of neighbouring frames, and the best straight line through each."""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.observation import CONTEXT, Observation


@dataclass(frozen=True)
class Windows:
    first: np.ndarray  # (window,): each one's first frame, which may lie before frame 0
    length: int
    frame_count: int
    stride: int = 1  # keeps only one member in so many

    @classmethod
    def of_estimates(cls, observation: Observation) -> Windows:
        return cls(np.arange(observation.estimates) - CONTEXT, observation.span + 2 * CONTEXT, len(observation.values))

    @classmethod
    def round_frames(cls, frame_count: int, reach: int) -> Windows:
        return cls(np.arange(frame_count) - reach, 2 * reach + 1, frame_count)

    def select(self, rows: slice | np.ndarray) -> Windows:
        return replace(self, first=self.first[rows])

    @property
    def members(self) -> np.ndarray:
        return np.arange(self.stride // 2, self.length, self.stride)

    @property
    def times(self) -> np.ndarray:
        """Frames from the centre."""
        return self.members - (self.length - 1) / 2

    @property
    def frames(self) -> np.ndarray:
        """(window, member). A member past either end repeats the end frame, and is not `present`."""
        return (self.first[:, None] + self.members).clip(0, self.frame_count - 1)

    @property
    def present(self) -> np.ndarray:
        return self.frames == self.first[:, None] + self.members

    @property
    def shares(self) -> np.ndarray:
        """(window, member): the weights of a mean over the members that are present."""
        return self.present / self.present.sum(axis=1, keepdims=True)

    def mean(self, per_frame: np.ndarray) -> np.ndarray:
        """(window, column) from (frame, column)."""
        return np.einsum("wm,wmc->wc", self.shares, per_frame[self.frames])


def line_rates(top_rate: float, windows: Windows) -> np.ndarray:
    """Rates, in cells a frame, up to `top_rate` either way, that end about one cell apart."""
    steps = int(np.ceil(top_rate * windows.times[-1]))
    return np.linspace(-top_rate, top_rate, 2 * steps + 1)


def sum_along_lines(surfaces: np.ndarray, windows: Windows, rate: float, margin: int) -> np.ndarray:
    """(window, row, cell): each window's (row, cell) surfaces, summed along a line that moves through cells.

    `surfaces` holds one for every frame from the first window's first to the last window's last, zero where
    there is no frame. It has `margin` more cells at each end, for the lines to run into.
    """
    cells, count = surfaces.shape[-1] - 2 * margin, len(surfaces) - windows.length + 1
    total = np.zeros((count, surfaces.shape[1], cells), np.float32)
    for member, start in enumerate(margin + np.rint(rate * windows.times).astype(int)):
        total += surfaces[member : member + count, :, start : start + cells]
    return total


def padded_frames(surfaces: np.ndarray, windows: Windows) -> np.ndarray:
    """Pad the surfaces of the frames that consecutive windows hold, with zeros for the frames that they lack."""
    before = max(0, -windows.first[0])
    after = max(0, windows.first[-1] + windows.length - windows.frame_count)
    return np.pad(surfaces, ((before, after), (0, 0), (0, 0)))


def frames_held(windows: Windows) -> slice:
    return slice(max(0, windows.first[0]), windows.first[-1] + windows.length)
