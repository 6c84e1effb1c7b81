"""`hcaloc calibrate`, on sound from tests/independent.py."""

from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import tomli_w
from click.testing import CliRunner
from helpers import hcaloc, read_rows, refused, succeeded
from independent import course, render
from pyproj import Geod

from hcaloc_py import api
from hcaloc_py.cli.main import hcaloc as command
from hcaloc_py.config.load import merged, read_config
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation.family import perturbed

GEOD, PLACE = Geod(ellps="WGS84"), (43.0, 10.0)
RATE_HZ, SECONDS, ORIGIN_M = 500, 40, (12345.0, -678.0)
SITE = {
    "signal": {"tones": 10, "band_hz": [80, 220], "sample_rate_hz": RATE_HZ, "frame_samples": 1024, "snapshots": 8},
    "source": {"range_km": [5, 9]},
    "uncertainty": {"known": True},
}
SITE["signal"] |= {"snr_db": 10, "snr_over": "bin"}
BEARINGS_DEG = 20, 95, 170, 250, 310


def run(*arguments):
    """In this process, which spares its start."""
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def saved(path, document):
    path.write_text(tomli_w.dumps(document))
    return path


def table(path):
    rows = read_rows(path)
    return {title: np.array([row[title] for row in rows]) for title in rows[0]}


def true_config(positions, **offsets):
    ocean = perturbed(Ocean(), offsets).model_dump()
    return Config.model_validate(SITE | {"array": {"positions": positions.tolist()}, "ocean": ocean})


def passes(folder, name, true, paths, wired=lambda sound: sound):
    """A file for each pass, ten minutes apart, and their GPS log. The array's true centre is at PLACE."""
    files, lines = [], ["time,latitude,longitude"]
    for number, path in enumerate(paths):
        files.append(folder / f"{name}_20240517T09{number}000Z.wav")
        soundfile.write(files[-1], wired(render(true, path, 20, SECONDS, RATE_HZ, seed=number)), RATE_HZ, "FLOAT")
        for time_s in range(-10, SECONDS + 10, 5):
            spot = course(time_s, *path)
            east, north, _ = GEOD.fwd(PLACE[1], PLACE[0], np.angle(spot, deg=True), abs(spot))
            clock = np.datetime64("2024-05-17T09:00:00") + np.timedelta64(600 * number + time_s, "s")
            lines.append(f"{clock}Z,{north:.7f},{east:.7f}")
    (folder / f"{name}.csv").write_text("\n".join(lines))
    return files, folder / f"{name}.csv"


def with_gains(sound, gains):
    spectra = np.fft.rfft(sound, axis=0) * gains
    return np.fft.irfft(spectra, axis=0)


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """It is 150 m from its stated place, turned by 4 degrees and miswired, in other water than the config's."""
    folder, rng = tmp_path_factory.mktemp('it\'s a "ring"'), np.random.default_rng(4)
    stated = 80 * np.exp(2j * np.pi * np.arange(20) / 20)  # north + i east
    errors = 0.7 * (rng.standard_normal(20) + 1j * rng.standard_normal(20))
    plan = (stated + errors - errors.mean()) * np.exp(1j * np.radians(4))
    positions = np.column_stack([plan.imag, plan.real, np.full(20, 81.2)])
    true = true_config(positions, water_depth_m=1.2, upper_speed_m_s=-1.5)
    gains = 10 ** (rng.normal(0, 1, 20) / 20) * np.exp(1j * np.radians(rng.normal(0, 5, 20)))
    gains[4] *= -1
    order = np.arange(20)
    order[[9, 16]] = 16, 9

    def wired(sound):
        return with_gains(sound, gains)[:, order]

    files, gps = passes(folder, "first", true, [(deg, 6 + deg / 400, 3, deg + 70) for deg in BEARINGS_DEG], wired)
    second = passes(folder, "second", true, [(130, 7.2, 3, 10)], wired)
    rows = (f"{spot.imag + ORIGIN_M[0]:.3f},{spot.real + ORIGIN_M[1]:.3f},80,26,90" for spot in stated)
    (folder / "survey.csv").write_text("\n".join(["x_m,y_m,depth_m,gain_db,phase_deg", *rows]))
    east, north, _ = GEOD.fwd(PLACE[1], PLACE[0], 180 + np.degrees(np.arctan2(120, -90)), 150)
    spreads = {"water_depth_m": 2, "upper_speed_m_s": 3, "sensor_position_m": 1, "sensor_gain_db": 1}
    own = {
        "array": {"positions": "survey.csv", "latitude_deg": north, "longitude_deg": east},
        "uncertainty": spreads | {"sensor_phase_deg": 5},
    }
    config = saved(folder / "site.toml", merged(SITE, own))
    outputs = "-o", folder / "sensors.csv", "--ocean", folder / "out" / "fitted.toml"
    said = succeeded(hcaloc("calibrate", "--config", config, *files, "--truth", gps, *outputs))
    return SimpleNamespace(
        folder=folder,
        config=config,
        files=files,
        gps=gps,
        second=second,
        said=said,
        plan=plan[order],
        gains=gains[order],
    )


def test_the_table_has_each_channel_where_it_lies(ring):
    found = table(ring.folder / "sensors.csv")
    assert "channel 5 has its polarity inverted; channels 10 and 17 are swapped" in ring.said
    assert found["fault"][[4, 9, 16, 0]].tolist() == ["inverted", "swapped", "swapped", "none"]
    plan = found["north_m"] - ORIGIN_M[1] + 1j * (found["east_m"] - ORIGIN_M[0])
    assert abs(plan.mean() - (-90 + 120j)) < 15
    assert np.std(plan - ring.plan) < 0.5
    ratio = 10 ** (found["fitted_gain_db"] / 20) * np.exp(1j * np.radians(found["fitted_phase_deg"])) / ring.gains
    assert np.std(np.log(ratio).real) < 0.04
    assert np.std(np.angle(ratio, deg=True)) < 3.5
    assert abs(found["fitted_phase_deg"][4] - 180) < 15
    assert GEOD.inv(PLACE[1], PLACE[0], found["longitude_deg"].mean(), found["latitude_deg"].mean())[2] < 15


def test_the_fitted_config_locates_a_second_pass_better(ring):
    fitted = ring.folder / "out" / "fitted.toml"
    config = read_config(fitted)
    assert abs(config.ocean.water_depth_m - 81.2) < config.uncertainty.water_depth_m < 0.7
    files, gps = ring.second
    before, after = (api.score(api.locate(api.model_from_config(path), files), gps) for path in (ring.config, fitted))
    assert after["scored_rows"] == after["rows"]
    assert after["range_mae_km"] < min(0.03, before["range_mae_km"] / 3)
    assert after["azimuth_mae_deg"] < 0.2 < before["azimuth_mae_deg"]


def test_sound_alone_gives_a_table_that_locates_as_well_as_self_calibration(ring, tmp_path):
    said = run("calibrate", "--config", ring.config, *ring.files, "-o", tmp_path / "t.csv")
    assert "cannot show the array's place or heading" in said
    spreads = {"sensor_position_m": 0, "sensor_gain_db": 0, "sensor_phase_deg": 0}
    named = {"base": str(ring.config), "array": {"positions": "t.csv"}}
    fixed = api.model_from_config(saved(tmp_path / "fixed.toml", named | {"uncertainty": spreads}))
    own, tabled = (api.locate(model, ring.files) for model in (api.model_from_config(ring.config), fixed))
    assert (tabled["status"] == "ok").mean() >= (own["status"] == "ok").mean() > 0.9
    assert np.median(tabled["fit"]) > 0.99
    assert np.nanmedian(abs(own["range_km"] - tabled["range_km"])) < 0.005

    # A second calibration starts from the first one's gains, and keeps them.
    again = api.calibrate(api.model_from_config(saved(tmp_path / "again.toml", named)), ring.files)
    assert not again.faults
    assert abs(again.sensors["fitted_phase_deg"] - table(tmp_path / "t.csv")["fitted_phase_deg"]).max() < 5


def test_one_leg_gives_errors_that_hold_and_the_wrong_track_is_refused(ring, tmp_path):
    model = api.model_from_config(ring.config)
    place = api.calibrate(model, ring.files[0], truth=ring.gps).place
    for name, unit, true in (("east", "m", 120), ("north", "m", -90), ("turn", "deg", 4)):
        assert abs(place[f"{name}_{unit}"] - true) < 3 * place[f"{name}_se_{unit}"]
    assert place["turn_se_deg"] > 0.5
    with pytest.raises(HcalocError, match="none of its windows"):
        api.calibrate(model, ring.files[0], truth=ring.gps, start="2024-05-17T11:00:00Z")
    with pytest.raises(HcalocError, match="is not the track of the source"):
        api.calibrate(model, ring.files[:4], truth=ring.gps, start="2024-05-17T09:10:00Z")


def test_a_vertical_line_gets_its_lean_and_place(tmp_path):
    depths_m = np.linspace(10, 70, 24)
    east_m, north_m = np.outer(np.radians([2, -1]), depths_m.mean() - depths_m)
    true = true_config(np.column_stack([east_m, north_m, depths_m]))
    files, gps = passes(tmp_path, "line", true, [(deg, 6.5, 3, deg + 40) for deg in (90, 200, 330)])
    east, north, _ = GEOD.fwd(PLACE[1], PLACE[0], 0, 60)
    array = {"positions": [[0, 0, depth] for depth in depths_m], "latitude_deg": north, "longitude_deg": east}
    config = saved(tmp_path / "site.toml", merged(SITE, {"array": array, "uncertainty": {"array_tilt_deg": 4}}))
    outputs = "-o", tmp_path / "t.csv", "--ocean", tmp_path / "fitted.toml"

    said = run("calibrate", "--config", config, files[0], *outputs)
    assert "toward the source" in said
    assert abs(table(tmp_path / "t.csv")["north_m"] - east_m).max() < 0.15
    run("calibrate", "--config", config, *files, "--truth", gps, *outputs)
    found = table(tmp_path / "t.csv")
    assert np.std(found["east_m"] - east_m + 1j * (found["north_m"] - north_m)) < 0.1
    assert abs(found["east_m"].mean() + 1j * (found["north_m"].mean() + 60)) < 15
    score = api.score(api.locate(api.model_from_config(tmp_path / "fitted.toml"), files), gps)
    assert score["scored_rows"] > 0.9 * score["rows"]
    assert score["range_mae_km"] < 0.015


def test_a_straight_line_gets_its_heading_from_both_sides(tmp_path):
    along_m = np.linspace(-70, 70, 24)
    turned = np.column_stack([along_m * np.cos(np.radians(3)), -along_m * np.sin(np.radians(3)), np.full(24, 80)])
    files, gps = passes(tmp_path, "line", true_config(turned), [(deg, 6.5, 3, deg + 40) for deg in (30, 150, 230, 320)])
    array = {"positions": [[x, 0, 80] for x in along_m], "latitude_deg": PLACE[0], "longitude_deg": PLACE[1]}
    found = api.calibrate(api.model_from_config(saved(tmp_path / "a.toml", SITE | {"array": array})), files, truth=gps)
    assert abs(found.place["turn_deg"] - 3) < 0.1
    assert np.hypot(found.place["east_m"], found.place["north_m"]) < 10


def test_the_simulator_applies_a_tables_gains_and_zero_spreads_still_find_faults(tmp_path):
    plain = SITE | {"array": {"sensors": 16, "radius_m": 60}}
    gains = [[0, 180 * (sensor == 2)] for sensor in range(16)]
    wired = saved(tmp_path / "wired.toml", merged(plain, {"array": {"gains": gains}}))
    run("simulate", "--config", wired, "--duration-s", 30, tmp_path / "a.wav")
    arguments = tmp_path / "a.wav", "-o", tmp_path / "t.csv"
    assert "no channel is inverted" in run("calibrate", "--config", wired, *arguments)
    said = run("calibrate", "--config", saved(tmp_path / "plain.toml", plain), *arguments)
    assert "channel 3 has its polarity inverted" in said
    assert "sensor_position_m = 1" in said
    assert np.allclose(table(tmp_path / "t.csv")["fitted_phase_deg"], np.array(gains)[:, 1])


def test_a_short_cast_and_a_data_folder_give_a_config_that_loads(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "cast.csv").write_text("depth_m,sound_speed\n0,1520\n15,1520\n35,1505\n45,1503.9\n")
    own = {"data_dir": "data", "array": {"sensors": 16, "radius_m": 60}}
    config = saved(tmp_path / "a.toml", SITE | own | {"ocean": {"water_depth_m": 80, "sound_speed": "cast.csv"}})
    files, gps = passes(tmp_path, "a", read_config(saved(tmp_path / "b.toml", SITE | own)), [(40, 7, 3, 100)])
    outputs = "-o", tmp_path / "t.csv", "--ocean", tmp_path / "fitted.toml"
    run("calibrate", "--config", config, "--array-position", *PLACE, *files, "--truth", gps, *outputs)
    ocean = api.model_from_config(tmp_path / "fitted.toml").config.ocean
    assert abs(ocean.sound_speed[-1][1] - 1500) < 1
    assert 0 < np.linalg.norm(np.array(ocean.sound_speed_eofs)[:, -1]) < 1


def test_nothing_is_written_from_noise_or_over_a_users_file(ring, tmp_path):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, (20000, 20)), RATE_HZ)
    said = refused(hcaloc("calibrate", "--config", ring.config, tmp_path / "noise.wav", "-o", tmp_path / "t.csv"))
    assert "no source is clear" in said
    assert not (tmp_path / "t.csv").exists()

    edited = tmp_path / "edited.toml"
    edited.write_text((ring.folder / "out" / "fitted.toml").read_text() + "# mine\n")
    for outputs, message in (
        (["-o", ring.folder / "survey.csv", "--force"], "names an input"),
        (["-o", ring.gps, "--truth", ring.gps, "--force"], "names an input"),
        (["-o", ring.gps], "would be lost"),
        (["-o", tmp_path / "t.csv", "--ocean", ring.config, "--force"], "names an input"),
        (["-o", tmp_path / "t.csv", "--ocean", edited], "would be lost"),
    ):
        with pytest.raises(HcalocError, match=message):
            run("calibrate", "--config", ring.config, ring.files[0], *outputs)


def test_a_users_own_gain_columns_are_not_read(ring):
    assert read_config(ring.config).array.gains is None
