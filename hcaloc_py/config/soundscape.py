"""What a simulated sea holds: each source's sound and place, and the noise. No estimator reads these."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hcaloc_py.config.section import MAX_FREQUENCIES, Limits, Positive, Section

Level = Annotated[float, Field(ge=-80, le=80)]
Separation = Annotated[float, Field(ge=0, le=180)]


class Emission(Section):
    """A source's sound. By default, the signal's tones at the signal's SNR."""

    level_db: Level = 0  # of its whole power at the array while it sounds, over that of the signal's tones
    spectrum: Literal["tones", "broadband", "sweeps"] = "tones"
    frequencies_hz: tuple[Positive, ...] | None = Field(None, min_length=1, max_length=MAX_FREQUENCIES)
    band_hz: Limits | None = None
    wander_percent: float = Field(0, ge=0, le=2)  # RMS, of all its tones together
    wander_s: float = Field(100, ge=5, le=1e5)  # the shortest period of that wander
    call_s: float = Field(1.5, ge=0.02, le=60)
    call_interval_s: float = Field(20, gt=0, le=1e6)

    @model_validator(mode="after")
    def _check_sound(self) -> Self:
        if self.spectrum == "tones" and self.band_hz:
            raise ValueError('band_hz is for spectrum = "broadband" or "sweeps"; give tones as frequencies_hz')
        if self.spectrum != "tones" and (self.frequencies_hz or self.wander_percent):
            raise ValueError(f"frequencies_hz and wander_percent are for tones; give band_hz for {self.spectrum}")
        if self.frequencies_hz and len(set(self.frequencies_hz)) < len(self.frequencies_hz):
            raise ValueError("frequencies_hz lists a tone twice; give each once")
        if self.spectrum == "sweeps" and self.call_interval_s < 2 * self.call_s:
            raise ValueError("call_interval_s must be at least twice call_s")
        return self


class TrackSource(Emission):
    """One of the sources of each test track."""

    range_km: Limits | None = None
    depth_m: Limits | None = None
    apart_deg: tuple[Separation, Separation] = (10, 180)  # from the first source's bearing, midway
    crossing: bool = False


class Passage(Emission):
    """A source of `hcaloc simulate`, on a straight course from where it is at the start."""

    azimuth_deg: float = Field(ge=-360, le=360)
    range_km: float = Field(ge=0, le=500)
    depth_m: float = Field(ge=0, le=11000)
    speed_m_s: float = Field(ge=0, le=30)
    heading_deg: float = Field(ge=-360, le=360)
    depth_rate_m_s: float = Field(ge=-2, le=2)


class Noise(Section):
    """Levels are over the white noise, as a mean over the sensors, at the geometric centre of the signal's band."""

    surface_db: Level | None = None
    shipping_db: Level | None = None
    shipping_azimuth_deg: tuple[float, float] = (0, 360)  # clockwise, from and to
    slope_db_per_octave: float = Field(0, ge=-24, le=24)  # of those two
    sensor_spread_db: float = Field(0, ge=0, le=20)  # of each sensor's white noise

    @property
    def ambient(self) -> bool:
        return self.surface_db is not None or self.shipping_db is not None
