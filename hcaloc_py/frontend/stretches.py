"""A recording as stretches of narrow-band spectra, with no model and in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from hcaloc_py.cores import core_count, in_order
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.timeline import Run, Skip, Timeline, Unreadable
from hcaloc_py.frontend.channels import clipped
from hcaloc_py.frontend.health import Health
from hcaloc_py.frontend.taper import tukey
from hcaloc_py.numerics import power

MAX_CHANNELS = 64  # that are analysed. Whitening costs the square of this
_STRETCH_FRAMES, _FEWEST_FRAMES = 20, 8
_FEWEST_SAMPLES = 64  # in a frame
_FRAME_VALUES = 2**20  # bins times channels. Two stretches are held at once, which makes 340 MB
_FRAME_SAMPLES = 2**24  # of all channels, in the frames that are being transformed at once
_MARGIN_BINS = 64  # beyond the band, for the background of a tone at its edge
_LOWEST_HZ = 5  # by default. Under it, a recorder's high-pass filter leaves a hump as narrow as a tone
_LEVEL_BINS = 128
_SAMPLED_CHANNELS = 5  # enough to tell a call from a snap at one sensor
_FULL_SCALE = 2**15  # of the samples that a timeline gives


@dataclass(frozen=True)
class Frame:
    run: Run
    time_s: float  # of its centre
    sound: np.ndarray  # (sample, channel), of the `sampled` channels
    spectra: np.ndarray  # (bin, sensor) complex64, zero where a sensor is faulty
    level: np.ndarray  # (bin,): their mean power over the others
    sounding: bool  # whether there are any


Stretch = list[Frame]


class Stretches:
    """Hann frames that do not overlap. Their squared magnitude is in full scale squared a hertz."""

    def __init__(self, timeline: Timeline, health: Health, band_hz: tuple[float, float] | None, frame_s: float) -> None:
        self.timeline, self.health, rate_hz = timeline, health, timeline.rate_hz
        self.sensors = some_of(np.flatnonzero(health.wanted), MAX_CHANNELS)
        self.columns = health.columns[self.sensors]
        self.sampled = some_of(self.columns, _SAMPLED_CHANNELS)
        longest = max(run.samples for run in timeline.runs)
        if longest < _FEWEST_FRAMES * _FEWEST_SAMPLES:
            raise HcalocError(
                f"{timeline.name} has {longest} samples a channel with no gap, too few for a spectrum. Give "
                f"{_FEWEST_FRAMES * _FEWEST_SAMPLES} or more."
            )
        length = min(frame_s * rate_hz, longest / _FEWEST_FRAMES, _FRAME_SAMPLES / timeline.channels)
        held_hz = _FRAME_VALUES / len(self.sensors) * rate_hz / length
        low_hz, high_hz = band_hz or (min(_LOWEST_HZ, rate_hz / 20), held_hz)
        if low_hz >= 0.49 * rate_hz:
            raise HcalocError(
                f"{timeline.name} is sampled at {rate_hz:g} Hz, so it holds nothing over {rate_hz / 2:g} Hz. Give a "
                f"band that starts well under that, not at {low_hz:g} Hz."
            )
        self.band_hz = low_hz, min(high_hz, rate_hz / 2)
        length *= min(1, held_hz / np.ptp(self.band_hz))
        self.length = fft.prev_fast_len(max(_FEWEST_SAMPLES, round(length)), real=True)
        self.step_s = self.length / rate_hz
        low, high = np.rint(np.multiply(self.band_hz, self.step_s)).astype(int)
        self._bins = slice(max(1, low - _MARGIN_BINS), min(high + _MARGIN_BINS, self.length // 2))
        self._level_bins = np.linspace(low, high, _LEVEL_BINS).astype(int).clip(1, self.length // 2 - 1)
        self.frequencies_hz = np.arange(self._bins.start, self._bins.stop) / self.step_s
        self.in_band = slice(max(0, low - self._bins.start), high + 1 - self._bins.start)  # of those
        counts = [run.samples // self.length for run in timeline.runs]
        self.frame_count, self.stretch_count = sum(counts), sum(-(-count // _STRETCH_FRAMES) for count in counts)
        taper = tukey(self.length, 1)[:, None]
        self._taper = taper * np.float32(np.sqrt(2 / rate_hz / np.sum(taper**2)) / _FULL_SCALE)

    @np.errstate(invalid="ignore", over="ignore")  # NaN samples are a fault of their channel
    def _analysed(self, sound: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The sampled sound, the (bin, sensor) spectra, and each sensor's level and whether it clips."""
        sampled, clips = sound.take(self.sampled, axis=1), clipped(sound)
        sound *= self._taper
        # Under Hann's window an offset stays in the first two bins, so it need not be taken off.
        spectra, columns = fft.rfft(sound, axis=0, overwrite_x=True), self.health.columns
        spectra[:2] = 0
        levels = np.median(abs(spectra[self._level_bins][:, columns]).astype(float), axis=0) ** 2
        whole = np.array_equal(self.columns, np.arange(sound.shape[1]))
        # A view would keep the bins outside the band in memory too.
        whole &= len(self.frequencies_hz) > 0.9 * len(spectra)
        spectra = spectra[self._bins] if whole else spectra[self._bins].take(self.columns, axis=1)
        return sampled, spectra, levels, clips[columns]

    def read(self, skip: Skip, watch: Callable[[Frame], object] = lambda frame: None) -> Iterator[Stretch]:
        """No stretch spans a gap, and a file that fails while it is read makes one more."""
        runs = self.timeline.runs[::-1]
        threads = int(np.clip(_FRAME_SAMPLES // (self.length * self.timeline.channels), 1, core_count()))

        def sounds(run: Run) -> Iterator[np.ndarray]:
            try:
                yield from run.frames(self.length)
            except Unreadable as fault:
                skip(str(fault))
                runs.append(run.between(fault.stop, run.samples))

        while runs:
            if not (count := (run := runs.pop()).samples // self.length):
                continue
            frames = in_order(self._analysed, sounds(run), threads)
            times_s = run.start_s + (np.arange(count) + 0.5) * self.step_s
            for own_s in np.array_split(times_s, -(-count // _STRETCH_FRAMES)):
                stretch = []
                for time_s, (sound, spectra, levels, clips) in zip(own_s, frames):
                    usable = self.health.usable(levels, clips)[self.sensors]
                    spectra[:, ~usable] = 0
                    level = power(spectra) / np.float32(max(1, usable.sum()))
                    stretch.append(Frame(run, time_s, sound, spectra, level, bool(usable.any())))
                    watch(stretch[-1])
                if any(frame.sounding for frame in stretch):
                    yield stretch

    def clip_spectra(self, sound: np.ndarray) -> np.ndarray:
        """(frame, bin, sensor), on the same bins, of (sample, channel) sound of any length."""
        sound = np.nan_to_num(sound[:, self.columns], posinf=0, neginf=0)
        parts = np.array_split(sound - sound.mean(axis=0), -(-len(sound) // self.length))
        tapered = (part * tukey(len(part), 0.5)[:, None] / _FULL_SCALE for part in parts)
        return np.array([fft.rfft(part, self.length, axis=0)[self._bins] for part in tapered])


def some_of(items: np.ndarray, most: int) -> np.ndarray:
    """A fixed choice at random, since every nth sensor of a line would have grating lobes."""
    return items[np.sort(np.random.default_rng(0).permutation(len(items))[:most])]
