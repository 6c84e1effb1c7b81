"""Each channel's level and faults over a whole recording, by the tests that `locate` applies."""

import numpy as np

from hcaloc_py.config.array import MAX_SENSORS, HydrophoneArray
from hcaloc_py.config.schema import Recording, Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.frontend.channels import FAULT_WORDS, FEWEST_SENSORS, Channels, Fault


class Health(Channels):
    """It counts the faults that `Channels` names."""

    def __init__(self, settings: Recording, sensors: int | None, count: int, name: str) -> None:
        sensors = sensors or len(settings.channels or range(count))
        if sensors > MAX_SENSORS:
            raise HcalocError(f"{name} has {count} channels, and the limit is {MAX_SENSORS}. Choose with --channels.")
        self.numbers = np.array(settings.channels or range(1, count + 1))
        self.columns = (self.numbers - 1).clip(0)
        self.wanted = (self.numbers > 0) & ~np.isin(self.numbers, settings.exclude)
        if self.wanted.sum() >= FEWEST_SENSORS or sensors != len(self.numbers):
            array = HydrophoneArray(sensors=max(sensors, FEWEST_SENSORS))
            super().__init__(Site.model_construct(array=array, recording=settings), count, name)
        elif self.numbers.max() > count or not self.wanted.any():  # too few to locate with are enough to listen to
            raise HcalocError(f"{name} has {count} channels, and not those that were chosen. They count from 1.")
        self._tally, self._power = np.zeros((sensors, len(Fault)), int), np.zeros(sensors)

    def usable(self, levels: np.ndarray, clips: np.ndarray) -> np.ndarray:
        """Which sensors of the next frame are sound, by their (sensor,) power in the band and whether they clip."""
        kept = np.ones((1, 1, len(levels), 1), bool)
        self.screen(kept, levels[None], clips[None])
        self._power += np.nan_to_num(levels, posinf=0)
        return kept.ravel()

    def _name(self, faulty: np.ndarray, faults: np.ndarray, left_out: np.ndarray) -> None:
        self._tally[np.arange(len(self._tally)), faults[0]] += 1

    def table(self) -> dict[str, np.ndarray]:
        """A row for each channel that was recorded. Levels are against the median channel's."""
        heard = self._power[self.wanted & (self._power > 0)]
        ratio = self._power / (np.median(heard) if len(heard) else 1)
        share = self._tally[:, 1:].sum(axis=1) / self._tally.sum(axis=1).clip(1)
        words = np.array([FAULT_WORDS[Fault(1 + kind)] for kind in self._tally[:, 1:].argmax(axis=1).tolist()])
        table = {
            "channel": self.numbers,
            "level_db": 10 * np.log10(np.where(ratio > 0, ratio, np.nan)),
            "health": np.select([~self.wanted, share > 0], ["excluded", words], "ok"),
            "faulty_percent": 100 * share * self.wanted,
        }
        return {title: column[self.numbers > 0] for title, column in table.items()}
