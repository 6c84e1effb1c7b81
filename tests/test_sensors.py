"""Sensor tables give true east, true north and depth, by channel, whatever they are written in."""

import numpy as np
import openpyxl
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py.config.load import read_config
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.sensors import read_survey

TABLES = ROOT / "tests/data/tables"
TRUE = np.loadtxt(TABLES / "sensors.csv", delimiter=",", skiprows=1)
CENTRED = TRUE - [*TRUE[:, :2].mean(axis=0), 0]
THREE = [[0, 10.5, 70], [-99, 0, 71.25], [4, -8, 72]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sensors") / "sensors.txt"

    def read(text, encoding="utf-8", **options):
        path.write_bytes(text.encode(encoding))
        return read_survey(path, **options)

    return read


def array_of(folder, keys, positions=None):
    positions = positions or repr(str(TABLES / "utm.csv"))
    (folder / "a.toml").write_text(f"[array]\npositions = {positions}\n{keys}")
    return read_config(folder / "a.toml").array


@pytest.mark.parametrize("name", ["north_east.csv", "chan_order.csv"])
def test_columns_and_rows_go_by_their_titles_and_numbers(name):
    assert read_survey(TABLES / name).positions == TRUE.tolist()


def test_a_row_of_units():
    assert read_survey(TABLES / "sensors_unit_row_ft.csv").positions[1] == pytest.approx([30.48, 12.192, 12.192])


@pytest.mark.parametrize("keys", ["utm_zone = '32N'", "utm_zone = '32 north'", "utm_zone = '32T'"])
@pytest.mark.parametrize("listed", [False, True])
def test_utm_gives_true_bearings_and_the_arrays_position(tmp_path, keys, listed):
    rows = np.loadtxt(TABLES / "utm.csv", delimiter=",", skiprows=1).tolist()
    array = array_of(tmp_path, keys, str(rows) if listed else None)
    assert np.array(array.positions) == pytest.approx(CENTRED, abs=0.06)
    assert array.position == pytest.approx((43.02, 11.8), abs=1e-4)


def test_the_configs_position_gives_the_zone_and_is_kept(tmp_path, caplog):
    array = array_of(tmp_path, "latitude_deg = 43.02\nlongitude_deg = 9.85")
    assert np.array(array.positions) == pytest.approx(CENTRED, abs=0.06) and array.position == (43.02, 9.85)
    assert "from the centre of the sensors" in caplog.text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("", "utm_zone = "),
        ("utm_zone = 32", "hemisphere"),
        ("utm_zone = 'east'", "not a UTM zone"),
        ("latitude_deg = 55\nlongitude_deg = 9", "km from the array's latitude"),
    ],
)
def test_an_unknown_grid_is_refused(tmp_path, keys, cause):
    with pytest.raises(HcalocError, match=cause):
        array_of(tmp_path, keys)


@settings(max_examples=20, deadline=None)
@given(latitude=st.floats(-70, 70), longitude=st.floats(-180, 180) | st.just(180))
def test_latitudes_and_longitudes_anywhere(read, latitude, longitude):
    # The ellipsoid's two radii of curvature.
    flat = 1 - 0.00669438 * np.sin(np.radians(latitude)) ** 2
    north = latitude + np.degrees(CENTRED[:, 1] / (6378137 * (1 - 0.00669438) / flat**1.5))
    east = longitude + np.degrees(CENTRED[:, 0] / (6378137 / flat**0.5 * np.cos(np.radians(latitude))))
    rows = zip((east + 180) % 360 - 180, north, TRUE[:, 2])
    survey = read("Lon,Lat,Depth\n" + "".join(f"{x:.9f},{y:.9f},{z}\n" for x, y, z in rows))
    assert np.array(survey.positions) == pytest.approx(CENTRED, abs=0.01)
    assert survey.centre[0] == pytest.approx(latitude, abs=1e-7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    "text",
    [
        "Ch #\tNorthing (m)\tEasting (m)\tDepth (m)\tgain\nCH03\t-8\t4\t72\t2\n"
        "CH01\t10.5\t0\t70\t2\nCH02\t0\t-99\t71.25\t3\n",
        "Hydrophone,X (north),Y (east),Z (up)\nH2,0,-99,-71.25\nH1,10.5,0,-70\nH3,-8,4,-72\n",
        "name;E;N;depth\n;[cm];[km];[m]\na;0;0,0105;70\nb;-9900;0;71,25\nc;400;-0,008;72\n",
        "n,x,y,z\n1,0,10.5,70\n3,4,-8,72\n2,-99,0,71.25\n",
        "channel number,x,y,z\n0,0,10.5,70\n9,4,-8,72\n4,-99,0,71.25\n",
    ],
)
def test_usual_titles(read, text, encoding):
    assert np.array(read(text, encoding).positions) == pytest.approx(np.array(THREE))


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("array")
    for row in (["Mooring 2"], [], ["N", "E", "Depth", "Chan"], ["m", "m", "m"], [-8, 4, 72, 3]):
        sheet.append([None, *row])
    for channel, (x, y, z) in enumerate(THREE[:2], 1):
        sheet.append([None, y, x, z, channel])
    book.save(path := tmp_path / "sensors.xlsx")
    assert read_survey(path).positions == THREE
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(HcalocError, match="several sheets"):
        read_survey(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(HcalocError, match="cannot be read as a workbook"):
        read_survey(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\n0,1,70\n5,2,70\n", "a, b, c"),
        ("Kanal,x,y,z\n2,0,1,70\n1,5,2,70\n3,9,9,70\n", "'Kanal' may number the channels"),
        ("x,y,z\nrod,rod,rod\n0,1,70\n5,2,70\n", "unit of 'x .rod"),
        ("x,y,height\n0,1,2\n5,2,3\n", "'height' is not negative"),
        ("x,y,z\n0,1,70\n5,2,-9999\n7,3,60\n", "line 3: a coordinate is missing"),
        ("x,y,z\n9.8501,43.0201,70\n9.8507,43.0209,70\n", "look like degrees"),
        ("x,y,z\n4766844,728154,58\n4766857,728184,45\n", "not on UTM's"),
        ("channel,x,y,z\nleft,0,1,70\nright,5,2,70\n", "whole number"),
    ],
)
def test_what_is_not_understood_is_named(read, text, cause):
    with pytest.raises(HcalocError, match=f"sensors.txt.*{cause}"):
        read(text)
