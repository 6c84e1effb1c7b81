"""What every system returns."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S


class Status(IntEnum):
    OK = 0
    NO_SOURCE = 1
    POOR_FIT = 2
    OUTSIDE_MODEL = 3
    AMBIGUOUS = 4


@dataclass(frozen=True)
class Estimates:
    """One row an estimate. What a system does not give is NaN. A row has a position whatever its status."""

    positions: np.ndarray  # (row, 3): azimuth in degrees, range in km, depth in m
    errors: np.ndarray  # (row, 3): their standard errors
    lasting_errors: np.ndarray  # (row, 3): the part of them that neighbouring rows share
    fit: np.ndarray  # the share of the signal's power that the model explains
    crossing_m_s: np.ndarray  # speed across the bearing, clockwise
    status: np.ndarray

    @classmethod
    def of_positions(cls, positions: np.ndarray) -> "Estimates":
        unknown = np.full(positions.shape, np.nan)
        return cls(
            positions,
            unknown,
            np.zeros(positions.shape),
            unknown[:, 0],
            unknown[:, 0],
            np.full(len(positions), Status.OK),
        )

    @classmethod
    def joined(cls, parts: list["Estimates"]) -> "Estimates":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))

    @property
    def lead_deg(self) -> np.ndarray:
        """How far the source has moved on, clockwise, while its sound travelled."""
        return np.degrees(self.crossing_m_s / SOUND_M_S)

    def select(self, rows: slice | np.ndarray) -> "Estimates":
        return Estimates(*(part[rows] for part in vars(self).values()))
