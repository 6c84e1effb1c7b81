"""The calls that one sensor would show, over a band too wide to search bin by bin (docs/survey.md)."""

from dataclasses import replace

import numpy as np

from hcaloc_py.frontend.calls import Call, CallDetector

_WIDTH = 0.04  # of a band, as a share of its frequency, where that is more than a bin
_EVIDENCE = 21  # a log likelihood ratio. Noise passes it once in 1e9 boxes, which is some days of 3 kHz


class PlainCalls(CallDetector):
    """It searches bands, which its parent takes for bins. The work then grows as the logarithm of the bandwidth."""

    def __init__(self, rate_hz: float, band_hz: tuple[float, float], start_s: float) -> None:
        super().__init__(rate_hz, band_hz, start_s)
        edges = [self.bins.start]
        while edges[-1] < self.bins.stop:
            edges.append(min(self.bins.stop, edges[-1] + max(1, int(_WIDTH * edges[-1]))))
        self._edges = np.array(edges) - self.bins.start
        low, high = np.searchsorted(self._edges, [self._band.start, self._band.stop - 1], "right").tolist()
        self._band, self._held = slice(max(0, low - 1), high), np.zeros((0, len(edges) - 1))

    def feed_powers(self, powers: np.ndarray) -> None:
        super().feed_powers(np.add.reduceat(powers, self._edges[:-1], axis=-1) / np.diff(self._edges).astype("f4"))

    def finish(self) -> list[Call]:
        """More sensors are no surer of a call than one is in a ship's noise, which they all share."""
        found = super().finish()
        return list(filter(_plain, (replace(c, low_hz=self._hz(c.low_hz), high_hz=self._hz(c.high_hz)) for c in found)))

    def _hz(self, taken_hz: float) -> float:
        edge = np.interp(taken_hz / self.bin_hz - self.bins.start + 0.5, np.arange(len(self._edges)), self._edges)
        return float((self.bins.start + edge - 0.5) * self.bin_hz)


def _plain(call: Call) -> bool:
    snr, cells = 10 ** (call.snr_db / 10), (call.end_s - call.start_s) * (call.high_hz - call.low_hz)
    return bool(max(1, cells) * (snr - np.log1p(snr)) > _EVIDENCE)
