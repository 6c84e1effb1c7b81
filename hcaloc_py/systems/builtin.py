"""The systems that hcaloc ships. Each proposes, fits, judges and tracks. docs/methods.md describes them.

The colours are Okabe and Ito's, which people with colour blindness can tell apart.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from threading import Lock
from typing import Self

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit, stated_spreads
from hcaloc_py.calibration.estimator import calibrate
from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.scene import Scene, bearing_scan
from hcaloc_py.inference.adaptive import filtered
from hcaloc_py.inference.bound import bound
from hcaloc_py.inference.cover import Cover
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.inference.fit import fit
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.matched import MatchedField, leading, parameters_of
from hcaloc_py.inference.parameters import Prior
from hcaloc_py.inference.proposals import Searcher, Starts
from hcaloc_py.inference.verdict import judge
from hcaloc_py.kaldi.network import Forward
from hcaloc_py.observation import CONTEXT, Observation
from hcaloc_py.propagation.field import POSITION, Propagator
from hcaloc_py.systems.base import System, register
from hcaloc_py.systems.paper import PaperNetwork
from hcaloc_py.systems.steered import SteeredNetwork
from hcaloc_py.systems.wider import in_terms_of, mends, misfitted, wider_models


class FieldSystem(System):
    """Its rows are judged by a fit of the field, over all the oceans that the site allows."""

    @cached_property
    def scan(self) -> BearingScan:
        return bearing_scan(self.site, self.model.waveguide)

    @cached_property
    def array(self) -> ArrayFit:
        return ArrayFit.as_stated(self.site)

    def calibrated(self, observations: Iterable[Observation]) -> "FieldSystem":
        if not stated_spreads(self.site).any():
            return self
        return self.with_array(calibrate(self.site, self.scan.steering, observations, self.scan))

    def with_array(self, array: ArrayFit) -> Self:
        """A copy that keeps its network and oceans, and works all else out anew."""
        if not (array.frames or self.array.frames):  # both are the table's
            return self
        other = copy(self)
        for name in {"matched", "_nominal"} & vars(self).keys():
            delattr(other, name)
        other.array, other.scan = array, self.scan
        other.family, other.cover, other._wider = self.family, self.cover, self._wider
        if not np.array_equal(array.offsets_m, self.array.offsets_m):
            other.scan = BearingScan(self.scan.steering.moved(array.offsets_m), self.scan.top_rate_deg_s)
        return other

    @cached_property
    def family(self) -> Propagator:
        """With the table's array."""
        return Propagator.of(self.site, self.model.waveguide.audible(self.site.source, 1e-6))

    @cached_property
    def cover(self) -> Cover:
        return Cover(self.site, self.family, self.site.mfp.oceans)

    @cached_property
    def matched(self) -> MatchedField:
        propagator, steering = replace(self.family, offsets_m=self.array.offsets_m), self.scan.steering
        searcher = Searcher(self.site, propagator, steering, self.cover)
        return MatchedField(self.site, propagator, steering, searcher, self.array.error_root)

    @cached_property
    def forward(self) -> Forward:
        assert self.model.network
        return Forward(self.model.network)

    @cached_property
    def _wider(self) -> Callable[[], list["Focalized"]]:
        """Made when a row first needs it, and once for all threads and arrays."""
        made, lock = cache(lambda: list(map(Focalized, wider_models(self.model)))), Lock()

        def wider() -> list[Focalized]:
            with lock:
                return made()

        return wider

    def fitted(self, scene: Scene) -> Estimates:
        """The posterior's own rows."""
        return judge(self.site, self.matched.infer(scene)[0])

    def retried(self, observation: Observation, scene: Scene, guess: Starts | None = None) -> Estimates:
        """As `fitted`, with the rows that a wider family of oceans fits where the stated one does not."""
        posterior = self.matched.infer(scene, guess)[0]
        estimates = judge(self.site, posterior)
        rows = np.flatnonzero(misfitted(estimates, posterior))
        if not (len(rows) and self._wider()):
            return estimates
        wider = self._wider()[0].with_array(self.array)

        def again(span: range) -> Estimates:
            part, kept = observation.around(span)
            return in_terms_of(self.site, wider.site, wider.fitted(wider.scene(part)).select(kept))

        # A second source fits no ocean, so one row is tried before the rest.
        middle, span = rows[len(rows) // 2], range(rows[0], rows[-1] + 1)
        second = again(range(middle, middle + 1))
        if not mends(estimates.select(np.array([middle])), second).any():
            return estimates
        second, order = second if len(span) == 1 else again(span), np.arange(len(estimates.status))
        mended = np.flatnonzero(mends(estimates.select(np.array(span)), second))
        order[span.start + mended] = len(order) + mended
        return Estimates.joined([estimates, second]).select(order)

    def scene(self, observation: Observation) -> Scene:
        return Scene.of(self.scan, self.array.mended(observation))


@register
class Paper(FieldSystem):
    name, network, colour = "paper", PaperNetwork, "#CC79A7"

    def estimate(self, observation: Observation) -> Estimates:
        positions = self.forward(PaperNetwork(self.site).features(observation))
        return judge(self.site, self.matched.infer(self.scene(observation))[0], positions)


@register
class Mfp(FieldSystem):
    name, colour = "mfp", "#E69F00"

    def scene(self, observation: Observation) -> Scene:
        scene, processor = super().scene(observation), self.site.mfp.processor
        if processor == "bartlett":
            return scene
        return replace(scene, columns=filtered(scene.observation.values, observation.live.sum(), processor), sharp=True)

    def estimate(self, observation: Observation) -> Estimates:
        scene, matched = self.scene(observation), self.matched
        if Focalized.same_estimates_as(self.site) == self.name:
            return self.fitted(scene)
        peaks = matched.searcher.at_best_bearing(scene, np.arange(observation.estimates), matched.searcher.nominal)
        posterior, others = matched.infer(scene, peaks.select(leading(peaks)), searched=True)
        oceans = matched.parameters.states(len(others.window), others.values)[:, matched.parameters.mask("ocean")]
        peaks = Starts.joined([peaks, others.select(np.count_nonzero(oceans, axis=1) == 0)])
        positions = posterior.positions
        if posterior.detected.any():
            starts = peaks.select(leading(peaks) & posterior.detected[peaks.window])
            positions[posterior.detected] = self._nominal_peak(scene, starts)
        return judge(self.site, posterior, positions)

    @cached_property
    def _nominal(self) -> Propagator:
        return replace(self.matched.propagator, waveguide=self.family.waveguide.nominal(), ocean_names=())

    def _nominal_peak(self, scene: Scene, starts: Starts) -> np.ndarray:
        """The highest point of the processor's own surface, off the grid."""
        parameters = parameters_of(self.site, self._nominal)
        surface = Likelihood.of(self._nominal, parameters, scene.observation, scene.windows)
        if scene.sharp:  # with unit power, the likelihood is -log(1 - B) of the filtered columns
            filtered_data = replace(scene.observation, values=scene.columns)
            surface = replace(surface, observation=filtered_data, totals=np.ones_like(surface.totals))
        prior = Prior.of(parameters, scene.windows, scene.observation.shifts)
        peaks = fit(surface, prior, starts.window, parameters.states(len(starts.window), starts.values))
        return peaks.states[peaks.highest()][:, parameters.columns(POSITION)]


@register
class Focalized(FieldSystem):
    name, colour = "focalized", "#D55E00"

    @classmethod
    def same_estimates_as(cls, config: Config) -> str:
        return cls.name if config.half_widths() or config.mfp.processor != "bartlett" else Mfp.name

    def estimate(self, observation: Observation) -> Estimates:
        return self.retried(observation, self.scene(observation))


class SteeredSystem(FieldSystem):
    network = SteeredNetwork

    def guess(self, scene: Scene) -> Starts:
        return SteeredNetwork(self.site).guess(self.forward, self.scan.steering, scene)


@register
class Steered(SteeredSystem):
    name, colour = "steered", "#56B4E9"

    def estimate(self, observation: Observation) -> Estimates:
        scene = self.scene(observation)
        guess = self.guess(scene)
        positions = np.column_stack([guess.values[name] for name in POSITION])
        return judge(self.site, self.matched.infer(scene, guess)[0], positions)


@register
class Refined(SteeredSystem):
    name, colour = "refined", "#0072B2"

    def estimate(self, observation: Observation) -> Estimates:
        scene = self.scene(observation)
        return self.retried(observation, scene, self.guess(scene) if self.model.network else None)


@register
class Tracked(Refined):
    name, needs_network, colour = "tracked", False, "#009E73"

    @classmethod
    def same_estimates_as(cls, config: Config) -> str:
        return Refined.name

    def track(self, estimates: Estimates, span: int) -> Estimates:
        from hcaloc_py.inference.tracker import track

        return track(estimates, span + 2 * CONTEXT, self.site.signal.frame_s)


@register
class Bound(System):
    name, needs_truth, colour = "bound", True, "#000000"

    def limit(self, positions: np.ndarray, ocean: dict[str, float], world: Config) -> Estimates:
        """No positions, and as errors the least that the data allow."""
        widths = self.site.half_widths()
        scaled = np.clip([ocean.get(name, 0) / width for name, width in widths.items()], -1, 1)
        sigmas = bound(world, Propagator.of(self.site, self.model.waveguide), positions, scaled)
        return replace(Estimates.of_positions(sigmas * np.nan), errors=sigmas)
