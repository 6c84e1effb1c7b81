"""The steered network's targets, and the simulated examples that it is trained on."""

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.config.systems import Steered
from hcaloc_py.errors import HcalocError
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.conditioning import blank_impulses
from hcaloc_py.frontend.steered import beam_statistics, feature_rows
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.numerics import TINY, power
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.family import from_uniform
from hcaloc_py.propagation.field import Propagator, Sources, at_snr
from hcaloc_py.propagation.geometry import NO_WATER
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.scenario import Scenario, WhiteNoise, complex_normal

_BATCH, _MOST_DRAWS = 20, 1000
_OCEAN_WEIGHT = 0.3
_TONE_SPREAD_DB = 6
_UNCALIBRATED = 0.3  # the most of the sensors' spreads that calibration leaves, from one bearing
_COUPLED = 0.2  # the most of the field's amplitude, in tracks with internal waves of a metre
_NOISE_POOL = 2**22


class Targets:
    """Outputs of like size: bearing less the scan's, range, depth, then each uncertain ocean parameter."""

    def __init__(self, site: Site, steering: Steering) -> None:
        cell_deg = 360 / steering.bearing_cells
        # Unless the array is isotropic, the scan mistakes some of the phase speed for bearing.
        self.bearing_deg = cell_deg if steering.isotropic else 4 * cell_deg
        limits = np.array([site.source.range_km, site.source.depth_m])
        self.limits = limits.T
        self.shape = steering.shape
        self.centre = np.array([0, *limits.mean(axis=1)])
        self.scale = np.array([self.bearing_deg, *np.ptp(limits, axis=1) / 4])

    def encode(self, positions: np.ndarray, oceans: np.ndarray, scanned_deg: np.ndarray) -> np.ndarray:
        offsets = np.column_stack([self.shape.difference_deg(positions[:, 0], scanned_deg), positions[:, 1:]])
        offsets = np.nan_to_num(offsets)
        return np.column_stack([((offsets - self.centre) / self.scale).clip(-3, 3), _OCEAN_WEIGHT * oceans])

    def decode(self, outputs: np.ndarray, scanned_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions = self.centre + self.scale * outputs[:, :3]
        positions[:, 0] = (positions[:, 0] + scanned_deg) % 360
        positions[:, 1:] = positions[:, 1:].clip(*self.limits)
        return positions, (outputs[:, 3:] / _OCEAN_WEIGHT).clip(-1, 1)


class ExampleMaker:
    """Each example is a source of its own, in an ocean of its own, heard over five frames."""

    def __init__(self, site: Site, settings: Steered, waveguide: Waveguide) -> None:
        self.site, self.settings = site, settings
        self.propagator = Propagator.of(site, waveguide.audible(site.source, 1e-5))
        self.steering = Steering(site, waveguide)
        self.scan = BearingScan(self.steering, 0)
        self.targets = Targets(site, self.steering)

    def make(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Features and targets."""
        # Drawing noise would take most of the time, so each frame reads it from a random place in one pool.
        signal = self.site.signal
        pool = complex_normal(rng, (_NOISE_POOL + len(signal.tones_hz) * self.site.array.count * signal.snapshots,))

        def white(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
            frames = np.lib.stride_tricks.sliding_window_view(pool, int(np.prod(shape[1:])))
            return frames[rng.integers(_NOISE_POOL, size=shape[0])].reshape(shape)

        batches = [self._batch(rng, white, min(_BATCH, count - start)) for start in range(0, count, _BATCH)]
        features, targets = map(np.concatenate, zip(*batches))
        return features, targets

    def _batch(self, rng: np.random.Generator, white: WhiteNoise, count: int) -> tuple[np.ndarray, np.ndarray]:
        site, signal = self.site, self.site.signal
        recorded = rng.random() < self.settings.recording_share
        positions, names = self._positions(rng, count), self.propagator.ocean_names
        oceans = from_uniform(names, rng.uniform(-1, 1, (count, len(names))))
        outward_m_s = site.top_speed_m_s * rng.random(count) * np.cos(rng.uniform(0, np.pi, count))
        # A moving source's Doppler factor follows its speed, but a clock's error does not.
        doppler = recorded * site.top_speed_m_s / SOUND_M_S * rng.uniform(-1, 1, count)

        times = np.arange(-CONTEXT, CONTEXT + 1)
        paths = np.repeat(positions[:, None], len(times), axis=1)
        paths[..., 1] += outward_m_s[:, None] * times * signal.frame_s / 1000
        # A network hears an array that has been calibrated, which a vertical line hardly can be.
        scenario = Scenario.drawn(
            site, self.propagator, rng, 1 if site.array.upright else rng.uniform(0, _UNCALIBRATED)
        )
        field = scenario.field(Sources(paths, oceans, doppler))
        if site.range_dependent and names:
            field += self._coupled(rng, paths.reshape(-1, 3), field, len(times))
        tone_db = rng.uniform(0, _TONE_SPREAD_DB, (count, 1)) * rng.standard_normal((count, field.shape[1]))
        field *= (10 ** (tone_db / 20)).astype(np.float32).repeat(len(times), axis=0)[..., None]
        snr = signal.bin_snr * 10 ** (rng.uniform(*self.settings.snr_spread_db, count) / 10)
        field = at_snr(field, snr.repeat(len(times)))

        values = scenario.snapshots([field], 1 if recorded else signal.snapshots, rng, white)
        # The five frames' snapshots go side by side.
        values = np.moveaxis(values.reshape(count, len(times), *values.shape[1:]), 1, 3)
        values = values.reshape(*values.shape[:3], -1)
        if signal.impulsive_fraction:
            blank_impulses(values, np.ones(values.shape[2], bool), 2)
        if recorded:
            values *= rng.random((count, 1, values.shape[2], 1)) > rng.uniform(0, 0.08)

        azimuth_deg, range_km = self._scanned(rng, positions, field[CONTEXT :: len(times)])
        statistics = beam_statistics(self.steering, values, azimuth_deg, range_km)
        features = feature_rows(self.steering, *statistics, azimuth_deg, range_km)
        return features, self.targets.encode(positions, oceans, azimuth_deg)

    def _coupled(self, rng: np.random.Generator, positions: np.ndarray, field: np.ndarray, frames: int) -> np.ndarray:
        """What a sea that changes along the path adds to adiabatic modes: random ones, steady through a window."""
        steering, count = self.steering, len(field) // frames
        amplitudes = complex_normal(rng, (count, *steering.mode_powers.shape)) * np.sqrt(
            steering.mode_powers, dtype=np.float32
        )
        beams = steering.mode_beams(positions[:, 0], positions[:, 1])
        amplitudes = amplitudes.repeat(frames, axis=0) / np.sqrt(power(beams) + TINY)
        shares = rng.uniform(0, _COUPLED, count).astype(np.float32).repeat(frames)[:, None, None]
        # They keep step with the first mode as the source moves.
        reference = np.vecdot(beams[:, :, 0].conj(), field)[..., None]
        return np.vecmat(amplitudes, beams).conj() * shares * np.sqrt(power(field))[..., None] * np.sign(reference)

    def _positions(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """A little beyond the limits, so that sources at the limits are not pulled inward."""
        low, high = self.site.source.limits
        margin, found = np.minimum(0.02 * (high - low), low / 2), np.zeros((0, 3))
        for _ in range(_MOST_DRAWS):
            drawn = rng.uniform(low - margin, high + margin, (count, 3))
            found = np.vstack([found, drawn[self.propagator.geometry.reachable(drawn)]])
            if len(found) >= count:
                return found[:count]
        raise HcalocError(f"source: {NO_WATER}")

    def _scanned(
        self, rng: np.random.Generator, positions: np.ndarray, field: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the bearing scan would find, give or take its noise."""
        steering, zones_km = self.steering, self.steering.zones_km
        if steering.ring_like and len(zones_km) == 1:  # by symmetry the scan has no bias, so skip it
            azimuth_deg, range_km = positions[:, 0], np.full(len(field), zones_km[0])
        else:
            columns = field / np.sqrt(power(field) + TINY)[..., None]
            azimuth_deg, _, range_km = self.scan.find(columns[..., None], reach=0).best
        jitter = rng.standard_normal(len(field)) * 0.25 * rng.random(len(field)) ** 2 * 360 / steering.bearing_cells
        return np.nan_to_num(steering.shape.reported_deg(azimuth_deg + jitter)), range_km
