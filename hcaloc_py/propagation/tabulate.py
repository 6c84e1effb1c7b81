"""Fill a Waveguide: KRAKEN's modes at the array, and their changes with water depth and over a family of oceans."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Site
from hcaloc_py.cores import in_order
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import from_uniform, perturbed, sensor_depths_m
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.galerkin import LeakyColumn, in_water, single, trapped
from hcaloc_py.propagation.polynomial import Polynomial
from hcaloc_py.propagation.reach import Reach, reach, shortened
from hcaloc_py.propagation.surrogate import Family
from hcaloc_py.propagation.waveguide import Levels, Waveguide, stacked

FAIR_ERROR, WORST_ERROR = 0.1, 0.5  # of a family's field: one that limits accuracy, and one that leaves none

_ROUGH_TERMS = 10  # at least, of three oceans each. The bound at the default site is then within 1% of the family's
_CHECK_OCEANS = 16
_CHECK_MODES = 50  # with more, KRAKEN takes half a second, so a check solves the elements whole in its place
_DEPTHS_PER_WAVELENGTH = 12


def _modes(site: Site, ocean: Ocean, needed: Reach, depths_m: np.ndarray, quick: bool) -> kraken.Modes:
    frequency_hz, ocean = needed.frequency_hz, shortened(ocean, needed.layers)
    if needed.leaky:
        k, water, *_ = LeakyColumn([ocean], frequency_hz, site.source.range_km, ocean.water_depth_m).heard()
    elif quick or needed.layers < np.inf:  # KRAKEN would take a second for the modes of a thick seabed
        k, water, *_ = trapped(ocean, frequency_hz, needed.top_speed_m_s)
    else:
        return kraken.solve(ocean, frequency_hz, depths_m)
    volume = kraken.volume_loss(ocean, frequency_hz)
    return kraken.Modes(k[0] - 1j * volume, in_water(water.shape[1], depths_m / ocean.water_depth_m) @ water[0])


def _family(
    site: Site,
    offsets: Mapping[str, float],
    widths: Mapping[str, float],
    frequencies_hz: np.ndarray,
    threads: int = 1,
    quick: bool = False,
) -> Family:
    """About the modes at the array. A sensor in other water is put at the same fraction of its depth."""
    ocean, (sensors_m, floors_m) = perturbed(site.ocean, offsets), sensor_depths_m(site, offsets)
    count = max(
        4, int(np.ceil(site.ocean.water_depth_m * frequencies_hz.max() / SOUND_M_S * _DEPTHS_PER_WAVELENGTH)) + 1
    )
    count |= bool(widths)  # so that every other depth reaches the seabed too
    grid, step_m = np.linspace(0, ocean.water_depth_m, count, retstep=True)
    depths = np.concatenate([grid, sensors_m * (ocean.water_depth_m / floors_m)])
    reaches = [reach(site, frequency_hz) for frequency_hz in frequencies_hz]
    solved = list(in_order(lambda needed: _modes(site, ocean, needed, depths, quick), reaches, threads))
    wavenumbers, shapes = stacked([m.wavenumbers for m in solved], edge=True), stacked([m.shapes for m in solved])
    shapes = single(shapes)
    horizontal, sources, receivers = map(Polynomial.constant, (wavenumbers[None], shapes[None, :count], shapes[count:]))
    home = Waveguide(horizontal, sources, receivers, float(step_m), Levels(ocean.water_depth_m))
    return Family(site, offsets, widths, reaches, home, threads)


def solve_waveguide(
    site: Site, offsets: Mapping[str, float] | None = None, frequencies_hz: np.ndarray | None = None
) -> Waveguide:
    """The modes of one ocean: the site's, with the named parameters moved by their offsets."""
    offsets, frequencies_hz = offsets or {}, site.signal.tones_hz if frequencies_hz is None else frequencies_hz
    return _family(site, offsets, {}, frequencies_hz).waveguide()


def fit_surrogate(site: Site, threads: int = 1, progress: Callable[[float], object] = lambda share: None) -> Waveguide:
    """Modes over the site's family of oceans, with their error in oceans that they were not fitted to."""
    if not (widths := site.half_widths()):
        return solve_waveguide(site)
    tones_hz = site.signal.tones_hz
    with threadpool_limits(1, "blas"):
        family = _family(site, {}, widths, tones_hz, threads)
        steps = family.levels.size + _CHECK_OCEANS
        surrogate, misfits = family.waveguide(lambda done: progress(done / steps)), list[float]()
        oceans = from_uniform(list(widths), np.random.default_rng(1).uniform(-1, 1, (_CHECK_OCEANS, len(widths))))
        # Each ocean is tried at a few frequencies, and each frequency in as many oceans.
        parts = min(len(tones_hz), _CHECK_OCEANS // 2)
        trials = [(ocean, tones_hz[index % parts :: parts]) for index, ocean in enumerate(oceans)]
        for misfit in in_order(lambda trial: _misfit(site, surrogate, *trial), trials, threads):
            misfits.append(misfit)
            progress((family.levels.size + len(misfits)) / steps)
    return replace(surrogate, field_error=float(np.sqrt(abs(np.mean(misfits)))))


def rough_surrogate(site: Site) -> Waveguide:
    """From few oceans, and unchecked: good for derivatives at the nominal ocean, in a fifth of the time."""
    widths = site.half_widths()
    family = _family(site, {}, widths, site.signal.tones_hz)
    return replace(family, most_oceans=3 * max(_ROUGH_TERMS, 1 + len(widths))).waveguide()


def _misfit(site: Site, surrogate: Waveguide, ocean: np.ndarray, tones_hz: np.ndarray) -> float:
    """The squared sine of the angle between its field and the solver's: no estimator sees a common factor."""
    offsets = {name: value * width for value, (name, width) in zip(ocean, site.half_widths().items())}
    low, high = site.source.limits
    sources = Sources.at(np.random.default_rng(0).uniform(low, high, (64, 3)))
    counts = surrogate.mode_counts[np.searchsorted(site.signal.tones_hz, tones_hz)]
    guide = _family(site, offsets, {}, tones_hz, quick=counts.max() > _CHECK_MODES).waveguide()
    solver = replace(Propagator.of(site, guide, offsets), frequencies_hz=tones_hz)
    wet = solver.geometry.floors_m(sources.positions[:, 0]).min(axis=1) > surrogate.levels.depths_m[0] - 1e-6
    pairs = (Propagator.of(site, surrogate), sources._replace(oceans=np.tile(ocean, (64, 1)))), (solver, sources)
    fields = [each.replicas(where, tones_hz).astype(complex) + 1e-300 for each, where in pairs]
    ours, exact = (field / abs(field).max(axis=-1, keepdims=True) for field in fields)
    matches = abs(np.vecdot(ours, exact)) ** 2 / (np.vecdot(ours, ours) * np.vecdot(exact, exact)).real
    return float(1 - matches[wet | ~wet.any()].mean())
