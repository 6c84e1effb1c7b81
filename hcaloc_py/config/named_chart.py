"""The file that `ocean.bathymetry` names, as a Chart that agrees with the rest of the config."""

import logging
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.chart import Chart
from hcaloc_py.config.gridding import gridded
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.chart_frames import Place
from hcaloc_py.formats.netcdf_charts import is_netcdf, read_grid
from hcaloc_py.formats.soundings import Soundings, read_soundings

_log = logging.getLogger(__name__)

_REACH = 1.3  # times the far limit of range, since a fit may pass that limit
# A stated depth may differ from the chart's by a tide, and by a share for the chart's error and its smoothing.
_USUAL_TIDE_M, _USUAL_SHARE = 3, 0.03
_GREATEST_TIDE_M, _GREATEST_SHARE = 16, 0.25


def read_chart(path: Path, array: HydrophoneArray, range_km: tuple[float, float]) -> Chart:
    radius_m = float(np.hypot(*array.offsets_m.T).max())
    east_m, north_m = np.mean(array.positions, axis=0)[:2] if array.positions else (0, 0)
    reach_m = _REACH * 1000 * range_km[1]
    place = Place(reach_m, array.position, array.utm_zone, (east_m, north_m), 2 * radius_m + reach_m / 200)
    soundings = (read_grid if is_netcdf(path) else read_soundings)(path, place)
    if (grid := gridded(soundings, reach_m)) is None:
        raise _off_chart(path, soundings)
    east, north, depths_m = grid
    try:
        chart = Chart(
            east_m=(round(east[0], 3), round(east[-1], 3)),
            north_m=(round(north[0], 3), round(north[-1], 3)),
            depth_m=np.where(np.isnan(depths_m), np.array(None), depths_m.round(2) + 0.0).tolist(),
        )
    except ValidationError as error:
        raise _off_chart(path, soundings) from error
    if (depth_m := depth_at_array(chart)) <= 0:
        raise HcalocError(
            f"{path} puts the array on land, {abs(depth_m):g} m above the sea. Check the array's position, and the "
            "chart's titles: depth_m is positive under water, and elevation_m is negative."
        )
    if (farthest_m := np.hypot(abs(east).max(), abs(north).max())) < 1000 * range_km[0]:
        raise HcalocError(
            f"{path} ends within {farthest_m:.0f} m of the array, and source.range_km starts at {range_km[0]:g} km. "
            "Give a wider chart, or the unit of its coordinates in their titles (east_km)."
        )
    return chart


def _off_chart(path: Path, soundings: Soundings) -> HcalocError:
    (x,), (y,) = soundings.frame.to_file(np.zeros(1), np.zeros(1))
    return HcalocError(
        f"{path} has no depth at the array, which in its coordinates is at {x:.7g} east and {y:.7g} north. Check the "
        "array's position and the order of the columns, or give a chart that covers the sea round the array."
    )


def depth_at_array(chart: Chart) -> float:
    return round(float(chart.surface.at(np.zeros(1), np.zeros(1))[0][0]), 2)


def check_stated_depth(path: Path, chart: Chart, stated_m: float) -> None:
    """The stated depth stands, and the whole chart is shifted to it, which is right only for a tide or a datum."""
    charted_m = depth_at_array(chart)
    apart_m, least_m = abs(stated_m - charted_m), min(stated_m, charted_m)
    said = f"{path} has {charted_m:g} m of water at the array, and ocean.water_depth_m is {stated_m:g} m"
    # Even the greatest tide is not believed to double the depth, as a chart in fathoms or feet would seem to.
    if apart_m > max(min(_GREATEST_TIDE_M, 0.75 * least_m), _USUAL_TIDE_M, _GREATEST_SHARE * least_m):
        raise HcalocError(
            f"{said}, which no tide explains. Check the array's position, and the chart's unit (depth_ft) and sign. "
            "Or remove water_depth_m, to use the chart's."
        )
    if apart_m > _USUAL_TIDE_M + _USUAL_SHARE * least_m:
        _log.warning(f"{said}. That is more than most tides. The whole chart is shifted by the difference.")
