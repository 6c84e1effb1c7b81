"""Prepare snapshots for every system but `paper`: blank impulses, and measure signal and noise levels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv

from hcaloc_py.frontend.eigenvectors import hermitian
from hcaloc_py.frontend.snapshots import Snapshots
from hcaloc_py.frontend.steering import Steering

FRAMES_AT_ONCE = 32
TINY = np.float32(1e-30)
_IMPULSE_RATIO = 5.0
_NOISE_FLOOR = 1e-5  # of the signal in the beams: single precision resolves no finer


def power(values: np.ndarray, axis: int | tuple[int, ...] = -1) -> np.ndarray:
    """The sum of squared magnitudes over `axis`."""
    return np.sum(values.real**2 + values.imag**2, axis=axis)


def conditioned(snapshots: Snapshots) -> Snapshots:
    """Bring each frequency to unit level, and zero each sensor's snapshots that are loud at all frequencies.

    A snap near one hydrophone stands out both from the other sensors and from that sensor's other snapshots.
    A loud source stands out from neither.
    """
    live, values = snapshots.live, snapshots.values
    sample = abs(values[:: len(values) // 16 + 1][:, :, live])
    level = np.quantile(sample, 0.75, axis=(0, 2, 3)).astype(np.float32)
    level = np.where(level > 0, level, abs(values).max(axis=(0, 2, 3)))
    values = values * (1 / np.maximum(level, TINY))[:, None, None]

    loudness = power(values, axis=1)  # (frame, sensor, snapshot)
    over_sensors = np.median(loudness[:, live], axis=1, keepdims=True)
    over_time = np.median(loudness, axis=2 if snapshots.span == 1 else (0, 2), keepdims=True)
    # With few frequencies, Gaussian noise itself varies more.
    chance, typical = gammaincinv(values.shape[1], [1 - 1e-6, 0.5])
    loud = loudness > max(_IMPULSE_RATIO, chance / typical) * np.maximum(over_sensors, over_time)
    values.swapaxes(1, 2).swapaxes(2, 3)[loud] = 0
    return replace(snapshots, values=values)


def search_columns(values: np.ndarray) -> np.ndarray:
    """Snapshots for a coarse search, with unit power in each frame and frequency.

    Where the first eigenvector stands clear of the noise it replaces the snapshots, which is D times as
    fast. For a faint source it holds almost no signal, so there all are kept.
    """
    sensors, columns = values.shape[2:]
    values = values * (1 / np.sqrt(power(values, axis=(2, 3)) + TINY))[..., None, None]
    if columns == 1:
        return values
    gram = hermitian(values) @ values
    vector = np.take_along_axis(gram, np.einsum("tfdd->tfd", gram).real.argmax(axis=-1)[..., None, None], -1)
    for _ in range(3):  # power iteration
        vector = gram @ vector
        vector /= np.sqrt(power(vector, axis=2) + TINY)[..., None]
    leading = values @ vector
    noise_edge = (1 + np.sqrt(sensors / columns)) ** 2 / sensors  # Marchenko-Pastur
    return leading if power(leading, axis=(2, 3)).mean() > min(0.9, 1.7 * noise_edge) else values


@dataclass(frozen=True)
class Levels:
    """Powers per snapshot, each (frame, frequency), that need the bearing but not the range or depth."""

    in_beams: np.ndarray
    noise: np.ndarray  # at one sensor, from what the beams leave out
    beam_counts: np.ndarray  # (frequency,)


def measure_levels(steering: Steering, snapshots: Snapshots, azimuth_deg: np.ndarray, range_km: np.ndarray) -> Levels:
    live = snapshots.live
    in_beams = np.empty(snapshots.values.shape[:2])
    ranks = np.empty_like(in_beams)
    for start in range(0, len(in_beams), FRAMES_AT_ONCE):
        rows = slice(start, start + FRAMES_AT_ONCE)
        beams = steering.beams(azimuth_deg[rows], range_km[rows]) * live
        gram = (beams @ hermitian(beams)).astype(complex)
        inverse = np.linalg.inv(gram + 1e-5 * np.eye(gram.shape[-1]))
        outputs = beams @ snapshots.values[rows]
        in_beams[rows] = np.einsum("tfab,tfba->tf", inverse, outputs @ hermitian(outputs)).real
        ranks[rows] = np.einsum("tfab,tfba->tf", inverse, gram).real
    outside = power(snapshots.values, axis=(2, 3)) - in_beams
    noise = np.maximum(outside / np.maximum(live.sum() - ranks, 1), _NOISE_FLOOR * in_beams + TINY)
    return Levels(in_beams / snapshots.count, noise / snapshots.count, ranks.mean(axis=0))
