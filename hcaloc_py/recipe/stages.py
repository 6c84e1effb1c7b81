"""Run a stage of run.sh."""

import re
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi import install
from hcaloc_py.kaldi.gpu import require_gpu
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.kaldi.process import end_with_parent
from hcaloc_py.kaldi.stock import require_script
from hcaloc_py.recipe.doctor import versions
from hcaloc_py.recipe.experiment import STAGES, Experiment, Options, experiment_name
from hcaloc_py.recipe.ownership import claim, require_owner
from hcaloc_py.recipe.preparation import check_disk
from hcaloc_py.recipe.products import networks, require_inputs
from hcaloc_py.systems.checked_config import check_trainable, load_config

# Named, not imported, so that no stage waits for another's libraries.
_RUNNERS = (
    ("preparation", "make_modes"),
    ("preparation", "make_truth"),
    ("extraction", "make_features"),
    ("training", "make_models"),
    ("decoding", "decode"),
    ("reporting", "make_report"),
)
_OWN_FOLDERS = ("modes", "log", "decode", "figures", "replaced")  # of exp/NAME, beside the models


def _open(config_path: Path, options: Options) -> Experiment:
    experiment = Experiment(experiment_name(config_path), load_config(config_path), options)
    check_trainable(experiment.config, experiment.config.systems, f"{config_path}: ")
    for system in experiment.config.systems:
        if system in _OWN_FOLDERS or not re.fullmatch(r"[a-z][a-z0-9_-]{0,40}", system):
            raise HcalocError(
                f"{config_path}: systems: {system!r} cannot name a model's folder. Give the class a `name` of small "
                f"letters, digits and _, other than {', '.join(_OWN_FOLDERS)}."
            )
    require_owner(experiment, config_path)
    return experiment


def _check_user_data(experiment: Experiment) -> None:
    config, chosen = experiment.config, experiment.options.train_data
    extra = [folder for network in networks(experiment).values() for folder in network.settings.extra_data]
    for folder in (*extra, *filter(None, [chosen])):
        from hcaloc_py.recipe.training import network_of_data

        network_of_data(experiment, Path(folder))
    if config.measured:
        from hcaloc_py.frontend.inputs import open_recordings
        from hcaloc_py.recipe.labelled import truths_for

        recordings = open_recordings(config.measured.paths, config)
        if isinstance(config.measured.truth, str):
            truths_for(recordings, Path(config.measured.truth), config, config.measured.start)


def check_run(config_path: Path, first: int, last: int, queue: Queue, options: Options) -> None:
    experiment = _open(config_path, options)
    if not queue.local and any(character.isspace() for character in str(Path.cwd())):
        raise HcalocError(f"{Path.cwd()}: Kaldi's queue scripts cannot run in a path with a space. Move the recipe.")
    require_script(options.trainer)
    if options.use_gpu and queue.local:
        require_gpu()
    elif options.use_gpu:
        queue.run(experiment.logs / "gpu", ["gpu", experiment.name, "check"], gpu=True)
    _check_user_data(experiment)
    require_inputs(experiment, first)
    check_disk(experiment, first, last)
    install.ensure_installed(options.use_gpu)


def run_stage(number: int, config_path: Path, queue: Queue, options: Options) -> None:
    end_with_parent()
    for ending in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that the jobs are ended too
        signal.signal(ending, lambda received, _: sys.exit(128 + received))
    experiment, start = _open(config_path, options), time.monotonic()
    with experiment.locked():
        require_inputs(experiment, number)
        claim(experiment, config_path, versions(), trains=number == 3)
        print(f"Stage {number}: {STAGES[number]}", flush=True)
        module, function = _RUNNERS[number]
        getattr(import_module(f"hcaloc_py.recipe.{module}"), function)(experiment, queue)
    if number < len(STAGES) - 1:
        print(f"  {time.monotonic() - start:.0f} s")
