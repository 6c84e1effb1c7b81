"""What an array could do at a site: the places to try, and the table's row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.metrics import COORDINATES
from hcaloc_py.inference.performance import Forecast, Forecaster, Levels
from hcaloc_py.propagation.tabulate import rough_surrogate

# About a thousand places in all, which take as long as the modes do.
_SECTION = 14, 28  # depths and ranges
_PLAN = 24, 12  # bearings and ranges
_PLACES = 12 * _PLAN[0]


def _middles(limits: np.ndarray, count: int) -> np.ndarray:
    return limits[0] + np.ptp(limits) * (np.arange(count) + 0.5) / count


@dataclass(frozen=True)
class Design:
    name: str
    config: Config
    section: Forecast  # (depth, range), on one bearing
    plan: Forecast  # (bearing, range), at one depth
    volume: Forecast  # (place,), through all of the source's limits

    @classmethod
    def of(cls, name: str, site: Config, levels: Levels | None, azimuth_deg: float, depth_m: float | None) -> Design:
        _, ranges, depths = site.source.limits.T
        depth_m = depths.mean() if depth_m is None else depth_m
        if not depths[0] <= depth_m <= depths[1]:
            raise HcalocError(f"{name}: {depth_m:g} m is outside its source.depth_m. Give a depth within that.")
        bearings_deg = np.linspace(0, 360, _PLAN[0], endpoint=False)
        # A Latin hypercube, on few bearings: each one's search grid is worked out anew.
        rng = np.random.default_rng(0)
        spread = (rng.permutation(_middles(limits, _PLACES)) for limits in (ranges, depths))
        places = (
            (azimuth_deg, _middles(ranges, _SECTION[1]), _middles(depths, _SECTION[0])[:, None]),
            (bearings_deg[:, None], _middles(ranges, _PLAN[1]), depth_m),
            (np.resize(bearings_deg + 180 / _PLAN[0], _PLACES), *spread),
        )
        forecaster = Forecaster(site, rough_surrogate(site), levels)
        design = cls(name, site, *(forecaster.at(np.stack(np.broadcast_arrays(*each), axis=-1)) for each in places))
        if np.isnan(design.volume.snr_db).all():
            raise HcalocError(f"{name}: all of source.range_km is behind land or off the chart. Check both.")
        return design

    @property
    def summary(self) -> dict[str, Any]:
        """Over the places of `volume` at which a source can be."""
        _, snr_db, heard, bound, sidelobe = (part[np.isfinite(self.volume.snr_db)] for part in self.volume)
        row = {"array": self.name, "sensors": self.config.array.count, "tones": len(self.config.signal.tones_hz)}
        row |= {"snr_median_db": float(np.median(snr_db)), "heard_percent": 100 * float(heard.mean())}
        titles = *(f"{name}_bound_{{}}_{unit}" for name, unit in COORDINATES), "sidelobe_{}"
        for title, values in zip(titles, (*bound.T, sidelobe)):
            row |= dict(zip(map(title.format, ("median", "p90")), np.quantile(values, [0.5, 0.9]).tolist()))
        return row
