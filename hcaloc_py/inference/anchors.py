"""Search a family of oceans. The ocean changes slowly, so a few windows find it for their neighbours."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hcaloc_py.frontend.scene import Scene
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.model_error import ModelError
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Searcher, Starts
from hcaloc_py.inference.search import GRID_LOSS
from hcaloc_py.propagation.field import POSITION

_ANCHOR_WINDOWS = (64, 32)  # one window in so many is searched in every ocean: at first, and where doubt is left

_FEW_OCEANS = 4  # so few are quicker to search in every window than to fit in one
_NETWORK_OCEANS, _NEAR = 16, 10  # a network tells about one in so many apart, and errs by the reach of so many
_HINT_ERROR = 0.15  # of the limits: three times a network's error on validation tracks
_FITTED, _SAME_PLACE, _PASSED_ON = 12, 2, 3  # of an anchor's starts, in all and at one place, and of its peaks
_RIVAL_SHARE = 0.03  # of the signal: a peak that loses less than this may win in the next window
_ELSEWHERE = 0.03  # of the limits: peaks that are farther apart are two


class AnchorSearch:
    def __init__(self, searcher: Searcher, scene: Scene, likelihood: Likelihood, error: ModelError) -> None:
        self.searcher, self.scene, self.likelihood, self.error = searcher, scene, likelihood, error

    @property
    def wide(self) -> bool:
        """Whether the family is too wide for a network to start a fit on its peak."""
        return len(self.searcher.cover.oceans(0)) > _NETWORK_OCEANS

    def starts(self, rows: np.ndarray, attempt: int = 0, hint: Starts | None = None) -> Starts:
        """For these windows. One in each run, its anchor, is searched in every ocean, and more closely near a `hint`.

        Each attempt has other oceans.
        """
        cover, names = self.searcher.cover, self.searcher.cover.names
        search = partial(self.searcher.at_best_bearing, self.scene)
        if len(cover.oceans(0)) <= _FEW_OCEANS:
            return Starts.none() if attempt else search(rows, cover.oceans(0))
        runs = list(_runs(rows, _ANCHOR_WINDOWS[attempt]))
        anchors, peaks, parts = list(map(self._loudest, runs)), [], []
        for anchor, run in zip(anchors, runs):
            fitted, rest = self._varied(search(anchor, cover.oceans(attempt)))
            if hint:
                close = search(anchor, cover.near(np.median(hint.stacked(names)[run], axis=0), _NEAR))
                places = hint.select(np.repeat(anchor, len(close.window)))
                fitted = Starts.joined(
                    [fitted, self._varied(close.select(self._apart(close, places) < _HINT_ERROR))[0]]
                )
            peaks.append(self._peaks(fitted))
            parts.append(rest)
        for index, (anchor, run) in enumerate(zip(anchors, runs)):
            # An anchor that missed its ocean is given those of the anchors beside it.
            if beside := [
                each.stacked(names)[0] for each in peaks[max(0, index - 1) : index] + peaks[index + 1 : index + 2]
            ]:
                more = search(anchor, np.array(beside))
                peaks[index] = self._peaks(Starts.joined([peaks[index], more.select(more.rank < len(beside))]))
            if len(run) > 1:
                parts.append(search(run[run != anchor], peaks[index].stacked(names)))
        return Starts.joined([*peaks, *parts])

    def _apart(self, starts: Starts, others: Starts) -> np.ndarray:
        """In range or in depth, as a share of the limits."""
        limits = np.ptp(self.searcher.site.source.limits[:, 1:], axis=0)
        return np.max(abs(starts.stacked(POSITION[1:]) - others.stacked(POSITION[1:])) / limits, axis=-1)

    def _repeats(self, starts: Starts) -> np.ndarray:
        """How many of one window's earlier starts are at each one's place."""
        later, earlier = np.tril_indices(len(starts.window), -1)
        same = self._apart(starts.select(later), starts.select(earlier)) < _ELSEWHERE
        return np.bincount(later[same], minlength=len(starts.window))

    def _varied(self, starts: Starts) -> tuple[Starts, Starts]:
        """The starts to fit, and the rest. Like oceans give one peak many times, which must not crowd others out."""
        starts = starts.select(np.argsort(-starts.height))
        fresh = self._repeats(starts) < _SAME_PLACE
        fresh &= np.cumsum(fresh) <= _FITTED
        return starts.select(fresh), starts.select(~fresh)

    def _loudest(self, run: np.ndarray) -> np.ndarray:
        """(1,): of the windows whose beam is about as strong as any, that nearest the middle."""
        power = self.scene.beam_power[run]
        loud = run[power >= power.max() - GRID_LOSS * abs(power.max())]
        return loud[[abs(loud - run.mean()).argmin()]]

    def _peaks(self, starts: Starts) -> Starts:
        """The highest that one window's best starts lead to, and its rivals, each as high as it would be on a grid."""
        one, parameters = self.likelihood.select(starts.window[:1]), self.error.parameters
        peaks = Posterior(one, self.error, replace(starts, window=starts.window * 0)).peaks
        peaks = peaks.select(np.argsort(-peaks.value))
        lost = (peaks.value[0] - peaks.value) / (peaks.strength[0] / 2 + 1e-30)
        found = Starts.at(starts.window, starts.height.max() * (1.001 - lost), parameters, peaks.states)
        return found.select(np.flatnonzero((self._repeats(found) == 0) & (lost < _RIVAL_SHARE))[:_PASSED_ON])


def _runs(rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Groups of the rising rows, none of which spans more than `most`."""
    while len(rows):
        span = rows[-1] - rows[0] + 1
        run, rows = np.split(rows, [np.searchsorted(rows, rows[0] + span / np.ceil(span / most))])
        yield run
