"""Truth tables and GPS logs, in the forms that ships and people keep them."""

from datetime import UTC, date, datetime, time, timedelta
from functools import reduce
from operator import xor

import numpy as np
import openpyxl
import pytest
from helpers import ROOT, saver
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.truth import read_truth
from hcaloc_py.formats.times import parse_time

TABLES = ROOT / "tests/data/tables"
ARRAY, START = (50.5, -0.05), "2023-12-31T23:59:00Z"
# 50.51 N 0.08 W from there, by the ellipsoid's radii of curvature: 1112.4 m north and 2128.0 m west.
BEARING_DEG, RANGE_KM = 297.6, 2.401


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return saver(tmp_path_factory.mktemp("truth") / "truth.txt")


def nmea(*sentences):
    return "".join(f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in sentences)


def test_a_row_of_units():
    truth = read_truth(TABLES / "truth_unit_row.csv")
    assert truth.times_s.tolist() == [0, 120] and truth.positions[0] == pytest.approx([130, 3.5, 21.9456])


def test_a_row_of_fill_values_is_dropped():
    truth = read_truth(TABLES / "truth_fill.csv")
    assert truth.times_s.tolist() == [0, 120]
    assert truth.at(np.array([60]))[0] == pytest.approx([128, 3.55, 22], abs=0.03)


def test_hemisphere_columns():
    found = read_truth(TABLES / "gps_hemisphere.csv", ARRAY).positions[0, :2]
    assert found == pytest.approx([BEARING_DEG, RANGE_KM], rel=1e-3)


@pytest.mark.parametrize(("name", "range_km"), [("truth_julian_day.txt", 3), ("gps_julian_day.txt", 3)])
@pytest.mark.parametrize("start", ["1996-05-10T23:14:00Z", "1997-05-11T23:14:00Z"])
def test_a_day_of_the_year_is_in_the_recordings_year(name, range_km, start):
    truth = read_truth(TABLES / name, (32.67090, -117.36040), start)
    assert truth.times_s.tolist() == [60, 120, 180] and truth.positions[0, 1] == pytest.approx(range_km, abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "time,lat,lon\n0,50.51N,0.08W\n120,N 50.51,W 0.08\n",
        "time,lat,lon\n0,50°30.6'N,0°04.8'W\n60,0,0\n120,50 30 36 N,-0 4 48\n",
        "time lat lon\n0 50 30.6 N 0 4.8 W\n120 50 30.6 N 0 4.8 W\n",
        "time lat lon\n2023-12-31 23:59:00 50.51 -0.08\n2024-01-01 00:01:00 50.51 -0.08\n",
        "time,lat_deg,lat_min,lon_deg,lon_min\n0,50,30.6,-0,4.8\n120,50,30.6,-0,4.8\n",
        "time,Latitude (N),Longitude (deg W)\n0,50.51,0.08\n9,-999,-999\n120,50.51,0.08\n",
        "time (hhmmss),lat,ns,lon,ew\n235900,5030.60,N,00004.80,W\n000100,5030.60,N,00004.80,W\n",
        "time,latitude,longitude\nUTC,degrees_north,degrees_east\n1704067140,50.51,359.92\n1704067260,50.51,359.92\n",
        "Date;Time;Lat;Lon;Name\n31.12.2023;23:59;50,51;-0,08;a\n01.01.2024;00:01;50,51;-0,08;b\n",
        "Date,Time,Lat,Lon\n12/31/23,11:59:00 PM,50.51,-0.08\n1/1/24,12:01:00 AM,50.51,-0.08\n",
        "Time (UTC+2),lat,lon\n2024-01-01 01:59,50.51,-0.08\n2024-01-01 02:01,50.51,-0.08\n",
        "time,lat,lon\n31-Dec-2023 23:59:00,50.51,-0.08\n1 Jan 2024 00:01 UTC,50.51,-0.08\n",
        "year month day hour min sec lat lon\n2023 12 31 23 59 0 50.51 -0.08\n2024 1 1 0 1 0 50.51 -0.08\n",
        "time,lat,lon,fix,wind\n0,50.51,-0.08,1,E\n60,50.9,-0.08,0,E\n120,50.51,-0.08,1,W\n",
        "doy,lat,lon\n365.999305556,50.51,-0.08\n1.000694444,50.51,-0.08\n",
        "time,lat,lon\n365:23:59:00,50.51,-0.08\n001:00:01:00,50.51,-0.08\n",
        "Log 4\n\n23:59   50 30.60 N  0 04.80 W (Nav)\n00:01   50 30.60 N  0 04.80 W (Nav)\n",
        nmea("GPGGA,235900,5030.6,N,00004.8,W,1,05,1.4,15,M,36,M,,", "GPGGA,000000,5130.6,N,00004.8,W,0,00,,,M,,M,,")
        + "$GPGGA,000030,5830.6,N,00004.8,W,1,05,1.4,15,M,36,M,,*00\n$GPGGA,000040,5030.6,N,00014.8,W,1\n"
        + nmea("GPVTG,216.2,T,203.0,M,006.2,N,011.5,K", "GNGGA,000100,5030.6,N,00004.8,W,2,05,1.4,15,M,36,M,,"),
        nmea(
            "GPRMC,235900,A,5030.6,N,00004.8,W,0,0,311223,,",
            "GPRMC,000000,V,5130.6,N,00004.8,W,0,0,010124,,",
            "GPRMC,000100,A,5030.6,N,00004.8,W,0,0,010124,,",
        ),
        nmea("GPGLL,5030.6,N,00004.8,W,235900,A", "GPZDA,000000,01,01,2024,,", "GPGLL,5030.6,N,00004.8,W,000100,A"),
        '<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>'
        '<trkpt lat="50.51" lon="-0.08"><ele>4</ele><time>2023-12-31T23:59:00Z</time></trkpt>'
        '<trkpt lat="50.51" lon="-0.08"><time>2024-01-01T01:01:00+01:00</time></trkpt></trkseg></trk></gpx>',
    ],
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_two_fixes_across_the_years_end(saved, text, encoding):
    truth = read_truth(saved(text, encoding), ARRAY, START)
    assert truth.times_s == pytest.approx([0, 120], abs=1e-3) and truth.from_gps
    assert truth.positions[:, :2] == pytest.approx(np.array([[BEARING_DEG, RANGE_KM]] * 2), rel=1e-3)


def test_a_workbooks_dates_and_times(tmp_path):
    for rows in (
        [["time", "range"], [datetime(2023, 12, 31, 23, 59), 3], [datetime(2024, 1, 1), 2]],
        [["date", "time", "range"], [date(2023, 12, 31), time(23, 59), 3], [date(2024, 1, 1), time(0), 2]],
        [["elapsed", "range"], [timedelta(0), 3], [timedelta(minutes=1), 2]],
    ):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "truth.xlsx")
        assert read_truth(tmp_path / "truth.xlsx", start=START).times_s.tolist() == [0, 60]


@settings(max_examples=40)
@given(
    when=st.datetimes(datetime(1971, 1, 1), datetime(2068, 1, 1)).map(lambda t: t.replace(microsecond=0, tzinfo=UTC)),
    form=st.sampled_from(["%Y/%m/%d %T", "%Y%m%d%H%M%S", "%Y-%jT%T", "%d %b %Y %T GMT", "%d/%m/%Y %T", "%m-%d-%y %T"]),
)
def test_a_time_is_read_rightly_or_called_ambiguous(when, form):
    if form[1] in "dm" and "%b" not in form and when.month != when.day <= 12:
        with pytest.raises(ValueError, match="day or the month first"):
            parse_time(when.strftime(form))
    else:
        assert parse_time(when.strftime(form)) == when


@pytest.mark.parametrize("text", ["09:30", "17 May", "2024-05-17 09:30 CEST", "2023-366T00:00", "soon", "", "60"])
def test_part_of_a_time_is_refused(text):
    with pytest.raises(ValueError):
        parse_time(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,range\n01/02/2024 09:30,3\n01/02/2024 09:31,3\n", "line 2.*day or the month first"),
        ("time (local),range\n09:30,3\n09:31,3\n", "time .local"),
        ("time,range,depth_fathoms\n0,3,9\n60,3,9\n", "depth_fathoms"),
        ("time,bearing (magnetic),range\n0,3,9\n60,3,9\n", "magnetic"),
        ("time,lat,lon\n0,50 75.0 N,0.08\n60,50.5,0.08\n", "line 2.*not a latitude"),
        ("time,lat,lon\n0,0.08 W,50.5 N\n60,0.08 W,50.5 N\n", "not a latitude"),
        ("time;range_m\n0;900\n60;1.200\n", "line 3.*thousands"),
        ('time,range_m\n0,"3,500"\n60,"3,600"\n', "thousands"),
        ("time,lat,lon\n0,50.5,0.08-\n60,50.5,0.09-\n", "not a longitude"),
        ("utc,range\n093000,3\n093100,3\n", "hhmmss"),
        ("time,range\n20:00,3\n04:00,3\n12:00,3\n21:00,3\n", "more than a day"),
        (nmea("GPRMC,000000,V,,,,,,,010124,,"), "no valid fix"),
        ("<gpx><trk>", "not valid GPX"),
    ],
)
def test_what_is_not_understood_is_named(saved, text, cause):
    with pytest.raises(HcalocError, match=f"truth.txt.*{cause}"):
        read_truth(saved(text), ARRAY, START)


def test_a_track_of_ranges_is_scored_by_its_own_clock_unless_a_start_is_given(saved):
    track = saved("time_s,time_utc,range_km\n30,1996-05-10T23:15:30.000Z,2.926\n90,1996-05-10T23:16:30.000Z,2.7785\n")
    truth = TABLES / "truth_julian_day.txt"
    assert api.score(track, truth, None, None)["range_mae_km"] == pytest.approx(0)
    assert api.score(track, truth, None, "1996-05-10T23:15:30Z")["range_mae_km"] == pytest.approx(0.074, abs=1e-3)
    with pytest.raises(HcalocError, match="--start"):
        api.score(saved("time_s,time_utc,range_km\n30,,3\n90,,3\n"), truth, None, None)


def test_each_recording_has_its_own_clock(saved):
    rows = "30,1996-05-10T23:15:30Z,2.926,a\n30,1996-05-10T23:16:30Z,2.7785,b\n"
    track = saved("time_s,time_utc,range_km,recording\n" + rows)
    figures = api.score(track, TABLES / "truth_julian_day.txt", None, None)
    assert figures["scored_rows"] == 2 and figures["range_mae_km"] == pytest.approx(0)
