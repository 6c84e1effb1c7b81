"""Estimates over a chart, with no chart, along a track and on a leaning line, against a parabolic equation."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py.config.load import merged, under_condition
from hcaloc_py.config.schema import Config
from hcaloc_py.config.stored import stored_config
from hcaloc_py.evaluation.track_table import ocean_columns, track_columns
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.propagation.family import from_uniform
from hcaloc_py.propagation.tabulate import fit_surrogate
from hcaloc_py.simulation.simulate import Simulator, true_ocean
from hcaloc_py.simulation.tracks import Track, make_tracks
from hcaloc_py.systems.base import Model, system_of

SITE = {
    "array": {"sensors": 24, "radius_m": 120},
    "signal": {"tones": 6, "band_hz": [90, 190], "snr_db": 3, "snr_over": "bin"},
    "source": {"range_km": [3, 7], "depth_m": [8, 45]},
    "tracks": {"solver": "parabolic", "test": 6, "frames": 5},
}
LINE = {"positions": [[0, 0, depth] for depth in range(8, 76, 4)]}


def chart(depth, east_km=(-9, 9)):
    east, north = np.meshgrid(np.linspace(*east_km, 37), np.linspace(-9, 9, 37))
    depth_m = depth(east, north).tolist()
    return {"east_m": (1000 * east_km[0], 1000 * east_km[1]), "north_m": (-9000, 9000), "depth_m": depth_m}


def shelf(east, north):
    return 80 + 1.6 * east + 2 * np.sin(north / 2)


def config_of(**changes):
    return make_config(**merged(SITE, changes))


def system(config, name="focalized"):
    return system_of(Model(name, config, fit_surrogate(config)))


def located(estimator, world, tracks=None):
    """The rows, and their errors in units of their standard errors and of their own."""
    simulator, tracks = Simulator(world), tracks or make_tracks(world, "test")
    rows = Estimates.joined([estimator.finish(estimator.estimate(simulator.observe(each)), 1) for each in tracks])
    errors = abs(world.array_shape.differences(rows.positions, np.concatenate([each.truth for each in tracks])))
    return rows, errors / np.hypot(rows.errors, [0, 0.003, 0.05]), errors  # the two solvers differ by that much


def still(azimuth_deg, range_km, depth_m):
    return [Track("test", 0, 5, np.array([azimuth_deg, range_km, depth_m], float), np.zeros(3), straight=True)]


@pytest.fixture(scope="module")
def sloping():
    return config_of(ocean={"bathymetry": chart(shelf)})


def test_a_chart_mends_the_range_that_a_flat_ocean_gets_wrong(sloping):
    rows, sigmas, errors = located(system(sloping), sloping)
    assert set(rows.status) == {Status.OK} and sigmas.max() < 4 and (errors.mean(axis=0) < [0.02, 0.01, 0.3]).all()
    assert located(system(config_of()), sloping)[2][:, 1].mean() > 0.1


def test_with_no_chart_the_errors_allow_for_the_slope(sloping):
    rows, sigmas, _ = located(system(config_of(uncertainty={"slope_m_per_km": 2})), sloping)
    ok = rows.status == Status.OK
    assert ok.mean() > 0.8 and np.mean(sigmas[ok] < 1.96) > 0.85 and sigmas[ok].max() < 5


def test_a_source_is_found_deeper_than_the_water_at_a_line_down_a_slope():
    steep = {"bathymetry": chart(lambda east, north: 80 + 7 * east)}
    positions = [[east, 0.002 * east**2, 79 + 0.007 * east] for east in range(-300, 301, 25)]
    config = config_of(ocean=steep, array={"positions": positions}, source={"depth_m": [8, 100]})
    rows, _, errors = located(system(config), config, still(80, 5, 95))
    assert len(config.sensor_depths_m[1]) == len(positions)
    assert set(rows.status) == {Status.OK} and (errors.max(axis=0) < [0.2, 0.05, 1]).all()


@pytest.mark.parametrize(
    ("told", "status"),
    [
        (chart(shelf, (-9, 3)), Status.OFF_CHART),
        (
            chart(lambda east, north: np.where((abs(east - 2) < 0.6) & (abs(north) < 2), -5, shelf(east, north))),
            Status.OVER_LAND,
        ),
    ],
)
def test_a_path_off_the_chart_or_over_land_has_no_position(sloping, told, status):
    estimator = system(config_of(ocean={"bathymetry": told}))
    assert set(located(estimator, sloping, still(90, 5, 20))[0].status) == {status}
    assert set(located(estimator, sloping, still(270, 5, 20))[0].status) == {Status.OK}


def test_a_track_shares_its_ocean_and_reports_it():
    spreads = {"water_depth_m": 1, "seabed_speed_m_s": 25, "sediment_thickness_m": 2}
    config = config_of(uncertainty=spreads, tracks={"solver": "modes", "test": 4, "frames": 40})
    tracked = system(config, "tracked")
    alone, _, single = located(system_of(replace(tracked.model, system="focalized")), config)
    rows, sigmas, errors = located(tracked, config)
    assert errors[:, 1].mean() < 0.6 * single[:, 1].mean() and np.mean(sigmas < 1.96) > 0.9
    columns, before = ocean_columns(config, rows), ocean_columns(config, alone)
    for name in spreads:
        truth = np.repeat([true_ocean(config, track)[name] for track in make_tracks(config, "test")], 40)
        assert np.mean(abs(columns[f"offset_{name}"] - truth) < 3 * columns[f"offset_{name}_se"]) > 0.95
        assert columns[f"offset_{name}_se"].mean() < 0.8 * before[f"offset_{name}_se"].mean()


def test_a_lines_lean_is_fitted():
    leaning = [[0.07 * (42 - depth), 0, depth] for _, _, depth in LINE["positions"]]  # 4 degrees, its top to the east
    config = config_of(array=LINE, uncertainty={"array_tilt_deg": 6})
    rows, _, errors = located(system(config), config_of(array={"positions": leaning}), still(90, 5, 20))
    assert set(rows.status) == {Status.OK} and (errors[:, 1:].max(axis=0) < [0.02, 0.5]).all()
    assert ocean_columns(config, rows)["offset_array_tilt_deg"] == pytest.approx(4, abs=0.4)


def test_a_seabed_far_outside_its_spread_is_found_in_a_wider_family():
    site = {"array": LINE, "signal": {"band_hz": [250, 350]}}
    config = config_of(**site, uncertainty={"seabed_speed_m_s": 25})
    layer = config.ocean.sediment[0].model_dump() | {"top_speed_m_s": 1500, "bottom_speed_m_s": 1540}
    world = config_of(**site, ocean={"sediment": [layer], "halfspace": {"speed_m_s": 1690}})
    rows, _, errors = located(system(config), world, still(0, 5, 30))
    assert set(rows.status) == {Status.OK} and (errors[:, 1:].max(axis=0) < [0.03, 1]).all()
    assert ocean_columns(config, rows)["offset_seabed_speed_m_s"] == pytest.approx(-60, abs=3)


def test_the_oceans_that_are_searched_cover_the_family():
    config = config_of(uncertainty={"upper_speed_m_s": 6, "thermocline_depth_m": 5, "water_depth_m": 1})
    cover = system(config).cover
    draws = from_uniform(cover.names, np.random.default_rng(5).uniform(-1, 1, (300, 3)))
    nearest = np.linalg.norm(cover._points(draws)[:, None] - cover._points(cover.oceans(0)), axis=2).min(axis=1)
    assert 4 < len(cover.oceans(0)) < 100 and np.mean(nearest < 0.5) > 0.97 and not cover.oceans(0)[0].any()


SPREADS = ("water_depth_m", "slope_m_per_km", "sediment_thickness_m", "sensor_position_m", "seabed_density_g_cm3")


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.dictionaries(st.sampled_from(SPREADS), st.sampled_from([0, 0.1, 0.3])), st.booleans())
def test_known_zeroes_just_what_is_not_named_and_a_stored_config_keeps_its_spreads(named, known):
    config = Config(uncertainty=named | {"known": known}, conditions={"exact": {"uncertainty": {"known": True}}})
    for name in SPREADS:
        assert getattr(config.uncertainty, name) == named.get(name, 0 if known else getattr(Config().uncertainty, name))
        assert getattr(Config().uncertainty, name) > 0
    assert stored_config(config.model_dump(mode="json"), "a").model_dump() == config.model_dump()
    assert not under_condition(config, "exact").half_widths()


def test_a_config_stored_before_the_new_spreads_has_none_of_them():
    old = stored_config({"uncertainty": {"water_depth_m": 1.0, "upper_speed_m_s": 0.0}}, "a")
    assert old.half_widths() == {"water_depth_m": 1}


def test_a_condition_gets_the_defaults_of_its_own_ocean():
    rock = {"ocean": {"sediment": [], "bathymetry": chart(shelf)}}
    widths = under_condition(Config(conditions={"rock": rock}), "rock").half_widths()
    assert "chart_m" in widths and not {"slope_m_per_km", "sediment_thickness_m"} & widths.keys()


@pytest.mark.parametrize("array", [LINE, {"positions": [[0, north, 80] for north in range(-300, 301, 25)]}])
@pytest.mark.parametrize("azimuth_deg", [50, 310])
def test_a_line_allows_for_the_seabeds_of_the_bearings_that_it_confuses(array, azimuth_deg):
    trough = chart(lambda east, north: 80 + 6 * np.tanh(np.minimum(east + 0.5, 0)) ** 2)
    config = config_of(array=array, ocean={"bathymetry": trough}, uncertainty={"water_depth_m": 1, "chart_m": 0.5})
    rows, sigmas, _ = located(system(config), config, still(azimuth_deg, 5, 20))
    ok = rows.status == Status.OK
    assert ok.any() and sigmas[ok, 1:].max() < 3


def test_a_lines_bearing_is_not_given_on_land():
    coast = chart(lambda east, north: np.minimum(80, 200 - 100 * east))
    config = config_of(
        array={"positions": [[0, north, 80] for north in range(-300, 301, 25)]}, ocean={"bathymetry": coast}
    )
    track = track_columns(config, np.arange(5), located(system(config), config, still(310, 5, 20))[0])
    assert track["azimuth_deg"] == pytest.approx(310, abs=0.5) and np.isnan(track["mirror_azimuth_deg"]).all()
