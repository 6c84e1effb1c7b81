"""The family of oceans that a config's uncertainty spans."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import erf, erfinv

from hcaloc_py.config.ocean import Halfspace, Layer, Ocean
from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import EOF, SIGMAS, is_gaussian

# Share of `upper_speed_m_s` against depth as a fraction of the water depth: 0, 15, 35 and 80 m of 80.
_UPPER_SPEED_TAPER = ([0, 0.1875, 0.4375, 1], [1, 1, 1 / 3, 0])
_GAP_KNOTS = 9  # straight lines between these follow the bend to within 2% of it


def perturbed(ocean: Ocean, offsets: Mapping[str, float]) -> Ocean:
    """The ocean at the array, with each named parameter moved by its offset. Sediments move with the seabed."""
    if not offsets:
        return ocean
    depths, speeds = np.array(ocean.sound_speed).T
    for number, eof in enumerate(ocean.sound_speed_eofs, 1):
        speeds = speeds + offsets.get(f"{EOF}{number}", 0) * np.array(eof)
    knots = np.array(_UPPER_SPEED_TAPER[0]) * ocean.water_depth_m
    below = _below_cast(ocean, offsets)
    grid = np.unique(np.concatenate([depths, knots, below[0]]).round(6))
    taper = np.interp(grid, knots, _UPPER_SPEED_TAPER[1])
    speeds = np.interp(grid, depths, speeds) + offsets.get("upper_speed_m_s", 0) * taper + np.interp(grid, *below)
    # The thermocline moves, and the profile stays pinned at the surface and at the seabed.
    moved = grid + offsets.get("thermocline_depth_m", 0) * ((grid > 0) & (grid < knots[-1] - 1e-6))
    kept = (moved == grid) | ((moved > 0) & (moved < knots[-1] - 1e-3))

    faster, denser = offsets.get("seabed_speed_m_s", 0), offsets.get("seabed_density_g_cm3", 0)
    lossier = 1 + offsets.get("seabed_attenuation_percent", 0) / 100

    def changed[Medium: (Layer, Halfspace)](medium: Medium, **added: float) -> Medium:
        values = {key: getattr(medium, key) + more for key, more in (added | {"density_g_cm3": denser}).items()}
        loss = lossier * medium.attenuation_db_per_wavelength
        return medium.model_copy(update=values | {"attenuation_db_per_wavelength": loss})

    thicker = offsets.get("sediment_thickness_m", 0)
    sediment = [
        changed(layer, top_speed_m_s=faster, bottom_speed_m_s=faster, thickness_m=thicker * (index == 0))
        for index, layer in enumerate(ocean.sediment)
    ]
    return ocean.model_copy(
        update={
            "water_depth_m": ocean.water_depth_m + offsets.get("water_depth_m", 0),
            "sound_speed": tuple(zip(moved[kept].tolist(), speeds[kept].tolist())),
            "sound_speed_eofs": (),
            "sediment": tuple(sediment),
            "halfspace": changed(ocean.halfspace, speed_m_s=faster),
        }
    )


def _below_cast(ocean: Ocean, offsets: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Depths from the profile's end to the seabed, and the change of speed at each.

    Stratification weakens with depth, so the change goes by the logarithm of depth. A parabola in that bends it.
    """
    end_m = ocean.sound_speed[-1][0]
    if not (0 < end_m < ocean.water_depth_m and offsets.keys() & {"deep_speed_m_s", "deep_bend_m_s"}):
        return np.zeros(1), np.zeros(1)
    share = np.linspace(0, 1, _GAP_KNOTS)
    change = offsets.get("deep_speed_m_s", 0) * share + offsets.get("deep_bend_m_s", 0) * 4 * share * (1 - share)
    return np.geomspace(end_m, ocean.water_depth_m, _GAP_KNOTS), change


def sensor_depths_m(site: Site, offsets: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Each sensor's depth and its water's in the perturbed ocean. One that the seabed can reach moves with it."""
    (nominal, floors_m), tide_m = site.sensor_depths_m, offsets.get("water_depth_m", 0)
    carried = np.clip(2 - (floors_m - nominal), 0, 1)  # wholly up to 1 m above the seabed, and not at all from 2 m
    return nominal + carried * tide_m + (1 - carried) * offsets.get("array_depth_m", 0), floors_m + tide_m


def from_uniform(names: Sequence[str], draws: np.ndarray) -> np.ndarray:
    """(..., name) scaled parameters, distributed as their priors, from draws that are uniform over [-1, 1]."""
    gaussian = np.sqrt(2) / SIGMAS * erfinv(draws * erf(SIGMAS / np.sqrt(2)))
    return np.where([is_gaussian(name) for name in names], gaussian, draws)


def prior_sigmas(names: Sequence[str]) -> np.ndarray:
    """Of the scaled parameters."""
    return np.where([is_gaussian(name) for name in names], 1 / SIGMAS, 3**-0.5)
