"""KRAKEN's .env file, as the Acoustics Toolbox's ReadEnvironmentMod.f90 reads it. Only the ocean is read."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.fortran import Records, leading_numbers
from hcaloc_py.formats.kraken_media import MAX_MEDIA, Medium, ocean_section
from hcaloc_py.formats.waveguides import UnmodelledError

_log = logging.getLogger(__name__)

SEABED_MARK = "! seabed"  # on a medium's first line, where KRAKEN ignores it: this is not water, however alike

_MEND = "Mend it as KRAKEN's manual describes; a profile's row of under six values must end with a slash."
_TOP_OPTIONS = re.compile(r"[NCPSAQH][VRAFWP][NFMmWQL][TFB ]")
_SAME_DEPTH_M = 100 * float(np.finfo(np.float32).eps)  # KRAKEN's test for a medium's last row
_INTERPOLATIONS = dict.fromkeys("QH", "a sound speed that varies with range (a BELLHOP .ssp file)")
_VOLUME_LAWS = {"F": "Francois-Garrison volume attenuation", "B": "biological attenuation layers"}
_BOUNDARIES = {
    "V": "a vacuum",
    "R": "a rigid boundary",
    "A": "a half-space",
    "G": "a grain size",
    **dict.fromkeys("FWP", "a table of reflection coefficients"),
}
_DB_PER_NEPER = 20 / np.log(10)


def read_env(path: Path) -> dict[str, Any]:
    """The [ocean] section that a KRAKEN .env file describes."""
    records = Records(path, _MEND)
    while not records.line("the title").strip():
        pass
    section, surface_m = _read_profile(records)
    # The fields that follow differ among the Toolbox's programs, so later profiles are found by their options.
    filled = [n for n in range(records.taken, len(records.lines)) if records.lines[n].strip()]
    for frequency_line, options_line in zip(filled, filled[2:]):
        if _TOP_OPTIONS.match(re.sub("['\"]", " ", records.lines[options_line] + " ").lstrip()):
            records.taken = frequency_line
            if _is_another_ocean(records, section):
                raise UnmodelledError(path, "range dependence (several profiles)")
    if surface_m:
        _log.warning(f"{path}: KRAKEN puts the surface at the first depth, {surface_m:g} m. Depths count from there.")
    return section


def _is_another_ocean(records: Records, first: dict[str, Any]) -> bool:
    try:
        return _read_profile(records)[0] != first
    except HcalocError as error:
        return isinstance(error, UnmodelledError)


def _read_profile(records: Records) -> tuple[dict[str, Any], float]:
    """The ocean, and the depth that the file gives its surface."""
    (frequency_hz,) = records.numbers("the frequency", 1)
    if frequency_hz <= 0:
        raise records.fault("the frequency must be over 0")
    count = records.count("the number of media", 1, MAX_MEDIA)
    options = _read_top_options(records)
    interpolation, unit, volume = options[0], options[2], options[3]

    media: list[Medium] = []
    row = [0.0, 1500.0, 0.0, 1.0, 0.0, 0.0]  # a value that a row leaves out is that of the row before
    for _ in range(count):
        words = records.words("a medium's mesh, roughness and depth", 5 if unit == "m" else 3)
        marked = records.lines[records.taken - 1].rstrip().endswith(SEABED_MARK)
        law = _read_interface(records, unit, words[1], words[3:])
        floor_m = records.number("the depth of a medium's base", words[2])
        rows = _munk(records, floor_m, count) if interpolation == "A" else _read_rows(records, floor_m, row)
        row = list(rows[-1])
        if media:  # KRAKEN stretches a medium's rows from the base of the one above, wherever they start
            if floor_m <= (top_m := media[-1].depths_m[-1]):
                raise records.fault(f"this medium's base, {floor_m:g} m, is not below that of the one above")
            if rows[0, 0] != top_m:
                rows[:, 0] = np.interp(rows[:, 0], rows[[0, -1], 0], [top_m, floor_m])
        media.append(_medium(records, rows, unit, frequency_hz, law, marked))

    words = records.words("the bottom's option and roughness", 4 if unit == "m" else 2)
    bottom = words[0].strip("'\"").ljust(2)
    if bottom[0] not in _BOUNDARIES:
        raise records.fault(f"expected the bottom's option, such as 'A', and found {words[0][:30]!a}")
    if bottom[0] != "A":
        raise UnmodelledError(records.path, f"{_BOUNDARIES[bottom[0]]} for its bottom")
    law = _read_interface(records, unit, words[1], words[2:])
    rows = np.array([records.numbers("the half-space's depth, speeds, density and attenuation", 0, row)])
    halfspace = _medium(records, rows, unit, frequency_hz, law, True)
    # KRAKEN ignores these flags. Its files go on with two phase speeds, and BELLHOP's with one count.
    if {bottom[1], options[4]} & {"*", "~"} and len(leading_numbers(records.peek())) == 1:
        raise UnmodelledError(records.path, "a seabed or surface that varies with range (a BELLHOP .bty or .ati file)")
    section = ocean_section(records.path, media, halfspace, interpolation)
    return section | {"volume_attenuation": "thorp" if volume == "T" else "none"}, media[0].depths_m[0]


def _read_top_options(records: Records) -> str:
    (word,) = records.words("the options", 1)
    options = word.strip("'\"").ljust(5)
    if not _TOP_OPTIONS.match(options):
        raise records.fault(f"expected options that KRAKEN knows, such as 'CVW', and found {word[:30]!a}")
    surface = None if options[1] == "V" else f"{_BOUNDARIES[options[1]]} above the water"
    if feature := _INTERPOLATIONS.get(options[0]) or surface or _VOLUME_LAWS.get(options[3]):
        raise UnmodelledError(records.path, feature)
    return options


def _read_interface(records: Records, unit: str, roughness: str, law: list[str]) -> tuple[float, float | None]:
    """The power of frequency that the loss per metre below it follows, and where that turns to 1."""
    if records.number("the roughness", roughness, 0.0):
        raise UnmodelledError(records.path, "a rough interface")
    if unit != "m":
        return 0.0 if unit in "NM" else 1.0, None
    exponent, transition_hz = (records.number("the attenuation's power and transition frequency", word) for word in law)
    return exponent, None if exponent == 1 else transition_hz


def _read_rows(records: Records, floor_m: float, row: list[float]) -> np.ndarray:
    rows: list[list[float]] = []
    while not rows or rows[-1][0] < floor_m - _SAME_DEPTH_M:
        records.peek()
        line = records.taken + 1
        row = records.numbers(f"a row of the profile that ends at {floor_m:g} m", 1, row[1:])
        if row[2] and records.taken > line:
            raise records.fault(f"the row of line {line} runs on to here, which gives it shear")
        if row[0] > floor_m + _SAME_DEPTH_M or (rows and row[0] <= rows[-1][0]):
            raise records.fault(f"the depths must rise to exactly {floor_m:g} m, and {row[0]:g} m is out of turn")
        rows.append(row)
    if len(rows) < 2:
        raise records.fault("a medium needs a row for its top and one for its base")
    return np.array([*rows[:-1], [floor_m, *row[1:]]])


def _munk(records: Records, floor_m: float, media: int) -> np.ndarray:
    """The analytic profile that the Toolbox's munk.f90 holds: 5000 m of it, whatever the depth of the water."""
    if media > 1:
        raise UnmodelledError(records.path, "an analytic profile in its seabed")
    if floor_m <= 0:
        raise records.fault("the water's depth must be over 0")
    shares = np.linspace(0, 1, 101)
    x = 2 * (5000 * shares - 1300) / 1300
    speeds = 1500 * (1 + 0.00737 * (x - 1 + np.exp(-x)))
    return np.array([[floor_m * share, speed, 0, 1, 0, 0] for share, speed in zip(shares, speeds)])


def _medium(
    records: Records, rows: np.ndarray, unit: str, frequency_hz: float, law: tuple[float, float | None], seabed: bool
) -> Medium:
    depths_m, speeds, shear_speeds, densities, losses, _ = rows.T
    if shear_speeds.any():
        raise UnmodelledError(records.path, "shear (an elastic medium)")
    if speeds.min() <= 0 or losses.min() < 0:
        raise records.fault("a sound speed must be over 0, and an attenuation 0 or more")
    wavelengths_m = speeds / frequency_hz
    if unit == "Q":  # a Q of 0 is no loss
        losses = np.divide(1, losses, out=np.zeros(len(rows)), where=losses > 0)
    per_wavelength = {
        "W": 1,
        "F": speeds / 1000,
        "M": wavelengths_m,
        "m": wavelengths_m,
        "N": _DB_PER_NEPER * wavelengths_m,
        "L": 2 * np.pi * _DB_PER_NEPER,
        "Q": np.pi * _DB_PER_NEPER,
    }[unit]
    # KRAKEN gives a whole medium the density at its top.
    return Medium(depths_m, speeds, losses * per_wavelength, float(densities[0]), frequency_hz, *law, seabed)
