"""A sound recording as blocks of snapshots, in bounded memory."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import fft

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import Audio
from hcaloc_py.frontend.channels import Channels, clipped
from hcaloc_py.frontend.snapshots import Block, Snapshots, block_plan
from hcaloc_py.frontend.tones import ToneFollower

_MAX_FRAME_BYTES = 4e9
_FFT_BYTES = 2e6
_LEVEL_BINS = 128


class SoundRecording:
    def __init__(self, audio: Audio, config: Config) -> None:
        self.audio, self.span = audio, config.signal.snapshots
        self.channels = Channels(config, audio.channels, audio.name)
        top_hz = config.signal.tones_hz[-1] * (1 + config.top_speed_m_s / SOUND_M_S)
        if audio.rate_hz <= 2 * top_hz:
            raise HcalocError(
                f"{audio.name} is sampled at {audio.rate_hz} Hz, too low a rate for a band that reaches "
                f"{top_hz:.0f} Hz. Give a recording at over {2 * top_hz:.0f} Hz, or a model of lower frequencies."
            )
        self.length = round(config.signal.frame_s * audio.rate_hz)
        self.fft_length = fft.next_fast_len(self.length)  # a large prime factor would be several times as slow
        self.step_s = self.length / audio.rate_hz
        self.frame_count = audio.samples // self.length
        if self.frame_count < self.span:
            raise HcalocError(
                f"{audio.name} lasts {audio.samples / audio.rate_hz:.1f} s, shorter than one window of "
                f"{self.span * self.step_s:.1f} s. Give a longer recording, or a model with fewer signal.snapshots."
            )
        if 4 * self.length * audio.channels > _MAX_FRAME_BYTES:
            raise HcalocError(f"{audio.name}: one frame is over {_MAX_FRAME_BYTES / 1e9:g} GB. Lower the sample rate.")
        self.follower = ToneFollower(config, self.fft_length / audio.rate_hz, self.length // 2)

    def _analysed(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(frequency, sensor, bin) spectra, and each sensor's level in the band and whether it clips."""
        bins, columns = self.follower.bins, self.channels.columns
        band = np.linspace(bins.min(), bins.max(), _LEVEL_BINS).astype(int)
        wanted = np.concatenate([band, bins.ravel()])
        if self.fft_length > self.length:  # with no padding, a DC offset stays in bin 0
            frame -= frame.mean(axis=0)
        group = max(16, int(_FFT_BYTES / (4 * len(frame))))
        groups = (frame[:, start : start + group] for start in range(0, frame.shape[1], group))
        spectra = np.hstack([fft.rfft(part, self.fft_length, axis=0)[wanted] for part in groups])[
            :, columns
        ] / np.float32(len(frame))
        levels = np.median(abs(spectra[: len(band)]).astype(float), axis=0) ** 2
        return spectra[len(band) :].reshape(*bins.shape, -1).swapaxes(1, 2), levels, clipped(frame)[columns]

    def blocks(self) -> Iterator[Block]:
        frames, read = map(self._analysed, self.audio.frames(self.length)), 0
        held: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque()
        frame_bytes = 8 * self.follower.bins.size * len(self.channels.columns)
        for span, keep in block_plan(self.frame_count, self.span, frame_bytes):
            with np.errstate(invalid="ignore", over="ignore"):  # NaN samples are found and named below
                held.extend(islice(frames, span.stop - read))
            read = span.stop
            while len(held) > len(span):
                held.popleft()
            bins, levels, clips = map(np.array, zip(*held))
            dead = self.channels.screen(bins, levels, clips)
            values = self.follower.snapshots(bins / abs(bins).max()) if bins.any() else bins[..., :1]
            snapshots = Snapshots(values, values.shape[3], self.span, dead, measured=True)
            yield Block(snapshots, (np.array(span) + 0.5) * self.step_s, keep)
