"""What a source emits, as spectral lines whose amplitudes may change slowly (docs/simulation.md)."""

from collections.abc import Callable

import numpy as np

from hcaloc_py.config.schema import Signal
from hcaloc_py.config.soundscape import Emission
from hcaloc_py.numerics import phasor
from hcaloc_py.simulation.scenario import complex_normal

Streams = Callable[..., np.random.Generator]  # of one source, by whole numbers

_BAND_MARGIN_BINS = 8
_WANDER_PERIODS = np.array([1, 1.7, 3.1])  # in `wander_s`; they have no short common period
_SWEEP_TAPER = 0.05  # of its length, at each end
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread the sources' calls evenly through their interval


class Waveform:
    """Its times are those at which the sound left the source, plus the delay that it had at time 0."""

    frequencies_hz: np.ndarray
    powers: np.ndarray | float = 1.0  # of each line, while it sounds
    wander_per_s = 0.0  # the fastest change of `shifts`
    calls_s = np.zeros(0)  # the middle of each call

    def amplitudes(self, time_s: float) -> np.ndarray:
        raise NotImplementedError

    def shifts(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The relative change of every frequency, and its integral over time."""
        return np.zeros(len(times_s)), np.zeros(len(times_s))


class Tones(Waveform):
    def __init__(self, signal: Signal, emission: Emission, streams: Streams) -> None:
        self.frequencies_hz, rng = signal.tones_of(emission), streams()
        self.steady = phasor(rng.uniform(0, 2 * np.pi, len(self.frequencies_hz)))
        self.rates = 2 * np.pi / (emission.wander_s * _WANDER_PERIODS)
        self.phases = rng.uniform(0, 2 * np.pi, len(self.rates))
        self.swing = emission.wander_percent / 100 * np.sqrt(2 / len(self.rates))
        self.wander_per_s = self.swing * self.rates.sum()

    def amplitudes(self, time_s: float) -> np.ndarray:
        return self.steady

    def shifts(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        angles = times_s[:, None] * self.rates + self.phases
        return self.swing * np.cos(angles).sum(axis=1), self.swing * np.sin(angles) @ (1 / self.rates)


class Broadband(Waveform):
    """A line in each FFT bin, with a new amplitude in each frame."""

    def __init__(self, signal: Signal, emission: Emission, streams: Streams) -> None:
        self.frame_s, self.streams = signal.frame_s, streams
        low, high = np.multiply(signal.band_of(emission), self.frame_s)
        margin = 0 if emission.band_hz else _BAND_MARGIN_BINS
        self.frequencies_hz = np.arange(max(low - margin, 0.9 * low), high + margin) / self.frame_s

    def amplitudes(self, time_s: float) -> np.ndarray:
        frame, share = divmod(time_s / self.frame_s, 1)
        old, new = (complex_normal(self.streams(int(frame) + n), self.frequencies_hz.shape) for n in (0, 1))
        return np.float32(np.cos(share * np.pi / 2)) * old + np.float32(np.sin(share * np.pi / 2)) * new


class Sweeps(Waveform):
    """Rising linear sweeps. Each is one period of a Fourier series, which holds all its arrivals."""

    def __init__(self, signal: Signal, emission: Emission, duration_s: float, spread_s: float, number: int) -> None:
        """`spread_s` is how far a mode's arrival at a sensor may be from the carrier's."""
        (low, high), call_s, interval_s = signal.band_of(emission), emission.call_s, emission.call_interval_s
        self.period_s = min(interval_s, call_s + 2 * spread_s)
        first_s = max(self.period_s / 2, interval_s * ((0.5 + number * _GOLDEN) % 1))
        first_s = min(first_s, duration_s / 2)
        self.calls_s = np.arange(first_s, max(first_s, duration_s - self.period_s / 2) + 1e-9, interval_s)
        skirt_hz = np.sqrt((high - low) / call_s) + 4 / call_s
        lines = np.arange(int(max(low - skirt_hz, 0.9 * low) * self.period_s) + 1, (high + skirt_hz) * self.period_s)
        self.frequencies_hz = lines / self.period_s
        times_s = self.period_s * np.fft.fftfreq(2 * len(lines))
        taper = np.sin(np.pi / 2 * np.clip((0.5 - abs(times_s) / call_s) / _SWEEP_TAPER, 0, 1)) ** 2
        cycles = ((low + high) / 2 - self.frequencies_hz[0] + (high - low) * times_s / (2 * call_s)) * times_s
        self.series = np.fft.fft(taper * np.exp(2j * np.pi * cycles))[: len(lines)].astype(np.complex64)
        self.powers = abs(self.series) ** 2 * self.period_s / call_s

    def amplitudes(self, time_s: float) -> np.ndarray:
        call_s = self.calls_s[abs(self.calls_s - time_s).argmin()]
        sounding = abs(time_s - call_s) <= self.period_s / 2
        return sounding * self.series * phasor(-2 * np.pi * (self.frequencies_hz * call_s % 1))
