"""A track as NetCDF-4, with CF's units. Sources at one time have a row each, so the dimension is `row`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py import __version__
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import OutputKind, replacing

_TITLE = "A track located by hcaloc"
_CLOCK, _CLOCK_UNITS = "time_utc", "milliseconds since 1970-01-01T00:00:00Z"
_NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT
# By the end of a column's title. The first that matches counts.
_UNITS = {
    "latitude_deg": "degrees_north",
    "longitude_deg": "degrees_east",
    "_m_per_km": "m km-1",
    "_g_cm3": "g cm-3",
    "_percent": "percent",
    "_m_s": "m s-1",
    "_deg": "degree",
    "_km": "km",
    "_hz": "Hz",
    "_db": "dB",
    "_m": "m",
    "_s": "s",
    "": "1",
}
_DESCRIPTIONS = {
    "time_s": {"long_name": "time from the start of the recording"},
    "azimuth_deg": {"long_name": "azimuth, clockwise from north"},
    "range_km": {"long_name": "range from the array centre"},
    "depth_m": {"long_name": "depth", "standard_name": "depth", "positive": "down"},
    "azimuth_se_deg": {"long_name": "standard error of azimuth"},
    "range_se_km": {"long_name": "standard error of range"},
    "depth_se_m": {"long_name": "standard error of depth"},
    "fit": {"long_name": "share of the signal's power that the model explains"},
    "lead_deg": {"long_name": "how far the source moved on, clockwise, while its sound travelled"},
    "source": {"long_name": "number of the source"},
    "latitude_deg": {"standard_name": "latitude"},
    "longitude_deg": {"standard_name": "longitude"},
    _CLOCK: {"standard_name": "time", "units": _CLOCK_UNITS, "calendar": "proleptic_gregorian"},
}


def is_netcdf(path: Path) -> bool:
    return path.suffix.lower() == ".nc"


def _text(value: object) -> str:
    """A file's name need not be Unicode."""
    return str(value).encode(errors="backslashreplace").decode()


def write_netcdf(path: Path, track: Mapping[str, np.ndarray], attributes: Mapping[str, str]) -> None:
    from netCDF4 import Dataset

    times = [title for title in ("time_s", _CLOCK) if title in track]
    try:
        with replacing(path) as scratch, Dataset(scratch, "w") as file:
            own = {"title": _TITLE, "Conventions": "CF-1.11", "hcaloc_version": __version__, "columns": " ".join(track)}
            file.setncatts({name: _text(value) for name, value in {**attributes, **own}.items()})
            file.createDimension("row", len(track["time_s"]))
            for title, column in track.items():
                if title == _CLOCK:
                    column = np.char.rstrip(column, "Z").astype("datetime64[ms]").view(np.int64)
                    variable: Any = file.createVariable(title, "i8", "row", fill_value=_NO_TIME)
                elif column.dtype.kind in "UO":
                    variable, column = file.createVariable(title, str, "row"), np.array([*map(_text, column)], object)
                else:
                    variable = file.createVariable(title, "f8", "row", fill_value=np.nan)
                    variable.units = next(
                        unit for end, unit in _UNITS.items() if title.removesuffix("_se").endswith(end)
                    )
                variable.setncatts(
                    _DESCRIPTIONS.get(title, {}) | ({} if title in times else {"coordinates": " ".join(times)})
                )
                variable[:] = column
    except RuntimeError as error:
        raise HcalocError(f"{path}: cannot write it ({error}). Free some space or choose another folder.") from error


def read_netcdf(path: Path) -> dict[str, np.ndarray]:
    """The columns that were written."""
    from netCDF4 import Dataset

    try:
        with Dataset(path.resolve()) as file:
            file.set_auto_mask(False)
            track = {title: np.asarray(file[title][:]) for title in file.columns.split()}
    except (OSError, AttributeError, IndexError, RuntimeError) as error:
        raise HcalocError(f"{path} cannot be read as a track ({error}). Give what `hcaloc locate` wrote.") from error
    if _CLOCK in track:
        clock = track[_CLOCK].astype("datetime64[ms]")
        track[_CLOCK] = np.where(np.isnat(clock), "", np.datetime_as_string(clock, timezone="UTC"))
    return {title: column.astype(str) if column.dtype == object else column for title, column in track.items()}


def _is_track(path: Path) -> bool:
    """One to which a user has added a variable is theirs."""
    from netCDF4 import Dataset

    try:
        with Dataset(path.resolve()) as file:
            return bool(file.title == _TITLE and set(file.variables) == set(file.columns.split()))
    except OSError, AttributeError:
        return False


NETCDF_TRACK = OutputKind("a track", _is_track, (".nc",))
