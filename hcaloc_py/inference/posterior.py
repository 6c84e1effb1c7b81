"""All the peaks that have been found in each window, weighed by their evidence (docs/methods.md, Eq. 13)."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from hcaloc_py.inference import chances
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.fit import LINEAR_TURN, Peaks, covariance_of, fit
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.model_error import ModelError
from hcaloc_py.inference.parameters import Prior
from hcaloc_py.inference.proposals import Starts
from hcaloc_py.inference.search import GRID_LOSS
from hcaloc_py.numerics import TINY
from hcaloc_py.propagation.field import POSITION

# A wrong ocean moves the heights of peaks as about this many independent errors would, however many tones there are.
# It is the count of unstated errors and a position's three, and was checked on validation sites.
_OCEAN_FREEDOM = 12
_LIMITS_MARGIN = 1.1  # so that noise does not put a source that is at its limits beyond them
_SAME_PEAK_SIGMAS = 3
_MOST_WIDTH = 3  # of the log ratio of two peaks' areas. Past it, one is a ridge, and has no Gaussian's area
# With this many chance sidelobes, counted by resolution cell, the search misses half the true peaks (validation sites).
_HIDING_RIVALS = 3e5
_SURPRISE = 4  # a factor on the dispersion. Within it, a linear step makes up for a fit that expected another
_REFITTED = 3  # sidelobes of a window, at most


class Sidelobes(NamedTuple):
    """Each peak but its window's highest."""

    peak: np.ndarray
    window: np.ndarray
    offsets: np.ndarray  # (peak, 3), from the highest
    odds: np.ndarray  # against the highest


class Posterior:
    """It grows as starts are added. The first must cover every window."""

    def __init__(self, stated: Likelihood, error: ModelError, starts: Starts, dispersion: float | None = None) -> None:
        """`dispersion` is the one that is expected. By default, one window's fit finds it for all."""
        self.stated, self.error, parameters = stated, error, error.parameters
        self.likelihood = replace(stated, propagator=error.propagator, parameters=parameters)
        self.position, self.of_ocean = parameters.columns(POSITION), parameters.mask("ocean", *error.groups)
        self.prior = Prior.of(parameters, stated.windows, stated.observation.shifts)
        self.widened = np.zeros(len(stated.windows.first), bool)  # windows whose unstated errors are fitted too
        if parameters.mask("ocean").any():
            self.prior.weight[:, self.of_ocean] = dispersion or self._first_dispersion(starts)
        self.peaks = self._fitted(starts.window, parameters.states(len(starts.window), starts.values))
        self.best = self.peaks.highest()
        self.assessment = error.assess(self.likelihood, self.prior, self.peaks.states[self.best])

    def _first_dispersion(self, starts: Starts) -> float:
        window = starts.window[[np.lexsort((abs(starts.window - starts.window.mean()), -starts.height))[0]]]
        own, one = starts.select(starts.window == window), self.stated.select(window)
        state = one.parameters.states(len(own.window), own.values)[[own.height.argmax()]]
        usual = self.error.usual_dispersion(one.evaluate(state.clip(*one.parameters.limits)).strength[0] / 2)
        if len(self.widened) == 1:
            return usual
        probe = Posterior(one, self.error, replace(own, window=own.window * 0), usual)
        return min(usual, probe.assessment.scattered_dispersion[0])

    def add(self, starts: Starts) -> None:
        if len(starts.window):
            states = self.error.parameters.states(len(starts.window), starts.values)
            self._extend(self.peaks, self._fitted(starts.window, states))

    def _fitted(self, window: np.ndarray, states: np.ndarray) -> Peaks:
        groups = (self.stated, ~self.widened[window]), (self.likelihood, self.widened[window])
        parts = [
            fit(likelihood, self.prior, window[rows], states[rows, : len(likelihood.parameters)]).padded(
                states.shape[1]
            )
            for likelihood, rows in groups
            if rows.any()
        ]
        peaks = reduce(Peaks.joined, parts)
        peaks.value += self._within_limits(peaks)
        return peaks

    def _within_limits(self, peaks: Peaks) -> np.ndarray:
        """The log prior of each peak's place: the stated limits may be wrong, but seldom."""
        low, high = self.error.site.source.limits[:, 1:]
        beyond = abs(peaks.states[:, self.position[1:]] - (low + high) / 2) > _LIMITS_MARGIN * (high - low) / 2
        return np.log(FALSE_ALARM) * beyond.any(axis=1)

    def _extend(self, kept: Peaks, new: Peaks) -> None:
        self.peaks = kept.joined(new)
        self.best = self.peaks.highest()
        if len(rows := np.flatnonzero(self.best >= len(kept.window))):
            states = self.peaks.states[self.best[rows]]
            self.assessment.put(rows, self.error.assess(self.likelihood.select(rows), self.prior.select(rows), states))

    def settle(self) -> None:
        """Fit again, from each peak that could then win, where the model's error is not the one that was expected.

        Unstated errors that are too large for one linear step are then fitted too.
        """
        found, weights = self.assessment, self.prior.weight[:, self.of_ocean].max(axis=1)
        wider = (found.turn > LINEAR_TURN) & ~self.widened & self.detected
        surprised = abs(np.log(found.scattered_dispersion / weights)) > np.log(_SURPRISE)
        newly = wider | (surprised & self.detected & self.stated.parameters.mask("ocean").any())
        if not newly.any():
            return
        columns = np.ix_(wider, self.error.unstated)
        self.prior.spread[columns] = found.sizes[columns]
        self.prior.weight[np.ix_(newly, self.of_ocean)] = found.scattered_dispersion[newly, None]
        self.widened |= wider
        others, peaks = self.sidelobes(), self.peaks
        again = others.peak[newly[others.window] & (others.odds > FALSE_ALARM)]
        again = again[Starts(peaks.window[again], peaks.value[again], {}).rank < _REFITTED]
        again = np.concatenate([self.best[newly], again])
        self._extend(peaks.select(~newly[peaks.window]), self._fitted(peaks.window[again], peaks.states[again]))

    @property
    def signal(self) -> np.ndarray:
        return self.assessment.signal.sum(axis=1) + TINY

    @property
    def positions(self) -> np.ndarray:
        return self.assessment.state[:, self.position]

    def replicas(self) -> tuple[np.ndarray, np.ndarray]:
        """The frame at the centre of each window, and the (window, frequency, sensor) field that was fitted there.

        It is zero where the source is so faint that noise may have chosen it.
        """
        likelihood, observation = self.likelihood, self.likelihood.observation
        frames = np.arange(observation.estimates) + observation.span // 2
        centre = frames - likelihood.windows.first
        paths, windows = likelihood.sources(self.assessment.state), np.arange(len(frames))
        detunings = None if paths.detunings is None else paths.detunings[windows, centre, None]
        points = paths._replace(positions=paths.positions[windows, centre, None], detunings=detunings)
        clear = self.assessment.chance_of_noise < FALSE_ALARM**3
        return frames, likelihood.propagator.replicas(points, observation.frequencies_hz) * clear[:, None, None]

    def errors(self, columns: list[int]) -> np.ndarray:
        """(window, column): standard deviations within the highest peak."""
        own = np.einsum("wss->ws", self.assessment.covariance)[:, columns]
        return np.sqrt(abs(own) + self.assessment.moved[:, columns] ** 2)

    @property
    def detected(self) -> np.ndarray:
        return self.assessment.chance_of_noise < FALSE_ALARM

    def chance_of_any_vector(self) -> np.ndarray:
        found, sensors = self.assessment, self.likelihood.dimensions
        return chances.of_any_vector(found.signal, found.misfit.clip(0), sensors, found.log_cells[:, 1])

    def _chance_within(self, misfit: np.ndarray) -> np.ndarray:
        """Of a sidelobe that leaves no more than this (window, tone) energy."""
        found, steering, azimuth_deg = self.assessment, self.error.steering, self.positions[:, 0]
        dispersion = 1 + misfit * misfit.shape[1] / steering.modal_dimensions(azimuth_deg)[:, None]
        return chances.of_sidelobe(found.signal, dispersion, steering.modal_spectra(azimuth_deg), found.log_cells[:, 2])

    def chance_of_sidelobe(self) -> np.ndarray:
        """That fits as well as the highest peak does."""
        found = self.assessment
        return self._chance_within(self.error.alike_tones * found.modal_misfit[:, None] * found.misfit_shares)

    def chance_of_grid_sidelobe(self) -> np.ndarray:
        """That fits as well as the true peak does between the grid's cells."""
        return self._chance_within(GRID_LOSS * self.assessment.signal)

    def chance_of_unseen_peak(self) -> np.ndarray:
        """That chance sidelobes hid the true peak on the grid, and that one of them then fits as well as this."""
        rivals, found = self.chance_of_grid_sidelobe(), self.assessment
        matches = self._chance_within((found.misfit - found.scattered).clip(0)[:, None] * found.misfit_shares)
        return rivals / (rivals + _HIDING_RIVALS) * matches.clip(max=1)

    def log_odds(self, window: np.ndarray, drop: np.ndarray) -> np.ndarray:
        """Of a peak whose misfit has this much more energy than its window's highest."""
        error, dispersion = self.assessment.modal_error[window], self.assessment.dispersion[window]
        half = _OCEAN_FREEDOM / 2
        return -np.where(error > 0, half * np.log1p(drop / (error + half)), drop / dispersion)

    def sidelobes(self) -> Sidelobes:
        peaks, best, observation = self.peaks, self.best[self.peaks.window], self.likelihood.observation
        plane = covariance_of(peaks.information, peaks.precision)[:, self.position[1:]][:, :, self.position[1:]]
        width, limits = np.linalg.slogdet(plane)[1] / 2, self._within_limits(peaks)
        # The likelihood counts misfit as noise, which compresses large drops. This undoes that.
        freedom = self.likelihood.snapshots[peaks.window] * (observation.live.sum() - 1) * observation.values.shape[1]
        drop = freedom * np.expm1(((peaks.value - limits)[best] - peaks.value + limits).clip(0) / freedom)
        wider = (width - width[best]).clip(-_MOST_WIDTH, _MOST_WIDTH)
        odds = np.exp(self.log_odds(peaks.window, drop) + wider + np.minimum(limits - limits[best], 0))
        positions = peaks.states[:, self.position]
        offsets = np.nan_to_num(self.error.site.array_shape.differences(positions, positions[best]))
        errors = self.errors(self.position)[peaks.window]
        distance = np.max(abs(offsets) / errors, axis=1)
        # Several starts may have reached one peak.
        order = np.argsort(-odds, kind="stable")
        places = np.column_stack([peaks.window, np.rint(offsets / errors / _SAME_PEAK_SIGMAS)])[order]
        others = order[np.unique(places, axis=0, return_index=True)[1]]
        others = others[distance[others] > _SAME_PEAK_SIGMAS / 2]
        return Sidelobes(others, peaks.window[others], offsets[others], odds[others])
