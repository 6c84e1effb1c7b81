"""Stage 4: each system's estimates on each test set, beside the truth."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hcaloc_py import api
from hcaloc_py.api.recordings import opened
from hcaloc_py.config.geometry import ArrayShape
from hcaloc_py.config.load import under_condition
from hcaloc_py.config.schema import Config
from hcaloc_py.evaluation.csv_text import csv_text
from hcaloc_py.evaluation.matching import Pairs, Reported, Tally, runs
from hcaloc_py.evaluation.metrics import ERROR_COLUMNS, POSITION_COLUMNS
from hcaloc_py.evaluation.track_table import estimate_columns
from hcaloc_py.evaluation.truth import Columns, as_heard, truth_of
from hcaloc_py.files import read_json, replacing, write_json, write_text
from hcaloc_py.frontend.inputs import Reading, refuse
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.labelled import truths_for
from hcaloc_py.recipe.progress import report_done, run_counted
from hcaloc_py.recipe.synthesis import write_sound
from hcaloc_py.simulation.render import Course, Voice
from hcaloc_py.simulation.simulate import Simulator, true_ocean
from hcaloc_py.simulation.tracks import Track, make_tracks
from hcaloc_py.systems.auto_tones import locate_tuned
from hcaloc_py.systems.base import Model, System, system_named, system_of
from hcaloc_py.systems.locator import locate_observation, locate_recordings
from hcaloc_py.systems.model import load_waveguide

TRUTH_COLUMNS = [f"true_{name}" for name in POSITION_COLUMNS]
_CALL_SLACK_S = 1  # beyond a call's ends: its modes arrive over about so long


@dataclass(frozen=True)
class Decoded:
    """A row for each true source in each window, and one for each estimate that is of none."""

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

    @property
    def windows(self) -> np.ndarray:
        return runs(self.columns["utt"], self.columns["time_s"])

    def select(self, rows: np.ndarray) -> Decoded:
        return Decoded({title: column[rows] for title, column in self.columns.items()}, self.seconds * rows.mean())

    def of_source(self, number: int) -> Decoded:
        return self.select(self.columns["true_source"] == number)

    def tally(self, shape: ArrayShape) -> Tally:
        number, true = (np.nan_to_num(self.columns[title]).astype(int) for title in ("source", "true_source"))
        rows = Reported(self.windows, number, self.columns["status"] == "ok", self.positions, self.errors)
        return Tally(shape, rows, true - 1, self.truth, self.columns["utt"])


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
    if "source" not in columns:  # it was stored when a window had one row
        columns |= {"source": 1.0 * (columns["status"] != "no_source"), "true_source": np.ones(len(rows))}
    return Decoded(columns, read_json(path.with_suffix(".json"), "Rerun stage 4.")["seconds"])


def _rows(name: str, shape: ArrayShape, times_s: np.ndarray, truth: np.ndarray, estimates: Estimates) -> Columns:
    """From each estimate's time and its (estimate, source, 3) truth."""
    pairs = Pairs.of(shape, Reported.of(estimates), truth)
    shown = Estimates.joined([estimates, Estimates.silent(1)]).select(np.where(pairs.missed, -1, pairs.row))
    return {
        "utt": np.full(len(pairs.row), name),
        "time_s": times_s[pairs.row],
        **dict(zip(TRUTH_COLUMNS, pairs.truth.T)),
        **estimate_columns(shown),
        "source": np.where(shown.source > 0, shown.source, np.nan),
        "true_source": np.where(pairs.source < 0, np.nan, pairs.source + 1),
    }


def _with_calls(
    times_s: np.ndarray, estimates: Estimates, voices: list[Voice]
) -> tuple[np.ndarray, Estimates, np.ndarray]:
    """Where a row is a call: a silent row more for each that is missed, and which (row, source) truly calls."""
    heard_s, true_s = np.unique(times_s[estimates.status != Status.NO_SOURCE]), []
    for voice in voices:
        own_s = voice.calls_s
        if len(heard_s):
            nearest_s = heard_s[abs(heard_s[:, None] - own_s).argmin(axis=0)]
            own_s = np.where(abs(nearest_s - own_s) <= voice.emission.call_s / 2 + _CALL_SLACK_S, nearest_s, own_s)
        true_s.append(own_s)
    missed_s = np.setdiff1d(np.concatenate(true_s), times_s)
    order = np.argsort(np.r_[times_s, missed_s], kind="stable")
    times_s, rows = np.r_[times_s, missed_s][order], Estimates.joined([estimates, Estimates.silent(len(missed_s))])
    calling = np.column_stack([np.isin(times_s, own_s) for own_s in true_s])
    return times_s, replace(rows.select(order), window=runs(times_s)), calling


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
    orders = {system: joined[system]["utt"].argsort(kind="stable") for system in systems}
    return {s: Decoded({title: each[orders[s]] for title, each in joined[s].items()}, seconds[s]) for s in systems}


def _measured(experiment: Experiment, system: str) -> Decoded:
    measured = experiment.config.measured
    assert measured
    model, start, parts = api.load_model(experiment.exp / system), time.perf_counter(), []
    model, recordings = opened(model, measured.paths, Reading(), refuse)
    shape = model.config.array_shape
    if isinstance(measured.truth, str):
        tables = truths_for(recordings, Path(measured.truth), model.config, measured.start)
    for number, (name, times_s, estimates) in enumerate(locate_tuned(model, recordings), 1):
        estimates.positions[estimates.status == Status.NO_SOURCE] = np.nan
        if isinstance(measured.truth, dict):
            stated: dict = measured.truth
            truth = np.tile([stated.get(column, np.nan) for column in POSITION_COLUMNS], (len(times_s), 1, 1))
        else:
            table = tables[name]
            truth = truth_of({"time_s": times_s, "recording": np.full(len(times_s), name)}, table)
            truth = as_heard(truth, shape, estimates.lead_deg) if table.from_gps else truth
        parts.append(_rows(f"measured-{number:05d}", shape, times_s, truth, estimates))
    return Decoded(_joined(parts), time.perf_counter() - start)


class _TrackDecoder:
    def __init__(self, experiment: Experiment, test_set: str, names: list[str]) -> None:
        self.experiment, self.world = experiment, world(experiment, test_set)
        self.shape = experiment.config.array_shape
        self.simulator, self.systems = Simulator(self.world), {name: self._system(name) for name in names}

    def _system(self, name: str) -> System:
        experiment = self.experiment
        if system_named(name).needs_truth:
            return system_of(Model(name, experiment.config, load_waveguide(experiment.waveguide_path)))
        model = api.load_model(experiment.exp / name)
        signal = model.config.signal.model_copy(update={"find_tones": self.world.signal.find_tones})
        config = model.config.model_copy(update={"signal": signal, "recording": self.world.recording})
        return system_of(replace(model, config=config))

    def decode(self, track: Track) -> Iterator[tuple[str, Columns, float]]:
        """Each system's rows, and the seconds that it took."""
        world = self.world
        for name, system in self.systems.items():
            if system.needs_truth:
                yield name, self._limits(track, system), 0
        estimators = {name: system for name, system in self.systems.items() if not system.needs_truth}
        if world.tracks.audio_hz:
            yield from self._from_sound(track, estimators, world.tracks.audio_hz)
        elif estimators:
            yield from self._from_snapshots(track, estimators)

    def _limits(self, track: Track, system: System) -> Columns:
        """Of each source as if it were alone."""
        world, parts = self.world, []
        times_s = np.arange(track.frames) * world.signal.frame_s
        for number, each in enumerate(track.members, 1):
            alone = world.model_copy(update={"tracks": world.tracks.model_copy(update={"sources": (each.source,)})})
            limit = system.limit(each.truth, true_ocean(world, track), alone)
            rows = _rows(track.name, self.shape, times_s, each.truth[:, None], limit)
            parts.append(rows | dict.fromkeys(("source", "true_source"), np.full(track.frames, float(number))))
        joined = _joined(parts)
        return {title: column[joined["time_s"].argsort(kind="stable")] for title, column in joined.items()}

    def _from_snapshots(self, track: Track, systems: dict[str, System]) -> Iterator[tuple[str, Columns, float]]:
        observation, truth = self.simulator.observe(track), np.stack([each.truth for each in track.members], axis=1)
        for system, estimates, seconds in locate_observation(systems.values(), observation):
            times_s = observation.estimate_times_s[estimates.window]
            yield system.name, _rows(track.name, self.shape, times_s, truth[estimates.window], estimates), seconds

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
                model, recordings = opened(system.model, path, Reading(), refuse)
                listener = system if model is system.model else system_of(model)
                ((_, times_s, estimates),) = locate_recordings(listener, recordings)
                seconds, sounding = time.perf_counter() - start, np.ones((1, 1), bool)
                if self.world.recording.spectrum == "calls":
                    times_s, estimates, sounding = _with_calls(times_s, estimates, renderer.voices)
                place = Course.when_sent if self.world.recording.spectrum == "calls" else Course.heard
                truth = np.stack([place(voice.course, times_s) for voice in renderer.voices], axis=1)
                truth = np.where(sounding[..., None], truth, np.nan)
                yield name, _rows(track.name, self.shape, times_s, truth, estimates), seconds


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
