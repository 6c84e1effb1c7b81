"""The size of the sensors' own errors, as stated or as a fit's residuals show it (docs/methods.md)."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.residuals import Residuals
from hcaloc_py.numerics import TINY
from hcaloc_py.propagation.field import POSITION

_SECTOR_DEG = 3


class SensorErrors(NamedTuple):
    scatter: np.ndarray  # (window, column, column): the covariance that they give the score
    energy: np.ndarray  # (window,): the misfit that they make


class SensorModel:
    """`root` is (4, sensor, rank): a factor of the covariance of each sensor's east, north, log gain and phase."""

    def __init__(self, root: np.ndarray, top_wavenumber: float) -> None:
        self.root, self.top_wavenumber = root, top_wavenumber
        self._own = cache(self._own_variances)

    def _own_variances(self, azimuth_deg: float) -> np.ndarray:
        """(kind,): of a typical pattern of errors. The few that calibration cannot see leave no misfit."""
        (east, north, gain, phase), angle = self.root, np.radians(azimuth_deg)
        roots = gain, phase, self.top_wavenumber * (np.sin(angle) * east + np.cos(angle) * north)
        return np.array([np.median(np.linalg.eigvalsh(each @ each.T)).clip(0) for each in roots])

    def errors(
        self, left: Residuals, azimuth_deg: np.ndarray, dimensions: int, suspect: np.ndarray | bool = False
    ) -> SensorErrors:
        """`dimensions` are those of a frame's residual. Where sensors are `suspect`, an excess needs no test."""
        stated = np.array([self._own(each) for each in np.rint(azimuth_deg / _SECTOR_DEG) * _SECTOR_DEG])
        more, doubt = _excess(left, stated, dimensions, suspect)
        by_gain, by_phase, by_delay = np.moveaxis(left.sensor_coupling, 1, 0)
        angle, by_delay = np.radians(azimuth_deg)[:, None, None], self.top_wavenumber * by_delay
        coupling = np.concatenate([np.sin(angle) * by_delay, np.cos(angle) * by_delay, by_gain, by_phase], axis=2)
        shared = coupling @ self.root.reshape(coupling.shape[2], -1)
        own = left.sensor_coupling * np.sqrt(more * doubt)[..., None, None]
        scatter = shared @ shared.swapaxes(1, 2) + np.sum(own @ own.swapaxes(2, 3), axis=1)
        return SensorErrors(scatter, np.vecdot(stated + more, left.sensor_information.sum(axis=2)) / 2)


def _excess(
    left: Residuals, stated: np.ndarray, dimensions: int, suspect: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray]:
    """(window, kind): the variances beyond those `stated`, and the factor on them for their own doubt."""
    gain, phase, delay = stated.T
    information = left.sensor_information + TINY
    total, squares = information.sum(axis=2), np.sum(information**2, axis=2)
    freedom, excess = total**2 / squares, np.sum(left.sensor_score.astype(float) ** 2, axis=2) / total
    # Errors of phase and of delay look alike, so what the data show beyond the stated counts once, as delay.
    alike = np.column_stack(np.broadcast_arrays(gain, np.inf, delay + phase * total[:, 1] / total[:, 2]))
    expected = alike * squares / total
    # Any misfit raises these scores a little. That of a sensor adds up over the frequencies.
    white = 1 + left.misfit.clip(0)[:, None] / dimensions
    shown = suspect | (excess > (white + expected) * chdtri(freedom, FALSE_ALARM) / freedom)
    more = shown * (excess - 1 - expected).clip(0) * total / squares
    # The fit has hidden some of these errors, and few sensors give a poor estimate of the rest.
    return more, freedom / np.maximum(freedom - len(POSITION) - 2, 1)
