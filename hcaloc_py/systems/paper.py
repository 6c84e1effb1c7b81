"""The paper's network, on eigenvector features."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from hcaloc_py.config.schema import require
from hcaloc_py.frontend.eigenvectors import PaperFeatures, shuffle_eigenvectors
from hcaloc_py.kaldi.network import Layout
from hcaloc_py.observation import Block
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.tracks import SPLITS, make_tracks
from hcaloc_py.systems.networks import Labeller, Network, Utterance

_MAX_PARAMETERS = 1e9


class PaperNetwork(Network):
    name, on_tracks = "paper", True
    feature_keys: ClassVar[dict[str, Any]] = {"paper": {"eigenvectors", "phase"}}

    @cached_property
    def features(self) -> PaperFeatures:
        return PaperFeatures(self.config, self.config.paper)

    @property
    def layout(self) -> Layout:
        # The scale gives inputs of unit variance. Large first weights would pass the noise eigenvectors on.
        return Layout(spliced_layers=2, input_scale=(2 * self.config.array.count) ** 0.5, first_layer_init=0.05)

    @property
    def size(self) -> tuple[int, int]:
        return sum(map(self.utterance_count, SPLITS)) * self.config.tracks.frames, self.config.paper_dimension

    @property
    def augment(self) -> Callable[[np.ndarray, np.random.Generator], None] | None:
        config = self.config
        shuffle = partial(shuffle_eigenvectors, frequencies=len(config.signal.tones_hz), sensors=config.array.count)
        return shuffle if config.paper.network.shuffle_eigenvectors else None

    def check(self) -> None:
        config, wanted = self.config, self.config.paper.eigenvectors
        require(
            wanted <= min(config.signal.snapshots, config.array.count),
            f"paper.eigenvectors: {wanted} is more than signal.snapshots ({config.signal.snapshots}) or the "
            f"{config.array.count} sensors, so the covariance does not fix them",
        )
        require(
            3 * config.paper_dimension * self.settings.hidden_units <= _MAX_PARAMETERS,
            f"paper.network.hidden_units: the network would exceed {_MAX_PARAMETERS:.0e} parameters",
        )

    def utterance_count(self, split: str) -> int:
        return getattr(self.config.tracks, split)

    def utterances(self, waveguide: Waveguide, split: str, share: slice) -> Iterator[Utterance]:
        from hcaloc_py.simulation.simulate import Simulator

        simulator = Simulator(self.config)
        for track in make_tracks(self.config, split)[share]:
            yield track.name, self.features(simulator.observe(track)), None

    def labeller(self, waveguide: Waveguide) -> Labeller:
        def label(block: Block, truth: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            positions = truth(block.times_s)
            return positions, self.features(block.observation)[block.keep], positions

        return label
