"""Find short sounds in a stream of sound, with no model and no sensor table (docs/calls.md).

It is a detector of constant false-alarm rate, on boxes of the spectrogram that the sensors share.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.special import ndtri, stdtrit

from hcaloc_py.frontend.taper import tukey

LONGEST_S = 5.0
FALSE_CALLS_AN_HOUR = 0.1

_SLICE_S = 0.2  # a Hann window this long holds the shortest call, of 0.1 s
_STRETCH_S = 60  # over which the noise counts as steady
_SWELL = 3  # a call has this many times the power of a lasting sound beside it
_GAP_S = 0.5  # sounds that are nearer than this are one call
_MARGIN_S = LONGEST_S + 3
_MARGIN_BINS = 12  # beyond the band, so that a tone which leaks or wanders into it is seen for what it is
_LOBE_BINS = 2  # of Hann's window, on each side
_WANDER_BINS = 3  # a tone that moves so far within the longest call is still a tone
_BOX_SLICES = (1, 4, 16)
_BOX_GROWTH = 4  # a call between two sizes of box loses at most 1.5 dB
_BIN_CORRELATION, _SLICE_CORRELATION = 4 / 9, 1 / 36  # of neighbouring powers, under Hann's window at half overlap
_MEDIAN_VARIANCE, _MAD_FREEDOM = np.pi / 2, 0.37  # of Gaussian values, against their mean and standard deviation
_LEAST_FREEDOM = 30  # of a spread from a short clip, which that of all the cells bounds from below
_EDGE_SHARE = 0.005  # of a call's energy, that lies beyond each end of its time and its band
_DEPTH = 1e-10  # under the loudest cell, single precision holds nothing


@dataclass(frozen=True)
class Call:
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    snr_db: float  # at one sensor, over that time and band

    @property
    def time_s(self) -> float:
        return (self.start_s + self.end_s) / 2


class CallDetector:
    """Of one unbroken run of sound. Give it `feed` or `feed_powers` in order, and then `finish`."""

    def __init__(self, rate_hz: float, band_hz: tuple[float, float], start_s: float = 0) -> None:
        self.hop = fft.next_fast_len(max(4, round(_SLICE_S / 2 * rate_hz)), real=True)
        self.step_s, self.start_s = self.hop / rate_hz, start_s
        self.bin_hz = 1 / (2 * self.step_s)
        low, high = np.rint(np.divide(band_hz, self.bin_hz)).clip(_LOBE_BINS, self.hop - 1).astype(int)
        self.bins = slice(max(_LOBE_BINS, low - _MARGIN_BINS), min(self.hop, high + 1 + _MARGIN_BINS))
        self._band = slice(low - self.bins.start, high + 1 - self.bins.start)
        self._taper, self._rest = tukey(2 * self.hop, 1), np.zeros((0, 0), np.float32)
        self._held, self._sensors = np.zeros((0, self.bins.stop - self.bins.start)), 1
        self._first = self._searched = 0  # the first slice that is held, and the first in which no call was sought
        self._calls: list[Call] = []

    @np.errstate(invalid="ignore", over="ignore")
    def feed(self, sound: np.ndarray) -> None:
        """The next (sample, channel) chunk, of any length. A second or so is the quickest."""
        sound = np.hstack([self._rest, sound.T]) if self._rest.size else np.ascontiguousarray(sound.T)
        count = max(0, sound.shape[1] // self.hop - 1)
        self._rest = sound[:, count * self.hop :].copy()
        if count:
            slices = np.lib.stride_tricks.sliding_window_view(sound, 2 * self.hop, axis=1)[:, :: self.hop]
            self.feed_powers(abs(fft.rfft(slices * self._taper, overwrite_x=True)[..., self.bins]) ** 2)

    def feed_powers(self, powers: np.ndarray) -> None:
        """The next (channel, slice, bin) powers in `bins`, of Hann slices that are 2 `hop` long and `hop` apart."""
        pooled, sensors = _pooled(powers)
        self._held, self._sensors = np.vstack([self._held, pooled]), max(self._sensors, sensors)
        stretch, margin = round(_STRETCH_S / self.step_s), round(_MARGIN_S / self.step_s)
        while len(self._held) >= 2 * stretch - 2 * margin:  # so that a whole stretch is left for the end
            self._search(self._held[:stretch], self._first + stretch - margin)
            self._held, self._first = self._held[stretch - 2 * margin :], self._first + stretch - 2 * margin

    def finish(self) -> list[Call]:
        """All the calls, in order. None overlap."""
        if len(self._held) > 2:
            self._search(self._held, self._first + len(self._held))
        return self._calls

    def _search(self, power: np.ndarray, stop: int) -> None:
        """Add the calls that start before slice `stop`."""
        since_s = self._time_s(self._searched) - 1  # two stretches may put one start on either side of a seam
        if power.any():
            stretch = _Stretch(power, self._band, self.step_s, self._sensors)
            for (first, last), (low, high), snr in stretch.calls():
                times_s = self._time_s(self._first + first), self._time_s(self._first + last)
                band_hz = (self.bins.start + low) * self.bin_hz, (self.bins.start + high) * self.bin_hz
                if max([since_s, *(call.end_s for call in self._calls[-1:])]) <= times_s[0] < self._time_s(stop):
                    self._calls.append(Call(*times_s, *band_hz, float(10 * np.log10(snr))))
        self._searched = stop

    def _time_s(self, place: float) -> float:
        return self.start_s + (place + 1) * self.step_s


@np.errstate(invalid="ignore", over="ignore")
def _pooled(powers: np.ndarray) -> tuple[np.ndarray, int]:
    """The (slice, bin) power that the channels share, and how many that is the sum of.

    Against snaps, no channel's slice counts for more than the median's, and each cell's loudest is left out.
    """
    if not np.isfinite(usual := powers.mean(axis=(0, 1))).all():
        powers = np.nan_to_num(powers, posinf=0)
        usual = powers.mean(axis=(0, 1))
    loudness = powers @ (1 / np.maximum(usual, _DEPTH * usual.max() + 1e-37))
    live = np.count_nonzero(loudness.any(axis=1))
    if live < 2:
        return powers.sum(axis=0), 1
    most = np.sort(loudness, axis=0)[-1 - live // 2]
    powers = powers * np.minimum(1, most / np.maximum(loudness, 1e-37))[..., None]
    return (powers.sum(axis=0) - powers.max(axis=0)).clip(0), int(live) - 1


class _Stretch:
    """A (slice, bin) spectrogram whose noise is steady. Places in it are fractional indices."""

    def __init__(self, power: np.ndarray, band: slice, step_s: float, sensors: int) -> None:
        self.power, self.band, self.step_s, self.sensors = (
            np.maximum(power, _DEPTH * power.max()),
            band,
            step_s,
            sensors,
        )
        self.clip = len(power) * step_s < 3 * LONGEST_S
        self.quiet = np.arange(len(power))
        if self.clip:  # a call may fill most of it, so the noise is taken from its quietest quarter
            loudness = np.mean(self.power / np.quantile(self.power, 0.1, axis=0), axis=1)
            self.quiet = np.argsort(ndimage.uniform_filter1d(loudness, 3))[: max(3, len(power) // 4)]
        self.noise = np.median(self.power[self.quiet], axis=0)
        ratio = self.power / self.noise
        self.spread = max(1 / np.sqrt(9 * sensors), np.median(self._roots(ratio[:, band])[1]))  # of a cell's cube root
        self.ratio = np.where(self._leaked() | self._lasting(), np.minimum(ratio, 1), ratio)

    def calls(self) -> list[tuple[tuple[float, float], tuple[float, float], float]]:
        """Each one's slices, bins and SNR."""
        kept = self._loud()
        gap = np.ones(round(_GAP_S / self.step_s) + 1)
        sounding = kept.any(axis=1)
        spans = ndimage.find_objects(ndimage.label(sounding | ndimage.binary_closing(sounding, gap))[0])
        found = [self._measured(rows, kept[rows]) for (rows,) in spans]
        return [each for each in found if np.ptp(each[0]) * self.step_s <= LONGEST_S + 2 * _SLICE_S]

    def _loud(self) -> np.ndarray:
        """The cells of every box that noise would not fill. What a small box finds is hidden from the larger."""
        loud, bins = np.zeros(self.ratio.shape, bool), self.band.stop - self.band.start
        ratio, within = self.ratio[:, self.band], loud[:, self.band]
        widths = sorted({min(bins, _BOX_GROWTH**n) for n in range(int(np.log(bins) / np.log(_BOX_GROWTH)) + 2)})
        sizes = sorted(((n, w) for n in _BOX_SLICES for w in widths if n < len(ratio)), key=np.prod)
        tests = 3600 / self.step_s * sum(bins / max(1, w // 2) / max(1, n // 2) for n, w in sizes)
        freedom = max(_LEAST_FREEDOM, _MAD_FREEDOM * len(self.quiet))
        threshold = -stdtrit(freedom, FALSE_CALLS_AN_HOUR / tests)
        for slices, width in sizes:
            sigmas = np.zeros(ratio.shape)
            columns = np.unique(
                np.r_[width // 2 : bins - (width - 1) // 2 : max(1, width // 2), bins - (width + 1) // 2]
            )
            sigmas[:, columns] = self._sigmas(ndimage.uniform_filter1d(ratio, width)[:, columns], slices, width)
            if (over := sigmas > threshold).any():
                origin = [size % 2 - 1 for size in (slices, width)]
                within |= ndimage.maximum_filter(over, (slices, width), mode="constant", origin=origin)
                ratio = np.where(ndimage.maximum_filter(within, 3), np.minimum(ratio, 1), ratio)
        return loud

    def _roots(self, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cube roots of (slice, band) powers, which are near Gaussian (Wilson and Hilferty), and their spread."""
        roots = np.cbrt(bands)
        roots = roots / np.median(roots[self.quiet], axis=0).clip(1) - 1
        return roots, np.median(abs(roots[self.quiet]), axis=0) / ndtri(0.75) / (1 - 1 / len(self.quiet))

    def _sigmas(self, bands: np.ndarray, slices: int, width: int) -> np.ndarray:
        """How far each mean over `slices` of (slice, band) power stands above the noise.

        The spread is measured, since noise that the sensors share varies more.
        """
        roots, spread = self._roots(bands)
        spread = np.maximum(spread, self.spread * np.sqrt((1 + 2 * _BIN_CORRELATION * (1 - 1 / width)) / width))
        spread *= np.sqrt((1 + 2 * _SLICE_CORRELATION) / slices + _MEDIAN_VARIANCE / len(self.quiet))
        means = ndimage.uniform_filter1d(roots, slices, axis=0, mode="constant")
        if slices > 1 and not self.clip:  # noise that swells and fades does not average away
            spread = np.maximum(spread, -np.quantile(means, 0.25, axis=0) / ndtri(0.75))
        return means / spread

    def _leaked(self) -> np.ndarray:
        """The cells that the window's sidelobes could have filled from louder bins."""
        apart = abs(np.arange(-2 * _MARGIN_BINS, 2 * _MARGIN_BINS + 1)) - 0.5
        sidelobes = (apart > _LOBE_BINS) / (np.pi * apart * (apart**2 - 1)) ** 2
        return self.power < _SWELL * ndimage.convolve1d(self.power, sidelobes, mode="constant")

    def _lasting(self) -> np.ndarray:
        """The cells of sound that outlasts any call, in their bin or those beside it, as a tone does that wanders."""
        slices, scatter = round(_GAP_S / self.step_s), 3 * self.spread
        excess = self.power / ndimage.median_filter(self.noise, 2 * _MARGIN_BINS + 1, mode="nearest") - 1
        beside = ndimage.maximum_filter1d(ndimage.uniform_filter1d(excess, slices, axis=0), 2 * _WANDER_BINS + 1)
        lasting = ndimage.grey_opening(beside, (round(LONGEST_S / self.step_s) + 3 * slices, 1))
        return (lasting > scatter / 2) & (excess < _SWELL * (lasting + scatter))

    def _measured(self, rows: slice, cells: np.ndarray) -> tuple[tuple[float, float], tuple[float, float], float]:
        excess = (self.ratio[rows] - 1) * cells
        first, last = _extent(excess.sum(axis=1).clip(0))
        low, high = _extent(excess.sum(axis=0).clip(0))
        snr = excess.sum() / ((high - low) * (last - first))
        return (rows.start + first, rows.start + last), (low, high), max(snr, _DEPTH)


def _extent(energy: np.ndarray) -> tuple[float, float]:
    """The places between which nearly all of it lies."""
    total = np.cumsum(np.r_[0, energy + _DEPTH * energy.max() + 1e-300])
    first, last = np.interp([_EDGE_SHARE, 1 - _EDGE_SHARE], total / total[-1], np.arange(len(total)) - 0.5)
    return float(first), float(last)
