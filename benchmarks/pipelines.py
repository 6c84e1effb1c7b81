"""The whole recipe beside NumPy features and Kaldi's train_raw_dnn.py, on all cores."""

import csv
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import CORES, OUT, Row, Timed, ratio_row, record, require, timed
from benchmarks.kernels import plain_eigenvectors
from benchmarks.limits import stage_limits
from hcaloc_py.frontend import eigenvectors
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.extraction import features_job
from hcaloc_py.systems.checked_config import load_config

_STEERED = "base = 'paper.toml'\nsystems = ['steered']\nconditions.closing = false\nsteered.examples = 60_000"
_PAPER = "conf/ablations/short.toml"


@contextmanager
def new_recipe() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        subprocess.run(["hcaloc", "init", folder], check=True, stdout=subprocess.DEVNULL)
        yield Path(folder)


def run_stages(recipe: Path, config: str, first: int, last: int, *options: str) -> None:
    stages = ["--stage", str(first), "--stop-stage", str(last), "--nj", str(CORES)]
    subprocess.run([recipe / "run.sh", "--config", config, *stages, *options], check=True, cwd=recipe)


def _plain_features(recipe: Path) -> None:
    """Stage 2's jobs once more, with the plain covariance and eigh."""
    os.chdir(recipe)
    eigenvectors.leading_eigenvectors = plain_eigenvectors
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        list(pool.map(partial(features_job, Experiment.reopen("short"), "paper", jobs=CORES), range(1, CORES + 1)))


def _errors(recipe: Path, config: str) -> np.ndarray:
    run_stages(recipe, config, 4, 5)
    (row,) = csv.DictReader((recipe / "exp" / Path(config).stem / "results.csv").read_text().splitlines())
    return np.array([row["azimuth_mae_deg"], row["range_mae_km"], row["depth_mae_m"]], float)


def _total(*parts: Timed) -> Timed:
    return Timed(sum(part.seconds for part in parts), max(part.peak_mb for part in parts), None)


def paper_recipe() -> list[Row]:
    """Also gives time_to_accuracy, which has the same baseline."""
    if not os.environ.get("KALDI_ROOT"):
        raise SystemExit("paper_recipe needs KALDI_ROOT, for steps/nnet3/train_raw_dnn.py.")
    with new_recipe() as recipe:

        def stages(first: int, last: int, *options: str) -> Timed:
            return timed(partial(run_stages, recipe, _PAPER, first, last, *options))

        start, features, training, decoding = stages(0, 1), stages(2, 2), stages(3, 3), stages(4, 4)
        record("limits.csv", stage_limits(load_config(recipe / _PAPER), start, features, training, decoding))
        ours = _errors(recipe, _PAPER)
        (recipe / "conf/steered.toml").write_text(_STEERED)
        quick = timed(partial(run_stages, recipe, "conf/steered.toml", 0, 3))
        steered = _errors(recipe, "conf/steered.toml")

        plain = timed(partial(_plain_features, recipe))
        stock = stages(3, 3, "--trainer", "stock", "--train-jobs", str(CORES))
        theirs = _errors(recipe, _PAPER)
        averaged = stages(3, 3, "--train-jobs", str(CORES))
        averaged_errors = _errors(recipe, _PAPER)
    require((steered <= np.minimum(ours, theirs)).all(), f"steered's MAE {steered} is worse than the paper system's")
    verdict = "no worse than" if (ours <= theirs).all() else "in part worse than"
    rest, plain_rest = _total(start, features, decoding), _total(start, plain, decoding)
    return [
        ratio_row("paper_recipe", _total(rest, training), _total(plain_rest, stock), f"MAE {ours} {verdict} {theirs}"),
        ratio_row("paper_recipe_training", training, stock, "stage 3"),
        ratio_row("threads_against_jobs", training, averaged, f"MAE {ours} against {averaged_errors}"),
        ratio_row("paper_recipe_rest", rest, plain_rest, "stages 0-2 and 4"),
        ratio_row("time_to_accuracy", quick, _total(start, plain, stock), f"MAE {steered} against {theirs}"),
    ]
