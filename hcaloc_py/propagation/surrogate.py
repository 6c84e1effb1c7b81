"""How KRAKEN's modes at the array change with water depth, and as polynomials in the ocean's parameters."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Site
from hcaloc_py.cores import in_order
from hcaloc_py.propagation.family import from_uniform, perturbed, sensor_depths_m
from hcaloc_py.propagation.galerkin import Column, Solved
from hcaloc_py.propagation.geometry import DEEPENING, DEPTH_FACTOR, LEANING, TIDE, Geometry
from hcaloc_py.propagation.polynomial import Polynomial, chosen_terms, regressed
from hcaloc_py.propagation.waveguide import Levels, Waveguide

_GOAL_ERROR = 0.003  # of the field, from each of the three tables
_WIDEST_STEP = 0.07  # between levels. In an ideal waveguide, a cubic through them is 0.01 rad off at 18 km
_STEP_TURN = 0.2  # radians: the most that the modes' shapes may turn from one level to the next
_MOST_LEVELS = 48
_SAMPLES_PER_TERM = 2.5
_BASIS_OCEANS, _SHAPE_OCEANS, _OCEANS_AT_ONCE = 10, 120, 40
# Terms are limited so that the oceans that they need take about this much work: 3 s of one core for the default site.
_WORK, _MOST_TERMS = 1.5e8, 300
_SHAPE_BYTES = 6e7  # the source shapes get terms past the linear ones only within this


class Family:
    """About the ocean with `offsets`, over these half-widths. `home` holds KRAKEN's modes of that ocean."""

    def __init__(
        self,
        site: Site,
        offsets: Mapping[str, float],
        widths: Mapping[str, float],
        frequencies_hz: np.ndarray,
        home: Waveguide,
    ) -> None:
        self.site, self.offsets, self.widths, self.frequencies_hz, self.home = (
            site,
            offsets,
            widths,
            frequencies_hz,
            home,
        )
        self.ocean, home_m = perturbed(site.ocean, offsets), home.levels.home_m
        floors_m = [*Geometry(site, offsets).depth_span_m(bool(widths)), *sensor_depths_m(site, offsets)[1]]
        self.span = np.log(np.clip(np.array([min(floors_m), max(floors_m)]) / home_m, 1 / DEPTH_FACTOR, DEPTH_FACTOR))
        self.of_modes = np.array([name not in (*DEEPENING, *LEANING, "array_depth_m") for name in widths], bool)

    @cached_property
    def column(self) -> Column:
        home, deepest_m = self.home, self.home.levels.home_m * np.exp(self.span[1])
        return Column(self.ocean, self.frequencies_hz, home.wavenumbers, home.mode_counts, deepest_m)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """(frequency, mode): the RMS share of each in the field."""
        return np.sqrt(self.home.mode_powers(self.site.source) / len(self.frequencies_hz))

    @cached_property
    def levels(self) -> Levels:
        (low, high), home_m = self.span, self.home.levels.home_m
        if high - low < 1e-9:
            return self.home.levels
        step = min(_WIDEST_STEP, max(-low, high))
        # A mode that a duct holds does not stretch with the water, so in deep water levels must be close.
        probe = min(step, 1 / self.home.mode_counts.max())
        here, there = (self.column.problem([self.ocean], home_m * np.expm1(each)).modes for each in (0, probe))
        losses = [1 - np.sum(a * b, axis=0) ** 2 for a, b in zip(here, there)]
        turn = np.sqrt(sum(size[: len(loss)] ** 2 @ loss.clip(0) for size, loss in zip(self._sizes, losses)))
        step = max(min(step, probe * _STEP_TURN / (turn + 1e-9)), (high - low) / (_MOST_LEVELS - 2))
        first, last = int(np.floor(low / step + 1e-6)), int(np.ceil(high / step - 1e-6))
        return Levels(home_m, -first, max(4, last - first + 1), float(step))

    @cached_property
    def _most_terms(self) -> int:
        # Up to a hundred modes, the time of a small eigenproblem goes as its size squared.
        sizes = self.home.mode_counts + 12.0
        work = self.levels.size * (np.sum(sizes**2 * np.maximum(1, sizes / 100)) + 4 * self.column.size**2)
        allowed = _WORK * max(1, self.home.mode_counts.max() / 20) ** 1.3 / work / _SAMPLES_PER_TERM
        return int(np.clip(allowed, 1 + 3 * self.of_modes.sum(), _MOST_TERMS))

    @cached_property
    def _draws(self) -> np.ndarray:
        """(ocean, parameter), from the nominal one on. They are spread wider than the prior, to hold its corners."""
        count = max(_SHAPE_OCEANS, int(_SAMPLES_PER_TERM * self._most_terms)) if self.widths else 1
        uniform = np.random.default_rng(0).uniform(-1, 1, (count, len(self.widths)))
        draws = from_uniform(list(self.widths), (uniform + np.sin(np.pi / 2 * uniform)) / 2)
        draws[0] = 0
        return draws

    def _offsets(self, draw: np.ndarray) -> dict[str, float]:
        return {**self.offsets, **{name: value * width for value, (name, width) in zip(draw, self.widths.items())}}

    @cached_property
    def _oceans(self) -> list[Ocean]:
        """All have the same water depth: the levels change it."""
        if not self.of_modes.any():
            return [self.ocean]
        tide = {TIDE: self.offsets.get(TIDE, 0)}
        return [perturbed(self.site.ocean, self._offsets(draw) | tide) for draw in self._draws]

    def _solve(self, level: int, count: int, like: list[np.ndarray] | None, threads: int) -> tuple[Solved, list]:
        """The first `count` oceans at one level, and the nominal modes there with the signs of `like`."""
        deeper_m, oceans = self.levels.depths_m[level] - self.levels.home_m, self._oceans[:count]
        few = self.column.problem(oceans[:_BASIS_OCEANS], deeper_m)
        like = [
            own * np.where(np.sum(own * other, axis=0) < 0, -1, 1) for own, other in zip(few.modes, like or few.modes)
        ]
        if len(oceans) == 1:
            return few.solve(like), like
        bases = few.reduced_bases()

        def solved(first: int) -> Solved:
            part = self.column.problem(oceans[first : first + _OCEANS_AT_ONCE], deeper_m).solve(like, bases)
            return part._replace(vectors=part.vectors[: max(0, _SHAPE_OCEANS - first)].copy())

        parts = in_order(solved, range(0, len(oceans), _OCEANS_AT_ONCE), threads)
        return Solved(*map(np.concatenate, zip(*parts))), like

    def _terms(self, solved: Solved) -> tuple[np.ndarray, np.ndarray]:
        """The exponents of the wavenumbers and of the source shapes."""
        sizes, source, count = self._sizes, self.site.source, len(solved.vectors)
        # A phase that all modes share changes no replica.
        k = solved.wavenumbers - solved.wavenumbers[0]
        k -= np.sum(k * sizes**2, axis=2, keepdims=True) / np.sum(sizes**2, axis=1, keepdims=True)
        phases = (1000 * np.mean(source.range_km) * sizes * k)[:, sizes > 0]
        fractions = np.linspace(*source.depth_m, 7) / self.levels.home_m
        shapes = self._scaled(np.einsum("zc,ocfm->ozfm", self.column.in_water(fractions), solved.vectors))
        room = _SHAPE_BYTES // (self.levels.size * self.home.source_shapes.nbytes)
        return (
            chosen_terms(
                self._draws, np.hstack([phases.real, phases.imag]), self.of_modes, _GOAL_ERROR, self._most_terms
            ),
            chosen_terms(self._draws, shapes, self.of_modes, _GOAL_ERROR, int(min(room, count / 3))),
        )

    def _scaled(self, shapes: np.ndarray) -> np.ndarray:
        """(ocean, column), in shares of the field, from (ocean, depth, frequency, mode)."""
        rms = np.sqrt(np.mean(np.sum(shapes**2, axis=1), axis=0)) + 1e-20
        return (shapes * (self._sizes / rms))[:, :, self._sizes > 0].reshape(len(shapes), -1)

    def waveguide(self, threads: int = 1, report: Callable[[int], object] = lambda levels: None) -> Waveguide:
        home, levels, draws = self.home, self.levels, self._draws
        if levels.size == 1 and not self.widths:
            return home
        places = [sensor_depths_m(self.site, self._offsets(draw)) for draw in draws[:_SHAPE_OCEANS]]
        sensors_m, floors_m = map(np.array, zip(*places))
        at_sensors, shares = self.column.in_water(sensors_m / floors_m), levels.weights(floors_m)[..., 0, :]
        at_depths = self.column.in_water(home.depths_m / levels.home_m)

        first, like = self._solve(levels.home, len(draws), None, threads)
        signs = np.sum(np.tensordot(at_depths, first.vectors[0], 1) * home.source_shapes, axis=0)
        signs, (k_terms, shape_terms) = np.where(signs < 0, np.float32(-1), np.float32(1)), self._terms(first)
        count = max(int(_SAMPLES_PER_TERM * len(k_terms)), _SHAPE_OCEANS)
        wavenumbers = np.empty((levels.size, len(k_terms), *signs.shape), complex)
        sources = np.empty((levels.size, len(at_depths), len(shape_terms), *signs.shape), np.float32)
        receivers = np.zeros((*sensors_m.shape, signs.size), np.float32)
        likes = {levels.home: like}
        for done, level in enumerate(sorted(range(levels.size), key=lambda level: abs(level - levels.home)), 1):
            solved = first
            if level != levels.home:
                solved, likes[level] = self._solve(level, count, likes[level - np.sign(level - levels.home)], threads)
            vectors = solved.vectors * signs
            wavenumbers[level] = regressed(k_terms, draws, solved.wavenumbers)
            sources[level] = np.tensordot(at_depths, regressed(shape_terms, draws, vectors), (1, 1))
            if (share := shares[..., level, None].astype(np.float32)).any():
                receivers += at_sensors * share @ vectors.reshape(*vectors.shape[:2], -1)
            report(done)

        receivers = receivers.reshape(*sensors_m.shape, *signs.shape)
        moves = self.of_modes | np.isin(list(self.widths), [TIDE, "array_depth_m"])
        some = self._scaled(receivers[:, :: sensors_m.shape[1] // 12 + 1])
        receiver_terms = chosen_terms(draws, some, moves, _GOAL_ERROR, len(receivers) // 3)
        table = regressed(receiver_terms, draws, receivers).swapaxes(0, 1).copy()
        # KRAKEN's modes stand at the array, and these give the changes from them.
        table[:, 0] += home.receivers.nominal - np.tensordot(at_sensors[0], first.vectors[0] * signs, 1)
        wavenumbers[:, 0] += home.wavenumbers - wavenumbers[levels.home, 0]
        sources[:, :, 0] += home.source_shapes - sources[levels.home, :, 0]
        uneven = (np.tensordot(shares[0], wavenumbers[:, 0], 1) - home.wavenumbers) / 2
        return replace(
            home,
            horizontal=Polynomial(k_terms, wavenumbers),
            sources=Polynomial(shape_terms, sources),
            receivers=Polynomial(receiver_terms, table),
            levels=levels,
            uneven=uneven.astype(np.complex64) if np.ptp(floors_m[0]) else None,
        )
