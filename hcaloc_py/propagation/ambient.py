"""How the sea's own noise is shared among the modes (docs/sources.md)."""

import numpy as np

from hcaloc_py.propagation.waveguide import Waveguide

SHIPPING_KM = 50.0
_SHIP_DEPTH_M = 6
_SURFACE_REACH_M = 500e3  # the farthest range that a config may have: it keeps the noise of a lossless sea finite


def _excited(guide: Waveguide, index: int, depth_m: float) -> tuple[np.ndarray, np.ndarray]:
    """At one frequency: each mode's power from a source at this depth, and its growth in nepers a metre."""
    count, row = guide.mode_counts[index], np.clip(round(depth_m / guide.depth_step_m), 1, len(guide.depths_m) - 1)
    k = guide.wavenumbers[index, :count]
    return abs(guide.source_shapes[row, index, :count]).astype(float) ** 2 / k.real, k.imag


def surface_powers(guide: Waveguide, index: int) -> np.ndarray:
    """(mode,), to a factor, of uncorrelated sources on a plane just under the surface.

    It is the sum over modes of Kuperman and Ingenito (J. Acoust. Soc. Am. 67, 1980), without its cross terms.
    """
    from scipy.special import exprel

    excited, growth = _excited(guide, index, 0)
    return excited * exprel(2 * growth * _SURFACE_REACH_M)


def shipping_powers(guide: Waveguide, index: int) -> np.ndarray:
    """(mode,), to a factor, of far ships."""
    excited, growth = _excited(guide, index, _SHIP_DEPTH_M)
    return excited * np.exp(2000 * (growth - growth.max()) * SHIPPING_KM)
