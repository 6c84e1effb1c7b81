"""What the recipe needs to know of a network that nnet3 trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from hcaloc_py.config import systems
from hcaloc_py.config.schema import Config
from hcaloc_py.kaldi.network import Layout
from hcaloc_py.observation import Block
from hcaloc_py.propagation.waveguide import Waveguide

Utterance = tuple[str, np.ndarray, np.ndarray | None]  # a name, features, and targets unless they are a track's
# From a block of a recording, and the true positions at any times: positions, features and targets of its rows.
Labeller = Callable[[Block, Callable[[np.ndarray], np.ndarray]], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Network(ABC):
    name: ClassVar[str]  # also that of its config section
    on_tracks: ClassVar[bool]  # its utterances are the experiment's tracks, and its targets their positions
    feature_keys: ClassVar[dict[str, Any]]  # the settings, beyond array and frequencies, that its features depend on

    def __init__(self, config: Config) -> None:
        self.config = config

    @property
    def settings(self) -> systems.Network:
        return getattr(self.config, self.name).network

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """About how many rows of features it has in all, and their dimension."""

    @property
    def augment(self) -> Callable[[np.ndarray, np.random.Generator], None] | None:
        """What changes a minibatch in place."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise ValueError if the config cannot give its features."""

    @abstractmethod
    def utterance_count(self, split: str) -> int: ...

    @abstractmethod
    def utterances(self, waveguide: Waveguide, split: str, share: slice) -> Iterator[Utterance]:
        """Simulated."""

    @abstractmethod
    def labeller(self, waveguide: Waveguide) -> Labeller: ...
