"""How the ocean's unknowns vary over one deployment: with the bearing, with the hour, or not at all."""

from collections.abc import Sequence

import numpy as np

from hcaloc_py.config.uncertainty import CHART, SLOPE, SWING
from hcaloc_py.propagation.family import prior_sigmas
from hcaloc_py.propagation.geometry import LEANING

OF_PATH = SLOPE, SWING, CHART

_SEABED = "seabed_", "sediment_"
_STEADY = *_SEABED, "array_depth_"
_EPOCH_S, _MOST_EPOCHS = 3600, 12  # a twelfth of a tide
_HARMONICS = np.arange(7)  # paths 30 degrees apart may differ


def epochs_of(times_s: np.ndarray) -> np.ndarray:
    """(row, epoch): 1 for the stretch of time that each row is in."""
    hours = np.unique((times_s - times_s.min()) // _EPOCH_S, return_inverse=True)[1]
    count = min(hours.max() + 1, _MOST_EPOCHS)
    return np.eye(count)[hours * count // (hours.max() + 1)]


def lasting_errors(names: Sequence[str]) -> np.ndarray:
    """Of the scaled unknowns, that no number of rows removes: the field is far from linear in the seabed.

    They were set on simulated passes, in oceans drawn over all of the default spreads.
    """
    return np.array([0.2 if name.startswith(_SEABED) else 0.1 * (name not in LEANING) for name in names])


def ocean_basis(names: Sequence[str], azimuth_deg: np.ndarray, epochs: np.ndarray) -> np.ndarray:
    """(row, unknown, coefficient): each row's scaled ocean, from coefficients whose prior is a unit Gaussian."""
    angle, ones = np.radians(azimuth_deg)[:, None], np.ones((len(azimuth_deg), 1))
    sizes = 1 / np.hypot(1, _HARMONICS)
    sizes /= np.linalg.norm(sizes)

    def own(name: str) -> np.ndarray:
        if name in LEANING:  # toward the source, of a lean that has an east and a north part
            return np.hstack([np.sin(angle), np.cos(angle)])
        if name in OF_PATH:
            return np.hstack([sizes * np.cos(_HARMONICS * angle), sizes * np.sin(_HARMONICS * angle)])
        return ones if name.startswith(_STEADY) else np.hstack([ones, epochs]) / np.sqrt(2)

    parts = [own(name) for name in names]
    owners = np.repeat(np.arange(len(names)), [part.shape[1] for part in parts])
    return np.hstack([ones[:, :0], *parts])[:, None] * np.diag(prior_sigmas(names))[:, owners]
