"""The verdict's parts, each against what it claims, and then the whole on a few of the benchmark's sites."""

from collections import Counter

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from benchmarks.sites import random_site
from benchmarks.trials import run_trials
from hcaloc_py.config.schema import Config
from hcaloc_py.inference import chances
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.verdict import covering_errors, judge
from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide
from hcaloc_py.simulation.scenario import complex_normal
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.base import Model, system_of

SMALL = {"array": {"sensors": 24, "radius_m": 150}, "signal": {"tones": 6, "band_hz": [100, 200], "snr_db": -15}}


@given(st.floats(-50, 50), st.floats(0.01, 10))
def test_an_interval_off_the_centre_still_holds_95_percent(offset, sigma):
    reach = 1.959964 * covering_errors(np.array([offset]), np.array([sigma]))[0]
    assert ndtr((offset + reach) / sigma) - ndtr((offset - reach) / sigma) == pytest.approx(0.95, abs=1e-4)


@pytest.mark.parametrize(("sensors", "tones", "snapshots"), [(4, 1, 1), (16, 3, 1), (8, 5, 12)])
def test_the_chance_of_noise_is_its_false_alarm_rate(sensors, tones, snapshots):
    noise = abs(complex_normal(np.random.default_rng(0), (5000, tones, sensors, snapshots))) ** 2
    explained = noise[:, :, 0].sum(axis=2) / noise.sum(axis=(2, 3))
    chance = chances.of_noise(explained, np.full(5000, snapshots), sensors, np.zeros(5000))
    assert [np.mean(chance < rate) for rate in (0.02, 0.2)] == pytest.approx([0.02, 0.2], rel=0.25)


@pytest.mark.parametrize("sensors", [4, 16])
def test_the_chance_of_any_vector_is_its_false_alarm_rate(sensors):
    vectors = abs(complex_normal(np.random.default_rng(0), (5000, 1, sensors))) ** 2 * 1e6
    chance = chances.of_any_vector(vectors[..., 0], vectors[:, 0, 1:].sum(axis=1), sensors, np.zeros(5000))
    assert [np.mean(chance < rate) for rate in (0.02, 0.2)] == pytest.approx([0.02, 0.2], rel=0.25)


def test_the_chance_of_a_sidelobe_is_that_of_random_modes_coming_as_near():
    shares, near = np.array([0.6, 0.3, 0.1]), 0.03
    others = abs(complex_normal(np.random.default_rng(0), (400_000, 2))) ** 2 * shares[1:]
    chance = chances.of_sidelobe(np.array([[1 / near]]), np.ones(1), shares[None, None], np.zeros(1))
    assert chance[0] == pytest.approx(np.mean((others < near).all(axis=1)), rel=0.2)


@pytest.fixture(scope="module")
def mfp():
    config = make_config(**SMALL)
    return system_of(Model("mfp", config, solve_waveguide(config)))


def posteriors(mfp, count, **world):
    """And their truths, in a world that differs from the one that `mfp` knows."""
    world = make_config(**SMALL | world | {"tracks": {"test": count, "frames": 5} | world.get("tracks", {})})
    simulator = Simulator(world)
    return [(mfp.matched.infer(mfp.scene(simulator.observe(t)))[0], t.truth) for t in make_tracks(world, "test")]


def coverage(mfp, found):
    rows = Estimates.joined([judge(mfp.site, posterior) for posterior, _ in found])
    differences = mfp.site.array_shape.differences(rows.positions, np.concatenate([truth for _, truth in found]))
    ok = rows.status == Status.OK
    return ok.mean(), np.mean((abs(differences) < 1.96 * rows.errors)[ok])


def test_no_error_is_found_in_a_model_that_is_right(mfp):
    found = posteriors(mfp, 40)
    alarms = np.concatenate([(each.assessment.unstated > 0) | (each.assessment.scattered > 0) for each, _ in found])
    assert alarms.mean() < 0.02 and coverage(mfp, found) == pytest.approx((1, 0.95), abs=0.03)


def test_misplaced_sensors_are_measured_and_widen_the_errors(mfp):
    found = posteriors(mfp, 12, uncertainty={"sensor_position_m": 0.3})
    share = np.mean([each.assessment.scattered / each.signal for each, _ in found])
    assert share == pytest.approx(np.mean((2 * np.pi * mfp.site.signal.tones_hz / 1540 * 0.3) ** 2), rel=0.35)
    assert min(coverage(mfp, found)) > 0.85


def test_an_ocean_that_is_wrong_unstated_is_found_and_intervals_hold(mfp):
    found = posteriors(mfp, 8, uncertainty={"water_depth_m": 0.5, "thermocline_depth_m": 1.5})
    errors = found[0][0].error.parameters.mask("water_error")
    assert np.mean([each.assessment.sizes[:, errors].min(axis=1) > 0.003 for each, _ in found]) > 0.8
    ok, held = coverage(mfp, found)
    assert ok > 0.7 and held > 0.85


def test_a_turn_is_found_and_intervals_hold(mfp):
    found = posteriors(mfp, 3, tracks={"turn_deg_s": 3, "frames": 21})
    turns = found[0][0].error.parameters.mask("acceleration")
    assert any(each.assessment.sizes[10, turns].max() > 0.01 for each, _ in found)
    assert min(coverage(mfp, found)) > 0.85


def test_a_systems_own_answer_gets_an_interval_that_spans_the_fit_or_is_refused(mfp):
    ((posterior, truth),) = posteriors(mfp, 1)
    near, far = (judge(mfp.site, posterior, truth + offset) for offset in ([0, 0.1, 0], [20, 0, 0]))
    assert set(near.status) == {Status.OK} and near.errors[:, 1] == pytest.approx(0.1 / 1.96, rel=0.05)
    assert set(far.status) == {Status.POOR_FIT}


def test_peaks_that_cannot_be_told_apart_are_ambiguous():
    """With two modes at one tone, the field repeats itself exactly in range."""
    line = np.linspace([0, 0, 10], [0, 0, 70], 16).tolist()
    ocean = {"sediment": [], "halfspace": {"attenuation_db_per_wavelength": 0}}
    signal = {"frequencies_hz": [35], "snr_db": 10}
    config = make_config(array={"positions": line}, ocean=ocean, signal=signal, tracks={"frames": 5})
    waveguide, observation = solve_waveguide(config), Simulator(config).observe(make_tracks(config, "test")[0])
    assert waveguide.mode_counts == [2]
    assert set(system_of(Model("mfp", config, waveguide)).estimate(observation).status) == {Status.AMBIGUOUS}


def test_a_sidelobe_is_not_ok_where_the_search_cannot_try_every_peak():
    """Ten sensors three wavelengths apart, at one tone: the true peak is often never fitted."""
    config = Config.model_validate(random_site(2027, 4))
    system = system_of(Model("mfp", config, solve_waveguide(config)))
    within = run_trials([system], system, 8)["mfp", "within"]
    assert within["far"] == 0 < within["ok"]


def test_a_leaning_line_finds_its_own_simulation():
    line = np.linspace([0, 0, 76], [2, 2, 10], 20).tolist()
    config = make_config(array={"positions": line}, signal={"tones": 5}, tracks={"test": 8, "frames": 3})
    mfp, simulator = system_of(Model("mfp", config, solve_waveguide(config))), Simulator(config)
    for track in make_tracks(config, "test"):
        rows = mfp.estimate(simulator.observe(track))
        assert set(rows.status) == {Status.OK} and (abs(rows.positions - track.truth)[:, 1:] < [0.02, 1]).all()


def test_random_sites_keep_the_promise():
    total = {}
    for index in (1, 2, 3, 24, 29):
        config = Config.model_validate(random_site(1, index))
        system = system_of(Model("focalized", config, fit_surrogate(config)))
        for (_, trial), counts in run_trials([system], system, 12).items():
            total.setdefault(trial, Counter()).update(counts)
    within, outside, clear = (total[trial] for trial in ("within", "outside", "highest"))
    assert 0.9 < within["held"] / within["intervals"] < 0.98 and within["far"] <= 0.002 * within["ok"]
    assert clear["ok"] >= 0.95 * clear["rows"] > 200 and outside["held"] >= 0.85 * outside["intervals"]
    assert total["noise"]["ok"] == total["shuffled"]["ok"] == 0 < total["noise"]["rows"]
