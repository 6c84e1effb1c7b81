"""The array as it lies, from the recording alone."""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soundfile
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st
from independent import course, render

from hcaloc_py.calibration.array_fit import ArrayFit, Faults, stated_spreads
from hcaloc_py.calibration.estimator import calibrate
from hcaloc_py.calibration.frames import gathered
from hcaloc_py.config.geometry import straight_line, wrapped
from hcaloc_py.frontend.inputs import open_recordings
from hcaloc_py.frontend.scene import bearing_scan
from hcaloc_py.inference.estimates import Status
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import Propagator, Sources, at_snr
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.scenario import Scenario
from hcaloc_py.systems import builtin
from hcaloc_py.systems.base import Model, system_of
from hcaloc_py.systems.locator import locate_observation, locate_recordings

STEPS, SCATTER = np.linspace(0, 1, 24), np.random.default_rng(0).random((24, 3))
ARRAYS = {
    "ring": {"sensors": 24, "radius_m": 100},
    "few": {"sensors": 8, "radius_m": 40},
    "bowed": {"positions": np.column_stack([250 * STEPS, 80 * STEPS * (1 - STEPS), 0 * STEPS + 70]).tolist()},
    "line": {"positions": np.column_stack([250 * STEPS, 0 * STEPS, 0 * STEPS + 70]).tolist()},
    "scattered": {"positions": (SCATTER * [200, 200, 55] + [0, 0, 15]).tolist()},
    "vertical": {"positions": np.column_stack([0 * STEPS, 0 * STEPS, 10 + 60 * STEPS]).tolist()},
}
SIGNAL = {
    "tones": 8,
    "band_hz": [100, 240],
    "sample_rate_hz": 600,
    "frame_samples": 1800,
    "snapshots": 8,
    "snr_db": -12,
}
OTHER_OCEAN = {"water_depth_m": 0.7, "upper_speed_m_s": -2, "seabed_speed_m_s": 20, "thermocline_depth_m": 1}


def config_of(array, /, position_m=1.5, gain_db=1, phase_deg=5, **sections):
    spreads = {"sensor_position_m": position_m, "sensor_gain_db": gain_db, "sensor_phase_deg": phase_deg}
    sections = {"array": ARRAYS[array], "signal": SIGNAL, "source": {"range_km": [5, 7]}} | sections
    return make_config(uncertainty=spreads, **sections)


@cache
def modes(array):
    """The nominal ones, their scan, and those of the true ocean."""
    config = config_of(array)
    nominal = solve_waveguide(config)
    return nominal, bearing_scan(config, nominal), Propagator.of(config, solve_waveguide(config, OTHER_OCEAN))


def heard(array, world, seed, takes=8, frames=3, snapshots=8, snr=1.0, second=0.0):
    """The true array, and its observations of sources on random courses. Every other one may have a second source."""
    rng = np.random.default_rng(seed)
    truth = Scenario.drawn(world, modes(array)[2], rng)

    def field(level):
        path = straight_line(rng.uniform([0, 5.5, 5], [360, 6.5, 34]), np.array([9, 9, 0]), np.arange(frames))
        return at_snr(truth.field(Sources.at(path)), level)

    values = [truth.snapshots([field(snr), field(second * (take % 2))], snapshots, rng) for take in range(takes)]
    layout = snapshots, world.signal.tones_hz, 3.0 * np.arange(frames), 3.0, 1 if snapshots > 1 else 8
    return truth, [Observation(each, *layout) for each in values]


def fitted(array, config, observations):
    scan = modes(array)[1]
    return calibrate(config, scan.steering, observations, scan)


def errors_of(fit, truth):
    gains = np.log(truth.gains / fit.gains * fit.faults.signs(len(fit.gains)))
    return np.array([*(truth.propagator.offsets_m - fit.offsets_m).T, gains.real, gains.imag])


def misshapen_m(fit, truth):
    """The RMS error of east and north, after the best shift, rotation and scale."""
    found, true = fit.offsets_m @ [1, 1j], truth.propagator.offsets_m @ [1, 1j]
    return np.std(true - np.polyval(np.polyfit(found, true, 1), found)) / np.sqrt(2)


def whitened(fit, truth):
    errors = errors_of(fit, truth).ravel()
    return np.linalg.lstsq(fit.error_root.reshape(len(errors), -1), errors)[0]


@pytest.mark.parametrize(
    ("array", "position_m", "options", "most_left"),
    [
        ("ring", 1.5, {}, 0.35),
        ("ring", 1.5, {"takes": 1, "frames": 1}, 0.85),
        ("ring", 1.5, {"takes": 3, "frames": 30, "snapshots": 1, "snr": 2}, 0.5),
        ("ring", 1.5, {"second": 2}, 0.35),
        ("ring", 0.25, {"snr": 0.15}, 0.65),
        ("bowed", 1.5, {}, 0.45),
        ("scattered", 1.5, {}, 0.45),
        ("few", 0.5, {}, 0.75),
        ("vertical", 0, {}, 0.6),
        ("vertical", 0, {"takes": 1, "frames": 40}, 0.7),
    ],
)
def test_errors_shrink_to_the_size_that_the_fit_states(array, position_m, options, most_left):
    config, squares, left = config_of(array, position_m), [], []
    spreads = stated_spreads(config)
    for seed in range(5):
        truth, observations = heard(array, config, seed, **options)
        fit = fitted(array, config, observations)
        assert fit.faults == Faults()
        squares.append(np.mean(whitened(fit, truth) ** 2))
        left.append(np.mean((errors_of(fit, truth)[spreads > 0] / spreads[spreads > 0, None]) ** 2))
    assert 0.6 < np.mean(squares) < 1.5
    assert np.sqrt(np.mean(left)) < most_left


def test_a_line_is_fitted_from_both_sides_up_to_its_mirror_image():
    config = config_of("line")
    truth, observations = heard("line", config, 0, takes=12)
    offsets_m = fitted("line", config, observations).offsets_m
    assert min(np.std(truth.propagator.offsets_m - offsets_m * [1, side]) for side in (1, -1)) < 0.6


def test_no_frame_is_used_on_a_grating_lobe():
    config = config_of("line", 0.25, signal=SIGNAL | {"frequencies_hz": [110]})
    nominal, rng = solve_waveguide(config), np.random.default_rng(0)
    truth = Scenario.drawn(config, Propagator.of(config, nominal), rng)
    places = rng.uniform([90, 5.5, 5], [270, 6.5, 34], (60, 3))
    values = truth.snapshots([at_snr(truth.field(Sources.at(places)), 10)], 8, rng)
    frames = gathered(bearing_scan(config, nominal), [Observation(values, 8, config.signal.tones_hz, np.arange(60), 1)])
    wrong = abs(frames.azimuth_deg - places[:, 0]) > 30
    assert wrong.any() and (frames.clarity[wrong] <= 0).all() and np.sum(frames.clarity > 0) > 10


def test_what_no_recording_can_show_keeps_its_prior_size():
    config = config_of("ring")
    fit = fitted("ring", config, heard("ring", config, 0, takes=64, frames=1, snr=1e6)[1])
    (east, north), zero, one = config.array.offsets_m.T, np.zeros(24), np.ones(24)
    moves = [(one, zero), (zero, one), (north, -east)]
    unseen = [[*move, zero, zero] for move in moves] + [[zero, zero, one, zero], [zero, zero, zero, one]]
    for pattern in np.array(unseen):
        sizes = [np.linalg.norm(np.tensordot(pattern, each.error_root)) for each in (fit, ArrayFit.as_stated(config))]
        assert sizes[0] == pytest.approx(sizes[1], rel=0.01)
    # A scale looks like another sound speed, which is known to 0.5%, where the spread puts the scale at 0.3%.
    assert np.linalg.norm(np.tensordot([east, north], fit.error_root[:2])) > 0.8 * 1.5 * np.linalg.norm([east, north])


def test_a_spread_that_is_stated_too_small_is_widened():
    config = config_of("ring", 0.25)
    truth, observations = heard("ring", config_of("ring", 1.25), 0)
    fit = fitted("ring", config, observations)
    assert fit.faults == Faults() and misshapen_m(fit, truth) < 0.15
    assert np.mean(whitened(fit, truth) ** 2) < 1.5


def test_a_vertical_line_has_no_bearing_to_place_its_sensors_by():
    config = config_of("vertical", 0.25)
    fit = fitted("vertical", config, heard("vertical", config, 0)[1])
    assert fit.frames and not fit.offsets_m.any()
    assert np.linalg.norm(fit.error_root[:2], axis=2) == pytest.approx(0.25)


def test_the_lean_of_a_vertical_line_is_not_taken_for_its_phases():
    config = config_of("vertical", 0)
    config = config.model_copy(update={"uncertainty": config.uncertainty.model_copy(update={"array_tilt_deg": 2})})
    truth, observations = heard("vertical", config, 0, takes=1, frames=20)
    lean = np.exp(2j * np.pi * config.signal.tones_hz[:, None] / 1500 * 60 * STEPS * np.radians(1.5))
    fit = fitted(
        "vertical", config, [replace(each, values=each.values * lean[..., None].astype("F")) for each in observations]
    )
    assert errors_of(fit, truth)[3].std() < np.radians(3) and np.mean(whitened(fit, truth) ** 2) < 1.5


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(list(ARRAYS)), st.integers(0, 999), st.integers(1, 20), st.sampled_from([1, 8]), st.booleans())
def test_noise_or_silence_leaves_the_table_as_it_is(array, seed, frames, snapshots, silent):
    config = config_of(array)
    observations = heard(array, config, seed, 2, frames, snapshots, snr=0)[1]
    fit = fitted(array, config, [replace(each, values=each.values * (not silent)) for each in observations])
    assert np.array_equal(fit.offsets_m, config.array.offsets_m) and (fit.gains == 1).all()
    assert np.array_equal(fit.error_root, ArrayFit.as_stated(config).error_root)


def test_a_short_pass_is_found_in_long_noise_and_few_frames_are_kept():
    config = config_of("ring")
    truth, passes = heard("ring", config, 0, takes=8, frames=40)
    noise = heard("ring", config, 1, takes=4, frames=40, snr=0)[1]
    fit = fitted("ring", config, iter(noise * 10 + passes * 3 + noise * 10))
    assert fit.frames == 64 and misshapen_m(fit, truth) < 0.15


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(list(ARRAYS)), st.integers(0, 999), st.floats(2, 7), st.sampled_from([1, 8]))
def test_rounding_never_spoils_the_errors_of_a_loud_source(array, seed, decades, snapshots):
    config = config_of(array)
    fit = fitted(array, config, heard(array, config, seed, 2, 10, snapshots, snr=10**decades, second=1)[1])
    shift = np.linalg.norm(fit.error_root[0].mean(axis=0))
    assert fit.faults == Faults() and shift > 0.98 * 1.5 / np.sqrt(config.array.count)


def test_noise_that_differs_between_sensors_is_not_taken_for_gain():
    config, levels = config_of("ring", 0.25), np.geomspace(0.3, 2.5, 24, dtype=np.float32)[:, None]
    truth, observations = heard("ring", config, 0)
    for each, noise in zip(observations, heard("ring", config, 1, snr=0)[1]):
        each.values[...] += levels * noise.values
    fit = fitted("ring", config, observations)
    assert errors_of(fit, truth)[2].std() < 0.05 and np.mean(whitened(fit, truth) ** 2) < 1.5


def test_a_dead_or_senseless_channel_keeps_its_prior():
    config = config_of("ring")
    truth, observations = heard("ring", config, 0)
    for each, noise in zip(observations, heard("ring", config, 1, snr=0)[1]):
        each.values[:, :, 2], each.values[:, :, 9] = 0, noise.values[:, :, 9]
    fit = fitted("ring", config, [replace(each, dead=(2,)) for each in observations])
    assert fit.faults == Faults() and np.mean(whitened(fit, truth) ** 2) < 1.5
    assert fit.offsets_m[[2, 9]] == pytest.approx(config.array.offsets_m[[2, 9]], abs=0.01)
    assert np.linalg.norm(fit.error_root[0, [2, 9]], axis=1) == pytest.approx(1.5, rel=0.01)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(["ring", "bowed", "scattered", "vertical"]), st.permutations(range(0, 24, 2)))
def test_inverted_and_swapped_channels_are_found_and_mended(array, sensors):
    inverted, *pair = sensors[:3]
    config = config_of(array, 0.5 * (array != "vertical"))
    truth, observations = heard(array, config, inverted, snr=2)
    right = observations[0].values.copy()
    for each in observations:
        each.values[:, :, inverted] *= -1
        each.values[:, :, pair] = each.values[:, :, pair[::-1]]
    fit = fitted(array, config, observations)
    assert fit.faults == Faults((inverted,), (tuple(sorted(pair)),))
    mended = fit.mended(replace(observations[0], dead=(pair[0],)))
    assert mended.dead == (pair[1],)
    assert abs(np.log(mended.values / right * truth.gains[:, None])).max() < 0.3


def test_an_exact_array_keeps_its_bearings_and_systems_share_one_fit(monkeypatch):
    config, exact, calls = config_of("ring", 0.25, 0, 0), config_of("ring", 0, 0, 0), []
    monkeypatch.setattr(builtin, "calibrate", lambda *given: calls.append(given) or calibrate(*given))
    nominal, rng = modes("ring")[0], np.random.default_rng(0)
    path = straight_line(np.array([40, 6, 20]), np.array([9, 9, 0]), np.arange(20))
    truth = Scenario.drawn(exact, Propagator.of(exact, nominal), rng)
    values = truth.snapshots([at_snr(truth.field(Sources.at(path)), 4)], 8, rng)
    observation = Observation(values, 8, config.signal.tones_hz, 3.0 * np.arange(20), 3.0)
    known = system_of(Model("mfp", exact, nominal))
    assert known.calibrated([observation]) is known

    config = config.model_copy(update={"mfp": config.mfp.model_copy(update={"processor": "mvdr"})})
    systems = [system_of(Model(name, config, nominal)) for name in ("focalized", "mfp")]
    (_, estimates, _), _ = locate_observation(systems, observation)
    assert np.median(abs(wrapped(estimates.positions[:, 0] - path[:, 0]))) < 0.005
    assert len(calls) == 1 and not systems[0].array.frames


def test_a_miswired_and_misplaced_array_locates_a_moving_source_and_each_fault_is_told_once(tmp_path, caplog):
    channels, path = list(range(24, 0, -1)), (70, 6, 4, 120)
    config = config_of("ring", recording={"channels": channels})
    placed = config.array.offsets_m + np.random.default_rng(0).normal(0, 1.5, (24, 2))
    world = config_of("ring", array={"positions": np.column_stack([placed, np.full(24, 80)]).tolist()})
    sound = render(world, path, 20, 180, 600)[:, ::-1].copy()
    sound[:, 4] *= -1
    sound[:, [9, 16]], sound[:, 20] = sound[:, [16, 9]], 0
    files = [tmp_path / f"20240517T093{minute}00.wav" for minute in range(3)]
    for file, part in zip(files, np.split(sound, 3)):
        soundfile.write(file, part, 600)
    faults = []
    recordings = open_recordings(files, config, skip=faults.append)
    os.truncate(files[2], 500_000)  # so that it fails only when it is read

    ((_, times_s, track),) = locate_recordings(system_of(Model("focalized", config, modes("ring")[0])), recordings)
    assert len(faults) == 1 and "truncated" in faults[0]
    assert caplog.text.count("channel 21 is dead") == 1
    assert caplog.text.count("channel 5 has its polarity inverted; channels 10 and 17 are swapped") == 1
    assert np.mean(track.status == Status.OK) > 0.9
    place = course(times_s, *path)
    truth = np.column_stack([np.angle(place, deg=True), abs(place) / 1000, np.full(len(place), 20)])
    assert (np.median(abs(track.positions - truth), axis=0) < [0.5, 0.05, 1]).all()
