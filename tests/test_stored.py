"""What users have stored still opens."""

import json
import shutil

import pytest
from helpers import KRAKEN_DATA

from hcaloc_py import api
from hcaloc_py.propagation.checked_config import load_config
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.systems import Estimator

FORMAT_1 = KRAKEN_DATA.with_name("model-format-1")


def test_a_model_in_format_1_locates():
    model = api.load_model(FORMAT_1)
    track = make_tracks(model.config, "test")[0]
    errors = abs(Estimator(model).estimate(Simulator(model.config).snapshots(track)).positions - track.truth)
    assert model.system == "refined" and (errors.mean(axis=0) < [0.02, 0.05, 0.5]).all()


def test_a_stored_config_with_flip_signs_off_still_trains_on_plain_features(tmp_path):
    (tmp_path / "a.toml").write_text("paper.network.flip_signs = false")
    assert not load_config(tmp_path / "a.toml").paper.network.shuffle_eigenvectors


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade hcaloc"), ({"system": "other"}, "damaged"), ({"config": {"seed": "x"}}, "seed")],
)
def test_a_later_or_damaged_manifest_is_refused(tmp_path, change, message):
    manifest = shutil.copytree(FORMAT_1, tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(api.HcalocError, match=message):
        api.load_model(manifest.parent)
