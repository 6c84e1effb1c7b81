"""A user's own system, through the recipe, the command line and an entry point."""

import json
import re
import shutil

import numpy as np
import pytest
from helpers import ROOT, Recipe, hcaloc, read_rows, refused, succeeded

from hcaloc_py import api
from hcaloc_py.systems import base
from hcaloc_py.systems.model import LEARNED_FILE, write_manifest

MEAN = """
from hcaloc_py import api
import numpy as np

class Mean(api.System):
    name = "mean"

    @classmethod
    def train(cls, config, data):
        return {"file": np.vstack([truth for _, truth in data("train")]).mean(axis=0)}

    def estimate(self, observation):
        return api.Estimates.of_positions(np.tile(self.model.learned["file"], (observation.estimates, 1)))
"""
TINY = {"uncertainty": {"known": True}, "array": {"sensors": 4}, "signal": {"tones": 2}}
TINY["tracks"] = {"train": 2, "frames": 2}


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(base, "SYSTEMS", dict(base.SYSTEMS))


def test_the_example_goes_through_the_recipe_and_locate(tmp_path):
    recipe, plugin = Recipe(tmp_path), tmp_path / "my $JOB's" / "niu.py"
    shutil.copytree(ROOT / "examples", plugin.parent)
    fewer = "systems = ['niu']\ntracks = { train = 400, frames = 4, test = 20 }\nsignal.frequencies_hz = [60, 85]"
    config = recipe.config("niu", f"base = '{ROOT}/examples/niu.toml'\n{fewer}")
    succeeded(recipe.run(config, "--nj", 1, "--plugin", plugin))
    row, exp = recipe.results("niu")["niu"], recipe.folder / "exp/niu"
    # Guessing the mean is off by 0.5 km and 14 m.
    assert row["range_mae_km"] < 0.2 and row["depth_mae_m"] < 4
    assert {"errors.pdf", "errors.png", "tracks.pdf"} <= {path.name for path in (exp / "figures").iterdir()}

    track = next(api.dataset(exp, "test"))
    np.savez(tmp_path / "a.npz", **track)
    locate = "locate", "--model", exp / "niu", tmp_path / "a.npz", "-o", tmp_path / "a.csv"
    assert "--plugin" in refused(hcaloc(*locate))
    succeeded(hcaloc(*locate, "--plugin", plugin))
    decoded = [row["range_km"] for row in read_rows(exp / "decode/test/niu.csv") if row["utt"] == track["name"]]
    assert [row["range_km"] for row in read_rows(tmp_path / "a.csv")] == pytest.approx(decoded, abs=1e-4)


def test_an_entry_point_offers_a_system_and_a_model_names_no_code(tmp_path, monkeypatch):
    (tmp_path / "their_package.py").write_text(MEAN)
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[hcaloc.systems]\nmean = their_package:Mean\n")
    monkeypatch.syspath_prepend(tmp_path)
    api.save_model(api.train(TINY, "mean"), folder := tmp_path / "model")
    model, truth = api.load_model(folder), np.vstack([each["truth"] for each in api.dataset(TINY)])
    assert api.locate(model, next(api.dataset(TINY)))["range_km"] == pytest.approx(truth[:, 1].mean())

    np.savez(folder / LEARNED_FILE, weights=np.array([print]))
    write_manifest(folder, "mean", model.config, [], {})
    with pytest.raises(api.HcalocError, match="plain arrays"):
        api.load_model(folder)
    (trap := tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    manifest = json.loads((folder / "model.json").read_text())
    for name in (str(trap), "trap", "trap:System"):
        (folder / "model.json").write_text(json.dumps(manifest | {"system": name}))
        for call in (lambda: api.load_model(folder), lambda name=name: api.load_config({"systems": [name]})):
            with pytest.raises(api.HcalocError, match="no system named"):
                call()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 1", "holds no subclass"),
        ("\nimport absent_package", "line 2: ModuleNotFoundError"),
        (MEAN.replace('"mean"', '"mfp"'), "already a system"),
        (MEAN.replace('"train"', '"test"'), "not the test set"),
        (MEAN.replace('"file": ', '"fitted": cls, "file": '), "'fitted' as type"),
    ],
)
def test_a_plugins_faults_are_named(tmp_path, code, words):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(api.HcalocError, match=words):
        api.load_plugin(tmp_path / "mine.py")
        api.train(TINY, "mean")


def test_the_python_page_works_as_written():
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), names)
    assert names["located"].all() and names["mine"].learned["truth"].shape == (120, 3)
