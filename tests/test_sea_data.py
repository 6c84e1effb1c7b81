"""Sea data from SAGA's examples, against the inversions that were published with them."""

from dataclasses import replace

import pytest
from helpers import RECIPE, outside_data

from hcaloc_py import api
from hcaloc_py.frontend.inputs import open_recordings
from hcaloc_py.systems.base import system_of


def assert_found(track, range_km, depth_m):
    assert list(track["status"]) == ["ok"]
    assert abs(track["range_km"] - range_km) < min(0.05 * range_km, 3 * track["range_se_km"])
    assert abs(track["depth_m"] - depth_m) < min(3, 3 * track["depth_se_m"])


@pytest.mark.parametrize(("name", "more"), [("elbard.in", ""), ("elba.in", "signal.frequencies_hz = [169.9219]")])
def test_both_observations_at_elba_are_found(tmp_path, name, more):
    folder = outside_data("elba")
    (tmp_path / "a.toml").write_text(
        f"base = '{RECIPE}/conf/elba.toml'\ndata_dir = '{folder}'\nmeasured = false\n{more}"
    )
    assert_found(api.locate(api.model_from_config(tmp_path / "a.toml"), folder / name), 5.404, 75)


def test_a_line_whose_lean_and_seabed_are_unknown_finds_its_source():
    folder = outside_data("sea/asiaex/site.toml").parent
    track = api.locate(api.model_from_config(folder / "site.toml"), folder / "asiaexcsdm135.in", ocean=True)
    assert_found(track, 1.714, 48.3)
    assert abs(track["offset_array_tilt_deg"]) == pytest.approx(6.0, abs=0.5)


@pytest.mark.slow
def test_the_whale_is_found_but_not_with_its_channels_shuffled():
    model = api.model_from_config(outside_data("sea/whale/site.toml"))
    observation = next(open_recordings([outside_data("sea/whale/whale.in")], model.config)[""].blocks()).observation
    system = system_of(model)
    rows = system.estimate(observation)
    assert not rows.status and (abs(rows.positions[0, 1:] - [0.707, 19.9]) < [0.035, 3]).all()
    assert system.estimate(replace(observation, values=observation.values[:, :, [1, 3, 0, 2]])).status
