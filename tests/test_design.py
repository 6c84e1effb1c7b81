"""What `hcaloc design` foretells, against brute force and against sound that is located."""

import numpy as np
import pytest
import tomli_w
from helpers import hcaloc, refused, succeeded
from independent import render

from hcaloc_py import api
from hcaloc_py.config.load import merged

SITE = {
    "uncertainty": {"known": True},
    "array": {"sensors": 12, "radius_m": 30},
    "signal": {"tones": 4, "band_hz": [80, 170], "sample_rate_hz": 500, "frame_samples": 1000, "snapshots": 4},
    "source": {"range_km": [2, 4], "max_speed_m_s": 0},
}
SITE["signal"] |= {"snr_db": 10, "snr_over": "bin"}
PLUMB = merged(SITE, {"array": {"positions": [[0, 0, depth] for depth in range(8, 80, 8)]}})


def test_the_sidelobe_is_the_second_peak_of_a_fine_surface():
    (design,) = api.design([PLUMB])
    ranges_km, depths_m = np.linspace(2, 4, 401), np.linspace(3.5, 35, 43)
    field = api.replicas(PLUMB, 0, ranges_km, depths_m[:, None])
    field /= np.linalg.norm(field, axis=-1, keepdims=True)
    for position, foretold in zip(design.volume.positions[:8], design.volume.sidelobe):
        own = api.replicas(PLUMB, *position)
        surface = np.mean(abs(np.vecdot(field, own)) ** 2 / np.vecdot(own, own).real, axis=-1)
        around = np.lib.stride_tricks.sliding_window_view(np.pad(surface, 1), (3, 3)).max(axis=(2, 3))
        assert foretold == pytest.approx(np.sort(surface[surface == around])[-2], abs=0.05)
    assert np.isnan(design.summary["azimuth_bound_median_deg"]) and design.summary["heard_percent"] == 100


def test_a_grating_lobe_is_a_sidelobe_and_a_mirror_is_not():
    positions = [[15 * sensor, 0, 8 + 8 * (4 * sensor % 9)] for sensor in range(9)]
    line = merged(SITE, {"array": {"positions": positions}, "signal": {"frequencies_hz": [100, 200]}})
    (design,) = api.design([line], azimuth_deg=170)
    places, foretold = design.section.positions[::4, ::7].reshape(-1, 3), design.section.sidelobe[::4, ::7].ravel()
    # The main lobe is at 170 degrees, and its mirror at 10.
    own, others = api.replicas(line, *places.T), api.replicas(line, np.arange(200, 271)[:, None], *places.T[1:])
    lobes = np.mean(abs(np.vecdot(own, others)) ** 2 / (np.vecdot(own, own) * np.vecdot(others, others)).real, axis=-1)
    lobes = lobes.max(axis=0)
    assert (foretold > lobes - 0.05).all() and foretold.max() < 0.999
    high = lobes > 0.85  # over any sidelobe in range and depth
    assert high.any() and foretold[high] == pytest.approx(lobes[high], abs=0.05)


def test_the_bound_is_that_of_the_whole_family():
    site = merged(SITE, {"uncertainty": {"seabed_speed_m_s": 30, "water_depth_m": 1}, "signal": {"sliding": True}})
    (design,) = api.design([site], snr_db=0)
    assert design.section.bound == pytest.approx(api.bound(site, *design.section.positions.T, 0).swapaxes(0, 1), 0.05)


def test_levels_follow_the_sonar_equation_and_say_where_a_source_is_heard():
    (design,) = api.design([SITE], source_level_db=116, noise_level_db=70)
    places = design.volume
    loss_db = -10 * np.log10(np.mean(10 ** (-api.transmission_loss(SITE, *places.positions.T) / 10), axis=(1, 2)))
    # A bin is half a hertz wide, and the taper costs 0.33 dB.
    assert places.snr_db == pytest.approx(116 - loss_db - 70 + 10 * np.log10(2) - 0.33, abs=0.02)
    assert 20 < design.summary["heard_percent"] < 80
    least_db = np.quantile(places.snr_db, 1 - places.heard.mean())
    for more_db, heard in ((-3, False), (3, True)):
        model = api.model_from_config(merged(SITE, {"signal": {"snr_db": least_db + more_db + 0.33}}))
        track = api.locate(model, render(model.config, (70, 3, 0, 0), 20, 60, 500), sample_rate_hz=500)
        assert np.mean((track["status"] != "no_source") == heard) > 0.8


def test_the_page_keeps_names_as_text_and_spares_other_files(tmp_path):
    paths = [tmp_path / "<b>$^$.toml", tmp_path / "=plumb.toml"]
    for path, site in zip(paths, (SITE, PLUMB)):
        path.write_text(tomli_w.dumps(site))
    table = succeeded(hcaloc("design", *paths, "-o", page := tmp_path / "page.html")).splitlines()
    assert [line.partition(",")[0] for line in table] == ["array", "<b>$^$", "'=plumb"]
    assert "<th>&lt;b&gt;$^$</th>" in page.read_text() and page.read_text().count("data:image/png") == 2
    api.design([PLUMB], source_level_db=0, noise_level_db=70, page=page)  # heard nowhere
    assert "&lt;b&gt;" not in page.read_text()
    page.write_text("<html>mine")
    assert "--force" in refused(hcaloc("design", *paths, "-o", page))


@pytest.mark.parametrize(
    ("configs", "options", "words"),
    [
        ([SITE], {"source_level_db": 120}, "both a source level and a noise level"),
        ([SITE], {"source_level_db": 120, "noise_level_db": np.nan}, "levels must be"),
        ([SITE], {"depth_m": 70}, "^array 1: 70 m is outside"),
        ([SITE] * 9, {}, "from 1 to 8"),
        (["a.toml", "a.toml"], {}, "given twice"),
        (SITE, {}, "in a list"),
    ],
)
def test_bad_options_are_named(configs, options, words):
    with pytest.raises(api.HcalocError, match=words):
        api.design(configs, **options)
