"""Several sources and coloured noise, in sound and spectra that the package did not make."""

import independent
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.inference.association import numbers
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.propagation import kraken
from hcaloc_py.whitening import Whitener

SITE = {
    "uncertainty": {"known": True},
    "array": {"sensors": 32},
    "signal": {"band_hz": [100, 200], "tones": 8, "snr_db": 3, "snr_over": "bin"},
    "source": {"range_km": [10, 13]},
}
LINE = SITE | {"array": {"positions": [[0, 0, 10 + 3 * n] for n in range(21)]}}
RATE_HZ, NEAR, FAR, SHIP = 450, (73.2, 10.6, 21.0), (251.0, 12.4, 9.0), (140.0, 4.0, 6.0)


@pytest.fixture(scope="module")
def model():
    return api.model_from_config(SITE)


def gaussian(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def spectra(config, sources, noise_root=None, frames=20):
    """Still sources, each at its SNR in a bin, over unit white noise and any that has this root."""
    rng, tones_hz = np.random.default_rng(3), config.signal.tones_hz
    values = gaussian(rng, frames, len(tones_hz), config.array.count, 16)
    for place, snr_db in sources:
        field = independent.field(config, place, tones_hz)
        values += 10 ** (snr_db / 20) * field[..., None] / field.std() * gaussian(rng, frames, len(tones_hz), 1, 16)
    if noise_root is not None:
        values += noise_root @ gaussian(rng, frames, len(tones_hz), noise_root.shape[-1], 16)
    return {"spectra": values, "frequencies_hz": tones_hz}


def sigmas_off(track, place, rows=slice(None)):
    found = np.column_stack([track[title] for title in ("azimuth_deg", "range_km", "depth_m")])
    errors = np.column_stack([track[title] for title in ("azimuth_se_deg", "range_se_km", "depth_se_m")])
    return np.nan_to_num(abs(wrapped(found - place)) / errors)[rows]


def on_bearing(track, place):
    return abs(wrapped(track["azimuth_deg"] - place[0])) < 1


def test_two_sources_at_the_same_tones_have_a_row_and_a_number_each(model):
    track = api.locate(model, spectra(model.config, [(NEAR, 0), (FAR, 20)]))
    assert len(track["status"]) == 40 and set(track["status"]) == {"ok"}
    for place in (NEAR, FAR):
        own = on_bearing(track, place)
        assert own.sum() == 20 and len(set(track["source"][own])) == 1 and sigmas_off(track, place, own).max() < 5


def test_with_a_count_of_one_there_is_one_row_a_window():
    model = api.model_from_config(SITE | {"source": {"range_km": [10, 13], "max_count": 1}})
    track = api.locate(model, spectra(model.config, [(NEAR, 0), (FAR, 20)]))
    assert len(track["status"]) == 20 and on_bearing(track, FAR).all()


def test_tones_are_found_under_a_loud_ship_that_is_outside_the_limits(model):
    sound = independent.render(model.config, (*NEAR[:2], 0, 0), NEAR[2], 120, RATE_HZ)
    ship = independent.heard(
        model.config, SHIP, np.random.default_rng(1).standard_normal(len(sound)), RATE_HZ, (95, 205)
    )
    track = api.locate(model, sound + 0.3 * ship, sample_rate_hz=RATE_HZ)
    ok = track["status"] == "ok"
    assert ok.sum() == len(set(track["time_s"])) and on_bearing(track, NEAR)[ok].all()
    assert sigmas_off(track, NEAR, ok).max() < 5


@pytest.mark.parametrize("lane_db", [-3, 10])
def test_a_shipping_lane_is_noise_and_no_source(model, lane_db):
    rng = np.random.default_rng(2)
    ships = [(azimuth_deg, rng.uniform(30, 60), 6) for azimuth_deg in rng.uniform(190, 220, 150)]
    root = np.stack([independent.field(model.config, ship, model.config.signal.tones_hz) for ship in ships], axis=2)
    root *= np.sqrt(10 ** (lane_db / 10) / len(ships) / np.mean(abs(root) ** 2, axis=(1, 2), keepdims=True))
    track = api.locate(model, spectra(model.config, [(NEAR, 0)], root))
    assert track["status"].tolist() == ["ok"] * 20 and sigmas_off(track, NEAR).max() < 5


def wind_root(config, level_db):
    """Kuperman and Ingenito's sum for a vertical line, straight from KRAKEN's modes."""
    roots = []
    for frequency_hz in config.signal.tones_hz:
        modes = kraken.solve(config.ocean, frequency_hz, np.array([0.5, *config.array.depths_m(80)]))
        root = modes.shapes[1:] * modes.shapes[0] / np.sqrt(abs(modes.wavenumbers.real * modes.wavenumbers.imag))
        root *= np.sqrt(10 ** (level_db / 10) * len(root)) / np.linalg.norm(root)
        roots.append(np.pad(root, ((0, 0), (0, 20 - root.shape[1]))))
    return np.array(roots)


def test_wind_on_a_vertical_line_is_whitened_and_is_no_source():
    model = api.model_from_config(LINE)
    root = wind_root(model.config, 10)
    track = api.locate(model, spectra(model.config, [(NEAR, 3)], root, 40))
    assert set(track["status"]) == {"ok"} and len(track["status"]) == 40
    assert 0.4 < np.sqrt(np.mean(sigmas_off(track, NEAR)[:, 1:] ** 2)) < 1.5
    assert "ok" not in api.locate(model, spectra(model.config, [], root, 40))["status"]


def test_a_loud_tone_below_the_band_does_not_leak_into_it(model):
    sound = independent.render(model.config, (*NEAR[:2], 0, 0), NEAR[2], 100, RATE_HZ)
    hum = 30 * np.sin(2 * np.pi * 60.07 * np.arange(len(sound))[:, None] / RATE_HZ + np.arange(32) ** 2)
    clean, loud = (api.locate(model, each, sample_rate_hz=RATE_HZ) for each in (sound, sound + hum))
    assert loud["status"].tolist() == clean["status"].tolist() == ["ok"] * 3
    assert loud["depth_se_m"] == pytest.approx(clean["depth_se_m"], rel=0.05)


def test_tones_that_the_config_does_not_name_are_found_and_located(model, caplog):
    tones_hz = [104.3, 121.9, 139.2, 158.6, 177.1, 193.7]
    true = api.load_config(SITE | {"signal": {"frequencies_hz": tones_hz, "snr_db": 3, "snr_over": "bin"}})
    path, auto = (NEAR[0], 11.0, 4.0, 80.0), {"signal": {"frequencies_hz": "auto", "band_hz": [100, 200]}}
    track = api.locate(
        api.model_from_config(SITE | auto), independent.render(true, path, 21, 130, RATE_HZ), sample_rate_hz=RATE_HZ
    )
    heard_hz = [float(word) for word in caplog.text.split("tones at ")[1].split(" Hz")[0].split(", ")]
    assert heard_hz == pytest.approx(np.array(tones_hz) * (1 - 4 / 1510), abs=0.06)
    assert set(track["status"]) == {"ok"} and abs(track["depth_m"] - 21).max() < 0.5
    assert track["range_km"] == pytest.approx(abs(independent.course(track["time_s"], *path)) / 1000, abs=0.05)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0, 360), st.integers(0, 99), st.integers(5, 25))
def test_numbers_last_through_a_crossing_and_a_fade(model, azimuth_deg, seed, fade):
    times_s = np.repeat(np.arange(40) * 5.5, 2)
    which = np.random.default_rng(seed).permuted(np.tile([0, 1], (40, 1)), axis=1).ravel()
    turned_deg = (times_s - 110) * 0.02 * (2 * which - 1)
    places = np.column_stack([(azimuth_deg + turned_deg) % 360, 10.5 + 2 * which, 10 + 15 * which])
    faded = (which == 1) & (abs(times_s / 5.5 - fade - 5) < 4)
    found = numbers(model.config, times_s, Estimates.of_positions(places).silenced(faded))
    assert len(set(zip(which[~faded], found[~faded]))) == 2 and set(found) == {0, 1, 2}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(4, 12), st.integers(1, 3), st.integers(0, 99))
def test_nulls_remove_their_beams_and_leave_noise_white_in_the_rest(sensors, count, seed):
    beams = gaussian(np.random.default_rng(seed), 1, 1, count, sensors).astype(np.complex64)
    whitener = Whitener().nulling(beams)
    assert abs(whitener.beams(beams)).max() < 1e-4 and whitener.ranks == count
    kept = np.linalg.svd(whitener.snapshots(np.eye(sensors, dtype=np.complex64)[None, None]), compute_uv=False)
    assert kept[0, 0] == pytest.approx([1] * (sensors - count) + [0] * count, abs=1e-4)
