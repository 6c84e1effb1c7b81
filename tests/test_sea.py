"""The parabolic equation against KRAKEN, RAM and coupled modes, and the sea that it runs in."""

import numpy as np
import pelagic
import pytest
from helpers import RECIPE, make_config, outside_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.linalg import expm

from hcaloc_py.config.load import read_config
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation import kraken
from hcaloc_py.recipe.template import copy_recipe
from hcaloc_py.simulation import sea as sea_module
from hcaloc_py.simulation.random_fields import InternalWaves, chart_error
from hcaloc_py.simulation.sea import Sea
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks

PARABOLIC = {"solver": "parabolic"}
TONES = {"frequencies_hz": [120, 250]}
LINE = {"positions": [[0, 0, depth] for depth in range(4, 80, 4)]}
LAW = {"reference_hz": 500, "exponent": 1.7}
SILT = {"thickness_m": 6, "top_speed_m_s": 1490, "bottom_speed_m_s": 1560, "density_g_cm3": 1.4}


def apart(found, expected):
    """The sine of the angle between two fields across the array."""
    found, expected = (field / np.linalg.norm(field, axis=-1, keepdims=True) for field in (found, expected))
    return np.sqrt(abs(1 - abs(np.vecdot(found, expected)) ** 2))


def sea_of(config, seed=0, **offsets):
    return Sea(config, offsets, np.random.default_rng(seed))


def field_of(sea, positions, time_s=0):
    positions = np.array(positions, float)
    return sea.field(positions, time_s + np.zeros(len(positions)), sea.world.array.offsets_m).astype(complex)


def chart_of(west_m, east_m):
    return {"east_m": [-20000, 20000], "north_m": [-20000, 20000], "depth_m": [[west_m, 80, east_m]] * 2}


@pytest.mark.parametrize(
    "sections",
    [
        {"uncertainty": {"water_depth_m": 1, "sensor_position_m": 1.5, "sensor_gain_db": 1, "sensor_phase_deg": 5}},
        {"array": LINE, "ocean": {"sediment": [], "volume_attenuation": "thorp"}, "signal": {"sliding": True}},
        {
            "array": {"positions": [[x, x % 70, 10 + x / 5] for x in range(0, 300, 20)]},
            "ocean": {"sediment": [SILT | {"attenuation_db_per_wavelength": 0.1, "attenuation_law": LAW}]},
        },
    ],
    ids=["misplaced ring", "vertical line", "scattered over silt"],
)
def test_a_flat_ocean_gives_the_snapshots_of_krakens_modes(sections):
    sections = sections | {"signal": TONES | {"snr_db": 20} | sections.get("signal", {})}
    worlds = [make_config(**sections, tracks={"frames": 6, "solver": solver}) for solver in ("modes", "parabolic")]
    modes, marched = (Simulator(world).observe(make_tracks(world, "valid")[0]).values for world in worlds)
    # KRAKEN takes the seabed's loss as a perturbation, which leaves its field up to 6% off KRAKENC's.
    assert np.linalg.norm(marched - modes) < 0.08 * np.linalg.norm(modes)


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.floats(40, 150), st.floats(60, 250), st.floats(1650, 2200), st.floats(8, 20), st.floats(4, 35))
def test_level_and_phase_are_those_of_complex_modes(water_m, tone_hz, speed, range_km, depth_m):
    depths_m = np.linspace(2, water_m, 12)
    config = make_config(
        ocean={"water_depth_m": water_m, "halfspace": {"speed_m_s": speed}},
        array={"positions": [[0, 0, depth] for depth in depths_m]},
        signal={"frequencies_hz": [tone_hz]},
    )
    solved_m, order = np.unique([depth_m, *depths_m], return_inverse=True)
    case = kraken.pelagic_case(config.ocean, tone_hz, solved_m)
    case["kraken"]["solver"] = "krakenc"
    modes = pelagic.kraken.Case.from_dict(case).run().frequencies[0].profiles[0].modes
    shapes, travel = modes.eigenfunctions[order], modes.wavenumbers * 1000 * range_km
    expected = shapes[1:] @ (shapes[0] * np.exp(3j * np.pi / 4 - 1j * travel) * np.sqrt(2 * np.pi / travel))
    found = field_of(sea_of(config), [[0, range_km, depth_m]])[0, 0]
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_a_bank_and_a_trough_give_rams_field():
    stored = np.load(outside_data("open-sea/slope.npz"))
    chart = np.loadtxt(outside_data("open-sea/chart.csv"), delimiter=",", skiprows=1)
    grid = {"east_m": chart[[0, -1], 0], "north_m": chart[[0, -1], 1], "depth_m": chart[:, 2].reshape(97, 97)}
    ocean = {"bathymetry": {key: value.tolist() for key, value in grid.items()}}
    config, truth = make_config(ocean=ocean, signal={"tones": 4}), stored["truth"]
    for found, (azimuth, range_km, _), envelopes in zip(field_of(sea_of(config), truth), truth, stored["envelopes"]):
        distance_m = abs(1000 * range_km * np.exp(1j * np.radians(azimuth)) - config.array.offsets_m @ [1j, 1])
        ram = CubicSpline(np.arange(-300, 301, 10), envelopes[::5], axis=1)(distance_m - 1000 * range_km)
        ram *= np.exp(-2j * np.pi * config.signal.tones_hz[:, None] / 1540 * distance_m) / np.sqrt(distance_m)
        assert apart(found, ram).mean() < 0.08


def test_internal_waves_couple_the_modes():
    config = make_config(array=LINE, signal={"frequencies_hz": [250]}, tracks=PARABOLIC | {"internal_waves_m": 2})
    sea, depths_m, north_m = sea_of(config), np.arange(0, 80.1, 0.5), np.arange(11995.0, 0, -10)[:, None]
    modes, profile = kraken.solve(config.ocean, 250, depths_m), np.transpose(config.ocean.sound_speed)
    sinking_m = sea.waves.sinking_m(0 * north_m, north_m, 100, depths_m / 80)[..., 0]
    changes = np.interp(depths_m - sinking_m, *profile) ** -2 - np.interp(depths_m, *profile) ** -2
    scaled = 2 * np.pi * 250 * modes.shapes * np.sqrt(0.5 / (2 * modes.wavenumbers.real))
    coupled = adiabatic = modes.shapes[40] * modes.wavenumbers**-0.25
    for change in changes:
        wavenumbers = np.diag(modes.wavenumbers) + (scaled.T * change) @ scaled
        coupled, adiabatic = expm(-10j * wavenumbers) @ coupled, np.exp(-10j * np.diag(wavenumbers)) * adiabatic
    found, sensors = field_of(sea, [[0, 12, 20]], 100)[0, 0], modes.shapes[8:160:8] * modes.wavenumbers**-0.25
    assert apart(found, sensors @ coupled) < 0.03
    assert apart(found, sensors @ adiabatic) > 0.1


def test_nothing_jumps_along_a_pass_or_between_its_blocks(monkeypatch):
    sections = {"ocean": {"bathymetry": chart_of(50, 110)}, "uncertainty": {"chart_m": 0.3}}
    config = make_config(**sections, signal={"frequencies_hz": [200]}, tracks=PARABOLIC | {"internal_waves_m": 1})
    sea, metres = sea_of(config), np.arange(90)  # over two range steps
    positions = np.column_stack([70 + metres / 200, 10 + metres / 1000, 20 + 0 * metres])
    whole = field_of(sea, positions)
    steady = whole[:, 0] * np.exp(2j * np.pi * 200 / 1530 * metres)[:, None]
    assert abs(np.diff(steady, 4, axis=0)).max() < 0.01 * abs(steady).mean()
    monkeypatch.setattr(sea_module, "_VALUES_AT_ONCE", 5e5)
    assert np.linalg.norm(field_of(sea, positions) - whole) < 1e-3 * np.linalg.norm(whole)
    assert (
        apart(field_of(sea, positions[:1], 5), whole[:1]) < 0.02 < apart(field_of(sea, positions[:1], 600), whole[:1])
    )


def test_the_seabed_is_the_chart_with_tide_and_slope():
    sea = sea_of(make_config(ocean={"bathymetry": chart_of(60, 120)}), water_depth_m=0.5, slope_m_per_km=0.1)
    assert sea.water_m(np.array([0, 10000, -10000.0]), np.zeros(3)) == pytest.approx([80.5, 101.5, 71.5])


def test_the_random_fields_have_their_stated_sizes():
    rng = np.random.default_rng(0)
    east_m, north_m = rng.uniform(-18000, 18000, (2, 50, 1))
    east_m[0] = north_m[0] = 0
    errors_m = np.array([chart_error(rng, 0.3).at(east_m, north_m) for _ in range(40)])
    assert abs(errors_m[:, 0]).max() < 1e-5
    assert errors_m[:, 1:].std() == pytest.approx(0.3, rel=0.1)
    waves = [InternalWaves(rng, 2).sinking_m(east_m, north_m, 0, np.linspace(0.05, 0.95, 10)) for _ in range(20)]
    assert np.std(waves) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("speed", [1750, 5000])
def test_land_on_the_path_only_takes_sound_away(speed):
    ocean = {"bathymetry": chart_of(80, 80), "halfspace": {"speed_m_s": speed}, "sediment": []}
    ocean["bathymetry"]["depth_m"] = [[80] * 5 + [-10] + [80] * 3] * 2
    sea = sea_of(make_config(ocean=ocean, signal={"frequencies_hz": [60]}))
    behind_land, open_water = np.linalg.norm(field_of(sea, [[90, 12, 20], [270, 12, 20]]), axis=(1, 2))
    assert 0 < behind_land < open_water / 2


def test_what_the_solver_cannot_do_is_refused():
    with pytest.raises(ValueError, match="remove audio_hz"):
        make_config(tracks=PARABOLIC | {"audio_hz": 1000})
    with pytest.raises(ValueError, match='needs solver = "parabolic"'):
        make_config(tracks={"internal_waves_m": 1})
    with pytest.raises(HcalocError, match="wavelengths deep"):
        field_of(sea_of(make_config(ocean={"bathymetry": chart_of(80, 3000)})), [[90, 12, 20]])


def test_a_new_recipe_has_the_sea_config_with_its_files(tmp_path):
    copy_recipe(tmp_path / "new")
    config = read_config(tmp_path / "new/conf/sea.toml")
    assert config.ocean.model_dump() == read_config(RECIPE / "conf/sea.toml").ocean.model_dump()
    assert config.ocean.water_depth_m == 80 and config.ocean.bathymetry and config.ocean.sound_speed_eofs
    assert config.tracks.frames * config.signal.frame_s == pytest.approx(600, rel=0.01)
