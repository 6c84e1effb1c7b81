"""The systems that hcaloc ships. Each proposes, fits, judges and tracks. docs/methods.md describes them.

The colours are Okabe and Ito's, which people with colour blindness can tell apart.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from threading import Lock
from typing import ClassVar, Self

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit, stated_spreads
from hcaloc_py.calibration.estimator import calibrate
from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.conditioning import conditioned
from hcaloc_py.frontend.noise import NoiseModel
from hcaloc_py.frontend.scene import Scene, bearing_scan, matched_columns
from hcaloc_py.inference.adaptive import filtered
from hcaloc_py.inference.bound import bound
from hcaloc_py.inference.cover import Cover
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.fit import fit
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.matched import MatchedField, leading, parameters_of
from hcaloc_py.inference.parameters import Prior
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Searcher, Starts
from hcaloc_py.inference.verdict import distinct, judge
from hcaloc_py.kaldi.network import Forward
from hcaloc_py.observation import CONTEXT, Observation
from hcaloc_py.propagation.field import POSITION, Propagator
from hcaloc_py.separation.by_bearing import Separator
from hcaloc_py.separation.by_field import FieldSeparator
from hcaloc_py.separation.wavefronts import Wavefronts
from hcaloc_py.systems.base import System, register
from hcaloc_py.systems.paper import PaperNetwork
from hcaloc_py.systems.steered import SteeredNetwork
from hcaloc_py.systems.wider import in_terms_of, mends, misfitted, wider_models
from hcaloc_py.whitening import Whitener

_UNWANTED = 2  # sources that are removed beyond `max_count`, since some may lie outside the limits


class FieldSystem(System):
    """Its rows are judged by a fit of the field, over all the oceans that the site allows."""

    separates = True
    widens: ClassVar[bool] = False  # it tries a wider family where the stated one fits poorly

    @cached_property
    def scan(self) -> BearingScan:
        return bearing_scan(self.site, self.model.waveguide)

    @cached_property
    def array(self) -> ArrayFit:
        return ArrayFit.as_stated(self.site)

    def calibrated(self, observations: Iterable[Observation]) -> FieldSystem:
        if not stated_spreads(self.site).any():
            return self
        return self.with_array(calibrate(self.site, self.scan.steering, observations, self.scan))

    def with_array(self, array: ArrayFit) -> Self:
        """A copy that keeps its network and oceans, and works all else out anew."""
        if not (array.frames or self.array.frames):  # both are the table's
            return self
        other = copy(self)
        for name in {"matched", "_nominal", "_wavefronts"} & vars(self).keys():
            delattr(other, name)
        other.array, other.scan = array, self.scan
        other.family, other.cover, other._wider, other.noise = self.family, self.cover, self._wider, self.noise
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
    def _wider(self) -> Callable[[], list[Focalized]]:
        """Made when a row first needs it, and once for all threads and arrays."""
        made, lock = cache(lambda: list(map(Focalized, wider_models(self.model)))), Lock()

        def wider() -> list[Focalized]:
            with lock:
                return made()

        return wider

    @cached_property
    def noise(self) -> NoiseModel:
        return NoiseModel(self.site, self.model.waveguide, self.scan.steering)

    @cached_property
    def _wavefronts(self) -> Wavefronts:
        return Wavefronts(self.site, self.model.waveguide, self.scan.steering)

    def scene(self, observation: Observation) -> Scene:
        """Of all that is heard."""
        return self._whitened(conditioned(self.array.mended(observation)))

    def _whitened(self, plain: Observation, faint: bool = False) -> Scene:
        snapshots = plain.surroundings.bins if plain.surroundings else plain.values
        scene = Scene.of(self.scan, plain, Whitener(self.noise.fitted(snapshots, plain.live, faint=faint)))
        if scene.whitener.noise is None or self.scan.steering.ring_like:
            return scene
        # Only a wide aperture tells a source from noise in the same modes. Any other array needs its place for that.
        frames, replicas = self.matched.infer(scene)[0].replicas()
        noise = self.noise.fitted(snapshots[frames], plain.live, replicas, faint=True)
        return Scene.of(self.scan, plain, Whitener(noise)) if noise else scene

    def scenes(self, observation: Observation) -> list[Scene]:
        """One for each source that has a bearing of its own."""
        return self._parted(self.scene(observation))

    def _parted(self, whole: Scene) -> list[Scene]:
        separator = Separator(self.scan, self._wavefronts, whole.plain, whole.whitener)
        if not separator.suspects_several(whole):
            return [whole]
        if whole.whitener.noise is None and (again := self._whitened(whole.plain, faint=True)).whitener.noise:
            return self._parted(again)
        return separator.scenes(whole, self.site.source.max_count + _UNWANTED)

    def located(self, scene: Scene) -> tuple[Estimates, Posterior]:
        """The rows of one source, and the posterior that they are judged by."""
        posterior = self.matched.infer(scene)[0]
        return judge(self.site, posterior), posterior

    def retried(self, scene: Scene, estimates: Estimates, posterior: Posterior) -> Estimates:
        """With the rows that a wider family of oceans fits where the stated one does not."""
        rows = np.flatnonzero(misfitted(estimates, posterior) & scene.heard & self.widens)
        if not (len(rows) and self._wider()):
            return estimates
        wider = self._wider()[0].with_array(self.array)

        def again(span: range) -> Estimates:
            frames = scene.plain.frames_around(span)
            part = Scene.of(wider.scan, scene.plain.of_frames(frames), scene.whitener.select(frames))
            return in_terms_of(self.site, wider.site, wider.located(part)[0].select(np.array(span) - frames.start))

        # A source that is not in the sea at all fits no ocean, so one row is tried before the rest.
        middle, span = rows[len(rows) // 2], range(rows[0], rows[-1] + 1)
        second = again(range(middle, middle + 1))
        if not mends(estimates.select(np.array([middle])), second).any():
            return estimates
        second = second if len(span) == 1 else again(span)
        mended = np.flatnonzero(mends(estimates.select(np.array(span)), second))
        return estimates.with_rows(span.start + mended, second.select(mended))

    def estimate(self, observation: Observation) -> Estimates:
        scene = self.scene(observation)
        return self.retried(scene, *self.located(scene))

    def estimate_each(self, observation: Observation) -> list[Estimates]:
        if not self.separates:
            return [self.estimate(observation)]
        whole, most = self.scene(observation), self.site.source.max_count
        first = self.located(whole) if most == 1 else None
        if first and not np.isin(first[0].status, [Status.OUTSIDE_MODEL, Status.POOR_FIT]).any():
            return [self.retried(whole, *first)]
        scenes, layers = self._parted(whole), []
        by_field = FieldSeparator(self.site, self.scan, self.located, max(2, most + 1 - len(scenes)))
        for scene in scenes:
            rows, posterior = first if first and scene is whole else self.located(scene)
            own, *others = by_field.layers(scene, rows, posterior)
            layers += [self.retried(scene, own, posterior).silenced(~np.asarray(scene.heard)), *others]
        return distinct(self.site, layers)


@register
class Paper(FieldSystem):
    name, network, colour = "paper", PaperNetwork, "#CC79A7"
    separates = False

    def estimate(self, observation: Observation) -> Estimates:
        positions = self.forward(PaperNetwork(self.site).features(observation))
        return judge(self.site, self.matched.infer(self.scene(observation))[0], positions)


@register
class Mfp(FieldSystem):
    name, colour = "mfp", "#E69F00"

    def _processed(self, scene: Scene) -> Scene:
        processor, observation = self.site.mfp.processor, scene.observation
        if processor == "bartlett" or scene.sharp:
            return scene
        columns = filtered(observation.values, observation.live.sum(), processor)
        return replace(scene, columns=matched_columns(columns, scene.whitener), sharp=True)

    def scene(self, observation: Observation) -> Scene:
        return self._processed(super().scene(observation))

    def located(self, scene: Scene) -> tuple[Estimates, Posterior]:
        scene, matched, observation = self._processed(scene), self.matched, scene.observation
        if Focalized.same_estimates_as(self.site) == self.name:
            return super().located(scene)
        peaks = matched.searcher.at_best_bearing(scene, np.arange(observation.estimates), matched.searcher.nominal)
        posterior, others = matched.infer(scene, peaks.select(leading(peaks)), searched=True)
        oceans = matched.parameters.states(len(others.window), others.values)[:, matched.parameters.mask("ocean")]
        peaks = Starts.joined([peaks, others.select(np.count_nonzero(oceans, axis=1) == 0)])
        positions = posterior.positions
        if posterior.detected.any():
            starts = peaks.select(leading(peaks) & posterior.detected[peaks.window])
            positions[posterior.detected] = self._nominal_peak(scene, starts)
        return judge(self.site, posterior, positions), posterior

    @cached_property
    def _nominal(self) -> Propagator:
        return replace(self.matched.propagator, waveguide=self.family.waveguide.nominal(), ocean_names=())

    def _nominal_peak(self, scene: Scene, starts: Starts) -> np.ndarray:
        """The highest point of the processor's own surface, off the grid."""
        parameters = parameters_of(self.site, self._nominal)
        surface = Likelihood.of(self._nominal, parameters, scene.observation, scene.windows)
        if scene.sharp:  # with unit power, the likelihood is -log(1 - B) of the filtered columns
            columns = filtered(scene.observation.values, scene.observation.live.sum(), self.site.mfp.processor)
            filtered_data = replace(scene.observation, values=columns)
            surface = replace(surface, observation=filtered_data, totals=np.ones_like(surface.totals))
        prior = Prior.of(parameters, scene.windows, scene.observation.shifts)
        peaks = fit(surface, prior, starts.window, parameters.states(len(starts.window), starts.values))
        return peaks.states[peaks.highest()][:, parameters.columns(POSITION)]


@register
class Focalized(FieldSystem):
    name, colour, widens = "focalized", "#D55E00", True

    @classmethod
    def same_estimates_as(cls, config: Config) -> str:
        return cls.name if config.half_widths() or config.mfp.processor != "bartlett" else Mfp.name


class SteeredSystem(FieldSystem):
    network = SteeredNetwork

    def guess(self, scene: Scene) -> Starts:
        return SteeredNetwork(self.site).guess(self.forward, self.scan.steering, scene)


@register
class Steered(SteeredSystem):
    name, colour = "steered", "#56B4E9"

    def located(self, scene: Scene) -> tuple[Estimates, Posterior]:
        guess = self.guess(scene)
        posterior = self.matched.infer(scene, guess)[0]
        return judge(self.site, posterior, guess.stacked(POSITION)), posterior


@register
class Refined(SteeredSystem):
    name, colour, widens = "refined", "#0072B2", True

    def located(self, scene: Scene) -> tuple[Estimates, Posterior]:
        posterior = self.matched.infer(scene, self.guess(scene) if self.model.network else None)[0]
        return judge(self.site, posterior), posterior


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
