"""Two formats of the SAGA inversion package: its input for the SNAP mode model, and its covariance files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import read_text

COVARIANCE_SUFFIX = ".in"


def _numbers(line: str) -> list[float]:
    """The numbers that a Fortran list read takes from the start of a line."""
    numbers = []
    for word in re.sub(r"[,()]", " ", line.partition("!")[0]).split():
        try:
            numbers.append(float(word.lower().replace("d", "e")))
        except ValueError:
            break
    return numbers


def _profile(rows: Iterator[list[float]], thickness_m: float) -> list[list[float]]:
    profile: list[list[float]] = []
    while thickness_m and (not profile or profile[-1][0] < thickness_m):
        depth_m, speed_m_s = next(rows)
        profile.append([depth_m, speed_m_s])
    return profile


def read_saga_ocean(path: Path) -> dict[str, Any]:
    """The [ocean] section that a range-independent SAGA input describes."""
    rows = filter(None, map(_numbers, read_text(path).splitlines()[2:]))
    try:
        next(rows), next(rows)  # the genetic algorithm's settings
        frequencies_left = next(rows)[0]
        while frequencies_left > 0:
            frequencies_left -= len(next(rows))
        water = next(rows)
        if len(water) == 1:
            raise HcalocError(f"{path}: it has range sectors, and hcaloc's ocean has none. Give one sector's input.")
        sound_speed = _profile(rows, water[0])
        thickness_m, density, attenuation = next(rows)
        layers = pairwise(_profile(rows, thickness_m))
        bottom_density, bottom_attenuation, bottom_speed = next(rows)
        if any(water[1:]) or any(next(rows)):
            raise HcalocError(f"{path}: hcaloc does not model its roughness, water loss or shear. Set them to 0.")
    except (StopIteration, ValueError) as error:
        raise HcalocError(f"{path} is not a whole SAGA input for SNAP. Give that, or a KRAKEN .env file.") from error
    return {
        "water_depth_m": water[0],
        "sound_speed": sound_speed,
        "sediment": [
            {
                "thickness_m": lower[0] - upper[0],
                "top_speed_m_s": upper[1],
                "bottom_speed_m_s": lower[1],
                "density_g_cm3": density,
                "attenuation_db_per_wavelength": attenuation,
            }
            for upper, lower in layers
        ],
        "halfspace": {
            "speed_m_s": bottom_speed,
            "density_g_cm3": bottom_density,
            "attenuation_db_per_wavelength": bottom_attenuation,
        },
    }


@dataclass(frozen=True)
class CovarianceBlock:
    frequency_hz: float
    depths_m: list[float]
    matrix: np.ndarray


def read_saga_covariances(path: Path) -> list[CovarianceBlock]:
    """Each block is a title, a frequency, the sensor count N, N depths, and N x N of `row column (real,imag)`."""
    lines = (line for line in read_text(path).splitlines() if line.strip() and not line.startswith("!"))
    blocks = []
    try:
        for _ in lines:
            frequency_hz, count = _numbers(next(lines))[0], int(_numbers(next(lines))[0])
            depths_m = [_numbers(next(lines))[0] for _ in range(count)]
            row, column, real, imaginary = np.array([_numbers(next(lines)) for _ in range(count**2)]).T
            matrix = np.full((count, count), np.nan, complex)
            matrix[row.astype(int) - 1, column.astype(int) - 1] = real + 1j * imaginary
            blocks.append(CovarianceBlock(frequency_hz, depths_m, matrix))
        if not blocks or any(block.depths_m != blocks[0].depths_m for block in blocks):
            raise ValueError
    except (StopIteration, ValueError, IndexError) as error:
        raise HcalocError(
            f"{path} is cut short, or is not a SAGA covariance file of one array: see block {len(blocks) + 1}. "
            "Copy it again."
        ) from error
    return blocks
