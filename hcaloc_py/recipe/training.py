"""Stage 3: train the networks, and write a model directory for each system."""

import filecmp
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json, replacing
from hcaloc_py.kaldi.datadir import read_description
from hcaloc_py.kaldi.gpu import require_gpu_used
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.kaldi.network import FINAL_MODEL
from hcaloc_py.kaldi.stock import StockRun
from hcaloc_py.kaldi.trainer import Trainer
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment, Product, first_difference
from hcaloc_py.recipe.extraction import feature_dirs
from hcaloc_py.recipe.progress import progress
from hcaloc_py.systems.base import system_named
from hcaloc_py.systems.learning import learn
from hcaloc_py.systems.model import LEARNED_FILE, MANIFEST, WAVEGUIDE_FILE, save_learned, set_aside, write_manifest


def network_of_data(experiment: Experiment, folder: Path) -> str:
    """The network that a user's data directory is for. Features from other settings are refused."""
    network, made_with = read_description(folder) or ("", None)
    if made_with is None or network not in products.networks(experiment):
        raise HcalocError(f"{folder} holds no features of this config's networks. Make it with `hcaloc prepare`.")
    needs: dict = {
        "array": {"sensors", "radius_m", "depth_m", "positions"},
        "signal": {"band_hz", "tones", "frequencies_hz"},
    }
    needs |= products.networks(experiment)[network].feature_keys
    theirs, ours = (config.model_dump(include=needs) for config in (made_with, experiment.config))
    if changed := first_difference(theirs, ours):
        raise HcalocError(f"{folder}: its features were made with another {changed}. Make them again with this config.")
    return network


def _chosen_data(experiment: Experiment, network: str) -> Path | None:
    chosen = experiment.options.train_data
    return Path(chosen) if chosen and network_of_data(experiment, Path(chosen)) == network else None


def trainer_for(experiment: Experiment, network: str) -> Trainer:
    chosen = products.networks(experiment)[network]
    settings, folders = chosen.settings, feature_dirs(experiment, chosen)
    train_dirs = [_chosen_data(experiment, network) or folders["train"], *map(Path, settings.extra_data)]
    for extra in train_dirs[1:]:
        if network_of_data(experiment, extra) != network:
            raise HcalocError(f"{network}.network.extra_data: {extra} holds the other network's features. Move it.")
    folder = experiment.exp / network / "train"
    return Trainer(
        folder,
        f"{network}.network",
        settings,
        chosen.layout,
        experiment.config.seed,
        train_dirs,
        folders["valid"],
        chosen.augment,
    )


def _method(experiment: Experiment, system: str) -> dict:
    """How the options of run.sh depart from the usual training of this system's network."""
    if not (network := products.network_of(experiment, system)):
        return {}
    options, chosen = experiment.options, _chosen_data(experiment, network.name)
    method = {
        "--trainer": options.trainer == "stock" and options.trainer,
        "--train-jobs": options.train_jobs > 1 and options.train_jobs,
        "--train-data": chosen and products.file_states([chosen / "feats.scp"]),
    }
    return {option: value for option, value in method.items() if value}


def make_models(experiment: Experiment, queue: Queue) -> None:
    wanted = products.of_stage(experiment, 3)
    trainers = {name: trainer_for(experiment, name) for name in products.networks(experiment)}
    for trainer in trainers.values():
        _ = trainer.utterances  # faulty data is refused before anything is withdrawn
    # Later stages take a model however it was trained, so a change of method is looked for here.
    for product in wanted:
        folder = product.stamp.parent
        if not product.fault() and read_json(folder / MANIFEST, "Delete it.").get("training") != _method(
            experiment, folder.name
        ):
            product.withdraw()
    for product in experiment.stale(wanted):
        experiment.begin(product)
        folder, curve = product.stamp.parent, []
        sources = {WAVEGUIDE_FILE: experiment.waveguide_path}
        if network := products.network_of(experiment, folder.name):
            trainer = trainers[network.name]
            _train(experiment, network.name, trainer, queue)
            sources[FINAL_MODEL], curve = trainer.model(trainer.settings.epochs), trainer.curve()
            _make_way(experiment, folder / FINAL_MODEL, sources[FINAL_MODEL])
        if (system := system_named(folder.name)).learns():
            save_learned(new := folder / "train" / LEARNED_FILE, learn(system, experiment.config))
            _make_way(experiment, folder / LEARNED_FILE, new)
            new.replace(folder / LEARNED_FILE)
        for name, source in sources.items():
            with replacing(folder / name) as scratch:
                shutil.copyfile(source, scratch)
        product.commit(write_manifest(folder, folder.name, experiment.config, curve, _method(experiment, folder.name)))


def _make_way(experiment: Experiment, old: Path, new: Path) -> None:
    """Set the model that holds the trained file `old` aside, unless the new one is the same."""
    if old.is_file() and not filecmp.cmp(old, new, shallow=False):
        copy = set_aside(old, experiment.exp / "replaced")
        print(f"  the earlier {old.parent.name} model is kept in {copy.resolve()}", flush=True)
        old.unlink()  # or a run that stopped here would set it aside again, with the new waveguide


def _train(experiment: Experiment, network: str, trainer: Trainer, queue: Queue) -> None:
    """Train what epochs remain. Checkpoints from other settings are discarded."""
    settings = products.training_settings(experiment, network) | _method(experiment, network)
    checkpoints = Product(3, network, trainer.folder / ".stamp.json", settings)
    if checkpoints.fault():
        checkpoints.withdraw()
        shutil.rmtree(trainer.folder, ignore_errors=True)
        checkpoints.commit([])
    done, epochs, each = trainer.epochs_done(), trainer.settings.epochs, trainer.minibatches_per_epoch
    if done == epochs:
        return
    if done:
        print(f"  resuming after epoch {done} of {epochs}", flush=True)
    with progress(f"{network}, {epochs} epochs", epochs * each, "minibatch", done * each) as show:

        def show_part(epoch: int, share: float) -> None:
            show(round((epoch - 1 + min(1, share)) * each))

        for epoch in range(done + 1, epochs + 1):
            try:
                _run_epoch(experiment, trainer, epoch, queue, partial(show_part, epoch))
            except HcalocError as error:
                if re.search(r"(ERROR|ASSERTION_FAILED).*(NaN|Cholesky|\bnan\b|\binf\b)", str(error)):
                    raise HcalocError(f"training diverged: lower {trainer.section}.initial_rate.\n{error}") from error
                raise
            show(epoch * each)


def _run_epoch(
    experiment: Experiment, trainer: Trainer, epoch: int, queue: Queue, watch: Callable[[float], object]
) -> None:
    options, minibatches = experiment.options, trainer.minibatches_per_epoch
    subject, log_stem = [experiment.name, trainer.folder.parent.name, "--epoch", str(epoch)], trainer.log_stem(epoch)

    def finish(threads: int) -> None:
        if options.use_gpu:
            require_gpu_used(trainer.logs(epoch))
        queue.run(log_stem.with_name(f"finish.{epoch}"), ["finish", *subject], threads=threads)

    if options.trainer == "stock":
        stock = StockRun(trainer, queue, options.train_jobs, options.use_gpu)
        stock.run_epoch(epoch, watch)
        finish(1)
        if epoch == trainer.settings.epochs:
            stock.remove_examples()
        return
    # Networks that part from a random start cannot be averaged, so one job trains the first epoch.
    jobs = 1 if epoch == 1 else min(options.train_jobs, minibatches)
    threads = 1 if options.use_gpu else max(1, queue.jobs // options.train_jobs)

    def report() -> None:
        watch(trainer.minibatches_logged(epoch) / minibatches)

    queue.run(log_stem, ["train", *subject], report, jobs, threads, options.use_gpu)
    if not options.finishes_epoch(jobs):
        finish(threads)
