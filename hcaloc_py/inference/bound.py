"""The Cramer-Rao bound for the simulator's own signal model."""

from dataclasses import replace

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.conditioning import power
from hcaloc_py.frontend.snapshots import CONTEXT
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.inference.fit import real_gram, turning_parts
from hcaloc_py.propagation.field import Sources, pressure_and_slopes
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.simulate import at_snr


def bound(config: Config, waveguide: Waveguide, positions: np.ndarray, ocean: np.ndarray) -> Estimates:
    """No positions, and as errors the least standard deviations that the five frames round each allow.

    Unknown are the position, the uncertain ocean parameters (with the variance of their uniform prior) and
    each frame's source level. The velocity, the sensors and the tones' equal levels count as known, so no
    five-frame estimator has more to go on.
    """
    frames, signal = len(positions), config.signal
    sources = Sources(positions, np.tile(ocean, (frames, 1)), np.zeros(frames))
    field = np.delete(pressure_and_slopes(waveguide, config.array.offsets_m, sources), 4, axis=2)  # no stretch
    snr = power(at_snr(field[:, :, 0], signal.bin_snr)).astype(float)
    field, along = turning_parts(field)

    # For a covariance I + snr u u^H, the information splits into what turns u and what changes snr.
    information = np.einsum("tf,tfqr->tqr", 2 * snr**2 / (1 + snr), real_gram(field[:, :, 1:]))
    weights, log_slopes = (snr / (1 + snr))[..., None] ** 2, 2 * along.real
    log_slopes = log_slopes - np.sum(weights * log_slopes, axis=1, keepdims=True) / weights.sum(1, keepdims=True)
    information += (weights * log_slopes).swapaxes(1, 2) @ log_slopes

    windows = Windows.round_frames(frames, CONTEXT)
    snapshots = (signal.snapshots + 2 * CONTEXT) / (2 * CONTEXT + 1) if signal.sliding else signal.snapshots
    total = snapshots * np.einsum("wm,wmqr->wqr", windows.present, information[windows.frames])
    widths = [360, np.ptp(config.source.range_km), np.ptp(config.source.depth_m), *[2] * len(ocean)]
    sigmas = np.sqrt(np.einsum("wqq->wq", np.linalg.inv(total + np.diag(12 / np.square(widths))))[:, :3])
    sigmas[:, 0] = np.nan if config.array_shape.vertical else sigmas[:, 0]
    return replace(Estimates.of_positions(sigmas * np.nan), errors=sigmas)
