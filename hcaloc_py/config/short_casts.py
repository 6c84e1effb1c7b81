"""How little is known of the sound speed below a cast that stops short of the seabed. See docs/tables.md."""

from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError

# Below a depth z0, speed changes by up to this times ln(z / z0). Of SWellEx-96's 51 casts, each cut at 12 to 150 m and
# compared at 60, 100 and 180 m, the worst at each cut gives 3 to 18 m/s, and under 15 at all cuts but one.
_CHANGE_PER_E_FOLD_M_S = 15
_PRESSURE_GRADIENT_PER_S = 0.017  # in water of even temperature
_BEND_SHARE = 0.4  # the mean of those casts bends from that law by up to 0.35 of its change
# A change under these is left to the default `upper_speed_m_s`, which moves the water's mean speed by 1.3 m/s.
_LEAST_MEAN_CHANGE_M_S = 1
_LEAST_CHANGE_M_S = 5
_MOST_CHANGE_M_S = 30  # the widest at which locating was checked, on those casts cut at 12 m of 60
_LEAST_CAST_SHARE = 0.2
_SURFACE_LAYER_M = 10  # usually mixed, and the depth of a CTD's soak


def uncertainty_below(path: Path, profile: list[list[float]], water_depth_m: float) -> dict[str, float]:
    """The [uncertainty] keys that this cast calls for. A single row at the surface states an even speed."""
    depths, speeds = np.array(profile).T
    end_m = depths[-1]
    if not 0 < end_m < water_depth_m:
        return {}
    e_folds = np.log(water_depth_m / end_m)
    # A cast that ends in a thermocline shows that the speed may go on changing as fast.
    own = abs(speeds[-1] - np.interp(0.75 * end_m, depths, speeds)) / -np.log(0.75)
    change = max(max(own, _CHANGE_PER_E_FOLD_M_S) * e_folds, _PRESSURE_GRADIENT_PER_S * (water_depth_m - end_m))
    mean_change = change * (1 - (1 - end_m / water_depth_m) / e_folds)
    if end_m < _LEAST_CAST_SHARE * water_depth_m or change > _MOST_CHANGE_M_S:
        raise HcalocError(
            f"{path} ends at {end_m:g} m in {water_depth_m:g} m of water, which leaves too much unknown to model. If "
            "its depths are not in metres, give their unit in the title (depth_km). Otherwise add rows down to the "
            "seabed, from a deeper cast or a climatology."
        )
    if mean_change < _LEAST_MEAN_CHANGE_M_S and change < _LEAST_CHANGE_M_S:
        return {}
    widths = {"deep_speed_m_s": change, "deep_bend_m_s": _BEND_SHARE * change}
    return {name: round(float(width), 1) for name, width in widths.items() if name == "deep_speed_m_s" or width > 3}


def check_top(path: Path, profile: list[list[float]], water_depth_m: float) -> None:
    if profile[0][0] > max(_SURFACE_LAYER_M, water_depth_m / 4) and len(profile) > 1:
        raise HcalocError(
            f"{path} starts at {profile[0][0]:g} m in {water_depth_m:g} m of water, so the speed above is not known. "
            "Add rows up to the surface."
        )
