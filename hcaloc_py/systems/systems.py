"""Run any system on snapshots."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.eigenvectors import PaperFeatures
from hcaloc_py.frontend.scene import Scene, bearing_scan
from hcaloc_py.frontend.snapshots import CONTEXT, Snapshots
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.matched import Guess, MatchedField
from hcaloc_py.inference.tracker import smooth
from hcaloc_py.kaldi.network import Forward
from hcaloc_py.systems.model import Model
from hcaloc_py.systems.steered import Targets

_SIGMAS_PER_MAE = np.sqrt(np.pi / 2)
_DISAGREEMENT = 0.15  # of the width of the limits on range or depth


class Estimator:
    def __init__(self, model: Model) -> None:
        self.model, self.config, self.system = model, model.config, model.system

    @cached_property
    def scan(self) -> BearingScan:
        return bearing_scan(self.config, self.model.waveguide)

    @cached_property
    def matched(self) -> MatchedField:
        waveguide = self.model.waveguide.nominal() if self.system == "mfp" else self.model.waveguide
        return MatchedField(self.config, waveguide, self.scan.steering)

    def estimate(self, snapshots: Snapshots) -> Estimates:
        """Each window's estimate. `finish` then makes a track of them."""
        if self.system == "paper":
            return self._paper(snapshots)
        scene = Scene(self.scan, snapshots)
        if self.system in ("mfp", "focalized"):
            return self.matched.search(scene, self.config.mfp.processor if self.system == "mfp" else "bartlett")
        guess = self._steered(scene)
        if self.system == "steered" and not snapshots.measured:
            return Estimates.of_positions(guess.positions)
        refined = self.matched.refine(scene, guess)
        return self._checked(guess.positions, guess.errors, refined) if self.system == "steered" else refined

    def finish(self, estimates: Estimates, span: int) -> Estimates:
        """Smooth the whole track, if this is `tracked`, and keep only what the array can tell of bearing."""
        shape = self.config.array_shape
        if shape.axis_deg is not None:
            estimates = _with_azimuth(estimates, shape.reported_deg(estimates.positions[:, 0]))
        if self.system == "tracked":
            estimates = smooth(estimates, span + 2 * CONTEXT)
        estimates = _with_azimuth(estimates, shape.reported_deg(estimates.positions[:, 0]))
        return replace(estimates, errors=np.where(np.isnan(estimates.positions), np.nan, estimates.errors))

    @cached_property
    def forward(self) -> Forward:
        assert self.model.network
        return Forward(self.model.network.path)

    @property
    def _output_errors(self) -> np.ndarray:
        assert self.model.network
        return _SIGMAS_PER_MAE * self.model.network.valid_mae[:3]

    def _paper(self, snapshots: Snapshots) -> Estimates:
        positions = self.forward(PaperFeatures(self.config)(snapshots))
        if not snapshots.measured:
            return Estimates.of_positions(positions)
        return self._checked(positions, self._output_errors, self.matched.search(Scene(self.scan, snapshots)))

    def _steered(self, scene: Scene) -> Guess:
        targets = Targets(self.config, scene.steering)
        positions, oceans = targets.decode(self.forward(scene.steered_features()), scene.bearings.azimuth_deg)
        outward_m = np.zeros(len(positions))
        if scene.snapshots.span > 1:
            positions, rates = _robust_lines(positions, scene.windows)
            oceans, outward_m = np.median(oceans[scene.windows.frames], axis=1), 1000 * rates[:, 1]
        across_m = np.radians(scene.window_bearings()[1]) * 1000 * positions[:, 1]
        velocities = np.column_stack([across_m, outward_m, np.zeros(len(positions))])
        return Guess(positions, velocities, oceans, np.maximum(self._output_errors * targets.scale, 1e-6))

    def _checked(self, positions: np.ndarray, errors: np.ndarray, physical: Estimates) -> Estimates:
        """A network answers whatever it is fed, so on measured data a fit of the field vouches for it."""
        source, shape = self.config.source, self.config.array_shape
        apart = abs(positions - physical.positions)
        apart[:, 0] = np.nan_to_num(abs(shape.difference_deg(positions[:, 0], physical.positions[:, 0])))
        allowed = np.array([2, *_DISAGREEMENT * np.ptp([source.range_km, source.depth_m], axis=1)])
        disagrees = (physical.status == Status.OK) & (apart > allowed + 3 * physical.errors).any(axis=1)
        status = np.where(disagrees, Status.POOR_FIT, physical.status)
        errors = np.maximum(errors, np.hypot(apart / 2, physical.errors))
        return replace(physical, positions=positions, errors=errors, status=status)


def _with_azimuth(estimates: Estimates, azimuth_deg: np.ndarray) -> Estimates:
    return replace(estimates, positions=np.column_stack([azimuth_deg, estimates.positions[:, 1:]]))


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
