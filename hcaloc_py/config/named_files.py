"""The files that a config names. Tables are read into the config, so that a model never needs them again."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.config.model_files import Document, read_model_files
from hcaloc_py.config.short_casts import check_top, uncertainty_below
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.casts import read_sound_speed
from hcaloc_py.formats.coordinates import Position, bearings_and_ranges
from hcaloc_py.formats.grids import is_on_grid
from hcaloc_py.formats.sensors import listed_survey, read_survey

_log = logging.getLogger(__name__)

_SAME_SITE_M = 100  # about what three decimals of a degree resolve
_SINGLE = ("ocean.file", "ocean.sound_speed", "array.positions", "measured.truth")
_LISTS = ("measured.files", "paper.network.extra_data", "steered.network.extra_data")
FILE_KEYS = {"data_dir", *(key.rpartition(".")[2] for key in (*_SINGLE, *_LISTS))}


@dataclass(frozen=True)
class _Name:
    text: str
    config: Path  # that holds it, which may be a base


def _slots(document: Document) -> Iterator[tuple[str, Any, Any]]:
    """The key, container and index of each value that may name a file."""
    for key in (*_SINGLE, *_LISTS):
        *sections, last = key.split(".")
        table: Any = document
        for section in sections:
            table = table.get(section) if isinstance(table, dict) else None
        if isinstance(table, dict) and last in table:
            if key in _SINGLE:
                yield key, table, last
            elif isinstance(table[last], list):
                yield from ((key, table[last], index) for index in range(len(table[last])))


def mark_names(document: Document, path: Path) -> None:
    """Note which config each file name is in, before configs are merged."""
    if "data_dir" in document:
        document["data_dir"] = path.parent / Path(str(document["data_dir"])).expanduser()
    for _, container, index in _slots(document):
        if isinstance(container[index], str):
            container[index] = _Name(container[index], path)


def resolve_names(document: Document) -> list[tuple[str, Path]]:
    """Replace each marked name by its whole path. Returns each one's key and path."""
    data_dir, paths = document.pop("data_dir", None), []
    for key, container, index in _slots(document):
        if isinstance(name := container[index], _Name):
            path = ((data_dir or name.config.parent) / Path(name.text).expanduser()).resolve()
            if not path.exists() and not key.endswith("extra_data"):  # `hcaloc prepare` may be making it
                raise HcalocError(f"{name.config}: {key}: there is no {path}. Mend the name, or set data_dir.")
            container[index] = str(path)
            paths.append((key, path))
    return paths


def read_named_files(document: Document, origin: Path) -> None:
    paths = dict(resolve_names(document))
    read_model_files(document, paths)
    if isinstance(array := document.get("array"), dict):
        _read_sensors(array, paths.get("array.positions"), origin)
    ocean = document.get("ocean")
    if isinstance(ocean, dict) and "sound_speed" in ocean and "water_depth_m" not in ocean:
        raise HcalocError(f"{origin}: ocean.water_depth_m: give it, since a profile need not end at the seabed.")
    if path := paths.get("ocean.sound_speed"):
        _read_cast(document, path)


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


def _read_cast(document: Document, path: Path) -> None:
    ocean, position = document["ocean"], _position(document.get("array"))
    profile = ocean["sound_speed"] = read_sound_speed(path, position[0] if position else None)
    depth_m, stated = ocean["water_depth_m"], document.get("uncertainty", {})
    if isinstance(depth_m, int | float) and 0 < depth_m < math.inf and isinstance(stated, dict):
        check_top(path, profile, depth_m)
        if "deep_speed_m_s" not in stated:
            document["uncertainty"] = uncertainty_below(path, profile, depth_m) | stated
