"""The files that a config names. Tables are read into the config, so that a model never needs them again."""

import logging
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from hcaloc_py.config.array import HydrophoneArray
from hcaloc_py.config.file_names import resolve_names
from hcaloc_py.config.model_files import Document, read_model_files
from hcaloc_py.config.named_casts import read_casts
from hcaloc_py.config.named_chart import check_stated_depth, depth_at_array, read_chart
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Source
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.coordinates import Position, bearings_and_ranges
from hcaloc_py.formats.grids import is_on_grid
from hcaloc_py.formats.sensors import listed_survey, read_survey

_log = logging.getLogger(__name__)

_SAME_SITE_M = 100  # about what three decimals of a degree resolve


class _Water(BaseModel):
    water_depth_m: Annotated[float, Field(ge=1, le=11000)] | None = None


class _Setting(BaseModel):
    """What a chart and casts are read against."""

    ocean: _Water
    array: HydrophoneArray = HydrophoneArray()
    source: Source = Source()
    uncertainty: Document = {}


def read_named_files(document: Document, origin: Path) -> None:
    """Raises ValidationError if a setting that a file is read against is at fault."""
    named = resolve_names(document)
    paths = {key: files[0] for key, files in named.items()}
    read_model_files(document, paths)
    if isinstance(array := document.get("array"), dict):
        _read_sensors(array, paths.get("array.positions"), origin)
    if isinstance(ocean := document.get("ocean"), dict):
        if "sound_speed" in ocean and "water_depth_m" not in ocean and "ocean.bathymetry" not in named:
            raise HcalocError(f"{origin}: ocean.water_depth_m: give it, since a profile need not end at the seabed.")
        _read_ocean(document, document, named, "")
    for name in dict.fromkeys(key.split(".")[1] for key in named if key.startswith("conditions.")):
        _read_ocean(document["conditions"][name], document, named, f"conditions.{name}.")


def _read_ocean(changes: Document, document: Document, named: dict[str, list[Path]], prefix: str) -> None:
    """Read the chart and the casts into `changes`, which is the document or one of its conditions."""
    charts, casts = (named.get(f"{prefix}ocean.{key}") for key in ("bathymetry", "sound_speed"))
    if not (charts or casts):
        return
    ocean, own = changes["ocean"], _Setting.model_validate({"ocean": {}} | document)
    setting = _Setting.model_validate(own.model_dump() | changes)
    depth_m = setting.ocean.water_depth_m or own.ocean.water_depth_m
    deepest_m = 0.0
    if charts:
        chart = read_chart(charts[0], own.array, max(own.source.range_km, setting.source.range_km, key=max))
        if depth_m:
            check_stated_depth(charts[0], chart, depth_m)
        depth_m = ocean["water_depth_m"] = depth_m or depth_at_array(chart)
        ocean["bathymetry"], deepest_m = chart.model_dump(), chart.surface.depths_m.max()
    if casts:
        depth_m = depth_m or Ocean().water_depth_m
        latitude_deg = own.array.latitude_deg
        described, spreads = read_casts(casts, latitude_deg, depth_m, max(depth_m, deepest_m))
        stated = changes.get("uncertainty", {})
        if "sound_speed_eofs" in ocean:  # the config's own stand, so the casts do not replace the default spreads
            described.pop("sound_speed_eofs", None)
            spreads = {name: width for name, width in spreads.items() if name.startswith("deep_")}
        if "deep_speed_m_s" in stated:
            spreads.pop("deep_bend_m_s", None)
        ocean |= described
        changes["uncertainty"] = spreads | stated


def _position(array: Any) -> Position | None:
    """The config's own, before it is validated."""
    match array:
        case {"latitude_deg": int() | float() as north, "longitude_deg": int() | float() as east} if abs(north) <= 90:
            return (north, east) if abs(east) <= 360 else None
    return None


def _listed_on_grid(positions: Any) -> np.ndarray | None:
    try:
        listed = np.array(positions, float)
    except (TypeError, ValueError):  # validation says what is wrong
        return None
    return listed if listed.shape[1:] == (3,) and np.isfinite(listed).all() and is_on_grid(listed[:, :2]) else None


def _read_sensors(array: Document, path: Path | None, origin: Path) -> None:
    if "utm_zone" in array:
        array["utm_zone"] = str(array["utm_zone"])
    zone, position = array.get("utm_zone"), _position(array)
    if path:
        survey = read_survey(path, zone, position)
    elif (listed := _listed_on_grid(array.get("positions"))) is not None:
        survey = listed_survey(origin, listed, zone, position)
    else:
        return
    array["positions"] = survey.positions
    if survey.centre and not {"latitude_deg", "longitude_deg"} & array.keys():
        array["latitude_deg"], array["longitude_deg"] = survey.centre
    elif survey.centre and position:
        (apart_m,) = bearings_and_ranges(position, *np.array([survey.centre]).T)[1]
        if apart_m > _SAME_SITE_M:
            _log.warning(
                f"{origin}: array.latitude_deg and longitude_deg, which are used, are {apart_m:.0f} m from the centre "
                f"of the sensors ({survey.centre[0]:.5f}, {survey.centre[1]:.5f}). Remove them to use that."
            )
