"""Every setting of an experiment. docs/configuration.md describes each."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, StrictInt, ValidationInfo, field_validator, model_validator

from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.geometry import SOUND_M_S, ArrayShape
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.section import MAX_FREQUENCIES, Limits, Positive, Section
from hcaloc_py.config.soundscape import Emission, Noise, TrackSource
from hcaloc_py.config.systems import MatchedField, Paper, Steered
from hcaloc_py.config.uncertainty import CHART, SIGMAS, SLOPE, Uncertainty

MAX_SOURCES = 8
MAX_WAVELENGTHS_DEEP = 400  # about twice as many modes
MAX_WAVELENGTHS_ACROSS = 2000
MAX_TRACK_BYTES = 2e9
MAX_SEARCH_VALUES = 1e7  # cells times modes
# As shares of the water depth: a seabed this even under the array turns no mode by a tenth of a radian across the
# paper's ring, and a sensor may lie this far under a chart's, which is smoothed over its cells.
_LEVEL_SEABED, _CHART_SLACK = 0.005, 0.05


ConditionName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,60}$")]


class Signal(Section):
    band_hz: Limits = (100, 300)
    tones: int = Field(16, ge=1, le=MAX_FREQUENCIES)
    frequencies_hz: tuple[Positive, ...] | None = Field(None, min_length=1, max_length=MAX_FREQUENCIES)
    find_tones: bool = False  # as frequencies_hz = "auto" sets it
    sample_rate_hz: float = Field(6000, gt=0, le=1e6)
    frame_samples: int = Field(32768, ge=16, le=2**24)
    snapshots: int = Field(16, ge=1, le=256)
    sliding: bool = False
    snr_db: float = Field(-20, ge=-80, le=80)
    snr_over: Literal["band", "spectrum", "bin"] = "band"
    impulsive_fraction: float = Field(0, ge=0, le=0.4)
    impulsive_db: float = Field(30, ge=0, le=80)

    @model_validator(mode="before")
    @classmethod
    def _auto(cls, given: Any) -> Any:
        if isinstance(given, dict) and str(given.get("frequencies_hz")).strip().lower() == "auto":
            return given | {"frequencies_hz": None, "find_tones": True}
        return given | {"find_tones": False} if isinstance(given, dict) and given.get("frequencies_hz") else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tones_hz[-1] >= self.sample_rate_hz / 2:
            raise ValueError(f"sample_rate_hz must be over twice the top frequency, {self.tones_hz[-1]:g} Hz")
        if (np.diff(self.tones_hz) * self.frame_s < 0.99).any():
            raise ValueError("two frequencies share an FFT bin; use fewer tones, or more frame_samples")
        return self

    @property
    def tones_hz(self) -> np.ndarray:
        return np.sort(self.frequencies_hz) if self.frequencies_hz else np.linspace(*self.band_hz, self.tones)

    @property
    def frame_s(self) -> float:
        return self.frame_samples / self.sample_rate_hz

    @property
    def bin_snr(self) -> float:
        """Signal power over noise power in a tone's FFT bin, as a mean over tones and sensors."""
        noise_hz = {"band": np.ptp(self.tones_hz), "spectrum": self.sample_rate_hz / 2, "bin": 0}
        bins_per_tone = max(1, noise_hz[self.snr_over] * self.frame_s / len(self.tones_hz))
        return float(10 ** (self.snr_db / 10) * bins_per_tone)

    def tones_of(self, emission: Emission) -> np.ndarray:
        return np.sort(emission.frequencies_hz) if emission.frequencies_hz else self.tones_hz

    def band_of(self, emission: Emission) -> tuple[float, float]:
        return emission.band_hz or (float(self.tones_hz[0]), float(self.tones_hz[-1]))

    def power_of(self, emission: Emission) -> float:
        """Its whole power at a sensor while it sounds, over the white noise in one FFT bin."""
        return len(self.tones_hz) * self.bin_snr * 10 ** (emission.level_db / 10)

    def bin_snrs(self, emission: Emission) -> np.ndarray:
        """(frequency,): the SNR that it gives in the bin of each of the signal's tones, but for the channel."""
        if emission.spectrum == "tones":
            own_hz = self.tones_of(emission)
            heard = np.sum(abs(self.tones_hz[:, None] - own_hz) * self.frame_s < 0.5, axis=1)
            return heard * self.power_of(emission) / len(own_hz)
        low, high = self.band_of(emission)
        heard = (low <= self.tones_hz) & (self.tones_hz <= high)
        return heard * self.power_of(emission) / max(1, (high - low) * self.frame_s)


class Source(Section):
    """Where a source may be, and how fast it may move."""

    range_km: Limits = (10, 18.5)
    depth_m: Limits = (3.5, 35)
    max_speed_m_s: float = Field(5, ge=0, le=30)
    max_depth_rate_m_s: float = Field(0.05, ge=0, le=2)
    max_count: int = Field(3, ge=1, le=MAX_SOURCES)

    @property
    def limits(self) -> np.ndarray:
        """(2, 3): the lowest and the highest azimuth, range and depth."""
        return np.transpose([(0, 360), self.range_km, self.depth_m])


class Tracks(Section):
    kind: Literal["straight", "paper"] = "straight"
    train: int = Field(100, ge=1, le=20000)
    valid: int = Field(10, ge=1, le=20000)
    test: int = Field(100, ge=1, le=20000)
    frames: int = Field(53, ge=1, le=100_000)
    diving_fraction: float = Field(0.2, ge=0, le=1)
    turn_deg_s: float = Field(0, ge=0, le=20)
    audio_hz: Annotated[int, Field(gt=0, le=10**6)] | None = None
    azimuth_deg: tuple[float, float] = (45, 67)
    closing: bool = False
    test_depths_m: tuple[Positive, ...] = ()
    solver: Literal["modes", "parabolic"] = "modes"
    internal_waves_m: float = Field(0, ge=0, le=50)  # RMS displacement
    sources: tuple[TrackSource, ...] = Field((TrackSource(),), min_length=1, max_length=MAX_SOURCES)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.internal_waves_m and self.solver != "parabolic":
            raise ValueError('internal_waves_m needs solver = "parabolic", since internal waves couple the modes')
        if self.audio_hz and self.solver == "parabolic":
            raise ValueError('solver = "parabolic" gives snapshots, not sound; remove audio_hz, or use "modes"')
        return self


class Recording(Section):
    """How recordings are read. Channels count from 1."""

    channels: tuple[Annotated[int, Field(ge=0)], ...] | None = None  # each sensor's; 0 if it has none
    exclude: tuple[Annotated[int, Field(ge=1)], ...] = ()
    spectrum: Literal["auto", "tones", "broadband", "calls"] = "auto"


class Measured(Section):
    """Measured data that takes the place of the simulated test tracks, and where its source was."""

    files: tuple[str, ...] = Field(min_length=1)
    truth: str | dict[Literal["azimuth_deg", "range_km", "depth_m"], float]
    start: str | None = None  # when the recording starts, if the truth has clock times

    @property
    def paths(self) -> list[Path]:
        return list(map(Path, self.files))


class Site(Section):
    """What an estimator knows: the ocean, the array, the signal and where a source may be."""

    ocean: Ocean = Ocean()
    array: HydrophoneArray = HydrophoneArray()
    signal: Signal = Signal()
    source: Source = Source()
    uncertainty: Uncertainty = Uncertainty()
    recording: Recording = Recording()

    @field_validator("uncertainty")
    @classmethod
    def _fill_spreads(cls, stated: Uncertainty, info: ValidationInfo) -> Uncertainty:
        match info.data:  # which lacks the sections that are at fault
            case {"ocean": ocean, "array": array, "signal": signal, "source": source}:
                return stated.filled(ocean, array, SOUND_M_S / signal.tones_hz[-1], source.range_km[1])
        return stated

    @property
    def array_shape(self) -> ArrayShape:
        return ArrayShape.of(self.array.offsets_m, SOUND_M_S / self.signal.tones_hz[-1])

    @property
    def top_speed_m_s(self) -> float:
        return self.source.max_speed_m_s

    @property
    def range_dependent(self) -> bool:
        """Whether the sea is taken to change along a path: by its seabed, or as its casts differ."""
        return bool(self.ocean.bathymetry or self.ocean.sound_speed_eofs or self.uncertainty.slope_m_per_km)

    def inherited_spreads(self) -> dict[str, float | None]:
        """[uncertainty], but for the defaults that this site gave it and another site would not."""
        spreads, wavelength_m = self.uncertainty.model_dump(), SOUND_M_S / self.signal.tones_hz[-1]
        defaults = Uncertainty().filled(self.ocean, self.array, wavelength_m, self.source.range_km[1]).model_dump()
        for names in (["sediment_thickness_m"], [SLOPE, CHART]):
            if any(defaults[name] for name in names) and all(spreads[name] == defaults[name] for name in names):
                spreads = {name: spread for name, spread in spreads.items() if name not in names}
        return spreads

    def half_widths(self) -> dict[str, float]:
        """The unknowns of the ocean and of the array's lean, in the order that every array of them uses."""
        return self.uncertainty.half_widths(self.ocean, self.array)

    @property
    def sensor_depths_m(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sensor's depth and that of its water: (sensor,), or (1,) if all are alike."""
        depths_m, home_m = self.array.depths_m(self.ocean.water_depth_m), self.ocean.water_depth_m
        if not self.ocean.bathymetry:
            return depths_m, np.full(len(depths_m), home_m)
        floors_m = self._charted_floors_m()
        if not (self.array.positions or self.array.depth_m):
            depths_m = floors_m
        floors_m = np.maximum(floors_m, depths_m)  # a sensor's own depth is better known than the chart
        if abs(floors_m / home_m - 1).max() < _LEVEL_SEABED:
            on_seabed = (floors_m - depths_m).max() < 2 * _LEVEL_SEABED * home_m
            depths_m = np.array([home_m]) if on_seabed else np.minimum(depths_m, home_m)
            return depths_m, np.full(len(depths_m), home_m)
        return np.broadcast_to(depths_m, floors_m.shape), floors_m

    def _charted_floors_m(self) -> np.ndarray:
        """Under each sensor. The chart is shifted to meet the water depth at the centre."""
        assert self.ocean.bathymetry
        charted_m = self.ocean.bathymetry.surface.at(*np.vstack([[0, 0], self.array.offsets_m]).T)[0]
        return self.ocean.water_depth_m + charted_m[1:] - charted_m[0]

    @model_validator(mode="after")
    def _check_spreads(self) -> Self:
        spread, layers = self.uncertainty, self.ocean.sediment
        require(
            not spread.sediment_thickness_m
            or (bool(layers) and spread.sediment_thickness_m < 0.9 * layers[0].thickness_m),
            "uncertainty.sediment_thickness_m: it must be under 0.9 of the thickness of the first ocean.sediment",
        )
        require(
            not spread.array_tilt_deg or self.array.upright,
            "uncertainty.array_tilt_deg: it is for a line within 30 degrees of the vertical. For this array, give "
            "sensor_position_m",
        )
        require(
            spread.slope_m_per_km * self.source.range_km[1] < 0.75 * self.ocean.water_depth_m,
            "uncertainty.slope_m_per_km: the seabed would rise by over three quarters of the water depth within "
            "source.range_km. Lower it, or give a chart as ocean.bathymetry",
        )
        return self

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        ocean, spread, source = self.ocean, self.uncertainty, self.source
        shallowest_m, sensors_m = ocean.water_depth_m - spread.water_depth_m, self.array.depths_m(ocean.water_depth_m)
        buried_m = sensors_m - ocean.water_depth_m
        if chart := ocean.bathymetry:
            shallowest_m += np.nanmax(chart.surface.depths_m) - chart.surface.at(np.zeros(1), np.zeros(1))[0][0]
            floors_m = self._charted_floors_m()
            require(floors_m.min() > ocean.water_depth_m / 4, "ocean.bathymetry: the array reaches the shore")
            slack_m = SIGMAS * spread.chart_m + _CHART_SLACK * ocean.water_depth_m
            buried_m = (sensors_m - floors_m - slack_m) * bool(self.array.positions or self.array.depth_m)
            sensors_m = np.broadcast_to(sensors_m, floors_m.shape)
        radius_m = np.hypot(*self.array.offsets_m.T).max()
        array_key = "array.positions" if self.array.positions else "array.depth_m"
        off_seabed = sensors_m[sensors_m < ocean.water_depth_m - 1]
        require(
            source.depth_m[1] <= shallowest_m,
            f"source.depth_m: {source.depth_m[1]:g} m is below the seabed, which may be at {shallowest_m:g} m "
            "(ocean.water_depth_m less its uncertainty)",
        )
        require(
            buried_m.max() <= 0,
            f"{array_key}: a sensor at {sensors_m[buried_m.argmax()]:g} m is below the seabed"
            + (" of ocean.bathymetry" if chart else f" at {ocean.water_depth_m:g} m"),
        )
        require(
            off_seabed.min(initial=np.inf) > spread.array_depth_m,
            "uncertainty.array_depth_m: it would lift a sensor out of the water",
        )
        require(
            1000 * source.range_km[0] >= max(2 * radius_m, ocean.water_depth_m),
            f"source.range_km: the nearest range must be at least {max(2 * radius_m, ocean.water_depth_m):g} m, "
            "the larger of the array's diameter and the water depth",
        )
        require(source.range_km[1] <= 500, "source.range_km: the limit is 500 km; are these metres?")
        wavelength_m = SOUND_M_S / self.signal.tones_hz[-1]
        require(
            ocean.water_depth_m + sum(layer.thickness_m for layer in ocean.sediment)
            <= MAX_WAVELENGTHS_DEEP * wavelength_m,
            f"ocean.water_depth_m: the limit is {MAX_WAVELENGTHS_DEEP} wavelengths at the top frequency, "
            "sediment included",
        )
        require(
            2 * radius_m <= MAX_WAVELENGTHS_ACROSS * wavelength_m,
            f"array: the limit is {MAX_WAVELENGTHS_ACROSS} wavelengths across at the top frequency",
        )
        # The search grid has about a cell each 15 wavelengths in range and each wavelength in depth.
        cells = 1000 * np.ptp(self.source.range_km) / 15 * np.ptp(self.source.depth_m) / wavelength_m**2
        require(
            cells * self.ocean.water_depth_m / wavelength_m <= MAX_SEARCH_VALUES,
            "source.range_km, source.depth_m: the search is too large for this ocean and these frequencies; narrow "
            "the limits, or use lower frequencies",
        )
        return self


class World(Site):
    """What a simulator knows: a site, and the tracks to draw in it."""

    seed: StrictInt = Field(1, ge=0)
    tracks: Tracks = Tracks()
    noise: Noise = Noise()

    def limits_of(self, source: TrackSource) -> np.ndarray:
        """As `Source.limits`, for one of a test track's sources."""
        return np.transpose([(0, 360), source.range_km or self.source.range_km, source.depth_m or self.source.depth_m])

    @property
    def top_speed_m_s(self) -> float:
        """The fastest source that estimators allow for: the limit, or the paper's track if that is faster."""
        if self.tracks.kind != "paper":
            return self.source.max_speed_m_s
        near, far = self.source.range_km
        path_km = np.hypot(far - near, far * np.radians(np.ptp(self.tracks.azimuth_deg)))
        return max(self.source.max_speed_m_s, 1000 * path_km / (self.tracks.frames * self.signal.frame_s))

    @model_validator(mode="after")
    def _check_tracks(self) -> Self:
        signal, source = self.signal, self.source
        frame_bytes = 8 * len(signal.tones_hz) * self.array.count * signal.snapshots
        require(
            self.tracks.frames * frame_bytes <= MAX_TRACK_BYTES,
            f"tracks.frames: the limit for this array and signal is {MAX_TRACK_BYTES // frame_bytes:.0f}; "
            "use more tracks",
        )
        require(
            all(source.depth_m[0] <= depth <= source.depth_m[1] for depth in self.tracks.test_depths_m),
            "tracks.test_depths_m: each must lie within source.depth_m",
        )
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        signal, water_m = self.signal, self.ocean.water_depth_m
        nearest_m = max(2 * np.hypot(*self.array.offsets_m.T).max(), water_m)
        for number, source in enumerate(self.tracks.sources):
            key, own_hz = f"tracks.sources.{number}", signal.tones_of(source)
            require(
                not source.range_km or (nearest_m <= 1000 * source.range_km[0] and source.range_km[1] <= 500),
                f"{key}.range_km: it must lie between {nearest_m / 1000:g} and 500 km",
            )
            require(
                not source.depth_m or bool(self.ocean.bathymetry) or source.depth_m[1] <= water_m,
                f"{key}.depth_m: it reaches below the seabed, at {water_m:g} m",
            )
            require(number > 0 or not source.crossing, f"{key}.crossing: it is for a later source, to cross the first")
            in_bins = abs(signal.tones_hz[:, None] - own_hz).min(axis=0) * signal.frame_s < 0.5
            require(
                bool(self.tracks.audio_hz)
                or (source.spectrum != "sweeps" and not source.wander_percent and in_bins.all()),
                f"{key}: snapshots hold only the signal's steady tones. For sweeps, wander or other frequencies, give "
                "tracks.audio_hz",
            )
        return self


class Config(World):
    systems: tuple[str, ...] = Field(("mfp", "steered", "refined", "tracked"), min_length=1)
    paper: Paper = Paper()
    steered: Steered = Steered()
    mfp: MatchedField = MatchedField()
    conditions: dict[ConditionName, dict[str, Any]] = Field(default_factory=dict)
    measured: Measured | None = None

    @property
    def paper_dimension(self) -> int:
        return len(self.signal.tones_hz) * self.paper.eigenvectors * 2 * self.array.count


def require(condition: bool | np.bool_, message: str) -> None:
    if not condition:
        raise ValueError(message)
