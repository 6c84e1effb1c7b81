"""What users have stored still opens."""

import copy
import json
import shutil
from functools import reduce
from operator import getitem

import pytest
from helpers import KRAKEN_DATA
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.config.schema import Config
from hcaloc_py.kaldi.datadir import read_description
from hcaloc_py.recipe.experiment import Experiment, Product
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.base import system_of
from hcaloc_py.systems.checked_config import load_config

FORMAT_1 = KRAKEN_DATA.with_name("model-format-1")


def test_a_model_in_format_1_locates():
    model = api.load_model(FORMAT_1)
    track = make_tracks(model.config, "test")[0]
    errors = abs(system_of(model).estimate(Simulator(model.config).observe(track)).positions - track.truth)
    assert model.system == "refined" and (errors.mean(axis=0) < [0.02, 0.05, 0.5]).all()


def test_a_config_with_flip_signs_is_told_the_new_key(tmp_path):
    (tmp_path / "a.toml").write_text("paper.network.flip_signs = true")
    with pytest.raises(api.HcalocError, match=r"a\.toml: paper\.network\.flip_signs: .*shuffle_eigenvectors"):
        load_config(tmp_path / "a.toml")


@pytest.mark.parametrize("augmented", [True, False])
def test_stored_files_with_flip_signs_open_whole(tmp_path, monkeypatch, augmented):
    folder = shutil.copytree(FORMAT_1, tmp_path / "exp" / "old")
    manifest = json.loads((folder / "model.json").read_text())
    network = manifest["config"]["paper"]["network"]
    assert "flip_signs" in network
    network |= {"flip_signs": augmented, "epochs": 7}
    for name in ("model.json", "features.json", "config.json"):
        (folder / name).write_text(json.dumps(manifest | {"options": {}}))
    monkeypatch.chdir(tmp_path)
    for config in (api.load_model(folder).config, read_description(folder)[1], Experiment.reopen("old").config):
        assert (config.paper.network.shuffle_eigenvectors, config.paper.network.epochs) == (augmented, 7)


def key_paths(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inner:
        yield from [(*path, key)] * isinstance(key, str)
        yield from key_paths(item, (*path, key))


DEFAULTS = Config(uncertainty={"known": True}).model_dump(mode="json")


@settings(derandomize=True, deadline=None)
@given(st.sets(st.sampled_from([path for path in key_paths(DEFAULTS) if 0 not in path]), min_size=1), st.booleans())
def test_keys_that_a_stamp_predates_leave_it_current(tmp_path_factory, added, nested):
    old = copy.deepcopy(DEFAULTS)
    for *sections, key in sorted(added, key=len, reverse=True):
        del reduce(getitem, sections, old)[key]
    before, now = ({"condition": config} if nested else config for config in (old, DEFAULTS))
    stamp = tmp_path_factory.getbasetemp() / "stamp.json"
    Product(0, "it", stamp, before).commit([])
    assert Product(0, "it", stamp, now).fault() is None


def test_a_new_key_that_is_set_or_a_key_that_is_gone_outdates_a_stamp(tmp_path):
    def fault(old, new):
        Product(0, "it", tmp_path / "stamp", {"paper": {"network": old}}).commit([])
        return Product(0, "it", tmp_path / "stamp", {"paper": {"network": new}}).fault()

    assert fault({}, {"epochs": 12}) is None
    assert "paper.network.epochs differs" in fault({}, {"epochs": 8})  # the steered network's default
    assert "flip_signs differs" in fault({"flip_signs": True}, {"shuffle_eigenvectors": True})


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade hcaloc"), ({"system": "other"}, "damaged"), ({"config": {"seed": "x"}}, "seed")],
)
def test_a_later_or_damaged_manifest_is_refused(tmp_path, change, message):
    manifest = shutil.copytree(FORMAT_1, tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(api.HcalocError, match=message):
        api.load_model(manifest.parent)
