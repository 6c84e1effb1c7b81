"""Smooth random fields in the horizontal plane: a chart's error, and internal waves (docs/sea.md)."""

from dataclasses import dataclass, replace

import numpy as np

_WAVES = 128  # in each field
_CHART_WAVELENGTHS_M = 2000, 20000
_INTERNAL_WAVELENGTHS_M = 200, 5000
_VERTICAL_MODES = np.arange(1, 4)
_FIRST_MODE_M_S = 0.5  # N h / pi, for a buoyancy period of five minutes in 80 m


@dataclass(frozen=True)
class PlaneWaves:
    """A Gaussian field that is the same in all directions, and whose spectrum falls as the wavenumber squared."""

    wavenumbers: np.ndarray  # (wave,) rad/m, as east + i north
    amplitudes: np.ndarray  # (wave,) complex
    variances: np.ndarray  # (wave,)
    speed_m_s: float

    @classmethod
    def drawn(
        cls, rng: np.random.Generator, rms: float, wavelengths_m: tuple[float, float], speed_m_s: float = 0
    ) -> PlaneWaves:
        lengths_m = np.geomspace(*wavelengths_m, _WAVES)
        variances = rms**2 * lengths_m / lengths_m.sum()
        amplitudes = np.sqrt(variances) * (rng.standard_normal((_WAVES, 2)) @ [1, 1j])
        return cls(2 * np.pi / lengths_m * np.exp(2j * np.pi * rng.random(_WAVES)), amplitudes, variances, speed_m_s)

    def at(self, east_m: np.ndarray, north_m: np.ndarray, time_s: np.ndarray | float = 0) -> np.ndarray:
        total = np.zeros(east_m.shape, np.float32)
        east_m, north_m = east_m.astype(np.float32), north_m.astype(np.float32)
        for k, amplitude in zip(self.wavenumbers.tolist(), self.amplitudes.tolist()):
            if amplitude:
                start = np.float32((np.angle(amplitude) - abs(k) * self.speed_m_s * time_s) % (2 * np.pi))
                total += abs(amplitude) * np.cos(k.real * east_m + k.imag * north_m + start)
        return total


def chart_error(rng: np.random.Generator, sigma_m: float) -> PlaneWaves:
    """Conditioned on being zero at the array, whose depth has its own spread."""
    free = PlaneWaves.drawn(rng, 1, _CHART_WAVELENGTHS_M)
    amplitudes = free.amplitudes - free.variances * free.amplitudes.real.sum()
    return replace(free, amplitudes=sigma_m * amplitudes, variances=sigma_m**2 * free.variances)


class InternalWaves:
    """Vertical modes of a uniformly stratified sea. `rms_m` is over the whole water column."""

    def __init__(self, rng: np.random.Generator, rms_m: float) -> None:
        shares = 1 / (_VERTICAL_MODES**2 + 1)
        self.modes = [
            PlaneWaves.drawn(rng, rms_m * np.sqrt(share), _INTERNAL_WAVELENGTHS_M, _FIRST_MODE_M_S / mode)
            for mode, share in zip(_VERTICAL_MODES, shares / shares.sum())
        ]

    def sinking_m(self, east_m: np.ndarray, north_m: np.ndarray, time_s: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(place, share, path) from (place, path): the water's displacement at these shares of its depth."""
        shapes = np.sqrt(2) * np.sin(np.pi * np.outer(shares, _VERTICAL_MODES))
        return shapes @ np.stack([mode.at(east_m, north_m, time_s) for mode in self.modes], axis=1)
