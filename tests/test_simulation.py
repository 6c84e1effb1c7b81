"""Tracks, snapshots and the paper's features."""

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given
from hypothesis import strategies as st

from hcaloc_py.frontend import small_eigh
from hcaloc_py.frontend.eigenvectors import PaperFeatures, leading_eigenvectors, shuffle_eigenvectors, unpack
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import Sources
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.scenario import complex_normal
from hcaloc_py.simulation.simulate import Simulator, true_ocean
from hcaloc_py.simulation.tracks import SPLITS, make_tracks
from hcaloc_py.systems.examples import ExampleMaker

PAPER_TRACKS = {
    "kind": "paper",
    "train": 100,
    "valid": 10,
    "test": 10,
    "frames": 530,
    "test_depths_m": [8, 30],
}


def test_the_paper_tracks_are_as_many_as_the_papers_and_disjoint():
    truth = {s: np.concatenate([t.truth for t in make_tracks(make_config(tracks=PAPER_TRACKS), s)]) for s in SPLITS}
    assert (len(truth["train"]), len(truth["test"])) == (53_000, 5_300)
    assert {8, 30} <= set(truth["test"][:, 2])
    assert not set(truth["test"][:, 2]) & {*truth["train"][:, 2], *truth["valid"][:, 2]}
    assert truth["train"].min(axis=0) == pytest.approx([45, 10, 3.5], abs=0.4)
    assert truth["train"].max(axis=0) == pytest.approx([67, 18.5, 35], abs=0.4)


@given(st.integers(0, 2**32))
def test_free_tracks_are_straight_and_keep_to_their_limits(seed):
    config = make_config(seed=seed, tracks={"test": 10})
    truth = np.array([track.truth for track in make_tracks(config, "test")])
    assert (truth >= [0, 10, 3.5]).all() and (truth <= [360, 18.5, 35]).all()
    velocity = np.diff(1000 * truth[..., 1] * np.exp(1j * np.radians(truth[..., 0]))) / config.signal.frame_s
    assert abs(velocity).max() <= 5 and abs(np.diff(velocity)).max() < 1e-6
    assert np.count_nonzero(np.ptp(truth[..., 2], axis=1)) == 2


@given(st.integers(0, 2**32))
def test_a_turning_track_keeps_its_speed_and_turns_at_its_rate(seed):
    config = make_config(seed=seed, tracks={"test": 1, "frames": 60, "turn_deg_s": 0.5})
    azimuth_deg, range_km, _ = make_tracks(config, "test")[0].truth.T
    velocity = np.diff(range_km * np.exp(1j * np.radians(azimuth_deg)))
    turns = abs(np.angle(velocity[1:] / velocity[:-1], deg=True)) / config.signal.frame_s
    assert abs(velocity) == pytest.approx(abs(velocity[0]), rel=1e-3)
    assert turns[21:38] == pytest.approx(0.5, rel=1e-3) and turns[[*range(19), *range(41, 58)]].max() < 1e-3


def test_impulses_reach_sound_and_training_examples():
    config = make_config(signal={"impulsive_fraction": 0.2, "tones": 4, "snr_db": -40}, tracks={"test": 1, "frames": 5})
    renderer = Simulator(config).renderer(make_tracks(config, "test")[0], 750)
    sound = np.concatenate(list(renderer.chunks()))[: 20 * 4096]
    levels_db = 10 * np.log10(np.mean(sound.reshape(20, 4096, -1) ** 2, axis=1))
    loud = levels_db > levels_db.min() + 15
    assert np.mean(loud) == pytest.approx(0.2, abs=0.04) and abs(sound).max() < 1.2
    assert levels_db[loud].mean() - levels_db[~loud].mean() == pytest.approx(30, abs=0.5)

    quiet = make_config(signal={"tones": 4, "snr_db": -40})
    makers = (ExampleMaker(each, each.steered, solve_waveguide(each)) for each in (config, quiet))
    snapped, plain = (maker.make(np.random.default_rng(0), 4)[0] for maker in makers)
    assert not np.allclose(snapped, plain)


def test_each_track_has_its_own_ocean():
    config = make_config(uncertainty={"water_depth_m": 1})
    depths = [true_ocean(config, track)["water_depth_m"] for s in SPLITS for track in make_tracks(config, s)]
    assert len(set(depths)) == len(depths) and -1 <= min(depths) < -0.9 and 0.9 < max(depths) <= 1


@pytest.mark.parametrize(("over", "noise_bins"), [("band", 200 * 32768 / 6000), ("spectrum", 16384), ("bin", 16)])
def test_measured_snr_is_the_configured_one(over, noise_bins):
    config = make_config(signal={"snr_over": over}, tracks={"frames": 400, "test": 1})
    simulator, track = Simulator(config), make_tracks(config, "test")[0]
    values = simulator.observe(track).values
    field = simulator.scenario(track).field(Sources.at(track.truth))
    field /= np.linalg.norm(field, axis=-1, keepdims=True)
    along = np.mean(abs(field.conj()[:, :, None] @ values) ** 2)
    noise = (50 * np.mean(abs(values) ** 2) - along) / 49
    assert 10 * np.log10(16 * (along - noise) / 50 / (noise * noise_bins)) == pytest.approx(-20, abs=0.15)


def test_impulses_hit_the_stated_share_of_pairs_at_all_frequencies():
    config = make_config(signal={"impulsive_fraction": 0.05, "snr_over": "bin"}, tracks={"test": 1})
    loudness = np.mean(abs(Simulator(config).observe(make_tracks(config, "test")[0]).values) ** 2, axis=1)
    assert np.mean(loudness > 30) == pytest.approx(0.05, abs=0.005)
    assert loudness[loudness > 30].mean() == pytest.approx(1000, rel=0.05)


@given(st.integers(0, 999), st.integers(3, 20), st.integers(3, 20), st.sampled_from(["centre", "first_sensor"]))
def test_features_equal_a_plain_covariance_and_eigh(seed, sensors, snapshots, phase):
    config = make_config(array={"sensors": sensors}, signal={"tones": 2}, paper={"eigenvectors": 3, "phase": phase})
    values = complex_normal(np.random.default_rng(seed), (2, 2, sensors, snapshots))
    features = PaperFeatures(config, config.paper)(
        Observation(values, snapshots, config.signal.tones_hz, np.arange(2), 1)
    )

    wide = values.astype(complex)
    expected = np.linalg.eigh(wide @ wide.conj().swapaxes(2, 3) / snapshots)[1][..., :-4:-1].swapaxes(2, 3)
    sums = expected[..., :1]
    if phase == "centre":
        bearings = np.radians(np.arange(0, 360, 0.25))[:, None] - 2 * np.pi * np.arange(sensors) / sensors
        waves = np.exp(-2j * np.pi * np.array([100, 300])[:, None, None] / 1520 * 250 * np.cos(bearings))
        beams = np.einsum("tfek,fbk->tbfe", expected, waves)
        sums = beams[[0, 1], np.sum(abs(beams[..., 0]) ** 2, axis=2).argmax(axis=1)][..., None]
    expected = expected * np.exp(-1j * np.angle(sums))
    assert abs(features - np.stack([expected.real, expected.imag], axis=3).reshape(2, -1)).max() < 2e-3
    assert abs(unpack(features, 2, sensors) - expected).max() < 3e-3


@given(
    st.integers(0, 999),
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([0, 1, 30, 1e4]),
    st.sampled_from([1e-22, 1e-9, 1, 1e18]),
    st.booleans(),
)
def test_eigenvectors_equal_eigh_at_any_size_snr_and_level(seed, sensors, snapshots, signal, level, dead):
    rng, count = np.random.default_rng(seed), min(10, max(1, sensors - dead), snapshots)
    source = complex_normal(rng, (40, sensors, 1)) * complex_normal(rng, (40, 1, snapshots))
    values = level * (signal * source + complex_normal(rng, (40, sensors, snapshots)))
    values[:, 1:2] *= not dead
    expected = np.linalg.svd(values.astype(complex))[0][..., :count].swapaxes(1, 2)
    found = leading_eigenvectors(values, count)
    assert abs(found * np.exp(1j * np.angle(np.vecdot(found, expected)))[..., None] - expected).max() < 2e-3


def test_only_close_eigenvalues_are_left_to_lapack():
    values = complex_normal(np.random.default_rng(0), (500, 16, 50))
    matrices = values @ values.conj().swapaxes(1, 2)
    matrices[0], matrices[1] = np.eye(16), 0
    assert np.flatnonzero(~small_eigh.leading(matrices, 10)[1]).tolist() == [0, 1]


@given(st.integers(0, 999), st.integers(1, 6))
def test_shuffling_keeps_each_frames_first_eigenvectors_and_the_set_of_the_rest(seed, eigenvectors):
    before = np.arange(5 * 4 * 3 * eigenvectors * 14, dtype=np.float32).reshape(5, 4, -1)
    after = before.copy()
    shuffle_eigenvectors(after, np.random.default_rng(seed), frequencies=3, sensors=7)
    before, after = unpack(before, 3, 7), unpack(after, 3, 7)
    assert np.array_equal(after[..., 0, :], before[..., 0, :]) and np.array_equal(np.sort(after, axis=-2), before)
    assert np.array_equal(after, before) == (eigenvectors < 3)
