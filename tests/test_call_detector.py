"""Finding short sounds with no model, and the taper that keeps loud sound out of the bins in use."""

import numpy as np
import pytest
import soundfile
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import chirp, lfilter

from hcaloc_py.frontend.calls import CallDetector
from hcaloc_py.frontend.inputs import open_recordings

RATE_HZ, BAND_HZ = 800, (10, 300)


def noise(duration_s, channels=8, seed=0):
    return np.random.default_rng(seed).standard_normal((round(duration_s * RATE_HZ), channels), np.float32)


def with_sweep(sound, start_s, duration_s, low_hz, high_hz, snr_db=0):
    """In unit white noise. Its SNR is over its own band, or over 10 Hz."""
    times_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    size = np.sqrt(4 * max(high_hz - low_hz, 10) / RATE_HZ * 10 ** (snr_db / 10))
    sound[round(start_s * RATE_HZ) :][: len(times_s)] += size * chirp(times_s, low_hz, duration_s, high_hz)[:, None]
    return sound


def calls_in(sound, chunk=4001):
    detector = CallDetector(RATE_HZ, BAND_HZ)
    for start in range(0, len(sound), chunk):
        detector.feed(sound[start : start + chunk].astype(np.float32))
    return detector.finish()


def nuisance(kind, duration_s, channels=8, seed=0):
    rng, sound = np.random.default_rng(seed + 1000), noise(duration_s, channels, seed)
    times_s = np.arange(len(sound))[:, None] / RATE_HZ
    if kind == "coloured":
        sound += 3 * lfilter([1], [1, -1.9, 0.905], noise(duration_s, channels, seed + 1), axis=0)
    if kind == "ship":
        sound += 10 * noise(duration_s, 1, seed + 1)
    if kind == "tones":
        for hz, size, swing_hz, period_s in (50, 300, 0, 1), (97, 30, 6, 40), (170, 1, 10, 90), (240, 300, 2, 15):
            turns = hz * times_s + swing_hz * period_s / (2 * np.pi) * np.sin(2 * np.pi * times_s / period_s)
            sound += size * np.cos(2 * np.pi * (turns + rng.random(channels)))
    if kind == "snaps":
        count = round(duration_s)
        sound[rng.integers(len(sound), size=count), rng.integers(channels, size=count)] += 10 ** rng.uniform(
            0, 4, count
        )
    return sound


@pytest.mark.parametrize("kind", ["white", "coloured", "ship", "tones", "snaps"])
def test_noise_holds_no_call(kind):
    sound = nuisance(kind, 300)
    assert not calls_in(sound) and not calls_in(sound[: 4 * RATE_HZ])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.1, 5), st.floats(20, 150), st.floats(0, 120), st.floats(12, 60), st.floats(1, 110))
def test_a_call_is_found_once_with_its_time_and_band(duration_s, low_hz, width_hz, snr_db, start_s):
    (call,) = calls_in(with_sweep(noise(120, 6), start_s, duration_s, low_hz, low_hz + width_hz, snr_db))
    assert (call.start_s, call.end_s) == pytest.approx((start_s, start_s + duration_s), abs=0.3)
    # An abrupt call of T seconds has 0.5% of its energy beyond 20 / T hertz.
    assert (call.low_hz, call.high_hz) == pytest.approx((low_hz, low_hz + width_hz), abs=15 + 20 / duration_s)


@pytest.mark.parametrize("band_hz", [(110, 275), (200, 200), (15, 25)])
def test_a_call_may_fill_most_of_a_clip(band_hz):
    (call,) = calls_in(with_sweep(noise(3, 20), 0.5, 2, *band_hz, snr_db=6))
    assert call.time_s == pytest.approx(1.5, abs=0.1) and call.snr_db == pytest.approx(
        4, abs=3
    )  # the slices widen a narrow band


def test_calls_are_found_among_tones_and_bad_channels_whatever_the_chunks():
    sound, starts_s = nuisance("tones", 150), np.arange(3, 145, 7)
    for start_s in starts_s:
        with_sweep(sound, start_s, 1.5, 110, 275, 3)
    sound[:, 0], sound[5000, 1] = 0, np.nan
    for chunk in (777, len(sound)):  # the loud tones hide the ends of each sweep
        assert [call.time_s for call in calls_in(sound, chunk)] == pytest.approx(starts_s + 0.75, abs=0.75)


def test_silence_a_scrap_and_a_long_sound_are_no_calls():
    assert not calls_in(0 * noise(20)) and not calls_in(noise(0.1)) and not calls_in(noise(0.5))
    assert not calls_in(with_sweep(noise(60), 20, 12, 100, 100, 20))


@pytest.mark.parametrize("kind", ["tone", "steep"])
def test_loud_sound_does_not_leak_into_a_tones_bins(kind, tmp_path):
    config = make_config(
        array={"sensors": 4}, signal={"frequencies_hz": [100], "snapshots": 4}, recording={"spectrum": "tones"}
    )
    times_s = np.arange(25 * RATE_HZ)[:, None] / RATE_HZ
    wanted = np.cos(2 * np.pi * 100 * times_s) * np.ones(4)
    if kind == "tone":
        loud = 1000 * np.cos(2 * np.pi * (110.07 * times_s + np.arange(4) / 4))
    else:  # 90 dB louder, and falling by 24 dB an octave from 1 Hz
        loud = lfilter([1], np.poly([np.exp(-2 * np.pi / RATE_HZ)] * 4), noise(25, 4).astype(float), axis=0)
        loud *= 2e4 / loud.std()
    values = []
    for sound in (wanted, wanted + loud):
        soundfile.write(tmp_path / "a.wav", sound / 1e5, RATE_HZ, "FLOAT")
        values.append(next(open_recordings([tmp_path / "a.wav"], config)[""].blocks()).observation.values[:, 0, :, 0])
    clean, found = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in values)
    assert (1 - abs(np.vecdot(clean, found)) ** 2).max() < 0.005
