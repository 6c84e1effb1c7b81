"""Users' tables give the same result however they were saved, or a message that names the cause."""

import numpy as np
import pytest
from helpers import outside_data, saver
from hypothesis import given
from hypothesis import strategies as st

from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.truth import read_truth
from hcaloc_py.formats.casts import read_sound_speed
from hcaloc_py.formats.sensors import read_survey


def read_positions(path):
    return read_survey(path).positions


PROFILE = [[0, 1520.5], [15.5, 1519], [80, 1500.25]]
POSITIONS = [[0, 10.5, 70], [-3, 0, 71.25], [4, -8, 72]]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return saver(tmp_path_factory.mktemp("tables") / "table.csv")


@given(
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    decimal_comma=st.booleans(),
    above=st.sampled_from(["", "Cast 7, 12 May 1996\n", "# station 4 of 12\n\n", "North of the island\n,,\n"]),
    header=st.sampled_from([None, ("depth_m", "speed_m_s"), ("DEPTH (m)", "SoundSpeed [m/s]"), ("z", "c")]),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    rows=st.permutations([*PROFILE, PROFILE[1]]),
)
def test_a_profile_reads_the_same_however_it_is_saved(
    saved, separator, decimal_comma, above, header, end, encoding, rows
):
    mark = "," if decimal_comma and "," not in separator else "."
    cells = [header] * bool(header) + [[str(value).replace(".", mark) for value in row] for row in rows]
    assert read_sound_speed(saved(above + end.join(map(separator.join, cells)), encoding)) == PROFILE


@pytest.mark.parametrize(
    "text",
    [
        "Temp (°C),Sound speed (m/s),Depth (m)\n20,1520.5,0\n,1519,15.5\n12,,40\n10,1500.25,80\n",
        "depth_km;speed_km_s\n0;1,5205\n0,0155;1,519\n0,08;1,50025\n",
        'z,c\n0,"1,520.5"\n-15.5,"1,519.0"\n-80,"1,500.25"\n',
        "Sound speed profile\n0 1520.5\n15.5 1519\n80 1500.25\n",
        "# depth speed\n0 1520.5\n15.5 1519\n80 1500.25\n",
    ],
)
def test_a_profile_in_other_columns_and_units(saved, text):
    assert np.array(read_sound_speed(saved(text))) == pytest.approx(np.array(PROFILE))


def test_a_faulty_first_row_is_not_taken_for_a_title(saved):
    with pytest.raises(HcalocError, match="line 2: 'about 0'"):
        read_sound_speed(saved("depth,speed\nabout 0,1520\n15,1519\n80,1500\n"))


@pytest.mark.parametrize(("name", "last"), [("i9612.prn", [159, 1488.404]), ("i9625.prn", [195.5, 1488.426])])
def test_real_casts(name, last):
    assert read_sound_speed(outside_data("ctd") / name)[-1] == last


@pytest.mark.parametrize(
    "text",
    [
        "0 10.5 70\n-3 0 71.25\n4 -8 72\n",
        "Z;X;Y\n-70;0;10,5\n-71,25;-3;0\n-72;4;-8\n",
        "sensor,east (m),north (m),depth (m)\n3,4,-8,72\n1,0,10.5,70\n2,-3,0,71.25\n",
        "Mooring 2\nname,x,y,z,\nA,0,10.5,70,\nB,-3,0,71.25,\nC,4,-8,72,\n",
        "id,channel,x,y,z\n907,1,0,10.5,70\n512,3,4,-8,72\n311,2,-3,0,71.25\n",
        "id,x,y,z\n907,0,10.5,70\n311,-3,0,71.25\n512,4,-8,72\n",
        "1 0 10.5 70\n2 -3 0 71.25\n3 4 -8 72\n",
    ],
)
def test_sensor_tables(saved, text):
    assert read_positions(saved(text)) == POSITIONS


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_sound_speed, "depth,speed\n0,4990\n50,4980\n", "line 2: 4990 m/s"),
        (read_sound_speed, "depth,speed\n0,1500\n5O,1490\n80,1480\n", "line 3"),
        (read_sound_speed, "depth,temperature\n0,20\n50,12\n", "sound speed"),
        (read_sound_speed, "1 0.5 1500\n2 10 1490\n3 50 1480\n", "no header"),
        (read_sound_speed, "depth (fathoms),speed\n0,1500\n9,1490\n", "unit"),
        (read_sound_speed, "", "no rows"),
        (read_positions, "x,y,z\n0,0,70\n1,,70\n2,0,70\n", "line 3"),
        (read_positions, "x,y,z\n0,5,0,5,70,5\n1,5,0,5,70,5\n", "decimal"),
        (read_positions, "Ost,Nord,Tiefe\n1,2,70\n5,9,70\n", "Ost, Nord, Tiefe.*x_m,y_m,z_m"),
        (read_truth, "time,range\n0,12000\n9,12010\n", "range_m"),
        (read_truth, "time,lat,lon\n0,42,10\n9,42,10.1\n", "--array-position"),
        (read_truth, "time,range\n2024-05-17T09:30:00Z,12\n", "--start"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(saved, reader, text, cause):
    with pytest.raises(HcalocError, match=f"table.csv.*{cause}"):
        reader(saved(text))


def test_truth_is_interpolated_across_north_and_not_past_its_ends(saved):
    truth = read_truth(saved("Time (min);Bearing;Range (m);Depth\n1;1;10000;30\n0;359;10000;20\n"))
    found = truth.at(np.array([15, 61]))
    assert found[0] == pytest.approx([359.5, 9.9989, 22.5], abs=1e-4) and np.isnan(found[1]).all()


def test_gps_fixes_become_bearing_and_range(saved):
    text = "time,lat,lon,bearing\n2024-05-17T09:30:00Z,0,0.1,7\n2024-05-17T09:31:00Z,0,0.2,7\n"
    truth = read_truth(saved(text), (0, 0), "2024-05-17T11:30:00+02:00")
    assert truth.at(np.array([30]))[0, :2] == pytest.approx([90, 6378.137 * np.radians(0.15)])
