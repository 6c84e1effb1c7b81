"""The files that a config names. Tables are read into the config, so that a model never needs them again."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcaloc_py.config.model_files import Document, OceanReader, read_model_files
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.surveys import read_positions, read_sound_speed

_SINGLE = ("ocean.file", "ocean.sound_speed", "array.positions", "measured.truth")
_LISTS = ("measured.files", "paper.network.extra_data", "steered.network.extra_data")
FILE_KEYS = {"data_dir", *(key.rpartition(".")[2] for key in (*_SINGLE, *_LISTS))}
_LEAST_CAST_SHARE = 0.2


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


def read_named_files(document: Document, origin: Path, read_env: OceanReader) -> None:
    paths = dict(resolve_names(document))
    read_model_files(document, paths, read_env)
    if path := paths.get("array.positions"):
        document["array"]["positions"] = read_positions(path)
    ocean = document.get("ocean")
    if isinstance(ocean, dict) and "sound_speed" in ocean and "water_depth_m" not in ocean:
        raise HcalocError(f"{origin}: ocean.water_depth_m: give it, since a profile need not end at the seabed.")
    if path := paths.get("ocean.sound_speed"):
        profile = document["ocean"]["sound_speed"] = read_sound_speed(path)
        depth_m = document["ocean"]["water_depth_m"]
        if isinstance(depth_m, int | float) and 0 < profile[-1][0] < _LEAST_CAST_SHARE * depth_m:
            raise HcalocError(
                f"{path} ends at {profile[-1][0]:g} m in {depth_m:g} m of water. If its depths are not in metres, "
                "give their unit in the title (depth_km). Otherwise add a row for the seabed."
            )
