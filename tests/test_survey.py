"""A first look at recordings that are made in closed form."""

import re
import tomllib

import numpy as np
import plain_sea as sea
import pytest
from helpers import hcaloc, make_config, refused, succeeded
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.config.geometry import wrapped

RING = sea.ring(24, 100)


def surveyed(sound, positions=None, **options):
    (found,) = api.survey(sound, positions, sample_rate_hz=sea.RATE_HZ, **options).recordings
    return found


def tones_of(found):
    return np.sort(np.concatenate([[], *(group.tones["frequency_hz"] for group in found.groups)]))


def on_bearing(found, azimuth_deg):
    (group,) = [group for group in found.groups if abs(wrapped(group.azimuth_deg - azimuth_deg)) < 2]
    return group


@pytest.fixture(scope="module")
def busy():
    """Two tonal sources, a ship, a whale, hum, and three bad channels."""
    sound = sea.noise(240, len(RING), 1) + sea.ship(240, RING, 300, 5, 2)
    for frequency_hz in (112.3, 148.0, 235.7):
        sea.tone(sound, frequency_hz, 10, sea.leads_s(RING, 40, 8))
    for frequency_hz in (71.4, 178.5):
        sea.tone(sound, frequency_hz, 14, sea.leads_s(RING, 205, 5), wander=0.006)
    for start_s in (30, 101, 237.9):
        sea.sweep(sound, start_s, sea.leads_s(RING, 125, 10), 3)
    sea.tone(sound, 50.02, 15, np.zeros(len(RING)))
    sea.tone(sound[:, 8:9], 410, 25, np.zeros(1))
    sound[:, 2] *= 1e-3
    sound[:, 5] = sound[:, 5].clip(-2, 2)
    sound[:1000, 11] = np.nan
    return sound


def test_each_source_is_on_its_own_bearing_and_each_fault_is_named(busy):
    found = surveyed(busy, RING)
    assert len(found.groups) == 3
    assert on_bearing(found, 40).tones["frequency_hz"] == pytest.approx([112.3, 148.0, 235.7], abs=0.05)
    wandering = on_bearing(found, 205).tones
    assert wandering["low_hz"] == pytest.approx(0.994 * np.array([71.4, 178.5]), abs=0.15)
    assert wandering["high_hz"] == pytest.approx(1.006 * np.array([71.4, 178.5]), abs=0.15)
    assert on_bearing(found, 125).calls["start_s"] == pytest.approx([30, 101, 237.9], abs=0.3)
    assert found.electrical["cause"].tolist() == ["mains hum", "channel 9 alone"]
    faults = {int(n): str(word) for n, word in zip(found.channels["channel"], found.channels["health"]) if word != "ok"}
    assert faults == {3: "dead", 6: "clipped", 12: "NaN or infinite"}
    loudest_deg = found.look.pictures.bearing_record.argmax(axis=1) / 2
    assert np.median(loudest_deg) == pytest.approx(300, abs=1)
    pasted = [make_config(**tomllib.loads(on_bearing(found, each).config)) for each in (40, 205, 125)]
    assert pasted[0].signal.tones_hz == pytest.approx([112.3, 148.0, 235.7], abs=0.05)
    assert pasted[1].signal.find_tones and pasted[2].recording.spectrum == "calls"
    assert pasted[2].signal.band_hz == pytest.approx((110, 275), abs=15)


def test_the_command_writes_a_page_and_goes_on_past_a_bad_file(busy, tmp_path):
    names = [tmp_path / f"<b>_20240517_09{minute:02d}00.wav" for minute in range(4)]
    for name, part in zip(names, np.split(busy, 4)):
        sea.save(name, part)
    names[2].write_bytes(b"not sound")
    table, page = sea.save_table(tmp_path / "ring.csv", RING), tmp_path / "first.html"
    result = hcaloc("survey", *names, "--sensors", table, "-o", page)
    assert "1 skipped" in refused(result)
    assert (
        "180.0 s with 1 gap, from 2024-05-17T09:00:00" in result.stdout and "Bearing 40 deg: 3 tones" in result.stdout
    )
    text = page.read_text()
    assert text.count("data:image/png") == 4 and "<b>" not in text and not re.search("https?:", text)
    page.write_text("mine")
    with pytest.raises(api.HcalocError, match="would be lost"):
        api.survey(names, page=page)


def test_each_line_of_a_list_and_files_side_by_side_are_read(busy, tmp_path):
    files = [sea.save(tmp_path / f"ch{channel}.wav", busy[:60_000, channel]) for channel in (0, 1, 3, 4)]
    assert "4 channels at 1000 Hz, 60.0 s" in api.survey(files).recordings[0].facts
    sea.save(tmp_path / "a.wav", busy[:3000]), sea.save(tmp_path / "b.wav", busy[28_000:34_000])
    (tmp_path / "wav.scp").write_text("quiet a.wav\nwhale b.wav\n")
    assert re.search(
        r"quiet: .*whale: .*Bearing unknown: .*1 call", succeeded(hcaloc("survey", tmp_path / "wav.scp")), re.S
    )


@pytest.mark.parametrize("sensors", [1, 4, 24])
def test_noise_of_any_shape_has_no_tones(sensors):
    steep = sea.shaped(sea.noise(200, sensors, 3), lambda hz: 1 + 3e3 / (1 + hz / 5) ** 2 + 10 * (hz > 400))
    found = surveyed(steep + sea.ship(200, RING[:sensors], 10, 30, 4))
    assert not found.groups and not len(found.electrical["cause"])


def test_tones_are_found_under_a_ship_and_over_its_own_noise_and_beside_a_loud_one():
    sound = sea.noise(200, len(RING), 5) + sea.ship(200, RING, 300, 15, 6)
    for frequency_hz, level_db, azimuth_deg in (131, 8, 80), (190, 8, 80), (160, 29, 300), (350, 70, 200), (356, 8, 80):
        sea.tone(sound, frequency_hz, level_db, sea.leads_s(RING, azimuth_deg, 5))
    found = surveyed(sound, RING)
    for azimuth_deg, frequencies_hz in (80, [131, 190, 356]), (300, [160]), (200, [350]):
        assert on_bearing(found, azimuth_deg).tones["frequency_hz"] == pytest.approx(frequencies_hz, abs=0.1)
    assert len(tones_of(found)) == 5
    assert on_bearing(found, 200).tones["snr_db"] == pytest.approx(70, abs=8)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(60, 450), st.floats(0, 360), st.floats(-25, 25), st.integers(0, 99))
def test_a_tone_is_at_its_frequency_level_and_bearing_in_any_unit(frequency_hz, azimuth_deg, exponent, seed):
    positions = np.random.default_rng(seed).uniform([-60, -60, 40], [60, 60, 50], (16, 3))
    sound = sea.noise(100, 16, seed)
    sea.tone(sound, frequency_hz, 15, sea.leads_s(positions, azimuth_deg, 6))
    (group,) = surveyed(sound * 10.0**exponent, positions).groups
    assert group.tones["frequency_hz"] == pytest.approx([frequency_hz], abs=0.03)
    assert group.tones["snr_db"] == pytest.approx([15], abs=1)
    assert abs(wrapped(group.azimuth_deg - azimuth_deg)) < 1


def test_a_line_has_two_bearings_and_a_vertical_array_has_none():
    for step, title in ([4, 0, 0], "Bearing 150, or 30 deg"), ([0, 0, 3], "No clear bearing"):
        positions = [0, 0, 20] + np.arange(16)[:, None] * step
        sound = sea.noise(60, 16, 7)
        sea.tone(sound, 163, 15, sea.leads_s(positions, 30, 6))
        assert [group.title for group in surveyed(sound, positions).groups] == [f"{title}: 1 tone"]


def test_silence_gives_a_page_and_bad_input_gives_its_mend(tmp_path):
    found = surveyed(np.zeros((9000, 4)), RING[:4], page=tmp_path / "silence.html")
    assert not found.groups and set(found.channels["health"]) == {"dead"}
    sound = sea.noise(9, 4, 0)
    for arguments, options, message in (
        ((sound[:100],), {}, "too few for a spectrum"),
        ((sound, RING), {}, "4 channels, and the array has 24"),
        ((sound,), {"band_hz": (600, 700)}, "holds nothing over 500"),
        ((sound,), {"band_hz": (300, 200)}, "low under high"),
        ((sound,), {"channels": [9]}, "count from 1"),
        (({"pressure": sound},), {}, "a survey is of sound"),
    ):
        with pytest.raises(api.HcalocError, match=message):
            surveyed(*arguments, **options)
