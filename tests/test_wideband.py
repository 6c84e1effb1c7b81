"""Broadband sources over the whole band, and calls, in sound that the package did not render."""

import independent
import numpy as np
import pytest
import soundfile
from helpers import KNOWN_OCEAN, hcaloc, read_rows, succeeded
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.taper import decorrelator, tukey

SITE = """
uncertainty.known = true
array.sensors = 24
signal = { band_hz = [100, 200], tones = 8 }
source.range_km = [10, 13]
"""
RATE_HZ, BAND_HZ, PLACE, OTHER = 450, (110, 190), (73.2, 11.31, 21.0), (251.0, 12.4, 9.0)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("wideband") / "site.toml"
    path.write_text(SITE)
    return path


@pytest.fixture(scope="module")
def model(site):
    return api.model_from_config(site)


def misses(track, truth):
    """(row, 3) errors, and their standard errors."""
    found = np.column_stack([track[title] for title in ("azimuth_deg", "range_km", "depth_m")])
    errors = np.column_stack([track[title] for title in ("azimuth_se_deg", "range_se_km", "depth_se_m")])
    return abs(wrapped(found - truth)), errors


def sweeps(config, places, clip_s=8):
    return np.vstack([independent.call(config, place, BAND_HZ, 1.5, clip_s, RATE_HZ) for place in places])


def in_noise(sound, snr_db=0):
    return independent.in_noise(sound, snr_db, np.ptp(BAND_HZ), RATE_HZ, np.random.default_rng(1))


def calls_in(model, sound, rate_hz=RATE_HZ):
    return api.locate(api.configured(model, spectrum="calls"), sound, sample_rate_hz=rate_hz)


def test_a_still_source_of_noise_is_at_the_bound_of_the_whole_band(model):
    track = api.locate(model, independent.broadband(model.config, PLACE, -15, 130, RATE_HZ), sample_rate_hz=RATE_HZ)
    missed, errors = misses(track, PLACE)
    assert set(track["status"]) == {"ok"} and (missed < 3.5 * errors).all()
    assert errors.mean(axis=0) == pytest.approx(independent.bound(model.config, PLACE, -15, 87), rel=0.3)


def test_a_moving_source_of_noise_is_within_its_errors(model):
    path = 359.8, 11.5, 4.0, 60.0
    track = api.locate(model, independent.passing(model.config, path, 18, -15, 130, RATE_HZ), sample_rate_hz=RATE_HZ)
    # A row is the source's range now, and the bearing of its sound.
    now = independent.course(track["time_s"], *path)
    then = independent.course(track["time_s"] - abs(now) / 1530, *path)
    missed, errors = misses(track, np.column_stack([np.angle(then, deg=True), abs(now) / 1000, np.full(len(now), 18)]))
    assert set(track["status"]) == {"ok"} and (missed < 4 * errors).all()
    assert (missed.mean(axis=0) < [0.02, 0.02, 0.5]).all()


def test_each_call_has_one_row_and_each_caller_one_number():
    model, places = api.model_from_config({"uncertainty": KNOWN_OCEAN}), [PLACE, OTHER, PLACE, OTHER]
    sound = np.vstack([independent.call(model.config, place, (110, 275), 1.5, 8, 700) for place in places])
    track = calls_in(model, independent.in_noise(sound, 0, 165, 700, np.random.default_rng(1)), 700)
    missed, errors = misses(track, places)
    assert track["time_s"] == pytest.approx(1.85 + 8 * np.arange(4), abs=0.4)
    assert track["source"].tolist() == [1, 2, 1, 2] and set(track["status"]) == {"ok"}
    assert (missed < 4 * errors).all() and (missed.mean(axis=0) < [0.01, 0.01, 0.3]).all()


def test_a_call_is_not_put_on_a_louder_ship(model):
    ship = independent.heard(
        model.config, OTHER, np.random.default_rng(2).standard_normal(24 * RATE_HZ), RATE_HZ, (99, 201)
    )
    track = calls_in(model, in_noise(2 * sweeps(model.config, [PLACE] * 3) + 2.5 * ship))
    missed, errors = misses(track, PLACE)
    assert track["status"].tolist() == ["ok"] * 3 and (missed < 4 * errors).all()


def test_a_clip_of_three_seconds_from_the_command_line(site, model, tmp_path):
    sound = in_noise(sweeps(model.config, [PLACE], 3.5))[RATE_HZ // 2 :]
    soundfile.write(tmp_path / "clip.wav", sound, RATE_HZ)
    succeeded(hcaloc("locate", "--config", site, "--spectrum", "calls", "clip.wav", "-o", "a.csv", cwd=tmp_path))
    (row,) = read_rows(tmp_path / "a.csv")
    assert row["status"] == "ok" and (misses(row, PLACE)[0] < [0.03, 0.02, 0.6]).all()


def test_noise_has_no_call_and_a_scrap_or_a_fixed_system_is_refused(site, model, caplog):
    noise = in_noise(np.zeros((60 * RATE_HZ, 24), np.float32))
    assert calls_in(model, noise)["status"].tolist() == ["no_source"] and "no call was found" in caplog.text
    with pytest.raises(api.HcalocError, match="Give 1 s or more"):
        calls_in(model, noise[:200])
    adaptive = api.load_config(site).model_dump() | {"mfp": {"processor": "mvdr"}}
    with pytest.raises(api.HcalocError, match="cannot locate calls"):
        calls_in(api.model_from_config(adaptive, "mfp"), noise)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(64, 300), st.integers(1, 15), st.integers(0, 15))
def test_neighbouring_bins_of_tapered_white_noise_are_made_independent(length, count, first):
    taper = tukey(length, 0.2)
    bins = np.fft.fft(np.diag(taper))[:, first : first + count] @ decorrelator(taper, count, length)
    assert bins.conj().T @ bins / np.sum(taper**2) == pytest.approx(np.eye(count), abs=0.2)
