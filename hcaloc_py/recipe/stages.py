"""Run a stage of run.sh."""

import time
from importlib import import_module
from pathlib import Path

from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.kaldi.process import end_with_parent
from hcaloc_py.ocean.checked_config import load_config
from hcaloc_py.recipe.experiment import STAGES, Experiment, experiment_name
from hcaloc_py.recipe.preparation import check_disk
from hcaloc_py.recipe.products import require_inputs

# Named, not imported, so that no stage waits for another's libraries.
_RUNNERS = (
    ("preparation", "make_modes"),
    ("preparation", "make_truth"),
    ("extraction", "make_features"),
    ("training", "make_models"),
    ("decoding", "decode"),
    ("reporting", "make_report"),
)


def _open(config_path: Path) -> Experiment:
    return Experiment(experiment_name(config_path), load_config(config_path))


def check_run(config_path: Path, first: int, last: int) -> None:
    experiment = _open(config_path)
    require_inputs(experiment, first)
    check_disk(experiment, first, last)


def run_stage(number: int, config_path: Path, queue: Queue) -> None:
    end_with_parent()
    experiment, start = _open(config_path), time.monotonic()
    with experiment.locked():
        require_inputs(experiment, number)
        experiment.claim(config_path)
        print(f"Stage {number}: {STAGES[number]}", flush=True)
        module, function = _RUNNERS[number]
        getattr(import_module(f"hcaloc_py.recipe.{module}"), function)(experiment, queue)
    if number < len(STAGES) - 1:
        print(f"  {time.monotonic() - start:.0f} s")
