"""Configs: what ships loads, and a wrong one is refused by its key."""

import pytest
from helpers import KRAKEN_DATA, RECIPE, outside_data

from hcaloc_py.errors import HcalocError
from hcaloc_py.systems.checked_config import load_config

SHIPPED = sorted(path for path in (RECIPE / "conf").rglob("*.toml") if path.stem not in ("elba", "own", "sea", "wind"))


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "a.toml").write_text(text)
        return load_config(tmp_path / "a.toml")

    return write_and_load


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_configs_use_the_papers_ocean_and_array(path, load):
    config, default = load_config(path), load("")
    assert (config.ocean, config.array) == (default.ocean, default.array)


def test_the_paper_config_is_the_papers():
    config = load_config(RECIPE / "conf" / "paper.toml")
    assert config.paper_dimension == 16_000 and not config.half_widths()
    assert config.signal.bin_snr == pytest.approx(10**-0.16, rel=0.02)


def test_a_new_config_is_uncertain_of_its_ocean(load):
    assert {"water_depth_m", "upper_speed_m_s", "seabed_speed_m_s"} <= load("").half_widths().keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("signal.snr = 3", "signal.snr: unknown key. Did you mean snr_db"),
        ("source.depth_m = [5, 90]", "source.depth_m: 90 m is below the seabed"),
        ("systems = ['paper']\npaper.eigenvectors = 17", "paper.eigenvectors: 17 is more than signal.snapshots"),
        ("signal.band_hz = [2, 300]", "signal.band_hz: this ocean traps no mode at 2 Hz"),
        ("signal.sample_rate_hz = 500", "sample_rate_hz must be over twice"),
        ("source.range_km = [10000, 18500]", "source.range_km: .* metres"),
        ("array.sensors = 1000000", "array.sensors"),
        ("ocean.sound_speed = [[0, 1500]]", "ocean.water_depth_m: give it"),
        ("array.positions = 'absent.csv'", "array.positions: there is no"),
        ("conditions.a.array.sensors = 4", "conditions.a.array"),
        ("base = 'a.toml'", "its own base"),
        ("seed = ", "not TOML"),
        ("seed = 1\nSeed = 2", "seed is given twice"),
    ],
)
def test_a_wrong_config_is_refused_by_its_key(load, text, message):
    with pytest.raises(HcalocError, match=f"a.toml: .*{message}"):
        load(text)


def test_keys_and_choices_are_read_in_any_case_and_file_names_keep_theirs(load, tmp_path):
    (tmp_path / "CTD.csv").write_text("0,1520\n80,1500\n")
    typed = load("Systems = ['MFP']\nsignal.SNR_over = 'Bin'\n[OCEAN]\nWater_Depth_m = 80\nSound_Speed = 'CTD.csv'")
    assert typed == load(
        "systems = ['mfp']\nsignal.snr_over = 'bin'\n[ocean]\nwater_depth_m = 80\nsound_speed = 'CTD.csv'"
    )


def test_an_empty_table_leaves_that_of_the_base(load):
    assert load(f"base = '{RECIPE}/conf/faint.toml'\n[signal]\n").signal.snr_over == "bin"


def test_an_env_file_replaces_the_ocean_of_a_base(load):
    ocean = load(f"base = '{RECIPE}/conf/paper.toml'\nocean.file = '{KRAKEN_DATA}/pekeris100_050.env'").ocean
    assert (ocean.water_depth_m, ocean.sediment, ocean.halfspace.speed_m_s) == (100, (), 1800)


def test_elba_takes_its_ocean_and_array_from_the_trials_files(load):
    config = load(f"base = '{RECIPE}/conf/elba.toml'\ndata_dir = '{outside_data('elba')}'")
    assert config.array.count == 48 and config.array.positions[0] == (0, 0, 111.7) and config.array_shape.vertical
    assert config.ocean.sound_speed[1] == (56.46, 1526.35) and config.ocean.sediment[0].thickness_m == 2.5
