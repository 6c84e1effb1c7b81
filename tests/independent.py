"""A recording made straight from the mode sum, with none of the package's rendering."""

import numpy as np

from hcaloc_py.propagation import kraken

_ENVELOPE_HZ = 40


def course(times_s, azimuth_deg, range_km, speed_m_s, heading_deg):
    """North + i east, in metres."""
    start = 1000 * range_km * np.exp(1j * np.radians(azimuth_deg))
    return start + speed_m_s * np.exp(1j * np.radians(heading_deg)) * np.asarray(times_s)


def render(config, path, depth_m, duration_s=120, rate_hz=1000, seed=0, level=1.0):
    """(sample, sensor): steady tones from a source on this `course`, in noise at the config's SNR."""
    rng, times_s = np.random.default_rng(seed), np.arange(duration_s * rate_hz) / rate_hz
    coarse_s = np.arange(duration_s * _ENVELOPE_HZ + 1) / _ENVELOPE_HZ
    east, north = config.array.offsets_m.T
    distance_m = abs(course(coarse_s, *path)[:, None] - (north + 1j * east))
    before, share = np.divmod(times_s * _ENVELOPE_HZ, 1)
    before, share = before.astype(int), share[:, None].astype(np.float32)
    sound = np.zeros((len(times_s), len(east)), np.float32)
    for frequency in config.signal.tones_hz if level else ():
        modes = kraken.solve(
            config.ocean, frequency, np.array([depth_m, *config.array.depths_m(config.ocean.water_depth_m)])
        )
        field = sum(
            source * receivers * np.exp(-1j * k * distance_m) / np.sqrt(k * distance_m)
            for k, source, receivers in zip(modes.wavenumbers, modes.shapes[0], modes.shapes[1:].T)
        ).astype(np.complex64)
        carrier = np.exp(2j * np.pi * (frequency * times_s + rng.random())).astype(np.complex64)[:, None]
        sound += ((field[before] * (1 - share) + field[before + 1] * share) * carrier).real
    power = 2 * len(config.signal.tones_hz) * config.signal.bin_snr / (config.signal.frame_s * rate_hz)
    sound *= level * np.sqrt(power) / (sound.std() or 1)
    return 0.03 * (sound + rng.standard_normal(sound.shape, np.float32))
