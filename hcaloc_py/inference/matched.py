"""Matched-field inference: fit the best starts, and look further only in windows that are still in doubt."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.inference.anchors import AnchorSearch
from hcaloc_py.inference.chances import FALSE_ALARM, SIGNIFICANT
from hcaloc_py.inference.fit import LINEAR_TURN
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.model_error import ModelError
from hcaloc_py.inference.parameters import DELAY, Parameters, delay_block, ocean_block, source_blocks
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Searcher, Starts
from hcaloc_py.inference.search import GRID_LOSS
from hcaloc_py.inference.sensor_error import SensorModel
from hcaloc_py.inference.sides import sides
from hcaloc_py.inference.verdict import SIDELOBE_RISK
from hcaloc_py.propagation.field import Propagator
from hcaloc_py.propagation.perturbation import Change, with_changes

_FIRST_PEAKS = 3
# The chances below which nothing more is searched. They are far under the verdict's, since they only cost time.
_SETTLED, _BEARING_SETTLED = FALSE_ALARM**2, FALSE_ALARM**3
_CLOSE_FIT = GRID_LOSS / SIGNIFICANT  # a share of the signal: no peak that the grid could hide fits much better
_FEW_VALUES = 500  # in a window: with so few, a sidelobe of a clear source may not stand out from noise


def parameters_of(site: Site, propagator: Propagator) -> Parameters:
    return Parameters((*source_blocks(site, propagator.waveguide.max_depth_m), ocean_block(propagator.ocean_names)))


def leading(starts: Starts) -> np.ndarray:
    """Which starts are among the few that could be the highest off the grid."""
    return (starts.rank < _FIRST_PEAKS) & (starts.share >= 1 - GRID_LOSS)


class MatchedField:
    """Fits whatever ocean parameters `propagator` has."""

    def __init__(
        self, site: Site, propagator: Propagator, steering: Steering, searcher: Searcher, error_root: np.ndarray
    ) -> None:
        """`error_root` is that of the sensors, as SensorModel takes it."""
        self.sensors = SensorModel(error_root, 2 * np.pi * site.signal.tones_hz[-1] / SOUND_M_S)
        self.site, self.propagator, self.steering, self.searcher = site, propagator, steering, searcher
        self.parameters = parameters_of(site, propagator)
        self.model = cache(self._model)

    def _model(self, delayed: bool) -> tuple[Propagator, Parameters, ModelError]:
        """Where the frequencies are the source's own, its speed shows in each mode's travel time."""
        propagator, parameters = self.propagator, self.parameters
        if delayed:
            propagator = with_changes(propagator, self.site, {DELAY: Change(outward_m_s=1)})
            parameters = Parameters((*parameters, delay_block(self.site)))
        error = ModelError(self.site, propagator, parameters, self.steering, self.sensors)
        return replace(propagator, dispersion=error.propagator.dispersion), parameters, error

    def infer(self, scene: Scene, guess: Starts | None = None, searched: bool = False) -> tuple[Posterior, Starts]:
        """The posterior, and the peaks that were searched out within the source's limits.

        A `guess` for every window spares the search wherever its fit leaves no doubt. If it was itself
        `searched` out, so does a fit that shows no source.
        """
        searcher, rows = self.searcher, np.arange(scene.observation.estimates)
        propagator, parameters, error = self.model(
            scene.observation.shifts is not None and not scene.observation.as_received
        )
        scene, *other_sides = sides(propagator.geometry, scene)
        likelihood = Likelihood.of(propagator, parameters, scene.observation, scene.windows)
        anchors = AnchorSearch(searcher, scene, likelihood, error)
        hint = guess if anchors.wide and not searched else None
        if guess and not hint:
            posterior = Posterior(likelihood, error, guess)
            faint = posterior.assessment.undetectable > _CLOSE_FIT * posterior.signal
            found = _where(
                (faint | _may_be_sidelobe(posterior)) & (_hopeful(posterior) | (not searched)), anchors.starts
            )
            posterior.add(found.select(leading(found)))
        else:
            found = anchors.starts(rows, hint=hint)
            posterior = Posterior(likelihood, error, found.select(leading(found)))
        doubt = (posterior.chance_of_sidelobe() > _SETTLED) & _hopeful(posterior)
        more = _where(doubt, partial(anchors.starts, attempt=1))
        found = Starts.joined([found, more])
        posterior.add(more.select(leading(more)))
        posterior.add(found.select(~leading(found) & _could_matter(posterior, found, found)))

        for doubted, propose in ((_other_bearing, searcher.at_other_bearings), (_any_bearing, searcher.at_any_bearing)):
            others = _where(doubted(posterior, scene), partial(propose, scene))
            found = Starts.joined([found, others])
            posterior.add(others.select(_could_matter(posterior, others, found, always=True)))
        posterior.settle()
        for side in other_sides:  # its peak is a rival however well the first fits, so it is always fitted
            again = AnchorSearch(searcher, side, likelihood, error).starts
            if len(other_sides) > 1:
                again = partial(searcher.at_best_bearing, side, oceans=_usual_ocean(posterior))
            others = _where(_hopeful(posterior), again)
            posterior.add(others.select(leading(others)))
        beyond = _where(
            _lost(posterior, easy=False) & posterior.detected,
            lambda rows: searcher.at_best_bearing(scene, rows, searcher.nominal, wide=True),
        )
        posterior.add(beyond.select(leading(beyond) & _could_matter(posterior, beyond, Starts.joined([found, beyond]))))
        return posterior, found


def _where(wanted: np.ndarray, propose: Callable[[np.ndarray], Starts]) -> Starts:
    rows = np.flatnonzero(wanted)
    return propose(rows) if len(rows) else Starts.none()


def _usual_ocean(posterior: Posterior) -> np.ndarray:
    """(1, parameter): that of the window which fits best."""
    found = posterior.assessment
    return found.state[[np.argmax(posterior.signal - found.misfit)]][:, posterior.error.parameters.mask("ocean")].clip(
        -1, 1
    )


def _hopeful(posterior: Posterior) -> np.ndarray:
    """Whether there may be a source. Most of a long recording is noise, on which no more time is spent."""
    likelihood = posterior.likelihood
    return posterior.detected | (likelihood.snapshots * likelihood.observation.values[0, ..., 0].size <= _FEW_VALUES)


def _may_be_sidelobe(posterior: Posterior) -> np.ndarray:
    """Whether an unseen peak could fit better: this one is imperfect, or easy to match by chance."""
    imperfect = posterior.assessment.unstated > LINEAR_TURN * posterior.signal
    return imperfect | (posterior.chance_of_sidelobe() > _SETTLED)


def _other_bearing(posterior: Posterior, scene: Scene) -> np.ndarray:
    return (_lost(posterior) | scene.two_bearings) & _hopeful(posterior)


def _any_bearing(posterior: Posterior, scene: Scene) -> np.ndarray:
    return (posterior.chance_of_any_vector() > _BEARING_SETTLED) & _hopeful(posterior)


def _lost(posterior: Posterior, easy: bool = True) -> np.ndarray:
    """Whether the place that fits best may lie at another bearing or beyond the limits."""
    found = posterior.assessment
    misfit = np.maximum(found.unstated, found.misfit - SIGNIFICANT * found.misfit_sigma - found.scattered)
    matched = (posterior.chance_of_sidelobe() > _SETTLED) | (posterior.chance_of_any_vector() > _SETTLED)
    matched &= easy | (found.unstated > 0)
    return (misfit > _CLOSE_FIT * posterior.signal) | matched


def _could_matter(posterior: Posterior, starts: Starts, every: Starts, always: bool = False) -> np.ndarray:
    """Which starts, if the grid has cost them all that it can, would have odds that count."""
    top = np.full(len(posterior.signal), 1e-9)
    np.maximum.at(top, every.window, every.height)
    drop = (1 - GRID_LOSS - starts.height / top[starts.window]).clip(0) * posterior.signal[starts.window]
    doubt = (_hopeful(posterior) & (always | _may_be_sidelobe(posterior)))[starts.window]
    # Chance sidelobes may outrank the true peak on the grid, and there are only so many of those.
    few = starts.rank < 2 * _FIRST_PEAKS + 2 * posterior.chance_of_grid_sidelobe()[starts.window]
    return doubt & few & (posterior.log_odds(starts.window, drop) > np.log(SIDELOBE_RISK))
