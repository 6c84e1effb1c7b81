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
    places: list[tuple[str, Any, str]] = [(key, document, key) for key in dict.fromkeys((*_SINGLE, *_LISTS))]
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
        folders = document["data_dir"]
        document["data_dir"] = [
            _Name(str(text), path) for text in (folders if isinstance(folders, list) else [folders])
        ]
    for key, container, index in _slots(document):
        if isinstance(container[index], str):
            if isinstance(container, list) and not all(isinstance(entry, str | _Name) for entry in container):
                raise HcalocError(f"{path}: {key} lists both files and other values. Give only one kind.")
            container[index] = _Name(container[index], path)


def resolve_names(document: Document) -> dict[str, list[Path]]:
    """Replace each marked name by its whole path. Returns the paths that each key names."""
    data_dirs = list(map(_folder, document.pop("data_dir", ())))
    paths: dict[str, list[Path]] = {}
    for key, container, index in _slots(document):
        if isinstance(name := container[index], _Name):
            found = _found(key, name, data_dirs or [name.config.parent])
            container[index] = str(found[0])
            paths[key] = list(dict.fromkeys([*paths.get(key, ()), *found]))
    return paths


def _found(key: str, name: _Name, folders: list[Path]) -> list[Path]:
    """In the first folder that has it. Casts may be a pattern, unless a file has that very name."""
    relative = Path(name.text).expanduser()
    paths = [(folder / relative).resolve() for folder in folders]
    for folder, path in zip(folders, paths):
        if key.endswith((_CASTS, _CHART)) and path.is_dir():
            raise HcalocError(f'{name.config}: {key}: {path} is a folder. Name a file, or casts as "casts/*.csv".')
        if path.exists():
            return [path]
        if key.endswith(_CASTS) and (matches := _matching(folder, relative)):
            return matches
    if key.endswith("extra_data"):  # `hcaloc prepare` may be making it
        return paths[:1]
    missing = " or ".join(map(str, paths))
    raise HcalocError(f"{name.config}: {key}: there is no {missing}. Mend the name, or set data_dir.")


def _matching(folder: Path, pattern: Path) -> list[Path]:
    """As in a shell, * leaves out hidden files, such as those that macOS adds to a memory card."""
    names = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted((folder / name).resolve() for name in names if (folder / name).is_file())


def _folder(name: _Name) -> Path:
    """One of `data_dir`, which may start with an environment variable."""
    text = name.text
    if (variable := _VARIABLE.match(text)) and not (name.config.parent / variable[0]).exists():
        if not (value := os.environ.get(key := variable[1].strip("{}"))):
            raise HcalocError(
                f"{name.config}: data_dir names {text}, and the environment variable {key} is not set. Set it, as in "
                f"`export {key}=/path/to/folder`, or change data_dir."
            )
        text = str(Path(value).expanduser().absolute()) + text[variable.end() :]
    return name.config.parent / Path(text).expanduser()
