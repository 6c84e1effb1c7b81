"""Which modes a site's nearest range needs, from the seabed's reflection (docs/propagation.md, Eq. 2)."""

from typing import NamedTuple

import numpy as np

from hcaloc_py.config.ocean import AttenuationLaw, Ocean
from hcaloc_py.config.schema import Site

NEPERS = np.log(10) / 40 / np.pi  # the loss tangent of 1 dB a wavelength
TOLERANCE = 0.01  # of the power at the nearest range, in the modes that are left out
# Leaky modes cost ten times as much as trapped ones, so past this many wavelengths of depth the tolerance grows.
_CHEAP_WAVELENGTHS = 15
_THICK_WAVELENGTHS = 20  # a seabed is cut short only if that saves so many
_DECAY = 4.0  # nepers by which the steepest mode has decayed where it is cut
_UNHEARD = 1e-6  # of the power within one step of angle: a sea that carries less needs no mode
_ANGLES = np.radians(np.arange(0.125, 85, 0.25))


class Reach(NamedTuple):
    """At one frequency."""

    frequency_hz: float
    leaky: bool = False
    top_speed_m_s: float = np.inf  # of the trapped modes' phases
    layers: float = np.inf  # of the sediment that they feel. The last may be a fraction
    left_out: float = 0.0  # the share of the power at the nearest range


def law_factor(law: AttenuationLaw | None, frequency_hz: float) -> float:
    return law.factor(frequency_hz) if law else 1.0


def _slices(ocean: Ocean, frequency_hz: float) -> np.ndarray:
    """(5, slice), downward: thickness, speed, density, dB a wavelength, and the layers down to its foot."""
    rows = []
    for index, layer in enumerate(ocean.sediment):
        count = int(np.ceil(2 * layer.thickness_m * frequency_hz / layer.top_speed_m_s))
        ends = np.arange(1, count + 1) / count
        speeds = np.interp(ends - 0.5 / count, [0, 1], [layer.top_speed_m_s, layer.bottom_speed_m_s])
        loss = layer.attenuation_db_per_wavelength * law_factor(layer.attenuation_law, frequency_hz)
        rows.append(np.broadcast_arrays(layer.thickness_m / count, speeds, layer.density_g_cm3, loss, index + ends))
    bottom = ocean.halfspace
    loss = bottom.attenuation_db_per_wavelength * law_factor(bottom.attenuation_law, frequency_hz)
    return np.hstack([*rows, np.transpose([[0, bottom.speed_m_s, bottom.density_g_cm3, loss, np.inf]])])


def _steeper_share(site: Site, frequency_hz: float, k: np.ndarray, slices: np.ndarray, faster_m_s: float) -> np.ndarray:
    """For each of _ANGLES, the share of the power at the nearest range that travels more steeply."""
    ocean, (thickness_m, speeds, density, loss_db, _) = site.ocean, slices[..., None]
    vertical = -1j * np.sqrt(
        k**2 - (2 * np.pi * frequency_hz / (speeds + faster_m_s) * (1 - 1j * NEPERS * loss_db)) ** 2 + 1e-30j
    )
    admittances = np.vstack([k * np.tan(_ANGLES) / ocean.water_density_g_cm3, vertical / density])
    steps, reflection = -np.diff(admittances, axis=0) / (admittances[1:] + admittances[:-1]), np.zeros(1)
    for step, turn in zip(steps[::-1], np.exp(-2j * vertical * thickness_m)[::-1]):
        reflection = (step + reflection * turn) / (1 + step * reflection * turn)
    bounces = 1000 * site.source.range_km[0] * np.tan(_ANGLES) / (2 * ocean.water_depth_m)
    # No mode is flatter than the first, which has at least a quarter of a wavelength in the water.
    power = abs(reflection).clip(max=1) ** (2 * bounces) * (k * np.tan(_ANGLES) * ocean.water_depth_m > np.pi / 2)
    return power[::-1].cumsum()[::-1] / (power.sum() + _UNHEARD)


def reach(site: Site, frequency_hz: float) -> Reach:
    """The same for every ocean of the site's family."""
    ocean, spread_m_s, omega = site.ocean, site.uncertainty.seabed_speed_m_s, 2 * np.pi * frequency_hz
    water_m_s, slices = np.interp(ocean.water_depth_m, *np.transpose(ocean.sound_speed)), _slices(ocean, frequency_hz)
    phase_m_s = water_m_s / np.cos(_ANGLES)
    steeper = _steeper_share(site, frequency_hz, omega / phase_m_s, slices, 0)
    if (kept := steeper > TOLERANCE).any():
        top_m_s = max(phase_m_s[kept][-1], *(speed for _, speed in ocean.sound_speed)) + spread_m_s
        decay = omega * np.sqrt((top_m_s**-2 - slices[1] ** -2).clip(0)) * slices[0]
        below = decay.cumsum() > _DECAY
        # Slices are half a wavelength thick. A slower one further down would hold modes, but none that is heard.
        if below.sum() > 2 * _THICK_WAVELENGTHS and slices[1, below.argmax()] > top_m_s + spread_m_s:
            return Reach(frequency_hz, False, float(top_m_s), float(slices[4, below.argmax()]), TOLERANCE)
    # A mode that the slowest seabed of the family does not trap may be loud over the fastest.
    untrapped = phase_m_s > ocean.halfspace.speed_m_s - spread_m_s
    share = _steeper_share(site, frequency_hz, omega / phase_m_s, slices, spread_m_s)[untrapped].max(initial=0)
    wavelengths = (ocean.water_depth_m + slices[0].sum()) * frequency_hz / water_m_s
    if share > TOLERANCE * max(1, wavelengths / _CHEAP_WAVELENGTHS) ** 2:
        return Reach(frequency_hz, leaky=True)
    return Reach(frequency_hz, left_out=float(steeper[phase_m_s > ocean.halfspace.speed_m_s].max(initial=0)))


def shortened(ocean: Ocean, layers: float) -> Ocean:
    """With only this many layers, the last of which goes on as the half-space."""
    if layers == np.inf:
        return ocean
    *whole, last = ocean.sediment[: int(np.ceil(layers))]
    share = layers - len(whole)
    speed_m_s = last.top_speed_m_s + share * (last.bottom_speed_m_s - last.top_speed_m_s)
    same = {key: getattr(last, key) for key in ("density_g_cm3", "attenuation_db_per_wavelength", "attenuation_law")}
    cut = last.model_copy(update={"thickness_m": share * last.thickness_m, "bottom_speed_m_s": speed_m_s})
    halfspace = ocean.halfspace.model_copy(update=same | {"speed_m_s": speed_m_s})
    return ocean.model_copy(update={"sediment": (*whole, cut), "halfspace": halfspace})
