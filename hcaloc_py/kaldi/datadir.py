"""Kaldi data directories. An utterance is one source track, and its own speaker."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.config.stored import stored_config
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json, write_json
from hcaloc_py.kaldi.archives import Entry, read_scp, write_ark, write_pairs, write_scp

_DESCRIPTION = "features.json"


@dataclass(frozen=True)
class Utterance:
    name: str
    features: Entry
    targets: np.ndarray  # (frame, output)
    dimension: int
    first_byte: int  # of the feature values in their archive


def write_targets(folder: Path, targets: dict[str, np.ndarray]) -> None:
    """Write all of a data directory but its features."""
    write_scp(folder / "targets.scp", write_ark(folder / "targets.ark", targets.items()))
    for table in ("utt2spk", "spk2utt"):
        write_pairs(folder / table, {name: name for name in targets})
    write_pairs(folder / "utt2num_frames", {name: str(len(rows)) for name, rows in targets.items()})


def beside(folder: Path, name: str) -> Path:
    """A data directory's file. Kaldi's subset scripts leave ours behind, so look beside the archives too."""
    if (folder / name).exists() or not (folder / "feats.scp").exists():
        return folder / name
    return next((entry.ark.parent for entry in read_scp(folder / "feats.scp").values()), folder) / name


def read_utterances(folder: Path) -> list[Utterance]:
    features, targets = read_scp(folder / "feats.scp"), read_scp(beside(folder, "targets.scp"))
    utterances = []
    for name, entry in features.items():
        if name not in targets:
            raise HcalocError(f"{folder / 'targets.scp'} has no {name}, which feats.scp lists. Make both again.")
        rows, columns, start = entry.float_layout()
        truth = targets[name].read()
        if len(truth) != rows or not np.isfinite(truth).all():
            raise HcalocError(
                f"{folder}: {name} has {rows} frames of features, and "
                f"{np.isfinite(truth).all(axis=1).sum()} of finite targets. Make both again."
            )
        utterances.append(Utterance(name, entry, truth, columns, start))
    if not utterances:
        raise HcalocError(f"{folder / 'feats.scp'} is empty. Make the features again.")
    return utterances


def write_description(folder: Path, system: str, config: Config) -> None:
    """Record what the features are, so that they can be unpacked wherever the directory is copied."""
    settings = config.model_dump(include={"ocean", "uncertainty", "array", "signal", "source", "paper"})
    write_json(folder / _DESCRIPTION, {"system": system, "config": settings | {"systems": [system]}})


def read_description(folder: Path) -> tuple[str, Config] | None:
    path, mend = beside(folder, _DESCRIPTION), "Make the features again."
    if not path.is_file():
        return None
    match read_json(path, mend):
        case {"system": system, "config": config}:
            return system, stored_config(config, path)
    raise HcalocError(f"{path} is damaged. {mend}")
