"""A located track as columns, and as GeoJSON."""

from datetime import datetime
from typing import Any

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS
from hcaloc_py.evaluation.truth import Columns, array_position
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.propagation.geometry import Geometry


def estimate_columns(estimates: Estimates) -> Columns:
    return {
        **dict(zip(POSITION_COLUMNS, estimates.positions.T)),
        **dict(zip(ERROR_COLUMNS, estimates.errors.T)),
        "fit": estimates.fit,
        "status": np.array([status.name.lower() for status in Status])[estimates.status],
    }


def track_columns(site: Site, times_s: np.ndarray, estimates: Estimates) -> Columns:
    """Only a row whose status is `ok` has a position."""
    columns = {"time_s": times_s} | estimate_columns(estimates)
    for name in (*POSITION_COLUMNS, *ERROR_COLUMNS):
        columns[name] = np.where(estimates.status == Status.OK, columns[name], np.nan)
    columns["fit"] = np.where(estimates.status == Status.NO_SOURCE, np.nan, estimates.fit)
    azimuth_deg, shape, array = columns["azimuth_deg"], site.array_shape, site.array
    lead_deg = np.where(np.isnan(azimuth_deg), np.nan, estimates.lead_deg)
    columns["lead_deg"] = lead_deg
    bearings = {"": azimuth_deg + np.nan_to_num(lead_deg)}
    if shape.vertical:
        columns["ambiguity"], bearings = np.full(len(times_s), "azimuth"), {}
    elif shape.axis_deg is not None:
        columns["ambiguity"] = np.full(len(times_s), "left_right")
        ashore = Geometry(site).over_land(np.column_stack([shape.mirror_deg(azimuth_deg), columns["range_km"]]))
        columns["mirror_azimuth_deg"] = np.where(ashore, np.nan, shape.mirror_deg(azimuth_deg))
        bearings["mirror_"] = np.where(ashore, np.nan, shape.mirror_deg(bearings[""]))
    if array.latitude_deg is not None:
        from pyproj import Geod

        north, east = np.full(len(times_s), array.latitude_deg), np.full(len(times_s), array.longitude_deg)
        for prefix, bearing_deg in bearings.items():
            longitude, latitude, _ = Geod(ellps="WGS84").fwd(east, north, bearing_deg, 1000 * columns["range_km"])
            columns |= {f"{prefix}latitude_deg": latitude, f"{prefix}longitude_deg": longitude}
        columns |= {"array_latitude_deg": north, "array_longitude_deg": east}
    return columns


def ocean_columns(site: Site, estimates: Estimates) -> Columns:
    """How far each unknown of the ocean is from the config's value, in the unit of its key, and its standard error."""
    columns, ocean = {}, estimates.ocean
    for index, (name, width) in enumerate(site.half_widths().items()):
        pair: tuple = (ocean.values[:, index], ocean.errors[:, index]) if ocean else (np.nan, np.nan)
        for suffix, values in zip(("", "_se"), pair):
            columns[f"offset_{name}{suffix}"] = np.where(estimates.status == Status.OK, width * values, np.nan)
    return columns


def clock_column(start: datetime | None, times_s: np.ndarray) -> np.ndarray:
    """ISO 8601 to the millisecond, or empty cells if the start is not known."""
    if start is None:
        return np.full(len(times_s), "")
    times_ms = np.rint(1000 * (start.timestamp() + times_s)).astype("datetime64[ms]")
    return np.datetime_as_string(times_ms, timezone="UTC")


def geojson(track: Columns) -> dict[str, Any]:
    """A point for the array and one for each estimate. A line array's estimate has two."""

    def feature(places: list[list[float]], properties: dict[str, Any]) -> dict[str, Any]:
        kind, coordinates = ("Point", places[0]) if len(places) == 1 else ("MultiPoint", places)
        return {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": properties,
        }

    origin = array_position(track)
    assert origin
    features = [feature([[(origin[1] + 180) % 360 - 180, origin[0]]], {"role": "array"})]
    prefixes = [prefix for prefix in ("", "mirror_") if f"{prefix}latitude_deg" in track]
    for row in np.flatnonzero(np.isfinite(track["latitude_deg"])).tolist():
        values = {name: column[row].item() for name, column in track.items()}
        places = [[values[f"{prefix}{name}_deg"] for name in ("longitude", "latitude")] for prefix in prefixes]
        places = [place for place in places if np.isfinite(place).all()]
        known = {name: value for name, value in values.items() if value == value != "" and "itude" not in name}
        features.append(feature(places, {"role": "source"} | known | _identity(track, row)))
    return {"type": "FeatureCollection", "features": features}


def _identity(track: Columns, row: int) -> dict[str, Any]:
    own: dict[str, Any] = {"recording": str(track["recording"][row])} if "recording" in track else {}
    return own | ({"source": int(track["source"][row])} if track["source"][row] > 0 else {})
