"""The [uncertainty] section, and its defaults for a site. docs/configuration.md says where each comes from."""

from typing import Annotated

import numpy as np
from pydantic import Field

from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.section import Section

Spread = Annotated[float, Field(ge=0)]

SIGMAS = 2.5  # an unknown that is Gaussian is followed to this many standard deviations
SWING = "slope_swing_m_per_km"
SLOPE, CHART, TILT, BOW, EOF = "slope_m_per_km", "chart_m", "array_tilt_deg", "array_bow_m", "profile_eof_"


class Uncertainty(Section):
    """What is not known of the ocean and the array. A Site fills in the spreads that are not named."""

    # Half-widths of uniform spreads. Simulation draws in the order of the fields, so new ones go last.
    water_depth_m: Spread = 0.0
    upper_speed_m_s: Spread = Field(0.0, le=50)
    seabed_speed_m_s: Spread = Field(0.0, le=300)
    thermocline_depth_m: Spread = 0.0
    array_depth_m: Spread = 0.0
    # Standard deviations of each sensor's own error.
    sensor_position_m: Spread = Field(0.0, le=100)
    sensor_gain_db: Spread = Field(0.0, le=20)
    sensor_phase_deg: Spread = Field(0.0, le=180)
    # Half-widths again. The first two are below the profile's last depth, and a cast that stops short sets them.
    deep_speed_m_s: Spread | None = Field(None, le=100)
    deep_bend_m_s: Spread | None = Field(None, le=100)
    sediment_thickness_m: Spread = 0.0
    seabed_density_g_cm3: Spread = Field(0.0, le=0.45)
    seabed_attenuation_percent: Spread = Field(0.0, le=90)
    slope_m_per_km: Spread = Field(0.0, le=100)
    array_tilt_deg: Spread = Field(0.0, le=20)
    chart_m: Spread = Field(0.0, le=100)  # a standard deviation
    # A stored config names every spread, so it has no need of this.
    known: bool = Field(False, exclude=True)

    def filled(self, ocean: Ocean, array: HydrophoneArray, wavelength_m: float, far_km: float) -> Uncertainty:
        """With the defaults for what is not named: those of a careful survey and one CTD cast."""
        charted, upright = ocean.bathymetry is not None, array.upright
        defaults = {
            "water_depth_m": 1.0,
            "upper_speed_m_s": 3.0,
            "seabed_speed_m_s": 30.0,
            "thermocline_depth_m": 2.0,
            "sediment_thickness_m": 0.2 * ocean.sediment[0].thickness_m if ocean.sediment else 0.0,
            "seabed_density_g_cm3": 0.1,
            "seabed_attenuation_percent": 30.0,
            SLOPE: 0.0 if charted else min(2.0, ocean.water_depth_m / 3 / far_km),
            CHART: charted * np.hypot(0.5, 0.013 * ocean.water_depth_m) / 1.96,
            TILT: 2.0 * upright,
            "sensor_position_m": 0.0 if upright else min(0.25, wavelength_m / 20),
        }
        unnamed = () if self.known else defaults.keys() - self.model_fields_set
        return self.model_copy(update={name: float(f"{defaults[name]:.2g}") for name in unnamed})

    def half_widths(self, ocean: Ocean, array: HydrophoneArray) -> dict[str, float]:
        widths = {name: width for name, width in self if width and name != "known" and not name.startswith("sensor_")}
        if CHART in widths:
            widths[CHART] *= SIGMAS
        if SLOPE in widths:  # no seabed slopes evenly: at the array, it may be this much steeper than its mean
            widths[SWING] = widths[SLOPE]
        if TILT in widths:  # a moored line stands upright at its anchor, and leans by twice its mean at its top
            widths[BOW] = np.ptp(array.depths_m(ocean.water_depth_m)) * np.radians(widths[TILT]) / 4
        return widths | {f"{EOF}{number + 1}": SIGMAS for number in range(len(ocean.sound_speed_eofs))}


def is_gaussian(name: str) -> bool:
    return name == CHART or name.startswith(EOF)
