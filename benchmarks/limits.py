"""The least time that each stage's unavoidable work takes on this machine, with bare library calls on all cores."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import fft
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.harness import CORES, OUT, Row, Timed, fastest
from hcaloc_py.config.schema import Config
from hcaloc_py.kaldi.trainer import CHUNK_FRAMES
from hcaloc_py.propagation.tabulate import solve_waveguide


def _row(name: str, ours: Timed, floor_s: float, work: str) -> Row:
    share = floor_s / ours.seconds
    return {"benchmark": name, "ours_s": ours.seconds, "floor_s": floor_s, "share_of_limit": share, "work": work}


def _sgemm_flops() -> float:
    square = np.ones((4096, 4096), np.float32)
    with threadpool_limits(CORES):
        return 2 * 4096**3 / fastest(lambda: square @ square, 4)[0]


def _feature_floor_s(config: Config) -> float:
    signal, tracks, rng = config.signal, config.tracks, np.random.default_rng(0)
    noise = (tracks.frames, len(signal.tones_hz), config.array.count, signal.snapshots, 2)
    features = np.ones((tracks.frames, config.paper_dimension), np.float32)
    with tempfile.TemporaryFile(dir=OUT) as stream:
        track_s, _ = fastest(lambda: (rng.standard_normal(noise, np.float32), stream.write(features.data)), 4)
    return track_s * (tracks.train + tracks.valid + tracks.test) / CORES


def stage_limits(config: Config, start: Timed, features: Timed, training: Timed, decoding: Timed) -> list[Row]:
    """Of the paper system. Only the products of weights count as its work."""
    network, tracks, flops = config.paper.network, config.tracks, _sgemm_flops()
    first, later = (
        3 * config.paper_dimension * network.hidden_units,
        (network.hidden_layers + 1) * network.hidden_units**2,
    )
    # Each layer has a forward pass and an update, and all but the first a backward pass. The first is also
    # needed one frame beyond each end of a chunk.
    trained = 2 * (2 * first * (1 + 2 / CHUNK_FRAMES) + 3 * later) * tracks.train * tracks.frames * network.epochs
    decoded = 2 * (first + later) * tracks.test * tracks.frames
    sgemm = f"SGEMM at {flops / 1e9:.0f} GFLOPS, with {threadpool_info()[0]['architecture']} kernels"
    return [
        _row("stages_0_1", start, fastest(lambda: solve_waveguide(config), 4)[0], "KRAKEN"),
        _row("stage_2", features, _feature_floor_s(config), "drawing the noise and writing the features"),
        _row("stage_3", training, trained / flops, sgemm),
        _row("stage_4", decoding, decoded / flops, sgemm),
    ]


def locate_limit(config: Config, wav: Path, ours: Timed) -> Row:
    frame = np.ones((config.array.count, config.signal.frame_samples), np.float32)
    samples = np.empty(frame.shape, np.int16)

    def read_and_transform() -> None:
        with wav.open("rb", buffering=0) as stream:
            while stream.readinto(samples.data):
                fft.rfft(frame)

    return _row("locate", ours, fastest(read_and_transform, 1)[0] / CORES, "reading the file and one FFT of each frame")
