"""Casts as instruments and people write them, and the water below one that stops short."""

import gsw
import numpy as np
import pytest
from helpers import ROOT, hcaloc, succeeded
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.casts import read_sound_speed
from hcaloc_py.propagation.family import perturbed
from hcaloc_py.systems.checked_config import load_config

TABLES = ROOT / "tests/data/tables"
DEPTHS = np.array([1.0, 12, 25, 48, 80])
CELSIUS = np.array([18.2, 18, 14.1, 12.6, 11])
SALINITY = np.array([35, 35.1, 35.3, 35.4, 35.5])
# Saunders (1981) at 43 degrees, and Mackenzie (1981): both independent of TEOS-10.
DBAR = DEPTHS / (1 - (5.92 + 5.25 * np.sin(np.radians(43)) ** 2) * 1e-3)
SPEEDS = (
    np.polyval([2.374e-4, -5.304e-2, 4.591, 1448.96], CELSIUS)
    + (1.340 - 1.025e-2 * CELSIUS) * (SALINITY - 35)
    + 1.630e-2 * DEPTHS
)
CONDUCTIVITY = gsw.C_from_SP(SALINITY, CELSIUS, DBAR)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("casts") / "cast.txt"

    def read(text):
        path.write_text(text)
        return np.array(read_sound_speed(path))

    return read


def cnv(columns):
    names = "".join(f"# name {n} = {name}\n" for n, name in enumerate(columns))
    rows = "".join("".join(f"{value:11.6g}" for value in row) + "\n" for row in zip(*columns.values()))
    return f"* Sea-Bird SBE 9 Data File:\n* NMEA Latitude = 43 01.20 N\n{names}# bad_flag = -9.990e-29\n*END*\n{rows}"


def csv(columns):
    return ",".join(columns) + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns.values()))


@pytest.mark.parametrize(("name", "top"), [("time_first.cnv", 1), ("depth_feet.cnv", 0.5), ("unit_row_ft.csv", 0.5)])
def test_depth_is_the_column_and_unit_that_the_file_names(name, top):
    depths, speeds = np.array(read_sound_speed(TABLES / name)).T
    assert [depths[0], depths[-1]] == pytest.approx([top, 48], abs=0.03)
    assert np.interp([12, 25, 48], depths, speeds) == pytest.approx([1515.7, 1504, 1499.5], abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        cnv({"prDM: Pressure, Digiquartz [db]": DBAR, "t090C: Temperature [ITS-90, deg C]": CELSIUS,
             "t190C: Temperature, 2 [ITS-90, deg C]": CELSIUS + 5, "sal00: Salinity, Practical [PSU]": SALINITY,
             "sbeox0ML/L: Oxygen, SBE 43 [ml/l]": DEPTHS, "potemp090C: Potential Temperature [deg C]": DEPTHS}),
        cnv({"c0S/m: Conductivity [S/m]": CONDUCTIVITY / 10, "t090F: Temperature [ITS-90, deg F]": CELSIUS * 1.8 + 32,
             "prdE: Pressure, Strain Gauge [psi]": DBAR * 1.450377}),
        cnv({"depSM: Depth [salt water, m]": DEPTHS, "depFM: Depth [fresh water, m]": DEPTHS * 1.03,
             "avgsvCM: Average Sound Velocity [Chen-Millero, m/s]": SPEEDS + 3,
             "svDF: Sound Velocity [Delgrosso, ft/s]": SPEEDS / 0.3048}),
        csv({"PrSM": DBAR, "T068C": CELSIUS * 1.00024, "Sal00": SALINITY, "Flag": 0 * DBAR}),
        csv({"Pressure (kPa)": DBAR * 10, "Temp (°C)": CELSIUS, "Conductivity (µS/cm)": CONDUCTIVITY * 1000}),
        csv({"Pressure": DBAR + 10.13, "Sea pressure": DBAR, "Speed of sound": SPEEDS, "name": "abcde"}),
        csv({"absolute pressure (bar)": DBAR / 10 + 1.013, "T (K)": CELSIUS + 273.15, "S": SALINITY}),
        csv({"PRES": DBAR, "PRES_QC": "11111", "TEMP": CELSIUS, "PSAL": SALINITY, "speed (m/s)": DEPTHS / 80}),
        csv({"Elevation (m)": -DEPTHS, "SoundVelocity": SPEEDS, "depth_flag": "00000"}),
        "Depth m   Sound speed m/s\n" + "".join(f"{z} {c}\n" for z, c in zip(DEPTHS, SPEEDS)),
    ],
)  # fmt: skip
def test_a_profile_from_whatever_the_instrument_measured(read, text):
    depths, speeds = read(text).T
    assert depths == pytest.approx(DEPTHS, abs=0.03) and speeds == pytest.approx(SPEEDS, abs=0.25)


@pytest.mark.parametrize("fill", ["-999", "-9999.0", "9999", "-99", "-9.990e-29", "9.96921e36", "-999.25", "NaN", ""])
def test_fill_values_are_left_out(read, fill):
    found = read(f"depth,speed\n1,1520\n{fill},1510\n20,{fill}\n80,1500\n")
    assert found.tolist() == [[1, 1520], [80, 1500]]


def test_a_depth_that_only_looks_like_a_fill_is_kept(read):
    assert read("z,c\n0,1520\n-99,1510\n-600,1490\n-999,1485\n")[:, 0].tolist() == [0, 99, 600, 999]


def test_a_long_wait_on_deck_does_not_turn_the_cast_over(read):
    assert read("depth,speed\n" + "-0.2,1480\n" * 9 + "1,1520\n80,1500\n").tolist() == [[1, 1520], [80, 1500]]


def test_scans_that_sea_bird_flagged_are_left_out(read):
    columns = {"depSM: Depth [m]": DEPTHS, "svCM: [m/s]": SPEEDS, "flag:  0.000e+00": [0, 0, -9.99e-29, 0, 0]}
    assert read(cnv(columns))[:, 0].tolist() == [1, 12, 48, 80]


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), soak_m=st.floats(3, 12), heave_m=st.floats(0, 1.5), comes_up=st.booleans())
def test_only_the_way_down_is_used(read, seed, soak_m, heave_m, comes_up):
    down = np.linspace(1, 60, 200) + heave_m * np.sin(np.arange(200) / 2) ** 2
    wait = soak_m + np.random.default_rng(seed).normal(0, 0.05, 80)
    before = np.concatenate([np.linspace(1.1, soak_m, 20), wait, np.linspace(soak_m, 1.1, 20)])
    after = np.linspace(59, 1, 150 * comes_up)
    depths = np.concatenate([before, down, after])
    errors = np.concatenate([before * 0 + 9, down * 0, after * 0 + 2])
    found = read(csv({"depth": depths, "speed": 1520 - depths / 3 + errors}))
    assert found[:, 1] == pytest.approx(1520 - found[:, 0] / 3, abs=1e-4) and np.ptp(found[:, 0]) > 58.9


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Tiefe;Schall\n0;1520\n50;1500\n", "Tiefe, Schall"),
        ("# Zeit Schall\n0 1520\n50 1500\n", "Zeit, Schall"),
        ("time,speed\n0,1520\n50,1500\n", "titled as depth or pressure"),
        ("depth,speed\nfathom,m/s\n0,1520\n50,1500\n", "unit of 'depth .fathom"),
        ("depth_furlongs,speed\n0,1520\n50,1500\n", "unit of 'depth_furlongs"),
        ("depth_m,speed\nft,m/s\n0,1520\n50,1500\n", "unit of 'depth_m"),
        ("# all depths are in feet\n0 1520\n50 1500\n", "line 1"),
        ("Depth in feet\ndepth,speed\n0,1520\n50,1500\n", "line 1: it speaks of ft"),
        ("Zeit;Schall;Bemerkung\n0;1520\n50;1500\n", "Zeit, Schall"),
        ("Profondeur (pieds) Vitesse du son\n0 1520\n50 1500\n", "pieds"),
        ("height,speed\n0,1500\n50,1520\n", "'height' is not negative"),
        ("pressure,speed\n10.15,1520\n50,1500\n", "one atmosphere"),
        ("depth,temperature,salinity\n0,65,35\n50,55,35\n", "line 2: 65"),
        ("depth,temperature,conductivity\n0,15,4.3\n50,12,4\n", "unit of 'conductivity"),
    ],
)
def test_what_is_not_understood_is_named(read, text, cause):
    with pytest.raises(HcalocError, match=f"cast.txt.*{cause}"):
        read(text)


FLAT = "\n[uncertainty]\nslope_m_per_km = 0\n"  # an unknown slope would be most of the error in range


def site(folder, cast, more=""):
    (folder / "ctd.csv").write_text(cast)
    text = (TABLES / "site.toml").read_text().replace("sensors.csv", str(TABLES / "sensors.csv"))
    (folder / "site.toml").write_text(text + more)
    return folder / "site.toml"


def test_the_family_below_a_short_cast_holds_the_true_profile(tmp_path):
    config = load_config(site(tmp_path, "0.5,1516.1\n12,1515.7\n"))
    widths, depths = config.half_widths(), [5, 12, 25, 48, 60]

    def speeds(offsets):
        return np.interp(depths, *np.array(perturbed(config.ocean, offsets).sound_speed).T)

    changes = np.column_stack([speeds({n: widths[n]}) - speeds({}) for n in ("deep_speed_m_s", "deep_bend_m_s")])
    wanted = np.array([0, 0, -11.7, -16.2, -16.2])
    shares = np.linalg.lstsq(changes, wanted)[0]
    assert abs(shares).max() < 1 and changes @ shares == pytest.approx(wanted, abs=0.6)


def test_a_source_is_found_with_a_cast_of_a_fifth_of_the_water(tmp_path):
    course = ["--range-km", "3.5", "--depth-m", "22", "--duration-s", "95", "--sample-rate-hz", "400"]
    succeeded(hcaloc("simulate", "--config", TABLES / "site.toml", *course, tmp_path / "pass.wav"))
    model = api.model_from_config(site(tmp_path, "0.5,1516.1\n12,1515.7\n", FLAT))
    figures = api.score(api.locate(model, tmp_path / "pass.wav"), tmp_path / "pass.truth.csv")
    assert figures["scored_rows"] == figures["rows"] and figures["range_p95_km"] < 0.1 and figures["depth_p95_m"] < 1


def test_a_cast_near_the_seabed_adds_no_unknown():
    assert not [name for name in load_config(TABLES / "site.toml").half_widths() if name.startswith("deep")]


def test_a_stated_width_overrides_the_casts(tmp_path):
    config = load_config(site(tmp_path, "0,1516\n5,1515\n", "[uncertainty]\ndeep_speed_m_s = 0"))
    assert not [name for name in config.half_widths() if name.startswith("deep")]


@pytest.mark.parametrize(
    ("cast", "more", "cause"),
    [
        ("0,1516\n8,1515\n", "", "ends at 8 m.*add rows down"),
        ("0,1530\n10,1530\n15,1510\n", "", "ends at 15 m"),
        ("30,1505\n60,1500\n", "", "starts at 30 m"),
        ("0,1516\n60,1500\n", "[uncertainty]\ndeep_speed_m_s = 5", "Remove them"),
    ],
)
def test_a_gap_that_cannot_be_modelled_is_refused(tmp_path, cast, more, cause):
    with pytest.raises(HcalocError, match=cause):
        load_config(site(tmp_path, cast, more))
