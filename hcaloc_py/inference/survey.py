"""Search a family of oceans. The ocean changes slowly, so a few windows find it for their neighbours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hcaloc_py.frontend.scene import Scene
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.model_error import ModelError
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Searcher, Starts
from hcaloc_py.inference.search import GRID_LOSS
from hcaloc_py.propagation.field import POSITION

ANCHOR_WINDOWS = (64, 32)  # one window in so many is searched in every ocean: at first, and where doubt is left

_FEW_OCEANS = 4  # so few are quicker to search in every window than to fit in one
_FITTED, _PASSED_ON = 8, 3  # of an anchor's starts, and of its peaks
_RIVAL_SHARE = 0.03  # of the signal: a peak that loses less than this may win in the next window
_ELSEWHERE = 0.03  # of the limits: peaks that are farther apart are two


class Survey:
    def __init__(self, searcher: Searcher, scene: Scene, likelihood: Likelihood, error: ModelError) -> None:
        self.searcher, self.scene, self.likelihood, self.error = searcher, scene, likelihood, error

    def starts(self, rows: np.ndarray, attempt: int = 0) -> Starts:
        """For these windows. One in each run, its anchor, is searched in every ocean. Each attempt has other oceans."""
        searcher, scene = self.searcher, self.scene
        if len(searcher.oceans(0)) <= _FEW_OCEANS:
            return Starts.none() if attempt else searcher.at_best_bearing(scene, rows, searcher.oceans(0))
        parts = []
        for run in _runs(rows, ANCHOR_WINDOWS[attempt]):
            anchor = self._loudest(run)
            own = searcher.at_best_bearing(scene, anchor, searcher.oceans(attempt))
            peaks = self._peaks(own)
            oceans = np.column_stack([peaks.values[name] for name in searcher.propagator.ocean_names])
            parts += [peaks, own.select(own.rank >= _FITTED)]
            if len(run) > 1:
                parts.append(searcher.at_best_bearing(scene, run[run != anchor], oceans))
        return Starts.joined(parts)

    def _loudest(self, run: np.ndarray) -> np.ndarray:
        """(1,): of the windows whose beam is about as strong as any, that nearest the middle."""
        power = self.scene.beam_power[run]
        loud = run[power >= power.max() - GRID_LOSS * abs(power.max())]
        return loud[[abs(loud - run.mean()).argmin()]]

    def _peaks(self, starts: Starts) -> Starts:
        """The highest that one window's best starts lead to, and its rivals, each as high as it would be on a grid."""
        starts, parameters = starts.select(starts.rank < _FITTED), self.error.parameters
        one = self.likelihood.select(starts.window[:1])
        peaks = Posterior(one, self.error, replace(starts, window=starts.window * 0)).peaks
        peaks = peaks.select(np.argsort(-peaks.value))
        lost = (peaks.value[0] - peaks.value) / (peaks.strength[0] / 2 + 1e-30)
        places = peaks.states[:, parameters.columns(POSITION[1:])] / np.ptp(
            self.searcher.site.source.limits[:, 1:], axis=0
        )
        repeated = np.tril(abs(places - places[:, None]).max(axis=2) < _ELSEWHERE, -1).any(axis=1)
        kept = np.flatnonzero(~repeated & (lost < _RIVAL_SHARE))[:_PASSED_ON]
        return Starts.at(
            starts.window[kept], starts.height.max() * (1.001 - lost[kept]), parameters, peaks.states[kept]
        )


def _runs(rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Groups of the rising rows, none of which spans more than `most`."""
    while len(rows):
        span = rows[-1] - rows[0] + 1
        run, rows = np.split(rows, [np.searchsorted(rows, rows[0] + span / np.ceil(span / most))])
        yield run
