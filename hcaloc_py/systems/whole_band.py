"""Fit a system's rows again over all the band. A few frequencies find a source, and all measure it (docs/calls.md)."""

from dataclasses import replace
from functools import lru_cache
from threading import RLock

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Config
from hcaloc_py.cores import core_count
from hcaloc_py.frontend.conditioning import conditioned
from hcaloc_py.frontend.noise import may_be_coloured
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.chances import SIGNIFICANT
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.likelihood import Likelihood
from hcaloc_py.inference.parameters import VELOCITY
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Starts
from hcaloc_py.inference.verdict import judge
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import POSITION
from hcaloc_py.propagation.tabulate import fit_surrogate
from hcaloc_py.propagation.waveguide import Waveguide
from hcaloc_py.systems.base import Model
from hcaloc_py.systems.builtin import FieldSystem, Focalized

_FITS_A_WINDOW = 4  # windows that overlap more than this say much the same, so the rows between are interpolated
_KEPT_SYSTEMS = 6


class Retuner:
    """Makes systems for one site at other frequencies, once for all threads."""

    def __init__(self, config: Config) -> None:
        self.config, self._lock = config, RLock()
        self._waveguide, self._system = lru_cache(1)(self._new_waveguide), lru_cache(_KEPT_SYSTEMS)(self._new_system)

    def _at(self, frequencies_hz: tuple[float, ...]) -> Config:
        signal = self.config.signal.model_copy(update={"frequencies_hz": frequencies_hz, "find_tones": False})
        return self.config.model_copy(update={"signal": signal})

    def _new_waveguide(self, frequencies_hz: tuple[float, ...]) -> Waveguide:
        return fit_surrogate(self._at(frequencies_hz), core_count())

    def _new_system(self, frequencies_hz: tuple[float, ...], chosen: range, like: FieldSystem) -> FieldSystem:
        waveguide, config = self._waveguide(frequencies_hz), self._at(tuple(frequencies_hz[f] for f in chosen))
        if len(chosen) < len(frequencies_hz):
            waveguide = waveguide.of_frequencies(np.array(chosen))
        system = Focalized(Model(Focalized.name, config, waveguide)).with_array(like.array)
        system.matched.model(False)
        return system

    def system(self, like: FieldSystem, frequencies_hz: np.ndarray, chosen: range | None = None) -> FieldSystem:
        """With the array of `like`, at the `chosen` of these frequencies, or at all."""
        with self._lock:
            return self._system(tuple(frequencies_hz), chosen or range(len(frequencies_hz)), like)


def refitted(system: FieldSystem, whole: Observation, layers: list[Estimates], keep: slice) -> list[Estimates]:
    """Each source's rows, of the windows to `keep`. A row stays as it is unless the whole band's is `ok`, and better.

    `system` is at the frequencies of `whole`. This fit knows only one source in white noise.
    """
    observation = conditioned(system.array.mended(whole))
    if may_be_coloured(observation.values, observation.live):
        return layers
    windows = Windows.of_estimates(observation).select(keep)
    return [_refitted(system, observation, windows, layer) for layer in layers]


def _refitted(system: FieldSystem, observation: Observation, windows: Windows, rows: Estimates) -> Estimates:
    placed = np.flatnonzero(rows.status == Status.OK)
    if not len(placed):
        return rows
    runs, stride = _runs(placed), max(1, windows.length // _FITS_A_WINDOW)
    knots = [run[np.linspace(0, len(run) - 1, -(-(len(run) - 1) // stride) + 1).round().astype(int)] for run in runs]
    fitted = np.concatenate(knots)
    found = _fitted(system, observation, windows.select(fitted), rows.select(fitted))
    parts, order = [rows], np.arange(len(rows.status))
    for run in knots:
        for good in _runs(np.flatnonzero(np.isin(fitted, run) & (found.status == Status.OK))):
            span = np.arange(fitted[good[0]], fitted[good[-1]] + 1)
            between = _interpolated(system.site, found.select(good), fitted[good], span)
            apart = abs(np.nan_to_num(system.site.array_shape.differences(between.positions, rows.positions[span])))
            # Rows on either side may be of two sources, or of two peaks.
            agreed = (apart < 2 * SIGNIFICANT * np.hypot(rows.errors[span], between.errors)).all(axis=1)
            agreed &= (
                between.errors[:, 2] < rows.errors[span, 2]
            )  # faint tones are taken for a band, and lost in all of it
            order[span[agreed]] = sum(len(part.status) for part in parts) + np.flatnonzero(agreed)
            parts.append(between)
    return Estimates.joined(parts).select(order)


def _runs(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


def _fitted(system: FieldSystem, observation: Observation, windows: Windows, rows: Estimates) -> Estimates:
    propagator, parameters, error = system.matched.model(False)
    values = dict(zip(POSITION, rows.positions.T)) | dict(zip(VELOCITY, (rows.crossing_m_s, rows.outward_m_s)))
    values["range_km"] = values["range_km"] * (1 - rows.outward_m_s / SOUND_M_S)  # where the sound left from
    if rows.ocean:
        values |= dict(zip(system.site.half_widths(), rows.ocean.values.T))
    starts = Starts(np.arange(len(rows.status)), np.zeros(len(rows.status)), values)
    posterior = Posterior(Likelihood.of(propagator, parameters, observation, windows), error, starts)
    posterior.settle()
    return judge(system.site, posterior)


def _interpolated(site: Config, rows: Estimates, windows: np.ndarray, wanted: np.ndarray) -> Estimates:
    """Positions on a cubic spline through these rows. All else is the nearest row's."""
    if len(windows) == len(wanted):
        return rows
    from scipy.interpolate import CubicSpline

    nearest = rows.select(abs(wanted[:, None] - windows).argmin(axis=1))
    azimuth_deg = (
        rows.positions[:, 0] if site.array_shape.vertical else site.array_shape.reported_deg(rows.positions[:, 0])
    )
    path = CubicSpline(windows, np.column_stack([np.unwrap(azimuth_deg, period=360), rows.positions[:, 1:]]))(wanted)
    low, high = site.source.limits[:, 1:]
    return replace(nearest, positions=np.column_stack([path[:, 0] % 360, path[:, 1:].clip(low, high)]))
