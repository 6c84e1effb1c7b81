"""Find the sources on different bearings, loudest first, and give each a scene of its own."""

from dataclasses import replace

import numpy as np

from hcaloc_py.calibration.frames import source_vectors
from hcaloc_py.calibration.span import ModalSpan
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.conditioning import conditioned
from hcaloc_py.frontend.scene import Scene, matched_columns
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.numerics import TINY, power
from hcaloc_py.observation import CONTEXT, Observation
from hcaloc_py.separation.isolation import isolated
from hcaloc_py.separation.wavefronts import Wavefronts
from hcaloc_py.whitening import Whitener

_PROBED = 16  # one frame in so many is tested for a second source, which then costs a lone one under a tenth more
# A bearing is another if this much of its power lies outside the beams that hold at least this share of the others'.
_APART, _MAIN_SHARE = 0.5, 0.01
_GATE = 3  # radians at the array's edge, by which a bearing may jump from one frame to the next


class Separator:
    """Of one observation. Its `noise` has no nulls."""

    def __init__(self, scan: BearingScan, wavefronts: Wavefronts, observation: Observation, noise: Whitener) -> None:
        self.scan, self.wavefronts, self.observation, self.noise = scan, wavefronts, observation, noise

    def suspects_several(self, whole: Scene) -> bool:
        """A quick test, on a few frames."""
        if not self.scan.steering.radius_m:
            return False
        frames = len(self.observation.values)
        probes = np.linspace(0, frames, 2 * -(-frames // _PROBED) + 1)[1::2].astype(int)
        if self.observation.broadband and self.observation.surroundings:  # tones under it show only over several frames
            probes = np.unique((probes[::2, None] + np.arange(-CONTEXT, CONTEXT + 1)).clip(0, frames - 1))
        loudest = np.column_stack([whole.bearings.azimuth_deg, 1 / whole.bearings.range_km])
        return not np.isnan(self._next(self.observation.of_frames(probes), [loudest[probes]], probing=True)).all()

    def scenes(self, whole: Scene, most: int) -> list[Scene]:
        """Just `whole`, if that has one source."""
        found: list[np.ndarray] = []
        while len(found) < most and np.isfinite(places := self._next(self.observation, found)).any():
            found.append(places)
        tracks = self._linked(found) if found else []
        if len(tracks) < 2:
            return [whole]
        heard = np.array([whole.windows.mean(np.isfinite(each))[:, 0] > 0.5 for each in tracks])
        heard[0] |= ~heard.any(axis=0)  # a source may be too faint for this search, and not for the fit
        scenes = (self._scene(own, [each for each in tracks if each is not own]) for own in tracks)
        return [replace(scene, heard=where) for scene, where in zip(scenes, heard)]

    def _beams(self, observation: Observation, tracks: list[np.ndarray]) -> list[np.ndarray]:
        return [self.wavefronts.beams(places, observation.offsets()) for places in tracks]

    def _followed(self, observation: Observation, others: list[np.ndarray], own: np.ndarray | None) -> Observation:
        """Each source's tones have a Doppler shift of their own, and so are followed once the others are nulled."""
        if not (near := observation.surroundings):
            return observation
        centre = np.zeros(observation.values.shape[:2])
        beams = [
            self.wavefronts.beams(each, centre, near.reach_hz) for each in (others if own is None else [*others, own])
        ]
        bins = replace(observation, values=near.bins, count=near.bins.shape[3])
        rest, whitener = isolated(bins, self.noise, beams[: len(others)], None if own is None else beams[-1], False)
        return conditioned(near.follow(observation, whitener.snapshots(rest.values)))

    def _next(self, observation: Observation, found: list[np.ndarray], probing: bool = False) -> np.ndarray:
        """The place of the loudest source but those `found`, in each frame that clearly has one."""
        whitener, live = self.noise, observation.live
        if found:
            observation = self._followed(observation, found, None)
            known = self._beams(observation, found)
            observation, whitener = isolated(observation, self.noise, known)
        vectors, offsets = source_vectors(whitener.snapshots(observation.values)), observation.offsets()
        columns = matched_columns(vectors[..., None], whitener)
        window = (0.0, 1, 0) if probing else (observation.step_s, observation.span, CONTEXT * (observation.span > 1))
        best = self.scan.find(columns, *window).best
        places = np.column_stack([best.azimuth_deg, 1 / best.range_km])
        if not probing:
            places = self.wavefronts.focused(places, columns[..., 0], offsets)
        beams = self.wavefronts.beams(places, offsets, slipping=False) * live
        span = ModalSpan.of_beams(whitener.beams(beams), live, whitener.ranks)
        # In noise a Bayes factor has a mean of one, so this bounds the rate of false alarms over all bearings.
        cells = self.scan.cells * len(self.scan.steering.zones_km)
        clear = span.split(vectors).evidence > np.log(cells / FALSE_ALARM)
        if found and clear.any():
            clear &= self._apart(beams, known)
        return np.where(clear[:, None], places, np.nan)

    def _apart(self, beams: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
        """(frame,)"""
        whole = power(self.noise.beams(beams)).sum(axis=2, keepdims=True) + TINY
        left = self.noise.nulling(np.concatenate(others, axis=2), _MAIN_SHARE * whole).beams(beams)
        return np.mean(power(left) / whole, axis=1).sum(axis=1) > _APART

    def _linked(self, found: list[np.ndarray]) -> list[np.ndarray]:
        """The places of each frame, sorted into (frame, 2) tracks. One that has ended may go on as another source's."""
        from scipy.optimize import linear_sum_assignment

        length, step_s = self.observation.span + 2 * CONTEXT, self.observation.step_s
        tracks, last = list[np.ndarray](), list[int]()
        for frame, places in enumerate(np.stack(found, axis=1)):
            places, going = places[np.isfinite(places[:, 0])], np.flatnonzero(frame - np.array(last) <= length)
            before = np.reshape([(*tracks[n][last[n]], frame - last[n]) for n in going], (-1, 1, 3))
            moved_deg = np.degrees(self.wavefronts.site.top_speed_m_s * step_s / 1000 * before[..., 1] * before[..., 2])
            misses = abs(wrapped(places[:, 0] - before[..., 0])) / (_GATE / self.wavefronts.radians[0] + 2 * moved_deg)
            owners = {j: going[i] for i, j in zip(*linear_sum_assignment(misses.clip(max=1))) if misses[i, j] < 1}
            for index, place in enumerate(places):
                free = (n for n, heard in enumerate(last) if frame - heard > length)
                if (owner := owners.get(index, next(free, len(tracks)))) == len(tracks):
                    tracks, last = [*tracks, np.full_like(found[0], np.nan)], [*last, frame]
                tracks[owner][frame], last[owner] = place, frame
        return [_bridged(each, length) for each in tracks if np.isfinite(each[:, 0]).sum() > min(length, len(each)) / 2]

    def _scene(self, own: np.ndarray, others: list[np.ndarray]) -> Scene:
        observation = self._followed(self.observation, others, own)
        *rest, beams = self._beams(observation, [*others, own])
        return Scene.of(self.scan, *isolated(observation, self.noise, rest, beams))


def _bridged(places: np.ndarray, most: int) -> np.ndarray:
    """With gaps of up to `most` frames filled, and its ends drawn out: a source that fades must still be nulled."""
    frames, known = np.arange(len(places)), np.flatnonzero(np.isfinite(places[:, 0]))
    columns = np.unwrap(places[known, 0], period=360), places[known, 1]
    filled = np.column_stack([np.interp(frames, known, each) for each in columns])
    before, after = (
        known[each.clip(0, len(known) - 1)] for each in np.add(np.searchsorted(known, frames), [[-1], [0]])
    )
    between = (before < frames) & (frames < after) & (after - before <= most)
    near = np.minimum(abs(frames - before), abs(frames - after)) <= CONTEXT
    return np.where((between | near)[:, None], filled, np.nan)
