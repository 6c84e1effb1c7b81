"""Spectra and covariance matrices in NumPy's, MATLAB's and SAGA's files."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.matlab import open_mat
from hcaloc_py.formats.saga_data import DATA_SUFFIX, saga_blocks

SUFFIXES = (".npz", ".mat", DATA_SUFFIX)
MAX_VALUES = 500_000_000  # at the model's frequencies: 8 GB in double precision

_KEYS = {
    **dict.fromkeys(("spectra", "spectrum"), "spectra"),
    **dict.fromkeys(("covariance", "covariances", "csdm"), "covariance"),
    **dict.fromkeys(("frequencies_hz", "frequency_hz", "frequencies", "freqs"), "frequencies_hz"),
    **dict.fromkeys(("time_s", "times_s"), "time_s"),
    "snapshots": "snapshots",
}
_DAMAGE = (ValueError, EOFError, OSError, TypeError, LookupError, AttributeError, RuntimeError)
_FREQUENCY_TOLERANCE = 0.001


@dataclass(frozen=True)
class StoredSpectra:
    values: np.ndarray  # (frame, frequency, sensor, snapshot), or (frame, frequency, sensor, sensor)
    chosen: np.ndarray  # each tone's index along `frequency`
    frequencies_hz: np.ndarray  # the file's own, of each tone
    is_covariance: bool
    is_series: bool  # of single snapshots, which are to be windowed
    times_s: np.ndarray | None
    snapshots: int | None


def read_spectra(path: Path, tones_hz: np.ndarray) -> StoredSpectra:
    """What the file holds at these frequencies."""
    try:
        with _opened(path) as arrays:
            return _spectra(path, _known(arrays), tones_hz)
    except FileNotFoundError, PermissionError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise HcalocError(
            f"{path} is damaged, or is not a {path.suffix} of plain arrays ({error}). Save it again."
        ) from error


def given_spectra(name: Path, arrays: Mapping[str, Any], tones_hz: np.ndarray) -> StoredSpectra:
    """The same of arrays in memory, which messages call by this name."""
    try:
        return _spectra(name, {key: np.asarray(array) for key, array in _known(arrays).items()}, tones_hz)
    except _DAMAGE as error:
        raise HcalocError(f"{name} does not hold plain arrays ({error}). See docs/recordings.md.") from error


def _known(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {_KEYS[name.lower()]: arrays[name] for name in arrays if name.lower() in _KEYS}


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    if path.suffix.lower() == DATA_SUFFIX:
        yield _saga_arrays(path)
    elif path.suffix.lower() == ".mat":
        with open_mat(path, _KEYS) as arrays:
            yield arrays
    else:
        with path.open("rb") as stream:
            yield np.load(stream)


def _saga_arrays(path: Path) -> dict[str, np.ndarray]:
    frames = defaultdict(list)
    for block in saga_blocks(path):
        frames[block.frequency_hz].append(block.values)
    if len(set(map(len, frames.values()))) > 1:
        raise HcalocError(f"{path}: some frequencies have more blocks than others. Give each once a frame.")
    values = np.swapaxes(list(frames.values()), 0, 1)
    return {"covariance" if values.ndim == 4 else "spectra": values, "frequencies_hz": np.array(list(frames))}


def _spectra(path: Path, found: dict[str, Any], tones_hz: np.ndarray) -> StoredSpectra:
    numeric = all(np.issubdtype(array.dtype, np.number) and array.size for array in found.values())
    if "frequencies_hz" not in found or ("spectra" in found) == ("covariance" in found) or not numeric:
        raise HcalocError(
            f"{path} must hold the numeric arrays frequencies_hz, and either spectra (frame, frequency, sensor) or "
            "covariance (frame, frequency, sensor, sensor). See docs/recordings.md."
        )
    is_covariance = "covariance" in found
    stored = found.pop("covariance" if is_covariance else "spectra")
    vectors = {key: np.asarray(array).real.ravel().astype(float) for key, array in found.items()}
    shape = _full_shape(path, stored.shape, is_covariance, len(vectors["frequencies_hz"]))
    if not np.issubdtype(stored.dtype, np.complexfloating):
        raise HcalocError(f"{path}: its values are real, so the phases are lost. Give complex values.")
    kept, chosen = np.unique(_nearest(path, vectors["frequencies_hz"], tones_hz), return_inverse=True)
    if stored.size // shape[1] * len(kept) > MAX_VALUES:
        raise HcalocError(f"{path} is over the limit of {MAX_VALUES:,} values at the model's frequencies. Split it.")
    frame_axes = len(stored.shape) > (3 if is_covariance else 2)
    values = np.asarray(stored) if len(kept) == shape[1] else stored.take(kept, int(frame_axes))

    snapshots = vectors.get("snapshots") if is_covariance else None
    if snapshots is not None and (snapshots.size != 1 or not 1 <= snapshots[0] < np.inf):
        raise HcalocError(f"{path}: snapshots must be one number, 1 or more: the D of each covariance.")
    return StoredSpectra(
        values.reshape(shape[0], len(kept), *shape[2:]),
        chosen,
        vectors["frequencies_hz"][kept][chosen],
        is_covariance,
        # Each of SAGA's vectors is of its own range.
        not is_covariance and shape[3] == 1 and path.suffix.lower() != DATA_SUFFIX,
        vectors.get("time_s"),
        None if snapshots is None else int(snapshots[0]),
    )


def _full_shape(path: Path, given: tuple[int, ...], is_covariance: bool, frequencies: int) -> tuple[int, ...]:
    if is_covariance:
        shape, axes = (1,) * (4 - len(given)) + given, "covariance (frame, frequency, sensor, sensor)"
    else:
        shape, axes = {2: (1, *given, 1), 3: (*given, 1)}.get(len(given), given), "spectra (frame, frequency, sensor)"
    if len(shape) != 4 or shape[1] != frequencies or (is_covariance and shape[2] != shape[3]):
        raise HcalocError(f"{path}: expected {axes} with {frequencies} frequencies, not {given}. Reorder its axes.")
    return shape


def _nearest(path: Path, frequencies_hz: np.ndarray, tones_hz: np.ndarray) -> np.ndarray:
    nearest = abs(frequencies_hz - tones_hz[:, None]).argmin(axis=1)
    for tone, found in zip(tones_hz, frequencies_hz[nearest]):
        if not abs(found / tone - 1) <= _FREQUENCY_TOLERANCE:
            raise HcalocError(
                f"{path} has nothing at the model's {tone:g} Hz; its nearest is {found:g} Hz. Make a model "
                "with the file's frequencies as signal.frequencies_hz."
            )
    return nearest
