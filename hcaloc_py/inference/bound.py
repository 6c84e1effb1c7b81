"""The Cramer-Rao bound, from the Fisher information that the fit uses."""

import numpy as np

from hcaloc_py.config.schema import World
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.fit import covariance_of
from hcaloc_py.inference.likelihood import Subspace, real_products, turn_information
from hcaloc_py.numerics import power
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.family import prior_sigmas
from hcaloc_py.propagation.field import POSITION, Propagator, Sources
from hcaloc_py.simulation.noise import noise_covariance
from hcaloc_py.simulation.scenario import at_levels


def bound(site: World, propagator: Propagator, positions: np.ndarray, ocean: np.ndarray) -> np.ndarray:
    """(frame, 3): the least standard deviations that the five frames round each of a track's positions allow.

    Unknown are the position, the uncertain ocean parameters (with the variance of their prior), and each
    tone's level and noise. The velocity and the sensors count as known, and the first of
    `tracks.sources` as alone. It is NaN for sweeps, and for tones that are not the signal's.
    """
    signal, source = site.signal, site.tracks.sources[0]
    bins = np.count_nonzero(signal.bin_snrs(source))
    if source.spectrum == "sweeps" or not bins or (source.spectrum == "tones" and bins < len(signal.tones_of(source))):
        return np.full((len(positions), 3), np.nan)
    each, windows = frame_information(site, propagator, positions, ocean), Windows.round_frames(len(positions), CONTEXT)
    return least_errors(site, propagator, np.einsum("wm,wmqr->wqr", windows.present, each[windows.frames]))


def frame_information(
    site: World, propagator: Propagator, positions: np.ndarray, ocean: np.ndarray, gain: np.ndarray | float = 1
) -> np.ndarray:
    """(frame, unknown, unknown), of the position and the ocean. `gain` is a factor on each frame's SNR."""
    frames, signal, source = len(positions), site.signal, site.tracks.sources[0]
    sources = Sources(positions[:, None], np.tile(ocean, (frames, 1)), np.zeros(frames))
    field = propagator.replicas_and_jacobian(sources, signal.tones_hz)[:, None]
    heard = at_levels(field[:, 0, 0], signal.bin_snrs(source))
    heard *= np.sqrt(np.reshape(gain, (-1, 1, 1)), dtype=np.float32)
    if site.noise.ambient or site.noise.sensor_spread_db:
        whitener = np.linalg.inv(np.linalg.cholesky(noise_covariance(site, propagator).astype(complex)))
        field, heard = (np.matvec(whitener.astype(np.complex64), part) for part in (field, heard))
    snr = power(heard)[..., None]
    rows = [propagator.names.index(name) for name in (*POSITION, *propagator.ocean_names)]
    jacobian = Subspace.of(field).jacobian(field, turn_information(snr))[:, rows]
    sliding = signal.sliding or site.tracks.audio_hz
    snapshots = (signal.snapshots + 2 * CONTEXT) / (2 * CONTEXT + 1) if sliding else signal.snapshots
    if site.tracks.audio_hz and source.spectrum == "broadband":
        # Each frequency stands for its share of the band's bins.
        snapshots *= max(1, np.ptp(signal.band_of(source)) * signal.frame_s / np.count_nonzero(signal.bin_snrs(source)))
    return snapshots * real_products(jacobian, jacobian).astype(float)


def least_errors(site: World, propagator: Propagator, information: np.ndarray) -> np.ndarray:
    """(window, 3), from the information of each window's frames and the prior's."""
    widths = *np.ptp(site.source.limits, axis=0), *12**0.5 * prior_sigmas(propagator.ocean_names)
    covariance = covariance_of(information, 12 / np.square(widths))
    sigmas = np.sqrt(np.einsum("wqq->wq", covariance)[:, : len(POSITION)])
    return sigmas * [np.nan if site.array_shape.vertical else 1, 1, 1]
