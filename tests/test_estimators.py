"""The systems that need no training, the bound and the tracker."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given
from hypothesis import strategies as st

from hcaloc_py import api
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.evaluation.metrics import bound_summary, summary
from hcaloc_py.inference.bound import bound
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.tracker import smooth
from hcaloc_py.propagation.field import Propagator, Sources, at_snr
from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide
from hcaloc_py.simulation.scenario import complex_normal
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems import base
from hcaloc_py.systems.base import Model, system_of

TRACKS = {"test": 8, "frames": 25}


def errors_of(system, config, waveguide=None):
    """Differences from the truth, and the estimates."""
    system, simulator = system_of(Model(system, config, waveguide or solve_waveguide(config))), Simulator(config)
    tracks = make_tracks(config, "test")
    estimates = Estimates.joined([system.estimate(simulator.observe(track)) for track in tracks])
    differences = estimates.positions - np.concatenate([track.truth for track in tracks])
    differences[:, 0] = wrapped(differences[:, 0])
    return differences, estimates


@pytest.fixture(scope="module")
def least_mae():
    config = make_config(tracks=TRACKS)
    propagator = Propagator.of(config, solve_waveguide(config))
    sigmas = [bound(config, propagator, track.truth, np.zeros(0)) for track in make_tracks(config, "test")]
    return np.concatenate(sigmas).mean(axis=0) * np.sqrt(2 / np.pi)


@pytest.mark.parametrize("processor", ["bartlett", "mvdr", "music"])
def test_mfp_is_near_the_bound_in_a_known_ocean(processor, least_mae):
    differences, estimates = errors_of("mfp", make_config(tracks=TRACKS, mfp={"processor": processor}))
    assert abs(differences).mean(axis=0) / least_mae == pytest.approx([1.1] * 3, abs=0.35)
    assert 0.88 < np.mean(abs(differences) < 1.96 * estimates.errors) < 0.99
    assert (estimates.status == Status.OK).all()


@pytest.mark.parametrize("processor", ["bartlett", "mvdr", "music"])
def test_each_processor_searches_its_own_surface(processor):
    steps = np.linspace([0, 0, 10], [0, 0, 70], 12).tolist()
    config = make_config(array={"positions": steps}, signal={"tones": 2, "snr_db": -32}, mfp={"processor": processor})
    mfp = system_of(Model("mfp", config, solve_waveguide(config)))
    observation = Simulator(config).observe(make_tracks(config, "test")[0])
    ranges_km, depths_m, surface = mfp.matched.searcher.ambiguity(scene := mfp.scene(observation))

    cells = np.stack(np.broadcast_arrays(0, ranges_km, depths_m[:, None]), axis=-1).reshape(-1, 3)
    replicas = Propagator.of(config, mfp.model.waveguide).replicas(Sources.at(cells), config.signal.tones_hz)
    replicas /= np.linalg.norm(replicas, axis=2, keepdims=True)
    snapshots = scene.observation.values[0].astype(complex)
    covariance = snapshots @ snapshots.conj().swapaxes(1, 2)
    covariance /= np.einsum("fkk->f", covariance)[:, None, None]
    first = np.linalg.eigh(covariance)[1][..., -1:]
    matrix = {
        "bartlett": covariance,
        "mvdr": np.linalg.inv(12 * covariance + np.eye(12)),
        "music": np.eye(12) - first @ first.conj().swapaxes(1, 2),
    }[processor]
    outputs = np.einsum("cfk,fkl,cfl->cf", replicas.conj(), matrix, replicas).real
    expected = np.sum(outputs if processor == "bartlett" else -np.log(outputs), axis=1)
    assert np.corrcoef(surface.ravel(), expected)[0, 1] > 0.999
    assert surface.max() == pytest.approx(expected.max(), rel=0.02)


def test_impulses_do_not_double_the_error(least_mae):
    differences, _ = errors_of("mfp", make_config(tracks=TRACKS, signal={"impulsive_fraction": 0.05}))
    assert (abs(differences).mean(axis=0) < 2 * least_mae).all()


def test_fitting_the_ocean_mends_the_range_that_mfp_gets_wrong_and_knows_that_it_may():
    config = make_config(tracks={"test": 4, "frames": 8}, uncertainty={"water_depth_m": 1})
    waveguide = fit_surrogate(config, 2)
    (nominal, rows), (fitted, _) = (errors_of(system, config, waveguide) for system in ("mfp", "focalized"))
    assert abs(fitted[:, 1]).mean() < 0.02 and abs(nominal[:, 1]).mean() > 0.1
    assert (rows.status == Status.OK).all() and np.mean(abs(nominal) < 1.96 * rows.errors) > 0.85


def test_the_bound_equals_the_slepian_bangs_formula():
    config = make_config(array={"sensors": 12}, signal={"tones": 3})
    propagator, place = Propagator.of(config, solve_waveguide(config)), np.array([33, 12.3, 17, 0, 0, 0])

    def covariances(state):
        field = propagator.replicas(Sources.at(state[None, :3]), config.signal.tones_hz)
        field = at_snr(field, config.signal.bin_snr)[0].astype(complex) * np.exp(state[3:, None])
        return np.eye(12) + field[:, :, None] * field[:, None].conj()

    steps, inverse = np.diag([0.002, 0.0005, 0.05, 0.01, 0.01, 0.01]), np.linalg.inv(covariances(place))
    slopes = np.array([inverse @ (covariances(place + s) - covariances(place - s)) / (2 * s.sum()) for s in steps])
    information = 5 * 16 * np.einsum("afij,bfji->ab", slopes, slopes).real
    found = bound(config, propagator, np.tile(place[:3], (5, 1)), np.zeros(0))[2]
    assert found == pytest.approx(np.sqrt(np.diag(np.linalg.inv(information)))[:3], rel=0.01)


def test_a_registered_system_locates_as_ours_do(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "SYSTEMS", dict(base.SYSTEMS))

    @api.register
    class Loudness(api.System):
        name = "loudness"

        def estimate(self, observation):
            return api.Estimates.of_positions(np.tile([90, 12, observation.count], (observation.estimates, 1)))

    (tmp_path / "a.toml").write_text("systems = ['loudness']\nsignal.frequencies_hz = [100]")
    np.savez(tmp_path / "a.npz", spectra=complex_normal(np.random.default_rng(0), (2, 1, 50, 7)), frequencies_hz=[100])
    track = api.locate(api.model_from_config(tmp_path / "a.toml", "loudness"), tmp_path / "a.npz")
    assert track["depth_m"].tolist() == [7, 7]
    with pytest.raises(api.HcalocError, match="already a system named loudness"):
        api.register(type("Other", (Loudness,), {}))
    with pytest.raises(api.HcalocError, match="Did you mean focalized"):
        api.model_from_config(tmp_path / "a.toml", "focalised")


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
    gains = mean_errors(smooth(estimates, 5), truth) / mean_errors(estimates, truth)
    assert gains.max() < 1.1 and gains.mean() < 0.9


def test_figures_of_known_errors():
    truth = np.array([[50, 10, 20.0]] * 4)
    figures = summary(np.array([[1], [-2], [3], [np.nan]]) * [1, 0.1, 2], truth, np.full((4, 3), 1.1), True)
    assert (figures["azimuth_mae_deg"], figures["azimuth_mre_percent"]) == pytest.approx((2, 4))
    assert (figures["depth_median_m"], figures["depth_coverage_percent"]) == pytest.approx((4, 100 / 3))
    gaussian = bound_summary(np.ones((4, 3)), truth, False)
    assert (gaussian["range_mae_km"], gaussian["range_p95_km"]) == pytest.approx((np.sqrt(2 / np.pi), 1.96), rel=0.015)
