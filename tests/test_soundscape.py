"""Several sources, and noise that is not white, as snapshots and as sound."""

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import hankel2

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.inference.bound import bound
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.noise import ambient_covariance, noise_covariance
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks

SCATTERED = [[0, 0, 10], [0, 0, 14], [0, 0, 45], [4, 0, 45], [0, 9, 48], [-20, 25, 75]]
TWO_TONES = {"frequencies_hz": [100, 125], "snr_over": "bin", "snr_db": 0}


def small(**sections):
    return make_config(**{"array": {"positions": SCATTERED}, "signal": TWO_TONES} | sections)


def propagator_of(config):
    return Propagator.of(config, solve_waveguide(config))


def summed_over_sources(config, depth_m, places_m, areas):
    """At 100 Hz, the covariance of independent point sources at north + i east, each by the whole mode sum."""
    modes = kraken.solve(config.ocean, 100, np.array([depth_m, *config.array.depths_m(80)]))
    distances_m = abs(places_m[:, None] - config.array.offsets_m @ [1j, 1])
    grid_m = np.geomspace(distances_m.min(), distances_m.max(), 4000)
    field = 0
    for k, source, receivers in zip(modes.wavenumbers, modes.shapes[0], modes.shapes[1:].T):
        envelope = np.interp(distances_m, grid_m, hankel2(0, k * grid_m) * np.exp(1j * k.real * grid_m))
        field = field + source * receivers * envelope * np.exp(-1j * k.real * distances_m)
    covariance = (field.T * areas) @ field.conj()
    return covariance / covariance.diagonal().real.mean()


def test_surface_noise_is_that_of_sources_all_over_the_surface():
    config, count = small(noise={"surface_db": 0}), 40_000
    ranges_m = 500e3 * ((np.arange(count) + 0.5) / count) ** 2
    places_m = ranges_m * np.exp(1j * np.pi * (1 + 5**0.5) * np.arange(count))
    expected = summed_over_sources(config, 0.5, places_m, ranges_m**1.5)
    found = ambient_covariance(config, propagator_of(config))[0]
    assert abs(found - expected).max() < 0.03 and abs(expected[0, 1]) > 0.3


def test_shipping_is_that_of_far_sources_in_its_sector():
    config, count = small(noise={"shipping_db": 0, "shipping_azimuth_deg": [340, 50]}), 8000
    bearings = np.radians(-20 + 70 * (np.arange(count) * (1 + 5**0.5) / 2 % 1))
    expected = summed_over_sources(config, 6, np.linspace(40e3, 60e3, count) * np.exp(1j * bearings), 1)
    found = ambient_covariance(config, propagator_of(config))[0]
    assert abs(found - expected).max() < 0.06 and abs(expected.imag).max() > 0.3


def test_snapshots_hold_the_noise_that_the_bound_takes():
    noise = {"surface_db": 10, "shipping_db": 10, "sensor_spread_db": 6, "slope_db_per_octave": -6}
    config = small(noise=noise, tracks={"test": 1, "frames": 1000, "sources": [{"level_db": -80}]})
    values = Simulator(config).observe(make_tracks(config, "test")[0]).values
    measured = np.einsum("tfas,tfbs->fab", values, values.conj()) / 16_000
    assert abs(measured - noise_covariance(config, propagator_of(config))).max() < 0.03 * abs(measured).max()
    levels = 1 + 20 * 10 ** (-0.6 * np.log2([100, 125] / np.sqrt(12_500)))
    assert np.einsum("faa->f", measured).real / 6 == pytest.approx(levels, rel=0.02)


def test_each_source_has_its_own_level_and_tones():
    sources = [{"frequencies_hz": [100]}, {"frequencies_hz": [125], "level_db": 10}]
    config = small(tracks={"test": 1, "frames": 500, "sources": sources})
    simulator, track = Simulator(config), make_tracks(config, "test")[0]
    values = simulator.observe(track).values
    assert np.mean(abs(values) ** 2, axis=(0, 2, 3)) == pytest.approx([3, 21], rel=0.04)
    field = simulator.scenario(track).field(Sources.at(track.others[0].truth))[:, 1]
    beams = np.einsum("ta,tas->ts", field.conj() / np.linalg.norm(field, axis=1, keepdims=True), values[:, 1])
    assert np.mean(abs(beams) ** 2) == pytest.approx(121, rel=0.04)


@settings(derandomize=True, max_examples=20)
@given(st.integers(0, 2**32))
def test_further_sources_lie_where_the_config_puts_them_and_leave_the_first_alone(seed):
    sources = [{}, {"crossing": True}, {"apart_deg": [30, 40], "range_km": [2, 5], "depth_m": [50, 60]}]
    alone, config = (
        make_config(seed=seed, tracks={"test": 1, "train": 1} | more) for more in ({}, {"sources": sources})
    )
    first, crossing, apart = (each.truth for each in make_tracks(config, "test")[0].members)
    assert np.array_equal(first, make_tracks(alone, "test")[0].truth) and not make_tracks(config, "train")[0].others
    before, midway, after = wrapped(crossing[:, 0] - first[:, 0])[[0, 26, -1]]
    assert before * after < -3 and abs(midway) < 1e-9
    assert 30 <= abs(wrapped(apart[26, 0] - first[26, 0])) <= 40
    assert (apart[:, 1:] >= [2, 50]).all() and (apart[:, 1:] <= [5, 60]).all()


def test_the_bound_in_coloured_noise_is_that_of_the_gaussian_formula():
    """Slepian and Bangs's, by finite differences, with each tone's level and noise unknown."""
    config = small(signal=TWO_TONES | {"snr_db": 20}, noise={"surface_db": 10, "sensor_spread_db": 6})
    propagator, place, steps = propagator_of(config), np.array([40, 12, 20.0]), np.diag([0.02, 5e-4, 0.02])
    fields = propagator.replicas(Sources.at(place + np.vstack([[0, 0, 0], steps, -steps])), config.signal.tones_hz)
    fields = fields.astype(complex) * 10 / np.sqrt(np.mean(abs(fields[0]) ** 2))
    signals, information = np.einsum("pfa,pfb->fpab", fields, fields.conj()), np.zeros((3, 3))
    for signal, noise in zip(signals, noise_covariance(config, propagator)):
        changes = [*(signal[1:4] - signal[4:]) / (2 * steps.diagonal()[:, None, None]), signal[0], noise]
        changes = np.linalg.solve(signal[0] + noise, changes)
        information += np.linalg.inv(np.linalg.inv(80 * np.einsum("pab,qba->pq", changes, changes).real)[:3, :3])
    found = bound(config, propagator, np.tile(place, (5, 1)), np.zeros(0))[2]
    assert found == pytest.approx(np.sqrt(np.linalg.inv(information).diagonal()), rel=0.02)
