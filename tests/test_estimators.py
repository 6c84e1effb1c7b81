"""The matched-field fit, the bound and the tracker."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given
from hypothesis import strategies as st

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.evaluation.metrics import bound_summary, summary
from hcaloc_py.inference.bound import bound
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.tracker import smooth
from hcaloc_py.propagation.field import Sources, pressure
from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide
from hcaloc_py.simulation.simulate import Simulator, at_snr
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.model import Model
from hcaloc_py.systems.systems import Estimator

TRACKS = {"test": 8, "frames": 25}


def errors_of(system, config, waveguide=None):
    """Differences from the truth, and the estimates."""
    estimator, simulator = Estimator(Model(system, config, waveguide or solve_waveguide(config))), Simulator(config)
    tracks = make_tracks(config, "test")
    estimates = Estimates.joined([estimator.estimate(simulator.snapshots(track)) for track in tracks])
    differences = estimates.positions - np.concatenate([track.truth for track in tracks])
    differences[:, 0] = wrapped(differences[:, 0])
    return differences, estimates


@pytest.fixture(scope="module")
def least_mae():
    config = make_config(tracks=TRACKS)
    waveguide = solve_waveguide(config)
    sigmas = [bound(config, waveguide, track.truth, np.zeros(0)).errors for track in make_tracks(config, "test")]
    return np.concatenate(sigmas).mean(axis=0) * np.sqrt(2 / np.pi)


@pytest.mark.parametrize("processor", ["bartlett", "mvdr", "music"])
def test_mfp_is_near_the_bound_in_a_known_ocean(processor, least_mae):
    differences, estimates = errors_of("mfp", make_config(tracks=TRACKS, mfp={"processor": processor}))
    assert abs(differences).mean(axis=0) / least_mae == pytest.approx([1.1] * 3, abs=0.35)
    assert 0.88 < np.mean(abs(differences) < 1.96 * estimates.errors) < 0.99
    assert (estimates.status == Status.OK).all()


def test_impulses_do_not_double_the_error(least_mae):
    differences, _ = errors_of("mfp", make_config(tracks=TRACKS, signal={"impulsive_fraction": 0.05}))
    assert (abs(differences).mean(axis=0) < 2 * least_mae).all()


def test_fitting_the_ocean_mends_the_range_that_mfp_gets_wrong():
    config = make_config(tracks={"test": 4, "frames": 8}, uncertainty={"water_depth_m": 1})
    waveguide = fit_surrogate(config, 2)[0]
    nominal, fitted = (abs(errors_of(system, config, waveguide)[0][:, 1]).mean() for system in ("mfp", "focalized"))
    assert fitted < 0.02 and nominal > 0.1


def test_the_bound_equals_the_slepian_bangs_formula():
    config = make_config(array={"sensors": 12}, signal={"tones": 3})
    waveguide, place = solve_waveguide(config), np.array([33, 12.3, 17, 0])

    def covariances(state):
        field = pressure(waveguide, config.array.offsets_m, Sources.at(state[None, :3]))
        field = at_snr(field, config.signal.bin_snr)[0].astype(complex) * np.exp(state[3])
        return np.eye(12) + field[:, :, None] * field[:, None].conj()

    steps, inverse = np.diag([0.002, 0.0005, 0.05, 0.01]), np.linalg.inv(covariances(place))
    slopes = np.array([inverse @ (covariances(place + s) - covariances(place - s)) / (2 * s.sum()) for s in steps])
    information = 5 * 16 * np.einsum("afij,bfji->ab", slopes, slopes).real
    found = bound(config, waveguide, np.tile(place[:3], (5, 1)), np.zeros(0)).errors[2]
    assert found == pytest.approx(np.sqrt(np.diag(np.linalg.inv(information)))[:3], rel=0.01)


def noisy_track(truth, rng):
    """Errors as five-frame windows make them: each shares frames with its neighbours."""
    sigmas = np.array([0.002, 0.001, 0.05])
    noise = np.lib.stride_tricks.sliding_window_view(rng.standard_normal((len(truth) + 4, 3)), 5, axis=0)
    positions = (truth + sigmas * noise.sum(axis=2) / np.sqrt(5)) % [360, np.inf, np.inf]
    return replace(Estimates.of_positions(positions), errors=np.tile(sigmas, (len(truth), 1)))


def mean_errors(estimates, truth):
    return abs(wrapped(estimates.positions - truth)).mean(axis=0)


@given(st.integers(0, 999))
def test_the_tracker_crosses_north_and_shrugs_off_outliers(seed):
    rng, truth = np.random.default_rng(seed), [355, 12, 20] + np.arange(200)[:, None] * [0.05, 0.01, 0]
    estimates = noisy_track(truth, rng)
    clean = mean_errors(estimates, truth)
    estimates.positions[rng.choice(200, 6)] = rng.uniform([0, 10, 4], [360, 18, 35], (6, 3))
    estimates.positions[90:94, 1] += 2
    assert (mean_errors(smooth(estimates, 5), truth) < 0.8 * clean).all()


@given(st.integers(0, 999))
def test_the_tracker_follows_a_turn_and_a_dive(seed):
    frames = np.arange(200)
    plan = 12_000j + np.cumsum(25 * np.exp(1j * np.pi * np.clip((frames - 90) / 12, 0, 1) * 0.6))
    depth_m = 10 + 0.27 * np.clip(frames - 50, 0, 60)
    truth = np.column_stack([90 - np.angle(plan, deg=True), abs(plan) / 1000, depth_m])
    estimates = noisy_track(truth, np.random.default_rng(seed))
    assert (mean_errors(smooth(estimates, 5), truth) < 1.1 * mean_errors(estimates, truth)).all()


def test_figures_of_known_errors():
    truth = np.array([[50, 10, 20.0]] * 4)
    figures = summary(np.array([[1], [-2], [3], [np.nan]]) * [1, 0.1, 2], truth, np.full((4, 3), 1.1), True)
    assert (figures["azimuth_mae_deg"], figures["azimuth_mre_percent"]) == pytest.approx((2, 4))
    assert (figures["depth_median_m"], figures["depth_coverage_percent"]) == pytest.approx((4, 100 / 3))
    gaussian = bound_summary(np.ones((4, 3)), truth, False)
    assert (gaussian["range_mae_km"], gaussian["range_p95_km"]) == pytest.approx((np.sqrt(2 / np.pi), 1.96), rel=0.015)
