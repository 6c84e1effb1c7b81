"""Spectra and covariance matrices that users already have, as blocks of snapshots."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.saga import COVARIANCE_SUFFIX, read_saga_covariances
from hcaloc_py.frontend.channels import Channels
from hcaloc_py.frontend.snapshots import Block, Snapshots, block_plan, jumps

SUFFIXES = (".npz", ".mat", COVARIANCE_SUFFIX)

_NAMES = {
    "spectra": ("spectra", "spectrum"),
    "covariance": ("covariance", "covariances", "csdm"),
    "frequencies_hz": ("frequencies_hz", "frequency_hz", "frequencies", "freqs"),
    "time_s": ("time_s", "times_s"),
    "snapshots": ("snapshots",),
}
_FREQUENCY_TOLERANCE = 0.001
_RANK_TOLERANCE = 1e-6
_LONGEST_STEP_M = 200  # frames between which a source can move farther are located one by one


def _load(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == COVARIANCE_SUFFIX:
        blocks = read_saga_covariances(path)
        frequencies = list(dict.fromkeys(block.frequency_hz for block in blocks))
        matrices = [[block.matrix for block in blocks if block.frequency_hz == each] for each in frequencies]
        if len(set(map(len, matrices))) > 1:
            raise HcalocError(f"{path}: some frequencies have more blocks than others. Give each once a frame.")
        return {"covariance": np.swapaxes(matrices, 0, 1), "frequencies_hz": np.array(frequencies)}
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        with path.open("rb") as stream:
            stored = np.load(stream) if path.suffix.lower() == ".npz" else loadmat(stream)
            found = {key: stored[name] for name in stored for key in _NAMES if name.lower() in _NAMES[key]}
    except NotImplementedError as error:
        raise HcalocError(f"{path} is a MATLAB 7.3 file. Save it with save(..., '-v7').") from error
    except (
        ValueError,
        EOFError,
        OSError,
        TypeError,
        IndexError,
        AttributeError,
        MatReadError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise HcalocError(
            f"{path} is damaged, or is not a {path.suffix} of plain arrays ({error}). Save it again."
        ) from error
    numeric = all(np.issubdtype(array.dtype, np.number) and array.size for array in found.values())
    if "frequencies_hz" not in found or ("spectra" in found) == ("covariance" in found) or not numeric:
        raise HcalocError(
            f"{path} must hold the numeric arrays frequencies_hz, and either spectra (frame, frequency, sensor) or "
            "covariance (frame, frequency, sensor, sensor). See docs/recordings.md."
        )
    return found


class SpectraRecording:
    def __init__(self, path: Path, config: Config) -> None:
        stored, self.path = _load(path), path
        self.is_covariance = "covariance" in stored
        frequencies = stored["frequencies_hz"].real.ravel()
        self.data = self._shaped(stored["covariance" if self.is_covariance else "spectra"], len(frequencies))
        self.channels = Channels(config, self.data.shape[2], str(path))
        self.chosen = self._nearest(frequencies, config.signal.tones_hz)

        single = not self.is_covariance and self.data.shape[3] == 1
        self.span = min(config.signal.snapshots, len(self.data)) if single else 1
        self.count = self._snapshot_count(stored, config) if self.is_covariance else self.data.shape[3]
        self.times_s = stored.get("time_s", (np.arange(len(self.data)) + 0.5) * config.signal.frame_s)
        self.times_s = self.times_s.real.ravel().astype(float)
        steps = np.diff(self.times_s)
        if len(self.times_s) != len(self.data) or not ((steps > 0).all() and np.isfinite(self.times_s).all()):
            raise HcalocError(f"{path}: time_s must rise, and have one value for each of the {len(self.data)} frames.")
        self.step_s = float(np.median(steps)) if len(steps) else config.signal.frame_s
        far_apart = self.step_s * config.top_speed_m_s > _LONGEST_STEP_M
        broken = far_apart | jumps(self.times_s, self.step_s)
        self.breaks = np.flatnonzero(broken) + 1
        self.step_s = config.signal.frame_s if broken.all() else float(steps[~broken].mean())

    def _shaped(self, data: np.ndarray, frequencies: int) -> np.ndarray:
        given = data.shape
        if self.is_covariance:
            data = data.reshape((1,) * (4 - data.ndim) + data.shape)
        else:
            data = data[None, ..., None] if data.ndim == 2 else data[..., None] if data.ndim == 3 else data
        if data.ndim != 4 or data.shape[1] != frequencies or (self.is_covariance and data.shape[2] != data.shape[3]):
            axes = (
                "covariance (frame, frequency, sensor, sensor)"
                if self.is_covariance
                else "spectra (frame, frequency, sensor)"
            )
            raise HcalocError(
                f"{self.path}: expected {axes} with {frequencies} frequencies, not {given}. Reorder its axes."
            )
        if not np.iscomplexobj(data):
            raise HcalocError(f"{self.path}: its values are real, so the phases are lost. Give complex values.")
        return data

    def _nearest(self, frequencies: np.ndarray, tones_hz: np.ndarray) -> np.ndarray:
        chosen = abs(frequencies - tones_hz[:, None]).argmin(axis=1)
        for tone, found in zip(tones_hz, frequencies[chosen]):
            if not abs(found / tone - 1) <= _FREQUENCY_TOLERANCE:
                raise HcalocError(
                    f"{self.path} has nothing at the model's {tone:g} Hz; its nearest is {found:g} Hz. Make a model "
                    "with the file's frequencies as signal.frequencies_hz."
                )
        return chosen

    def _snapshot_count(self, stored: dict[str, np.ndarray], config: Config) -> int:
        """As stated, or else the rank if that shows it, or else the config's."""
        if "snapshots" in stored:
            if stored["snapshots"].size != 1 or not 1 <= stored["snapshots"].real.item() < np.inf:
                raise HcalocError(f"{self.path}: snapshots must be one number, 1 or more: the D of each covariance.")
            return int(stored["snapshots"].real.item())
        matrices = np.nan_to_num(self.data[0, self.chosen], posinf=0, neginf=0)
        rank = np.linalg.matrix_rank(matrices, hermitian=True, rtol=_RANK_TOLERANCE).max()
        full = np.count_nonzero(np.einsum("fkk->k", matrices))
        return int(rank if 0 < rank < full else max(rank, config.signal.snapshots))

    def _factored(self, covariance: np.ndarray) -> np.ndarray:
        """Snapshots that have this covariance."""
        covariance = np.nan_to_num(covariance, posinf=0, neginf=0)
        if np.linalg.norm(covariance - covariance.conj().swapaxes(2, 3)) > 1e-3 * np.linalg.norm(covariance):
            raise HcalocError(f"{self.path}: covariance is not Hermitian. Give the whole mean of p p^H.")
        powers, vectors = np.linalg.eigh(covariance)
        return (vectors * np.sqrt(self.count * powers.clip(0))[:, :, None])[..., ::-1][..., : self.count]

    def blocks(self) -> Iterator[Block]:
        columns = self.channels.columns
        for run in np.split(np.arange(len(self.data)), self.breaks):
            span = min(self.span, len(run))
            for frames, keep in block_plan(len(run), span, 16 * len(self.chosen) * self.data[0, 0].size):
                values = self.data[run[frames][:, None], self.chosen][:, :, columns].astype(complex)
                if self.is_covariance:
                    power = np.einsum("tfkk->tfk", values[..., columns]).real
                    values = self._factored(values[..., columns])
                else:
                    power = np.mean(abs(values) ** 2, axis=3)
                # A few values of a field vary widely from sensor to sensor, so levels are taken over the block.
                finite = np.isfinite(power).all(axis=1)
                power = np.where(finite[:, None], power, 0)
                power /= power.mean(axis=(0, 2), keepdims=True) + 1e-300
                levels = np.where(finite, power.mean(axis=(0, 1)), np.nan)
                dead = self.channels.screen(values, levels, np.zeros(levels.shape, bool))
                values = (values / (abs(values).max() or 1)).astype(np.complex64)
                yield Block(Snapshots(values, self.count, span, dead, measured=True), self.times_s[run[frames]], keep)
