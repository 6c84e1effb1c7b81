"""A continuous spectrum as sub-bands, each so narrow that one replica serves all its bins (docs/calls.md)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.config.section import MAX_FREQUENCIES
from hcaloc_py.observation import Block, Observation

_EDGE_RADIANS = 0.6  # how far the field may turn, between a frequency and the last bin that stands for it
_MAX_SIDE_BINS = 7
_DISPERSION_S_KM = 0.008  # between modes whose group speeds differ by 1.2%
_FFT_BYTES = 2e6


@dataclass(frozen=True)
class BandBlock(Block):
    """Of a broadband sound. Its observation holds only the bins round the site's frequencies."""

    whole: Callable[[], Observation | None]  # the same frames over all the band, or None if they cannot be read again


def spread_s(site: Site) -> float:
    """Sound takes this long to cross half the array, or its modes to arrive: each blurs the field over frequency."""
    return max(np.hypot(*site.array.offsets_m.T).max() / SOUND_M_S, _DISPERSION_S_KM * site.source.range_km[1])


def reach_hz(site: Site) -> float:
    """How far from its own frequency a replica serves."""
    return _EDGE_RADIANS / (2 * np.pi * spread_s(site))


def side_bins(site: Site, frame_s: float) -> int:
    """On each side of a frequency, those that its replica serves."""
    return int(min(reach_hz(site) * frame_s, _MAX_SIDE_BINS))


def centres(low: float, high: float, step: int) -> np.ndarray:
    """Whole numbers from `low` to `high`, that are `step` apart, or a multiple of that if they would be too many."""
    step *= int((high - low) / step / MAX_FREQUENCIES) + 1
    first = int(np.ceil(low))
    return np.arange(first + int(max(0, high - first) % step / 2), max(high, first) + 1e-9, step).astype(int)


def sub_bands(site: Site, frame_s: float) -> np.ndarray:
    """(frequency, snapshot): the FFT bins that tile the band between the site's lowest and highest frequency."""
    low, high = site.signal.tones_hz[[0, -1]] * frame_s
    side = min(side_bins(site, frame_s), int((high - low) / len(site.signal.tones_hz) / 2))
    return centres(low + side, high - side, 2 * side + 1)[:, None] + np.arange(-side, side + 1)


def spectra_at(sound: np.ndarray, taper: np.ndarray, length: int, bins: np.ndarray) -> np.ndarray:
    """(bin, channel) of an FFT of this `length`, from (sample, channel) sound, which is overwritten."""
    sound -= sound.mean(axis=0)
    sound *= taper[:, None]
    group = max(16 if length < 2 * len(sound) else 1, int(_FFT_BYTES / (4 * length)))
    groups = (sound[:, start : start + group] for start in range(0, sound.shape[1], group))
    return np.hstack([fft.rfft(part, length, axis=0)[bins] for part in groups]) / np.float32(len(sound))
