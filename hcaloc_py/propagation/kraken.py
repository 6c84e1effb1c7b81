"""KRAKEN, through pelagic, and its .env files. No other module knows the solver."""

import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pelagic

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.errors import HcalocError

# KRAKEN refines its mesh until the wavenumbers are good for this range.
_CONVERGED_RANGE_M = 50_000.0
_DB_PER_NEPER = 20 / np.log(10)

Row = list[float]  # depth, speed, shear speed, density, attenuation


@dataclass(frozen=True)
class Modes:
    wavenumbers: np.ndarray  # (mode,) rad/m; the imaginary part is negative
    shapes: np.ndarray  # (depth, mode)


def water_profile(ocean: Ocean) -> list[tuple[float, float]]:
    """(depth, speed) from the surface to the seabed. Beyond its ends, a profile keeps its end speeds."""
    depths, speeds = np.array(ocean.sound_speed).T
    inner = depths[(depths > 0) & (depths < ocean.water_depth_m - 1e-3)]
    return [(float(z), float(np.interp(z, depths, speeds))) for z in (0, *inner, ocean.water_depth_m)]


def _media(ocean: Ocean, frequency_hz: float) -> list[tuple[int, list[Row]]]:
    """Mesh count and profile of each medium."""
    water = [0.0, ocean.water_density_g_cm3, ocean.water_attenuation_db_per_wavelength]
    media = [[[depth, speed, *water] for depth, speed in water_profile(ocean)]]
    for layer in ocean.sediment:
        top = media[-1][-1][0]
        material = [0.0, layer.density_g_cm3, layer.attenuation_db_per_wavelength]
        media.append(
            [
                [top, layer.top_speed_m_s, *material],
                [top + layer.thickness_m, layer.bottom_speed_m_s, *material],
            ]
        )
    # KRAKEN's own mesh puts the field 2% off at 18.5 km: shapes and losses come from the first mesh alone.
    step_m = min(SOUND_M_S / frequency_hz / 100, max(0.1, ocean.water_depth_m / 4000))
    return [(max(10, int(np.ceil((rows[-1][0] - rows[0][0]) / step_m))), rows) for rows in media]


def pelagic_case(ocean: Ocean, frequency_hz: float, depths: np.ndarray) -> dict[str, Any]:
    """The solver's input, for mode shapes at these rising depths."""
    case: dict[str, Any] = {
        "pelagic": 2,
        "model": "kraken",
        "title": "hcaloc",
        "frequency": [frequency_hz],
        "interpolation": "c_linear",
        "media": [{"to": rows[-1][0], "ssp": rows, "mesh": n} for n, rows in _media(ocean, frequency_hz)],
        "surface": "vacuum",
        "bottom": {
            "type": "halfspace",
            "cp": ocean.halfspace.speed_m_s,
            "rho": ocean.halfspace.density_g_cm3,
            "ap": ocean.halfspace.attenuation_db_per_wavelength,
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
    depths, order = np.unique(np.clip(depths_m, 0, ocean.water_depth_m), return_inverse=True)
    case = pelagic_case(ocean, frequency_hz, depths)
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


def _line(*numbers: float) -> str:
    return " ".join(repr(float(number)) for number in numbers)


def env_text(ocean: Ocean, frequency_hz: float, sources_m: np.ndarray, receivers_m: np.ndarray) -> str:
    """The Acoustics Toolbox input for the problem that `solve` solves."""
    media, bottom = _media(ocean, frequency_hz), ocean.halfspace
    options = "'CVWT'" if ocean.volume_attenuation == "thorp" else "'CVW'"
    lines = ["'hcaloc'", _line(frequency_hz), str(len(media)), options]
    for mesh, rows in media:
        lines += [f"{mesh} {_line(0, rows[-1][0])}", *(_line(*row, 0) for row in rows)]
    floor_m = media[-1][1][-1][0]
    lines += [
        "'A' 0.0",
        _line(floor_m, bottom.speed_m_s, 0, bottom.density_g_cm3, bottom.attenuation_db_per_wavelength, 0),
        _line(0, bottom.speed_m_s),
        _line(_CONVERGED_RANGE_M / 1000),
    ]
    return "\n".join([*lines, *_depth_lines(sources_m, receivers_m), ""])


def flp_text(range_km: tuple[float, float], sources_m: np.ndarray, receivers_m: np.ndarray) -> str:
    """FIELD's input: coherent pressure from a point source, at 501 ranges."""
    receivers = len(np.unique(receivers_m))
    head = ["/,", "'RA'", "9999", "1", "0.0 /", "501", f"{_line(*range_km)} /"]
    tail = [str(receivers), f"{_line(*[0] * receivers)} /", ""]
    return "\n".join([*head, *_depth_lines(sources_m, receivers_m), *tail])


def _depth_lines(*groups: np.ndarray) -> list[str]:
    return [line for z in map(np.unique, groups) for line in (str(len(z)), f"{_line(*z)} /")]


def read_env(path: Path) -> dict[str, Any]:
    """The [ocean] section that a KRAKEN .env file describes."""
    with tempfile.TemporaryDirectory() as folder:
        # pelagic reads no .env without a FIELD file, whose content does not matter here.
        flp = Path(folder, "field.flp")
        flp.write_text(flp_text((1, 2), np.ones(1), np.ones(1)))
        try:
            case = pelagic.kraken.load(str(path), flp=str(flp)).to_dict()
        except pelagic.PelagicError as error:
            raise HcalocError(f"{path}: not a KRAKEN .env file that can be read: {error}") from error
    try:
        return _ocean_section(case)
    except ValueError as error:
        raise HcalocError(f"{path}: {error}. Edit it, or describe the ocean under [ocean].") from error


def _ocean_section(case: dict[str, Any]) -> dict[str, Any]:
    bottom, loss = case.get("bottom"), case.get("attenuation", {})
    if "profiles" in case or case["surface"] != "vacuum" or not isinstance(bottom, dict) or "cp" not in bottom:
        raise ValueError("hcaloc needs one profile between a smooth vacuum surface and a half-space ('V', 'A')")
    # pelagic leaves out trailing columns that hold their defaults.
    defaults = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0]
    media = [np.array([row + defaults[len(row) :] for row in medium["ssp"]]) for medium in case["media"]]
    if bottom.get("cs") or any(medium[:, 2].any() for medium in media):
        raise ValueError("it has shear speeds, and hcaloc models fluid seabeds only")
    if any(part.get("roughness") for part in (bottom, *case["media"])):
        raise ValueError("it has rough interfaces, which hcaloc does not model")
    if loss.get("volume", "thorp") != "thorp":
        raise ValueError("of the volume attenuation laws, hcaloc models Thorp's only")

    def per_wavelength(value: float, speed: float) -> float:
        wavelength_m = speed / case["frequency"][0]
        factors = {
            "db_per_wavelength": 1.0,
            "db_per_meter_khz": speed / 1000,
            "db_per_meter": wavelength_m,
            "nepers_per_meter": _DB_PER_NEPER * wavelength_m,
            "loss_parameter": 2 * np.pi * _DB_PER_NEPER,
            "quality_factor": np.pi * _DB_PER_NEPER / value**2 if value else 0.0,
        }
        unit = loss.get("unit", "db_per_wavelength")
        if unit not in factors:
            raise ValueError(f"its attenuation unit ({unit}) is not one that hcaloc reads; use 'W'")
        return float(value * factors[unit])

    water = media[0]
    return {
        "water_depth_m": water[-1, 0],
        "sound_speed": _linear_profile(water[:, 0], water[:, 1], case["interpolation"]),
        "water_density_g_cm3": water[:, 3].mean(),
        "water_attenuation_db_per_wavelength": per_wavelength(water[:, 4].mean(), water[:, 1].mean()),
        "volume_attenuation": loss.get("volume", "none"),
        "sediment": [
            {
                "thickness_m": lower[0] - upper[0],
                "top_speed_m_s": upper[1],
                "bottom_speed_m_s": lower[1],
                "density_g_cm3": (upper[3] + lower[3]) / 2,
                "attenuation_db_per_wavelength": per_wavelength(*((upper + lower) / 2)[[4, 1]]),
            }
            for medium in media[1:]
            for upper, lower in pairwise(medium)
        ],
        "halfspace": {
            "speed_m_s": bottom["cp"],
            "density_g_cm3": bottom.get("rho", 1.0),
            "attenuation_db_per_wavelength": per_wavelength(bottom.get("ap", 0.0), bottom["cp"]),
        },
    }


def _linear_profile(depths: np.ndarray, speeds: np.ndarray, interpolation: str) -> list[list[float]]:
    """Resample a profile finely enough that straight lines follow the file's own interpolation."""
    from scipy.interpolate import CubicSpline, PchipInterpolator

    fine = np.unique([np.linspace(top, base, 9) for top, base in pairwise(depths)])
    if interpolation == "n2_linear":
        depths, speeds = fine, np.interp(fine, depths, speeds**-2.0) ** -0.5
    elif interpolation != "c_linear":
        curve = CubicSpline if interpolation == "spline" else PchipInterpolator
        depths, speeds = fine, curve(depths, speeds)(fine)
    return np.column_stack([depths, speeds]).tolist()
