"""Modes and fields against the Fortran KRAKEN, closed forms and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import KRAKEN_DATA, make_config
from scipy.optimize import brentq

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.kraken_env import read_env
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import perturbed
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.perturbation import Change, with_changes
from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide

PEKERIS = {
    "water_depth_m": 100,
    "sound_speed": [[0, 1500]],
    "sediment": [],
    "halfspace": {"speed_m_s": 1800, "density_g_cm3": 1.8, "attenuation_db_per_wavelength": 0.2},
}
OCEANS = {"shelf80": {}, "pekeris100": PEKERIS}


def reference(name, table):
    return np.genfromtxt(KRAKEN_DATA / f"{name}_{table}.csv", delimiter=",", names=True)


@pytest.mark.parametrize("name", OCEANS)
def test_wavenumbers_match_the_fortran(name):
    rows = reference(name, "wavenumbers")
    for frequency in np.unique(rows["frequency_hz"]):
        expected = rows[rows["frequency_hz"] == frequency]
        found = kraken.solve(Ocean(**OCEANS[name]), frequency, np.ones(1)).wavenumbers
        assert abs(found - (expected["k_real"] + 1j * expected["k_imag"])).max() < 1e-6


@pytest.mark.parametrize("name", OCEANS)
def test_pressure_matches_the_fortran(name):
    table = reference(name, "pressure")
    for frequency in np.unique(table["frequency_hz"]):
        rows = table[table["frequency_hz"] == frequency]
        found = np.zeros(len(rows), complex)
        for depth in np.unique(rows["receiver_depth_m"]):
            config = make_config(ocean=OCEANS[name], array={"depth_m": depth}, signal={"frequencies_hz": [frequency]})
            here = rows["receiver_depth_m"] == depth
            # The sensor is 250 m toward the source, so that its own distance is what is tested.
            positions = np.column_stack([np.zeros(len(rows)), rows["range_m"] / 1000 + 0.25, rows["source_depth_m"]])
            propagator = replace(Propagator.of(config, solve_waveguide(config)), offsets_m=np.array([[0, 250.0]]))
            field = propagator.replicas(Sources.at(positions[here]), config.signal.tones_hz)
            found[here] = field[:, 0, 0]
        expected = rows["p_real"] + 1j * rows["p_imag"]
        assert np.linalg.norm(found - expected) / np.linalg.norm(expected) < 2e-3


def test_pekeris_wavenumbers_solve_the_dispersion_relation():
    water, bottom = 2 * np.pi * 130 / np.array([1500, 1800])

    def phase(k, mode):
        vertical = np.sqrt(water**2 - k**2)
        return 100 * vertical + np.arctan2(1.8 * vertical, np.sqrt(k**2 - bottom**2)) - mode * np.pi

    lossless = PEKERIS | {"halfspace": PEKERIS["halfspace"] | {"attenuation_db_per_wavelength": 0}}
    found = kraken.solve(Ocean(**lossless), 130, np.ones(1)).wavenumbers.real
    assert len(found) == int(100 * np.sqrt(water**2 - bottom**2) / np.pi + 0.5)
    assert found == pytest.approx([brentq(phase, bottom, water, (m + 1,)) for m in range(len(found))], abs=1e-7)


@pytest.mark.parametrize(("name", "file"), [("shelf80", "shelf80_100.env"), ("pekeris100", "pekeris100_050.env")])
def test_an_env_file_gives_the_ocean_that_it_describes(name, file):
    read, known = Ocean(**read_env(KRAKEN_DATA / file)), Ocean(**OCEANS[name])
    found, expected = (kraken.solve(ocean, 150, np.ones(1)).wavenumbers for ocean in (read, known))
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("volume", ["none", "thorp"])
def test_a_written_env_file_reads_back(tmp_path, volume):
    ocean = Ocean(volume_attenuation=volume)
    (tmp_path / "a.env").write_text(kraken.env_text(ocean, 100, np.array([3.5, 35]), np.array([80.0])))
    assert Ocean(**read_env(tmp_path / "a.env")) == ocean


def test_the_upper_speed_tapers_as_documented():
    moved = perturbed(Ocean(), {"upper_speed_m_s": 3, "water_depth_m": -1, "seabed_speed_m_s": 30})
    assert np.array(moved.sound_speed) == pytest.approx(np.array([[0, 1523], [15, 1523], [35, 1506], [80, 1500]]))
    assert moved.water_depth_m == 79
    assert (moved.sediment[0].top_speed_m_s, moved.halfspace.speed_m_s) == (1590, 1780)


@pytest.fixture(scope="module", params=["seabed", "staggered"])
def family(request):
    rng = np.random.default_rng(0)
    staggered = {"positions": rng.uniform([-99, -99, 20], [99, 99, 70], (12, 3)).tolist()}
    config = make_config(
        uncertainty={"water_depth_m": 1, "seabed_speed_m_s": 30},
        signal={"frequencies_hz": [100, 170]},
        array={} if request.param == "seabed" else staggered,
    )
    return config, fit_surrogate(config)


POSITIONS = np.array([[10, 11, 8], [200, 18, 30.0]])


def fields(config, propagator, ocean=()):
    sources = Sources(POSITIONS[:, None], np.tile(ocean, (2, 1)), np.zeros(2))
    return propagator.replicas(sources, config.signal.tones_hz)


def solved(config, offsets):
    return fields(config, Propagator.of(config, solve_waveguide(config, offsets)))


def apart(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_the_surrogate_matches_the_solver_in_a_new_ocean(family):
    config, surrogate = family
    expected = solved(config, {"water_depth_m": 0.62, "seabed_speed_m_s": -21})
    assert apart(fields(config, Propagator.of(config, surrogate), [0.62, -0.7]), expected) < 0.02
    assert apart(fields(config, Propagator.of(config, surrogate), [0, 0]), solved(config, {})) < 2e-3


@pytest.mark.parametrize(("column", "step"), list(enumerate([0.002, 5e-5, 0.05, 1e-4, 0.002, 0.002])))
def test_the_jacobian_matches_finite_differences(family, column, step):
    config, surrogate = family
    state = np.array([[50, 12.3, 17.2, 0.001, 0.3, -0.4]]).repeat(3, axis=0)
    state[:, column] += [0, -step, step]
    propagator, sources = Propagator.of(config, surrogate), Sources(state[:, None, :3], state[:, 4:], state[:, 3])
    field = propagator.replicas_and_jacobian(sources, config.signal.tones_hz)
    assert propagator.names[4:] == ("water_depth_m", "seabed_speed_m_s")
    assert apart(field[0, 1 + column], (field[2, 0] - field[1, 0]) / (2 * step)) < 0.01


def test_replicas_are_at_the_frequencies_that_are_asked_for(family):
    config, surrogate = family
    propagator, sources = Propagator.of(config, surrogate.nominal()), Sources.at(POSITIONS)
    assert propagator.replicas(sources, np.array([170.0]))[:, 0] == pytest.approx(fields(config, propagator)[:, 1])
    shifted = propagator.replicas(sources._replace(doppler=np.full(2, 0.001)), np.array([100.0]))
    assert apart(propagator.replicas(sources, np.array([100.1])), shifted) < 1e-3
    with pytest.raises(HcalocError, match="no modes at 120 Hz"):
        propagator.replicas(sources, np.array([120.0]))


def test_perturbation_theory_matches_the_solver():
    ocean = {"sound_speed": [[0, 1500]], "water_depth_m": 80}
    config = make_config(ocean=ocean, array={"depth_m": 50}, signal={"frequencies_hz": [100, 170]})
    nominal = Propagator.of(config, solve_waveguide(config))
    warmer = np.interp(nominal.waveguide.depths_m, [0, 15, 35, 80], [0.3, 0.3, 0.1, 0])
    changes = {"water_depth_m": (0.05, Change(water_depth_m=0.05)), "upper_speed_m_s": (0.3, Change(warmer))}
    for name, (offset, change) in (changes | {"array_depth_m": (0.2, Change(sensors_m=0.2))}).items():
        expected = solved(config, {name: offset})
        found = fields(config, with_changes(nominal, config, {name: change}), [1])
        assert apart(found, expected) < 0.1 * apart(fields(config, nominal), expected), name


def test_a_moving_sources_phases_follow_the_solvers_group_speeds():
    config = make_config(signal={"frequencies_hz": [200]})
    nominal = Propagator.of(config, solve_waveguide(config))
    found = with_changes(nominal, config, {"speed": Change(outward_m_s=1)}).waveguide.horizontal.table[0, 1, 0, :8].real
    low, high = (kraken.solve(config.ocean, hz, np.ones(1)).wavenumbers[:8].real for hz in (199.9, 200.1))
    expected = -(low + high) / 2 * (high - low) / (2 * np.pi * 0.2)
    assert found == pytest.approx(expected - expected[0], rel=0.15)  # the seabed is only approximated
