"""Run docs/walkthrough.md, and the sea data."""

import json
import os
import re
import subprocess

import pytest
from helpers import ROOT, Recipe, outside_data, read_rows, succeeded


def test_the_walkthrough_works_as_written(tmp_path):
    page, recipe = (ROOT / "docs" / "walkthrough.md").read_text(), Recipe(tmp_path / "recipe")
    for name, text in re.findall(r"```\w+ file=(\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    setup, *steps = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    script = "".join([setup, *re.findall(r"```bash\n(.*?)```", page, re.DOTALL), *steps])
    environment = os.environ | {"recipe": str(recipe.folder)}
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert re.search(r"```text\n(# Bearing.*?)```", page, re.DOTALL)[1] in succeeded(result)
    assert "120.1 s is ok" in result.stdout

    (errors,) = read_rows(tmp_path / "errors.csv")
    assert errors["scored_rows"] == errors["rows"] == 28
    assert errors["azimuth_mae_deg"] < 0.1 and errors["depth_mae_m"] < 1
    # The simulated seabed has a slope, which only its spread limits.
    assert errors["range_mae_km"] < 0.3 and errors["range_coverage_percent"] > 90
    assert len(json.loads((tmp_path / "track.geojson").read_text())["features"]) == 1 + 28
    trained = json.loads((recipe.folder / "exp/site/refined/model.json").read_text())
    assert trained["config"]["steered"]["network"]["extra_data"] == [str(tmp_path / "labelled")]
    assert (tmp_path / "labelled" / "utt2num_frames").read_text() == "recording-00001 28\n"


@pytest.mark.slow
def test_the_source_at_elba_is_found_from_simulation_alone(tmp_path):
    recipe = Recipe(tmp_path)
    changes = f"base = 'elba.toml'\ndata_dir = '{outside_data('elba')}'\nsteered.examples = 20_000"
    succeeded(recipe.run(recipe.config("quick", changes)))
    for system in ("mfp", "refined"):
        row = recipe.results("quick")[system]
        assert row["range_mae_km"] < 0.15 and row["depth_mae_m"] < 3 and row["flagged_percent"] == 0
