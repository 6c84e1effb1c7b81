"""The [array] section."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from hcaloc_py.config.section import Section

MAX_SENSORS = 512


class HydrophoneArray(Section):
    """A ring, unless `positions` lists each sensor's x (east), y (north) and depth, in metres."""

    sensors: int = Field(50, ge=3, le=MAX_SENSORS)
    radius_m: float = Field(250, gt=0, le=10000)
    depth_m: Annotated[float, Field(gt=0)] | None = None
    positions: tuple[tuple[float, float, float], ...] | None = Field(None, min_length=3, max_length=MAX_SENSORS)
    latitude_deg: float | None = Field(None, ge=-90, le=90)
    longitude_deg: float | None = Field(None, ge=-180, le=360)
    utm_zone: str | None = None  # of `positions` that were given on that grid
    # Each sensor's gain in dB and phase in degrees, which its sound is divided by. A sensor table may give them.
    gains: tuple[tuple[Annotated[float, Field(ge=-60, le=60)], float], ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.latitude_deg is None) != (self.longitude_deg is None):
            raise ValueError("give both latitude_deg and longitude_deg, or neither")
        if self.positions and min(depth for _, _, depth in self.positions) <= 0:
            raise ValueError("positions holds a depth of 0 or less; depth is in metres below the surface")
        if self.positions and len(set(self.positions)) < len(self.positions):
            raise ValueError("positions lists two sensors at one place; give each sensor once")
        if self.gains is not None and len(self.gains) != self.count:
            raise ValueError(f"gains needs [gain_db, phase_deg] for each of the {self.count} sensors")
        return self

    @property
    def position(self) -> tuple[float, float] | None:
        return (
            None if self.latitude_deg is None or self.longitude_deg is None else (self.latitude_deg, self.longitude_deg)
        )

    @property
    def count(self) -> int:
        return len(self.positions) if self.positions else self.sensors

    @property
    def offsets_m(self) -> np.ndarray:
        """(sensor, 2): east and north of the array centre, which is the mean of the sensors."""
        if self.positions:
            plan = np.array(self.positions)[:, :2]
            return plan - plan.mean(axis=0)
        angle = 2 * np.pi * np.arange(self.sensors) / self.sensors
        return self.radius_m * np.column_stack([np.sin(angle), np.cos(angle)])

    @property
    def complex_gains(self) -> np.ndarray:
        """(sensor,)"""
        gain_db, phase_deg = np.transpose(self.gains or np.zeros((self.count, 2)))
        return np.asarray(10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg)), np.complex64)

    @property
    def upright(self) -> bool:
        """Whether it is a line that hangs or stands, and so can lean: under 30 degrees off the vertical."""
        if not self.positions:
            return False
        return bool(np.hypot(*np.ptp(self.offsets_m, axis=0)) < np.ptp(np.array(self.positions)[:, 2]) / np.sqrt(3))

    def depths_m(self, water_depth_m: float) -> np.ndarray:
        """(sensor,), or (1,) if all share one depth. A ring with no `depth_m` lies on the seabed."""
        if not self.positions:
            return np.array([self.depth_m or water_depth_m])
        depths = np.array(self.positions)[:, 2]
        return depths[:1] if np.ptp(depths) == 0 else depths
