"""From map coordinates to metres east and north of an array's centre, along true directions."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.coordinates import Position, bearings_and_ranges

UTM_ZONE = r"0?([1-9]|[1-5]\d|60) ?(north|south|[c-hj-np-x])?"

_EASTINGS_M = (1e5, 9e5)  # of any UTM zone. No local origin is as far from its array as the first
_BAND_S_M = (3.54e6, 4.44e6)  # northings of 32 to 40 degrees north, which UTM's band letters call S
_HALF_ZONE_M = 334e3  # at the equator


def is_on_grid(plan: np.ndarray) -> bool:
    return bool(abs(plan).max() >= _EASTINGS_M[0])


def mean_position(latitudes: np.ndarray, longitudes: np.ndarray) -> Position:
    longitude = np.unwrap(longitudes, period=360).mean()
    return round(float(latitudes.mean()), 8), round(float((longitude + 180) % 360 - 180), 8)


def about_centre(latitudes: np.ndarray, longitudes: np.ndarray) -> tuple[np.ndarray, Position]:
    """(sensor, 2): east and north of the mean position, to 0.1 mm, and that position."""
    centre = mean_position(latitudes, longitudes)
    bearings_deg, ranges_m = bearings_and_ranges(centre, latitudes, longitudes)
    bearings = np.radians(bearings_deg)
    return (ranges_m[:, None] * np.column_stack([np.sin(bearings), np.cos(bearings)])).round(4), centre


def from_utm(path: Path, plan: np.ndarray, zone: str | None, near: Position | None) -> tuple[np.ndarray, np.ndarray]:
    """Latitudes and longitudes."""
    return utm_projection(path, plan, zone, near)(plan[:, 0], plan[:, 1], inverse=True)[::-1]


def utm_projection(path: Path, plan: np.ndarray, zone: str | None, near: Position | None) -> Any:
    """That of these eastings and northings. What `zone` leaves open is settled by a position `near` the array."""
    from pyproj import Proj

    easting, northing = plan.mean(axis=0)
    if not (_EASTINGS_M[0] <= easting <= _EASTINGS_M[1] and 0 <= northing <= 1e7):
        raise HcalocError(
            f"{path}: east {easting:.0f} m, north {northing:.0f} m is on a map grid, and not on UTM's. Check which "
            "column is which, or give latitude and longitude, or metres along true east and north from a point nearby."
        )
    stated = re.fullmatch(UTM_ZONE, (zone or "").lower())
    if zone and not stated:
        raise HcalocError(f"{path}: {zone[:20]!r} is not a UTM zone. Write it as 32 north.")
    letter = stated[2] if stated else None
    if letter is None or (letter == "s" and _BAND_S_M[0] <= northing <= _BAND_S_M[1]):
        south = near[0] < 0 if near else None
    else:
        south = letter in ("s", "south") or letter < "n"
    if south is None:
        raise HcalocError(
            f"{path} is on the UTM grid, whose north is not true north, and its zone or hemisphere is not known. "
            'Give both under [array], as utm_zone = "32 north".'
        )
    # A survey near a zone's edge may be on the next zone's grid.
    own = int((near[1] + 180) // 6) if near else 0
    numbers = [int(stated[1])] if stated else [(own + step) % 60 + 1 for step in (0, -1, 1)]
    projections = [Proj(proj="utm", zone=number, south=south, ellps="WGS84") for number in numbers]
    places = [projection(plan[:, 0], plan[:, 1], inverse=True)[::-1] for projection in projections]
    distances_m = [bearings_and_ranges(near, *place)[1].mean() if near else 0 for place in places]
    if min(distances_m) > _HALF_ZONE_M:
        raise HcalocError(
            f"{path}: read as UTM, its points are {min(distances_m) / 1000:.0f} km from the array's latitude and "
            "longitude. Mend those or array.utm_zone, or give the points' latitudes and longitudes."
        )
    return projections[int(np.argmin(distances_m))]
