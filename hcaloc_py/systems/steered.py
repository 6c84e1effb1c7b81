"""The steered network: a rough position and ocean from the beams' covariance at the scanned bearing."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.conditioning import conditioned
from hcaloc_py.frontend.scene import Scene, bearing_scan
from hcaloc_py.frontend.steered import steered_features
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.parameters import VELOCITY
from hcaloc_py.inference.proposals import Starts
from hcaloc_py.kaldi.network import Forward, Layout
from hcaloc_py.observation import Block
from hcaloc_py.propagation.field import DOPPLER, POSITION
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.simulation.tracks import Draw, generator
from hcaloc_py.systems.examples import ExampleMaker, Targets
from hcaloc_py.systems.networks import Labeller, Network, Utterance

_EXAMPLES_PER_UTTERANCE = 2000
_OTHER_SOURCE_DEG = 5  # beyond the largest target: an error of the array's heading may be so large
_VALUES_PER_TONE = 100  # about; it depends on the beams that the array can form


class SteeredNetwork(Network):
    name, on_tracks = "steered", False
    feature_keys: ClassVar[dict[str, Any]] = dict.fromkeys(("ocean", "uncertainty", "source"), True)

    @property
    def layout(self) -> Layout:
        return Layout(spliced_layers=0, input_scale=1.0, first_layer_init=0.2)

    @property
    def size(self) -> tuple[int, int]:
        return self.config.steered.examples, len(self.config.signal.tones_hz) * _VALUES_PER_TONE

    def _utterance_sizes(self, split: str) -> list[int]:
        examples = self.config.steered.examples
        examples = examples if split == "train" else min(4000, examples // 4)
        return [min(_EXAMPLES_PER_UTTERANCE, examples - done) for done in range(0, examples, _EXAMPLES_PER_UTTERANCE)]

    def utterance_count(self, split: str) -> int:
        return len(self._utterance_sizes(split))

    def utterances(self, waveguide: Waveguide, split: str, share: slice) -> Iterator[Utterance]:
        """An utterance here is only a bundle of unrelated examples: the network takes one row at a time."""
        maker = ExampleMaker(self.config, self.config.steered, waveguide)
        for index, size in list(enumerate(self._utterance_sizes(split)))[share]:
            rng = generator(self.config, f"steered-{split}", index, Draw.PATH)
            yield f"{split}-{index + 1:05d}", *maker.make(rng, size)

    def labeller(self, waveguide: Waveguide) -> Labeller:
        scan, array = bearing_scan(self.config, waveguide), ArrayFit.as_stated(self.config)

        def label(block: Block, truth: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            observation, scene = block.observation, Scene.of(scan, conditioned(array.mended(block.observation)))
            frames = np.arange(observation.estimates)[block.keep] + observation.span // 2
            positions, oceans = truth(observation.times_s[frames]), np.zeros((len(frames), waveguide.parameter_count))
            features = steered_features(scan.steering, scene.observation.values, scene.bearings)[frames]
            targets, scanned_deg = Targets(self.config, scan.steering), scene.bearings.azimuth_deg[frames]
            # Where the scan is on some louder source, the features are that one's.
            apart_deg = abs(targets.shape.difference_deg(positions[:, 0], scanned_deg))
            positions[apart_deg > _OTHER_SOURCE_DEG + 3 * targets.bearing_deg] = np.nan
            return positions, features, targets.encode(positions, oceans, scanned_deg)

        return label

    def guess(self, forward: Forward, steering: Steering, scene: Scene) -> Starts:
        """What the network makes of each window."""
        observation, rows = scene.observation, np.arange(scene.observation.estimates)
        outputs = forward(steered_features(steering, scene.undistorted, scene.bearings))
        positions, oceans = Targets(self.config, steering).decode(outputs, scene.bearings.azimuth_deg)
        outward_m = np.zeros(len(rows))
        if observation.span > 1:
            positions, rates = _robust_lines(positions, scene.windows)
            oceans, outward_m = np.median(oceans[scene.windows.frames], axis=1), 1000 * rates[:, 1]
        across_m = np.radians(scene.bearings.of_windows(rows, observation.span)[1]) * 1000 * positions[:, 1]
        values = dict(zip(POSITION, positions.T)) | dict(zip(self.config.half_widths(), oceans.T))
        values |= dict(zip(VELOCITY, np.array([across_m, outward_m]) / observation.step_s))
        if observation.shifts is not None:
            values[DOPPLER] = scene.windows.mean(observation.shifts[:, None])[:, 0]
        return Starts(rows, np.zeros(len(rows)), values)


def _robust_lines(positions: np.ndarray, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Each window's centre position and change a frame, by a Theil-Sen line through its frames' positions."""
    members = np.where(windows.present[..., None], positions[windows.frames], np.nan)
    middle_deg = members[:, windows.length // 2, :1].copy()
    members[..., 0] = middle_deg + wrapped(members[..., 0] - middle_deg)
    early, late = np.triu_indices(windows.length, 1)
    rates = np.nanmedian((members[:, late] - members[:, early]) / (late - early)[:, None], axis=1)
    levels = members - rates[:, None] * windows.times[:, None]
    # The mean of the middle half shrugs off outliers as the median does, with less noise.
    low, high = np.nanquantile(levels, [0.25, 0.75], axis=1, keepdims=True)
    return np.nanmean(levels.clip(low, high), axis=1), rates
