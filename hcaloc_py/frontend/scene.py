"""What every physical estimator first works out from a run of snapshots."""

from functools import cached_property

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.conditioning import Levels, conditioned, measure_levels, search_columns
from hcaloc_py.frontend.snapshots import Snapshots
from hcaloc_py.frontend.steered import steered_features
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.propagation.waveguide import Waveguide


def bearing_scan(config: Config, waveguide: Waveguide) -> BearingScan:
    step_km = config.top_speed_m_s * config.signal.frame_s / 1000
    return BearingScan(Steering(config, waveguide), np.degrees(step_km / config.source.range_km[0]))


class Scene:
    def __init__(self, scan: BearingScan, snapshots: Snapshots) -> None:
        self.steering = scan.steering
        self.snapshots = conditioned(snapshots)
        self.windows = Windows.of_estimates(snapshots)
        self.columns = search_columns(self.snapshots.values)
        self.bearings = scan.find(self.columns, snapshots.span)

    @cached_property
    def levels(self) -> Levels:
        return measure_levels(self.steering, self.snapshots, self.bearings.azimuth_deg, self.bearings.range_km)

    def steered_features(self) -> np.ndarray:
        return steered_features(self.steering, self.snapshots.values, self.bearings)

    def window_bearings(self) -> tuple[np.ndarray, np.ndarray]:
        """Each window's bearing and its rate a frame. An even window's centre lies between two frames."""
        span = self.snapshots.span
        frame = np.arange(self.snapshots.estimates) + span // 2
        rate_deg = self.bearings.rate_deg[frame]
        return self.bearings.azimuth_deg[frame] + rate_deg * ((span - 1) / 2 - span // 2), rate_deg
