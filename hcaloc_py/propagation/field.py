"""The pressure at each sensor as a sum of modes (the paper's Eq. 2), and its derivatives."""

from typing import NamedTuple

import numpy as np

from hcaloc_py.propagation.waveguide import Waveguide, monomials

# KRAKEN's scale and sign, for exp(+i omega t).
_SOURCE_FACTOR = 1j * np.sqrt(2 * np.pi) * np.exp(1j * np.pi / 4)
_POINTS_AT_ONCE = 160  # keeps one frequency's (point, mode, sensor) arrays in the CPU's cache


class Sources(NamedTuple):
    """Source positions, each in its own ocean."""

    positions: np.ndarray  # (point, 3): azimuth in degrees, range in km, depth in m
    oceans: np.ndarray  # (point, parameter), scaled to [-1, 1]
    stretch: np.ndarray  # (point,): relative change of the wavenumbers along the array, as Doppler makes

    @classmethod
    def at(cls, positions: np.ndarray) -> "Sources":
        """Sources in a waveguide that holds a single ocean."""
        return cls(positions, np.zeros((len(positions), 0)), np.zeros(len(positions)))

    def select(self, rows: slice | np.ndarray) -> "Sources":
        return Sources(*(part[rows] for part in self))


def along_and_across(offsets_m: np.ndarray, azimuth_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (point, sensor): the sensor's offset toward the source, and clockwise across that direction."""
    angle = np.radians(azimuth_deg)[:, None]
    east, north = offsets_m.T
    return east * np.sin(angle) + north * np.cos(angle), east * np.cos(angle) - north * np.sin(angle)


def pressure(waveguide: Waveguide, offsets_m: np.ndarray, sources: Sources) -> np.ndarray:
    """(point, frequency, sensor), relative to the free field at 1 m, with each sensor's exact distance."""
    return _in_blocks(waveguide, offsets_m, sources, derivatives=False)[:, :, 0]


def pressure_and_slopes(waveguide: Waveguide, offsets_m: np.ndarray, sources: Sources) -> np.ndarray:
    """(point, frequency, 5 + parameter, sensor): the pressure, then its derivatives.

    These are along azimuth (degrees), range (km), depth (m), stretch and each ocean parameter.
    """
    return _in_blocks(waveguide, offsets_m, sources, derivatives=True)


def _in_blocks(waveguide: Waveguide, offsets_m: np.ndarray, sources: Sources, derivatives: bool) -> np.ndarray:
    rows = 5 + waveguide.parameter_count if derivatives else 1
    field = np.empty((len(sources.positions), len(waveguide.mode_counts), rows, len(offsets_m)), np.complex64)
    for start in range(0, len(field), _POINTS_AT_ONCE):
        block = slice(start, start + _POINTS_AT_ONCE)
        _fill(field[block], waveguide, offsets_m, sources.select(block), derivatives)
    return field


def _fill(field: np.ndarray, guide: Waveguide, offsets_m: np.ndarray, sources: Sources, slopes: bool) -> None:
    azimuth_deg, range_km, depth_m = sources.positions.T
    range_m = 1000 * range_km[:, None]
    along, across = along_and_across(offsets_m, azimuth_deg)
    distance_m = np.hypot(range_m - along, across)
    # The phase at the array centre needs double precision. What each sensor adds to it does not.
    extra_m = ((distance_m - range_m) * (1 + sources.stretch[:, None])).astype(np.float32)

    terms = monomials(guide.exponents, sources.oceans if guide.parameter_count else np.zeros((1, 0)), slopes)
    k = np.tensordot(terms, guide.wavenumbers.view(np.float64), 1).view(np.complex128)
    k[:, 0].imag = k[:, 0].imag.clip(max=0)  # a polynomial may overshoot, but no mode grows
    shapes, shape_slopes = guide.shapes_at(depth_m, terms)
    travel = _travel(k[:, :1], range_m[..., None, None])
    k = k.astype(np.complex64)
    weights = shapes * travel
    if slopes:
        per_metre = -1j * k * weights[:, :1]
        weights[:, 1:] += per_metre[:, 1:] * range_m[..., None, None].astype(np.float32)
        weights = np.concatenate([weights, per_metre, shape_slopes[:, :1] * travel], axis=1)
    sums = _mode_sums(guide, terms, k[:, 0], weights, extra_m)
    sums *= (distance_m**-0.5).astype(np.float32)[:, None, None]

    field[:, :, 0] = sums[:, :, 0]
    if slopes:
        rows = terms.shape[1]
        per_distance = sums[:, :, rows] - sums[:, :, 0] * (0.5 / distance_m).astype(np.float32)[:, None]
        moves = np.stack([-np.radians(1) * range_m * across, 1000 * (range_m - along)], axis=1)
        moves = (moves / distance_m[:, None]).astype(np.float32)
        field[:, :, 1:3] = per_distance[:, :, None] * moves[:, None]
        field[:, :, 3] = sums[:, :, -1]
        field[:, :, 4] = sums[:, :, rows] * extra_m[:, None]
        field[:, :, 5:] = sums[:, :, 1:rows] + sums[:, :, rows + 1 : -1] * extra_m[:, None, None]


def phasor(phase: np.ndarray) -> np.ndarray:
    """exp(i phase) in single precision, many times as fast as the complex exponential."""
    phase = phase.astype(np.float32, copy=False)
    result = np.empty(phase.shape, np.complex64)
    result.real, result.imag = np.cos(phase), np.sin(phase)
    return result


def _travel(k: np.ndarray, range_m: np.ndarray) -> np.ndarray:
    """exp(-ikr) / sqrt(k), with KRAKEN's factor."""
    cycles = k.real * range_m / (2 * np.pi)
    phase = -2 * np.pi * (cycles - np.rint(cycles)) - k.imag / (2 * k.real)
    size = np.exp((k.imag * range_m).astype(np.float32)) / np.sqrt(k.real.astype(np.float32))
    return phasor(phase + np.angle(_SOURCE_FACTOR)) * (size * np.float32(abs(_SOURCE_FACTOR)))


def _mode_sums(
    guide: Waveguide, terms: np.ndarray, k: np.ndarray, weights: np.ndarray, extra_m: np.ndarray
) -> np.ndarray:
    """(point, frequency, row, sensor): the sum over modes of weight x receiver shape x exp(-ik extra).

    The rows after the first that `terms` has are ocean derivatives, which gain the receiver shapes' own.
    """
    points, rows, frequencies, _ = weights.shape
    ocean_rows = slice(1, terms.shape[1])
    terms = terms.astype(np.float32)
    one_depth = guide.receiver_shapes.shape[-1] == 1
    if one_depth:
        receivers = np.tensordot(terms, guide.receiver_shapes[..., 0], 1)
        moved = weights[:, :1] * receivers[:, 1:]
        weights = weights * receivers[:, :1]
        weights[:, ocean_rows] += moved
    sums = np.empty((points, frequencies, rows, extra_m.shape[1]), np.complex64)
    for f, modes in enumerate(guide.mode_counts):
        wavenumber, weight = k[:, f, :modes, None], weights[:, :, f, :modes]
        waves = phasor(-wavenumber.real * extra_m[:, None])
        waves *= np.exp(wavenumber.imag * extra_m[:, None])
        if one_depth:
            sums[:, f] = weight @ waves
        else:
            receivers = np.tensordot(terms, guide.receiver_shapes[:, f, :modes], 1)
            sums[:, f] = weight @ (waves * receivers[:, 0])
            sums[:, f, ocean_rows] += (weight[:, :1, None] @ (waves[:, None] * receivers[:, 1:]))[:, :, 0]
    return sums
