"""Spectra and covariance matrices that users already have, as blocks of snapshots."""

from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.spectra import SUFFIXES as SUFFIXES
from hcaloc_py.formats.spectra import given_spectra, read_spectra
from hcaloc_py.frontend.channels import Channels
from hcaloc_py.observation import Block, Observation, block_plan, jumps

_RANK_TOLERANCE = 1e-6
_LONGEST_STEP_M = 200  # frames between which a source can move farther are located one by one


class SpectraRecording:
    def __init__(self, path: Path, site: Site, arrays: Mapping[str, Any] | None = None) -> None:
        """With `arrays`, the path is only what messages call them."""
        tones_hz, self.path = site.signal.tones_hz, path
        stored = read_spectra(path, tones_hz) if arrays is None else given_spectra(path, arrays, tones_hz)
        self.data, self.chosen, self.is_covariance = stored.values, stored.chosen, stored.is_covariance
        self.frequencies_hz = stored.frequencies_hz
        self.channels = Channels(site, self.data.shape[2], str(path))

        self.span = min(site.signal.snapshots, len(self.data)) if stored.is_series else 1
        self.count = (stored.snapshots or self._snapshot_count(site)) if self.is_covariance else self.data.shape[3]
        usual_s = (np.arange(len(self.data)) + 0.5) * site.signal.frame_s
        self.times_s = usual_s if stored.times_s is None else stored.times_s
        steps = np.diff(self.times_s)
        if len(self.times_s) != len(self.data) or not ((steps > 0).all() and np.isfinite(self.times_s).all()):
            raise HcalocError(f"{path}: time_s must rise, and have one value for each of the {len(self.data)} frames.")
        self.step_s = float(np.median(steps)) if len(steps) else site.signal.frame_s
        far_apart = self.step_s * site.top_speed_m_s > _LONGEST_STEP_M
        broken = far_apart | jumps(self.times_s, self.step_s)
        self.breaks = np.flatnonzero(broken) + 1
        self.step_s = site.signal.frame_s if broken.all() else float(steps[~broken].mean())

    def excerpt(self, frames: slice) -> SpectraRecording:
        part = copy(self)
        part.data, part.times_s = self.data[frames], self.times_s[frames]
        part.breaks = self.breaks[(frames.start < self.breaks) & (self.breaks < frames.stop)] - frames.start
        return part

    def _snapshot_count(self, site: Site) -> int:
        """The rank if that shows it, or else the config's."""
        matrices = np.nan_to_num(self.data[0, self.chosen], posinf=0, neginf=0)
        rank = np.linalg.matrix_rank(matrices, hermitian=True, rtol=_RANK_TOLERANCE).max()
        full = np.count_nonzero(np.einsum("fkk->k", matrices))
        return int(rank if 0 < rank < full else max(rank, site.signal.snapshots))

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
                layout = self.count, self.frequencies_hz, self.times_s[run[frames]], self.step_s, span
                yield Block(Observation(values, *layout, dead), keep)
