"""Recordings made of plane waves and noise, in closed form."""

import numpy as np
import soundfile
from scipy import fft

RATE_HZ = 1000


def ring(sensors, radius_m, depth_m=50):
    """(sensor, 3): east, north and depth."""
    angle = 2 * np.pi * np.arange(sensors) / sensors
    return np.column_stack([radius_m * np.sin(angle), radius_m * np.cos(angle), np.full(sensors, depth_m)])


def leads_s(positions, azimuth_deg, elevation_deg=0):
    """How much sooner each sensor hears a wave that comes from this bearing, and this far above the horizontal."""
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    towards = [np.sin(azimuth) * np.cos(elevation), np.cos(azimuth) * np.cos(elevation), -np.sin(elevation)]
    return (positions - positions.mean(axis=0)) @ towards / 1500


def noise(seconds, sensors, seed):
    return np.random.default_rng(seed).standard_normal((round(seconds * RATE_HZ), sensors), np.float32)


def tone(sound, frequency_hz, bin_db, leads, wander=0.0, period_s=200, phase=0.0):
    """Add one to `sound`. Its level is over that of `noise` in the bin of an untapered frame of 5.4 s."""
    times_s, swing = np.arange(len(sound)) / RATE_HZ, 2 * np.pi / period_s
    cycles = frequency_hz * (times_s + wander / swing * np.sin(swing * times_s + phase))
    wave = np.sqrt(4 * 10 ** (bin_db / 10) / 5400) * np.exp(2j * np.pi * cycles)
    field = np.exp(2j * np.pi * frequency_hz * leads)
    sound += np.float32([wave.real, -wave.imag]).T @ np.float32([field.real, field.imag])


def shaped(sound, gain):
    """Filtered by `gain`, a function of (frequency, 1) hertz."""
    gains = gain(fft.rfftfreq(len(sound), 1 / RATE_HZ)[:, None]).astype(np.complex64)
    return fft.irfft(fft.rfft(sound, axis=0) * gains, len(sound), axis=0)


def ship(seconds, positions, azimuth_deg, level_db, seed, band_hz=(80, 320)):
    """Noise on one bearing, by four paths whose echoes ripple its spectrum. Its level is over that of `noise`."""
    paths = [(2, 0.0, 0.6), (-6, 0.021, -0.6), (11, 0.057, 0.4), (-15, 0.13, -0.35)]

    def gain(hz):
        field = sum(
            size * np.exp(2j * np.pi * hz * (leads_s(positions, azimuth_deg, elevation_deg) - delay_s))
            for elevation_deg, delay_s, size in paths
        )
        return 10 ** (level_db / 20) * field * ((hz > band_hz[0]) & (hz < band_hz[1]))

    return shaped(noise(seconds, 1, seed), gain)


def sweep(sound, start_s, leads, size, band_hz=(110, 275), lasts_s=1.5):
    """Add one to `sound`."""
    rows = slice(max(0, round((start_s - 0.5) * RATE_HZ)), round((start_s + lasts_s + 0.5) * RATE_HZ))
    times_s = (np.arange(len(sound))[rows] / RATE_HZ - start_s)[:, None] + leads
    cycles = band_hz[0] * times_s + np.ptp(band_hz) / lasts_s * times_s**2 / 2
    sound[rows] += size * np.sin(2 * np.pi * cycles) * ((times_s > 0) & (times_s < lasts_s))


def save(path, sound):
    soundfile.write(path, sound / 1000, RATE_HZ, "FLOAT")
    return path


def save_table(path, positions):
    np.savetxt(path, positions, "%.3f", ",", header="x_m,y_m,z_m", comments="")
    return path
