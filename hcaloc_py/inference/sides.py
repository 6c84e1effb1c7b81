"""Bearings that a line cannot tell apart, and whose seabeds a chart does. Each gives the source another range."""

from dataclasses import replace

import numpy as np

from hcaloc_py.frontend.bearing import Bearings
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.inference.parameters import RADIAL_DEG
from hcaloc_py.propagation.geometry import DEPTH_FACTOR, Geometry

_ALIKE = 0.003  # of the water depth: radials this alike give ranges within a percent


def sides(geometry: Geometry, scene: Scene) -> list[Scene]:
    """The scene on each such bearing. A vertical line's first has its most usual seabed."""
    site, (azimuth_deg, rate_deg, zone_km) = geometry.site, scene.bearings
    if not site.ocean.bathymetry or not (site.array_shape.vertical or site.array_shape.axis_deg is not None):
        return [scene]
    if site.array_shape.vertical:
        lines = [Bearings(np.full_like(azimuth_deg, each), rate_deg, zone_km) for each in _radials(geometry)]
    else:
        lines = [scene.bearings, Bearings(site.array_shape.mirror_deg(azimuth_deg), -rate_deg, zone_km)]
    return [replace(scene, scan=scene.scan._replace(best=line)) for line in lines]


def _radials(geometry: Geometry) -> np.ndarray:
    site, fan_deg = geometry.site, np.arange(0.0, 360, RADIAL_DEG)
    near, far = (geometry.floors_m(np.column_stack([fan_deg, 0 * fan_deg + km])) for km in site.source.range_km)
    depths = np.log(np.column_stack([*map(geometry.effective_depths_m, (near, far)), far[:, -1].clip(1)]))
    open_water = near.min(axis=1) > site.ocean.water_depth_m / DEPTH_FACTOR
    order = np.lexsort((abs(depths - np.median(depths, axis=0)).sum(axis=1), ~open_water))[: max(1, open_water.sum())]
    alike = abs(depths[order] - depths[order, None]).max(axis=2) < _ALIKE
    chosen: list[int] = []
    for index in range(len(order)):
        if not alike[index, chosen].any():
            chosen.append(index)
    return fan_deg[order[chosen]]
