"""Made-up tracks of several sources, against truths whose answers are known."""

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import make_config, read_rows, saver
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.cli.main import hcaloc
from hcaloc_py.config.geometry import ArrayShape
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.matching import Reported, likeliest_turn_deg, owners_of
from hcaloc_py.evaluation.metrics import POSITION_COLUMNS
from hcaloc_py.evaluation.track_table import geojson, track_columns
from hcaloc_py.evaluation.truth import read_truth
from hcaloc_py.inference.estimates import Estimates

RING = ArrayShape(False, None)
TIMES_S = 10.0 * np.arange(10)
# The first two cross north at 45 s.
PATHS = {
    "tug": lambda t: [(355.5 + t / 10) % 360, 12, 5],
    "whale": lambda t: [(4.5 - t / 10) % 360, 15, 30],
    "buoy": lambda t: [200, 11, 20],
}


def table(rows):
    """From rows of a time, a source and a position."""
    times, names, places = zip(*rows)
    return {"time_s": times, "source": names} | dict(zip(POSITION_COLUMNS, np.transpose(places)))


def rows_of(name, number, times_s=TIMES_S, off=0):
    return [(time_s, number, np.add(PATHS[name](time_s), off)) for time_s in times_s]


TRUTH = table([row for name in PATHS for row in rows_of(name, name)])


def test_misses_ghosts_and_switches_are_counted():
    rows = rows_of("tug", 7, TIMES_S[:5]) + rows_of("tug", 2, TIMES_S[5:])  # their numbers swap as they cross
    rows += rows_of("whale", 2, TIMES_S[:5], [0, 0.3, 0]) + rows_of("whale", 7, TIMES_S[5:], [0, 0.3, 0])
    rows += rows_of("buoy", 3, TIMES_S[:8]) + rows_of("buoy", 4, TIMES_S[:2], [90, 0, 0])
    scores = api.score_sources(table(rows), TRUTH)
    assert [scores[name]["found_percent"] for name in PATHS] == [100, 100, 80]
    assert [scores[name]["switches"] for name in ("", *PATHS)] == [2, 1, 1, 0]
    assert [scores[name]["range_mae_km"] for name in PATHS] == pytest.approx([0, 0.3, 0], abs=1e-3)
    assert scores[""]["ghost_percent"] == pytest.approx(100 * 2 / 30) and scores[""]["surplus_percent"] == 20


def test_a_gross_error_is_scored_and_another_source_is_not():
    truth = table(rows_of("tug", "tug"))
    lost = rows_of("tug", 1, TIMES_S[:8]) + rows_of("tug", 2, TIMES_S[8:], [0, 5, 0])
    for rows in (lost, lost + rows_of("buoy", 3)):
        figures = api.score(table(rows), truth)
        assert (figures["range_mae_km"], figures["found_percent"]) == pytest.approx((1, 80))
    figures = api.score(table(rows_of("tug", 1, TIMES_S[:4]) + rows_of("buoy", 2)), truth)
    assert figures["scored_rows"] == 4 and figures["azimuth_mae_deg"] < 1e-6 and figures["found_percent"] == 40


@settings(derandomize=True, max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 5), st.floats(-30, 30))
def test_rows_in_any_order_find_their_sources_though_the_array_is_turned(seed, count, turn_deg):
    rng = np.random.default_rng(seed)
    true = rng.uniform([0, 10, 5], [10, 18, 35], (6, count, 3)) + 70 * np.arange(count)[:, None] * [1, 0, 0]
    window, source = np.nonzero(rng.random((6, count)) < 0.8)
    order = np.lexsort((rng.random(len(window)), window))
    window, source = window[order], source[order]
    positions = true[window, source] + [turn_deg, 0, 0] + rng.normal(0, [0.1, 0.1, 1], (len(window), 3))
    rows = Reported(window, source + 1, window >= 0, positions, np.nan * positions)
    found_deg = likeliest_turn_deg(RING, rows, true[window])
    assert found_deg == pytest.approx(turn_deg, abs=1)
    assert owners_of(RING, rows, true[window] + [found_deg, 0, 0]).tolist() == source.tolist()


@pytest.fixture
def saved(tmp_path):
    return saver(tmp_path / "truth.csv")


def test_score_prints_a_row_for_all_and_for_each(saved, tmp_path):
    truth = saved("Source ID;Bearing;Range\n10;40;12\n=2+2;90;15\n9;200;11\n")
    (tmp_path / "a.csv").write_text("time_s,azimuth_deg,range_km,status,source\n0,40.5,12,ok,1\n0,,,poor_fit,2\n")
    (tmp_path / "b.csv").write_text(CliRunner().invoke(hcaloc, ["score", str(tmp_path / "a.csv"), str(truth)]).stdout)
    found = {row["source"]: row["found_percent"] for row in read_rows(tmp_path / "b.csv")}
    assert list(found.items()) == [("all", pytest.approx(33.333)), (9, 0), (10, 100), ("'=2+2", 0)]


@pytest.mark.parametrize("cells", [("GPS", "DR"), ("1", "1.0"), ("Tug", "TUG"), ("", "")])
def test_a_source_column_that_names_no_second_source(saved, cells):
    truth = read_truth(saved("time,source,range\n0,{},3\n60,{},4\n".format(*cells)))
    assert truth.at(np.array([30]))[0, 1] == 3.5


def test_labels_are_of_the_times_that_have_one_source(saved):
    truth = read_truth(saved("time,source,range\n0,a,3\n20,b,8\n40,a,3\n60,b,8\n"))
    assert truth.at(np.array([10, 30, 50]))[:, 1] == pytest.approx([3, np.nan, 8], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,source,range\n0,a,3\n9,,3\n0,b,5\n", "line 3: the row has no source"),
        ("time,range\n0,3\n0,5\n", "add a source or recording column"),
        ("time,source,range\n" + "".join(f"{n},{n},3\n" for n in range(101)), "limit is 100"),
    ],
)
def test_a_truth_that_does_not_tell_its_sources_apart_is_refused(saved, text, cause):
    with pytest.raises(HcalocError, match=cause):
        read_truth(saved(text)).at(np.zeros(1))


def test_geojson_numbers_each_sources_points_on_both_sides_of_180_degrees():
    times_s, _, places = zip(*rows_of("tug", 1), *rows_of("buoy", 2))
    site = make_config(array={"latitude_deg": 0, "longitude_deg": 180})
    track = track_columns(site, np.array(times_s), Estimates.of_positions(np.array(places)))
    points = geojson(track | {"source": np.repeat([1.0, 2.0], 10)})["features"][1:]
    assert [point["properties"]["source"] for point in points] == [1] * 10 + [2] * 10
    assert points[10]["geometry"]["coordinates"] == pytest.approx([179.9662, -0.0935], abs=1e-4)
