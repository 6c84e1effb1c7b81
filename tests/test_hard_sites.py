"""Short ranges, thick seabeds and soft mud, against wavenumber integration and KRAKENC."""

import numpy as np
import pelagic
import pytest
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st
from wavenumber_integral import pressure

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.errors import HcalocError
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.numerics import hermitian
from hcaloc_py.propagation import kraken, surrogate
from hcaloc_py.propagation.family import perturbed
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.moving import doppler_waveguide
from hcaloc_py.propagation.perturbation import Change, with_changes
from hcaloc_py.propagation.reach import reach
from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide
from hcaloc_py.systems.checked_config import load_config

SENSORS_M = np.arange(5.0, 48, 6)


def medium(speeds, density, loss, **more):
    return dict(zip(["top_speed_m_s", "bottom_speed_m_s"], speeds) if more else [("speed_m_s", speeds)], **more) | {
        "density_g_cm3": density,
        "attenuation_db_per_wavelength": loss,
    }


SEABEDS = {
    "silt": {"sediment": [], "halfspace": medium(1540, 1.6, 0.5)},
    "slower than the water": {"sediment": [], "halfspace": medium(1470, 1.4, 0.1)},
    "mud": {"sediment": [medium((1450, 1490), 1.5, 0.05, thickness_m=8)], "halfspace": medium(1650, 1.8, 0.3)},
    "thick": {"sediment": [medium((1750, 3000), 2, 0.1, thickness_m=800)], "halfspace": medium(5200, 2.6, 0.1)},
}


def site(seabed, range_km=(0.1, 0.3), hz=(200,), **uncertainty):
    return make_config(
        ocean={"water_depth_m": 50, "sound_speed": [[0, 1510], [50, 1500]], **SEABEDS[seabed]},
        array={"positions": [[0, 0, depth] for depth in SENSORS_M]},
        signal={"frequencies_hz": hz},
        source={"range_km": range_km, "depth_m": [3, 45]},
        uncertainty=uncertainty,
    )


def replicas(config, propagator, ocean=()):
    positions = np.array([[[0, range_km, 18]] for range_km in np.linspace(*config.source.range_km, 5)])
    sources = Sources(positions, np.tile(ocean, (5, 1)), np.zeros(5))
    return propagator.replicas(sources, propagator.frequencies_hz)[:, 0]


def apart(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def off_the_truth(config, found, offsets=None):
    ranges_m = 1000 * np.linspace(*config.source.range_km, 5)
    # KRAKEN's source has the other sign.
    return apart(-found, pressure(perturbed(config.ocean, offsets or {}), 200, 18, SENSORS_M, ranges_m))


@pytest.mark.parametrize("seabed", ["silt", "slower than the water", "mud"])
def test_the_field_at_short_range_is_the_whole_field(seabed):
    config = site(seabed)
    assert off_the_truth(config, replicas(config, Propagator.of(config, solve_waveguide(config)))) < 0.03


@pytest.mark.parametrize("seabed", ["silt", "slower than the water", "mud"])
def test_a_leaky_family_matches_the_whole_field_in_a_new_ocean(seabed):
    config, offsets = (
        site(seabed, water_depth_m=1, seabed_speed_m_s=30),
        {"water_depth_m": 0.6, "seabed_speed_m_s": -24},
    )
    family = fit_surrogate(config)
    assert family.field_error < 0.03
    assert off_the_truth(config, replicas(config, Propagator.of(config, family), [0.6, -0.8]), offsets) < 0.04


def test_leaky_wavenumbers_match_krakenc():
    config = site("silt")
    case = kraken.pelagic_case(config.ocean, 200, np.ones(1))
    case["kraken"] |= {"solver": "krakenc", "phase_speed": [1400, 2200]}
    expected = pelagic.kraken.Case.from_dict(case).run().frequencies[0].profiles[0].modes.wavenumbers
    leaky = expected[expected.real < 2 * np.pi * 200 / 1600]
    assert len(leaky) > 3
    assert abs(leaky[:, None] - solve_waveguide(config).wavenumbers).min(axis=1).max() < 1e-4


def test_a_thick_seabed_keeps_only_the_modes_that_are_heard():
    config = site("thick", range_km=(1, 3))
    guide = solve_waveguide(config)
    assert guide.mode_counts[0] < len(kraken.solve(config.ocean, 200, np.ones(1)).wavenumbers) / 4
    assert off_the_truth(config, replicas(config, Propagator.of(config, guide))) < 0.15  # 1% of the power is left out


def test_the_papers_site_has_krakens_modes_alone():
    config = make_config(signal={"frequencies_hz": [100, 300]})
    found = solve_waveguide(config)
    assert not any(reach(config, hz).leaky for hz in (100, 300)) and np.isrealobj(found.source_shapes)
    assert (found.wavenumbers[1] == kraken.solve(config.ocean, 300, np.ones(1)).wavenumbers).all()


@pytest.mark.parametrize("hz", [np.array([200.0]), np.linspace(190, 210, 21)])
def test_a_moving_sources_leaky_modes_are_those_of_each_frequency(hz):
    config = site("silt")
    moving = Propagator.of(config, doppler_waveguide(config, {}, hz).of_frequencies(hz == 200).nominal())
    assert off_the_truth(config, replicas(config, moving)) < 0.03


def test_perturbation_theory_holds_for_leaky_modes():
    config = site("silt")
    nominal = Propagator.of(config, solve_waveguide(config))
    expected = replicas(config, Propagator.of(config, solve_waveguide(config, {"seabed_speed_m_s": 1})))
    found = replicas(config, with_changes(nominal, config, {"seabed": Change(seabed_m_s=1)}), [1])
    assert apart(found, expected) < 0.3 * apart(replicas(config, nominal), expected)


def test_beams_of_leaky_modes_are_orthonormal():
    config = site("silt")
    beams = Steering(config, solve_waveguide(config)).beams(np.zeros(1), np.array([0.2]))[0, 0]
    assert beams @ hermitian(beams) == pytest.approx(np.eye(len(beams)), abs=1e-3)


def test_a_table_that_is_cut_short_to_save_memory_gives_the_same_changes(monkeypatch):
    config = make_config(signal={"frequencies_hz": [200]}, uncertainty={"seabed_speed_m_s": 10})
    whole = fit_surrogate(config)
    monkeypatch.setattr(surrogate, "_SHAPE_BYTES", 1)
    short, change = fit_surrogate(config), {"deeper": Change(water_depth_m=1)}
    assert short.max_depth_m < 0.8 * whole.max_depth_m and short.field_error < 0.03
    found, expected = (with_changes(Propagator.of(config, each), config, change).waveguide for each in (short, whole))
    assert apart(found.horizontal.table[0, -1, :, :8], expected.horizontal.table[0, -1, :, :8]) < 0.15


def test_a_slow_seabed_that_carries_no_sound_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text("ocean = { sediment = [], halfspace.speed_m_s = 1400 }\nsignal.band_hz = [5, 40]")
    with pytest.raises(HcalocError, match=r"a\.toml: signal\.band_hz: ocean\.halfspace is no faster than the water"):
        load_config(tmp_path / "a.toml")


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(20, 120), st.lists(st.integers(-13, -2).map(lambda power: 10.0**power), min_size=4, max_size=4))
def test_kraken_takes_depths_that_differ_by_rounding(floor_m, gaps):
    ocean = Ocean(
        water_depth_m=floor_m, sound_speed=[[0, 1500], [9, 1505], [9 + gaps[0], 1505], [floor_m - gaps[1], 1500]]
    )
    shapes = kraken.solve(ocean, 60, np.array([9, 9 + gaps[2], floor_m - gaps[3], floor_m + gaps[3]])).shapes
    assert shapes[::2] == pytest.approx(shapes[1::2], abs=2e-3)
