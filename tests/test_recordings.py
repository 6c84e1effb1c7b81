"""Locating recordings and spectra, right by default."""

import json

import numpy as np
import pytest
import soundfile
from helpers import RECIPE, hcaloc, make_config, read_rows, refused, succeeded
from independent import course, render
from scipy.io import savemat
from scipy.signal import resample_poly

from hcaloc_py import api, observation
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.base import Model

FREE = RECIPE / "conf" / "free.toml"
MOVING, DEPTH_M = (359.2, 12.0, 5.0, 50.0), 22.0
ONE_WINDOW = 90_000
MOVING_LIMITS, STILL_LIMITS = [0.05, 0.05, 1], [0.01, 0.005, 0.5]


@pytest.fixture(scope="module")
def model():
    return api.model_from_config(FREE)


@pytest.fixture(scope="module")
def sound(model):
    return render(model.config, MOVING, DEPTH_M)


@pytest.fixture
def wav(tmp_path):
    def write(samples, name="a.wav", rate_hz=1000, **options):
        soundfile.write(tmp_path / name, samples, rate_hz, **options)
        return tmp_path / name

    return write


def positions(track):
    return np.column_stack([track["azimuth_deg"], track["range_km"], track["depth_m"]])


def mae(track, path=MOVING, depth_m=DEPTH_M):
    place = course(track["time_s"], *path)
    truth = np.column_stack([np.angle(place, deg=True), abs(place) / 1000, np.full(len(place), depth_m)])
    return abs(wrapped(positions(track) - truth)).mean(axis=0)


def test_a_source_at_five_metres_a_second_crosses_north(model, sound, wav):
    track = api.locate(model, wav(sound))
    assert (mae(track) < MOVING_LIMITS).all()
    assert track["time_s"] == pytest.approx(5.461 * np.arange(8, 14), rel=0.001)


def test_a_still_source(model, wav):
    path = (200, 17, 0, 0)
    assert (mae(api.locate(model, wav(render(model.config, path, 9))), path, 9) < STILL_LIMITS).all()


def test_every_way_to_store_a_recording_gives_one_track(model, sound, wav, tmp_path, monkeypatch):
    expected = positions(api.locate(model, wav(sound, subtype="FLOAT")))
    sensors = [wav(channel, f"ch{number}.wav") for number, channel in enumerate(sound.T, 1)]
    (tmp_path / "wav.scp").write_text("one a.wav\n")
    ways = [
        wav(sound + 0.3, "offset.wav", subtype="PCM_24"),
        wav(sound, "b.rf64", subtype="PCM_32"),
        wav(sound, "c.w64"),
        [wav(sound[:50_001], "first.wav"), wav(sound[50_001:], "second.wav")],
        sorted(sensors, key=str),
        tmp_path / "wav.scp",
        wav(resample_poly(sound, 2205, 1000), "fast.wav", 2205),
    ]
    for way in ways:
        assert (abs(positions(api.locate(model, way)) - expected) < [0.02, 0.003, 0.1]).all(), way
    mapped = api.configured(model, channels=range(51, 1, -1))
    assert positions(api.locate(mapped, wav(np.hstack([sound, sound[:, :1]])[:, ::-1]))) == pytest.approx(
        expected, abs=0.01
    )


def test_blocks_join_without_a_seam(model, wav, monkeypatch):
    path = wav(render(model.config, MOVING, DEPTH_M, duration_s=200))
    whole = api.locate(model, path)
    monkeypatch.setattr(observation, "_BLOCK_ESTIMATES", 8)
    parts = api.locate(model, path)
    assert np.array_equal(parts["time_s"], whole["time_s"])
    assert (abs(positions(parts) - positions(whole)) < [0.003, 0.003, 0.1]).all()


def test_a_dead_majority_is_pointed_out_and_can_be_excluded(model, sound, wav, caplog):
    sound = sound[:ONE_WINDOW]
    spoiled = sound.copy()
    spoiled[:, ::3], spoiled[:, 1::3] = np.split(1e-4 * sound[::-1, :34] * np.resize([1, -1], (len(sound), 1)), 2, 1)
    path = wav(spoiled, subtype="FLOAT")
    assert "ok" not in api.locate(model, path)["status"] and "--exclude" in caplog.text
    found = api.locate(api.configured(model, exclude=[n for n in range(1, 51) if n % 3]), path)
    assert (abs(positions(found) - positions(api.locate(model, wav(sound)))) < [0.02, 0.02, 1]).all()


def test_no_output_replaces_a_file_that_the_config_names(tmp_path, sound, wav):
    (tmp_path / "ctd.csv").write_text(cast := "0,1520\n80,1500\n")
    (tmp_path / "base.conf").write_text("ocean = { water_depth_m = 80, sound_speed = 'ctd.csv' }")
    (tmp_path / "site.toml").write_text("base = 'base.conf'\nuncertainty.known = true")
    for name in ("ctd.csv", "base.conf"):
        for command in (["locate", wav(sound), "-o"], ["simulate", "new.wav", "--truth"]):
            assert "would be lost" in refused(hcaloc(*command, name, "--config", "site.toml", cwd=tmp_path))
    assert (tmp_path / "ctd.csv").read_text() == cast


def test_bad_channels_are_named_and_left_out(model, sound, wav, caplog):
    spoiled = sound.copy()
    spoiled[:, 4], spoiled[:, 17], spoiled[:, 30] = 0.01, sound[:, 17].clip(-0.02, 0.02), 30 * sound[::-1, 0]
    spoiled[70_000, 40] = np.nan
    clean, found = (api.locate(model, wav(samples, subtype="FLOAT")) for samples in (sound, spoiled))
    assert all(
        f"channel {text}" in caplog.text for text in ("5 is dead", "18 is clipped", "31 is very loud", "41 is NaN")
    )
    assert len(caplog.records) == 4 and (abs(positions(found) - positions(clean)) < [0.002, 0.001, 0.1]).all()


@pytest.mark.parametrize("gain", [1, 0])
def test_noise_or_silence_gives_no_position(model, wav, gain):
    track = api.locate(model, wav(gain * render(model.config, MOVING, DEPTH_M, duration_s=300, level=0)))
    assert set(track["status"]) == {"no_source"} and np.isnan(positions(track)).all()


@pytest.mark.parametrize(("range_km", "depth_m"), [(6, 20), (24, 20), (14, 55), (1.5, 20)])
def test_a_source_outside_the_model_is_given_no_position(model, wav, range_km, depth_m):
    track = api.locate(model, wav(render(model.config, (70, range_km, 0, 0), depth_m, duration_s=90)))
    assert set(track["status"]) <= {"outside_model", "poor_fit"} and np.isnan(positions(track)).all()


def test_no_position_is_given_before_a_source_starts(model, wav):
    samples = render(model.config, MOVING, DEPTH_M, duration_s=200)
    samples[:110_000] = render(model.config, MOVING, DEPTH_M, duration_s=110, level=0)
    track = api.locate(model, wav(samples))
    located = track["status"] == "ok"
    assert not located[track["time_s"] < 110].any() and located[track["time_s"] > 135].all()
    assert (mae({name: column[located] for name, column in track.items()}) < STILL_LIMITS).all()


def test_a_source_far_over_the_speed_limit_is_given_no_position(model, wav):
    assert "ok" not in api.locate(model, wav(render(model.config, (70, 14, 9, 70), 20, duration_s=90)))["status"]


def test_simulate_replaces_its_own_file_and_no_other(sound, wav, tmp_path):
    for _ in range(2):
        succeeded(hcaloc("simulate", "--config", FREE, "--duration-s", 1, tmp_path / "made.wav"))
    assert "is not a simulated recording" in refused(hcaloc("simulate", "--config", FREE, wav(sound[:100])))


def test_shuffled_channels_are_given_no_position(model, sound, wav):
    assert (
        "ok" not in api.locate(model, wav(np.random.default_rng(0).permutation(sound[:ONE_WINDOW], axis=1)))["status"]
    )


def test_a_wrong_recording_is_refused_with_its_cause(model, sound, wav, tmp_path):
    cases = {
        wav(sound[:, :48], "few.wav"): "48 channels, and the array has 50",
        wav(sound, "slow.wav", 500): "500 Hz, too low",
        wav(sound[:60_000], "short.wav"): "shorter than one window",
        tmp_path / "text.wav": "not a sound file",
        tmp_path / "pipe.scp": "commands are not run",
        tmp_path / "text.npz": "damaged",
    }
    for name in ("text.wav", "pipe.scp", "text.npz"):
        (tmp_path / name).write_text("key sox a.wav -t wav - |\n")
    for name in ("cut.wav", "cut.w64", "cut.rf64"):
        wav(sound, name).write_bytes((tmp_path / name).read_bytes()[:-1_000_000])
        cases[tmp_path / name] = "truncated"
    for path, cause in cases.items():
        with pytest.raises(HcalocError, match=f"{path.name}.*{cause}"):
            api.locate(model, path)


def test_spectra_and_covariances_give_one_track(model, tmp_path):
    track = make_tracks(model.config, "test")[0]
    values = Simulator(model.config).observe(track).values[:9].astype(complex) * 1e-20
    frequencies_hz = model.config.signal.tones_hz
    np.savez(tmp_path / "a.npz", spectra=values[:, ::-1], frequencies_hz=frequencies_hz[::-1])
    savemat(
        tmp_path / "a.mat", {"Covariance": values @ values.conj().swapaxes(2, 3) / 16, "frequencies_hz": frequencies_hz}
    )
    spectra, covariances = (api.locate(model, tmp_path / name) for name in ("a.npz", "a.mat"))
    assert (abs(positions(spectra) - track.truth[:9]) < STILL_LIMITS).all()
    assert positions(covariances) == pytest.approx(positions(spectra), abs=0.01)
    assert covariances["depth_se_m"] == pytest.approx(spectra["depth_se_m"], rel=0.05)


@pytest.mark.parametrize("geometry", ["vertical", "line", "irregular"])
def test_each_geometry_tells_what_it_can(wav, geometry):
    steps, rng = np.linspace(0, 1, 32)[:, None], np.random.default_rng(0)
    places = {
        "vertical": [0, 0, 6] + steps * [0, 0, 70],
        "line": [0, 0, 79] + steps * [500, 0, 0],
        "irregular": rng.uniform([-200, -200, 30], [200, 200, 78], (32, 3)),
    }
    config = make_config(array={"positions": places[geometry].tolist()}, signal={"tones": 8})
    path = (55, 12, 3, 200)
    track = api.locate(Model("mfp", config, solve_waveguide(config)), wav(render(config, path, DEPTH_M)))
    assert (mae(track, path)[1:] < MOVING_LIMITS[1:]).all()
    if geometry == "vertical":
        assert np.isnan(track["azimuth_deg"]).all() and set(track["ambiguity"]) == {"azimuth"}
    elif geometry == "line":
        assert set(track["ambiguity"]) == {"left_right"}
        assert track["azimuth_deg"] + track["mirror_azimuth_deg"] == pytest.approx(180)
        assert mae(track | {"azimuth_deg": track["mirror_azimuth_deg"]}, path)[0] < 0.3
    else:
        assert "ambiguity" not in track and mae(track, path)[0] < MOVING_LIMITS[0]


def test_a_rendered_tone_has_its_doppler_shift_and_snr(tmp_path):
    (tmp_path / "a.toml").write_text(
        "signal = { frequencies_hz = [300], snr_over = 'bin', snr_db = 20 }\nocean.water_depth_m = 80"
    )
    closing = ["--azimuth-deg", 0, "--heading-deg", 180, "--speed-m-s", 5, "--duration-s", 60, "--sample-rate-hz", 1000]
    succeeded(hcaloc("simulate", "--config", tmp_path / "a.toml", *closing, tmp_path / "a.wav"))
    power = np.mean(abs(np.fft.rfft(soundfile.read(tmp_path / "a.wav")[0], axis=0)) ** 2, axis=1)
    assert power.argmax() / 60 == pytest.approx(300 * (1 + 5 / 1520), abs=0.03)
    noise = np.median(power)
    assert np.sum(power[18_000:18_120] - noise) / noise * 5.461 / 60 == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("kind", [[], ["--broadband", "--snr-db", -10]], ids=["tones", "broadband"])
def test_simulate_locate_and_score_from_the_command_line(tmp_path, kind):
    def run(*arguments):
        return succeeded(hcaloc(*arguments, cwd=tmp_path))

    path = (90, 11, 5, 30)
    options = [
        part for pair in zip(("--azimuth-deg", "--range-km", "--speed-m-s", "--heading-deg"), path) for part in pair
    ]
    run("simulate", "--config", FREE, *options, *kind, "--duration-s", 120, "--sample-rate-hz", 800, "a.wav")
    outputs = ["--plot", "a.png", "--geojson", "a.json", "--array-position", 0, -30]
    (tmp_path / "a.csv").write_text(run("locate", "--config", FREE, "--system", "mfp", *outputs, "a.wav"))

    # On the equator, degrees follow from the Earth's two radii of curvature.
    place = course(np.arange(0, 121, 10), *path)
    fixes = np.column_stack(
        [np.arange(0, 121, 10), np.degrees(place.real / 6335439), np.degrees(place.imag / 6378137) - 30]
    )
    np.savetxt(tmp_path / "gps.csv", fixes, header="time lat lon")
    for truth in ("a.truth.csv", "gps.csv"):
        (tmp_path / "score.csv").write_text(run("score", "a.csv", truth))
        (figures,) = read_rows(tmp_path / "score.csv")
        assert figures["scored_rows"] == 6 and figures["azimuth_mae_deg"] < 0.05 and figures["range_mae_km"] < 0.05
    point = json.loads((tmp_path / "a.json").read_text())["features"][1]
    expected = [np.interp(point["properties"]["time_s"], fixes[:, 0], fixes[:, column]) for column in (2, 1)]
    assert point["geometry"]["coordinates"] == pytest.approx(expected, abs=5e-4)
    assert (tmp_path / "a.png").stat().st_size > 10_000
    assert "would be lost" in refused(hcaloc("locate", "--config", FREE, "a.wav", "-o", "a.wav", cwd=tmp_path))
