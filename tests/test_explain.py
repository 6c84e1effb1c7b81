"""What lies behind a row, in sound that the package did not render."""

import re

import independent
import numpy as np
import pytest
import soundfile
from helpers import hcaloc, refused, succeeded

from hcaloc_py import api
from hcaloc_py.inference import reasons

SITE = {
    "uncertainty": {"known": True, "seabed_speed_m_s": 30},
    "array": {"sensors": 16, "radius_m": 60},
    "signal": {"tones": 5, "band_hz": [80, 200], "sample_rate_hz": 500, "frame_samples": 1000, "snapshots": 6},
    "source": {"range_km": [2, 4]},
}
SITE["signal"] |= {"snr_db": 15, "snr_over": "bin"}


@pytest.fixture(scope="module")
def model():
    return api.model_from_config(SITE)


@pytest.fixture(scope="module")
def sound(model):
    return independent.render(model.config, (70, 3, 2, 100), 20, 120, 500)


def explained(model, sound, time=60, **options):
    return api.explain(model, sound, time, sample_rate_hz=500, **options)


@pytest.mark.parametrize("time_s", [0, 61.2, 120])
def test_it_is_the_row_that_locate_gives_with_its_peaks(model, sound, time_s):
    found, track = explained(model, sound, time_s), api.locate(model, sound, sample_rate_hz=500)
    row, arrays = abs(track["time_s"] - time_s).argmin(), found.arrays
    place = [track[title][row] for title in ("azimuth_deg", "range_km", "depth_m")]
    assert found.time_s == track["time_s"][row] and found.status == "ok"
    assert (abs(arrays["position"] - place) < 0.5 * arrays["errors"]).all()
    depth, cell = np.unravel_index(arrays["ambiguity"].argmax(), arrays["ambiguity"].shape)
    assert abs(arrays["ranges_km"][cell] - place[1]) < 0.1 and abs(arrays["depths_m"][depth] - 20) < 3
    assert 0.8 < arrays["peaks"][0, 2] < 1.05 and (np.diff(arrays["peaks"][:, 2]) <= 0).all()
    assert arrays["azimuths_deg"][arrays["bearing_scan"].argmax()] == pytest.approx(place[0], abs=1)
    assert 10 * np.log10(np.mean(10 ** (arrays["tone_snr_db"] / 10))) == pytest.approx(15, abs=2.5)
    assert abs(arrays["ocean_offsets"]) < 4 * arrays["ocean_errors"] and arrays["ocean_half_widths"] == 30


def test_a_sensor_that_is_wrong_and_a_tone_that_is_foreign_stand_out(model, sound):
    times_s = np.arange(len(sound))[:, None] / 500
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, 16)
    sound = sound * np.where(np.arange(16) == 4, -1, 1) + 0.012 * np.sin(2 * np.pi * 139.84 * times_s + phases)
    arrays = explained(model, sound).arrays
    assert abs(np.angle(arrays["sensor_residual"], deg=True)).argmax() == 4 and arrays["sensor_residual"][4].real < 0
    assert np.nanargmin(arrays["tone_fit"]) == 2


def test_each_rejection_has_its_reason(model, sound):
    far = independent.render(model.config, (70, 4.7, 0, 0), 20, 40, 500)
    noise = independent.render(model.config, (70, 3, 0, 0), 20, 40, 500, level=0)
    assert explained(model, far, 20).reason.startswith("outside_model: the best position is beyond source.range_km")
    assert explained(model, noise, 20).reason.startswith("no_source: noise alone")
    shuffled = explained(model, sound[:, np.random.default_rng(1).permutation(16)])
    assert shuffled.status == "poor_fit" and re.search(r"at least \d\d% of the signal", shuffled.reason)
    assert len(shuffled.arrays["check_subjects"]) == len(reasons._WORDS)


def test_spectra_calls_and_a_second_source_are_explained(model):
    *_, track = api.dataset(SITE | {"tracks": {"test": 3, "frames": 9, "sources": [{}, {"level_db": 10}]}}, "test")
    for source, truth in zip((2, 1), track["all_truth"]):
        found = api.explain(model, track, track["time_s"][4], source=source)
        assert found.arrays["position"] == pytest.approx(truth[4], abs=0.5) and "of 2" in found.notes[0]
    call = independent.call(model.config, (200, 2.6, 12), (90, 190), 1.5, 8, 500, start_s=4)
    call = independent.in_noise(call, 10, 100, 500, np.random.default_rng(0))
    found = explained(api.configured(model, spectrum="calls"), call, 3)
    assert found.time_s == pytest.approx(4.8, abs=0.4) and found.arrays["position"] == pytest.approx(
        [200, 2.6, 12], abs=0.5
    )


def test_the_command_writes_its_page_and_arrays_and_keeps_a_users_files(model, sound, tmp_path):
    api.save_model(model, tmp_path / "model")
    soundfile.write(wav := tmp_path / "<b>_20240517T093000Z.wav", sound, 500)
    explain = "explain", "--model", "model", wav, "-o", "a.html", "--arrays", "a.npz", "--time"
    for time in ("2024-05-17T09:31:00Z", 60):
        assert succeeded(hcaloc(*explain, time, cwd=tmp_path)).startswith("60.0 s is ok")
    page = (tmp_path / "a.html").read_text()
    assert (
        page.count("data:image/png") == 5
        and "<b>" not in page
        and "09:31:00" in page
        and "http" not in page.split("base64")[0]
    )
    with np.load(tmp_path / "a.npz") as stored:
        assert stored["status"] == "ok" and stored["ambiguity"].ndim == 2
        np.savez(tmp_path / "mine.npz", **stored, mine=1)
    with pytest.raises(api.HcalocError, match="--force"):
        api.explain(model, wav, 60, arrays=tmp_path / "mine.npz")
    assert "from 0 to 120 s" in refused(hcaloc(*explain, 500, cwd=tmp_path))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "noon"}, "not a time"),
        ({"time": "2024-05-17T09:31Z"}, "--start"),
        ({"source": 2}, "no source 2"),
        ({"time": np.nan}, "no window"),
    ],
)
def test_bad_options_are_named(model, sound, options, words):
    with pytest.raises(api.HcalocError, match=words):
        explained(model, sound, **options)
