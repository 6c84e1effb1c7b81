"""Prepare snapshots for every system but `paper`: blank impulses, and reduce them for a search."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaincinv

from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.observation import Observation

_IMPULSE_RATIO = 5.0


def conditioned(observation: Observation) -> Observation:
    """With each frequency at unit level, and impulses blanked."""
    live, values = observation.live, observation.values
    sample = abs(values[:: len(values) // 16 + 1][:, :, live])
    level = np.quantile(sample, 0.75, axis=(0, 2, 3)).astype(np.float32)
    level = np.where(level > 0, level, abs(values).max(axis=(0, 2, 3)))
    values = values * (1 / np.maximum(level, TINY))[:, None, None]
    blank_impulses(values, live, 2 if observation.span == 1 else (0, 2))
    return replace(observation, values=values)


def blank_impulses(values: np.ndarray, live: np.ndarray, time_axes: int | tuple[int, ...]) -> None:
    """Zero each sensor's snapshots that are loud at all frequencies. `time_axes` are of (frame, sensor, snapshot).

    A snap near one hydrophone stands out both from the other sensors and from that sensor's other snapshots.
    A loud source stands out from neither.
    """
    loudness = power(values, axis=1)
    over_sensors = np.median(loudness[:, live], axis=1, keepdims=True)
    over_time = np.median(loudness, axis=time_axes, keepdims=True)
    # With few frequencies, Gaussian noise itself varies more.
    chance, typical = gammaincinv(values.shape[1], [1 - 1e-6, 0.5])
    loud = loudness > max(_IMPULSE_RATIO, chance / typical) * np.maximum(over_sensors, over_time)
    values.swapaxes(1, 2).swapaxes(2, 3)[loud] = 0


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
