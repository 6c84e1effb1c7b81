"""The unknowns of a fit, in named blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.propagation.family import prior_sigmas
from hcaloc_py.propagation.field import DOPPLER, POSITION

VELOCITY = ("across_m_s", "outward_m_s", "downward_m_s")  # across the bearing is clockwise
ACCELERATION = ("across_m_s2", "outward_m_s2", "downward_m_s2")
DELAY = "delay_m_s"  # the outward speed, as it shows in the modes' phases

CLOCK_SPREAD = 5e-5  # the tolerance of a recorder's crystal
BEYOND_RANGE = (0.3, 2.5)  # how far outside its limits a source is followed, as factors on them
RADIAL_DEG = 20  # over a chart, a vertical line is fitted on radials this far apart
_BEYOND_SPEED = 2
_BEYOND_OCEAN = 1.1  # a polynomial surrogate holds only a little beyond its family
_STUDENT_SPREAD = 1.2  # gives the prior, at its centre, the precision of a Gaussian of unit variance
FIXED = 1e-9  # the spread of what is known
_PRIOR_FREEDOM = 3  # the heaviest tails that leave Student's t a variance
_FLAT = 1e-6  # the precision of a flat prior, which keeps a position that the data cannot tell from running off


class Scope(Enum):
    """How long an unknown keeps its value. The error of one that outlasts a window does not average away."""

    WINDOW = auto()
    TRACK = auto()
    DEPLOYMENT = auto()


@dataclass(frozen=True)
class Block:
    """Unknowns of one kind. Each has hard limits, and a prior of Student's t with this scale."""

    kind: str
    names: tuple[str, ...]
    scope: Scope
    spread: np.ndarray | float
    high: np.ndarray | float = np.inf
    low: np.ndarray | float | None = None  # by default, -high
    source: int | None = None  # whose they are, unless all sources share them
    least_precision: np.ndarray | float = _FLAT


@dataclass(frozen=True)
class Parameters:
    """The layout of a state, which is an array with a column for each unknown."""

    blocks: tuple[Block, ...]

    @cached_property
    def _keys(self) -> list[tuple[str, int | None]]:
        return [(name, block.source) for block in self.blocks for name in block.names]

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks)

    def __contains__(self, name: str) -> bool:
        return any(name in block.names for block in self.blocks)

    @property
    def source_count(self) -> int:
        return len({block.source for block in self.blocks} - {None})

    def column(self, name: str, source: int = 0) -> int:
        return self._keys.index((name, source) if (name, source) in self._keys else (name, None))

    def columns(self, names: Sequence[str], source: int = 0) -> list[int]:
        return [self.column(name, source) for name in names]

    def mask(self, *kinds: str) -> np.ndarray:
        return self._each([block.kind in kinds for block in self.blocks])

    def _each(self, values: Sequence) -> np.ndarray:
        return np.concatenate([np.broadcast_to(value, len(b.names)) for value, b in zip(values, self.blocks)])

    @cached_property
    def spread(self) -> np.ndarray:
        return np.maximum(self._each([block.spread for block in self.blocks]), FIXED)

    @cached_property
    def limits(self) -> np.ndarray:
        """(2, column)"""
        low = self._each([-block.high if block.low is None else block.low for block in self.blocks])
        return np.array([low, self._each([block.high for block in self.blocks])])

    @cached_property
    def least_precision(self) -> np.ndarray:
        return self._each([block.least_precision for block in self.blocks])

    @property
    def lasting(self) -> np.ndarray:
        return self._each([block.scope != Scope.WINDOW for block in self.blocks])

    def states(self, count: int, values: dict[str, np.ndarray]) -> np.ndarray:
        """States of the first source with these named values, and zero for the rest. Other names are passed over."""
        states = np.zeros((count, len(self)))
        for name in filter(self.__contains__, values):
            states[:, self.column(name)] = values[name]
        return states


@dataclass(frozen=True)
class Prior:
    """Student's t in each column. Each is (window, column)."""

    centre: np.ndarray
    spread: np.ndarray
    # Where the model errs, the data are worth less. A fit keeps the likelihood, and raises the prior to this power.
    weight: np.ndarray
    least_precision: np.ndarray  # (column,)

    @classmethod
    def of(cls, parameters: Parameters, windows: Windows, shifts: np.ndarray | None) -> Prior:
        spread = np.tile(parameters.spread, (len(windows.first), 1))
        centre = np.zeros(spread.shape)
        if shifts is not None:
            # A tone's shift changes its wavenumbers, unless it is the recorder's clock that made it.
            shift = windows.mean(shifts[:, None])[:, 0]
            for name, unit in ((DOPPLER, 1), (DELAY, -SOUND_M_S)):
                if name in parameters:
                    column = parameters.column(name)
                    centre[:, column], spread[:, column] = unit * shift, abs(unit) * np.hypot(shift, CLOCK_SPREAD)
        return cls(centre, spread, np.ones(spread.shape), parameters.least_precision)

    def select(self, rows: np.ndarray) -> Prior:
        return replace(self, centre=self.centre[rows], spread=self.spread[rows], weight=self.weight[rows])

    def unweighted(self) -> Prior:
        return replace(self, weight=np.ones(self.spread.shape))

    def evaluate(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its logarithm, that one's gradient, and its precision. `states` may stop short of the last columns."""
        centre, spread, weight = (part[:, : states.shape[1]] for part in (self.centre, self.spread, self.weight))
        surprise = 1 + ((states - centre) / spread) ** 2 / _PRIOR_FREEDOM
        precision = weight * (_PRIOR_FREEDOM + 1) / _PRIOR_FREEDOM / spread**2 / surprise
        value = -(_PRIOR_FREEDOM + 1) / 2 * np.vecdot(weight, np.log(surprise))
        return value, -precision * (states - centre), np.maximum(precision, self.least_precision[: states.shape[1]])


def source_blocks(site: Site, deepest_m: float, source: int = 0) -> tuple[Block, ...]:
    """A source that goes straight through a window. Its limits are wider than the site's, to tell when it leaves."""
    (near_km, far_km), speed = site.source.range_km, site.top_speed_m_s
    low = np.array([-np.inf, BEYOND_RANGE[0] * near_km, site.source.depth_m[0] / 4])
    high = np.array([np.inf, BEYOND_RANGE[1] * far_km, deepest_m])
    top = np.array([speed, speed, site.source.max_depth_rate_m_s])
    # Each radial's peak stands for the bearings up to the next one.
    bearing = 12 / RADIAL_DEG**2 if site.ocean.bathymetry and site.array_shape.vertical else _FLAT
    doppler = _BEYOND_SPEED * speed / SOUND_M_S + 40 * CLOCK_SPREAD
    return (
        Block("position", POSITION, Scope.WINDOW, np.inf, high, low, source, np.array([bearing, _FLAT, _FLAT])),
        Block("velocity", VELOCITY, Scope.WINDOW, top / [2, 2, 4], _BEYOND_SPEED * top, source=source),
        Block("doppler", (DOPPLER,), Scope.TRACK, CLOCK_SPREAD, doppler, source=source),
    )


def ocean_block(names: Sequence[str]) -> Block:
    return Block("ocean", tuple(names), Scope.TRACK, _STUDENT_SPREAD * prior_sigmas(names), _BEYOND_OCEAN)


def delay_block(site: Site) -> Block:
    return Block("delay", (DELAY,), Scope.TRACK, site.top_speed_m_s / 2, _BEYOND_SPEED * site.top_speed_m_s)
