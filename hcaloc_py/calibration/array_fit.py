"""Where each sensor lies and what gain it has, and how wrong that may still be."""

from dataclasses import dataclass, replace

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.observation import Observation


def stated_spreads(site: Site) -> np.ndarray:
    """(4,): the standard deviations of a sensor's east (m), north (m), log gain (nepers) and phase (rad)."""
    spread = site.uncertainty
    gain, phase = spread.sensor_gain_db * np.log(10) / 20, np.radians(spread.sensor_phase_deg)
    return np.array([spread.sensor_position_m, spread.sensor_position_m, gain, phase])


def prior_root(spreads: np.ndarray, sensors: int) -> np.ndarray:
    """(4, sensor, rank), for independent errors of these sizes."""
    each = np.repeat(spreads, sensors)
    return np.diag(each)[:, each > 0].reshape(4, sensors, np.count_nonzero(each))


@dataclass(frozen=True)
class Faults:
    """Of wiring, by sensor, from 0."""

    inverted: tuple[int, ...] = ()
    swapped: tuple[tuple[int, int], ...] = ()

    def order(self, sensors: int) -> np.ndarray:
        """Where each sensor's sound is in the data."""
        order = np.arange(sensors)
        for first, second in self.swapped:
            order[[first, second]] = order[[second, first]]
        return order

    def signs(self, sensors: int) -> np.ndarray:
        return np.where(np.isin(np.arange(sensors), self.inverted), np.float32(-1), np.float32(1))

    def described(self, site: Site) -> str:
        """With the recording's own channel numbers. Empty if there is no fault."""
        numbers = site.recording.channels or range(1, site.array.count + 1)
        pairs = (sorted(numbers[sensor] for sensor in pair) for pair in self.swapped)
        parts = [f"channel {numbers[sensor]} has its polarity inverted" for sensor in self.inverted]
        parts += [f"channels {low} and {high} are swapped" for low, high in pairs]
        return "; ".join(parts)


@dataclass(frozen=True)
class ArrayFit:
    offsets_m: np.ndarray  # (sensor, 2): east and north of the table's centre
    gains: np.ndarray  # (sensor,) complex, which the data are divided by. An inverted channel's is near -1
    # (4, sensor, rank): times its transpose, the covariance of what is still wrong, in the order of `stated_spreads`.
    error_root: np.ndarray
    faults: Faults = Faults()
    frames: int = 0  # that were clear enough to use

    @classmethod
    def as_stated(cls, site: Site) -> ArrayFit:
        """The table's array, with the spreads as its error."""
        array = site.array
        return cls(array.offsets_m, array.complex_gains, prior_root(stated_spreads(site), array.count))

    def mended(self, observation: Observation) -> Observation:
        """As sensors of unit gain, wired rightly, would have given it."""
        if not self.faults.swapped and (self.gains == 1).all():
            return observation
        order = self.faults.order(len(self.gains))

        def unscaled(values: np.ndarray) -> np.ndarray:
            values = np.take(values, order, axis=2)
            values *= 1 / self.gains[:, None]
            return values

        near, dead = observation.surroundings, tuple(np.flatnonzero(~observation.live[order]).tolist())
        surroundings = near._replace(bins=unscaled(near.bins)) if near else None
        return replace(observation, values=unscaled(observation.values), dead=dead, surroundings=surroundings)
