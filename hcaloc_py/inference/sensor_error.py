"""The size of the sensors' own errors, as stated or as a fit's residuals show it (docs/methods.md)."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.residuals import Residuals
from hcaloc_py.numerics import TINY
from hcaloc_py.propagation.field import POSITION


class SensorErrors(NamedTuple):
    variances: np.ndarray  # (window, kind), of the kinds in SENSOR_ERRORS
    energy: np.ndarray  # (window,): the misfit that they make


def sensor_errors(site: Site, left: Residuals, dimensions: int, suspect: np.ndarray | bool = False) -> SensorErrors:
    """`dimensions` are those of a frame's residual. Where sensors are `suspect`, an excess needs no test."""
    spread, top_wavenumber = site.uncertainty, 2 * np.pi * site.signal.tones_hz[-1] / SOUND_M_S
    sigmas = spread.sensor_gain_db * np.log(10) / 20, np.radians(spread.sensor_phase_deg)
    gain, phase, delay = stated = np.square([*sigmas, top_wavenumber * spread.sensor_position_m])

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
    doubt = freedom / np.maximum(freedom - len(POSITION) - 2, 1)
    return SensorErrors(stated + more * doubt, np.vecdot(stated + more, total) / 2)
