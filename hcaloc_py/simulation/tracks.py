"""Seeded source tracks and their true positions."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hcaloc_py.config.schema import Config

SPLITS = ("train", "valid", "test")
# The steered network's own draws never share a seed with a track.
_SEED_GROUPS = (*SPLITS, "steered-train", "steered-valid")


class Draw(IntEnum):
    PATH = 0
    OCEAN = 1
    SENSORS = 2
    NOISE = 3


def generator(config: Config, group: str, index: int, draw: Draw) -> np.random.Generator:
    """A random stream that depends on nothing but the seed and what it is for, so not on the job count."""
    return np.random.default_rng([config.seed, _SEED_GROUPS.index(group), index, draw])


def straight_line(start: np.ndarray, velocity: np.ndarray, time: np.ndarray) -> np.ndarray:
    """(..., time, 3) positions from (..., 3) start positions and velocities.

    A velocity is across the bearing (clockwise), outward and downward at the start, in metres per unit time.
    """
    across, outward, down = np.moveaxis(velocity[..., None, :] * time[..., None], -1, 0)
    azimuth_deg, range_km, depth_m = np.moveaxis(start[..., None, :], -1, 0)
    ahead = 1000 * range_km + outward
    turned = np.degrees(np.arctan2(across, ahead))
    return np.stack([(azimuth_deg + turned) % 360, np.hypot(across, ahead) / 1000, depth_m + down], axis=-1)


@dataclass(frozen=True)
class Track:
    split: str
    index: int
    frames: int
    start: np.ndarray  # azimuth in degrees, range in km, depth in m
    step: np.ndarray  # per frame: a velocity if the track is straight, else the change of each coordinate
    straight: bool

    @property
    def name(self) -> str:
        return f"{self.split}-{self.index + 1:05d}"

    def at(self, frame: np.ndarray) -> np.ndarray:
        if self.straight:
            return straight_line(self.start, self.step, frame)
        return (self.start + frame[:, None] * self.step) % [360, np.inf, np.inf]

    @property
    def truth(self) -> np.ndarray:
        return self.at(np.arange(self.frames))


def make_tracks(config: Config, split: str) -> list[Track]:
    make = _paper_track if config.tracks.kind == "paper" else _straight_track
    return [make(config, split, index) for index in range(getattr(config.tracks, split))]


def _paper_track(config: Config, split: str, index: int) -> Track:
    """Range and azimuth both run evenly over their limits, at a fixed depth."""
    tracks, rng = config.tracks, generator(config, split, index, Draw.PATH)
    named = tracks.test_depths_m if split == "test" else ()
    # One depth from each of equal slices of the depth range, so that few sources leave no wide gap.
    share = (index - len(named) + rng.random()) / max(1, getattr(tracks, split) - len(named))
    depth_m = named[index] if index < len(named) else np.interp(share, (0, 1), config.source.depth_m)
    ranges_km = config.source.range_km[::-1] if tracks.closing else config.source.range_km
    first, last = np.transpose([tracks.azimuth_deg, ranges_km, (depth_m, depth_m)])
    step = (last - first) / tracks.frames
    return Track(split, index, tracks.frames, first + rng.random() * step, step, straight=False)


def _straight_track(config: Config, split: str, index: int) -> Track:
    tracks, source, rng = config.tracks, config.source, generator(config, split, index, Draw.PATH)
    dives = int((index + 1) * tracks.diving_fraction) > int(index * tracks.diving_fraction)
    speed, heading = rng.uniform(0, source.max_speed_m_s), rng.uniform(0, 2 * np.pi)
    sink = dives * rng.uniform(-1, 1) * source.max_depth_rate_m_s
    step = np.array([speed * np.sin(heading), speed * np.cos(heading), sink]) * config.signal.frame_s
    low, high = source.limits
    while True:
        for start in rng.uniform(low, high, (200, 3)):
            track = Track(split, index, tracks.frames, start, step, straight=True)
            if ((low <= track.truth) & (track.truth <= high)).all():
                return track
        step = step * 0.8  # this track is too long for the limits on range or depth
