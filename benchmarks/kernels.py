"""Simulation, features and matched-field processing beside their plain forms, each on one core."""

from dataclasses import replace
from functools import partial

import numpy as np
import pelagic

from benchmarks.harness import CONF, Row, ratio_row, require, timed
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Config
from hcaloc_py.frontend import eigenvectors
from hcaloc_py.inference.proposals import Layout
from hcaloc_py.observation import Observation
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.field import Propagator, Sources, along_and_across
from hcaloc_py.propagation.tabulate import solve_waveguide
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.base import Model
from hcaloc_py.systems.builtin import Mfp
from hcaloc_py.systems.checked_config import load_config

_TRACKS_A_RUN = 4  # FIELD gives every depth at every range, so larger batches waste more than they save
_BEARINGS_TIMED = 16


def _our_fields(config: Config, tracks: list[np.ndarray]) -> np.ndarray:
    return Propagator.of(config, solve_waveguide(config)).replicas(
        Sources.at(np.concatenate(tracks)), config.signal.tones_hz
    )


def _kraken_fields(config: Config, tracks: list[np.ndarray]) -> np.ndarray:
    positions = np.concatenate(tracks)
    along, across = along_and_across(config.array.offsets_m, positions[:, 0])
    distances = np.hypot(1000 * positions[:, 1:2] - along, across)
    rows = np.arange(len(positions)).reshape(len(tracks), -1)
    level = np.ptp(positions[rows, 2], axis=1) == 0
    batches = [*np.array_split(rows[level].ravel(), -(-level.sum() // _TRACKS_A_RUN)), *rows[~level]]
    field = np.empty((len(positions), len(config.signal.tones_hz), distances.shape[1]), np.complex64)
    for f, frequency in enumerate(config.signal.tones_hz):
        for batch in batches:
            depths, depth = np.unique(positions[batch, 2], return_inverse=True)
            ranges, cell = np.unique(distances[batch].astype(np.float32), return_inverse=True)
            # By reciprocity, the one sensor depth serves as FIELD's source.
            case = kraken.pelagic_case(config.ocean, frequency, np.array([config.ocean.water_depth_m]))
            case["receivers"] = {"depth": depths, "range": ranges.astype(float)}
            del case["kraken"]["mode_depths"]
            grid = pelagic.kraken.Case.from_dict(case).run().frequencies[0].field.pressure
            field[batch, f] = grid.reshape(len(depths), -1)[depth[:, None], cell.reshape(len(batch), -1)]
    return field


def simulate() -> list[Row]:
    config = load_config(CONF / "free.toml")
    tracks = [track.truth for track in make_tracks(config, "test")]
    ours, baseline = timed(partial(_our_fields, config, tracks), 3), timed(partial(_kraken_fields, config, tracks))
    apart = np.linalg.norm(ours.answer - baseline.answer) / np.linalg.norm(baseline.answer)
    require(apart < 2e-3, f"the fields are {apart:.1e} apart")
    return [ratio_row("simulate", ours, baseline, f"{len(ours.answer)} frames; fields {apart:.1e} apart")]


def plain_eigenvectors(values: np.ndarray, count: int) -> np.ndarray:
    covariance = values @ values.conj().swapaxes(-1, -2) / values.shape[-1]
    return np.linalg.eigh(covariance)[1][..., : -count - 1 : -1].swapaxes(-1, -2)


def _features(config: Config, snapshots: Observation, plain: bool) -> np.ndarray:
    if plain:
        eigenvectors.leading_eigenvectors = plain_eigenvectors
    return eigenvectors.PaperFeatures(config, config.paper)(snapshots)


def features() -> list[Row]:
    config = load_config(CONF / "paper.toml")
    snapshots = Simulator(config).observe(make_tracks(config, "test")[0])
    ours, baseline = (timed(partial(_features, config, snapshots, plain), 7) for plain in (False, True))
    apart = np.linalg.norm(ours.answer - baseline.answer) / np.linalg.norm(baseline.answer)
    require(apart < 1e-3, f"the features are {apart:.1e} apart")
    return [ratio_row("features", ours, baseline, f"{len(ours.answer)} frames; features {apart:.1e} apart")]


def _our_mfp(model: Model, tracks: list[Observation]) -> np.ndarray:
    estimator = Mfp(model)
    return np.concatenate([estimator.estimate(snapshots).positions for snapshots in tracks])


def _bartlett(replicas: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each frame's best cell, from (frequency, cell, sensor) conjugate replicas and (frequency, sensor, frame)."""
    power = np.zeros((replicas.shape[1], vectors.shape[2]), np.float32)
    for start in range(0, len(power), 1024):
        outputs = replicas[:, start : start + 1024] @ vectors
        power[start : start + 1024] = np.sum(outputs.real**2 + outputs.imag**2, axis=0)
    return power.argmax(axis=0)


def mfp() -> list[Row]:
    config = load_config(CONF / "free.toml")
    model, simulator = Model("mfp", config, solve_waveguide(config)), Simulator(config)
    tracks = [simulator.observe(track) for track in make_tracks(config, "test")[:10]]
    ours = timed(partial(_our_mfp, model, tracks), 2)

    # The grid is that of our own coarse search, and the replicas are made beforehand, untimed.
    estimator = Mfp(model)
    grid, bearings = estimator.matched.searcher.search(Layout(), np.zeros(0), 0).grid, estimator.scan.cells
    near = (
        (np.rint(ours.answer[0, 0] * bearings / 360) + np.arange(_BEARINGS_TIMED) - _BEARINGS_TIMED // 2)
        * 360
        / bearings
    )
    cells = np.stack(np.meshgrid(near, grid.ranges_km, grid.depths_m, indexing="ij"), axis=-1).reshape(-1, 3)
    replicas = (
        Propagator.of(config, model.waveguide).replicas(Sources.at(cells), config.signal.tones_hz).swapaxes(0, 1).conj()
    )
    replicas = np.ascontiguousarray(replicas / np.linalg.norm(replicas, axis=2, keepdims=True))
    vectors = np.concatenate([eigenvectors.leading_eigenvectors(each.values, 1)[:, :, 0] for each in tracks])
    part = timed(partial(_bartlett, replicas, np.ascontiguousarray(vectors.transpose(1, 2, 0))), 2)
    apart = abs(wrapped(cells[part.answer[0]] - ours.answer[0]))
    require((apart < [0.3, 0.1, 5]).all(), f"the first frame's positions are {apart} apart")
    note = f"{len(vectors)} frames; baseline timed on {_BEARINGS_TIMED} of {bearings} bearings and scaled"
    return [ratio_row("mfp", ours, replace(part, seconds=part.seconds * bearings / _BEARINGS_TIMED), note)]
