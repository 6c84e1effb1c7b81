"""What every system returns."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S


class Status(IntEnum):
    OK = 0
    NO_SOURCE = 1
    POOR_FIT = 2
    OUTSIDE_MODEL = 3
    AMBIGUOUS = 4
    OFF_CHART = 5
    OVER_LAND = 6


class OceanFit(NamedTuple):
    """The ocean's unknowns in each row, scaled to [-1, 1] over their spreads, in the order of `Site.half_widths`."""

    values: np.ndarray  # (row, unknown)
    covariance: np.ndarray  # (row, unknown, unknown)
    precision: np.ndarray  # (row, unknown): what the prior gives of that covariance's inverse
    leverage: np.ndarray  # (row, 3, unknown): how the position follows each

    @classmethod
    def unknown(cls, rows: int, like: OceanFit) -> OceanFit:
        return cls(*(np.full((rows, *part.shape[1:]), np.nan) for part in like))

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.einsum("rpp->rp", self.covariance))


@dataclass(frozen=True)
class Estimates:
    """One row an estimate. What a system does not give is NaN. A row has a position whatever its status."""

    positions: np.ndarray  # (row, 3): azimuth in degrees, range in km, depth in m
    errors: np.ndarray  # (row, 3): their standard errors
    lasting_errors: np.ndarray  # (row, 3): the part of them that neighbouring rows share
    fit: np.ndarray  # the share of the signal's power that the model explains
    crossing_m_s: np.ndarray  # speed across the bearing, clockwise
    status: np.ndarray
    ocean: OceanFit | None = None
    # In a whole track, where a window has a row for each source: its index, and the source's number or 0 for none.
    window: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    source: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    outward_m_s: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if len(self.window) != len(self.status):
            object.__setattr__(self, "window", np.arange(len(self.status)))
        if len(self.outward_m_s) != len(self.status):
            object.__setattr__(self, "outward_m_s", np.full(len(self.status), np.nan))
        if len(self.source) != len(self.status):
            object.__setattr__(self, "source", (self.status != Status.NO_SOURCE).astype(int))

    @classmethod
    def of_positions(cls, positions: np.ndarray) -> Estimates:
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
    def silent(cls, rows: int) -> Estimates:
        unplaced = cls.of_positions(np.full((rows, 3), np.nan))
        return replace(unplaced, status=np.full(rows, Status.NO_SOURCE), source=np.zeros(rows, int))

    @classmethod
    def joined(cls, parts: list[Estimates]) -> Estimates:
        columns: dict = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._columns}
        if like := next((part.ocean for part in parts if part.ocean), None):
            oceans = (part.ocean or OceanFit.unknown(len(part.status), like) for part in parts)
            columns["ocean"] = OceanFit(*map(np.concatenate, zip(*oceans)))
        return cls(**columns)

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        return {name: part for name, part in vars(self).items() if name != "ocean"}

    @property
    def lead_deg(self) -> np.ndarray:
        """How far the source has moved on, clockwise, while its sound travelled."""
        return np.degrees(self.crossing_m_s / SOUND_M_S)

    def widened(self, factor: float) -> Estimates:
        return replace(self, errors=factor * self.errors, lasting_errors=factor * self.lasting_errors)

    def silenced(self, rows: np.ndarray) -> Estimates:
        status = np.where(rows, Status.NO_SOURCE, self.status)
        return replace(self, status=status, source=self.source * (status != Status.NO_SOURCE))

    def with_rows(self, rows: np.ndarray, others: Estimates) -> Estimates:
        order = np.arange(len(self.status))
        order[rows] = len(order) + np.arange(len(rows))
        return replace(Estimates.joined([self, others]).select(order), window=self.window)

    def select(self, rows: slice | np.ndarray) -> Estimates:
        ocean = self.ocean and OceanFit(*(part[rows] for part in self.ocean))
        return Estimates(**{name: part[rows] for name, part in self._columns.items()}, ocean=ocean)
