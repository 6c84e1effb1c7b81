"""KRAKEN, through pelagic, and the .env files that hcaloc writes for it. No other module knows the solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pelagic

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.ocean import AttenuationLaw, Ocean
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.kraken_env import SEABED_MARK
from hcaloc_py.formats.kraken_media import NEVER_HZ

# KRAKEN refines its mesh until the wavenumbers are good for this range.
_CONVERGED_RANGE_M = 50_000.0
_LAYER_POINTS, _LAYER_DENSITY = 2000, 20  # a layer has more mesh points only to have so many a wavelength


@dataclass(frozen=True)
class _Medium:
    points: list[tuple[float, float]]  # depth, speed
    density_g_cm3: float
    db_per_wavelength: float
    law: AttenuationLaw | None

    def rows(self, frequency_hz: float) -> list[list[float]]:
        """Depth, speed, shear speed, density, and dB a wavelength at this frequency."""
        depths, speeds = np.array(self.points).T
        losses = np.full(len(depths), self.db_per_wavelength)
        if self.law:
            losses *= self.law.factor(frequency_hz) * speeds / speeds[[0, -1]].mean()
        return np.column_stack(np.broadcast_arrays(depths, speeds, 0.0, self.density_g_cm3, losses)).tolist()

    @property
    def power_law(self) -> tuple[float, float]:
        """The power of frequency in the loss per metre, and the frequency above which it is 1."""
        return (self.law.exponent, self.law.linear_above_hz or NEVER_HZ) if self.law else (1.0, NEVER_HZ)


@dataclass(frozen=True)
class Modes:
    wavenumbers: np.ndarray  # (mode,) rad/m; the imaginary part is negative
    shapes: np.ndarray  # (depth, mode)


def water_profile(ocean: Ocean) -> list[tuple[float, float]]:
    """(depth, speed) from the surface to the seabed. Beyond its ends, a profile keeps its end speeds."""
    depths, speeds = np.array(ocean.sound_speed).T
    grid = np.concatenate([[0], depths[(depths > 0) & (depths < ocean.water_depth_m - 1e-3)], [ocean.water_depth_m]])
    return list(zip(grid.tolist(), np.interp(grid, depths, speeds).tolist()))


def _media(ocean: Ocean) -> list[_Medium]:
    """The water, each layer, and the half-space."""
    loss = ocean.water_attenuation_db_per_wavelength, ocean.water_attenuation_law
    media = [_Medium(water_profile(ocean), ocean.water_density_g_cm3, *loss)]
    floor_m = ocean.water_depth_m
    for layer in ocean.sediment:
        points = [(floor_m, layer.top_speed_m_s), (floor_m + layer.thickness_m, layer.bottom_speed_m_s)]
        media.append(_Medium(points, layer.density_g_cm3, layer.attenuation_db_per_wavelength, layer.attenuation_law))
        floor_m += layer.thickness_m
    bottom = ocean.halfspace
    loss = bottom.attenuation_db_per_wavelength, bottom.attenuation_law
    return [*media, _Medium([(floor_m, bottom.speed_m_s)], bottom.density_g_cm3, *loss)]


def _mesh(ocean: Ocean, frequency_hz: float, medium: _Medium) -> int:
    # KRAKEN's own mesh puts the field 2% off at 18.5 km: shapes and losses come from the first mesh alone.
    step_m = min(SOUND_M_S / frequency_hz / 100, max(0.1, ocean.water_depth_m / 4000))
    (top_m, speed_m_s), (foot_m, _) = medium.points[0], medium.points[-1]
    points = (foot_m - top_m) / step_m
    if top_m:  # a thick layer's modes die out within a few kilometres, so it may be coarser
        points = min(points, max(_LAYER_POINTS, _LAYER_DENSITY * (foot_m - top_m) * frequency_hz / speed_m_s))
    return max(10, int(np.ceil(points)))


def pelagic_case(ocean: Ocean, frequency_hz: float, depths: np.ndarray) -> dict[str, Any]:
    """The solver's input, for mode shapes at these rising depths."""
    *media, bottom = _media(ocean)
    case: dict[str, Any] = {
        "pelagic": 2,
        "model": "kraken",
        "title": "hcaloc",
        "frequency": [frequency_hz],
        "interpolation": "c_linear",
        "media": [
            {
                "to": medium.points[-1][0],
                "ssp": medium.rows(frequency_hz),
                "mesh": _mesh(ocean, frequency_hz, medium),
            }
            for medium in media
        ],
        "surface": "vacuum",
        "bottom": {
            "type": "halfspace",
            "cp": ocean.halfspace.speed_m_s,
            "rho": ocean.halfspace.density_g_cm3,
            "ap": bottom.rows(frequency_hz)[0][-1],
        },
        "source": {"depth": depths[-1:]},
        "receivers": {"depth": depths[-1:], "range": [1000.0]},
        "kraken": {
            "solver": "kraken",
            "phase_speed": [0.0, ocean.halfspace.speed_m_s],
            "max_range": _CONVERGED_RANGE_M,
            "mode_depths": depths,
        },
    }
    if ocean.volume_attenuation == "thorp":
        case["attenuation"] = {"unit": "db_per_wavelength", "volume": "thorp"}
    return case


def solve(ocean: Ocean, frequency_hz: float, depths_m: np.ndarray) -> Modes:
    """The trapped modes, with their shapes at `depths_m` (in any order, within the water)."""
    if ocean.halfspace.speed_m_s <= min(speed for _, speed in water_profile(ocean)):
        raise HcalocError(
            f"ocean.halfspace is no faster than the water, so it traps no mode, and at {frequency_hz:g} Hz its leaky "
            "modes are too many or die out. Use a faster one, or other frequencies."
        )
    depths_m = np.clip(depths_m, 0, ocean.water_depth_m)
    # KRAKEN holds these depths in single precision, and refuses two that are equal in it.
    _, firsts, order = np.unique(depths_m.astype(np.float32), return_index=True, return_inverse=True)
    case = pelagic_case(ocean, frequency_hz, depths_m[firsts])
    try:
        modes = pelagic.kraken.Case.from_dict(case).run().frequencies[0].profiles[0].modes
    except pelagic.PelagicError as error:
        if error.code == "KR0301":
            raise HcalocError(
                f"this ocean traps no mode at {frequency_hz:g} Hz. Use higher frequencies, deeper water or "
                "a faster ocean.halfspace."
            ) from error
        raise HcalocError(f"KRAKEN failed at {frequency_hz:g} Hz: {error}. Check [ocean].") from error
    return Modes(modes.wavenumbers, modes.eigenfunctions.real[order])


def volume_loss(ocean: Ocean, frequency_hz: float) -> float:
    """In nepers a metre, by the form of Thorp's law that KRAKEN has."""
    khz2 = (frequency_hz / 1000) ** 2
    db_per_km = 3.3e-3 + 0.11 * khz2 / (1 + khz2) + 44 * khz2 / (4100 + khz2) + 3e-4 * khz2
    return (ocean.volume_attenuation == "thorp") * db_per_km / 8685.8896


def _line(*numbers: float) -> str:
    return " ".join(repr(float(number)) for number in numbers)


def env_text(ocean: Ocean, frequency_hz: float, sources_m: np.ndarray, receivers_m: np.ndarray) -> str:
    """The Acoustics Toolbox input for the problem that `solve` solves. Its losses hold at other frequencies too."""
    *media, bottom = _media(ocean)
    laws = {medium.power_law for medium in (*media, bottom) if medium.db_per_wavelength}
    unit = "W" if all(exponent == 1 for exponent, _ in laws) else "M" if laws == {(0, NEVER_HZ)} else "m"
    volume = "T" if ocean.volume_attenuation == "thorp" else ""
    lines = ["'hcaloc'", _line(frequency_hz), str(len(media)), f"'CV{unit}{volume}'"]
    for medium in media:
        head = f"{_mesh(ocean, frequency_hz, medium)} {_line(0, medium.points[-1][0])}"
        first, *rows = _medium_lines(head, medium, frequency_hz, unit)
        lines += [first if medium is media[0] else f"{first} {SEABED_MARK}", *rows]
    lines += _medium_lines("'A' 0.0", bottom, frequency_hz, unit)
    lines += [_line(0, ocean.halfspace.speed_m_s), _line(_CONVERGED_RANGE_M / 1000)]
    return "\n".join([*lines, *_depth_lines(sources_m, receivers_m), ""])


def _medium_lines(head: str, medium: _Medium, frequency_hz: float, unit: str) -> list[str]:
    rows = np.array(medium.rows(frequency_hz))
    if unit != "W":
        rows[:, -1] *= frequency_hz / rows[:, 1]
    if unit == "m":  # KRAKEN wants the loss that the power law would give, even above its transition
        exponent, transition_hz = medium.power_law
        rows[:, -1] *= max(1, frequency_hz / transition_hz) ** (exponent - 1)
        head += f" {_line(exponent, transition_hz)}"
    return [head, *(_line(*row, 0) for row in rows)]


def flp_text(range_km: tuple[float, float], sources_m: np.ndarray, receivers_m: np.ndarray) -> str:
    """FIELD's input: coherent pressure from a point source, at 501 ranges."""
    receivers = len(np.unique(receivers_m))
    head = ["/,", "'RA'", "9999", "1", "0.0 /", "501", f"{_line(*range_km)} /"]
    tail = [str(receivers), f"{_line(*[0] * receivers)} /", ""]
    return "\n".join([*head, *_depth_lines(sources_m, receivers_m), *tail])


def _depth_lines(*groups: np.ndarray) -> list[str]:
    return [line for z in map(np.unique, groups) for line in (str(len(z)), f"{_line(*z)} /")]
