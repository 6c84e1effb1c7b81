"""The modes of a sample of oceans at all frequencies, in any depth of water, numbered as they are at the array."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Source
from hcaloc_py.cores import in_order
from hcaloc_py.propagation.galerkin import Column, LeakyColumn, Solved, reduced_basis
from hcaloc_py.propagation.reach import Reach, shortened
from hcaloc_py.propagation.waveguide import Waveguide, stacked

SHAPE_OCEANS = 150  # only so many keep their shapes
_BASIS_OCEANS = 10
_VALUES_AT_ONCE, _OCEANS_AT_ONCE = 2**18, 50
_FEW_MODES = 30  # with more, each octave has its own elements


class Band(NamedTuple):
    """A run of frequencies that share their elements, and the nominal modes of each."""

    column: Column
    modes: list[Solved]


class Sample(NamedTuple):
    wavenumbers: np.ndarray  # (ocean, frequency, mode)
    water: np.ndarray  # (ocean, function, frequency, mode)

    @classmethod
    def of(cls, frequencies: list[list[Solved]]) -> Sample:
        """From each frequency's runs of oceans."""
        k, water = ([np.concatenate([run[part] for run in runs]) for runs in frequencies] for part in (0, 1))
        return cls(stacked(k, edge=True), stacked([each[:SHAPE_OCEANS] for each in water]))


@dataclass(frozen=True)
class Ensemble:
    """At one water depth. The first ocean is the nominal one."""

    bands: list[Band]
    deeper_m: float = 0.0  # than at the array
    threads: int = 1

    @classmethod
    def at_array(
        cls, oceans: list[Ocean], home: Waveguide, source: Source, reaches: list[Reach], deepest_m: float, threads: int
    ) -> Ensemble:
        hz, counts = np.array([each.frequency_hz for each in reaches]), home.mode_counts

        def kind(f: int) -> tuple:
            octave = int(np.log2(hz.max() / hz[f])) if counts.max() > _FEW_MODES else 0
            return octave, reaches[f].layers, reaches[f].leaky and f + 1

        def band(fs: list[int]) -> Band:
            first, own = fs[0], [shortened(ocean, reaches[fs[0]].layers) for ocean in oceans]
            if reaches[first].leaky:
                leaky = LeakyColumn(own, hz[first], source.range_km, deepest_m)
                return Band(leaky, [leaky.nearest(home.wavenumbers[first, : counts[first]])])
            column = Column(own, hz[fs], home.wavenumbers[fs], deepest_m)
            problem = column.problem(slice(1), 0)
            return Band(column, [problem.solve(f, int(count)) for f, count in enumerate(counts[fs])])

        runs = [list(run) for _, run in groupby(range(len(hz)), kind)]
        return cls(list(in_order(band, runs, threads)), 0, threads)

    def at(self, deeper_m: float) -> Ensemble:
        """In a little more or less water than this."""

        def moved(band: Band) -> Band:
            problem = band.column.problem(slice(1), deeper_m)
            return Band(band.column, [problem.solve(f, like) for f, like in enumerate(band.modes)])

        return Ensemble(list(in_order(moved, self.bands, self.threads)), deeper_m, self.threads)

    @property
    def modes(self) -> list[Solved]:
        return [each for band in self.bands for each in band.modes]

    @property
    def nominal(self) -> Sample:
        return Sample.of([[each] for each in self.modes])

    @cached_property
    def _started(self) -> list[tuple[list[list[Solved]], list[np.ndarray]]]:
        """For each band, each frequency's runs of oceans that are solved so far, and its reduced basis."""

        def start(band: Band) -> tuple[list[list[Solved]], list[np.ndarray]]:
            problem = band.column.problem(slice(1, _BASIS_OCEANS), self.deeper_m)
            runs = [[like, problem.solve(f, like)] for f, like in enumerate(band.modes)]
            return runs, [reduced_basis(np.concatenate([run.vectors for run in each])) for each in runs]

        return list(in_order(start, self.bands, self.threads))

    def sample(self, count: int) -> Sample:
        """At least the first `count` oceans. None is solved twice."""
        if self.bands[0].column.mesh.media.shape[-1] == 1:
            return self.nominal
        started = self._started
        done, jobs = sum(len(run.wavenumbers) for run in started[0][0][0]), []
        for band, (column, _) in enumerate(self.bands):
            step = int(np.clip(_VALUES_AT_ONCE // column.mesh.size**2, 1, _OCEANS_AT_ONCE))
            jobs += [(band, slice(first, min(first + step, count))) for first in range(done, count, step)]

        def solved(job: tuple[int, slice]) -> list[Solved]:
            (column, modes), bases = self.bands[job[0]], started[job[0]][1]
            problem = column.problem(job[1], self.deeper_m)
            runs = (problem.solve(f, *pair) for f, pair in enumerate(zip(modes, bases)))
            kept = max(0, SHAPE_OCEANS - job[1].start)
            return [Solved(run.wavenumbers, run.water[:kept].copy(), np.zeros(0)) for run in runs]

        for (band, _), new in zip(jobs, in_order(solved, jobs, self.threads)):
            for runs, run in zip(started[band][0], new):
                runs.append(run)
        return Sample.of([runs for frequencies, _ in started for runs in frequencies])
