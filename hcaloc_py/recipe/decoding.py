"""Stage 4: each system's estimates on each test set, beside the truth."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcaloc_py import api
from hcaloc_py.config.load import under_condition
from hcaloc_py.config.schema import Config
from hcaloc_py.evaluation.csv_text import csv_text
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS
from hcaloc_py.evaluation.track_table import estimate_columns
from hcaloc_py.evaluation.truth import Columns, as_heard, truth_of
from hcaloc_py.files import read_json, replacing, write_json, write_text
from hcaloc_py.frontend.inputs import open_recordings
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.labelled import truths_for
from hcaloc_py.recipe.progress import report_done, run_counted
from hcaloc_py.recipe.synthesis import write_sound
from hcaloc_py.simulation.simulate import Simulator, true_ocean
from hcaloc_py.simulation.tracks import Track, make_tracks
from hcaloc_py.systems.base import Model, System, system_named, system_of
from hcaloc_py.systems.locator import locate_observation, locate_recordings
from hcaloc_py.systems.model import load_waveguide

TRUTH_COLUMNS = [f"true_{name}" for name in POSITION_COLUMNS]


@dataclass(frozen=True)
class Decoded:
    columns: Columns
    seconds: float  # on one core, without the simulation

    def stacked(self, names: list[str]) -> np.ndarray:
        return np.column_stack([self.columns[name] for name in names])

    @property
    def positions(self) -> np.ndarray:
        return self.stacked(POSITION_COLUMNS)

    @property
    def errors(self) -> np.ndarray:
        return self.stacked(ERROR_COLUMNS)

    @property
    def truth(self) -> np.ndarray:
        return self.stacked(TRUTH_COLUMNS)


def world(experiment: Experiment, test_set: str) -> Config:
    """The config that simulates a test set."""
    return experiment.config if test_set == products.TEST else under_condition(experiment.config, test_set)


def _stale_systems(experiment: Experiment, test_set: str) -> list[str]:
    return [s for s in dict.fromkeys(experiment.config.systems) if products.decoded(experiment, test_set, s).fault()]


def _share_path(experiment: Experiment, test_set: str, job: int) -> Path:
    return products.decoded_path(experiment, test_set, "").with_name(f".share{job}.npz")


def decode(experiment: Experiment, queue: Queue) -> None:
    experiment.stale(products.of_stage(experiment, 4))
    for test_set in products.test_sets(experiment):
        if not (systems := _stale_systems(experiment, test_set)):
            continue
        experiment.begin(*(products.decoded(experiment, test_set, system) for system in systems))
        if test_set == products.TEST and experiment.config.measured:
            results = {system: _measured(experiment, system) for system in systems}
        else:
            tracks, log = world(experiment, test_set).tracks.test, experiment.logs / f"decode_{test_set}"
            run_counted(queue, log, ["decode", experiment.name, test_set], test_set, tracks, "track")
            results = _gather([_share_path(experiment, test_set, job + 1) for job in range(queue.jobs)], systems)
        for system, decoded in results.items():
            path = products.decoded_path(experiment, test_set, system)
            write_text(path, csv_text(decoded.columns))
            write_json(path.with_suffix(".json"), {"seconds": decoded.seconds})
            products.decoded(experiment, test_set, system).commit([path, path.with_suffix(".json")])


def read_decoded(experiment: Experiment, test_set: str, system: str) -> Decoded:
    path = products.decoded_path(experiment, test_set, system)
    titles, *rows = (line.split(",") for line in path.read_text().splitlines())
    columns = {
        title: np.array(cells if title in ("utt", "status") else [float(cell or "nan") for cell in cells])
        for title, cells in zip(titles, zip(*rows))
    }
    return Decoded(columns, read_json(path.with_suffix(".json"), "Rerun stage 4.")["seconds"])


def _rows(name: str, times_s: np.ndarray, truth: np.ndarray, estimates: Estimates) -> Columns:
    return {
        "utt": np.full(len(truth), name),
        "time_s": times_s,
        **dict(zip(TRUTH_COLUMNS, truth.T)),
        **estimate_columns(estimates),
    }


def _joined(parts: list[Columns]) -> Columns:
    return {title: np.concatenate([part[title] for part in parts]) for title in parts[0]}


def _gather(shares: list[Path], systems: list[str]) -> dict[str, Decoded]:
    parts, seconds = defaultdict(list), defaultdict[str, float](float)
    for path in shares:
        with np.load(path) as stored:
            for system in systems if stored.files else ():
                columns = {key.partition(".")[2]: stored[key] for key in stored if key.startswith(f"{system}.")}
                seconds[system] += float(columns.pop("seconds"))
                parts[system].append(columns)
        path.unlink()
    joined = {system: _joined(parts[system]) for system in systems}
    order = joined[systems[0]]["utt"].argsort(kind="stable")
    return {s: Decoded({title: column[order] for title, column in joined[s].items()}, seconds[s]) for s in systems}


def _measured(experiment: Experiment, system: str) -> Decoded:
    measured = experiment.config.measured
    assert measured
    model, start, parts = api.load_model(experiment.exp / system), time.perf_counter(), []
    recordings = open_recordings(measured.paths, model.config)
    if isinstance(measured.truth, str):
        tables = truths_for(recordings, Path(measured.truth), model.config, measured.start)
    for number, (name, times_s, estimates) in enumerate(locate_recordings(system_of(model), recordings), 1):
        estimates.positions[estimates.status == Status.NO_SOURCE] = np.nan
        if isinstance(measured.truth, dict):
            stated: dict = measured.truth
            truth = np.tile([stated.get(column, np.nan) for column in POSITION_COLUMNS], (len(times_s), 1))
        else:
            table = tables[name]
            truth = truth_of({"time_s": times_s, "recording": np.full(len(times_s), name)}, table)
            truth = as_heard(truth, model.config.array_shape, estimates.lead_deg) if table.from_gps else truth
        parts.append(_rows(f"measured-{number:05d}", times_s, truth, estimates))
    return Decoded(_joined(parts), time.perf_counter() - start)


class _TrackDecoder:
    def __init__(self, experiment: Experiment, test_set: str, names: list[str]) -> None:
        self.experiment, self.world = experiment, world(experiment, test_set)
        self.simulator, self.systems = Simulator(self.world), {name: self._system(name) for name in names}

    def _system(self, name: str) -> System:
        experiment = self.experiment
        if system_named(name).needs_truth:
            return system_of(Model(name, experiment.config, load_waveguide(experiment.waveguide_path)))
        return system_of(api.load_model(experiment.exp / name))

    def decode(self, track: Track) -> Iterator[tuple[str, Columns, float]]:
        """Each system's rows, and the seconds that it took."""
        world, frame_s = self.world, self.world.signal.frame_s
        for name, system in self.systems.items():
            if system.needs_truth:
                limit = system.limit(track.truth, true_ocean(world, track), world)
                yield name, _rows(track.name, np.arange(track.frames) * frame_s, track.truth, limit), 0
        estimators = {name: system for name, system in self.systems.items() if not system.needs_truth}
        if world.tracks.audio_hz:
            yield from self._from_sound(track, estimators, world.tracks.audio_hz)
        elif estimators:
            yield from self._from_snapshots(track, estimators)

    def _from_snapshots(self, track: Track, systems: dict[str, System]) -> Iterator[tuple[str, Columns, float]]:
        observation = self.simulator.observe(track)
        for system, estimates, seconds in locate_observation(systems.values(), observation):
            yield system.name, _rows(track.name, observation.estimate_times_s, track.truth, estimates), seconds

    def _from_sound(
        self, track: Track, systems: dict[str, System], rate_hz: int
    ) -> Iterator[tuple[str, Columns, float]]:
        """Through a sound file, as `hcaloc locate` reads one."""
        renderer = self.simulator.renderer(track, rate_hz)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "track.wav")
            write_sound(path, renderer, path)
            for name, system in systems.items():
                start = time.perf_counter()
                ((_, times_s, estimates),) = locate_recordings(system, open_recordings([path], system.site))
                rows = _rows(track.name, times_s, renderer.voices[0].course.heard(times_s), estimates)
                yield name, rows, time.perf_counter() - start


def decode_job(experiment: Experiment, test_set: str, job: int, jobs: int) -> None:
    decoder = _TrackDecoder(experiment, test_set, _stale_systems(experiment, test_set))
    parts, seconds = defaultdict(list), defaultdict[str, float](float)
    for track in make_tracks(decoder.world, "test")[job - 1 :: jobs]:
        for system, rows, spent in decoder.decode(track):
            parts[system].append(rows)
            seconds[system] += spent
        report_done(track.name)
    arrays: dict = {f"{s}.{title}": column for s in parts for title, column in _joined(parts[s]).items()}
    arrays |= {f"{system}.seconds": spent for system, spent in seconds.items()}
    with replacing(_share_path(experiment, test_set, job)) as scratch:
        np.savez(scratch, **arrays)
