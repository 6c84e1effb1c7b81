"""Stage 3: train the networks, and write a model directory for each system."""

import shutil
from functools import partial
from pathlib import Path

from hcaloc_py.estimators import steered
from hcaloc_py.estimators.model import NETWORK_OF, WAVEGUIDE_FILE, write_manifest
from hcaloc_py.features.eigenvectors import flip_signs
from hcaloc_py.files import replacing
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.kaldi.network import FINAL_MODEL, Layout
from hcaloc_py.kaldi.trainer import Trainer
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment, Product
from hcaloc_py.recipe.extraction import feature_dirs
from hcaloc_py.recipe.progress import progress


def trainer_for(experiment: Experiment, network: str) -> Trainer:
    config = experiment.config
    settings, folders = getattr(config, network).network, feature_dirs(experiment, network)
    layout, augment = steered.LAYOUT, None
    if network == "paper":
        sensors = config.array.count
        # The scale gives inputs of unit variance. Large first weights would pass the noise eigenvectors on.
        layout = Layout(spliced_layers=2, input_scale=(2 * sensors) ** 0.5, first_layer_init=0.05)
        if settings.flip_signs:
            augment = partial(flip_signs, frequencies=len(config.signal.tones_hz), sensors=sensors)
    train_dirs = [folders["train"], *map(Path, settings.extra_data)]
    folder = experiment.exp / network / "train"
    return Trainer(folder, f"{network}.network", settings, layout, config.seed, train_dirs, folders["valid"], augment)


def make_models(experiment: Experiment, queue: Queue) -> None:
    for product in experiment.stale(products.of_stage(experiment, 3)):
        experiment.begin(product)
        folder, curve = product.stamp.parent, []
        sources = {WAVEGUIDE_FILE: experiment.waveguide_path}
        if folder.name in NETWORK_OF:
            trainer = _trained(experiment, NETWORK_OF[folder.name], queue)
            sources[FINAL_MODEL], curve = trainer.model(trainer.settings.epochs), trainer.curve()
        for name, source in sources.items():
            with replacing(folder / name) as scratch:
                shutil.copyfile(source, scratch)
        product.commit(write_manifest(folder, folder.name, experiment.config, curve))


def _trained(experiment: Experiment, network: str, queue: Queue) -> Trainer:
    """Train what epochs remain. Checkpoints from other settings are discarded."""
    trainer = trainer_for(experiment, network)
    checkpoints = Product(3, network, trainer.folder / ".stamp.json", products.training_settings(experiment, network))
    if checkpoints.fault():
        checkpoints.withdraw()
        shutil.rmtree(trainer.folder, ignore_errors=True)
        checkpoints.commit([])
    done, epochs, each = trainer.epochs_done(), trainer.settings.epochs, trainer.minibatches_per_epoch
    if done == epochs:
        return trainer
    if done:
        print(f"  resuming after epoch {done} of {epochs}", flush=True)
    with progress(f"{network}, {epochs} epochs", epochs * each, "minibatch", done * each) as show:
        for epoch in range(done + 1, epochs + 1):
            queue.run_threaded(
                trainer.log(epoch),
                ["train", experiment.name, network, str(epoch), str(queue.jobs)],
                lambda n=epoch: show((n - 1) * each + trainer.minibatches_logged(n)),  # type: ignore[misc]
            )
        show(epochs * each)
    return trainer
