"""The likelihood against the Gaussian density that it stands for, for one source and for two."""

import numpy as np
import pytest
from helpers import make_config
from hypothesis import given, settings
from hypothesis import strategies as st

from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.fit import fit
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.parameters import Parameters, Prior, source_blocks
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import POSITION, Propagator, Sources, at_snr
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.scenario import Scenario

CONFIG = make_config(array={"sensors": 12, "radius_m": 60}, signal={"frequencies_hz": [110, 150, 190]})
PLACES = np.array([[40, 12.3, 17], [75, 15.1, 28]])
SNAPSHOTS = 20
STEPS = np.array([0.01, 0.001, 0.05])


@pytest.fixture(scope="module")
def propagator():
    return Propagator.of(CONFIG, solve_waveguide(CONFIG))


def replicas(propagator, places):
    return propagator.replicas(Sources.at(places), CONFIG.signal.tones_hz)


def observed(propagator, sources, seed):
    """The likelihood of one frame, and the true state."""
    rng = np.random.default_rng(seed)
    fields = list(at_snr(replicas(propagator, PLACES[:sources]), 2)[:, None])
    values = Scenario.drawn(CONFIG, propagator, rng).snapshots(fields, SNAPSHOTS, rng)
    observation = Observation(values, SNAPSHOTS, CONFIG.signal.tones_hz, np.zeros(1), 1)
    parameters = Parameters(sum((source_blocks(CONFIG, 80, source) for source in range(sources)), ()))
    state = np.zeros((1, len(parameters)))
    state[0, columns(parameters)] = PLACES[:sources].ravel()
    return Likelihood.of(propagator, parameters, observation, Windows.round_frames(1, 0)), state


def columns(parameters):
    return [column for source in range(parameters.source_count) for column in parameters.columns(POSITION, source)]


def best_covariances(sample, vectors):
    """Jaffer's closed form, from (frequency, sensor, source) replicas."""
    projector = vectors @ np.linalg.pinv(vectors)
    rest = np.eye(12) - projector
    noise = np.einsum("fkk->f", rest @ sample).real / (12 - vectors.shape[2])
    return projector @ sample @ projector + noise[:, None, None] * rest


def log_density(sample, covariances):
    traces = np.einsum("fkk->f", np.linalg.solve(covariances, sample)).real
    return -SNAPSHOTS * np.sum(np.linalg.slogdet(covariances)[1] + traces)


@settings(max_examples=6)
@given(seed=st.integers(0, 999), sources=st.sampled_from([1, 2]))
def test_value_score_and_information_are_those_of_the_gaussian_density(propagator, seed, sources):
    likelihood, state = observed(propagator, sources, seed)
    values = likelihood.observation.values[0].astype(complex)
    sample = values @ values.conj().swapaxes(1, 2) / SNAPSHOTS

    def vectors(places):
        return replicas(propagator, places.reshape(-1, 3)).astype(complex).transpose(1, 2, 0)

    def value(places):
        noise = np.einsum("fkk->f", sample).real[:, None, None] / 12 * np.eye(12)
        return log_density(sample, best_covariances(sample, vectors(places))) - log_density(sample, noise)

    found, chosen = likelihood.evaluate(state), columns(likelihood.parameters)
    places, steps = PLACES[:sources].ravel(), np.diag(np.tile(STEPS, sources))
    assert found.value[0] == pytest.approx(value(places), abs=0.1)
    score = np.array([(value(places + step) - value(places - step)) / (2 * step.sum()) for step in steps])
    information = found.information[0][np.ix_(chosen, chosen)]
    scale = np.sqrt(np.diag(information))
    assert found.score[0, chosen] / scale == pytest.approx(score / scale, abs=0.05)

    # Stoica and Nehorai's information, at the levels that fit best.
    here = vectors(places)
    covariances, inverse = best_covariances(sample, here), np.linalg.pinv(here)
    rest = np.eye(12) - here @ inverse
    noise = np.einsum("fkk->f", rest @ sample).real[:, None, None] / (12 - sources)
    signal = covariances - noise * np.eye(12)
    turns = [rest @ (vectors(places + s) - vectors(places - s)) @ inverse / (2 * s.sum()) for s in steps / 20]
    middle = signal @ np.linalg.solve(covariances, signal) / noise
    expected = 2 * SNAPSHOTS * np.einsum("afij,fjk,bfik->ab", turns, middle, np.conj(turns)).real
    assert information / np.outer(scale, scale) == pytest.approx(expected / np.outer(scale, scale), abs=0.02)


def test_two_sources_are_fitted_together(propagator):
    likelihood, truth = observed(propagator, 2, 0)
    parameters, chosen, start = likelihood.parameters, columns(likelihood.parameters), truth.copy()
    start[0, chosen] += [0.4, 0.02, 1.5, -0.4, -0.02, -1.5]
    peak = fit(likelihood, Prior.of(parameters, likelihood.windows, None), np.zeros(1, int), start)
    sigmas = np.sqrt(np.diag(np.linalg.inv(peak.information[0][np.ix_(chosen, chosen)])))
    assert (abs(peak.states - truth)[0, chosen] < 3 * sigmas).all()
    assert (abs(start - truth)[0, chosen] > 3 * sigmas).sum() >= 2
