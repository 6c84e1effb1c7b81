"""The [uncertainty] section."""

from typing import Annotated

from pydantic import Field

from hcaloc_py.config.section import Section

Spread = Annotated[float, Field(ge=0)]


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
    # Half-widths again, below the profile's last depth. A cast that stops short sets them. Simulation draws in the
    # order of the fields, so new ones go last.
    deep_speed_m_s: Spread | None = Field(None, le=100)
    deep_bend_m_s: Spread | None = Field(None, le=100)

    def half_widths(self) -> dict[str, float]:
        """The uncertain ocean parameters, in the order that every array of them uses."""
        return {name: width for name, width in self if width and not name.startswith("sensor_")}
