"""The one simulator behind snapshots, sound and training examples: an array as it really lies, its ocean and noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.config.schema import Signal, Site, World
from hcaloc_py.config.uncertainty import TILT
from hcaloc_py.propagation.field import Propagator, Sources, at_snr
from hcaloc_py.propagation.geometry import LEANING
from hcaloc_py.simulation.noise import ambient_covariance, sensor_levels, square_root

WhiteNoise = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Circular Gaussian values of unit power."""
    values = rng.standard_normal((*shape, 2), np.float32)
    values *= np.float32(np.sqrt(0.5))
    return values.view(np.complex64)[..., 0]


def at_levels(field: np.ndarray, bin_snrs: np.ndarray) -> np.ndarray:
    """As `at_snr`, for a source whose frequencies have these shares of its power."""
    if not bin_snrs.any():
        return np.zeros_like(field)
    return at_snr(field * np.sqrt(bin_snrs / bin_snrs.max(), dtype=np.float32)[:, None], float(bin_snrs.mean()))


@dataclass(frozen=True)
class Scenario:
    signal: Signal
    propagator: Propagator  # with the sensors where they really are
    gains: np.ndarray  # (sensor,) complex
    sensor_noise: np.ndarray | None = None  # (sensor,): the amplitude of each one's white noise, if they differ
    ambient_root: np.ndarray | None = None  # (frequency, sensor, sensor): a root of the covariance of the sea's noise

    @classmethod
    def drawn(cls, site: Site, propagator: Propagator, rng: np.random.Generator, share: float = 1) -> Scenario:
        """With each sensor's errors drawn from this share of the site's spreads."""
        spread = site.uncertainty
        east, north, gain, phase = share * rng.standard_normal((4, len(propagator.offsets_m)))
        gains = 10 ** (gain * spread.sensor_gain_db / 20) * np.exp(1j * np.radians(phase * spread.sensor_phase_deg))
        offsets_m = propagator.offsets_m + spread.sensor_position_m * np.column_stack([east, north])
        geometry = propagator.geometry
        if TILT in geometry.fixed:  # an estimator fits the lean toward the source, but a current sets it any way
            angle = rng.uniform(0, np.pi)
            offsets_m += geometry.nearer_m((), np.zeros((1, 0))).T * [np.sin(angle), np.cos(angle)]
            geometry = replace(geometry, fixed={**geometry.fixed, **dict.fromkeys(LEANING, 0)})
        return cls(site.signal, replace(propagator, offsets_m=offsets_m, geometry=geometry), gains.astype(np.complex64))

    def with_stated_gains(self, site: Site) -> Scenario:
        """As it is recorded. A network trains without them, since it hears sound that has been divided by them."""
        return replace(self, gains=self.gains * site.array.complex_gains)

    def with_sensor_noise(self, world: World) -> Scenario:
        return replace(self, sensor_noise=sensor_levels(world) if world.noise.sensor_spread_db else None)

    def with_ambient_noise(self, world: World) -> Scenario:
        """At the propagator's frequencies."""
        if not world.noise.ambient:
            return self
        return replace(self, ambient_root=self.gains[:, None] * square_root(ambient_covariance(world, self.propagator)))

    def field(self, sources: Sources) -> np.ndarray:
        """(path x point, frequency, sensor), as the sensors give it."""
        return self.gains * self.propagator.replicas(sources, self.propagator.frequencies_hz)

    def noise_levels(self, rng: np.random.Generator, frames: int, count: int) -> np.ndarray:
        """(frame, sensor, snapshot): the white noise's amplitude, which a snap raises at all frequencies."""
        snaps = rng.random((frames, len(self.gains), count)) < self.signal.impulsive_fraction
        levels = np.where(snaps, np.float32(10 ** (self.signal.impulsive_db / 20)), np.float32(1))
        return levels if self.sensor_noise is None else levels * self.sensor_noise[:, None]

    def snapshots(
        self, fields: list[np.ndarray], count: int, rng: np.random.Generator, white: WhiteNoise = complex_normal
    ) -> np.ndarray:
        """(frame, frequency, sensor, snapshot), from each source's field over unit noise (docs/methods.md, Eq. 2)."""
        frames, frequencies, sensors = fields[0].shape
        values = white(rng, (frames, frequencies, sensors, count))
        amplitudes = [complex_normal(rng, (frames, frequencies, 1, count)) for _ in fields]
        if self.signal.impulsive_fraction or self.sensor_noise is not None:
            values *= self.noise_levels(rng, frames, count)[:, None]
        if self.ambient_root is not None:
            values += self.ambient_root @ white(rng, values.shape)
        for field, amplitude in zip(fields, amplitudes):
            values += field[..., None] * amplitude
        return values
