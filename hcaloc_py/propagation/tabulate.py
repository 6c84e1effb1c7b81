"""Fill a Waveguide from the solver: exactly for one ocean, or as a checked surrogate for a family."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site, Source
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import perturbed, sensor_depths_m
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.waveguide import Waveguide, monomials

GOAL_ERROR = 0.005  # the surrogate's degree rises until its field is this close to the solver's
FAIR_ERROR = 0.05  # once it is this close, the costliest degree is not worth its time
WORST_ERROR = 0.35
_MAX_DEGREE = 6
_MAX_TERMS = 130
_SOLVES_PER_TERM = 1.7
_CHECK_OCEANS, _SKETCH_CHECKS = 6, 2
_AUDIBLE_SHARE = 0.001
_RIDGE = 1e-7
_SKETCH_COARSENESS = 8  # about twelve points a wavelength, near KRAKEN's own mesh
_DEPTHS_PER_WAVELENGTH = 16


def solve_waveguide(
    site: Site, offsets: dict[str, float] | None = None, frequencies_hz: np.ndarray | None = None, coarseness: float = 1
) -> Waveguide:
    """The solver's modes in the site's ocean, with the named parameters moved by their offsets."""
    offsets = offsets or {}
    frequencies = site.signal.tones_hz if frequencies_hz is None else frequencies_hz
    ocean = perturbed(site.ocean, offsets)
    deepest_m = site.ocean.water_depth_m - site.uncertainty.water_depth_m
    count = max(4, int(np.ceil(deepest_m * frequencies.max() / SOUND_M_S * _DEPTHS_PER_WAVELENGTH)) + 1)
    grid, step_m = np.linspace(0, deepest_m, count, retstep=True)
    depths = np.concatenate([grid, sensor_depths_m(site.ocean, site.array, offsets)])
    solved = [kraken.solve(ocean, frequency, depths, coarseness) for frequency in frequencies]

    most = max(len(modes.wavenumbers) for modes in solved)
    wavenumbers = np.array([np.pad(m.wavenumbers, (0, most - len(m.wavenumbers)), "edge") for m in solved])
    shapes = np.zeros((len(depths), 1, len(frequencies), most), np.float32)
    for f, modes in enumerate(solved):
        shapes[:, 0, f, : len(modes.wavenumbers)] = modes.shapes
    receivers = np.moveaxis(shapes[count:], 0, -1).copy()
    return Waveguide(np.zeros((1, 0), int), wavenumbers[None], shapes[:count], receivers, float(step_m))


def _solve_all(site: Site, oceans: np.ndarray, threads: int, coarseness: float = 1) -> list[Waveguide]:
    widths = site.uncertainty.half_widths()
    offsets = [dict(zip(widths, ocean * list(widths.values()))) for ocean in oceans]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda moved: solve_waveguide(site, moved, None, coarseness), offsets))


def sketch_surrogate(site: Site, threads: int = 1) -> Waveguide:
    """The nominal modes, and a parabola through two more oceans along each uncertain parameter: quick and rough."""
    axes = np.eye(len(site.uncertainty.half_widths()), dtype=int)
    exponents = np.vstack([np.zeros((1, len(axes)), int), axes, 2 * axes])
    nodes = np.sqrt(3 / 5) * np.vstack([exponents[:1], axes, -axes])  # Gauss's, for a uniform spread
    exact = solve_waveguide(site)
    if not len(axes):
        return exact
    checks = _held_out(len(axes))[:_SKETCH_CHECKS]
    solved = _solve_all(site, np.vstack([nodes, checks]), threads, _SKETCH_COARSENESS)
    sketch = _regress(site.source, solved[: len(nodes)], monomials(exponents, nodes)[:, 0], exponents)
    sketch = replace(sketch, field_error=_field_error(site, sketch, checks, solved[len(nodes) :]))
    # The coarse mesh gives the changes, and the fine one what they are changes from.
    modes = sketch.wavenumbers.shape[-1]
    exact = exact.padded(max(modes, exact.wavenumbers.shape[-1]))
    signs = np.sign(np.sum(sketch.source_shapes[:, 0] * exact.source_shapes[:, 0, :, :modes], axis=0))
    np.copyto(sketch.wavenumbers[0], exact.wavenumbers[0, :, :modes], where=signs != 0)
    sketch.source_shapes[:, 0] = signs * exact.source_shapes[:, 0, :, :modes]
    sketch.receiver_shapes[0] = signs[..., None] * exact.receiver_shapes[0, :, :modes]
    return sketch


def fit_surrogate(site: Site, threads: int = 1, announce: Callable[[str], object] = lambda step: None) -> Waveguide:
    """Modes over the site's family of oceans."""
    nominal = solve_waveguide(site)
    widths = site.uncertainty.half_widths()
    if not widths:
        return nominal
    from scipy.stats import qmc

    checks = _held_out(len(widths))
    truths = _solve_all(site, checks, threads)
    # Chebyshev-like nodes crowd toward the faces of the cube, where a polynomial fit is otherwise worst.
    design = qmc.Halton(len(widths), seed=0).random(int(_MAX_TERMS * _SOLVES_PER_TERM) + 1)
    nodes = np.vstack([np.zeros(len(widths)), np.sin(np.pi * (design - 0.5))])
    solved = [nominal]
    best, best_error = nominal, np.inf
    for degree in range(3, _MAX_DEGREE + 1):
        exponents = _exponents(len(widths), degree)
        if len(exponents) > (_MAX_TERMS if best_error > FAIR_ERROR else _MAX_TERMS / 1.5):
            break
        oceans = int(len(exponents) * _SOLVES_PER_TERM) + 1
        announce(f"solving {oceans} oceans, for polynomials of degree {degree}")
        solved += _solve_all(site, nodes[len(solved) : oceans], threads)
        surrogate = _regress(site.source, solved, monomials(exponents, nodes[: len(solved)])[:, 0], exponents)
        error = _field_error(site, surrogate, checks, truths)
        stalled = error > 0.85 * best_error
        if error < best_error:
            best, best_error = surrogate, error
        if error < GOAL_ERROR or stalled:
            break
    if best_error > WORST_ERROR:
        raise HcalocError(
            f"uncertainty: the modes change too much over this family of oceans to be modelled (the field is "
            f"{best_error:.0%} off). Narrow the values under [uncertainty], or use lower frequencies."
        )
    return replace(best, field_error=best_error)


def _held_out(parameters: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (_CHECK_OCEANS, parameters))


def _exponents(parameters: int, degree: int) -> np.ndarray:
    products = (c for d in range(degree + 1) for c in combinations_with_replacement(range(parameters), d))
    return np.array([np.bincount(np.array(product, int), minlength=parameters) for product in products])


def _regress(source: Source, solved: list[Waveguide], terms: np.ndarray, exponents: np.ndarray) -> Waveguide:
    """Fit each table over the solved oceans, the first of which is the nominal one."""
    most = max(guide.wavenumbers.shape[-1] for guide in solved)
    solved = [guide.padded(most) for guide in solved]
    present = np.arange(most) < np.array([guide.mode_counts for guide in solved])[..., None]
    # A mode near cut-off is missing from some oceans. It is also the most damped, so it can mostly be left out.
    shares = np.mean([guide.mode_powers(source) for guide in solved[: _CHECK_OCEANS * 2]], axis=0)
    kept = np.logical_and.accumulate(present.all(axis=0) | (shares > _AUDIBLE_SHARE), axis=1)
    modes = kept.sum(axis=1).max()
    present, kept = present[..., :modes], kept[:, :modes]
    sources = np.array([guide.source_shapes[:, 0, :, :modes] for guide in solved])
    receivers = np.array([guide.receiver_shapes[0, :, :modes] for guide in solved])
    wavenumbers = np.array([guide.wavenumbers[0, :, :modes] for guide in solved])
    reference = np.take_along_axis(sources, present.argmax(axis=0)[None, None], 0)[0]
    signs = (np.where(np.einsum("ozfm,zfm->ofm", sources, reference) < 0, -1, 1) * kept).astype(np.float32)

    solver = np.linalg.pinv(terms)
    fitted = np.tensordot(solver, wavenumbers, 1)
    # Where a mode is missing its shape is zero, as it tends to be at cut-off, and its wavenumber is extrapolated.
    for f, mode in np.argwhere(kept & ~present.all(axis=0)):
        here, k = present[:, f, mode], wavenumbers[:, f, mode]
        ridge = np.diag(_RIDGE * 10.0 ** exponents.sum(axis=1) * exponents.any(axis=1))
        phases = np.linalg.solve(terms[here].T @ terms[here] + ridge, terms[here].T @ k.real[here])
        fitted[:, f, mode] = phases + 1j * solver @ np.where(here, k.imag, k.imag[here].min())
    single = solver.astype(np.float32)
    return replace(
        solved[0],
        exponents=exponents,
        wavenumbers=fitted,
        source_shapes=np.tensordot(single, sources * signs[:, None], 1).swapaxes(0, 1).copy(),
        receiver_shapes=np.tensordot(single, receivers * signs[..., None], 1),
    )


def _field_error(site: Site, surrogate: Waveguide, oceans: np.ndarray, truths: list[Waveguide]) -> float:
    """The sine of the angle between the two fields across the array: no estimator sees a common factor."""
    low, high = site.source.limits
    sources = Sources.at(np.random.default_rng(0).uniform(low, high, (64, 3)))
    misfits = []
    for ocean, truth in zip(oceans, truths):
        propagators = (Propagator.of(site, guide) for guide in (surrogate.in_ocean(ocean), truth))
        fields = [each.replicas(sources, site.signal.tones_hz).astype(complex) for each in propagators]
        ours, exact = (field / np.linalg.norm(field, axis=-1, keepdims=True) for field in fields)
        misfits.append(1 - abs(np.vecdot(ours, exact)) ** 2)
    return float(np.sqrt(max(np.mean(misfits), 0)))
