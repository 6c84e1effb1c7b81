"""A moving source in the time domain, Doppler included."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S, straight_line, wrapped
from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.numerics import phasor
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.geometry import Geometry
from hcaloc_py.propagation.moving import doppler_waveguide
from hcaloc_py.simulation.scenario import Scenario, complex_normal

_RMS, _LOUDEST_RMS = 0.05, 0.2  # of full scale: the whole sound, and a snap
_HOP_RADIANS = 0.2  # the most that a mode's phase turns, against the carrier's, between two solved positions
_VALUES_AT_ONCE = 2**21
_BAND_MARGIN_BINS = 8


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
    ) -> "Course":
        """From its position at time 0."""
        angle = np.radians(heading_deg - azimuth_deg)
        velocity = np.array([speed_m_s * np.sin(angle), speed_m_s * np.cos(angle), depth_rate_m_s])
        return cls(lambda times_s: straight_line(np.array([azimuth_deg, range_km, depth_m], float), velocity, times_s))

    def heard(self, times_s: np.ndarray) -> np.ndarray:
        """The present range, with the bearing and depth that the source had when the sound left it."""
        now = self.at(times_s)
        then = self.at(times_s - 1000 * now[:, 1] / SOUND_M_S)
        return np.column_stack([then[:, 0], now[:, 1], then[:, 2]])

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


class Renderer:
    """Sums spectral lines, each with a slowly changing field, on the carrier exp(i omega (t - r / c)).

    Tones are steady lines. A broadband source has a line in each FFT bin, with a new amplitude in each frame.
    The source's level is constant, and gives the config's SNR on average over the passage.
    """

    def __init__(
        self,
        site: Site,
        course: Course,
        duration_s: float,
        rate_hz: int,
        broadband: bool,
        ocean: dict[str, float],
        seed: int,
    ) -> None:
        signal = site.signal
        self.course, self.rate_hz, self.seed, self.broadband = course, rate_hz, seed, broadband
        self.frame_s, self.samples = signal.frame_s, round(duration_s * rate_hz)
        self.frequencies_hz = signal.tones_hz
        if broadband:
            low, high = signal.tones_hz[[0, -1]] * self.frame_s
            self.frequencies_hz = (
                np.arange(max(low - _BAND_MARGIN_BINS, 0.9 * low), high + _BAND_MARGIN_BINS) / self.frame_s
            )
        path = course.heard(np.linspace(0, duration_s, 1001))
        plan_m = 1000 * path[:, 1] * np.exp(1j * np.radians(path[:, 0]))
        speed_m_s, sink_m_s = (abs(np.diff(part)).max() * 1000 / duration_s for part in (plan_m, path[:, 2]))
        self._check(Geometry(site, ocean), path, speed_m_s)
        waveguide = doppler_waveguide(site, ocean, self.frequencies_hz)
        propagator = Propagator(
            waveguide, self.frequencies_hz, site.array.offsets_m, Geometry(site, ocean), ("outward_m_s",)
        )
        self.scenario = Scenario.drawn(site, propagator, self._generator(0)).with_stated_gains(site)
        self.snaps = self.scenario.noise_levels(self._generator(3), int(duration_s / self.frame_s) + 2, 1)[..., 0]

        swing = 0.15 + np.hypot(*site.array.offsets_m.T).max() / (1000 * path[:, 1].min())
        turning = 2 * np.pi * self.frequencies_hz[-1] / SOUND_M_S * (swing * speed_m_s + sink_m_s)
        hop_s = min(self.frame_s / 16, _HOP_RADIANS / (turning + 1e-9))
        self.hop = int(np.clip(hop_s * rate_hz, 1, _VALUES_AT_ONCE / len(self.frequencies_hz)))

        # A tone of amplitude A in noise of unit variance has an SNR of A^2 N / 4 in its bin of N samples.
        tones_power = 2 * len(signal.tones_hz) * signal.bin_snr / (self.frame_s * rate_hz)
        lines_power = (
            len(self.frequencies_hz)
            / 2
            * np.mean(abs(self._fields(np.linspace(0, duration_s, 32))[0]).astype(float) ** 2)
        )
        self.noise_rms = min(_RMS / np.sqrt(1 + tones_power), _LOUDEST_RMS / self.snaps.max())
        self.source_level = np.float32(self.noise_rms * np.sqrt(tones_power / lines_power))

    def _check(self, geometry: Geometry, path: np.ndarray, speed_m_s: float) -> None:
        site, deepest_m = geometry.site, geometry.floors_m(path)[:, -1]
        nearest_m = max(2 * np.hypot(*site.array.offsets_m.T).max(), site.ocean.water_depth_m)
        top_hz = self.frequencies_hz[-1] * (1 + speed_m_s / SOUND_M_S)
        if not geometry.reachable(path * [1, 1, 0]).all():
            raise HcalocError("the source's path leaves the chart, or crosses land or a shoal. Change its course.")
        if not (path[:, 2].min() > 0 and (path[:, 2] <= deepest_m).all()):
            raise HcalocError(
                f"the source must stay between the surface and the seabed, at {deepest_m.min():.4g} m. Change its "
                "depth or depth rate."
            )
        if not 1000 * path[:, 1].min() >= nearest_m:
            raise HcalocError(f"the source must stay {nearest_m:g} m from the array. Change its range or heading.")
        if self.rate_hz <= 2 * top_hz:
            raise HcalocError(f"the sample rate must be over {2 * top_hz:.0f} Hz, twice the top frequency.")

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def _fields(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (time, frequency, sensor) field without its carrier, and the carrier's delay in seconds."""
        positions = self.course.heard(times_s)
        outward_m_s = 1000 * (self.course.at(times_s + 0.5) - self.course.at(times_s - 0.5))[:, 1:2]
        field = self.scenario.field(Sources(positions[:, None], outward_m_s, np.zeros(len(times_s))))
        delays_s = 1000 * positions[:, 1] / SOUND_M_S
        field *= phasor(2 * np.pi * (delays_s[:, None] * self.frequencies_hz % 1))[..., None]
        return field, delays_s

    def _amplitudes(self, time_s: float) -> np.ndarray:
        if not self.broadband:
            return phasor(self._generator(1).uniform(0, 2 * np.pi, len(self.frequencies_hz)))
        frame, share = divmod(time_s / self.frame_s, 1)
        old, new = (complex_normal(self._generator(1, int(frame) + n), self.frequencies_hz.shape) for n in (0, 1))
        return np.float32(np.cos(share * np.pi / 2)) * old + np.float32(np.sin(share * np.pi / 2)) * new

    def chunks(self) -> Iterator[np.ndarray]:
        """(sample, sensor), one hop at a time."""
        noise, sensors = self._generator(2), len(self.scenario.gains)
        hops = -(-self.samples // self.hop)
        batch = int(np.clip(_VALUES_AT_ONCE / (len(self.frequencies_hz) * sensors), 1, 256))
        share = (np.arange(self.hop, dtype=np.float32) / self.hop)[:, None]
        for first in range(0, hops, batch):
            times_s = np.arange(first, min(first + batch, hops) + 1) * self.hop / self.rate_hz
            fields, delays_s = self._fields(times_s)
            fields *= self.source_level * np.array([self._amplitudes(time_s) for time_s in times_s])[..., None]
            cycles = (times_s - delays_s)[:, None] * self.frequencies_hz
            for hop, (start, stop) in enumerate(pairwise(cycles)):
                ends = np.hstack([fields[hop], fields[hop + 1]]) * phasor(2 * np.pi * (start % 1))[:, None]
                phase = share * (2 * np.pi * (stop - start)).astype(np.float32)
                sound = np.cos(phase) @ np.ascontiguousarray(ends.real) - np.sin(phase) @ np.ascontiguousarray(
                    ends.imag
                )
                sound = sound[:, :sensors] * (1 - share) + sound[:, sensors:] * share
                frames = (((first + hop) * self.hop + np.arange(self.hop)) / (self.frame_s * self.rate_hz)).astype(int)
                sound += (
                    np.float32(self.noise_rms) * self.snaps[frames] * noise.standard_normal(sound.shape, np.float32)
                )
                yield sound[: self.samples - (first + hop) * self.hop]
