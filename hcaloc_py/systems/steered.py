"""The steered network's targets, and the simulated examples that it is trained on."""

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.conditioning import TINY, power
from hcaloc_py.frontend.snapshots import CONTEXT
from hcaloc_py.frontend.steered import beam_statistics, feature_rows
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.kaldi.network import Layout
from hcaloc_py.propagation.field import Sources, pressure
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.simulate import at_snr, complex_normal, sensor_errors

LAYOUT = Layout(spliced_layers=0, input_scale=1.0, first_layer_init=0.2)

_BATCH = 20
_OCEAN_WEIGHT = 0.3
_TONE_SPREAD_DB = 6
_NOISE_POOL = 2**22


class Targets:
    """Outputs of like size: bearing less the scan's, range, depth, then each uncertain ocean parameter."""

    def __init__(self, config: Config, steering: Steering) -> None:
        cell_deg = 360 / steering.bearing_cells
        # Unless the array is isotropic, the scan mistakes some of the phase speed for bearing.
        self.bearing_deg = cell_deg if steering.isotropic else 4 * cell_deg
        limits = np.array([config.source.range_km, config.source.depth_m])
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

    def __init__(self, config: Config, waveguide: Waveguide) -> None:
        self.config = config
        self.waveguide = waveguide.audible(config.source, 1e-5)
        self.steering = Steering(config, waveguide)
        self.scan = BearingScan(self.steering, 0)
        self.targets = Targets(config, self.steering)

    def make(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Features and targets."""
        # Drawing noise would take most of the time, so examples read it from random places in one pool.
        config = self.config
        size = len(config.signal.tones_hz) * config.array.count * (2 * CONTEXT + 1) * config.signal.snapshots
        pool = complex_normal(rng, (_NOISE_POOL + size,))
        batches = [self._batch(rng, pool, min(_BATCH, count - start)) for start in range(0, count, _BATCH)]
        features, targets = map(np.concatenate, zip(*batches))
        return features, targets

    def _batch(self, rng: np.random.Generator, pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        config, signal, source = self.config, self.config.signal, self.config.source
        recorded = rng.random() < config.steered.recording_share
        low, high = source.limits
        # A little beyond the limits, so that sources at the limits are not pulled inward.
        margin = np.minimum(0.02 * (high - low), low / 2)
        positions = rng.uniform(low - margin, high + margin, (count, 3))
        positions[:, 2] = positions[:, 2].clip(max=self.waveguide.max_depth_m)
        oceans = rng.uniform(-1, 1, (count, self.waveguide.parameter_count))
        outward_m_s = config.top_speed_m_s * rng.random(count) * np.cos(rng.uniform(0, np.pi, count))
        # The stretch of a real moving source follows its speed. Other renderings, and clocks, differ.
        stretch = recorded * config.top_speed_m_s / SOUND_M_S * rng.uniform(-1, 1, count)

        times = np.arange(-CONTEXT, CONTEXT + 1)
        path = np.repeat(positions[:, None], len(times), axis=1)
        path[..., 1] += outward_m_s[:, None] * times * signal.frame_s / 1000
        offsets_m, gains = sensor_errors(config.uncertainty, config.array.offsets_m, rng)
        sources = Sources(path.reshape(-1, 3), oceans.repeat(len(times), axis=0), stretch.repeat(len(times)))
        field = gains * pressure(self.waveguide, offsets_m, sources)
        tone_db = rng.uniform(0, _TONE_SPREAD_DB, (count, 1)) * rng.standard_normal((count, field.shape[1]))
        field *= (10 ** (tone_db / 20)).astype(np.float32).repeat(len(times), axis=0)[..., None]
        snr = signal.bin_snr * 10 ** (rng.uniform(*config.steered.snr_spread_db, count) / 10)
        field = at_snr(field, snr.repeat(len(times))).reshape(count, len(times), *field.shape[1:])

        # Each of the five frames' fields drives its own snapshots.
        columns = 1 if recorded else signal.snapshots
        amplitudes = complex_normal(rng, (count, field.shape[2], 1, len(times) * columns))
        amplitudes = amplitudes * np.eye(len(times), dtype=np.float32).repeat(columns, axis=1)
        values = np.moveaxis(field, 1, -1) @ amplitudes
        for example, start in zip(values, rng.integers(_NOISE_POOL, size=count)):
            example += pool[start : start + example.size].reshape(example.shape)
        if recorded:
            values *= rng.random((count, 1, values.shape[2], 1)) > rng.uniform(0, 0.08)

        azimuth_deg, range_km = self._scanned(rng, positions, field[:, CONTEXT])
        statistics = beam_statistics(self.steering, values, azimuth_deg, range_km)
        features = feature_rows(self.steering, *statistics, azimuth_deg, range_km)
        return features, self.targets.encode(positions, oceans, azimuth_deg)

    def _scanned(
        self, rng: np.random.Generator, positions: np.ndarray, field: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the bearing scan would find, give or take its noise."""
        steering, zones_km = self.steering, self.steering.zones_km
        if steering.isotropic and len(zones_km) == 1:  # by symmetry the scan has no bias, so skip it
            azimuth_deg, range_km = positions[:, 0], np.full(len(field), zones_km[0])
        else:
            columns = field / np.sqrt(power(field) + TINY)[..., None]
            azimuth_deg, _, range_km = self.scan.find(columns[..., None], reach=0)
        jitter = rng.standard_normal(len(field)) * 0.25 * rng.random(len(field)) ** 2 * 360 / steering.bearing_cells
        return np.nan_to_num(steering.shape.reported_deg(azimuth_deg + jitter)), range_km
