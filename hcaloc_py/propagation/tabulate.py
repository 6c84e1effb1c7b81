"""Fill a Waveguide: KRAKEN's modes at the array, and their changes with water depth and over a family of oceans."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.cores import in_order
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import from_uniform, perturbed, sensor_depths_m
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.polynomial import Polynomial
from hcaloc_py.propagation.surrogate import Family
from hcaloc_py.propagation.waveguide import Levels, Waveguide

FAIR_ERROR, WORST_ERROR = 0.1, 0.5  # of a family's field: one that limits accuracy, and one that leaves none

_CHECK_OCEANS = 4
_DEPTHS_PER_WAVELENGTH = 12


def _at_array(site: Site, offsets: Mapping[str, float], frequencies_hz: np.ndarray) -> Waveguide:
    """KRAKEN's modes. A sensor in other water is put at the same fraction of its depth."""
    ocean, (sensors_m, floors_m) = perturbed(site.ocean, offsets), sensor_depths_m(site, offsets)
    count = max(
        4, int(np.ceil(site.ocean.water_depth_m * frequencies_hz.max() / SOUND_M_S * _DEPTHS_PER_WAVELENGTH)) + 1
    )
    grid, step_m = np.linspace(0, ocean.water_depth_m, count, retstep=True)
    depths = np.concatenate([grid, sensors_m * (ocean.water_depth_m / floors_m)])
    solved = [kraken.solve(ocean, frequency, depths) for frequency in frequencies_hz]

    most = max(len(modes.wavenumbers) for modes in solved)
    wavenumbers = np.array([np.pad(m.wavenumbers, (0, most - len(m.wavenumbers)), "edge") for m in solved])
    shapes = np.zeros((len(depths), len(frequencies_hz), most), np.float32)
    for f, modes in enumerate(solved):
        shapes[:, f, : len(modes.wavenumbers)] = modes.shapes
    horizontal, sources, receivers = map(Polynomial.constant, (wavenumbers[None], shapes[None, :count], shapes[count:]))
    return Waveguide(horizontal, sources, receivers, float(step_m), Levels(ocean.water_depth_m))


def solve_waveguide(
    site: Site, offsets: Mapping[str, float] | None = None, frequencies_hz: np.ndarray | None = None
) -> Waveguide:
    """The modes of one ocean: the site's, with the named parameters moved by their offsets."""
    offsets, frequencies_hz = offsets or {}, site.signal.tones_hz if frequencies_hz is None else frequencies_hz
    return Family(site, offsets, {}, frequencies_hz, _at_array(site, offsets, frequencies_hz)).waveguide()


def fit_surrogate(site: Site, threads: int = 1, progress: Callable[[float], object] = lambda share: None) -> Waveguide:
    """Modes over the site's family of oceans, with their error in oceans that they were not fitted to."""
    if not (widths := site.half_widths()):
        return solve_waveguide(site)
    tones_hz = site.signal.tones_hz
    with threadpool_limits(1, "blas"):
        family = Family(site, {}, widths, tones_hz, _at_array(site, {}, tones_hz))
        steps = family.levels.size + _CHECK_OCEANS
        surrogate, misfits = family.waveguide(threads, lambda done: progress(done / steps)), list[float]()
        oceans = from_uniform(list(widths), np.random.default_rng(1).uniform(-1, 1, (_CHECK_OCEANS, len(widths))))
        for misfit in in_order(lambda ocean: _misfit(site, surrogate, ocean), oceans, threads):
            misfits.append(misfit)
            progress((family.levels.size + len(misfits)) / steps)
    return replace(surrogate, field_error=float(np.sqrt(abs(np.mean(misfits)))))


def _misfit(site: Site, surrogate: Waveguide, ocean: np.ndarray) -> float:
    """The squared sine of the angle between its field and the solver's: no estimator sees a common factor."""
    offsets = {name: value * width for value, (name, width) in zip(ocean, site.half_widths().items())}
    low, high = site.source.limits
    sources = Sources.at(np.random.default_rng(0).uniform(low, high, (64, 3)))
    solver = Propagator.of(site, solve_waveguide(site, offsets), offsets)
    wet = solver.geometry.floors_m(sources.positions[:, 0]).min(axis=1) > surrogate.levels.depths_m[0] - 1e-6
    pairs = (Propagator.of(site, surrogate), sources._replace(oceans=np.tile(ocean, (64, 1)))), (solver, sources)
    fields = [each.replicas(where, site.signal.tones_hz).astype(complex) + 1e-300 for each, where in pairs]
    ours, exact = (field / abs(field).max(axis=-1, keepdims=True) for field in fields)
    matches = abs(np.vecdot(ours, exact)) ** 2 / (np.vecdot(ours, ours) * np.vecdot(exact, exact)).real
    return float(1 - matches[wet | ~wet.any()].mean())
