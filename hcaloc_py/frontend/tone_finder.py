"""Find tones, steady or wandering, as paths through the frames that noise would not make (docs/survey.md)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy import ndimage

from hcaloc_py.cores import in_order
from hcaloc_py.frontend.stretches import Stretch, Stretches
from hcaloc_py.frontend.tone_contrast import Contrast, whitened, whitened_power
from hcaloc_py.numerics import hermitian

FALSE_TONES = 0.01  # the chance of any in a recording, however long and wide
WANDER = 0.0135  # the most that a tone strays from its middle: 1% of its own, and the Doppler shift of 5 m/s

_SOUGHT_SIGMAS = 2.0  # the contrast that the likelihood ratio is for. A ripple of half of it adds up to nothing
_MOST_SIGMAS = 5.0  # that a cell counts for, so that a tone takes three frames and no call is one
_STEPS = np.arange(-8, 9)  # bins a frame
# A tone stays in its bin three times in five, and each further bin is 0.6 times as likely as the last.
_STEP_CHANCES = np.where(_STEPS, 0.6 ** abs(_STEPS), 0)
_STEP_LOGS = np.log(np.where(_STEPS, 0.4 * _STEP_CHANCES / _STEP_CHANCES.sum(), 0.6), dtype=np.float32)
_LOBE_BINS = 2  # of Hann's window, on each side
_LOBE = np.arange(-_LOBE_BINS, _LOBE_BINS + 1)
_SHOULDER_BINS = np.arange(4)  # beyond that lobe
_MOST_SIGHTINGS = 24  # that are kept of a tone, evenly over the recording
_WHITENED_VALUES = 1.6e7  # bins times sensors squared: the lowest 1170 Hz of 50 sensors, where ships are loud
_AROUND_BINS = np.r_[-20:-4, 5:21]  # that stand for a tone's background
_LEAST_SNR = 0.01  # that is reported. Under a ship, the noise at one sensor may hide a tone wholly
_CLEAR_SNR = 4  # a tone over this rules its bins. Whitening would null it, if it comes with its ship's noise
_ALONE = 0.9  # the share of a tone's power that is on one channel, or in phase on all, if it is not from the sea
_MAINS_HZ, _MAINS_ERROR = np.array([50, 60]), 0.004  # grids keep within 0.2 Hz


@dataclass(frozen=True)
class Sighting:
    """A tone within one stretch."""

    stretch: int
    times_s: np.ndarray
    frequencies_hz: np.ndarray
    snr: float  # its power over the background's in one bin, at a sensor
    snapshots: np.ndarray  # (frame, sensor), with loud noise whitened out


@dataclass
class Tone:
    sightings: list[Sighting] = field(default_factory=list)  # an even sample of them
    path: list[np.ndarray] = field(default_factory=list)  # the (2, frame) times and frequencies of each, if asked for
    low_hz: float = np.inf
    high_hz: float = -np.inf
    frames: int = 0
    first_s: float = np.inf
    last_s: float = -np.inf

    def add(self, sighting: Sighting, kept: bool) -> None:
        low_hz, high_hz = _extent_hz(sighting)
        self.low_hz, self.high_hz = min(self.low_hz, low_hz), max(self.high_hz, high_hz)
        self.first_s, self.last_s = min(self.first_s, sighting.times_s[0]), max(self.last_s, sighting.times_s[-1])
        self.frames += len(sighting.times_s)
        self.sightings += [sighting] * (kept or not self.sightings)

    @property
    def frequency_hz(self) -> float:
        return (self.low_hz + self.high_hz) / 2

    @property
    def snr(self) -> float:
        return float(np.median([sighting.snr for sighting in self.sightings]))

    @property
    def strength(self) -> float:
        """What ranks tones: a long one before a brief one that is a little louder."""
        return self.frames * float(np.log1p(self.snr))

    def electrical(self) -> str | int | None:
        """None if it may be from the sea, or else "hum", or the one sensor that has it."""
        snapshots = max(self.sightings, key=lambda sighting: sighting.snr * len(sighting.times_s)).snapshots
        live, exact = np.count_nonzero(snapshots.any(axis=0)), snapshots.astype(complex)
        if live < 3:
            return None
        field = np.linalg.eigh(hermitian(exact) @ exact)[1][:, -1]
        if abs(field).max() ** 2 > _ALONE:
            return int(abs(field).argmax())
        harmonics = self.frequency_hz / _MAINS_HZ
        at_mains = (abs(np.rint(harmonics) / harmonics - 1) < _MAINS_ERROR).any()
        return "hum" if at_mains and abs(field.sum()) ** 2 > _ALONE * live else None


def _extent_hz(sighting: Sighting) -> tuple[float, float]:
    """A running median takes out the frames in which the path followed noise."""
    smooth_hz = ndimage.median_filter(sighting.frequencies_hz, 5, mode="mirror")
    return float(smooth_hz.min()), float(smooth_hz.max())


def find_tones(stretches: Stretches, heard: Iterable[Stretch], paths: bool = False) -> list[Tone]:
    """From the lowest up. One stretch is searched while the next is read."""
    finder = _Finder(stretches, paths)
    for _ in in_order(finder.hear, heard, 1):
        pass
    # A source's own frequency may be at the band's edge, and its Doppler shift then takes it over.
    low_hz, high_hz = np.multiply(stretches.band_hz, [1 - WANDER, 1 + WANDER])
    within = [tone for tone in finder.tones if low_hz <= tone.frequency_hz <= high_hz]
    return sorted(within, key=lambda tone: tone.frequency_hz)


class _Finder:
    def __init__(self, stretches: Stretches, paths: bool) -> None:
        self._paths = paths
        self.step_s, self.frequencies_hz = stretches.step_s, stretches.frequencies_hz
        # Under noise, a likelihood ratio passes 1/p with a chance of at most p (Ville's inequality), from each start.
        starts = stretches.frame_count * len(self.frequencies_hz)
        self._threshold = float(np.log(starts / FALSE_TONES))
        self._stride = -(-stretches.stretch_count // _MOST_SIGHTINGS)
        self.tones: list[Tone] = []
        self._count = 0

    def hear(self, stretch: Stretch) -> None:
        """Plain power finds a ship's tones over its own noise, and whitened power those of a source that it masks."""
        level = np.array([frame.level for frame in stretch])
        bins = min(level.shape[1], int(_WHITENED_VALUES / stretch[0].spectra.shape[1] ** 2))
        plain, white = Contrast(level), Contrast(whitened_power([frame.spectra[:bins] for frame in stretch]))
        sigmas = plain.sigmas.copy()
        # The greater of two likelihood ratios is at most their sum, so half of it is still a fair bet.
        either = np.maximum(sigmas[:, :bins], white.sigmas) - np.log(2) / _SOUGHT_SIGMAS
        sigmas[:, :bins] = either
        sightings = []
        for frames, lobes in _paths(sigmas, self._threshold):
            own = [plain, white][: 1 + all(lobe.stop <= bins for lobe in lobes)]
            best = max(own, key=lambda each: sum(each.sigmas[cells].max() for cells in zip(frames, lobes)))
            sightings.append(self._sighting(stretch, level, best, frames, lobes))
        self._link(sightings)
        self._count += 1

    def _sighting(
        self, stretch: Stretch, level: np.ndarray, contrast: Contrast, frames: np.ndarray, lobes: list[slice]
    ) -> Sighting:
        """Under Hann's window, the centroid of a tone's power is its frequency, wherever that lies between bins."""
        excess = [contrast.excess[cells].clip(0).astype(float) + 1e-300 for cells in zip(frames, lobes)]
        centres_hz = [np.average(self.frequencies_hz[lobe], weights=own) for lobe, own in zip(lobes, excess)]
        peaks = np.array([lobe.start + own.argmax() for lobe, own in zip(lobes, excess)])
        around, lobe = ((peaks[:, None] + steps).clip(0, level.shape[1] - 1) for steps in (_AROUND_BINS, _LOBE))
        own, beside = (level[frames[:, None], bins].mean(axis=0, dtype=float) for bins in (lobe, around))
        snr, heard = np.sum(own / (np.median(beside) + 1e-300) - 1), [stretch[frame] for frame in frames]
        snapshots = np.array([frame.spectra[peak] for frame, peak in zip(heard, peaks)])
        if snr < _CLEAR_SNR:
            snapshots = whitened(snapshots, np.vstack([frame.spectra[bins] for frame, bins in zip(heard, around)]))
        times_s = np.array([frame.time_s for frame in heard])
        return Sighting(self._count, times_s, np.array(centres_hz), max(snr, _LEAST_SNR), snapshots)

    def _link(self, sightings: list[Sighting]) -> None:
        """Each joins the nearest tone that it is within wandering of, and does not sound beside."""
        heard: dict[int, list[Sighting]] = {}  # of each tone, in this stretch
        middles_hz = np.array([tone.frequency_hz for tone in self.tones])

        def apart_hz(sighting: Sighting) -> np.ndarray:
            return abs(middles_hz - np.median(sighting.frequencies_hz))

        def joins(sighting: Sighting, index: int) -> bool:
            tone, (low_hz, high_hz) = self.tones[index], _extent_hz(sighting)
            span_hz = max(high_hz, tone.high_hz) - min(low_hz, tone.low_hz)
            beside = sum(np.isin(sighting.times_s, other.times_s).sum() for other in heard.get(index, ()))
            return span_hz <= 2 * WANDER * tone.frequency_hz + 1 / self.step_s and int(beside) <= 2

        for sighting in sorted(sightings, key=lambda sighting: apart_hz(sighting).min(initial=np.inf)):
            nearest = np.argsort(apart_hz(sighting))[:8].tolist()
            if (index := next((index for index in nearest if joins(sighting, index)), None)) is None:
                index, middles_hz = len(self.tones), np.append(middles_hz, np.median(sighting.frequencies_hz))
                self.tones.append(Tone())
            self.tones[index].add(sighting, not self._count % self._stride)
            if self._paths:
                self.tones[index].path.append(np.array([sighting.times_s, sighting.frequencies_hz]))
            heard.setdefault(index, []).append(sighting)


def _paths(sigmas: np.ndarray, threshold: float) -> Iterator[tuple[np.ndarray, list[slice]]]:
    """The frames of each path whose log likelihood ratio passes the threshold, and the bins that its tone fills."""
    ratios = _SOUGHT_SIGMAS * (sigmas.clip(max=_MOST_SIGMAS) - _SOUGHT_SIGMAS / 2)
    # Of cells that count alike, the louder is the better.
    ratios += 1e-3 * np.log1p(sigmas.clip(0))
    hills = ndimage.label(sigmas > _SOUGHT_SIGMAS, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])[0]
    while (best := (scores := _viterbi(ratios)).max(axis=0)).max() > threshold:
        ends = np.flatnonzero((best > threshold) & (best == ndimage.maximum_filter1d(best, 2 * len(_STEPS) + 1)))
        for end in ends[np.argsort(-best[ends])]:
            frames, bins = _traced(scores, int(scores[:, end].argmax()), end)
            if np.isfinite(ratios[frames, bins]).all():  # or else another has taken part of it
                lobes = [_lobe(hills[frame], centre) for frame, centre in zip(frames, bins)]
                for frame, lobe in zip(frames, lobes):
                    ratios[frame, lobe] = -np.inf
                if best[end] - _SOUGHT_SIGMAS * len(frames) * _shoulder(sigmas, frames, lobes) > threshold:
                    yield frames, lobes


def _shoulder(sigmas: np.ndarray, frames: np.ndarray, lobes: list[slice]) -> float:
    """The contrast just beside a path, on its higher side. A hump in the spectrum has that, and a tone has not."""
    cells = np.array([[lobe.start - 1 - _SHOULDER_BINS, lobe.stop + _SHOULDER_BINS] for lobe in lobes])
    beside = sigmas[frames[:, None, None], cells.clip(0, sigmas.shape[1] - 1)]
    return float(beside.mean(axis=(0, 2)).max().clip(0, _SOUGHT_SIGMAS))


def _viterbi(ratios: np.ndarray) -> np.ndarray:
    """(frame, bin): the log likelihood ratio of the best path that ends there, wherever it starts."""
    scores, bins = ratios.copy(), ratios.shape[1]
    for before, now in pairwise(scores):
        steps = np.lib.stride_tricks.sliding_window_view(np.pad(before, _STEPS[-1]), bins)
        now += (steps + _STEP_LOGS[:, None]).max(axis=0).clip(0)
    return scores


def _traced(scores: np.ndarray, last: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    bins = [end]
    for before in scores[:last][::-1]:
        cells = bins[-1] + _STEPS
        options = np.where((cells >= 0) & (cells < len(before)), before.take(cells, mode="clip") + _STEP_LOGS, 0)
        if options.max() <= 0:
            break
        bins.append(cells[options.argmax()])
    return np.arange(last + 1 - len(bins), last + 1), np.array(bins[::-1])


def _lobe(hills: np.ndarray, centre: int) -> slice:
    """A tone that is loud, or moves within its frame, fills more than the window's lobe."""
    first = max(0, centre - 4 * len(_STEPS))
    own = first + np.flatnonzero(hills[first : centre + 4 * len(_STEPS)] == (hills[centre] or -1))
    return slice(max(0, min([centre - _LOBE_BINS, *own[:1] - 1])), max([centre + _LOBE_BINS, *own[-1:] + 1]) + 1)
