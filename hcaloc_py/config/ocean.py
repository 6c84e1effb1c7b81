"""The [ocean] section."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hcaloc_py.config.section import Section

Speed = Annotated[float, Field(ge=1000, le=8000)]
Density = Annotated[float, Field(ge=0.5, le=5)]
Attenuation = Annotated[float, Field(ge=0, le=10)]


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
