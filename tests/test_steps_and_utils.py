"""The recipe with a Kaldi checkout's own scripts."""

import numpy as np
import pytest
from helpers import RECIPE, SMALL, Recipe, kaldi_checkout, succeeded

from hcaloc_py.kaldi.process import run_kaldi


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """Placed in a Kaldi tree as egs/hca/s5, and run with no KALDI_ROOT."""
    tree = tmp_path_factory.mktemp("kaldi")
    recipe = Recipe(tree / "egs" / "hca")
    (tree / "egs" / "wsj").symlink_to(kaldi_checkout() / "egs" / "wsj")
    recipe.config("small", SMALL)
    recipe.paper = recipe.config("one", "base = 'small.toml'\nsystems = ['paper']\nconditions.closing = false")
    succeeded(recipe.run(recipe.paper, KALDI_ROOT="", train_cmd="utils/run.pl"))
    return recipe


def test_the_committed_links_lead_through_the_ignored_one():
    assert [str((RECIPE / name).readlink()) for name in ("steps", "utils")] == [
        "kaldi/egs/wsj/s5/steps",
        "kaldi/egs/wsj/s5/utils",
    ]


def test_data_directories_are_valid_and_run_pl_makes_the_same_features(recipe):
    for split in ("train", "valid", "test"):
        assert "Successfully validated" in succeeded(
            recipe.shell(f"utils/validate_data_dir.sh --no-text --no-wav data/one/{split}")
        )
    succeeded(recipe.run(recipe.config("two", "base = 'one.toml'"), "--stop-stage", 2))
    assert all(np.array_equal(rows, recipe.features("two")[key]) for key, rows in recipe.features("one").items())


def test_a_subset_is_trained_on_and_scored(recipe):
    succeeded(
        recipe.shell(
            "utils/subset_data_dir.sh data/one/train 12 data/half; utils/subset_data_dir.sh data/one/test 1 data/few"
        )
    )
    result = recipe.run(recipe.paper, "--stage", 3, "--train-data", "data/half", "--test-data", "data/few")
    assert "making the paper model" in succeeded(result) and f"/{6 * round(12 * 120 / 64)} " in result.stderr
    row = recipe.results("one")["paper"]
    assert row["frames"] == 120 and row["azimuth_mae_deg"] < 2


def test_the_stock_trainer_trains_the_same_network(recipe):
    def shape():
        return run_kaldi(["nnet3-info", "final.raw"], recipe.folder / "exp/one/paper").splitlines()[:3]

    ours = shape()
    succeeded(recipe.run(recipe.paper, "--stage", 3, "--trainer", "stock"))
    assert shape() == ours and (recipe.folder / "exp/one/paper/train/stock/log/combine.log").exists()
    assert recipe.results("one")["paper"]["azimuth_mae_deg"] < 2
