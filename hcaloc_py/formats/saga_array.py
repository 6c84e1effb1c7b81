"""The receivers in SAGA's .dat, placed as SNAP's field.f places them."""

import re
from dataclasses import dataclass

import numpy as np

from hcaloc_py.config.array import MAX_SENSORS
from hcaloc_py.formats.fortran import Records
from hcaloc_py.formats.saga_shapes import Pointer


@dataclass(frozen=True)
class SagaArray:
    positions_m: np.ndarray  # (sensor, 3): east, north and depth, with SAGA's source due south
    hanging_depths_m: np.ndarray  # before any bow or rotation


def read_array(records: Records, options: str, shaped: list[tuple[Pointer, float]]) -> SagaArray:
    """From the lines that follow the ocean. `shaped` holds the values that option E replaces."""
    _skip_sources(records, options)
    first_m, last_m, signed, *tilt = records.numbers("the receivers' depths and number", 3, [0] * ("t" in options))
    count = abs(records.whole("the number of receivers", signed, -MAX_SENSORS, MAX_SENSORS))
    if not count:
        raise records.fault("there are no receivers")
    offsets_m = records.numbers("the receivers' range offsets", count) if "d" in options else [0.0] * count
    if "D" in options:  # their clocks' errors, which say nothing of where they are
        records.numbers("the receivers' time offsets", count)
    depths_m = np.linspace(first_m, last_m, count) if signed > 0 else np.array(records.numbers("the depths", count))
    form = "".join(re.findall("x[23]?", options)[-1:]) or ("o" if "o" in options else "")
    local_m = np.array([records.numbers("a receiver's coordinates", 2) for _ in range(count if "x" in form else 0)])
    shape = records.numbers("the array's length and bow", 2) + records.numbers("its three angles", 3) if form else []

    for pointer, value in shaped:
        values = {21: shape, 25: offsets_m}.get(pointer.kind, [])
        if pointer.kind == 15:
            depths_m += value - depths_m[0]
        elif pointer.kind == 19 and tilt:
            tilt = [value]
        elif 1 <= pointer.point <= len(values):
            values[pointer.point - 1] = value

    if not form:  # the tilt is how much farther the last receiver is than the first
        away_m = np.linspace(0, sum(tilt), count) + offsets_m
        return SagaArray(np.column_stack([np.zeros(count), away_m, depths_m]), depths_m)
    if form == "x3":
        return SagaArray(np.column_stack([local_m[:, ::-1], depths_m]), depths_m)
    along_m = np.linspace(0, shape[0], count) if form == "o" else local_m[:, 0]
    if form != "x2" and not abs(along_m[-1]) > 2 * abs(shape[1]):
        raise records.fault("the array's length must be over twice its bow")
    x, z = (local_m[:, 1], along_m) if form == "x2" else _bowed(along_m, shape[1])
    return SagaArray(_rotated(x, z, shape[2:]) + np.array([0, 0, depths_m[0]]), depths_m[0] + along_m)


def _skip_sources(records: Records, options: str) -> None:
    if "p" in options:
        records.numbers("the grain size", 1)
    if {"m", "M"} & set(options):
        if (count := records.numbers("the sources' depths and number", 3)[2]) <= 0:
            records.numbers("the sources' depths", -records.whole("the number of sources", count, -10_000, 0))
    else:
        records.numbers("the source's depth", 1)
    if "T" in options:
        records.numbers("the repeater's depth and range", 2)
    if "b" in options:
        records.numbers("the second source", 4)


def _bowed(along_m: np.ndarray, bow_m: float) -> tuple[np.ndarray, np.ndarray]:
    """A parabola, whose chord is shorter than the array."""
    shares = along_m / along_m[-1]
    return 4 * bow_m * shares * (1 - shares), along_m * (1 - 8 / 3 * (bow_m / along_m[-1]) ** 2)


def _rotated(x: np.ndarray, z: np.ndarray, angles_deg: list[float]) -> np.ndarray:
    """About z, then y, then z. SAGA's x points away from the source, and its z down."""
    first, second, third = np.exp(1j * np.radians(angles_deg))
    plan = x * first
    upright = (z + 1j * plan.real) * second
    plan = (upright.imag + 1j * plan.imag) * third
    return np.column_stack([plan.imag, plan.real, upright.real])
