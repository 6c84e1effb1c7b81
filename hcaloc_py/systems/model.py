"""A model directory: all that one system needs, wherever it is copied. docs/formats.md describes it."""

import shutil
import time
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hcaloc_py import __version__
from hcaloc_py.config.schema import Config
from hcaloc_py.config.stored import stored_config
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json, replacing, write_json
from hcaloc_py.kaldi.network import FINAL_MODEL
from hcaloc_py.propagation.polynomial import Polynomial
from hcaloc_py.propagation.waveguide import Levels, Waveguide
from hcaloc_py.systems.base import Model, system_named

FORMAT_VERSION = 2
MANIFEST = "model.json"
WAVEGUIDE_FILE = "waveguide.npz"
LEARNED_FILE = "learned.npz"

_TABLES, _PLAIN = ("horizontal", "sources", "receivers"), ("depth_step_m", "field_error", "uneven")
_MEND = "Copy the model directory again, or rerun stage 3."


def save_waveguide(path: Path, waveguide: Waveguide) -> None:
    arrays: dict = {name: value for name in _PLAIN if (value := getattr(waveguide, name)) is not None}
    for name, part in zip(_TABLES, waveguide.polynomials):
        arrays |= {name: part.table, f"{name}_exponents": part.exponents}
    with replacing(path) as scratch:
        np.savez(scratch, **arrays, **{f"level_{name}": value for name, value in waveguide.levels._asdict().items()})


def load_waveguide(path: Path) -> Waveguide:
    try:
        with np.load(path) as file:
            stored = _from_format_1(dict(file)) if "exponents" in file else dict(file)
        horizontal, sources, receivers = (Polynomial(stored[f"{name}_exponents"], stored[name]) for name in _TABLES)
        levels = Levels(*(stored[key].item() for name in Levels._fields if (key := f"level_{name}") in stored))
        plain: dict = {name: stored[name][()] for name in _PLAIN if name in stored}
        return Waveguide(horizontal, sources, receivers, levels=levels, **plain)
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise HcalocError(f"{path} is damaged ({error}). {_MEND}") from error


def _from_format_1(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It has one level, with the water depth among the parameters of its polynomials, whose terms are shared."""
    tables = stored["wavenumbers"][None], stored["source_shapes"][None], np.moveaxis(stored["receiver_shapes"], -1, 0)
    return stored | dict(zip(_TABLES, tables)) | {f"{name}_exponents": stored["exponents"] for name in _TABLES}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while block := stream.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _contents(system: str) -> list[str]:
    chosen = system_named(system)
    return [WAVEGUIDE_FILE, *[FINAL_MODEL] * bool(chosen.network), *[LEARNED_FILE] * chosen.learns()]


def save_learned(path: Path, learned: Mapping[str, np.ndarray]) -> None:
    """As np.savez does, which would take an array named `file` for its own argument."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in learned.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)


def _load_learned(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise HcalocError(f"{path} is damaged, or holds more than plain arrays ({error}). {_MEND}") from error


def save_model(model: Model, folder: Path) -> None:
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise HcalocError(f"{folder} exists, and is not an empty folder. Choose another name, or delete it.")
    contents = _contents(model.system)
    if FINAL_MODEL in contents:
        if not model.network:
            raise HcalocError(f"a model directory of {model.system} holds a network, and this model has none.")
        with replacing(folder / FINAL_MODEL) as scratch:
            shutil.copyfile(model.network, scratch)
    if LEARNED_FILE in contents:
        save_learned(folder / LEARNED_FILE, model.learned)
    save_waveguide(folder / WAVEGUIDE_FILE, model.waveguide)
    write_manifest(folder, model.system, model.config, [], {})


def write_manifest(folder: Path, system: str, config: Config, curve: list[dict], training: dict) -> list[Path]:
    """Complete a directory that holds its waveguide and network. Returns all the model's files."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "hcaloc_version": __version__,
        "system": system,
        "crc32": {name: _checksum(folder / name) for name in _contents(system)},
        "config": config.model_dump(exclude={"conditions", "measured"}),
        "learning_curve": curve,
        "training": training,
    }
    write_json(folder / MANIFEST, manifest)
    return [folder / name for name in (MANIFEST, *_contents(system))]


def set_aside(trained: Path, parent: Path) -> Path:
    """Copy the model of this trained file into `parent`, named for that file, so a second try makes no second copy."""
    folder, date = trained.parent, time.strftime("%Y-%m-%d-%H%M", time.localtime(trained.stat().st_mtime))
    copy = parent / f"{folder.name}-{date}-{_checksum(trained):08x}"
    for name in (FINAL_MODEL, LEARNED_FILE, WAVEGUIDE_FILE, MANIFEST):
        if (folder / name).is_file():
            with replacing(copy / name) as scratch:
                shutil.copyfile(folder / name, scratch)
    return copy


def load_model(folder: Path) -> Model:
    path = folder / MANIFEST
    if not path.is_file():
        raise HcalocError(f"{folder} is not a model directory: it has no {MANIFEST}. Give exp/NAME/SYSTEM.")
    manifest = read_json(path, _MEND)
    try:
        if manifest["format_version"] > FORMAT_VERSION:
            raise HcalocError(
                f"{path} is in format {manifest['format_version']}, and this hcaloc reads up to format "
                f"{FORMAT_VERSION}. Upgrade hcaloc."
            )
        system = manifest["system"]
        try:
            system_named(system)
        except HcalocError as error:
            raise HcalocError(f"{path} is damaged, or is of a system that is not registered: {error}") from error
        for name in _contents(system):
            if not (folder / name).is_file() or _checksum(folder / name) != manifest["crc32"][name]:
                raise HcalocError(f"{folder / name} is missing, cut short or damaged. {_MEND}")
        config = stored_config(manifest["config"], path)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise HcalocError(f"{path} is damaged ({error!r}). {_MEND}") from error
    network = folder.resolve() / FINAL_MODEL if FINAL_MODEL in _contents(system) else None
    learned = _load_learned(folder / LEARNED_FILE) if LEARNED_FILE in _contents(system) else {}
    return Model(system, config, load_waveguide(folder / WAVEGUIDE_FILE), network, learned)
