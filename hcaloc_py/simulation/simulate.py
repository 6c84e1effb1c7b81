"""Simulated snapshots: the paper's Eq. 1."""

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.config.uncertainty import Uncertainty
from hcaloc_py.frontend.snapshots import Snapshots
from hcaloc_py.propagation.field import Sources, pressure
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.tracks import Draw, Track, generator


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Circular Gaussian values of unit power."""
    values = rng.standard_normal((*shape, 2), np.float32)
    values *= np.float32(np.sqrt(0.5))
    return values.view(np.complex64)[..., 0]


def at_snr(field: np.ndarray, bin_snr: float | np.ndarray) -> np.ndarray:
    """Scale each frame of (frame, frequency, sensor) so that its mean power over unit noise is `bin_snr`."""
    field = field / abs(field).max(axis=(1, 2), keepdims=True)  # a distant field's square could underflow
    gain = np.sqrt(bin_snr / np.mean(abs(field) ** 2, axis=(1, 2)))
    return field * gain.astype(np.float32)[:, None, None]


def sensor_errors(
    uncertainty: Uncertainty, offsets_m: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Where the sensors really are, and their complex gains."""
    east, north, gain, phase = rng.standard_normal((4, len(offsets_m)))
    gains = 10 ** (gain * uncertainty.sensor_gain_db / 20)
    gains = gains * np.exp(1j * np.radians(phase * uncertainty.sensor_phase_deg))
    return offsets_m + uncertainty.sensor_position_m * np.column_stack([east, north]), gains.astype(np.complex64)


def true_ocean(config: Config, track: Track) -> dict[str, float]:
    """Offsets of the uncertain parameters in this track's own ocean."""
    rng = generator(config, track.split, track.index, Draw.OCEAN)
    # Every parameter takes a draw, so that adding an uncertainty leaves the others' values as they were.
    draws = {name: rng.uniform(-1, 1) for name in Uncertainty.model_fields}
    return {name: draws[name] * width for name, width in config.uncertainty.half_widths().items()}


class Simulator:
    """Simulates tracks with the solver's own modes, never with a surrogate."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._solved: tuple[dict[str, float], Waveguide] | None = None

    def waveguide(self, track: Track) -> Waveguide:
        offsets = true_ocean(self.config, track)
        if self._solved is None or self._solved[0] != offsets:
            self._solved = offsets, solve_waveguide(self.config, offsets)
        return self._solved[1]

    def snapshots(self, track: Track) -> Snapshots:
        config, signal = self.config, self.config.signal
        span, count = (signal.snapshots, 1) if signal.sliding else (1, signal.snapshots)
        positions = track.at(np.arange(track.frames + span - 1) - (span - 1) / 2)
        rng = generator(config, track.split, track.index, Draw.SENSORS)
        offsets_m, gains = sensor_errors(config.uncertainty, config.array.offsets_m, rng)
        field = gains * pressure(self.waveguide(track), offsets_m, Sources.at(positions))

        rng = generator(config, track.split, track.index, Draw.NOISE)
        frames, frequencies, sensors = field.shape
        values = complex_normal(rng, (frames, frequencies, sensors, count))
        amplitudes = complex_normal(rng, (frames, frequencies, 1, count))
        if signal.impulsive_fraction:
            snaps = rng.random((frames, 1, sensors, count)) < signal.impulsive_fraction
            values *= np.where(snaps, np.float32(10 ** (signal.impulsive_db / 20)), np.float32(1))
        values += at_snr(field, signal.bin_snr)[..., None] * amplitudes
        return Snapshots(values, count, span)
