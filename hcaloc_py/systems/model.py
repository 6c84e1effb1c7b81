"""A model directory: all that one system needs, wherever it is copied. docs/formats.md describes it."""

import shutil
import time
import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import get_args

import numpy as np

from hcaloc_py import __version__
from hcaloc_py.config.schema import Config, System
from hcaloc_py.config.stored import stored_config
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json, replacing, write_json
from hcaloc_py.kaldi.network import FINAL_MODEL
from hcaloc_py.propagation.waveguide import Waveguide

FORMAT_VERSION = 1
MANIFEST = "model.json"
WAVEGUIDE_FILE = "waveguide.npz"
# The network that each system starts from.
NETWORK_OF = {"paper": "paper", "steered": "steered", "refined": "steered", "tracked": "steered"}

_MEND = "Copy the model directory again, or rerun stage 3."


@dataclass(frozen=True)
class TrainedNetwork:
    path: Path
    valid_mae: np.ndarray  # of each output


@dataclass(frozen=True)
class Model:
    system: str
    config: Config
    waveguide: Waveguide
    network: TrainedNetwork | None = None


def save_waveguide(path: Path, waveguide: Waveguide) -> None:
    with replacing(path) as scratch:
        np.savez(scratch, **{field.name: getattr(waveguide, field.name) for field in fields(waveguide)})


def load_waveguide(path: Path) -> Waveguide:
    try:
        with np.load(path) as stored:
            return Waveguide(**{field.name: stored[field.name][()] for field in fields(Waveguide)})
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise HcalocError(f"{path} is damaged ({error}). {_MEND}") from error


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while block := stream.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _contents(system: str) -> list[str]:
    return [WAVEGUIDE_FILE, *[FINAL_MODEL] * (system in NETWORK_OF)]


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


def set_aside(folder: Path, parent: Path) -> Path:
    """Copy a trained model into `parent`. The copy is named for its network, so a second try makes no second one."""
    network = folder / FINAL_MODEL
    trained = time.strftime("%Y-%m-%d-%H%M", time.localtime(network.stat().st_mtime))
    copy = parent / f"{folder.name}-{trained}-{_checksum(network):08x}"
    for name in (FINAL_MODEL, WAVEGUIDE_FILE, MANIFEST):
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
        system, network = manifest["system"], None
        if system not in get_args(System):
            raise KeyError(system)
        for name in _contents(system):
            if not (folder / name).is_file() or _checksum(folder / name) != manifest["crc32"][name]:
                raise HcalocError(f"{folder / name} is missing, cut short or damaged. {_MEND}")
        if system in NETWORK_OF:
            valid_mae = np.array(manifest["learning_curve"][-1]["valid_mae"], float)
            network = TrainedNetwork(folder.resolve() / FINAL_MODEL, valid_mae)
        config = stored_config(manifest["config"], path)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise HcalocError(f"{path} is damaged ({error!r}). {_MEND}") from error
    return Model(system, config, load_waveguide(folder / WAVEGUIDE_FILE), network)
