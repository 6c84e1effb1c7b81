"""An experiment's tracks as data, for a system that learns by its own means."""

from collections.abc import Iterator, Mapping

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.observation import Observation
from hcaloc_py.simulation.tracks import SPLITS, Track, make_tracks
from hcaloc_py.systems.base import System


def observed_tracks(config: Config, split: str) -> Iterator[tuple[Track, Observation]]:
    """One at a time, with the very noise that the built-in systems are given."""
    from hcaloc_py.simulation.simulate import Simulator

    if split not in SPLITS:
        raise HcalocError(f"there is no set named {split!r}. The sets are {', '.join(SPLITS)}.")
    simulator = Simulator(config)
    return ((track, simulator.observe(track)) for track in make_tracks(config, split))


def learn(system: type[System], config: Config) -> dict[str, np.ndarray]:
    def data(split: str) -> Iterator[tuple[Observation, np.ndarray]]:
        if split == "test":
            raise HcalocError(f"{system.name}: `train` may read train and valid, but not the test set.")
        return ((observation, track.truth) for track, observation in observed_tracks(config, split))

    learned = system.train(config, data)
    mend = "A model holds only plain arrays, so that loading it runs no code"
    if not isinstance(learned, Mapping):
        raise HcalocError(f"{system.name}: `train` must return a dict, not {type(learned).__name__}. {mend}.")
    arrays = {}
    for name, value in learned.items():
        try:
            arrays[str(name)] = np.asarray(value)
        except ValueError as error:
            raise HcalocError(
                f"{system.name}: `train` returned {name!r} in parts of several shapes. {mend}."
            ) from error
        if arrays[str(name)].dtype.hasobject:
            raise HcalocError(f"{system.name}: `train` returned {name!r} as {type(value).__name__}. {mend}.")
    return arrays
