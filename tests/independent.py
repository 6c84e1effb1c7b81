"""Recordings made straight from the mode sum, with none of the package's rendering: tones, noise and calls."""

from functools import cache

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from hcaloc_py.propagation import kraken

_ENVELOPE_HZ = 40
_NODE_HZ = 8
_LEAD_M_S = 1530  # the delay that is taken out of a call, so that it arrives just after it is made


@cache
def _solved(ocean, frequency_hz, depths_m):
    return kraken.solve(ocean, frequency_hz, np.array(depths_m))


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
        modes = _solved(config.ocean, frequency, (depth_m, *config.array.depths_m(config.ocean.water_depth_m)))
        envelope = sum(
            source * receivers * np.exp(-1j * k * distance_m) / np.sqrt(k * distance_m)
            for k, source, receivers in zip(modes.wavenumbers, modes.shapes[0], modes.shapes[1:].T)
        ).astype(np.complex64)
        carrier = np.exp(2j * np.pi * (frequency * times_s + rng.random())).astype(np.complex64)[:, None]
        sound += ((envelope[before] * (1 - share) + envelope[before + 1] * share) * carrier).real
    power = 2 * len(config.signal.tones_hz) * config.signal.bin_snr / (config.signal.frame_s * rate_hz)
    sound *= level * np.sqrt(power) / (sound.std() or 1)
    return 0.03 * (sound + rng.standard_normal(sound.shape, np.float32))


def field(config, position, frequencies_hz, ocean=None):
    """(frequency, sensor), of a still source. Each mode is a spline through KRAKEN's, from where it is trapped."""
    azimuth_deg, range_km, depth_m = position
    ocean, (east, north) = ocean or config.ocean, config.array.offsets_m.T
    distance_m = abs(1000 * range_km * np.exp(1j * np.radians(azimuth_deg)) - (north + 1j * east))
    step_hz = min(_NODE_HZ, frequencies_hz.min() / 12)
    nodes_hz = step_hz * np.arange(frequencies_hz.min() // step_hz - 1, frequencies_hz.max() // step_hz + 3)
    depths_m = (depth_m, *config.array.depths_m(ocean.water_depth_m))
    solved = [_solved(ocean, node_hz, depths_m) for node_hz in nodes_hz]
    total = np.zeros((len(frequencies_hz), len(east)), np.complex64)
    for mode in range(len(solved[-2].wavenumbers)):
        nodes = [(hz, each) for hz, each in zip(nodes_hz, solved) if mode < len(each.wavenumbers)]
        rows, known_hz = frequencies_hz >= nodes[0][0], [hz for hz, _ in nodes]
        k = CubicSpline(known_hz, [each.wavenumbers[mode] for _, each in nodes])(frequencies_hz[rows])[:, None]
        shapes = CubicSpline(known_hz, [each.shapes[0, mode] * each.shapes[1:, mode] for _, each in nodes])
        phase = (k.real * distance_m - 2000 * np.pi * frequencies_hz[rows, None] * range_km / _LEAD_M_S) % (2 * np.pi)
        size = (shapes(frequencies_hz[rows]) / np.sqrt(k)).astype(np.complex64)
        size = size * (np.exp(np.minimum(k.imag, 0) * distance_m) / np.sqrt(distance_m)).astype(np.float32)
        total[rows] += size * (np.cos(phase, dtype=np.float32) - 1j * np.sin(phase, dtype=np.float32))
    return total


def _convolved(config, position, emitted, rate_hz, band_hz, ocean=None):
    frequencies_hz = fft.rfftfreq(len(emitted), 1 / rate_hz)
    within = (frequencies_hz >= band_hz[0]) & (frequencies_hz <= band_hz[1])
    spectra = np.zeros((len(within), config.array.count), np.complex64)
    spectra[within] = field(config, position, frequencies_hz[within], ocean) * fft.rfft(emitted)[within, None]
    return fft.irfft(spectra, len(emitted), axis=0)


def heard(config, position, emitted, rate_hz, band_hz, ocean=None):
    """(sample, sensor): what is emitted within the band, as a circular convolution, with a mean square of 1."""
    sound = _convolved(config, position, emitted, rate_hz, band_hz, ocean)
    return sound / sound.std()


def in_noise(sound, snr_db, width_hz, rate_hz, rng):
    """Sound whose mean square is 1, at this SNR over white noise in a band so wide."""
    size = np.sqrt(10 ** (snr_db / 10) * 2 * width_hz / rate_hz)
    return 0.02 * (np.float32(size) * sound + rng.standard_normal(sound.shape, np.float32))


def broadband(config, position, snr_db, duration_s, rate_hz, seed=0, ocean=None):
    """White noise from a still source, over the config's band and a hertz beyond."""
    rng, band_hz = np.random.default_rng(seed), config.signal.tones_hz[[0, -1]] + [-1, 1]
    sound = heard(config, position, rng.standard_normal(round(duration_s * rate_hz)), rate_hz, band_hz, ocean)
    return in_noise(sound, snr_db, np.ptp(band_hz), rate_hz, rng)


def call(config, position, band_hz, duration_s, clip_s, rate_hz, start_s=1, ocean=None):
    """A linear sweep in a silent clip, whose energy is that of a mean square of 1 through its duration."""
    times_s = np.arange(round(clip_s * rate_hz)) / rate_hz - start_s
    envelope = np.sin(np.pi / 2 * (np.minimum(times_s, duration_s - times_s) / 0.03).clip(0, 1)) ** 2
    emitted = envelope * np.cos(2 * np.pi * times_s * (band_hz[0] + np.diff(band_hz) * times_s / duration_s / 2))
    skirts_hz = max(0.7 * min(band_hz), min(band_hz) - 25), max(band_hz) + 25
    return heard(config, position, emitted, rate_hz, skirts_hz, ocean) * np.float32(np.sqrt(duration_s / clip_s))


def bound(config, position, snr_db, duration_s):
    """(3,): the Cramer-Rao bound on a still white source's position, by the Slepian-Bangs formula and differences."""
    frequencies_hz, steps = np.linspace(*config.signal.tones_hz[[0, -1]], 200), np.diag([1e-2, 1e-3, 0.05])
    replica = field(config, position, frequencies_hz).astype(complex)
    powers = np.sum(abs(replica) ** 2, axis=1)
    snr, unit = 10 ** (snr_db / 10) * config.array.count * powers / powers.mean(), replica / np.sqrt(powers)[:, None]
    turns = []
    for step in steps:
        sides = [field(config, tuple(position + sign * step), frequencies_hz) for sign in (1, -1)]
        sides = [side / np.vecdot(unit, side)[:, None] for side in sides]  # level and phase are unknown
        turns.append((sides[0] - sides[1]) / (2 * step.sum()))
    weights = 2 * snr**2 / (1 + snr) * duration_s * np.ptp(frequencies_hz) / len(snr)
    return np.sqrt(np.linalg.inv(np.einsum("f,afs,bfs->ab", weights, np.conj(turns), turns).real).diagonal())


def passing(config, path, depth_m, snr_db, duration_s, rate_hz, seed=0):
    """White noise from a source on a `course`. Each half second of it is heard from where it was when it left."""
    rng, band_hz = np.random.default_rng(seed), config.signal.tones_hz[[0, -1]] + [-1, 1]
    hop, length = rate_hz // 2, 3 * rate_hz
    emitted = rng.standard_normal((duration_s + 6) * rate_hz)
    sound = np.zeros((len(emitted), config.array.count), np.float32)
    fade = np.pad(np.sin(np.pi * np.arange(2 * hop) / (2 * hop)) ** 2, (hop, length - 3 * hop))
    for first in range(0, len(emitted) - length + 1, hop):
        heard_s = (first + 2 * hop) / rate_hz - 3
        place = course(heard_s - abs(course(heard_s, *path)) / _LEAD_M_S, *path)
        position = np.degrees(np.angle(place)), abs(place) / 1000, depth_m
        piece = emitted[first : first + length] * fade
        sound[first : first + length] += _convolved(config, position, piece, rate_hz, band_hz)
    sound = sound[3 * rate_hz : -3 * rate_hz]
    return in_noise(sound / sound.std(), snr_db, np.ptp(band_hz), rate_hz, rng)
