"""Stage 2: features, as ark and scp."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcaloc_py.kaldi.archives import read_ark, read_scp, write_ark, write_scp
from hcaloc_py.kaldi.datadir import write_description, write_targets
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.progress import report_done, run_counted
from hcaloc_py.simulation.tracks import SPLITS
from hcaloc_py.systems.model import load_waveguide
from hcaloc_py.systems.networks import Network, Utterance


def feature_dirs(experiment: Experiment, network: Network) -> dict[str, Path]:
    if network.on_tracks:
        return {split: experiment.data / split for split in SPLITS}
    return {split: experiment.data / network.name / split for split in SPLITS[:2]}


def make_features(experiment: Experiment, queue: Queue) -> None:
    networks = products.networks(experiment)
    wanted = {name: products.features(experiment, name) for name in networks}
    stale = experiment.stale(list(wanted.values()))
    for name, product in wanted.items():
        if product not in stale:
            continue
        experiment.begin(product)
        network = networks[name]
        folders = feature_dirs(experiment, network)
        for folder in folders.values():
            for old in [*folder.glob("feats.*"), *folder.glob("targets.*.ark")]:
                old.unlink()
        count, arguments = sum(map(network.utterance_count, folders)), ["features", experiment.name, name]
        run_counted(queue, experiment.logs / f"{name}_features", arguments, name, count, "utt")
        for folder in folders.values():
            _gather(folder, queue.jobs)
            write_description(folder, name, experiment.config)
        made = [path for folder in folders.values() for path in folder.glob("feat*" if network.on_tracks else "*")]
        product.commit([path for path in made if path.is_file() and not path.name.startswith(".")])


def _gather(folder: Path, jobs: int) -> None:
    """Join what the jobs wrote. Examples bring their own targets; tracks have theirs from stage 1."""
    indexes = [folder / f"feats.{job}.scp" for job in range(1, jobs + 1)]
    write_scp(folder / "feats.scp", {key: entry for index in indexes for key, entry in read_scp(index).items()})
    if shares := list(folder.glob("targets.*.ark")):
        write_targets(folder, dict(sorted(pair for share in shares for pair in read_ark(share))))
    for path in indexes + shares:
        path.unlink()


def features_job(experiment: Experiment, name: str, job: int, jobs: int) -> None:
    network, waveguide = products.networks(experiment)[name], load_waveguide(experiment.waveguide_path)
    for split, folder in feature_dirs(experiment, network).items():
        utterances = network.utterances(waveguide, split, slice(job - 1, None, jobs))
        features = _features(utterances, folder / f"targets.{job}.ark")
        write_scp(folder / f"feats.{job}.scp", write_ark(folder / f"feats.{job}.ark", features))


def _features(utterances: Iterator[Utterance], targets_path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Then writes the targets of those that bring their own."""
    own = {}
    for name, features, targets in utterances:
        if targets is not None:
            own[name] = targets
        yield name, features
        report_done(name)
    if own:
        write_ark(targets_path, own.items())
