"""Levels, charts and large families of oceans, against KRAKEN in each ocean and at each water depth."""

import numpy as np
import pytest
from helpers import make_config

from hcaloc_py.config.load import read_config
from hcaloc_py.config.uncertainty import SWING
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import from_uniform, perturbed
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.moving import doppler_waveguide
from hcaloc_py.propagation.tabulate import fit_surrogate, solve_waveguide

HZ = 120
LINE = {"positions": [[0, 0, depth] for depth in range(8, 75, 6)]}


def charted(folder, depth_at, text="uncertainty.known = true", cell_m=1000):
    """The default site, on a chart whose depth goes by km east."""
    metres = np.arange(-22000, 22001, cell_m)
    rows = [f"{east},{north},{depth_at(east / 1000):.4f}" for east in metres for north in range(-22000, 22001, 4000)]
    (folder / "chart.csv").write_text("\n".join(["east_m,north_m,depth_m", *rows]))
    (folder / "a.toml").write_text(f'ocean.bathymetry = "chart.csv"\nsignal.frequencies_hz = [{HZ}]\n{text}')
    return read_config(folder / "a.toml")


def modes_in(ocean, floor_m, depths_m=(1.0,), hz=HZ):
    return kraken.solve(ocean.model_copy(update={"water_depth_m": floor_m}), hz, np.array(depths_m))


def adiabatic(ocean, floor_at, range_m, source_m, sensors_m, hz=HZ):
    """KRAKEN's modes at both ends, and the integral of its wavenumbers. `floor_at` takes metres from the source."""
    roots, weights = np.polynomial.legendre.leggauss(10)
    source, sensors = modes_in(ocean, floor_at(0), [source_m], hz), modes_in(ocean, floor_at(range_m), sensors_m, hz)
    along = [modes_in(ocean, floor_at(range_m * (1 + root) / 2), hz=hz).wavenumbers for root in roots]
    count = min(map(len, [*along, source.wavenumbers, sensors.wavenumbers]))
    phase = range_m / 2 * weights @ np.array([k[:count] for k in along])
    waves = source.shapes[0, :count] * np.exp(-1j * phase) / np.sqrt(phase)
    return sensors.shapes[:, :count] @ waves * 1j * np.sqrt(2 * np.pi) * np.exp(0.25j * np.pi)


def apart(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """From land in the west, through 80 m at the array, to 300 m."""
    config = charted(tmp_path_factory.mktemp("wide"), lambda east: 80 + east * (11 if east > 0 else 4.5))
    return config, solve_waveguide(config)


def test_modes_at_and_between_levels_are_krakens(wide):
    config, guide = wide
    levels = guide.levels.depths_m
    assert levels[0] < 25 and levels[-1] > 300
    for floor_m in np.concatenate([levels, np.sqrt(levels[1:] * levels[:-1])[::3]]):
        expected = modes_in(config.ocean, floor_m, [0.3 * floor_m])
        count = min(guide.mode_counts[0], np.sum(expected.wavenumbers.imag > -2e-4))
        k = guide.levels.weights(np.array([floor_m]))[0, 0] @ guide.horizontal.nominal[:, 0]
        shapes = guide.shapes_at(np.array([[0.3 * floor_m]]), np.array([[floor_m]]), np.zeros((1, 0))).values.ravel()
        assert k[:count] == pytest.approx(expected.wavenumbers[:count], abs=2e-5), floor_m
        assert abs(shapes[:count]) == pytest.approx(abs(expected.shapes[0, :count]), abs=3e-3), floor_m


def test_a_mode_that_is_cut_off_does_not_come_back(wide):
    config, guide = wide
    for floor_m, k in zip(guide.levels.depths_m[: guide.levels.home], guide.horizontal.nominal[:, 0]):
        lost = k[len(modes_in(config.ocean, floor_m).wavenumbers) :]
        assert (np.exp(1000 * lost.imag) < 0.15).all()  # in each km of such water


@pytest.mark.parametrize("slope", [-2, 3])
def test_the_field_over_a_slope_is_the_path_integral_of_krakens_modes(slope):
    config, offsets = make_config(array=LINE, signal={"frequencies_hz": [HZ]}), {"slope_m_per_km": slope}
    propagator = Propagator.of(config, solve_waveguide(config, offsets), offsets)
    found = propagator.replicas(Sources.at(np.array([[0, 15.0, 20]])), np.array([HZ]))[0, 0]
    expected = adiabatic(config.ocean, lambda x: 80 + slope * (15 - x / 1000), 15000, 20, range(8, 75, 6))
    assert apart(found, expected) < 0.02


def test_sensors_on_a_sloping_seabed_have_their_own_water(tmp_path):
    # A path is sampled once a cell, and so steep a slope needs small ones.
    config = charted(tmp_path, lambda east: 80 + 8 * east, "uncertainty.known = true\narray.sensors = 4", 200)
    guide = solve_waveguide(config)
    found = Propagator.of(config, guide).replicas(Sources.at(np.array([[90, 11.0, 20]])), np.array([HZ]))[0, 0]
    expected = []
    for east, north in config.array.offsets_m:
        range_m, floor_m = np.hypot(11000 - east, north), 80 + 0.008 * east
        floor_at = np.polynomial.Polynomial([168, (floor_m - 168) / range_m])
        expected += [*adiabatic(config.ocean, floor_at, range_m, 20, [floor_m])]
    assert guide.uneven is not None and apart(found[1::2], expected[1::2]) < 0.02
    # Those abeam are 2.8 m farther, which the field counts at the array's wavenumbers: 0.02 rad/m off the path's mean.
    assert apart(found[::2], expected[::2]) < 0.02 + 2.8 * 0.02


def test_a_moving_source_over_a_chart_has_krakens_group_speeds(wide):
    config, still = wide
    moving = doppler_waveguide(config, {}, np.array([float(HZ)]))
    assert moving.wavenumbers == pytest.approx(still.wavenumbers)
    for level in moving.levels.home + np.array([-3, 0, 9]):
        floor_m = moving.levels.depths_m[level]
        low, high = (modes_in(config.ocean, floor_m, hz=HZ + step).wavenumbers[:4].real for step in (-0.1, 0.1))
        expected = -(low + high) / 2 * (high - low) / (2 * np.pi * 0.2)
        assert moving.horizontal.table[level, 1, 0, :4].real == pytest.approx(expected, rel=3e-4)


def test_over_a_dozen_unknowns_at_once_and_the_stated_error():
    law = {"reference_hz": 400, "exponent": 1.8}
    layer = make_config().ocean.sediment[0].model_dump() | {
        "attenuation_law": law,
        "attenuation_db_per_wavelength": 0.5,
    }
    eofs = [[1, 1, 0.3, 0], [0.4, -0.2, -0.6, 0], [0, 0.3, -0.1, 0.3], [0.2, 0, 0, -0.2]]
    config = make_config(
        ocean={"sound_speed_eofs": eofs, "sediment": [layer]},
        array=LINE,
        signal={"frequencies_hz": [HZ]},
        uncertainty={"known": False, "array_tilt_deg": 0, "array_depth_m": 0.5},
    )
    family, widths, rng = fit_surrogate(config), config.half_widths(), np.random.default_rng(5)
    assert len(widths) >= 13
    misfits = []
    for ocean in from_uniform(list(widths), rng.uniform(-1, 1, (6, len(widths)))):
        offsets = dict(zip(widths, ocean * list(widths.values())))
        true, (_, range_km, depth_m) = perturbed(config.ocean, offsets), rng.uniform(*config.source.limits)
        slope, swing = offsets["slope_m_per_km"], offsets[SWING]
        out_km = np.polynomial.Polynomial([range_km, -1 / 1000])
        floor_at = true.water_depth_m + out_km * (slope + swing * (1 - out_km / range_km))
        expected = adiabatic(true, floor_at, 1000 * range_km, depth_m, np.arange(8, 75, 6) + offsets["array_depth_m"])
        sources = Sources(np.array([[[0, range_km, depth_m]]]), ocean[None], np.zeros(1))
        found = Propagator.of(config, family).replicas(sources, np.array([HZ]))[0, 0].astype(complex)
        misfits.append(
            1 - abs(np.vdot(found, expected)) ** 2 / np.vdot(found, found).real / np.vdot(expected, expected).real
        )
    assert np.sqrt(np.mean(misfits)) < min(0.03, 2 * family.field_error)


@pytest.mark.parametrize("near_km", [10, 0.4])
@pytest.mark.parametrize("chart", [False, True])
def test_every_row_of_the_jacobian_matches_finite_differences(tmp_path, chart, near_km):
    text = f"array.positions = {[[depth / 9, depth / 7, depth] for depth in range(8, 75, 6)]}\n"
    text += f"source.range_km = [{near_km}, {1.5 * near_km}]\nuncertainty.known = true\n"
    spreads = {
        "water_depth_m": 1.5,
        "seabed_speed_m_s": 20,
        "array_tilt_deg": 3,
        "slope_m_per_km": 0.7,
        "chart_m": chart / 2,
    }
    text += "".join(f"uncertainty.{name} = {width}\n" for name, width in spreads.items())
    config = charted(tmp_path, lambda east: 80 + 1.5 * east + 0.03 * east**2, text)
    if not chart:
        config = config.model_copy(update={"ocean": config.ocean.model_copy(update={"bathymetry": None})})
    propagator = Propagator.of(config, fit_surrogate(config))
    unknowns = len(propagator.ocean_names)
    assert {name for name, width in spreads.items() if width} | {"array_bow_m"} <= set(propagator.names)
    steps = np.diag([0.02, 5e-5, 0.05, 1e-3, *[0.005] * unknowns])
    state = np.array([50, 1.23 * near_km, 17.2, 0, *np.linspace(-0.4, 0.5, unknowns)])
    states = np.vstack([state, state + steps, state - steps])
    field = propagator.replicas_and_jacobian(Sources(states[:, None, :3], states[:, 4:], states[:, 3]), np.array([HZ]))
    for name, row, after, before, step in zip(propagator.names, field[0, 1:], *np.split(field[1:, 0], 2), steps.sum(0)):
        assert apart(row, (after - before) / (2 * step)) < 0.03, name
