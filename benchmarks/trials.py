"""How often a site's verdicts are right: within its spreads, outside them, and with nothing to locate."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.load import merged
from hcaloc_py.config.schema import Config
from hcaloc_py.config.uncertainty import SLOPE
from hcaloc_py.evaluation.metrics import SIGMAS_95
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.parameters import VELOCITY
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Starts
from hcaloc_py.inference.verdict import judge
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import POSITION
from hcaloc_py.propagation.geometry import TIDE
from hcaloc_py.simulation.scenario import complex_normal
from hcaloc_py.simulation.simulate import Simulator, true_ocean
from hcaloc_py.simulation.tracks import Track, make_tracks
from hcaloc_py.systems.base import System
from hcaloc_py.systems.builtin import Focalized
from hcaloc_py.systems.locator import locate_observation

Counts = dict[tuple[str, str], Counter]  # by system and trial

FRAMES = 5
_CLEAR_SIGNAL = 100  # 20 dB over the noise, once all of a window's sensors, tones and snapshots are summed
_OUTSIDE = 3
_MISPLACED_WAVELENGTHS = 0.06  # as in conf/mismatch.toml


def _observed(config: Config, tracks: int, **changes: dict) -> Iterator[tuple[Track, Observation]]:
    changes["tracks"] = {"kind": "straight", "test": tracks, "frames": FRAMES, "test_depths_m": [], "sources": [{}]}
    changes["source"] = {"max_speed_m_s": config.top_speed_m_s}
    world = Config.model_validate(merged(config.model_dump(), changes))
    simulator = Simulator(world)
    return ((track, simulator.observe(track)) for track in make_tracks(world, "test"))


def _outside(config: Config, tracks: int) -> Iterator[tuple[Track, Observation]]:
    """Half in oceans of three times the spreads, and half with sensors that are misplaced beyond theirs."""
    wider = {name: _OUTSIDE * width for name, width in config.uncertainty if name in config.half_widths()}
    if TIDE in wider:  # the source must stay in the water
        wider[TIDE] = min(wider[TIDE], config.ocean.water_depth_m - config.source.depth_m[1])
    if SLOPE in wider:  # a steeper seabed would reach the surface
        wider[SLOPE] = min(wider[SLOPE], 0.7 * config.ocean.water_depth_m / config.source.range_km[1])
    if wider:
        yield from _observed(config, tracks // 2, uncertainty=wider)
    misplaced = {name: _OUTSIDE * spread for name, spread in config.uncertainty if name.startswith("sensor_")}
    if not any(misplaced.values()):
        misplaced = {"sensor_position_m": _MISPLACED_WAVELENGTHS * SOUND_M_S / config.signal.tones_hz[-1]}
    yield from _observed(config, tracks // 2, uncertainty=misplaced)


def _shuffled(config: Config, observation: Observation, rng: np.random.Generator) -> Observation:
    """But not by a symmetry of the array, which would only put the source on another bearing."""
    depths_m = np.broadcast_to(config.array.depths_m(config.ocean.water_depth_m), config.array.count)
    order = np.arange(config.array.count)
    while np.allclose(pdist(config.array.offsets_m[order]), pdist(config.array.offsets_m)) and np.allclose(
        depths_m[order], depths_m
    ):
        order = rng.permutation(order)
    return replace(observation, values=observation.values[:, :, order])


def _true_peak_odds(config: Config, found: Posterior, track: Track) -> np.ndarray:
    """The log-likelihood of the peak at the truth, over the highest other that is found. -inf if it is not clear."""
    rows, observation = np.arange(track.frames), found.likelihood.observation
    widths, ocean = config.half_widths(), true_ocean(config, track)
    values = dict(zip(POSITION, track.truth.T)) | dict(zip(VELOCITY, track.step / observation.step_s))
    values |= {name: ocean[name] / width for name, width in widths.items()}
    values = {name: np.broadcast_to(value, len(rows)) for name, value in values.items()}
    true = Posterior(found.stated, found.error, Starts(rows, rows, values))
    peaks, highest = found.peaks, np.full(len(rows), -np.inf)
    apart = config.array_shape.differences(peaks.states[:, found.position], true.positions[peaks.window])
    other = (abs(apart) > 5 * true.errors(true.position)[peaks.window]).any(axis=1)
    np.maximum.at(highest, peaks.window[other], peaks.value[other])
    return np.where(true.signal > _CLEAR_SIGNAL, true.peaks.value[true.best] - highest, -np.inf)


def _windows(estimates: Estimates) -> Counter:
    """How many there are, and how many have a row that is `ok`."""
    ok = estimates.status == Status.OK
    return Counter(rows=len(np.unique(estimates.window)), ok=len(np.unique(estimates.window[ok])))


def _tally(config: Config, estimates: Estimates, truth: np.ndarray) -> Counter:
    """Every `ok` row is held to the (window, 3) truth, so a ghost counts as far from it."""
    ok = estimates.status == Status.OK
    sigmas = abs(config.array_shape.differences(estimates.positions, truth[estimates.window]) / estimates.errors)[ok]
    held = {f"held_{name}": np.sum(each < SIGMAS_95) for name, each in zip(POSITION, sigmas.T)}
    return Counter(
        _windows(estimates),
        intervals=np.isfinite(sigmas).sum(),
        held=np.sum(sigmas < SIGMAS_95),
        far=np.sum((sigmas > 5).any(axis=1)),
        **held,
    )


def run_trials(systems: list[System], oracle: Focalized, tracks: int) -> Counts:
    """`tracks` within the spreads, and a quarter as many for each other trial."""
    config, counts, rng = oracle.site, defaultdict(Counter), np.random.default_rng(0)
    for index, (track, observation) in enumerate(_observed(config, tracks)):
        calibrated = oracle.calibrated([observation])
        found, _ = calibrated.matched.infer(calibrated.scene(observation))
        odds, known = _true_peak_odds(config, found, track), {oracle.same_estimates_as(config): judge(config, found)}
        for system, estimates, _ in locate_observation(systems, observation, **known):
            counts[system.name, "within"].update(_tally(config, estimates, track.truth))
            for trial, rows in (("highest", odds > 0), ("clearly_highest", odds > np.log(100))):
                counts[system.name, trial].update(_tally(config, estimates.select(rows[estimates.window]), track.truth))
        if index % 4:
            continue
        if index % 8:  # down to one snapshot
            observation = replace(observation, values=observation.values[:1, ..., :1], count=1, span=1)
        noise = replace(observation, values=complex_normal(rng, observation.values.shape))
        for trial, spoiled in (("noise", noise), ("shuffled", _shuffled(config, observation, rng))):
            for system, estimates, _ in locate_observation(systems, spoiled):
                counts[system.name, trial].update(_windows(estimates))
    for track, observation in _outside(config, tracks // 4):
        for system, estimates, _ in locate_observation(systems, observation):
            counts[system.name, "outside"].update(_tally(config, estimates, track.truth))
    return dict(counts)
