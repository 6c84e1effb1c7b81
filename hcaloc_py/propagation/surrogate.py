"""How the modes at the array change with water depth, and as polynomials in the ocean's parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Site
from hcaloc_py.propagation.ensemble import Ensemble, Sample
from hcaloc_py.propagation.family import from_uniform, perturbed, sensor_depths_m
from hcaloc_py.propagation.galerkin import in_water
from hcaloc_py.propagation.geometry import DEEPENING, DEPTH_FACTOR, LEANING, TIDE, Geometry
from hcaloc_py.propagation.kraken import volume_loss
from hcaloc_py.propagation.polynomial import Polynomial, chosen_terms, regressed
from hcaloc_py.propagation.reach import Reach
from hcaloc_py.propagation.waveguide import Levels, Waveguide, stacked

_GOAL_ERROR = 0.003  # of the field, from each of the three tables
_WIDEST_STEP = 0.07  # between levels. In an ideal waveguide, a cubic through them is 0.01 rad off at 18 km
_STEP_TURN = 0.2  # radians: the most that the modes' shapes may turn from one level to the next
_FEW_UNKNOWNS, _FINE_LEVELS = 4, 4
_MOST_LEVELS = 48
_SAMPLES_PER_TERM = 2.5
_FAR_SAVING = 0.75  # of the oceans, at the farthest level
_FADE = 1.5  # levels: no quicker than a cubic can follow
_FIRST_OCEANS = 100
_BELOW_LIMIT = 1.3  # of the source's greatest depth, so that a fit can find one that is outside the limits
# Oceans are limited to about this much work: 3 s of one core for the default site, and more where there are more modes.
_WORK, _FEWEST_OCEANS, _MOST_OCEANS = 8.5e7, 60, 750
_LEAKY_COST = 8  # of a complex eigenproblem, against a symmetric one
_SHAPE_BYTES = 8e7  # the source shapes get terms past the linear ones only within this
_MOST_SHAPE_TERMS = 45  # each replica pays for them


@dataclass(frozen=True)
class Family:
    """About the ocean with `offsets`, over these half-widths. `home` holds the modes of that ocean."""

    site: Site
    offsets: Mapping[str, float]
    widths: Mapping[str, float]
    reaches: list[Reach]
    home: Waveguide
    threads: int = 1
    most_oceans: int = _MOST_OCEANS

    @cached_property
    def _span(self) -> np.ndarray:
        """The logarithms of the least and the greatest water depth, over that at the array."""
        site, offsets = self.site, self.offsets
        floors_m = [*Geometry(site, offsets).depth_span_m(bool(self.widths)), *sensor_depths_m(site, offsets)[1]]
        ends = np.array([min(floors_m), max(floors_m)]) / self.home.levels.home_m
        return np.log(ends.clip(1 / DEPTH_FACTOR, DEPTH_FACTOR))

    @cached_property
    def _of_modes(self) -> np.ndarray:
        return np.array([name not in (*DEEPENING, *LEANING, "array_depth_m") for name in self.widths], bool)

    @cached_property
    def _draws(self) -> np.ndarray:
        """(ocean, parameter), from the nominal one on. They are spread wider than the prior, to hold its corners."""
        uniform = np.random.default_rng(0).uniform(-1, 1, (self._count, len(self.widths)))
        draws = from_uniform(list(self.widths), (uniform + np.sin(np.pi / 2 * uniform)) / 2)
        draws[0] = 0
        return draws

    @cached_property
    def _count(self) -> int:
        if not self.widths:
            return 1
        # Up to a hundred modes, the time of a small eigenproblem goes as its size squared.
        sizes, leaky = self.home.mode_counts + 20.0, np.array([each.leaky for each in self.reaches])
        work = np.sum(sizes**2 * np.maximum(1, sizes / 100) * np.where(leaky, _LEAKY_COST, 1))
        work *= max(4, np.ptp(self._span) / _WIDEST_STEP + 2)
        allowed = _WORK * np.clip(self.home.mode_counts.max() / 20, 1, 3) ** 1.25 / work
        return int(np.clip(allowed, _FEWEST_OCEANS, self.most_oceans))

    def _offsets(self, draw: np.ndarray) -> dict[str, float]:
        return {**self.offsets, **{name: value * width for value, (name, width) in zip(draw, self.widths.items())}}

    @cached_property
    def _oceans(self) -> list[Ocean]:
        """All have the same water depth: the levels change it."""
        draws, tide = self._draws[: None if self._of_modes.any() else 1], {TIDE: self.offsets.get(TIDE, 0)}
        return [perturbed(self.site.ocean, self._offsets(draw) | tide) for draw in draws]

    @cached_property
    def _ensemble(self) -> Ensemble:
        deepest_m = self.home.levels.home_m * np.exp(self._span[1])
        return Ensemble.at_array(self._oceans, self.home, self.site.source, self.reaches, deepest_m, self.threads)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """(2, frequency, mode): RMS over ranges of each mode's share in the field, and of that times the range."""
        edges = np.linspace(*self.site.source.range_km, 9)
        ranges_km = (edges[1:] + edges[:-1]) / 2
        powers = [self.home.mode_powers(self.site.source.model_copy(update={"range_km": (r, r)})) for r in ranges_km]
        weights = (1000 * ranges_km) ** np.array([[0], [2]]) / len(ranges_km) / len(self.reaches)
        return np.sqrt(np.tensordot(weights, powers, 1))

    @cached_property
    def levels(self) -> Levels:
        (low, high), home_m = self._span, self.home.levels.home_m
        if high - low < 1e-9:
            return self.home.levels
        # A mode's loss leaps where it is cut off, which spoils a cubic for two levels. Few unknowns allow more.
        step = min(_WIDEST_STEP, max(-low, high) / (_FINE_LEVELS if 0 < len(self.widths) <= _FEW_UNKNOWNS else 1))
        # A mode that a duct holds does not stretch with the water, so in deep water levels must be close.
        probe = min(step, 1 / self.home.mode_counts.max())
        pairs = zip(self._ensemble.modes, self._ensemble.at(home_m * np.expm1(probe)).modes)
        losses = stacked([1 - abs(np.vecdot(a.vectors[0].T, b.vectors[0].T)) ** 2 for a, b in pairs])
        turn = np.sqrt(np.sum(self._sizes[0] ** 2 * losses.clip(0)))
        step = max(min(step, probe * _STEP_TURN / (turn + 1e-9)), (high - low) / (_MOST_LEVELS - 2))
        first, last = int(np.floor(low / step + 1e-6)), int(np.ceil(high / step - 1e-6))
        return Levels(home_m, -first, max(4, last - first + 1), float(step))

    def _terms(self, sample: Sample, term_bytes: int) -> tuple[np.ndarray, np.ndarray]:
        """The exponents of the wavenumbers and of the source shapes."""
        (k, water), sizes = sample, self._sizes[1]
        # A phase that all modes share changes no replica.
        k, most = k - k[0], int(len(k) / _SAMPLES_PER_TERM)
        k -= np.sum(k * sizes**2, axis=2, keepdims=True) / np.sum(sizes**2, axis=1, keepdims=True)
        fractions = np.linspace(*self.site.source.depth_m, 7) / self.levels.home_m
        shapes = self._scaled(np.tensordot(in_water(water.shape[1], fractions), water, (1, 1)).swapaxes(0, 1))
        room = int(min(_SHAPE_BYTES // term_bytes, most, _MOST_SHAPE_TERMS))
        return (
            chosen_terms(self._draws, (sizes * k)[:, sizes > 0], self._of_modes, _GOAL_ERROR, most),
            chosen_terms(self._draws, shapes, self._of_modes, _GOAL_ERROR, room),
        )

    def _scaled(self, shapes: np.ndarray) -> np.ndarray:
        """(ocean, column), in shares of the field, from (ocean, depth, frequency, mode)."""
        rms, sizes = np.sqrt(np.mean(np.sum(abs(shapes) ** 2, axis=1), axis=0)) + 1e-20, self._sizes[0]
        return (shapes * np.float32(sizes / rms))[:, :, sizes > 0].reshape(len(shapes), -1)

    def _enough(self, term_bytes: int) -> tuple[Sample, np.ndarray, np.ndarray]:
        """Oceans at the array, and the terms of `_terms`. They are doubled while the terms use them up."""
        count = min(self._count, _FIRST_OCEANS)
        while True:
            sample = self._ensemble.sample(count)
            terms = self._terms(sample, term_bytes)
            if count == self._count or max(map(len, terms)) < int(len(sample.wavenumbers) / _SAMPLES_PER_TERM):
                return sample, *terms
            count = min(self._count, 2 * count)

    def _tables(
        self, sample: Sample, terms: tuple[np.ndarray, np.ndarray], report: Callable[[int], object]
    ) -> list[np.ndarray]:
        """(level, term, ...): the parts of a Sample. Far levels are a small part of a path, and get fewer terms."""
        levels, draws, done = self.levels, self._draws, 0
        tables = [np.zeros((levels.size, len(t), *part.shape[1:]), part.dtype) for t, part in zip(terms, sample)]
        fewest = max(_FEWEST_OCEANS, _SAMPLES_PER_TERM * len(terms[1]))
        for way in (range(levels.home, -1, -1), range(levels.home + 1, levels.size)):
            ensemble = self._ensemble
            for level in way:
                if level != levels.home:
                    ensemble = ensemble.at(levels.depths_m[level] - levels.home_m)
                share = 1 - _FAR_SAVING * abs(level - levels.home) / max(1, abs(way[-1] - levels.home))
                count = max(fewest, share * _SAMPLES_PER_TERM * len(terms[0]))
                solved = ensemble.sample(min(len(draws), int(np.ceil(count))))
                most = max(1 + self._of_modes.sum(), int(len(solved.wavenumbers) / _SAMPLES_PER_TERM))
                for table, exponents, part in zip(tables, terms, solved):
                    table[level, :most] = regressed(exponents[:most], draws, part)
                report(done := done + 1)
        return tables

    def _receivers(self, water: np.ndarray, shapes: Polynomial) -> Polynomial:
        """From each ocean's own modes at the array, and the table's changes from there to each sensor's water."""
        draws, levels = self._draws[: max(len(water), _FEWEST_OCEANS)], self.levels
        sensors_m, floors_m = map(np.array, zip(*(sensor_depths_m(self.site, self._offsets(draw)) for draw in draws)))
        at_sensors = in_water(water.shape[1], sensors_m / floors_m)
        shares, rows = levels.weights(floors_m)[..., 0, :].astype(np.float32), shapes.terms(draws)[:, 0]
        heard = at_sensors @ water.reshape(*water.shape[:2], -1)
        for level in np.flatnonzero(shares.any(axis=(0, 1))):
            change = np.tensordot(rows, shapes.table[level] - shapes.table[levels.home], 1)
            heard += at_sensors * shares[..., level, None] @ change.reshape(*change.shape[:2], -1)
        heard = heard.reshape(*sensors_m.shape, *water.shape[2:])
        moves = self._of_modes | np.isin(list(self.widths), [TIDE, "array_depth_m"])
        some = self._scaled(heard[:, :: sensors_m.shape[1] // 12 + 1])
        terms = chosen_terms(draws, some, moves, _GOAL_ERROR, min(len(draws) // 3, _MOST_SHAPE_TERMS))
        table = regressed(terms, draws, heard).swapaxes(0, 1).copy()
        table[:, 0] -= np.tensordot(at_sensors[0], water[0], 1)
        return Polynomial(terms, table)

    def waveguide(self, report: Callable[[int], object] = lambda levels: None) -> Waveguide:
        home, levels = self.home, self.levels
        if levels.size == 1 and not self.widths:
            return home
        *roomy, least = self._depth_choices
        sample, k_terms, shape_terms = self._enough(levels.size * home.source_shapes[least].nbytes)
        fits = _SHAPE_BYTES / levels.size / len(shape_terms)
        depths = next((each for each in roomy if home.source_shapes[each].nbytes <= fits), least)
        own = home.source_shapes[depths]
        wavenumbers, water = self._tables(sample, (k_terms, shape_terms), report)
        at_depths = in_water(water.shape[2], home.depths_m / levels.home_m)
        agreement = np.sum(home.source_shapes.conj() * np.tensordot(at_depths, sample.water[0], 1), axis=0).real
        water *= (signs := np.where(agreement < 0, np.float32(-1), np.float32(1)))
        receivers = self._receivers(sample.water * signs, Polynomial(shape_terms, water))
        sources = np.empty((levels.size, len(own), len(shape_terms), *signs.shape), own.dtype)
        for level, table in enumerate(water):
            sources[level] = np.tensordot(at_depths[depths], table, (1, 1))

        # The solver's own modes stand at the array, and the tables give the changes from them.
        receivers.table[:, 0] += home.receivers.nominal
        # What they differ by is mostly of modes near their cut-off, so it fades with the water depth.
        fading = np.exp(-(((np.arange(levels.size) - levels.home) / _FADE) ** 2))[:, None, None]
        volume = -1j * np.array([[volume_loss(self.site.ocean, each.frequency_hz)] for each in self.reaches])
        wavenumbers[:, 0] += volume + fading * (home.wavenumbers - volume - wavenumbers[levels.home, 0])
        sources[:, :, 0] += np.float32(fading[..., None]) * (own - sources[levels.home, :, 0])
        floors_m = sensor_depths_m(self.site, self.offsets)[1]
        uneven = (np.tensordot(levels.weights(floors_m)[:, 0], wavenumbers[:, 0], 1) - home.wavenumbers) / 2
        return replace(
            home,
            horizontal=Polynomial(k_terms, wavenumbers),
            sources=Polynomial(shape_terms, sources),
            receivers=receivers,
            depth_step_m=home.depth_step_m * depths.step,
            levels=levels,
            uneven=uneven.astype(np.complex64) if np.ptp(floors_m) else None,
        )

    @cached_property
    def _depth_choices(self) -> list[slice]:
        """Of the source shapes: every depth. For a family too large for that, fewer, and only the source's."""
        deepest_m = _BELOW_LIMIT * self.site.source.depth_m[1] * np.exp(self.levels.step * self.levels.home)
        stop = int(deepest_m / self.home.depth_step_m) + 12
        fewer = [slice(0, None, 2), slice(0, stop, 2), *[slice(0, stop, 3)] * (stop < len(self.home.depths_m))]
        return [slice(0, None, 1), *fewer * bool(self.widths)]
