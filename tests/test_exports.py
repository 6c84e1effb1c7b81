"""Files as instruments and archives export them, and remarks that change what a table means."""

import struct
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import saver
from hypothesis import given
from hypothesis import strategies as st

from hcaloc_py.config.load import files_of
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.truth import read_truth
from hcaloc_py.files import check_outputs
from hcaloc_py.formats.audio import SoundFile, open_sound
from hcaloc_py.formats.casts import read_sound_speed
from hcaloc_py.formats.kraken_env import read_env
from hcaloc_py.formats.outputs import TRACK
from hcaloc_py.formats.sensors import read_survey
from hcaloc_py.formats.stamps import stamps_of

PROFILE = [[1, 1519.5], [25, 1507.6], [58, 1504.8]]
POSITIONS = [[0, 10.5, 70], [-3, 0, 71.25], [4, -8, 72]]


@pytest.fixture
def saved(tmp_path):
    return saver(tmp_path / "table.txt")


@pytest.mark.parametrize(
    ("above", "row", "below"),
    [
        ("( SoundVelocity  1.0 0 202405170930 43.02 9.85 -1 0 0 SSM P 3 )", "{} {}", ""),
        ("FTP NEW", "{} {}", ""),
        ("# Station Alpha", "{} {}", ""),
        ("Sound speed versus depth", "{} {}", ""),
        ("Now: 17/05/2024 09:30:00\nPressure units: m", "{}\t14.1\t{}", ""),
        ("Depth (m)  - Temperature (°C) - Sound Velocity (m/s)", "{}\t14.1\t{}", ""),
        ("depth,speed\n# downcast only", "{},{}", "END_DATA"),
        ("", "{} {} /", ""),
        ("z cp", "{} {} # measured", "End of cast"),
        ("D,SS", "{},{}", ""),
        ("depth,sea_water_salinity,speed_of_sound_in_sea_water\nm,1e-3,m s-1", "{},38,{}", ""),
        ("Depth water [m],Calculated sound speed / m s⁻¹", "{},{}", ""),
        ("# Off Ft. Pierce, conductivity in mS/cm\nDepth,Depth of water,Sound speed Mackenzie (m/s)", "{},60,{}", ""),
    ],
)
def test_casts(saved, above, row, below):
    assert read_sound_speed(saved("\n".join([above, *(row.format(*point) for point in PROFILE), below]))) == PROFILE


def test_a_spike_in_depth_does_not_end_the_cast(saved):
    rows = "".join(f"{55 if z == 20 else z},{1520 - z / 4}\n" for z in range(1, 41))
    assert read_sound_speed(saved("depth,speed\n" + rows)) == [[z, 1520 - z / 4] for z in range(1, 41) if z != 20]


@pytest.mark.parametrize("air_c", [-12, 44])
def test_the_air_on_deck_may_have_any_temperature(saved, air_c):
    header, wet = "depth,temp,salinity\n", "1,18,38\n25,14,38\n58,13,38\n"
    clean = read_sound_speed(saved(header + wet))
    assert read_sound_speed(saved(header + f"0.1,{air_c},0.01\n" * 9 + wet)) == clean


@pytest.mark.parametrize(
    ("header", "label", "order"),
    [
        ("name,x (m east),y (m north),z (m down)", "H{}".format, (0, 1, 2)),
        ("N°,dx,dy,dz", str, (2, 0, 1)),
        ("hydrophone,x_coord,y_coord,z_coord", "VLA1-{:02}".format, (2, 0, 1)),
        ("channel,Local X,Local Y,Depth", "ABC".__getitem__, (2, 0, 1)),
    ],
)
def test_sensors(saved, header, label, order):
    rows = (",".join([label(n), *map(str, POSITIONS[n])]) for n in order)
    assert read_survey(saved("\n".join([header, *rows]))).positions == POSITIONS


def test_inches(saved):
    found = read_survey(saved("x (in),y_in,z [inches]\n0,0,100\n100,-50,200\n")).positions
    assert found[1] == pytest.approx([2.54, -1.27, 5.08])


def truth(path):
    return read_truth(path, (43, 9.85), "2024-05-17T09:30:00Z")


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_sound_speed, "Units: feet\nDepth,Speed (m/s)\n3,1520\n90,1500\n", "speaks of ft"),
        (read_sound_speed, "3 1520 ! ft\n90 1500\n", "line 1"),
        (read_sound_speed, "Water depth,speed\n60,1520\n61,1500\n", "titled as depth"),
        (read_survey, "# all in mm\nx,y,z\n0,0,70\n5,2,70\n", "speaks of mm"),
        (read_survey, "x,y,z,units\n0,0,70,ft\n5,2,70,ft\n", "speaks of ft"),
        (read_survey, "# x, y, z in feet\n0,0,70\n5,2,70\n", "all three"),
        (read_survey, "# x is north, y is east\nx,y,z\n0,0,70\n5,2,70\n", "x is north"),
        (read_survey, "# from magnetic north\nx,y,z\n0,0,70\n5,2,70\n", "magnetic north"),
        (truth, "# Times are UTC+2\ndate,time,range\n2024-05-17,11:30,3\n2024-05-17,11:31,3\n", r"UTC\+2"),
        (truth, "time,time zone,range\n11:30,CEST,3\n11:31,CEST,3\n", "CEST"),
        (truth, "# local time\ntime (hhmm),range\n1130,3\n1131,3\n", "local time"),
        (truth, "Date (UTC+2),range\n2024-05-17 11:30,3\n2024-05-17 11:31,3\n", r"UTC\+2"),
        (truth, "elapsed,range\n00:00,3\n01:00,3\n", "minutes and seconds"),
        (read_env, "'a'\n50\n1\n'CVW'\n0 0 60\n0 1520\n30 1510\n60 1500\n'A' 0\n", "line 6 runs on"),
    ],
)
def test_what_may_mean_something_else_is_refused(saved, reader, text, cause):
    with pytest.raises(HcalocError, match=cause):
        reader(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "# Local time is UTC+2\ntime (UTC),range\n09:30,3\n09:31,3\n",
        "# Local time is UTC+2\ntime,range\n1715938200,3\n1715938260,3\n",
        "time,time zone,range\n09:30,UTC,3\n09:31,UTC,3\n",
        "# Local time is UTC+2\nday,time_s,range\n1,0,3\n1,60,3\n",
    ],
)
def test_times_whose_zone_is_clear(saved, text):
    assert truth(saved(text)).times_s.tolist() == [0, 60]


def stamps(names):
    return stamps_of([SoundFile(Path(name), rate_hz=1, samples=300) for name in names])


@given(
    day=st.dates(datetime(2001, 1, 1).date(), datetime(2060, 1, 1).date()),
    form=st.sampled_from(["a_%y%m%d_%H%M%S", "%d%m%y-%H%M%S", "%m-%d-%Y %H.%M.%S", "%Y-%m-%d/rec_%H-%M-%S"]),
)
def test_names_with_a_doubtful_date_space_the_files_and_give_no_clock(day, form):
    times = (np.datetime64(f"{day}T23:50:00") + np.array([0, 420, 840], "timedelta64[s]")).tolist()
    found = stamps(f"{time:{form}}.wav" for time in times)
    assert [(stamp.time - found[0].time).total_seconds() for stamp in found] == [0, 420, 840]
    assert all(stamp.cycle for stamp in found)


def test_names_that_count_are_no_times():
    assert stamps(["240517_000001.wav", "240517_000002.wav"]) == [None, None]


def test_a_size_that_counts_the_header_is_no_truncation(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.full((100, 2), 0.25), 100)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, len(data) - 8)
    path.write_bytes(data)
    assert (open_sound(path).samples, open_sound(path).fault) == (100, "")
    path.write_bytes(data[:-4])
    assert "truncated" in open_sound(path).fault


def test_sagas_shape_functions_are_an_input(tmp_path):
    for name, text in {"a.toml": "ocean.file = 'site.dat'", "site.dat": "", "site.eof": "1 1 1"}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(HcalocError, match="names an input"):
        check_outputs([(tmp_path / "site.eof", TRACK)], files_of(tmp_path / "a.toml"), force=True)
