"""Files take their places in time from their names and headers."""

import os
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import bext, noise, write_wav

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.audio import SoundFile, open_sound
from hcaloc_py.formats.stamps import stamps_of
from hcaloc_py.formats.takes import takes_of
from hcaloc_py.formats.timeline import lay_out

START = datetime(2024, 5, 17, 9, 30, tzinfo=UTC)
SOUND = noise(20_000)  # at 100 Hz


def times(*names, pattern=None):
    return [stamp and stamp.time for stamp in stamps_of([SoundFile(Path(name)) for name in names], pattern)]


def named(folder, time_s, prefix="a"):
    return folder / f"{prefix}_{START + timedelta(seconds=time_s):%Y%m%d_%H%M%S}.wav"


def laid(paths, pattern=None):
    """The first file's start, each run's samples by its start in seconds, and the faults."""
    files, faults = list(map(open_sound, paths)), []
    timeline = lay_out(takes_of(list(zip(files, stamps_of(files, pattern))), 3, False), faults.append)
    return timeline.origin, {run.start_s: next(run.frames(run.samples)).tolist() for run in timeline.runs}, faults


def part(first_s, stop_s):
    return SOUND[round(100 * first_s) : round(100 * stop_s)].tolist()


def cut(path, first_s, stop_s, columns=slice(None), **options):
    return write_wav(path, np.array(part(first_s, stop_s))[:, columns], **options)


@pytest.mark.parametrize(
    "name",
    [
        "20240517T093000Z.wav",
        "site3_2024-05-17_09-30-00_ch2.flac",
        "AMAR613.1-2.20240517T093000.000Z.wav",
        "2024-05-17T11:30:00+02:00.wav",
        "20240517T023000-0700.wav",
        "20240517093000.wav",
        "2024.05.17 09h30m00s.wav",
        "20240517_093000-0001.wav",
        "20240517_093000.2.wav",
        "20240517_0930.wav",
        "5678.240517093000.wav",
        "20100101.240517093000.wav",
        "20010203_0001_20240517_093000.wav",
        "20240517T093000_20240517T093500.wav",
    ],
)
def test_a_time_in_a_name(name):
    assert times(name) == [START]


@pytest.mark.parametrize(
    "name", ["201205171234.wav", "SN20240517.wav", "20240517_0001.wav", "20241317_093000.wav", "1202405170930001.wav"]
)
def test_a_serial_number_or_a_count_is_no_time(name):
    assert times(name) == [None]


def test_days_of_the_year_and_patterns():
    assert times("J1312315.vla.21els.sio") == [datetime(1996, 5, 10, 23, 15, tzinfo=UTC)]
    assert np.diff(times("VLA_J365_2332", "VLA_J001_0002")) == [timedelta(minutes=30)]
    assert np.diff(times("235800.wav", "000300.wav", pattern="%H%M%S")) == [timedelta(minutes=5)]
    assert times("7_170524-093000.wav", pattern="%d%m%y-%H%M%S") == [START]
    assert times("2024-05-17/x0930.wav", pattern="%Y-%m-%d/*%H%M") == [START]
    assert times("20240517T093000.wav", pattern="none") == [None]
    for pattern in ("%d%m%y", "%Q", "yymmdd"):
        with pytest.raises(HcalocError, match="--time-pattern"):
            times("a.wav", pattern=pattern)


@pytest.mark.parametrize(
    ("name", "header", "late_s"),
    [
        ("a.wav", bext(), 0),
        ("a.wav", bext("2024:05:17", "09-30-00", 3_420_025), 0.25),
        ("a.wav", bext(time="09:35:00", reference=3_420_000), 0),
        ("a.wav", bext("2024-05-18", "00:03:00", 8_628_000), 52_080),
        ("20240517_093000.wav", bext(reference=3_420_025), 0.25),
        ("20240517_093000.wav", bext("2026-01-01"), 0),
    ],
    ids=["origination", "reference", "closed later", "closed after midnight", "finer than the name", "edited later"],
)
def test_a_broadcast_wave_header(tmp_path, name, header, late_s):
    for place in ("before", "after"):
        assert laid([cut(tmp_path / name, 0, 1, **{place: header})])[0] == START + timedelta(seconds=late_s)


def test_a_time_reference_that_counts_from_the_deployment_is_not_a_clock(tmp_path):
    headers = bext(), bext(time="09:31:00", reference=1000)
    paths = [cut(tmp_path / f"{n}.wav", 0, 10, before=header) for n, header in enumerate(headers)]
    assert laid(paths) == (START, {0: part(0, 10), 60: part(0, 10)}, [])


@given(
    lengths=st.lists(st.integers(150, 900), min_size=2, max_size=9),
    gap_s=st.integers(2, 10**6),
    offset=st.integers(0, 99),
    shuffle=st.randoms(),
)
def test_rounded_stamps_join_and_a_gap_parts_in_any_order(tmp_path_factory, lengths, gap_s, offset, shuffle):
    folder, edges = tmp_path_factory.mktemp("campaign"), np.cumsum([0, *lengths]).tolist()
    paths = [write_wav(named(folder, (offset + a) // 100), SOUND[a:b]) for a, b in pairwise(edges)]
    late_s = (offset + edges[-1]) // 100 + gap_s
    paths.append(cut(named(folder, late_s), 0, 5))
    shuffle.shuffle(paths)
    assert laid(paths) == (START, {0: part(0, edges[-1] / 100), late_s: part(0, 5)}, [])


def test_gaps_under_a_second_do_not_add_up(tmp_path):
    _, runs, _ = laid([cut(named(tmp_path, 10 * n), 0, 9.6) for n in range(9)])
    assert list(runs) == [0, 30, 60]


def test_overlaps_and_copies_are_read_once(tmp_path, caplog):
    paths = [cut(named(tmp_path, 0), 0, 30), cut(named(tmp_path, 0, "b"), 0, 30), cut(named(tmp_path, 25), 25.37, 60)]
    assert laid(paths) == (START, {0: part(0, 60)}, []) and caplog.text.count("read once") == 2


def test_clocks_that_conflict(tmp_path, caplog):
    paths = [cut(named(tmp_path, 0), 0, 30), cut(named(tmp_path, 0, "b"), 50, 80), cut(named(tmp_path, 27), 90, 120)]
    _, runs, (fault,) = laid(paths)
    assert runs == {0: part(0, 30), 30: part(93, 120)} and paths[1].name in fault and "left out" in caplog.text
    assert laid(paths, "none") == (None, {0: part(0, 30) + part(50, 80) + part(90, 120)}, [])


def test_a_file_with_no_time_among_files_with_times_is_refused(tmp_path):
    with pytest.raises(HcalocError, match=r"test\.wav has no whole date"):
        laid([cut(named(tmp_path, 0), 0, 5), cut(tmp_path / "test.wav", 0, 5)])


def test_a_file_a_sensor_at_each_of_many_times(tmp_path):
    def sensor(column, time_s, stop_s):
        return cut(named(tmp_path, time_s, f"ch{column + 9}"), time_s, stop_s, [column])

    paths = [sensor(column, time_s, time_s + 10) for column in range(3) for time_s in (0, 10, 40)]
    paths += [sensor(0, 60, 70), sensor(2, 60, 70), sensor(0, 80, 90.01), sensor(1, 80, 90), sensor(2, 80, 90)]
    paths[-1] = paths[-1].rename(named(tmp_path, 81, "ch11"))
    _, runs, (fault,) = laid(sorted(paths))
    assert runs == {0: part(0, 20), 40: part(40, 50), 80: part(80, 90)} and "093100.wav (with 1 more file)" in fault


def test_sensors_files_are_aligned_by_their_time_references(tmp_path):
    paths = [cut(tmp_path / f"{n}.wav", n / 100, 10, [n], before=bext(reference=3_420_000 + n)) for n in range(3)]
    assert laid(paths)[1] == {0: part(0.02, 10)}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("bad", [0, 1])
@pytest.mark.parametrize("damage", [0, 20, 3000, "rate", "channels"])
def test_a_bad_file_shifts_no_time(tmp_path, timed, bad, damage):
    paths = [cut(named(tmp_path, t) if timed else tmp_path / f"{t}.wav", t, t + 10) for t in (0, 10, 20, 30)]
    if isinstance(damage, int):
        os.truncate(paths[bad], damage)
    else:
        write_wav(paths[bad], *((SOUND[:500], 50) if damage == "rate" else (SOUND[:1000, :2],)))
    _, runs, (fault,) = laid(paths)
    assert runs == ({0: part(0, 10), 20: part(20, 40)} if bad else {10: part(10, 40)}) and paths[bad].name in fault


def test_a_file_of_unknown_length_and_time_cannot_be_skipped(tmp_path):
    paths = [cut(tmp_path / f"{n}.wav", 0, 5 * n) for n in range(1, 5)]
    paths[1].write_bytes(b"")
    with pytest.raises(HcalocError, match=r"2\.wav.*length is unknown"):
        laid(paths)
