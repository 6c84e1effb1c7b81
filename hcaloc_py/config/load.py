"""Read a TOML config into a Config that holds all that its files said."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hcaloc_py.config.file_names import FILE_KEYS, mark_names, resolve_names
from hcaloc_py.config.model_files import Document
from hcaloc_py.config.named_files import read_named_files
from hcaloc_py.config.schema import Config
from hcaloc_py.config.section import Section
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.saga import shapes_beside

# A condition changes the world that test tracks are simulated in, and how their sound is read, but never a model.
_CONDITION_KEYS = {
    "seed": None,
    "ocean": None,
    "uncertainty": None,
    "source": None,
    "tracks": None,
    "noise": None,
    "signal": {"snr_db", "snr_over", "impulsive_fraction", "impulsive_db", "sliding", "frequencies_hz"},
    "recording": {"spectrum"},
}


def read_config(path: Path) -> Config:
    document = _read_document(path, [])
    try:
        read_named_files(document, path)
    except ValidationError as error:
        raise refusal(error, path) from error
    config = validate(document, path)
    for name in config.conditions:
        if name == "test":
            raise HcalocError(f"{path}: conditions.test: that is the name of the main test set. Choose another.")
        under_condition(config, name, path)
    return config


def files_of(path: Path) -> list[Path]:
    """A config, its bases, the files that they name, and those that SAGA's files bring with them."""
    configs: list[Path] = []
    named = [file for files in resolve_names(_read_document(path, configs)).values() for file in files]
    return [*configs, *named, *filter(None, map(shapes_beside, named))]


def merged(base: Document, changes: Document) -> Document:
    """`base` with `changes` laid over it, table by table. `false` in the place of a table removes it."""
    nested = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    removed = {key for key, value in changes.items() if value is False and isinstance(base.get(key), dict)}
    return {key: value for key, value in (base | changes | nested).items() if key not in removed}


def _read_document(path: Path, configs: list[Path]) -> Document:
    """Adds this config and its bases to `configs`."""
    if path.resolve() in configs:
        raise HcalocError(f"{path}: base: the config is its own base. Remove the loop.")
    configs.append(path.resolve())
    try:
        document = _lowered(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except OSError as error:
        raise HcalocError(f"{path}: cannot read the config ({error.strerror}). Check the path.") from error
    except ValueError as error:
        raise HcalocError(f"{path}: not TOML in UTF-8: {error}. Mend it, or start from conf/mini.toml.") from error
    mark_names(document, path)
    if "base" not in document:
        return document
    base = _read_document(path.parent / str(document.pop("base")), configs)
    if isinstance(document.get("ocean"), dict) and "file" in document["ocean"]:
        base.pop("ocean", None)  # or the base's values would override the file's
    return _changed(base, document)


def _changed(base: Document, changes: Document) -> Document:
    """As `merged`, but EOFs go with the profile that they belong to, and `false` removes a chart in any form."""
    document = merged(base, changes)
    if isinstance(ocean := changes.get("ocean"), dict):
        if "sound_speed" in ocean and "sound_speed_eofs" not in ocean:
            document["ocean"].pop("sound_speed_eofs", None)
        if ocean.get("bathymetry") is False:
            document["ocean"].pop("bathymetry", None)
    return document


def _lowered(value: Any, path: Path, key: str = "") -> Any:
    """Keys and choices are read in any letter case. File names and times keep theirs."""
    if isinstance(value, dict):
        names = [name.lower() for name in value]
        if len(set(names)) < len(names):
            raise HcalocError(f"{path}: {max(names, key=names.count)} is given twice, in two letter cases. Keep one.")
        return {name: _lowered(inner, path, name) for name, inner in zip(names, value.values())}
    if isinstance(value, list):
        return [_lowered(inner, path, key) for inner in value]
    return value.lower() if isinstance(value, str) and key not in {*FILE_KEYS, "base", "start"} else value


def validate(document: Document, origin: Path | str, prefix: str = "") -> Config:
    try:
        return Config.model_validate(document)
    except ValidationError as error:
        raise refusal(error, origin, prefix) from error


def refusal(
    error: ValidationError, origin: Path | str, prefix: str = "", section: type[Section] = Config
) -> HcalocError:
    problems = dict.fromkeys(f"{origin}: {prefix}{_explain(problem, section)}" for problem in error.errors()[:5])
    return HcalocError("\n".join(problems))


def _explain(problem: Any, section: type[Section]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if key == "paper.network.flip_signs":
        return (
            f"{key}: training no longer flips signs, and this key is gone. Write paper.network.shuffle_eigenvectors, "
            "which is another augmentation, or remove the line."
        )
    if problem["type"] == "extra_forbidden":
        schema = section.model_json_schema()
        known = {name for part in (schema, *schema.get("$defs", {}).values()) for name in part["properties"]}
        close = difflib.get_close_matches(str(problem["loc"][-1]), known - {problem["loc"][-1]}, 1)
        return f"{key}: unknown key. " + (f"Did you mean {close[0]}?" if close else "See docs/configuration.md.")
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    given = "" if problem["type"] == "missing" else f", not {str(problem['input'])[:60]}"
    return f"{key}: {problem['msg']}{given}."


def under_condition(config: Config, name: str, origin: Path | str = "the config") -> Config:
    """The config that simulates the test tracks of a named condition."""
    changes = config.conditions[name]
    for section, value in changes.items():
        keys = _CONDITION_KEYS.get(section, set())
        if keys is not None and not (isinstance(value, dict) and value.keys() <= keys and keys):
            raise HcalocError(
                f"{origin}: conditions.{name}.{section}: a condition may change seed, ocean, uncertainty, source, "
                "tracks, noise, recording.spectrum, and the signal's noise and `sliding`, but nothing else."
            )
    document: Document = config.model_dump() | {"conditions": {}}
    if isinstance(spreads := changes.get("uncertainty", {}), dict):
        document["uncertainty"] = {} if "known" in spreads else config.inherited_spreads()
    world = validate(_changed(document, changes), origin, f"conditions.{name}.")
    if "frequencies_hz" in changes.get("signal", {}):
        if changes["signal"]["frequencies_hz"] != "auto":
            raise HcalocError(
                f'{origin}: conditions.{name}.signal.frequencies_hz: a condition may only set it to "auto". Give a '
                "source's own tones under tracks.sources."
            )
        # The sources keep the config's tones, of which the estimators are not told.
        signal = world.signal.model_copy(update={"frequencies_hz": config.signal.frequencies_hz})
        world = world.model_copy(update={"signal": signal})
    reads = (world.signal.find_tones, world.recording) != (config.signal.find_tones, config.recording)
    if reads and not world.tracks.audio_hz:
        raise HcalocError(f"{origin}: conditions.{name}: it says how to read sound. Give it tracks.audio_hz too.")
    return world
