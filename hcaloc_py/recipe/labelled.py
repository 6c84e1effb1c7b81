"""Turn labelled recordings into a Kaldi data directory that stage 3 can train on."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.truth import Truth, read_truth
from hcaloc_py.frontend.eigenvectors import PaperFeatures
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.frontend.snapshots import Block
from hcaloc_py.kaldi.archives import write_ark, write_scp
from hcaloc_py.kaldi.datadir import write_description, write_targets
from hcaloc_py.systems.locator import estimator_for
from hcaloc_py.systems.model import NETWORK_OF, Model
from hcaloc_py.systems.steered import Targets
from hcaloc_py.systems.systems import Estimator


def truths_for(
    recordings: dict[str, Recording], path: Path, config: Config, start: str | None = None
) -> dict[str, Truth]:
    """The truth table on each recording's own clock, or on one that starts at `start`."""
    starts = {name: start or (each.start.isoformat() if each.start else None) for name, each in recordings.items()}
    read = {start: read_truth(path, config.array.position, start) for start in set(starts.values())}
    return {name: read[start] for name, start in starts.items()}


def prepare(model: Model, recordings: dict[str, Recording], truths: dict[str, Truth], folder: Path) -> tuple[int, int]:
    """Write the features of the model's network. Returns the counts of utterances and frames."""
    truth = next(iter(truths.values()))
    if truth.recordings is None and len(recordings) > 1:
        raise HcalocError(f"{truth.path} has no recording column, and there are several recordings. Add one.")
    network, targets = NETWORK_OF.get(model.system, "steered"), dict[str, np.ndarray]()

    def utterances() -> Iterator[tuple[str, np.ndarray]]:
        for name, recording in recordings.items():
            estimator = estimator_for(model, recording)
            for block in recording.blocks():
                for features, rows in _labelled_runs(network, estimator, block, truths[name], name):
                    key = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', name) or 'recording'}-{len(targets) + 1:05d}"
                    targets[key] = rows
                    yield key, features
        if not targets:
            raise HcalocError(
                f"{truth.path} gives no whole position (bearing, range and depth) within the config's source limits "
                "at any time of the recording. Check its times, units and columns."
            )

    entries = write_ark(folder / "feats.ark", utterances())
    write_targets(folder, dict(sorted(targets.items())))
    write_description(folder, network, model.config)
    write_scp(folder / "feats.scp", entries)
    return len(targets), sum(map(len, targets.values()))


def _labelled_runs(
    network: str, estimator: Estimator, block: Block, truth: Truth, name: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features and targets of each run of frames in which the source is within the config's limits."""
    config, snapshots = estimator.config, block.snapshots
    if snapshots.live.sum() < 3:
        return
    # The paper's features are of whole windows, and the steered features of single frames.
    frames = np.arange(snapshots.estimates)[block.keep] + snapshots.span // 2
    times_s = block.times_s if network == "paper" else block.frame_times_s[frames]
    positions = truth.at(times_s, name)
    if truth.from_gps:  # sound arrives from where the source was
        positions[:, 0] = truth.at(times_s - np.nan_to_num(1000 * positions[:, 1]) / SOUND_M_S, name)[:, 0]
    if config.array_shape.vertical:
        positions[:, 0] = 0
    if network == "paper":
        features, targets = PaperFeatures(config)(snapshots)[block.keep], positions
    else:
        scene = Scene(estimator.scan, snapshots)
        oceans = np.zeros((len(frames), estimator.model.waveguide.parameter_count))
        features = scene.steered_features()[frames]
        targets = Targets(config, scene.steering).encode(positions, oceans, scene.bearings.azimuth_deg[frames])
    low, high = config.source.limits
    usable = np.flatnonzero(((low <= positions) & (positions <= high)).all(axis=1))
    for rows in np.split(usable, np.flatnonzero(np.diff(usable) > 1) + 1):
        if len(rows):
            yield features[rows], targets[rows]
