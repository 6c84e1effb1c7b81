"""From the FFT bins round each frequency to snapshots: follow tones through their Doppler shift."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.band import side_bins
from hcaloc_py.frontend.tone_finder import WANDER
from hcaloc_py.observation import Observation, Surroundings

CLOCK_ERROR = 0.001  # relative error that a recording may have from its clock, or from an offset in sound speed

_SPARE_BINS = 9  # beyond the largest shift: they measure the background, and hold an off-bin tone's skirts
_STEPS_PER_BIN = 8
_SMOOTHED_FRAMES = 5
_TONAL_SIGMAS = 6.0


class ToneFollower:
    def __init__(self, site: Site, frame_s: float, top_bin: int) -> None:
        self.spectrum, self.frequencies_hz, self.span = (
            site.recording.spectrum,
            site.signal.tones_hz,
            site.signal.snapshots,
        )
        self.found = site.signal.find_tones  # in the recording, so a shift says nothing of the source's speed
        self.centres = site.signal.tones_hz * frame_s  # in bins
        self.top_shift = max(site.top_speed_m_s / SOUND_M_S + CLOCK_ERROR, WANDER * self.found)
        self.reach = int(np.ceil(self.top_shift * self.centres[-1])) + _SPARE_BINS
        self.reach_hz = self.reach / frame_s
        self.bins = np.rint(self.centres).astype(int)[:, None] + np.arange(-self.reach, self.reach + 1)
        self.bins = self.bins.clip(1, top_bin)

        apart = np.diff(np.rint(self.centres)).min(initial=np.inf)
        self.side = int(min(side_bins(site, frame_s), (apart - 1) / 2))

    def observation(self, bins: np.ndarray, times_s: np.ndarray, step_s: float, dead: tuple[int, ...]) -> Observation:
        """From (frame, frequency, sensor, bin)."""
        silent = Observation(bins[..., :1], 1, self.frequencies_hz, times_s, step_s, self.span, dead, broadband=True)
        if not bins.any():
            return silent
        near = Surroundings(bins / abs(bins).max(), self.reach_hz, self.followed)
        return self.followed(replace(silent, surroundings=near), near.bins)

    def followed(self, observation: Observation, heard: np.ndarray) -> Observation:
        """With snapshots from its surroundings, at the tones of `heard`, which are those or a filtered copy.

        A tone gives one snapshot a frame. A broadband source gives one in each neighbouring bin, and has no shift.
        """
        assert observation.surroundings
        bins = observation.surroundings.bins
        if self.spectrum != "broadband":
            places, own, sigmas = self._follow(heard)
            if self.spectrum == "tones" or sigmas > _TONAL_SIGMAS:
                shifts, own = np.median(places / self.centres, axis=1) - 1, own / self.centres
                detunings = np.tile(own - np.median(own), (len(bins), 1)) if own.any() else None
                values = bins @ self._kernels(places)[..., None]
                tonal = replace(observation, values=values, count=1, broadband=False, as_received=self.found)
                if self.found:
                    return replace(tonal, shifts=None, detunings=places / self.centres - 1)
                return replace(tonal, shifts=shifts, detunings=detunings)
        beside = self._kernels(np.arange(-self.side, self.side + 1)[:, None] + self.centres)
        band = replace(observation, count=len(beside), broadband=True, as_received=True, shifts=None, detunings=None)
        return replace(band, values=bins @ beside.transpose(1, 2, 0))

    def _kernels(self, places: np.ndarray) -> np.ndarray:
        """(..., frequency, bin): weights that give the spectrum between bins, at (..., frequency) places."""
        apart = places[..., None] - (np.rint(self.centres)[:, None] + np.arange(-self.reach, self.reach + 1))
        return (np.sinc(apart) * np.exp(-1j * np.pi * apart)).astype(np.complex64)

    def _follow(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """In bins, each tone's (frame, frequency) place and its own offset; and how far tones stand above the rest."""
        offsets = np.arange(-self.reach * _STEPS_PER_BIN, self.reach * _STEPS_PER_BIN + 1) / _STEPS_PER_BIN
        kernels = self._kernels(offsets[:, None] + self.centres).transpose(1, 2, 0)
        power = np.array(
            [np.sum((frame.conj().swapaxes(1, 2) @ frame @ kernels * kernels.conj()).real, axis=1) for frame in bins]
        )
        # In logarithms no one tone or loud frame rules, and a broadband source's ripple has light tails.
        level = np.log(np.maximum(power, 1e-12 * power.max() + 1e-30))
        level -= np.median(level, axis=2, keepdims=True)
        level /= 1.4826 * np.median(abs(level[power.any(axis=(1, 2))]), axis=(0, 2))[:, None] + 1e-6

        steps = int(np.ceil(self.top_shift * self.centres[-1] * _STEPS_PER_BIN))
        shifts = np.arange(-steps, steps + 1)[:, None] * self.centres / self.centres[-1]  # (shift, frequency)
        frames, tones, last = np.arange(len(bins))[:, None], np.arange(len(self.centres)), len(offsets) - 1
        own = np.zeros(len(tones), int)  # where a tone lies off its stated frequency
        for _ in range(2):
            cells = np.rint(shifts + own + last / 2).astype(int).clip(0, last)
            evidence = uniform_filter1d(level[:, tones, cells].sum(axis=2), _SMOOTHED_FRAMES, axis=0, mode="constant")
            path = cells[evidence.argmax(axis=1)]
            moves = np.arange(-4 * _STEPS_PER_BIN, 4 * _STEPS_PER_BIN + 1)
            along = level[frames, tones, (path + moves[:, None, None]).clip(0, last)].sum(axis=1)
            moved = moves[along.argmax(axis=0)] * (along.max(axis=0) > _TONAL_SIGMAS * np.sqrt(len(bins)))
            own += moved
        sigmas = np.quantile(evidence.max(axis=1), 0.9) * np.sqrt(_SMOOTHED_FRAMES / len(tones))
        return self.centres + offsets[(path + moved).clip(0, last)], own / _STEPS_PER_BIN, float(sigmas)
