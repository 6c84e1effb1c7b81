"""Simulated tracks, as snapshots or as sound."""

import numpy as np

from hcaloc_py.config.ocean import MAX_EOFS
from hcaloc_py.config.schema import World
from hcaloc_py.config.uncertainty import BOW, EOF, SLOPE, SWING, Uncertainty
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.family import from_uniform
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.geometry import Geometry
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.render import Course, Renderer
from hcaloc_py.simulation.scenario import Scenario, at_levels
from hcaloc_py.simulation.tracks import Draw, Track, generator


def true_ocean(world: World, track: Track) -> dict[str, float]:
    """Offsets of the uncertain parameters in this track's own ocean."""
    rng = generator(world, track.split, track.index, Draw.OCEAN)
    # Every parameter takes a draw, so that adding an uncertainty leaves the others' values as they were.
    names = [*Uncertainty.model_fields, BOW, SWING, *(f"{EOF}{number + 1}" for number in range(MAX_EOFS))]
    draws = dict(zip(names, from_uniform(names, rng.uniform(-1, 1, len(names))).tolist()))
    offsets = {name: draws[name] * width for name, width in world.half_widths().items()}
    if SLOPE in offsets:  # the seabed may not rise above the source
        path = np.vstack([each.truth for each in track.members])
        level_m = Geometry(world, offsets | {SLOPE: 0}).floors_m(path)[:, -1]
        offsets[SLOPE] = max(offsets[SLOPE], float(np.max((path[:, 2] - level_m) / path[:, 1])))
    return offsets


class Simulator:
    """Simulates tracks with KRAKEN's own modes or a parabolic equation, never with a surrogate."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._solved: tuple[dict[str, float], Propagator] | None = None

    def scenario(self, track: Track) -> Scenario:
        world, offsets = self.world, true_ocean(self.world, track)
        if self._solved is None or self._solved[0] != offsets:
            self._solved = offsets, Propagator.of(world, solve_waveguide(world, offsets), offsets)
        rng = generator(world, track.split, track.index, Draw.SENSORS)
        scenario = Scenario.drawn(world, self._solved[1], rng).with_stated_gains(world)
        return scenario.with_sensor_noise(world).with_ambient_noise(world)

    def _field(self, scenario: Scenario, track: Track, positions: np.ndarray, frames: np.ndarray) -> np.ndarray:
        if self.world.tracks.solver == "modes":
            return scenario.field(Sources.at(positions))
        from hcaloc_py.simulation.sea import Sea

        world = self.world
        sea = Sea(world, true_ocean(world, track), generator(world, track.split, track.index, Draw.OCEAN))
        return scenario.gains * sea.field(positions, frames * world.signal.frame_s, scenario.propagator.offsets_m)

    def observe(self, track: Track) -> Observation:
        signal, scenario = self.world.signal, self.scenario(track)
        span, count = (signal.snapshots, 1) if signal.sliding else (1, signal.snapshots)
        frames = np.arange(track.frames + span - 1) - (span - 1) / 2
        fields = [
            at_levels(self._field(scenario, track, each.at(frames), frames), signal.bin_snrs(each.source))
            for each in track.members
        ]
        values = scenario.snapshots(fields, count, generator(self.world, track.split, track.index, Draw.NOISE))
        return Observation(values, count, signal.tones_hz, frames * signal.frame_s, signal.frame_s, span)

    def renderer(self, track: Track, rate_hz: int) -> Renderer:
        """Of a recording that has a window for each of the track's frames."""
        world, signal = self.world, self.world.signal

        def course(own: Track) -> Course:
            return Course(lambda times_s: own.at(times_s / signal.frame_s - signal.snapshots / 2))

        sources = [(course(each), each.source) for each in track.members]
        duration_s = (track.frames + signal.snapshots - 0.5) * signal.frame_s
        seed = int(generator(world, track.split, track.index, Draw.NOISE).integers(2**32))
        return Renderer(world, sources, duration_s, rate_hz, true_ocean(world, track), seed)
