"""A bounded set of the clearest frames, spread over a recording's bearings and times."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hcaloc_py.calibration.span import ModalSpan
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.conditioning import conditioned
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.observation import Observation

_FRAMES, _SNAPSHOTS = 64, 192  # as many frames are kept as hold both
_FEWEST_FRAMES = 12  # however large the array
_MOST_PRODUCTS = 1.5e9  # of complex numbers, in one step of the fit: about a third of a second
_LATE_FRAMES = 8  # the fewest that are looked at in each block
_SECTOR_DEG = 5
_SIDELOBE_SHARE = 0.3  # of the scan's highest peak. A source puts more than this in the scan's beams
_MODES_APART = 0.2  # the most that modes' wavenumbers differ, over a seabed of sand
_POWER_ITERATIONS = 8
_LEAST_NOISE = 0.01  # of a sensor, over the mean
_FEWEST_SENSORS = 3


class Frames(NamedTuple):
    vectors: np.ndarray  # (frame, frequency, sensor), of unit length, and zero at a dead sensor
    shifts: np.ndarray  # of the tones
    azimuth_deg: np.ndarray
    range_km: np.ndarray  # of the scan's zone
    clarity: np.ndarray  # the log Bayes factor of a source on this bearing, less the least that is beyond chance

    @classmethod
    def scanned(cls, scan: BearingScan, vectors: np.ndarray, shifts: np.ndarray) -> Frames:
        steering, surfaces = scan.steering, scan.surfaces(vectors[..., None])
        heights, zones, rows = surfaces.max(axis=1), surfaces.argmax(axis=1), np.arange(len(vectors))
        cell_deg = np.nan_to_num(scan.exact_shape.reported_deg(np.arange(heights.shape[1]) * 360 / heights.shape[1]))

        def at(cells: np.ndarray, chosen: np.ndarray) -> Frames:
            found = cls(vectors, shifts, cell_deg[cells], steering.zones_km[zones[rows, cells]], np.zeros(len(rows)))
            found = found.select(chosen)
            span = ModalSpan.at(steering, found.azimuth_deg, found.range_km, found.live)
            return found._replace(clarity=span.split(found.vectors).evidence)

        best = heights.argmax(axis=1)
        frames = at(best, rows)
        # In noise a Bayes factor has a mean of one, so this bounds the rate of false alarms among all these frames.
        clarity = frames.clarity - np.log(surfaces.size / FALSE_ALARM)
        # A fit to the wrong one of two lobes would make that one the higher.
        others = np.where(_apart(steering, cell_deg[best], cell_deg), heights, 0)
        doubt = (others.max(axis=1) > _SIDELOBE_SHARE * heights[rows, best]) & (clarity > 0) & (steering.radius_m > 0)
        lead = frames.clarity[doubt] - at(others.argmax(axis=1), doubt).clarity + np.log(FALSE_ALARM)
        clarity[doubt] = np.minimum(clarity[doubt], lead)
        return frames._replace(clarity=np.where(frames.live.sum(axis=1) < _FEWEST_SENSORS, -np.inf, clarity))

    @property
    def live(self) -> np.ndarray:
        """(frame, sensor)"""
        return np.asarray(self.vectors.any(axis=1))

    @property
    def clear(self) -> Frames:
        return self.select(self.clarity > 0)

    def select(self, rows: np.ndarray) -> Frames:
        return Frames(*(part[rows] for part in self))

    def alike(self) -> np.ndarray:
        """(frame,): how many frames have much the same vectors as each, and so share the model's errors with it."""
        by_tone = self.vectors.swapaxes(0, 1)
        return np.mean(abs(by_tone @ hermitian(by_tone)) ** 2, axis=0).sum(axis=1).clip(1)


def _apart(steering: Steering, azimuth_deg: np.ndarray, others_deg: np.ndarray) -> np.ndarray:
    """(azimuth, other): whether their wavefronts differ by more than those of one source's modes do."""
    first, second = (
        np.column_stack([np.sin(each), np.cos(each)]) for each in map(np.radians, (azimuth_deg, others_deg))
    )
    moments, change = steering.offsets_m.T @ steering.offsets_m, first[:, None] - second
    return np.vecdot(change @ moments, change) > _MODES_APART**2 * np.trace(moments)


def gathered(scan: BearingScan, observations: Iterable[Observation]) -> Frames | None:
    """None if all is silent."""
    kept, seen = None, 0
    for observation in observations:
        if not observation.values.any():
            continue
        most, length = _most_frames(scan.steering, observation.count), len(observation.values)
        seen += length
        # The longer the recording has run, the smaller the share of its frames that could be kept.
        found = _loudest(scan, conditioned(observation), min(length, max(_LATE_FRAMES, most * length // seen)))
        kept = _thinned(found if kept is None else Frames(*map(np.concatenate, zip(kept, found))), most)
    return kept


def _most_frames(steering: Steering, snapshots: int) -> int:
    (frequencies, modes), sensors = steering.mode_powers.shape, len(steering.offsets_m)
    products = 3 * frequencies * min(modes, sensors) * sensors * max(modes, sensors)
    return int(np.clip(_MOST_PRODUCTS / products, _FEWEST_FRAMES, max(_FRAMES, _SNAPSHOTS // snapshots)))


def _loudest(scan: BearingScan, observation: Observation, count: int) -> Frames:
    """One frame from each of `count` stretches."""
    levels = power(observation.values.reshape(len(observation.values), -1))
    rows = np.array([each[levels[each].argmax()] for each in np.array_split(np.arange(len(levels)), count)])
    shifts = np.median(observation.offsets()[rows], axis=1)
    return Frames.scanned(scan, source_vectors(observation.values[rows]) * observation.live, shifts)


def source_vectors(values: np.ndarray) -> np.ndarray:
    """Each frame and frequency's first eigenvector, with the sensors' noise made equal, lest it lean to the loud."""
    if values.shape[3] == 1:
        return _unit(values[..., 0])
    vectors, totals = _unit(values.sum(axis=3)), power(values)
    noise = totals.mean(axis=(0, 1))  # at first with the signal in it
    for step in range(_POWER_ITERATIONS):
        heard = np.vecmat(vectors / (noise + _LEAST_NOISE * noise.mean() + TINY), values)
        vectors = np.matvec(values, _unit(heard).conj())
        if step % 2:
            noise = np.mean(totals - abs(vectors) ** 2, axis=(0, 1)).clip(_LEAST_NOISE**2 * totals.mean())
    return _unit(vectors)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(power(vectors) + TINY)[..., None]


def _thinned(frames: Frames, most: int) -> Frames:
    """The clearest frame of each sector of bearing, then the second clearest of each, and so on. Unclear ones last."""
    sectors = frames.azimuth_deg // _SECTOR_DEG
    order = np.lexsort((-frames.clarity, sectors))
    ranks = order.argsort() - np.searchsorted(sectors[order], sectors)
    ranks[frames.clarity <= 0] = len(ranks)
    return frames.select(np.sort(np.lexsort((-frames.clarity, ranks))[:most]))
