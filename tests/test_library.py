"""The Python API on what is in memory, and a track's other forms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import xarray as xr
from helpers import KRAKEN_DATA, hcaloc, refused, succeeded
from hypothesis import given
from hypothesis import strategies as st
from independent import render

from hcaloc_py import api
from hcaloc_py.formats.netcdf_tracks import NETCDF_TRACK, read_netcdf, write_netcdf

SITE = {
    "uncertainty": {"known": True},
    "array": {"sensors": 12, "radius_m": 30, "latitude_deg": 40, "longitude_deg": 10},
    "signal": {"tones": 5, "band_hz": [80, 200], "sample_rate_hz": 500, "frame_samples": 1000, "snapshots": 4},
    "source": {"range_km": [2, 4]},
    "tracks": {"train": 3, "valid": 1, "test": 2, "frames": 6},
}
SITE["signal"] |= {"snr_db": 15, "snr_over": "bin"}
PLACE = {"azimuth_deg": 70, "range_km": 3.0, "depth_m": 20}
TRUTH = {"time_s": [0, 20], **PLACE}


@pytest.fixture(scope="module")
def model():
    return api.model_from_config(SITE)


@pytest.fixture(scope="module")
def sound(model):
    return render(model.config, (70, 3, 0, 0), 20, 20, 500)


def test_sound_and_truth_in_memory_give_what_their_files_do(model, sound, tmp_path):
    soundfile.write(tmp_path / "a.wav", sound, 500, "FLOAT")
    pd.DataFrame(TRUTH).to_csv(tmp_path / "truth.csv", index=False)
    filed = api.locate(model, tmp_path / "a.wav")
    expected = api.score(filed, tmp_path / "truth.csv")
    assert expected["scored_rows"] == 7 and expected["range_mae_km"] < 0.02 and expected["depth_mae_m"] < 1
    for samples in (sound, 1e-22 * sound.astype(float), (sound * 2**27).astype(np.int32)):
        track = api.locate(model, samples, sample_rate_hz=500)
        assert track["range_km"] == pytest.approx(filed["range_km"], abs=1e-4)
    arrays = np.array([[0, 70, 3, 20], [20, 70, 3, 20]]), np.array([70, 3, 20]), np.tile([70, 3, 20], (7, 1))
    for truth in (TRUTH, pd.DataFrame(TRUTH), *arrays):
        assert api.score(filed, truth) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, sound: api.locate(model, sound), "sample_rate_hz"),
        (lambda model, sound: api.locate(model, sound.T, sample_rate_hz=500), "Transpose"),
        (lambda model, sound: api.locate(model, sound[:, :5], sample_rate_hz=500), "the sound has 5 channels"),
        (lambda model, sound: api.locate(model, None), "a recording is a path"),
        (lambda model, sound: api.locate(SITE, sound), "model_from_config"),
        (lambda model, sound: api.locate(model, {"spectra": sound}), "the dict of spectra must hold"),
        (lambda model, sound: api.score({"time_s": [1.0]}, np.ones((5, 2))), "shape"),
        (lambda model, sound: api.score({"time_s": [1.0]}, {"time_s": [0, 1], "x": [1, 2]}), "^the truth has no pos"),
        (lambda model, sound: api.load_config({"array": {"sensor": 5}}), "^the config: array.sensor: unknown key"),
        (lambda model, sound: api.load_config({"seed": object()}), "^the config"),
        (lambda model, sound: api.replicas(model, 0, [1, 2], [1, 2, 3]), "broadcast"),
        (lambda model, sound: api.replicas(model, 0, np.ones((10**5, 1)), np.ones(10**5)), "too many"),
        (lambda model, sound: api.replicas(model, 0, 3, 20, ocean={"water_depth_m": 1}), "half-width"),
        (lambda model, sound: api.modes(model, 1e5), "wavelengths"),
        (lambda model, sound: api.simulate(model, **PLACE, duration_s=1e9), "samples"),
        (lambda model, sound: api.dataset(model, "dev"), "train, valid, test"),
    ],
)
def test_bad_arguments_are_named(model, sound, call, words):
    with pytest.raises(api.HcalocError, match=words):
        call(model, sound)


def test_a_dict_finds_its_files_and_its_base_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("conf").mkdir()
    Path("conf/cast.csv").write_text("depth_m,speed_m_s\n0,1510\n80,1490\n")
    Path("conf/site.toml").write_text("ocean = { sound_speed = 'cast.csv', water_depth_m = 80 }")
    Path("Sensors.csv").write_text("east_m,north_m,depth_m\n0,0,10\n0,0,20\n0,0,30\n")
    changes = {"array": {"positions": Path("Sensors.csv")}, "signal": {"frequencies_hz": np.array([90, 150])}}
    config = api.load_config({"base": "conf/site.toml", **changes})
    assert config.array.count == 3 and config.ocean.sound_speed[0] == (0, 1510)
    assert api.load_config(config.model_dump()).model_dump() == config.model_dump()


def test_modes_replicas_and_loss_match_the_fortran():
    wavenumbers, pressure = (pd.read_csv(KRAKEN_DATA / f"shelf80_{name}.csv") for name in ("wavenumbers", "pressure"))
    found, expected = api.modes({}, 100), wavenumbers.query("frequency_hz == 100")
    assert found["wavenumbers"] == pytest.approx((expected.k_real + 1j * expected.k_imag).to_numpy(), abs=1e-6)
    # The first mode lies in the water, whose density is 1, and mode n has n - 1 nodes.
    assert np.trapezoid(found["shapes"][:, 0] ** 2, found["depths_m"]) == pytest.approx(1, abs=0.02)
    assert np.count_nonzero(np.diff(np.sign(found["shapes"][1:, 2]))) == 2

    rows = pressure.query("frequency_hz == 100 and receiver_depth_m == 80")
    where = {"array": {"sensors": 4}}, 0, rows.range_m / 1000 + 0.25, rows.source_depth_m, [100]
    expected = (rows.p_real + 1j * rows.p_imag).to_numpy()
    assert np.linalg.norm(api.replicas(*where)[:, 0, 0] - expected) < 3e-3 * np.linalg.norm(expected)
    assert api.transmission_loss(*where)[:, 0, 0] == pytest.approx(-20 * np.log10(abs(expected)), abs=0.2)
    assert np.isnan(api.replicas(where[0], 0, 12, 81, [100])).all()


def test_the_bound_in_azimuth_follows_from_the_replicas_by_differences(model):
    before, here, after = api.replicas(model, [69.95, 70, 70.05], 3, 20).astype(complex)
    turn = (after - before) / 0.1
    turn -= here * (np.vecdot(here, turn) / np.vecdot(here, here))[:, None]
    information = 2 * (5 * 4) * 1000 * np.sum(abs(turn) ** 2) / np.mean(abs(here) ** 2)  # 20 snapshots at 30 dB
    sigmas = api.bound(model, 70, 3, [[20], [90]], snr_db=[30, 50])
    assert sigmas[0, :, 0] == pytest.approx(information**-0.5 * np.array([1, 0.1]), rel=0.02)
    assert np.isnan(sigmas[1]).all()


def test_a_set_is_streamed_in_the_form_that_locate_takes(model):
    (first, _), (same, _) = (api.dataset(SITE, "test", covariance=each) for each in (False, True))
    assert first["spectra"].shape == (6, 5, 12, 4) and first["name"] == "test-00001"
    assert np.allclose(
        same["covariance"], np.einsum("tfkd,tfld->tfkl", first["spectra"], first["spectra"].conj()) / 4, atol=1e-3
    )
    for track in (first, same):
        assert api.score(api.locate(model, track), track["truth"])["range_mae_km"] < 0.02
    assert len(list(api.dataset(model))) == 3


def test_rejected_rows_keep_their_positions_only_if_asked(model):
    sound, truth = api.simulate(model, **PLACE | {"range_km": 4.6}, duration_s=16)
    plain, kept = (api.locate(model, sound, sample_rate_hz=500, keep_rejected=each) for each in (False, True))
    assert list(plain) == list(kept) and set(plain["status"]) == set(kept["status"]) == {"outside_model"}
    assert np.isnan(plain["range_km"]).all() and np.isfinite(kept["latitude_deg"]).all()
    assert api.score(kept, truth)["azimuth_mae_deg"] < 0.2 and set(kept["range_km"]) == {4}


def test_a_netcdf_track_opens_in_xarray_with_units_and_clock(model, sound, tmp_path):
    api.save_model(model, tmp_path / "model")
    soundfile.write(wav := tmp_path / "<b>=é.wav", sound, 500)
    locate = "locate", "--model", tmp_path / "model", wav, "--start", "2024-05-17T09:30:00Z", "-o"
    succeeded(hcaloc(*locate, tmp_path / "track.nc"))
    with xr.open_dataset(tmp_path / "track.nc") as track:
        assert track.time_utc.values[0] == np.datetime64("2024-05-17T09:30:04") and track.time_s.values[0] == 4
        assert (track.range_km.units, track.latitude_deg.units) == ("km", "degrees_north")
        assert track.input_files == str(wav) and set(track.status.values) == {"ok"}
        track.assign(mine=track.fit).to_netcdf(tmp_path / "mine.nc")
    assert api.score(tmp_path / "track.nc", TRUTH)["range_mae_km"] < 0.02
    assert NETCDF_TRACK.made_here(tmp_path / "track.nc") and not NETCDF_TRACK.made_here(wav)
    assert "--force" in refused(hcaloc(*locate, tmp_path / "mine.nc"))
    with pytest.raises(api.HcalocError, match="not an empty folder"):
        api.save_model(model, tmp_path)


@given(
    st.lists(st.tuples(st.floats(), st.text(st.characters(codec="utf-8", min_codepoint=1)), st.booleans()), min_size=1)
)
def test_netcdf_keeps_every_cell(tmp_path_factory, rows):
    numbers, names, timed = map(np.array, zip(*rows))
    track = {"time_s": numbers, "recording": names, "time_utc": np.where(timed, "2024-05-17T09:30:04.125Z", "")}
    write_netcdf(path := tmp_path_factory.mktemp("nc") / "a.nc", track, {"input_files": "\udcff"})
    np.testing.assert_equal(read_netcdf(path), track)
