"""Summarise, unpack, plot and export feature dumps."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hcaloc_py.config.load import files_of
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.drawing import LABELS, panels, save
from hcaloc_py.files import check_outputs, replacing
from hcaloc_py.formats.outputs import EXPORT, FRAME_PLOT, FRAME_PLOT_MARK
from hcaloc_py.frontend.eigenvectors import plane_waves, unpack
from hcaloc_py.kaldi.archives import read_ark, read_scp
from hcaloc_py.kaldi.datadir import beside, read_description
from hcaloc_py.systems.paper import PaperNetwork
from hcaloc_py.systems.steered import SteeredNetwork

_MAX_EXPORT_BYTES = 2e9


def _matrices(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    if path.suffix == ".scp":
        return ((name, entry.read()) for name, entry in read_scp(path).items())
    with path.open("rb") as stream:
        head = stream.read(1024)
    if head and path.suffix != ".ark" and not re.match(rb"\s*[^\s\0]+ (\0B|\s*\[)", head):
        raise HcalocError(
            f"{path} is neither Kaldi's features nor a sound file. Give an ark, an scp, a data directory or a sound "
            "file. Spectra and covariances go to `hcaloc locate`."
        )
    return read_ark(path)


def inspect_dump(
    dump: Path,
    utt: str | None,
    frame: int | None,
    plot: Path | None,
    export: Path | None,
    config_path: Path | None,
    force: bool,
) -> Iterator[str]:
    """The lines to print."""
    path = dump / "feats.scp" if dump.is_dir() else dump
    if not path.is_file():
        raise HcalocError(f"{dump} has no feats.scp. Run stage 2 of a config whose systems include paper.")
    system, config = read_description(path.parent) or (None, None)
    if config_path:
        from hcaloc_py.systems.checked_config import load_config

        system, config = PaperNetwork.name, load_config(config_path)
    targets_scp = beside(path.parent, "targets.scp")
    listed = read_scp(targets_scp) if targets_scp.is_file() else {}
    entries = [*listed.values(), *(read_scp(path).values() if path.suffix == ".scp" else ())]
    inputs = [path, targets_scp, beside(path.parent, "features.json"), *{entry.ark for entry in entries}]
    check_outputs(
        [(plot, FRAME_PLOT), (export, EXPORT)], inputs + (files_of(config_path) if config_path else []), force
    )

    sizes, bad, kept, targets, kept_bytes = {}, 0, dict[str, np.ndarray](), {}, 0
    for name, matrix in _matrices(path):
        sizes[name] = matrix.shape
        bad += matrix.size - int(np.count_nonzero(np.isfinite(matrix)))
        if name in listed:
            targets[name] = listed[name].read()
            if len(targets[name]) != len(matrix):
                raise HcalocError(
                    f"{path}: {name} has {len(matrix)} frames, and its targets {len(targets[name])}. Make both again."
                )
        if name == utt or (utt is None and (not kept or (export and frame is None))):
            kept[name], kept_bytes = matrix, kept_bytes + matrix.nbytes
            if kept_bytes > _MAX_EXPORT_BYTES:
                raise HcalocError(
                    f"{path} is over the {_MAX_EXPORT_BYTES / 1e9:g} GB that one export holds. Choose one --utt."
                )
    if not kept:
        raise HcalocError(
            f"{path} has no utterance {utt}. Its first is {next(iter(sizes))}." if sizes else f"{path} is empty."
        )
    dimensions = sorted({columns for _, columns in sizes.values()})
    yield f"utterances  {len(sizes)}"
    yield f"frames      {sum(rows for rows, _ in sizes.values())}"
    yield f"dimension   {', '.join(map(str, dimensions))}"
    yield f"non-finite  {bad}"
    for index, values in enumerate(np.concatenate(list(targets.values())).T if targets else ()):
        label = LABELS[index] if system != SteeredNetwork.name and index < 3 else f"output {index + 1}"
        yield f"target      {label}: {values.min():.4g} to {values.max():.4g}"
    layout = config if config and system == PaperNetwork.name and dimensions == [config.paper_dimension] else None
    if layout:
        axes = len(layout.signal.tones_hz), layout.paper.eigenvectors, layout.array.count
        yield "layout      {} frequencies x {} eigenvectors x (real, imaginary) x {} sensors".format(*axes)

    if frame is not None or plot:
        name, index = next(iter(kept)), frame or 0
        if not layout:
            raise HcalocError(f"{path}: only the paper's features can be unpacked. If these are, give their --config.")
        if index >= len(kept[name]):
            raise HcalocError(f"{path}: {name} has frames 0 to {len(kept[name]) - 1}, so no frame {index}.")
        vectors = unpack(kept[name][index], len(layout.signal.tones_hz), layout.array.count)
        truth = targets[name][index] if name in targets else None
        yield from _describe(f"{name}, frame {index}", vectors, truth, layout)
        if plot:
            save(_frame_figure(vectors, truth, layout), plot, FRAME_PLOT_MARK)
            yield f"Wrote {plot}"
    if export:
        _export(export, kept, targets, layout, slice(None) if frame is None else slice(frame, frame + 1))
        yield f"Wrote {export}"


def _beam_pattern(vectors: np.ndarray, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Bearings, and the (frequency, eigenvector, bearing) share of each vector's power in a plane wave."""
    bearings = np.arange(0, 360, 0.1)
    return bearings, abs(vectors @ plane_waves(config, bearings)) ** 2 / config.array.count


def _describe(title: str, vectors: np.ndarray, truth: np.ndarray | None, config: Config) -> Iterator[str]:
    bearings, pattern = _beam_pattern(vectors[:, :1], config)
    where = "" if truth is None else "; the source is at {:.2f} deg, {:.3f} km, {:.2f} m".format(*truth)
    yield f"\n{title}: {' x '.join(map(str, vectors.shape))} (frequency x eigenvector x sensor){where}"
    yield "      Hz  beam (deg)  first eigenvector at sensors 1, 2, 3"
    for frequency, vector, beams in zip(config.signal.tones_hz, vectors[:, 0], pattern[:, 0]):
        yield f"{frequency:8.2f}{bearings[beams.argmax()]:12.1f}  " + "  ".join(f"{value:+.4f}" for value in vector[:3])


def _frame_figure(vectors: np.ndarray, truth: np.ndarray | None, config: Config) -> Figure:
    figure, ((magnitude, phase), (beam, shares)) = panels(2, 2)
    sensors, tones_hz = np.arange(1, vectors.shape[2] + 1), config.signal.tones_hz
    figure.colorbar(magnitude.pcolormesh(sensors, tones_hz, abs(vectors[:, 0])))
    figure.colorbar(
        phase.pcolormesh(sensors, tones_hz, np.angle(vectors[:, 0], deg=True), cmap="twilight", vmin=-180, vmax=180)
    )
    for axes, title in ((magnitude, "magnitude"), (phase, "phase (deg)")):
        axes.set(title=f"First eigenvector: {title}", xlabel="sensor", ylabel="frequency (Hz)")
        axes.grid(False)
    bearings, pattern = _beam_pattern(vectors, config)
    pattern = pattern.mean(axis=0)
    beam.plot(bearings, pattern[0], color="#0072B2", linewidth=0.8, label="first eigenvector")
    if truth is not None:
        beam.axvline(truth[0], color="#E69F00", linewidth=4, alpha=0.5, zorder=0, label="true bearing")
    beam.set(title="Beam pattern, mean over frequencies", xlabel=LABELS[0], ylabel="share of power", xlim=(0, 360))
    beam.legend(frameon=False)
    shares.bar(np.arange(1, len(pattern) + 1), pattern[:, pattern[0].argmax()], color="#0072B2")
    shares.set(
        title="Each eigenvector's power in the strongest beam",
        xlabel="eigenvector",
        xticks=np.arange(1, len(pattern) + 1),
    )
    return figure


def _export(
    path: Path,
    matrices: dict[str, np.ndarray],
    targets: dict[str, np.ndarray],
    config: Config | None,
    rows: slice,
) -> None:
    arrays: dict = {
        "features": np.concatenate([matrix[rows] for matrix in matrices.values()]),
        "utt": np.concatenate([np.full(len(matrix[rows]), name) for name, matrix in matrices.items()]),
    }
    if matrices.keys() <= targets.keys():
        arrays["targets"] = np.concatenate([targets[name][rows] for name in matrices])
    if config:
        arrays["eigenvectors"] = unpack(arrays["features"], len(config.signal.tones_hz), config.array.count)
        arrays |= {"frequencies_hz": config.signal.tones_hz, "sensors_m": config.array.offsets_m}
    with replacing(path) as scratch, scratch.open("wb") as stream:
        if path.suffix.lower() == ".npz":
            np.savez(stream, **arrays)
        else:
            from scipy.io import savemat

            savemat(stream, arrays)
