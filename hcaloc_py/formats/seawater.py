"""Depth and sound speed from a CTD's pressure, temperature and salinity, by TEOS-10."""

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import Table
from hcaloc_py.formats.titles import Units

_PSI_DBAR = 0.6894757
_DECIBARS: Units = {"": 1, "dbar": 1, "bar": 10, "mbar": 0.01, "hpa": 0.01, "pa": 1e-4, "kpa": 0.1, "mpa": 100}
_DECIBARS |= dict.fromkeys(("psi", "psig", "psia"), _PSI_DBAR)
_ATMOSPHERE_DBAR = 10.1325
_AIR_PRESSURES_DBAR = (9.5, 10.7)
_PRESSURE = "(ctd)?(pressure|press|pres|prs|p)"
_TEMPERATURE = "(water|sea|ctd|situ)?(temperature|temp|tmp|t)(90|68|ipts68)?"
_CELSIUS = {"": (0, 1), "deg": (0, 1), "c": (0, 1), "f": (32, 5 / 9), "k": (273.15, 1)}  # zero and step
_IPTS_68_PER_ITS_90 = 1.00024
_SALINITY = "(practical|ctd)?(salinity|sal|psal|salt|sp|s)(practical)?"
_ABSOLUTE_SALINITY = "absolutesalinity|salinityabsolute|sa"
_SALINITY_UNITS: Units = dict.fromkeys(("", "psu", "ppt", "pss", "1e3", "1"), 1)
_CONDUCTIVITY = "conductivity|cond|cndc|c"
_MILLISIEMENS_PER_CM: Units = {"mscm": 1, "sm": 10, "uscm": 0.001, "mmhocm": 1}


def depths_from_pressure(table: Table, latitude_deg: float) -> np.ndarray | None:
    found = (
        table.find(f"(sea|gauge|water){_PRESSURE}", _DECIBARS)
        or table.find(f"(absolute|abs|total){_PRESSURE}|{_PRESSURE}(absolute|abs)", _DECIBARS)
        or table.find(_PRESSURE, _DECIBARS)
    )
    if found is None:
        return None
    import gsw

    index, unit = found
    dbar = table.measurements(index) * _DECIBARS[unit]
    least = np.nanmin(dbar, initial=np.inf)
    if unit == "psia" or index in table.matches(".*(abs|total).*"):
        dbar = dbar - _ATMOSPHERE_DBAR
    elif (
        _AIR_PRESSURES_DBAR[0] < least < _AIR_PRESSURES_DBAR[1]
        and least != 10
        and index not in table.matches("(sea|gauge|water).*|.*psig")
    ):
        raise HcalocError(
            f"{table.path}: {table.header[index]!r} starts at one atmosphere, so it may include the air's. Title it "
            "absolute_pressure if it does, and sea_pressure if it does not, with its unit."
        )
    return -gsw.z_from_p(dbar, latitude_deg)


def _temperatures_c(table: Table) -> np.ndarray | None:
    found = table.find(_TEMPERATURE, dict.fromkeys([*_CELSIUS, "degc", "degf", "degk"], 1))
    if found is None:
        return None
    zero, step = _CELSIUS[found[1].removeprefix("deg")]
    scale = _IPTS_68_PER_ITS_90 if "68" in table.header[found[0]] else 1
    return (table.measurements(found[0], least_fill=9) - zero) * step / scale


def _check_within(table: Table, values: np.ndarray, low: float, high: float, what: str) -> None:
    if len(wrong := np.flatnonzero((values < low) | (values > high))):
        raise table.fault(
            wrong[0],
            f"{values[wrong[0]]:g} is no sea's {what}. Remove the row, or give the unit in the column's title.",
        )


def speeds_from_ctd(table: Table, depths_m: np.ndarray, latitude_deg: float) -> np.ndarray | None:
    """None unless the table has temperature, and salinity or conductivity."""
    if (celsius := _temperatures_c(table)) is None:
        return None
    import gsw

    wet = np.where(depths_m >= 0, 1, np.nan)
    celsius, dbar = celsius * wet, gsw.p_from_z(-np.fmax(depths_m, 0), latitude_deg)
    _check_within(table, celsius, -3, 40, "temperature in degrees C")
    salinity = table.column(_ABSOLUTE_SALINITY, {"": 1, "gkg": 1}, least_fill=1)
    if salinity is None:
        practical = table.column(_SALINITY, _SALINITY_UNITS, least_fill=1)
        if practical is None:
            if (conductivity := table.column(_CONDUCTIVITY, _MILLISIEMENS_PER_CM, least_fill=1)) is None:
                return None
            practical = gsw.SP_from_C(conductivity, celsius, dbar)
        # The regional anomaly of absolute salinity is under 0.03 g/kg, or 0.04 m/s.
        salinity = gsw.SR_from_SP(practical)
    _check_within(table, salinity * wet, 0, 45, "salinity")
    return gsw.sound_speed_t_exact(salinity, celsius, dbar)


def in_air(table: Table) -> np.ndarray:
    """Rows in which the conductivity cell was dry, or not yet flushed."""
    units = "|".join(_SALINITY_UNITS | _MILLISIEMENS_PER_CM)
    for index in table.matches(f"(salinity|sal|psal|conductivity|cond)({units})"):
        values = table.measurements(index)
        if np.isfinite(values).any():
            return values < 0.05 * np.nanquantile(values, 0.95)  # most rows may be from the deck
    return np.zeros(len(table.rows), bool)
