"""Which channel is which sensor, and which channels cannot be trusted."""

import logging
from enum import IntEnum

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError

_log = logging.getLogger(__name__)

_DEAD_DB, _LOUD_DB = -17, 10  # against the median sensor
_CLIPPED_SHARE = 0.01  # less than this distorts too little to matter
_SAMPLES_CHECKED = 2048
FEWEST_SENSORS = 3  # that can locate anything


class Fault(IntEnum):
    NONE = 0
    DEAD = 1
    CLIPPED = 2
    LOUD = 3
    NOT_FINITE = 4


FAULT_WORDS = {
    Fault.DEAD: "dead",
    Fault.CLIPPED: "clipped",
    Fault.LOUD: "very loud",
    Fault.NOT_FINITE: "NaN or infinite",
}


def clipped(frame: np.ndarray) -> np.ndarray:
    """For each channel of (sample, channel): whether many samples sit at its two extremes."""
    samples = frame[:: len(frame) // _SAMPLES_CHECKED + 1]
    extremes = np.count_nonzero((samples == samples.max(axis=0)) | (samples == samples.min(axis=0)), axis=0)
    return extremes > 4 + _CLIPPED_SHARE * len(samples)


class Channels:
    """Maps one recording's channels to sensors, and names each faulty one once."""

    def __init__(self, site: Site, count: int, name: str) -> None:
        settings, sensors = site.recording, site.array.count
        if settings.channels is None and count != sensors:
            raise HcalocError(
                f"{name} has {count} channels, and the array has {sensors} sensors. Give the model of this array, "
                "or list each sensor's channel with --channels (0 for a sensor that was not recorded)."
            )
        numbers = np.array(settings.channels or range(1, sensors + 1))
        if len(numbers) != sensors or len(set(numbers[numbers > 0])) < np.count_nonzero(numbers):
            raise HcalocError(f"channels: list a different channel for each of the {sensors} sensors, or 0 for none.")
        if (highest := max((*numbers, *settings.exclude))) > count:
            raise HcalocError(f"{name} has {count} channels, so there is no channel {highest}. They count from 1.")
        self.name, self.numbers = name, numbers
        self.columns = (numbers - 1).clip(0)
        self.wanted = (numbers > 0) & ~np.isin(numbers, settings.exclude)
        if self.wanted.sum() < FEWEST_SENSORS:
            raise HcalocError(f"{name}: fewer than three channels are left. Exclude fewer.")
        self._named: set[int] = set()

    def screen(self, values: np.ndarray, levels: np.ndarray, clips: np.ndarray) -> tuple[int, ...]:
        """Zero what is faulty in (frame, frequency, sensor, column), and return the sensors to leave out.

        `levels`, a power, and `clips` are (frame, sensor).
        """
        finite = np.isfinite(levels)
        levels = np.where(finite, levels, 0)
        heard = np.ma.masked_array(levels, ~self.wanted | (levels == 0))
        usual = np.ma.median(heard, axis=1).filled(np.inf)[:, None]
        dead = levels <= usual * 10 ** (_DEAD_DB / 10)
        # If most channels clip, what is left of them is still better than nothing.
        clips = clips & (np.mean(clips[:, self.wanted], axis=1, keepdims=True) < 0.5)
        faults = np.select(
            [~finite, dead, levels > usual * 10 ** (_LOUD_DB / 10), clips],
            [Fault.NOT_FINITE, Fault.DEAD, Fault.LOUD, Fault.CLIPPED],
        )
        faulty = faults > 0
        sounding = np.isfinite(usual[:, 0])
        left_out = ~self.wanted | (2 * faulty[sounding].sum(axis=0) >= sounding.sum())
        values.swapaxes(1, 2)[faulty | left_out] = 0
        self._name(self.wanted & faulty[sounding | ~finite.all(axis=1)].any(axis=0), faults, left_out)
        return tuple(np.flatnonzero(left_out).tolist())

    def _name(self, faulty: np.ndarray, faults: np.ndarray, left_out: np.ndarray) -> None:
        loud = 0
        for sensor in sorted(set(np.flatnonzero(faulty).tolist()) - self._named):
            self._named.add(sensor)
            fault = Fault(int(np.bincount(faults[:, sensor])[1:].argmax()) + 1)
            fate = ", and is left out" if left_out[sensor] else " at times, and those frames of it are left out"
            _log.warning("%s: channel %d is %s%s", self.name, self.numbers[sensor], FAULT_WORDS[fault], fate)
            loud += fault == Fault.LOUD and left_out[sensor]
        if loud >= FEWEST_SENSORS:  # levels alone cannot tell a few loud channels from a few live ones
            _log.warning("%s: if the loud channels are the live ones, name the others with --exclude", self.name)
