"""What every physical estimator first works out from an observation."""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.bearing import Bearings, BearingScan, Scan
from hcaloc_py.frontend.conditioning import search_columns
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.whitening import Whitener

_MIRROR_SHARE = 0.85  # a second peak of the scan that is this high may be a mirror image or a grating lobe


def bearing_scan(site: Site, waveguide: Waveguide) -> BearingScan:
    return BearingScan(Steering(site, waveguide), np.degrees(site.top_speed_m_s / 1000 / site.source.range_km[0]))


def matched_columns(columns: np.ndarray, whitener: Whitener | None) -> np.ndarray:
    """Whitened columns, made such that a plain beam gives what a whitened one would."""
    return whitener.noise.inverse @ columns if whitener and whitener.noise else columns


@dataclass(frozen=True)
class Scene:
    observation: Observation  # conditioned and whitened
    windows: Windows
    scan: Scan
    columns: np.ndarray  # (frame, frequency, sensor, column): what searches beamform
    plain: Observation  # before it was whitened
    heard: np.ndarray | bool = True  # (window,): where several sources have been parted, whether this one is there
    sharp: bool = False  # searches take -log(1 - B) of each beam power B, as MVDR and MUSIC do

    @classmethod
    def of(cls, scan: BearingScan, plain: Observation, whitener: Whitener | None = None) -> Scene:
        """`plain` is conditioned."""
        observation = plain
        if whitener and (whitener.noise or whitener.nulls is not None):
            observation = replace(plain, values=whitener.snapshots(plain.values), whitener=whitener)
        columns = matched_columns(search_columns(observation.values), whitener)
        found = scan.find(columns, observation.step_s, observation.span)
        return cls(observation, Windows.of_estimates(observation), found, columns, plain)

    @property
    def whitener(self) -> Whitener:
        return self.observation.whitener or Whitener()

    @property
    def undistorted(self) -> np.ndarray:
        """The snapshots that are most like those of this source alone, for a network that knows no whitener."""
        return self.plain.values if self.whitener.nulls is None else self.observation.values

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
