"""An experiment belongs to one config, wherever that and the recipe are moved."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from hcaloc_py.errors import HcalocError
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.ownership import claim
from hcaloc_py.systems.checked_config import load_config


@pytest.fixture
def site(tmp_path):
    for folder in ("a/s5/conf", "a/own", "b"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path


def write(path, text="seed = 1"):
    path.write_text(text)
    return path


def run(recipe, config):
    with chdir(recipe):
        claim(Experiment("sea", load_config(config)), config, {}, trains=False)


@pytest.mark.parametrize("text", ["seed = 1", "seed = 2"], ids=["as_it_is", "edited"])
def test_a_copy_is_refused_until_it_is_handed_the_experiment(site, text):
    recipe, first = site / "a/s5", write(site / "a/s5/conf/sea.toml")
    run(recipe, first)
    record = recipe / "exp/sea/config.json"
    before = record.read_text()
    with pytest.raises(HcalocError, match="already holds the experiment") as refusal:
        run(recipe, write(site / "b/sea.toml", text))
    assert record.read_text() == before and str(first) in str(refusal.value) and str(record) in str(refusal.value)
    record.unlink()
    run(recipe, site / "b/sea.toml")
    with pytest.raises(HcalocError):
        run(recipe, first)


def test_a_config_moved_with_its_files_keeps_its_experiment_but_another_does_not_get_it(site):
    text = "measured = { files = ['a.wav'], truth = { range_km = 12 } }"
    (site / "a/own/a.wav").touch()
    run(site / "a/s5", write(site / "a/own/sea.toml", text))
    moved = (site / "a/own").rename(site / "moved") / "sea.toml"
    with pytest.raises(HcalocError, match="no longer there and had another seed"):
        run(site / "a/s5", write(site / "b/sea.toml", "seed = 2"))
    run(site / "a/s5", moved)
    run(site / "a/s5", write(moved, "seed = 3"))


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
@pytest.mark.parametrize(
    ("config", "part", "config_after"),
    [("a/s5/conf", "a/s5", "b/c/conf"), ("a/own", "a/s5", "a/own"), ("a/own", "a", "b/c/own")],
)
def test_a_recipe_that_is_moved_or_copied_goes_on_with_an_edited_config(site, transfer, config, part, config_after):
    run(site / "a/s5", write(site / config / "sea.toml"))
    recipe = transfer(site / part, site / "b/c") / Path("a/s5").relative_to(part)
    with pytest.raises(HcalocError, match="already holds"):
        run(recipe, write(site / "b/sea.toml"))
    run(recipe, write(site / config_after / "sea.toml", "seed = 2"))
    assert json.loads((recipe / "exp/sea/config.json").read_text())["config"]["seed"] == 2


def test_two_recipes_that_share_exp_do_not_share_an_experiment(site):
    for recipe in ("a/own", "a/s5"):
        (site / recipe / "exp").symlink_to(site / "b")
    run(site / "a/s5", write(site / "a/s5/sea.toml"))
    with pytest.raises(HcalocError, match="already holds"):
        run(site / "a/own", write(site / "a/own/sea.toml"))


def test_an_earlier_releases_record_names_its_owner_too(site):
    recipe, first = site / "a/s5", write(site / "a/s5/conf/sea.toml")
    config = load_config(first).model_dump(mode="json", exclude={"recording"})
    config["paper"]["network"]["flip_signs"] = config["paper"]["network"].pop("shuffle_eigenvectors")
    (recipe / "exp/sea").mkdir(parents=True)
    write(recipe / "exp/sea/config.json", json.dumps({"source": "conf/sea.toml", "config": config}))
    with pytest.raises(HcalocError, match="already holds"):
        run(recipe, write(site / "b/sea.toml"))
    first.unlink()
    run(recipe, site / "b/sea.toml")
