"""A sound recording as blocks of snapshots, in bounded memory."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy import fft

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.cores import core_count, in_order
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.timeline import Run, Skip, Timeline, Unreadable, note_some
from hcaloc_py.frontend.band import BandBlock, spectra_at, sub_bands
from hcaloc_py.frontend.channels import Channels, clipped
from hcaloc_py.frontend.taper import TAPERED, decorrelator, tukey
from hcaloc_py.frontend.tones import ToneFollower
from hcaloc_py.observation import Block, Observation, block_plan

_MAX_FRAME_BYTES = 4e9
_FRAMES_BYTES = 2e8  # of the frames that are being transformed at once
_WORTH_REFITTING = 1.5  # the whole band is read if it has this many times the bins round the site's frequencies
_LEVEL_BINS = 128


def require_rate(timeline: Timeline, top_hz: float) -> None:
    if timeline.rate_hz <= 2 * top_hz:
        raise HcalocError(
            f"{timeline.name} is sampled at {timeline.rate_hz:g} Hz, too low a rate for a band that reaches "
            f"{top_hz:.0f} Hz. Give a recording at over {2 * top_hz:.0f} Hz, or a model of lower frequencies."
        )


class SoundRecording:
    def __init__(self, timeline: Timeline, site: Site, skip: Skip) -> None:
        self.timeline, self.skip, self.span = timeline, skip, site.signal.snapshots
        self.channels = Channels(site, timeline.channels, timeline.name)
        require_rate(timeline, site.signal.tones_hz[-1] * (1 + site.top_speed_m_s / SOUND_M_S))
        self.length = round(site.signal.frame_s * timeline.rate_hz)
        self.fft_length = fft.next_fast_len(self.length)  # a large prime factor would be several times as slow
        self.step_s = self.length / timeline.rate_hz
        windows, window_s = [self._windows(run) for run in timeline.runs], self.span * self.step_s
        self.window_count = sum(windows)
        if not self.window_count:
            raise HcalocError(
                f"{timeline.name} lasts {max(run.samples for run in timeline.runs) / timeline.rate_hz:.1f} s"
                f"{' at most between gaps' * (len(windows) > 1)}, shorter than one window of {window_s:.1f} s. Give a "
                "longer recording, or a model with fewer signal.snapshots."
            )
        note_some(
            [
                f"{run.takes[0].name}: the {run.samples / timeline.rate_hz:.1f} s of sound that start here give no "
                f"row, as a gap follows or the files end within one window of {window_s:.1f} s"
                for run, count in zip(timeline.runs, windows)
                if not count
            ]
        )
        if 4 * self.length * timeline.channels > _MAX_FRAME_BYTES:
            raise HcalocError(
                f"{timeline.name}: one frame is over {_MAX_FRAME_BYTES / 1e9:g} GB. Lower the sample rate."
            )
        self.taper = tukey(self.length, TAPERED)
        self.sub_bands = sub_bands(site, self.fft_length / timeline.rate_hz)
        self.follower = ToneFollower(site, self.fft_length / timeline.rate_hz, self.length // 2)

    def _windows(self, run: Run) -> int:
        return max(0, run.samples // self.length - self.span + 1)

    @np.errstate(invalid="ignore", over="ignore")  # NaN samples are found and named later
    def _analysed(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(frequency, sensor, bin) spectra, and each sensor's level in the band and whether it clips."""
        bins, columns = self.follower.bins, self.channels.columns
        band = np.linspace(bins.min(), bins.max(), _LEVEL_BINS).astype(int)
        wanted = np.concatenate([band, bins.ravel()])
        clips = clipped(frame)[columns]
        spectra = spectra_at(frame, self.taper, self.fft_length, wanted)[:, columns]
        levels = np.median(abs(spectra[: len(band)]).astype(float), axis=0) ** 2
        return spectra[len(band) :].reshape(*bins.shape, -1).swapaxes(1, 2), levels, clips

    def blocks(self) -> Iterator[Block]:
        """No block spans a gap. A file that fails while it is read makes one more."""
        runs = self.timeline.runs[::-1]
        while runs:
            run, windows = runs.pop(), 0
            try:
                for block in self._blocks_of(run) if self._windows(run) else ():
                    windows += len(block.times_s)
                    yield block
            except Unreadable as fault:
                self.skip(str(fault))
                runs += [run.between(fault.stop, run.samples), run.between(windows * self.length, fault.first)]

    def _blocks_of(self, run: Run) -> Iterator[Block]:
        threads = int(np.clip(_FRAMES_BYTES // (4 * self.length * self.timeline.channels), 1, core_count()))
        frames, read = in_order(self._analysed, run.frames(self.length), threads), 0
        held: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque()
        frame_bytes = 8 * self.follower.bins.size * len(self.channels.columns)
        for span, keep in block_plan(run.samples // self.length, self.span, frame_bytes):
            held.extend(islice(frames, span.stop - read))
            read = span.stop
            while len(held) > len(span):
                held.popleft()
            bins, levels, clips = map(np.array, zip(*held))
            dead = self.channels.screen(bins, levels, clips)
            times_s = run.start_s + (np.array(span) + 0.5) * self.step_s
            observation = self.follower.observation(bins, times_s, self.step_s, dead)
            if observation.broadband:
                observation = replace(observation, values=self._decorrelated(observation.values))
            if observation.broadband and self.sub_bands.size > _WORTH_REFITTING * observation.values[0, :, 0].size:
                part = run.between(span.start * self.length, span.stop * self.length)
                yield BandBlock(observation, keep, partial(self._whole_band, part, observation))
            else:
                yield Block(observation, keep)

    def _decorrelated(self, bins: np.ndarray) -> np.ndarray:
        return bins @ decorrelator(self.taper, bins.shape[-1], self.fft_length)

    @np.errstate(invalid="ignore", over="ignore")
    def _whole_band(self, run: Run, like: Observation) -> Observation | None:
        """These frames are read again, since most sound has no need of so many bins."""
        bins, columns = self.sub_bands, self.channels.columns
        values = np.zeros((len(like.values), len(bins), len(columns), bins.shape[1]), np.complex64)
        try:
            for frame, sound, screened in zip(values, run.frames(self.length), like.values):
                good = screened.any(axis=(0, 2))
                spectra = spectra_at(sound, self.taper, self.fft_length, bins.ravel())[:, columns[good]]
                frame[:, good] = self._decorrelated(spectra.reshape(*bins.shape, -1).swapaxes(1, 2))
        except Unreadable:
            return None
        values /= max(abs(frame).max() for frame in values)
        frequencies_hz = bins.mean(axis=1) * self.timeline.rate_hz / self.fft_length
        return replace(like, values=values, count=bins.shape[1], frequencies_hz=frequencies_hz)
