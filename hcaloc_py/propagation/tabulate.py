"""Fill a Waveguide from the solver: exactly for one ocean, or as a checked surrogate for a family."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config, Source
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import perturbed, sensor_depths_m
from hcaloc_py.propagation.field import Sources, pressure
from hcaloc_py.propagation.waveguide import Waveguide, monomials

GOAL_ERROR = 0.005  # the surrogate's degree rises until its field is this close to the solver's
FAIR_ERROR = 0.05  # once it is this close, the costliest degree is not worth its time
WORST_ERROR = 0.35
_MAX_DEGREE = 6
_MAX_TERMS = 130
_SOLVES_PER_TERM = 1.7
_CHECK_OCEANS = 6
_AUDIBLE_SHARE = 0.001
_RIDGE = 1e-7
_DEPTHS_PER_WAVELENGTH = 16


def solve_waveguide(
    config: Config, offsets: dict[str, float] | None = None, frequencies_hz: np.ndarray | None = None
) -> Waveguide:
    """The solver's modes in the config's ocean, with the named parameters moved by their offsets."""
    offsets = offsets or {}
    frequencies = config.signal.tones_hz if frequencies_hz is None else frequencies_hz
    ocean = perturbed(config.ocean, offsets)
    deepest_m = config.ocean.water_depth_m - config.uncertainty.water_depth_m
    count = max(4, int(np.ceil(deepest_m * frequencies.max() / SOUND_M_S * _DEPTHS_PER_WAVELENGTH)) + 1)
    grid, step_m = np.linspace(0, deepest_m, count, retstep=True)
    depths = np.concatenate([grid, sensor_depths_m(config.ocean, config.array, offsets)])
    solved = [kraken.solve(ocean, frequency, depths) for frequency in frequencies]

    most = max(len(modes.wavenumbers) for modes in solved)
    wavenumbers = np.array([np.pad(m.wavenumbers, (0, most - len(m.wavenumbers)), "edge") for m in solved])
    shapes = np.zeros((len(depths), 1, len(frequencies), most), np.float32)
    for f, modes in enumerate(solved):
        shapes[:, 0, f, : len(modes.wavenumbers)] = modes.shapes
    receivers = np.moveaxis(shapes[count:], 0, -1).copy()
    return Waveguide(np.zeros((1, 0), int), wavenumbers[None], shapes[:count], receivers, float(step_m))


def fit_surrogate(
    config: Config, threads: int = 1, announce: Callable[[str], object] = lambda step: None
) -> tuple[Waveguide, float]:
    """Modes over the config's family of oceans, and the field's RMS relative error in held-out oceans."""
    nominal = solve_waveguide(config)
    widths = config.uncertainty.half_widths()
    if not widths:
        return nominal, 0.0
    from scipy.stats import qmc

    def solve_all(oceans: np.ndarray) -> list[Waveguide]:
        offsets = [dict(zip(widths, ocean * list(widths.values()))) for ocean in oceans]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda moved: solve_waveguide(config, moved), offsets))

    checks = np.random.default_rng(0).uniform(-1, 1, (_CHECK_OCEANS, len(widths)))
    truths = solve_all(checks)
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
        solved += solve_all(nodes[len(solved) : oceans])
        surrogate = _regress(config.source, solved, monomials(exponents, nodes[: len(solved)])[:, 0], exponents)
        error = _field_error(config, surrogate, checks, truths)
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
    return best, best_error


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


def _field_error(config: Config, surrogate: Waveguide, oceans: np.ndarray, truths: list[Waveguide]) -> float:
    """The sine of the angle between the two fields across the array: no estimator sees a common factor."""
    source, offsets_m = config.source, config.array.offsets_m
    low, high = source.limits
    sources = Sources.at(np.random.default_rng(0).uniform(low, high, (64, 3)))
    misfits = []
    for ocean, truth in zip(oceans, truths):
        fields = [pressure(g, offsets_m, sources).astype(complex) for g in (surrogate.in_ocean(ocean), truth)]
        ours, exact = (field / np.linalg.norm(field, axis=-1, keepdims=True) for field in fields)
        misfits.append(1 - abs(np.vecdot(ours, exact)) ** 2)
    return float(np.sqrt(max(np.mean(misfits), 0)))
