"""The family of oceans that a config's uncertainty spans."""

import numpy as np

from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.propagation.kraken import water_profile

# Share of `upper_speed_m_s` against depth as a fraction of the water depth: 0, 15, 35 and 80 m of 80.
_UPPER_SPEED_TAPER = ([0, 0.1875, 0.4375, 1], [1, 1, 1 / 3, 0])
_GAP_KNOTS = 9  # straight lines between these follow the bend to within 2% of it


def perturbed(ocean: Ocean, offsets: dict[str, float]) -> Ocean:
    """The ocean with each named parameter moved by its offset. Sediments move with the seabed."""
    if not offsets:
        return ocean
    depths, speeds = np.array(water_profile(ocean)).T
    knots = np.array(_UPPER_SPEED_TAPER[0]) * ocean.water_depth_m
    grid = np.union1d(depths.round(6), knots.round(6))
    below = _below_cast(ocean, offsets)
    grid = np.union1d(grid, below[0].round(6))
    taper = np.interp(grid, knots, _UPPER_SPEED_TAPER[1])
    speeds = np.interp(grid, depths, speeds) + offsets.get("upper_speed_m_s", 0) * taper + np.interp(grid, *below)

    water_depth_m = ocean.water_depth_m + offsets.get("water_depth_m", 0)
    inner = grid[1:-1] + offsets.get("thermocline_depth_m", 0)
    inside = (inner > 0) & (inner < water_depth_m - 1e-3)
    profile = [(0.0, speeds[0]), *zip(inner[inside], speeds[1:-1][inside]), (water_depth_m, speeds[-1])]

    faster = offsets.get("seabed_speed_m_s", 0)
    sediment = [
        layer.model_copy(update={key: getattr(layer, key) + faster for key in ("top_speed_m_s", "bottom_speed_m_s")})
        for layer in ocean.sediment
    ]
    halfspace = ocean.halfspace.model_copy(update={"speed_m_s": ocean.halfspace.speed_m_s + faster})
    return ocean.model_copy(
        update={
            "water_depth_m": water_depth_m,
            "sound_speed": tuple(profile),
            "sediment": tuple(sediment),
            "halfspace": halfspace,
        }
    )


def _below_cast(ocean: Ocean, offsets: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Depths from the profile's end to the seabed, and the change of speed at each.

    Stratification weakens with depth, so the change goes by the logarithm of depth. A parabola in that bends it.
    """
    end_m = ocean.sound_speed[-1][0]
    if not (0 < end_m < ocean.water_depth_m and offsets.keys() & {"deep_speed_m_s", "deep_bend_m_s"}):
        return np.zeros(1), np.zeros(1)
    share = np.linspace(0, 1, _GAP_KNOTS)
    change = offsets.get("deep_speed_m_s", 0) * share + offsets.get("deep_bend_m_s", 0) * 4 * share * (1 - share)
    return np.geomspace(end_m, ocean.water_depth_m, _GAP_KNOTS), change


def sensor_depths_m(ocean: Ocean, array: HydrophoneArray, offsets: dict[str, float]) -> np.ndarray:
    """Sensor depths in the perturbed ocean. A sensor that the moving seabed can reach moves with it."""
    nominal = array.depths_m(ocean.water_depth_m)
    height_m = ocean.water_depth_m - nominal
    carried = np.clip(2 - height_m, 0, 1)  # wholly up to 1 m above the seabed, and not at all from 2 m
    return nominal + carried * offsets.get("water_depth_m", 0) + (1 - carried) * offsets.get("array_depth_m", 0)
