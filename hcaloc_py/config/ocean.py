"""The [ocean] and [array] sections."""

from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_SENSORS = 512

Speed = Annotated[float, Field(ge=1000, le=8000)]
Density = Annotated[float, Field(ge=0.5, le=5)]
Attenuation = Annotated[float, Field(ge=0, le=10)]
Spread = Annotated[float, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


class Layer(Section):
    """A fluid sediment layer whose speed is linear in depth."""

    thickness_m: float = Field(gt=0, le=2000)
    top_speed_m_s: Speed
    bottom_speed_m_s: Speed
    density_g_cm3: Density
    attenuation_db_per_wavelength: Attenuation


class Halfspace(Section):
    speed_m_s: Speed = 1750
    density_g_cm3: Density = 1.9
    attenuation_db_per_wavelength: Attenuation = 0.3


class Ocean(Section):
    """A range-independent waveguide. The defaults are the 80 m shelf."""

    water_depth_m: float = Field(80, ge=1, le=11000)
    sound_speed: tuple[tuple[float, float], ...] = ((0, 1520), (15, 1520), (35, 1505), (80, 1500))
    water_density_g_cm3: Density = 1.0
    water_attenuation_db_per_wavelength: Attenuation = 0.0
    volume_attenuation: Literal["none", "thorp"] = "none"
    sediment: tuple[Layer, ...] = (
        Layer(
            thickness_m=10,
            top_speed_m_s=1560,
            bottom_speed_m_s=1600,
            density_g_cm3=1.6,
            attenuation_db_per_wavelength=0.2,
        ),
    )
    halfspace: Halfspace = Halfspace()

    @model_validator(mode="after")
    def _check_profile(self) -> Self:
        depths = [depth for depth, _ in self.sound_speed]
        if not depths or depths[0] < 0 or any(a >= b for a, b in pairwise(depths)):
            raise ValueError("sound_speed needs [depth_m, speed_m_s] pairs whose depths rise from 0 or more")
        if not all(1350 <= speed <= 1700 for _, speed in self.sound_speed):
            raise ValueError("sound_speed holds a speed outside 1350-1700 m/s; give [depth_m, speed_m_s]")
        return self


class Uncertainty(Section):
    """What is not known of the ocean and the array. The defaults suit a surveyed shelf and one CTD cast."""

    # Half-widths of uniform spreads. Estimators are trained over these, and fit them.
    water_depth_m: Spread = 1.0
    upper_speed_m_s: Spread = Field(3.0, le=50)
    seabed_speed_m_s: Spread = Field(30.0, le=300)
    thermocline_depth_m: Spread = 2.0
    array_depth_m: Spread = 0.0
    # Standard deviations of each sensor's own error. These are simulated, and not fitted.
    sensor_position_m: Spread = Field(0.0, le=100)
    sensor_gain_db: Spread = Field(0.0, le=20)
    sensor_phase_deg: Spread = Field(0.0, le=180)

    def half_widths(self) -> dict[str, float]:
        """The uncertain ocean parameters, in the order that every array of them uses."""
        return {name: width for name, width in self if width and not name.startswith("sensor_")}


class HydrophoneArray(Section):
    """A ring, unless `positions` lists each sensor's x (east), y (north) and depth, in metres."""

    sensors: int = Field(50, ge=3, le=MAX_SENSORS)
    radius_m: float = Field(250, gt=0, le=10000)
    depth_m: Annotated[float, Field(gt=0)] | None = None
    positions: tuple[tuple[float, float, float], ...] | None = Field(None, min_length=3, max_length=MAX_SENSORS)
    latitude_deg: float | None = Field(None, ge=-90, le=90)
    longitude_deg: float | None = Field(None, ge=-180, le=360)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.latitude_deg is None) != (self.longitude_deg is None):
            raise ValueError("give both latitude_deg and longitude_deg, or neither")
        if self.positions and min(depth for _, _, depth in self.positions) <= 0:
            raise ValueError("positions holds a depth of 0 or less; depth is in metres below the surface")
        if self.positions and len(set(self.positions)) < len(self.positions):
            raise ValueError("positions lists two sensors at one place; give each sensor once")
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

    def depths_m(self, water_depth_m: float) -> np.ndarray:
        """(sensor,), or (1,) if all share one depth. A ring with no `depth_m` lies on the seabed."""
        if not self.positions:
            return np.array([self.depth_m or water_depth_m])
        depths = np.array(self.positions)[:, 2]
        return depths[:1] if np.ptp(depths) == 0 else depths
