"""Seeded source tracks and their true positions."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from hcaloc_py.config.geometry import displaced, straight_line, wrapped
from hcaloc_py.config.schema import World
from hcaloc_py.config.soundscape import TrackSource
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation.geometry import NO_WATER, TIDE, Geometry

SPLITS = ("train", "valid", "test")
# The steered network's own draws never share a seed with a track.
_SEED_GROUPS = (*SPLITS, "steered-train", "steered-valid")
_SHORTENINGS = 60  # after so many, a track is a point


class Draw(IntEnum):
    PATH = 0
    OCEAN = 1
    SENSORS = 2
    NOISE = 3


def generator(world: World, group: str, index: int, draw: Draw, *part: int) -> np.random.Generator:
    """A random stream that depends on nothing but the seed and what it is for, so not on the job count."""
    return np.random.default_rng([world.seed, _SEED_GROUPS.index(group), index, draw, *part])


@dataclass(frozen=True)
class Track:
    split: str
    index: int
    frames: int
    start: np.ndarray  # azimuth in degrees, range in km, depth in m
    step: np.ndarray  # per frame: a velocity if the track is straight, else the change of each coordinate
    straight: bool
    turn: float = 0  # radians a frame, clockwise, through the middle third of a track that is otherwise straight
    source: TrackSource = TrackSource()  # noqa: RUF009 (it is frozen)
    others: tuple[Track, ...] = ()  # the further sources that are heard with it

    @property
    def members(self) -> tuple[Track, ...]:
        return (self, *self.others)

    @property
    def name(self) -> str:
        return f"{self.split}-{self.index + 1:05d}"

    def at(self, frame: np.ndarray) -> np.ndarray:
        if self.turn:
            return self._turning(frame)
        if self.straight:
            return straight_line(self.start, self.step, frame)
        return (self.start + frame[:, None] * self.step) % [360, np.inf, np.inf]

    def _turning(self, frame: np.ndarray) -> np.ndarray:
        turning = (frame - self.frames / 3).clip(0, self.frames / 3)
        heading = np.exp(1j * self.turn * turning)
        gone = np.minimum(frame, self.frames / 3) + (heading - 1) / (1j * self.turn)
        gone += heading * (frame - 2 * self.frames / 3).clip(0)
        moved = (self.step[1] + 1j * self.step[0]) * gone
        return displaced(self.start, np.column_stack([moved.imag, moved.real, self.step[2] * frame]))

    @property
    def truth(self) -> np.ndarray:
        return self.at(np.arange(self.frames))


def make_tracks(world: World, split: str) -> list[Track]:
    """Only test tracks have `tracks.sources`: a network learns from one source, with the signal's tones."""
    first, *others = world.tracks.sources if split == "test" else [TrackSource()]
    tracks = []
    for index in range(getattr(world.tracks, split)):
        if world.tracks.kind == "paper":
            track = replace(_paper_track(world, split, index), source=first)
        else:
            track = _straight_track(world, split, index, first, generator(world, split, index, Draw.PATH))
        company = (
            _straight_track(world, split, index, source, generator(world, split, index, Draw.PATH, number), track)
            for number, source in enumerate(others, 1)
        )
        tracks.append(replace(track, others=tuple(company)))
    return tracks


def _paper_track(world: World, split: str, index: int) -> Track:
    """Range and azimuth both run evenly over their limits, at a fixed depth."""
    tracks, rng = world.tracks, generator(world, split, index, Draw.PATH)
    named = tracks.test_depths_m if split == "test" else ()
    # One depth from each of equal slices of the depth range, so that few sources leave no wide gap.
    share = (index - len(named) + rng.random()) / max(1, getattr(tracks, split) - len(named))
    depth_m = named[index] if index < len(named) else np.interp(share, (0, 1), world.source.depth_m)
    ranges_km = world.source.range_km[::-1] if tracks.closing else world.source.range_km
    first, last = np.transpose([tracks.azimuth_deg, ranges_km, (depth_m, depth_m)])
    step = (last - first) / tracks.frames
    track = Track(split, index, tracks.frames, first + rng.random() * step, step, straight=False)
    if not Geometry(world).reachable(track.truth).all():
        raise HcalocError("tracks.azimuth_deg: the paper's track leaves the chart or its water. Give other bearings.")
    return track


def _straight_track(
    world: World, split: str, index: int, own: TrackSource, rng: np.random.Generator, first: Track | None = None
) -> Track:
    """`first` is the track's first source, from whose bearing a later one is placed."""
    tracks, source = world.tracks, world.source
    dives = int((index + 1) * tracks.diving_fraction) > int(index * tracks.diving_fraction)
    speed, heading = rng.uniform(0, source.max_speed_m_s), rng.uniform(0, 2 * np.pi)
    if first and own.crossing:  # straight across its bearing, and against the first
        before, after = first.at(np.array([0, tracks.frames]))[:, 0]
        speed, heading = source.max_speed_m_s, -float(np.copysign(np.pi / 2, wrapped(after - before)))
    sink = dives * rng.uniform(-1, 1) * source.max_depth_rate_m_s
    step = np.array([speed * np.sin(heading), speed * np.cos(heading), sink]) * world.signal.frame_s
    turn = rng.choice([-1, 1]) * np.radians(tracks.turn_deg_s) * world.signal.frame_s if tracks.turn_deg_s else 0
    low, high = world.limits_of(own)
    geometry = Geometry(world, {TIDE: -world.uncertainty.water_depth_m})
    for _ in range(_SHORTENINGS):
        for start in rng.uniform(low, high, (200, 3)):
            track = Track(split, index, tracks.frames, start, step, straight=True, turn=turn, source=own)
            if first:
                track = _beside(first, track, rng)
            if ((low <= track.truth) & (track.truth <= high)).all() and geometry.reachable(track.truth).all():
                return track
        step = step * 0.8  # this track is too long for the limits on range or depth
    raise HcalocError(f"{'tracks.sources' if first else 'source'}: {NO_WATER}")


def _beside(first: Track, track: Track, rng: np.random.Generator) -> Track:
    """Turned about the array, to be as far from the first source's bearing, midway, as its config says."""
    least_deg, most_deg = (0, 0) if track.source.crossing else sorted(track.source.apart_deg)
    apart_deg = rng.choice([-1, 1]) * rng.uniform(least_deg, most_deg)
    middle = np.array([(track.frames - 1) / 2])
    azimuth_deg = track.start[0] + first.at(middle)[0, 0] + apart_deg - track.at(middle)[0, 0]
    return replace(track, start=np.array([azimuth_deg % 360, *track.start[1:]]))
