"""The [ocean] section."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from hcaloc_py.config.chart import Chart
from hcaloc_py.config.section import Section

WATER_SPEEDS_M_S = (1350, 1700)
MAX_EOFS = 8

Speed = Annotated[float, Field(ge=1000, le=8000)]
Density = Annotated[float, Field(ge=0.5, le=5)]
Attenuation = Annotated[float, Field(ge=0, le=10)]


class AttenuationLaw(Section):
    """A loss per metre that goes as frequency ** exponent, and is the same at every depth of its medium.

    The medium's dB a wavelength are then those at `reference_hz`, and at the mean of its top and bottom speeds.
    """

    reference_hz: float = Field(gt=0)
    exponent: float = Field(ge=0, le=4)
    linear_above_hz: Annotated[float, Field(gt=0)] | None = None

    def factor(self, frequency_hz: float) -> float:
        """The loss a wavelength at this frequency, over that which the medium states."""
        return (min(frequency_hz, self.linear_above_hz or frequency_hz) / self.reference_hz) ** (self.exponent - 1)


class Layer(Section):
    """A fluid sediment layer whose speed is linear in depth."""

    thickness_m: float = Field(gt=0, le=2000)
    top_speed_m_s: Speed
    bottom_speed_m_s: Speed
    density_g_cm3: Density
    attenuation_db_per_wavelength: Attenuation
    attenuation_law: AttenuationLaw | None = None

    @model_serializer(mode="wrap")
    def _without_unset_law(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An experiment's stamps compare the list of layers whole, so a key that says nothing would outdate them."""
        return {key: value for key, value in dump(self).items() if value is not None}


class Halfspace(Section):
    speed_m_s: Speed = 1750
    density_g_cm3: Density = 1.9
    attenuation_db_per_wavelength: Attenuation = 0.3
    attenuation_law: AttenuationLaw | None = None


class Ocean(Section):
    """The waveguide at the array, and the seabed's depth elsewhere. The defaults are the 80 m shelf."""

    water_depth_m: float = Field(80, ge=1, le=11000)
    sound_speed: tuple[tuple[float, float], ...] = ((0, 1520), (15, 1520), (35, 1505), (80, 1500))
    water_density_g_cm3: Density = 1.0
    water_attenuation_db_per_wavelength: Attenuation = 0.0
    water_attenuation_law: AttenuationLaw | None = None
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
    bathymetry: Chart | None = None
    # Each is one standard deviation of the profile, in m/s at the depths of `sound_speed`. Several casts set them.
    sound_speed_eofs: tuple[tuple[float, ...], ...] = Field((), max_length=MAX_EOFS)

    @model_validator(mode="after")
    def _check_profile(self) -> Self:
        depths = [depth for depth, _ in self.sound_speed]
        if not depths or depths[0] < 0 or any(a >= b for a, b in pairwise(depths)):
            raise ValueError("sound_speed needs [depth_m, speed_m_s] pairs whose depths rise from 0 or more")
        low, high = WATER_SPEEDS_M_S
        if not all(low <= speed <= high for _, speed in self.sound_speed):
            raise ValueError(f"sound_speed holds a speed outside {low}-{high} m/s; give [depth_m, speed_m_s]")
        if any(len(eof) != len(depths) for eof in self.sound_speed_eofs):
            raise ValueError("each of sound_speed_eofs needs a value for each depth of sound_speed")
        return self
