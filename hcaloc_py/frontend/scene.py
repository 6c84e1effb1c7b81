"""What every physical estimator first works out from an observation."""

from dataclasses import dataclass

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.bearing import Bearings, BearingScan, Scan
from hcaloc_py.frontend.conditioning import conditioned, search_columns
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.waveguide import Waveguide

_MIRROR_SHARE = 0.85  # a second peak of the scan that is this high may be a mirror image or a grating lobe


def bearing_scan(site: Site, waveguide: Waveguide) -> BearingScan:
    return BearingScan(Steering(site, waveguide), np.degrees(site.top_speed_m_s / 1000 / site.source.range_km[0]))


@dataclass(frozen=True)
class Scene:
    observation: Observation  # conditioned
    windows: Windows
    scan: Scan
    columns: np.ndarray  # (frame, frequency, sensor, column): what searches beamform
    sharp: bool = False  # searches take -log(1 - B) of each beam power B, as MVDR and MUSIC do

    @classmethod
    def of(cls, scan: BearingScan, observation: Observation) -> "Scene":
        observation = conditioned(observation)
        columns = search_columns(observation.values)
        found = scan.find(columns, observation.step_s, observation.span)
        return cls(observation, Windows.of_estimates(observation), found, columns)

    @property
    def bearings(self) -> Bearings:
        return self.scan.best

    @property
    def two_bearings(self) -> np.ndarray:
        """(window,)"""
        return self.scan.second_peak[self.observation.span // 2 :][: self.observation.estimates] > _MIRROR_SHARE

    @property
    def beam_power(self) -> np.ndarray:
        """(window,)"""
        return self.windows.mean(self.scan.power[:, None])[:, 0]

    def other_bearings(self, frame: int) -> np.ndarray:
        others = self.scan.others[frame]
        return others[np.isfinite(others[:, 0])]
