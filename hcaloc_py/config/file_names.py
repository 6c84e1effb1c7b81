"""Which values of a config name files, and where those files are."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcaloc_py.config.model_files import Document
from hcaloc_py.errors import HcalocError

_CASTS, _CHART = "ocean.sound_speed", "ocean.bathymetry"
_SINGLE = ("ocean.file", _CASTS, _CHART, "array.positions", "measured.truth")
_LISTS = (_CASTS, "measured.files", "paper.network.extra_data", "steered.network.extra_data")
FILE_KEYS = {"data_dir", *(key.rpartition(".")[2] for key in (*_SINGLE, *_LISTS))}

_VARIABLE = re.compile(r"\$(\w+|\{\w+\})(?=/|$)")


@dataclass(frozen=True)
class _Name:
    text: str
    config: Path  # that holds it, which may be a base


def _slots(document: Document) -> Iterator[tuple[str, Any, Any]]:
    """The key, container and index of each value that may name a file."""
    places = [(key, document, key) for key in dict.fromkeys((*_SINGLE, *_LISTS))]
    if isinstance(conditions := document.get("conditions"), dict):
        named = (name for name in conditions if "." not in name)  # validation refuses the others
        places += [(f"conditions.{name}.{key}", conditions[name], key) for name in named for key in (_CASTS, _CHART)]
    for whole_key, table, key in places:
        *sections, last = key.split(".")
        for section in sections:
            table = table.get(section) if isinstance(table, dict) else None
        if isinstance(table, dict) and last in table:
            if key in _LISTS and isinstance(table[last], list):
                yield from ((whole_key, table[last], index) for index in range(len(table[last])))
            elif key in _SINGLE:
                yield whole_key, table, last


def mark_names(document: Document, path: Path) -> None:
    """Note which config each file name is in, before configs are merged."""
    if "data_dir" in document:
        document["data_dir"] = _Name(str(document["data_dir"]), path)
    for _, container, index in _slots(document):
        if isinstance(container[index], str):
            container[index] = _Name(container[index], path)


def resolve_names(document: Document) -> dict[str, list[Path]]:
    """Replace each marked name by its whole path. Returns the paths that each key names."""
    data_dir = _folder(document.pop("data_dir")) if "data_dir" in document else None
    paths: dict[str, list[Path]] = {}
    for key, container, index in _slots(document):
        if isinstance(name := container[index], _Name):
            folder, relative = data_dir or name.config.parent, Path(name.text).expanduser()
            path = (folder / relative).resolve()
            found = [path] if path.exists() or key.endswith("extra_data") else []  # `hcaloc prepare` may be making it
            if not found and key.endswith(_CASTS):
                found = _matching(folder, relative)
            if not found:
                raise HcalocError(f"{name.config}: {key}: there is no {path}. Mend the name, or set data_dir.")
            if key.endswith((_CASTS, _CHART)) and path.is_dir():
                raise HcalocError(f'{name.config}: {key}: {path} is a folder. Name a file, or casts as "casts/*.csv".')
            container[index] = str(path)
            paths[key] = list(dict.fromkeys([*paths.get(key, ()), *found]))
        elif key in paths and key.endswith(_CASTS):
            raise HcalocError(f"{paths[key][0]}: {key} lists this file and also numbers. Give files, or pairs.")
    return paths


def _matching(folder: Path, pattern: Path) -> list[Path]:
    """As in a shell, * leaves out hidden files, such as those that macOS adds to a memory card."""
    names = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted((folder / name).resolve() for name in names if (folder / name).is_file())


def _folder(name: _Name) -> Path:
    """`data_dir`, which may start with an environment variable."""
    text = name.text
    if (variable := _VARIABLE.match(text)) and not (name.config.parent / variable[0]).exists():
        if not (value := os.environ.get(key := variable[1].strip("{}"))):
            raise HcalocError(
                f"{name.config}: data_dir is {text}, and the environment variable {key} is not set. Export it as the "
                "folder that the config's comments describe, or set data_dir."
            )
        text = str(Path(value).expanduser().absolute()) + text[variable.end() :]
    return name.config.parent / Path(text).expanduser()
