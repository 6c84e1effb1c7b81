"""One pass over a recording, with no model: its spectra, channels, bearings, tones and calls (docs/survey.md)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.geometry import SOUND_M_S, ArrayShape
from hcaloc_py.formats.timeline import Run, Skip, Unreadable
from hcaloc_py.frontend.calls import Call
from hcaloc_py.frontend.contacts import Contact, contacts_of
from hcaloc_py.frontend.pair_scan import AZIMUTHS_DEG, BandScan, Pairs, clear
from hcaloc_py.frontend.plain_calls import PlainCalls
from hcaloc_py.frontend.stretches import Frame, Stretches
from hcaloc_py.frontend.tone_finder import Tone, find_tones
from hcaloc_py.numerics import TINY

_COLUMNS, _ROWS = 300, 500  # of the pictures
_MOST_CALLS = 200  # that are given a bearing: the loudest


@dataclass(frozen=True)
class Pictures:
    """Levels are in full scale squared a hertz, as a mean over the sound channels. NaN is a gap."""

    frequencies_hz: np.ndarray
    spectrum: np.ndarray  # (frequency,)
    time_edges_s: np.ndarray
    frequency_edges_hz: np.ndarray
    spectrogram: np.ndarray  # (time, band): the loudest bin of each, so that no tone is lost
    bearing_record: np.ndarray | None  # (time, azimuth), in standard deviations of noise


@dataclass(frozen=True)
class FirstLook:
    pictures: Pictures
    contacts: list[Contact]
    call_azimuths_deg: dict[Call, float]
    electrical: list[tuple[Tone, str]]  # tones that are not from the sea, and what they are
    shape: ArrayShape | None


def first_look(
    stretches: Stretches, array: HydrophoneArray | None, skip: Skip, advance: Callable[[], object] = lambda: None
) -> FirstLook:
    """`advance` is called after each frame."""
    shape = pairs = band = None
    if array:
        positions = np.column_stack([array.offsets_m, np.broadcast_to(array.depths_m(0), array.count)])
        shape = ArrayShape.of(array.offsets_m, SOUND_M_S / np.sqrt(np.prod(stretches.band_hz)))
        pairs = Pairs(positions[stretches.sensors], shape)
        band = BandScan(pairs, stretches.frequencies_hz[stretches.in_band])
        if shape.vertical or not len(band.blocks):
            band = None
    painter, listener = _Painter(stretches, band), _Listener(stretches)

    def watch(frame: Frame) -> None:
        painter.add(frame)
        listener.add(frame)
        advance()

    tones, electrical = [], []
    for tone in find_tones(stretches, stretches.read(skip, watch)):
        if (cause := tone.electrical()) is None:
            tones.append(tone)
        else:
            alone = isinstance(cause, int) and f"channel {stretches.health.numbers[stretches.sensors[cause]]} alone"
            electrical.append((tone, alone or "mains hum"))
    calls = listener.azimuths_deg(band)
    return FirstLook(painter.finish(), contacts_of(tones, calls, pairs), calls, electrical, shape)


class _Painter:
    def __init__(self, stretches: Stretches, band: BandScan | None) -> None:
        self.band, self.in_band = band, stretches.in_band
        self.frequencies_hz = stretches.frequencies_hz[self.in_band]
        runs, bins = stretches.timeline.runs, len(self.frequencies_hz)
        span_s = runs[-1].start_s + runs[-1].samples / stretches.timeline.rate_hz - runs[0].start_s
        column_s = stretches.step_s * np.ceil(span_s / stretches.step_s / _COLUMNS)
        self.time_edges_s = runs[0].start_s + column_s * np.arange(np.ceil(span_s / column_s) + 1)
        edges_hz = np.geomspace(self.frequencies_hz[0], self.frequencies_hz[-1], _ROWS)
        self.firsts = np.unique(np.searchsorted(self.frequencies_hz, edges_hz).clip(max=bins - 1))
        self.edges_hz = self.frequencies_hz[0] + (np.r_[self.firsts, bins] - 0.5) / stretches.step_s
        columns = len(self.time_edges_s) - 1
        self.counts, self.total, self.own = np.zeros(columns, int), np.zeros(bins), np.zeros(bins)
        self.spectrogram = np.full((columns, len(self.firsts)), np.nan)
        self.coherences = np.zeros((columns, len(band.blocks) if band else 0), np.complex64)

    def add(self, frame: Frame) -> None:
        if not frame.sounding:
            return
        column, spectra = np.searchsorted(self.time_edges_s, frame.time_s) - 1, frame.spectra[self.in_band]
        level = frame.level[self.in_band]
        self.own = self.own + level if self.counts[column] else level.astype(float)
        self.total += level
        self.counts[column] += 1
        self.spectrogram[column] = np.maximum.reduceat(self.own, self.firsts) / self.counts[column]
        if self.band and self.counts[column] == 1:  # one frame a column is enough to see, and bounds the work
            products, powers = self.band.products(spectra)
            self.coherences[column] = products / np.maximum(powers, TINY)

    def finish(self) -> Pictures:
        record = np.where(self.counts[:, None], self.band.scan(self.coherences), np.nan) if self.band else None
        spectrum = self.total / max(1, self.counts.sum())
        return Pictures(self.frequencies_hz, spectrum, self.time_edges_s, self.edges_hz, self.spectrogram, record)


class _Listener:
    """A call detector for each unbroken run."""

    def __init__(self, stretches: Stretches) -> None:
        self.stretches = stretches
        self.calls: dict[Call, Run] = {}
        self.last: Frame | None = None

    def add(self, frame: Frame) -> None:
        if not self.last or frame.run is not self.last.run:
            self._close()
            self.detector = PlainCalls(self.stretches.timeline.rate_hz, self.stretches.band_hz, frame.run.start_s)
        self.last = frame
        self.detector.feed(frame.sound)

    def _close(self) -> None:
        if self.last:
            end_s = self.last.time_s + self.stretches.step_s / 2
            if len(rest := self._sound(self.last.run, end_s, end_s + self.stretches.step_s)):
                self.detector.feed(rest[:, self.stretches.sampled])
            self.calls |= dict.fromkeys(self.detector.finish(), self.last.run)

    def _sound(self, run: Run, start_s: float, end_s: float) -> np.ndarray:
        """(sample, channel), as far as the run goes."""
        rate_hz = self.stretches.timeline.rate_hz
        part = run.between(round((start_s - run.start_s) * rate_hz), round((end_s - run.start_s) * rate_hz))
        with suppress(Unreadable):  # it was named when it was first read
            if part.takes:
                return next(part.frames(part.samples))
        return np.zeros((0, 0))

    def azimuths_deg(self, band: BandScan | None) -> dict[Call, float]:
        """Of every call, in order: NaN where none is clear."""
        self._close()
        azimuths_deg = dict.fromkeys(self.calls, np.nan)
        if band and (loudest := sorted(self.calls, key=lambda call: -call.snr_db)[:_MOST_CALLS]):
            scans = band.scan(np.array([self._coherences(call, band) for call in loudest]))
            found_deg = np.where(clear(scans, len(self.stretches.sensors)), AZIMUTHS_DEG[scans.argmax(axis=1)], np.nan)
            azimuths_deg |= dict(zip(loudest, found_deg.tolist()))
        return azimuths_deg

    def _coherences(self, call: Call, band: BandScan) -> np.ndarray:
        """Less those of as long a time before it, which hold any lasting source."""
        run, margin_s = self.calls[call], min(1.0, band.pairs.delays_s.max() + 0.1)
        start_s, end_s = call.start_s - margin_s, call.end_s + margin_s
        own, before = self._sound(run, start_s, end_s), self._sound(run, 2 * start_s - end_s, start_s)
        if not len(own):
            return np.zeros(len(band.blocks), np.complex64)
        products, powers = band.products(self.stretches.clip_spectra(own)[:, self.stretches.in_band])
        if 2 * len(before) > len(own):
            lasting = band.products(self.stretches.clip_spectra(before)[:, self.stretches.in_band])[0]
            products -= lasting * np.float32(len(own) / len(before))
        block_hz = band.width / self.stretches.step_s
        within = (call.low_hz - block_hz <= band.frequencies_hz) & (band.frequencies_hz <= call.high_hz + block_hz)
        return products * within / np.maximum(powers, TINY)
