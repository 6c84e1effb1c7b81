"""SAGA's inputs (.dat), shape functions (.eof) and observations (.in)."""

import numpy as np
import pytest
from helpers import outside_data
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.saga import SagaInput
from hcaloc_py.formats.spectra import read_spectra
from hcaloc_py.propagation import kraken
from hcaloc_py.systems.checked_config import load_config

SECTOR = "80.,0.,0.,0\n0 1520\n80 1500\n10 1.6 0.2 ! sediment\n0 1560\n10 1600\n1.9, 0.3, 1750.\n0.,0.\n"
RECEIVERS = "70 40 4\n"
DAT = f"Title\nc b ! See Edits\n2000 64 10\n0.8 0.5 0.05\n ! snap\n2 100\n100 200\n{SECTOR}20\n{RECEIVERS}1\n900\n"
EOF = "! shapes\n3 4 2\n3 1\n3 2\n12 1\n15 1\n! the seabed\n2 3\n1 0\n1 1\n1 2\n! the array\n1 1\n1\n1500 100 60\n"


@pytest.fixture
def saga(tmp_path):
    def write_and_read(text):
        (tmp_path / "a.dat").write_bytes(text.encode())
        return SagaInput(tmp_path / "a.dat")

    return write_and_read


def observations(values, depths=(69, 59, 49, 39), title="A title"):
    """Of one frame at 100 and 200 Hz."""
    lines = ["! File format"]
    for frequency, block in zip((100, 200), values):
        lines += [title, f" {frequency}.0  0.0 dB", str(len(depths)), *map(str, depths), "! a comment"]
        for place, value in np.ndenumerate(block):
            lines.append(f" {' '.join(str(n + 1) for n in place)} ({value.real:.17E}, {value.imag:.17E} ) 9.9")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"c b": "cb S1 *", "0.05\n": "0.05\n1 0.07 0.1 1 30\n"},
        {"2 100\n100 200": "-21 80\n10 300 500"},
        {"2 100\n100 200": "3 100\n100 200\n300 400 500"},
        {"0 1520\n": "0 1520\n0.0 1.52D3 999\n\n"},
        {"80.,0.,0.,0": "80 2*0 0.5", "0.,0.\n": "0.5 0\n"},  # SAGA drops so great a loss, and that of no shear
        {"80.,0.,0.,0": "80 /"},
        {SECTOR: f"2\n5\n{SECTOR}\n5\n{SECTOR}"},
        {"\n": "\r\n", "900": "900\x1a"},
    ],
)
def test_each_form_of_a_dat_gives_its_ocean_and_array(changes, saga):
    text = DAT
    for old, new in changes.items():
        text = text.replace(old, new)
    assert Ocean(**saga(text).ocean()) == Ocean(sound_speed=[[0, 1520], [80, 1500]])
    assert saga(text).array().positions_m.tolist() == [[0, 0, depth] for depth in (70, 60, 50, 40)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("80.,0.,0.", "80.,0.,0.3", "rough"),
        ("0.,0.\n", "0.1 300\n", "shear"),
        (" ! snap", "p", "grain size"),
        (SECTOR, f"2\n5\n{SECTOR}5\n{SECTOR.replace('80', '70')}", "range dependence"),
        ("80 1500", "79 1500", "line 11: the depths in the water must rise to 80 m"),
        ("1.9, 0.3", "\x1a", "ends before the half-space"),
    ],
)
def test_a_refusal_names_the_feature_or_the_line(old, new, message, saga):
    with pytest.raises(HcalocError, match=f"a.dat.*{message}"):
        saga(DAT.replace(old, new)).ocean()


@pytest.mark.parametrize(
    ("options", "receivers", "last"),
    [
        ("td", "70 40 -4 3\n0 0 0 0.5\n70 66\n50 41\n", [0, 3.5, 41]),
        ("o", "70 70 4\n30 0\n0 90 0\n", [0, 30, 70]),  # level, and away from the source
        ("o", "70 70 4\n30 3\n0 90 90\n", [29.2, 0, 70]),  # broadside; the bow takes 8 a^2 / 3 L from its length
        ("x", "70 40 4\n0 0\n-5 0\n-10 0\n-30 0\n0 0\n0 -30 0\n", [0, 15, 70 - 15 * 3**0.5]),
        ("x2", "70 40 4\n0 0\n-5 0\n-10 0\n-30 2\n0 0\n0 0 0\n", [0, 2, 40]),
        ("x3", "70 40 4\n0 0\n1 0\n2 0\n3 7\n0 0\n0 0 0\n", [7, 3, 40]),
    ],
)
def test_each_form_of_array_is_placed(options, receivers, last, saga):
    positions = saga(DAT.replace(" ! snap", options).replace(RECEIVERS, receivers)).array().positions_m
    assert positions[[0, -1]] == pytest.approx(np.array([[0, 0, 70], last]))


def test_option_e_takes_the_starting_values_of_the_eof_file_or_says_that_it_cannot(saga, tmp_path, caplog):
    text = DAT.replace("c b", "c E")
    assert saga(text).ocean()["halfspace"]["speed_m_s"] == 1750 and "values written in a.dat are used" in caplog.text
    (tmp_path / "a.eof").write_text(EOF)
    ocean = Ocean(**saga(text).ocean())
    assert (ocean.sediment[0].top_speed_m_s, ocean.sediment[0].bottom_speed_m_s) == (1500, 1600)
    assert ocean.halfspace.speed_m_s == 1700 and saga(text).array().positions_m[0, 2] == 60
    assert saga(DAT).ocean()["halfspace"]["speed_m_s"] == 1750
    for old, new, message in [("12 1", "13 1", "a.dat has shear"), ("3 2\n", "3 9\n", "a.eof: pointer 3 9")]:
        (tmp_path / "a.eof").write_text(EOF.replace(old, new))
        with pytest.raises(HcalocError, match=message):
            saga(text).ocean()


@pytest.mark.parametrize(
    ("name", "depths", "first_m", "note"),
    [
        ("a.dat", None, 70, ""),
        ("a.in", (70.004, 60, 50, 40), 70.004, ""),
        ("a.in", (69, 59, 49, 39), 70, "the array of a.dat is used"),
        ("b.in", (69, 59, 49, 39), 69, "of another run"),
        ("b.in", (60, 60, 60, 60), 70, "the array of a.dat is used"),
        ("a.in", (69, 59, 49), 69, "another array"),
    ],
)
def test_a_dat_overrules_the_depths_in_its_own_in_file(name, depths, first_m, note, tmp_path, caplog):
    (tmp_path / "a.dat").write_text(DAT)
    if depths:
        (tmp_path / name).write_text(observations(np.ones((2, len(depths)), complex), depths))
    (tmp_path / "a.toml").write_text(f"ocean.file = 'a.dat'\narray.positions = '{name}'")
    assert load_config(tmp_path / "a.toml").array.positions[0] == (0, 0, first_m)
    assert note in caplog.text and bool(note) == bool(caplog.text)


def test_a_table_of_positions_may_still_be_named_dat(tmp_path):
    (tmp_path / "a.dat").write_text("x_m y_m z_m\n0 0 10\n0 0 20\n1 1 1\n")
    (tmp_path / "a.toml").write_text("array.positions = 'a.dat'")
    assert load_config(tmp_path / "a.toml").array.positions == ((0, 0, 10), (0, 0, 20), (1, 1, 1))


@settings(max_examples=30)
@given(st.sampled_from([(2, 4), (2, 4, 4)]), st.sampled_from(["", "1993 4", "Elba (1993)"]), st.integers(0, 99))
def test_observations_read_back_whatever_their_titles(tmp_path_factory, shape, title, seed):
    values = np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]
    text = observations(values, title=title)
    (path := tmp_path_factory.getbasetemp() / "a.in").write_text(text + "\x1a")
    stored = read_spectra(path, np.array([100, 200]))
    assert stored.is_covariance == (len(shape) == 3) and (stored.values.reshape(shape) == values).all()
    path.write_text(text[: -10 - 2 * seed])
    with pytest.raises(HcalocError, match=r"a.in, line \d+: .*cut short"):
        read_spectra(path, np.array([100]))


@pytest.mark.parametrize(("name", "depth_m", "sensors"), [("whale", 23.77, 4), ("mapex", 115.543, 128)])
def test_the_sea_sites_load_as_they_are(name, depth_m, sensors, caplog):
    config = load_config(outside_data("sea") / name / "site.toml")
    assert (config.ocean.water_depth_m, config.array.count) == (depth_m, sensors) and "option E" in caplog.text


@pytest.mark.parametrize(
    ("name", "tones_hz", "source_m", "range_m", "within_m"),
    [
        ("asiaex/asiaexcsdm135", [195, 295, 395], 48.3, 1714, 50),
        ("mapex/f195hla_oS1_gm", [300, 310, 320], 59.6, 751, 9),
    ],
)
def test_the_sea_data_fit_their_dat_at_sagas_own_range(name, tones_hz, source_m, range_m, within_m):
    path = outside_data("sea") / f"{name}.dat"
    saga, stored = SagaInput(path), read_spectra(path.with_suffix(".in"), np.array(tones_hz))
    east, north, depths = saga.array().positions_m.T
    ranges = range_m + within_m * np.linspace(-5, 5, 101)
    distances = np.hypot(east, north + ranges[:, None])[..., None]
    fields = []
    for tone in tones_hz:
        modes = kraken.solve(Ocean(**saga.ocean()), tone, np.array([source_m, *depths]))
        waves = np.exp(-1j * modes.wavenumbers * distances) / np.sqrt(modes.wavenumbers)
        fields.append((modes.shapes[0] * modes.shapes[1:] * waves).sum(axis=2))
    fields, values = np.array(fields), stored.values[0]
    if stored.is_covariance:  # Bartlett's processor
        fields /= np.linalg.norm(fields, axis=2, keepdims=True)
        power = np.einsum("frk,fkl,frl,f->r", fields.conj(), values, fields, 1 / np.einsum("fkk->f", values)).real
    else:  # the matched filter that the file's option F asks for
        power = (abs(np.einsum("frk,fk->rk", fields.conj(), values[..., 0])) ** 2 / (abs(fields) ** 2).sum(0)).sum(1)
    assert ranges[power.argmax()] == pytest.approx(range_m, abs=within_m)
