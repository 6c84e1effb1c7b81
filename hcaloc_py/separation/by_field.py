"""Part sources that share a bearing, as all do on a vertical line, by fitting each with the others' fields removed."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.bearing import BearingScan
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.chances import SIGNIFICANT
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.verdict import same_place
from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.field import POSITION
from hcaloc_py.separation.isolation import isolated

Locate = Callable[[Scene], tuple[Estimates, Posterior]]

_ROWS = 2 * CONTEXT + 4  # that share one fit of each source, carried on along its course
_OVER_NOISE = 1.5  # an eigenvalue this far over the Marchenko-Pastur edge is a source's
_MISFIT = 0.1  # of the signal: more than internal waves leave, and so perhaps another source
_PROMISING = 0.5  # the fit of a source that is worth fitting again
_SLIP = 0.05  # radians: how far off a course that is carried on leaves a field
_COUPLING = 1.45  # the factor on errors, as each fit moves the others'. It was set on validation pairs
_SWEEPS, _FAILURES = 2, 2  # of fitting each in turn; and of stretches in a row, after which a run is given up


class _Source(NamedTuple):
    rows: Estimates
    beams: np.ndarray


def crowded(scene: Scene, posterior: Posterior, rows: slice = slice(None)) -> np.ndarray:
    """(window,): how strongly each points to more than one source. Over 1 is worth a try.

    A wrong ocean leaves one source one eigenvalue, so the count of those is the test wherever a frame has several.
    """
    observation, found = scene.observation, posterior.assessment
    sensors, columns = int(observation.live.sum()), min(observation.count, observation.values.shape[3])
    if observation.broadband or min(sensors, columns) < 4:
        misfit = found.misfit - SIGNIFICANT * found.misfit_sigma
        return (misfit / posterior.signal / _MISFIT * posterior.detected)[rows]
    first = np.arange(observation.estimates)[rows]
    probes, where = np.unique(np.minimum(first // _ROWS * _ROWS + _ROWS // 2, first[-1]), return_inverse=True)
    values = observation.values[probes + observation.span // 2]
    powers = np.linalg.eigvalsh(hermitian(values) @ values)[..., ::-1]
    left, snapshots = observation.dimensions[probes] - 1, observation.count - 1
    noise = (powers[..., 1:].sum(axis=2) + 1e-3 * powers[..., 0]) / (left * snapshots)
    ratios = powers[..., 1] / (noise * (np.sqrt(left) + np.sqrt(snapshots)) ** 2 + TINY)
    return (np.quantile(ratios, 0.9, axis=1) / _OVER_NOISE)[where] * posterior.detected[rows]


class FieldSeparator:
    def __init__(self, site: Site, scan: BearingScan, locate: Locate, most: int) -> None:
        self.site, self.scan, self.locate, self.most = site, scan, locate, most

    def layers(self, scene: Scene, rows: Estimates, posterior: Posterior) -> list[Estimates]:
        """The scene's `rows` for each source. The first are as they were, where no other is found."""
        doubt, layers = crowded(scene, posterior) * scene.heard, [rows]
        # The loudest of so many sources is at least its share of their sound. A poorer fit is of none.
        suspects = np.flatnonzero((doubt > 1) & (rows.fit > 1 / (self.most + 1)))
        for run in np.split(suspects, np.flatnonzero(np.diff(suspects) > 1) + 1) if len(suspects) else ():
            failures, stretches = 0, np.array_split(run, -(-len(run) // _ROWS))
            for stretch in sorted(stretches, key=lambda each: -doubt[each].mean()):
                parted = self._parted(scene, posterior, range(stretch[0], stretch[-1] + 1))
                good = self._trusted(parted)
                layers += [Estimates.silent(len(doubt))] * (len(parted) - len(layers)) * bool(good.any())
                for index, each in enumerate(parted if good.any() else ()):
                    layers[index] = layers[index].with_rows(stretch[good], each.select(good))
                failures = 0 if good.any() else failures + 1
                if failures >= (_FAILURES if len(layers) == 1 else 2 * _FAILURES):
                    break
        if len(layers) > 1:  # a source that could not be parted from its neighbour is biased by it
            mixed = (doubt > 1) & (np.sum([each.status != Status.NO_SOURCE for each in layers], axis=0) == 1)
            layers[0] = replace(
                layers[0], status=np.where(mixed & (rows.status == Status.OK), Status.AMBIGUOUS, layers[0].status)
            )
        return layers

    def _parted(self, scene: Scene, posterior: Posterior, rows: range) -> list[Estimates]:
        frames, middle = scene.observation.frames_around(rows), rows[len(rows) // 2]
        plain, whitener = scene.plain.of_frames(frames), scene.whitener.select(frames)
        kept, centre = slice(rows.start - frames.start, rows.stop - frames.start), middle - frames.start

        def fitted(others: list[_Source], own: np.ndarray | None) -> tuple[_Source, bool]:
            part = Scene.of(self.scan, *isolated(plain, whitener, [each.beams for each in others], own))
            estimates, found = self.locate(part)
            doubt = crowded(part, found, rows=slice(centre, centre + 1))[0] > 1
            return _Source(estimates.select(kept), _beams(found, centre, slice(None))), doubt

        sources, doubt = [_Source(Estimates.silent(len(rows)), _beams(posterior, middle, frames))], True
        while doubt and len(sources) < self.most:
            new, doubt = fitted(sources, None)
            if not (new.rows.status[len(rows) // 2] != Status.NO_SOURCE and np.nanmax(new.rows.fit) > _PROMISING):
                break
            trial = [*sources, new]
            for _ in range(_SWEEPS):
                for index, source in enumerate(trial):
                    trial[index], doubt = fitted(trial[:index] + trial[index + 1 :], source.beams)
            if len(sources) > 1 and not self._trusted([each.rows for each in trial]).any() and not doubt:
                break
            sources = trial
        return [each.rows.widened(_COUPLING) for each in sources]

    def _trusted(self, layers: list[Estimates]) -> np.ndarray:
        """(row,): one source that is fitted twice leaves a poor fit, or two rows at one place."""
        status = np.array([each.status for each in layers])
        good = np.isin(status, [Status.OK, Status.OUTSIDE_MODEL]).sum(axis=0) > 1
        for index, each in enumerate(layers):
            for other in layers[:index]:
                good &= ~same_place(self.site, each, other)
        return good & (status == Status.OK).any(axis=0)


def _beams(posterior: Posterior, row: int, frames: slice) -> np.ndarray:
    """The field of this row's fit in each of these frames, and the ways in which it changes with the position."""
    whole = posterior.likelihood
    chosen, length = np.arange(whole.windows.frame_count)[frames], whole.windows.length
    pad = max(whole.windows.first[row] - chosen[0], chosen[-1] + 1 - whole.windows.first[row] - length, 0)
    longer = Windows(whole.windows.first[[row]] - pad, length + 2 * pad, whole.windows.frame_count)
    field = replace(whole, windows=longer).field(posterior.assessment.state[[row]])[0, chosen - longer.first[0]]
    field = field[:, [0, *(1 + whole.propagator.names.index(name) for name in POSITION[1:])]].astype(complex)
    field /= np.sqrt(power(field[:, :1]) + 1e-60)[..., None]
    field[:, 1:] -= np.vecdot(field[:, :1], field[:, 1:])[..., None] * field[:, :1]
    field[:, 1:] *= _SLIP / np.sqrt(power(field[:, 1:]).mean(axis=2) + 1e-60)[..., None, None]
    return field.conj().swapaxes(1, 2).astype(np.complex64)
