"""A sound recording as one frame for each call in it (docs/calls.md)."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from hcaloc_py.config.schema import Site
from hcaloc_py.config.section import MAX_FREQUENCIES
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.timeline import Run, Skip, Timeline, Unreadable
from hcaloc_py.frontend.band import centres, reach_hz, spectra_at, spread_s
from hcaloc_py.frontend.calls import Call, CallDetector
from hcaloc_py.frontend.channels import Channels, clipped
from hcaloc_py.frontend.recording import require_rate
from hcaloc_py.frontend.taper import TAPERED, decorrelator, tukey
from hcaloc_py.observation import Block, Observation

_log = logging.getLogger(__name__)

_FINEST_HZ = 1.5  # sub-bands are no wider than this unless they would be too many, so that a narrow call has several
_PADDING = 4  # an even factor, so that a sub-band's bins may lie on either side of its centre
_FEWEST_SNAPSHOTS = 2  # one alone cannot tell misfit from noise
_CHUNK_S = 0.5
_SHORTEST_S = 1  # of a clip: it must hold some noise beside its call
_MAX_CALL_BYTES = 1e9


@dataclass(frozen=True)
class CallBlock(Block):
    """Its observation is at the site's frequencies, for whatever does not know of calls."""

    call: Call
    whole: Observation  # in sub-bands, over all the band
    beside: np.ndarray | None  # (frequency, sensor, snapshot): the same of a frame that holds no call


class CallRecording:
    span = 1

    def __init__(self, timeline: Timeline, site: Site, skip: Skip) -> None:
        self.timeline, self.site, self.skip = timeline, site, skip
        self.channels = Channels(site, timeline.channels, timeline.name)
        self.band_hz = low_hz, high_hz = tuple(site.signal.tones_hz[[0, -1]])
        rate_hz = timeline.rate_hz
        width_hz = min(2 * reach_hz(site), max(_FINEST_HZ, (high_hz - low_hz) / MAX_FREQUENCIES))
        require_rate(timeline, high_hz + width_hz)
        self.unit = fft.next_fast_len(int(rate_hz / width_hz), real=True)  # samples that give each sub-band one bin
        self.step_s = self.unit / rate_hz
        self.frequencies_hz = centres(low_hz * self.step_s, high_hz * self.step_s, 1) / self.step_s
        if (longest_s := max(run.samples for run in timeline.runs) / rate_hz) < _SHORTEST_S:
            raise HcalocError(
                f"{timeline.name} lasts {longest_s:.2f} s. Give {_SHORTEST_S} s or more, with noise beside the call."
            )

    @cached_property
    def calls(self) -> list[tuple[Run, list[Call]]]:
        """Of each unbroken run. A file that fails while it is read makes one more."""
        rate_hz, found, runs = self.timeline.rate_hz, [], self.timeline.runs[::-1]
        columns = self.channels.columns[self.channels.wanted]
        while runs:
            run = runs.pop()
            detector, chunk = CallDetector(rate_hz, self.band_hz, run.start_s), round(_CHUNK_S * rate_hz)
            rest = run.between(run.samples // chunk * chunk, run.samples)
            try:
                for sound in run.frames(chunk) if run.takes else ():
                    detector.feed(sound.T[columns].T)
                if rest.takes and (last := _read(rest, 0, rest.samples)) is not None:
                    detector.feed(last[:, columns])
            except Unreadable as fault:
                self.skip(str(fault))
                runs.append(run.between(fault.stop, run.samples))
                run = run.between(0, fault.first)
            found.append((run, detector.finish()))
        if not any(calls for _, calls in found):
            _log.warning("%s: no call was found between %g and %g Hz", self.timeline.name, *self.band_hz)
        return found

    @property
    def window_count(self) -> int:
        return max(1, sum(len(calls) for _, calls in self.calls))

    def blocks(self) -> Iterator[Block]:
        """One for each call. With no call there is a silent one, so that a track always has a row."""
        for run, calls in self.calls:
            ends_s = [run.start_s, *(call.end_s for call in calls)]
            starts_s = [*(call.start_s for call in calls), run.start_s + run.samples / self.timeline.rate_hz]
            yield from (self._block(run, *each) for each in zip(calls, ends_s, starts_s[1:]))
        if not any(calls for _, calls in self.calls):
            run = self.timeline.runs[0]
            yield self._silent(run.start_s + run.samples / self.timeline.rate_hz / 2)

    def _silent(self, time_s: float) -> Block:
        tones_hz = self.site.signal.tones_hz
        values = np.zeros((1, len(tones_hz), self.site.array.count, 1), np.complex64)
        return Block(Observation(values, 1, tones_hz, np.array([time_s]), self.step_s), slice(0, 1))

    def _block(self, run: Run, call: Call, since_s: float, until_s: float) -> Block:
        """No other call sounds between `since_s` and `until_s`."""
        rate_hz, tones_hz = self.timeline.rate_hz, self.site.signal.tones_hz
        # The taper must spare what reaches each sensor first and last.
        wanted_s = (call.end_s - call.start_s + 2 * spread_s(self.site)) / (1 - TAPERED)
        count = max(1, min(max(_FEWEST_SNAPSHOTS, int(np.ceil(wanted_s / self.step_s))), run.samples // self.unit))
        length = min(count * self.unit, run.samples)
        if 4 * length * self.timeline.channels > _MAX_CALL_BYTES:
            raise HcalocError(
                f"{self.timeline.name}: a call is over {_MAX_CALL_BYTES / 1e9:g} GB. Lower the sample rate."
            )
        since, middle, until = (round((time_s - run.start_s) * rate_hz) for time_s in (since_s, call.time_s, until_s))
        first = int(np.clip(middle - length // 2, 0, run.samples - length))
        if (sound := _read(run, first, length)) is None:
            self.skip(f"{self.timeline.name} could not be read again at {call.time_s:.0f} s. Copy it again.")
            return self._silent(call.time_s)

        clips, frequencies_hz = clipped(sound)[self.channels.columns], np.r_[self.frequencies_hz, tones_hz]
        values = self._snapshots(sound, count, frequencies_hz)[None]
        dead = self.channels.screen(values, np.median(abs(values).astype(float), axis=(1, 3)) ** 2, clips[None])
        whole, own = (
            Observation(
                values[:, part],
                count,
                frequencies_hz[part],
                np.array([call.time_s]),
                count * self.step_s,
                dead=dead,
                broadband=True,
            )
            for part in (slice(len(self.frequencies_hz)), slice(len(self.frequencies_hz), None))
        )
        spare = [start for start in (first - length, first + length) if since <= start <= until - length]
        sound = _read(run, spare[0], length) if spare else None
        beside = (
            None
            if sound is None
            else np.nan_to_num(self._snapshots(sound, count, self.frequencies_hz), posinf=0, neginf=0)
        )
        return CallBlock(own, slice(0, 1), call, whole, beside)

    @np.errstate(invalid="ignore", over="ignore")  # NaN samples are found and named later
    def _snapshots(self, sound: np.ndarray, count: int, frequencies_hz: np.ndarray) -> np.ndarray:
        """(frequency, sensor, snapshot)"""
        length, taper = count * self.unit, tukey(len(sound), TAPERED)
        places = _PADDING * (
            frequencies_hz[:, None] * length / self.timeline.rate_hz + np.arange(count) - (count - 1) / 2
        )
        bins = np.rint(places).astype(int).clip(1, _PADDING * length // 2)
        spectra = spectra_at(sound, taper, _PADDING * length, bins.ravel())[:, self.channels.columns]
        return spectra.reshape(*bins.shape, -1).swapaxes(1, 2) @ decorrelator(taper, count, length)


def _read(run: Run, first: int, length: int) -> np.ndarray | None:
    try:
        return next(run.between(first, first + length).frames(length))
    except Unreadable:
        return None
