"""Commands over many files: the clock, bad files, and outputs that destroy nothing."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import read_rows
from independent import course, render
from scipy.io import savemat
from sounds import noise, sio_bytes, write_wav

from hcaloc_py import api
from hcaloc_py.cli.main import hcaloc
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.drawing import panels, save
from hcaloc_py.files import check_outputs
from hcaloc_py.formats.outputs import TRACK_PLOT, TRACK_PLOT_MARK
from hcaloc_py.kaldi.archives import read_scp, write_ark

SITE = """
uncertainty.known = true
array = { sensors = 12, radius_m = 60, latitude_deg = 43, longitude_deg = 10 }
signal = { tones = 6, band_hz = [100, 200], sample_rate_hz = 500, frame_samples = 1000, snapshots = 4, snr_db = 10 }
source.range_km = [2, 4]
paper.eigenvectors = 1
"""
PATH, RATE_HZ = (70, 3, 3, 100), 500
TRUTH = "time,azimuth_deg,range_km,depth_m\n2024-05-17T09:30:00Z,70,3,20\n2024-05-17T09:31:40Z,70,3,30\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    (path := tmp_path_factory.mktemp("site") / "site.toml").write_text(SITE)
    return path


@pytest.fixture(scope="module")
def model(site):
    return api.model_from_config(site)


@pytest.fixture(scope="module")
def sound(model):
    return np.rint(2**13 * render(model.config, PATH, 20, 100, RATE_HZ)).astype(np.int16)


@pytest.fixture
def piece(sound, tmp_path):
    def write(first_s, stop_s, suffix="wav"):
        path = tmp_path / f"5678.24051709{30 + first_s // 60}{first_s % 60:02d}.{suffix}"
        soundfile.write(path, sound[first_s * RATE_HZ : stop_s * RATE_HZ, : 8 if suffix == "flac" else None], RATE_HZ)
        return path

    return write


@pytest.fixture
def run(site, model, tmp_path, monkeypatch):
    """A command's output, or its error. It runs in this process, on a model that is solved once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "model_from_config", lambda *_, **__: model)

    def run(command, *arguments):
        config = ["--config", site] * (command not in ("inspect", "score"))
        result = CliRunner().invoke(hcaloc, list(map(str, [command, *config, *arguments])))
        if result.exception and not isinstance(result.exception, HcalocError):
            raise result.exception
        return f"Error: {result.exception}" if result.exception else result.stdout

    return run


def assert_right(track):
    assert set(track["status"]) == {"ok"}
    assert track["range_km"] == pytest.approx(abs(course(track["time_s"], *PATH)) / 1000, abs=0.015)


def test_gaps_count_and_no_window_spans_one(model, piece, caplog):
    track = api.locate(model, [piece(80, 92), piece(0, 5), piece(5, 12), piece(40, 45)])
    assert track["time_s"].tolist() == [4, 6, 8, 84, 86, 88]
    assert track["time_utc"][[0, -1]].tolist() == ["2024-05-17T09:30:04.000Z", "2024-05-17T09:31:28.000Z"]
    assert "093040.wav: the 5.0 s of sound that start here give no row" in caplog.text
    assert_right(track)


def test_tracked_smooths_each_run_alone(model, piece, monkeypatch):
    from hcaloc_py.systems.base import System

    lengths, finish = [], System.finish
    monkeypatch.setattr(System, "finish", lambda *given: lengths.append(len(given[1].status)) or finish(*given))
    signal = model.config.signal.model_copy(update={"snapshots": 1, "frame_samples": 4000})
    api.locate(replace(model, config=model.config.model_copy(update={"signal": signal})), [piece(0, 16), piece(17, 41)])
    assert lengths == [2, 3]


def test_start_sets_the_clock_of_any_recording(model, piece, sound, tmp_path):
    start = "2025-01-01T02:00:00+02:00"
    track = api.locate(model, [piece(0, 8), piece(60, 68)], start=start)
    assert track["time_utc"].tolist() == ["2025-01-01T00:00:04.000Z", "2025-01-01T00:01:04.000Z"]
    spectra = np.fft.rfft(sound[:4000].reshape(4, 1000, -1), axis=1)
    np.savez(tmp_path / "a.npz", spectra=spectra, frequencies_hz=np.arange(501) / 2)
    assert api.locate(model, tmp_path / "a.npz", start=start)["time_utc"].tolist() == ["2025-01-01T00:00:04.000Z"]
    assert "time_utc" not in api.locate(model, tmp_path / "a.npz")
    with pytest.raises(HcalocError, match="--start soon"):
        api.locate(model, piece(0, 8), start="soon")


def test_each_line_of_a_wav_scp_has_its_own_clock(model, piece, sound, tmp_path):
    write_wav(tmp_path / "plain.wav", sound[:4000], RATE_HZ)
    (tmp_path / "wav.scp").write_text(f"a {piece(60, 68)}\nb gone.wav\nc {piece(0, 8)}\nd plain.wav\n")
    with pytest.raises(api.SkippedFiles, match=r"gone\.wav") as skipped:
        api.locate(model, tmp_path / "wav.scp")
    track = skipped.value.track
    assert track["time_s"].tolist() == [4, 4, 4] and track["recording"].tolist() == ["a", "c", "d"]
    assert track["time_utc"].tolist() == ["2024-05-17T09:31:04.000Z", "2024-05-17T09:30:04.000Z", ""]


def test_sio_is_located_like_wav(model, sound, tmp_path):
    (path := tmp_path / "J1312315.vla.21els.sio").write_bytes(sio_bytes(sound[:5000], ">f4"))
    track = api.locate(model, path, sample_rate_hz=RATE_HZ)
    assert track["time_utc"][0] == "1996-05-10T23:15:04.000Z"
    assert_right(track)


def test_a_file_that_fails_midway_costs_only_the_rest_of_itself(model, piece):
    paths = [piece(0, 20, "flac"), piece(20, 90, "flac"), piece(90, 100, "flac")]
    with paths[1].open("r+b") as stream:
        stream.seek(2000)
        stream.write(bytes(50))
    with pytest.raises(api.SkippedFiles, match=paths[1].name) as skipped:
        api.locate(api.configured(model, channels=[*range(1, 9), 0, 0, 0, 0]), paths)
    assert skipped.value.track["time_s"].tolist() == [*range(4, 17, 2), 94, 96]


def test_a_bad_file_is_named_after_every_output_is_written(run, piece, tmp_path):
    paths = [piece(0, 8), piece(8, 60), piece(60, 68)]
    os.truncate(paths[1], 50_000)
    for _ in range(2):  # each output replaces its own kind
        error = run("locate", *paths, "-o", "a.csv", "--geojson", "a.json")
        assert error.startswith("Error: 1 skipped") and f"{paths[1].name} is truncated" in error
    assert [row["time_s"] for row in read_rows(tmp_path / "a.csv")] == [4, 64]
    features = json.loads((tmp_path / "a.json").read_text())["features"]
    assert features[-1]["properties"]["time_utc"] == "2024-05-17T09:31:04.000Z"


def test_prepare_takes_the_recordings_clock_and_keeps_a_users_files(run, piece, tmp_path):
    (tmp_path / "truth.csv").write_text(TRUTH)
    command = ["prepare", "--system", "paper", "--truth", "truth.csv", "-o", "data", piece(46, 54)]
    for _ in range(2):
        assert run(*command) == "data: 1 utterances, 1 frames\n"
    (targets,) = read_scp(tmp_path / "data/targets.scp").values()
    assert targets.read()[0] == pytest.approx([70, 3, 25])
    (tmp_path / "data/utt2spk").write_text("recording-00001 boat\n")
    assert "utt2spk exists" in run(*command) and "boat" in (tmp_path / "data/utt2spk").read_text()
    assert "Error" not in run(*command, "--force")


def test_a_users_file_is_replaced_only_by_force(run, piece, tmp_path):
    write_ark(tmp_path / "feats.ark", [("a", np.ones((2, 3)))])
    savemat(tmp_path / "mine.mat", {"covariance": np.eye(3)})
    np.savez(tmp_path / "mine.npz", features=np.eye(3))
    write_wav(tmp_path / "mine.wav", noise(10))
    (tmp_path / "mine.csv").write_text("time_s,azimuth_deg,range_km,depth_m,lead_deg\n0,1,2,3,0\n1,1,2,3,0\n")
    (tmp_path / "a.truth.csv").write_text(TRUTH)
    (tmp_path / "mine.json").write_text('{"type": "FeatureCollection", "features": []}')
    panels(1, 1)[0].savefig("mine.png")
    simulate, locate = ["simulate", "--duration-s", 2.5], ["locate", piece(0, 8)]
    commands = {
        "mine.csv": [*locate, "-o", "mine.csv"],
        "mine.json": [*locate, "--geojson", "mine.json"],
        "mine.png": [*locate, "--plot", "mine.png"],
        "mine.wav": [*simulate, "mine.wav"],
        "a.truth.csv": [*simulate, "a.w64"],
        "mine.mat": ["inspect", "feats.ark", "--export", "mine.mat"],
        "mine.npz": ["inspect", "feats.ark", "--export", "mine.npz"],
    }
    assert "mine.csv exists" in run(*simulate, "b.wav", "--truth", "mine.csv")
    for name, command in commands.items():
        before = (tmp_path / name).read_bytes()
        assert f"{name} exists" in run(*command) and (tmp_path / name).read_bytes() == before
        assert "Error" not in run(*command, "--force") + run(*command) and (tmp_path / name).read_bytes() != before
    assert np.array_equal(soundfile.read("a.w64")[0], soundfile.read("mine.wav")[0])
    assert "a.truth.csv exists, and is not a track" in run(*locate, "-o", "a.truth.csv")


def test_force_never_replaces_an_input(run, piece, site, tmp_path):
    (tmp_path / "wav.scp").write_text(f"a {(path := piece(0, 8))}\n")
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    for output in (path, "soft.csv", "hard.csv", "wav.scp", site):
        assert "names an input" in run("locate", "wav.scp", "--force", "-o", output)
    assert "another output" in run("locate", path, "--force", "-o", "new", "--geojson", "./new")


@pytest.mark.parametrize("suffix", TRACK_PLOT.suffixes)
def test_a_plot_is_known_by_its_mark(tmp_path, suffix):
    figure, path = panels(1, 1, 1)[0], tmp_path / f"a{suffix}"
    figure.clear()
    save(figure, path)
    with pytest.raises(HcalocError, match="--force"):
        check_outputs([(path, TRACK_PLOT)], [])
    save(figure, path, TRACK_PLOT_MARK)
    assert TRACK_PLOT.made_here(path)


def test_inspect_says_what_a_file_is(run, piece, tmp_path):
    (tmp_path / "wav.scp").write_text(f"a {(path := piece(0, 8))}\n")
    for given in (path, "wav.scp"):
        text = run("inspect", given)
        assert all(fact in text for fact in ("WAV", "channels    12", "500 Hz", "8.000 s", "2024-05-17T09:30:00Z"))
    os.truncate(path, 5000)
    assert "is truncated" in run("inspect", path)
    (tmp_path / "truth.csv").write_text(TRUTH)
    assert "neither Kaldi's features nor a sound file" in run("inspect", "truth.csv")
