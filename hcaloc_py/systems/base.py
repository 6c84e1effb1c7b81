"""What every system is, and the registry of them."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.geometry import Geometry
from hcaloc_py.propagation.waveguide import Waveguide

if TYPE_CHECKING:
    from hcaloc_py.systems.networks import Network

ENTRY_POINTS = "hcaloc.systems"
# From "train" or "valid" to each of its tracks: the snapshots, and the (window, 3) true positions.
TrainingData = Callable[[str], Iterator[tuple[Observation, np.ndarray]]]


@dataclass(frozen=True)
class Model:
    system: str
    config: Config
    waveguide: Waveguide
    network: Path | None = None  # as nnet3 trained it
    learned: Mapping[str, np.ndarray] = field(default_factory=dict)  # as `System.train` returned it


class System:
    """A way to locate a source. Subclass it, and `register` the class."""

    name: ClassVar[str]
    network: ClassVar[type[Network] | None] = None  # that its model holds
    needs_network: ClassVar[bool] = True  # if not, it can do without the one that it names
    needs_truth: ClassVar[bool] = False  # then it is a yardstick: it has no model, and reads no recording
    separates: ClassVar[bool] = False  # it tells sources apart, so its rows are numbered by where they are
    colour: ClassVar[str] = "#999999"  # in figures

    def __init__(self, model: Model) -> None:
        self.model, self.site = model, model.config

    @classmethod
    def same_estimates_as(cls, config: Config) -> str:
        """The system whose `estimate` gives what this one's does, so that the two can share that work."""
        return cls.name

    @classmethod
    def train(cls, config: Config, data: TrainingData) -> Mapping[str, np.ndarray]:
        """For a system that learns by its own means: the arrays that its model is to hold as `learned`."""
        return {}

    @classmethod
    def learns(cls) -> bool:
        return any("train" in vars(parent) for parent in cls.__mro__ if parent is not System)

    def calibrated(self, observations: Iterable[Observation]) -> System:
        """The system to locate with, once it has heard a recording. This one is left as it is."""
        return self

    def estimate(self, observation: Observation) -> Estimates:
        """A row for each window."""
        raise NotImplementedError

    def estimate_each(self, observation: Observation) -> list[Estimates]:
        """As `estimate`, for each source that is heard. Where one is not, its row is `no_source`."""
        return [self.estimate(observation)]

    def limit(self, positions: np.ndarray, ocean: dict[str, float], world: Config) -> Estimates:
        """In the place of `estimate`, for a system that `needs_truth`."""
        raise NotImplementedError

    def track(self, estimates: Estimates, span: int) -> Estimates:
        """Join the rows of an unbroken run of windows, each of `span` frames, into a track."""
        return estimates

    def finish(self, estimates: Estimates, span: int) -> Estimates:
        """The track, with only what the array can tell of bearing."""
        if self.site.array_shape.axis_deg is not None:
            estimates = self._reported(estimates)
        estimates = self._reported(self.track(estimates, span))
        if self.site.array_shape.axis_deg is not None:
            positions, mirror_deg = estimates.positions, self.site.array_shape.mirror_deg(estimates.positions[:, 0])
            positions[:, 0] = np.where(Geometry(self.site).over_land(positions), mirror_deg, positions[:, 0])
        return replace(estimates, errors=np.where(np.isnan(estimates.positions), np.nan, estimates.errors))

    def _reported(self, estimates: Estimates) -> Estimates:
        azimuth_deg = self.site.array_shape.reported_deg(estimates.positions[:, 0])
        return replace(estimates, positions=np.column_stack([azimuth_deg, estimates.positions[:, 1:]]))


SYSTEMS: dict[str, type[System]] = {}


def register[Registered: type[System]](system: Registered) -> Registered:
    if SYSTEMS.setdefault(system.name, system) is not system:
        raise HcalocError(f"there is already a system named {system.name}. Give yours another name.")
    return system


def system_named(name: str) -> type[System]:
    """One that is registered, or that an installed package offers by that name."""
    for entry in () if name in SYSTEMS else entry_points(group=ENTRY_POINTS, name=name):
        try:
            offered = entry.load()
        except (ImportError, AttributeError) as error:
            raise HcalocError(f"the system {name} ({entry.value}) cannot be loaded: {error}. Reinstall it.") from error
        if not (isinstance(offered, type) and issubclass(offered, System) and getattr(offered, "name", "") == name):
            raise HcalocError(f"the entry point {name} must name a subclass of api.System whose `name` is {name}.")
        register(offered)
    if name not in SYSTEMS:
        close = difflib.get_close_matches(name, SYSTEMS, 1)
        mend = f"Did you mean {close[0]}?" if close else f"The systems are {', '.join(SYSTEMS)}."
        mend += " For one of your own, give --plugin FILE.py."
        raise HcalocError(f"there is no system named {name!r}. {mend}")
    return SYSTEMS[name]


def system_of(model: Model) -> System:
    return system_named(model.system)(model)
