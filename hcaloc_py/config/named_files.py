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
from hcaloc_py.config.short_casts import uncertainty_below
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.coordinates import Position, bearings_and_ranges
from hcaloc_py.formats.grids import is_on_grid
from hcaloc_py.formats.sensors import listed_survey, read_survey

_log = logging.getLogger(__name__)

_SAME_SITE_M = 100  # about what three decimals of a degree resolve


class _Water(BaseModel):
    water_depth_m: Annotated[float, Field(ge=1, le=11000)] | None = None


class _Changeable(BaseModel):
    ocean: _Water = _Water()
    source: Source = Source()
    uncertainty: Document = {}


class _Setting(_Changeable):
    """The config's own values that a chart and casts are read against."""

    array: HydrophoneArray = HydrophoneArray()
    conditions: dict[str, _Changeable] = {}

    @property
    def range_km(self) -> tuple[float, float]:
        """A chart must also serve a condition that moves the source."""
        sources = [part.source for part in self.conditions.values() if "range_km" in part.source.model_fields_set]
        return self.source.range_km[0], max(source.range_km[1] for source in (self.source, *sources))


def read_named_files(document: Document, origin: Path) -> None:
    """Raises ValidationError if a setting that a file is read against is at fault."""
    named = resolve_names(document)
    paths = {key: files[0] for key, files in named.items()}
    read_model_files(document, paths)
    if isinstance(array := document.get("array"), dict):
        _read_sensors(array, paths.get("array.positions"), origin)
    ocean = document.get("ocean")
    has_depth = isinstance(ocean, dict) and ("water_depth_m" in ocean or "ocean.bathymetry" in named)
    if isinstance(ocean, dict) and "sound_speed" in ocean and not has_depth:
        raise HcalocError(
            f"{origin}: ocean.water_depth_m: give it or ocean.bathymetry, since a profile need not end at the seabed."
        )
    if any(key.endswith(("ocean.bathymetry", "ocean.sound_speed")) for key in named):
        setting = _Setting.model_validate(document)
        _read_ocean(document, named, "", setting, setting.ocean.water_depth_m)
        for name, condition in setting.conditions.items():
            stated_m = condition.ocean.water_depth_m or setting.ocean.water_depth_m
            _read_ocean(document, named, name, setting, stated_m)


def _read_ocean(
    document: Document, named: dict[str, list[Path]], condition: str, setting: _Setting, stated_m: float | None
) -> None:
    """Read the chart and the casts that the config names, or that one of its conditions does."""
    own, prefix = (document["conditions"][condition], f"conditions.{condition}.") if condition else (document, "")
    for path in named.get(f"{prefix}ocean.bathymetry", ()):
        chart = read_chart(path, setting.array, setting.range_km)
        if stated_m:
            check_stated_depth(path, chart, stated_m)
        own["ocean"] |= {"bathymetry": chart.model_dump(), "water_depth_m": stated_m or depth_at_array(chart)}
    if paths := named.get(f"{prefix}ocean.sound_speed"):
        ocean = document.get("ocean", {}) | own["ocean"]
        seabed = Ocean.model_validate({key: ocean[key] for key in ("water_depth_m", "bathymetry") if ocean.get(key)})
        _read_profile(own, paths, setting.array.latitude_deg, seabed)


def _read_profile(own: Document, paths: list[Path], latitude_deg: float | None, seabed: Ocean) -> None:
    ocean, stated, depth_m = own["ocean"], own.get("uncertainty", {}), seabed.water_depth_m
    deepest_m = max(depth_m, seabed.bathymetry.surface.depths_m.max() if seabed.bathymetry else 0)
    casts = read_casts(paths, latitude_deg, depth_m, deepest_m)
    spreads: Document = {"deep_speed_m_s": None, "deep_bend_m_s": None}  # a condition's casts replace the config's
    if "deep_speed_m_s" not in stated:
        spreads |= uncertainty_below(casts.deepest, casts.profile, depth_m)
    if casts.show_spread and "sound_speed_eofs" not in ocean:
        spreads |= {"upper_speed_m_s": 0, "thermocline_depth_m": 0}
    own["ocean"] = {"sound_speed_eofs": casts.eofs} | ocean | {"sound_speed": casts.profile}
    own["uncertainty"] = spreads | stated


def _position(array: Any) -> Position | None:
    """The config's own, before it is validated."""
    match array:
        case {"latitude_deg": int() | float() as north, "longitude_deg": int() | float() as east} if abs(north) <= 90:
            return (north, east) if abs(east) <= 360 else None
    return None


def _listed_on_grid(positions: Any) -> np.ndarray | None:
    try:
        listed = np.array(positions, float)
    except TypeError, ValueError:  # validation says what is wrong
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
    if survey.gains:
        array["gains"] = survey.gains
    if survey.centre and not {"latitude_deg", "longitude_deg"} & array.keys():
        array["latitude_deg"], array["longitude_deg"] = survey.centre
    elif survey.centre and position:
        (apart_m,) = bearings_and_ranges(position, *np.array([survey.centre]).T)[1]
        if apart_m > _SAME_SITE_M:
            _log.warning(
                f"{origin}: array.latitude_deg and longitude_deg, which are used, are {apart_m:.0f} m from the centre "
                f"of the sensors ({survey.centre[0]:.5f}, {survey.centre[1]:.5f}). Remove them to use that."
            )
