"""Moving sources and noise in the time domain, Doppler included."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S, straight_line, wrapped
from hcaloc_py.config.schema import World
from hcaloc_py.config.soundscape import Emission
from hcaloc_py.errors import HcalocError
from hcaloc_py.numerics import phasor
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.geometry import Geometry
from hcaloc_py.propagation.moving import doppler_waveguide
from hcaloc_py.propagation.polynomial import Polynomial
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.noise import ambient_levels
from hcaloc_py.simulation.scenario import Scenario, complex_normal
from hcaloc_py.simulation.waveforms import Broadband, Sweeps, Tones, Waveform

_RMS, _LOUDEST_RMS = 0.05, 0.2  # of full scale: the whole sound, and a snap
_HOP_RADIANS = 0.2  # the most that a mode's phase turns, against the carrier's, between two solved positions
_VALUES_AT_ONCE = 2**21
_SPEED_SPREAD = 0.15  # the most that a mode's slowness differs from the carrier's, as a share of it
_GUARD_S = 0.5  # of silence round a call's arrivals: longer than a hop
_CROSSINGS_A_BLOCK = 16  # of the array by sound, in a block of noise: its taper then costs under 2% of a correlation
MAX_NOISE_VALUES = 5e7  # frequencies times sensors squared
_SENSORS, _FIRST_SOURCE, _WHITE, _SNAPS, _AMBIENT, _OTHER_SOURCES = range(6)  # random streams


@dataclass(frozen=True)
class Course:
    at: Callable[[np.ndarray], np.ndarray]  # a source's (time, 3) positions, from times in seconds

    @classmethod
    def straight(
        cls,
        azimuth_deg: float,
        range_km: float,
        depth_m: float,
        speed_m_s: float = 0,
        heading_deg: float = 0,
        depth_rate_m_s: float = 0,
    ) -> Course:
        """From its position at time 0."""
        angle = np.radians(heading_deg - azimuth_deg)
        velocity = np.array([speed_m_s * np.sin(angle), speed_m_s * np.cos(angle), depth_rate_m_s])
        return cls(lambda times_s: straight_line(np.array([azimuth_deg, range_km, depth_m], float), velocity, times_s))

    def when_sent(self, times_s: np.ndarray) -> np.ndarray:
        """Where the source was when the sound that arrives at these times left it."""
        return self.at(times_s - 1000 * self.at(times_s)[:, 1] / SOUND_M_S)

    def heard(self, times_s: np.ndarray) -> np.ndarray:
        """The present range, with the bearing and depth that the source had when the sound left it."""
        return np.where([False, True, False], self.at(times_s), self.when_sent(times_s))

    def truth(self, duration_s: float) -> dict[str, np.ndarray]:
        times_s = np.linspace(0, duration_s, int(np.ceil(duration_s)) + 1)
        azimuth_deg, range_km, depth_m = self.heard(times_s).T
        lead_deg = wrapped(self.at(times_s)[:, 0] - azimuth_deg)
        return {
            "time_s": times_s,
            "azimuth_deg": azimuth_deg,
            "range_km": range_km,
            "depth_m": depth_m,
            "lead_deg": lead_deg,
        }


def _with_shift(guide: Waveguide, frequencies_hz: np.ndarray) -> Waveguide:
    """A Doppler waveguide with a second parameter, the relative change of the source's frequencies."""
    k, by_speed = guide.horizontal.nominal, guide.horizontal.table[:, 1].real
    by_shift = -2 * np.pi * frequencies_hz[:, None] * by_speed / k.real  # omega / u, from k / u
    sources, receivers = (Polynomial.constant(part.nominal, 2) for part in guide.polynomials[1:])
    horizontal = Polynomial.constant(k).extended(np.stack([by_speed, by_shift], axis=1))
    return replace(guide, horizontal=horizontal, sources=sources, receivers=receivers)


def _scenario(world: World, propagator: Propagator, seed: int) -> Scenario:
    return Scenario.drawn(world, propagator, np.random.default_rng([seed, _SENSORS])).with_stated_gains(world)


class Voice:
    """One source: spectral lines, each with a slowly changing field, on the carrier exp(i omega (t - r / c)).

    Its level is constant, and gives its SNR on average over the passage.
    """

    def __init__(
        self,
        world: World,
        course: Course,
        emission: Emission,
        duration_s: float,
        rate_hz: int,
        ocean: dict[str, float],
        seed: int,
        number: int,
    ) -> None:
        signal, geometry = world.signal, Geometry(world, ocean)
        self.course, self.emission, self.rate_hz = course, emission, rate_hz
        path, radius_m = course.heard(np.linspace(0, duration_s, 1001)), np.hypot(*world.array.offsets_m.T).max()
        plan_m, far_m = 1000 * path[:, 1] * np.exp(1j * np.radians(path[:, 0])), 1000 * path[:, 1].max()
        speed_m_s, sink_m_s = (abs(np.diff(part)).max() * 1000 / duration_s for part in (plan_m, path[:, 2]))
        self.first_delay_s = 1000 * path[0, 1] / SOUND_M_S
        _check_path(geometry, path, f"source {number + 1}" if number else "the source")

        def streams(*part: int) -> np.random.Generator:
            return np.random.default_rng([seed, _OTHER_SOURCES + number if number else _FIRST_SOURCE, *part])

        self.waveform: Waveform
        if emission.spectrum == "sweeps":
            spread_s = (_SPEED_SPREAD * far_m + radius_m) / SOUND_M_S + _GUARD_S
            self.waveform = Sweeps(signal, emission, duration_s, spread_s, number)
        else:
            self.waveform = (Tones if emission.spectrum == "tones" else Broadband)(signal, emission, streams)
        lines_hz = self.waveform.frequencies_hz
        top_hz = lines_hz[-1] * (1 + speed_m_s / SOUND_M_S + 2.5 * emission.wander_percent / 100)
        if rate_hz <= 2 * top_hz:
            raise HcalocError(f"the sample rate must be over {2 * top_hz:.0f} Hz, twice the top frequency.")
        waveguide, self.names = doppler_waveguide(world, ocean, lines_hz), ["outward_m_s"]
        if emission.wander_percent:
            waveguide, self.names = _with_shift(waveguide, lines_hz), [*self.names, "shift"]
        propagator = Propagator(waveguide, lines_hz, world.array.offsets_m, geometry, tuple(self.names))
        self.scenario = _scenario(world, propagator, seed)

        swing = _SPEED_SPREAD + radius_m / (1000 * path[:, 1].min())
        drift_m_s = speed_m_s + self.waveform.wander_per_s * far_m
        turning = 2 * np.pi * lines_hz[-1] / SOUND_M_S * (swing * drift_m_s + sink_m_s)
        hop_s = min(signal.frame_s / 16, _HOP_RADIANS / (turning + 1e-9))
        hop_s = min(hop_s, _GUARD_S / 2) if len(self.waveform.calls_s) else hop_s
        self.hop = int(np.clip(hop_s * rate_hz, 1, _VALUES_AT_ONCE / len(lines_hz)))

        # A tone of amplitude A in noise of unit variance has an SNR of A^2 N / 4 in its bin of N samples.
        self.power = 2 * signal.power_of(emission) / (signal.frame_s * rate_hz)
        heard = abs(self._fields(np.linspace(0, duration_s, 32))[0]).astype(float) ** 2
        self.gain = np.sqrt(self.power / (np.sum(heard.mean(axis=(0, 2)) * self.waveform.powers) / 2))

    @property
    def calls_s(self) -> np.ndarray:
        """When the middle of each call reaches the array, at the carrier's speed."""
        times_s = self.waveform.calls_s
        for _ in range(3):  # each pass gains the source's Mach number
            times_s = self.waveform.calls_s + 1000 * self.course.at(times_s)[:, 1] / SOUND_M_S - self.first_delay_s
        return times_s

    def _fields(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (time, frequency, sensor) field without its carrier, and the carrier's delay in seconds."""
        positions = self.course.heard(times_s)
        delays_s = 1000 * positions[:, 1] / SOUND_M_S
        shifts, gained_s = self.waveform.shifts(times_s - delays_s + self.first_delay_s)
        outward_m_s = 1000 * (self.course.at(times_s + 0.5) - self.course.at(times_s - 0.5))[:, 1]
        parameters = np.column_stack([outward_m_s, shifts][: len(self.names)])
        field = self.scenario.field(Sources(positions[:, None], parameters, np.zeros(len(times_s))))
        field *= phasor(2 * np.pi * ((delays_s * (1 + shifts))[:, None] * self.waveform.frequencies_hz % 1))[..., None]
        return field, delays_s - gained_s

    def hops(self, hop: int, count: int, noise_rms: float) -> Iterator[np.ndarray]:
        """(sample, sensor), for each of `count` hops of so many samples."""
        waveform, sensors, level = self.waveform, len(self.scenario.gains), np.float32(noise_rms * self.gain)
        batch = int(np.clip(_VALUES_AT_ONCE / (len(waveform.frequencies_hz) * sensors), 1, 256))
        share, calling = (np.arange(hop, dtype=np.float32) / hop)[:, None], len(waveform.calls_s) > 0
        for first in range(0, count, batch):
            times_s = np.arange(first, min(first + batch, count) + 1) * hop / self.rate_hz
            # A call has a time of its own. Noise is the same at all times, so it keeps to the listener's frames.
            lead_s = calling * self.first_delay_s
            own_s = times_s + lead_s - calling * 1000 * self.course.at(times_s)[:, 1] / SOUND_M_S
            amplitudes = level * np.array([waveform.amplitudes(time_s) for time_s in own_s])
            fields, delays_s = np.zeros((*amplitudes.shape, sensors), np.complex64), times_s + lead_s - own_s
            if (sounding := amplitudes.any(axis=1)).any():
                fields[sounding], delays_s[sounding] = self._fields(times_s[sounding])
                fields *= amplitudes[..., None]
            cycles = (times_s + lead_s - delays_s)[:, None] * waveform.frequencies_hz
            for n, (start, stop) in enumerate(pairwise(cycles)):
                if not sounding[n : n + 2].any():
                    yield np.zeros((hop, sensors), np.float32)
                    continue
                ends = np.hstack([fields[n], fields[n + 1]]) * phasor(2 * np.pi * (start % 1))[:, None]
                phase = share * (2 * np.pi * (stop - start)).astype(np.float32)
                sound = np.cos(phase) @ np.ascontiguousarray(ends.real)
                sound -= np.sin(phase) @ np.ascontiguousarray(ends.imag)
                yield sound[:, :sensors] * (1 - share) + sound[:, sensors:] * share


def _check_path(geometry: Geometry, path: np.ndarray, name: str) -> None:
    site, deepest_m = geometry.site, geometry.floors_m(path)[:, -1]
    nearest_m = max(2 * np.hypot(*site.array.offsets_m.T).max(), site.ocean.water_depth_m)
    if not geometry.reachable(path * [1, 1, 0]).all():
        raise HcalocError(f"{name}'s path leaves the chart, or crosses land or a shoal. Change its course.")
    if not (path[:, 2].min() > 0 and (path[:, 2] <= deepest_m).all()):
        raise HcalocError(
            f"{name} must stay between the surface and the seabed, at {deepest_m.min():.4g} m. Change its depth or "
            "depth rate."
        )
    if not 1000 * path[:, 1].min() >= nearest_m:
        raise HcalocError(f"{name} must stay {nearest_m:g} m from the array. Change its range or heading.")


class Ambient:
    """The sea's noise, from a tenth under a band to a tenth over it: independent blocks that fade into each other."""

    def __init__(self, world: World, band_hz: np.ndarray, rate_hz: int, ocean: dict[str, float], seed: int) -> None:
        array, self.seed = world.array, seed
        across_m = np.hypot(2 * np.hypot(*array.offsets_m.T).max(), np.ptp(world.sensor_depths_m[0]))
        self.half = round(max(1, _CROSSINGS_A_BLOCK * across_m / SOUND_M_S) * rate_hz / 2)
        bins_hz = np.fft.rfftfreq(2 * self.half, 1 / rate_hz)[:-1]
        self.bins = np.flatnonzero((0.9 * band_hz.min() <= bins_hz) & (bins_hz <= 1.1 * band_hz.max() + bins_hz[1]))
        if len(self.bins) * array.count**2 > MAX_NOISE_VALUES:
            raise HcalocError(
                f"noise: in sound, the limit is {MAX_NOISE_VALUES:.0e} frequencies times sensors squared, "
                f"and this array needs {len(self.bins)} frequencies. Narrow the band, or simulate snapshots."
            )
        lines_hz = bins_hz[self.bins]
        guide = doppler_waveguide(world, ocean, lines_hz).nominal()
        scenario = _scenario(world, Propagator(guide, lines_hz, array.offsets_m, Geometry(world, ocean)), seed)
        self.root = np.asarray(scenario.with_ambient_noise(world).ambient_root)
        self.power = ambient_levels(world, lines_hz).sum() / self.half

    def hops(self, hop: int, count: int, noise_rms: float) -> Iterator[np.ndarray]:
        """As `Voice.hops`."""
        rng, half, sensors = np.random.default_rng([self.seed, _AMBIENT]), self.half, self.root.shape[1]
        # The squares of this taper's two halves sum to one.
        taper = noise_rms * np.sqrt(2 * half) * np.sin(np.pi * (np.arange(2 * half) + 0.5) / (2 * half))[:, None]
        spectrum = np.zeros((half + 1, sensors), np.complex64)

        def block() -> np.ndarray:
            spectrum[self.bins] = np.matvec(self.root, complex_normal(rng, (len(self.bins), sensors)))
            return (taper * np.fft.irfft(spectrum, axis=0)).astype(np.float32)

        last, ready = block(), np.zeros((0, sensors), np.float32)
        for _ in range(count):
            while len(ready) < hop:
                new = block()
                ready, last = np.vstack([ready, last[half:] + new[:half]]), new
            yield ready[:hop]
            ready = ready[hop:]


class Renderer:
    """Sums the sources and the noise."""

    def __init__(
        self,
        world: World,
        sources: Sequence[tuple[Course, Emission]],
        duration_s: float,
        rate_hz: int,
        ocean: dict[str, float],
        seed: int,
    ) -> None:
        self.rate_hz, self.seed, self.sensors = rate_hz, seed, world.array.count
        self.frame_s, self.samples = world.signal.frame_s, round(duration_s * rate_hz)
        self.voices = [Voice(world, *each, duration_s, rate_hz, ocean, seed, n) for n, each in enumerate(sources)]
        self.parts: list[Voice | Ambient] = [*self.voices]
        if world.noise.ambient:
            band_hz = np.concatenate([world.signal.tones_hz, *(each.waveform.frequencies_hz for each in self.voices)])
            self.parts.append(Ambient(world, band_hz, rate_hz, ocean, seed))
        frames, snaps = int(duration_s / self.frame_s) + 2, np.random.default_rng([seed, _SNAPS])
        self.white = self.voices[0].scenario.with_sensor_noise(world).noise_levels(snaps, frames, 1)[..., 0]
        self.noise_rms = min(
            _RMS / np.sqrt(1 + sum(part.power for part in self.parts)), _LOUDEST_RMS / self.white.max()
        )

    def chunks(self) -> Iterator[np.ndarray]:
        """(sample, sensor), one hop at a time."""
        noise, hop = np.random.default_rng([self.seed, _WHITE]), min(voice.hop for voice in self.voices)
        count = -(-self.samples // hop)
        for n, parts in enumerate(zip(*(part.hops(hop, count, self.noise_rms) for part in self.parts))):
            frames = ((n * hop + np.arange(hop)) / (self.frame_s * self.rate_hz)).astype(int)
            white = np.float32(self.noise_rms) * self.white[frames] * noise.standard_normal(parts[0].shape, np.float32)
            yield sum(parts, white)[: self.samples - n * hop]
