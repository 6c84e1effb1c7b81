"""Several sources, and noise that is not white, as snapshots and as sound."""

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.signal import hilbert
from scipy.special import hankel2

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.soundscape import Emission
from hcaloc_py.inference.bound import bound
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.noise import ambient_covariance, noise_covariance
from hcaloc_py.simulation.render import Course, Renderer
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


def rendered(config, duration_s, speed_m_s=0, **emission):
    """The renderer, and its sound at 500 Hz over the white noise, of a source that runs out from 12 km."""
    source = Course.straight(40, 12, 20, speed_m_s, 40), Emission(**emission)
    renderer = Renderer(config, [source], duration_s, 500, {}, 3)
    return renderer, np.concatenate(list(renderer.chunks())) / renderer.noise_rms


def through_the_modes(config, emitted, band_hz):
    """(sample, sensor), to a factor: a sound at 500 Hz from 12 km, filtered by KRAKEN's modes and brought 8 s ahead."""
    frequencies_hz, nodes_hz = np.fft.rfftfreq(len(emitted), 1 / 500), np.linspace(*band_hz, 7)
    solved = [kraken.solve(config.ocean, hz, np.array([20, *config.array.depths_m(80)])) for hz in nodes_hz]
    distances_m = abs(12_000 * np.exp(1j * np.radians(40)) - config.array.offsets_m @ [1j, 1])
    inside = (band_hz[0] <= frequencies_hz) & (frequencies_hz <= band_hz[1])
    response = np.zeros((len(frequencies_hz), 6), complex)
    for mode in range(len(solved[0].wavenumbers)):
        k = CubicSpline(nodes_hz, [each.wavenumbers[mode] for each in solved])(frequencies_hz[inside])[:, None]
        shapes = CubicSpline(nodes_hz, [each.shapes[0, mode] * each.shapes[1:, mode] for each in solved])
        response[inside] += shapes(frequencies_hz[inside]) * np.exp(-1j * k * distances_m) / np.sqrt(k)
    response *= np.exp(2j * np.pi * 8 * frequencies_hz)[:, None]
    return np.fft.irfft(np.fft.rfft(emitted)[:, None] * response, axis=0)


def likeness(first, second):
    first, second = (hilbert(each, axis=0)[2000:-2000].ravel() for each in (first, second))
    return abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second)


def test_sweeps_are_those_that_the_modes_pass_at_the_stated_level():
    config = small(signal=TWO_TONES | {"snr_db": 60})
    renderer, sound = rendered(config, 40, spectrum="sweeps", band_hz=[105, 125], call_s=2)
    assert renderer.voices[0].calls_s == pytest.approx([10, 30])
    since_s = np.arange(len(sound)) / 500 % 20 - 10
    emitted = np.cos(2 * np.pi * (115 + 5 * since_s) * since_s) * (abs(since_s) < 0.95)
    assert likeness(sound, through_the_modes(config, emitted, (95, 135))) > 0.99
    in_a_bin = np.mean(sound**2) * (40 / 4) * config.signal.frame_s * 500 / 2
    assert in_a_bin == pytest.approx(2e6, rel=0.03)


def test_a_moving_sources_calls_arrive_as_its_range_grows():
    renderer, sound = rendered(small(signal=TWO_TONES | {"snr_db": 60}), 100, 15, spectrum="sweeps", call_s=0.5)
    power, calls_s = np.sum(sound**2 - 1, axis=1), renderer.voices[0].calls_s
    assert np.diff(calls_s) == pytest.approx(20 / (1 - 15 / 1500))
    assert power[abs(np.arange(len(sound))[:, None] / 500 - calls_s).min(axis=1) < 0.6].sum() > 0.98 * power.sum()


def test_a_wandering_tone_is_one_that_the_modes_pass():
    config = small(signal=TWO_TONES | {"snr_db": 60})
    renderer, sound = rendered(config, 120, frequencies_hz=[115], wander_percent=1, wander_s=40)
    times_s = np.arange(len(sound)) / 500
    shifts = renderer.voices[0].waveform.shifts(times_s)[0]
    emitted = np.cos(2 * np.pi * 115 * np.cumsum(1 + shifts) / 500)
    assert np.std(shifts) == pytest.approx(0.01, rel=0.25)
    assert likeness(sound, through_the_modes(config, emitted, (105, 125))) > 0.995


def test_sound_has_the_noise_that_snapshots_have():
    config = small(noise={"surface_db": 6, "shipping_db": 10, "shipping_azimuth_deg": [0, 30], "sensor_spread_db": 6})
    sound = rendered(config, 1000, level_db=-80)[1]
    bins = np.fft.rfft(sound.reshape(-1, 2500, 6), axis=1)[:, 620:631].reshape(-1, 6)
    expected = noise_covariance(config, propagator_of(config))[1]
    assert abs(bins.T @ bins.conj() / len(bins) / 2500 - expected).max() < 0.06 * abs(expected).max()
