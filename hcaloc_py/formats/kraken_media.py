"""KRAKEN's media as an [ocean] section: one body of water, and layers in which the speed is linear."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.config.ocean import WATER_SPEEDS_M_S
from hcaloc_py.formats.waveguides import UnmodelledError, layer, rising_profile

MAX_MEDIA = 500  # KRAKEN's own limit
NEVER_HZ = 1e30  # as the frequency at which a power law ends

# How far a straight line may lie from the file's curve. In the water, that is 0.1 rad in 10,000 wavelengths. The modes
# that carry far have under a tenth of their power in the seabed.
_WATER_ERROR_M_S, _SEABED_ERROR_M_S = 0.003, 0.03
_LOSS_SPREAD = 0.02  # within one layer, as a share of its medium's greatest loss
_NEGLIGIBLE_LOSS = 1e-4  # dB a wavelength: 1 dB in 10,000 wavelengths
_WATER_DENSITY_SPREAD = 0.06  # from fresh water to the deepest sea's; the softest mud is 20% denser
_LEAST_SEABED_LOSS = 0.01  # dB a wavelength. Sea water has under a tenth of that, up to 100 kHz
_MOST_HALVINGS = 10

Curve = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Medium:
    depths_m: np.ndarray
    speeds_m_s: np.ndarray
    losses: np.ndarray  # dB a wavelength, at the reference frequency
    density_g_cm3: float
    reference_hz: float
    exponent: float  # of frequency, in the loss per metre
    transition_hz: float | None
    seabed: bool  # known not to be water

    @cached_property
    def per_metre(self) -> bool:
        """Whether it takes an attenuation law: with one, the loss is uniform per metre, and not per wavelength."""
        if self.exponent != 1:
            return bool(self.losses.any())
        uneven = np.ptp(self.losses) > 1e-9 * self.losses.max()
        return bool(uneven and np.ptp(self.losses / self.speeds_m_s) * self.speeds_m_s.mean() < np.ptp(self.losses) / 2)

    def levels(self, losses: np.ndarray, speeds_m_s: np.ndarray) -> np.ndarray:
        """The losses in the form that hcaloc holds uniform, as at the mean of the two end speeds."""
        return losses / speeds_m_s * speeds_m_s[[0, -1]].mean() if self.per_metre else losses

    def attenuation(self, level: float, prefix: str = "") -> dict[str, Any]:
        keys: dict[str, Any] = {f"{prefix}attenuation_db_per_wavelength": float(f"{level:.12g}")}
        if self.per_metre:
            ends_hz = None if self.transition_hz == NEVER_HZ else self.transition_hz
            law = {"reference_hz": self.reference_hz, "exponent": self.exponent, "linear_above_hz": ends_hz}
            keys[f"{prefix}attenuation_law"] = law
        return keys


def ocean_section(path: Path, media: list[Medium], halfspace: Medium, interpolation: str) -> dict[str, Any]:
    water = [media[0], *takewhile(lambda medium: _is_water(medium, media[0]), media[1:])]
    sediment = [each for medium in media[len(water) :] for each in _layers(medium, interpolation)]
    if len(sediment) >= MAX_MEDIA:
        raise UnmodelledError(path, f"a seabed that takes {len(sediment)} layers (the limit is {MAX_MEDIA - 1})")
    return _water(path, water, interpolation) | {
        "sediment": sediment,
        "halfspace": {"speed_m_s": float(halfspace.speeds_m_s[0]), "density_g_cm3": halfspace.density_g_cm3}
        | halfspace.attenuation(halfspace.losses[0]),
    }


def _is_water(medium: Medium, top: Medium) -> bool:
    """The file does not say where the seabed is."""
    return (
        not medium.seabed
        and abs(medium.density_g_cm3 - top.density_g_cm3) <= _WATER_DENSITY_SPREAD * top.density_g_cm3
        and WATER_SPEEDS_M_S[0] <= medium.speeds_m_s.min() <= medium.speeds_m_s.max() <= WATER_SPEEDS_M_S[1]
        and medium.losses.max() < max(_LEAST_SEABED_LOSS, 2 * top.losses.max())
    )


def _water(path: Path, media: list[Medium], interpolation: str) -> dict[str, Any]:
    whole = replace(
        max(media, key=lambda medium: medium.losses.max()),
        depths_m=np.concatenate([medium.depths_m for medium in media]),
        speeds_m_s=np.concatenate([medium.speeds_m_s for medium in media]),
        losses=np.concatenate([medium.losses for medium in media]),
    )
    surface_m, floor_m = whole.depths_m[[0, -1]]
    levels = whole.levels(whole.losses, whole.speeds_m_s)
    laws = {(medium.exponent, medium.transition_hz) for medium in media if medium.losses.any()}
    if len(laws) > 1 or np.ptp(levels) > max(_NEGLIGIBLE_LOSS, _LOSS_SPREAD * levels.max()):
        raise UnmodelledError(path, "attenuation that varies with depth in the water")
    rows = np.concatenate([_water_rows(medium, interpolation) for medium in media]) - [surface_m, 0]
    density = np.average([each.density_g_cm3 for each in media], weights=[np.ptp(each.depths_m) for each in media])
    return {
        "water_depth_m": float(floor_m - surface_m),
        "sound_speed": rising_profile(rows.tolist()),
        "water_density_g_cm3": float(f"{density:.12g}"),
    } | whole.attenuation(np.trapezoid(levels, whole.depths_m) / (floor_m - surface_m), "water_")


def _water_rows(medium: Medium, interpolation: str) -> np.ndarray:
    speed = _speed_curve(medium, interpolation)
    depths_m = _refined(medium.depths_m, lambda depths_m: _sag(speed, depths_m) > _WATER_ERROR_M_S)
    return np.column_stack([depths_m, _exact_at_rows(medium, speed, depths_m)])


def _layers(medium: Medium, interpolation: str) -> list[dict[str, Any]]:
    speed = _speed_curve(medium, interpolation)
    # KRAKEN interpolates the complex speed, whose imaginary part goes as the loss a wavelength times the speed.
    power = -2 if interpolation == "N" else 1
    imaginary = _curve(medium.depths_m, medium.losses * medium.speeds_m_s**power, interpolation)

    def losses(depths_m: np.ndarray) -> np.ndarray:
        return imaginary(depths_m).clip(0) / speed(depths_m) ** power

    def too_coarse(depths_m: np.ndarray) -> np.ndarray:
        levels = medium.levels(losses(depths_m), speed(depths_m))
        return (_sag(speed, depths_m) > _SEABED_ERROR_M_S) | (abs(np.diff(levels)) > _LOSS_SPREAD * levels.max())

    depths_m = _refined(medium.depths_m, too_coarse)
    points = np.column_stack([depths_m, _exact_at_rows(medium, speed, depths_m), losses(depths_m)])
    return [
        layer(ends[0], ends[1], medium.density_g_cm3) | medium.attenuation(medium.levels(ends[:, 2], ends[:, 1]).mean())
        for ends in map(np.array, pairwise(points))
    ]


def _refined(depths_m: np.ndarray, too_coarse: Curve) -> np.ndarray:
    for _ in range(_MOST_HALVINGS):
        if not (split := too_coarse(depths_m)).any():
            break
        depths_m = np.union1d(depths_m, (depths_m[:-1] + np.diff(depths_m) / 2)[split])
    return depths_m


def _sag(speed: Curve, depths_m: np.ndarray) -> np.ndarray:
    """How far each interval's chord lies from the curve. A cubic may cross it at the middle."""
    probes = depths_m[:-1] + np.outer([0.25, 0.5, 0.75], np.diff(depths_m))
    return abs(speed(probes) - np.interp(probes, depths_m, speed(depths_m))).max(axis=0)


def _exact_at_rows(medium: Medium, speed: Curve, depths_m: np.ndarray) -> np.ndarray:
    """Without the curve's rounding, which would put a step between two media that meet."""
    speeds = speed(depths_m)
    speeds[np.searchsorted(depths_m, medium.depths_m)] = medium.speeds_m_s
    return speeds


def _speed_curve(medium: Medium, interpolation: str) -> Curve:
    if interpolation != "N":
        return _curve(medium.depths_m, medium.speeds_m_s, interpolation)
    return lambda depths_m: np.interp(depths_m, medium.depths_m, medium.speeds_m_s**-2.0) ** -0.5


def _curve(x: np.ndarray, y: np.ndarray, interpolation: str) -> Curve:
    if interpolation in "CN" or len(x) == 2:
        return lambda at: np.interp(at, x, y)
    from scipy.interpolate import CubicHermiteSpline, CubicSpline, PchipInterpolator

    if interpolation != "P":
        return CubicSpline(x, y)
    # The Toolbox's PCHIP shares only its end slopes with SciPy's. Within, it limits a spline's slopes by Hyman's rule.
    ends = PchipInterpolator(x, y)(x[[0, -1]], 1)
    slopes = CubicSpline(x, y, bc_type=((1, ends[0]), (1, ends[1])))(x, 1)
    chords = np.diff(y) / np.diff(x)
    limits = 3 * np.minimum(abs(chords[:-1]), abs(chords[1:])) * (chords[:-1] * chords[1:] > 0)
    signs = np.sign(chords[1:])
    slopes[1:-1] = signs * np.clip(signs * slopes[1:-1], 0, limits)
    return CubicHermiteSpline(x, y, slopes)
