"""The mean and the EOFs of several casts, against seas whose spread is known."""

import numpy as np
import pytest
from helpers import outside_data
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py.config.cast_statistics import mean_and_eofs
from hcaloc_py.config.load import files_of, read_config, under_condition
from hcaloc_py.errors import HcalocError

DEPTHS = np.arange(1.0, 81)


def shapes(depths):
    return np.array([2 * np.exp(-depths / 60), 1.5 * np.exp(-(((depths - 30) / 10) ** 2))])


def cast(rng, depths=DEPTHS):
    speeds = 1510 - 10 * np.tanh((depths - 30) / 12) + rng.normal(size=2) @ shapes(depths)
    return np.column_stack([depths, speeds + rng.normal(0, 0.03, len(depths))])


def save(folder, casts, name="Cast{:02}.csv"):
    for index, rows in enumerate(casts):
        np.savetxt(folder / name.format(index), rows, "%.3f", ",", header="depth_m,speed_m_s", comments="")


def load(folder, names="'Cast*.csv'", more="", depth_m=80):
    (path := folder / "site.toml").write_text(f"ocean.water_depth_m = {depth_m}\nocean.sound_speed = {names}\n{more}")
    return read_config(path)


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    save(tmp_path, [cast(rng) for _ in range(8)])
    return tmp_path


def test_two_shapes_give_two_eofs_of_the_true_size():
    rng = np.random.default_rng(1)
    mean, eofs = mean_and_eofs([cast(rng) for _ in range(400)], 80)
    assert mean[:, 1] == pytest.approx(1510 - 10 * np.tanh((DEPTHS - 30) / 12), abs=0.3)
    assert len(eofs) == 2 and eofs.T @ eofs == pytest.approx(shapes(DEPTHS).T @ shapes(DEPTHS), abs=0.5)


def test_a_new_cast_lies_in_the_95_percent_interval_of_seven():
    rng, inside = np.random.default_rng(2), []
    for _ in range(300):
        mean, eofs = mean_and_eofs([cast(rng, DEPTHS[::4]) for _ in range(7)], 80)
        inside += [abs(cast(rng, DEPTHS[::4]) - mean)[:, 1] < 1.96 * np.linalg.norm(eofs, axis=0) for _ in range(10)]
    assert np.mean(inside) == pytest.approx(0.95, abs=0.015)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.lists(st.tuples(st.floats(10, 80), st.floats(0.1, 1)), min_size=1, max_size=12))
def test_short_casts_leave_no_step_and_order_does_not_matter(seed, ends_and_steps):
    rng = np.random.default_rng(seed)
    casts = [cast(rng, np.arange(step, end, step)) for end, step in [(80, 0.5), *ends_and_steps]]
    mean, eofs = mean_and_eofs(casts, 80)
    assert len(mean) <= 200 and mean[-1, 0] == max(rows[-1, 0] for rows in casts)
    anomalies = [mean[:, 1] + 10 * np.tanh((mean[:, 0] - 30) / 12), *eofs]
    assert (abs(np.diff(anomalies)) < 0.25 + 0.5 * np.diff(mean[:, 0])).all()
    assert all(map(np.array_equal, (mean, eofs), mean_and_eofs(casts[::-1], 80)))


def test_short_casts_do_not_shrink_the_deep_spread():
    rng = np.random.default_rng(3)
    casts = [cast(rng, DEPTHS[: 80 if index < 100 else 10]) for index in range(400)]
    true = np.linalg.norm(shapes(DEPTHS), axis=0)
    assert np.linalg.norm(mean_and_eofs(casts, 80)[1], axis=0) == pytest.approx(true, rel=0.15)


def test_noise_alone_gives_no_eof():
    rng = np.random.default_rng(4)
    assert not len(mean_and_eofs([np.column_stack([DEPTHS, rng.normal(1500, 0.05, 80)]) for _ in range(12)], 80)[1])


def test_the_profile_goes_below_the_seabed_but_only_the_water_ranks_eofs():
    rng, depths = np.random.default_rng(5), np.arange(1.0, 1000)
    casts = [cast(rng, depths) + np.outer(depths > 200, [0, 30 * rng.normal()]) for _ in range(20)]
    mean, eofs = mean_and_eofs(casts, 80)
    assert mean[-1, 0] == 999 and len(eofs) == 2


def test_lists_and_patterns_give_one_ocean(folder):
    (folder / "._Cast00.csv").write_bytes(b"\0")
    config = load(folder, "'*.csv'")
    assert config == load(folder, "['Cast0[4-7].csv', 'Cast00.csv', '**/Cast0?.csv']")
    assert len(files_of(folder / "site.toml")) == 9 and len(config.ocean.sound_speed_eofs) == 2


def test_a_name_that_looks_like_a_pattern_is_that_file(tmp_path):
    (folder := tmp_path / "trial [a]").mkdir()
    save(folder, [[[0, 1500], [80, 1490]], [[0, 1510], [80, 1490]]], "c[{}].csv")
    assert load(folder, "'c[1].csv'").ocean.sound_speed == ((0, 1510), (80, 1490))
    assert load(folder, "'c*.csv'").ocean.sound_speed == ((0, 1505), (80, 1490))


def test_only_enough_distinct_casts_replace_the_default_spreads(folder):
    def spreads(*arguments):
        uncertainty = load(folder, *arguments).uncertainty
        return uncertainty.upper_speed_m_s, uncertainty.thermocline_depth_m

    assert spreads("'Cast0[0-6].csv'") == (0, 0) and spreads("'Cast*'", "uncertainty.upper_speed_m_s = 1") == (1, 0)
    assert spreads("'Cast*'", "ocean.sound_speed_eofs = []") == (3, 2)
    (folder / "copy.csv").write_bytes((folder / "Cast00.csv").read_bytes())
    assert spreads("['Cast0[0-5].csv', 'copy.csv']") == (3, 2)


def test_known_keeps_what_the_casts_give(folder):
    config = load(folder, more="uncertainty.known = true", depth_m=150)
    assert len(config.ocean.sound_speed_eofs) == 2
    assert config.half_widths().keys() == {"deep_speed_m_s", "deep_bend_m_s", "profile_eof_1", "profile_eof_2"}


def test_a_new_profile_drops_the_eofs_of_the_old(folder):
    more = "[conditions]\nloud.signal.snr_db = 0\none.ocean.sound_speed = 'Cast03.csv'\n"
    config = load(folder, more=more + "even.ocean.sound_speed = [[0, 1500]]")
    counts = [len(under_condition(config, name).ocean.sound_speed_eofs) for name in ("loud", "one", "even")]
    assert counts == [2, 0, 0]
    load(folder, "[[0, 1500], [80, 1490]]", "ocean.sound_speed_eofs = [[1, 0]]")
    (child := folder / "child.toml").write_text("base = 'site.toml'\nocean.sound_speed = [[0, 1510], [80, 1490]]")
    assert read_config(child).ocean.sound_speed_eofs == ()


def test_a_bad_cast_is_named(folder, caplog):
    save(folder, [np.column_stack([DEPTHS, np.full(80, 1440)])], "Cast_lake.csv")
    load(folder)
    assert "Cast_lake.csv is" in caplog.text and caplog.text.count("from the other casts") == 1
    (folder / "Cast05.csv").write_text("depth_m,speed_m_s\n0,1500\n40,15000\n")
    for names, cause in [("'Cast*'", r"Cast05\.csv, line 3"), ("'x*'", "there is no"), ("['C*', [0, 1]]", "both")]:
        with pytest.raises(HcalocError, match=cause):
            load(folder, names)


def test_two_real_casts_differ_by_one_eof(tmp_path):
    first, second = (np.loadtxt(path)[:, [0, 3]] for path in sorted(outside_data("ctd").glob("i96[12][25].prn")))
    ocean = load(tmp_path, "'*.prn'", f"data_dir = '{outside_data('ctd')}'", 60).ocean
    (depths, speeds), (eof,) = np.array(ocean.sound_speed).T, np.array(ocean.sound_speed_eofs)
    both = depths <= min(first[-1, 0], second[-1, 0])
    one, other = (np.interp(depths[both], *rows.T) for rows in (first, second))
    assert speeds[both] == pytest.approx((one + other) / 2, abs=0.01)
    assert abs(np.corrcoef(eof[both], one - other)[0, 1]) > 0.999
