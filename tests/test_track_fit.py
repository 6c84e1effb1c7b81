"""The fit of an array's place and heading, on rows that are made by plane geometry."""

from dataclasses import replace

import numpy as np
from helpers import make_config
from hypothesis import given
from hypothesis import strategies as st

from hcaloc_py.calibration.track_fit import Rows, fit_track
from hcaloc_py.inference.estimates import Estimates

ERRORS = np.array([0.05, 0.02, 0.5])


def polar(spots):
    return np.column_stack([np.angle(spots, deg=True) % 360, abs(spots) / 1000, np.full(len(spots), 20)])


@given(st.floats(-800, 800), st.floats(-800, 800), st.floats(-170, 170), st.integers(0, 2**16))
def test_any_place_and_heading_are_found_among_wrong_rows(east_m, north_m, turn_deg, seed):
    rng, times_s = np.random.default_rng(seed), 60.0 * np.arange(80)
    spots = 12000 * np.exp(1j * np.linspace(0, 4, 80))  # north + i east
    located = polar((spots - north_m - 1j * east_m) * np.exp(-1j * np.radians(turn_deg)))
    located += ERRORS * rng.standard_normal((80, 3))
    located[::7] += rng.uniform(0.3, 1, (12, 3)) * [30, 3, 10]
    found = replace(Estimates.of_positions(located), errors=np.tile(ERRORS, (80, 1)))
    fit = fit_track(make_config(), Rows(times_s, found, polar(spots), polar(spots)), 30)
    errors = np.sqrt(fit.covariance.diagonal())
    assert (abs(fit.mean - [east_m, north_m, turn_deg]) < 4.5 * errors).all()
    assert (errors < [15, 15, 0.1]).all()
