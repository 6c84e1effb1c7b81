"""Stage 2: features, as ark and scp."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcaloc_py.frontend.eigenvectors import PaperFeatures
from hcaloc_py.kaldi.archives import read_ark, read_scp, write_ark, write_scp
from hcaloc_py.kaldi.datadir import write_description, write_targets
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.progress import report_done, run_counted
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import SPLITS, Draw, generator, make_tracks
from hcaloc_py.systems.model import load_waveguide
from hcaloc_py.systems.steered import ExampleMaker

_EXAMPLES_PER_UTTERANCE = 2000


def feature_dirs(experiment: Experiment, network: str) -> dict[str, Path]:
    if network == "paper":
        return {split: experiment.data / split for split in SPLITS}
    return {split: experiment.data / network / split for split in SPLITS[:2]}


def _utterance_sizes(experiment: Experiment, split: str) -> list[int]:
    examples = experiment.config.steered.examples
    examples = examples if split == "train" else min(4000, examples // 4)
    return [min(_EXAMPLES_PER_UTTERANCE, examples - done) for done in range(0, examples, _EXAMPLES_PER_UTTERANCE)]


def make_features(experiment: Experiment, queue: Queue) -> None:
    wanted = {network: products.features(experiment, network) for network in products.networks(experiment)}
    stale = experiment.stale(list(wanted.values()))
    for network, product in wanted.items():
        if product not in stale:
            continue
        experiment.begin(product)
        folders = feature_dirs(experiment, network)
        for folder in folders.values():
            for old in [*folder.glob("feats.*"), *folder.glob("targets.*.ark")]:
                old.unlink()
        counts = [
            getattr(experiment.config.tracks, split) if network == "paper" else len(_utterance_sizes(experiment, split))
            for split in folders
        ]
        arguments = ["features", experiment.name, network]
        run_counted(queue, experiment.logs / f"{network}_features", arguments, network, sum(counts), "utt")
        for folder in folders.values():
            _gather(folder, queue.jobs)
            write_description(folder, network, experiment.config)
        made = [path for folder in folders.values() for path in folder.glob("*" if network == "steered" else "feat*")]
        product.commit([path for path in made if path.is_file() and not path.name.startswith(".")])


def _gather(folder: Path, jobs: int) -> None:
    """Join what the jobs wrote. Examples bring their own targets; tracks have theirs from stage 1."""
    indexes = [folder / f"feats.{job}.scp" for job in range(1, jobs + 1)]
    write_scp(folder / "feats.scp", {key: entry for index in indexes for key, entry in read_scp(index).items()})
    if shares := list(folder.glob("targets.*.ark")):
        write_targets(folder, dict(sorted(pair for share in shares for pair in read_ark(share))))
    for path in indexes + shares:
        path.unlink()


def features_job(experiment: Experiment, network: str, job: int, jobs: int) -> None:
    share = slice(job - 1, None, jobs)
    for split, folder in feature_dirs(experiment, network).items():
        if network == "paper":
            utterances = _paper_utterances(experiment, split, share)
        else:
            utterances = _steered_utterances(experiment, split, share, folder / f"targets.{job}.ark")
        write_scp(folder / f"feats.{job}.scp", write_ark(folder / f"feats.{job}.ark", utterances))


def _paper_utterances(experiment: Experiment, split: str, share: slice) -> Iterator[tuple[str, np.ndarray]]:
    simulator, features = Simulator(experiment.config), PaperFeatures(experiment.config)
    for track in make_tracks(experiment.config, split)[share]:
        yield track.name, features(simulator.snapshots(track))
        report_done(track.name)


def _steered_utterances(
    experiment: Experiment, split: str, share: slice, targets_path: Path
) -> Iterator[tuple[str, np.ndarray]]:
    """An utterance here is only a bundle of unrelated examples: the network takes one row at a time."""
    maker, targets = ExampleMaker(experiment.config, load_waveguide(experiment.waveguide_path)), {}
    for index, size in list(enumerate(_utterance_sizes(experiment, split)))[share]:
        name = f"{split}-{index + 1:05d}"
        features, targets[name] = maker.make(generator(experiment.config, f"steered-{split}", index, Draw.PATH), size)
        yield name, features
        report_done(name)
    write_ark(targets_path, targets.items())
