"""Stage 3 keeps the networks that it replaces, refuses faulty targets, and trains on a GPU when it is told to.

The GPU is played by stand-ins that record their calls and run the CPU's programs.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import SMALL, Recipe

from hcaloc_py import api
from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi import install
from hcaloc_py.kaldi.datadir import read_utterances, write_targets
from hcaloc_py.kaldi.gpu import require_gpu
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment, Options
from hcaloc_py.recipe.extraction import make_features
from hcaloc_py.recipe.ownership import claim
from hcaloc_py.recipe.preparation import make_modes, make_truth
from hcaloc_py.recipe.training import make_models
from hcaloc_py.systems.checked_config import load_config

TINY = """
base = "small.toml"
systems = ["paper"]
conditions.closing = false
paper.network.epochs = 1
paper.network.minibatch = 32
"""
LOCAL = Queue("hcaloc launch", 1)

CUDA_PROGRAM = """#!/bin/sh
name=$(basename "$0")
[ $# = 0 ] || echo "$name ${{NODE:-login}} $*" >>{root}/calls
[ "$NODE" = gpu ] || {{ echo "$name: error while loading shared libraries: libcuda.so.1" >&2; exit 127; }}
[ "$name" != cuda-compiled ] || exit 0
[ "$name" != nnet3-train ] || [ -e {root}/idle ] || echo "LOG The active GPU is [0]: stand-in" >&2
exec {programs}/"$name" "$@"
"""
# As slurm.pl does, it passes on PATH alone and sources path.sh. Only a job that asks for a GPU has one.
QUEUE = """#!/bin/bash
node=cpu
[[ " $* " != *" --gpu 1 "* ]] || node=gpu
exec env -i PATH="$PATH" NODE=$node bash -c '. ./path.sh && exec hcaloc launch "$@"' - "$@"
"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def stage(runner, changes="", queue=LOCAL, **options):
    path = Path("conf/tiny.toml")
    path.write_text(TINY + changes)
    experiment = Experiment("tiny", load_config(path), Options(**options))
    claim(experiment, path, {}, trains=True)
    runner(experiment, queue)
    return experiment


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    recipe = Recipe(tmp_path_factory.mktemp("training"))
    recipe.config("small", SMALL)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(recipe.folder)
        for runner in (make_modes, make_truth, make_features, make_models):
            stage(runner)
    return recipe.folder


@pytest.fixture
def recipe(prepared, tmp_path, monkeypatch):
    """A copy of a trained experiment, as the current folder."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "s5", symlinks=True))


@pytest.fixture
def cluster(recipe, tmp_path, monkeypatch):
    """A queue, and a KALDI_ROOT that was compiled with CUDA and so starts only on a node with a GPU."""
    root, checkout = tmp_path / "kaldi", os.environ.get("KALDI_ROOT")
    monkeypatch.delenv("KALDI_ROOT", raising=False)
    (programs,) = install.ensure_installed()
    for name in (*install.PROGRAMS, "nnet3-combine", "cuda-compiled"):
        script(root / "src/nnet3bin" / name, CUDA_PROGRAM.format(root=root, programs=programs))
    if checkout:
        (root / "egs").symlink_to(Path(checkout).resolve() / "egs")
    Path("kaldi").symlink_to(root)
    monkeypatch.setenv("KALDI_ROOT", str(root))
    return Queue(str(script(tmp_path / "queue", QUEUE)), 1)


def cuda_calls():
    return [line.split()[:3] for line in Path("kaldi/calls").read_text().splitlines()]


def test_a_replaced_network_is_set_aside_and_one_that_stays_is_not(recipe, capsys):
    network = Path("exp/tiny/paper/final.raw")
    first = network.read_bytes()
    stage(make_models, "recording.spectrum = 'tones'")
    assert network.read_bytes() == first and not Path("exp/tiny/replaced").exists()

    stage(make_models, "paper.network.hidden_units = 96")
    (place,) = re.findall(r"the earlier paper model is kept in (.+)", capsys.readouterr().out)
    kept, current = api.load_model(place), api.load_model(network.parent)
    assert kept.network.read_bytes() == first != network.read_bytes()
    assert [model.config.paper.network.hidden_units for model in (kept, current)] == [64, 96]


@pytest.mark.parametrize("columns", [[0, 1], [0, 1, 2, 2]])
def test_targets_of_another_width_are_named_and_cost_no_model(recipe, columns):
    folder = shutil.copytree("data/tiny/train", Path("data/mine"))
    write_targets(folder, {utterance.name: utterance.targets[:, columns] for utterance in read_utterances(folder)})
    with pytest.raises(HcalocError, match=rf"mine/targets.scp: train-00001 has {len(columns)} columns, .* needs 3"):
        stage(make_models, train_data=str(folder))
    assert products.model(Experiment.reopen("tiny"), "paper").fault() is None


def test_a_kaldi_root_without_cuda_is_refused(tmp_path, monkeypatch):
    for name in (*install.PROGRAMS, "cuda-compiled"):
        script(tmp_path / "src/nnet3bin" / name, "#!/bin/sh\nexit 1")
    monkeypatch.setenv("KALDI_ROOT", str(tmp_path))
    with pytest.raises(HcalocError, match="compiled without CUDA"):
        require_gpu()


def test_an_epoch_counts_only_if_it_ran_on_the_gpu(cluster):
    shutil.rmtree("exp/tiny/paper")
    Path("kaldi/idle").touch()
    with pytest.raises(HcalocError, match=r"(?s)did not use a GPU.*train\.1\.1\.log"):
        stage(make_models, queue=cluster, use_gpu=True)
    assert not list(Path("exp/tiny/paper").rglob("1.json")) and not Path("exp/tiny/paper/final.raw").exists()

    Path("kaldi/idle").unlink()
    stage(make_models, queue=cluster, use_gpu=True)
    assert api.load_model("exp/tiny/paper").network.is_file()
    curve = json.loads(Path("exp/tiny/paper/model.json").read_text())["learning_curve"]
    assert curve[-1]["valid_mae"][0] < 3  # guessing the mean is off by 3.75 deg
    assert ["nnet3-train", "gpu", "--use-gpu=yes"] in cuda_calls() and {call[1] for call in cuda_calls()} == {"gpu"}


def test_the_stock_trainer_runs_the_cuda_build_only_where_it_has_a_gpu(cluster):
    if not Path("steps").is_dir():
        pytest.skip("KALDI_ROOT does not name a Kaldi checkout")
    stage(make_models, queue=cluster, use_gpu=True, trainer="stock")
    assert all([name, "gpu", "--use-gpu=yes"] in cuda_calls() for name in ("nnet3-train", "nnet3-combine"))
    assert {call[1] for call in cuda_calls()} == {"gpu"}
