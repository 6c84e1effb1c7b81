"""KRAKEN's .env files: read as the Fortran reads them, refused by their feature, and written so that they read back."""

import numpy as np
import pytest
from helpers import KRAKEN_DATA
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.kraken_env import read_env
from hcaloc_py.propagation import kraken
from hcaloc_py.systems.checked_config import load_config

FORTRAN = np.genfromtxt(KRAKEN_DATA / "forms_wavenumbers.csv", delimiter=",", names=True, dtype=None, encoding="ascii")
HEAD = "'Pekeris'\n50.0\n1\n'CVW'\n0 0.0 100.0\n0.0 1500.0 /\n100.0 1500.0 /\n'A' 0.0\n100.0 1800.0 0.0 1.8 0.2 /\n"
PEKERIS = HEAD + "1400 1800\n10\n1\n25 /\n2\n25 50 /\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text):
        (tmp_path / "a.env").write_bytes(text.encode())
        return Ocean(**read_env(tmp_path / "a.env"))

    return write_and_read


def written(ocean, frequency_hz):
    return kraken.env_text(ocean, frequency_hz, np.ones(1), np.ones(1))


@pytest.mark.parametrize("name", np.unique(FORTRAN["form"]))
def test_each_form_has_the_fortrans_wavenumbers_at_other_frequencies_and_keeps_them_when_written(name, read):
    ocean = Ocean(**read_env(KRAKEN_DATA / f"{name}.env"))
    assert ocean.water_depth_m == 60
    for frequency_hz, each in [(50, ocean), (250, read(written(ocean, 170)))]:
        expected = FORTRAN[(FORTRAN["form"] == name) & (FORTRAN["frequency_hz"] == frequency_hz)]
        found = kraken.solve(each, frequency_hz, np.ones(1)).wavenumbers
        assert found.real == pytest.approx(expected["k_real"], abs=1e-5)
        assert found.imag == pytest.approx(expected["k_imag"], rel=0.005)


@pytest.mark.parametrize(
    "text",
    [
        HEAD,
        HEAD + "1\n25 /\n2\n0 100 /\n501\n0 10 /\n'CG'\n0\n-20 20 /\n0 101 11\n",  # BELLHOP's
        PEKERIS.replace("'CVW'", "'CVW .B'").replace("'A' 0.0", "'A*' 0.0") + "2\n50 100 /\n",
        PEKERIS.replace("0 0.0 100.0", "3 0.0 100.0  ! too few points for KRAKEN"),
        "\ufeff" + PEKERIS.replace("\n", "\r\n\r\n").replace(" ", "\t") + "\x1a",
        PEKERIS + PEKERIS,
    ],
)
def test_what_hcaloc_does_not_use_does_not_matter(text, read):
    assert read(text) == Ocean(
        water_depth_m=100,
        sound_speed=[[0, 1500], [100, 1500]],
        sediment=[],
        halfspace={"speed_m_s": 1800, "density_g_cm3": 1.8, "attenuation_db_per_wavelength": 0.2},
    )


def test_the_analytic_profile_is_munks(read):
    text = "'Munk'\n50\n1\n'AVW'\n0 0 5000\n'A' 0\n5000 1600 0 1.8 0.8 /\n"
    depths, speeds = np.array(read(text).sound_speed).T
    assert np.interp([0, 1300, 5000], depths, speeds) == pytest.approx([1548.52, 1500, 1551.91], abs=0.01)


def test_the_surface_is_at_the_first_depth(read, caplog):
    assert read(PEKERIS.replace("\n0.0 1500.0", "\n2.0 1500.0")).water_depth_m == 98
    assert "surface at the first depth, 2 m" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1800.0 0.0", "1800.0 400.0", "shear"),
        ("0 0.0 100.0", "0 0.5 100.0", "rough"),
        ("'A' 0.0", "'A' 0.5", "rough"),
        ("'A' 0.0", "'R' 0.0", "rigid boundary for its bottom"),
        ("'A' 0.0", "'F' 0.0", "reflection coefficients"),
        ("'CVW'", "'CAW'", "half-space above the water"),
        ("'CVW'", "'CVWF'", "Francois-Garrison"),
        ("'CVW'", "'QVW'", "varies with range"),
        ("\n100.0 1500.0 /", "\n100.0 1500.0 0 1 0.005 /", "varies with depth in the water"),
        ("25 50 /\n", "25 50 /\n" + PEKERIS.replace("100.0", "90.0"), "several profiles"),
        ("'A' 0.0\n100.0 1800.0 0.0 1.8 0.2 /\n1400 1800", "'A*' 0.0\n100.0 1800.0 /\n1", r"\.bty"),
        ("'CVW'", "'XYZ'", "line 4: expected options"),
        ("\n100.0 1500.0 /", "\n101.0 1500.0 /", "line 7: the depths must rise"),
        ("\n0.0 1500.0 /", "\n0.0 15OO.0 /", "line 6: .*15OO"),
    ],
)
def test_a_refusal_names_the_feature_or_the_line(old, new, message, read):
    with pytest.raises(HcalocError, match=f"a.env.*{message}"):
        read(PEKERIS.replace(old, new))


def test_a_value_out_of_range_names_the_file_unless_the_config_overrides_it(tmp_path):
    (tmp_path / "a.env").write_text(PEKERIS.replace("1.8 0.2", "1e20 0.01").replace("CVW", "CVM"))
    (config := tmp_path / "a.toml").write_text("ocean.file = 'a.env'\n")
    with pytest.raises(HcalocError, match=r"a.env .*halfspace.density_g_cm3 is 1e\+20"):
        load_config(config)
    config.write_text("[ocean]\nfile = 'a.env'\nhalfspace.density_g_cm3 = 2\n")
    assert load_config(config).ocean.halfspace.attenuation_law.exponent == 0
    config.write_text(config.read_text() + "halfspace.attenuation_db_per_wavelength = 0.1\n")
    assert load_config(config).ocean.halfspace.attenuation_law is None


def test_a_layer_with_no_law_is_stored_as_it_was():
    assert "attenuation_law" not in Ocean().model_dump(mode="json")["sediment"][0]


def test_depths_that_differ_by_rounding_share_a_shape():
    shapes = kraken.solve(Ocean(), 100, np.array([60 + 1e-7, 20, 60])).shapes
    assert (shapes[0] == shapes[2]).all() and (shapes[0] != shapes[1]).any()


def _tenths(low, high):
    return st.integers(10 * low, 10 * high).map(lambda tenths: tenths / 10)


_LAWS = st.none() | st.fixed_dictionaries(
    {"reference_hz": _tenths(100, 200), "exponent": _tenths(0, 2), "linear_above_hz": st.none() | _tenths(50, 300)}
)
_MATERIAL = {"density_g_cm3": _tenths(1, 2), "attenuation_db_per_wavelength": _tenths(0, 1), "attenuation_law": _LAWS}
_SPEEDS = _tenths(1480, 1900)
_LAYERS = st.fixed_dictionaries(
    {"thickness_m": _tenths(1, 50), "top_speed_m_s": _SPEEDS, "bottom_speed_m_s": _SPEEDS} | _MATERIAL
)
_OCEANS = st.builds(
    Ocean,
    water_depth_m=_tenths(10, 200),
    water_attenuation_db_per_wavelength=st.sampled_from([0, 0.001]),
    water_attenuation_law=_LAWS,
    sediment=st.lists(_LAYERS, max_size=3),
    halfspace=st.fixed_dictionaries({"speed_m_s": _SPEEDS} | _MATERIAL),
)


@settings(max_examples=60)
@given(_OCEANS, _tenths(50, 300), _tenths(50, 300))
def test_any_written_file_reads_back_as_the_same_problem_at_any_frequency(tmp_path_factory, ocean, stated_hz, other_hz):
    (path := tmp_path_factory.getbasetemp() / "written.env").write_text(written(ocean, stated_hz))
    ours, back = (kraken.pelagic_case(each, other_hz, np.ones(1)) for each in (ocean, Ocean(**read_env(path))))
    assert len(back["media"]) == len(ours["media"]) and back["bottom"] == pytest.approx(ours["bottom"])
    for found, expected in zip(back["media"], ours["media"]):
        assert np.array(found["ssp"]) == pytest.approx(np.array(expected["ssp"]))


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, data):
    words = (KRAKEN_DATA / f"{data.draw(st.sampled_from(['pchip', 'power_law', 'split_water']))}.env").read_text()
    words = words.replace("\n", " \n ").split(" ")
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(["", "0", "-1", "/", "x", "\x1a"]))
    (path := tmp_path_factory.getbasetemp() / "damaged.env").write_text(" ".join(words))
    try:
        assert read_env(path)["water_depth_m"] > 0
    except HcalocError as error:
        assert "damaged.env" in str(error)
