"""Turn labelled recordings into a Kaldi data directory that stage 3 can train on."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.truth import Truth, read_truth
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.kaldi.archives import write_ark, write_scp
from hcaloc_py.kaldi.datadir import write_description, write_targets
from hcaloc_py.observation import Block
from hcaloc_py.systems.base import Model, system_named
from hcaloc_py.systems.networks import Labeller, Network
from hcaloc_py.systems.steered import SteeredNetwork


def truths_for(
    recordings: dict[str, Recording], path: Path, config: Config, start: str | None = None
) -> dict[str, Truth]:
    """The truth table on each recording's own clock, or on one that starts at `start`."""
    starts = {name: start or (each.start.isoformat() if each.start else None) for name, each in recordings.items()}
    read = {start: read_truth(path, config.array.position, start) for start in set(starts.values())}
    return {name: read[start] for name, start in starts.items()}


def network_for(system: str | None, needed: bool = False) -> type[Network]:
    """A system's own network. One that has none can still give the steered network's features."""
    network = system_named(system).network if system else SteeredNetwork
    if needed and not network:
        raise HcalocError(f"--system {system} has no network to train. Give steered or paper.")
    return network or SteeredNetwork


def prepare(
    model: Model, network: type[Network], recordings: dict[str, Recording], truths: dict[str, Truth], folder: Path
) -> tuple[int, int]:
    """Write the network's features. Returns the counts of utterances and frames."""
    truth = next(iter(truths.values()))
    own_clocks = len({each.times_s[0] for each in truths.values()}) == len(truths)
    if truth.recordings is None and not own_clocks:
        raise HcalocError(f"{truth.path} has no recording column, and there are several recordings. Add one.")
    label, targets = network(model.config).labeller(model.waveguide), dict[str, np.ndarray]()

    def utterances() -> Iterator[tuple[str, np.ndarray]]:
        for name, recording in recordings.items():
            for block in recording.blocks():
                for features, rows in _labelled_runs(label, model.config, block, truths[name], name):
                    key = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', name) or 'recording'}-{len(targets) + 1:05d}"
                    targets[key] = rows
                    yield key, features
        if not targets:
            raise HcalocError(
                f"{truth.path} gives no whole position (bearing, range and depth) within the config's source limits "
                "at any time at which it has one source, on the loudest bearing. Check its times, units and columns."
            )

    entries = write_ark(folder / "feats.ark", utterances())
    write_targets(folder, dict(sorted(targets.items())))
    write_description(folder, network.name, model.config)
    write_scp(folder / "feats.scp", entries)
    return len(targets), sum(map(len, targets.values()))


def _labelled_runs(
    label: Labeller, config: Config, block: Block, truth: Truth, name: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features and targets of each run of frames in which the source is within the config's limits."""
    if block.observation.live.sum() < 3:
        return

    def heard_from(times_s: np.ndarray) -> np.ndarray:
        positions = truth.at(times_s, name)
        if truth.from_gps:  # sound arrives from where the source was
            positions[:, 0] = truth.at(times_s - np.nan_to_num(1000 * positions[:, 1]) / SOUND_M_S, name)[:, 0]
        if config.array_shape.vertical:
            positions[:, 0] = 0
        return positions

    positions, features, targets = label(block, heard_from)
    low, high = config.source.limits
    usable = np.flatnonzero(((low <= positions) & (positions <= high)).all(axis=1))
    for rows in np.split(usable, np.flatnonzero(np.diff(usable) > 1) + 1):
        if len(rows):
            yield features[rows], targets[rows]
