"""SAGA's input for the SNAP and SNAPRD mode models (.dat), as its gasub.f and snapinit.f read it."""

import logging
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.fortran import Records, leading_numbers, read_lines
from hcaloc_py.formats.saga_array import SagaArray, read_array
from hcaloc_py.formats.saga_shapes import Pointer, read_shape_values
from hcaloc_py.formats.waveguides import UnmodelledError, layer, rising_profile

_log = logging.getLogger(__name__)

INPUT_SUFFIX = ".dat"

_MEND = "Give a whole SAGA input for SNAP, as SAGA's manual describes it."
_OPTION_COLUMNS = 40
_MOST_FREQUENCIES, _MOST_SECTORS = 100_000, 1000
_WATER_LOSS_LIMIT = 0.1  # dB a wavelength; SAGA reads this or more as none


@dataclass
class _Sector:
    water: list[list[float]]  # depth, speed
    sediment: list[list[float]]  # depth below the seabed, speed
    roughness: list[float]  # of the surface and the seabed
    losses: list[float]  # dB a wavelength in the water, the sediment and the half-space, and of shear
    densities: list[float]  # of the sediment and the half-space
    speeds: list[float]  # of sound and shear in the half-space

    def set(self, pointer: Pointer, value: float) -> None:
        """By the pointers of SAGA's snapinter.f. The others are of the source, the array or the search."""
        at = pointer.point - 1
        match pointer.kind:
            case 1 | 17:
                (self.water if pointer.kind == 1 else self.sediment)[-1][0] = value
            case 2 | 16:
                self.water[at][pointer.kind == 2] = value
            case 3 | 18:
                self.sediment[at][pointer.kind == 3] = value
            case 4:
                self.losses[pointer.point] = value
            case 5:
                self.roughness[at] = value
            case 6 | 14:
                self.densities[pointer.kind == 14] = value
            case 12 | 13:
                self.speeds[pointer.kind == 13] = value


class SagaInput:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._records = records = Records(path, _MEND)
        records.line("the title")
        options = _options(records.line("the options"))
        records.numbers("the search's sizes (niter, q, npop)", 3)
        records.numbers("the search's rates (px, pu, pm)", 3)
        if re.findall("[Savg]", options)[-1:] == ["S"] and leading_numbers(records.peek()):
            # Earlier versions of SAGA have four of these five values, or no such line.
            records.numbers("the settings of option S", 4)
        self._snap_options = ""
        while records.peek() and not leading_numbers(records.peek()):
            self._snap_options += _options(records.line("SNAP's options"))
        count = records.count("the number of frequencies", -_MOST_FREQUENCIES, _MOST_FREQUENCIES)
        records.numbers("the frequencies", count if count > 0 else 3)  # or else their step, lowest and highest

        # SNAPRD has a count here, and SNAP the water's four values, or fewer and a slash.
        in_sectors = len(leading_numbers(records.peek())) == 1 and not re.match(r"[^!A-Za-z]*/", records.peek())
        self._sectors = _read_sectors(records) if in_sectors else [_read_sector(records)]
        self._array_line = records.taken
        self._shaped = self._shape_values(in_sectors) if "E" in options else []

    def _shape_values(self, in_sectors: bool) -> list[tuple[Pointer, float]]:
        if found := shapes_beside(self.path):
            values = read_shape_values(found, in_sectors)
            for pointer, value in values:
                try:
                    self._sectors[pointer.sector - 1].set(pointer, value)
                except IndexError as error:
                    raise HcalocError(
                        f"{found}: pointer {pointer.kind} {pointer.point} names a point that {self.path.name} lacks. "
                        "Give the two files of one SAGA run."
                    ) from error
            _log.warning(f"{self.path} has option E, so the starting values in {found.name} replace its own.")
            return values
        _log.warning(
            f"{self.path} has option E, by which SAGA takes part of the ocean from {self.path.stem}.eof. There is no "
            f"such file beside it, so the values written in {self.path.name} are used; they may not be those SAGA used."
        )
        return []

    def ocean(self) -> dict[str, Any]:
        """The [ocean] section."""
        sector = self._sectors[0]
        features = {
            "range dependence (sectors that differ)": any(other != sector for other in self._sectors),
            "a sediment given by its grain size (SNAP option p)": "p" in self._snap_options,
            "a rough interface": any(sector.roughness),
            "shear (an elastic half-space)": sector.speeds[1] > 0,
        }
        if feature := next((name for name, present in features.items() if present), None):
            raise UnmodelledError(self.path, feature)
        if any(lower[0] < upper[0] for rows in (sector.water, sector.sediment) for upper, lower in pairwise(rows)):
            raise HcalocError(f"{self.path}: its .eof file puts a profile's depths out of order. Mend that file.")
        water_loss, sediment_loss, bottom_loss, _ = map(abs, sector.losses)
        return {
            "water_depth_m": sector.water[-1][0],
            "sound_speed": rising_profile(sector.water),
            "water_attenuation_db_per_wavelength": water_loss,
            "sediment": [
                layer(upper, lower, sector.densities[0]) | {"attenuation_db_per_wavelength": sediment_loss}
                for upper, lower in pairwise(sector.sediment)
                if lower[0] > upper[0]
            ],
            "halfspace": {
                "speed_m_s": sector.speeds[0],
                "density_g_cm3": sector.densities[1],
                "attenuation_db_per_wavelength": bottom_loss,
            },
        }

    def array(self) -> SagaArray:
        self._records.taken = self._array_line
        return read_array(self._records, self._snap_options, self._shaped)


def shapes_beside(path: Path) -> Path | None:
    """The file of shape functions that this input's option E would read."""
    names = (path.with_suffix(suffix) for suffix in (".eof", ".EOF"))
    return next(filter(Path.is_file, names), None) if path.suffix.lower() == INPUT_SUFFIX else None


def is_saga_input(path: Path) -> bool:
    """Plain tables are also named .dat. SAGA's has a line of options, then niter, q and npop, then three rates."""
    lines = read_lines(path)
    rows = [numbers for line in lines[2:20] if (numbers := leading_numbers(line))]
    return (
        len(rows) > 1
        and not leading_numbers(lines[1])
        and min(map(len, rows[:2])) >= 3
        and all(size >= 0 and size % 1 == 0 for size in rows[0][:3])
        and all(0 <= rate <= 1 for rate in rows[1][:3])
    )


def _options(line: str) -> str:
    return line[:_OPTION_COLUMNS].partition("!")[0]


def _read_sectors(records: Records) -> list[_Sector]:
    sectors = []
    for _ in range(records.count("the number of sectors", 1, _MOST_SECTORS)):
        if len(leading_numbers(records.peek())) >= 3:
            raise HcalocError(f"{records.path} is for PROSIM, or another of SAGA's models. {_MEND}")
        records.numbers("a sector's length", 1)
        sectors.append(_read_sector(records))
    return sectors


def _read_sector(records: Records) -> _Sector:
    depth_m, *roughness, water_loss = records.numbers("the water's depth, roughness and attenuation", 1, [0, 0, 0])
    water = _read_profile(records, depth_m, "the water")
    thickness_m, density, loss = records.numbers("the sediment's thickness, density and attenuation", 1, [0, 0])
    sediment = _read_profile(records, thickness_m, "the sediment") if thickness_m > 0 else []
    bottom_density, bottom_loss, speed = records.numbers("the half-space's density, attenuation and speed", 3)
    shear_loss, shear_speed = records.numbers("the half-space's shear attenuation and speed", 0, [0, 0])
    losses = [water_loss if water_loss < _WATER_LOSS_LIMIT else 0.0, loss, bottom_loss, shear_loss]
    return _Sector(water, sediment, roughness, losses, [density, bottom_density], [speed, shear_speed])


def _read_profile(records: Records, base_m: float, name: str) -> list[list[float]]:
    rows: list[list[float]] = []
    while not rows or rows[-1][0] < base_m:
        rows.append(records.numbers(f"a depth and speed in {name}", 2))
        if len(rows) > 1 and rows[-1][0] < rows[-2][0]:
            raise records.fault(f"the depths in {name} must rise to {base_m:g} m, and {rows[-1][0]:g} m is out of turn")
    return [*rows[:-1], [base_m, float(np.interp(base_m, *np.transpose(rows[-2:])))]]
